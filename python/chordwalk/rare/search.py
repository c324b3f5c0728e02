"""The stages of a search: a pilot, a choice of estimator, and replicates until it is precise."""

from dataclasses import replace

import numpy as np

from chordwalk.rare.coordinates import Coordinates
from chordwalk.rare.cross_entropy import (
    FEWEST_RUNS,
    CrossEntropySearch,
    ImportanceSampler,
    MixtureFit,
)
from chordwalk.rare.enumeration import ENUMERATED, enumerate_space
from chordwalk.rare.findings import Findings, Method, StopReason
from chordwalk.rare.intervals import Estimate, pooled, upper_bound
from chordwalk.rare.level_chains import Particles
from chordwalk.rare.limit_state import Scorer
from chordwalk.rare.subset_simulation import FIRST_DRAWS, Replicate, SubsetSimulation
from chordwalk.rare.tilting import Rng

# At most this many model runs are withheld from the pilot, so that the cross-entropy search can
# still run if the pilot does not reach the event.
_RESERVED = 30_000
# The first importance sample has this many draws for each dimension, within these limits.
_DRAWS_A_DIMENSION, _FEWEST_IMPORTANCE_DRAWS, _FIRST_IMPORTANCE_DRAWS = 60, 200, 1000
# When both estimators run, importance sampling gets this many runs for each of subset simulation's.
_IMPORTANCE_SHARE = 0.4


def search(
    space: Coordinates, scorer: Scorer, threshold: float, target: float, rng: Rng
) -> Findings:
    countable = space.combinations <= scorer.left - 10 * FIRST_DRAWS and not scorer.noisy
    subsets = SubsetSimulation(space, scorer, threshold, rng)
    patience = space.combinations if countable else np.inf
    if space.tiltings and scorer.left >= 4 * FEWEST_RUNS:
        scorer.reserved = min(scorer.left // 4, _RESERVED)
    pilot = subsets.run_pilot(patience if space.width else FIRST_DRAWS)
    scorer.reserved = 0
    if scorer.left > 2 * FIRST_DRAWS and scorer.reused and scorer.find_noise():
        return search(space, scorer, threshold, target, rng)
    # Plain Monte Carlo needs about 100 / p draws for an event of probability p. Enumeration is used
    # only if it needs no more runs than that.
    common = subsets.complete and len(subsets.levels) == 1
    few = min(ENUMERATED, 100 / pilot.probabilities[0]) if common else ENUMERATED
    if countable and (space.combinations <= few or not subsets.levels):
        return enumerate_space(space, scorer, [scorer.criterion])
    if common:
        # Without levels the pilot tuned nothing, and its draws count like any others.
        counts = _replicate_until_precise(subsets, scorer, target, [pilot])
        draws = sum(map(_plain_runs, counts[0]))
        return replace(_findings(subsets, pilot, *counts, "Monte Carlo"), plain_runs=draws)
    rough = pooled([pilot], pilot=True) if subsets.complete else upper_bound(pilot, subsets.misses)
    found, reached = MixtureFit(), pilot if subsets.complete else None
    try:
        if space.tiltings and scorer.left >= FEWEST_RUNS:
            found = CrossEntropySearch(space, scorer, threshold, reached, target, rng).run()
    except KeyboardInterrupt:
        if not subsets.complete:
            raise
        return _findings(subsets, pilot, [pilot], rough, "interrupted")
    reason: StopReason = "unreached"
    if subsets.complete:
        rough = rough.raised(found.allowance)
        estimator: Estimator = subsets
        method: Method = "subset simulation"
        first = max(1.5 * pilot.size, min(pilot.size * pilot.variance / target**2, 1000))
        fewest = pilot.size / 2
        if found.sampler and found.covers_event:
            estimator, fewest, method = found.sampler, 1, "cross-entropy"
            first = max(_DRAWS_A_DIMENSION * space.width, _FEWEST_IMPORTANCE_DRAWS)
            first = min(first, _FIRST_IMPORTANCE_DRAWS) * min(len(found.sampler.mixture), 4)
        elif found.sampler:
            # Double the first replicate. Otherwise either part of the estimate could be low by
            # chance, and end the search too early.
            estimator, first = _Hybrid(subsets, found.sampler), 2 * first
            method = "subset simulation and cross-entropy"
        replicates, estimate, reason = _replicate_until_precise(
            estimator, scorer, target, [], first, fewest, found.allowance
        )
        if estimate.probability:
            return _findings(subsets, pilot, replicates, estimate, reason, method)
        # Replicates that found no failure are evidence against the pilot's lower limit.
        rough = replace(rough, low=0.0) if replicates else rough
    if found.sampler and reason != "interrupted":
        replicates, estimate, stopped = _replicate_until_precise(
            found.sampler, scorer, target, [], _FIRST_IMPORTANCE_DRAWS
        )
        if estimate.probability:
            sampled = _findings(subsets, pilot, replicates, estimate, stopped, "cross-entropy")
            return _with_pilot_bound(sampled, rough, target)
    if reason == "unreached":
        curve = np.array(subsets.levels), pilot.probabilities
        top = pilot.top.values, pilot.top.scores, pilot.weights
        return Findings(rough, reason, "subset simulation", *curve, *top, _plain_runs(pilot))
    return _findings(subsets, pilot, [pilot], rough, reason)


class _Hybrid:
    """Importance sampling where its weights are bounded, and subset simulation elsewhere."""

    def __init__(self, subsets: SubsetSimulation, sampler: ImportanceSampler) -> None:
        self.subsets, self.sampler = subsets, sampler
        # Replicates are pooled by size, so the draws for each unit of size are fixed. Model runs
        # alone would not do as a measure: they dwindle as the scenarios of a finite space repeat.
        self._draws = max(subsets.cost, subsets.chains) * _IMPORTANCE_SHARE / sampler.cost

    @property
    def cost(self) -> float:
        return self.subsets.cost + self._draws * self.sampler.cost

    @property
    def largest_size(self) -> float:
        return min(self.subsets.largest_size, self.sampler.largest_size / self._draws)

    def replicate(self, size: float) -> Replicate:
        sampled, split = self.sampler.replicate(size * self._draws), self.subsets.replicate(size)
        left = np.flatnonzero(self.sampler.mixture.weights(split.top.points) > self.sampler.limit)
        weights = np.append(sampled.weights, split.weights[left])
        share = sampled.weights.sum() / (weights.sum() or 1)
        others = replace(split.top[left], families=split.top.families[left] + len(sampled.roots))
        roots = np.append(share * sampled.roots, (1 - share) * split.roots)
        variance = share**2 * sampled.variance + (1 - share) ** 2 * split.variance
        top = Particles.join([sampled.top, others])
        return Replicate(size, split.probabilities, top, weights, roots, variance)


Estimator = SubsetSimulation | ImportanceSampler | _Hybrid


def _replicate_until_precise(
    estimator: Estimator,
    scorer: Scorer,
    target: float,
    replicates: list[Replicate],
    first: float = 0,
    fewest: float = 1,
    allowance: float = 0,
) -> tuple[list[Replicate], Estimate, StopReason]:
    """Add replicates until the relative half-width is at most `target`.

    The first replicate has the size `first` if the budget allows, and is not run if its size would
    be below `fewest`. The upper limit is raised by the share `allowance`.
    """
    while (estimate := pooled(replicates).raised(allowance)).relative_half_width > target:
        size, done = first, sum(replicate.size for replicate in replicates)
        if replicates:
            needed = done * ((estimate.relative_half_width / target) ** 2 * 1.06 - 1)
            # The variance estimated from a small sample is unreliable, so one step at most
            # quadruples the total size.
            size = min(max(needed, 0.1 * done), 3 * done)
        size = min(size, estimator.largest_size, 0.97 * scorer.left / estimator.cost)
        if (
            size < (min(0.01 * done, estimator.largest_size) if replicates else fewest)
            or not scorer.left
        ):
            return replicates, estimate, "budget"
        try:
            replicates.append(estimator.replicate(size))
        except KeyboardInterrupt:
            return replicates, estimate, "interrupted"
    return replicates, estimate, "converged"


def _findings(
    subsets: SubsetSimulation,
    pilot: Replicate,
    replicates: list[Replicate],
    estimate: Estimate,
    reason: StopReason,
    method: Method = "subset simulation",
) -> Findings:
    probabilities = pilot.probabilities
    if len(replicates[0].probabilities):
        sizes = [replicate.size for replicate in replicates]
        probabilities = np.average([replicate.probabilities for replicate in replicates], 0, sizes)
    below = len(subsets.levels) - subsets.complete
    levels = np.array([*subsets.levels[:below], subsets.threshold])
    # The event lies within every level set, but subset simulation may have missed part of it. So no
    # level's probability is reported as less than the final estimate.
    probabilities = np.maximum(np.append(probabilities[:below], 0), estimate.probability)
    top = Particles.join([replicate.top for replicate in replicates])
    weights = np.concatenate([replicate.size * replicate.weights for replicate in replicates])
    runs, failed = subsets.top_runs
    share = failed / runs if runs and len(subsets.levels) > 1 else None
    found = levels, probabilities, top.values, top.scores, weights
    return Findings(estimate, reason, method, *found, _plain_runs(pilot), top_failures=share)


def _plain_runs(replicate: Replicate) -> float:
    """How many plain draws its first draws are worth, where rare states are drawn more often."""
    return float(1 / replicate.roots.max()) if replicate.roots.any() else 0.0


def _with_pilot_bound(sampled: Findings, rough: Estimate, target: float) -> Findings:
    """Add the pilot's biased estimate, the only one available outside the mixture's support."""
    part = sampled.estimate
    probability = max(part.probability, rough.probability if rough.low else 0)
    estimate = Estimate(probability, max(part.low, rough.low), min(part.high + rough.high, 1.0))
    if sampled.stop_reason == "converged" and estimate.relative_half_width <= target:
        return replace(sampled, estimate=estimate)
    note = (
        f"The parts of the event that were measured hold {part.low:.3g} to {part.high:.3g}. The "
        "upper limit allows for others, which following the score did not rule out. Raise "
        "max_runs, or return a score that tells how near a scenario comes."
    )
    probabilities = np.maximum(sampled.probabilities, probability)
    reason: StopReason = "interrupted" if sampled.stop_reason == "interrupted" else "budget"
    return replace(
        sampled, estimate=estimate, stop_reason=reason, probabilities=probabilities, doubts=(note,)
    )
