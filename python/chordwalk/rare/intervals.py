"""From climbs to a probability and its 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from chordwalk.rare.splitting import Climb

_TAIL = 0.025
# The pilot's levels are not independent, and it tunes on its own points.
_PILOT_INFLATION = 3.0


@dataclass(frozen=True)
class Estimate:
    probability: float
    low: float
    high: float

    @property
    def relative_half_width(self) -> float:
        return (self.high - self.low) / (2 * self.probability) if self.probability else math.inf

    def doubted(self, share: float) -> Self:
        """With room above for this share more."""
        return replace(self, high=min(self.high * (1 + share), 1.0))


def pooled(climbs: Sequence[Climb], *, pilot: bool = False) -> Estimate:
    """The mean of the climbs by size. Its error is measured between families.

    Families start from independent draws and never meet, so their totals are independent however
    slowly the chains mix (Chan and Lai 2013).
    """
    shares = np.array([climb.size for climb in climbs])
    shares = shares / shares.sum()
    probability = float(shares @ [climb.weights.sum() for climb in climbs])
    if not probability:
        return Estimate(0.0, 0.0, 1.0)
    if all(len(climb.probabilities) == 1 and _equal(climb.roots) for climb in climbs):
        draws = sum(np.count_nonzero(climb.roots) for climb in climbs)
        return _binomial(sum(len(climb.top) for climb in climbs), int(draws))
    second = fourth = floor = 0.0
    for share, climb in zip(shares, climbs, strict=True):
        totals = np.bincount(climb.top.families, climb.weights / probability, len(climb.roots))
        squares = (share * (totals - climb.roots)) ** 2
        second, fourth = second + squares.sum(), fourth + squares @ squares
        floor += share**2 * climb.variance
    # With few families left their spread says little, and at most 1. The levels still say more.
    variance = max(second / (1 - min(second, 0.8)), floor * (_PILOT_INFLATION if pilot else 1))
    # Satterthwaite's degrees of freedom: few, if a few families hold most of the estimate.
    freedom = max(2 * second**2 / fourth if fourth else 0, 4)
    # Moves that are fitted to the very points that they move bias the pilot, by about its variance.
    reach = special.stdtrit(freedom, 1 - _TAIL) * math.sqrt(variance) + pilot * variance
    probability, factor = min(probability, 1.0), math.exp(min(reach, 200))
    return Estimate(probability, probability / factor, min(probability * factor, 1.0))


def upper_bound(pilot: Climb, misses: float) -> Estimate:
    """For an event beyond the pilot's last level, which `misses` independent tries did not pass."""
    bound = pooled([pilot], pilot=True).high if len(pilot.probabilities) else 1.0
    if misses >= 1:
        bound *= -math.expm1(math.log(_TAIL) / misses)
    return Estimate(bound, 0.0, bound)


def _equal(roots: np.ndarray) -> bool:
    return bool(np.all((roots == 0) | (roots == roots.max())))


def _binomial(hits: int, draws: int) -> Estimate:
    """Clopper and Pearson's exact interval."""
    low = special.betaincinv(hits, draws - hits + 1, _TAIL)
    high = special.betaincinv(hits + 1, draws - hits, 1 - _TAIL) if hits < draws else 1.0
    return Estimate(hits / draws, float(low), float(high))
