"""Charts of a rare event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from chordwalk.charts.chart import ALERT, COLORS, Chart, Mark, Panel, Style, bars, short, steps
from chordwalk.display import format_value
from chordwalk.rare.contrast import Contrast

if TYPE_CHECKING:
    from chordwalk.rare.estimate import RareEvent

_INPUTS, _STATES = 6, 12
_SIDES = COLORS[0], ALERT


def levels(rare: RareEvent) -> Chart:
    passed, at = rare.levels[np.isfinite(rare.levels.index)], rare.threshold
    marks = [
        Mark(passed.index, passed["probability"].to_numpy(), style="marked"),
        Mark([at], [rare.probability], ALERT, "points"),
    ]
    if rare.reached:
        marks.append(Mark([at, at], [rare.low or np.nan, rare.high], ALERT))
    title = f"Probability of a score {'at least' if rare.side == 'above' else 'at most'} this"
    found = "estimate, 95% interval" if rare.reached else "upper bound"
    legend = Mark(style="marked", label="levels"), Mark(color=ALERT, style="points", label=found)
    return Chart([Panel(marks, "score", title=title, upright=at, log_y=True)], 1, (6, 3.2), legend)


def inputs(contrasts: Sequence[Contrast], label: str) -> Chart:
    panels = list(map(_contrast, contrasts[:_INPUTS]))
    style: Style = "shade" if contrasts[0].state is None else "area"
    sides = zip(_SIDES, ("overall", label), strict=True)
    legend = [Mark(color=color, style=style, label=name) for color, name in sides]
    return Chart(panels, min(3, len(panels)), (3.2 if panels[1:] else 5.0, 2.4), legend)


def _contrast(contrast: Contrast) -> Panel:
    sides, title = zip(contrast.shares, _SIDES, (-0.2, 0.2), strict=True), short(contrast.name, 26)
    if contrast.state is None:
        marks = [Mark(*steps(contrast.bins, shares), color, "shade") for shares, color, _ in sides]
        return Panel(marks, y_label="share", title=title)
    commonest = np.sort(np.argsort(-contrast.shares.max(axis=0))[:_STATES])
    marks = [
        Mark(*bars(np.arange(len(commonest)) + shift, 0.4, shares[commonest]), color, "area")
        for shares, color, shift in sides
    ]
    names = [short(format_value(contrast.bins[state]), 20) for state in commonest]
    return Panel(marks, y_label="share", title=title, x_names=names)
