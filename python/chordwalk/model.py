"""Calling a user's model, for `mean_of`, `sobol` and `rare_event`.

`Model` makes one call and checks what came back. `Runner` cuts many points into batches for an
executor, and counts the runs. `RunCache` spares the runs that were made before.
"""

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chordwalk._util.arrays import Floats, Mask, as_floats
from chordwalk._util.executors import Workers
from chordwalk.errors import CallbackError, InvalidInput, listing, unknown
from chordwalk.spaces.frames import state_frame

# Gives some rows of a table of points. A large design builds them only when they are asked for.
Rows = Callable[[slice], Floats]

# A batch of this many values stays in the cache. Wide ones get more, up to a limit, so that they
# have enough rows to outweigh a model's cost for each column.
_BATCH_CELLS, _MOST_BATCH_CELLS, _ENOUGH_ROWS = 2**17, 2**19, 2048
_BATCHES_A_WORKER = 4
# With fewer rows, the keys of a look-up such as `table.loc[frame["k"]]` can by chance be the rows'
# own labels in another order.
_FEWEST_TO_REORDER = 20
_ATTEMPTS = 3


class ModelRaised(CallbackError):
    """The user's function itself raised an exception."""


class Results(NamedTuple):
    """An array (points, outputs), and the outputs' names if the model gave distinct ones."""

    names: tuple[str, ...]
    values: Floats


@dataclass(frozen=True)
class Model:
    """A user's function of a frame with a row a point. It can be pickled if the function can.

    Attributes:
        names, categories: The frame's columns, and the states of the categorical ones.
        label: What messages call the function.
        takes_array: True to pass the bare array in place of a frame, as SALib's models expect.
        allows_infinity: True if only NaN marks a failed run.
        remedy: What a message about failed runs advises.
        outputs: If the function names its outputs, only these are read.
    """

    function: Callable[[Any], Any]
    names: Sequence[str]
    categories: Mapping[str, Sequence[Any]]
    label: str = "The model"
    takes_array: bool = False
    allows_infinity: bool = False
    remedy: str = ""
    outputs: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InvalidInput(
                f"{self.label} must be a function of a DataFrame, not a "
                f"{type(self.function).__name__}. For runs that are already made, use "
                "cw.importance or cw.SobolDesign."
            )

    def __call__(self, points: Floats) -> Results:
        """Run the function once on all the points. A failed run is left in the results."""
        table = points if self.takes_array else state_frame(points, self.names, self.categories)
        try:
            returned = self.function(table)
        except Exception as error:
            raise ModelRaised(
                f"{self.label} raised {type(error).__name__}: {error}. It is given "
                f"{'an array' if self.takes_array else 'a DataFrame'} with a row a point, and the "
                f"columns {listing(self.names)}.",
                table,
            ) from error
        # A Series is not named: it takes its name from whichever input it was computed from.
        named = hasattr(returned, "items") and getattr(returned, "ndim", 2) == 2
        columns = list(returned.items()) if named else []
        if named and self.outputs:
            given = {str(name): part for name, part in columns}
            if missing := [name for name in self.outputs if name not in given]:
                raise CallbackError(unknown("output", missing[0], list(given)), table)
            columns = [(name, given[name]) for name in self.outputs]
        names = tuple(str(name) for name, _ in columns)
        parts, count = [part for _, part in columns] if named else [returned], len(points)
        if count < _FEWEST_TO_REORDER and any(_is_reordered(part, count) for part in parts):
            # Were the rows sorted, or are these labels keys? Single rows leave no doubt.
            return self.joined([self(point[None]) for point in points])
        try:
            arrays = [_numbers(part, count) for part in parts]
            names, values = _named_columns(names, arrays, count) if named else ((), arrays[0])
            if values.ndim not in (1 + named, 2) or len(values) != count or not values.size:
                raise ValueError(f"It returned the shape {values.shape} for {count:,} points.")
        except (InvalidInput, ValueError) as error:
            raise CallbackError(
                f"{self.label} must return one value, or one row of values, a point. {error}", table
            ) from None
        values = values.reshape(count, -1)
        return Results(names if len(set(names)) == values.shape[1] else (), values)

    def joined(self, batches: Sequence[Results]) -> Results:
        """The results of several calls, one after another."""
        for batch in batches:
            self.require_same_outputs(batches[0], batch)
        return Results(batches[0].names, np.concatenate([batch.values for batch in batches]))

    def require_same_outputs(self, earlier: Results, later: Results) -> None:
        before, now = (each.names or each.values.shape[1] for each in (earlier, later))
        if now != before:
            raise CallbackError(f"{self.label} returned {now} as outputs, after {before} before.")

    def failures(self, values: Floats) -> Mask:
        """Which rows of results are failed runs."""
        unusable = np.isnan(values) if self.allows_infinity else ~np.isfinite(values)
        return np.asarray(unusable.any(axis=1))

    def require_success(self, values: Floats, rows: Rows, first_row: int = 0) -> None:
        """Raise an error that names the point of the first failed run, if there is one."""
        if len(failed := np.flatnonzero(self.failures(values))):
            first = rows(slice(failed[0], failed[0] + 1))
            (point,) = state_frame(first, self.names, self.categories).to_dict("records")
            where = listing(f"{name} = {value}" for name, value in point.items())
            raise CallbackError(
                f"{self.label} returned {listing(values[failed[0]])} at {where}. It failed in "
                f"{len(failed):,} of {len(values):,} runs: rows {listing(failed + first_row)}. "
                f"{self.remedy}".strip(),
                point,
            )


def _named_columns(names: Sequence[str], arrays: Sequence[Floats], count: int) -> Results:
    """An array (points, steps) is a series, with the columns `name[0]`, `name[1]` and so on."""
    labels, columns = [], []
    for name, array in zip(names, arrays, strict=True):
        if array.ndim > 2 or (array.ndim == 2 and len(array) != count):
            raise ValueError(f"Its {name} has the shape {array.shape} for {count:,} points.")
        labels += [f"{name}[{k}]" for k in range(array.shape[1])] if array.ndim == 2 else [name]
        columns += list(array.T) if array.ndim == 2 else [array]
    return Results(tuple(labels), np.array(np.broadcast_arrays(*columns)).T)


def _is_reordered(part: Any, count: int) -> bool:
    """True for a pandas object whose labels are those of the rows, but in another order."""
    if not hasattr(part, "iloc") or part.index.dtype.kind not in "iu":
        return False
    ordered = part.index.is_monotonic_increasing
    return not ordered and np.array_equal(np.sort(part.index), np.arange(count))


def _numbers(part: Any, count: int) -> Floats:
    """Real numbers in the order of the rows. A missing or masked value becomes NaN."""
    if _is_reordered(part, count):
        part = part.sort_index()  # Sorting or grouping moves rows, but keeps their labels.
    if getattr(getattr(part, "dtype", None), "kind", "f") in "mMc":
        raise ValueError(f"Its result must hold real numbers, not {part.dtype} values.")
    if np.ma.isMA(part):
        part = np.ma.filled(part.astype(np.float64), np.nan)
    elif getattr(part, "ndim", 0) == 1 and part.dtype == object and all(map(np.ndim, part)):
        part = list(part)  # Each cell holds a whole series.
    elif hasattr(part, "iloc") and part.ndim == 1 and part.hasnans:
        part = np.where(part.isna(), np.nan, np.asarray(part, object))
    return as_floats("Its result", part)


class Runner:
    """Runs a model in batches, in this process or on an executor.

    Attributes:
        names: The outputs' names, if the model gives any.
        runs, failed: How many runs were made, and how many of those failed.
    """

    def __init__(self, model: Model, executor: Any = None) -> None:
        self.model, self._workers = model, Workers(model, executor)
        self._earlier: list[Results] = []
        self.names: tuple[str, ...] = ()
        self.runs = self.failed = 0

    @property
    def workers(self) -> int:
        return self._workers.count

    def run(self, rows: Rows, count: int, allow_failures: bool) -> Floats:
        """An array (count, outputs) of the results at the first `count` rows."""
        workers = self.workers
        step = -(-count // (_BATCHES_A_WORKER * workers if workers > 1 else 1))
        width = len(self.model.names)
        cells = min(max(_BATCH_CELLS, _ENOUGH_ROWS * width), _MOST_BATCH_CELLS)
        step = min(step, max(1, cells // width))
        batches = (rows(slice(at, min(at + step, count))) for at in range(0, count, step))
        self.names, values = self.model.joined(self._earlier + self._workers.map(batches))
        # With no rows, but the names and the width that later results must have.
        self._earlier = [Results(self.names, np.empty((0, values.shape[1])))]
        if not allow_failures:
            self.model.require_success(values, rows, self.runs)
        self.runs += count
        self.failed += int(self.model.failures(values).sum())
        return values


class RunCache:
    """The results of a deterministic model at the points that were run. `hits` counts reuses."""

    def __init__(self) -> None:
        self._known: dict[bytes, Any] = {}
        self._failures: Counter[bytes] = Counter()
        self.hits = 0

    def look_up(self, points: Floats, run: Callable[[Floats], Floats]) -> Floats:
        """A number, or a row of them, for each point. `run` is given the new points, once each."""
        keys = [hashlib.blake2b(p, digest_size=16).digest() for p in np.ascontiguousarray(points)]
        new = {key: row for row, key in enumerate(keys) if key not in self._known}
        self.hits += len(keys) - len(new)
        fresh = run(points[list(new.values())])
        self._known.update(zip(new, fresh.tolist(), strict=True))
        values = np.array([self._known[key] for key in keys])
        # A crash may be random. To cache it could lose a likely point, so it is retried.
        crashed = np.isnan(fresh).sum(axis=tuple(range(1, fresh.ndim)))
        for key in itertools.compress(new, crashed):
            self._failures[key] += 1
            if self._failures[key] < _ATTEMPTS:
                del self._known[key]
        return values
