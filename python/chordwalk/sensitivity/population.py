"""The joint distribution of a model's inputs, in the form that sensitivity analysis needs."""

from typing import Any

import numpy as np
from scipy import special

from chordwalk.sensitivity.basis import Measure
from chordwalk.sensitivity.rows import Columns
from chordwalk.spaces.factors import Categories
from chordwalk.spaces.inputs import as_inputs
from chordwalk.spaces.marginals import Distribution, Marginal


class Population:
    def __init__(self, inputs: Any) -> None:
        self.inputs = as_inputs(inputs)
        self.columns = Columns(tuple(self.inputs.names), self.inputs.categories)
        self.dependent = bool(self.inputs.dependent)

    def measures(self) -> list[Measure]:
        return [_measure(self.inputs.marginals[name]) for name in self.columns.names]


def _measure(marginal: Marginal) -> Measure:
    if isinstance(marginal, Categories):
        weights = np.asarray(marginal.weights, dtype=np.float64)
        return Measure(np.arange(len(weights), dtype=np.float64), weights / weights.sum(), True)
    # The trapezoid rule in normal scores is exact to rounding for smooth quantile functions.
    scores = np.linspace(-7, 7, 701)
    nodes, weights = marginal.quantile(special.ndtr(scores)), np.exp(-(scores**2) / 2)
    if isinstance(marginal, Distribution) and not marginal.continuous:
        nodes = np.unique(nodes)
        weights = np.diff(marginal.scipy.cdf(nodes), prepend=0)
    return Measure(nodes, weights / weights.sum())
