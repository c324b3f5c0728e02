"""The journal: every finished run, in a SQLite file that survives a kill at any moment."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from chordwalk.errors import InvalidFile
from chordwalk.studies.simulator import Outcome

_APPLICATION_ID = 0x43574A31  # "CWJ1"

# Rows are only ever added. Of several for one run, the last counts.
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
CREATE TABLE study (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL, scenario TEXT NOT NULL, reply TEXT NOT NULL,
    fault TEXT NOT NULL, error TEXT NOT NULL, log TEXT NOT NULL, seconds REAL NOT NULL,
    set_aside INTEGER NOT NULL
);
CREATE INDEX runs_by_number ON runs (run);
COMMIT;
"""


class Record(NamedTuple):
    """A run's number, its values of the inputs, and what the simulator gave."""

    run: int
    scenario: list[Any]
    outcome: Outcome


class Journal:
    """An open journal, which is locked against other processes until `close`."""

    def __init__(self, path: Path) -> None:
        self.path, self.write_error = path, ""
        self._unsaved: list[Record] = []
        with self._explained():
            self._database = sqlite3.connect(path, timeout=1)
        try:
            with self._explained():
                self._prepare()
        except InvalidFile:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def facts(self) -> dict[str, Any]:
        """The values that `note` stored."""
        with self._explained():
            rows = self._database.execute("SELECT key, value FROM study")
            return {key: json.loads(value) for key, value in rows}

    def note(self, facts: Mapping[str, Any]) -> None:
        """Store JSON values by key, such as the seed and the fingerprints."""
        rows = [(key, json.dumps(value)) for key, value in facts.items()]
        self._write("INSERT OR REPLACE INTO study VALUES (?, ?)", rows)

    def add(self, records: Sequence[Record]) -> None:
        """Commit the records in one transaction."""
        rows = []
        for run, scenario, (reply, fault, error, *rest, _) in records:
            # Python's JSON, unlike orjson's, keeps NaN and infinity apart from null.
            texts = orjson.dumps(scenario).decode(), json.dumps(reply)
            rows.append(
                (run, *texts, fault, error.encode(errors="backslashreplace").decode(), *rest)
            )
        if not self._write("INSERT INTO runs VALUES (NULL,?,?,?,?,?,?,?,0)", rows):
            self._unsaved += records

    def latest(self, stop: int, start: int = 0) -> list[Record]:
        """The last record of each run in this range, with those that could not be written."""
        records = [*self.read(start, stop), *(r for r in self._unsaved if start <= r.run < stop)]
        latest = {record.run: record for record in records}
        return [latest[run] for run in sorted(latest)]

    def read(self, start: int, stop: int) -> list[Record]:
        """The records of these runs. A later record of a run comes after an earlier one."""
        query = (
            "SELECT run, scenario, reply, fault, error, log, seconds FROM runs "
            "WHERE run >= ? AND run < ? AND NOT set_aside ORDER BY run, id"
        )
        with self._explained():
            records = [
                Record(run, orjson.loads(scenario), Outcome(json.loads(reply), *rest))
                for run, scenario, reply, *rest in self._database.execute(query, (start, stop))
            ]
            if not all(type(r.scenario) is list for r in records) or (
                len({len(record.scenario) for record in records}) > 1
            ):
                raise ValueError("a scenario is not whole")
        return records

    def holds_results(self) -> bool:
        query = "SELECT 1 FROM runs WHERE fault = '' AND NOT set_aside LIMIT 1"
        with self._explained():
            return self._database.execute(query).fetchone() is not None

    def set_aside(self) -> None:
        """Start the study afresh. The runs so far stay in the file, but are no longer read."""
        with self._explained(), self._database:
            self._database.execute("UPDATE runs SET set_aside = 1")
            self._database.execute("DELETE FROM study")

    def _write(self, statement: str, rows: Sequence[tuple[Any, ...]]) -> bool:
        """Keeps an error in `write_error`, so that a study on a full disk still gives results."""
        try:
            with self._explained(), self._database:
                self._database.executemany(statement, rows)
        except InvalidFile as error:
            self.write_error = self.write_error or str(error)
            return False
        return True

    def _prepare(self) -> None:
        execute = self._database.execute
        # The lock keeps a second study out. It also lets the write-ahead log do without shared
        # memory, which network file systems lack.
        execute("PRAGMA locking_mode = EXCLUSIVE")
        empty = execute("SELECT count(*) FROM sqlite_master").fetchone()[0] == 0
        if not empty and execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise InvalidFile(f"{self.path} is not a study's journal. Choose another folder.")
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = NORMAL")
        self._database.executescript(_SCHEMA if empty else "BEGIN EXCLUSIVE; COMMIT;")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the errors of SQLite, and of decoding a row, into an InvalidFile with a remedy."""
        try:
            yield
        except InvalidFile:
            raise
        except (ValueError, TypeError, RecursionError) as error:
            # SQLite has no checksums, so damage shows only in what a row holds.
            raise InvalidFile(
                f"The journal {self.path} is damaged ({error}). Restore it, or move it away."
            ) from None
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise InvalidFile(
                    f"Another program is using {self.path}. Wait for it, or choose another folder."
                ) from None
            raise InvalidFile(f"Cannot use the journal {self.path}: {error}.") from None
