"""Polynomial chaos expansions: sums of products of orthonormal functions of single inputs.

The functions, called features, are made orthonormal under each input's own distribution (arbitrary
polynomial chaos; Oladyshkin and Nowak 2012). With independent inputs, a squared coefficient is then
the variance of its term, and a Sobol index is a sum of squared coefficients (Sudret 2008).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import NDArray
from scipy import linalg

from chordwalk._util.arrays import Floats, Indices, Mask

_MOST_NODES = 8192
_BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class Measure:
    """One input's distribution, as sorted nodes with weights. A category's nodes are its codes."""

    nodes: Floats
    weights: Floats
    categorical: bool = False

    @classmethod
    def of_column(cls, column: Floats, categorical: bool) -> Self:
        nodes, counts = np.unique(column, return_counts=True)
        if len(nodes) > _MOST_NODES:
            # Merge neighbouring nodes to bound the cost, but keep both ends, which set the range.
            starts = np.r_[0, np.linspace(1, len(nodes) - 1, _MOST_NODES).astype(np.intp)]
            moments = np.add.reduceat((nodes - nodes[0]) * counts, starts)
            counts = np.add.reduceat(counts, starts)
            nodes = nodes[0] + moments / counts
        return cls(nodes, counts / len(column), categorical)

    def quantiles(self, levels: Floats) -> Floats:
        return np.interp(levels, np.cumsum(self.weights) - self.weights / 2, self.nodes)

    @cached_property
    def varies(self) -> bool:
        """Whether the input takes several values that differ by more than rounding error."""
        return bool(np.ptp(self.nodes) > 8 * np.spacing(np.abs(self.nodes).max()))


class CategoryContrasts:
    """Orthonormal Helmert contrasts, each of one state against all the more common states."""

    def __init__(self, measure: Measure) -> None:
        order = np.argsort(-measure.weights, kind="stable")
        order = order[measure.weights[order] > 0]
        codes, weights = measure.nodes[order].astype(np.intp), measure.weights[order]
        self.degrees = np.ones(len(codes) - 1, dtype=np.intp)
        # States that the measure lacks have no effect. The last column stands for all later ones.
        self._table = np.zeros((len(codes) - 1, int(measure.nodes.max()) + 2))
        for k, before in enumerate(np.cumsum(weights)[:-1]):
            own = weights[k + 1]
            self._table[k, codes[: k + 1]] = -np.sqrt(own / before / (own + before))
            self._table[k, codes[k + 1]] = np.sqrt(before / own / (own + before))

    def evaluate(self, column: Floats, out: Floats) -> None:
        out[:] = self._table.take(column.astype(np.intp), axis=1, mode="clip")


class OrthonormalPolynomials:
    """The features of a numeric input, made orthonormal by a QR factorisation.

    High powers of a long-tailed input have most of their variance where no rows lie. For such an
    input only the lowest powers are used, and the other features are polynomials of a smooth,
    bounded approximation to its rank. `true_polynomials` turns that off.
    """

    def __init__(self, measure: Measure, size: int, true_polynomials: bool) -> None:
        nodes, weights = measure.nodes, measure.weights
        size = min(size, len(nodes) - 1)
        self._center = nodes[0] + weights @ (nodes - nodes[0])
        reach = np.abs(nodes - self._center).max()
        self._scale = reach * np.sqrt(weights @ ((nodes - self._center) / reach) ** 2)
        standard = (nodes - self._center) / self._scale
        self._powers = size if true_polynomials and size <= 6 else min(size, 3)
        self._knots = np.empty(0)
        if not true_polynomials and np.ptp(standard) > 4.5:
            knots = (measure.quantiles(np.linspace(0.03, 0.97, 9)) - self._center) / self._scale
            self._knots = np.unique(knots) if np.ptp(knots) > 0 else np.array([-1.0, 1.0])
            kurtosis = weights @ standard**4
            self._powers = min(size, 3 if kurtosis < 4.5 else 2 if kurtosis < 15 else 1)
        warped = self._warp(standard)
        # Leave a margin, since new rows may lie a little outside the range of a sample.
        margin = np.ptp(warped) * min(0.05, 4 * max(weights[0], weights[-1]))
        self._ends = (warped.min() - margin, warped.max() + margin)
        self._size = size
        raw = (self._raw(nodes) * np.sqrt(weights)).T
        triangle = linalg.qr(raw, mode="r", check_finite=False)[0][: size + 1]
        distinct = np.abs(np.diag(triangle)) > 1e-9 * np.linalg.norm(raw, axis=0)
        self._size = int(np.cumprod(distinct).sum()) - 1
        self._powers = min(self._powers, self._size)
        triangle = triangle[: self._size + 1, : self._size + 1]
        self._transform = linalg.lapack.dtrtri(triangle)[0].T[1:]
        self.degrees = np.arange(1, self._size + 1)

    def _warp(self, standard: Floats) -> Floats:
        """Approximate the rank by a sum of sigmoids at the input's quantiles, if it has tails."""
        if not len(self._knots):
            return standard
        widths = 2 * np.gradient(self._knots)
        offsets = (standard - self._knots[:, None]) / widths[:, None]
        return (offsets / np.sqrt(1 + offsets**2)).sum(axis=0)

    def _raw(self, column: Floats) -> Floats:
        """The features before orthonormalisation: low powers, then Chebyshev polynomials."""
        standard = (column - self._center) / self._scale
        raw = np.ones((self._size + 1, len(column)))
        for power in range(self._powers):
            np.multiply(raw[power], standard, out=raw[power + 1])
        if extra := self._size - self._powers:
            low, high = self._ends
            # Hold the high degrees constant outside the range, where they would grow without bound.
            unit = np.clip((2 * self._warp(standard) - low - high) / (high - low), -1, 1)
            last = extra if len(self._knots) else self._size
            raw[-extra:] = chebvander(unit, last).T[-extra:]
        return raw

    def evaluate(self, column: Floats, out: Floats) -> None:
        np.matmul(self._transform, self._raw(column), out=out)


class Basis:
    """The features of all inputs, numbered in order. Feature 0 is the constant 1.

    A term is a row of feature numbers, padded with zeros, and its value is their product.

    Attributes:
        degree: The degree of each feature. A category's contrasts have degree 1.
        owner: The input to which each feature belongs, or -1 for the constant.
    """

    def __init__(
        self, measures: Sequence[Measure], size: int, *, true_polynomials: bool = False
    ) -> None:
        """Give each numeric input at most `size` features."""
        self.inputs = len(measures)
        self._families = {
            index: CategoryContrasts(each)
            if each.categorical
            else OrthonormalPolynomials(each, size, true_polynomials)
            for index, each in enumerate(measures)
            if each.varies
        }
        self.categorical = np.array([each.categorical for each in measures])
        self.degree = np.concatenate([[0], *(each.degrees for each in self._families.values())])
        self.owner = np.concatenate(
            [[-1], *(np.full(len(each.degrees), k) for k, each in self._families.items())]
        )
        ends = np.searchsorted(self.owner, np.arange(self.inputs + 1)).tolist()
        self._spans = [slice(*pair) for pair in pairwise(ends)]

    def features(self, points: Floats, inputs: Iterable[int] | None = None) -> Floats:
        """An array (features, rows). With `inputs`, the features of the others are left unset."""
        features = np.empty((len(self.owner), len(points)))
        features[0] = 1
        for index in self._families if inputs is None else inputs:
            self._families[index].evaluate(points[:, index], features[self._spans[index]])
        return features

    def blocks(
        self, points: Floats, terms: Indices, width: int = 0
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the rows, each with the features that the terms need there.

        A slice is short enough that one value a term, or `width` values a row, take little memory.
        """
        inputs = np.unique(self.owner[terms[terms > 0]]).tolist()
        step = max(256, _BLOCK_CELLS // max(width, len(terms), len(self.owner)))
        for start in range(0, len(points), step):
            rows = slice(start, start + step)
            yield rows, self.features(points[rows], inputs)

    def members(self, terms: Indices) -> Mask:
        """An array (terms, inputs): which inputs each term holds."""
        held = np.zeros((len(terms), self.inputs + 1), dtype=bool)
        held[np.arange(len(terms))[:, None], self.owner[terms]] = True
        return held[:, :-1]


def as_terms(products: Sequence[tuple[int, ...]]) -> Indices:
    """Pad tuples of feature numbers with zeros, to make an array (terms, factors)."""
    width = max(1, max(map(len, products), default=1))
    padded = [product + (0,) * (width - len(product)) for product in products]
    return np.array(padded, dtype=np.intp).reshape(len(products), width)


def as_products(terms: Indices) -> list[tuple[int, ...]]:
    """The inverse of `as_terms`."""
    return [tuple(sorted(filter(None, term))) for term in terms.tolist()]


def term_values(features: NDArray[Any], terms: Indices) -> NDArray[Any]:
    """The value of each term at each row, as an array (terms, rows)."""
    values = np.empty((len(terms), features.shape[1]), dtype=features.dtype)
    step = max(1, 2**15 // max(1, features.shape[1]))  # A block fits the processor's cache.
    for start in range(0, len(terms), step):
        block, out = terms[start : start + step], values[start : start + step]
        np.take(features, block[:, 0], axis=0, out=out, mode="clip")
        for factor in block.T[1:]:
            if factor.any():
                out *= features[factor]
    return values


@dataclass(frozen=True)
class Expansion:
    """A polynomial chaos expansion: a constant plus a weighted sum of terms. A `Surrogate`."""

    basis: Basis
    terms: Indices
    coefficients: Floats
    intercept: float

    @cached_property
    def members(self) -> Mask:
        return self.basis.members(self.terms)

    @property
    def used(self) -> Mask:
        return np.asarray(self.members.any(axis=0))

    def expansion(self) -> Self:
        return self

    def predict(self, points: Floats) -> Floats:
        return self.intercept + self.parts(points, np.ones((1, len(self.terms))))[0]

    def parts(self, points: Floats, weights: Floats | Mask) -> Floats:
        """An array (parts, rows): for each row of `weights`, the sum of the terms so weighted."""
        scaled = weights * self.coefficients
        parts = np.empty((len(weights), len(points)))
        for rows, features in self.basis.blocks(points, self.terms):
            parts[:, rows] = scaled @ term_values(features, self.terms)
        return parts


@dataclass(frozen=True)
class Expansions:
    """Expansions of several responses in one set of terms. `coefficients` is (terms, responses)."""

    basis: Basis
    terms: Indices
    coefficients: Floats
    intercepts: Floats

    @classmethod
    def of(cls, one: Expansion) -> Self:
        return cls(one.basis, one.terms, one.coefficients[:, None], np.array([one.intercept]))

    def mixed(self, weights: Floats) -> Expansion:
        """The expansion of a weighted sum of the responses."""
        intercept = float(self.intercepts @ weights)
        return Expansion(self.basis, self.terms, self.coefficients @ weights, intercept)

    def predict(self, points: Floats) -> Floats:
        """An array (rows, responses)."""
        units = Expansion(self.basis, self.terms, np.ones(len(self.terms)), 0.0)
        return self.intercepts + units.parts(points, self.coefficients.T).T
