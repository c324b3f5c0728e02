"""Which inputs matter, from a table of runs."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from chordwalk.arrays import Floats, Mask
from chordwalk.errors import InvalidInput, LimitExceeded, whole_number
from chordwalk.resources import choose_seed, one_blas_thread
from chordwalk.sensitivity.basis import Basis, Measure
from chordwalk.sensitivity.dependence import are_dependent
from chordwalk.sensitivity.determination import Determination, determine
from chordwalk.sensitivity.findings import Finding, Importance, Prognosis
from chordwalk.sensitivity.folds import Folds, thinned
from chordwalk.sensitivity.games import DependentGame, Game, IndependentGame, inputs_to_keep
from chordwalk.sensitivity.population import Population
from chordwalk.sensitivity.regression import Polynomial
from chordwalk.sensitivity.rows import Rows, drops_missing, parse_groups, require_variation
from chordwalk.sensitivity.search import Optimum, find_optimum, surrogate_basis
from chordwalk.sensitivity.shares import Evidence, index_columns, ordered, unknown_columns
from chordwalk.sensitivity.sparse import Selection

__all__ = ["Importance", "importance"]

_FEWEST_ROWS = 5
_HIGHEST_DEGREE = 30
_CURVE_POINTS = 200


def importance(
    X: Any,
    y: Any,
    *,
    degree: int = 2,
    coi_min: float = 0.05,
    groups: Any = None,
    inputs: Any = None,
    seed: int | None = None,
    interactions: bool = True,
    search: bool = True,
    test: tuple[Any, Any] | None = None,
    categorical: Iterable[str] = (),
    missing: Literal["error", "drop"] = "error",
) -> Importance:
    """Rank the inputs of a table of runs, and say which to keep.

    Args:
        X: A frame, an array or a run, with a row a run. Text and Boolean columns are categories.
        y: One value or one row of values a run; or the names of columns of `X`; or a function
            that takes `X` as a frame and returns the values.
        degree, interactions: The polynomial of CoD and CoI.
        coi_min: The share of the variance below which an input may be dropped.
        groups: Sets of inputs to judge together too, as in `{"weather": ["rain", "fog"]}`.
        inputs: The distribution that the rows were drawn from, as `sobol` takes it. It makes the
            indices more precise. By default the rows stand in for it.
        seed: Decides the folds and the sampled permutations.
        search: False gives CoD and CoI alone, far sooner.
        test: Other rows `(X, y)` on which to measure CoP, in place of cross-validation.
        categorical: Columns whose numbers are labels.
        missing: "drop" leaves out rows with a missing or infinite value.
    """
    asked = Polynomial(whole_number("degree", degree), bool(interactions))
    _check_options(asked, coi_min, test)
    seed = choose_seed(seed)
    population = None if inputs is None else Population(inputs)
    rows = Rows.read(
        X,
        y,
        drop_missing=drops_missing(missing),
        categorical=[categorical] if isinstance(categorical, str) else categorical,
        declared=population and population.columns,
    )
    measures = _measures(rows)
    names = rows.columns.names
    labelled = dict(zip(names, np.eye(len(names), dtype=bool), strict=True))
    labelled |= parse_groups(groups, names)
    sets = np.array(list(labelled.values()))
    notes = [f"{rows.dropped:,} rows with missing values were left out."] if rows.dropped else []
    # Responses are brought to unit size, so that their squares neither overflow nor vanish.
    offsets, scales = np.median(rows.responses, axis=0), np.ptp(rows.responses, axis=0)
    unit = replace(rows, responses=(rows.responses - offsets) / scales)
    tested = None if test is None else _test_rows(test, rows, drops_missing(missing))

    with one_blas_thread():
        plain = Basis(measures, asked.degree, plain=True)
        fit = determine(plain, asked, unit.points, unit.responses, sets)
        study = _Study(unit, measures, population, asked, seed) if search else None
        findings = {}
        for index, name in enumerate(rows.response_names):
            finding = _by_regression(fit, index, list(labelled), len(names), coi_min)
            if study is not None:
                optimum = study.optimum(index)
                if tested is not None:
                    observed = (tested.responses[:, index] - offsets[index]) / scales[index]
                    optimum = _on_test_set(optimum, tested.points, observed)
                finding = study.complete(
                    finding, optimum, index, sets, coi_min, (offsets[index], scales[index])
                )
            findings[name] = finding
    return Importance(
        findings=findings,
        rows=len(rows.points),
        polynomial=fit.polynomial and str(fit.polynomial),
        coi_min=float(coi_min),
        dependent=study and study.dependent,
        validation=study and (study.folds.description if test is None else "the test set"),
        notes=(*notes, *fit.notes, *(study.notes if study else ())),
        seed=seed,
        _columns=rows.columns,
    )


def _check_options(asked: Polynomial, coi_min: Any, test: Any) -> None:
    if asked.degree > _HIGHEST_DEGREE:
        raise LimitExceeded(f"degree may be at most {_HIGHEST_DEGREE}, not {asked.degree}.")
    if not isinstance(coi_min, Real) or not 0 <= float(coi_min) < 1:
        raise InvalidInput(f"coi_min must be a share, such as 0.05 for 5%, not {coi_min!r}.")
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise InvalidInput("test must be a pair (X, y) of other rows and their responses.")


def _measures(rows: Rows) -> list[Measure]:
    """The rows' own distribution of each input, once they are known to be of use."""
    if len(rows.points) < _FEWEST_ROWS:
        raise InvalidInput(
            f"There are {len(rows.points)} complete rows, and at least {_FEWEST_ROWS} are needed."
        )
    for name, values in zip(rows.response_names, rows.responses.T, strict=True):
        require_variation(name, values)
    columns = zip(rows.columns.names, rows.points.T, strict=True)
    measures = [Measure.of_column(column, name in rows.columns.states) for name, column in columns]
    if not any(measure.varies for measure in measures):
        raise InvalidInput("Every input is constant, so none can explain the response.")
    return measures


def _test_rows(test: tuple[Any, Any], rows: Rows, drop_missing: bool) -> Rows:
    tested = Rows.read(*test, drop_missing=drop_missing, declared=rows.columns)
    if len(tested.response_names) != len(rows.response_names) or len(tested.points) < 2:
        raise InvalidInput(
            f"The test set needs at least 2 rows of {len(rows.response_names)} responses, and has "
            f"{len(tested.points)} of {len(tested.response_names)}."
        )
    for name, values in zip(tested.response_names, tested.responses.T, strict=True):
        require_variation(f"{name} of the test set", values)
    if set(tested.response_names) != set(rows.response_names):
        return tested
    order = [tested.response_names.index(name) for name in rows.response_names]
    return replace(tested, responses=tested.responses[:, order])


def _on_test_set(optimum: Optimum, points: Floats, observed: Floats) -> Optimum:
    predicted = optimum.model.predict(points)
    cop = 1 - float(np.mean((observed - predicted) ** 2) / observed.var())
    return replace(optimum, observed=observed, predicted=predicted, cop=cop)


def _by_regression(
    fit: Determination, index: int, labels: list[str], inputs: int, coi_min: float
) -> Finding:
    table = pd.DataFrame({"coi": fit.coi[:, index]}, index=pd.Index(labels, name="input"))
    strong = (fit.coi[:inputs, index] >= coi_min) & fit.significant[index]
    keep = [labels[k] for k in np.flatnonzero(strong)]
    return Finding(table, float(fit.cod[index]), float(fit.adjusted_cod[index]), keep, None)


class _Study:
    """What the responses of one table share in the search: folds, bases, and the dependence."""

    def __init__(
        self,
        rows: Rows,
        measures: list[Measure],
        population: Population | None,
        asked: Polynomial,
        seed: int,
    ) -> None:
        self.columns, self.asked, self.seed = rows.columns, asked, seed
        self.folds = Folds.plan(rows, np.random.default_rng(seed))
        self.points, self.responses = (
            rows.points[self.folds.order],
            rows.responses[self.folds.order],
        )
        self.dependent = are_dependent(self.points, measures, self.folds.serial)
        self.notes: list[str] = []
        self.sampled = True
        if population is not None and population.dependent:
            self.dependent = True
        elif population is not None:
            declared = population.measures()
            if objection := self._objection(measures, declared):
                self.notes.append(f"The rows stand in for `inputs`, since {objection}.")
            else:
                measures, self.sampled = declared, False
        self.basis = surrogate_basis(measures, len(self.points))
        self.plain = Basis(measures, max(3, asked.degree), plain=True)

    def _objection(self, seen: list[Measure], declared: list[Measure]) -> str | None:
        """Why a model of these rows cannot be trusted over the whole declared distribution."""
        for name, own, stated in zip(self.columns.names, seen, declared, strict=True):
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
            if stated.weights[~covered].sum() > 0.1 + 8 / len(self.points):
                return f"they cover only a part of {name}"
        return "they are not independent as it says" if self.dependent else None

    def optimum(self, index: int) -> Optimum:
        rule = Selection(dependent=self.dependent, serial=self.folds.serial)
        response = self.responses[:, index]
        return find_optimum(
            self.basis, self.plain, self.points, response, self.folds, self.asked, rule
        )

    def complete(
        self,
        finding: Finding,
        optimum: Optimum,
        index: int,
        sets: Mask,
        coi_min: float,
        units: tuple[float, float],
    ) -> Finding:
        """Add the optimal model, its indices, and the inputs to keep."""
        names, (offset, scale) = self.columns.names, units
        some = thinned(len(self.points), np.clip(8e6 / len(self.basis.owner), 3000, 20_000))
        points, response = self.points[some], self.responses[some, index]
        fitted, expansion = optimum.model.predict(points), optimum.model.expansion()
        cop = max(optimum.cop, 0.0)
        columns = unknown_columns(len(sets))
        kept, effects = np.zeros(len(names), dtype=bool), {}
        if np.ptp(fitted) > 0:
            game: Game = IndependentGame(expansion, points)
            if self.dependent:
                correlation = self.folds.correlation**some.step
                game = DependentGame(expansion, self.basis, points, fitted, correlation)
            residuals = response - fitted
            # Noise is in both errors. What is only in the held-out one is the model's own.
            excess = max(0.0, (1 - optimum.cop) * response.var() - np.mean(residuals**2))
            evidence = Evidence(
                fitted - fitted.mean(),
                residuals,
                doubt=excess / (fitted.var() + excess),
                sampled=self.sampled,
                serial=self.folds.serial,
                fraction=1 if self.dependent or self.folds.serial else 1 / some.step,
            )
            columns, means = index_columns(game, sets, evidence, np.random.default_rng(self.seed))
            kept = inputs_to_keep(game, columns["shapley"][: len(names)], cop, coi_min)
            for k, name in enumerate(names):
                curve = offset + scale * (fitted.mean() + means[k])
                effects[name] = self._main_effect(name, points[:, k], curve)
        constant = ~sets[:, np.unique(self.basis.owner[1:])].any(axis=1)
        table = finding.table.assign(
            cop=cop * columns["total"],
            **{name: np.where(constant, 0.0, column) for name, column in ordered(columns).items()},
        )
        candidates = pd.DataFrame(optimum.candidates).rename(columns={"name": "model"})
        held_out = {"observed": optimum.observed, "predicted": optimum.predicted}
        prognosis = Prognosis(
            cop=optimum.cop,
            model=optimum.name,
            keep=[names[k] for k in np.flatnonzero(kept)],
            candidates=candidates.set_index("model").sort_values(
                "cop", ascending=False, kind="stable"
            ),
            held_out=offset + scale * pd.DataFrame(held_out),
            main_effects=effects,
            fitted=optimum.model,
            units=units,
        )
        return replace(finding, table=table, prognosis=prognosis)

    def _main_effect(self, name: str, column: Floats, means: Floats) -> pd.Series:
        values, rows = np.unique(column, return_index=True)
        if name in self.columns.states:
            states = [self.columns.states[name][int(code)] for code in values]
            return pd.Series(means[rows], index=pd.Index(states, dtype=object, name=name))
        shown = np.linspace(0, len(rows) - 1, min(len(rows), _CURVE_POINTS)).round().astype(int)
        return pd.Series(means[rows[shown]], index=pd.Index(values[shown], name=name))
