"""Charts of a study."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from chordwalk.arrays import Floats
from chordwalk.charts.chart import ALERT, COLORS, MUTED, Chart, Mark, Panel, bars, short, steps
from chordwalk.errors import InvalidInput
from chordwalk.studies.result import MOST_OUTPUTS_SHOWN, Study, with_error

_WIDTH = 9.0
_MOST_BARS, _MOST_NAMED = 40, 12


def _side_by_side(
    panel: Callable[[Study, str], Panel], study: Study, names: Iterable[str]
) -> Chart:
    panels = [panel(study, name) for name in list(names)[:MOST_OUTPUTS_SHOWN]]
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    return Chart(panels, across, (_WIDTH / across, 2.7))


def _finished(study: Study, name: str) -> Floats:
    values = study.runs[name].to_numpy(dtype=float)
    return values[np.isfinite(values)]


def _histogram(study: Study, name: str) -> Panel:
    values, row = _finished(study, name), study.table.loc[name].to_dict()
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) > _MOST_BARS or (len(levels) > 1 and (levels % 1).any()):
        bins = min(_MOST_BARS, 2 + int(len(values) ** 0.5))
        # Values that differ only in their last bits leave no room for so many.
        edges = np.unique(np.linspace(levels[0], levels[-1], bins + 1))
        outline = steps(edges, np.histogram(values, edges)[0])
    else:
        outline = bars(levels, 0.9 * min(np.diff(levels), default=1), counts)
    title = f"mean {with_error(row['mean'], row['half_width'])}"
    return Panel([Mark(*outline, style="area")], short(name), "runs", title, upright=row["mean"])


def _running_mean(study: Study, name: str) -> Panel:
    values, row = _finished(study, name), study.table.loc[name].to_dict()
    # The first few means swing so far that they would flatten the rest.
    counts = np.linspace(1 + len(values) // 25, len(values), 300, dtype=int)
    means, marks = np.cumsum(values)[counts - 1] / counts, []
    if np.isfinite(row["half_width"]):
        width = row["half_width"] * np.sqrt(len(values) / counts)
        around = np.r_[counts, counts[::-1]], np.r_[means - width, (means + width)[::-1]]
        marks.append(Mark(*around, COLORS[4], "shade"))
    for side in (-1, 1) if row["target"] > 0 else ():
        height = row["mean"] + side * row["target"]
        marks.append(Mark(counts[[0, -1]], [height, height], MUTED, "dashed"))
    return Panel([*marks, Mark(counts, means)], "runs", title=f"mean of {short(name, 18)}")


def _failures(study: Study, name: str) -> Panel:
    broke = 100.0 * (study.runs[study.readout.column("status")] != "ok")
    column, states = study.runs[name], []
    if column.dtype.kind == "f" and column.nunique() > _MOST_NAMED:
        bins, edges = pd.cut(column, 16, retbins=True)
        shares = broke.groupby(bins, observed=False).mean()
        outline = bars(edges[:-1] + np.diff(edges) / 2, 0.92 * np.diff(edges), shares)
    else:
        shares = broke.groupby(column.astype(str)).mean().nlargest(_MOST_NAMED)
        outline = bars(np.arange(len(shares)), 0.8, shares)
        states = [short(state, 20) for state in shares.index]
    mark = Mark(*outline, ALERT, "area")
    return Panel([mark], short(name), "% of runs that failed", x_names=states)


def outputs(study: Study) -> Chart:
    return _side_by_side(_histogram, study, study.table.index[study.table["runs"] > 0])


def convergence(study: Study) -> Chart:
    return _side_by_side(_running_mean, study, study.table.index[study.table["runs"] > 0])


def failed(study: Study) -> Chart:
    if study.failed.inputs.empty:
        raise InvalidInput("No input goes with failed runs, so there is nothing to plot.")
    return _side_by_side(_failures, study, study.failed.inputs.index)


KINDS: dict[str, Callable[[Study], Chart]] = {
    "outputs": outputs,
    "convergence": convergence,
    "failed": failed,
}
