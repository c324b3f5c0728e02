"""Distances between runs, and the kernel whose discrepancy a design minimises.

With T runs x, a kernel k and draws X from the space, the maximum mean discrepancy (Gretton et al.
2012) is, up to a factor and a constant,

    sum over pairs of k(x_i, x_j)  -  (T - 1) * sum over runs of E k(x_i, X).

The first term pushes runs apart. The second, the kernel mean, pulls them to where the probability
is. It has T - 1 for the usual T, so that the two cancel on average for independent draws, and a
small design does not shrink towards the centre.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from chordwalk._util.arrays import Floats, Mask

# The kernel is as wide as holds this many other runs. It then sees single gaps and close pairs.
_NEIGHBOURS = 2.0
# The squared distance between two different categories: that between the two halves of a range.
_MISMATCH = 0.25
_CELLS = 2**18
# Pairs whose exponent is below minus this add nothing that counts to a kernel mean.
_REACH = 12.0
# The lowest exponent of the kernel, which keeps clear of slow subnormal numbers.
_FLOOR = -60.0


def squared_distances(some: Floats, others: Floats, nominal: Mask) -> Floats:
    """A row for each of `some`. The `nominal` columns count only as equal or different."""
    if not nominal.any():
        return scipy.spatial.distance.cdist(some, others, "sqeuclidean")
    squares = scipy.spatial.distance.cdist(some, others, "sqeuclidean", w=1.0 - nominal)
    for at in np.flatnonzero(nominal):
        squares += _MISMATCH * (some[:, at, None] != others[:, at])
    return squares


def kernel_rate(
    groups: Sequence[tuple[Floats, Mask]], runs: int, rng: np.random.Generator
) -> float:
    """The rate r of the Gaussian kernel exp(-r * distance^2) that suits a design of this size.

    Each of `groups` has draws of some variables, independent of the other groups', and says which
    of them are nominal.
    """
    squares = np.zeros(max(4096, 16 * runs))
    for draws, nominal in groups:
        one, other = rng.integers(len(draws), size=(2, len(squares)))
        for column, unordered in zip(draws.T, nominal, strict=True):
            gaps = column[one] - column[other]
            squares += _MISMATCH * (gaps != 0) if unordered else gaps**2
    squares = squares[squares > 0]
    if not len(squares):
        return 1.0
    wanted = _NEIGHBOURS / (runs + _NEIGHBOURS)

    def excess(log_rate: float) -> float:
        return float(np.exp(-np.exp(log_rate) * squares).mean() - wanted)

    # At one end the kernel is near 1 for every pair, and at the other near 0.
    low, high = np.log([0.01 / squares.max(), 100 / squares.min()])
    return float(np.exp(scipy.optimize.brentq(excess, low, high, xtol=0.01)))


def kernel_means(
    points: Floats, draws: Floats, weights: Floats, nominal: Mask, rate: float
) -> Floats:
    """The weighted mean of the kernel between each point and the draws."""
    # Sorted by one variable, each point is within the kernel's reach of only a band of the draws.
    keys = [each[:, ~nominal][:, :1].sum(axis=1) for each in (points, draws)]
    order, by_key = map(np.argsort, keys)
    points, draws, shares = points[order], draws[by_key], weights[by_key].astype(np.float32)
    reach = np.sqrt(_REACH / rate)
    bands = np.searchsorted(keys[1][by_key], keys[0][order, None] + [-reach, reach])
    # One matrix product gives the exponents, since |a - b|^2 = |a|^2 - 2 a.b + |b|^2.
    a, b = points[:, ~nominal], draws[:, ~nominal]
    left = np.column_stack([np.square(a).sum(axis=1), a, np.ones(len(a))])
    right = -rate * np.vstack([np.ones(len(b)), -2 * b.T, np.square(b).sum(axis=1)])
    states = [np.array(each[:, nominal].T, np.int32, order="C") for each in (points, draws)]
    means = np.empty(len(points))
    for start in range(0, len(points), step := max(1, _CELLS // len(draws))):
        rows = slice(start, start + step)
        near = slice(bands[start, 0], bands[rows][-1, 1])
        # Single precision is ample for a mean, and its exponential is several times quicker.
        exponents = (left[rows] @ right[:, near]).astype(np.float32)
        for own, others in zip(*states, strict=True):
            exponents -= np.float32(rate * _MISMATCH) * (own[rows, None] != others[near])
        np.exp(np.maximum(exponents, _FLOOR, out=exponents), out=exponents)
        means[order[rows]] = exponents @ shares[near]
    return np.maximum(means, np.exp(_FLOOR))


def gaussian_kernel(squares: Floats, rate: float) -> Floats:
    """The kernel at these squared distances."""
    return np.exp(np.maximum(squares * -rate, _FLOOR).astype(np.float32)).astype(float)
