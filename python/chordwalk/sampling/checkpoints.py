"""Saving a run now and then, and taking it up again after a kill."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from chordwalk.errors import InvalidFile, listing
from chordwalk.sampling.goal import number_above
from chordwalk.sampling.recording import Recording
from chordwalk.sampling.run import Run
from chordwalk.sampling.storage import load

# The file is rewritten whole, so saves are spaced to take at most this share of the time.
_SAVING_SHARE = 0.1


class Checkpoint:
    """The file of one run, which `origin` identifies by JSON values."""

    def __init__(self, path: Path, seconds: float, origin: Mapping[str, Any]) -> None:
        self._path = path
        self._seconds = number_above("The time between checkpoints", seconds)
        self._origin = dict(origin)
        self._due = 0.0  # The first chunk is saved at once: it holds the whole warm-up.

    def load(self, seed: int | None) -> Run | None:
        """The run so far, if there is one. Another run's file is refused, and so never replaced."""
        if not self._path.exists():
            return None
        run = load(self._path)
        origin = run.origin or {}
        changed = [name for name, value in self._origin.items() if origin.get(name) != value]
        if seed is not None and seed != run.seed:
            changed.append("seed")
        if changed:
            raise InvalidFile(
                f"{self._path} holds another run, which differs in: {listing(changed)}. "
                "Repeat that run's command to resume it, or choose another checkpoint file."
            )
        return run

    def save(self, run: Run) -> None:
        started = time.monotonic()
        if run.continuation is not None:
            replace(run, origin=self._origin).save(self._path)
        now = time.monotonic()
        self._due = now + max(self._seconds, (now - started) / _SAVING_SHARE)

    def after_chunk(self, recording: Recording) -> None:
        if time.monotonic() >= self._due:
            self.save(recording.run("interrupted"))
