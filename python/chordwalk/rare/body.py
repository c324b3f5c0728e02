"""Continuous inputs that constraints tie together, moved by billiard flights."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chordwalk._core import polytopes, walks
from chordwalk.arrays import Floats
from chordwalk.rare.block import Block, Draws, Move, Rng, ascent, principal_axes
from chordwalk.spaces.polytope import Polytope

_LONGEST_FLIGHT = 3.0
# In ranges of the points. It closes an unbounded polytope, and otherwise holds nothing back.
_LOOSE_MARGIN = 10.0
_LEVEL_CUT = 0.1


class BodyBlock(Block):
    """A distribution inside a polytope, in the coordinates that its equalities leave.

    Args:
        polytope: Holds the distribution.
        source: A space that has it as the marginal of the polytope's variables.
        log_density: Of rows of values, and -inf outside the support. None is uniform.
    """

    def __init__(
        self,
        polytope: Polytope,
        source: Any,
        log_density: Callable[[Floats], Floats] | None,
        rng: Rng,
    ) -> None:
        self._polytope, self._log_density = polytope, log_density
        self._reduced = polytope.reduced
        self._matrix, self._embedding = self._reduced.matrix, self._reduced.embedding
        self.names, self.width = polytope.names, self._reduced.dimension
        self._draws = Draws(source, rng)
        self._columns = [source.names.index(name) for name in self.names]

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
        variances, directions, (low, high) = principal_axes(white)
        usual = max(np.median(variances), 0.1 * variances.mean(), 1e-28)
        real = (variances < low * usual) | (variances > high * usual)
        spreads = np.sqrt(np.where(real & (variances > 1e-28), variances, usual))
        axes = np.ascontiguousarray(self._shape @ directions * spreads)

        # A flight that reflects off a guess at the level set seldom wastes a run outside it.
        slope = ascent(white, scores) @ whitening
        matrix = np.vstack([self._matrix, slope])
        rows = np.sort(points @ matrix.T, axis=0)
        edge = int(_LEVEL_CUT * len(rows))
        floor = 0.02 * np.linalg.norm(matrix @ axes, axis=1) + 1e-300
        limits = np.append(self._reduced.lower, -np.inf), np.append(self._reduced.upper, np.inf)

        def flights(below: Floats, above: Floats) -> Move:
            lower = np.maximum(limits[0], rows[0] - np.maximum(below, floor))
            upper = np.minimum(limits[1], rows[-1] + np.maximum(above, floor))
            # Rounding can close the gap between limits that points have crowded against.
            closed = lower >= upper
            lower[closed], upper[closed] = limits[0][closed], limits[1][closed]
            return functools.partial(self._fly, matrix, lower, upper, axes)

        loose = _LOOSE_MARGIN * np.maximum(rows[-1] - rows[0], 100 * floor)
        return [flights(loose, loose), flights(rows[edge] - rows[0], rows[-1] - rows[-1 - edge])]

    def _fly(
        self,
        matrix: Floats,
        lower: Floats,
        upper: Floats,
        axes: Floats,
        points: Floats,
        step: float,
        rng: Rng,
    ) -> tuple[Floats, Floats]:
        """One flight within the limits. A point outside them stays, which keeps it reversible."""
        rows = points @ matrix.T
        inside = ((lower < rows) & (rows < upper)).all(axis=1)
        proposals, ends = points.copy(), points[inside]
        if len(ends):
            core = polytopes.Polytope(matrix, lower, upper, [0], [1.0], [0.0])
            walk = polytopes.billiard(core, axes, np.empty(0, np.intp), 1, _LONGEST_FLIGHT * step)
            streams = walks.new_streams(int(rng.integers(2**63)), len(ends))
            walk.advance(ends, streams, np.empty((len(ends), 1, 1)), 1)
            proposals[inside] = ends
        ratios = np.where(inside, 0.0, -np.inf)
        if self._log_density is not None:
            after, before = (self._log_density(self.values(each)) for each in (proposals, points))
            with np.errstate(invalid="ignore"):
                ratios += after - before
        return proposals, ratios
