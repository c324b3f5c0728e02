"""Runs that search the tails and rare states for variance, and adapt a proposal to what they find.

The adaptation is the cross-entropy method. Its target is the inputs' density times the squared
deviation of the output, and all rounds are pooled by their mixture's weights (Cornuet et al. 2012).
"""

import numpy as np

from chordwalk._util.arrays import Floats
from chordwalk.sensitivity.series import varying
from chordwalk.sensitivity.sobol_indices.analysis import Outputs
from chordwalk.sensitivity.sobol_indices.evaluation import Evaluator
from chordwalk.sensitivity.sobol_indices.problem import SobolProblem
from chordwalk.sensitivity.sobol_indices.proposal import Proposal, fit_proposal
from chordwalk.sensitivity.sobol_indices.sampling_plan import weighted_sample

# A kurtosis of k means that about one run in k carries the variance. A normal output has 3.
_LONG_TAILED_KURTOSIS = 10
_ROUNDS = 3


class Exploration:
    """A power of two of runs from the exploring proposal. Their results are `outputs`."""

    def __init__(self, problem: SobolProblem, evaluate: Evaluator, runs: int) -> None:
        self._problem, self._evaluate, self._runs = problem, evaluate, runs
        self._rng = np.random.default_rng([problem.seed, 3])
        # Each round's proposal, and its number of runs.
        self._rounds = [(Proposal.exploring(problem.cells), runs)]
        self.outputs, self._cube, self._tilts = self._run(*self._rounds[0])
        self._values = self.outputs.values[:, 0, 0].T

    def _run(self, proposal: Proposal, runs: int) -> tuple[Outputs, Floats, Floats]:
        """The results, the points in the cube, and the dependent inputs' part of the densities."""
        layout, cube = weighted_sample(self._problem, proposal, runs, self._rng)
        values = self._evaluate(layout)
        outputs = Outputs(self._evaluate.names, values, layout.base_points, layout.densities)
        return outputs, cube, layout.densities.ravel() / proposal.density(cube)

    def _squares(self) -> tuple[Floats, Floats]:
        """The runs' weights, and the squared standard scores of the responses that vary."""
        complete = np.asarray(np.isfinite(self._values).all(axis=1))
        mixture = sum(runs * each.density(self._cube) for each, runs in self._rounds)
        weights = complete / (mixture * self._tilts)
        values = np.where(complete[:, None], self._values, np.nan)
        values = np.nan_to_num(values[:, varying(self.outputs.names, values)])
        weights /= weights.sum() or 1
        values -= weights @ values
        squares = (values / np.abs(values).max(axis=0)) ** 2
        return weights, squares / (weights @ squares)

    def is_long_tailed(self) -> bool:
        """Whether few runs carry some response's variance, and a proposal could make more."""
        weights, squares = self._squares()
        return len(self._cube) > 0 and bool((weights @ squares**2 > _LONG_TAILED_KURTOSIS).any())

    def adapt(self) -> Proposal:
        """Fit a proposal, in rounds that together cost three quarters of the first runs."""
        for _ in range(_ROUNDS):
            self._rounds.append((self._fitted(), self._runs // 4))
            outputs, cube, tilts = self._run(*self._rounds[-1])
            self._cube, self._tilts = np.hstack([self._cube, cube]), np.r_[self._tilts, tilts]
            self._values = np.vstack([self._values, outputs.values[:, 0, 0].T])
        return self._fitted()

    def _fitted(self) -> Proposal:
        weights, squares = self._squares()
        return fit_proposal(
            self._problem.cells, self._cube, weights, squares.mean(axis=1), self._rng
        )
