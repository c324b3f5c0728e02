"""Runs that look for parts of the event which the surrogate has no reason to expect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from chordwalk._util.arrays import Floats
from chordwalk.rare.extremes import Extreme, Extremes
from chordwalk.rare.proposals.blocks import Law, ProposalSpace
from chordwalk.rare.proposals.population import Population
from chordwalk.rare.tail_rule import TailRule
from chordwalk.rare.tilting import Rng

# An extreme is tried in a tail this much rarer than the event. It is tried again if the event then
# turns out to be less than `_DEEP_ENOUGH` times as likely as that tail.
DEPTH, _DEEP_ENOUGH = 1 / 100, 8
# An extreme that fails is followed back towards the bulk by this many runs, unless the surrogate
# had predicted that by `_FORESEEN` standard deviations.
_FOLLOWED_TAIL, _FOLLOWED_STATE = 10, 4
_FORESEEN = 3.0
MOST_ANCHORED, _ANCHOR_POINTS = 64, 64
# So many of the likeliest tails get a surrogate each, and laws on their surroundings too.
MAIN_TAILS = 4
# A failure is unexpected if the surrogate had predicted a pass by this many standard deviations.
_UNEXPECTED = 1.5
# A part of the event does not matter if it holds less than this share.
NEGLIGIBLE = 0.03


@dataclass(frozen=True)
class Probe:
    """A run at an extreme, in a tail of probability `depth`."""

    extreme: Extreme
    depth: float


class Exploration:
    """Keeps track of the extremes that were tried, and draws from widened distributions.

    Attributes:
        failing: The extremes at which a probe failed.
        unforeseen: True if one did that the surrogate had not firmly predicted.
        clean_draws: The wide draws made since the last that showed an unknown part of the event.
    """

    def __init__(self, space: ProposalSpace, extremes: Extremes, rng: Rng) -> None:
        self._space, self._extremes, self._rng = space, extremes, rng
        self._tried: dict[Extreme, float] = {}
        self.failing: list[Extreme] = []
        self.unforeseen = False
        self._waiting: list[Probe] = []
        self.clean_draws = self._draws_to_find = 0

    @property
    def part_in_doubt(self) -> bool:
        """True after wide draws found an unknown part, until as many more have found none.

        The surrogate passes through its own runs, so only fresh ones can show that it has learned
        the part that they lay in.
        """
        return self.clean_draws < self._draws_to_find

    def due(self, probability: float) -> list[Probe]:
        """The probes that an event of this probability still calls for, the most urgent first."""
        depth = max(DEPTH * probability, 1e-22)
        enough = max(probability / _DEEP_ENOUGH, depth)
        listed = self._extremes.listed(depth)
        fresh = [each for each in listed if each not in self._tried]
        again = [each for each in listed if each.side and self._tried.get(each, 0) > enough]
        return self._waiting + [Probe(each, depth) for each in fresh + again]

    def points(self, probes: Sequence[Probe]) -> Floats:
        depths = np.array([each.depth for each in probes])
        return self._extremes.draw([each.extreme for each in probes], depths, self._rng)

    def record(self, probe: Probe, firmness: float) -> None:
        """Note a probe's outcome: how firmly its failure was predicted, or NaN if it passed."""
        extreme = probe.extreme
        self._tried[extreme] = min(probe.depth, self._tried.get(extreme, 1))
        if probe in self._waiting:
            self._waiting.remove(probe)
        elif not np.isnan(firmness) and extreme not in self.failing:
            self.failing.append(extreme)
            if firmness < _FORESEEN:
                self.unforeseen = True
                count = _FOLLOWED_TAIL if extreme.side else _FOLLOWED_STATE
                depths = np.geomspace(probe.depth, max(probe.depth, 0.01), count + 1)[1:]
                self._waiting += [Probe(extreme, depth) for depth in depths.tolist()]

    def anchors(self, rules: Sequence[TailRule]) -> list[list[Law]]:
        """Laws on the failing states, and on the tails of the rules, likeliest first."""
        probes = [Probe(each, 1) for each in self.failing if not each.side][:MOST_ANCHORED]
        for rank, rule in enumerate(rules[:MOST_ANCHORED]):
            depth = max(float(special.ndtr(-rule.edge)), 1e-22)
            factors = (1, 4, 16) if rank < MAIN_TAILS else (1,)
            probes += [Probe(rule.extreme, min(depth * each, 0.05)) for each in factors]
        shares = np.full(_ANCHOR_POINTS, 1 / _ANCHOR_POINTS)
        return [self._space.fit(self.points([each] * _ANCHOR_POINTS), shares) for each in probes]

    def wide(self, count: int, probability: float) -> Floats:
        """Draws that are widened just enough to reach a part a fifth as likely as the event."""
        points = self._widened(probability).draw(2 * count, self._rng)[0]
        points = self._rng.permutation(points)[:count]
        return np.vstack([points, self._space.draw(count - len(points), self._rng)])

    def record_wide(self, points: Floats, firmness: Floats, probability: float) -> bool:
        """Note the outcomes of `wide` draws, as in `record`. True if any failed unexpectedly.

        Their weights say how much of the event such failures stand for. In many dimensions all
        weights come out far too low, so they are also set against those of the other failures.
        """
        self.clean_draws += len(points)
        failed = ~np.isnan(firmness)
        if not (unexpected := firmness[failed] < -_UNEXPECTED).any():
            return False
        logs = self._widened(probability).log_weights(points[failed]) - np.log(len(points))
        whole = min(special.logsumexp(logs), np.log(probability))
        if special.logsumexp(logs[unexpected]) > whole + np.log(NEGLIGIBLE):
            self.clean_draws, self._draws_to_find = 0, max(self.clean_draws, self._draws_to_find)
        return True

    def _widened(self, probability: float) -> Population:
        depth = max(2, -special.ndtri(max(probability / 5, 1e-22)))
        return Population.wide(self._space, np.geomspace(depth**0.25, depth / 1.5, 4).tolist())
