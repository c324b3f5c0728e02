"""Facial reduction: a full-dimensional description of a polytope around an interior point.

Equalities are eliminated, both those stated and those that the inequalities imply, and parallel
rows are merged.
"""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from chordwalk._util.arrays import Floats, Indices, Mask
from chordwalk.errors import EmptyRegion
from chordwalk.spaces.constraints import LinearConstraints
from chordwalk.spaces.preparation.budget import require_dense_room, within_memory
from chordwalk.spaces.preparation.cones import (
    InteriorDirection,
    find_ray,
    interior_direction,
    spans_positively,
)
from chordwalk.spaces.preparation.conflicts import require_ordered
from chordwalk.spaces.preparation.system import (
    IllConditioned,
    System,
    careful_arithmetic,
    negligible_entries,
)
from chordwalk.spaces.preparation.tableau import VANISHED, Tableau, echelon_form
from chordwalk.spaces.preparation.vertex import Infeasible, Vertex, find_vertex
from chordwalk.spaces.preparation.wedges import open_wedges

_MAX_REWRITES = 12
# Up to this many coefficients, the rows are small enough to test for boundedness in full.
_MOST_DENSE_ENTRIES = 200_000


@dataclass(frozen=True)
class Reduced:
    """The polytope as lower <= matrix z <= upper, in coordinates z whose origin is interior.

    A vector z is called a position. Its entries are the values of the rows in `tableau.basis`.

    Attributes:
        tableau: `matrix` in compact form.
        lower: Each row's lower limit, which is negative.
        upper: Each row's upper limit, which is positive.
        sources: For each row, the quantity of the polytope that it measures.
        vertex: That quantity's value at the vertex that reduction started from.
        travelled: Its value at the origin minus `vertex`, kept apart to preserve small widths.
        rows: The user's variable j is offsets[j] + factors[j] * (matrix z)[rows[j]].
        factors: See `rows`. A variable whose factor is 0 is constant.
        offsets: The user's variables at the origin.
        relations: The user's rows, as combinations of these rows that must be 0, with duplicate
            entries not summed. None if there are no equalities.
        units: The unit of each row in which the coefficients of `relations` are balanced.
        system: The scaled constraints.
    """

    tableau: Tableau
    lower: Floats
    upper: Floats
    sources: Indices
    vertex: Floats
    travelled: Floats
    rows: Indices
    factors: Floats
    offsets: Floats
    relations: sparse.coo_array | None
    units: Floats
    system: System

    @property
    def dimension(self) -> int:
        return len(self.tableau.basis)

    @property
    def matrix(self) -> Floats:
        """The matrix in full, for the methods that are dense."""
        rows, tableau = len(self.lower), self.tableau
        require_dense_room(self.dimension, 16 * rows * self.dimension, "This target or walk")
        matrix = np.zeros((rows, self.dimension))
        matrix[tableau.basis, np.arange(self.dimension)] = 1
        matrix[tableau.dependent] = tableau.body.toarray()
        return matrix

    @property
    def embedding(self) -> Floats:
        """The matrix T with x = offsets + T z."""
        return self.factors[:, None] * self.matrix[self.rows]

    def locate(self, polytope: LinearConstraints, points: Floats) -> Floats:
        """Convert points, given as rows in the user's variables, to positions."""
        quantities = np.hstack([points, (polytope.matrix @ points.T).T])
        return (quantities[:, self.sources] - self.vertex - self.travelled)[:, self.tableau.basis]

    def reach(self, rates: Floats) -> Floats:
        """Return the longest step from the origin along which the rows change at `rates`."""
        with np.errstate(divide="ignore"):
            return 1 / abs(np.maximum(rates / self.lower, rates / self.upper).max(axis=-1))

    def moved(self, change: Floats) -> "Reduced":
        """Return the same set around a new origin, at which the rows are larger by `change`."""
        return replace(
            self,
            lower=self.lower - change,
            upper=self.upper - change,
            travelled=self.travelled + change,
            offsets=self.offsets + self.factors * change[self.rows],
        )

    def independent_equations(self) -> sparse.csr_array:
        """Return equations among the rows, one for each dependent row, as sparse as the user's."""
        tableau, count = self.tableau, len(self.lower)
        if (relations := self.relations) is not None:
            keys, places = np.unique(
                relations.row.astype(np.int64) * count + relations.col, return_inverse=True
            )
            sums = np.bincount(places, relations.data)
            kept = abs(sums) > VANISHED * np.bincount(places, abs(relations.data))
            equations = sparse.csr_array(
                (sums[kept], np.divmod(keys[kept], count)), relations.shape
            )
            scales = self.units.copy()
            scales[tableau.basis] = 0
            # Balanced equations have terms near 1, so a row of far smaller ones is rounding error.
            equations = equations[abs(equations) @ scales > VANISHED]
            echelon = echelon_form(equations, scales, VANISHED)
            complete = len(echelon.pivots) == len(tableau.dependent)
            if complete and tableau.satisfies(echelon.equations, self.units):
                return equations[np.sort(echelon.sources)]
        # Without equalities, the tableau's own equations are the user's. They also serve where
        # noise in the user's has blurred which of them are independent.
        both = sparse.hstack([tableau.body, -sparse.eye_array(len(tableau.dependent))], "csr")
        equations = both[:, np.argsort(np.append(tableau.basis, tableau.dependent))]
        return equations.sorted_indices()

    def polished(self, tableau: Tableau, spread: Floats) -> "Reduced":
        """Return the same set with `tableau`, less the rounding errors that pivoting has left.

        The tableau and origin are corrected by least squares against the user's own rows. Each row
        is scaled by the size of its terms, so that an equality among narrow variables holds as
        accurately as one among wide ones. `spread` is the standard deviation of each row of
        `matrix`.
        """
        relations = self.relations
        if relations is None or not tableau.body.nnz:
            return replace(self, tableau=tableau)
        terms = relations.data * spread[relations.col]
        terms /= np.bincount(relations.row, abs(terms))[relations.row]
        sums: Any = sparse.csr_array((terms, (relations.row, relations.col)), relations.shape)
        # A relation with a single entry is 0 = 0, and carries no information.
        sums = sums[np.diff(sums.indptr) > 1].tocsc()
        free, given = sums[:, tableau.dependent], sums[:, tableau.basis]
        scale = spread[tableau.basis] / spread[tableau.dependent, None]
        body = tableau.body.toarray() * scale
        normal = splu(sparse.csc_array(free.T @ free + 1e-12 * sparse.eye_array(len(body))))
        change = normal.solve(free.T @ (free @ body + given))
        body -= change
        # A tiny entry is set to zero if it is comparable to its correction, and so is noise. Other
        # tiny entries are real: they relate variables of very different widths.
        np.abs(change, out=change)
        change *= 10
        body[abs(body) < np.minimum(change, 1e-12, out=change)] = 0
        drift = np.zeros(len(spread))
        drift[tableau.dependent] = normal.solve(free.T @ (sums @ (self.travelled / spread)))
        tableau = replace(tableau, body=sparse.csr_array(body / scale))
        return replace(self, tableau=tableau).moved(-drift * spread)

    def export(self) -> dict[str, np.ndarray]:
        """Return the arguments of the C++ core's Polytope."""
        names = "matrix", "lower", "upper", "rows", "factors", "offsets"
        return {name: getattr(self, name) for name in names}


@careful_arithmetic()
@within_memory("Eliminating the equalities")
def reduce(polytope: LinearConstraints) -> Reduced:
    """Reduce a polytope, which may be unbounded. Raises EmptyRegion if it has no point."""
    lower, upper = polytope.limits
    require_ordered(lower, upper, polytope.describe)
    reduced = _reduce_scaled(polytope, System.balance(polytope.matrix))
    # A tiny coefficient that alone bounds a variable is no rounding error, but a matter of units.
    if negligible_entries(polytope.matrix).any() and unbounded_variables(polytope, reduced):
        with contextlib.suppress(EmptyRegion, IllConditioned):
            literal = _reduce_scaled(polytope, System.balance(polytope.matrix, every_entry=True))
            if not unbounded_variables(polytope, literal):
                return literal
    return reduced


def _reduce_scaled(polytope: LinearConstraints, system: System) -> Reduced:
    system, vertex, inward = _find_face(polytope, system)
    units, width = system.units, polytope.matrix.shape[1]
    tableau = system.free_directions(inward.held).rescaled(units)
    below, above = vertex.slack * units
    reduced = _merge_parallel(tableau, -below, above, vertex.values * units, system, width)
    return _step_inside(reduced, (inward.direction * units)[tableau.basis])


def _find_face(
    polytope: LinearConstraints, system: System
) -> tuple[System, Vertex, InteriorDirection]:
    """Find a vertex, the implicit equalities, and a direction into the relative interior.

    Nearly dependent rows can mislead the solver, so the system is reformulated until the solver's
    certificate, of the equalities or of infeasibility, passes the check in `wedges`.
    """
    for _ in range(_MAX_REWRITES):
        found = find_vertex(system, system.limits(*polytope.limits))
        if isinstance(found, Infeasible):
            conflict = found.conflict
            held = np.isin(np.arange(len(system.units)), conflict.quantities)
            if not (opened := open_wedges(system, found.multipliers, held)):
                raise conflict.unscaled(system).error(polytope.describe)
        else:
            inward = interior_direction(system, *found.active)
            opened = open_wedges(system, inward.multipliers, inward.held)
            if not opened and (near := _nearly_active(system, found)).any():
                thin = interior_direction(system, *(found.active | near))
                opened = open_wedges(system, thin.multipliers, thin.held)
            if not opened:
                return system, found, inward
        system = opened
    raise IllConditioned("too many of them nearly cancel")


def _nearly_active(system: System, vertex: Vertex) -> Mask:
    """Mark the row limits with tiny slack, which may be the far side of a truncated thin wedge."""
    width = system.matrix.shape[1]
    near = ~vertex.active & np.isfinite(vertex.slack)
    if near[:, width:].any():
        slacks = np.sort(vertex.slack[near])
        terms = abs(system.matrix) @ (abs(vertex.values[:width]) + slacks[len(slacks) // 2])
        near[:, width:] &= vertex.slack[:, width:] < 1e-9 * terms
    near[:, :width] = False
    return near


def _merge_parallel(
    tableau: Tableau, lower: Floats, upper: Floats, values: Floats, system: System, variables: int
) -> Reduced:
    """Keep one of each set of proportional quantities, with the tightest of their limits."""
    dimension = len(tableau.basis)
    if dimension == 0:
        # A single point gets one unlimited dummy row, since the core needs a row to index.
        nothing = np.zeros(1, dtype=np.intp)
        return Reduced(
            Tableau(sparse.csr_array((1, 0)), nothing, nothing[:0]),
            np.array([-np.inf]),
            np.array([np.inf]),
            nothing,
            values[:1],
            np.zeros(1),
            np.zeros(variables, dtype=np.intp),
            np.zeros(variables),
            values[:variables],
            None,
            np.ones(1),
            system,
        )
    quantities = np.append(tableau.basis, tableau.dependent)
    body = tableau.body
    entries = np.append(np.ones(dimension), body.data)
    columns: Any = np.append(np.arange(dimension), body.indices)
    starts: Any = np.append(np.arange(dimension), dimension + body.indptr)
    rows = np.repeat(np.arange(len(quantities)), np.diff(starts))
    leading = entries[starts[:-1]]
    first, group = _equal_rows(rows, columns, entries / leading[rows])
    factors = leading / leading[first[group]]

    ends = np.sort([lower[quantities] / factors, upper[quantities] / factors], axis=0)
    low, high = np.full(len(first), -np.inf), np.full(len(first), np.inf)
    np.maximum.at(low, group, ends[0])
    np.minimum.at(high, group, ends[1])
    row_of, factor_of = np.zeros(len(values), dtype=np.intp), np.zeros(len(values))
    row_of[quantities], factor_of[quantities] = group, factors
    relations = None
    if dimension < system.matrix.shape[1]:
        equations = system.equations.tocoo()
        terms = equations.data * (factor_of / system.units)[equations.col]
        places = equations.row[terms != 0], row_of[equations.col[terms != 0]]
        relations = sparse.coo_array((terms[terms != 0], places), (equations.shape[0], len(first)))
    return Reduced(
        Tableau(
            tableau.matrix(quantities[first[dimension:]]),
            np.arange(dimension, len(first)),
            np.arange(dimension),
        ),
        low,
        high,
        system.sources[quantities[first]],
        values[quantities[first]],
        np.zeros(len(first)),
        row_of[:variables],
        factor_of[:variables],
        values[:variables],
        relations,
        system.units[quantities[first]],
        system,
    )


def _equal_rows(rows: Indices, columns: Indices, entries: Floats) -> tuple[Indices, Indices]:
    """Group the rows that agree to rounding. Returns each group's first row, and each row's group.

    Rows are compared by a hash: two random sums over the logarithms of their entries, so that a
    small coefficient counts as much as a large one.
    """
    weights = np.random.default_rng(0).uniform(1, 2, (2, 3, columns.max() + 1))
    logs, signs = np.log(abs(entries)), entries < 0
    keys = np.array(
        [
            np.bincount(rows, a[columns] * logs + b[columns] * signs + c[columns])
            for a, b, c in weights
        ]
    )
    order = np.argsort(keys[0])
    apart = (abs(np.diff(keys[:, order])) > 1e-11).any(axis=0)
    labels = np.empty(len(order), dtype=np.intp)
    labels[order] = np.cumsum(np.append(0, apart))
    earliest = np.unique(labels, return_index=True)[1][labels]
    return np.unique(earliest, return_inverse=True)


def _step_inside(reduced: Reduced, direction: Floats) -> Reduced:
    """Move the origin from the vertex along `direction`, halfway to the opposite boundary."""
    rates = reduced.tableau.expand(direction)
    ahead = np.where(rates > 0, reduced.upper, reduced.lower)[rates != 0] / rates[rates != 0]
    step = ahead.min(initial=np.inf) / 2
    inside = reduced.moved(rates * (step if np.isfinite(step) else 1))
    if not ((inside.lower < 0) & (inside.upper > 0)).all():
        raise IllConditioned("no interior point could be found")
    return inside


def unbounded_variables(polytope: LinearConstraints, reduced: Reduced) -> list[str]:
    """Name some of the unbounded variables. The list is empty only if the polytope is bounded."""
    if np.isfinite(reduced.upper - reduced.lower)[reduced.tableau.basis].all():
        return []
    if len(reduced.lower) * reduced.dimension <= _MOST_DENSE_ENTRIES:
        rows = reduced.matrix * reduced.units[reduced.tableau.basis]
        normals = np.vstack([-rows[np.isfinite(reduced.lower)], rows[np.isfinite(reduced.upper)]])
        with careful_arithmetic():
            if spans_positively(normals):
                return []
    system, width = reduced.system, len(polytope.names)
    no_fall, no_rise = np.isfinite(system.limits(*polytope.limits))
    # Look first for whole lines, along which no limited quantity changes, and then for rays.
    lines = system.free_directions(no_fall | no_rise)
    loose = np.isin(np.arange(width), np.append(lines.basis, lines.dependent))
    if not loose.any() and (ray := find_ray(system, no_fall, no_rise)) is not None:
        loose = abs(ray[:width]) > 1e-9 * abs(ray[:width]).max()
    return [polytope.names[j] for j in np.flatnonzero(loose)]
