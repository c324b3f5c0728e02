"""Plots of importance and of Sobol indices. `tables` holds, for each response, a row an input."""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from chordwalk.plots import style
from chordwalk.plots.style import COLORS, INK, MUTED, short

_MOST_INPUTS = 20
_MOST_RESPONSES = 12
_MOST_DOTS = 2000
_INDICES = {"total": "total", "shapley": "Shapley", "first": "first order"}
_BLUES = LinearSegmentedColormap.from_list("blues", ["#f4f9ff", "#005496"])


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    """Sort by Shapley effects if there are any, since they alone can rank dependent inputs."""
    key = next(name for name in ("shapley", "total", "coi") if name in table)
    return table.sort_values(key, ascending=False, kind="stable")


@style.styled()
def ranking(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """Bars of the strongest inputs' indices with their intervals, a panel for each response."""
    first = next(iter(tables.values()))
    labels = {index: label for index, label in _INDICES.items() if index in first} or {"coi": "CoI"}
    colors, height = dict(zip(_INDICES, COLORS, strict=False), coi=COLORS[0]), 0.8 / len(labels)
    count, inputs = min(len(tables), _MOST_RESPONSES), min(len(first), _MOST_INPUTS)
    figure, grid = style.grid(count, 2, 6.5, 1.1 + 0.36 * inputs)
    for axes, (response, table) in zip(grid, tables.items(), strict=False):
        shown = _ranked(table).head(inputs)
        for place, index in enumerate(labels):
            rows = np.arange(len(shown)) + (place + 0.5) * height - 0.4
            axes.barh(rows, shown[index].fillna(0), height, color=colors[index])
            if f"{index}_low" in shown:
                axes.hlines(rows, shown[f"{index}_low"], shown[f"{index}_high"], INK)
        cut = f" (the first {len(shown)} of {len(table):,})" if len(table) > len(shown) else ""
        axes.set_yticks(range(len(shown)), map(short, shown.index))
        axes.set(title=short(response) + cut, xlim=(0, None), ylim=(len(shown) - 0.5, -0.5))
        axes.set_xlabel("share of the variance" + ", with 95% intervals" * ("total" in table))
    style.legend_below(figure, grid[0].containers, labels.values())
    return figure


@style.styled()
def indices_by_step(series: Mapping[str, pd.DataFrame]) -> Figure:
    """The strongest inputs' indices against the step, with their intervals, a row a series.

    Each table has the index (step, input). Constant steps are absent, and leave a gap.
    """
    shown = dict(list(series.items())[:_MOST_RESPONSES])
    means = pd.concat(shown.values()).groupby(level=-1, sort=False).mean()
    inputs = _ranked(means).index[: len(COLORS)]
    kinds = [kind for kind in ("first", "total") if kind in means] or ["coi"]
    figure, grid = style.grid(len(shown) * len(kinds), len(kinds), 4.5, 3.0)
    for axes, ((name, table), kind) in zip(grid, product(shown.items(), kinds), strict=True):
        steps = table.index.get_level_values("step")
        every = np.arange(steps.min(), steps.max() + 1)
        for label, color in zip(inputs, COLORS, strict=False):
            own = table.xs(label, level=-1).reindex(every)
            axes.plot(own[kind], "o-" if len(every) <= 30 else "-", color=color, markersize=3)
            if f"{kind}_low" in own:
                limits = own[f"{kind}_low"], own[f"{kind}_high"]
                axes.fill_between(every, *limits, color=color, alpha=0.2, linewidth=0)
        axes.set(title=f"{short(name)}: {_INDICES.get(kind, 'CoI')}", ylim=(-0.02, 1.02))
        axes.set(xlabel="step", ylabel="share of the variance")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    style.legend_below(figure, grid[0].lines, map(short, inputs))
    return figure


@style.styled()
def _heat_map(values: pd.DataFrame, title: str) -> Figure:
    cells, (rows, columns) = values.to_numpy(dtype=float), values.shape
    top = max(np.nan_to_num(cells).max(), 0.01)
    # Long names need room of their own, at about 0.08 inches a letter.
    left, below = (0.08 * max(len(short(name)) for name in names) for names in values.axes)
    figure, (axes,) = style.grid(1, 1, 2.5 + left + 0.55 * columns, 0.8 + 0.8 * below + 0.4 * rows)
    x_edges, y_edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    axes.pcolormesh(x_edges, y_edges, cells, cmap=_BLUES, vmin=0, vmax=top)
    for row, column in np.argwhere(np.isfinite(cells)):
        color = "white" if cells[row, column] > 0.6 * top else INK
        axes.text(column, row, f"{cells[row, column]:.2f}", color=color, ha="center", va="center")
    style.label_categories(axes, values.columns, 32)
    axes.set_yticks(range(rows), map(short, values.index))
    axes.set(title=title, ylim=(rows - 0.5, -0.5))
    return figure


def _strongest(values: pd.DataFrame) -> pd.Index:
    return values.max().sort_values(ascending=False, kind="stable").index[:_MOST_INPUTS]


def cop_matrix(tables: Mapping[str, pd.DataFrame], cops: Mapping[str, float]) -> Figure:
    """The coefficient of prognosis of each input and of the whole model, a row a response."""
    values = pd.DataFrame({name: table["cop"] for name, table in tables.items()}).T.head(40)
    values = values[_strongest(values)]
    values.insert(values.shape[1], "whole model", values.index.map(cops), allow_duplicates=True)
    return _heat_map(values, "CoP of each input")


def pair_matrix(response: str, pairs: pd.Series) -> Figure:
    """Second-order Sobol indices, from a series indexed by pairs of inputs."""
    values = pairs.unstack().combine_first(pairs.unstack().T)
    strongest = _strongest(values)
    return _heat_map(values.loc[strongest, strongest], f"Second-order shares of {short(response)}")


@style.styled()
def prediction(held_out: Mapping[str, tuple[pd.DataFrame, float]]) -> Figure:
    """Predicted against observed values, from each response's held-out rows and its CoP."""
    figure, grid = style.grid(min(len(held_out), _MOST_RESPONSES), 3, 4.0, 3.6)
    for axes, (response, (rows, cop)) in zip(grid, held_out.items(), strict=False):
        rows = rows.iloc[:: math.ceil(len(rows) / _MOST_DOTS)]
        ends = rows["observed"].min(), rows["observed"].max()
        axes.plot(ends, ends, color=MUTED)
        dots = style.DOTS if len(rows) > 200 else {"markersize": 4}
        axes.plot(rows["observed"], rows["predicted"], "o", **dots)
        title = f"{short(response, 24)}: CoP {cop:.4f}"
        axes.set(title=title, xlabel="held-out value", ylabel="predicted")
    return figure


@style.styled()
def main_effects(
    tables: Mapping[str, pd.DataFrame], effects: Mapping[str, Mapping[str, pd.Series]]
) -> Figure:
    """The mean response at each value of the strongest inputs, in rows of up to four panels."""
    rows = []
    for response, table in list(tables.items())[:_MOST_RESPONSES]:
        names = [name for name in _ranked(table).index if name in effects[response]]
        # A single response may take two rows.
        parts = [names[:4], names[4:8]] if len(tables) == 1 else [names[:4]]
        rows += [(response, part) for part in parts if part]
    columns = max((len(names) for _, names in rows), default=1)
    figure, grid = style.grid(max(1, len(rows) * columns), columns, 2.8, 2.5)
    if not rows:
        style.show_note(grid[0], "no input has an effect")
    first_panels: dict[str, Axes] = {}
    for place, axes in enumerate(grid if rows else ()):
        (response, names), column = rows[place // columns], place % columns
        if column >= len(names):
            axes.remove()
            continue
        # The effects on one response share a scale, so that their sizes can be compared.
        if first_panels.setdefault(response, axes) is not axes:
            axes.sharey(first_panels[response])
        curve = effects[response][names[column]]
        if curve.index.dtype == object:
            axes.plot(curve.to_numpy()[:12], "o", markersize=5)
            style.label_categories(axes, curve.index[:12])
        else:
            axes.plot(curve, "o-" if len(curve) <= 12 else "-", markersize=3)
        axes.set_xlabel(short(names[column], 24))
        axes.set_ylabel("" if column else f"mean of {short(response, 16)}")
    return figure
