"""A table of simulator runs from a file, ready for `importance`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from chordwalk._util.files import PathLike, as_path
from chordwalk.errors import InvalidFile, InvalidInput, listing
from chordwalk.formats.chains.reader import holds_arrays, read_draws
from chordwalk.formats.tables.cells import lookalikes
from chordwalk.formats.tables.columns import (
    find_column,
    folded,
    is_counter,
    is_key,
    take_keys,
)
from chordwalk.formats.tables.reader import only_table, read_tables
from chordwalk.sensitivity.data import TRUTHS
from chordwalk.sensitivity.series import find_series
from chordwalk.spaces.frames import draw_index, state_frame


@dataclass(frozen=True)
class Runs:
    frame: pd.DataFrame
    """The inputs and the responses. Rows from chains are indexed by (chain, draw)."""
    responses: list[str]
    notes: list[str]
    folds: pd.Series | str | None = None
    """The labels of rows to hold out together, or "rows" if all are independent."""


def read_runs(
    path: PathLike,
    responses: Sequence[str],
    *,
    inputs: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    sheet: str | None = None,
    drop_missing: bool = False,
    folds: str | None = None,
) -> Runs:
    """Every column is an input, unless it is a response or ignored, is empty or names the rows.

    `folds` is "rows", or the name of a column of labels, which is no input either.
    """

    def labelling(columns: Sequence[str]) -> list[str]:
        if folds is None or (folds == "rows" and folds not in map(folded, columns)):
            return []
        return [find_column(folds, columns)]

    def targets_in(columns: Sequence[str]) -> list[str]:
        """The responses' columns. The name of a series stands for all of its steps."""
        series, found = find_series(columns), []
        steps = {folded(name): list(own.values()) for name, own in series.items()}
        for name in responses:
            whole = folded(name) in steps and name not in columns
            found += steps[folded(name)] if whole else [find_column(name, columns)]
        return list(dict.fromkeys(found))

    def chosen(columns: Sequence[str]) -> list[str]:
        named, left_out = (
            {find_column(name, columns) for name in names}
            for names in ([*targets_in(columns), *inputs, *labelling(columns)], ignore)
        )
        wanted = (name for name in columns if not inputs or name in named or is_key(name))
        return [name for name in wanted if name in named or name not in left_out]

    notes: list[str] = []
    if holds_arrays(as_path(path)):
        labels = []
        frame = _draws_frame(path)
        if folds is not None and folds in frame.index.names:
            frame[folds] = frame.index.get_level_values(folds)
        frame = frame[chosen(list(frame.columns))]
    else:
        tables = read_tables(path, sheet=sheet)
        fitting = [each for each in tables if folded(responses[0]) in map(folded, each.names)]
        table = only_table(fitting or tables)
        frame = table.frame(chosen(table.names))
        notes += table.notes
        labels = table.row_names(frame)

    groups: pd.Series | str | None = folds
    for column in labelling(list(frame.columns)):
        groups, frame = frame[column], frame.drop(columns=column)
    targets = targets_in(list(frame.columns))
    asked = {find_column(name, frame.columns) for name in (*targets, *inputs)}
    exact = {find_column(name, frame.columns) for name in categorical}
    keys = None
    # Either name alone may well be an input, such as a solver's iterations.
    if sum(map(is_key, frame.columns)) > 1 and not any(map(is_key, asked)):
        found, others = take_keys(frame)
        if len(found) == 2 and (index := pd.MultiIndex.from_frame(pd.DataFrame(found))).is_unique:
            frame, keys = others, index
    if inputs:
        frame = frame[[name for name in frame.columns if name in asked]]
    empty = frame.columns[frame.isna().all()]
    counters = [name for name in frame.columns if is_counter(frame[name]) or name in labels]
    for reason, fitting_names in ("empty", empty), ("only names the rows", counters):
        if names := [name for name in fitting_names if name not in asked | exact]:
            notes.append(f"Left out ({reason}): {listing(names)}.")
            frame = frame.drop(columns=names)
    for name in [name for name, dtype in frame.dtypes.items() if dtype.kind != "f"]:
        if name in targets:
            frame[name] = _as_response(frame[name])
        elif name not in exact:
            _require_one_spelling(frame[name])
    if not drop_missing:
        _require_complete(frame)
    if keys is not None:
        frame.index = keys
    if isinstance(groups, pd.Series):
        groups = groups.set_axis(frame.index)
    return Runs(frame, targets, notes, groups)


def _draws_frame(path: PathLike) -> pd.DataFrame:
    found = read_draws(path)
    chains, length, variables = found.draws.shape
    frame = state_frame(found.draws.reshape(-1, variables), found.names, found.categories)
    return frame.set_axis(draw_index(chains, length))


def _as_response(column: pd.Series) -> pd.Series:
    values = column.map(lambda cell: TRUTHS.get(str(cell).lower(), np.nan)).astype(float)
    if (words := column[values.isna() & column.notna()]).size:
        raise InvalidInput(
            f"The response {column.name} holds {words.iloc[0]!r} in row {words.index[0]}. "
            "It must hold numbers, or true and false. Leave the cell empty if the run failed."
        )
    return values


def _require_one_spelling(column: pd.Series) -> None:
    for one, other in lookalikes(str(label) for label in column.unique() if pd.notna(label)):
        raise InvalidFile(
            f"{column.name} holds both {one!r} and {other!r}. Spell them alike, or pass "
            f"--categorical {column.name} to keep them apart."
        )


def _require_complete(frame: pd.DataFrame) -> None:
    gaps = frame.isna() | (frame == np.inf) | (frame == -np.inf)
    if gaps.any(axis=None):
        rows = gaps.any(axis=1)
        raise InvalidFile(
            f"{rows.sum():,} of {len(rows):,} rows have a missing or infinite value in "
            f"{listing(frame.columns[gaps.any(axis=0)])}: rows {listing(frame.index[rows])}. "
            "Repair them, or leave out the rows with --drop-missing or a column with --ignore."
        )
