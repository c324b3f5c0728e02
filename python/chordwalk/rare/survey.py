"""Scouts that look for parts of the event which the score does not lead to, and draws aimed at it.

Splitting follows the score. A part that the score shows only at the last moment, such as the
branch of a series system with the largest units, is so rare in every level that no chain meets it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from chordwalk.arrays import Floats
from chordwalk.rare.chains import Particles, resample
from chordwalk.rare.coordinates import Coordinates
from chordwalk.rare.leaning import Rng
from chordwalk.rare.mixture import Mixture
from chordwalk.rare.scoring import Scorer
from chordwalk.rare.splitting import VALUES_AT_ONCE, Climb

FEWEST_RUNS = 300
# Over the relative half-width: the finer that is, the smaller a part that must not be missed.
_SCOUTS, _MOST_SCOUTS = 400, 10_000
_SCALES = 4
# As a normal score, how far out to look for an event that the pilot did not reach.
_UNKNOWN_DEPTH = 6.0
# Weights, in units of the event's probability. A scout above the first starts a new component.
# A point above the second is out of the mixture's reach.
_STRAY, _REACH = 50, 500
# One of the mixture's own draws starts a component above this weight.
_HEAVY = 20
_CLUSTERED, _NEW_COMPONENTS, _MOST_COMPONENTS = 256, 8, 32
_ROUNDS, _STEPS = 4, 4
_TRIAL_DRAWS, _PROVING_DRAWS = 500, 1500
# Draws for each model run, where constraints refuse most.
_MOST_TRIES = 100
_EVEN_SHARE = 0.2


@dataclass(frozen=True)
class Aim:
    """Importance sampling from a fixed mixture.

    Attributes:
        limit: The weight above which a point is out of reach, and is left to splitting.
        known: The probability of the part that the pilot found, and the mean weight there. It
            shows large weights that a few thousand draws may not.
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

    def climb(self, size: float) -> Climb:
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
        return Climb(count, np.empty(0), top, weights, roots, max(moment - 1, 0) / count)

    def _roots(self, count: int) -> Floats:
        """Plain draws, whose sum is `count` less what boosts, constraints and failed runs take."""
        space, rng, roots = self.mixture.space, self.rng, np.zeros(count)
        asked = min(int(count * (self.cost - 1)), self.scorer.left)
        tried = asked or count
        plain = space.draw_leaning(tried, rng, lambda each, _: each.scouts(1, np.inf, tried, rng))
        roots[: len(plain)] = np.exp(-space.log_boost(plain)) * (count / tried / space.kept)
        if asked:
            roots[: len(plain)] *= ~np.isnan(self.scorer(space.values(plain)))
        return rng.permutation(roots)


@dataclass(frozen=True)
class Survey:
    """What the scouts found.

    Attributes:
        aim: None if splitting is the better way to all of it.
        whole: Whether the aim reaches all that was seen of the event, so that splitting can rest.
        doubt: How much more there may be, as a share, in parts that the budget left unexplored.
    """

    aim: Aim | None = None
    whole: bool = False
    doubt: float = 0.0


def survey(
    space: Coordinates,
    scorer: Scorer,
    threshold: float,
    pilot: Climb | None,
    target: float,
    rng: Rng,
) -> Survey:
    """Look around the pilot's part of the event, or for any part if it reached none."""
    if not space.leanings or scorer.left < FEWEST_RUNS:
        return Survey()
    return _Surveyor(space, scorer, threshold, pilot, target, rng).run()


class _Surveyor:
    def __init__(
        self,
        space: Coordinates,
        scorer: Scorer,
        threshold: float,
        pilot: Climb | None,
        target: float,
        rng: Rng,
    ) -> None:
        self._space, self._scorer, self._threshold, self._rng = space, scorer, threshold, rng
        self._target, self._slight = target, min(target, 0.3) / 10
        self._trial_draws = max(30, scorer.left // 12)
        # This much is kept for the estimate itself.
        self._spared = 0.3 * scorer.left
        self._witnesses = np.empty((0, space.width))
        self._piloted = self._found = 0.0
        self._hurried = False
        if pilot is not None:
            self._witnesses = pilot.top.points[resample(pilot.weights, _CLUSTERED, rng)]
            self._piloted = float(pilot.weights.sum())
        self._mixture = Mixture.even(space, space.features(self._witnesses[:0]), np.empty(0))
        # The last trial's points in the event, and the probability that each stands for.
        self._hits, self._masses = self._witnesses[:0], np.empty(0)

    @property
    def _probability(self) -> float:
        return max(self._piloted, self._found)

    @property
    def _limit(self) -> float:
        return _REACH * max(1, 0.2 / self._target) * self._probability

    def run(self) -> Survey:
        wanted = min(_SCOUTS / self._target, _MOST_SCOUTS)
        count = min(wanted, self._scorer.left / 4)
        scouts, expected = self._scout(int(count) // _SCALES)
        # No scout may land in a part where three are expected.
        doubt = 3 / expected * (1 - count / wanted)
        if len(self._witnesses):
            self._add(self._witnesses, steps=0)
        novel, settled, unexplored = self._follow(scouts)
        if self._space.categorical is not None and len(self._mixture):
            settled &= self._mend()
        doubt += unexplored / max(expected / 2, len(scouts) - unexplored)

        weights = self._mixture.weights(self._witnesses)
        reached = weights <= self._limit
        moment = float(weights[reached].sum()) / max(1, len(weights))
        within = int(np.sum(~reached)) <= self._slight * len(reached)
        whole = settled and within and moment < _REACH / 2 * self._found
        easy = self._mixture.weights(self._hits) <= _STRAY * self._probability
        if not (whole or novel or _cautious_sum(self._masses[easy]) > 0.1 * self._probability):
            return Survey(doubt=doubt)
        limit, known = np.inf if whole else self._limit, (self._piloted, moment)
        aim = Aim(self._mixture.hedged(), self._scorer, self._threshold, limit, known, self._rng)
        return Survey(aim, whole, doubt)

    def _follow(self, scouts: Floats) -> tuple[bool, bool, int]:
        """Start components at the scouts that the mixture misses, for as long as they find more.

        Tells whether any did, whether that came to an end, and how many the budget cut short.
        """
        novel = False
        for done in range(_ROUNDS + 1):
            scouts = scouts[self._mixture.weights(scouts) > _STRAY * self._probability]
            if not len(scouts):
                return novel, True, 0
            if done == _ROUNDS or len(self._mixture) > _MOST_COMPONENTS:
                break
            if self._scorer.left < self._spared + self._trial_draws:
                return novel, False, len(scouts)
            before, self._hurried = self._mixture, False
            self._add(scouts[:_CLUSTERED], _STEPS)
            beyond = before.weights(self._hits) > self._limit
            more = _cautious_sum(self._masses[beyond]) > self._slight * self._probability
            novel |= more
            if self._hurried:
                return novel, False, len(scouts)
            if not more:
                return novel, True, 0
        return novel, False, 0

    def _mend(self) -> bool:
        """Start components at the mixture's own heaviest draws. Tells whether a trial showed none.

        Rare states are drawn too often by the pilot and the scouts, so the mixture can settle on
        them, and reach only the edge of a far larger part that needs none.
        """
        for _ in range(2 * _ROUNDS):
            short = self._scorer.left < self._spared + 2 * self._trial_draws
            if short or len(self._mixture) > _MOST_COMPONENTS:
                break
            earlier = self._hits
            self._mixture, _ = self._try(self._mixture, _PROVING_DRAWS)
            self._found, hits = _cautious_sum(self._masses), np.vstack([earlier, self._hits])
            weights = self._mixture.weights(hits)
            heavy = np.argsort(-weights, kind="stable")[: np.sum(weights > _HEAVY * self._found)]
            if not len(heavy):
                return True
            self._add(hits[heavy[:_CLUSTERED]], _STEPS)
        return False

    def _scout(self, count: int) -> tuple[Floats, float]:
        """Draws from ever wider laws that land in the event, the likeliest first.

        Also how many are expected in a half-space that holds a fifth of the pilot's probability.
        """
        space, rng = self._space, self._rng
        depth = max(2, -special.ndtri(self._piloted / 5)) if self._piloted else _UNKNOWN_DEPTH

        def wide(scale: float, size: int) -> Floats:
            reach = depth + 1
            return space.draw_leaning(size, rng, lambda one, _: one.scouts(scale, reach, size, rng))

        scales = np.geomspace(depth**0.25, depth / 1.5, _SCALES)
        points = np.vstack([self._about(count, partial(wide, scale))[0] for scale in scales])
        points = points[self._scorer.probe(space.values(points)) >= self._threshold]
        rarity = sum(leaning.rarity(points[:, part]) for leaning, part, _ in space.leanings)
        order = np.argsort(rarity + space.log_boost(points), kind="stable")
        return points[order], count * float(special.ndtr(-depth / scales).sum())

    def _add(self, points: Floats, steps: int) -> None:
        """Start components at the points, move them until they rest, and try them with the rest."""
        space = self._space
        fresh = Mixture.around(space, points, 1)
        if np.mean(fresh.weights(points) > self._limit) > self._slight:
            # The mean of a few points in many dimensions is mostly noise.
            most = int(np.clip(3 * len(points) // space.width, 1, _NEW_COMPONENTS))
            fresh, steps = Mixture.around(space, points, most), _STEPS
        for step in range(steps and steps + min(space.width // 8, _STEPS)):
            if self._scorer.left < self._spared + 2 * self._trial_draws:
                self._hurried |= step <= space.width // 8
                break
            fresh, rests = self._try(Mixture.even(space, fresh.means, fresh.counts))
            if rests:
                break
        self._mixture, _ = self._try(self._mixture.joined(fresh))
        self._found = _cautious_sum(self._masses)

    def _try(self, mixture: Mixture, fewest: int = _TRIAL_DRAWS) -> tuple[Mixture, bool]:
        """Draw from the components, move them, and share them out by what they found."""
        wanted = len(mixture) * (50 + 2 * mixture.means.shape[1])
        count = min(max(wanted, fewest), self._trial_draws, self._scorer.left)
        self._hurried |= count < wanted / 4
        count = min(count, VALUES_AT_ONCE // self._space.width)
        drawn, count = self._about(count, partial(mixture.draw, rng=self._rng))
        self._hits = drawn[self._scorer.probe(self._space.values(drawn)) >= self._threshold]
        weights, origins = mixture.origins(self._hits)
        self._masses = weights / count
        moved, rests = mixture.moved(self._hits, weights, origins)
        masses = origins @ weights + 1e-300
        shares = (1 - _EVEN_SHARE) * masses / masses.sum() + _EVEN_SHARE / len(masses)
        return replace(moved, shares=shares).merged(), rests

    def _about(self, count: int, draw: Callable[[int], Floats]) -> tuple[Floats, int]:
        """Up to `count` points that meet the constraints, and the draws that they stand for."""
        if len(points := draw(count)) > count / 2:
            return points, count
        tried = min(count * count // (len(points) + 1), _MOST_TRIES * count)
        tried = max(count, min(tried, VALUES_AT_ONCE // self._space.width))
        points = self._rng.permutation(draw(tried))
        return points[:count], tried * count // max(count, len(points))


def _cautious_sum(masses: Floats) -> float:
    """One lucky draw with a huge weight shows only that the mixture is poor there."""
    return float(np.sort(masses)[:-1].sum())
