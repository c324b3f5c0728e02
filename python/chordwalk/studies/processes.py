"""The study's side of a host process: requests with a time limit, and the end of it."""

import contextlib
import os
import pickle
import selectors
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from chordwalk.studies import host

_LOG_BYTES = 4000
_SECONDS_TO_EXIT = 2


class Answer(NamedTuple):
    """What the host replied; or "timeout"; or "died", with its exit status."""

    kind: str
    value: Any
    # The end of what was written to standard error, and of what a function printed.
    log: str


class Host:
    def __init__(self, folder: Path) -> None:
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        try:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-u",
                    host.__file__,
                    str(their_requests),
                    str(their_replies),
                ],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(their_requests, their_replies),
                # Ctrl-C must not reach the simulator, or its run would be recorded as failed.
                start_new_session=True,
            )
        finally:
            os.close(their_requests)
            os.close(their_replies)
        assert self._process.stdout
        self._log = self._process.stdout
        self._selector = selectors.PollSelector()
        self._selector.register(self._replies, selectors.EVENT_READ)
        self._selector.register(self._log, selectors.EVENT_READ)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: tuple[Any, ...], seconds: float) -> Answer:
        """Send a request and wait for the reply. A host that does not reply is ended."""
        log, deadline = bytearray(), time.monotonic() + seconds
        try:
            pickle.dump(request, self._requests)
            self._requests.flush()
            kind, value = self._wait(deadline, log)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            kind, value = "died", None
        if kind in ("died", "timeout"):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_EXIT if kind == "died" else 0)
            self.kill()
            value = self._process.wait()
        return Answer(kind, value, log.decode(errors="replace").strip())

    def kill(self) -> None:
        """End the host and all that it started. Any thread may call this."""
        # Launchers such as mpirun and timeout put their programs in groups of their own.
        children = []
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(self._process.pid).children(True) if self.alive else []
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        for child in children:
            with contextlib.suppress(psutil.Error):
                child.kill()

    def dismiss(self) -> None:
        """Tell the host to exit, which lets a function's module close its files."""
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()

    def close(self) -> None:
        self.dismiss()
        if self._process.returncode is None:
            with contextlib.suppress(EOFError):
                self._wait(time.monotonic() + _SECONDS_TO_EXIT, bytearray())
            self.kill()
            self._process.wait()
        self._replies.close()
        self._log.close()

    def _wait(self, deadline: float, log: bytearray) -> tuple[str, Any]:
        while (left := deadline - time.monotonic()) > 0:
            ready = [key.fileobj for key, _ in self._selector.select(min(left, 1))]
            if self._log in ready and not host.read_available(self._log.fileno(), log, _LOG_BYTES):
                self._selector.unregister(self._log)
            if self._replies in ready:
                return pickle.load(self._replies)
            # A process that the function forked can hold the pipe open after the host's death.
            if not ready and not self.alive:
                raise EOFError
        return "timeout", None
