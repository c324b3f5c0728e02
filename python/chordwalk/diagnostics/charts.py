"""What a plot of chains shows, apart from how it is drawn.

`plot` draws a chart with Matplotlib. A page draws it as SVG, in a fiftieth of the time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from chordwalk.display import COLORS, MARGINS, MUTED, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Style = Literal["line", "trace", "dotted", "dashed", "marked", "dots", "area"]

LEGEND_INCHES = 0.45
_LINES: dict[Style, dict[str, Any]] = {
    "line": {},
    "trace": {"linewidth": 0.5, "alpha": 0.7},
    "dotted": {"linestyle": ":"},
    "dashed": {"linestyle": "--"},
    "marked": {"marker": "o", "markersize": 3},
    "dots": {"linestyle": "", "marker": "o", "markersize": 2, "markeredgewidth": 0, "alpha": 0.5},
}


@dataclass(frozen=True)
class Mark:
    """A series of points. A line is broken where they are not finite."""

    x: ArrayLike
    y: ArrayLike
    color: str = COLORS[0]
    style: Style = "line"
    label: str = ""


@dataclass(frozen=True)
class Panel:
    """A pair of axes, or with no marks, a note in their place."""

    marks: Sequence[Mark] = ()
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    note: str = ""
    # The height of a line for reference.
    rule: float | None = None
    log_x: bool = False
    log_y: bool = False
    # Labels for 0, 1, 2 and so on.
    x_names: Sequence[str] = ()
    y_limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Chart:
    """Panels, row after row, with None for a gap. Below them stand a legend or a footnote."""

    panels: Sequence[Panel | None]
    columns: int
    # Of a panel, in inches.
    size: tuple[float, float]
    legend: Sequence[str] = ()
    footnote: str = ""

    @property
    def rows(self) -> int:
        return -(-len(self.panels) // self.columns)

    @property
    def footer(self) -> float:
        return LEGEND_INCHES if self.legend or self.footnote else 0

    @property
    def legend_columns(self) -> int:
        wide = self.columns * self.size[0] > 9 and max(map(len, self.legend)) < 10
        return len(self.legend) if wide else min(4, len(self.legend))

    def plot(self) -> Figure:
        from matplotlib.lines import Line2D

        with figure(self.rows, self.columns, panel=self.size, footer=self.footer, bare=True) as (
            made,
            places,
        ):
            for panel, place in zip(self.panels, places.flat, strict=False):
                if panel is not None:
                    _draw(made.add_subplot(place), panel)
            if self.legend:
                handles = [Line2D([], [], color=c, linewidth=2) for c in COLORS[: len(self.legend)]]
                made.legend(handles, self.legend, loc="lower center", ncols=self.legend_columns)
            if self.footnote:
                made.supxlabel(self.footnote, color=MUTED, size=9)
        return made


def _draw(axes: Axes, panel: Panel) -> None:
    from matplotlib.ticker import LogLocator
    from matplotlib.transforms import ScaledTranslation

    axes.set_title(panel.title)
    if not panel.marks:
        axes.text(0.5, 0.5, panel.note, color=MUTED, ha="center", va="center")
        axes.set(xticks=[], yticks=[])
        return
    axes.locator_params(nbins=4)  # Ticks are most of the cost of a panel.
    for mark in panel.marks:
        if mark.style == "area":
            axes.fill(mark.x, mark.y, color=mark.color, linewidth=0)
        else:
            axes.plot(mark.x, mark.y, color=mark.color, label=mark.label, **_LINES[mark.style])
    if panel.rule is not None:
        axes.axhline(panel.rule, color=MUTED, linewidth=0.6)
    if panel.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    if panel.log_y:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    if panel.log_x or panel.log_y:
        axes.minorticks_off()
    if panel.x_names:
        axes.set_xticks(range(len(panel.x_names)), panel.x_names)
    if panel.y_limits:
        axes.set_ylim(panel.y_limits)
    axes.set_xlabel(panel.x_label)
    axes.set_ylabel(panel.y_label, va="top")
    # Otherwise each is placed by measuring the ticks.
    below = ScaledTranslation(0, -0.27, axes.figure.dpi_scale_trans)
    before = ScaledTranslation(0.04 - MARGINS[0], 0, axes.figure.dpi_scale_trans)
    axes.xaxis.set_label_coords(0.5, 0, axes.transAxes + below)
    axes.yaxis.set_label_coords(0, 0.5, axes.transAxes + before)
    if any(mark.label for mark in panel.marks):
        axes.legend(loc="upper right")
