"""Figures of a study."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from chordwalk.display import ALERT, COLORS, MUTED, figure
from chordwalk.errors import InvalidInput
from chordwalk.studies.result import MOST_OUTPUTS_SHOWN, Study, with_error

_WIDTH = 9.0
_MOST_BARS = 40


@contextmanager
def _panels(
    names: Iterable[str], footer: float | None = 0
) -> Iterator[tuple[Figure, list[tuple[str, Any]]]]:
    shown = list(names)[:MOST_OUTPUTS_SHOWN]
    across = 2 if len(shown) == 4 else min(len(shown), 3)
    rows = -(-len(shown) // across)
    with figure(rows, across, panel=(_WIDTH / across, 2.7), footer=footer) as (made, axes):
        for spare in axes.flat[len(shown) :]:
            spare.set_visible(False)
        yield made, list(zip(shown, axes.flat, strict=False))


def _finished(study: Study, name: str) -> pd.Series:
    return study.runs[name][np.isfinite(study.runs[name])]


def outputs(study: Study) -> Figure:
    with _panels(study.table.index[study.table["runs"] > 0]) as (made, panels):
        for name, panel in panels:
            values, row = _finished(study, name), study.table.loc[name].to_dict()
            levels, counts = np.unique(values, return_counts=True)
            if len(levels) > _MOST_BARS or (len(levels) > 1 and (levels % 1).any()):
                bins = min(_MOST_BARS, 2 + int(len(values) ** 0.5))
                # Values that differ only in their last bits leave no room for so many.
                edges = np.unique(np.linspace(levels[0], levels[-1], bins + 1))
                panel.stairs(np.histogram(values, edges)[0], edges, fill=True)
            else:
                panel.bar(levels, counts, 0.9 * min(np.diff(levels), default=1))
                panel.locator_params(axis="x", integer=True)
            panel.axvline(row["mean"], color="black", linewidth=1)
            title = f"mean {with_error(row['mean'], row['half_width'])}"
            panel.set(title=title, xlabel=name, ylabel="runs")
    return made


def convergence(study: Study) -> Figure:
    with _panels(study.table.index[study.table["runs"] > 0]) as (made, panels):
        for name, panel in panels:
            values, row = _finished(study, name).to_numpy(), study.table.loc[name]
            # The first few means swing so far that they would flatten the rest.
            counts = np.linspace(1 + len(values) // 25, len(values), 300, dtype=int)
            means = np.cumsum(values)[counts - 1] / counts
            if np.isfinite(row["half_width"]):
                width = row["half_width"] * np.sqrt(len(values) / counts)
                panel.fill_between(counts, means - width, means + width, alpha=0.18, linewidth=0)
            panel.plot(counts, means, color=COLORS[0])
            for side in (-1, 1) if row["target"] > 0 else ():
                panel.axhline(row["mean"] + side * row["target"], color=MUTED, linestyle="--")
            panel.set(title=f"mean of {name}", xlabel="runs")
    return made


def failed(study: Study) -> Figure:
    if study.failed.inputs.empty:
        raise InvalidInput("No input goes with failed runs, so there is nothing to plot.")
    broke = 100.0 * (study.runs[study.readout.column("status")] != "ok")
    with _panels(study.failed.inputs.index, footer=None) as (made, panels):
        for name, panel in panels:
            column = study.runs[name]
            if column.dtype.kind == "f" and column.nunique() > 12:
                bins, edges = pd.cut(column, 16, retbins=True)
                shares = broke.groupby(bins, observed=False).mean()
                panel.bar(edges[:-1], shares, 0.92 * np.diff(edges), align="edge", color=ALERT)
            else:
                shares = broke.groupby(column.astype(str)).mean().nlargest(12)
                panel.bar(range(len(shares)), shares, color=ALERT)
                panel.set_xticks(range(len(shares)), [state[:24] for state in shares.index])
                panel.tick_params(axis="x", labelrotation=90 * (len("".join(shares.index)) > 24))
            panel.set(xlabel=name, ylabel="% of runs that failed")
    return made


KINDS: dict[str, Callable[[Study], Figure]] = {
    "outputs": outputs,
    "convergence": convergence,
    "failed": failed,
}
