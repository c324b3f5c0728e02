"""Runs in the rare states and tails that a study's sample may lack, to check its rankings.

A ranking's model is judged by its weighted error on those runs. If that error matters, the indices
are taken from a surrogate of both sets of runs, weighted by the balance heuristic.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from chordwalk.sensitivity.data import parse_groups
from chordwalk.sensitivity.rare_states import Tilt
from chordwalk.sensitivity.sobol_indices.analysis import Estimates, Outputs
from chordwalk.sensitivity.sobol_indices.problem import SobolProblem
from chordwalk.sensitivity.sobol_indices.proposal import Proposal
from chordwalk.sensitivity.sobol_indices.sampling_plan import weighted_sample
from chordwalk.sensitivity.sobol_indices.surrogate import Surrogates
from chordwalk.sensitivity.table_importance.result import Finding, Importance, prognosis_of

CHECK_RUNS = 128
# A run is remote if the check is this many times more likely to make it than the sample is.
_REMOTE = 4.0
_NEGLIGIBLE_SHARE = 0.01


class TailCheck:
    """Of dependent inputs, only rare states are checked. `groups` are those of the rankings."""

    def __init__(self, space: Any, groups: Any, seed: int) -> None:
        self._problem = problem = SobolProblem(space, None, False, "surrogate", seed)
        inputs, self._columns = problem.population, problem.population.columns
        self._sets = np.array([*problem.sets, *parse_groups(groups, self._columns.names).values()])
        # The runs depend on the seed alone, so a study that is extended can reuse them.
        self._proposal: Proposal | Tilt | None = (
            Tilt(inputs, inputs.categories, seed)
            if inputs.dependent
            else Proposal.for_design(problem.cells, CHECK_RUNS // 4, most=0.8)
        )

    def scenarios(self, sample_size: int) -> pd.DataFrame | None:
        """The check runs, or None if a sample of this size reaches every state and tail."""
        if not self._proposal:
            return None
        rng = np.random.default_rng([self._problem.seed, 4])
        if isinstance(self._proposal, Tilt):
            return self._columns.decode(self._proposal.draw(CHECK_RUNS, rng))
        if not Proposal.for_design(self._problem.cells, sample_size):
            return None
        layout, _ = weighted_sample(self._problem, self._proposal, CHECK_RUNS, rng)
        return self._columns.decode(layout.points(0, CHECK_RUNS))

    def corrected(
        self, found: Importance, sample: pd.DataFrame, checks: pd.DataFrame
    ) -> Importance | None:
        """The ranking with new indices, or None if the check runs agree with its model."""
        assert self._proposal is not None
        names, runs = list(found.responses), pd.concat([sample, checks], ignore_index=True)
        points, values = self._columns.encode(runs), runs[names].to_numpy(dtype=float)
        dependent = self._problem.population.dependent
        ratios = self._proposal.density(
            points.T if dependent else self._problem.cells.cube_of(points.T)
        )
        densities = (len(sample) + len(checks) * ratios) / len(runs)
        remote = (runs.index >= len(sample)) & (ratios > _REMOTE) & np.isfinite(values).all(axis=1)
        if not remote.any():
            return None
        residuals = values[remote] - np.reshape(found.predict(runs[remote]), (-1, len(names)))
        unexplained = 1 - np.array([prognosis_of(each).cop for each in found.findings.values()])
        excess = (residuals / values[: len(sample)].std(axis=0)) ** 2 - unexplained
        if not (1 / densities[remote] @ excess > _NEGLIGIBLE_SHARE * len(runs)).any():
            return None
        order = np.random.default_rng(self._problem.seed).permutation(len(runs))
        pooled = (
            values[order].T[:, None, None],
            points[order].T[:, None],
            densities[None, None, order],
        )
        analysis = replace(self._problem.analysis("surrogate"), sets=self._sets)
        estimates = Surrogates(analysis, Outputs(tuple(names), *pooled)).estimates()
        findings = {
            n: _with_indices(found, found.findings[n], each, dependent)
            for n, each in estimates.items()
        }
        note = (
            "Runs in rare states or far tails contradict the model of the sample. The indices and "
            "the inputs to keep allow for those runs, but the CoP, effects and predictions do not."
        )
        return replace(found, findings=findings, notes=(note,))


def _with_indices(
    found: Importance, finding: Finding, estimates: Estimates, dependent: bool
) -> Finding:
    """An input is kept if its total index matters, or else its upper limit if only that is known.

    With dependent inputs, the runs in rare states only widen the intervals.
    """
    prognosis, table = prognosis_of(finding), finding.table.assign(**estimates.columns)
    table["cop"] = max(prognosis.cop, 0) * table["total"]
    totals = table["total_high" if dependent or estimates.surrogate == "mean" else "total"]
    keep = [name for name in found.names if totals[name] >= found.coi_min]
    prognosis = replace(prognosis, keep=keep)
    return replace(finding, table=table, prognosis=prognosis, deviation=estimates.deviation)
