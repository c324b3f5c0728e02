"""Repeating a few recorded runs, to learn whether the simulator still gives what it gave."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from chordwalk._util.arrays import Floats, Mask
from chordwalk.studies.journal import Record
from chordwalk.studies.output_schema import OutputSchema

_EVENLY_SPACED, _MOST_EXTREMES = 6, 14
_RUNS_IF_NOISY = 20
# The chance that a test takes an unchanged noisy simulator for a changed one.
_FALSE_ALARM = 0.002
_PERMUTATIONS = 20_000
# A recorded value is an outlier if it is this many times further from its repeats than any two
# repeats are from each other. For normal noise, that is about 9 standard deviations.
_FAR = 3
# Below this p-value, the first test is followed by a second, on other runs.
_SUSPECT = 0.1
# Tolerances for another processor's rounding: relative to a value, and to its output's
# interquartile range.
_ROUNDING, _NEGLIGIBLE = 1e-12, 1e-6

# A function that reruns the scenarios of the given records, and returns the new records. Its second
# argument says which round of repeats this is, counting from 0.
Repeat = Callable[[Sequence[Record], int], Sequence[Record]]


class Replication(NamedTuple):
    """How many runs were repeated, whether they varied by chance, and a difference if any."""

    runs: int
    noisy: bool = False
    difference: str = ""


def replicate(records: Sequence[Record], schema: OutputSchema, repeat: Repeat) -> Replication:
    """Compare finished runs with repeats: exactly, unless two repeats differ from each other."""
    recorded = schema.values(records)
    spreads = [np.unique(column[np.isfinite(column)]) for column in recorded.T]
    slack = np.array([np.ptp(np.percentile(s, [25, 75])) if len(s) else 0 for s in spreads])

    def differ(a: Floats, b: Floats) -> Mask:
        return ~np.isclose(a, b, rtol=_ROUNDING, atol=_NEGLIGIBLE * slack, equal_nan=True)

    def values(rows: Sequence[int], turn: int) -> Floats:
        return schema.values(repeat([records[row] for row in rows], turn))

    # Missing values are not compared: mending a crash changes no recorded result.
    known = ~np.isnan(recorded)
    outputs, inputs = pd.DataFrame(recorded), pd.DataFrame([record.scenario for record in records])
    finite = outputs.where(np.isfinite(recorded))
    extremes = _extremes(finite, outputs, inputs)[:_MOST_EXTREMES]
    rows = list(dict.fromkeys([*extremes, *_spaced(len(records), _EVENLY_SPACED)]))
    first = values(rows, 0)
    if not (differ(recorded[rows], first) & known[rows]).any():
        return Replication(len(rows))

    second = values(rows, 1)
    # A crash in only one of the two repeats is random, and does not show noise in the values.
    comparable = known[rows] & (np.isnan(first) == np.isnan(second))
    noisy = (differ(first, second) & comparable).any(axis=0)
    # Two repeats of a noisy flag or count often agree by chance.
    discrete = np.array([2 * len(spread) < len(records) for spread in spreads])
    noisy |= noisy.any() & discrete
    changed = differ(recorded[rows], first) & comparable & ~noisy
    for at, column in np.argwhere(changed):
        now = "no result" if np.isnan(first[at, column]) else f"{first[at, column]:.10g}"
        was = f"{schema.outputs[column]} = {recorded[rows[at], column]:.10g}"
        text = f"Run {records[rows[at]].run} gave {was}, and now gives {now}."
        return Replication(len(rows), difference=text)
    if not noisy.any():
        return Replication(len(rows))

    def triples(rows: Sequence[int]) -> Floats:
        return np.stack([recorded[rows].T, values(rows, 2).T, values(rows, 3).T], axis=-1)

    tested, shifted = _find_shift(inputs, np.flatnonzero(noisy).tolist(), triples)
    count = len({*rows, *tested})
    if shifted is None:
        return Replication(count, True)
    text = f"Repeated runs differ in {schema.outputs[shifted]} by more than its noise."
    return Replication(count, True, text)


def _find_shift(
    inputs: pd.DataFrame, columns: list[int], triples: Callable[[Sequence[int]], Floats]
) -> tuple[list[int], int | None]:
    """The rows that were repeated, and a noisy output that has changed, if any, in two stages.

    `triples` repeats rows twice, and gives by output and row the recorded value and both repeats.
    """
    # Choose the rows without looking at outputs, whose extremes would regress to the mean.
    edges = _extremes(inputs)[: _RUNS_IF_NOISY // 2]
    rows = list(dict.fromkeys([*edges, *_spaced(len(inputs), _RUNS_IF_NOISY - len(edges))]))
    first = triples(rows)
    gaps = {column: _gaps(first[column]) for column in columns}
    p_values = {column: _exchangeability(first[column]) for column in columns}
    for column in columns:
        if gaps[column].max() > _FAR or p_values[column] < _FALSE_ALARM / len(columns):
            return rows, column

    # An edit to a part of the inputs touches few of those rows, so their test lacks power. Look
    # around the row that fits worst. These rows are new, so the second test keeps its level.
    column = max(columns, key=lambda each: gaps[each].max())
    if gaps[column].max() <= 1 and p_values[column] >= _SUSPECT:
        return rows, None
    by_distance = _nearest(inputs, rows[int(gaps[column].argmax())])
    near = [row for row in by_distance if row not in rows][:_RUNS_IF_NOISY]
    changed = near and _exchangeability(triples(near)[column]) < _FALSE_ALARM
    return rows + near, column if changed else None


def _spaced(count: int, wanted: int) -> list[int]:
    return list(dict.fromkeys(np.linspace(0, count - 1, wanted).astype(int).tolist()))


def _extremes(*tables: pd.DataFrame) -> list[int]:
    """The rows with the lowest and highest value of each column, or with each of its states."""
    rows: list[int] = []
    for _, column in itertools.chain.from_iterable(table.items() for table in tables):
        if column.dtype.kind not in "fi":
            rows += list(column.drop_duplicates().index)
        elif column.notna().any():
            rows += [int(column.argmin()), int(column.argmax())]
    return list(dict.fromkeys(rows))


def _nearest(inputs: pd.DataFrame, row: int) -> list[int]:
    """All rows by Gower's (1971) distance from this one, with numbers taken by their ranks."""
    numbers = inputs.select_dtypes("number").rank(pct=True)
    states = inputs.select_dtypes(exclude="number")
    distances = (numbers - numbers.loc[row]).abs().sum(axis=1)
    distances += (states != states.loc[row]).sum(axis=1)
    return np.argsort(distances.to_numpy(), kind="stable").tolist()


def _gaps(triples: Floats) -> Floats:
    """Each recorded value's distance from its two repeats, over the largest between two repeats."""
    triples = np.where(np.isfinite(triples).all(axis=1, keepdims=True), triples, 0)
    noise = np.abs(triples[:, 1] - triples[:, 2]).max()
    return np.abs(triples[:, 1:] - triples[:, :1]).min(axis=1) / (noise or np.inf)


def _exchangeability(triples: Floats) -> float:
    """The p-value that the first of each row's three values is like the other two.

    It is a permutation test within rows, so it holds for noise of any shape or size. One statistic
    sees a shift in one direction, and the other sees changes of either sign.
    """
    triples = triples[np.isfinite(triples).all(axis=1)]
    offsets = triples - triples.mean(axis=1, keepdims=True)
    sizes = np.abs(offsets).max(axis=1, keepdims=True)
    offsets /= np.where(sizes > 0, sizes, 1)
    picks = np.random.default_rng(0).integers(3, size=(_PERMUTATIONS, len(offsets)))
    picks[0] = 0
    picked = offsets[np.arange(len(offsets)), picks]
    statistics = np.abs(picked.sum(axis=1)), np.abs(picked).sum(axis=1)
    return 2 * min(float(np.mean(each >= each[0] - 1e-9)) for each in statistics)
