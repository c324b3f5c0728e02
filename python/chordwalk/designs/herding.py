"""Runs of dependent variables, chosen among draws by kernel herding and point exchange.

Herding (Chen, Welling and Smola 2010) adds the candidate that lowers the discrepancy most. Each run
in turn is then exchanged for the best candidate (Fedorov 1972), in a uniform region with a penalty
on close pairs. Every run is a draw, so it meets the constraints, whatever their shape.
"""

import functools

import numpy as np
import scipy

from chordwalk._util.arrays import Floats, Indices, Mask
from chordwalk.designs.discrepancy import (
    gaussian_kernel,
    kernel_means,
    kernel_rate,
    squared_distances,
)
from chordwalk.designs.groups import Group

# The weights of the margins' discrepancies together, and of the radial one. The joint one has 1.
_MARGINS, _RADIAL = 2.0, 0.7
# The penalty on a pair is 1 at this multiple of the usual distance to a nearest neighbour.
_REACH = 1.05
_MOST_SWEEPS = 12
# Large designs get fewer sweeps: together they compare about this many pairs of values.
_WORK = 5e8
_REMEMBERED = 2**24


def choose(group: Group, runs: int, existing: Floats, rng: np.random.Generator) -> Floats:
    """The rows of the group's draws that, with the existing runs, stand for all of them best."""
    distinct, counts = np.unique(group.draws, axis=0, return_counts=True)
    weights, total = counts / len(group.draws), runs + len(existing)
    points, old = np.vstack([distinct, existing]), len(distinct) + np.arange(len(existing))
    kernel = _Kernel(group, points, len(distinct), total, rng)
    # What a run at each candidate would add to the discrepancy.
    costs = sum(map(kernel.column, old), kernel.alone - (total - 1) * kernel.means(weights))

    # The exchanges ask for each run's column again and again.
    remembered = functools.lru_cache(_REMEMBERED // len(distinct))
    kernel_column = remembered(kernel.column)
    chosen = np.empty(runs, dtype=np.intp)
    for run in range(runs):
        first = run == 0 and not len(existing)
        chosen[run] = rng.choice(len(distinct), p=weights) if first else costs.argmin()
        costs += kernel_column(chosen[run])

    sweeps = min(_MOST_SWEEPS, round(_WORK / (runs * distinct.size)))
    penalties: list[_Penalty] = []
    # Under any other density the penalty would drive runs from where they ought to crowd.
    if group.uniform and sweeps and total > 1:
        rows = np.append(chosen, old)
        # The parts of a mixture share a unit, so their distances count unscaled too.
        for view in [group.coordinates(points)] + [points] * group.is_mixture:
            penalties.append(penalty := _Penalty(view, group.nominal, len(distinct), rows))
            for row in rows:
                costs += penalty.column(row)

    def penalised(row: np.intp) -> Floats:
        return sum((penalty.column(row) for penalty in penalties), kernel.column(row))

    column = remembered(penalised) if penalties else kernel_column

    for _ in range(sweeps):
        before = chosen.copy()
        for run in rng.permutation(runs):
            without = costs - column(chosen[run])
            if without[best := without.argmin()] < without[chosen[run]] - 1e-6:
                chosen[run], costs = best, without + column(best)
        if (chosen == before).all():
            break
    return distinct[rng.permutation(chosen)]


class _Kernel:
    """The sum of four kernels, between any of the points and the first `candidates` of them.

    The Gaussian one spreads the runs. One on each variable's ranks, whose discrepancy is the
    Cramér-von Mises distance, keeps the margins even. A product of squared distances from the
    centre stops the runs from gaining room by moving outwards. One that is 1 for equal points alone
    keeps a case from being repeated more often than its probability asks.
    """

    def __init__(
        self, group: Group, points: Floats, candidates: int, runs: int, rng: np.random.Generator
    ) -> None:
        self._nominal, self._candidates = group.nominal, candidates
        self._coordinates, ranks = group.coordinates(points), group.ranks(points)
        self._ranks = np.ascontiguousarray(ranks[:, ~self._nominal])
        self._states = np.asfortranarray(ranks[:, self._nominal], dtype=np.intp)
        draws = group.coordinates(group.draws)
        self._rate = kernel_rate([(draws, self._nominal)], runs, rng)
        self._margin = _MARGINS / np.sqrt(len(self._nominal))
        own, usual = (
            np.square(each - draws.mean(axis=0))[:, ~self._nominal].sum(axis=1)
            for each in (self._coordinates, draws)
        )
        # Standardised, so that this kernel's mean is 0.
        self._radial = _RADIAL * (own - usual.mean()) / max(usual.std(), 1e-6)

    @property
    def alone(self) -> Floats:
        """Half the kernel between each candidate and itself, up to a constant."""
        return self._radial[: self._candidates] ** 2 / 2

    def column(self, row: int | np.intp) -> Floats:
        """The kernel between one point and each candidate."""
        one, every = slice(row, row + 1), slice(self._candidates)
        points = self._coordinates
        squares = squared_distances(points[one], points[every], self._nominal)[0]
        values = gaussian_kernel(squares, self._rate) + (squares == 0)
        values += self._radial[row] * self._radial[every]
        if self._ranks.size:
            gaps = scipy.spatial.distance.cdist(self._ranks[one], self._ranks[every], "cityblock")
            values -= self._margin * gaps[0]
        for states in self._states.T:
            values -= self._margin / 2 * (states[every] != states[row])
        return values

    def means(self, weights: Floats) -> Floats:
        """The mean of the kernel at each candidate, over candidates with these probabilities."""
        points = self._coordinates[: self._candidates]
        means = kernel_means(points, points, weights, self._nominal, self._rate) + weights
        for ranks in self._ranks[: self._candidates].T:
            order = np.argsort(ranks)
            values, shares = ranks[order], weights[order]
            below, moment = shares.cumsum(), (shares * values).cumsum()
            means[order] -= self._margin * (values * (2 * below - 1) + moment[-1] - 2 * moment)
        for states in self._states[: self._candidates].T:
            means -= self._margin / 2 * (1 - np.bincount(states, weights)[states])
        return means


class _Penalty:
    """Morris and Mitchell's (1995) smooth form of the maximin criterion: distance to the power -16.

    Its unit is set by the runs at `rows`. It is so steep that only the closest pairs feel it.
    """

    def __init__(self, points: Floats, nominal: Mask, candidates: int, rows: Indices) -> None:
        self._points, self._nominal, self._candidates = points, nominal, candidates
        squares = squared_distances(points[rows[:256]], points[rows], nominal)
        self._unit = _REACH**2 * np.median(np.partition(squares, 1, axis=1)[:, 1])

    def column(self, row: int | np.intp) -> Floats:
        """The penalty between one point and each candidate."""
        if not self._unit:
            return np.zeros(self._candidates)
        one, every = self._points[row : row + 1], self._points[: self._candidates]
        squares = squared_distances(one, every, self._nominal)[0] / self._unit
        # The cap keeps the digits of the sums to which this is added and from which it is taken.
        return 1 / np.square(np.square(np.square(np.maximum(squares, 0.25))))
