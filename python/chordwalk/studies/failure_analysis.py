"""A study's chance of failure: counted in its sample, or searched for where that is imprecise."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from chordwalk._util.arrays import Floats
from chordwalk.errors import InvalidInput, LimitExceeded, listing
from chordwalk.rare.criteria import Criterion, outputs_of
from chordwalk.rare.estimate import FEWEST_RUNS, RareEvent, Stage, search_in_stages
from chordwalk.sampling.streams import derived_seed
from chordwalk.studies.case_sample import CaseSample
from chordwalk.studies.censoring import Censoring
from chordwalk.studies.config import StudyConfig
from chordwalk.studies.crashes import ADVICE
from chordwalk.studies.criteria import FailureConfig, margins
from chordwalk.studies.failure_probability import (
    FailureProbability,
    by_counting,
    from_sample,
    from_search,
    input_differences,
)
from chordwalk.studies.journal import Record
from chordwalk.studies.run_cache import JournalCache
from chordwalk.studies.sample_choice import Sample
from chordwalk.studies.scenarios import as_rows
from chordwalk.studies.search_log import Diverged, Search, SearchLog
from chordwalk.studies.user_tables import TableConfig, naming_key, read_runs

Found = TypeVar("Found")


class FailureAnalysis:
    """The stage that estimates the probability of failure. It does nothing without `[failure]`.

    Attributes:
        found: The estimate so far.
        records: Every run that a search of this study has made, for this event or another.
        doubts: Why the estimate may be wrong.
        notes: Remarks on the search.
    """

    def __init__(
        self, space: Any, config: StudyConfig, sample: Sample, cache: JournalCache, home: Path
    ) -> None:
        self._space, self._config, self._sample, self._cache = space, config, sample, cache
        self._home, self._log = home, SearchLog(cache)
        self.found: FailureProbability | None = None
        self.records: list[Record] = []
        self.doubts: list[str] = []
        self.notes: list[str] = []
        # The runs of this event's search, and the runs that the budget then has left.
        self._searched: list[Record] = []
        self.left = 0
        if config.failure and config.failure.existing:
            # A faulty table is refused before any run is spent.
            self._read(config.failure.existing, list(config.failure.outputs_mentioned))

    @property
    def shortfalls(self) -> list[str]:
        """A sentence, if the estimate is too rough and more runs would mend that."""
        if self.found is None or self.found.converged or self.doubts:
            return []
        return [f"P({self.found.event}) is less precise than was asked for."]

    def estimate(self, clustered_crashes: bool) -> None:
        """Count the failures, search if that is imprecise, and check for censoring by crashes."""
        self.left = self._config.budget - len(self._sample.records)
        if self._config.failure and (count := self._count()):
            crashed = np.isnan(self._values(self._sample.records)).any(axis=1)
            if isinstance(self._sample, CaseSample):
                self._check_cases(count, crashed)
            elif not crashed.all():
                self.found = count if count.converged else self._search(count)
                self._check_censoring(self.found, clustered_crashes)
        self._collect()

    def is_rough(self) -> bool:
        """Whether the count in the sample so far is less precise than was asked for."""
        return bool(self._config.failure) and not self._count().converged

    def recover(self) -> None:
        """After an interrupt, count what has finished."""
        if self._config.failure and self.found is None:
            self._count()
        self._collect()

    @property
    def _keys(self) -> FailureConfig:
        assert self._config.failure is not None
        return self._config.failure

    @cached_property
    def _criteria(self) -> list[Criterion]:
        return self._keys.criteria(next(iter(self._cache.outputs.numbers), ""))

    @property
    def _outputs(self) -> list[str]:
        return outputs_of(self._criteria)

    def _values(self, records: Sequence[Record]) -> Floats:
        """A row a run and a column a criterion."""
        schema = self._cache.outputs
        return schema.values(records)[:, [schema.outputs.index(c.name) for c in self._criteria]]

    def _inputs(self, records: Sequence[Record]) -> pd.DataFrame:
        return pd.DataFrame([r.scenario for r in records], columns=list(self._space.names))

    def _tables(self, records: Sequence[Record]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The inputs of these runs, and the outputs that the criteria apply to."""
        schema = self._cache.outputs
        outputs = pd.DataFrame(schema.values(records), columns=list(schema.outputs))
        return self._inputs(records), outputs[self._outputs]

    def _count(self) -> FailureProbability:
        sample, precision = self._sample, self._keys.relative_half_width
        values, criteria = self._values(sample.records), self._criteria
        if isinstance(sample, CaseSample):
            found = from_sample(values, criteria, sample.strata.probability, precision, "cases")
        else:
            found = from_sample(values, criteria, by_counting, precision, "count")
        margin, inputs = margins(criteria, values).max(axis=1), self._inputs(sample.records)
        if isinstance(sample, CaseSample):
            inputs = inputs.drop(columns=list(sample.cases.labels))
        differences = input_differences(inputs, sample.categories, margin, sample.weights)
        self.found = replace(found, differences=differences)
        return self.found

    def _check_cases(self, found: FailureProbability, crashed: Any) -> None:
        if self._keys.existing:
            self.notes.append("Every case was run, so failure.existing was not needed.")
        assert isinstance(self._sample, CaseSample)
        unknown = self._sample.strata.run_weights[crashed].sum()
        if not found.converged and unknown > (found.high - found.low) / 2:
            self.doubts.append(
                f"With the runs that crashed, P({found.event}) could be from {found.low:.2g} to "
                f"{found.high:.2g}. {ADVICE}"
            )

    def _read(self, keys: TableConfig, outputs: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        with naming_key("failure.existing"):
            return read_runs(keys, self._home, self._space.names, self._sample.categories, outputs)

    def _replayed(self, name: str, table: str, work: Callable[[Search], Found]) -> Found:
        """Replay a search and go on with it. If that fails, a new one learns from its runs."""
        sampled = len(self._sample.records)
        try:
            return work(self._log.open(name, sampled, table))
        except Diverged:
            return work(self._log.open(name, sampled, table, afresh=True))

    def _run(self, frame: pd.DataFrame) -> list[Record]:
        return self._log.run(as_rows(frame, self._space, self._config))

    def _search(self, count: FailureProbability) -> FailureProbability:
        """The estimate of a search that pools the sample, or the count if no search can be made."""
        given = [self._read(self._keys.existing, self._outputs)] if self._keys.existing else []
        texts = "".join(frame.to_csv(index=False) for pair in given for frame in pair)
        table = hashlib.sha256(texts.encode(errors="backslashreplace")).hexdigest()
        try:
            found = self._replayed(count.event, table, lambda search: self._staged(search, given))
        except (InvalidInput, LimitExceeded) as error:
            self.notes.append(f"The search for failures could not be made. {error}")
            return count
        self._searched = self._log.used
        self.left -= len(self._searched)
        if found is None:
            return self._beside_earlier_searches(count)
        # A design only teaches the search, so its own count may be the better estimate.
        if not self._sample.independent and count.high - count.low < found.high - found.low:
            return replace(count, search=found)
        if given:
            self.notes.append(f"The search also learned from {len(given[0][0]):,} existing runs.")
        precise = (found.high - found.low) / 2 <= self._keys.relative_half_width * found.probability
        if precise and not found.converged:
            self.doubts.append(" ".join([f"P({count.event}) is in doubt.", *found.notes]))
        return from_search(count.event, found)

    def _beside_earlier_searches(self, count: FailureProbability) -> FailureProbability:
        """The count, once the budget is spent. Earlier searches still show what does happen."""
        if not (records := self._log.records()):
            return count
        failed = margins(self._criteria, self._values(records)) >= 0
        self.notes.append(
            f"Earlier searches made {len(records):,} runs, of which {failed.any(axis=1).sum():,} "
            "failed. They can only teach a new search: raise stop.max_runs by a few hundred."
        )
        parts = count.parts.assign(reached=count.parts["reached"].to_numpy() | failed.any(axis=0))
        return replace(count, reached=count.reached or bool(failed.any()), parts=parts)

    def _staged(
        self, search: Search, given: list[tuple[pd.DataFrame, pd.DataFrame]]
    ) -> RareEvent | None:
        """Run `search` through every budget that it has had, and then through the present one."""
        sample, criteria = self._sample, self._criteria
        self.left = self._config.budget - len(sample.records) - search.spent
        if self.left < FEWEST_RUNS:
            return None
        plain = sample.records if sample.independent else []
        teaching = [] if sample.independent else sample.records[: search.sampled]
        teaching = teaching + self._log.records(search.first)
        tables = [*given, *([self._tables(teaching)] if teaching else [])]
        existing = [pd.concat(own, ignore_index=True) for own in zip(*tables, strict=True)]
        above, below = ({c.name: c.threshold for c in criteria if c.sign == s} for s in (1, -1))
        return search_in_stages(
            lambda frame: self._tables(self._run(frame))[1],
            self._space,
            stages=self._log.stages(Stage(self.left, self._keys.relative_half_width, len(plain))),
            above=above or None,
            below=below or None,
            seed=derived_seed(self._cache.seed, f"search {search.first}")
            >> 11,  # JSON has 53 bits.
            plain=self._tables(plain) if plain else None,
            existing=(existing[0], existing[1]) if existing else None,
            width=search.width,
        )

    def _check_censoring(self, found: FailureProbability, clustered: bool) -> None:
        sampled, records = len(self._sample.records), self._sample.records + self._searched
        if not np.isnan(each := margins(self._criteria, self._values(records))).any():
            return
        # Margins in different units are compared in standard deviations.
        scales = pd.DataFrame(each[:sampled]).replace([np.inf, -np.inf], np.nan).std().to_numpy()
        scales = np.where(scales > 0, scales, 1)

        def model(frame: pd.DataFrame) -> Floats:
            own = margins(self._criteria, self._values(self._run(frame)))
            return np.asarray((own / scales).max(axis=1))

        def worst_case(search: Search) -> str:
            seed = derived_seed(self._cache.seed, "worst case")
            precision = self._keys.relative_half_width
            return censoring.search_reason(found, model, self._space, self.left, precision, seed)

        censoring = Censoring(self._inputs(records), (each / scales).max(axis=1), sampled)
        reason = censoring.reason(found, clustered)
        by_search = found.method != "count" or (self._searched and not found.converged)
        if by_search and not reason and censoring.clusters_at_event(found):
            reason = self._replayed(f"crashes or {found.event}", "", worst_case)
            self.left -= len(self._log.used)
        self.doubts += [reason] * bool(reason)

    def _collect(self) -> None:
        """List the searches' runs, but for those that now serve as cases."""
        in_sample = {record.run for record in self._sample.records}
        self.records = [record for record in self._log.records() if record.run not in in_sample]
        schema = self._cache.outputs
        crashed = np.isnan(schema.values(self.records)).any(axis=1)
        statuses = [schema.status(self.records[at].outcome)[0] for at in np.flatnonzero(crashed)]
        if len(kinds := pd.Series(statuses, dtype=object).value_counts()):
            self.notes.append(
                f"In the search, {kinds.sum():,} runs gave no result "
                f"({listing(f'{count:,} {kind}' for kind, count in kinds.items())}). "
                "The chance of failure is that among runs that finish."
            )
