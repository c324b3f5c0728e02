"""What an analysis takes and gives, and the analysis of a pick-freeze design."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chordwalk._util.arrays import Floats, Indices, Mask
from chordwalk._util.resources import one_blas_thread
from chordwalk.errors import InvalidInput
from chordwalk.sensitivity import series
from chordwalk.sensitivity.data import Columns, require_variation
from chordwalk.sensitivity.intervals import game_on_draws, index_columns, unknown_columns
from chordwalk.sensitivity.population import cloud_size
from chordwalk.sensitivity.sobol_indices import pick_freeze
from chordwalk.surrogates.basis import Measure
from chordwalk.surrogates.model_selection import surrogate_basis
from chordwalk.surrogates.sparse_pce import Selection, fit_sparse
from chordwalk.surrogates.splits import thinned

FEWEST_SURROGATE_RUNS = 10


@dataclass(frozen=True)
class Estimates:
    """One response's indices and limits, for each set of inputs and for each pair of sets.

    `deviation` is the response's standard deviation. `unvisited` names the declared states that
    the surrogate's runs lack, which leave its indices unknown.
    """

    columns: dict[str, Floats]
    deviation: float
    pairs: dict[str, Floats] | None = None
    surrogate: str | None = None
    cop: float | None = None
    unvisited: tuple[str, ...] = ()

    @property
    def half_width(self) -> float:
        """Half of the widest first-order, total or second-order interval."""
        both = self.columns | (self.pairs or {})
        kinds = [kind for kind in ("first", "total", "second") if kind in both]
        return max(float((both[f"{k}_high"] - both[f"{k}_low"]).max(initial=0)) for k in kinds) / 2


@dataclass(frozen=True)
class Outputs:
    """A design's results. `values` is an array (responses, matrices, replicates, rows).

    `base_points` and `densities` are those of its `Layout`.
    """

    names: tuple[str, ...]
    values: Floats
    base_points: NDArray[Any]
    densities: Floats

    def varying(self, required: bool = True) -> list[int]:
        """The responses that vary. If `required`, it is an error if none does."""
        values = self.values.reshape(len(self.names), -1)
        if not (finite := np.isfinite(values)).all():
            values = np.where(finite, values, np.nan)
        found = np.flatnonzero(series.varying(self.names, values.T)).tolist()
        if required:
            for name, count in zip(self.names, finite.sum(axis=1), strict=True):
                require_runs(name, count)
            if not found:
                require_variation(self.names[0], np.full(finite[0].sum(), np.nanmax(values[0])))
        return list(found)


def require_runs(name: str, count: int) -> None:
    if count < FEWEST_SURROGATE_RUNS:
        raise InvalidInput(f"Too few runs of {name} succeeded. Mend the model, or raise runs.")


def disjoint_pairs(sets: Mask) -> tuple[Indices, Indices]:
    """The pairs of sets that share no input."""
    first, second = np.nonzero(np.triu(~(sets @ sets.T), 1))
    return first, second


@dataclass(frozen=True)
class Analysis:
    """All that the analysis needs to know of the inputs. It is plain data, so it can be saved.

    A surrogate takes the input distribution from `measures` if the inputs are independent, and from
    `reference_draws`, a large sample, if they are not.
    """

    method: str
    columns: Columns
    sets: Mask
    second_order: bool
    dependent: bool
    seed: int
    measures: list[Measure] | None = None
    reference_draws: Floats | None = None

    @cached_property
    def pairs(self) -> tuple[Indices, Indices] | None:
        """The pairs of sets whose second-order indices are wanted."""
        return disjoint_pairs(self.sets) if self.second_order else None

    def by_pick_freeze(self, outputs: Outputs) -> dict[str, Estimates]:
        """The estimates of each response that varies."""
        with one_blas_thread():
            return {outputs.names[at]: self._estimates(outputs, at) for at in outputs.varying()}

    def _estimates(self, outputs: Outputs, response: int) -> Estimates:
        """Analyse one response, less the base rows with a failed run."""
        complete = np.isfinite(outputs.values[response]).all(axis=0)
        sizes, kept = complete.sum(axis=1), slice(None) if complete.all() else complete.ravel()
        require_runs(outputs.names[response], sizes.sum() if np.count_nonzero(sizes) > 1 else 0)
        values, densities, base_points = (
            each.reshape(*each.shape[:-2], complete.size)[..., kept]
            for each in (outputs.values[response], outputs.densities, outputs.base_points)
        )
        values = values - np.median(values[0])
        values /= (scale := np.abs(values).max() or 1.0)
        starts, pairs = (sizes.cumsum() - sizes)[sizes > 0], self.pairs
        weighted = bool((densities[0] != 1).any())
        if self.dependent or weighted:
            first, total, *second = pick_freeze.redrawn_indices(
                values, densities, starts, len(self.sets), pairs, self.dependent
            )
        else:
            cells = base_points if base_points.size and complete.all() else None
            first, total, *second = pick_freeze.independent_indices(
                values, starts, self.sets, cells
            )
            second = [second[0][:, *pairs]] if pairs else []
        columns = _limits("first", first) | _limits("total", total)
        variance = float(np.cov(values[0], aweights=1 / densities[0], ddof=0))
        if self.dependent:
            columns |= self._shapley_of_rows(base_points.T, values[0], densities[0], variance)
        deviation = float(scale * np.sqrt(variance))
        return Estimates(columns, deviation, _limits("second", second[0]) if second else None)

    def _shapley_of_rows(
        self, points: Floats, response: Floats, densities: Floats, variance: float
    ) -> dict[str, Floats]:
        """Shapley effects from a sparse expansion of the base rows, which needs no more runs.

        Under an equality constraint every total index is 0, and only these rank the inputs.
        Weighted rows are thinned to plain ones by rejection. Whatever that changes of the
        response's `variance`, as when a rare state carries it, counts as the expansion's error.
        """
        uniforms = np.random.default_rng([self.seed, 5]).random(len(points))
        plain = np.flatnonzero(uniforms * densities < densities.min())
        kept = response[plain].var()
        if len(plain) < FEWEST_SURROGATE_RUNS or not kept:
            return unknown_columns(len(self.sets), ("shapley",))
        some = plain[thinned(len(plain), cloud_size(points.shape[1]))]
        points, response = points[some], response[some]
        basis = surrogate_basis(self.columns.measures(points), len(points))
        surrogate = fit_sparse(basis, points, response, Selection(dependent=True))
        if not surrogate.coefficients.any():
            return unknown_columns(len(self.sets), ("shapley",))
        values = surrogate.predict(points)
        freedom = 1 - len(surrogate.terms) / len(points)  # As in generalised cross-validation.
        model_error = np.var(response - values) / response.var() / freedom**2
        model_error += 1 - min(kept / variance, variance / kept)
        game, uncertainty = game_on_draws(surrogate, basis, points, values, model_error)
        columns, _ = index_columns(game, self.sets, uncertainty, self.seed)
        return {name: column for name, column in columns.items() if name.startswith("shapley")}


def _limits(kind: str, limits: Floats) -> dict[str, Floats]:
    return {kind: limits[0], f"{kind}_low": limits[1], f"{kind}_high": limits[2]}
