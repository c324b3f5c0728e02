"""Estimates from runs of every case: stratified sampling, with a case a stratum (Cochran 1977)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chordwalk._util.arrays import Floats, Indices
from chordwalk.diagnostics.intervals import binomial_interval, half_width


@dataclass(frozen=True)
class Strata:
    """Runs grouped by case.

    Attributes:
        labels: The number of each run's case.
        weights: Each case's probability.
        noisy: Whether two runs of one case may differ.
    """

    labels: Indices
    weights: Floats
    noisy: bool

    @cached_property
    def _counts(self) -> Indices:
        return np.bincount(self.labels, minlength=len(self.weights))

    @property
    def complete(self) -> bool:
        """Whether every case was run."""
        return bool(self._counts.all())

    @property
    def exact(self) -> bool:
        return self.complete and not self.noisy

    @cached_property
    def run_weights(self) -> Floats:
        """Each case's probability, shared among its runs."""
        return np.asarray(self.weights[self.labels] / self._counts[self.labels])

    def mean(self, values: Floats) -> tuple[float, float, float]:
        """The mean and standard deviation of the finite values, and the half-width from noise.

        The half-width is Student's, with Satterthwaite's (1946) degrees of freedom.
        """
        if not (known := np.isfinite(values)).any():
            return math.nan, math.nan, math.nan
        values, weights = values[known], self.run_weights[known] / self.run_weights[known].sum()
        mean = float(values[0] + weights @ (values - values[0]))
        sd = math.sqrt(weights @ (values - mean) ** 2)
        if not (self.complete and self.noisy):
            return mean, sd, 0.0 if self.complete else math.nan
        _, first, labels = np.unique(self.labels[known], return_index=True, return_inverse=True)
        counts, offsets = np.bincount(labels), (values - values[first][labels]) / (sd or 1)
        squares = np.bincount(
            labels, (offsets - (np.bincount(labels, offsets) / counts)[labels]) ** 2
        )
        if not (freedom := counts - 1).any():
            # With no replicate, all of the variation may be noise.
            spread = np.linalg.norm(weights * (values - mean)) / math.sqrt(1 - 1 / len(values) or 1)
            return mean, sd, float(half_width(spread or math.nan, len(values) - 1))
        # A case with a single run is given the pooled variance.
        pooled = squares.sum() / freedom.sum()
        variances = np.where(freedom, squares / np.maximum(freedom, 1), pooled)
        terms = np.bincount(labels, weights**2) * variances
        width = 0.0
        if terms.any():
            shares = terms / terms.sum()
            dof = min(1 / (shares**2 / np.maximum(freedom, 1)).sum(), freedom.sum())
            width = sd * float(half_width(math.sqrt(terms.sum()), dof))
        if not (values % 1).any():
            # The replicates of a flag or a count often agree by chance.
            width = max(width, float(binomial_interval(0, 1 / (weights @ weights))[1]))
        return mean, sd, width

    def probability(self, margins: Floats) -> tuple[float, float, float]:
        """The probability of a margin of 0 or more among finished runs, and limits for all cases.

        The limits count the cases with no result as passes, and then as failures. With noise, they
        are Clopper and Pearson's at Kish's effective sample size. That is conservative, since it
        takes no credit for the differences between the cases.
        """
        weights, known = self.run_weights, ~np.isnan(margins)
        failing, passing = float(weights[margins >= 0].sum()), float(weights[margins < 0].sum())
        unknown = float(weights[~known].sum() + self.weights[self._counts == 0].sum())
        if not known.any():
            return 1.0, 0.0, 1.0
        probability = low = high = failing / (failing + passing)
        if self.noisy:
            size = weights[known].sum() ** 2 / (weights[known] @ weights[known])
            low, high = map(float, binomial_interval(probability * size, size))
        return probability, low * (1 - unknown), min(high * (1 - unknown) + unknown, 1.0)
