"""Charts of importance and of Sobol indices."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from chordwalk.charts.chart import (
    COLORS,
    INK,
    MUTED,
    Chart,
    Mark,
    Panel,
    Text,
    bars,
    intervals,
    padded,
    short,
)

IMPORTANCE_PLOTS = ("bars", "matrix", "prediction", "effects")

_MOST_BARS = 20
_MOST_PANELS = 12
_MOST_POINTS = 2000
_BARS = {"total": "total", "shapley": "Shapley", "first": "first order"}
_PALEST, _DEEPEST = np.array([244, 249, 255]), np.array([0, 84, 150])


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    """Shapley effects come first, since they alone rank dependent inputs."""
    key = next(name for name in ("shapley", "total", "coi") if name in table)
    return table.sort_values(key, ascending=False, kind="stable")


def ranking(tables: Mapping[str, pd.DataFrame]) -> Chart:
    """The indices of the strongest inputs with their intervals, a panel a response."""
    first = next(iter(tables.values()))
    keys = {
        kind: Mark(color=color, style="area", label=label)
        for (kind, label), color in zip(_BARS.items(), COLORS, strict=False)
        if kind in first
    } or {"coi": Mark(style="area", label="CoI")}
    panels = [_ranking(*each, keys) for each in list(tables.items())[:_MOST_PANELS]]
    size = 6.0, 1.0 + 0.36 * min(_MOST_BARS, len(first))
    return Chart(panels, min(2, len(panels)), size, list(keys.values()))


def _ranking(response: str, table: pd.DataFrame, keys: Mapping[str, Mark]) -> Panel:
    shown, height, marks = _ranked(table).head(_MOST_BARS), 0.8 / len(keys), []
    for number, (kind, key) in enumerate(keys.items()):
        places = np.arange(len(shown)) + (number + 0.5) * height - 0.4
        y, x = bars(places, height, shown[kind].to_numpy())
        marks.append(Mark(x, y, key.color, "area"))
        if f"{kind}_low" in shown:
            y, x = intervals(places, shown[f"{kind}_low"], shown[f"{kind}_high"])
            marks.append(Mark(x, y, INK))
    cut = f" (the first {len(shown)} of {len(table):,})" if len(table) > len(shown) else ""
    return Panel(
        marks,
        "share of the variance" + ", with 95% intervals" * ("total" in table),
        title=short(response) + cut,
        y_names=list(map(short, shown.index)),
        x_limits=(0, 1.05 * np.nanmax(np.concatenate([mark.x for mark in marks])) or 1),
    )


def _heat_map(values: pd.DataFrame, title: str) -> Chart:
    cells, marks, texts = values.to_numpy(dtype=float), [], []
    top = max(np.nan_to_num(cells).max(), 0.01)
    corners = np.array([[-0.5, 0.5, 0.5, -0.5], [-0.5, -0.5, 0.5, 0.5]])
    for (row, column), value in np.ndenumerate(cells):
        if np.isfinite(value):
            depth = max(value / top, 0)
            color = "#" + bytes((_PALEST + depth * (_DEEPEST - _PALEST)).astype(np.uint8)).hex()
            marks.append(Mark(column + corners[0], row + corners[1], color, "area"))
            texts.append(Text(column, row, f"{value:.2f}", "#ffffff" if depth > 0.6 else INK))
    x_names, y_names = (list(map(short, names)) for names in (values.columns, values.index))
    panel = Panel(marks, title=title, texts=texts, x_names=x_names, y_names=y_names)
    return Chart([panel], 1, (3 + 0.55 * len(x_names), 1.2 + 0.4 * len(y_names)))


def _strongest(values: pd.DataFrame) -> pd.Index:
    return values.max().sort_values(ascending=False, kind="stable").index[:_MOST_BARS]


def cop_matrix(tables: Mapping[str, pd.DataFrame], cops: Mapping[str, float]) -> Chart:
    values = pd.DataFrame({name: table["cop"] for name, table in tables.items()}).T.head(40)
    whole = pd.Series(cops, name="whole model")[values.index]
    return _heat_map(pd.concat([values[_strongest(values)], whole], axis=1), "CoP of each input")


def pair_matrix(response: str, pairs: pd.Series) -> Chart:
    values = pairs.unstack().combine_first(pairs.unstack().T)
    strongest = _strongest(values)
    return _heat_map(values.loc[strongest, strongest], f"Second-order shares of {short(response)}")


def prediction(held_out: Mapping[str, tuple[pd.DataFrame, float]]) -> Chart:
    panels = []
    for response, (rows, cop) in list(held_out.items())[:_MOST_PANELS]:
        rows = rows.iloc[:: -(-len(rows) // _MOST_POINTS)]
        observed, predicted = rows["observed"].to_numpy(), rows["predicted"].to_numpy()
        ends = observed.min(), observed.max()
        points = Mark(observed, predicted, style="dots" if len(rows) > 200 else "points")
        title = f"{short(response, 24)}: CoP {cop:.4f}"
        panels.append(
            Panel([Mark(ends, ends, MUTED), points], "held-out value", "predicted", title)
        )
    return Chart(panels, min(3, len(panels)), (4.0, 3.8))


def main_effects(
    tables: Mapping[str, pd.DataFrame], effects: Mapping[str, Mapping[str, pd.Series]]
) -> Chart:
    """The mean response at each value of the strongest inputs, a row of panels a response."""
    across = 4
    each = 2 * across if len(tables) == 1 else across
    lines: list[Sequence[Panel]] = []
    for response, table in list(tables.items())[:_MOST_PANELS]:
        if names := [name for name in _ranked(table).index if name in effects[response]][:each]:
            limits = padded(np.concatenate([effects[response][name] for name in names]))
            panels = [_effect(name, effects[response][name], limits) for name in names]
            for start in range(0, len(panels), across):
                labelled = replace(panels[start], y_label=f"mean of {short(response, 16)}")
                lines.append([labelled, *panels[start + 1 : start + across]])
    lines = lines or [[Panel(note="no input has an effect")]]
    width = max(map(len, lines))
    gapped = [panel for line in lines for panel in (*line, *[None] * (width - len(line)))]
    return Chart(gapped, width, (2.8, 2.6))


def _effect(name: str, curve: pd.Series, limits: tuple[float, float]) -> Panel:
    if curve.index.dtype != object:
        mark = Mark(curve.index, curve.to_numpy(), style="marked" if len(curve) <= 12 else "line")
        return Panel([mark], short(name, 24), y_limits=limits)
    curve = curve.iloc[:12]
    mark = Mark(np.arange(len(curve)), curve.to_numpy(), style="points")
    states = [short(state, 20) for state in curve.index]
    return Panel([mark], short(name, 24), x_names=states, y_limits=limits)
