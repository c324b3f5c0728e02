"""Sparse polynomial chaos expansions, by forward selection of terms and backward pruning.

The approach is that of Blatman and Sudret (2010). Here a term is kept if it raises the log
likelihood by more than a penalty that grows with its complexity.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import linalg

from chordwalk._util.arrays import Floats, Indices, Mask
from chordwalk.surrogates.basis import Basis, Expansion, as_terms, term_values
from chordwalk.surrogates.polynomial import LeastSquares, Moments
from chordwalk.surrogates.splits import thinned

Product = tuple[int, ...]

_EXACT = 1e-20  # A fit that leaves less than this share of the variance counts as exact.
_PATIENCE = 3  # Selection stops after so many rounds in a row that bring no improvement.
_PIVOT_THRESHOLD = 1e-4  # The share of its squared norm that a term must keep within a batch.
_SCORING_WORK = 1e9  # Multiplications that one round may spend on scoring candidates.


@dataclass(frozen=True)
class Selection:
    """The settings for choosing terms, and what is known of the rows."""

    most_terms: int = 500
    # Whether the inputs are dependent. If so, a term that is nearly collinear with others may be
    # needed. If not, it is refused, since its large coefficient would inflate the indices.
    dependent: bool = False
    # Whether the rows are autocorrelated, so that they hold less information than their number.
    serial: bool = False

    def rows(self, count: int, most: int) -> slice:
        """At most `most` of `count` rows: every k-th of a chain, and otherwise the first ones.

        Other rows are either shuffled, or Sobol points, which lose their balance if thinned.
        """
        return thinned(count, most) if self.serial else slice(most)


def fit_sparse(basis: Basis, points: Floats, response: Floats, rule: Selection) -> Expansion:
    """Choose the terms on a few thousand rows at most, then fit their coefficients to all rows."""
    some = rule.rows(len(points), int(np.clip(1e7 / len(basis.owner), 2000, 10_000)))
    terms = select_terms(basis, basis.features(points[some]), response[some], rule)
    moments = Moments.gather(basis, terms, points, response[:, None])
    return LeastSquares(moments).expansion(basis, terms)


def select_terms(
    basis: Basis,
    features: Floats,
    response: Floats,
    rule: Selection,
    inputs: Mask | None = None,
    weights: Floats | None = None,
) -> Indices:
    """The terms of a sparse polynomial in `inputs` for the response, given the rows' features."""
    search = _ForwardSelection(basis, features, response, rule, inputs, weights)
    stale = 0
    while stale < _PATIENCE and search.grow():
        stale = 0 if search.best_size() > search.size_before else stale + 1
    return search.pruned()


class _ForwardSelection:
    """Forward selection in batches, which keeps a QR factorisation of the chosen terms.

    A candidate is a parent term times one more feature, so one matrix product, in single precision,
    scores all candidates.
    """

    def __init__(
        self,
        basis: Basis,
        features: Floats,
        response: Floats,
        rule: Selection,
        inputs: Mask | None,
        weights: Floats | None,
    ) -> None:
        self.basis, self.features, self.rule = basis, features, rule
        self.rows = len(response)
        self.most = min(rule.most_terms, self.rows // 2)
        usable = basis.owner >= 0 if inputs is None else (basis.owner >= 0) & inputs[basis.owner]
        self.factors = np.flatnonzero(usable)
        self.features32 = features.astype(np.float32)
        self.factors32 = self.features32[self.factors]
        self.squares32 = self.factors32**2
        # Weighted least squares multiplies each row by the square root of its weight.
        self.roots = None if weights is None else np.sqrt(weights / weights.mean())
        self.residual = self._weighted(response - np.average(response, weights=weights))
        self.total = self.error = float(self.residual @ self.residual)
        self.orthonormal = np.empty((self.most + 1, self.rows))
        self.orthonormal[0] = self._weighted(np.full(self.rows, self.rows**-0.5))
        self.triangle = np.zeros((self.most, self.most))
        self.products: list[Product] = []
        self.projections: list[float] = []
        self.penalties: list[float] = []
        self.net_gains = [0.0]
        self.size_before = 0
        self.tried: set[Product] = set()
        self.norms: dict[Product, Floats] = {}
        # There are fewer simple terms than complex ones to choose from, so a simple term is less
        # likely to fit by chance, and gets a lower penalty.
        count = max(2, len(np.unique(basis.owner[self.factors])))
        self.complexity = np.log(count * np.maximum(basis.degree, 1) ** 1.5)
        self.complexity[0] = 0
        # Linear terms and their pairs are always parents, since inputs with no main effect can
        # still interact.
        linear = [int(factor) for factor in self.factors if basis.degree[factor] == 1]
        self.first_parents: list[Product] = [(factor,) for factor in linear]
        if len(linear) <= 12:
            pairs = combinations(linear, 2)
            self.first_parents += [(a, b) for a, b in pairs if basis.owner[a] != basis.owner[b]]

    def _weighted(self, values: Floats) -> Floats:
        if self.roots is not None:
            values *= self.roots.astype(values.dtype)
        return values

    def best_size(self) -> int:
        """The number of terms at which the penalised likelihood has been highest."""
        return int(np.argmax(np.cumsum(self.net_gains)))

    def _parents(self) -> list[Product]:
        """The terms to extend: the strongest so far, and those less one of their factors."""
        most = int(np.clip(_SCORING_WORK / self.rows / len(self.factors), 20, 600))
        strongest = np.argsort(-np.abs(self.projections))[: most // 2]
        parents: dict[Product, None] = {(): None}
        for product in (self.products[k] for k in strongest):
            parents[product] = None
            parents.update(dict.fromkeys(combinations(product, len(product) - 1)))
        return list(parents | dict.fromkeys(self.first_parents))[:most]

    def _candidates(self, count: int) -> tuple[list[Product], Floats]:
        """The most promising new terms, and the penalty of each on the scale of chi-squared."""
        parents = self._parents()
        terms = as_terms(parents)
        values = self._weighted(term_values(self.features32, terms))
        if fresh := [k for k, parent in enumerate(parents) if parent not in self.norms]:
            norms = values[fresh] ** 2 @ self.squares32.T + 1e-6 * self.rows
            self.norms.update(zip((parents[k] for k in fresh), norms, strict=True))
        values *= (self.residual / np.sqrt(self.error)).astype(np.float32)
        scores = (values @ self.factors32.T) ** 2 / np.array([self.norms[p] for p in parents])
        scores[self.basis.members(terms)[:, self.basis.owner[self.factors]]] = 0
        complexity = self.complexity[terms].sum(axis=1)[:, None] + self.complexity[self.factors]
        penalties = 2 + 2 * np.minimum(complexity, np.log(max(scores.size, 2000)))
        merit = (scores / penalties).ravel()
        top = np.argpartition(-merit, min(6 * count, merit.size - 1))[: 6 * count]
        found: dict[Product, float] = {}
        top = top[np.argsort(-merit[top])][: np.count_nonzero(merit[top] > 0)]
        rows, columns = np.divmod(top, len(self.factors))
        ranked = rows.tolist(), self.factors[columns].tolist(), penalties.ravel()[top].tolist()
        for parent, factor, penalty in zip(*ranked, strict=True):
            if (product := tuple(sorted((*parents[parent], factor)))) not in self.tried:
                found[product] = penalty
                if len(found) == count:
                    break
        return list(found), np.array(list(found.values()))

    def _variance_inflation(self, values: Floats) -> Floats:
        """How much autocorrelation multiplies the variance of each term's score, as in an AR(1)."""
        scores = values * self.residual
        scores -= scores.mean(axis=1, keepdims=True)
        lagged = np.einsum("ij,ij->i", scores[:, 1:], scores[:, :-1])
        squares = np.einsum("ij,ij->i", scores, scores) + 1e-300
        correlation = np.clip(lagged / squares, 0, 0.999)
        return (1 + correlation) / (1 - correlation)

    def grow(self) -> bool:
        """Add a batch of terms. Returns False if there is nothing more to try."""
        size = self.size_before = len(self.products)
        batch = min(self.most - size, 6 + size // 4)
        if batch <= 0 or not len(self.factors) or self.error <= _EXACT * self.total:
            return False
        products, penalties = self._candidates(3 * batch + 12)
        if not products:
            return False
        values = self._weighted(term_values(self.features, as_terms(products)))
        if self.rule.serial:
            penalties = penalties * self._variance_inflation(values)
        known = self.orthonormal[: size + 1]
        overlap = values @ known.T
        values -= overlap @ known
        gram = values @ values.T
        floor = self.rows * (1e-8 if self.rule.dependent else 0.02)
        self.tried.update(products[k] for k in np.flatnonzero(np.diag(gram) <= floor))
        chosen, upper = self._choose(gram, values @ self.residual, penalties, batch, floor)
        if not chosen:
            return True
        added = linalg.lapack.dtrtri(upper)[0].T @ values[chosen]
        end = size + len(chosen)
        self.orthonormal[size + 1 : end + 1] = added
        self.triangle[:size, size:end] = overlap[chosen, 1:].T
        self.triangle[size:end, size:end] = upper
        projections = added @ self.residual
        self.residual = self.residual - projections @ added
        self.error = float(self.residual @ self.residual)
        errors = self.error + np.r_[np.cumsum(projections[::-1] ** 2)[::-1], 0]
        gains = -np.diff(np.log(np.maximum(errors, _EXACT * self.total)))
        freedom = self.rows - 2 - np.arange(size, end)
        self.net_gains += list(freedom * gains - penalties[chosen])
        self.products += [products[k] for k in chosen]
        self.tried.update(self.products[size:])
        self.projections += list(projections)
        self.penalties += list(penalties[chosen])
        return True

    def _choose(
        self, gram: Floats, cross: Floats, penalties: Floats, batch: int, floor: float
    ) -> tuple[list[int], Floats]:
        """Exact forward selection among a few candidates, and the Cholesky factor of the chosen."""
        norms = np.diag(gram).copy()
        # Threshold pivoting: a pivot that has nearly cancelled magnifies rounding errors, until an
        # aliased term looks new. Such a term waits a round, and is then projected row by row.
        least = np.maximum(floor, _PIVOT_THRESHOLD * norms)
        factor = np.zeros((batch, len(gram)))
        chosen: list[int] = []
        first = 0.0
        for step in range(batch):
            merit = np.where(norms > least, cross**2 / np.maximum(norms, floor) / penalties, 0)
            best = int(np.argmax(merit))
            first = first or merit[best]
            # Leave far weaker terms to the next round, which may have better candidates.
            if merit[best] <= 1e-3 * first:
                break
            length = np.sqrt(norms[best])
            factor[step] = (gram[best] - factor[:step, best] @ factor[:step]) / length
            cross = cross - factor[step] * (cross[best] / length)
            norms -= factor[step] ** 2
            norms[best] = 0
            chosen.append(best)
        return chosen, np.triu(factor[: len(chosen), chosen])

    def pruned(self) -> Indices:
        """The terms of the best model so far, less those that later terms made unnecessary."""
        size = self.best_size()
        if not size:
            return as_terms([])
        projections, penalties = np.array(self.projections), np.array(self.penalties[:size])
        error = max(self.error + (projections[size:] ** 2).sum(), _EXACT * self.total)
        root = linalg.lapack.dtrtri(self.triangle[:size, :size])[0]
        inverse, solution = root @ root.T, root @ projections[:size]
        kept = np.ones(size, dtype=bool)
        while kept.any():
            losses = np.where(kept, solution**2 / np.maximum(np.diag(inverse), 1e-300), np.inf)
            benefit = (self.rows - 1 - kept.sum()) * np.log1p(losses / error) / penalties
            weakest = int(np.argmin(benefit))
            if benefit[weakest] > 0.5:
                break
            sweep = inverse[weakest] / inverse[weakest, weakest]
            solution -= solution[weakest] * sweep
            inverse -= np.outer(inverse[weakest], sweep)
            error += losses[weakest]
            kept[weakest] = False
        return as_terms([self.products[k] for k in np.flatnonzero(kept)])
