"""The course of a study: the sample, then the ranking of inputs, then the search for failures."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from chordwalk.arrays import Floats
from chordwalk.errors import ChordwalkError, InvalidInput, LimitExceeded, listing
from chordwalk.sampling.progress import Progress
from chordwalk.sensitivity.findings import Importance
from chordwalk.sensitivity.ranking import importance
from chordwalk.spaces.inputs import Inputs
from chordwalk.studies import chance, failed, means
from chordwalk.studies.description import Description
from chordwalk.studies.journal import Record
from chordwalk.studies.ledger import FIRST_SEARCH_RUN, Ahead, Ledger
from chordwalk.studies.readout import Readout
from chordwalk.studies.result import StopReason, Study
from chordwalk.studies.scenarios import Scenarios

_ENOUGH_TO_JUDGE = 0.75


class Conduct:
    """Each choice depends only on the runs before it, never on the order in which they ended.

    So a study that resumes simply starts again, and finds its runs in the journal.
    """

    def __init__(
        self, description: Description, space: Any, ledger: Ledger, progress: bool | None
    ) -> None:
        self.description, self.space, self.ledger = description, space, ledger
        self.scenarios = Scenarios(space, description, ledger.seed, progress)
        self.progress = Progress(show=progress)
        self.records: list[Record] = []
        self.searched: list[Record] = []
        self.found: dict[str, Importance] = {}
        self.chance: chance.Chance | None = None
        self.notes: list[str] = []
        self._asked = 0
        self._runs: pd.DataFrame | None = None

    @property
    def readout(self) -> Readout:
        assert self.ledger.readout is not None
        return self.ledger.readout

    def carry_out(self, folder: Path) -> Study:
        try:
            with self.progress:
                stop_reason = self._sample()
                self._rank()
                self._weigh_failure()
        except KeyboardInterrupt:
            if self.ledger.readout is None:
                raise
            stop_reason, self.records = "interrupted", self.ledger.found(self._asked)
        return self._result(stop_reason, folder)

    def _sample(self) -> StopReason:
        """Run in rounds. Each is judged before the next starts, unless workers are left idle."""
        keys, budget = self.description.stop, self.description.budget_of_means
        total = means.first_total(keys)
        while True:
            start = len(self.records)
            self._asked = min(total, budget)
            rows = self.scenarios.rows(start, self._asked)
            self.records += self._obtain(start, rows, "Simulating", start, self._ahead)
            if not means.has_target(keys):
                return "runs"
            assessed = self._means(self.records, self.readout)
            if not assessed.pending or self._asked == budget:
                return "budget" if assessed.pending else "converged"
            total = assessed.next_total(self._asked)

    def _ahead(self, finished: list[Record], asked: int, readout: Readout) -> list[list[Any]]:
        """The next round, if it is needed whatever the runs under way are likely to give."""
        records, budget = self.records + finished, self.description.budget_of_means
        if asked >= budget or len(records) < _ENOUGH_TO_JUDGE * asked:
            return []
        assessed = self._means(records, readout)
        if not assessed.stays_pending(len(records) / asked):
            return []
        total = max(assessed.next_total(len(records)), asked + 1)
        return self.scenarios.rows(asked, min(total, budget))

    def _obtain(
        self, start: int, rows: list[list[Any]], stage: str, before: int, ahead: Ahead | None = None
    ) -> list[Record]:
        total = before + len(rows)

        def report(done: int) -> None:
            self.progress.report(f"{stage}: {before + done:,} of {total:,}", before + done, total)

        return self.ledger.obtain(start, rows, report, ahead)

    def _means(self, records: list[Record], readout: Readout) -> means.Means:
        chains = np.array([record.run for record in records], int) % self.scenarios.run.chains
        return means.assess(readout.values(records), chains, readout.outputs, self.description.stop)

    def _rank(self) -> None:
        keys = self.description.importance
        runs = self._runs = self.readout.table(self.records)
        inputs = list(self.readout.inputs) if keys.inputs is None else keys.inputs
        categories: Collection[str] = self.scenarios.run.categories
        independent = isinstance(self.space, Inputs) and not self.space.dependent
        for name in self.readout.outputs if keys.outputs is None else keys.outputs:
            self.progress.report(f"Ranking the inputs of {name}")
            finished = runs[np.isfinite(runs[name])]
            fair = independent and keys.inputs is None and len(finished) == len(runs)
            try:
                self.found[name] = importance(
                    finished[inputs],
                    finished[name],
                    inputs=self.space if fair else None,
                    categorical=[label for label in inputs if label in categories],
                    seed=self.ledger.seed,
                    **keys.model_dump(include={"degree", "coi_min", "groups"}),
                )
            except ChordwalkError as error:
                self.notes.append(f"The inputs of {name} are not ranked. {error}")

    def _weigh_failure(self) -> None:
        if (keys := self.description.failure) is None:
            return
        output = self.readout.outputs[0] if keys.output is None else keys.output
        column = self.readout.outputs.index(output)

        def model(frame: pd.DataFrame) -> Floats:
            before = len(self.searched)
            rows = self.scenarios.plain(frame)
            records = self._obtain(FIRST_SEARCH_RUN + before, rows, "Seeking failures", before)
            self.searched += records
            return self.readout.values(records)[:, column]

        values = self.readout.values(self.records)[:, column]
        self.chance = chance.counted(values, output, keys)
        left = self.description.budget - len(self.records)
        if self.chance.converged or left < chance.FEWEST_SEARCH_RUNS or np.isnan(values).all():
            return
        searches = self.ledger.searches(self.chance.event, (left, keys.relative_half_width))
        seed = self.ledger.seed
        try:
            self.chance = chance.searched(self.chance, model, self.space, keys, searches, seed)
        except (InvalidInput, LimitExceeded) as error:
            self.notes.append(f"The search for failures could not be made. {error}")

    def _result(self, stop_reason: StopReason, folder: Path) -> Study:
        readout, run = self.readout, self.scenarios.run
        runs = readout.table(self.records) if self._runs is None else self._runs
        assessed = self._means(self.records, readout)
        broken = failed.examine(
            runs[list(readout.inputs)],
            runs[list(readout.outputs)],
            runs[readout.column("status")],
            run.categories,
            self.found,
        )
        reasons = [*run.doubts, *broken.reasons(assessed.table)]
        if self.chance and len(broken.inputs) and broken.share > self.chance.high - self.chance.low:
            most = broken.share + (1 - broken.share) * self.chance.probability
            reasons.append(f"With the failed runs, P({self.chance.event}) could be {most:.2g}.")
        if stop_reason == "interrupted":
            reasons.append("Run the study again to go on from here.")
        else:
            short = assessed.reasons
            if self.chance and not self.chance.converged:
                short.append(f"P({self.chance.event}) is less precise than was asked for.")
            advice = "To go on, raise stop.max_runs and run the study again."
            reasons += [*short, advice] if short else []
        search_runs = readout.table(self.searched) if self.searched else None
        if search_runs is not None:
            kinds = search_runs[readout.column("status")].value_counts().drop("ok", errors="ignore")
            if len(kinds):
                self.notes.append(
                    f"In the search, {kinds.sum():,} runs failed "
                    f"({listing(f'{count:,} {kind}' for kind, count in kinds.items())}). "
                    "The chance of failure is that among runs that finish."
                )
        spacing = self.scenarios.spacing
        return Study(
            title=self.description.title,
            table=assessed.table,
            runs=runs,
            search_runs=search_runs,
            importance=self.found,
            failure=self.chance,
            failed=broken,
            stop_reason=stop_reason,
            reasons=tuple(reasons),
            notes=tuple(self.notes),
            sampling={"method": self.scenarios.method, "chains": run.chains, "spacing": spacing},
            seed=self.ledger.seed,
            new_runs=self.ledger.made,
            folder=folder,
            readout=readout,
        )
