"""Where each method runs the model.

Runs form an array (matrices, replicates, rows). Pick-freeze has the matrices of Saltelli et al.
(2010): A, B, A with each set of inputs taken from B and, for second-order indices, B with each set
taken from A. With dependent inputs or importance sampling it has A, then A with each set redrawn,
then A with all but each set redrawn. A surrogate has a single matrix.

Replicates give the intervals. They are random digital shifts of one scrambled Sobol sequence, which
are independent and unbiased given that sequence. A design grows by adding rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chordwalk._util.arrays import Floats, Mask
from chordwalk._util.resources import one_blas_thread, require_memory
from chordwalk.errors import InvalidInput
from chordwalk.sensitivity.rare_states import Tilt
from chordwalk.sensitivity.sobol_indices.analysis import FEWEST_SURROGATE_RUNS
from chordwalk.sensitivity.sobol_indices.problem import SobolProblem
from chordwalk.sensitivity.sobol_indices.proposal import Proposal

Shape = tuple[int, int, int]

FEWEST_BASE_ROWS = 32
MOST_SURROGATE_RUNS = 16_384
_FEWEST_REPLICATES = 12
_RANDOM_REPLICATES = 32
_SOBOL_BITS = 30
# A design that grows begins with so many rows, and visits every state within them.
FIRST_SURROGATE_ROWS, _FIRST_BASE_ROWS = 256, 768
# A surrogate's reference draws hold too few of a state that is rarer than this.
_RARE_IN_REFERENCE = 1e-3


@dataclass(frozen=True)
class Layout:
    """A range of a design's rows.

    `base_points` is what the analysis needs to know of them: the first matrix or, for the control
    variate of pick-freeze, the top 8 bits of A and B in the unit cube. Its last axis is the row.
    `densities` has the design's shape. It holds the proposal's density at each run, relative to the
    inputs' own, and so is 1 without importance sampling.
    """

    shape: Shape
    inputs: int
    base_points: NDArray[Any]
    densities: Floats
    # Gives a slice of one matrix's rows, as a view of each input's values.
    rows_of: Callable[[int, slice], Sequence[Floats] | Floats]

    @property
    def runs(self) -> int:
        return math.prod(self.shape)

    def points(self, start: int, stop: int) -> Floats:
        """These runs as an array (runs, inputs). A whole design can be too large to hold."""
        each = self.shape[1] * self.shape[2]
        parts = [
            self.rows_of(matrix, slice(max(0, start - matrix * each), stop - matrix * each))
            for matrix in range(start // each, math.ceil(stop / each))
        ]
        columns = np.empty((self.inputs, sum(len(part[0]) for part in parts)))
        for column, pieces in zip(columns, zip(*parts, strict=True), strict=True):
            np.concatenate(pieces, out=column)
        return columns.T


def default_proposal(problem: SobolProblem, method: str, budget: int) -> Proposal | None:
    """The proposal that a method needs before anything is known of the model, if it needs one."""
    if method == "surrogate" and not problem.population.dependent:
        return Proposal.for_design(problem.cells, min(budget, FIRST_SURROGATE_ROWS))
    if method == "pick-freeze":
        rows = min(1 + budget // problem.matrices, _FIRST_BASE_ROWS)
        return Proposal.for_design(problem.cells, rows, tails=False)
    return None


class _SobolSequence:
    """Points of one scrambled Sobol sequence, under a digital shift for each replicate."""

    def __init__(self, dimensions: int, replicates: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc  # Slow to import, and only Sobol designs need it.

        self._engine = qmc.Sobol(dimensions, bits=_SOBOL_BITS, rng=rng)
        self._shifts = rng.integers(
            2**_SOBOL_BITS, size=(dimensions, replicates, 1), dtype=np.int32
        )
        self._shifts[:, 0] = 0  # Scrambling includes a shift of its own.

    def next(self, count: int) -> Floats:
        """An array (dimensions, replicates, count).

        Each point lies at the centre of its cell, since a probability of 0 has no finite quantile.
        """
        digits = (self._engine.random(count).T * 2**_SOBOL_BITS).astype(np.int32, order="C")
        return ((digits[:, None] ^ self._shifts) + 0.5) / 2**_SOBOL_BITS


def weighted_sample(
    problem: SobolProblem, proposal: Proposal, count: int, rng: np.random.Generator
) -> tuple[Layout, Floats]:
    """A power of two of points from the proposal, and their independent inputs' probabilities."""
    population, shape = problem.population, (1, 1, count)
    uniforms = _SobolSequence(1 + len(problem.cells.columns), 1, rng).next(count)[:, 0]
    cube = proposal.transform(uniforms[0], uniforms[1:])
    points, densities = np.empty((len(population.names), count)), proposal.density(cube)
    if population.dependent:
        with one_blas_thread():
            points[:] = problem.tilt.draw(count, rng).T
        densities *= problem.tilt.density(points)
    points[problem.cells.columns] = problem.cells.quantiles(cube)
    return _stored(points[None], shape, densities), cube


class SamplingPlan:
    """The largest design of one method within `budget` runs. It has `rows` in each replicate."""

    def __init__(
        self, problem: SobolProblem, method: str, budget: int, proposal: Proposal | None
    ) -> None:
        self.method, self._problem, self._proposal = method, problem, proposal
        surrogate = method == "surrogate"
        self.matrices = 1 if surrogate else problem.matrices
        if proposal and not surrogate:
            self.matrices = problem.weighted_matrices
        base = budget // self.matrices
        if base < (fewest := FEWEST_SURROGATE_RUNS if surrogate else FEWEST_BASE_ROWS):
            other = "" if surrogate else ' Raise runs, or use method="surrogate".'
            raise InvalidInput(
                f"The {method} method needs at least {fewest * self.matrices:,} runs here, "
                f"not {budget:,}.{other}"
            )
        self.scrambled = method != "monte-carlo" and not problem.population.dependent
        if surrogate:
            self.replicates, self.rows = 1, base
        elif self.scrambled:
            # Sobol points are balanced only in powers of two.
            self.rows = 2 ** ((base // _FEWEST_REPLICATES).bit_length() - 1)
            self.replicates = base // self.rows
        else:
            self.replicates, self.rows = _RANDOM_REPLICATES, base // _RANDOM_REPLICATES
        self._rng = np.random.default_rng([problem.seed, surrogate])
        self._sequence: _SobolSequence | None = None

    def _uniforms(self, dimensions: int, count: int) -> Floats:
        """The next rows of each replicate, as an array (dimensions, replicates * count)."""
        if not self.scrambled:
            return self._rng.random((dimensions, self.replicates * count))
        self._sequence = self._sequence or _SobolSequence(dimensions, self.replicates, self._rng)
        return self._sequence.next(count).reshape(dimensions, -1)

    def lay_out(self, start: int, stop: int) -> Layout:
        """Generate these rows of every replicate. `start` must be the last call's `stop`, or 0."""
        shape, inputs = (self.matrices, self.replicates, stop - start), self._problem.sets.shape[1]
        dependent = self._problem.population.dependent
        held = inputs * (self.matrices if dependent else 8) + 4 * self.matrices
        require_memory(8.0 * held * self.replicates * stop, "The design", "Lower runs.")
        if dependent:
            with one_blas_thread():
                return self._conditional(shape)
        if self.method == "surrogate":
            return self._single(shape, first=not start)
        return self._weighted(shape) if self._proposal else self._saltelli(shape)

    def _single(self, shape: Shape, first: bool) -> Layout:
        cells, densities = self._problem.cells, None
        # The second run repeats the first, which shows whether the model is noisy.
        repeated = [self._uniforms(len(cells.columns), 1)] * 2 if first else []
        cube = np.hstack([*repeated, self._uniforms(len(cells.columns), shape[2] - len(repeated))])
        if self._proposal:
            cube = self._proposal.transform(np.zeros(shape[2]), cube)
            densities = self._proposal.density(cube)
        return _stored(cells.quantiles(cube)[None], shape, densities)

    def _saltelli(self, shape: Shape) -> Layout:
        cells, sets = self._problem.cells, self._problem.sets
        uniforms = self._uniforms(2 * sets.shape[1], shape[2])
        uniforms = uniforms.reshape(2, -1, *shape[1:]).swapaxes(0, 1)
        base_points = (256 * uniforms).astype(np.uint8) if self.scrambled else _no_points(shape)
        nothing = np.zeros_like(sets[:1])
        from_b = np.concatenate([nothing, ~nothing, sets, ~sets])
        return _crossed(cells.quantiles(uniforms), from_b, shape, base_points, None)

    def _weighted_pairs(self, shape: Shape) -> tuple[Floats, Floats]:
        """A from the proposal and B from the inputs' distribution, and the densities of all runs.

        The first array is (independent inputs, 2, rows).
        """
        assert self._proposal is not None
        cells = self._problem.cells
        uniforms = self._uniforms(1 + 2 * len(cells.columns), shape[2])
        a, b = np.split(uniforms[1:], 2)
        a = self._proposal.transform(uniforms[0], a)
        from_b = self._problem.redrawn[:, cells.columns]
        return cells.quantiles(np.stack([a, b], 1)), self._proposal.crossed_density(a, b, from_b)

    def _weighted(self, shape: Shape) -> Layout:
        pairs, densities = self._weighted_pairs(shape)
        return _crossed(pairs, self._problem.redrawn, shape, _no_points(shape), densities)

    @cached_property
    def _tilt(self) -> Tilt:
        """What raises rare states if inputs are dependent. A surrogate then has no proposal."""
        problem, inputs = self._problem, self._problem.population
        if self.method == "pick-freeze":
            return problem.tilt
        names = inputs.categories if self.method == "surrogate" else ()
        return Tilt(inputs, names, problem.seed, _RARE_IN_REFERENCE)

    def _conditional(self, shape: Shape) -> Layout:
        population, redrawn = self._problem.population, self._problem.redrawn[: shape[0]]
        base = self._tilt.draw(shape[1] * shape[2], self._rng)
        matrices = np.empty((shape[0], *base.T.shape))
        for matrix, free in zip(matrices, redrawn, strict=True):
            matrix[:] = population.redraw(base, free, self._rng).T
        densities = self._tilt.density(matrices.swapaxes(0, 1))
        if self._proposal:
            (pairs, ratios), own = self._weighted_pairs(shape), self._problem.cells.columns
            densities *= ratios
            matrices[:, own] = np.where(redrawn[:, own, None], pairs[:, 1], pairs[:, 0])
        return _stored(matrices, shape, densities)


def _no_points(shape: Shape) -> NDArray[np.uint8]:
    return np.zeros((0, *shape[1:]), dtype=np.uint8)


def _densities(densities: Floats | None, shape: Shape) -> Floats:
    return np.broadcast_to(1.0, shape) if densities is None else densities.reshape(shape)


def _crossed(
    pairs: Floats, from_b: Mask, shape: Shape, base_points: NDArray[Any], densities: Floats | None
) -> Layout:
    """The layout whose matrices take each input from A or, where `from_b` says so, from B."""
    pairs = pairs.reshape(len(pairs), 2, -1)

    def rows_of(matrix: int, rows: slice) -> list[Floats]:
        return [pair[int(b), rows] for pair, b in zip(pairs, from_b[matrix].tolist(), strict=True)]

    return Layout(shape, len(pairs), base_points, _densities(densities, shape), rows_of)


def _stored(matrices: Floats, shape: Shape, densities: Floats | None) -> Layout:
    """The layout of points that are already in an array (matrices, inputs, replicates * rows)."""
    first, densities = matrices[0].reshape(-1, *shape[1:]).copy(), _densities(densities, shape)
    return Layout(shape, len(first), first, densities, lambda k, rows: matrices[k, :, rows])
