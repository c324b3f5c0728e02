"""Continuous inputs that constraints tie together, moved by billiard flights."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from chordwalk._core import polytopes, walks
from chordwalk.arrays import Floats
from chordwalk.rare.block import Block, Draws, Move, ascent, principal_axes
from chordwalk.rare.leaning import MOST_FEATURES, Clipped, Rng
from chordwalk.rare.normal import NormalBlock, to_score
from chordwalk.spaces.marginals import Distribution, Range
from chordwalk.spaces.polytope import Polytope

_LONGEST_FLIGHT = 3.0
_MOST_FLIGHTS = 40
_TRIAL_FLIGHTS = 64
_TRIAL_POINTS, _LEAST_KEPT = 2000, 0.01
# In standard deviations. It closes an unbounded polytope, and otherwise holds nothing back.
_LOOSE_MARGIN = 100.0


class BodyBlock(Block):
    """A distribution inside a polytope, in the coordinates that its equalities leave.

    Args:
        polytope: Holds the distribution.
        source: A space that has it as the marginal of the polytope's variables.
        log_density: Of rows of values, and -inf outside the support. None is uniform.
        marginals: The law of each variable before the constraints. None is uniform in its bounds.
    """

    def __init__(
        self,
        polytope: Polytope,
        source: Any,
        log_density: Callable[[Floats], Floats] | None,
        rng: Rng,
        marginals: Sequence[Range | Distribution] | None = None,
    ) -> None:
        self._polytope, self._log_density = polytope, log_density
        self._reduced = polytope.reduced
        self._matrix, self._embedding = self._reduced.matrix, self._reduced.embedding
        self.names, self.width = polytope.names, self._reduced.dimension
        self._draws = Draws(source, rng)
        self._columns = [source.names.index(name) for name in self.names]
        if marginals is None and np.isfinite(polytope.upper - polytope.lower).all():
            marginals = list(map(Range, polytope.lower, polytope.upper))
        if marginals and self.width == len(self.names) <= MOST_FEATURES / 2:
            self.leaning = self._clipped(marginals)

    def _clipped(self, marginals: Sequence[Range | Distribution]) -> Clipped | None:
        """None if the constraints leave too little of the inputs' own ranges."""
        free = NormalBlock(dict(zip(self.names, marginals, strict=True)))
        polytope = self._polytope

        def scores(points: Floats) -> Floats:
            return np.column_stack(list(map(to_score, marginals, self.values(points).T)))

        def points(scores: Floats) -> Floats:
            values = free.values(scores)
            rows = (polytope.matrix @ values.T).T
            inside = ((polytope.row_lower <= rows) & (rows <= polytope.row_upper)).all(axis=1)
            if self._log_density is not None and inside.any():
                inside[inside] = self._log_density(values[inside]) > -np.inf
            return np.where(inside[:, None], self._reduced.locate(polytope, values), np.nan)

        trial = points(free.draw(_TRIAL_POINTS, np.random.default_rng(0)))
        kept = float(np.mean(~np.isnan(trial[:, 0])))
        return Clipped(self.width, kept, scores, points) if kept >= _LEAST_KEPT else None

    def draw(self, count: int, rng: Rng) -> Floats:
        return self._reduced.locate(self._polytope, self._draws.take(count)[:, self._columns])

    def values(self, points: Floats) -> Floats:
        values = self._reduced.offsets + points @ self._embedding.T
        return np.clip(values, self._polytope.lower, self._polytope.upper)

    @functools.cached_property
    def _shape(self) -> Floats:
        """A square root of the whole distribution's covariance. Draws cost no model runs."""
        points = self.draw(1000 + 10 * self.width, np.random.default_rng(0))
        return np.linalg.qr(points - points.mean(axis=0)).R.T / np.sqrt(len(points))

    def moves(self, points: Floats, scores: Floats) -> list[Move]:
        if not self.width:
            return []
        whitening = np.linalg.inv(self._shape).astype(np.float64)
        white = points @ whitening.T
        variances, directions, chance = principal_axes(white)
        usual = max(np.median(variances), 0.1 * variances.mean(), 1e-28)
        real = (variances < usual / chance) | (variances > usual * chance)
        spreads = np.sqrt(np.where(real & (variances > 1e-28), variances, usual))
        axes = np.ascontiguousarray(self._shape @ directions * spreads)

        # A flight that reflects off a guess at the level set seldom wastes a run outside it.
        slope = ascent(white, scores) @ whitening
        matrix = np.vstack([self._matrix, slope])
        rows = np.sort(points @ matrix.T, axis=0)
        floor = 0.02 * np.linalg.norm(matrix @ axes, axis=1) + 1e-300
        limits = np.append(self._reduced.lower, -np.inf), np.append(self._reduced.upper, np.inf)

        def flights(axes: Floats, below: Floats, above: Floats) -> Move:
            lower = np.maximum(limits[0], rows[0] - np.maximum(below, floor))
            upper = np.minimum(limits[1], rows[-1] + np.maximum(above, floor))
            # Rounding can close the gap between limits that points have crowded against.
            closed = lower >= upper
            lower[closed], upper[closed] = limits[0][closed], limits[1][closed]
            height = None if self._log_density is None else self._height
            return _Flights(matrix, lower, upper, axes, height).paced(points)

        loose = _LOOSE_MARGIN * np.linalg.norm(matrix @ self._shape, axis=1) + floor
        tight = _margins(rows), _margins(rows[::-1])
        tight[1][-1] = loose[-1]  # The next levels lie that way.
        # The first owes only its scale to the points, so it frees them if they have bunched up.
        plain = np.ascontiguousarray(self._shape * np.sqrt(max(variances.max(), usual)))
        return [flights(plain, loose, loose), flights(axes, loose, loose), flights(axes, *tight)]

    def _height(self, points: Floats) -> Floats:
        assert self._log_density is not None
        return self._log_density(self.values(points))


def _margins(rows: Floats) -> Floats:
    """How far past the first of sorted rows to set a limit: little at an edge, much in a tail.

    Points that a limit shuts out hardly move, and in a tail they then found outsized families.
    """
    first, tenth, middle = rows[[0, len(rows) // 10, len(rows) // 2]]
    outer, inner = np.abs(tenth - first), np.abs(middle - tenth)
    return outer * (1 + 4 * (outer / np.maximum(inner, 0.2 * outer + 1e-300)) ** 2)


@dataclass(frozen=True)
class _Flights:
    """Flights within limits on rows. A point outside them stays, which keeps the move reversible.

    Under a log-density, `height`, each flight is put to a Metropolis test. Those cost no model
    run, so a long move is made of many flights, each no longer than `longest`.
    """

    matrix: Floats
    lower: Floats
    upper: Floats
    axes: Floats
    height: Callable[[Floats], Floats] | None
    longest: float = _LONGEST_FLIGHT

    def paced(self, points: Floats) -> Self:
        """With flights so short that about half pass the test."""
        if self.height is None:
            return self
        trial, rng = points[:: max(1, len(points) // _TRIAL_FLIGHTS)], np.random.default_rng(0)
        duration = _LONGEST_FLIGHT
        while duration > 0.01:
            if np.mean((self._fly(trial, duration, 1, rng)[0] != trial).any(axis=1)) > 0.4:
                break
            duration *= 0.6
        return replace(self, longest=duration)

    def __call__(self, points: Floats, step: float, rng: Rng) -> tuple[Floats, Floats]:
        duration = _LONGEST_FLIGHT * step
        # Short flights add up as a random walk does.
        count = min(math.ceil((duration / self.longest) ** 2), _MOST_FLIGHTS)
        return self._fly(points, min(duration, self.longest), count, rng)

    def _fly(self, points: Floats, duration: float, count: int, rng: Rng) -> tuple[Floats, Floats]:
        rows = points @ self.matrix.T
        inside = ((self.lower < rows) & (rows < self.upper)).all(axis=1)
        proposals, ends = points.copy(), points[inside]
        if len(ends):
            core = polytopes.Polytope(self.matrix, self.lower, self.upper, [0], [1.0], [0.0])
            walk = polytopes.billiard(core, self.axes, np.empty(0, np.intp), 1, duration)
            streams = walks.new_streams(int(rng.integers(2**63)), len(ends))
            unused = np.empty((len(ends), 1, 1))
            if self.height is None:
                walk.advance(ends, streams, unused, 1)
            else:
                heights = self.height(ends)
                for _ in range(count):
                    walk.advance(tried := ends.copy(), streams, unused, 1)
                    after = self.height(tried)
                    passed = after > heights - rng.standard_exponential(len(ends))
                    ends[passed], heights[passed] = tried[passed], after[passed]
            proposals[inside] = ends
        return proposals, np.where((proposals != points).any(axis=1), 0.0, -np.inf)
