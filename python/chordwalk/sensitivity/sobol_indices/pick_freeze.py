"""The pick-freeze estimators of Sobol indices, from pairs of runs that share some inputs.

The estimators are those of Saltelli et al. (2010), Jansen (1999) and Janon et al. (2014). The
intervals come from a jackknife over independent replicates of the design. A bootstrap over rows
would ignore the balance of Sobol points, and give intervals many times too wide.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from chordwalk._core import sensitivity as core
from chordwalk._util.arrays import Floats, Indices, Mask
from chordwalk.diagnostics.intervals import half_width
from chordwalk.sensitivity.sobol_indices.gamma_limit import gamma_upper_limit

_FEWEST_FOR_CONTROL = 400
# An estimate plus these multiples of its half-width gives itself, its lower and its upper limit.
_SIDES = np.array([[0.0], [-1.0], [1.0]])


def _jackknife(statistic: Callable[..., Floats], *sums: Floats) -> tuple[Floats, Floats]:
    """A statistic of sums, and its 95% half-width. The last axis of each sum is the replicate."""
    count = sums[0].shape[-1]
    totals = [each.sum(axis=-1, keepdims=True) for each in sums]
    # If one replicate holds all the variation, leaving it out gives 0 / 0. The error is then 1.
    with np.errstate(divide="ignore", invalid="ignore"):
        partial = statistic(*(total - each for total, each in zip(totals, sums, strict=True)))
        error = np.fmin(np.sqrt((count - 1) * partial.var(axis=-1)), 1.0)
        estimate = np.fmin(np.fmax(statistic(*totals)[..., 0], 0.0), 1.0)
    return estimate, half_width(error, count - 1)


def _sums(outputs: Floats, starts: Indices, sets: int) -> tuple[Floats, Floats]:
    """Each replicate's sums for the estimators, and the largest single term of each total index.

    The rows of the sums are the variance, each set's first-order and total variance, and each
    pair's interaction. The outputs must be centred, or their mean would swamp the first-order sums.
    """
    a, b = outputs[:2]
    parts = np.empty((1 + 2 * sets, len(a)))
    first, total = parts[1 : 1 + sets], parts[1 + sets :]
    forward = outputs[2 : 2 + sets] - a
    parts[0] = (a * a + b * b) / 2
    np.multiply(forward, b, out=first)
    np.multiply(forward, forward, out=total)
    total /= 2
    if len(outputs) == 2 + sets:
        return np.add.reduceat(parts, starts, axis=1), total.max(axis=1)
    backward = outputs[2 + sets :] - b
    first += backward * a
    total += backward**2 / 2
    parts[1:] /= 2
    pieces = zip(np.split(forward, starts[1:], 1), np.split(backward, starts[1:], 1), strict=True)
    pairs = np.stack([one @ other.T for one, other in pieces], axis=-1)
    pairs = (pairs + pairs.swapaxes(0, 1)).reshape(-1, len(starts)) / 2
    return np.vstack([np.add.reduceat(parts, starts, axis=1), pairs]), total.max(axis=1)


def _control_errors(outputs: Floats, starts: Indices, sets: Mask, cells: NDArray[Any]) -> Floats:
    """The error of `_sums` on a control variate: an approximate model whose indices are known.

    The estimators err on it much as on the real model. A control fitted to the runs that it
    corrects would bias them, so each half of the replicates uses one fitted to the other half.
    """
    half = len(starts) // 2
    controls, remainders, weights = core.control_variates(outputs, cells, sets, int(starts[half]))
    errors, _ = _sums(controls, starts, len(sets))
    # A remainder is the control without its terms in the set. Given the set it has mean 0, so its
    # product with the change in the residual has mean 0 too, and is a second control variate.
    residuals = np.subtract(outputs, controls, out=controls)
    changes = residuals[2:].reshape(-1, len(sets), residuals.shape[1])
    changes -= residuals[: len(changes), None]
    remainders *= residuals[2:]
    corrections = np.add.reduceat(remainders, starts, axis=1).reshape(*changes.shape[:2], -1)
    errors[1 : 1 + len(sets)] += corrections.sum(axis=0) / len(corrections)
    squares, members = weights**2, sets.astype(np.float64)
    main, reached = squares.diagonal(0, 1, 2), squares.sum(axis=2)
    pairs = members @ squares @ members.T  # For disjoint sets, the variance of their interaction.
    closed = (pairs.diagonal(0, 1, 2) + main @ members.T) / 2
    total = reached @ members.T + main @ members.T - closed
    exact = [(reached + main).sum(axis=1, keepdims=True) / 2, closed, total]
    exact += [pairs.reshape(2, -1)] * (len(outputs) > 2 + len(sets))
    each = np.concatenate(exact, axis=1).T * (outputs.shape[1] / len(starts))
    errors[:, :half] -= each[:, :1]
    errors[:, half:] -= each[:, 1:]
    return errors


def independent_indices(
    outputs: Floats, starts: Indices, sets: Mask, cells: NDArray[Any] | None
) -> list[Floats]:
    """First-order, total and (if the design has them) second-order indices, each with its limits.

    Each array holds the estimates, the lower limits and the upper limits. `outputs` is (matrices,
    rows), with replicates beginning at `starts`. `cells` (inputs, 2, rows) holds the top 8 bits of
    A and B in the unit cube; if it is given, a control variate is used.
    """
    count = len(sets)
    sums, largest = _sums(outputs - outputs[:2].mean(), starts, count)
    largest /= max(sums[0].sum(), 1e-300)
    if cells is not None and outputs.shape[1] >= max(_FEWEST_FOR_CONTROL, 16 * len(cells)):
        sums -= _control_errors(outputs, starts, sets, cells)
    values, half_widths = _jackknife(np.divide, sums[1:], sums[0])
    limits = values + _SIDES * half_widths
    first, total, second = limits[:, :count], limits[:, count : 2 * count], limits[:, 2 * count :]
    # A total index is a mean of squares, which a few rows may dominate. The control variate cancels
    # much of a row's term, and what it leaves cannot exceed the standard error.
    errors = half_widths[count : 2 * count] / special.ndtri(0.975)
    total[2] = gamma_upper_limit(total[0], errors, np.minimum(largest, errors))
    _cap_by_total(first, total)
    limits.clip(0, 1, out=limits)
    return [first, total, second.reshape(3, count, count)] if second.size else [first, total]


def _cap_by_total(first: Floats, total: Floats) -> None:
    """A first-order index cannot exceed the total one, which is more precise for a weak input."""
    first[1:] = np.minimum(first[1:], total[2])
    first[0] = np.minimum(first[0], first[2])


def redrawn_indices(
    outputs: Floats,
    densities: Floats,
    starts: Indices,
    sets: int,
    pairs: tuple[Indices, Indices] | None,
    dependent: bool,
) -> list[Floats]:
    """Indices with limits, from runs that redraw some inputs: v(S) is the correlation given S.

    Pooling the variance of both runs (Janon et al. 2014) makes the error vanish as v nears 1. The
    estimator is symmetric in the two runs, so either could be the one that came from a proposal.
    The balance heuristic (Veach and Guibas 1995) then weights them by 2 over the sum of their
    `densities`, which bounds every term if the proposal is proportional to the squared output.
    """
    outputs = outputs - np.average(outputs[0], weights=1 / densities[0])
    base, others, weights = outputs[0], outputs[1:], 2 / (densities[0] + densities[1:])

    def indices(count: Floats, total: Floats, squares: Floats, gaps: Floats) -> Floats:
        lost = gaps / (squares - total**2 / (2 * count))
        found = [1 - lost[sets : 2 * sets], lost[:sets]]
        if pairs is not None:
            found.append(1 - lost[2 * sets :] - found[0][pairs[0]] - found[0][pairs[1]])
        return np.concatenate(found)

    parts = 1, base + others, base**2 + others**2, (base - others) ** 2
    sums = (np.add.reduceat(weights * part, starts, axis=-1) for part in parts)
    values, half_widths = _jackknife(indices, *sums)
    # A kind of pair that no row shows may still have the probability that the rule of three gives,
    # or weigh as much as the row with the most variance.
    squares = base**2 / densities[0]
    half_widths = np.hypot(half_widths, max(3 / len(base), squares.max() / (squares.sum() or 1)))
    first, total, second = np.hsplit((values + _SIDES * half_widths).clip(0, 1), [sets, 2 * sets])
    if not dependent:
        _cap_by_total(first, total)
    return [first, total] if pairs is None else [first, total, second]
