"""Charts as Matplotlib figures. Importing this loads Matplotlib."""

import io
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator
from matplotlib.transforms import ScaledTranslation

from chordwalk.charts.chart import AXIS, INK, MUTED, SLANT, TICKS, Chart, Mark, Panel, Style

# Matplotlib's own font has no Chinese, Japanese or Korean, so whichever of these exist fill in.
_EAST_ASIAN = {
    *("Noto Sans CJK JP", "WenQuanYi Zen Hei", "Arial Unicode MS", "Hiragino Sans"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
}
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": AXIS,
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.use_mathtext": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    # A title is otherwise placed by measuring both axes. This pad clears a scale such as 1e-9.
    "axes.titlepad": 13,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.family": ["DejaVu Sans", *sorted(_EAST_ASIAN & set(fontManager.get_font_names()))],
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "text.parse_math": False,
    "text.usetex": False,
    "xtick.color": TICKS,
    "ytick.color": TICKS,
}
_FILLS: dict[Style, dict[str, Any]] = {
    "area": {"linewidth": 0},
    "shade": {"linewidth": 0, "alpha": 0.4},
}
_LINES: dict[Style, dict[str, Any]] = {
    "line": {},
    "trace": {"linewidth": 0.5, "alpha": 0.7},
    "dotted": {"linestyle": ":"},
    "dashed": {"linestyle": "--"},
    "marked": {"marker": "o", "markersize": 3},
    "dots": {"linestyle": "", "marker": "o", "markersize": 2, "markeredgewidth": 0, "alpha": 0.5},
    "points": {"linestyle": "", "marker": "o", "markersize": 5},
}


class _NotebookFigure(Figure):
    """A figure that shows in a notebook. pyplot never hears of it, so it needs no closing."""

    def _repr_png_(self) -> bytes:
        return as_png(self, 110)


def as_png(figure: Figure, dpi: int) -> bytes:
    figure.savefig(image := io.BytesIO(), format="png", dpi=dpi, metadata={"Software": None})
    return image.getvalue()


def as_figure(chart: Chart) -> Figure:
    """Margins are fixed, since fitting them to the labels would take most of the time."""
    (across, down), (left, right, below, above) = chart.inner, chart.margins
    width, height = chart.columns * chart.cell[0], chart.rows * chart.cell[1] + chart.footer
    with matplotlib.rc_context(_STYLE):
        made = _NotebookFigure(figsize=(width, height))
        made.subplots_adjust(
            left=left / width,
            right=1 - right / width,
            bottom=(chart.footer + below) / height,
            top=1 - above / height,
            wspace=(left + right) / across,
            hspace=(below + above) / down,
        )
        for place, panel in enumerate(chart.panels, 1):
            if panel is not None:
                _draw(made.add_subplot(chart.rows, chart.columns, place), panel, chart)
        if chart.legend:
            keys, labels = map(_key, chart.legend), [mark.label for mark in chart.legend]
            made.legend(list(keys), labels, loc="lower center", ncols=chart.legend_columns)
        if chart.footnote:
            made.supxlabel(chart.footnote, color=MUTED, size=9)
    return made


def _key(mark: Mark) -> Any:
    if mark.style in _FILLS:
        return Patch(color=mark.color, **_FILLS[mark.style])
    return Line2D([], [], color=mark.color, **_LINES[mark.style])


def _draw(axes: Axes, panel: Panel, chart: Chart) -> None:
    axes.set_title(panel.title)
    if not panel.marks:
        axes.text(0.5, 0.5, panel.note, color=MUTED, ha="center", va="center")
        axes.set(xticks=[], yticks=[])
        return
    axes.locator_params(nbins=4)  # Ticks are most of the cost of a panel.
    for mark in panel.marks:
        if mark.style in _FILLS:
            axes.fill(mark.x, mark.y, color=mark.color, **_FILLS[mark.style])
        else:
            axes.plot(mark.x, mark.y, color=mark.color, label=mark.label, **_LINES[mark.style])
    for x, y, text, color in panel.texts:
        axes.text(x, y, text, color=color, ha="center", va="center")
    if panel.rule is not None:
        axes.axhline(panel.rule, color=MUTED, linewidth=0.8)
    if panel.upright is not None:
        axes.axvline(panel.upright, color=INK, linewidth=0.8)
    _scale(axes, panel, drop := chart.drop(panel))
    axes.set_xlabel(panel.x_label)
    axes.set_ylabel(panel.y_label, va="top")
    # Otherwise each is placed by measuring the ticks.
    below = ScaledTranslation(0, -0.27 - drop, axes.figure.dpi_scale_trans)
    before = ScaledTranslation(0.04 - chart.margins.left, 0, axes.figure.dpi_scale_trans)
    axes.xaxis.set_label_coords(0.5, 0, axes.transAxes + below)
    axes.yaxis.set_label_coords(0, 0.5, axes.transAxes + before)
    if any(mark.label for mark in panel.marks):
        axes.legend(loc="upper right")


def _scale(axes: Axes, panel: Panel, drop: float) -> None:
    logs = (panel.log_x, axes.set_xscale, axes.xaxis), (panel.log_y, axes.set_yscale, axes.yaxis)
    for log, set_scale, axis in logs:
        if log:
            set_scale("log")
            low, high = axis.get_data_interval()
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
            axis.set_major_formatter("{x:,g}")
            axes.minorticks_off()
    # Names are given to labels that exist now, while the style holds: later ones parse mathtext.
    if panel.x_names:
        slant: dict[str, Any] = {"rotation": SLANT, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(len(panel.x_names)), panel.x_names, **(slant if drop else {}))
    if panel.y_names:
        axes.set_yticks(range(len(panel.y_names)), panel.y_names)
    if panel.x_span:
        axes.set_xlim(panel.x_span)
    if panel.y_span:
        axes.set_ylim(panel.y_span)
