"""The order of a study's stages: the sample, the ranking of inputs, the probability of failure."""

from pathlib import Path

import numpy as np
import pandas as pd

from chordwalk.sensitivity.table_importance.result import Importance
from chordwalk.studies.case_sample import CaseSample
from chordwalk.studies.config import StudyConfig
from chordwalk.studies.crashes import CrashAnalysis, analyze_crashes
from chordwalk.studies.failure_analysis import FailureAnalysis
from chordwalk.studies.means import StopReason
from chordwalk.studies.rankings import Rankings
from chordwalk.studies.result import Study
from chordwalk.studies.run_cache import JournalCache, JournalFull
from chordwalk.studies.sample_choice import choose_sample
from chordwalk.studies.study_inputs import StudyInputs
from chordwalk.studies.units import Units


class Pipeline:
    """One pass through the stages of a study.

    Each decision depends only on the runs before it, never on the order in which they ended. So a
    resumed study simply starts again, and finds its earlier runs in the journal.
    """

    def __init__(
        self,
        config: StudyConfig,
        inputs: StudyInputs,
        cache: JournalCache,
        home: Path,
        show: bool | None,
    ) -> None:
        self.config, self.cache = config, cache
        space, self.notes = inputs.space, inputs.notes
        self.sample = choose_sample(inputs, config, cache, show)
        self.rankings = Rankings(space, config, self.sample, cache)
        self.failure = FailureAnalysis(space, config, self.sample, cache, home)

    def execute(self, folder: Path) -> Study:
        """Run every stage. After Ctrl-C or a full journal, the result is of the runs so far."""
        sample, cache = self.sample, self.cache
        try:
            with cache.progress:
                stop_reason = sample.run()
                if isinstance(sample, CaseSample):
                    sample.replicate(self.failure.is_rough)
                while True:
                    runs = cache.outputs.table(sample.records)
                    crashes = self._crashes(runs, self.rankings.rank(runs))
                    # The intervals now allow for crashes, and may need more runs.
                    if stop_reason == "converged":
                        stop_reason = sample.run()
                    if len(sample.records) == len(runs):
                        break
                self.failure.estimate(clustered_crashes=len(crashes.inputs) > 0)
                self.rankings.check(runs, self.failure.left)
                if cache.made:
                    cache.changes.close(verify=True)
                return self._result(stop_reason, runs, crashes, folder)
        except (KeyboardInterrupt, JournalFull):
            if cache.made:
                cache.changes.close(verify=False)
            if not cache.infer_schema_early():
                raise
            sample.recover()
            if not sample.records:
                raise
        runs = cache.outputs.table(sample.records)
        self.failure.recover()
        return self._result("interrupted", runs, self._crashes(runs, {}), folder)

    def _crashes(self, runs: pd.DataFrame, models: dict[str, Importance]) -> CrashAnalysis:
        """Analyse the runs that crashed, and let the sample's intervals allow for them."""
        schema, sample = self.cache.outputs, self.sample
        crashes = analyze_crashes(
            runs[list(schema.inputs)],
            runs[list(schema.outputs)],
            runs[schema.column("status")],
            sample.categories,
            models,
            sample.weights,
        )
        sample.biases = crashes.biases(sample.assess().table) if crashes.count else {}
        return crashes

    def _infinite_means(self, table: pd.DataFrame) -> list[str]:
        """A reason for each infinite mean with a target, or for all if only means are wanted."""
        stop = self.config.stop
        all_asked = stop.half_width is None and stop.runs is None and not self.config.failure
        return [
            f"{name}: an infinite mean cannot meet a target. Cap {name} in the simulator, or ask "
            "for the chance that it passes a threshold, in [failure]."
            for name, row in table.iterrows()
            if row["infinite"] and (all_asked or not np.isnan(row["target"]))
        ]

    def _result(
        self, stop_reason: StopReason, runs: pd.DataFrame, crashes: CrashAnalysis, folder: Path
    ) -> Study:
        schema, sample, failure = self.cache.outputs, self.sample, self.failure
        assessed, checked = sample.assess(), self.rankings.checked
        doubts = [*sample.doubts, *self._infinite_means(assessed.table)]
        doubts += [*crashes.reasons(assessed.table), *failure.doubts]
        short = [*assessed.reasons, *failure.shortfalls]
        if stop_reason == "interrupted":
            doubts, short = [*doubts, "Run the study again to go on from here."], []
        units = Units.of(self.config.units, schema)
        notes = [
            *self.notes,
            *sample.notes,
            *self.rankings.notes,
            *failure.notes,
            *self.cache.changes.notes,
        ]
        if sample.weights is not None:
            runs = runs.assign(**{schema.column("weight"): sample.weights})
        return Study(
            title=self.config.title,
            table=assessed.table,
            runs=runs,
            weights=sample.weights,
            search_runs=schema.table(failure.records) if failure.records else None,
            check_runs=schema.table(checked) if checked else None,
            importance=self.rankings.found,
            failure=failure.found,
            failed=crashes,
            stop_reason=stop_reason,
            doubts=tuple(doubts),
            reasons=(*doubts, *short, *[sample.advice] * bool(short)),
            notes=(*notes, *units.notes),
            sampling=sample.settings,
            units=units,
            seed=self.cache.seed,
            new_runs=self.cache.made,
            folder=folder,
            schema=schema,
        )
