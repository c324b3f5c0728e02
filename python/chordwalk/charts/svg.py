"""Charts as SVG, for which a page need not load Matplotlib."""

import html
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from chordwalk.arrays import Floats
from chordwalk.charts.chart import AXIS, INK, MUTED, SLANT, TICKS, Chart, Mark, Panel, Style
from chordwalk.display import printable

# Coordinates are whole numbers of this unit, which is a quarter of a point.
_AN_INCH = 288
_LETTER, _LINE, _TICK = 20, 50, 14
_FILLED, _UNJOINED = ("area", "shade"), ("dots", "points")
_STROKES: dict[Style, str] = {
    "line": 'stroke-width="5"',
    "trace": 'stroke-width="2" opacity=".7"',
    "dotted": 'stroke-width="5" stroke-dasharray="1 12"',
    "dashed": 'stroke-width="5" stroke-dasharray="18 14"',
    "marked": 'stroke-width="5"',
    "dots": 'stroke-width="8" opacity=".5"',
    "points": 'stroke-width="22"',
    "area": 'stroke-width="0"',
    "shade": 'stroke-width="0" opacity=".4"',
}


class _Scale(NamedTuple):
    """From values to coordinates. `low` and `high` are logarithms, or else halves, whose
    difference cannot overflow."""

    low: float
    high: float
    log: bool
    start: float
    end: float

    @classmethod
    def over(cls, series: Sequence[Any], span: Any, log: bool, start: float, end: float) -> Self:
        """Across the span, or if there is none, across the series with some room."""
        if span and span[0] > span[1]:
            start, end = end, start
        known = [each for each in series if each is not None]
        values, pad = _plain(span or np.concatenate(known, axis=None), log), 0 if span else 0.045
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0, 0)
        room = pad * (high - low) if high - low > 1e-300 else max(abs(low) / 20, 0.05)
        return cls(low - room, high + room, log, start, end)

    def __call__(self, values: Any) -> Floats:
        shares = (_plain(values, self.log) - self.low) / (self.high - self.low)
        return self.start + (self.end - self.start) * shares

    def ticks(self) -> list[tuple[float, str]]:
        """Up to six round values, with their labels."""
        if self.log and 1 < self.high - self.low < 250:
            powers = 10.0 ** np.arange(max(math.floor(self.low), -320), min(self.high, 307))
            values = np.outer(powers, [1, 2, 5] if self.high - self.low < 2 else [1]).ravel()
            values = values[(self.low <= np.log10(values)) & (np.log10(values) <= self.high)]
            return [(value, f"{value:,.6g}") for value in values[:: len(values) // 7 + 1]]
        halves = 10.0 ** np.clip(self[:2], -300, 300) / 2 if self.log else self[:2]
        low, high = float(halves[0]), float(halves[1])
        power = 10.0 ** math.floor(math.log10(high / 2 - low / 2))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= (high - low) / 2.5)
        digits = max(6, math.ceil(math.log10(max(-low, high) / step)) + 2)
        counts = range(math.ceil(low / step * 2), math.floor(high / step * 2) + 1)
        return [(count * step, f"{count * step:,.{digits}g}") for count in counts]


def _plain(values: Any, log: bool) -> Floats:
    with np.errstate(all="ignore"):
        return np.log10(values) if log else np.divide(values, 2)


def as_svg(chart: Chart) -> bytes:
    across, down = (_AN_INCH * side for side in chart.cell)
    width, bottom = chart.columns * across, chart.rows * down
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" '
        f'width="{width / 3:.0f}" '
        f'viewBox="0 0 {width:.0f} {bottom + _AN_INCH * chart.footer:.0f}" font-size="36" '
        'font-family="system-ui, sans-serif" stroke-linecap="round" stroke-linejoin="round">'
    ]
    for place, panel in enumerate(chart.panels):
        if panel is not None:
            row, column = divmod(place, chart.columns)
            parts += _panel(chart, panel, column * across, row * down)
    for place, mark in enumerate(chart.legend):
        row, column = divmod(place, chart.legend_columns)
        left = width / 2 + (column - chart.legend_columns / 2) * chart.legend_pitch * _AN_INCH
        parts += _key(mark, left, bottom + (row + 1) * _LINE)
    parts += [_text(chart.footnote, width / 2, bottom + _LINE, color=MUTED), "</svg>"]
    return "".join(parts).encode()


def _panel(chart: Chart, panel: Panel, left: float, top: float) -> Iterator[str]:
    edge, left, top = (
        left,
        left + _AN_INCH * chart.margins.left,
        top + _AN_INCH * chart.margins.above,
    )
    right, bottom = left + _AN_INCH * chart.inner[0], top + _AN_INCH * chart.inner[1]
    yield _text(panel.title, left, top - _LINE, "start", more='font-size="40"')
    yield f'<path d="M{left:.0f} {top:.0f}V{bottom:.0f}H{right:.0f}" {_pen(AXIS, 3)}/>'
    if not panel.marks:
        for row, line in enumerate(panel.note.splitlines()):
            yield _text(line, (left + right) / 2, (top + bottom) / 2 + row * _LINE, color=MUTED)
        return

    xs, ys = ([getattr(mark, axis) for mark in panel.marks] for axis in "xy")
    x = _Scale.over([*xs, panel.upright], panel.x_span, panel.log_x, left, right)
    y = _Scale.over([*ys, panel.rule], panel.y_span, panel.log_y, bottom, top)
    drop = _AN_INCH * chart.drop(panel)
    yield from _ticks_below(x, panel.x_names, bottom, slanted=drop > 0)
    yield from _ticks_before(y, panel.y_names, left, left - edge - _LINE * bool(panel.y_label))
    yield _text(panel.x_label, (left + right) / 2, bottom + drop + 2.2 * _LINE)
    yield _text(panel.y_label, -(top + bottom) / 2, edge + 40, more='transform="rotate(-90)"')

    # A nested picture clips what is in it.
    box = f"{left:.0f}", f"{top:.0f}", f"{right - left:.0f}", f"{bottom - top:.0f}"
    yield '<svg x="{}" y="{}" width="{}" height="{}" viewBox="{}">'.format(*box, " ".join(box))
    for mark in panel.marks:
        yield _path(x(mark.x), y(mark.y), mark)
    if panel.rule is not None:
        yield f'<path d="M{left:.0f} {y(panel.rule):.0f}H{right:.0f}" {_pen(MUTED, 3)}/>'
    if panel.upright is not None:
        yield f'<path d="M{x(panel.upright):.0f} {top:.0f}V{bottom:.0f}" {_pen(INK, 3)}/>'
    for each in panel.texts:
        yield _text(each.text, float(x(each.x)), y(each.y) + 12, color=each.color)
    yield "</svg>"
    labelled = [mark for mark in panel.marks if mark.label]
    for row, mark in enumerate(labelled):
        widest = max(len(each.label) for each in labelled)
        yield from _key(mark, right - 100 - _LETTER * widest, top + (row + 0.7) * _LINE)


def _ticks_below(x: _Scale, names: Sequence[str], bottom: float, slanted: bool) -> Iterator[str]:
    taken = -math.inf
    for value, label in list(enumerate(names)) or x.ticks():
        at, reach = float(x(value)), _LETTER * (len(label) + 1) / 2
        yield f'<path d="M{at:.0f} {bottom:.0f}v{_TICK}" {_pen(TICKS, 3)}/>'
        if slanted:
            turn = f'transform="translate({at + 12:.0f} {bottom + 36:.0f}) rotate(-{SLANT})"'
            yield _text(label, 0, 0, "end", TICKS, turn)
        elif names or at - reach > taken:
            taken = at + reach
            yield _text(label, at, bottom + _LINE + 5, color=TICKS)


def _ticks_before(y: _Scale, names: Sequence[str], left: float, room: float) -> Iterator[str]:
    labels = list(enumerate(names)) or y.ticks()
    longest = max((len(label) for _, label in labels), default=0) or 1
    size = f'font-size="{min(36, 36 * (room - 30) / _LETTER / longest):.0f}"'
    for value, label in labels:
        yield f'<path d="M{left:.0f} {y(value):.0f}h-{_TICK}" {_pen(TICKS, 3)}/>'
        yield _text(label, left - 24, y(value) + 12, "end", TICKS, size)


def _path(xs: Floats, ys: Floats, mark: Mark) -> str:
    drawn = np.isfinite(xs + ys)
    points = np.column_stack([xs, ys])[drawn].clip(-1e6, 1e6).round().astype(int)
    numbers = tuple(points.ravel().tolist())
    dots = "M%d %dh0" * len(points) % numbers if mark.style in (*_UNJOINED, "marked") else ""
    joined = np.append(False, drawn[:-1])[drawn].tolist()
    line = "".join(" %d %d" if each else "M%d %d" for each in joined) % numbers
    paint = f'fill="{mark.color if mark.style in _FILLED else "none"}" stroke="{mark.color}"'
    path = f'<path d="{dots if mark.style in _UNJOINED else line}" {paint} {_STROKES[mark.style]}/>'
    return path + (f'<path d="{dots}" {_pen(mark.color, 14)}/>' if mark.style == "marked" else "")


def _key(mark: Mark, left: float, baseline: float) -> list[str]:
    xs, ys = ([0, 70, 70, 0], [0, 0, 26, 26]) if mark.style in _FILLED else ([0, 70], [12, 12])
    xs = [50, 50] if mark.style in _UNJOINED else xs
    sample = _path(left + np.array(xs, float), baseline - np.array(ys, float), mark)
    return [sample, _text(mark.label, left + 90, baseline, "start")]


def _pen(color: str, width: int) -> str:
    return f'fill="none" stroke="{color}" stroke-width="{width}"'


def _text(
    text: str, x: float, y: Any, anchor: str = "middle", color: str = INK, more: str = ""
) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return text and f'<text {place} fill="{color}" {more}>{html.escape(printable(text))}</text>'
