"""Ranking the inputs of each output of a study, and checking that in rare states and tails."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd

from chordwalk._util.arrays import Floats, Indices
from chordwalk.errors import ChordwalkError
from chordwalk.sensitivity.data import parse_groups
from chordwalk.sensitivity.series import varying
from chordwalk.sensitivity.table_importance.analysis import importance
from chordwalk.sensitivity.table_importance.result import Importance
from chordwalk.spaces.inputs import Inputs
from chordwalk.studies import means
from chordwalk.studies.case_sample import CaseSample
from chordwalk.studies.config import StudyConfig
from chordwalk.studies.exact_indices import with_exact_indices
from chordwalk.studies.journal import Record
from chordwalk.studies.run_cache import FIRST_CHECK_RUN, JournalCache
from chordwalk.studies.sample_choice import Sample
from chordwalk.studies.scenarios import as_rows
from chordwalk.studies.tail_check import CHECK_RUNS, TailCheck

_FEWEST_RESAMPLED = 1000
_FEWEST_CASES_FITTED = 8
_UNCHECKED = (
    "The indices' intervals span everything, as when no run has some declared state. To run such "
    f"states, set stop.half_width, and leave room for {CHECK_RUNS} more runs in stop.max_runs."
)


class Rankings:
    """The results of `importance` for a sample's runs.

    Attributes:
        found: The ranking of each output or series that could be ranked.
        checked: The runs in rare states and tails.
        notes: Sentences on what could not be ranked or checked.
    """

    def __init__(
        self, space: Any, config: StudyConfig, sample: Sample, cache: JournalCache
    ) -> None:
        self._space, self._config, self._sample, self._cache = space, config, sample, cache
        self.found: dict[str, Importance] = {}
        self.checked: list[Record] = []
        self.notes: list[str] = []

    def rank(self, runs: pd.DataFrame) -> dict[str, Importance]:
        """Rank the inputs. Returns a model of each output with crashes, to predict their values."""
        schema, outputs = self._cache.outputs, self._config.importance.outputs
        self.found, self.notes = {}, []
        series = {step: name for name, steps in schema.series.items() for step in steps}
        if outputs is None:
            outputs = list(dict.fromkeys(series.get(name, name) for name in schema.outputs))
        for name in outputs:
            self._cache.progress.report(f"Ranking the inputs of {name}")
            try:
                self.found[name] = self._importance(runs, name)
            except ChordwalkError as error:
                self.notes.append(f"The inputs of {name} are not ranked. {error}")
        models = {}
        for name in schema.outputs:
            if runs[name].isna().any() and not np.isinf(runs[name]).any():
                with contextlib.suppress(ChordwalkError):
                    found = self.found.get(name) or self.found.get(series.get(name, name))
                    models[name] = (found or self._importance(runs, name))[name]
        return models

    def check(self, runs: pd.DataFrame, left: int) -> None:
        """Run the rare states and the tails, unless the number of runs is fixed or used up."""
        config, cache = self._config, self._cache
        outputs = {name: runs[list(found.responses)] for name, found in self.found.items()}
        names = [
            name
            for name, own in outputs.items()
            if self._is_fair(own) and np.isfinite(own).all(axis=None)
        ]
        # Beside a search for failures, `stop.runs` fixes only the size of the sample.
        open_ended = means.has_target(config.stop_of_sample) or (
            config.failure and config.stop.runs
        )
        if not names or left < CHECK_RUNS or not open_ended:
            tables = (self.found[name].table for name in names)
            if any((each["total_high"] - each["total_low"] == 1).all() for each in tables):
                self.notes.append(_UNCHECKED)
            return
        check = TailCheck(self._space, config.importance.groups, cache.seed)
        if (scenarios := check.scenarios(len(runs))) is None:
            return
        rows = as_rows(scenarios, self._space, config)
        numbers = range(FIRST_CHECK_RUN, FIRST_CHECK_RUN + len(rows))
        self.checked = cache.obtain(numbers, rows, "Checking rare states and tails")
        checks = cache.outputs.table(self.checked)
        if crashed := int((checks[cache.outputs.column("status")] != "ok").sum()):
            self.notes.append(f"In rare states and tails, {crashed:,} runs gave no result.")
        for name in names:
            if corrected := check.corrected(self.found[name], runs, checks):
                self.found[name] = corrected
            elif self.found[name].notes and not crashed:
                # The check cleared what the sample lacks, so the intervals need not allow for it.
                self.found[name] = self._importance(runs, name, declared=False)

    def _is_fair(self, outputs: pd.DataFrame) -> bool:
        """Whether the runs are drawn from the declared inputs, with no input or run left out."""
        return (
            isinstance(self._space, Inputs)
            and not isinstance(self._sample, CaseSample)
            and self._config.importance.inputs is None
            and bool(outputs.notna().all(axis=None))
        )

    def _importance(self, runs: pd.DataFrame, name: str, declared: bool = True) -> Importance:
        """Rank the inputs of one output, or of all the steps of a series that vary."""
        keys, schema, sample = self._config.importance, self._cache.outputs, self._sample
        names = list(schema.inputs) if keys.inputs is None else keys.inputs
        outputs = runs[[name] if name in schema.outputs else schema.series[name]]
        finished = outputs.notna().all(axis=1).to_numpy()
        inputs, responses = runs.loc[finished, names], outputs[finished]
        # An output with infinite values has no variance, so its ranks are analysed instead.
        if np.isinf(responses).any(axis=None):
            responses = responses.rank()
        if (
            finished.any()
            and (varies := varying(list(outputs.columns), responses.to_numpy())).any()
        ):
            responses = responses.loc[:, varies]
        options = keys.model_dump(include={"degree", "coi_min", "groups"})
        options["seed"] = self._cache.seed
        if not isinstance(sample, CaseSample):
            states = [label for label in names if label in sample.categories]
            space = self._space if declared and self._is_fair(outputs) else None
            return importance(inputs, responses, inputs=space, categorical=states, **options)

        # Numbers are left as numbers, since the levels of a test matrix are ordered.
        weights = sample.strata.run_weights[finished]
        exact = sample.cases.is_grid and sample.strata.exact and bool(finished.all())
        rows = np.arange(len(inputs))
        if len(rows) and (
            sample.weights is not None or (exact and len(rows) < _FEWEST_CASES_FITTED)
        ):
            rows = _in_proportion(weights, exact)
        if keys.inputs is None:  # A column that names the cases would explain every output.
            inputs = inputs.drop(columns=list(sample.cases.labels))
        table = (each.iloc[rows].reset_index(drop=True) for each in (inputs, responses))
        cases = sample.strata.labels[finished][rows]
        repeated = len(np.unique(cases)) < len(cases)
        folds = "rows" if exact and repeated else cases if repeated else None
        found = importance(*table, folds=folds, **options)
        if not exact:
            return found
        groups = parse_groups(keys.groups, found.names)
        return with_exact_indices(found, inputs, responses, weights, groups)


def _in_proportion(weights: Floats, every: bool) -> Indices:
    """Rows repeated by their weights, by systematic resampling. `every` leaves none out."""
    size = max(2 * len(weights), _FEWEST_RESAMPLED)
    ends = np.round(np.cumsum(weights) / weights.sum() * size).astype(int)
    return np.repeat(np.arange(len(weights)), np.maximum(np.diff(ends, prepend=0), every))
