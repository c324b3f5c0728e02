"""The run cache: results come from the journal if it has them, and else from the simulator."""

import contextlib
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from chordwalk._util.executors import Workers
from chordwalk.errors import CallbackError, InvalidFile, InvalidInput, listing, unknown
from chordwalk.formats.text import read_bytes
from chordwalk.sampling.progress import Progress
from chordwalk.studies.change_detection import ChangeDetector
from chordwalk.studies.config import StudyConfig
from chordwalk.studies.config_types import MAX_RUNS
from chordwalk.studies.journal import Journal, Record
from chordwalk.studies.output_schema import OutputSchema, crash_message, has_number
from chordwalk.studies.simulator import MOST_RUNS_A_TASK, Batch, Simulator

# Searches for failures number their runs from here, whatever the length of the sample before.
FIRST_SEARCH_RUN = MAX_RUNS
# The runs that check the rankings in rare states and tails are numbered from here.
FIRST_CHECK_RUN = 3 * MAX_RUNS
_SEED = re.compile(rb"\{[{%][^}]{0,200}\bseed\b")

# Given the finished runs, the number of the next scenario and the output schema, it returns the
# scenarios that the next round will need.
LookAhead = Callable[[list[Record], int, OutputSchema], Sequence[list[Any]]]


class JournalFull(InvalidFile):
    """The journal cannot be written, so further runs would be lost."""


class JournalCache:
    """Gives the result of each numbered scenario, and commits every new run as it ends.

    Attributes:
        schema: The outputs, or None until the first runs have shown what they are.
        progress: The progress bar, a context manager.
        drew: Whether the simulator was seen to draw random numbers.
    """

    def __init__(
        self,
        config: StudyConfig,
        simulator: Simulator,
        journal: Journal,
        executor: Any,
        retry_failed: bool,
        study_file: Path | None,
        progress: bool | None,
    ) -> None:
        self._config, self._simulator, self.journal = config, simulator, journal
        self._workers, self._retry_failed = Workers(simulator, executor), retry_failed
        self.schema: OutputSchema | None = None
        # The number of runs that this call made, as opposed to those that it found in the journal.
        self.made = 0
        self._seconds = 0.0
        self._made_ahead: set[int] = set()
        recorded = journal.facts().get("inputs", simulator.names)
        if config.cases and recorded != simulator.names and journal.holds_results():
            raise InvalidFile(
                f"{journal.path} holds the runs of another study, and was left as it is. Its "
                f"inputs are {listing(recorded)}. Choose another output folder, or undo the change."
            )
        if config.cases and recorded != simulator.names:
            journal.set_aside()
        self.changes = ChangeDetector(config, simulator, journal, self._workers, study_file)
        self.seed = self.changes.seed
        self.progress = Progress(show=progress)
        self._resumed = journal.holds_results()
        self.drew: bool = journal.facts().get("drew", False)

    @property
    def outputs(self) -> OutputSchema:
        """`schema`, once the first runs are in."""
        assert self.schema is not None
        return self.schema

    @property
    def workers(self) -> int:
        """How many runs can be under way at once."""
        return self._workers.count

    @property
    def takes_seed(self) -> bool:
        """Whether a command or a template takes the run's seed, and so is plainly noisy."""
        command, folder = self._simulator.command, self._simulator.folder
        if command is None or "seed" in self._simulator.names:
            return False
        templates = (
            read_bytes(folder / name) for name in self._config.simulator.templates.values()
        )
        return any("{seed}" in word for word in command.words) or any(map(_SEED.search, templates))

    def infer_schema_early(self) -> bool:
        """Infer the outputs after an interrupt. False if no run so far gave a number."""
        if self.schema is None:
            records = self.journal.latest(FIRST_SEARCH_RUN)
            if any(has_number(record.outcome.reply) for record in records):
                self.schema = self._infer_schema(records)
        return self.schema is not None

    def obtain(
        self,
        numbers: Sequence[int],
        rows: Sequence[list[Any]],
        stage: str,
        before: int = 0,
        ahead: LookAhead | None = None,
    ) -> list[Record]:
        """The runs of these numbered scenarios. The bar shows `stage`, and counts from `before`.

        Workers that would be idle during the last runs start on the scenarios that `ahead`
        predicts. A later call finds those in the journal.
        """
        opening = numbers[: self._config.stop.give_up_after]
        records: dict[int, Record] = {}
        wanted = deque(self._missing(numbers, rows, records, opening))
        sent: list[Batch] = []
        stop, judged, total = numbers[-1] + 1, 0, before + len(rows)

        def report() -> None:
            done = before + min(len(records), len(rows))
            self.progress.report(f"{stage}: {done:,} of {total:,}", done, total)

        def batches() -> Iterator[Batch]:
            while wanted:
                taken = [wanted.popleft() for _ in range(self._batch_size(len(wanted)))]
                runs, scenarios = [run for run, _ in taken], [row for _, row in taken]
                sent.append(Batch(runs, scenarios, self.seed, self._workers.seconds_a_call))
                yield sent[-1]

        def look_ahead() -> Iterator[Batch]:
            nonlocal stop, judged
            # Vectorized runs are never made early, as their seed depends on where a batch begins.
            if ahead and not wanted and not self._simulator.vectorized and len(records) > judged:
                finished, judged = [records[run] for run in sorted(records)], len(records)
                first = finished[: len(opening)]
                if any(has_number(record.outcome.reply) for record in first):
                    more = ahead(finished, stop, self.schema or self._infer_schema(first))
                    later = range(stop, stop + len(more))
                    wanted.extend(self._missing(later, more, records, opening))
                    self._made_ahead.update(run for run, _ in wanted)
                    stop += len(more)
            return batches()

        report()
        while wanted:
            self._require_journal()
            sent.clear()
            with contextlib.closing(self._workers.as_completed(batches(), look_ahead)) as ended:
                for position, outcomes in ended:
                    runs, scenarios, *_ = sent[position]
                    fresh = list(map(Record, runs, scenarios, outcomes))
                    self._commit(fresh)
                    records.update(zip(runs, fresh, strict=False))
                    left_over = zip(runs[len(fresh) :], scenarios[len(fresh) :], strict=True)
                    wanted.extendleft(reversed(list(left_over)))
                    self._infer_schema_once(records, opening)
                    report()
        return [records[run] for run in numbers]

    def _missing(
        self,
        numbers: Sequence[int],
        rows: Sequence[list[Any]],
        records: dict[int, Record],
        opening: Sequence[int],
    ) -> list[tuple[int, list[Any]]]:
        """Add the journal's runs to `records`, and list the numbered scenarios that are left."""
        # Another processor may round differently, and draw other scenarios from the same seed. The
        # sample can use the journal's scenarios all the same. Later stages chose theirs on purpose.
        asked = dict(zip(numbers, rows, strict=True))
        found = {
            record.run: record
            for record in self.journal.read(min(asked, default=0), max(asked, default=-1) + 1)
            if record.run in asked
            and (record.run < FIRST_SEARCH_RUN or record.scenario == asked[record.run])
        }
        self._infer_schema_once(found, opening)
        records |= {run: record for run, record in found.items() if self._reusable(record)}
        return [
            (run, found[run].scenario if run in found else row)
            for run, row in asked.items()
            if run not in records
        ]

    def _batch_size(self, left: int) -> int:
        """How many scenarios to send together. Quick runs share the cost of a commit."""
        if self._simulator.vectorized:
            return min(left, self._config.simulator.batch_size)
        if not (self.schema and self._seconds):
            return 1
        quick = int(self._workers.seconds_a_call / 2 * self.made / self._seconds)
        return max(1, min(quick, MOST_RUNS_A_TASK, left // (2 * self._workers.count - 1)))

    def _require_journal(self) -> None:
        if self.journal.write_error:
            raise JournalFull(self.journal.write_error)

    def _commit(self, records: list[Record]) -> None:
        self.changes.before_commit(records)
        if not self.drew and any(record.outcome.drew for record in records):
            self.drew = True
            self.journal.note({"drew": True})
        self.journal.add(records)
        if not self.made:
            self.changes.after_first_commit()
        self.made += len(records)
        self._seconds += sum(record.outcome.seconds for record in records)
        self._require_journal()

    def _reusable(self, record: Record) -> bool:
        """False if the run is to be made again, for a longer time limit or `retry_failed`."""
        outcome = record.outcome
        if record.run in self._made_ahead:
            return True
        if outcome.fault == "timed out" and outcome.seconds < self._simulator.timeout:
            return False
        if self._retry_failed and self.schema:
            return self.schema.status(outcome)[0] == "ok"
        return not (self._retry_failed and outcome.fault)

    def _infer_schema_once(self, records: dict[int, Record], numbers: Sequence[int]) -> None:
        """Infer the outputs once these first runs are in. Raises if none gave a number."""
        if self.schema or not all(run in records for run in numbers):
            return
        opening = [records[run] for run in numbers]
        if any(has_number(record.outcome.reply) for record in opening):
            self.schema = self._infer_schema(opening)
            return
        # Keep a journal with later results, which a lowered give_up_after would otherwise discard.
        earlier = self.journal.latest(FIRST_SEARCH_RUN) if self._resumed else []
        if not any(has_number(record.outcome.reply) for record in earlier):
            self.journal.set_aside()
        raise self._no_results(opening)

    def _infer_schema(self, opening: list[Record]) -> OutputSchema:
        keys = self._config.simulator
        mentioned = self._config.outputs_mentioned
        schema = OutputSchema.infer(opening, self._simulator.names, keys.outputs, mentioned)
        for name, key in mentioned.items():
            if name not in schema.outputs and (
                key.startswith("failure.") or name not in schema.series
            ):
                raise InvalidInput(unknown(f"output in {key}:", name, schema.outputs))
        failure = self._config.failure
        if failure and not failure.outputs_mentioned and len(schema.numbers) != 1:
            raise InvalidInput(f"Give failure.output, as one of {listing(schema.outputs)}.")
        return schema

    def _no_results(self, opening: list[Record]) -> CallbackError:
        first, simulator = opening[0], self._simulator
        point = dict(zip(simulator.names, first.scenario, strict=True))
        lines = [
            f"The simulator gave no result in its first {len(opening):,} runs, so the study "
            "stopped. Mend it and run the study again, or raise stop.give_up_after."
        ]
        if simulator.command is None and not simulator.vectorized:
            lines.append(
                "It is given one scenario as a dict; for a DataFrame, set vectorized = true."
            )
        lines.append(
            f"Run {first.run} had {listing(f'{name} = {value}' for name, value in point.items())}."
        )
        lines += [f"{crash_message(first.outcome)}.", first.outcome.log]
        return CallbackError("\n".join(lines).strip(), point)
