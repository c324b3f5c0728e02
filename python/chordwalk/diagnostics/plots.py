"""Figures of chains and of their diagnostics."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from chordwalk.arrays import Floats, Indices
from chordwalk.diagnostics.agreement import Agreement, Status
from chordwalk.diagnostics.batches import BatchMeans, accumulate
from chordwalk.diagnostics.drawset import counted
from chordwalk.diagnostics.multivariate import Mpsrf, Subspace
from chordwalk.diagnostics.scale_reduction import VarianceRatio
from chordwalk.display import ALERT, COLORS, MUTED, figure
from chordwalk.errors import InvalidInput, LimitExceeded, unknown

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

KINDS = ("trace", "rank", "autocorrelation", "marginals", "pairs", "half_width", "rc", "mpsrf")
_OF_RAW_DRAWS = ("trace", "marginals")
_MOST_PANELS = 48
_MOST_PAIRS = 10
_MOST_CHAINS = 32
_MOST_ROWS = 25
# A trace is drawn in about as many stretches as its panel is pixels wide.
_STRETCHES = 400
_POINTS = 1000
_LEGEND_INCHES = 0.45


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


def plot_chains(
    agreement: Agreement, kind: str, variables: Sequence[str] | str | None, level: float
) -> Figure:
    if kind not in KINDS:
        raise InvalidInput(unknown("plot", kind, KINDS))
    if kind == "mpsrf":
        return _plot_mpsrf(agreement, None if variables is None else _find(agreement, variables))
    usual, most = (4, _MOST_PAIRS) if kind == "pairs" else (6, _MOST_PANELS)
    chosen = _worst(agreement, usual) if variables is None else _find(agreement, variables)
    if len(chosen) > most:
        raise LimitExceeded(f"This plot can show {most} variables, not {len(chosen)}. Pick fewer.")
    quantities = agreement.quantities.select(chosen)
    values = quantities.values(agreement.source.draws)
    values = np.where(np.isfinite(values), values, np.nan)
    if kind == "pairs":
        return _plot_pairs(agreement, quantities.labels, values)
    draw: Callable[[Axes, Floats], None] = {
        "trace": _trace,
        "rank": _rank,
        "autocorrelation": _autocorrelation,
        "marginals": _marginal,
        "half_width": lambda axes, chains: _half_width(axes, chains, level),
        "rc": _corrected_ratio,
    }[kind]
    columns = 1 if len(chosen) == 1 else 2 if len(chosen) < 5 else 3
    panel = ({1: 6.0, 2: 4.6, 3: 3.4}[columns], 2.5)
    rows, by_chain = math.ceil(len(chosen) / columns), kind not in ("half_width", "rc")
    with figure(rows, columns, panel=panel, footer=_LEGEND_INCHES * by_chain) as (made, grid):
        for place, (axes, quantity) in enumerate(zip(grid.flat, chosen, strict=False)):
            status = Status(agreement.status[quantity])
            title = _short(quantities.labels[place])
            axes.set_title(title if status == Status.OK else f"{title} ({status.text})")
            chains = values[:, :, place]
            figures = chains if kind in _OF_RAW_DRAWS else agreement.rhat[quantity]
            if np.isnan(figures).all():
                _say(axes, "nothing to show")
                continue
            axes.locator_params(nbins=4)  # Ticks are most of the cost of a panel.
            try:
                draw(axes, chains)
            except InvalidInput:  # Batch means refuse what they cannot square.
                _say(axes, "too large or too small to show")
        for axes in grid.flat[len(chosen) :]:
            axes.remove()
        if by_chain:
            _name_chains(made, agreement)
    return made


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


def _short(label: str, width: int = 32) -> str:
    return label if len(label) <= width else f"{label[: width // 2]}…{label[1 - width // 2 :]}"


def _say(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, color=MUTED, ha="center", va="center", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def _name_chains(made: Figure, agreement: Agreement) -> None:
    from matplotlib.lines import Line2D

    chains = len(agreement.source.draws)
    if chains > _MOST_CHAINS:
        made.supxlabel(f"The first {_MOST_CHAINS} of {chains:,} chains", color=MUTED, size=9)
    elif 1 < chains <= len(COLORS):
        names = agreement.source.chain_names or [str(chain + 1) for chain in range(chains)]
        handles = [Line2D([], [], color=color, linewidth=2) for color in COLORS[:chains]]
        labels = [f"chain {_short(name, 20)}" for name in names]
        columns = chains if made.get_figwidth() > 9 and max(map(len, labels)) < 10 else 4
        made.legend(handles, labels, loc="lower center", ncols=columns)


def _trace(axes: Axes, chains: Floats) -> None:
    length = chains.shape[1]
    starts = np.arange(0, length, math.ceil(length / _STRETCHES))
    for chain in chains[:_MOST_CHAINS]:
        # Each stretch is drawn from its lowest to its highest value: thinning would hide spikes.
        ends = np.fmin.reduceat(chain, starts), np.fmax.reduceat(chain, starts)
        axes.plot(starts.repeat(2), np.column_stack(ends).ravel(), linewidth=0.5, alpha=0.7)
    axes.set_xlabel("draw")


def _rank(axes: Axes, chains: Floats) -> None:
    """The share of each chain below each pooled quantile, less the pooled share. Ties are exact."""
    pooled = np.sort(chains, axis=None)
    cuts = np.unique(pooled[np.linspace(0, len(pooled) - 1, 101).astype(int)])
    shares = np.searchsorted(pooled, cuts, side="right") / len(pooled)
    for chain in chains[:_MOST_CHAINS]:
        own = np.searchsorted(np.sort(chain), cuts, side="right") / len(chain)
        axes.plot([0, *shares], [0, *(own - shares)])
    axes.axhline(0, color=MUTED, linewidth=0.6)
    axes.set(xlabel="rank among all draws", ylabel="ECDF less the pooled one")


def _autocorrelation(axes: Axes, chains: Floats) -> None:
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
    axes.plot(shown, correlations[:, shown].T)
    axes.axhline(0, color=MUTED, linewidth=0.6)
    axes.set(xlabel="lag", ylabel="autocorrelation")
    axes.locator_params(axis="x", integer=True)


def _marginal(axes: Axes, chains: Floats) -> None:
    finite = chains[~np.isnan(chains)]
    distinct = np.unique(finite)
    shown = chains[:_MOST_CHAINS]
    if len(distinct) <= 12:
        width = 0.8 / len(shown)
        for index, chain in enumerate(shown):
            places = np.arange(len(distinct)) - 0.4 + (index + 0.5) * width
            axes.bar(places, [np.mean(chain == value) for value in distinct], width)
        axes.set_xticks(range(len(distinct)), [f"{value:.4g}" for value in distinct])
        axes.set_ylabel("share")
        return
    # A heavy tail would squeeze all else into one bin.
    low, high = np.quantile(finite, [0.01, 0.99])
    reach = (high - low) / 2 or math.inf
    low, high = max(distinct[0], low - reach), min(distinct[-1], high + reach)
    bins = int(np.clip(math.sqrt(chains.shape[1]), 8, 40))
    edges = np.linspace(low, high, bins + 1)
    if (distinct == np.round(distinct)).all() and high - low < 1e6:
        step = math.ceil((high - low) / bins)
        edges = np.arange(math.floor(low) - 0.5, high + step, step)
    for chain in shown:
        axes.stairs(np.histogram(chain, edges)[0] / len(chain), edges)
    axes.set_ylabel("share")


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


def _label_lengths(axes: Axes) -> None:
    from matplotlib.ticker import LogLocator

    axes.minorticks_off()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))


def _half_width(axes: Axes, chains: Floats, level: float) -> None:
    from matplotlib.ticker import LogLocator

    steps = _growing(chains[..., None], 40, level=level)
    lengths, widths = np.array([(length, batches.half_width[0]) for length, batches in steps]).T
    if widths[-1] == 0:
        _say(axes, "the batches are all equal")
        return
    axes.loglog(lengths, np.where(widths > 0, widths, np.nan))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    _label_lengths(axes)
    ideal = widths[-1] * np.sqrt(lengths[-1] / lengths)
    axes.plot(lengths, ideal, color=MUTED, linestyle=":", label="falling as 1/√n")
    axes.set(xlabel="draws a chain", ylabel=f"half-width ({100 * level:g}%)")
    axes.legend()


def _corrected_ratio(axes: Axes, chains: Floats) -> None:
    if len(chains) < 2:
        _say(axes, "R_c needs two chains")
        return
    points = [
        (length, VarianceRatio.of(*batches.chain_moments()[1:], length).corrected[0])
        for length, batches in _growing(chains[..., None], 40, batch_size=256)
    ]
    axes.semilogx(*np.array(points).T)
    _label_lengths(axes)
    axes.axhline(1, color=MUTED, linewidth=0.6)
    axes.set(xlabel="draws a chain", ylabel="R_c (variance ratio)")


def _plot_mpsrf(agreement: Agreement, chosen: Indices | None) -> Figure:
    varies = agreement.summary["varies"]
    chosen = np.flatnonzero(varies) if chosen is None else chosen[varies[chosen]]
    quantities = agreement.quantities.select(chosen)
    draws = agreement.source.draws
    total = draws.shape[1]
    points = []
    # Each point factors a matrix of all the variables.
    for length in _lengths(total, 16 if len(chosen) < 300 else 5) if len(chosen) else ():
        batches = accumulate(draws[:, :length], quantities, batch_size=256)
        # The whole run gives the best estimate of how correlated the draws are.
        summary = agreement.summary[chosen]
        summary["ess_within"] *= length / total
        found = Subspace(
            draws[:, :length], quantities, *batches.chain_moments()[1:], summary
        ).mpsrf()
        if found.status != "too few draws" or length == total:
            points.append((length, found))
    with figure() as (made, grid):
        axes = grid[0, 0]
        axes.set_title(f"MPSRF of {counted(len(chosen), 'variable')}")
        lengths = [length for length, _ in points]
        factors = [found for _, found in points]
        if not np.isfinite(factors).any():
            _say(axes, textwrap.fill(factors[-1].explain(), 60) if factors else "nothing varies")
            return made
        axes.plot(lengths, factors, marker="o", markersize=3, label="these chains")
        expected = [found.expected for found in factors]
        axes.plot(lengths, expected, ":.", color=MUTED, label="well-mixed chains")
        top = axes.get_ylim()[1]
        limits = [found.limit for found in factors]
        axes.plot(lengths, limits, "--", color=ALERT, marker="_", label="limit")
        axes.set(xscale="log", xlabel="draws a chain", ylabel="MPSRF (variance scale)")
        last = limits[-1] if math.isfinite(limits[-1]) else top
        axes.set_ylim(min(1, np.nanmin(factors)), max(top, 1 + 1.2 * (last - 1)))
        axes.legend()
    return made


def _plot_pairs(agreement: Agreement, labels: Sequence[str], values: Floats) -> Figure:
    count = len(labels)
    shown = values[:_MOST_CHAINS]
    shown = shown[:, :: math.ceil(len(shown) * shown.shape[1] / (3 * _POINTS))]
    colors = np.repeat([COLORS[chain % len(COLORS)] for chain in range(len(shown))], shown.shape[1])
    # Chains take turns, so that the last does not cover the others.
    order = np.arange(len(colors)).reshape(shown.shape[:2]).T.ravel()
    points, colors = shown.reshape(-1, count)[order], colors[order]
    side = max(2.6, 5.5 / count)
    with figure(count, count, panel=(side, 0.9 * side), footer=_LEGEND_INCHES) as (made, grid):
        for (row, column), axes in np.ndenumerate(grid):
            if column > row:
                axes.remove()
                continue
            if column < row:
                x, y = points[:, column], points[:, row]
                axes.scatter(x, y, s=4, c=colors, alpha=0.5, linewidths=0, rasterized=True)
            elif not np.isnan(values[..., row]).all():
                _marginal(axes, values[..., row])
            axes.locator_params(nbins=3)
            if row == count - 1:
                axes.set_xlabel(_short(labels[column], 24))
            if column == 0 and row > 0:
                axes.set_ylabel(_short(labels[row], 24))
        _name_chains(made, agreement)
    return made


def _plot_rows(
    names: Sequence[str], order: Indices, centres: Any, below: Any, above: Any, label: str
) -> Figure:
    """A point with a bar for each of the first variables in `order`."""
    shown = order[:_MOST_ROWS]
    centres, below, above = (np.atleast_1d(column)[shown] for column in (centres, below, above))
    with figure(panel=(6.0, 1.0 + 0.25 * len(shown))) as (made, grid):
        axes = grid[0, 0]
        drawn = np.isfinite(centres)
        bars = np.nan_to_num([below[drawn], above[drawn]], posinf=0)
        axes.errorbar(centres[drawn], np.flatnonzero(drawn), xerr=bars, fmt="o", markersize=3)
        notes = np.select(
            [np.isinf(centres), np.isinf(above)], [" (stuck)", " (too few draws)"], ""
        )
        labels = [_short(names[index]) + note for index, note in zip(shown, notes, strict=True)]
        axes.set_yticks(range(len(shown)), labels)
        axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel=label)
        if len(order) > len(shown):
            axes.set_title(f"{len(shown)} of {len(order):,} variables")
    return made


def plot_intervals(names: Sequence[str], means: Any, half_widths: Any, level: float) -> Figure:
    label = f"mean, with its {100 * level:g}% interval"
    return _plot_rows(names, np.arange(len(names)), means, half_widths, half_widths, label)


def plot_factors(names: Sequence[str], factors: Any, uppers: Any) -> Figure:
    order = np.argsort(-np.atleast_1d(factors), kind="stable")
    with np.errstate(invalid="ignore"):
        above = np.subtract(uppers, factors)
    label = "PSRF (root of R_c), with its upper limit"
    return _plot_rows(names, order, factors, np.zeros(len(names)), above, label)
