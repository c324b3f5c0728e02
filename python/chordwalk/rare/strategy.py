"""Which method runs.

Active learning needs the fewest runs, and takes the most time to choose them. So it is used when
runs are scarce, and where `search` would be slower still. That runs subset simulation and
cross-entropy, for each criterion in turn. Whichever goes first, the other takes over if it fails.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from chordwalk._util.arrays import Floats, Mask
from chordwalk.errors import listing
from chordwalk.rare.active_learning import ActiveLearning
from chordwalk.rare.coordinates import Coordinates
from chordwalk.rare.enumeration import ENUMERATED, enumerate_space
from chordwalk.rare.exploration import DEPTH, NEGLIGIBLE
from chordwalk.rare.extremes import Extreme, Extremes
from chordwalk.rare.findings import Findings, StopReason
from chordwalk.rare.intervals import Estimate, counted
from chordwalk.rare.limit_state import Scorer, any_met
from chordwalk.rare.proposals.blocks import ProposalSpace
from chordwalk.rare.search import search
from chordwalk.rare.subset_simulation import VALUES_AT_ONCE
from chordwalk.rare.tilting import Rng

# Active learning makes at most this many runs. It is chosen for any budget up to that.
LEARNING_RUNS = 10_000
# Subset simulation needs about this many runs to be worth starting after active learning.
_FEWEST_FOR_SUBSETS = 3_000
# Active learning gives way after this many if some block can only be drawn from as it is.
_UNADAPTED_RUNS = 1_000
# Where runs are plentiful, active learning gives way after this many.
_TRIAL_RUNS = 4_000
_DEEPEST = 1e-13
# A failing extreme is accounted for if a large share of the event lies in that input's tail, where
# a tail is this many times as likely as the event. A failing state is accounted for if the part of
# the event that has it is at most `_EXCESS` times rarer than the state.
_TAIL, _LARGE_SHARE = 30, 0.8
_EXCESS, _REPEATS = 8, 6
# An event this likely is counted among plain draws, which miss no part that matters.
_COMMON = 0.015


@dataclass(frozen=True)
class Stage:
    """A budget and a precision, and how many of the plain draws made elsewhere it may use."""

    max_runs: int
    relative_half_width: float
    plain: int = 0


class Strategy:
    """Runs the methods on one space and one model.

    Attributes:
        learning: The active learning, once it has begun.
    """

    def __init__(self, space: Coordinates, scorer: Scorer, width: int, rng: Rng) -> None:
        self._space, self._scorer, self._width, self._rng = space, scorer, width, rng
        self.learning: ActiveLearning | None = None

    def learn_first(
        self, stages: Sequence[Stage], plain: tuple[Floats, Floats], existing: tuple[Floats, Floats]
    ) -> Findings:
        """Active learning through each stage, and then `search` if that needs too many runs."""
        scorer, learning, pooled = self._scorer, self._start_learning(), 0
        learning.add_existing(*existing)
        settled: Findings | None = None
        searched: Findings | None = None
        for stage in stages:
            target, scorer.budget = stage.relative_half_width, stage.max_runs
            learning.add_plain(*(each[pooled : stage.plain] for each in plain))
            pooled = max(pooled, stage.plain)
            if not settled and learning.count().relative_half_width > target:
                settled = self._enumerate()
            if found := settled:
                continue
            most = LEARNING_RUNS if self._proposals.adaptable else _UNADAPTED_RUNS
            if stage.max_runs >= most + _FEWEST_FOR_SUBSETS:
                scorer.reserved = stage.max_runs - most
            found, scorer.reserved = learning.run(target), 0
            if found.stop_reason in ("budget", "unreached"):
                precise = searched and searched.estimate.relative_half_width <= target
                if not precise and scorer.left >= _FEWEST_FOR_SUBSETS:
                    latest = self._search_each(target)
                    searched = _better(latest, searched) if searched else latest
                if searched:
                    found = _judged(_better(searched, found), target)
            if found.stop_reason == "interrupted":
                break
        assert found is not None
        if not (found.converged or self._proposals.adaptable or searched):
            note = (
                "Some inputs are tied in too many dimensions for active learning to steer them. "
                "Subset simulation can, with a budget above 10,000."
            )
            found = replace(found, notes=(*found.notes, note))
        return found

    def spend_freely(self, stage: Stage) -> Findings:
        """The method that is likely to be quickest, if the model's own time does not count."""
        scorer, target, space = self._scorer, stage.relative_half_width, self._space
        scorer.budget = stage.max_runs
        slow = len(scorer.thresholds) > 1 or space.slow_to_search
        if not slow or space.combinations <= ENUMERATED or not self._proposals.adaptable:
            return self._search_first(stage)
        scorer.reserved = stage.max_runs - _TRIAL_RUNS
        found, scorer.reserved = self._start_learning().run(target, _TRIAL_RUNS), 0
        # Subset simulation can follow a margin into a band that is too thin to learn.
        if found.stop_reason == "interrupted" or (
            found.converged and all(each.reached for each in found.parts)
        ):
            return found
        return _better(self._search_each(target), found)

    def _search_first(self, stage: Stage) -> Findings:
        """`search`, and then active learning if it falls short or misses a failing extreme."""
        scorer, target = self._scorer, stage.relative_half_width
        spare = min(_TRIAL_RUNS, stage.max_runs // 100)
        scorer.reserved = min(4 * len(self._space.names) + spare, stage.max_runs // 10)
        found, scorer.reserved = self._search_each(target), 0
        if (
            found.method == "enumeration"
            or found.stop_reason == "interrupted"
            or found.estimate.low > _COMMON
        ):
            return found
        try:
            found, missed = self._try_extremes(found)
        except KeyboardInterrupt:
            return replace(found, stop_reason="interrupted")
        if not missed:
            if found.stop_reason != "budget" or not (scorer.left and self._proposals.adaptable):
                return found
            # Chains that seldom pass between the parts of an event can use up any budget.
            scorer.reserved = max(0, scorer.left - _TRIAL_RUNS)
            learned = self._start_learning().run(target, _TRIAL_RUNS)
            return _better(found, learned) if learned.converged and not found.doubts else found
        estimate = found.estimate
        names = listing(dict.fromkeys(self._space.names[each.column] for each in missed))
        doubt = (
            f"Runs at the extremes of {names} were in the event, in a part that was not measured. "
            "Raise max_runs, or return that part's margin as an output of its own."
        )
        # Only the plain draws still bound the probability from above.
        high = max(estimate.high, counted(0, int(found.plain_runs)).high)
        estimate = replace(
            estimate, high=high, probability=estimate.probability if estimate.reached else high
        )
        found = replace(
            found, estimate=estimate, stop_reason="budget", doubts=(doubt, *found.doubts)
        )
        if not scorer.left:
            return found
        scorer.reserved = max(0, scorer.left - LEARNING_RUNS)
        learned = self._start_learning().run(target, LEARNING_RUNS)
        return _better(found, learned)

    @functools.cached_property
    def _proposals(self) -> ProposalSpace:
        return ProposalSpace(self._space, self._rng)

    def _start_learning(self) -> ActiveLearning:
        extremes = Extremes(self._proposals, _DEEPEST, self._rng)
        self.learning = ActiveLearning(
            self._proposals, extremes, self._scorer, self._width, self._rng
        )
        return self.learning

    def _enumerate(self) -> Findings | None:
        """The exact answer, if the budget covers every scenario and the model is not noisy."""
        scorer = self._scorer
        if scorer.noisy or self._space.combinations > min(scorer.left, ENUMERATED):
            return None
        found = enumerate_space(self._space, scorer, list(range(len(scorer.thresholds))))
        return None if scorer.find_noise() else found

    def _search_each(self, target: float) -> Findings:
        """Search for each criterion by its own score. Each may spend its share of what is left."""
        scorer, parts, held = self._scorer, [], self._scorer.reserved
        budget, count = scorer.budget, len(scorer.thresholds)
        for at, threshold in enumerate(scorer.thresholds.tolist()):
            scorer.criterion, scorer.reserved = at, 0
            scorer.budget = scorer.runs + (budget - held - scorer.runs) // (count - at)
            found = search(self._space, scorer, threshold, target, self._rng)
            if found.stop_reason == "interrupted" and at + 1 < count:
                raise KeyboardInterrupt  # The criteria that are left have no estimate at all.
            parts.append(replace(found, criterion=at))
        scorer.budget = budget
        return parts[0] if count == 1 else _union(parts, scorer, target)

    def _try_extremes(self, found: Findings) -> tuple[Findings, list[Extreme]]:
        """Run each extreme once, and list those that fail outside the event as it was found."""
        scorer, space, estimate = self._scorer, self._proposals, found.estimate
        probability = estimate.probability if estimate.reached else min(estimate.high, 1e-7)
        depth = max(DEPTH * probability, 1e-22)
        extremes = Extremes(space, max(depth, _DEEPEST), self._rng)
        listed, missed = extremes.listed(depth), []
        step = max(1, VALUES_AT_ONCE // len(space.names))
        depths: list[float] = []

        def failing(some: list[Extreme], depths: Floats) -> Mask:
            values = space.values(extremes.draw(some, depths, self._rng))
            return any_met(scorer.every(values, np.ones(len(some), bool)), scorer.thresholds)

        for first in range(0, len(listed), step):
            if not (some := listed[first : first + step][: scorer.left]):
                break
            for at in np.flatnonzero(failing(some, np.full(len(some), depth))).tolist():
                held = extremes.holds(some[at], min(_TAIL * probability, 0.1), found.values)
                share = found.weights @ held / found.weights.sum() * estimate.reached
                if some[at].side:
                    accounted = share > _LARGE_SHARE
                else:
                    accounted = _EXCESS * share * probability > extremes.probability_of(some[at])
                if not accounted:
                    missed.append(some[at])
                    depths.append(np.clip(_EXCESS * share, NEGLIGIBLE, 1) * probability)
        # A part was missed only if it reaches into a tail far likelier than was measured there.
        if missed and _REPEATS * len(missed) <= min(scorer.left, step):
            repeated = [each for each in missed for _ in range(_REPEATS)]
            again = failing(repeated, np.repeat(np.minimum(depths, 0.1), _REPEATS))
            missed = list(itertools.compress(missed, again.reshape(-1, _REPEATS).sum(axis=1) >= 2))
        if extremes.shallow:
            note = f"The tails of {listing(extremes.shallow)} were explored only to 1 in 2,000."
            found = replace(found, notes=(*found.notes, note))
        return found, missed


def _union(parts: list[Findings], scorer: Scorer, target: float) -> Findings:
    """The event that any criterion is met. A scenario that meets several is shared among them."""
    main = max(parts, key=lambda each: each.estimate.probability * each.estimate.reached)
    reached = [each for each in parts if each.estimate.reached]
    high = sum(each.estimate.high for each in parts if not each.estimate.reached)
    probability = low = 0.0
    weights = []
    for each in reached:
        own = each.weights / each.weights.sum() / scorer.criteria_met(each.values)
        weights.append(own * each.estimate.probability)
        probability += own.sum() * each.estimate.probability
        low, high = low + own.sum() * each.estimate.low, high + own.sum() * each.estimate.high
    exact = all(each.method == "enumeration" for each in parts)
    high = max(each.estimate.high for each in parts) if exact and not reached else high
    found = replace(
        main,
        estimate=Estimate.unreached(min(high, 1.0)),
        parts=[each.estimate for each in parts],
        plain_runs=sum(each.plain_runs for each in parts),
        doubts=tuple(dict.fromkeys(doubt for each in parts for doubt in each.doubts)),
    )
    if not reached:
        return found
    estimate = Estimate(min(float(probability), 1.0), min(float(low), 1.0), min(float(high), 1.0))
    reason: StopReason = "converged" if estimate.relative_half_width <= target else "budget"
    if parts[-1].stop_reason == "interrupted":
        reason = "interrupted"
    # A scenario's score is that of the likeliest criterion, which other searches did not record.
    scores = [
        each.scores if each is main else np.full(len(each.scores), np.nan) for each in reached
    ]
    return replace(
        found,
        estimate=estimate,
        stop_reason="exact" if exact else reason,
        values=np.vstack([each.values for each in reached]),
        scores=np.concatenate(scores),
        weights=np.concatenate(weights),
    )


def _judged(found: Findings, target: float) -> Findings:
    """Findings of an earlier stage, which may have asked for less precision."""
    if found.stop_reason == "converged" and found.estimate.relative_half_width > target:
        return replace(found, stop_reason="budget")
    return found


def _better(searched: Findings, learned: Findings) -> Findings:
    """The more precise of two findings. One that lies wholly below the other has missed a part."""
    plain_runs = searched.plain_runs + learned.plain_runs
    first, second = sorted(
        (learned, searched),
        key=lambda each: (
            not each.converged,
            not each.estimate.reached,
            each.estimate.high - each.estimate.low,
        ),
    )
    if first.estimate.high < second.estimate.low:
        first = second
    if "interrupted" in (searched.stop_reason, learned.stop_reason):
        first = replace(first, stop_reason="interrupted")
    return replace(first, plain_runs=plain_runs)
