"""The arguments that `sobol` and `SobolDesign` share, checked."""

from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from chordwalk._util.arrays import Mask
from chordwalk._util.resources import choose_seed
from chordwalk.errors import InvalidInput, unknown
from chordwalk.sampling.arguments import flag
from chordwalk.sensitivity.data import parse_groups
from chordwalk.sensitivity.population import Population
from chordwalk.sensitivity.rare_states import Tilt
from chordwalk.sensitivity.sobol_indices.analysis import Analysis, disjoint_pairs
from chordwalk.sensitivity.sobol_indices.proposal import Cells

Method = Literal["auto", "pick-freeze", "monte-carlo", "surrogate"]


class SobolProblem:
    """The inputs and the indices wanted. `sets` has a row for each group, then each other input."""

    def __init__(
        self, inputs: Any, groups: Any, second_order: bool, method: Method, seed: int | None
    ) -> None:
        if not isinstance(method, str) or method not in get_args(Method):
            raise InvalidInput(unknown("method", method, get_args(Method)))
        self.second_order = flag("second_order", second_order)
        self.seed = choose_seed(seed)
        self.population = Population(inputs)
        self.cells = Cells(self.population)
        if self.second_order and self.population.dependent:
            raise InvalidInput(
                "The variance of dependent inputs does not split into second-order parts. Ask for "
                'the pair as a group instead, as in groups={"pair": ["x1", "x2"]}.'
            )
        names = self.population.columns.names
        sets = parse_groups(groups, names)
        if groups is None and self.population.groups:
            # SALib's groups replace all the inputs, so a group may have an input's name.
            sets = {name: np.isin(names, own) for name, own in self.population.groups.items()}
        grouped = {number for members in sets.values() for number in members.nonzero()[0]}
        alone = enumerate(np.eye(len(names), dtype=bool))
        sets |= {names[number]: members for number, members in alone if number not in grouped}
        self.labels, self.sets = tuple(sets), np.array(list(sets.values()))
        # The number of runs that pick-freeze makes for each base row.
        self.matrices = 2 + len(sets) * (1 + self.second_order)
        self.weighted_matrices = 1 + 2 * len(sets)
        if self.second_order:
            self.weighted_matrices += len(disjoint_pairs(self.sets)[0])
        if self.population.dependent:
            self.matrices = self.weighted_matrices

    @cached_property
    def redrawn(self) -> Mask:
        """The inputs that each matrix redraws, with dependent inputs or importance sampling."""
        redrawn = [np.zeros_like(self.sets[:1]), self.sets, ~self.sets]
        if self.second_order:
            first, second = disjoint_pairs(self.sets)
            redrawn.append(~(self.sets[first] | self.sets[second]))
        return np.concatenate(redrawn)

    @cached_property
    def tilt(self) -> Tilt:
        """Raises the rare states of dependent inputs. A `Proposal` raises those of the others."""
        inputs = self.population
        return Tilt(inputs, inputs.categories.keys() - inputs.marginals.keys(), self.seed)

    def analysis(self, method: str) -> Analysis:
        inputs, surrogate = self.population, method == "surrogate"
        measures = inputs.measures() if surrogate and not inputs.dependent else None
        draws = inputs.cloud(self.seed) if surrogate and inputs.dependent else None
        options = self.second_order, inputs.dependent, self.seed
        return Analysis(method, inputs.columns, self.sets, *options, measures, draws)
