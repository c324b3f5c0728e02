"""Sobol indices of a surrogate, with intervals that include its error on real runs.

Write the model as f = g + r, with the surrogate g as a control variate. The variance of g in any
set of terms is known exactly. That of f differs from it by twice the covariance of those terms with
r, which weighted runs estimate, and by a part of the variance of r, which may be none or all of it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse, special

from chordwalk._util.arrays import Floats, Indices, Mask
from chordwalk.sensitivity.sobol_indices.gamma_limit import gamma_upper_limit
from chordwalk.surrogates.basis import Expansions, term_values
from chordwalk.surrogates.shared_fit import ValidatedFit

_BATCHES = 32
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Runs:
    """Points (rows, inputs), their `values` (rows, responses), and their importance weights."""

    points: Floats
    values: Floats
    weights: Floats

    def take(self, rows: Mask | Indices | slice) -> Self:
        return type(self)(self.points[rows], self.values[rows], self.weights[rows])

    def variances(self) -> Floats:
        means = np.average(self.values, axis=0, weights=self.weights)
        return np.average((self.values - means) ** 2, axis=0, weights=self.weights)

    def mean_squares(self) -> tuple[Floats, Floats]:
        """Each response's weighted mean square, and an upper limit on it."""
        terms = self.weights[:, None] * self.values**2 / self.weights.sum()
        errors = terms.std(axis=0) * np.sqrt(len(terms))
        return terms.sum(axis=0), gamma_upper_limit(terms.sum(axis=0), errors, terms.max(axis=0))


@dataclass(frozen=True)
class Evidence:
    """What real runs say of a surrogate. Each array has an entry a response.

    Attributes:
        residuals: At runs that had no part in their own prediction.
        fresh: True if those runs had no part in the final fit either.
        rows: The number of runs behind the error of the coefficients.
        variances: The variance of the response.
        missed: The share of the variance that the surrogate fails to predict.
        most_missed: An upper limit on that share.
    """

    residuals: Runs
    fresh: bool
    rows: int
    variances: Floats
    missed: Floats
    most_missed: Floats

    @classmethod
    def of(cls, fit: ValidatedFit, design: Runs, check: Runs | None) -> Self:
        """The limit must hold on held-out rows, on all the design's rows, and on the check runs."""
        groups = [design] if check is None else [design, check]
        left = [replace(g, values=g.values - fit.expansions.predict(g.points)) for g in groups]
        left.insert(1, replace(design.take(fit.held), values=fit.residuals))
        means, limits = zip(*(each.mean_squares() for each in left), strict=True)
        variances = np.maximum(groups[-1].variances(), 1e-300)
        # Few runs may overstate a long-tailed variance, which would excuse too large an error.
        least = np.minimum(variances, (fit.expansions.coefficients**2).sum(axis=0) + means[-1])
        most_missed = np.minimum((np.max(limits, axis=0) + 1e-300) / (least + 1e-300), 1)
        missed = (np.max(means, axis=0) if check is None else means[-1]) / variances
        rows = len(groups[-1].points)
        return cls(left[-1], check is not None, rows, variances, missed, most_missed)


def term_weights(
    members: Mask, sets: Mask, pairs: tuple[Indices, Indices] | None
) -> dict[str, sparse.csr_array]:
    """For each kind of index, an array (indices, terms): how much of a term's variance counts."""
    orders = members.sum(axis=1)
    overlaps = sets.astype(np.float64) @ members.T
    dense = {"first": overlaps == orders, "total": overlaps > 0, "shapley": overlaps / orders}
    found = {kind: sparse.csr_array(each, dtype=np.float64) for kind, each in dense.items()}
    if pairs is not None:
        # A term is an interaction of two disjoint sets if it touches both, and nothing else.
        counts, touched = sparse.csr_array(overlaps), found["total"]
        both = (counts[pairs[0]] + counts[pairs[1]]) * touched[pairs[0]] * touched[pairs[1]]
        both.data = (both.data == orders[both.indices]).astype(np.float64)
        found["second"] = both
    return found


def surrogate_indices(
    expansions: Expansions, kinds: dict[str, sparse.csr_array], evidence: Evidence, noisy: Mask
) -> dict[str, Floats]:
    """Arrays (indices, responses) of the estimates of each kind, and of their limits."""
    weights = sparse.vstack(list(kinds.values()), format="csr")
    squares = expansions.coefficients**2
    variances = np.maximum(squares.sum(axis=0), 1e-300)
    shares = weights @ squares / variances
    # By the delta method, each batch of runs gives a correction to each share.
    residuals, corrections = evidence.residuals, []
    count = len(residuals.points)
    weighted = residuals.weights[:, None] * residuals.values / residuals.weights.sum()
    features = expansions.basis.features(residuals.points)
    for rows in np.array_split(np.arange(count), min(count, _BATCHES)):
        covariances = term_values(features[:, rows], expansions.terms) @ weighted[rows]
        changes = 2 * expansions.coefficients * covariances / variances
        corrections.append(weights @ changes - shares * changes.sum(axis=0))
    batches = len(corrections)
    errors = np.std(corrections, axis=0, ddof=1) * np.sqrt(batches * count / evidence.rows)
    half_widths = special.stdtrit(batches - 1, 0.975) * errors + _ROUNDING
    corrected = (shares + evidence.fresh * np.sum(corrections, axis=0)).clip(0, 1)
    explained = corrected * (1 - evidence.most_missed)
    low = (explained - half_widths).clip(0, 1)
    high = (explained + evidence.most_missed + half_widths).clip(0, 1)
    # Where there is no noise, the missed variance belongs to the inputs. It is shared among the
    # terms by their reliability, the part of a squared coefficient that is not its error.
    missed = np.where(noisy, 0, evidence.missed.clip(0, 0.9))
    reliability = squares / (squares + missed * variances / evidence.rows + 1e-300)
    spread = weights @ reliability / np.maximum(reliability.sum(axis=0), 1e-300)
    estimates = (corrected * (1 - missed) + spread * missed).clip(low, high)
    ends = np.cumsum([each.shape[0] for each in kinds.values()])[:-1]
    return {
        kind + suffix: part
        for suffix, whole in (("", estimates), ("_low", low), ("_high", high))
        for kind, part in zip(kinds, np.split(whole, ends), strict=True)
    }
