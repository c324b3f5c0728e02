"""Spending the budget: a pilot, then rounds until the interval is narrow enough."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from chordwalk.arrays import Floats
from chordwalk.errors import CallbackError
from chordwalk.rare.block import Rng
from chordwalk.rare.chains import Particles
from chordwalk.rare.coordinates import Coordinates
from chordwalk.rare.intervals import Estimate, pooled, upper_bound
from chordwalk.rare.scoring import Scorer
from chordwalk.rare.splitting import FIRST_DRAWS, Climb, Ladder

StopReason = Literal["converged", "exact", "budget", "unreached", "interrupted"]

# So few combinations cost no more to run in full than to estimate.
_ENUMERATED = 2000


@dataclass(frozen=True)
class Findings:
    """What a search found.

    Attributes:
        top: Points in the event, or else the nearest to it, with their relative `weights`.
        top_failures: The share of runs that failed in the highest level set, if it is known.
    """

    estimate: Estimate
    stop_reason: StopReason
    levels: Floats
    probabilities: Floats
    top: Particles
    weights: Floats
    top_failures: float | None = None


def search(
    space: Coordinates, scorer: Scorer, threshold: float, target: float, rng: Rng
) -> Findings:
    countable = space.combinations <= scorer.left - 10 * FIRST_DRAWS and not scorer.noisy
    ladder = Ladder(space, scorer, threshold, rng)
    patience = space.combinations if countable else np.inf
    pilot = ladder.explore(patience if space.width else FIRST_DRAWS)
    if scorer.left > 2 * FIRST_DRAWS and not scorer.noisy and scorer.find_noise():
        return search(space, scorer, threshold, target, rng)
    # A common event takes about 100 / p plain draws.
    common = ladder.complete and len(ladder.levels) == 1
    few = min(_ENUMERATED, 100 / pilot.probabilities[0]) if common else _ENUMERATED
    if countable and (space.combinations <= few or not ladder.levels):
        return _enumerate(space, scorer, threshold)
    if not ladder.complete:
        bound = upper_bound(pilot, ladder.misses)
        levels = np.array(ladder.levels)
        return Findings(bound, "unreached", levels, pilot.probabilities, pilot.top, pilot.weights)
    return _refine(ladder, scorer, pilot, target)


def _refine(ladder: Ladder, scorer: Scorer, pilot: Climb, target: float) -> Findings:
    # Without levels the pilot tuned nothing, and its draws count like any others.
    climbs = [pilot] if len(ladder.levels) == 1 else []
    estimate = pooled([pilot], pilot=not climbs)
    reason: StopReason = "converged"
    while not climbs or estimate.relative_half_width > target:
        done = sum(climb.size for climb in climbs)
        if climbs:
            needed = done * ((estimate.relative_half_width / target) ** 2 * 1.06 - 1)
            # A small round's variance is too rough a guide to spend much more on at once.
            size = min(max(needed, 0.1 * done), 3 * done)
        else:
            size = max(1.5 * pilot.size, min(pilot.size * pilot.variance / target**2, 1000))
        size = min(size, ladder.largest_size, 0.97 * scorer.left / ladder.cost)
        if size < (0.01 * done if climbs else pilot.size / 2) or not scorer.left:
            reason = "budget"
            break
        try:
            climbs.append(ladder.climb(size))
        except KeyboardInterrupt:
            reason = "interrupted"
            break
        estimate = pooled(climbs)
    if not any(len(climb.top) for climb in climbs):
        estimate = pooled([pilot], pilot=True)
        # Rounds that found nothing speak against the pilot's lower limit.
        climbs, estimate = [pilot], replace(estimate, low=0.0) if climbs else estimate
    sizes = np.array([climb.size for climb in climbs])
    probabilities = sizes @ [climb.probabilities for climb in climbs] / sizes.sum()
    probabilities[-1] = estimate.probability
    top = Particles.join([climb.top for climb in climbs])
    weights = np.concatenate([climb.size * climb.weights for climb in climbs])
    runs, failed = ladder.top_runs
    share = failed / runs if runs and len(ladder.levels) > 1 else None
    return Findings(estimate, reason, np.array(ladder.levels), probabilities, top, weights, share)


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
