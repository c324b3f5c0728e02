"""The coefficient of prognosis, CoP (Most and Will 2008), its shares, and the inputs to keep."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from chordwalk._util.arrays import Floats, Indices, Mask
from chordwalk.errors import InvalidInput, listing
from chordwalk.sensitivity.data import Rows
from chordwalk.sensitivity.dependence import are_dependent, explained_alone, linear_aliases
from chordwalk.sensitivity.index_tables import index_table
from chordwalk.sensitivity.intervals import (
    Uncertainty,
    game_on_draws,
    index_columns,
    unknown_columns,
)
from chordwalk.sensitivity.population import Population
from chordwalk.sensitivity.rare_states import Tilt
from chordwalk.sensitivity.shapley import DependentGame, IndependentGame, Layout, VarianceGame
from chordwalk.sensitivity.strata import outermost
from chordwalk.sensitivity.table_importance.cross_validation import Folds
from chordwalk.sensitivity.table_importance.designs import find_aliases, is_orthogonal
from chordwalk.sensitivity.table_importance.result import Finding, Prognosis
from chordwalk.sensitivity.table_importance.steps import shared_models
from chordwalk.sensitivity.unseen import untested_share, unvisited_states
from chordwalk.surrogates.backward_elimination import drop_weakest
from chordwalk.surrogates.basis import Basis, Measure
from chordwalk.surrogates.distillation import Distilled
from chordwalk.surrogates.model_selection import OptimalModel, select_model, surrogate_basis
from chordwalk.surrogates.polynomial import Polynomial
from chordwalk.surrogates.sparse_pce import Selection
from chordwalk.surrogates.splits import effective_rows, lag_correlation, thinned

_CURVE_POINTS = 200
_MOST_COP_LOST = 0.1
_EXACT_COP, _NOTABLE_SHARE = 1 - 1e-9, 0.02
_UNTESTED = (
    "Tails beyond the rows may hold much of the variance, so the intervals are wider. "
    "cw.sobol and cw.SobolDesign put runs there."
)
_MOST_TIES_SHOWN = 6
_GOOD_SHARED_COP = 0.97


@dataclass(frozen=True)
class Step:
    """What a step of a series takes from the shared fit, so that it need not compute it.

    Attributes:
        rows: The rows at which the fit was evaluated.
        fitted: Its values there.
        game: The step's game.
        values: Its values at the game's points, which are those rows unless `inputs` gave draws.
        missed: The share of the variance that a model of the step's own might explain besides.
    """

    rows: slice
    fitted: Floats
    game: VarianceGame
    values: Floats
    missed: float


class OptimalModelSearch:
    """Finds each response's optimal model and indices. The responses share folds and bases."""

    def __init__(
        self,
        rows: Rows,
        folds: Folds,
        measures: list[Measure],
        population: Population | None,
        asked: Polynomial,
        seed: int,
    ) -> None:
        self._columns, self._asked, self._seed = rows.columns, asked, seed
        self.folds = folds
        self._points = rows.points[self.folds.order]
        self._responses = rows.responses[self.folds.order]
        self.notes = list(folds.notes)
        levels = np.array([len(measure.nodes) for measure in measures])
        self._aliases = tuple(find_aliases(self._points, levels))
        self._complete = not folds.notes and is_orthogonal(self._points, levels)
        self.dependent = bool(self._aliases) or are_dependent(self._points, measures, folds.serial)
        if self.dependent:
            self.notes += self._alias_notes(np.array([not each.categorical for each in measures]))
        self._declared = False
        self._reference: Floats | None = None
        self._stated: list[Measure] = []
        self._unvisited: list[str] = []
        if population is not None:
            measures = self._input_distribution(population, measures)
        self._basis = surrogate_basis(measures, rows.distinct)
        self._curves: dict[int, list[tuple[pd.Index, Indices]]] = {}
        self._plain = Basis(measures, max(3, asked.degree), true_polynomials=True)

    def _alias_notes(self, numeric: Mask) -> list[str]:
        """Say which inputs the table cannot tell apart."""
        names = np.array(self._columns.names)
        words = {frozenset([each.target, *each.sources]): each for each in self._aliases}
        ties = [
            f"{names[each.target]} is fixed by {listing(names[list(each.sources)])}"
            for each in words.values()
        ]
        linear = linear_aliases(self._points, numeric)
        if not set(np.flatnonzero(linear)) <= set().union(*words):
            ties.append(f"each of {listing(names[linear])} is a linear function of other inputs")
        if not ties:
            return []
        more = f" (and {len(ties) - _MOST_TIES_SHOWN} more)" * (len(ties) > _MOST_TIES_SHOWN)
        return [
            f"Some effects cannot be told apart: {'; '.join(ties[:_MOST_TIES_SHOWN])}{more}. The "
            "model and the inputs to keep give the simplest explanation."
        ]

    def _input_distribution(self, population: Population, seen: list[Measure]) -> list[Measure]:
        """The declared distribution if the rows agree with it and cover it, or else the rows' own.

        The indices would otherwise rest on the model's values where no row has tested it.
        """
        draws, objection = None, None
        if population.dependent:
            self.dependent, draws = True, population.cloud(self._seed)
            declared = self._columns.measures(np.vstack([draws, self._points]))
        else:
            declared = population.measures()
            objection = "they are not independent as it says" if self.dependent else None
        for name, own, stated in zip(self._columns.names, seen, declared, strict=True):
            low, high = own.nodes[0], own.nodes[-1]
            slack = 0.01 * np.ptp(stated.nodes) + 1e-9 * np.abs(stated.nodes).max()
            if low < stated.nodes[0] - slack or high > stated.nodes[-1] + slack:
                raise InvalidInput(
                    f"{name} runs from {low:.6g} to {high:.6g} in the table, but `inputs` allows "
                    f"only {stated.nodes[0]:.6g} to {stated.nodes[-1]:.6g}. Check its units."
                )
            covered = (stated.nodes >= low - slack) & (stated.nodes <= high + slack)
            if own.categorical:
                covered = np.isin(stated.nodes, own.nodes)
            if stated.weights[~covered].sum() > 0.1 + 8 / len(self._points):
                objection = f"they cover only a part of {name}"
        if objection:
            self.notes.append(f"The rows stand in for `inputs`, since {objection}.")
            return seen
        self._declared, self._reference, self._stated = True, draws, declared
        possible = declared
        if draws is not None and (tilt := Tilt(population, population.categories, self._seed)):
            raised = tilt.draw(len(draws), np.random.default_rng(self._seed))
            possible = self._columns.measures(np.vstack([draws, raised]))
        self._unvisited = unvisited_states(self._columns, possible, self._points)
        if self._unvisited:
            self.notes.append(
                f"No row has {listing(self._unvisited)}, where the response could have any "
                "variance, so the intervals span everything. Add such rows, or leave out `inputs`."
            )
        return declared

    def optimum(self, index: int) -> OptimalModel:
        rule = Selection(dependent=self.dependent, serial=self.folds.serial)
        response, splits = self._responses[:, index], self.folds.splits
        return select_model(
            self._basis, self._plain, self._points, response, splits, self._asked, rule, True
        )

    def series(self, name: str, indices: list[int]) -> Iterator[tuple[OptimalModel, Step | None]]:
        """The model of each step of a long series, from one shared fit.

        The step with the largest error is also fitted alone. If that explains more, the shared fit
        leaves structure as well as noise, and the intervals of all steps allow for it.
        """
        folds, responses = self.folds, self._responses[:, indices]
        shared, optima = shared_models(
            self._basis, self._points, responses, folds.splits, folds.serial
        )
        worst = int(np.argmax([1 - each.cop for each in optima] * responses.var(axis=0)))
        own, structure = None, 0.0
        if optima[worst].cop < _GOOD_SHARED_COP:
            own = self.optimum(indices[worst])
            structure = max(0.0, own.cop - optima[worst].cop) / (1 - optima[worst].cop)
            if own.cop > optima[worst].cop + 0.05:
                self.notes.append(
                    f"The steps of {name} share a fit whose CoP falls to {optima[worst].cop:.2f} "
                    f"at a step that alone reaches {own.cop:.2f}. The intervals allow for that. "
                    "For narrower ones, pass only the steps of interest."
                )
        some = thinned(len(self._points), np.clip(1e7 / (1 + len(shared.terms)), 2000, 5000))
        draws, fitted = self._reference, shared.predict(self._points[some])
        points = self._points[some] if draws is None else draws
        values = fitted if draws is None else shared.predict(draws)
        live = [step for step, each in enumerate(optima) if each.model.used.any()]
        if live:
            whole, game = shared.mixed(np.ones(len(indices))), None
            if draws is not None:
                correlation = max(0.0, float(lag_correlation(draws).max()))
                game = DependentGame(whole, self._basis, draws, values[:, live], correlation)
            elif self.dependent:
                correlation, layout = folds.correlation**some.step, self._layout(some)
                game = DependentGame(
                    whole, self._basis, points, values[:, live], correlation, layout
                )
            independent = IndependentGame(shared.mixed(np.eye(len(indices))[live[0]]), points)
        for step, optimum in enumerate(optima):
            if step == worst and own is not None and structure:
                yield own, None
            elif step not in live:
                yield optimum, None
            else:
                its: VarianceGame = (
                    game.of_response(live.index(step))
                    if game
                    else independent.with_coefficients(shared.coefficients[:, step])
                )
                missed = structure * (1 - optimum.cop)
                yield optimum, Step(some, fitted[:, step], its, values[:, step], missed)

    def _layout(self, some: slice) -> Layout:
        clusters = tuple(pd.factorize(each[some])[0] for each in self.folds.clusters)
        return Layout(clusters, self._aliases, self._complete and some.step == 1)

    def _game(
        self, optimum: OptimalModel, index: int, step: Step | None
    ) -> tuple[VarianceGame, Uncertainty, Floats] | None:
        """The model's variance game, its uncertainty and its points. None for a constant model."""
        some = thinned(len(self._points), np.clip(8e6 / len(self._basis.owner), 3000, 20_000))
        some = step.rows if step else some
        points, response = self._points[some], self._responses[some, index]
        fitted = step.fitted if step else optimum.model.predict(points)
        expansion = optimum.model.expansion()
        if not np.ptp(fitted) or not expansion.coefficients.any():
            return None
        residuals = response - fitted.clip(*optimum.predictor.limits)
        # Noise is part of both the fitted and the held-out error, so the excess of the held-out
        # error estimates the error of the model itself.
        excess = max(0.0, (1 - optimum.cop) * response.var() - np.mean(residuals**2))
        model_error = excess / (fitted.var() + excess) + (step.missed if step else 0)
        if self._unvisited:
            model_error = 1.0
        elif self._declared and not self.dependent and optimum.cop < _EXACT_COP:
            model_error += (untested := untested_share(expansion, self._stated, self._points))
            if untested > _NOTABLE_SHARE and _UNTESTED not in self.notes:
                self.notes.append(_UNTESTED)
        # An interpolating model has no residuals, yet each row moves it. So the residuals are
        # scaled up to the held-out error.
        residuals *= np.sqrt(1 + excess / (np.mean(residuals**2) + 1e-60))
        if (draws := self._reference) is not None:
            values = step.values if step else optimum.model.predict(draws)
            noise = (1 - optimum.cop) * response.var() / fitted.var() / len(self._points)
            known_game = step.game if step else None
            return *game_on_draws(
                expansion, self._basis, draws, values, model_error, noise, known_game
            ), draws
        correlation, layout = self.folds.correlation**some.step, self._layout(some)
        if step:
            game = step.game
        elif self.dependent:
            game = DependentGame(expansion, self._basis, points, fitted, correlation, layout)
        else:
            game = IndependentGame(expansion, points)
        inexact = step or layout.clusters or isinstance(optimum.model, Distilled)
        if isinstance(game, DependentGame) and inexact:
            # The indices share out only the part of this model that the regressors can express.
            model_error += 1 - game.explained
        elif isinstance(optimum.model, Distilled):
            model_error += np.var(fitted - expansion.predict(points)) / fitted.var()
        known = self._declared or layout.complete
        subsampled = self._declared and not self.dependent and not self.folds.serial
        uncertainty = Uncertainty(
            fitted - fitted.mean(),
            residuals,
            model_error,
            sample_size=None if known else effective_rows(len(points), correlation),
            serial=self.folds.serial,
            fraction=1 / some.step if subsampled else 1,
            assumed_independent=not self.dependent and not known,
            clusters=tuple(outermost(layout.clusters)),
        )
        return game, uncertainty, points

    def add_indices(
        self,
        finding: Finding,
        optimum: OptimalModel,
        index: int,
        sets: Mask,
        coi_min: float,
        units: tuple[float, float],
        step: Step | None,
    ) -> Finding:
        """Add the optimal model, its indices, and the inputs to keep."""
        names, (offset, scale) = self._columns.names, units
        cop, columns = max(optimum.cop, 0.0), unknown_columns(len(sets))
        kept, effects = np.zeros(len(names), dtype=bool), {}
        if found := self._game(optimum, index, step):
            game, uncertainty, points = found
            columns, means = index_columns(game, sets, uncertainty, self._seed)
            if uncertainty.assumed_independent and uncertainty.sample_size:
                # An input that the model hardly uses may still predict it, through a dependence too
                # weak for the tests to find. The upper limits allow for that.
                limits = sets * explained_alone(points, uncertainty.fitted, uncertainty.sample_size)
                columns["first_high"] = np.maximum(columns["first_high"], limits.max(axis=1))
                shared = (columns["first_high"] + columns["total_high"]) / 2
                columns["shapley_high"] = np.maximum(columns["shapley_high"], shared)
            kept = inputs_to_keep(game, columns["shapley"][: len(names)], cop, coi_min)
            means = offset + scale * (self._responses[:, index].mean() + means)
            if len(points) not in self._curves:
                self._curves[len(points)] = list(map(self._curve, names, points.T))
            curves = zip(names, self._curves[len(points)], means, strict=False)
            effects = {name: (labels, own[rows]) for name, (labels, rows), own in curves}
        constant = ~sets[:, np.unique(self._basis.owner[1:])].any(axis=1)
        shares = {"coi": finding.table["coi"].to_numpy(), "cop": cop * columns["total"]}
        shares = {name: np.where(constant, 0.0, each) for name, each in (shares | columns).items()}
        prognosis = Prognosis(
            cop=optimum.cop,
            model=optimum.name,
            keep=[names[k] for k in np.flatnonzero(kept)],
            tried=optimum.candidates,
            observed=offset + scale * optimum.observed,
            predicted=offset + scale * optimum.predicted,
            effects=effects,
            predictor=optimum.predictor,
            units=units,
        )
        return replace(
            finding, table=index_table(list(finding.table.index), shares), prognosis=prognosis
        )

    def _curve(self, name: str, column: Floats) -> tuple[pd.Index, Indices]:
        """Enough values of one input to draw its main effect, and a row that has each."""
        values, rows = np.unique(column, return_index=True)
        if name in self._columns.states:
            states = [self._columns.states[name][int(code)] for code in values]
            return pd.Index(states, dtype=object, name=name), rows
        shown = np.linspace(0, len(rows) - 1, min(len(rows), _CURVE_POINTS)).round().astype(int)
        return pd.Index(values[shown], name=name), rows[shown]


def inputs_to_keep(game: VarianceGame, shapley: Floats, cop: float, threshold: float) -> Mask:
    """Drop the weakest input while its CoP(x_i) is below `threshold` and the total loss is small.

    They go one at a time, since two copies of an input both have a total index of 0 until one of
    them is dropped.
    """
    lost = 0.0

    def drop(index: int, _: float) -> bool:
        nonlocal lost
        loss = game.loss(index)
        lost += cop * loss
        if needless := cop * loss < threshold and lost < _MOST_COP_LOST:
            game.drop(index)
        return needless

    # Under equality constraints many total indices are 0. Ties go to the input with the smallest
    # Shapley effect, and then to the later column.
    order = 1e-3 * shapley.round(4) - np.linspace(0, 1e-7, len(shapley))
    return drop_weakest(len(order), lambda index: game.loss(index) + order[index], drop)
