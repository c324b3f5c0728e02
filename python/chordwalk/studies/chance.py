"""The chance that an output passes its failure threshold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from chordwalk.arrays import Floats
from chordwalk.errors import listing
from chordwalk.studies.description import FailureKeys

if TYPE_CHECKING:
    import pandas as pd

    from chordwalk.rare.estimate import RareEvent

_FEWEST_SEARCH_RUNS = 100
_MOST_STATED = 5


@dataclass(frozen=True, eq=False)
class Chance:
    """A probability with its 95% interval, among the runs that the simulator finishes.

    Attributes:
        reached: False if the event was never seen, and `probability` is an upper bound.
        method: "count" of the study's sample, or "search" by `rare_event`.
        search: The search, if there was one.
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
    precise = hits > 0 and (high - low) / 2 <= keys.relative_half_width * probability
    return Chance(event, probability, low, high, hits > 0, precise, "count")


def searched(
    count: Chance,
    model: Callable[[pd.DataFrame], Floats],
    space: Any,
    keys: FailureKeys,
    budget: int,
    seed: int,
) -> Chance:
    """The count if it is precise enough. Otherwise, the narrower of it and a search."""
    if count.converged or budget < _FEWEST_SEARCH_RUNS:
        return count
    from chordwalk.rare.estimate import rare_event

    asked = keys.model_dump(exclude={"output"})
    found = rare_event(model, space, max_runs=budget, seed=seed, failed_runs="drop", **asked)
    if not found.converged and count.high - count.low < found.high - found.low:
        return replace(count, search=found)
    figures = found.probability, found.low, found.high, found.reached, found.converged
    return Chance(count.event, *figures, "search", found)
