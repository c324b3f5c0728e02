"""The figures of a rare event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from chordwalk.display import ALERT, COLORS, MUTED, figure, format_value
from chordwalk.rare.contrast import Contrast

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from chordwalk.rare.estimate import RareEvent

_INPUTS, _STATES, _LETTERS = 6, 12, 24


def plot_levels(rare: RareEvent) -> Figure:
    with figure(footer=0) as (made, ((axes,),)):
        levels = rare.levels[np.isfinite(rare.levels.index)]
        axes.plot(levels.index, levels["probability"], "o-", markersize=3, label="levels")
        axes.axvline(rare.threshold, color=MUTED, linestyle=":", label="threshold")
        if rare.reached:
            errors = [[rare.probability - rare.low], [rare.high - rare.probability]]
            style = {"fmt": "o", "capsize": 4, "color": ALERT, "label": "estimate, 95% interval"}
            axes.errorbar(rare.threshold, rare.probability, errors, **style)
        else:
            axes.plot(rare.threshold, rare.high, "v", color=ALERT, label="upper bound")
        side = "at least" if rare.side == "above" else "at most"
        axes.set(yscale="log", xlabel="score", title=f"Probability of a score {side} this")
        # Minor ticks take longer to draw than all the rest, and help only within a few decades.
        if rare.high < 0.01:
            axes.minorticks_off()
        axes.grid(axis="y")
        axes.legend(loc="lower right" if rare.side == "below" else "lower left")
    return made


def _labels(contrast: Contrast) -> tuple[dict[int, str], bool]:
    """The commonest states by their numbers, and whether their names fit side by side."""
    if contrast.state is None:
        return {}, True
    states = np.sort(np.argsort(-contrast.shares.max(axis=0))[:_STATES]).tolist()
    labels = {state: format_value(contrast.bins[state])[-_LETTERS:] for state in states}
    return labels, sum(map(len, labels.values())) <= _LETTERS


def plot_inputs(contrasts: Sequence[Contrast], label: str) -> Figure:
    shown = contrasts[:_INPUTS]
    columns = min(3, len(shown))
    short = all(_labels(each)[1] for each in shown)
    rows, footer = -(-len(shown) // columns), 0.25 if short else None
    with figure(rows, columns, panel=(3.2, 2.4), footer=footer) as (made, grid):
        for axes, contrast in zip(grid.flat, shown, strict=False):
            sides = zip(contrast.shares, ("overall", label), (COLORS[0], ALERT), strict=True)
            if contrast.state is None:
                for shares, name, color in sides:
                    axes.stairs(
                        shares, contrast.bins, fill=True, alpha=0.55, color=color, label=name
                    )
            else:
                labels, fit = _labels(contrast)
                states = list(labels)
                places = np.arange(len(states))
                for shift, (shares, name, color) in zip((-0.2, 0.2), sides, strict=True):
                    axes.bar(places + shift, shares[states], 0.4, color=color, label=name)
                slant = {} if fit else {"rotation": 35, "ha": "right"}
                axes.set_xticks(places, list(labels.values()), **slant)
            axes.locator_params(axis="y", nbins=4)
            axes.set_title(contrast.name)
        for axes in grid.flat[len(shown) :]:
            axes.remove()
        for axes in grid[:, 0]:
            axes.set_ylabel("share")
        place: Any = "lower center" if short else "outside lower center"
        made.legend(*grid[0, 0].get_legend_handles_labels(), loc=place, ncols=2)
    return made
