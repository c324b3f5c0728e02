"""Sobol indices from pairs of runs that share some inputs, with jackknife intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from chordwalk.arrays import Floats, Indices, Mask

# An estimate and the half-width of its 95% interval.
Estimate = tuple[Floats, Floats]

_FEWEST_FOR_CONTROL = 400
_CELLS = 256
_ROUNDS = 3


def _jackknife(statistic: Callable[..., Floats], *sums: Floats) -> Estimate:
    """A function of sums, each with a value a replicate on its last axis."""
    count = sums[0].shape[-1]
    totals = [each.sum(axis=-1, keepdims=True) for each in sums]
    # If one replicate holds all the variation, the others give 0 / 0, and nothing is known.
    with np.errstate(divide="ignore", invalid="ignore"):
        partial = statistic(*(total - each for total, each in zip(totals, sums, strict=True)))
        error = np.nan_to_num(np.sqrt((count - 1) * partial.var(axis=-1)), nan=1.0, posinf=1.0)
        estimate = np.nan_to_num(statistic(*totals)[..., 0], posinf=1.0)
    # Replicates are skewed: with 0.975 here, total indices were covered 93% of the time.
    return estimate, special.stdtrit(count - 1, 0.98) * error


def _sums(outputs: Floats, starts: Indices, sets: int) -> list[Floats]:
    """By replicate, the sums that estimate V, each V_S, each total, and each pair's V_ST.

    The estimators are those of Saltelli et al. (2010) and Jansen (1999). The outputs must be
    centred, or an offset would swamp the first-order ones.
    """

    def add(values: Floats) -> Floats:
        return np.add.reduceat(values, starts, axis=-1)

    a, b = outputs[:2]
    forward = outputs[2 : 2 + sets] - outputs[0]
    sums = [add(a * a + b * b) / 2, add(forward * b), add(forward * forward) / 2]
    if len(outputs) == 2 + sets:
        return sums
    backward = outputs[2 + sets :] - outputs[1]
    pieces = zip(np.split(forward, starts[1:], 1), np.split(backward, starts[1:], 1), strict=True)
    pairs = np.stack([one @ other.T for one, other in pieces], axis=-1)
    first, total = (sums[1] + add(backward * a)) / 2, (sums[2] + add(backward**2) / 2) / 2
    return [sums[0], first, total, (pairs + pairs.swapaxes(0, 1)) / 2]


@dataclass(frozen=True)
class _Control:
    """A rough copy of the model: main effects, as step functions on the unit cube, and their
    products in pairs. The estimators err on it much as on the model, and there the error is known.
    """

    steps: Floats  # (inputs, cells), each row with mean 0 and variance 1.
    sizes: Floats
    links: Floats

    @classmethod
    def fit(cls, outputs: Floats, cells: NDArray[Any], sets: Mask) -> Self:
        """By alternating least squares, since an input may act only through its products."""
        inputs, rows = len(cells), outputs.shape[1]
        width = _CELLS // int(np.clip(2 ** (rows.bit_length() // 2 - 1), 8, _CELLS))
        owner = np.where(sets, sets.sum(axis=1, keepdims=True), inputs + 1).argmin(axis=0)
        changes, weights = outputs[2 : 2 + len(sets)] - outputs[0], sets.astype(np.float64)
        steps, sizes, links = np.zeros((inputs, _CELLS)), np.zeros(inputs), np.zeros((inputs,) * 2)
        missed, slopes = changes[owner], np.ones((inputs, 1))
        for _ in range(_ROUNDS):
            pulls = missed * slopes / (np.mean(slopes**2, axis=1, keepdims=True) + 1e-30)
            for step, (old, new), pull in zip(steps, cells, pulls, strict=True):
                update = np.bincount(new, pull, _CELLS) - np.bincount(old, pull, _CELLS)
                step += update.reshape(-1, width).mean(axis=1).repeat(width) * _CELLS / (2 * rows)
            steps -= steps.mean(axis=1, keepdims=True)
            steps /= steps.std(axis=1, keepdims=True) + 1e-150
            old, new = _look_up(steps, cells)
            moves = new - old
            missed = (changes - weights @ (moves * (links @ old + sizes[:, None])))[owner]
            gains = np.einsum("ij,ij->i", missed, moves) / (2 * rows)
            sizes += gains
            missed -= (weights @ (gains[:, None] * moves))[owner]
            # Each link is seen from both ends; the end with less noise is believed.
            trust = 1 / (np.einsum("ij,ij->i", missed, missed) + 1e-30)[:, None]
            seen = trust * ((missed * moves) @ old.T) / (2 * rows) * ~sets[owner]
            links += (seen + seen.T) / (trust + trust.T)
            slopes = links @ old + sizes[:, None]
            missed = (changes - weights @ (moves * slopes))[owner]
        return cls(steps, sizes, links)

    def _outputs(self, cells: NDArray[Any], sets: Mask, views: int) -> Floats:
        values, outputs = _look_up(self.steps, cells), np.empty((views, cells.shape[-1]))
        for side, own in enumerate(values):
            pull = self.links @ own
            outputs[side] = self.sizes @ own + np.einsum("ij,ij->j", pull, own) / 2
            if len(mixed := outputs[2 + side * len(sets) :][: len(sets)]):
                moves = values[1 - side] - own
                np.matmul(sets.astype(np.float64), moves * (pull + self.sizes[:, None]), out=mixed)
                mixed += outputs[side]
                for group in np.flatnonzero(sets.sum(axis=1) > 1):
                    inner, part = self.links[np.ix_(sets[group], sets[group])], moves[sets[group]]
                    mixed[group] += np.einsum("ij,ij->j", inner @ part, part) / 2
        return outputs

    def errors(self, cells: NDArray[Any], sets: Mask, views: int, starts: Indices) -> list[Floats]:
        """What `_sums` gives for the copy, less what it should give."""
        weights, squares = sets.astype(np.float64), self.links**2
        pairs = weights @ squares @ weights.T
        closed = weights @ self.sizes**2 + np.diag(pairs) / 2
        total = closed + weights @ squares.sum(axis=1) - np.diag(pairs)
        exact = [self.sizes @ self.sizes + squares.sum() / 2, closed, total, pairs]
        counts = np.diff(starts, append=cells.shape[-1])
        sums = _sums(self._outputs(cells, sets, views), starts, len(sets))
        return [
            seen - np.multiply.outer(true, counts) for seen, true in zip(sums, exact, strict=False)
        ]


def _look_up(steps: Floats, cells: NDArray[Any]) -> Floats:
    """An array (2, inputs, rows)."""
    values = np.empty((2, len(cells), cells.shape[-1]))
    for index, pair in enumerate(cells):
        values[:, index] = steps[index].take(pair)
    return values


def independent_indices(
    outputs: Floats, starts: Indices, sets: Mask, cells: NDArray[Any] | None
) -> list[Estimate]:
    """First-order and total indices, and second-order ones if the design has their views.

    `outputs` is (views, rows), with replicates beginning at `starts`. `cells`, of shape (inputs,
    2, rows), holds the top 8 bits of each coordinate in the unit cube, and turns the control on.
    """
    sums = _sums(outputs - outputs[:2].mean(), starts, len(sets))
    if cells is not None and outputs.shape[1] >= max(_FEWEST_FOR_CONTROL, 16 * len(cells)):
        # A copy that had seen the runs which it corrects would bias them. So the halves swap.
        half = len(starts) // 2
        early, late = slice(starts[half]), slice(starts[half], None)
        for seen, rows, own in (late, early, slice(half)), (early, late, slice(half, None)):
            control = _Control.fit(outputs[:, seen], cells[..., seen], sets)
            errors = control.errors(
                cells[..., rows], sets, len(outputs), starts[own] - starts[own][0]
            )
            for total, error in zip(sums, errors, strict=True):
                total[..., own] -= error
    return [_jackknife(np.divide, part, sums[0]) for part in sums[1:]]


def dependent_indices(outputs: Floats, starts: Indices) -> list[Estimate]:
    """First-order and total indices: v(S) is the correlation of runs that share only S.

    Pooling the variance of both runs (Janon et al. 2014) makes the error vanish as v nears 1.
    """
    base, others = outputs[0] - outputs.mean(), outputs[1:] - outputs.mean()

    def share(count: Floats, total: Floats, squares: Floats, gaps: Floats) -> Floats:
        return gaps / (squares - total**2 / (2 * count))

    parts = np.ones_like(base), base + others, base**2 + others**2, (base - others) ** 2
    lost, half_widths = _jackknife(share, *(np.add.reduceat(p, starts, axis=-1) for p in parts))
    sets = len(others) // 2
    return [(1 - lost[sets:], half_widths[sets:]), (lost[:sets], half_widths[:sets])]
