"""Importance sampling from a mixture fitted by cross-entropy (Rubinstein and Kroese 2004).

Subset simulation moves towards higher scores. It can miss a failure mode whose score stays low
until just before failure, such as the branch of a series system that is measured on the largest
scale. Probes, which are draws from widened distributions, look for such modes. Each mode that they
find gets a mixture component.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from chordwalk._util.arrays import Floats
from chordwalk.rare.coordinates import Coordinates
from chordwalk.rare.level_chains import Particles, resample
from chordwalk.rare.limit_state import Scorer
from chordwalk.rare.mixture import Mixture
from chordwalk.rare.subset_simulation import VALUES_AT_ONCE, Replicate
from chordwalk.rare.tilting import Rng

FEWEST_RUNS = 300
# The number of probes is `_PROBES` divided by the target relative half-width, since a more precise
# answer must not miss smaller failure modes. In few dimensions, fewer cover the space as well.
_PROBES, _PROBES_A_DIMENSION, _MOST_PROBES = 400, 80, 10_000
_SCALES = 4
# As a normal score, how far out to look for an event that the pilot did not reach.
_UNKNOWN_DEPTH = 6.0
# These limits are importance weights divided by the event's probability. A probe whose weight
# exceeds `_UNCOVERED` starts a new component. A point whose weight exceeds `_LARGEST_WEIGHT` is
# left to subset simulation.
_UNCOVERED, _LARGEST_WEIGHT = 50, 500
# A draw from the mixture starts a new component if its weight, in the same units, exceeds this.
_HEAVY = 20
_CLUSTERED, _NEW_COMPONENTS, _MOST_COMPONENTS = 256, 8, 32
_ROUNDS, _STEPS = 4, 4
_TRIAL_DRAWS, _TRIALS_A_DIMENSION, _PROVING_DRAWS = 500, 70, 1500
# Where constraints reject most draws, at most this many are tried for each model run.
_MOST_TRIES = 100
_EVEN_SHARE = 0.2
_FEASIBLE_ROOTS = 100


@dataclass(frozen=True)
class ImportanceSampler:
    """Importance sampling from a fixed mixture.

    Attributes:
        limit: The weight above which a point is left to subset simulation.
        known: The probability of the part that the pilot found, and the mean weight there. They
            bound the variance from below, since a few thousand draws may miss large weights.
    """

    mixture: Mixture
    scorer: Scorer
    threshold: float
    limit: float
    known: tuple[float, float]
    rng: Rng

    @property
    def cost(self) -> float:
        return 1.25 if self.scorer.dropped else 1.0

    @property
    def largest_size(self) -> float:
        return VALUES_AT_ONCE / (self.mixture.means.shape[1] + self.mixture.space.width + 32)

    def replicate(self, size: float) -> Replicate:
        space, count = self.mixture.space, max(1, int(size))
        points = self.mixture.draw(count, self.rng)
        values = space.values(points)
        scores = self.scorer(values)
        hits = np.flatnonzero(scores >= self.threshold)
        weights = self.mixture.weights(points[hits])
        hits, weights = hits[weights <= self.limit], weights[weights <= self.limit]
        roots = self._roots(count)
        weights /= roots.sum() or np.inf
        top = Particles(points[hits], values[hits], scores[hits], hits, np.zeros(len(hits)))
        probability = weights.sum() or np.inf
        moment = min(self.known[0] / probability, 1) * self.known[1] / probability
        roots /= roots.sum() or 1
        return Replicate(count, np.empty(0), top, weights, roots, max(moment - 1, 0) / count)

    def _roots(self, count: int) -> Floats:
        """Weights of untilted draws, whose sum estimates `count` times the normalising constant.

        That constant allows for boosted states, constraints and failed runs.
        """
        space, rng = self.mixture.space, self.rng
        asked = min(int(count * (self.cost - 1)), self.scorer.left)
        # To divide by a count of a few feasible draws would bias the estimate, so more are made.
        repeats = math.ceil(min(1, _FEASIBLE_ROOTS / count) / space.kept)
        tried, roots = asked or count * repeats, np.zeros(count * repeats)
        plain = space.draw_tilted(tried, rng, lambda each, _: each.probes(1, np.inf, tried, rng))
        roots[: len(plain)] = np.exp(-space.log_boost(plain)) * (count / tried / space.kept)
        if asked:
            roots[: len(plain)] *= ~np.isnan(self.scorer(space.values(plain)))
        return rng.permutation(roots).reshape(count, repeats).sum(axis=1)


@dataclass(frozen=True)
class MixtureFit:
    """The outcome of the cross-entropy search.

    Attributes:
        sampler: None if subset simulation is the better method for the whole event.
        covers_event: True if the importance weights are bounded at every failure found, so subset
            simulation can be skipped.
        allowance: The further probability, as a share, that may lie in unexplored failure modes.
    """

    sampler: ImportanceSampler | None = None
    covers_event: bool = False
    allowance: float = 0.0


class CrossEntropySearch:
    """Fits a mixture to the pilot's failures, if it found any, and to those that probes find."""

    def __init__(
        self,
        space: Coordinates,
        scorer: Scorer,
        threshold: float,
        pilot: Replicate | None,
        target: float,
        rng: Rng,
    ) -> None:
        self._space, self._scorer, self._threshold, self._rng = space, scorer, threshold, rng
        self._target, self._negligible = target, min(target, 0.3) / 10
        self._trial_draws = max(30, scorer.left // 12)
        # This many runs are kept for the estimate itself.
        self._reserved = 0.3 * scorer.left
        self._pilot_points = np.empty((0, space.width))
        self._pilot_probability = self._found = 0.0
        self._cut_short = False
        if pilot is not None:
            self._pilot_points = pilot.top.points[resample(pilot.weights, _CLUSTERED, rng)]
            self._pilot_probability = float(pilot.weights.sum())
        self._mixture = Mixture.even(space, space.features(self._pilot_points[:0]), np.empty(0))
        # The last trial's points in the event, and the probability that each stands for.
        self._hits, self._masses = self._pilot_points[:0], np.empty(0)

    @property
    def _probability(self) -> float:
        return max(self._pilot_probability, self._found)

    @property
    def _limit(self) -> float:
        return _LARGEST_WEIGHT * max(1, 0.2 / self._target) * self._probability

    def run(self) -> MixtureFit:
        wanted = probes_wanted(self._space.width, self._target)
        count = min(wanted, self._scorer.left / 4)
        probes, expected = self._probe(int(count) // _SCALES)
        # By the rule of three, a failure mode that should get three probes on average gets none 5%
        # of the time. The upper limit is raised to allow for such a mode, in proportion to the
        # probes that could not be afforded.
        allowance = 3 / expected * (1 - count / wanted)
        if len(self._pilot_points):
            self._add(self._pilot_points, steps=0)
        novel, settled, unexplored = self._follow(probes)
        if self._space.categorical is not None and len(self._mixture):
            settled &= self._cover_heavy_draws()
        allowance += unexplored / max(expected / 2, len(probes) - unexplored)

        weights = self._mixture.weights(self._pilot_points)
        reached = weights <= self._limit
        moment = float(weights[reached].sum()) / max(1, len(weights))
        within = int(np.sum(~reached)) <= self._negligible * len(reached)
        covers_event = settled and within and moment < _LARGEST_WEIGHT / 2 * self._found
        easy = self._mixture.weights(self._hits) <= _UNCOVERED * self._probability
        if not (
            covers_event or novel or _trimmed_sum(self._masses[easy]) > 0.1 * self._probability
        ):
            return MixtureFit(allowance=allowance)
        limit, known = np.inf if covers_event else self._limit, (self._pilot_probability, moment)
        sampler = ImportanceSampler(
            self._mixture.defensive(), self._scorer, self._threshold, limit, known, self._rng
        )
        return MixtureFit(sampler, covers_event, allowance)

    def _follow(self, probes: Floats) -> tuple[bool, bool, int]:
        """Start components at the probes that the mixture misses, while they add probability.

        Returns whether a new failure mode was found, whether the search finished, and how many
        probes were left unexamined for lack of budget.
        """
        novel = False
        for done in range(_ROUNDS + 1):
            probes = probes[self._mixture.weights(probes) > _UNCOVERED * self._probability]
            if not len(probes):
                return novel, True, 0
            if done == _ROUNDS or len(self._mixture) > _MOST_COMPONENTS:
                break
            if self._scorer.left < self._reserved + self._trial_draws:
                return novel, False, len(probes)
            before, self._cut_short = self._mixture, False
            self._add(probes[:_CLUSTERED], _STEPS)
            beyond = before.weights(self._hits) > self._limit
            more = _trimmed_sum(self._masses[beyond]) > self._negligible * self._probability
            novel |= more
            if self._cut_short:
                return novel, False, len(probes)
            if not more:
                return novel, True, 0
        return novel, False, 0

    def _cover_heavy_draws(self) -> bool:
        """Add components at the draws of largest weight. Return True once none is too large.

        The pilot and the probes oversample rare categorical states. So the mixture can concentrate
        on failures that involve those states, and barely cover a far more probable failure mode
        that involves none of them.
        """
        for _ in range(2 * _ROUNDS):
            short = self._scorer.left < self._reserved + 2 * self._trial_draws
            if short or len(self._mixture) > _MOST_COMPONENTS:
                break
            earlier = self._hits
            self._mixture, _ = self._step(self._mixture, _PROVING_DRAWS)
            self._found, hits = _trimmed_sum(self._masses), np.vstack([earlier, self._hits])
            weights = self._mixture.weights(hits)
            heavy = np.argsort(-weights, kind="stable")[: np.sum(weights > _HEAVY * self._found)]
            if not len(heavy):
                return True
            self._add(hits[heavy[:_CLUSTERED]], _STEPS)
        return False

    def _probe(self, count: int) -> tuple[Floats, float]:
        """Draw from ever wider distributions, and return the failures, most probable first.

        Also return the number of draws expected in a half-space that holds a fifth of the pilot's
        probability. That measures how well the probes would detect a missed failure mode.
        """
        space, rng = self._space, self._rng
        depth = (
            max(2, -special.ndtri(self._pilot_probability / 5))
            if self._pilot_probability
            else _UNKNOWN_DEPTH
        )

        def wide(scale: float, size: int) -> Floats:
            reach = depth + 1
            return space.draw_tilted(size, rng, lambda one, _: one.probes(scale, reach, size, rng))

        scales = np.geomspace(depth**0.25, depth / 1.5, _SCALES)
        points = np.vstack(
            [self._feasible_draws(count, partial(wide, scale))[0] for scale in scales]
        )
        points = points[self._scorer.probe(space.values(points)) >= self._threshold]
        rarity = sum(tilting.rarity(points[:, part]) for tilting, part, _ in space.tiltings)
        order = np.argsort(rarity + space.log_boost(points), kind="stable")
        return points[order], count * float(special.ndtr(-depth / scales).sum())

    def _add(self, points: Floats, steps: int) -> None:
        """Start components at the points, fit them by cross-entropy, and add them to the rest."""
        space = self._space
        fresh = Mixture.around(space, points, 1)
        if np.mean(fresh.weights(points) > self._limit) > self._negligible:
            # The mean of a few points in many dimensions is mostly noise.
            most = int(np.clip(3 * len(points) // space.width, 1, _NEW_COMPONENTS))
            # The single component stays, since it alone fits an event that surrounds the origin.
            fresh, steps = fresh.joined(Mixture.around(space, points, most)), _STEPS
        for step in range(steps and steps + min(space.width // 8, _STEPS)):
            if self._scorer.left < self._reserved + 2 * self._trial_draws:
                self._cut_short |= step <= space.width // 8
                break
            fresh, converged = self._step(Mixture.even(space, fresh.means, fresh.counts))
            if converged:
                break
        self._mixture, _ = self._step(self._mixture.joined(fresh))
        self._found = _trimmed_sum(self._masses)

    def _step(self, mixture: Mixture, fewest: int = 0) -> tuple[Mixture, bool]:
        """One cross-entropy step: draw, run the model, and refit the components and shares."""
        wanted = len(mixture) * (50 + 2 * mixture.means.shape[1])
        fewest = fewest or min(_TRIAL_DRAWS, _TRIALS_A_DIMENSION * max(2, self._space.width))
        count = min(max(wanted, fewest), self._trial_draws, self._scorer.left)
        self._cut_short |= count < wanted / 4
        count = min(count, VALUES_AT_ONCE // self._space.width)
        drawn, count = self._feasible_draws(count, partial(mixture.draw, rng=self._rng))
        self._hits = drawn[self._scorer.probe(self._space.values(drawn)) >= self._threshold]
        weights, responsibilities = mixture.responsibilities(self._hits)
        self._masses = weights / count
        moved, converged = mixture.moved(self._hits, weights, responsibilities)
        masses = responsibilities @ weights + 1e-300
        shares = (1 - _EVEN_SHARE) * masses / masses.sum() + _EVEN_SHARE / len(masses)
        return replace(moved, shares=shares).merged(), converged

    def _feasible_draws(self, count: int, draw: Callable[[int], Floats]) -> tuple[Floats, int]:
        """Return up to `count` feasible points, and the number of draws made to get that many."""
        if len(points := draw(count)) > count / 2:
            return points, count
        tried = min(count * count // (len(points) + 1), _MOST_TRIES * count)
        tried = max(count, min(tried, VALUES_AT_ONCE // self._space.width))
        points = self._rng.permutation(draw(tried))
        return points[:count], tried * count // max(count, len(points))


def probes_wanted(width: int, target: float) -> float:
    return min(min(_PROBES, _PROBES_A_DIMENSION * max(1.5, width - 1)) / target, _MOST_PROBES)


def _trimmed_sum(masses: Floats) -> float:
    """Sum all terms but the largest, which may be a single outlying importance weight."""
    return float(np.sort(masses)[:-1].sum())
