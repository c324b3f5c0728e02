"""The chance that an output passes its failure threshold."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from chordwalk.arrays import Floats
from chordwalk.errors import listing
from chordwalk.sampling.streams import derived_seed
from chordwalk.studies.description import FailureKeys

if TYPE_CHECKING:
    import pandas as pd

    from chordwalk.rare.estimate import RareEvent

FEWEST_SEARCH_RUNS = 100
# A search that stops at a wider relative half-width cannot judge its own error.
_ROUGHEST = 0.5
_MOST_STATED = 5


@dataclass(frozen=True, eq=False)
class Chance:
    """A probability with its 95% interval, among the runs that the simulator finishes.

    Attributes:
        reached: False if the event was never seen, and `probability` is an upper bound.
        method: "count" of the study's sample, "search" by `rare_event`, or "pooled searches".
        search: The search, if there was one; of several, the most precise.
    """

    event: str
    probability: float
    low: float
    high: float
    reached: bool
    converged: bool
    method: str
    search: RareEvent | None = None

    @property
    def figure(self) -> str:
        return f"{'' if self.reached else 'below '}{self.probability:.3g}"

    def within(self, precision: float) -> bool:
        """Whether half the interval is at most this share of the probability."""
        return self.reached and (self.high - self.low) / 2 <= precision * self.probability

    def sentence(self) -> str:
        interval = f"95% interval {self.low:.3g} to {self.high:.3g}"
        text = f"P({self.event}) is {self.figure} ({interval if self.reached else 'never seen'})."
        if self.search and self.search.reached:
            differences = self.search.table["difference"].head(_MOST_STATED)
            strong = differences.index[differences >= differences.max() / 2]
            text += f" The inputs that differ most there: {listing(strong)}."
        return text


def counted(values: Floats, output: str, keys: FailureKeys) -> Chance:
    """From independent runs, with Clopper and Pearson's interval."""
    known = values[~np.isnan(values)]
    if keys.above is not None:
        event, hits = f"{output} >= {keys.above:.10g}", int((known >= keys.above).sum())
    else:
        assert keys.below is not None
        event, hits = f"{output} <= {keys.below:.10g}", int((known <= keys.below).sum())
    misses = len(known) - hits
    low = float(special.betaincinv(hits, misses + 1, 0.025)) if hits else 0.0
    high = float(special.betaincinv(hits + 1, misses, 0.975)) if misses else 1.0
    probability = hits / len(known) if hits else high
    chance = Chance(event, probability, low, high, hits > 0, False, "count")
    return replace(chance, converged=chance.within(keys.relative_half_width))


def searched(
    count: Chance,
    model: Callable[[pd.DataFrame], Floats],
    space: Any,
    keys: FailureKeys,
    searches: Sequence[tuple[int, float]],
    seed: int,
) -> Chance:
    """The narrower of the count and a search.

    A search fits its plan to its budget and precision, so it cannot simply go on when these are
    raised. `searches` lists each pair that was asked for, and each adds an independent search.
    """
    from chordwalk.rare.estimate import rare_event

    chance, spent = None, 0
    for number, (budget, precision) in enumerate(searches):
        if budget - spent < FEWEST_SEARCH_RUNS or (chance and chance.within(precision)):
            continue
        found = rare_event(
            model,
            space,
            above=keys.above,
            below=keys.below,
            relative_half_width=_still_needed(chance, precision),
            max_runs=budget - spent,
            seed=derived_seed(seed, f"search {number}") >> 11,  # Any JSON reader keeps 53 bits.
            failed_runs="drop",
        )
        if found.stop_reason == "interrupted":
            raise KeyboardInterrupt
        spent += found.runs
        figures = found.probability, found.low, found.high, found.reached, found.converged
        latest = Chance(count.event, *figures, "search", found)
        chance = latest if chance is None else _pooled(chance, latest)
    if chance is None:
        return count
    # Plain runs can show a part of the event that a search has missed.
    if count.low > chance.high or (count.reached and not chance.reached):
        return replace(count, search=chance.search)
    if chance.within(keys.relative_half_width):
        return replace(chance, converged=True)
    if count.high - count.low < chance.high - chance.low:
        return replace(count, search=chance.search)
    return replace(chance, converged=False)


def _information(chance: Chance | None) -> float:
    """One over the squared half-width of the interval's logarithm. Independent ones add up."""
    return (2 / math.log(chance.high / chance.low)) ** 2 if chance and chance.low > 0 else 0.0


def _still_needed(chance: Chance | None, precision: float) -> float:
    if not (known := _information(chance)):
        return precision
    missing = max(math.asinh(precision) ** -2 - known, math.asinh(_ROUGHEST) ** -2)
    return math.sinh(missing**-0.5)


def _pooled(first: Chance, second: Chance) -> Chance:
    if second.low == second.high or not (first.low > 0 and second.low > 0):
        return min(first, second, key=lambda one: (not one.reached, one.high - one.low))
    weights = _information(first), _information(second)
    probability = float(np.average([first.probability, second.probability], weights=weights))
    factor = math.exp(sum(weights) ** -0.5)
    low, high = probability / factor, min(probability * factor, 1.0)
    larger = first if weights[0] > weights[1] else second
    return replace(larger, probability=probability, low=low, high=high, method="pooled searches")
