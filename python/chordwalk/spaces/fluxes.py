"""The constraints of a cobra model, on its net fluxes."""

import math
from typing import Any

from chordwalk.errors import InvalidInput
from chordwalk.spaces.linear import Constraint


def flux_constraints(model: Any) -> tuple[list[Constraint], list[str], list[Any], list[Any]]:
    """The rows, names, lower and upper bounds. Variables that the user added follow the fluxes.

    They are read from the solver, which alone knows of added constraints. There each flux is a
    forward minus a reverse part; to sample those parts would not be uniform in the flux.
    """
    if not hasattr(model, "reactions") or not hasattr(model, "solver"):
        raise InvalidInput(f"from_cobra takes a cobra Model, not a {type(model).__name__}.")
    model.solver.update()
    bounds = {reaction.id: reaction.bounds for reaction in model.reactions}
    reverse = {reaction.id: reaction.reverse_id for reaction in model.reactions}
    forward = {backwards: name for name, backwards in reverse.items()}
    for variable in model.variables:
        if variable.type != "continuous":
            raise InvalidInput(f"{variable.name} is {variable.type}; a polytope is continuous.")
        if variable.name not in reverse and variable.name not in forward:
            bounds[variable.name] = variable.lb, variable.ub

    rows = []
    for constraint in model.constraints:
        if not constraint.is_Linear:
            raise InvalidInput(f"The constraint {constraint.name!r} is not linear.")
        parts = constraint.get_linear_coefficients(constraint.variables)
        terms = {variable.name: float(value) for variable, value in parts.items()}
        net = {}
        for name in dict.fromkeys(forward.get(name, name) for name in sorted(terms)):
            net[name] = terms.get(name, 0.0)
            if name in reverse and net[name] != -(backwards := terms.get(reverse[name], 0.0)):
                low, high = bounds[name]
                if low < 0 < high:
                    raise InvalidInput(
                        f"The constraint {constraint.name!r} treats the forward and reverse parts "
                        f"of {name} differently, so it is not linear in the net flux. "
                        "Write it with flux_expression, or fix the reaction's direction."
                    )
                if low < 0:
                    net[name] = -backwards
        lower = -math.inf if constraint.lb is None else constraint.lb
        upper = math.inf if constraint.ub is None else constraint.ub
        label = "balance of " if model.metabolites.has_id(constraint.name) else ""
        rows.append(Constraint(label + constraint.name, net, lower, upper))
    return rows, list(bounds), [b[0] for b in bounds.values()], [b[1] for b in bounds.values()]
