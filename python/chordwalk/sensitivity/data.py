"""A user's table of runs, checked and coded as numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from chordwalk._util.arrays import Floats, Indices, Mask, as_floats
from chordwalk.errors import InvalidInput, LimitExceeded, listing, unknown
from chordwalk.sensitivity.series import find_series
from chordwalk.spaces.frames import draw_index, state_frame
from chordwalk.surrogates.basis import Measure

FEWEST_ROWS = 5
MOST_INPUTS = 5000
MOST_STATES = 500
_LABELS = ("chain", "draw")
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


@dataclass(frozen=True)
class Columns:
    """The inputs' names, and the states of the categorical ones, which are coded by position."""

    names: tuple[str, ...]
    states: Mapping[str, tuple[Any, ...]]

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, categorical: Iterable[str]) -> Self:
        """Columns that are not numeric, and those named in `categorical`, become categories."""
        forced = [str(name) for name in categorical]
        if absent := [name for name in forced if name not in frame]:
            raise InvalidInput(unknown("input", absent[0], frame.columns))
        states = {}
        for name, column in frame.infer_objects().items():
            if column.dtype.kind in "mMc":
                raise InvalidInput(
                    f"Input {name} holds {column.dtype} values. Convert it to real numbers, or "
                    "leave it out."
                )
            if name in forced or column.dtype.kind not in "fiu":
                states[str(name)] = _states(str(name), column)
        return cls(tuple(frame.columns), states)

    def encode(self, table: Any) -> Floats:
        """The table as an array (rows, inputs) of numbers and codes. NaN means missing."""
        frame = as_frame(table, self.names)
        if absent := [name for name in self.names if name not in frame]:
            raise InvalidInput(f"The table lacks the inputs {listing(absent)}.")
        points = np.empty((len(frame), len(self.names)), order="F")
        for index, name in enumerate(self.names):
            column = frame[name]
            if name not in self.states:
                points[:, index] = _numbers(f"Input {name}", column)
                continue
            codes = pd.Index(self.states[name], dtype=object).get_indexer(column.astype(object))
            if (strange := (codes < 0) & column.notna().to_numpy()).any():
                state = column[strange].iloc[0]
                raise InvalidInput(unknown(f"state of {name}", state, self.states[name]))
            points[:, index] = np.where(codes < 0, np.nan, codes)
        return points

    def measures(self, points: Floats) -> list[Measure]:
        """The empirical distribution of each input in these points."""
        named = zip(self.names, points.T, strict=True)
        return [Measure.of_column(column, name in self.states) for name, column in named]

    def decode(self, points: Floats) -> pd.DataFrame:
        """The points as a frame with the categories' labels. It may share memory with them."""
        if self.states:
            return state_frame(points, self.names, self.states)
        return pd.DataFrame(points, columns=list(self.names), copy=False)


def _states(name: str, column: pd.Series) -> tuple[Any, ...]:
    try:
        states = pd.factorize(column, sort=True)[1].tolist()
    except TypeError:
        raise InvalidInput(f"Input {name} must hold numbers or labels, one a row.") from None
    if len(states) > min(MOST_STATES, max(12, len(column) // 2)):
        labels = pd.Series(states, dtype=object)
        words = labels[pd.to_numeric(labels, errors="coerce").isna()]
        example = f", such as {words.iloc[0]!r}" if len(words) else ""
        raise InvalidInput(
            f"Input {name} has {len(states):,} different labels in {len(column):,} rows{example}. "
            "Leave it out if it names the rows, or convert it if it should hold numbers."
        )
    return tuple(states)


def _numbers(what: str, column: pd.Series) -> Floats:
    if column.dtype.kind in "mMc":
        raise InvalidInput(f"{what} must hold real numbers, not {column.dtype} values.")
    try:
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{what} must hold real numbers: {error}.") from None


def _response_numbers(what: str, column: pd.Series) -> Floats:
    """A response's values, with the words yes and no, or true and false, as 1 and 0."""
    if column.dtype.kind == "O":
        column = column.astype(object).map(lambda cell: TRUTHS.get(str(cell).lower(), cell))
    return _numbers(what, column)


def as_frame(table: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """A run, a frame, a mapping of columns or an array, as a frame with text for column names."""
    if hasattr(table, "to_frame"):
        table = table.to_frame()
    try:
        if not isinstance(table, pd.DataFrame | Mapping):
            table = _array_frame(table, names)
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"X must be a table with a row a run: {error}") from None
    frame.columns = pd.Index([str(name) for name in frame.columns], dtype=object)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InvalidInput(f"Several columns are named {listing(repeated)}. Rename them.")
    return frame


def _array_frame(table: Any, names: Sequence[str] | None) -> pd.DataFrame:
    array = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(float), np.nan)
    if array.dtype.names:
        return pd.DataFrame(array)
    if not 1 <= array.ndim <= 3:
        raise ValueError(f"it has {array.ndim} dimensions.")
    index = None
    if array.ndim == 3:
        index = draw_index(*array.shape[:2])
        array = array.reshape(len(index), array.shape[2])
    elif array.ndim == 1:
        array = array[None] if names is not None and len(names) > 1 else array[:, None]
    if names is not None and len(names) != array.shape[1]:
        raise ValueError(f"it has {array.shape[1]} columns for {len(names)} inputs.")
    columns = names or [f"x{number}" for number in range(array.shape[1])]
    return pd.DataFrame(array, index=index, columns=list(columns), copy=False)


def split_responses(frame: pd.DataFrame, y: Any) -> tuple[pd.DataFrame, Any]:
    """The inputs and the responses. `y` is values, names of columns or series, or a model."""
    if callable(y):
        y = y(frame.copy())
    named = [y] if isinstance(y, str) else y
    if isinstance(named, list | tuple) and named and all(isinstance(n, str) for n in named):
        columns = {
            name: list(steps.values()) for name, steps in find_series(list(frame.columns)).items()
        }
        columns |= {name: [name] for name in frame.columns}
        for name in named:
            if name not in columns:
                raise InvalidInput(unknown("response", name, columns))
        named = list(dict.fromkeys(column for name in named for column in columns[name]))
        return frame.drop(columns=named), frame[named]
    return frame, y


def _is_reordered(y: Any, index: pd.Index) -> bool:
    """Whether `y` has these labels in another order."""
    if not isinstance(y, pd.Series | pd.DataFrame) or y.index.equals(index):
        return False
    return len(y) == len(index) and y.index.is_unique and bool(y.index.isin(index).all())


def read_responses(y: Any, index: pd.Index) -> tuple[tuple[str, ...], Floats]:
    """The responses' names, and their values as an array (runs, responses).

    If `y` has the labels of `index` in another order, its rows are matched by label.
    """
    rows = len(index)
    names: tuple[str, ...]
    if _is_reordered(y, index):
        y = y.reindex(index)
    if isinstance(y, pd.Series):
        names = ("y" if y.name is None else str(y.name),)
        values = _response_numbers("y", y)[:, None]
    elif isinstance(y, pd.DataFrame | Mapping):
        frame = as_frame(y)
        names = tuple(frame.columns)
        values = np.array([_response_numbers(f"Response {n}", each) for n, each in frame.items()]).T
    else:
        values = as_floats("y", np.ma.filled(y.astype(float), np.nan) if np.ma.isMA(y) else y)
        if values.ndim >= 2 and len(values) != rows == values.shape[0] * values.shape[1]:
            values = values.reshape(rows, -1)  # The shape was (chains, draws, ...).
        values = values[:, None] if values.ndim == 1 else values
        count = values.shape[1] if values.ndim == 2 else 0
        names = ("y",) if count == 1 else tuple(f"y{number}" for number in range(count))
    if not names or len(values) != rows:
        shape = values.shape[: 1 if len(names) == 1 else None]
        raise InvalidInput(
            f"There are {rows:,} rows of inputs, but the responses' shape is {shape}."
        )
    return names, values


def drops_missing(missing: Any) -> bool:
    if not isinstance(missing, str) or missing not in ("error", "drop"):
        raise InvalidInput(f'missing must be "error" or "drop", not {missing!r}.')
    return missing == "drop"


class ConstantResponse(InvalidInput):
    """A response has no variance."""


def require_variation(name: str, values: Floats) -> None:
    if np.ptp(values) <= 8 * np.spacing(np.abs(values[0])):
        raise ConstantResponse(
            f"The response {name} is constant ({values[0]:.6g} in all {len(values):,} runs), so "
            "it has no variance to share out. Check the model, or widen the inputs."
        )


def complete_rows(
    values: Floats, names: Sequence[str], index: pd.Index, remedy: str | None
) -> Mask:
    """Which rows are all finite. Given a `remedy` to suggest, raise an error if any is not."""
    finite = np.isfinite(values)
    complete = np.asarray(finite.all(axis=1))
    if remedy is not None and not complete.all():
        culprits = [names[k] for k in np.flatnonzero(~finite.all(axis=0)).tolist()]
        raise InvalidInput(
            f"{np.count_nonzero(~complete):,} of {len(values):,} rows have a missing (NaN) or "
            f"infinite value in {listing(culprits)}: rows {listing(index[~complete])}. {remedy}"
        )
    return complete


def _refuse_totals(values: Floats, index: pd.Index) -> None:
    """Refuse a row that holds the sums of the other rows, as a spreadsheet's last often does."""
    if len(values) <= FEWEST_ROWS:
        return
    rows = []
    for column in values.T:
        sizes = np.abs(column)
        row = int(sizes.argmax())
        others = np.delete(column, row)
        # The tolerance allows for sums that were taken before the cells were rounded.
        if sizes[row] > 2.5 * np.abs(others).max() and np.isclose(column[row], others.sum(), 5e-3):
            rows.append(row)
    if rows and (counts := np.bincount(rows)).max() >= max(2, values.shape[1] / 4):
        raise InvalidInput(
            f"Row {index[int(counts.argmax())]} holds the sums of the other rows, so it is no run. "
            "Remove it."
        )


def _fold_labels(folds: Any, frame: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
    """The frame without a column that `folds` names, and the label of each row."""
    if isinstance(folds, str):
        if folds in frame:
            return frame.drop(columns=folds), frame[folds].to_numpy()
        if folds in frame.index.names:
            return frame, frame.index.get_level_values(folds).to_numpy()
        if folds != "rows":
            raise InvalidInput(f"In folds: {unknown('column', folds, frame.columns)}")
        return frame, np.arange(len(frame))
    if not pd.api.types.is_list_like(folds) or getattr(folds, "ndim", 1) > 1:
        folds = []
    labels = folds.reindex(frame.index) if _is_reordered(folds, frame.index) else pd.Series(folds)
    if len(labels) != len(frame):
        raise InvalidInput(
            f'folds must be "rows", a column\'s name, or a label for each of {len(frame):,} rows.'
        )
    return frame, labels.to_numpy()


def _number_labels(labels: Any, index: pd.Index) -> Indices:
    try:
        numbers = pd.factorize(labels)[0]
    except TypeError:
        raise InvalidInput("The labels in folds must be numbers or text, one a row.") from None
    if (numbers < 0).any():
        raise InvalidInput(f"folds has no label for the rows {listing(index[numbers < 0])}.")
    if len(numbers) and not numbers.any():
        raise InvalidInput("folds gives every row the same label, so none can be held out.")
    return numbers


@dataclass(frozen=True)
class Rows:
    """A table's complete rows, as numbers. A chain's rows are together, in the order drawn."""

    columns: Columns
    points: Floats
    response_names: tuple[str, ...]
    responses: Floats
    chains: Indices | None
    dropped: int
    # Replicates, which are rows with equal inputs, share a number here. None if there are none.
    settings: Indices | None = None
    # Rows that the user wants held out together share a number here.
    labels: Indices | None = None

    @property
    def distinct(self) -> int:
        """The number of rows, with the replicates of one setting counted once."""
        return len(self.points) if self.settings is None else int(self.settings.max()) + 1

    def take(self, rows: Mask) -> Self:
        chains, labels = (
            None if each is None else each[rows] for each in (self.chains, self.labels)
        )
        points, responses = self.points[rows], self.responses[rows]
        return replace(self, points=points, responses=responses, chains=chains, labels=labels)

    @classmethod
    def read(
        cls,
        table: Any,
        y: Any,
        *,
        drop_missing: bool,
        categorical: Iterable[str] = (),
        declared: Columns | None = None,
        folds: Any = None,
    ) -> Self:
        """Check and encode the `X` and `y` of `importance`. `declared` fixes the inputs."""
        frame = as_frame(table, declared.names if declared else None)
        if all(label in frame for label in _LABELS):
            frame = frame.set_index(list(_LABELS))
        if _is_reordered(y, frame.index):
            if not isinstance(table, pd.DataFrame | pd.Series) and frame.index.nlevels == 1:
                y = y.set_axis(frame.index)  # An array has no labels, so match by position.
            elif any(each.index.equals(pd.RangeIndex(len(y))) for each in (y, frame)):
                raise InvalidInput(
                    "X and y number their rows in different orders. Pass y.loc[X.index] to match "
                    "them by label, or y.to_numpy() to match them by position."
                )
        if folds is not None:
            frame, folds = _fold_labels(folds, frame)
        frame, y = split_responses(frame, y)
        names, values = read_responses(y, frame.index)
        if declared is not None:
            for name in (name for name in frame if name not in declared.names):
                raise InvalidInput(
                    f"The table has a column {name!r} that is not among the inputs "
                    f"{listing(declared.names)}. Leave it out, or describe it."
                )
        if not frame.shape[1]:
            raise InvalidInput("The table has no inputs. Give at least one column beside y.")
        if frame.shape[1] > MOST_INPUTS:
            raise LimitExceeded(
                f"The table has {frame.shape[1]:,} inputs, and the limit is {MOST_INPUTS:,}. "
                "Check that its rows are the runs."
            )
        columns = declared or Columns.of_frame(frame, categorical)
        points = columns.encode(frame)
        remedy = None if drop_missing else 'Repair them, or pass missing="drop" to leave them out.'
        complete = complete_rows(values, names, frame.index, remedy)
        complete &= complete_rows(points, columns.names, frame.index, remedy)
        order, chains = np.flatnonzero(complete), None
        if "chain" in frame.index.names:
            labels = [label for label in reversed(_LABELS) if label in frame.index.names]
            keys = [pd.factorize(frame.index.get_level_values(n), sort=True)[0] for n in labels]
            order = order[np.lexsort([key[order] for key in keys])]
            chains = keys[-1][order]
        if not np.array_equal(order, np.arange(len(points))):
            points, values = points[order], values[order]
        index, dropped = frame.index[order], len(complete) - len(order)
        numeric = [name not in columns.states for name in columns.names]
        _refuse_totals(np.hstack([points[:, numeric], values]), index)
        numbers = None if folds is None else _number_labels(folds[order], index)
        return cls(columns, points, names, values, chains, dropped, labels=numbers)


def parse_groups(groups: Any, names: Sequence[str]) -> dict[str, Mask]:
    """Each group's mask over `names`, from a mapping to members or a list of lists of members."""
    if groups is None:
        return {}
    lists: list[Any] = list(groups) if isinstance(groups, list | tuple) else [None]
    if isinstance(groups, Mapping):
        lists = [[members] if isinstance(members, str) else members for members in groups.values()]
    if any(isinstance(each, str) or not np.iterable(each) or not list(each) for each in lists):
        raise InvalidInput(
            'groups must give the inputs of each group, as in {"weather": ["rain", "fog"]}, '
            f"not {groups!r}."
        )
    parsed = {}
    labels = groups if isinstance(groups, Mapping) else [",".join(map(str, m)) for m in lists]
    for label, members in zip(map(str, labels), lists, strict=True):
        members = [str(member) for member in members]
        for member in members:
            if member not in names:
                raise InvalidInput(f"In the group {label!r}: {unknown('input', member, names)}")
        if label in names and members != [label]:
            raise InvalidInput(f"The group {label!r} has the name of an input. Rename it.")
        parsed[label] = np.isin(names, members)
    return parsed
