"""Whether unlabelled rows are the draws of a Markov chain, judged by each input's variogram.

The variogram at a lag is the mean squared difference between rows that lie so far apart. A chain's
starts low and rises steadily, and its moves go up as often as down. A sweep's falls again at its
period, or its moves go one way. A table that was sorted or grouped scatters about a trend, so its
variogram is flat from the first lag.
"""

import numpy as np
from scipy import fft

from chordwalk._util.arrays import Floats
from chordwalk.surrogates.splits import lag_correlation

_MOST_ROWS = 50_000
_FEWEST_MOVES = 5  # An input that changes less often than this shows neither drift nor its absence.


def is_chain(points: Floats, responses: Floats) -> bool:
    """Whether every input drifts as a chain's does. Counters of rows or chains are exempt."""
    points, responses = points[:_MOST_ROWS], responses[:_MOST_ROWS]
    if any(_is_monotone(each) and not _is_counter(each) for each in (*points.T, *responses.T)):
        return False
    points = points[:, [not _is_monotone(each) for each in points.T]]
    # Runs of equal rows are a design's replicates or a chain's refused moves, and prove neither.
    points = points[np.diff(points, axis=0, prepend=np.nan).any(axis=1)]
    judged = points[:, np.count_nonzero(np.diff(points, axis=0), axis=0) >= _FEWEST_MOVES]
    if not judged.size:
        return False
    # All inputs must pass, so the more there are, the less evidence each needs to give.
    correlations = lag_correlation(judged)
    if correlations.min() < max(0.1, 4.5 / np.sqrt(len(judged) * min(judged.shape[1], 4))):
        return False
    if _fills_a_grid(points):
        return False
    rises = []
    for column in judged.T:
        variogram, directions = _variogram(column), np.sign(np.diff(column))
        count = np.count_nonzero(directions)
        one_way = abs(directions.sum()) > max(0.5 * count, 3 * np.sqrt(count))
        if one_way or _is_nearly_sorted(column) or variogram.min() < 0.4 * variogram[0]:
            return False
        rise = variogram[1] / variogram[0] - 1
        if len(variogram) >= 8 and _flickers(column):
            # Rounding adds a nugget, which flattens the first lags. Even so, the variogram of a
            # rounded random walk grows as the square root of the lag, and doubles from 2 to 8.
            rise = max(rise, variogram[7] / variogram[1] - 1)
        rises.append(rise)
    # In an AR(1) chain, the relative rise from lag 1 to lag 2 equals the lag-1 correlation.
    return bool(np.mean(rises) > 0.5 * correlations.mean())


def _flickers(column: Floats) -> bool:
    """Whether the column is rounded more coarsely than it moves, and wanders about its trend."""
    steps = np.abs(np.diff(column))
    steps = steps[steps > 0]
    rows = np.arange(len(column))
    residuals = column - np.polynomial.Polynomial.fit(rows, column, 1)(rows)
    return bool(
        np.mean(steps < 1.5 * steps.min()) > 0.8 and lag_correlation(residuals[:, None])[0] > 0.6
    )


def _fills_a_grid(points: Floats) -> bool:
    """Whether the rows visit most cells of a grid, and few twice. A chain would come back often."""
    levels = [len(np.unique(column)) for column in points.T]
    if len(levels) < 2 or np.log(levels).sum() > np.log(2 * len(points)):
        return False
    return len(np.unique(points, axis=0)) > 0.9 * len(points)


def _is_monotone(column: Floats) -> bool:
    return bool((column[1:] >= column[:-1]).all() or (column[1:] <= column[:-1]).all())


def _is_nearly_sorted(column: Floats) -> bool:
    """Whether the column differs from its sorted self by under 2% of its variance."""
    ordered = np.sort(column)
    misfit = min(np.mean((column - each) ** 2) for each in (ordered, ordered[::-1]))
    return bool(misfit < 0.02 * column.var())


def _is_counter(column: Floats) -> bool:
    """Whether the column changes by equal amounts at equal intervals."""
    changes = np.flatnonzero(steps := np.diff(column))
    if not len(changes):
        return True
    even = np.ptp(steps[changes]) <= 1e-6 * np.abs(steps).max()
    return bool(even and len(np.unique(np.diff(changes))) <= 1)


def _variogram(column: Floats) -> Floats:
    """The variogram at the lags from 1 to half of the rows, on a scale of its own."""
    count, centred = len(column), (column - column.mean()) / np.ptp(column)
    lags = np.arange(1, count // 2 + 1)
    size = fft.next_fast_len(2 * count, real=True)
    products = fft.irfft(np.abs(fft.rfft(centred, size)) ** 2, size)[lags]
    squares = np.r_[0, np.cumsum(centred**2)]
    return (squares[count - lags] + squares[count] - squares[lags] - 2 * products) / (count - lags)
