"""What a plot shows, apart from how it is drawn.

`plot` draws a chart with Matplotlib. A page draws it as SVG, in a fiftieth of the time.
"""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from chordwalk.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Style = Literal["line", "trace", "dotted", "dashed", "marked", "dots", "points", "area", "shade"]

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6d31", "#555555")
INK, MUTED, ALERT = "#111111", "#6b7280", "#d55e00"
AXIS, TICKS = "#9ca3af", "#4b5563"
# In inches.
LETTER = 0.078
_LEGEND = 0.45
# In degrees, for names that do not fit side by side.
SLANT = 50


class Margins(NamedTuple):
    """The inches around a pair of axes. These leave room for numbers, labels and a title."""

    left: float = 0.8
    right: float = 0.15
    below: float = 0.48
    above: float = 0.38


@dataclass(frozen=True)
class Mark:
    """A series of points. A line is broken where they are not finite."""

    x: ArrayLike = ()
    y: ArrayLike = ()
    color: str = COLORS[0]
    style: Style = "line"
    label: str = ""


class Text(NamedTuple):
    x: float
    y: float
    text: str
    color: str


@dataclass(frozen=True)
class Panel:
    """A pair of axes, or with no marks, a note in their place."""

    marks: Sequence[Mark] = ()
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    note: str = ""
    texts: Sequence[Text] = ()
    # Where a level line and an upright one stand, for reference.
    rule: float | None = None
    upright: float | None = None
    log_x: bool = False
    log_y: bool = False
    # Labels for 0, 1, 2 and so on, from the left and from the top.
    x_names: Sequence[str] = ()
    y_names: Sequence[str] = ()
    x_limits: tuple[float, float] | None = None
    y_limits: tuple[float, float] | None = None

    @property
    def x_span(self) -> tuple[float, float] | None:
        return (-0.5, len(self.x_names) - 0.5) if self.x_names else self.x_limits

    @property
    def y_span(self) -> tuple[float, float] | None:
        return (len(self.y_names) - 0.5, -0.5) if self.y_names else self.y_limits


@dataclass(frozen=True)
class Chart:
    """Panels, row after row, with None for a gap. Below them stand a legend or a footnote."""

    panels: Sequence[Panel | None]
    columns: int
    # Of a panel, in inches. Long names add to it.
    size: tuple[float, float]
    legend: Sequence[Mark] = ()
    footnote: str = ""

    @property
    def rows(self) -> int:
        return -(-len(self.panels) // self.columns)

    @property
    def footer(self) -> float:
        return _LEGEND if self.legend or self.footnote else 0

    @property
    def inner(self) -> tuple[float, float]:
        """The inches within a panel's axes."""
        left, right, below, above = Margins()
        return self.size[0] - left - right, self.size[1] - below - above

    def drop(self, panel: Panel) -> float:
        """The further inches that a panel's names need below it. If any, they are slanted."""
        longest = inches(panel.x_names)
        crowded = (longest + LETTER / 2) * len(panel.x_names) > self.inner[0]
        return longest * float(np.sin(np.radians(SLANT))) if crowded else 0

    @functools.cached_property
    def margins(self) -> Margins:
        panels, usual = [panel for panel in self.panels if panel], Margins()
        reach = max(max(inches(p.y_names) + 0.2, 0.8 * self.drop(p)) for p in panels)
        below = usual.below + max(map(self.drop, panels))
        return usual._replace(left=max(usual.left, reach), below=below)

    @property
    def cell(self) -> tuple[float, float]:
        """The inches of a panel with its margins."""
        (across, down), (left, right, below, above) = self.inner, self.margins
        return left + across + right, below + down + above

    @property
    def legend_columns(self) -> int:
        fitting = int(self.columns * self.cell[0] / self.legend_pitch)
        return min(len(self.legend), max(fitting, -(-len(self.legend) // 2)))

    @property
    def legend_pitch(self) -> float:
        return 0.5 + inches([mark.label for mark in self.legend])

    def plot(self) -> Figure:
        from chordwalk.charts.figures import as_figure

        return as_figure(self)


def inches(texts: Sequence[str]) -> float:
    """About how wide the widest is. East Asian letters are twice as wide as others."""
    widths = (sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text) for text in texts)
    return LETTER * max(widths, default=0)


def short(label: object, letters: int = 32) -> str:
    text = str(label)
    return text if len(text) <= letters else f"{text[: letters // 2]}…{text[1 - letters // 2 :]}"


def bars(middles: Any, widths: Any, lengths: Any) -> tuple[Floats, Floats]:
    """The outline of bars that stand on 0, as places and lengths. One of NaN has no length."""
    places = np.asarray(middles)[..., None] + np.multiply.outer(widths, [-0.5, -0.5, 0.5, 0.5])
    reaches = np.multiply.outer(np.nan_to_num(lengths), [0, 1, 1, 0])
    return places.reshape(*places.shape[:-2], -1), reaches.reshape(*reaches.shape[:-2], -1)


def steps(edges: Any, heights: Any) -> tuple[Floats, Floats]:
    """The outline of a histogram, or of one for each row of `heights`."""
    doubled = np.repeat(heights, 2, axis=-1)
    return np.repeat(edges, 2), np.insert(doubled, [0, doubled.shape[-1]], 0, axis=-1)


def intervals(places: Any, lows: Any, highs: Any) -> tuple[Floats, Floats]:
    """A broken line of one stretch at each place, as places and ends."""
    ends = np.column_stack([lows, highs, np.full(len(places), np.nan)])
    return np.repeat(places, 3), ends.ravel()


def padded(values: Any) -> tuple[float, float]:
    """Limits that hold the values, with some room."""
    low, high = float(np.min(values)), float(np.max(values))
    room = max((high - low) / 20, 1e-12 * abs(low)) or 0.5
    return low - room, high + room
