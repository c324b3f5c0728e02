"""Running scenarios through the user's function or command, here or on an executor."""

import contextlib
import hashlib
import math
import os
import pickle
import secrets
import signal
import sys
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import orjson

from chordwalk.errors import CallbackError, ChordwalkError, InvalidFile, InvalidInput
from chordwalk.studies.commands import Command, parse_printed
from chordwalk.studies.result_files import read_results
from chordwalk.studies.run_folders import RunFolders
from chordwalk.studies.simulator_config import SimulatorConfig
from chordwalk.studies.worker_process import Answer, WorkerProcess

MOST_RUNS_A_TASK = 128
_SECONDS_TO_LOAD = 300
_PRINTED_KEPT = 2000
# These signals come from outside, as when a job is cancelled, so the run is tried once more.
_ENDED_FROM_OUTSIDE = {-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP}


class Outcome(NamedTuple):
    """What one run gave."""

    # A number, a list or a dict, as the simulator gave it. None if it gave nothing.
    reply: Any
    # "", "crashed", "timed out" or "unreadable".
    fault: str
    error: str
    log: str
    seconds: float
    # Whether a function drew random numbers. The journal notes only that some run did.
    drew: bool = False


class Batch(NamedTuple):
    """Scenarios that go to an executor as one task, each with its number in the study."""

    numbers: Sequence[int]
    rows: Sequence[list[Any]]
    seed: int
    # No further run starts after this long, so that finished ones reach the journal promptly.
    seconds: float


class Simulator:
    """A callable from a Batch to its Outcomes, which can be pickled and shared by threads.

    Each call borrows a worker process, so a crash in the user's code never harms the caller.
    """

    def __init__(
        self, keys: SimulatorConfig, space: Any, folder: Path, output_folder: Path
    ) -> None:
        names = space.names
        states = getattr(space, "categories", None) or getattr(space, "states", {})
        self.names, self.folder, self.timeout = list(names), folder, keys.timeout
        self.vectorized = keys.vectorized
        self.command = (
            None if keys.command is None else Command.checked(keys.command, names, states)
        )
        self._results, self._take, self._keep = keys.results, keys.take, keys.keep_folders
        # The names that a complete reply has numbers for: those declared, or else the first run's.
        self._expected = set(keys.outputs or ())
        self._folders = None
        if self.command and keys.folder_layout:
            self._folders = RunFolders(keys, self.command, names, states, folder, output_folder)
        self._source = None if self.command else _source(keys.function, folder)
        self._path = [os.path.abspath(entry) for entry in sys.path]
        # An executor's process caches the simulator by its pickle. The token makes each study's
        # pickle unique, so that code loaded for an earlier study is not reused.
        self._token = secrets.token_hex(8)
        self._open()

    @property
    def files(self) -> list[str]:
        """The words that may name the simulator's own files."""
        if self.command:
            words = [word.removeprefix("{study_folder}/") for word in self.command.paths()]
            return self._folders.study_files(words) if self._folders else words
        if isinstance(self._source, tuple):
            module = self._source[0]
            return [module if module.endswith(".py") else f"{module.replace('.', '/')}.py"]
        return []

    def __call__(self, batch: Batch) -> list[Outcome]:
        """The outcomes of the batch, or of its first scenarios if `batch.seconds` runs out."""
        if self.vectorized and len(outcomes := self._attempt([batch])) == len(batch.rows):
            return outcomes
        numbered = zip(batch.numbers, batch.rows, strict=True)
        singles = [batch._replace(numbers=[number], rows=[row]) for number, row in numbered]
        outcomes = self._attempt(singles)
        # If one scenario spoils a vectorized call, only single runs can tell which.
        while self.vectorized and len(outcomes) < len(singles):
            outcomes += self._attempt(singles[len(outcomes) : len(outcomes) + MOST_RUNS_A_TASK])
        return outcomes

    def close(self) -> None:
        """End this process's workers, and the runs that other threads have under way."""
        self._closed = True
        for worker in list(self._busy):
            worker.kill()
        _close_all(self._idle)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_idle", "_busy")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def _open(self) -> None:
        self._idle: list[WorkerProcess] = []
        self._busy: set[WorkerProcess] = set()
        self._closed = False
        weakref.finalize(self, _close_all, self._idle)

    def _attempt(self, calls: Sequence[Batch]) -> list[Outcome]:
        """Make calls until time runs out. Each gives an outcome a row, or one crash for all."""
        if self._folders:
            return self._attempt_in_folders(self._folders, calls)
        requests = list(map(self._request, calls))
        outcomes = []
        for request, answer in zip(requests, self._ask(requests, calls[0].seconds), strict=False):
            again = _exit_of(answer)[0] in _ENDED_FROM_OUTSIDE
            outcomes += self._outcomes(self._ask([request])[0] if again else answer)
        return outcomes

    def _attempt_in_folders(self, folders: RunFolders, calls: Sequence[Batch]) -> list[Outcome]:
        outcomes, deadline = [], time.monotonic() + calls[0].seconds
        for call in calls:
            outcomes.append(self._run_in_folder(folders, call))
            if time.monotonic() > deadline:
                break
        return outcomes

    def _run_in_folder(self, folders: RunFolders, call: Batch, last_try: bool = False) -> Outcome:
        """Make one run in a new folder, which is kept if the user may want to look into it."""
        try:
            folder = folders.create(call.numbers[0], self._scenario(call), self._built_in(call))
        except InvalidInput as error:
            return Outcome(None, "crashed", str(error).rstrip("."), "", 0.0)
        keep = False
        try:
            answer = self._ask([self._request(call, folder)])[0]
            if _exit_of(answer)[0] in _ENDED_FROM_OUTSIDE and not last_try:
                return self._run_in_folder(folders, call, last_try=True)
            outcome = self._outcomes(answer, [folder / name for name in self._results])[0]
            complete = self._is_complete(outcome.reply)
            keep = self._keep == "all" or (self._keep == "crashed" and not complete)
        finally:
            if not keep:
                folders.remove(folder)
        if not keep:
            return outcome
        if outcome.fault:
            return outcome._replace(error=f"{outcome.error}. Its files are in {folder}")
        if self._keep == "all" and isinstance(outcome.reply, dict):
            outcome = outcome._replace(reply={"run_folder": str(folder)} | outcome.reply)
        return outcome._replace(log=f"{outcome.log}\nIts files are in {folder}".strip())

    def _is_complete(self, reply: Any) -> bool:
        """Whether the reply has all its numbers, as far as one run can tell."""
        fields = reply if isinstance(reply, dict) else dict.fromkeys(self._expected or "y", reply)
        numeric = {name for name, value in fields.items() if _all_numbers(value)}
        others = (value for name, value in fields.items() if name not in numeric)
        if not self._expected:
            if any(isinstance(value, float | None) for value in others):
                return False
            self._expected = numeric
        return bool(numeric) and all(
            name in numeric or name.rpartition("[")[0] in numeric for name in self._expected
        )

    def _outcomes(self, answer: Answer, results: Sequence[Path] = ()) -> list[Outcome]:
        (kind, value, log, seconds), (status, printed) = answer, _exit_of(answer)
        if kind == "cannot start":
            raise CallbackError(f"Cannot start simulator.command in {self.folder}. {value}.")
        if kind == "returned":
            replies, drew = value
            return [Outcome(reply, "", "", log, seconds / len(replies), drew) for reply in replies]
        if kind == "timeout":
            return [
                Outcome(None, "timed out", f"No end after {self.timeout:g} s", log, self.timeout)
            ]
        if kind == "raised":
            return [Outcome(None, "crashed", value[:_PRINTED_KEPT], log, seconds)]
        error = "It printed no JSON, name=value or numbers at the end"
        if kind == "exited" and not status:
            try:
                reply = read_results(results, self._take) if results else parse_printed(printed)
            except ChordwalkError as fault:
                reply, error = None, str(fault).rstrip(".")
            else:
                error = "Its results are null" if results else error
            if reply is not None:
                return [Outcome(reply, "", "", log, seconds)]
        log = f"{printed[-_PRINTED_KEPT:].strip()}\n{log}".strip()
        if status or kind == "died":
            return [Outcome(None, "crashed", _exit_message(status), log, seconds)]
        return [Outcome(None, "unreadable", error, log, seconds)]

    def _scenario(self, batch: Batch) -> dict[str, Any]:
        return dict(zip(self.names, batch.rows[0], strict=True))

    def _built_in(self, batch: Batch) -> dict[str, Any]:
        """What commands and templates may name besides the inputs."""
        run = batch.numbers[0]
        digest = hashlib.blake2b(f"{batch.seed} {run}".encode(), digest_size=4).digest()
        seed = int.from_bytes(digest) >> 1  # Fits the signed integer of any language.
        return {
            "run": run,
            "seed": seed,
            "python": sys.executable,
            "study_folder": str(self.folder),
        }

    def _request(self, batch: Batch, folder: Path | None = None) -> tuple[Any, ...]:
        built_in = self._built_in(batch)
        run, seed = built_in["run"], built_in["seed"]
        if self.vectorized:
            return "frame", run, seed, self.names, batch.rows
        scenario = self._scenario(batch)
        if self.command is None:
            return "scenario", run, seed, scenario
        command = self._folders.command if self._folders else self.command
        arguments, line = command.arguments(built_in | scenario), orjson.dumps(scenario) + b"\n"
        return "command", run, seed, arguments, line, folder and str(folder)

    def _ask(self, requests: Sequence[tuple[Any, ...]], seconds: float = 0) -> list[Answer]:
        worker, fresh = self._borrow()
        try:
            if fresh:
                self._load(worker)
            return worker.ask(requests, self.timeout, seconds)
        except BaseException:
            worker.kill()
            worker.close()
            raise
        finally:
            self._busy.discard(worker)
            self._idle.append(worker)
            if self._closed:
                _close_all(self._idle)

    def _borrow(self) -> tuple[WorkerProcess, bool]:
        """An idle worker or else a new one, and whether it is new."""
        with contextlib.suppress(IndexError):
            while not (worker := self._idle.pop()).alive:
                worker.close()
            self._busy.add(worker)
            return worker, False
        if self._closed:
            raise CallbackError("The study has ended.")
        try:
            worker = WorkerProcess(self.folder)
        except OSError as error:
            raise CallbackError(
                f"Cannot start the simulator in {self.folder}: {error.strerror}. "
                "Every worker must see the study's folder at that path."
            ) from None
        self._busy.add(worker)
        return worker, True

    def _load(self, worker: WorkerProcess) -> None:
        request = "load", self._path, self._source, self.vectorized
        kind, value, log, _ = worker.ask([request], max(self.timeout, _SECONDS_TO_LOAD))[0]
        if kind != "ready":
            cause = _exit_message(value) if kind == "died" else value
            cause = "It never ended" if kind == "timeout" else cause
            raise CallbackError(f"Cannot load the simulator. {log or cause}")


def _all_numbers(value: Any) -> bool:
    values = value if isinstance(value, list) else [value]
    return all(isinstance(v, int) or (isinstance(v, float) and not math.isnan(v)) for v in values)


def _close_all(workers: list[WorkerProcess]) -> None:
    taken = []
    with contextlib.suppress(IndexError):
        while True:
            taken.append(workers.pop())
            taken[-1].dismiss()
    for worker in taken:
        worker.close()


def _exit_of(answer: Answer) -> tuple[int, str]:
    """The exit status of a command or a dead worker, and what the command printed."""
    if answer.kind == "exited":
        return answer.value[0], answer.value[1]
    return answer.value if answer.kind == "died" else 0, ""


def _exit_message(status: int) -> str:
    return (
        f"Signal {-status}: {signal.strsignal(-status)}" if status < 0 else f"Exit status {status}"
    )


def _source(function: Any, folder: Path) -> bytes | tuple[str, str]:
    """The function as a worker can load it: pickled, or as a module and a name."""
    if callable(function):
        try:
            return cloudpickle.dumps(function)
        except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
            raise InvalidInput(
                f"The simulator runs in a process of its own, and cannot be sent there: {error}. "
                'Put it in a file that opens what it needs, and give function = "file.py:name".'
            ) from None
    module, _, name = function.rpartition(":") if isinstance(function, str) else ("", "", "")
    if not (module and name):
        raise InvalidInput(
            f'simulator.function should be "file.py:name" or "module:name", not {function!r}.'
        )
    if module.endswith(".py") and not (folder / module).is_file():
        raise InvalidFile(f"simulator.function: there is no file {folder / module}.")
    return module, name
