"""Figures of importance and of Sobol indices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from chordwalk.display import COLORS, MUTED, figure

IMPORTANCE_PLOTS = ("bars", "matrix", "prediction", "effects")

_MOST_BARS = 20
_MOST_PANELS = 12
_MOST_POINTS = 2000
_BARS = {"total": "total", "shapley": "Shapley", "first": "first order"}


def _short(label: object) -> str:
    text = str(label)
    return text if len(text) <= 32 else f"{text[:15]}…{text[-15:]}"


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    """Shapley effects come first, since they alone rank dependent inputs."""
    key = next(name for name in ("shapley", "total", "coi") if name in table)
    return table.sort_values(key, ascending=False, kind="stable")


def _grid(count: int, across: int) -> tuple[int, int]:
    count = min(count, _MOST_PANELS)
    return -(-count // across), min(count, across)


def _panels(axes: Any, items: Mapping[str, Any]) -> list[tuple[Any, str, Any]]:
    for spare in axes.flat[len(items) :]:
        spare.set_visible(False)
    return [(panel, *item) for panel, item in zip(axes.flat, items.items(), strict=False)]


def bars(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """The indices of the strongest inputs with their intervals, a panel a response."""
    rows = min(_MOST_BARS, len(next(iter(tables.values()))))
    with figure(*_grid(len(tables), 2), panel=(6.0, 1.5 + 0.36 * rows)) as (made, axes):
        for panel, response, table in _panels(axes, tables):
            shown = _ranked(table).head(rows)
            kinds = {kind: label for kind, label in _BARS.items() if kind in table} or {
                "coi": "CoI"
            }
            height = 0.8 / len(kinds)
            for number, (kind, label) in enumerate(kinds.items()):
                places = np.arange(rows) + (number + 0.5) * height - 0.4
                color = COLORS[list(_BARS).index(kind) if kind in _BARS else 0]
                panel.barh(places, shown[kind], height, color=color, label=label)
                if f"{kind}_low" in shown:
                    limits = shown[f"{kind}_low"], shown[f"{kind}_high"]
                    panel.hlines(places, *limits, color="black", linewidth=1)
            panel.set_yticks(range(rows), map(_short, shown.index))
            panel.set(ylim=(rows - 0.5, -0.5), xlim=(0, None))
            panel.grid(False, axis="y")
            cut = f" (the first {rows} of {len(table):,})" if len(table) > rows else ""
            panel.set_title(_short(response) + cut)
            panel.set_xlabel("share of the variance" + ", with 95% intervals" * ("total" in table))
        made.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return made


def heat_map(values: pd.DataFrame, title: str) -> Figure:
    rows, columns = values.shape
    with figure(panel=(3 + 0.55 * columns, 1.8 + 0.4 * rows)) as (made, axes):
        panel, cells = axes[0, 0], values.to_numpy(dtype=float)
        top = max(np.nan_to_num(cells).max(), 0.01)
        panel.imshow(cells, cmap="Blues", vmin=0, vmax=top, aspect="auto")
        for (row, column), value in np.ndenumerate(cells):
            if np.isfinite(value):
                color = "white" if value > 0.6 * top else "black"
                panel.text(column, row, f"{value:.2f}", ha="center", va="center", color=color)
        panel.set_xticks(range(columns), map(_short, values.columns), rotation=40, ha="right")
        panel.set_yticks(range(rows), map(_short, values.index))
        panel.set_title(title)
        panel.grid(False)
    return made


def cop_matrix(tables: Mapping[str, pd.DataFrame], cops: Mapping[str, float]) -> Figure:
    values = pd.DataFrame({name: table["cop"] for name, table in tables.items()}).T.head(40)
    strongest = values.max().sort_values(ascending=False, kind="stable").index[:_MOST_BARS]
    whole = pd.Series(cops, name="whole model")[values.index]
    return heat_map(pd.concat([values[strongest], whole], axis=1), "CoP of each input")


def pair_matrix(response: str, pairs: pd.Series) -> Figure:
    values = pairs.unstack().combine_first(pairs.unstack().T)
    strongest = values.max().sort_values(ascending=False, kind="stable").index[:_MOST_BARS]
    title = f"Second-order shares of {_short(response)}"
    return heat_map(values.loc[strongest, strongest], title)


def prediction(held_out: Mapping[str, tuple[pd.DataFrame, float]]) -> Figure:
    with figure(*_grid(len(held_out), 3), panel=(4.0, 3.8)) as (made, axes):
        for panel, response, (rows, cop) in _panels(axes, held_out):
            rows = rows.iloc[:: -(-len(rows) // _MOST_POINTS)]
            panel.scatter(rows["observed"], rows["predicted"], s=9, alpha=0.5, linewidths=0)
            middle = rows["observed"].mean()
            panel.axline((middle, middle), slope=1, color=MUTED, linewidth=1)
            title = f"{_short(response)}: CoP {cop:.4f}"
            panel.set(title=title, xlabel="held-out value", ylabel="predicted")
    return made


def main_effects(
    tables: Mapping[str, pd.DataFrame], effects: Mapping[str, Mapping[str, pd.Series]]
) -> Figure:
    """The mean response at each value of the strongest inputs, a row of panels a response."""
    across = 4
    each = 2 * across if len(tables) == 1 else across
    chosen = {
        response: [name for name in _ranked(table).index if name in effects[response]][:each]
        for response, table in list(tables.items())[:_MOST_PANELS]
    }
    lines = [
        (response, names[start : start + across])
        for response, names in chosen.items()
        for start in range(0, len(names), across)
    ] or [("", [])]
    width = max(1, *(len(names) for _, names in lines))
    sharey = True if len(tables) == 1 else "row"
    with figure(len(lines), width, panel=(2.8, 2.6), sharey=sharey) as (made, axes):
        for row, (response, names) in zip(axes, lines, strict=True):
            row[0].set_ylabel(f"mean of {_short(response)}")
            for panel, name, curve in _panels(row, {n: effects[response][n] for n in names}):
                if curve.index.dtype == object:
                    curve = curve.iloc[:_MOST_BARS]
                    panel.plot(curve.to_numpy(), "o")
                    panel.set_xticks(range(len(curve)), map(_short, curve.index))
                    panel.set_xlim(-0.5, len(curve) - 0.5)
                    crowded = sum(len(str(state)) + 1 for state in curve.index) > 24
                    panel.tick_params(axis="x", labelrotation=90 * crowded)
                else:
                    panel.plot(curve.index, curve.to_numpy(), "o-" if len(curve) <= 12 else "-")
                panel.set_xlabel(_short(name))
    return made
