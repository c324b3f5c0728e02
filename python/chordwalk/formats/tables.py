"""The reader of users' tables: CSV, Excel and Parquet, gzipped or not."""

from __future__ import annotations

import contextlib
import io
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from chordwalk.errors import InvalidFile, listing, unknown
from chordwalk.files import PathLike, as_path
from chordwalk.formats.cells import LABEL_COLUMNS, Cells, is_filled
from chordwalk.formats.layout import HEAD_ROWS, find_layout
from chordwalk.formats.sheet import Column, Sheet, no_data
from chordwalk.formats.text import extension, read_bytes, read_utf8, require_room

if TYPE_CHECKING:
    import pandas as pd

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


def read_table(path: PathLike, *, sheet: str | None = None) -> pd.DataFrame:
    """The table in a file, as columns of floats or labels, indexed by the rows' numbers there."""
    return only_sheet(read_sheets(path, sheet=sheet)).frame()


def read_sheets(path: PathLike, *, sheet: str | None = None) -> list[Sheet]:
    """The tables in a file. Only a workbook has more than one, and `sheet` chooses among them."""
    source = as_path(path)
    if extension(source) in WORKBOOKS:
        return _read_workbook(source, sheet)
    if sheet is not None:
        raise InvalidFile(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    if extension(source) in PARQUET:
        return [_read_parquet(source)]
    from chordwalk.formats.delimited import parse_delimited

    return [parse_delimited(read_utf8(source, limit=None), str(source))]


def only_sheet(sheets: list[Sheet]) -> Sheet:
    if len(sheets) > 1:
        sources = listing(f"({sheet.source})" for sheet in sheets)
        raise InvalidFile(f"There are several tables: {sources}. Name the sheet to read.")
    return sheets[0]


def _read_workbook(path: Path, wanted: str | None) -> list[Sheet]:
    import python_calamine

    packed = io.BytesIO(read_bytes(path, limit=None))
    with (
        contextlib.suppress(zipfile.BadZipFile),
        zipfile.ZipFile(packed) as archive,
    ):  # .xls is none.
        require_room(path, sum(member.file_size for member in archive.infolist()))
    packed.seek(0)
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(packed)
        if wanted is not None and wanted not in book.sheet_names:
            raise InvalidFile(f"{path}: {unknown('sheet', wanted, book.sheet_names)}")
        grids = {}
        for name in book.sheet_names if wanted is None else [wanted]:
            cells = book.get_sheet_by_name(name, load_merged_cells=False)
            grids[f"{path}, sheet {name!r}"] = cells.to_python(skip_empty_area=False)
    except python_calamine.CalamineError as error:
        raise InvalidFile(f"Cannot read {path} as a workbook: {error}. Save it again.") from None
    sheets = [sheet for source, grid in grids.items() if (sheet := _grid_table(source, grid))]
    if not sheets:
        raise no_data(str(path))
    # Notes and summaries are short, and have other columns than the data.
    main = max(sheets, key=lambda sheet: len(sheet.rows))
    return [
        sheet
        for sheet in sheets
        if 4 * len(sheet.rows) > len(main.rows) or sheet.columns.keys() == main.columns.keys()
    ]


def _cell(value: Any) -> Any:
    return float(value) if type(value) in (float, int) else str(value)


def _grid_table(source: str, grid: list[list[Any]]) -> Sheet | None:
    filled = np.flatnonzero([any(map(is_filled, row)) for row in grid])
    end = filled[:HEAD_ROWS].max(initial=-1) + 1
    layout = find_layout([list(map(_cell, row)) for row in grid[:end]])
    if layout is None or not (rows := filled[filled >= layout.first]).size:
        return None
    columns: list[Column] = [
        np.array(cells, float)
        if set(map(type, cells)) <= {float, int}
        else Cells.of(map(_cell, cells))
        for cells in zip(*(grid[row] for row in rows), strict=True)
    ]
    return Sheet.tidied(source, layout.header, columns, rows + 1, layout.mark)


def _read_parquet(path: Path) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def typed(place: int, column: Any) -> Column:
        kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
        if any(is_kind(column.type) for is_kind in kinds) and b"%d" % place not in labels:
            return column.cast(pa.float64(), safe=False).to_numpy()
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
            return Cells(
                encoded.dictionary.to_pylist(), encoded.indices.to_numpy(), are_labels=True
            )
        texts = (None if value is None else str(value) for value in column.to_pylist())
        return replace(Cells.of(texts), are_labels=True)

    try:
        file = pq.ParquetFile(pa.BufferReader(read_bytes(path, limit=None)))
        require_room(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
        table = file.read()
        del file
    except (pa.ArrowException, OSError) as error:
        raise InvalidFile(f"Cannot read {path} as Parquet: {error}") from None
    # pandas stores an index that has no name under this one.
    table = table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])
    labels = set((table.schema.metadata or {}).get(LABEL_COLUMNS, b"").split(b","))
    columns = [typed(place, column) for place, column in enumerate(table.columns)]
    rows = np.arange(1, table.num_rows + 1 if columns else 1)
    return Sheet.tidied(str(path), table.column_names, columns, rows)
