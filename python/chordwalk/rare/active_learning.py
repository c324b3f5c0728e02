"""Active learning of the limit state, corrected by real runs (Dubourg, Sudret and Deheeger 2013).

The search goes in rounds, each one batch of runs. A round mixes four kinds:

- plain draws, which bound the probability whatever else goes wrong;
- exploratory runs, at each input's extremes and from widened distributions;
- runs where the surrogate is least sure of the outcome (Echard, Gayton and Lemaire 2011);
- importance-sampled runs, which alone with the plain draws give the estimate.

All of them teach the surrogate. No round depends on the budget, which only says where to stop. So a
larger budget repeats the runs of a smaller one, and goes on from there.
"""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from chordwalk._util.arrays import Floats, Indices
from chordwalk.errors import CallbackError
from chordwalk.rare.candidates import Candidates, CandidateSource
from chordwalk.rare.correction import Pooling, Round, corrected, counted_levels, pool
from chordwalk.rare.cross_entropy import probes_wanted
from chordwalk.rare.exploration import DEPTH, MAIN_TAILS, MOST_ANCHORED, Exploration, Probe
from chordwalk.rare.extremes import Extremes
from chordwalk.rare.findings import Findings, Method, StopReason
from chordwalk.rare.intervals import Estimate, counted
from chordwalk.rare.learning_function import least_sure
from chordwalk.rare.level_chains import resample
from chordwalk.rare.limit_state import Scorer, any_met
from chordwalk.rare.margin_model import Features
from chordwalk.rare.proposals.blocks import ProposalSpace
from chordwalk.rare.run_density import RunDensity, Surrogate, log_sum
from chordwalk.rare.tail_rule import AnyRule
from chordwalk.rare.tilting import Rng
from chordwalk.rare.training import Training

SMALLEST_ROUND = 32
# A round is this share of the runs before it, so the surrogate is fitted only a few times.
_GROWTH = 1 / 3
# The share of plain draws, and that while the interval spans more than a factor of `_VAGUE`.
_PLAIN, _PLAIN_IF_VAGUE, _VAGUE = 0.25, 0.4, 10
_LEARNING, _EARLY_LEARNING, _EARLY_RUNS = 0.25, 0.5, 96
_ROUNDS_POOLED = 8
# The probability that exploration assumes once many runs have been made, and none has failed.
_UNKNOWN = 1e-9
# Before it stops, the search makes as many wide draws as cross-entropy would, or spends this share
# of its budget on them if that is fewer.
_WIDE_SHARE = 0.25
_CANDIDATES_A_RUN, _MOST_UNSURE = 4, 48
# The runs refute a surrogate that predicts this many times their upper limit.
_REFUTING = 5
_SEEDS, _UNCOVERED = 4, 10


class _Kind(enum.IntEnum):
    PLAIN = enum.auto()
    WEIGHTED = enum.auto()
    UNSURE = enum.auto()
    EXTREME = enum.auto()
    WIDE = enum.auto()


@dataclass(frozen=True)
class _Outlook:
    """What the surrogates say after a round. There are none if no score has varied."""

    models: Sequence[Surrogate]
    candidates: Candidates | None
    pooling: Pooling
    failing_tails: int

    @property
    def probability(self) -> float:
        return float(np.exp(log_sum(self.candidates.log_failing))) if self.candidates else 0.0

    def refuted_by(self, estimate: Estimate) -> bool:
        """Whether far fewer runs failed than predicted, so that most went to the wrong places.

        The interval allows for failures that were not seen only where the surrogate expects them.
        With a wrong one the weights are heavy-tailed, and the estimate is most often far too low.
        """
        return self.probability > _REFUTING * estimate.high


class ActiveLearning:
    """A search that can be given more runs, or a larger budget, and go on.

    Args:
        width: Each round is a multiple of this many runs.
    """

    def __init__(
        self, space: ProposalSpace, extremes: Extremes, scorer: Scorer, width: int, rng: Rng
    ) -> None:
        self._space, self._scorer, self._width, self._rng = space, scorer, width, rng
        column = {name: at for at, name in enumerate(space.names)}
        sizes = {column[name]: len(states) for name, states in space.categories.items()}
        self.features = Features(extremes.tables, sizes)
        self.training = Training(self.features, len(space.names), scorer.thresholds)
        self._source = CandidateSource(space, self.features, rng)
        self._exploration = Exploration(space, extremes, rng)
        self._rounds: list[Round] = []
        self._plain_values, self._plain_scores = self.training.values, self.training.scores
        self._leads = [np.empty((0, space.width))]  # Each round's failing wide draws.
        self._outlook: _Outlook | None = None
        self._asked = self._unsettled = self._existing = 0
        self._last_probability, self._checked_noise = _UNKNOWN, False

    def add_plain(self, values: Floats, scores: Floats) -> None:
        """Pool independent draws from the space that were run elsewhere, and learn from them."""
        self._pool_plain(values, scores)
        self._teach(values, scores)

    def add_existing(self, values: Floats, scores: Floats) -> None:
        """Learn from runs that were chosen in an unknown way, before any others are added.

        They may lie outside the space, so they are never given as scenarios of the event.
        """
        self._teach(values, scores)
        self._existing = len(self.training.values)

    def _teach(self, values: Floats, scores: Floats) -> None:
        if len(values):
            self.training.add_table(values, scores)
            self._outlook = None

    def count(self) -> Estimate:
        """The estimate from the plain draws alone."""
        met = any_met(self._finished_plain, self._scorer.thresholds)
        return counted(int(met.sum()), len(met))

    def run(self, target: float, patience: float = np.inf) -> Findings:
        """Go on until the relative half-width is at most `target`, or the budget is spent.

        It also ends once it has chosen `patience` scenarios. Those that repeat cost no run.
        """
        scorer, exploration, interrupted = self._scorer, self._exploration, False
        wide_draws = min(probes_wanted(self._space.width, target), _WIDE_SHARE * scorer.budget)
        try:
            while (
                scorer.left and self._asked < patience and self.count().relative_half_width > target
            ):
                outlook = self._look()
                estimate = self._estimate(outlook.pooling)[0]
                imprecise = estimate.relative_half_width > target or outlook.refuted_by(estimate)
                if imprecise or self._unsettled or self._due():
                    self._learn(outlook, vague=estimate.high > _VAGUE * estimate.low)
                elif not scorer.refusal and (
                    exploration.clean_draws < wide_draws or exploration.part_in_doubt
                ):
                    self._explore(estimate.probability)
                else:
                    break
        except KeyboardInterrupt:
            if not len(self._plain_scores):
                raise
            interrupted = True
        if len(self.training.values) == self._existing:
            raise CallbackError(f"All of the model's first {scorer.runs:,} runs failed.")
        return self._findings(target, interrupted)

    def _look(self) -> _Outlook:
        """Fit the surrogates to all runs so far, unless that has been done."""
        if self._outlook is None:
            tails = [each for each in self._exploration.failing if each.side]
            fitted = self.training.fit(tails) if len(self.training.values) else []
            rules = sorted((rule for each in fitted for rule in each.rules), key=lambda r: r.edge)
            # A negligible tail is left out. That is judged by the last probability, and again by
            # the new one, which may be far smaller.
            kept, probability = None, self._last_probability
            for _ in range(2):
                least = DEPTH * probability
                mattering = [r for r in rules if special.ndtr(3 * r.spread - r.edge) > least]
                if kept is not None and len(mattering) <= len(kept):
                    break
                kept = mattering
                models: list[Surrogate] = [*fitted, *kept[:MAIN_TAILS]]
                if len(kept) > MAIN_TAILS:
                    models.append(AnyRule(kept[MAIN_TAILS:]))
                anchors = self._exploration.anchors(kept)
                candidates = self._source.adapt(models, self._seeds(), anchors) if models else None
                probability = float(np.exp(log_sum(candidates.log_failing))) if candidates else 0
            rounds = self._rounds[-_ROUNDS_POOLED:]
            pooling = pool(rounds, len(self._finished_plain), candidates, self._rng)
            self._outlook = _Outlook(models, candidates, pooling, len(kept or ()))
        return self._outlook

    def _seeds(self) -> Floats:
        """The recent failures among wide draws that the candidates cover least."""
        if not len(leads := np.vstack(self._leads[-2:])):
            return leads
        logs = self._source.log_weights(leads)
        worst = np.argsort(-logs, kind="stable")[:_SEEDS]
        return leads[worst[logs[worst] > np.log(_UNCOVERED * self._last_probability)]]

    def _assumed_probability(self) -> float:
        """How rare the event is taken to be, in deciding how far out to explore."""
        reached = (self.training.scores >= self._scorer.thresholds).any()
        believed = self._look().probability
        if not (reached and believed):
            believed = max(believed, _UNKNOWN) if self._asked < 2 * _EARLY_RUNS else _UNKNOWN
        self._last_probability = believed
        return self._last_probability

    def _due(self) -> list[Probe]:
        return [] if self._scorer.refusal else self._exploration.due(self._assumed_probability())

    def _unmeasured(self, estimate: Estimate) -> str | None:
        """A reason to think that much of the event lies where few weighted runs went."""
        outlook, exploration = self._look(), self._exploration
        # Where the extremes that were measured fail, others may well fail too.
        if outlook.failing_tails > MOST_ANCHORED or (exploration.unforeseen and self._due()):
            return "Some inputs' extremes are in the event, and not all could be measured."
        if outlook.refuted_by(estimate):
            return "The runs refute the surrogate that chose them."
        if exploration.part_in_doubt:
            return "Exploratory runs failed where the surrogate did not foresee it."
        return None

    def _round_size(self) -> int:
        size = max(SMALLEST_ROUND, _GROWTH * self._asked)
        return self._width * math.ceil(size / self._width - 0.25)

    def _learn(self, outlook: _Outlook, vague: bool) -> None:
        """One round of all four kinds of run."""
        space, rng, size = self._space, self._rng, self._round_size()
        early = self._asked < _EARLY_RUNS
        share = _PLAIN_IF_VAGUE if vague and self._asked > _EARLY_RUNS else _PLAIN
        plain = int(np.clip(share * (self._asked + size) - len(self._plain_scores), 0, size // 2))
        plain = max(plain, size // 2 * (not len(self._plain_scores)))
        due = self._due() if len(self.training.values) >= 1.5 * SMALLEST_ROUND else []
        probes = due[: (size - plain) * 2 // 3]
        rest = size - plain - len(probes)
        drawn = {_Kind.PLAIN: space.draw(plain, rng)}
        if probes:
            drawn[_Kind.EXTREME] = self._exploration.points(probes)
        candidates = outlook.candidates and self._source.draw(
            outlook.models, _CANDIDATES_A_RUN * rest
        )
        if not candidates:
            if self._scorer.refusal:
                drawn[_Kind.PLAIN] = space.draw(size, rng)
            else:
                drawn[_Kind.WIDE] = self._exploration.wide(rest, 1e-4 if early else _UNKNOWN)
            self._run(drawn, probes)
            self._outlook = None
            return
        density = RunDensity.fit(outlook.models, candidates.predicted, candidates.logs)
        unsure = min(int(rest * (_EARLY_LEARNING if early else _LEARNING)), _MOST_UNSURE)
        drawn[_Kind.UNSURE] = candidates.points[least_sure(density, candidates, unsure, rng)]
        ratios = density.log_ratio(candidates.predicted)
        # Systematic draws, in the order of the ratio, are stratified by it.
        order = np.argsort(ratios, kind="stable")
        chances = special.softmax(candidates.logs + ratios)
        picks = order[resample(chances[order], rest - len(drawn[_Kind.UNSURE]), rng)]
        drawn[_Kind.WEIGHTED] = candidates.points[picks]
        weights = np.exp(np.minimum(log_sum(candidates.logs + ratios) - ratios[picks], 50))
        ran, values, scores, _ = self._run(drawn, probes)
        self._outlook, self._unsettled = None, max(0, self._unsettled - 1)
        if len(ran):
            self._rounds.append(Round(density, values, scores, weights[ran], candidates.source))
        self._check_noise()

    def _explore(self, probability: float) -> None:
        """A round of wide draws. An unexpected failure among them calls for more learning."""
        points = self._exploration.wide(self._round_size(), probability)
        ran, _, _, firmness = self._run({_Kind.WIDE: points}, [], _Kind.WIDE)
        if self._exploration.record_wide(points[ran], firmness, probability):
            self._outlook, self._unsettled = None, 2

    def _run(
        self, drawn: dict[_Kind, Floats], probes: list[Probe], wanted: _Kind = _Kind.WEIGHTED
    ) -> tuple[Indices, Floats, Floats, Floats]:
        """Run the points in a random order, so that a round cut short is still a fair sample.

        Returns the numbers, values and scores of the points of the `wanted` kind that were run, and
        how firmly each failure among them had been predicted.
        """
        scorer = self._scorer
        kinds = np.concatenate([np.full(len(points), kind) for kind, points in drawn.items()])
        numbers = np.concatenate([np.arange(len(points)) for points in drawn.values()])
        order = self._rng.permutation(len(kinds))[: scorer.left]
        points, kinds, numbers = np.vstack([*drawn.values()])[order], kinds[order], numbers[order]
        values, refused = self._space.values(points), bool(scorer.refusal)
        scores = scorer.every(values, (kinds > _Kind.WEIGHTED) & (not refused))
        self._asked += len(values)
        if scorer.refusal and not refused:
            kinds[:] = _Kind.WIDE  # The whole batch was lost, and says nothing about crashes.
        firmness = self.training.add(values, scores)
        self._pool_plain(values[kinds == _Kind.PLAIN], scores[kinds == _Kind.PLAIN])
        for at in np.flatnonzero(kinds == _Kind.EXTREME).tolist():
            self._exploration.record(probes[numbers[at]], firmness[at])
        self._leads.append(points[~np.isnan(firmness) & (kinds == _Kind.WIDE)])
        own = kinds == wanted
        return numbers[own], values[own], scores[own], firmness[own]

    def _check_noise(self) -> None:
        """Once a score has been reused, make sure that the model gives the same one again."""
        if self._scorer.reused and not self._checked_noise:
            self._checked_noise = True
            if self._scorer.find_noise():
                self._rounds = []

    def _pool_plain(self, values: Floats, scores: Floats) -> None:
        self._plain_values = np.vstack([self._plain_values, values])
        self._plain_scores = np.vstack([self._plain_scores, scores])

    @property
    def _finished_plain(self) -> Floats:
        """The scores of the plain draws that did not crash."""
        return self._plain_scores[~np.isnan(self._plain_scores[:, 0])]

    def _estimate(
        self, pooling: Pooling, criterion: int | None = None, upheld: bool = False
    ) -> tuple[Estimate, Method]:
        """The probability of one criterion, or of any, among the runs that finish.

        Plain draws that contradict the search overrule it, unless it is `upheld`.
        """
        columns = slice(None) if criterion is None else [criterion]
        thresholds = self._scorer.thresholds[columns]
        plain = any_met(self._finished_plain[:, columns], thresholds)
        count = counted(int(plain.sum()), len(plain))
        if not len(plain):
            return count, "Monte Carlo"
        finished = len(plain) / len(self._plain_scores)
        met = [any_met(each.scores[:, columns], thresholds) for each in pooling.rounds]
        scaled = [replace(each, weights=each.weights / finished) for each in pooling.rounds]
        variance = self._space.variance + (1 - finished) / len(plain)
        found = corrected(replace(pooling, rounds=scaled), met, plain, variance, criterion is None)
        if not any(each.any() for each in met):
            return count, "active learning" if pooling.rounds else "Monte Carlo"
        apart = not upheld and (found.high < count.low or found.probability > count.high)
        if count.reached and (apart or count.high - count.low <= found.high - found.low):
            return count, "Monte Carlo"
        high = min(found.high, count.high)
        low = 0.0 if apart else found.low
        return Estimate(min(found.probability, high), low, high), "active learning"

    def _findings(self, target: float, interrupted: bool) -> Findings:
        thresholds, own = self._scorer.thresholds, slice(self._existing, None)
        taught = self.training.scores[own]
        counted_enough = self.count().relative_half_width <= target
        pooling = Pooling([], np.ones(1)) if counted_enough else self._look().pooling
        estimate, method = self._estimate(pooling)
        # The search is judged once, on the whole event. Otherwise a part could exceed the whole.
        upheld = method == "active learning" and estimate.low > 0
        parts = [self._estimate(pooling, at, upheld)[0] for at in range(len(thresholds))]
        main = max(range(len(parts)), key=lambda at: parts[at].probability * parts[at].reached)

        # Runs outside the estimate are scenarios too, but stand for no probability.
        pieces = [
            (each.values, each.scores, share * each.weights / len(each.weights))
            for share, each in zip(pooling.shares, pooling.rounds, strict=False)
        ]
        plain = np.full(
            len(self._plain_scores), pooling.shares[-1] / max(1, len(self._finished_plain))
        )
        pieces.append((self._plain_values, self._plain_scores, plain))
        pieces.append((self.training.values[own], taught, np.zeros(len(taught))))
        values, scores, weights = map(np.concatenate, zip(*pieces, strict=True))
        top = np.flatnonzero(any_met(scores, thresholds))
        reason: StopReason = "budget" if len(top) else "unreached"
        if not len(top):
            top = np.argsort(-taught[:, main], kind="stable")[: SMALLEST_ROUND // 2]
            top += len(values) - len(taught)

        doubts: tuple[str, ...] = ()
        if reason == "budget" and not estimate.reached:
            doubts = (
                "Only exploratory runs reached the event, so its probability is an upper bound. "
                "Raise max_runs.",
            )
        elif reason == "budget" and not counted_enough and (cause := self._unmeasured(estimate)):
            bound = self.count().high
            estimate, *parts = (replace(e, high=max(e.high, bound)) for e in (estimate, *parts))
            doubts = (
                f"{cause} So the upper limit is that of the plain draws. Raise max_runs, or "
                "return each part's margin as an output of its own.",
            )
        elif estimate.relative_half_width <= target:
            if counted_enough or not (due := self._due()):
                reason = "converged"
            else:
                doubts = (
                    f"The budget ran out with {len(due):,} runs at the inputs' extremes still to "
                    "make, so a part of the event may have been missed. Raise max_runs.",
                )
        levels, probabilities = counted_levels(
            self._plain_scores[:, main], thresholds[main], parts[main]
        )
        return Findings(
            estimate,
            "interrupted" if interrupted else reason,
            method,
            levels,
            probabilities,
            values[top],
            scores[top, main],
            weights[top] if weights[top].any() else np.ones(len(top)),
            len(self._finished_plain),
            main,
            parts,
            doubts=doubts,
        )
