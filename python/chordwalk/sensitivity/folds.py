"""Which rows are held out together. Rows from a Markov chain would leak across random folds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from chordwalk.arrays import Floats, Indices
from chordwalk.sensitivity.rows import Rows

Split = tuple[Indices, Indices]

_FOLDS = 5
_ENOUGH_HELD_OUT = 6000


def lag_correlation(columns: Floats) -> Floats:
    """The correlation of each column with itself one row later; 0 for a constant."""
    correlations = np.zeros(columns.shape[1])
    for index, column in enumerate(columns.T):
        if spread := np.ptp(column):
            centred = (column - column.mean()) / spread
            correlations[index] = centred[1:] @ centred[:-1] / (centred @ centred)
    return correlations


def _is_sorted(rows: Rows) -> bool:
    """Whether the rows were sorted by some column, other than one that counts them."""
    for column in (*rows.responses.T, *rows.points.T):
        steps = np.diff(column)
        if steps.any() and (steps.min() >= 0 or steps.max() <= 0) and np.ptp(steps) > 0:
            return True
    return False


@dataclass(frozen=True)
class Folds:
    """`order` arranges the rows; each split holds positions in it, to fit on and to hold out."""

    order: Indices
    splits: list[Split]
    # The correlation of neighbouring rows, or 0 if the rows are in no meaningful order.
    correlation: float
    description: str

    @property
    def serial(self) -> bool:
        return self.correlation > 0

    @classmethod
    def plan(cls, rows: Rows, rng: np.random.Generator) -> Self:
        count = len(rows.points)
        correlation = float(lag_correlation(rows.points).max())
        if correlation < max(0.1, 4.5 / np.sqrt(count)):
            correlation = 0.0
        if rows.chains is None and (not correlation or _is_sorted(rows)):
            # Sorting first makes the result the same for any order of the rows.
            order = np.lexsort([*rows.responses.T, *rows.points.T[:8]])[rng.permutation(count)]
            return cls(order, even_splits(count), 0.0, "random folds")
        order = np.arange(count)
        if rows.chains is not None:
            _, chains, sizes = np.unique(rows.chains, return_inverse=True, return_counts=True)
            if sizes.max() <= 0.4 * count:
                folds = 4 if len(sizes) % 4 == 0 else min(len(sizes), _FOLDS)
                held = [chains % folds == fold for fold in range(folds)]
                splits = [(order[~each], order[each]) for each in held]
                return cls(order, _first(splits), correlation, "whole chains held out")
        gap = int(min(3 / (1 - correlation), count / 10)) if correlation else 0
        return cls(order, even_splits(count, gap), correlation, "contiguous blocks held out")


def even_splits(count: int, gap: int = 0, enough: int = _ENOUGH_HELD_OUT) -> list[Split]:
    """Contiguous folds. The `gap` rows on either side of one are neither fitted nor held out."""
    rows = np.arange(count)
    blocks = np.array_split(rows, min(count, _FOLDS if count > 150 else 2 * _FOLDS))
    splits = [(rows[(rows < b[0] - gap) | (rows > b[-1] + gap)], b) for b in reversed(blocks)]
    return _first(splits, enough)


def _first(splits: list[Split], enough: int = _ENOUGH_HELD_OUT) -> list[Split]:
    """A large table needs only its first folds for a precise CoP."""
    held = np.cumsum([len(held) for _, held in splits])
    return splits[: int(np.searchsorted(held, enough)) + 1]


def thinned(count: int, most: float) -> slice:
    """At most `most` rows, evenly spread and still in sequence."""
    return slice(None, None, max(1, int(np.ceil(count / most))))
