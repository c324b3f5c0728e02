"""A table as it was found in a file, before its columns are given types."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from chordwalk.arrays import Indices
from chordwalk.errors import InvalidFile, listing
from chordwalk.formats.cells import is_filled, typed_column
from chordwalk.formats.layout import ends_in_summary

if TYPE_CHECKING:
    import pandas as pd

# An array has its type already. A list holds cells, each a text or a float.
Column = NDArray[Any] | list[Any]


@dataclass(frozen=True)
class Sheet:
    source: str
    """The file, and the sheet in a workbook, for messages."""
    columns: dict[str, Column]
    rows: Indices
    """The number of each row in the file, counted from 1."""
    mark: str | None = None

    @classmethod
    def tidied(
        cls,
        source: str,
        header: Sequence[str] | None,
        columns: Sequence[Column],
        rows: Indices,
        mark: str | None = None,
    ) -> Self:
        """Name the columns, and leave out margins, row labels and a closing row of totals."""
        if not len(rows):
            raise no_data(source)
        names = list(header or ())
        one_short = header and len(names) == len(columns) - 1 and not _is_empty(columns[-1])
        if one_short and _labels_rows(columns[0]) and len(set(columns[0])) == len(rows):
            names.insert(0, "")  # R's write.table gives the row labels no heading at all.
        if header and (
            any(names[len(columns) :]) or not all(map(_is_empty, columns[len(names) :]))
        ):
            raise InvalidFile(
                f"{source} has {len(names)} column names, and {len(columns)} fields in its rows. "
                "Give every row a field for each name."
            )
        names += [""] * (len(columns) - len(names))
        kept = [(n, c) for n, c in zip(names, columns, strict=False) if n or not _is_empty(c)]
        if isinstance(kept[0][1], list) and ends_in_summary(kept[0][1]):
            kept, rows = [(name, column[:-1]) for name, column in kept], rows[:-1]
        if header and not kept[0][0] and _labels_rows(kept[0][1]):
            del kept[0]
        names = [name or f"x{place}" for place, (name, _) in enumerate(kept)]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InvalidFile(
                f"{source} has more than one column named {listing(map(repr, repeated))}. "
                "Give each column its own name."
            )
        return cls(source, dict(zip(names, (c for _, c in kept), strict=True)), rows, mark)

    def column(self, name: str) -> NDArray[Any]:
        """Floats, with NaN for a gap, or labels, with None."""
        cells = self.columns[name]
        if not isinstance(cells, list):
            return cells
        where, sampled = f"{self.source}, column {name!r}", {"chain", "draw"} <= self.columns.keys()
        return typed_column(cells, self.rows, self.mark, where, sampled=sampled)

    def frame(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Some columns, or all, indexed by the rows' numbers in the file."""
        import pandas as pd

        columns = {name: self.column(name) for name in (self.columns if names is None else names)}
        return pd.DataFrame(columns, index=self.rows)


def no_data(source: str) -> InvalidFile:
    return InvalidFile(f"{source} has no rows with numbers. Give a table with a header and data.")


def _is_empty(column: Column) -> bool:
    if isinstance(column, list):
        return not any(map(is_filled, column))
    return column.dtype.kind == "f" and bool(np.isnan(column).all())


def _labels_rows(column: Column) -> bool:
    """Whether a first column without a heading could be the index that pandas or R writes."""
    return isinstance(column, list) or bool((column == np.round(column)).all())
