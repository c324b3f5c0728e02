"""A table of simulator runs from a file, ready for `importance`."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from chordwalk.errors import InvalidFile, InvalidInput, listing
from chordwalk.files import PathLike, as_path
from chordwalk.formats.columns import find_column, folded, index_by_chain, is_counter, is_key
from chordwalk.formats.draws import holds_arrays, read_draws
from chordwalk.formats.tables import only_sheet, read_sheets
from chordwalk.spaces.frames import state_frame

_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


@dataclass(frozen=True)
class Runs:
    frame: pd.DataFrame
    """The inputs and the responses. Rows from chains are indexed by (chain, draw)."""
    responses: list[str]
    notes: list[str]


def read_runs(
    path: PathLike,
    responses: Sequence[str],
    *,
    inputs: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    sheet: str | None = None,
    drop_missing: bool = False,
) -> Runs:
    """Every column is an input, unless it is a response or ignored, is empty or names the rows."""

    def chosen(columns: Sequence[str]) -> list[str]:
        named, left_out = (
            {find_column(name, columns) for name in names}
            for names in ([*responses, *inputs], ignore)
        )
        wanted = (name for name in columns if not inputs or name in named or is_key(name))
        return [name for name in wanted if name in named or name not in left_out]

    if holds_arrays(as_path(path)):
        frame = _draws_frame(path)
        frame = frame[chosen(list(frame.columns))]
    else:
        sheets = read_sheets(path, sheet=sheet)
        fitting = [each for each in sheets if folded(responses[0]) in map(folded, each.columns)]
        table = only_sheet(fitting or sheets)
        frame = table.frame(chosen(list(table.columns)))

    targets = list(dict.fromkeys(find_column(name, frame.columns) for name in responses))
    asked = {find_column(name, frame.columns) for name in (*responses, *inputs)}
    exact = {find_column(name, frame.columns) for name in categorical}
    keys = None
    # Either name alone may well be an input, such as a solver's iterations.
    if sum(map(is_key, frame.columns)) > 1 and not any(map(is_key, asked)):
        indexed = index_by_chain(frame)
        if indexed.index.nlevels == 2 and indexed.index.is_unique:
            frame, keys = frame[indexed.columns], indexed.index
    if inputs:
        frame = frame[[name for name in frame.columns if name in asked]]
    notes = []
    for reason, applies in (("empty", _is_empty), ("only names the rows", is_counter)):
        if names := [name for name in frame.columns if name not in asked and applies(frame[name])]:
            notes.append(f"Left out ({reason}): {listing(names)}.")
            frame = frame.drop(columns=names)
    for name, column in list(frame.items()):
        if column.dtype.kind != "f" and name in targets:
            frame[name] = _as_response(column)
        elif column.dtype.kind != "f" and name not in exact:
            _require_one_spelling(column)
    if not drop_missing:
        _require_complete(frame)
    if keys is not None:
        frame = frame.set_axis(keys)
    return Runs(frame, targets, notes)


def _draws_frame(path: PathLike) -> pd.DataFrame:
    found = read_draws(path)
    chains, length, variables = found.draws.shape
    frame = state_frame(found.draws.reshape(-1, variables), found.names, found.categories)
    keys = pd.MultiIndex.from_product([range(chains), range(length)], names=["chain", "draw"])
    return frame.set_axis(keys)


def _is_empty(column: pd.Series) -> bool:
    return bool(column.isna().all())


def _as_response(column: pd.Series) -> pd.Series:
    values = column.map(lambda cell: _TRUTHS.get(str(cell).lower(), np.nan)).astype(float)
    if (words := column[values.isna() & column.notna()]).size:
        raise InvalidInput(
            f"The response {column.name} holds {words.iloc[0]!r} in row {words.index[0]}. "
            "It must hold numbers, or true and false. Leave the cell empty if the run failed."
        )
    return values


def _require_one_spelling(column: pd.Series) -> None:
    """Wet and wet are probably one state, but the genotypes AA and Aa are two."""
    spellings: dict[str, str] = {}
    for state in map(str, column.dropna().unique()):
        key = " ".join(unicodedata.normalize("NFKC", state).casefold().rstrip(".").split())
        if (other := spellings.setdefault(key, state)) != state:
            raise InvalidFile(
                f"{column.name} holds both {other!r} and {state!r}. Spell them alike, or pass "
                f"--categorical {column.name} to keep them apart."
            )


def _require_complete(frame: pd.DataFrame) -> None:
    gaps = frame.isna() | frame.isin([np.inf, -np.inf])
    if (rows := gaps.any(axis=1)).any():
        raise InvalidFile(
            f"{rows.sum():,} of {len(rows):,} rows have a missing or infinite value in "
            f"{listing(frame.columns[gaps.any()])}: rows {listing(frame.index[rows])}. Repair "
            "them, or leave out the rows with --drop-missing or a column with --ignore."
        )
