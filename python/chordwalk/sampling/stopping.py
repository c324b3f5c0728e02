"""The sequential stopping rule: at which lengths ("stops") a run is checked, and what must hold.

The stops depend only on the goal and the draws: never on the clock, the chunks, or where the run
was saved. An extended run goes over its stored draws from the first stop again, and so ends
where an unbroken one would.
"""

import math
from dataclasses import replace

import numpy as np

from chordwalk._core.accumulators import MIN_DRAWS
from chordwalk._util.arrays import Indices
from chordwalk._util.resources import one_blas_thread
from chordwalk.diagnostics.drawset import DrawSet
from chordwalk.diagnostics.multivariate_psrf import (
    MOST_VARIABLES,
    MPSRF_THRESHOLD,
    Mpsrf,
    Subspace,
    bounding_stride,
    limit_is_infinite,
)
from chordwalk.diagnostics.projection import projected_disagreement
from chordwalk.diagnostics.psrf import assess_mpsrf
from chordwalk.diagnostics.rhat_ess import TRUSTED_ESS, Agreement, Status, check_agreement
from chordwalk.display import format_value
from chordwalk.errors import LimitExceeded
from chordwalk.sampling.goal import DEFAULT_ESS, Goal
from chordwalk.sampling.recording import Recording
from chordwalk.sampling.running_moments import Finding, RunningMoments

_SHORTEST = 64
# A run is at least this much longer at each stop, and at most this much.
_LEAST_GROWTH, _MOST_GROWTH = 1.05, 16
# An ESS below this is too noisy to project a length from, so growth is capped at this factor.
_ROUGH_ESS, _ROUGH_GROWTH = 100, 4
# How far past the projected length to aim, since a failed check costs more than a few draws.
_MARGIN, _SCREEN_MARGIN = 1.1, 1.25
# The first stop has this many draws for each effective one that is wanted. Even independent draws
# need the margin, since the smallest of several noisy estimates of ESS is biased low.
_FIRST_MARGIN, _FIRST_MARGIN_OF_MANY = 1.25, 1.45
# With many variables, a subset (the "screen") is checked first. It holds this many evenly spaced
# variables and a share of the rest, and gains as many of the slowest after each failed full check.
_SCREENED, _SCREENED_SHARE = 8, 1 / 256
# Near the default target, the smallest ESS of v equally fast variables is by chance about v^-0.045
# of the median, as simulated autoregressions show.
_CHANCE_EXPONENT = 0.045
# How far past the length projected from that median to aim. The first stop allows for
# independent draws, whose tail ESS is the noisiest.
_MEDIAN_MARGIN, _FIRST_MEDIAN_MARGIN = 1.07, 1.13
_THREADED_VALUES = 2**16
_STOPS_A_DOUBLING = 8


def draw_to_targets(goal: Goal, recording: Recording) -> tuple[str, ...]:
    """Draw until the targets hold, or the budget ends. Return why the run has not converged."""
    chains, columns = recording.chains, len(recording.columns.names)
    budget = max(goal.budget(chains, columns, recording.keeps_draws), recording.cursor.length)
    rule = (
        _StoredDrawsRule(goal, recording)
        if recording.keeps_draws
        else _StreamingRule(goal, recording)
    )
    stop = expected = min(budget, rule.first_stop())
    while True:
        try:
            recording.reserve(stop, spare=0 if goal.half_width is None else stop // 4, most=budget)
        except LimitExceeded as error:
            if not recording.cursor.length:
                raise
            return (f"The run cannot grow: {error}", *recording.findings)
        recording.advance(stop, "Drawing", expected)
        recording.progress.report("Checking", stop, max(stop, expected))
        finding = rule.check(stop, last=stop == budget)
        if stop < recording.cursor.length:
            stop = min(
                budget,
                rule.next_stop(stop, finding) if finding.reasons else recording.cursor.length,
            )
            continue
        if not finding.reasons:
            return recording.doubts
        recording.findings = finding.reasons
        if stop == budget:
            limit = "The default budget" if goal.max_draws is None else "max_draws"
            return (*recording.doubts, *finding.reasons, _advice(f"{limit} ended the run"))
        # Under the default budget, give up early if the target is projected to be far beyond it.
        if goal.max_draws is None and 16 * stop >= budget and finding.needed * stop > 4 * budget:
            reasons = rule.check(stop, last=True).reasons
            return (*recording.doubts, *reasons, _advice("The default budget cannot suffice"))
        expected = min(budget, math.ceil(stop * finding.needed))
        stop = min(budget, rule.next_stop(stop, finding))


def _advice(lead: str) -> str:
    return f"{lead}. To go on, extend the run or raise max_draws."


class _StoppingRule:
    def __init__(self, goal: Goal, recording: Recording) -> None:
        self.goal = goal
        self.recording = recording
        self.ess = max(goal.ess or 0, TRUSTED_ESS)
        self.independent = recording.columns.independent
        # A run with a doubt cannot converge, so more draws for the log-density would be wasted.
        self.watches_density = not recording.doubts

    def check_half_widths(self, moments: RunningMoments) -> Finding:
        wanted, names = self.goal.half_width, self.recording.columns.names
        if wanted is None:
            return Finding()
        if isinstance(wanted, float):
            wanted = dict.fromkeys(self.recording.output_names or names, wanted)
        widths = np.array([wanted.get(name, np.inf) for name in names])
        return moments.check_half_widths(widths, self.goal.relative)


class _StreamingRule(_StoppingRule):
    """The rule for keep_draws=False. Checks cannot be replayed, so stops are a fixed series."""

    def first_stop(self) -> int:
        length, least = self.recording.cursor.length, self.goal.draws or 0
        if least >= max(length, 1):
            return least
        return _on_series(max(length, _SHORTEST, MIN_DRAWS / self.recording.chains))

    def next_stop(self, stop: int, finding: Finding) -> int:
        return _on_series(stop + 1)

    def check(self, stop: int, last: bool) -> Finding:
        moments = self.recording.moments
        assert moments is not None
        widths = self.check_half_widths(moments)
        if widths.reasons and not last:
            return widths
        finding = _both(widths, moments.check_mixing(self.ess))
        densities = self.recording.density_moments if self.watches_density else None
        return _both(finding, densities.check_mixing(TRUSTED_ESS)) if densities else finding


class _StoredDrawsRule(_StoppingRule):
    """The rule for kept draws. Cheap checks come first, so costly ones run only near the end."""

    def __init__(self, goal: Goal, recording: Recording) -> None:
        super().__init__(goal, recording)
        columns = recording.columns
        self._moments: RunningMoments | None = None
        self._free = np.flatnonzero(~columns.fixed)
        self._screen: Indices | None = None
        count = len(self._free)
        if count > 3 * _SCREENED:
            places = np.linspace(0, count - 1, _SCREENED + int(_SCREENED_SHARE * count))
            self._screen = self._evenly_spaced = self._free[places.astype(int)]
        # The ESS that the median variable needs, for the smallest estimate to meet the target.
        noise = math.sqrt(min(1, DEFAULT_ESS / self.ess))
        self._median_ess: float = self.ess * count ** (_CHANCE_EXPONENT * noise)
        size = count + sum(len(states) - 1 for states in columns.categories.values())
        if goal.mpsrf is not None and size > MOST_VARIABLES:
            raise LimitExceeded(
                f"mpsrf takes at most {MOST_VARIABLES:,} variables or states, and there are "
                f"{size:,}. Stop on ess instead."
            )

    def first_stop(self) -> int:
        margin = _FIRST_MARGIN if self._screen is None else _FIRST_MARGIN_OF_MANY
        least = max(margin * self.ess, _FIRST_MEDIAN_MARGIN * self._median_ess)
        least = max(least, 0 if self.goal.half_width is None else MIN_DRAWS)
        first = max(_SHORTEST, math.ceil(least / self.recording.chains))
        # A length that was asked for is checked as it is, unless it cannot be enough.
        asked = self.goal.draws or 0
        return asked if asked * self.recording.chains >= self.ess else first

    def next_stop(self, stop: int, finding: Finding) -> int:
        return math.ceil(stop * min(max(finding.growth, _LEAST_GROWTH), _MOST_GROWTH))

    def check(self, stop: int, last: bool) -> Finding:
        """At the last stop nothing is skipped, so that the reasons name every variable at fault."""
        self.recording.checked = None
        columns, values = self.recording.columns, self.recording.values(stop)
        source = DrawSet(
            values,
            columns.names,
            columns.categories,
            columns.fixed,
            jumps=columns.jumps,
            independent=self.independent,
            log_density=self.recording.log_density(stop) if self.watches_density else None,
        )
        widths = Finding()
        if self.goal.half_width is not None:
            moments = self._moments = self._moments or RunningMoments(columns, len(values))
            widths = self.check_half_widths(
                moments.add(values[:, moments.length :], moments.length)
            )
            if widths.reasons and not last:
                return widths
        if self._screen is not None and not last:
            screened = self._agreement(source, self._screen)
            finding = self._shortfall(screened, _SCREEN_MARGIN)
            if stop != self.goal.draws:
                finding = _both(finding, self._projected_shortfall(screened))
            if finding.reasons:
                return finding
        agreement = self._agreement(source, None)
        finding = _both(widths, self._shortfall(agreement, _MARGIN))
        if not finding.reasons and self.recording.output_names:
            # `diagnose` sees the variables alone, and so sets slightly tighter limits on them.
            own = slice(-len(self.recording.output_names))
            source = replace(
                source,
                draws=values[..., own],
                names=columns.names[own],
                fixed=columns.fixed[own],
                jumps=columns.jumps[own],
            )
            agreement = self._agreement(source, None)
            finding = self._shortfall(agreement, _MARGIN)
        if not finding.reasons and len(values) > 1 and len(self._free):
            with one_blas_thread():
                finding = self._check_jointly(agreement)
        if self._screen is not None and finding.reasons:
            slowest = agreement.quantities.variables[agreement.worst_first]
            self._screen = np.union1d(self._screen, slowest[: len(self._evenly_spaced)])
        return finding

    def _agreement(self, source: DrawSet, variables: Indices | None) -> Agreement:
        count = len(self._free if variables is None else variables) * source.draws[..., 0].size
        threads = self.recording.threads if count > _THREADED_VALUES else 1
        poll = self.recording.progress.poll
        return check_agreement(
            source, ess=self.ess, variables=variables, threads=threads, poll=poll
        )

    def _shortfall(self, agreement: Agreement, margin: float) -> Finding:
        if agreement.converged:
            return Finding()
        worst, ess = agreement.status.min(), agreement.ess
        smallest = float(min(ess[ess > 0].tolist(), default=self.ess))
        needed = self.ess / smallest
        if (density := agreement.log_density) and not density.converged:
            worst, density_ess = min(worst, density.status[0]), float(density.ess[0])
            if density_ess > 0:
                smallest, needed = (
                    min(smallest, density_ess),
                    max(needed, TRUSTED_ESS / density_ess),
                )
        growth = margin * needed
        if smallest < _ROUGH_ESS:
            growth = min(growth, _ROUGH_GROWTH)
        if worst < Status.TOO_FEW_DRAWS:
            # Chance disagreement fades only as fresh draws outweigh those behind it.
            growth = max(growth, 1.5 if worst == Status.CHAINS_DISAGREE else _ROUGH_GROWTH)
        return Finding(agreement.reasons, growth, needed)

    def _projected_shortfall(self, screened: Agreement) -> Finding:
        """Spare a full check that the unluckiest of very many variables would fail."""
        ess = screened.ess[np.isin(screened.quantities.variables, self._evenly_spaced)]
        ess = ess[ess > _ROUGH_ESS]
        if not len(ess) or (needed := self._median_ess / float(np.median(ess))) <= 1:
            return Finding()
        reason = f"Too few draws: the smallest ESS is projected to be below {self.ess:,.0f}."
        return Finding((reason,), _MEDIAN_MARGIN * needed, needed)

    def _check_jointly(self, agreement: Agreement) -> Finding:
        """Chains can agree on each variable and still differ on a combination of them.

        So the MPSRF is checked: the one that `diagnose` will report, or an upper bound on it.
        It is costly, and is skipped if its limit would be infinite. One projection then stands in.
        """
        if fault := projected_disagreement(agreement):
            return Finding((fault,), 2)
        source, target, poll = agreement.source, self.goal.mpsrf, self.recording.progress.poll
        chains, length, _ = source.draws.shape
        if target is None and (
            self.independent
            or limit_is_infinite(self.recording.dimension or 0, chains, agreement.summary)
        ):
            self.recording.checked = agreement, None
            return Finding()
        found = source.draws, agreement.quantities, agreement.summary, poll
        if target is None and (stride := bounding_stride(chains, length, agreement.summary)) > 2:
            bound = Subspace(*found, stride).mpsrf()
            if bound.status == "ok" and bound < MPSRF_THRESHOLD:
                self.recording.checked = agreement, None
                return Finding()
        subspace = Subspace(*found)
        if (whole := subspace.mpsrf()).alarming and not self.independent:
            return Finding((whole.explain(),), 2)
        self.recording.checked = agreement, subspace
        if target is None:
            return Finding()
        finding = _against(whole, target, "")
        if finding.reasons:
            return finding
        # Both `diagnose`, which keeps all draws, and `mpsrf`, which keeps half, must show it met.
        halves = assess_mpsrf(source, threads=self.recording.threads, poll=poll)
        return _against(halves, target, " on the second half of each chain")


def _against(found: Mpsrf, target: float, where: str) -> Finding:
    if found.status == "constant" or (found < target and found.status != "too few draws"):
        return Finding()
    if not target <= found < math.inf:
        return Finding((found.explain(),), 2)
    needed = (found - 1) / (target - 1)
    reason = f"MPSRF is {format_value(found)}{where}, and should be below {target:g}."
    return Finding((reason,), min(_SCREEN_MARGIN * needed, _ROUGH_GROWTH), needed)


def _both(first: Finding, second: Finding) -> Finding:
    return Finding(
        tuple(dict.fromkeys(first.reasons + second.reasons)),
        max(first.growth, second.growth),
        max(first.needed, second.needed),
    )


def _on_series(length: float) -> int:
    """The first length from this one on with only four significant bits: 64, 72, ..., 128, 144."""
    step = 2 ** max(0, (math.ceil(length) // _STOPS_A_DOUBLING).bit_length() - 1)
    return math.ceil(length / step) * step
