"""A table as it was found in a file, before its columns of text are given types."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from chordwalk.diagnostics.tabular import MOST_STATES
from chordwalk.errors import InvalidFile, listing
from chordwalk.formats.tables.cells import is_filled, typed_column
from chordwalk.formats.tables.columns import names_rows
from chordwalk.formats.tables.summaries import summary_rows


@dataclass(frozen=True)
class Table:
    source: str
    """The file, and the sheet in a workbook, for messages."""
    cells: pd.DataFrame
    """Indexed by the rows' numbers in the file, from 1. A column holds floats, or is categorical
    if the file itself says that it holds labels, or else has cells that are yet to be read."""
    mark: str | None = None
    """The decimal mark, if the first rows show it."""
    repeats: Sequence[int] = ()
    """The rows that repeated the header, and were left out."""
    notes: tuple[str, ...] = ()
    """Tell the user which rows were left out."""
    units: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    """The rows under the header that were taken for units, by their numbers in the file."""
    summaries: pd.DataFrame | None = None
    """The cells of the rows of totals and means, which were left out."""

    @classmethod
    def tidied(
        cls,
        source: str,
        header: Sequence[str] | None,
        columns: Sequence[Any],
        rows: Sequence[int],
        mark: str | None = None,
        repeats: Sequence[int] = (),
        units: Mapping[int, Sequence[Any]] | None = None,
    ) -> Self:
        """Name the columns, and leave out margins, row labels and rows of totals or means."""
        if not len(rows) or not columns:
            raise no_data(source)
        cells = pd.DataFrame(dict(enumerate(columns))).set_axis(pd.Index(rows))
        names, last = list(header or ()), len(columns) - 1
        one_short = header and len(names) == last and not _is_empty(cells[last])
        if one_short and _labels_rows(cells[0]) and cells[0].is_unique:
            names.insert(0, "")  # R's write.table gives the row labels no heading at all.
        unnamed = (cells[place] for place in cells.columns[len(names) :])
        if header and (any(names[len(columns) :]) or not all(map(_is_empty, unnamed))):
            raise InvalidFile(
                f"{source} has {len(names)} column names, and {len(columns)} fields in its rows. "
                "Give every row a field for each name."
            )
        names += [""] * (len(columns) - len(names))
        kept = [at for at in range(len(columns)) if names[at] or not _is_empty(cells[at])]
        if not kept:
            raise no_data(source)
        indexed = bool(header) and not names[kept[0]] and _labels_rows(cells[kept[0]])
        # A file of draws that still marks its states is as a program wrote it: Total is a state.
        of_draws = [name.lstrip(".") for name in names[:2]] == ["chain", "draw"]
        unedited = of_draws and (cells.dtypes == "category").any()
        summaries = [] if unedited else summary_rows(cells[kept], mark, indexed=indexed)
        totals = cells.loc[summaries] if summaries else None
        if summaries:
            cells = cells.drop(index=summaries)
            kept = [at for at in kept if names[at] or at == kept[0] or not _is_empty(cells[at])]
        kept = kept[indexed:]
        names = [names[place] or f"x{count}" for count, place in enumerate(kept)]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InvalidFile(
                f"{source} has more than one column named {listing(map(repr, repeated))}. "
                "Give each column its own name."
            )
        units = {row: found for row, found in (units or {}).items() if any(map(is_filled, found))}
        left_out = {
            "has no numbers, and is taken for units": list(units),
            "repeats the header": repeats,
            "summarises the other rows": summaries,
        }
        notes = tuple(
            f"Left out ({reason}): row{'s' * (len(rows) > 1)} {listing(rows)}."
            for reason, rows in left_out.items()
            if rows
        )
        totals = None if totals is None else totals[kept].set_axis(names, axis=1)
        return cls(source, cells[kept].set_axis(names, axis=1), mark, repeats, notes, units, totals)

    def with_summaries(self) -> Self:
        """The table with its rows of totals and means put back."""
        if self.summaries is None:
            return self
        return replace(
            self, cells=pd.concat([self.cells, self.summaries]).sort_index(), summaries=None
        )

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    @property
    def is_sampled(self) -> bool:
        """Whether the rows are a sampler's draws, so that a rare state is no typo."""
        return "chain" in self.cells and "draw" in self.cells

    def is_verbatim(self, name: str) -> bool:
        """Whether the file itself says that the column holds labels."""
        return self.cells[name].dtype == "category"

    def is_blank(self, name: str) -> bool:
        """For a column with no numbers: whether it was left empty, as opposed to holding NaN."""
        column = self.cells[name]
        if column.dtype == float:
            return False
        return not any("nan" in str(cell).lower() for cell in column.dropna().unique())

    def row_names(self, frame: pd.DataFrame) -> list[str]:
        """The columns of this table's `frame` that hold case names or timestamps."""
        labels = frame.select_dtypes(object)
        # In a file of our own draws, labels are states however seldom they repeat.
        ours = self.is_sampled and len(frame) <= MOST_STATES
        return [
            name
            for name in labels.columns
            if not (ours and name in self.cells and self.is_verbatim(name))
            and names_rows(labels[name], sampled=self.is_sampled)
        ]

    def frame(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Some columns, or all, as floats or as labels, with NaN for a missing value."""
        cells = self.cells if names is None else self.cells[list(names)]
        typed = {
            name: column.astype(object)
            if column.dtype == "category"
            else typed_column(column, self.mark, self.source, sampled=self.is_sampled)
            for name, column in cells.select_dtypes(exclude=float).items()
        }
        return pd.DataFrame({**cells, **typed}) if typed else cells


def no_data(source: str) -> InvalidFile:
    return InvalidFile(
        f"{source} has no rows with numbers. Give a table whose rows have the same fields."
    )


def _is_empty(column: pd.Series) -> bool:
    return not any(map(is_filled, column.dropna()))


def _labels_rows(column: pd.Series) -> bool:
    """Whether a first column without a heading could be the index that pandas or R writes."""
    return column.dtype != float or bool((column == column.round()).all())
