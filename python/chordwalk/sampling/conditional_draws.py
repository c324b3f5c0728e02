"""Redrawing some variables of many points at once, each point given its other variables."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from chordwalk.arrays import Floats, Indices, Mask
from chordwalk.errors import LimitExceeded, listing
from chordwalk.spaces.factors import Factor
from chordwalk.spaces.polytope import Polytope

_FLAT = 1e-7  # A spread this small beside the variables' own is an equality.
_SLICE_WIDTH = 10.0  # In standard deviations.
_MOST_SHRINKS = 100
_MOST_SWEEPS = 4096
_MOST_TABLE_CELLS = 2**22


class ConditionalWalk:
    """One short chain for each point, all advanced together, in the slice that the point fixes.

    The chains start in the target, so every state is a fair draw; they run until they have
    forgotten where they started. `reference` holds draws from the target, from which the walk
    learns its shape and its equalities. `log_density` takes rows, and is -inf outside.
    """

    def __init__(
        self,
        reference: Floats,
        polytope: Polytope | None = None,
        log_density: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self._log_density = log_density
        centred = reference - reference.mean(axis=0)
        spread = centred.std(axis=0)
        self._spread = np.where(spread > 1e-13 * np.abs(reference).max(axis=0), spread, 0.0)
        standard = centred / np.where(self._spread > 0, spread, np.inf) / np.sqrt(len(centred))
        _, sizes, axes = np.linalg.svd(standard, full_matrices=False)
        self._loadings = (axes.T * sizes)[:, sizes > _FLAT]
        self._facets, self._limits = np.zeros((0, len(spread))), np.zeros(0)
        if polytope is not None:
            rows = np.vstack([np.eye(len(spread)), polytope.matrix.toarray()])
            lower, upper = polytope.limits
            facets, limits = np.vstack([rows, -rows]), np.r_[upper, -lower]
            reach = np.linalg.norm((facets * self._spread) @ self._loadings, axis=1)
            real = np.isfinite(limits) & (reach > _FLAT * (np.abs(facets) @ self._spread))
            self._facets, self._limits = (
                (facets[real].T / reach[real]).T,
                limits[real] / reach[real],
            )

    def _directions(self, free: Mask) -> Floats:
        """Rows that span the moves which keep the fixed variables, each of unit spread."""
        _, sizes, axes = np.linalg.svd(self._loadings[~free])
        return axes[np.count_nonzero(sizes > _FLAT) :] @ self._loadings.T * (self._spread * free)

    def redraw(self, points: Floats, free: Mask, rng: np.random.Generator) -> Floats:
        directions = self._directions(free)
        if not len(directions):
            return points.copy()
        rates = directions @ self._facets.T
        near = np.abs(rates).max(axis=0) > _FLAT
        rates = np.ascontiguousarray(rates[:, near])
        slacks = self._limits[near, None] - self._facets[near] @ points.T
        moves = np.zeros((len(directions), len(points)))
        heights = None if self._log_density is None else self._log_density(points)
        earlier = None
        for sweep in range(1, _MOST_SWEEPS + 1):
            for direction, rate, move in zip(directions, rates, moves, strict=True):
                low, high = _chords(rate, slacks)
                if heights is None:
                    steps = low + (high - low) * rng.random(len(points))
                else:
                    at = points + moves.T @ directions
                    steps = self._slice(at, direction, low, high, heights, rng)
                move += steps
                slacks -= rate[:, None] * steps
            if heights is None and len(directions) == 1:
                break  # A uniform point of a chord is already exact.
            if sweep >= 4 and sweep.bit_count() == 1:
                if earlier is not None and _has_settled(earlier, moves**2):
                    break
                earlier = moves**2
        else:
            raise LimitExceeded(
                f"Conditional draws were still drifting after {_MOST_SWEEPS:,} sweeps. "
                'Use method="surrogate", which needs none.'
            )
        return points + moves.T @ directions

    def _slice(
        self,
        at: Floats,
        direction: Floats,
        low: Floats,
        high: Floats,
        heights: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """One step of Neal's (2003) slice sampler with shrinkage. Updates `heights`."""
        assert self._log_density is not None
        level = heights - rng.exponential(size=len(at))
        left = -_SLICE_WIDTH * rng.random(len(at))
        low, high = np.maximum(low, left), np.minimum(high, left + _SLICE_WIDTH)
        steps, waiting = np.zeros(len(at)), np.arange(len(at))
        for _ in range(_MOST_SHRINKS):
            tried = low[waiting] + (high - low)[waiting] * rng.random(len(waiting))
            found = self._log_density(at[waiting] + tried[:, None] * direction)
            inside = found > level[waiting]
            steps[waiting[inside]], heights[waiting[inside]] = tried[inside], found[inside]
            waiting, tried = waiting[~inside], tried[~inside]
            if not len(waiting):
                break
            low[waiting[tried < 0]], high[waiting[tried >= 0]] = tried[tried < 0], tried[tried >= 0]
        return steps


def _chords(rate: Floats, slacks: Floats) -> tuple[Floats, Floats]:
    """How far each point can go backwards and forwards."""
    closing = np.maximum(slacks, 1e-14)
    np.divide(rate[:, None], closing, out=closing)
    return 1 / closing.min(axis=0, initial=-1e-300), 1 / closing.max(axis=0, initial=1e-300)


def _has_settled(earlier: Floats, later: Floats) -> bool:
    """Whether twice the sweeps have taken the points no further, in mean square.

    If the memory of the start was under 4% then, it is its square by now.
    """
    growth = later - earlier
    noise = growth.std(axis=1) / np.sqrt(growth.shape[1])
    each = growth.mean(axis=1) <= 0.04 * later.mean(axis=1) + 3 * noise
    return bool(each.all() and growth.mean() <= 0.04 * later.mean() + noise.mean())


def redraw_states(
    factors: Sequence[Factor],
    sizes: Mapping[str, int],
    fixed: Mapping[str, Indices],
    count: int,
    rng: np.random.Generator,
) -> dict[str, Indices]:
    """Exact draws of the variables that are not `fixed`, by variable elimination for each row."""
    free = [name for name in sizes if name not in fixed]
    order, widest = _elimination_order([set(f.variables) for f in factors], free, sizes)
    drawn = {name: np.empty(count, dtype=np.intp) for name in free}
    step = max(1, _MOST_TABLE_CELLS // widest // 8)
    for start in range(0, count, step):
        rows = slice(start, start + step)
        given = {name: states[rows] for name, states in fixed.items()}
        size = min(step, count - start)
        tables = [_log_table(factor, given, order) for factor in factors]
        conditionals = []
        for name in order:
            own = [table for table in tables if table[0][:1] == [name]]
            tables = [table for table in tables if table[0][:1] != [name]]
            scope = [other for other in order if other == name or any(other in s for s, _ in own)]
            joint = np.zeros((1, *(sizes[other] for other in scope)))
            for names, values in own:
                joint = joint + values.reshape(-1, *(sizes[n] if n in names else 1 for n in scope))
            conditionals.append((scope, joint))
            tables.append((scope[1:], np.logaddexp.reduce(joint, axis=1)))
        for (name, *others), joint in reversed(conditionals):
            where = (np.arange(size) % len(joint), *(drawn[other][rows] for other in others))
            weights = np.moveaxis(joint, 1, -1)[where]
            drawn[name][rows] = (weights + rng.gumbel(size=weights.shape)).argmax(axis=1)
    return drawn


def _log_table(
    factor: Factor, given: Mapping[str, Indices], order: list[str]
) -> tuple[list[str], Floats]:
    """The factor's free variables in the order of elimination, and its values (rows or 1, ...)."""
    known = [name for name in factor.variables if name in given]
    free = [name for name in order if name in factor.variables]
    with np.errstate(divide="ignore"):
        values = np.log(factor.values).transpose([factor.variables.index(n) for n in known + free])
    return free, values[tuple(given[name] for name in known)] if known else values[None]


def _elimination_order(
    scopes: list[set[str]], free: list[str], sizes: Mapping[str, int]
) -> tuple[list[str], int]:
    """Always the variable whose table is smallest; and the size of the largest table."""
    near = {name: {name}.union(*(s for s in scopes if name in s)) & set(free) for name in free}
    order, widest = [], 1
    while near:
        cells, name = min((math.prod(sizes[n] for n in near[each]), each) for each in near)
        if cells > _MOST_TABLE_CELLS:
            raise LimitExceeded(
                f"The categorical inputs {listing(sorted(near[name]))} are too closely tied for "
                "exact draws. Draw rows with cw.sample, and pass them to cw.importance."
            )
        linked = near.pop(name) - {name}
        for other in linked:
            near[other] = (near[other] | linked) - {name}
        order.append(name)
        widest = max(widest, cells)
    return order, widest
