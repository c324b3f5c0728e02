"""The mean of each output, and how many more runs it needs."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from chordwalk.arrays import Floats
from chordwalk.diagnostics.batches import BatchMeans
from chordwalk.display import format_value
from chordwalk.studies.description import StopKeys

# The floors for Markov chains wait for slow drift to show. Independent runs have none.
_FEWEST_RUNS = 100
_FEWEST_EFFECTIVE_RUNS = 50
_FIRST_ROUND = 128
_SMALLEST_ROUND = 32
_DEFAULT_SDS = 0.1
_SHORTFALLS = {
    "too few draws": f"fewer than {_FEWEST_RUNS} runs",
    "too few effective draws": "too few effective runs",
}


@dataclass(frozen=True)
class Means:
    # A row an output: mean, half_width, target, sd, min, max, runs, status.
    table: pd.DataFrame
    # The outputs that have not met their targets.
    pending: tuple[str, ...]

    @property
    def reasons(self) -> list[str]:
        return [
            f"{name}: {row.status}, with a half-width of {format_value(row.half_width)} for a "
            f"target of {format_value(row.target)}."
            for name, row in self.table.loc[list(self.pending)].iterrows()
        ]

    def next_total(self, runs: int) -> int:
        """Go only part of the projected way, since the projection is rough and runs are dear."""
        ratios = (self.table["half_width"] / self.table["target"]).loc[list(self.pending)]
        factor = float(np.nan_to_num(ratios.to_numpy(dtype=float), nan=0, posinf=2).max())
        step = 0.6 * (min(factor, 3) ** 2 - 1) if factor > 1 else 0.2
        return runs + max(_SMALLEST_ROUND, math.ceil(runs * max(step, 0.05)))


def has_target(keys: StopKeys) -> bool:
    return keys.half_width is not None or keys.runs is None


def first_total(keys: StopKeys) -> int:
    return max(keys.runs or 0, _FIRST_ROUND if has_target(keys) else 0)


def assess(values: Floats, chains: Sequence[int], outputs: Sequence[str], keys: StopKeys) -> Means:
    """`values` has a row a run, and `chains` says which chain drew each."""
    # Chain after chain, so that batches show whatever dependence the spacing has left.
    ordered = values[np.argsort(chains, kind="stable")]
    columns = {name: c[np.isfinite(c)] for name, c in zip(outputs, ordered.T, strict=True)}
    rows: dict[str, dict[str, Any]] = {}
    pending = []
    varying = [name for name, column in columns.items() if len(column) and np.ptp(column) > 0]
    for name, column in columns.items():
        batches = BatchMeans(1, min_draws=_FEWEST_RUNS, min_ess=_FEWEST_EFFECTIVE_RUNS).add(column)
        # Batch means leave out some runs, to forget a start that these do not have.
        runs = pd.Series(column)
        row = {"mean": runs.mean(), "sd": runs.std(), "min": runs.min(), "max": runs.max()}
        target = _target(name, row["sd"], keys, bool(varying) and name not in varying)
        status = "" if name in varying else "no variation seen"
        if not math.isnan(target):
            status = batches.pending(max(target, sys.float_info.min)).get(batches.names[0], "met")
            pending += [name] * (status != "met")
        width = batches.half_width[0] if name in varying else math.nan
        rows[name] = {"mean": row.pop("mean"), "half_width": width, "target": target, **row}
        rows[name] |= {"runs": len(column), "status": _SHORTFALLS.get(status, status)}
    return Means(pd.DataFrame.from_dict(rows, "index").rename_axis("output"), tuple(pending))


def _target(name: str, sd: float, keys: StopKeys, idle: bool) -> float:
    """NaN for none. A constant beside outputs that vary holds up no study that set no target."""
    wanted, unit = keys.half_width, 0.0 if math.isnan(sd) else sd
    if wanted is None:
        return _DEFAULT_SDS * unit if has_target(keys) and not idle else math.nan
    width = wanted.get(name, math.nan) if isinstance(wanted, Mapping) else wanted
    return float(width * unit if keys.relative else width)
