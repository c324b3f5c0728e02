"""Subset simulation (Au and Beck 2001), also known as multilevel splitting.

A level is a value of the score, and its level set is the points that score at least that much. A
pilot run chooses the levels and tunes the moves. Replicates then pass through those fixed levels,
so their estimates are unbiased.

The "first draws" are the independent draws with which a run begins. A "family" is one of them with
all its descendants. The "boost" is the factor by which rare categorical states are oversampled (see
`categorical_moves`), and importance weights undo it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from chordwalk._util.arrays import Floats
from chordwalk.errors import CallbackError
from chordwalk.rare.coordinates import Coordinates
from chordwalk.rare.level_chains import (
    MAX_LENGTH,
    MIN_LENGTH,
    BoostCorrection,
    Kernel,
    Particles,
    resample,
)
from chordwalk.rare.limit_state import Scorer
from chordwalk.rare.tilting import Rng

SMALLEST = 1e-20
FIRST_DRAWS = 100
# Each level is chosen so that about this share of the previous level set reaches it.
_FRACTION = 0.15
# The threshold becomes the next level once this share of points is past it. The share is lower for
# the first draws, since plain Monte Carlo needs no tuning and so is the cheaper method there.
_LAST_FRACTION, _PLAIN_FRACTION = 0.075, 0.02
_SURVIVORS = 20
_PLATEAU_STATES = 2**17
_MAX_LEVELS = 300
VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Replicate:
    """One estimate of the probability, by subset simulation or importance sampling.

    Attributes:
        size: Its weight when it is pooled with others, fixed before it ran.
        probabilities: The probability of reaching each level. Empty for importance sampling.
        top: The points that reached the last level.
        weights: The weight of each point in `top`. Their sum is the estimate.
        roots: The normalised weight of each first draw, which is the root of one family.
        variance: The relative variance that the levels would give if they were independent.
    """

    size: float
    probabilities: Floats
    top: Particles
    weights: Floats
    roots: Floats
    variance: float


class _Population:
    """The states visited by one level's chains. Only those scoring at least `keep` are stored."""

    def __init__(self, mass: float | None, correction: BoostCorrection, keep: float) -> None:
        # `mass` is the level set's probability times the mean boost. It is None for the first
        # draws, whose weights are self-normalised.
        self._mass, self._correction, self.keep = mass, correction, keep
        self._parts: list[Particles] = []
        self._chains: list[np.ndarray] = []
        self._roots: list[Floats] = []
        self.states = self.chains = 0

    def add(self, particles: Particles) -> None:
        kept = np.flatnonzero(particles.scores >= self.keep)
        self._parts.append(particles[kept])
        self.states += len(particles)
        if self._mass is None:
            self._roots.append(self._correction.weights(particles) * ~np.isnan(particles.scores))
            self._chains.append(kept + self.chains)
            self.chains += len(particles)
        else:
            self._chains.append(kept)
            self.chains = max(self.chains, len(particles))

    @property
    def roots(self) -> Floats:
        weights = np.concatenate(self._roots)
        return weights / (weights.sum() or 1)

    def held(self) -> tuple[Particles, Floats, np.ndarray]:
        """Return the stored states, the probability mass of each, and the index of its chain."""
        if len(self._parts) > 1:
            # Sorting by chain keeps points with a common ancestor adjacent, level after level.
            chains = np.concatenate(self._chains)
            order = np.argsort(chains, kind="stable")
            self._parts, self._chains = [Particles.join(self._parts)[order]], [chains[order]]
        if self._mass is None:
            unit = 1 / (sum(map(np.sum, self._roots)) or 1)
        else:
            unit = self._mass / self.states
        return self._parts[0], unit * self._correction.weights(self._parts[0]), self._chains[0]

    def reaching(self, level: float) -> tuple[Particles, Floats, float]:
        """Return the states at or above `level`, their masses, and the sum's relative variance."""
        particles, weights, chains = self.held()
        if len(up := np.flatnonzero(particles.scores >= level)) < len(particles):
            particles, weights, chains = particles[up], weights[up], chains[up]
        shares = np.bincount(chains, weights) / (weights.sum() or 1)
        return particles, weights, max(0.0, shares @ shares - 1 / self.chains)


class SubsetSimulation:
    """The levels up to a threshold, with a Markov kernel for each level set but the last."""

    def __init__(self, space: Coordinates, scorer: Scorer, threshold: float, rng: Rng) -> None:
        self._space, self._scorer, self._rng = space, scorer, rng
        self.threshold = threshold
        self.levels: list[float] = []
        self._kernels: list[Kernel] = []
        self._unfitted: dict[int, tuple[Particles, Floats]] = {}
        # For each level: the share of the previous population that reaches it, and the model runs
        # that it takes per unit of a replicate's size.
        self._fractions, self._costs = np.empty(0), np.empty(0)
        self._pilot_chains = self._fitted_size = 0.0
        # If the pilot stalls, at least this many independent tries failed to pass its last level.
        self.misses = 0.0
        # The numbers of model runs, and of crashed runs, made on the way to the last level.
        self.top_runs = np.zeros(2)

    @property
    def complete(self) -> bool:
        return self.levels[-1:] == [self.threshold]

    @property
    def cost(self) -> float:
        """The model runs that a replicate takes for each unit of its size."""
        return float(self._costs.sum())

    @property
    def chains(self) -> float:
        """The chains of all levels, for each unit of a replicate's size."""
        return float(self._widths().sum())

    @property
    def largest_size(self) -> float:
        """The largest size of a replicate whose stored states fit a fixed amount of memory."""
        lengths = [1, *(kernel.length for kernel in self._kernels)]
        stored = max(self._widths() * np.maximum(1, lengths * self._fractions))
        stored *= self._space.width + len(self._space.names) + 4
        return max(self._pilot_chains, 4 * VALUES_AT_ONCE / stored)

    def run_pilot(self, patience: float) -> Replicate:
        """Choose the levels and tune the moves. Tuning slightly biases the estimate returned.

        If the first draws give no usable level, as when their scores are all tied, more are drawn
        until there are `patience` of them.
        """
        scorer = self._scorer
        # Each step waits for all of its model runs. The number of chains is a multiple of 16, so
        # that parallel workers are seldom left idle.
        width = self._space.width
        sixteens = int(np.clip(width // 4, np.clip(width + 1, 4, 7), 25))
        chains = 16 * min(sixteens, max(2, scorer.left // 3200))
        self._pilot_chains = self._fitted_size = chains
        population = _Population(None, BoostCorrection(), -np.inf)
        source = self._first_draws(population, 5 * chains)
        mass, variance = 1.0, 0.0
        probabilities, costs, fractions = [], [], []
        top, weights, roots = None, np.empty(0), np.empty(0)
        while True:
            before = scorer.runs
            level = self._next_level(population, source, mass, patience)
            if top is None:
                top, weights, _ = population.held()
                roots = population.roots
                if not len(top):
                    raise CallbackError(f"All of the model's first {scorer.runs:,} runs failed.")
            if level is None:
                if self._kernels:
                    self.misses = population.states / (2 * self._kernels[-1].length)
                else:
                    self.misses = 1 / roots.max()
                break
            top, weights, spread = population.reaching(level)
            self.levels.append(level)
            costs.append(max(1, scorer.runs - before) / population.chains)
            mass, variance = float(weights.sum()), variance + spread
            probabilities.append(mass)
            # The share is based on the effective sample size, because boosted points can be
            # numerous and yet hold little probability.
            fractions.append(1 / np.sum((weights / mass) ** 2) / population.states)
            if self.complete or mass < SMALLEST or len(self.levels) == _MAX_LEVELS:
                break
            earlier = self._kernels[-1] if self._kernels else None
            kernel = Kernel.fit(self._space, level, top, weights, earlier, self._rng)
            self._kernels.append(kernel)
            starts, population = self._split(top, weights, kernel, chains, -np.inf)
            source = self._tuning_walk(starts, population)
            patience = min(_PLATEAU_STATES, 10 * self._space.combinations)
        self._fractions = np.array(fractions)
        self._costs = np.array(costs) * self._widths()
        size = len(roots) / self._widths()[0] if self.levels else 0.0
        return Replicate(size, np.array(probabilities), top, weights, roots, variance)

    def replicate(self, size: float) -> Replicate:
        """An unbiased estimate: levels and moves are fixed beforehand, and retuned only after."""
        scorer, widths = self._scorer, self._widths()
        population = _Population(None, BoostCorrection(), self.levels[0])
        probabilities, variance = np.zeros(len(self.levels)), 0.0
        refit = size >= 1.5 * self._fitted_size and self._fitted_size < 30 * max(
            10, self._space.width
        )
        top, weights = None, np.empty(0)
        for stage, level in enumerate(self.levels):
            # If the budget is short, use fewer chains on all remaining levels. That loses some
            # precision, but running out before the last level would lose more.
            affordable = 0.97 * scorer.left / self._costs[stage:].sum()
            count = max(1, round(min(size, affordable) * widths[stage]))
            before = scorer.runs, scorer.failed
            if top is None:
                self._draw(population, count)
                roots = population.roots
            else:
                population = self._walk(stage - 1, top, weights, count, refit)
            top, weights, spread = population.reaching(level)
            spent = np.subtract((scorer.runs, scorer.failed), before)
            self._costs[stage] = max(1, spent[0]) / count * widths[stage]
            probabilities[stage], variance = weights.sum(), variance + spread
            if not len(top):
                break
        else:
            self.top_runs += spent
        assert top is not None
        if refit:
            self._fitted_size = size
        return Replicate(size, probabilities, top, weights, roots, variance)

    def _widths(self) -> Floats:
        """Return the number of chains at each level, per unit of a replicate's size.

        This is Neyman allocation. If a share p of the chains reaches a level, the relative standard
        deviation of that share is proportional to sqrt((1 - p) / p), and so is the allocation.
        """
        odds = np.maximum(1 / self._fractions - 1, 0.25)
        widths = np.sqrt(odds / (1 / _FRACTION - 1))
        widths[:1] *= 2 * MIN_LENGTH  # Independent draws are worth more than states of a chain.
        return widths

    def _draw(self, population: _Population, count: int) -> None:
        piece = max(FIRST_DRAWS, VALUES_AT_ONCE // (4 * len(self._space.names)))
        count = min(count, self._scorer.left)
        for first in range(0, count, piece):
            points = self._space.draw(min(piece, count - first), self._rng)
            families = population.states + np.arange(len(points))
            values, boosts = self._space.values(points), self._space.log_boost(points)
            population.add(Particles(points, values, self._scorer(values), families, boosts))

    def _split(
        self, top: Particles, weights: Floats, kernel: Kernel, count: int, keep: float
    ) -> tuple[Particles, _Population]:
        boosted = weights / kernel.correction.weights(top)
        starts = top[resample(boosted, count, self._rng)]
        population = _Population(float(boosted.sum()), kernel.correction, keep)
        population.add(starts)
        return starts, population

    def _walk(
        self, index: int, top: Particles, weights: Floats, count: int, refit: bool
    ) -> _Population:
        self._refit(index)
        kernel = self._kernels[index]
        chains, population = self._split(top, weights, kernel, count, self.levels[index + 1])
        counts = np.zeros((4, len(kernel.moves)))
        for _ in range(kernel.length - 1):
            if self._scorer.left < count:
                break
            chains, more = kernel.step(self._space, self._scorer, chains, self._rng)
            population.add(chains)
            counts += more
        kernel = kernel.tuned(counts)
        if refit:
            ends = kernel.correction.weights(chains)
            kernel = Kernel.fit(self._space, kernel.level, chains, ends, kernel, self._rng)
        self._kernels[index] = kernel
        return population

    def _first_draws(self, population: _Population, wanted: int) -> Iterator[None]:
        """Draw enough points for a level. Each further iteration adds half as many again."""
        self._draw(population, FIRST_DRAWS)
        particles, weights, _ = population.held()
        if weights[particles.scores >= self.threshold].sum() < _LAST_FRACTION:
            self._draw(population, wanted - FIRST_DRAWS)
        yield
        while self._scorer.left:
            self._draw(population, population.states // 2)
            yield

    def _tuning_walk(self, chains: Particles, population: _Population) -> Iterator[None]:
        """Run the chains until the scores mix. Each further iteration adds half as many steps."""
        kernels, scorer, length = self._kernels, self._scorer, 1

        def advance() -> None:
            nonlocal chains, length
            chains, counts = kernels[-1].step(self._space, scorer, chains, self._rng)
            kernels[-1] = kernels[-1].tuned(counts)
            population.add(chains)
            length += 1

        while (length < 5 or length < kernels[-1].length) and scorer.left >= len(chains):
            advance()
        self._unfitted[len(kernels) - 1] = population.held()[:2]
        # Refit at once if keeping the states of every level until later would take much memory.
        if population.states * self._space.width > VALUES_AT_ONCE // 32:
            self._refit(len(kernels) - 1)
        yield
        self._refit(len(kernels) - 1)
        while scorer.left >= len(chains):
            for _ in range(min(length // 2, MAX_LENGTH, scorer.left // len(chains))):
                advance()
            yield

    def _refit(self, index: int) -> None:
        """Refit a level's kernel to the pilot's states there, unless that has been done."""
        if walked := self._unfitted.pop(index, None):
            kernel = self._kernels[index]
            fitted = Kernel.fit(self._space, kernel.level, *walked, kernel, self._rng)
            # The chains are distributed according to the old boost, so that must not change.
            self._kernels[index] = replace(fitted, correction=kernel.correction)

    def _next_level(
        self, population: _Population, source: Iterator[None], mass: float, patience: float
    ) -> float | None:
        """The score that about `_FRACTION` of the population reaches, or None if all are tied."""
        last = _LAST_FRACTION if self.levels else _PLAIN_FRACTION
        level = None
        for _ in source:
            particles, weights, chains = population.held()
            scores = np.minimum(particles.scores, self.threshold)
            if population.keep == -np.inf and len(scores):
                # A level that every point reaches would be no step up.
                lowest = np.nextafter(scores.min(), np.inf)
                population.keep = min(float(lowest), self.threshold)
            values, tied = np.unique(scores, return_inverse=True)
            shares = np.bincount(tied, weights)[::-1].cumsum()[::-1] / mass
            counts = np.bincount(tied)[::-1].cumsum()[::-1]
            if (higher := values >= population.keep).any():
                level = float(values[higher][0])
                if values[-1] == self.threshold and shares[-1] >= last and counts[-1] >= 5:
                    return self.threshold
                if (usable := higher & (counts >= _SURVIVORS)).any():
                    level = float(
                        values[usable][np.abs(np.log(shares[usable] / _FRACTION)).argmin()]
                    )
                    # The points past the level must come from several chains, not one that stuck.
                    if len(np.unique(chains[scores >= level])) >= min(8, population.chains // 4):
                        return level
            if population.states >= patience or not len(scores):
                break
        return level
