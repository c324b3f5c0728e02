"""Charts of chains and of their diagnostics."""

import itertools
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from chordwalk.arrays import Floats, Indices
from chordwalk.charts.chart import (
    ALERT,
    COLORS,
    MUTED,
    Chart,
    Mark,
    Panel,
    Style,
    bars,
    intervals,
    short,
    steps,
)
from chordwalk.diagnostics.agreement import Agreement, Status
from chordwalk.diagnostics.batches import BatchMeans
from chordwalk.diagnostics.drawset import counted
from chordwalk.diagnostics.multivariate import Mpsrf, Subspace
from chordwalk.diagnostics.scale_reduction import VarianceRatio
from chordwalk.errors import InvalidInput, LimitExceeded, unknown

KINDS = ("trace", "rank", "autocorrelation", "marginals", "pairs", "half_width", "rc", "mpsrf")
_OF_RAW_DRAWS = ("trace", "marginals")
_MOST_PANELS = 48
_MOST_PAIRS = 10
_MOST_CHAINS = 32
_MOST_ROWS = 25
# A trace is drawn in about as many stretches as its panel is pixels wide.
_STRETCHES = 250
_POINTS = 1000
_LENGTHS = 24


def useful_kinds(agreement: Agreement, mpsrf: Mpsrf) -> tuple[str, ...]:
    """The kinds of plot that have something to show."""
    moving = np.count_nonzero(~np.isnan(agreement.rhat))
    if not moving:
        return _OF_RAW_DRAWS
    several_chains = len(agreement.source.draws) > 1
    numbers = np.count_nonzero(agreement.summary["varies"] & (agreement.quantities.states < 0))
    needs = {
        "rank": several_chains,
        "pairs": numbers > 1,
        "rc": several_chains,
        "mpsrf": moving > 1 and mpsrf.status in ("ok", "chains disagree"),
    }
    return tuple(kind for kind in KINDS if needs.get(kind, True))


def chart_of(
    agreement: Agreement, kind: str, variables: Sequence[str] | str | None, level: float
) -> Chart:
    if kind not in KINDS:
        raise InvalidInput(unknown("plot", kind, KINDS))
    if kind == "mpsrf":
        panel = _mpsrf(agreement, None if variables is None else _find(agreement, variables))
        return Chart([panel], 1, (6.0, 3.2))
    usual, most = (4, _MOST_PAIRS) if kind == "pairs" else (6, _MOST_PANELS)
    chosen = _worst(agreement, usual) if variables is None else _find(agreement, variables)
    if len(chosen) > most:
        raise LimitExceeded(f"This plot can show {most} variables, not {len(chosen)}. Pick fewer.")
    quantities = agreement.quantities.select(chosen)
    values = quantities.values(agreement.source.draws)
    values = np.where(np.isfinite(values), values, np.nan)
    if kind == "pairs":
        return _with_legend(_pairs(quantities.labels, values), agreement)
    draw: Callable[[Floats], Panel] = {
        "trace": _trace,
        "rank": _rank,
        "autocorrelation": _autocorrelation,
        "marginals": _marginal,
        "half_width": lambda chains: _half_width(chains, level),
        "rc": _corrected_ratio,
    }[kind]
    panels = []
    for quantity, label, chains in zip(
        chosen, quantities.labels, np.moveaxis(values, 2, 0), strict=True
    ):
        figures = chains if kind in _OF_RAW_DRAWS else agreement.rhat[quantity]
        try:
            panel = Panel(note="nothing to show") if np.isnan(figures).all() else draw(chains)
        except InvalidInput:  # Batch means refuse what they cannot square.
            panel = Panel(note="too large or too small to show")
        status = Status(agreement.status[quantity])
        title = short(label) + ("" if status == Status.OK else f" ({status.text})")
        panels.append(replace(panel, title=title))
    columns = 1 if len(chosen) == 1 else 2 if len(chosen) < 5 else 3
    chart = Chart(panels, columns, ({1: 6.0, 2: 4.6, 3: 3.4}[columns], 2.5))
    return chart if kind in ("half_width", "rc") else _with_legend(chart, agreement)


def _worst(agreement: Agreement, count: int) -> Indices:
    order = agreement.worst_first
    moving = order[agreement.status[order] <= Status.OK]
    order = moving if len(moving) else order
    return np.sort(order) if len(order) <= count else order[:count]


def _find(agreement: Agreement, variables: Sequence[str] | str) -> Indices:
    """The quantities with these labels. A category's name stands for all its states."""
    quantities = agreement.quantities
    known: dict[str, list[int]] = {}
    for index, variable in enumerate(quantities.variables):
        known.setdefault(agreement.source.names[variable], []).append(index)
    known |= {label: [index] for index, label in enumerate(quantities.labels)}
    names = (
        list(variables)
        if np.iterable(variables) and not isinstance(variables, str)
        else [variables]
    )
    if not names:
        raise InvalidInput("Name at least one variable to plot, or leave the choice out.")
    for name in names:
        if str(name) not in known:
            raise InvalidInput(unknown("variable", name, known))
    return np.array([index for name in names for index in known[str(name)]])


def _with_legend(chart: Chart, agreement: Agreement) -> Chart:
    chains = len(agreement.source.draws)
    if chains > _MOST_CHAINS:
        return replace(chart, footnote=f"The first {_MOST_CHAINS} of {chains:,} chains")
    if not 1 < chains <= len(COLORS):
        return chart
    names = agreement.source.chain_names or [str(chain + 1) for chain in range(chains)]
    colors = zip(names, COLORS, strict=False)
    return replace(chart, legend=[Mark(color=c, label=f"chain {short(n, 20)}") for n, c in colors])


def _by_chain(x: Any, ys: Any, style: Style = "line") -> list[Mark]:
    """A mark for each row of `ys`. `x` is one row for all of them, or a row for each."""
    rows = zip(np.broadcast_to(x, np.shape(ys)), ys, itertools.cycle(COLORS))
    return [Mark(*row, style) for row in rows]


def _trace(chains: Floats) -> Panel:
    chains, draws = chains[:_MOST_CHAINS], np.arange(chains.shape[1])
    if len(draws) > 2 * _STRETCHES:
        # Each stretch is drawn from its lowest to its highest value: thinning would hide spikes.
        starts = draws[:: math.ceil(len(draws) / _STRETCHES)]
        ends = np.fmin.reduceat(chains, starts, 1), np.fmax.reduceat(chains, starts, 1)
        chains, draws = np.stack(ends, axis=2).reshape(len(chains), -1), starts.repeat(2)
    return Panel(_by_chain(draws, chains, "trace"), "draw")


def _rank(chains: Floats) -> Panel:
    """The share of each chain below each pooled quantile, less the pooled share. Ties are exact."""
    pooled = np.sort(chains, axis=None)
    cuts = np.unique(pooled[np.linspace(0, len(pooled) - 1, 101).astype(int)])
    cuts = np.append(-np.inf, cuts)
    shares = np.searchsorted(pooled, cuts, side="right") / len(pooled)
    own = [np.searchsorted(chain, cuts, side="right") for chain in np.sort(chains[:_MOST_CHAINS])]
    marks = _by_chain(shares, np.divide(own, chains.shape[1]) - shares)
    return Panel(marks, "rank among all draws", "ECDF less the pooled one", rule=0)


def _autocorrelation(chains: Floats) -> Panel:
    length = chains.shape[1]
    chains = chains[:_MOST_CHAINS]
    centred = (chains - chains[:, :1]) / (np.ptp(chains) or 1)
    centred -= centred.mean(axis=1, keepdims=True)
    size = 2 ** (2 * length - 1).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(centred, size)) ** 2)[:, :length]
    # A chain that never moves is perfectly correlated with itself.
    correlations = np.divide(
        products, products[:, :1], out=np.ones_like(products), where=products[:, :1] > 0
    )
    faded = np.flatnonzero(correlations.mean(axis=0) < 0.05)
    lags = min(length // 2 + 1, max(21, 2 * faded[0]) if len(faded) else length)
    shown = np.arange(0, lags, math.ceil(lags / _POINTS))
    return Panel(_by_chain(shown, correlations[:, shown]), "lag", "autocorrelation", rule=0)


def _marginal(chains: Floats) -> Panel:
    finite = chains[~np.isnan(chains)]
    distinct = np.unique(finite)
    shown = chains[:_MOST_CHAINS]
    if len(distinct) <= 12:
        width = 0.8 / len(shown)
        middles = np.add.outer((np.arange(len(shown)) + 0.5) * width - 0.4, range(len(distinct)))
        shares = np.transpose([(shown == value).mean(axis=1) for value in distinct])
        marks = _by_chain(*bars(middles, width, shares), "area")
        return Panel(marks, y_label="share", x_names=[f"{value:.4g}" for value in distinct])
    # A heavy tail would squeeze all else into one bin.
    low, high = np.quantile(finite, [0.01, 0.99])
    reach = (high - low) / 2 or math.inf
    low, high = max(distinct[0], low - reach), min(distinct[-1], high + reach)
    bins = int(np.clip(math.sqrt(chains.shape[1]), 8, 40))
    edges = np.linspace(low, high, bins + 1)
    if (distinct == np.round(distinct)).all() and high - low < 1e6:
        step = math.ceil((high - low) / bins)
        edges = np.arange(math.floor(low) - 0.5, high + step, step)
    shares = np.array([np.histogram(chain, edges)[0] / len(chain) for chain in shown])
    return Panel(_by_chain(*steps(edges, shares)), y_label="share")


def _lengths(length: int, count: int) -> list[int]:
    """Chain lengths up to the whole, evenly spaced on a log scale."""
    return sorted(
        set(
            np.geomspace(max(min(4, length), length / 30), length, count)
            .round()
            .astype(int)
            .tolist()
        )
    )


def _growing(values: Floats, count: int, **options: Any) -> Iterator[tuple[int, BatchMeans]]:
    """Yields lengths, each with the batch means of the chains (chains, draws, variables) so far."""
    batches = BatchMeans(values.shape[2], chains=len(values), **options)
    done = 0
    for length in _lengths(values.shape[1], count):
        yield length, batches.add(values[:, done:length])
        done = length


def _half_width(chains: Floats, level: float) -> Panel:
    grown = _growing(chains[..., None], _LENGTHS, level=level)
    lengths, widths = np.array([(length, batches.half_width[0]) for length, batches in grown]).T
    if widths[-1] == 0:
        return Panel(note="the batches are all equal")
    ideal = widths[-1] * np.sqrt(lengths[-1] / lengths)
    marks = [
        Mark(lengths, np.where(widths > 0, widths, np.nan)),
        Mark(lengths, ideal, MUTED, "dotted", "falling as 1/√n"),
    ]
    return Panel(marks, "draws a chain", f"half-width ({100 * level:g}%)", log_x=True, log_y=True)


def _corrected_ratio(chains: Floats) -> Panel:
    if len(chains) < 2:
        return Panel(note="R_c needs two chains")
    points = [
        (length, VarianceRatio.of(*batches.chain_moments()[1:], length).corrected[0])
        for length, batches in _growing(chains[..., None], _LENGTHS, batch_size=256)
    ]
    mark = Mark(*np.array(points).T)
    if not np.isfinite(mark.y).any():
        return Panel(note="no chain moves")
    return Panel([mark], "draws a chain", "R_c (variance ratio)", rule=1, log_x=True)


def _mpsrf(agreement: Agreement, chosen: Indices | None) -> Panel:
    varies = agreement.summary["varies"]
    chosen = np.flatnonzero(varies) if chosen is None else chosen[varies[chosen]]
    quantities = agreement.quantities.select(chosen)
    draws = agreement.source.draws
    total = draws.shape[1]
    points = []
    # Each point factors a matrix of all the variables.
    for length in _lengths(total, 16 if len(chosen) < 300 else 5) if len(chosen) else ():
        # The whole run gives the best estimate of how correlated the draws are.
        summary = agreement.summary[chosen]
        summary["ess_within"] *= length / total
        found = Subspace(draws[:, :length], quantities, summary).mpsrf()
        if found.status != "too few draws" or length == total:
            points.append((length, found))
    title = f"MPSRF of {counted(len(chosen), 'variable')}"
    lengths, factors = [length for length, _ in points], [found for _, found in points]
    if not np.isfinite(factors).any():
        note = textwrap.fill(factors[-1].explain(), 60) if factors else "nothing varies"
        return Panel(title=title, note=note)
    expected, limits = np.transpose([(found.expected, found.limit) for found in factors])
    marks = [
        Mark(lengths, factors, style="marked", label="these chains"),
        Mark(lengths, expected, MUTED, "dotted", "well-mixed chains"),
        Mark(lengths, limits, ALERT, "dashed", "limit"),
    ]
    shown = np.array([1, *factors, *expected, limits[-1]])
    low, high = shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()
    span = low - (high - low) / 20, high + (high - low) / 5 + 1e-3
    return Panel(marks, "draws a chain", "MPSRF (variance scale)", title, log_x=True, y_limits=span)


def _pairs(labels: Sequence[str], values: Floats) -> Chart:
    count, shown = len(labels), values[:_MOST_CHAINS]
    shown = shown[:, :: math.ceil(len(shown) * shown.shape[1] / (3 * _POINTS))]
    panels: list[Panel | None] = []
    for row, column in np.ndindex(count, count):
        panel = Panel(_by_chain(shown[..., column], shown[..., row], "dots"))
        if column == row:
            panel = Panel() if np.isnan(values[..., row]).all() else _marginal(values[..., row])
        if row == count - 1:
            panel = replace(panel, x_label=short(labels[column], 24))
        if column == 0 and row > 0:
            panel = replace(panel, y_label=short(labels[row], 24))
        panels.append(panel if column <= row else None)
    side = max(2.6, 5.5 / count)
    return Chart(panels, count, (side, 0.9 * side))


def _rows(
    names: Sequence[str], order: Indices, centres: Any, below: Any, above: Any, label: str
) -> Chart:
    """A point with a bar for each of the first variables in `order`."""
    shown = order[:_MOST_ROWS]
    centres, below, above = (np.atleast_1d(column)[shown] for column in (centres, below, above))
    notes = np.select([np.isinf(centres), np.isinf(above)], [" (stuck)", " (too few draws)"], "")
    centres, places = np.where(np.isinf(centres), np.nan, centres), np.arange(len(shown))
    below, above = np.nan_to_num([below, above], posinf=0)
    y, x = intervals(places, centres - below, centres + above)
    panel = Panel(
        [Mark(x, y), Mark(centres, places, style="points")],
        label,
        title=f"{len(shown)} of {len(order):,} variables" if len(order) > len(shown) else "",
        y_names=[short(names[index]) + note for index, note in zip(shown, notes, strict=True)],
    )
    return Chart([panel], 1, (6.0, 1.0 + 0.25 * len(shown)))


def means_chart(names: Sequence[str], means: Any, half_widths: Any, level: float) -> Chart:
    label = f"mean, with its {100 * level:g}% interval"
    return _rows(names, np.arange(len(names)), means, half_widths, half_widths, label)


def factors_chart(names: Sequence[str], factors: Any, uppers: Any) -> Chart:
    order = np.argsort(-np.atleast_1d(factors), kind="stable")
    with np.errstate(invalid="ignore"):
        above = np.subtract(uppers, factors)
    label = "PSRF (root of R_c), with its upper limit"
    return _rows(names, order, factors, np.zeros(len(names)), above, label)
