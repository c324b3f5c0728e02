"""Fitting surrogates to the outputs of a design, and judging them by real runs."""

from dataclasses import replace

import numpy as np

from chordwalk._util.arrays import Floats
from chordwalk._util.resources import one_blas_thread
from chordwalk.errors import InvalidInput
from chordwalk.sensitivity.intervals import game_on_draws, index_columns, unknown_columns
from chordwalk.sensitivity.series import find_series
from chordwalk.sensitivity.sobol_indices.analysis import Analysis, Estimates, Outputs, require_runs
from chordwalk.sensitivity.sobol_indices.control_variate import (
    Evidence,
    Runs,
    surrogate_indices,
    term_weights,
)
from chordwalk.sensitivity.unseen import unvisited_states
from chordwalk.surrogates.basis import Basis, Expansions, Measure
from chordwalk.surrogates.model_selection import select_model, surrogate_basis
from chordwalk.surrogates.polynomial import Polynomial
from chordwalk.surrogates.shared_fit import ValidatedFit, fit_shared
from chordwalk.surrogates.sparse_pce import Selection
from chordwalk.surrogates.splits import even_splits

_ENOUGH_HELD_OUT = 200
_OUTERMOST = 4e-11  # The probability beyond 6.5 normal scores.


class Surrogates:
    """A surrogate for each response that varies. The steps of a series share one."""

    def __init__(self, analysis: Analysis, outputs: Outputs) -> None:
        self._analysis, self._names = analysis, outputs.names
        alone = {outputs.names[at]: at for at in outputs.varying()}
        groups = []
        if not analysis.dependent:
            for steps in find_series(outputs.names).values():
                groups.append([alone.pop(name) for name in steps.values() if name in alone])
        groups = [group for group in groups if group] + [[at] for at in alone.values()]
        with one_blas_thread():
            self._fits = [_Surrogate(analysis, outputs, group) for group in groups]

    def estimates(self, check: Outputs | None = None) -> dict[str, Estimates]:
        """The estimates of each response that varies, judged also by the fresh runs of `check`."""
        found: dict[int, Estimates] = {}
        with one_blas_thread():
            for fit in self._fits:
                found |= zip(fit.responses, fit.estimates(check), strict=True)
        # Nothing is known of a response that only the check has seen to vary.
        for at in set(check.varying(required=False) if check else ()) - found.keys():
            assert check is not None
            runs = _runs(check, [at])
            deviation = float(np.sqrt(runs.variances()[0]))
            found[at] = replace(_unknown(self._analysis), deviation=deviation)
        return {self._names[at]: found[at] for at in sorted(found)}


class _Surrogate:
    """One fit, to one response or to the steps of one series."""

    def __init__(self, analysis: Analysis, outputs: Outputs, responses: list[int]) -> None:
        self._analysis, self.responses = analysis, responses
        runs = _runs(outputs, responses)
        require_runs(outputs.names[responses[0]], len(runs.points))
        # Responses are brought to unit size, so that their squares neither overflow nor vanish.
        self._offsets, spans = np.median(runs.values, axis=0), np.ptp(runs.values, axis=0)
        self._scales = np.where(spans > 0, spans, 1.0)
        runs, self._noise = self._standardised(runs), np.full(len(responses), np.inf)
        # The first two runs are at one point, and so measure the noise.
        if not analysis.dependent and np.array_equal(*runs.points[:2]):
            self._noise, runs = np.ptp(runs.values[:2], axis=0), runs.take(slice(1, None))
        self._measures = self._declared = analysis.measures or []
        self._runs = runs
        if (draws := analysis.reference_draws) is not None:
            # The reference draws lack rare states, so runs in those go last, to test the fit.
            self._runs = runs.take(np.argsort(-runs.weights, kind="stable"))
            runs = runs.take(runs.weights == runs.weights.max())
            require_runs(outputs.names[responses[0]], len(runs.points))
            self._measures = analysis.columns.measures(np.vstack([draws, runs.points]))
            planned = outputs.base_points[:, 0].T
            self._declared = analysis.columns.measures(np.vstack([draws, planned]))
        self._basis = surrogate_basis(self._measures, len(runs.points))
        if len(self._basis.owner) == 1:
            raise InvalidInput("Every input is constant, so none can explain the response.")
        self._fit = self._fitted(runs)

    def _standardised(self, runs: Runs) -> Runs:
        return replace(runs, values=(runs.values - self._offsets) / self._scales)

    def _fitted(self, runs: Runs) -> ValidatedFit:
        points, values, weights = runs.points, runs.values, runs.weights
        splits = even_splits(len(points), enough=_ENOUGH_HELD_OUT)
        if len(self.responses) > 1 or np.ptp(weights):
            return fit_shared(self._basis, points, values, weights, splits)
        plain = Basis(self._measures, 3, true_polynomials=True)
        rule = Selection(dependent=self._analysis.dependent)
        best = select_model(self._basis, plain, points, values[:, 0], splits, Polynomial(2), rule)
        held = np.concatenate([held for _, held in splits])[: len(best.observed)]
        residuals = (best.observed - best.predicted)[:, None]
        return ValidatedFit(best.name, Expansions.of(best.model.expansion()), held, residuals)

    def estimates(self, check: Outputs | None) -> list[Estimates]:
        fresh = None if check is None else self._standardised(_runs(check, self.responses))
        evidence = Evidence.of(self._fit, self._runs, fresh)
        seen = np.vstack([each.points for each in (self._runs, fresh) if each])
        if unvisited := tuple(unvisited_states(self._analysis.columns, self._declared, seen)):
            evidence = replace(evidence, most_missed=np.ones(len(self.responses)))
        stacked, estimates = self._columns(evidence), []
        variances = evidence.variances
        if not self._analysis.dependent:
            # The surrogate's own variance is exact, so the steps of a series get precise weights.
            variances = (self._fit.expansions.coefficients**2).sum(
                axis=0
            ) + evidence.missed * variances
        deviations = np.sqrt(variances) * self._scales
        for at, cop in enumerate((1 - evidence.missed).tolist()):
            columns = {name: column[:, at] for name, column in stacked.items()}
            pairs = {n: columns.pop(n) for n in list(columns) if n.startswith("second")} or None
            each = Estimates(columns, 0.0, pairs, self._fit.name)
            each = each if columns else _unknown(self._analysis)
            estimates.append(replace(each, deviation=deviations[at], cop=cop, unvisited=unvisited))
        return estimates

    def _columns(self, evidence: Evidence) -> dict[str, Floats]:
        """Arrays (indices, responses) of estimates and limits. Empty for a constant surrogate."""
        analysis, expansions = self._analysis, self._fit.expansions
        if not expansions.coefficients.any():
            return {}
        if (draws := analysis.reference_draws) is not None:
            model, error = expansions.mixed(np.ones(1)), float(evidence.most_missed[0])
            values, noise = model.predict(draws), error / len(self._runs.points)
            game, uncertainty = game_on_draws(model, self._basis, draws, values, error, noise)
            columns, _ = index_columns(game, analysis.sets, uncertainty, analysis.seed)
            return {name: column[:, None] for name, column in columns.items()}
        members = expansions.basis.members(expansions.terms)
        kinds = term_weights(members, analysis.sets, analysis.pairs)
        noisy = self._noise > 1e-3 * np.sqrt(evidence.missed * evidence.variances)
        most_missed = evidence.most_missed + _outermost_share(expansions, self._measures)
        evidence = replace(evidence, most_missed=np.minimum(most_missed, 1))
        return surrogate_indices(expansions, kinds, evidence, noisy)


def _outermost_share(expansions: Expansions, measures: list[Measure]) -> Floats:
    """The share of each response's variance that lies at the outermost quadrature nodes.

    The quadrature ends at seven normal scores, and this stands for what it leaves out.
    """
    basis, terms = expansions.basis, expansions.terms
    tails = np.zeros(len(basis.owner))
    for at in np.unique(basis.owner[terms[terms > 0]]).tolist():
        nodes, weights = measures[at].nodes, measures[at].weights
        outer = np.minimum(weights.cumsum(), weights[::-1].cumsum()[::-1]) < _OUTERMOST
        if not measures[at].categorical and outer.any():
            points = np.broadcast_to(nodes[outer, None], (outer.sum(), basis.inputs))
            own = basis.owner == at
            tails[own] = basis.features(points, [at])[own] ** 2 @ weights[outer]
    squares = expansions.coefficients**2
    return tails[terms].sum(axis=1) @ squares / np.maximum(squares.sum(axis=0), 1e-300)


def _runs(outputs: Outputs, responses: list[int]) -> Runs:
    """The runs of a single matrix in which all these responses have a value."""
    points, values = outputs.base_points[:, 0].T, outputs.values[responses, 0, 0].T
    complete = np.flatnonzero(np.isfinite(values).all(axis=1))
    return Runs(points, values, 1 / outputs.densities.ravel()).take(complete)


def _unknown(analysis: Analysis) -> Estimates:
    """Intervals from 0 to 1, for a response that nothing predicts."""
    pairs = unknown_columns(len(analysis.pairs[0]), ("second",)) if analysis.pairs else None
    return Estimates(unknown_columns(len(analysis.sets)), 0.0, pairs, "mean", 0.0)
