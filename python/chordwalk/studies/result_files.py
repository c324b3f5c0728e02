"""The outputs in the JSON files and the tables that a simulator writes."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from chordwalk.errors import InvalidFile, InvalidInput, LimitExceeded, listing, unknown
from chordwalk.formats.tables.columns import find_column, holds_times
from chordwalk.formats.tables.reader import only_table, read_tables
from chordwalk.formats.text import extension, read_text
from chordwalk.studies.commands import parse_json

MAX_RESULT_BYTES = 500_000_000
# Of one run. All of them go into the journal, and each is analysed.
MAX_VALUES = 100_000

_REDUCTIONS: dict[str, Callable[[Any], Any]] = {
    "min": np.min,
    "max": np.max,
    "mean": np.mean,
    "sum": np.sum,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}
_CALL = re.compile(rf"\s*(nan)?({'|'.join(_REDUCTIONS)})\((.+)\)\s*")
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
_BOOLEANS = {"true": True, "false": False}


def read_results(paths: Sequence[Path], take: Mapping[str, str]) -> Any:
    """A run's reply: all that these files hold by name, or the outputs that `take` describes."""
    found: dict[str, Any] = {}
    repeated: set[str] = set()
    for path in paths:
        if not path.is_file():
            raise InvalidFile(f"It wrote no {path.name}.")
        if path.stat().st_size > MAX_RESULT_BYTES:
            raise LimitExceeded(f"{path.name} is over {MAX_RESULT_BYTES / 1e6:g} MB, the limit.")
        own = _json(path) if extension(path) == ".json" else _table(path, take)
        if not isinstance(own, dict):
            if len(paths) == 1 and not take:
                return _within_limit(own)
            own = {path.stem: own}
        repeated |= own.keys() & found.keys()
        found |= own
    wanted = {output: _wanted(text, found) for output, text in take.items()}
    if twice := repeated & ({name for name, _ in wanted.values()} if take else repeated):
        raise InvalidFile(f"Several files of results have {listing(sorted(twice))}.")
    if take:
        found = {out: _reduced(name, found[name], call) for out, (name, call) in wanted.items()}
    return _within_limit(found)


def _within_limit(reply: Any) -> Any:
    values = reply.values() if isinstance(reply, dict) else [reply]
    if (count := sum(len(v) if isinstance(v, list) else 1 for v in values)) > MAX_VALUES:
        raise LimitExceeded(
            f"Its results hold {count:,} values, and the limit is {MAX_VALUES:,}. Choose among "
            "them with simulator.take."
        )
    return reply


def _json(path: Path) -> Any:
    try:
        value = parse_json(read_text(path, MAX_RESULT_BYTES))
        named = isinstance(value, dict) or _are_records(value)
        return _unquoted(dict(_flattened(value, ""))) if named else value
    except (ValueError, RecursionError) as error:
        raise InvalidFile(f"{path.name} is not JSON: {error}.") from None


def _unquoted(fields: dict[str, Any]) -> dict[str, Any]:
    """Some writers put every value in quotes. Beside bare numbers, a quoted one is a label."""
    if not all(isinstance(value, str) for value in fields.values()):
        return fields
    return {name: float(t) if _PLAIN_NUMBER.fullmatch(t) else t for name, t in fields.items()}


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Nested objects get names such as `ego.gap`, and a list of objects gives a list a key."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, f"{name}.{key}" if name else key)
    elif _are_records(value):
        rows = [dict(_flattened(record, name)) for record in value]
        for key in dict.fromkeys(key for row in rows for key in row):
            yield key, [row.get(key) for row in rows] if rows[1:] else rows[0][key]
    else:
        yield name, value


def _table(path: Path, take: Mapping[str, str]) -> dict[str, Any]:
    """A value for each column of one row, or for each row of names and values; else columns."""
    table = only_table(read_tables(path))
    frame = table.frame()
    # Among names and values, a row called "total" or "mean" is an output like any other.
    if table.summaries is not None and _pairs(frame):
        with contextlib.suppress(InvalidFile):
            frame = whole if _pairs(whole := table.with_summaries().frame()) else frame
    columns = {str(name): _cells(column) for name, column in frame.items()}
    if len(frame) == 1 and not take:
        return {name: column[0] for name, column in columns.items()}
    pairs = _pairs(frame) if len(frame) > 1 else {}
    if not (take or pairs):
        example = next(iter(frame.select_dtypes(float).columns[::-1]), "gap")
        raise InvalidFile(
            f"{path.name} has {len(frame):,} rows. Say which values are the outputs, as in "
            f'take = {{ least = "min({example})" }}.'
        )
    return columns | pairs if take else pairs


def _pairs(frame: pd.DataFrame) -> dict[str, Any]:
    """The values by name, if one column has numbers and the first with text has names."""
    filled = frame.dropna(axis=1, how="all")
    texts, numbers = filled.select_dtypes(exclude=float), filled.select_dtypes(float)
    if not texts.shape[1] or numbers.shape[1] != 1:
        return {}
    if (names := texts.iloc[:, 0]).nunique() == len(names) and not holds_times(names):
        return dict(zip(names, numbers.iloc[:, 0].tolist(), strict=True))
    return {}


def _cells(column: pd.Series) -> list[Any]:
    if column.dtype == float:
        return column.tolist()
    return [_BOOLEANS.get(v.lower(), v) if isinstance(v, str) else v for v in column.tolist()]


def _wanted(text: str, found: Mapping[str, Any]) -> tuple[str, re.Match[str] | None]:
    """The name that an entry of `take` reads, and the reduction around it, if there is one."""
    call = None if text in found else _CALL.fullmatch(text)
    name = call[3].strip() if call else text
    try:
        return find_column(name, found), call
    except InvalidInput:
        message = unknown("name in simulator.take:", name, found)
        if "(" in name:
            message += f" The functions are {listing(_REDUCTIONS)}."
        raise InvalidFile(message) from None


def _reduced(name: str, values: Any, call: re.Match[str] | None) -> Any:
    values = values if isinstance(values, list) else [values]
    if call is None:
        return values[0] if len(values) == 1 else values
    try:
        numbers = np.array(values, dtype=float)
    except (ValueError, TypeError, OverflowError):
        raise InvalidFile(
            f"{call[0]} needs numbers, and {name} has {listing(values, 3)}."
        ) from None
    # A NaN may show that the solver diverged, so it is passed over only on request.
    numbers = numbers[~np.isnan(numbers)] if call[1] else numbers.ravel()
    with np.errstate(all="ignore"):
        return float(_REDUCTIONS[call[2]](numbers)) if len(numbers) else math.nan
