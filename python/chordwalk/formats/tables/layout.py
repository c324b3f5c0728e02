"""Where the table stands in a file: below any title, with its header, units and totals."""

import itertools
import statistics
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from chordwalk.formats.tables.cells import decimal_mark, is_filled, is_number, label, readings
from chordwalk.formats.tables.quantities import CURRENCY, Quantity, split_quantity

# How many rows with anything in them are searched for the header.
HEAD_ROWS = 100
# This many columns are enough to tell a header from a title. A table may have thousands.
_HEAD_COLUMNS = 40

Row = Sequence[Any]
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    first: int
    """The index of the first row of data."""
    width: int
    mark: str | None
    """The decimal mark, if the first rows show it."""
    units: range
    """The indices of the rows without numbers between the header and the data."""


def clear_of_titles(rows: Sequence[_Item]) -> Sequence[_Item]:
    """A few of the head's rows with numbers, taken from its end to be clear of any title."""
    return rows[len(rows) // 2 :][-12:]


def find_layout(head: Sequence[Row]) -> Layout | None:
    """The layout of the table that starts in these rows, or None if they hold no numbers."""
    filled = _without_units(
        {index: row[:_HEAD_COLUMNS] for index, row in enumerate(head) if any(map(is_filled, row))}
    )
    numbered = [index for index, row in filled.items() if any(map(is_number, row))]
    if not numbered:
        return None
    sample = [filled[index] for index in clear_of_titles(numbered)]
    width = statistics.mode(len(head[index]) for index in clear_of_titles(numbered))
    numeric = [
        place
        for place, cells in enumerate(itertools.zip_longest(*sample, fillvalue=""))
        if _mostly_numbers(cells)
    ]

    def numeric_cells(index: int) -> list[Any]:
        return [filled[index][place] for place in numeric if place < len(filled[index])]

    def is_data(index: int) -> bool:
        spans = len(head[index]) >= width - 1
        return spans and 2 * sum(map(is_number, numeric_cells(index))) > len(numeric)

    def is_heading(index: int) -> bool:
        cells = numeric_cells(index)
        # In a row of units, a dash stands for none.
        return not any(map(is_number, cells)) and ("-" in cells or not all(map(readings, cells)))

    first = next(filter(is_data, numbered), numbered[0])
    above = next((index for index in reversed(filled) if index < first and is_heading(index)), -1)
    # Group names may stand above the header and units below it, but neither has more names.
    block = list(itertools.takewhile(lambda i: i in filled and is_heading(i), range(above, -1, -1)))
    header = max(block[::-1] if width > 1 else block, key=lambda i: _names(head[i]), default=None)
    if header is None or 2 * _names(head[header]) < _filled(head[first]):
        # Names that are numbers, as in "chain,draw,0,1" or pandas' own "0,1,2".
        if first - 1 in filled and 2 * _names(head[first - 1]) > _filled(head[first]):
            first -= 1
        cells = [label(cell) for cell in head[first] if is_filled(cell)]
        counting = len(cells) > 1 and cells == [str(count) for count in range(len(cells))]
        if counting or not all(map(readings, numeric_cells(first))):
            header = above = first
        elif header is None or len(head[header]) < width - 1:
            header, above = None, first - 1
    return Layout(
        None if header is None else [label(cell) for cell in head[header]],
        above + 1,
        width,
        decimal_mark(readings(cell) for row in sample for cell in row),
        range(0) if header is None else range(header + 1, above + 1),
    )


def _mostly_numbers(cells: Row) -> bool:
    found = list(map(readings, cells))
    texts = found.count({})
    return sum(map(is_number, cells)) > texts if texts else any(map(is_number, cells))


def _names(row: Row) -> int:
    return len(set(filter(is_filled, row)))


def _filled(row: Row) -> int:
    return sum(map(is_filled, row))


def repeated_headings(rows: Mapping[int, Hashable], above: Mapping[int, Row]) -> list[int]:
    """The rows that repeat one above the data, as after a page break or where files were joined."""
    headings = {rows[row] for row, cells in above.items() if not all(map(readings, cells))}
    return [row for row, cells in rows.items() if cells in headings and row not in above]


def _without_units(rows: dict[int, Row]) -> dict[int, Row]:
    """The rows with quantities as plain numbers. A name such as 2.5% or 1/s must stay text, so a
    unit other than a currency counts only in a column that also has it further down."""
    lower = clear_of_titles(list(rows.values()))
    usual = {
        (at, found.unit) for row in lower for at, cell in enumerate(row) if (found := _split(cell))
    }

    def plain(place: int, cell: Any) -> Any:
        found = _split(cell)
        if found and (not found.unit or CURRENCY.match(found.unit) or (place, found.unit) in usual):
            return found.number
        return cell

    def numbers_columns(row: Row) -> bool:
        cells = list(filter(is_filled, row))
        return len(cells) > 1 and all(label(cell) == f"({n})" for n, cell in enumerate(cells, 1))

    return {
        index: row if numbers_columns(row) else list(itertools.starmap(plain, enumerate(row)))
        for index, row in rows.items()
    }


def _split(cell: Any) -> Quantity | None:
    return None if readings(cell) else split_quantity(cell)
