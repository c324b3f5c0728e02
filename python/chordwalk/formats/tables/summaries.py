"""Rows of totals, means and the like in a table, known by label or by arithmetic."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from chordwalk._util.arrays import Floats
from chordwalk.formats.tables.cells import is_filled, label, quantity_readings, readings

# These labels need no arithmetic to confirm them, if they stand where no state would.
_TOTAL = re.compile(
    r"(grand |overall |column )?(sub)?(tota(l|ls|le|les|al|is)|sums?|means?|averages?|avg|summe"
    r"|gesamt(summe|ergebnis)?|mittelwert|durchschnitt|somme|moyenne|s[ou]mm?a|m[eé]dia|promedio"
    r"|som|gemiddelde|medel(värde)?|razem|średnia|итого|всего|сумма|среднее|合計|合计|总计|平均[値值]?"
    r"|합계|평균|σ)( général| general| geral)?[ .:]*",  # noqa: RUF001
    re.IGNORECASE,
)
# These could also name a run, as min and max do.
_STATISTIC = re.compile(
    r"(min|max)(imum)?|m[eé]dian[ae]?|count|n|anzahl|s\.?[de]|sem|cv|var(iance|ianz)?|range|\d+%"
    r"|(st|std|standard)[ ._]*(dev(iation)?|err(or)?|abw(eichung)?)?|[eé]cart.type",
    re.IGNORECASE,
)
_MOST_ROWS = 12
_MOST_COLUMNS = 40
# A row with no known label is a summary if an ordinary row would match with less probability.
_COINCIDENCE = 1e-4
_FEWEST_SUMMARISED = 8
# A subtotal's label adds a word such as Total to its group's name. Excel's German is Ergebnis.
_SUBTOTAL = re.compile(rf"\b({_TOTAL.pattern}|(teil)?ergebnis|zwischensumme)\b", re.IGNORECASE)
# Subtotals are a spreadsheet's habit, so longer tables are not searched for them.
_LONGEST_WITH_SUBTOTALS = 100_000
# This many groups are checked, and a subtotal's match must be less likely than this by chance.
_GROUPS_CHECKED, _SUBTOTAL_COINCIDENCE = 8, 0.05

_Statistic = Callable[[Floats], Any]
_MOMENTS: tuple[_Statistic, ...] = (np.sum, np.mean, np.std, lambda x: np.std(x, ddof=1))
# Without a label the others prove nothing: a sorted grid ends in the maximum of every column.
_ALL: tuple[_Statistic, ...] = (
    *_MOMENTS,
    np.min,
    np.max,
    len,
    np.median,
    lambda x: np.var(x, ddof=1),
)


class _Column:
    def __init__(self, cells: pd.Series, mark: str | None, *, is_index: bool = False) -> None:
        self.cells: NDArray[Any] = cells.to_numpy()
        self.is_verbatim = cells.dtype == "category"
        self.is_index, self._mark = is_index, mark or "."
        self._values = self.cells if cells.dtype == float else None

    def number(self, cell: Any) -> float:
        found = {} if self.is_verbatim else quantity_readings(cell)
        return found.get(self._mark, next(iter(found.values()), math.nan))

    def text(self, row: int) -> str:
        cell = self.cells[row]
        read = readings if self.is_index else quantity_readings  # pandas labels a quartile 25%.
        is_text = isinstance(cell, str) and (self.is_verbatim or not read(cell))
        return label(cell) if is_text else ""

    def values(self, rows: int) -> Floats:
        """The finite numbers in the first rows."""
        if self._values is None:
            self._values = np.array(list(map(self.number, self.cells)))
        return self._values[:rows][np.isfinite(self._values[:rows])]


def summary_rows(cells: pd.DataFrame, mark: str | None, *, indexed: bool) -> list[int]:
    """The labels of the summary rows. If `indexed`, the first column only numbers the rows."""

    def columns_of(rows: pd.DataFrame) -> list[_Column]:
        return [
            _Column(column, mark, is_index=indexed and place == 0)
            for place, (_, column) in enumerate(rows.items())
        ]

    cells = cells.iloc[:, :_MOST_COLUMNS]
    with np.errstate(all="ignore"):
        found = _subtotals(cells, columns_of) if len(cells) <= _LONGEST_WITH_SUBTOTALS else []
    cells = cells.drop(index=found) if found else cells
    for _ in "last", "first":
        columns, end = columns_of(cells), len(cells)
        starts = range(max(1, end - _MOST_ROWS), end)
        with np.errstate(all="ignore"):
            start = next((start for start in starts if _summaries_start(columns, start)), end)
        found += cells.index[start:].tolist()
        cells = cells.iloc[:start].iloc[::-1]
    return sorted(found)


def _subtotals(
    cells: pd.DataFrame, columns_of: Callable[[pd.DataFrame], list[_Column]]
) -> list[int]:
    """The labels of rows that each close, or each open, a group of runs with its sums or means."""
    for marked in _labelled_totals, _running_totals:
        for rows in cells, cells.iloc[::-1]:
            ends = marked(rows)
            groups = [
                rows.iloc[start + 1 : end + 1]
                for start, end in itertools.pairwise([-1, *ends])
                if end - start > 2
            ][:_GROUPS_CHECKED]
            chances = (_chance(columns_of(g), len(g) - 1, len(g) - 1, _MOMENTS) for g in groups)
            matches = sum(c is not None and c < _SUBTOTAL_COINCIDENCE for c in chances)
            if matches > max(1, len(groups) / 2):
                return list(rows.index[ends])
    return []


def _labelled_totals(cells: pd.DataFrame) -> list[int]:
    """The positions of the rows with a word such as Total in some cell."""
    marked = np.zeros(len(cells), dtype=bool)
    for _, column in cells.select_dtypes(exclude=float).items():
        texts = [cell for cell in column.unique() if isinstance(cell, str)]
        marked |= column.isin(list(filter(_SUBTOTAL.search, texts))).to_numpy()
    return list(np.flatnonzero(marked))


def _running_totals(cells: pd.DataFrame) -> list[int]:
    """The positions of the rows whose numbers are near the sums of those since the last such."""
    values = cells.select_dtypes(float).to_numpy()
    sums, sizes = np.nancumsum(values, axis=0), np.nancumsum(abs(values), axis=0)
    ends: list[int] = []
    start, before, size, window = 0, 0.0, 0.0, 64
    while values.size and start + 2 < len(values):
        # A group's rows and its total add up to twice the total.
        rows = slice(start + 2, start + window)
        apart = abs(sums[rows] - before - 2 * values[rows]) > 1e-3 * (sizes[rows] - size)
        hits = np.flatnonzero(~apart.any(axis=1) & (abs(values[rows]) > 0).any(axis=1))
        if len(hits):
            ends.append(end := start + 2 + int(hits[0]))
            start, before, size, window = end + 1, sums[end], sizes[end], 64
        elif start + window >= len(values):
            break
        else:
            window *= 8
    # Every run belongs to a group, and only summaries of the whole table may follow the last.
    return ends if len(values) - start <= _MOST_ROWS else []


def _summaries_start(columns: Sequence[_Column], start: int) -> bool:
    """Whether each row from `start` on may summarise those before `start`, and one clearly does."""
    clear = False
    for row in range(start, len(columns[0].cells)):
        named = any(_is_summary_label(column.text(row)) for column in columns)
        intrudes = any(_is_new_among_numbers(column, start, row) for column in columns)
        if _summarises(columns, start, row):
            clear = True
        # A label may do without arithmetic, as a standard error must, but not on one sign alone.
        elif clear + named + intrudes < 2 and _chance(columns, start, row, _ALL) is None:
            return False
    return clear


def _summarises(columns: Sequence[_Column], rows: int, row: int) -> bool:
    """Whether this row clearly summarises the first rows."""
    texts = {column: text for column in columns if (text := column.text(row))}
    # A text that those rows hold too is a state, which a summary would not have.
    new = {c: text for c, text in texts.items() if c.cells[row] not in iter(c.cells[:rows])}
    for column, text in new.items():
        in_margin = column is columns[0] or _is_new_among_numbers(column, rows, row)
        if row == rows and in_margin and _TOTAL.fullmatch(text) and not column.is_verbatim:
            return True
    if len(new) < len(texts):
        return False
    if any(map(_is_summary_label, new.values())):
        opens_named = any(_is_summary_label(column.text(rows)) for column in columns)
        return _chance(columns, rows, row, _ALL if opens_named else _MOMENTS) is not None
    chance = _chance(columns, rows, row, _MOMENTS) if rows >= _FEWEST_SUMMARISED else None
    return chance is not None and chance < _COINCIDENCE


def _is_summary_label(text: str) -> bool:
    return bool(_TOTAL.fullmatch(text) or _STATISTIC.fullmatch(text))


def _is_new_among_numbers(column: _Column, rows: int, row: int) -> bool:
    """Whether the row has a text where the first rows have only numbers, or nothing."""
    others = filter(is_filled, column.cells[:rows])
    return bool(column.text(row)) and not column.is_verbatim and all(map(quantity_readings, others))


def _chance(
    columns: Sequence[_Column], rows: int, row: int, statistics: Sequence[_Statistic]
) -> float | None:
    """Roughly how likely a run is to match statistics of the first rows as well as this row does.

    None unless each number in the row equals one of the statistics, to within rounding.
    """
    chances = []
    for column in columns:
        value = column.number(column.cells[row])
        if column.is_index or math.isnan(value):
            continue
        values = column.values(rows)
        if len(values) < 2 or math.isinf(value):
            return None
        tolerance = min(_matches(value, values, statistics), default=None)
        if tolerance is None:
            return None
        distance = abs(value - values.mean())
        if distance > 3 * np.ptp(values) and distance > tolerance:
            chances.append(0.0)  # It matches a sum, far outside the values that were summed.
        else:
            ties = np.mean(abs(values - value) <= tolerance)
            chances.append(min(1.0, ties + len(statistics) * tolerance / values.std()))
    return math.prod(chances) if chances else None


def _matches(value: float, values: Floats, statistics: Sequence[_Statistic]) -> Iterator[float]:
    """For each statistic that the value equals, the rounding error that was allowed."""
    step = median(map(_last_digit, values[-15:].tolist()))
    for statistic in statistics:
        # The statistic may have been taken before the values were rounded.
        inherited = step * math.sqrt(len(values)) if statistic is np.sum else step / 2
        tolerance = _last_digit(value) / 2 + inherited + 1e-12 * abs(value)
        if abs(statistic(values) - value) <= tolerance:
            yield tolerance


@functools.lru_cache(1024)
def _last_digit(value: float) -> float:
    """The place value of the last decimal: 0.01 for 2.75, and 1 for a whole number."""
    return 10.0 ** min(0, int(Decimal(repr(float(value))).normalize().as_tuple().exponent))
