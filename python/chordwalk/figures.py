"""The house style. Importing this loads Matplotlib, so go through `display.figure`."""

import io
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

from chordwalk.display import COLORS, MARGINS

# Matplotlib's own font has no Chinese, Japanese or Korean, so whichever of these exist fill in.
_EAST_ASIAN = {
    *("Noto Sans CJK JP", "WenQuanYi Zen Hei", "Arial Unicode MS", "Hiragino Sans"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
}

STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#9ca3af",
    "axes.formatter.use_mathtext": False,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.family": ["DejaVu Sans", *sorted(_EAST_ASIAN & set(fontManager.get_font_names()))],
    "font.size": 9,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "text.parse_math": False,
    "text.usetex": False,
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
}
# A title is otherwise placed by measuring both axes. This pad clears a scale such as 1e-9.
FIXED_STYLE: dict[Any, Any] = STYLE | {
    "axes.titlepad": 13,
    "axes.titley": 1.0,
    "axes.formatter.limits": (-3, 5),
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
_LEFT, _RIGHT, _BELOW, _ABOVE = MARGINS


def fixed_margins(
    size: tuple[float, float], panel: tuple[float, float], footer: float
) -> dict[str, float]:
    """The arguments of `subplots_adjust` that leave room for numbers, labels and a title."""
    across, down = _LEFT + _RIGHT, _BELOW + _ABOVE
    return {
        "left": _LEFT / size[0],
        "right": 1 - _RIGHT / size[0],
        "bottom": (footer + _BELOW) / size[1],
        "top": 1 - _ABOVE / size[1],
        "wspace": across / (panel[0] - across),
        "hspace": down / (panel[1] - down),
    }


class HouseFigure(Figure):
    """A figure that shows in a notebook without pyplot."""

    def keep_labels_literal(self) -> None:
        """Make every tick label now, while the style holds: later ones would parse mathtext."""
        for axes in self.axes:
            for axis in (axes.xaxis, axes.yaxis):
                # A log axis writes its own labels in mathtext, which would show as source.
                if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                    axis.set_major_formatter("{x:,g}")
                    axis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
                axis.get_major_ticks()

    def _repr_png_(self) -> bytes:
        return as_png(self, 110)


def as_png(figure: Figure, dpi: int) -> bytes:
    options: dict[str, Any] = {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}}
    # Left to itself, savefig would draw the whole figure once more, only to lay it out.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(image := io.BytesIO(), format="png", dpi=dpi, **options)
    figure.set_layout_engine(engine)
    return image.getvalue()
