"""Spending the budget: a pilot, then rounds until the interval is narrow enough."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from chordwalk.arrays import Floats
from chordwalk.errors import CallbackError
from chordwalk.rare.chains import Particles
from chordwalk.rare.coordinates import Coordinates
from chordwalk.rare.intervals import Estimate, pooled, upper_bound
from chordwalk.rare.leaning import Rng
from chordwalk.rare.scoring import Scorer
from chordwalk.rare.splitting import FIRST_DRAWS, Climb, Ladder
from chordwalk.rare.survey import FEWEST_RUNS, Aim, survey

StopReason = Literal["converged", "exact", "budget", "unreached", "interrupted"]

# So few combinations cost no more to run in full than to estimate.
_ENUMERATED = 2000
# What a pilot that cannot reach the event leaves to the survey.
_RESERVED = 30_000
_FIRST_AIMED_DRAWS = 1000
# Beside splitting, aimed draws get this share of its runs.
_AIMED_SHARE = 0.4


@dataclass(frozen=True)
class Findings:
    """What a search found.

    Attributes:
        top: Points in the event, or else the nearest to it, with their relative `weights`.
        top_failures: The share of runs that failed in the highest level set, if it is known.
        beside_pilot: What was found, if the upper limit also allows for a pilot that fell short.
    """

    estimate: Estimate
    stop_reason: StopReason
    levels: Floats
    probabilities: Floats
    top: Particles
    weights: Floats
    top_failures: float | None = None
    beside_pilot: str = ""


def search(
    space: Coordinates, scorer: Scorer, threshold: float, target: float, rng: Rng
) -> Findings:
    countable = space.combinations <= scorer.left - 10 * FIRST_DRAWS and not scorer.noisy
    ladder = Ladder(space, scorer, threshold, rng)
    patience = space.combinations if countable else np.inf
    if space.leanings and scorer.left >= 4 * FEWEST_RUNS:
        scorer.reserved = min(scorer.left // 4, _RESERVED)
    pilot = ladder.explore(patience if space.width else FIRST_DRAWS)
    scorer.reserved = 0
    if scorer.left > 2 * FIRST_DRAWS and not scorer.noisy and scorer.find_noise():
        return search(space, scorer, threshold, target, rng)
    # A common event takes about 100 / p plain draws.
    common = ladder.complete and len(ladder.levels) == 1
    few = min(_ENUMERATED, 100 / pilot.probabilities[0]) if common else _ENUMERATED
    if countable and (space.combinations <= few or not ladder.levels):
        return _enumerate(space, scorer, threshold)
    if common:
        # Without levels the pilot tuned nothing, and its draws count like any others.
        return _findings(ladder, pilot, *_rounds(ladder, scorer, target, [pilot]))
    rough = pooled([pilot], pilot=True) if ladder.complete else upper_bound(pilot, ladder.misses)
    try:
        found = survey(space, scorer, threshold, pilot if ladder.complete else None, target, rng)
    except KeyboardInterrupt:
        if not ladder.complete:
            raise
        return _findings(ladder, pilot, [pilot], rough, "interrupted")
    reason: StopReason = "unreached"
    if ladder.complete:
        rough = rough.doubted(found.doubt)
        route: Route = ladder
        first = max(1.5 * pilot.size, min(pilot.size * pilot.variance / target**2, 1000))
        fewest = pilot.size / 2
        if found.aim and found.whole:
            route, fewest = found.aim, 1
            first = _FIRST_AIMED_DRAWS * min(len(found.aim.mixture), 4)
        elif found.aim:
            # A share of splitting that came out small in a small round would end the search.
            route, first = _Shared(ladder, found.aim), 2 * first
        climbs, estimate, reason = _rounds(route, scorer, target, [], first, fewest, found.doubt)
        if estimate.probability:
            return _findings(ladder, pilot, climbs, estimate, reason)
        # Rounds that found nothing speak against the pilot's lower limit.
        rough = replace(rough, low=0.0) if climbs else rough
    if found.aim and reason != "interrupted":
        climbs, estimate, stopped = _rounds(found.aim, scorer, target, [], _FIRST_AIMED_DRAWS)
        if estimate.probability:
            return _beside_pilot(_findings(ladder, pilot, climbs, estimate, stopped), rough, target)
    if reason == "unreached":
        levels = np.array(ladder.levels)
        return Findings(rough, reason, levels, pilot.probabilities, pilot.top, pilot.weights)
    return _findings(ladder, pilot, [pilot], rough, reason)


@dataclass(frozen=True)
class _Shared:
    """Aimed draws for the points within their reach, and splitting for all the others."""

    ladder: Ladder
    aim: Aim

    @property
    def cost(self) -> float:
        return self.ladder.cost * (1 + _AIMED_SHARE)

    @property
    def largest_size(self) -> float:
        return min(self.ladder.largest_size, self.aim.largest_size / self._draws)

    @property
    def _draws(self) -> float:
        return self.ladder.cost * _AIMED_SHARE / self.aim.cost

    def climb(self, size: float) -> Climb:
        aimed, split = self.aim.climb(size * self._draws), self.ladder.climb(size)
        left = np.flatnonzero(self.aim.mixture.weights(split.top.points) > self.aim.limit)
        weights = np.append(aimed.weights, split.weights[left])
        share = aimed.weights.sum() / (weights.sum() or 1)
        others = replace(split.top[left], families=split.top.families[left] + len(aimed.roots))
        roots = np.append(share * aimed.roots, (1 - share) * split.roots)
        variance = share**2 * aimed.variance + (1 - share) ** 2 * split.variance
        top = Particles.join([aimed.top, others])
        return Climb(size, split.probabilities, top, weights, roots, variance)


Route = Ladder | Aim | _Shared


def _rounds(
    route: Route,
    scorer: Scorer,
    target: float,
    climbs: list[Climb],
    first: float = 0,
    fewest: float = 1,
    doubt: float = 0,
) -> tuple[list[Climb], Estimate, StopReason]:
    """Add climbs until the interval is narrow enough. The first has a size of `fewest` at least."""
    while (estimate := pooled(climbs).doubted(doubt)).relative_half_width > target:
        size, done = first, sum(climb.size for climb in climbs)
        if climbs:
            needed = done * ((estimate.relative_half_width / target) ** 2 * 1.06 - 1)
            # A small round's variance is too rough a guide to spend much more on at once.
            size = min(max(needed, 0.1 * done), 3 * done)
        size = min(size, route.largest_size, 0.97 * scorer.left / route.cost)
        if size < (min(0.01 * done, route.largest_size) if climbs else fewest) or not scorer.left:
            return climbs, estimate, "budget"
        try:
            climbs.append(route.climb(size))
        except KeyboardInterrupt:
            return climbs, estimate, "interrupted"
    return climbs, estimate, "converged"


def _findings(
    ladder: Ladder, pilot: Climb, climbs: list[Climb], estimate: Estimate, reason: StopReason
) -> Findings:
    probabilities = pilot.probabilities
    if len(climbs[0].probabilities):
        sizes = [climb.size for climb in climbs]
        probabilities = np.average([climb.probabilities for climb in climbs], 0, sizes)
    below = len(ladder.levels) - ladder.complete
    levels = np.array([*ladder.levels[:below], ladder.threshold])
    # The levels may have missed a part of the event, which lies within each of them.
    probabilities = np.maximum(np.append(probabilities[:below], 0), estimate.probability)
    top = Particles.join([climb.top for climb in climbs])
    weights = np.concatenate([climb.size * climb.weights for climb in climbs])
    runs, failed = ladder.top_runs
    share = failed / runs if runs and len(ladder.levels) > 1 else None
    return Findings(estimate, reason, levels, probabilities, top, weights, share)


def _beside_pilot(aimed: Findings, rough: Estimate, target: float) -> Findings:
    """Aimed draws measured some parts. Of the rest there is only the pilot's rough word."""
    part = aimed.estimate
    probability = max(part.probability, rough.probability if rough.low else 0)
    estimate = Estimate(probability, max(part.low, rough.low), min(part.high + rough.high, 1.0))
    if aimed.stop_reason == "converged" and estimate.relative_half_width <= target:
        return replace(aimed, estimate=estimate)
    note = (
        f"The parts of the event that were measured hold {part.low:.3g} to {part.high:.3g}. The "
        "upper limit allows for others, which following the score did not rule out. Raise "
        "max_runs, or return a score that tells how near a scenario comes."
    )
    probabilities = np.maximum(aimed.probabilities, probability)
    reason: StopReason = "interrupted" if aimed.stop_reason == "interrupted" else "budget"
    return replace(
        aimed, estimate=estimate, stop_reason=reason, probabilities=probabilities, beside_pilot=note
    )


def _enumerate(space: Coordinates, scorer: Scorer, threshold: float) -> Findings:
    assert space.categorical is not None
    parts, pieces = [], []
    for points, log_weights in space.categorical.every_combination():
        unused = np.zeros(len(points), np.intp)
        values = space.values(points)
        parts.append(Particles(points, values, scorer(values), unused, np.zeros(len(points))))
        pieces.append(log_weights)
    every, logs = Particles.join(parts), np.concatenate(pieces)
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    if not (ran := ~np.isnan(every.scores)).any():
        raise CallbackError(f"The model failed on all {len(every):,} scenarios.")
    unknown = float(weights[~ran].sum())
    levels, tied = np.unique(np.minimum(every.scores[ran], threshold), return_inverse=True)
    tails = np.minimum(np.bincount(tied, weights[ran])[::-1].cumsum()[::-1] / (1 - unknown), 1)
    top = np.flatnonzero(every.scores >= levels[-1])
    reason: StopReason = "exact"
    if levels[-1] == threshold:
        known = float(tails[-1]) * (1 - unknown)
        estimate = Estimate(float(tails[-1]), known, min(known + unknown, 1.0))
    else:
        # No event of this space is both possible and rarer than its rarest scenario.
        bound = unknown or max(float(weights.min()), 1e-300)
        estimate, reason = Estimate(bound, 0.0, bound), "unreached"
    shown = np.unique(np.geomspace(1, len(levels), 40).round().astype(np.intp))[::-1]
    return Findings(estimate, reason, levels[-shown], tails[-shown], every[top], weights[top])
