"""A study's sample as a complete enumeration: every case is run, once or with replicates."""

import itertools
import math
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from chordwalk._util.arrays import Floats, Indices
from chordwalk.errors import LimitExceeded
from chordwalk.studies import means
from chordwalk.studies.cases import Cases
from chordwalk.studies.config import DEFAULT_RUNS, StudyConfig
from chordwalk.studies.config_types import MAX_RUNS
from chordwalk.studies.journal import Record
from chordwalk.studies.run_cache import JournalCache
from chordwalk.studies.scenarios import as_rows
from chordwalk.studies.stratified import Strata

_NOISE = (
    "The simulator draws random numbers, so the intervals allow for noise. If each case has one "
    "result all the same, set sampling.replicates = 1."
)


class CaseSample:
    """The runs of a list of cases.

    A run in the journal is recognised by its scenario, whatever its number. So none is lost when
    the table is edited, or when a raised budget turns a drawn sample into an enumeration.

    Attributes:
        records: The runs, in the order of the cases, and then of the replicates.
        biases: For each output, the bias from crashes that its interval allows for.
    """

    independent = False
    doubts: tuple[str, ...] = ()

    def __init__(self, cases: Cases, space: Any, config: StudyConfig, cache: JournalCache) -> None:
        self.cases, self._config, self._cache = cases, config, cache
        self.categories = cases.categories
        self.records: list[Record] = []
        self.biases: dict[str, float] = {}
        rows = self._rows = as_rows(cases.frame, space, config)
        self._case_of = {key: at for at, key in enumerate(dict.fromkeys(map(tuple, rows)))}
        labels = [self._case_of[tuple(row)] for row in rows]
        self._weights = np.bincount(labels, cases.weights).astype(float)
        # A fixed number of runs is shared out evenly among the cases.
        count = max(len(rows) * (config.sampling.replicates or 1), config.stop.runs or 0)
        if count > MAX_RUNS:
            raise LimitExceeded(f"The cases take {count:,} runs; the limit is {MAX_RUNS:,}.")
        self._plan(count)

    def _plan(self, count: int) -> None:
        self._count = count
        self.planned = self._numbered(list(itertools.islice(itertools.cycle(self._rows), count)))

    @property
    def _noise_found(self) -> bool:
        """Whether the simulator draws random numbers, and the user has not set `replicates`."""
        return self._cache.drew and self._config.sampling.replicates is None

    @property
    def _replicates_itself(self) -> bool:
        return self._noise_found and self.cases.of_space

    @property
    def notes(self) -> tuple[str, ...]:
        return (_NOISE,) if self._noise_found and self.strata.noisy else ()

    @property
    def advice(self) -> str:
        key = "stop.max_runs" if self._replicates_itself else "sampling.replicates"
        return f"To go on, raise {key} and run the study again."

    @property
    def settings(self) -> dict[str, Any]:
        method = "every case" if self.cases.of_space else "a table of cases"
        return {
            "method": method,
            "cases": len(self._weights),
            "exact": self.strata.exact,
            "noisy": self.strata.noisy,
        }

    def run(self) -> means.StopReason:
        """Make the runs in a random order, so that the first are not all from one corner."""
        numbers = np.random.default_rng(self._cache.seed).permutation(list(self.planned)).tolist()
        rows = [self.planned[number] for number in numbers]
        self._keep(self._cache.obtain(numbers, rows, "Running the cases"))
        return "cases"

    def replicate(self, failure_is_rough: Callable[[], bool]) -> None:
        """If the simulator proved to be noisy, double the runs until the targets hold."""
        most = min(self._config.budget_of_cases, self._config.stop.max_runs or DEFAULT_RUNS)
        while self._replicates_itself and self._count < most:
            # Runs beyond the plan are those of a later round, which a resumed study completes.
            begun = len(self.planned) > self._count
            if not (begun or self.assess().pending or failure_is_rough()):
                return
            self._plan(min(2 * self._count, most))
            self.run()

    def recover(self) -> None:
        """After an interrupt, take the runs that have finished."""
        self._keep(self._cache.journal.latest(sys.maxsize))

    @cached_property
    def strata(self) -> Strata:
        """The runs grouped by case."""
        labels: Indices = np.array([self._case_of[tuple(r.scenario)] for r in self.records], int)
        values = pd.DataFrame(self._cache.outputs.values(self.records))
        differs = values.groupby(labels).max() > values.groupby(labels).min()
        declared = (self._config.sampling.replicates or 1) > 1
        # A function that fixes its own seed draws numbers too. Equal repeats clear it, unless its
        # outputs are flags or counts, which often agree by chance.
        repeated = len(labels) >= 2 * len(self._weights) and bool((values % 1 > 0).any().all())
        suspected = self._noise_found and not repeated
        return Strata(labels, self._weights, declared or suspected or bool(differs.any(axis=None)))

    @property
    def weights(self) -> Floats | None:
        """Each run's share of the probability, or None if all are alike."""
        weights = self.strata.run_weights
        return None if np.allclose(weights, weights[:1], rtol=1e-9, atol=0) else weights

    def assess(self) -> means.Means:
        """Each output's mean. Its only errors are those of noise and of crashes."""
        schema, keys, strata = self._cache.outputs, self._config.stop, self.strata
        if self._config.sampling.replicates:
            keys = keys.model_copy(update={"runs": len(self.planned)})
        rows: dict[str, dict[str, Any]] = {}
        pending = []
        series = {step: name for name, steps in schema.series.items() for step in steps}
        for name, values in zip(schema.outputs, schema.values(self.records).T, strict=True):
            finite, infinite = values[np.isfinite(values)], int(np.isinf(values).sum())
            mean, sd, width = strata.mean(values)
            width += self.biases.get(name, 0)
            target = means.target_of(name, series.get(name), sd, keys, not sd > 0)
            status = "exact" if width == 0 and not np.isnan(values).any() else ""
            if infinite:
                status, target = "infinite", math.nan if keys.half_width is None else target
            elif not status and not math.isnan(target):
                status = "met" if width <= target else "too wide"
                pending += [name] * (status != "met")
            lowest, highest = (finite.min(), finite.max()) if len(finite) else [math.nan] * 2
            rows[name] = {"mean": mean, "half_width": width, "target": target, "sd": sd}
            rows[name] |= {"min": lowest, "max": highest, "runs": len(finite)}
            rows[name] |= {"infinite": infinite, "status": status}
        return means.Means(rows, tuple(pending))

    def _keep(self, records: list[Record]) -> None:
        found = {record.run: record for record in records}
        self.records = [found[number] for number in self.planned if number in found]
        vars(self).pop("strata", None)

    def _numbered(self, wanted: list[list[Any]]) -> dict[int, list[Any]]:
        """The scenario of each run by its number, with the journal's runs wherever they serve."""
        held = {r.run: r.scenario for r in self._cache.journal.latest(sys.maxsize)}
        spare: dict[tuple[Any, ...], deque[int]] = defaultdict(deque)
        for number, row in held.items():
            if tuple(row) in self._case_of and wanted[number : number + 1] != [row]:
                spare[tuple(row)].append(number)
        unused = (number for number in itertools.count(len(wanted)) if number not in held)
        planned = {}
        for number, row in enumerate(wanted):
            if held.get(number) != row and spare.get(tuple(row)):
                number = spare[tuple(row)].popleft()
            elif held.get(number, row) != row:
                number = next(unused)
            planned[number] = held.get(number, row)
        # The journal's other runs of these cases are further replicates.
        return planned | {number: held[number] for left in spare.values() for number in left}
