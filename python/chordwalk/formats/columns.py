"""Finding columns by name, and telling those that only number the rows from the variables."""

import functools
import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd

from chordwalk.errors import InvalidInput, unknown

_CHAIN_NAMES = ("chain", "chainid", "chainno", "chainnumber")
_DRAW_NAMES = ("draw", "iteration", "iter")
# These could name a variable, so their values must bear them out.
_COUNTER_NAMES = {
    *_DRAW_NAMES,
    *("step", "sample", "state", "gen", "generation", "index", "row", "run", "case", "design"),
    *("id", "no", "nr", "runid", "runno", "runnumber", "sampleid", "caseid", "designid", ""),
}
_FEWEST_COUNTED = 8


@functools.lru_cache(maxsize=2**14)
def folded(name: str) -> str:
    """The name without what differs from one typist to another: case, spaces and separators."""
    return re.sub(r"[\s._#-]", "", unicodedata.normalize("NFKC", name)).casefold()


def find_column(name: str, columns: Collection[str]) -> str:
    """The column of this name, or else the only one that differs just in case and separators."""
    if name in columns:
        return name
    alike = [column for column in columns if folded(column) == folded(name)]
    if len(alike) != 1:
        raise InvalidInput(unknown("column", name, columns))
    return alike[0]


def is_counter(column: pd.Series) -> bool:
    """Whether the column is named like a row number, and its whole numbers or labels all differ."""
    if folded(str(column.name)) not in _COUNTER_NAMES or len(column) < _FEWEST_COUNTED:
        return False
    return column.is_unique and (column.dtype.kind != "f" or _is_whole(column))


def is_key(name: str) -> bool:
    """Whether a column of this name may number chains or draws."""
    return folded(name) in _CHAIN_NAMES + _DRAW_NAMES


def index_by_chain(frame: pd.DataFrame) -> pd.DataFrame:
    """Move the columns that number chains and draws, if any, to index levels `chain` and `draw`."""
    keys = {}
    alike = [(name, folded(name)) for name in frame.columns if is_key(name)]
    for key, spellings in (("chain", _CHAIN_NAMES), ("draw", _DRAW_NAMES)):
        named = [name for wanted in spellings for name, form in alike if form == wanted]
        # posterior's ".draw" and CmdStanPy's "iter__" are never variables. A plain name is one
        # if another column does its job.
        reserved = [name for name in named if name.startswith(".") or name.endswith("__")]
        plain = [name for name in named if key == "chain" or _is_whole(frame[name])]
        if taken := reserved or plain[:1]:
            column = frame[taken[0]]
            keys[key] = column.astype(np.int64) if _is_whole(column) else column
            frame = frame.drop(columns=taken)
            if column.isna().any():
                raise InvalidInput(f"Row {column.isna().idxmax()} has no {key}. Fill it in.")
    return frame.set_axis(pd.MultiIndex.from_frame(pd.DataFrame(keys))) if keys else frame


def _is_whole(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool(((column % 1 == 0) & (column.abs() < 2**53)).all())
