"""The worker process that runs a simulator, so that a crash or a hang costs only that run.

It is started as a script and imports nothing of chordwalk, so it is ready in a few hundredths of a
second. It leads a process group, which it kills if the study dies during a run.
"""

import contextlib
import faulthandler
import functools
import gc
import importlib
import os
import pickle
import random
import select
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from typing import IO, Any, BinaryIO

PIPE_BYTES = 2**16
_MOST_PRINTED = 2**20
# Written among what the simulator prints, to tell one request's log from the next.
END_OF_LOG = b"\0\xff\xfe end of log \xfe\xff\0"


class CannotStart(Exception):
    """The fault is in the set-up, so no scenario would fare better."""


class _ChanceWatch:
    """Tells whether a function draws random numbers, without calling it twice.

    It does if it advances a generator of Python or NumPy that existed before the call, or seeds a
    new one from the operating system.
    """

    def __init__(self) -> None:
        self._modules, self._fresh_seeds = 0, 0
        self._generators: list[Any] = []
        entropy = random.SystemRandom.getrandbits

        def counted(source: random.SystemRandom, bits: int) -> int:
            self._fresh_seeds += 1
            return entropy(source, bits)

        random.SystemRandom.getrandbits = counted  # type: ignore[method-assign, assignment]

    def call(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, bool]:
        """The function's result, and whether it drew random numbers."""
        if self._modules != len(sys.modules):
            kind = getattr(sys.modules.get("numpy.random"), "BitGenerator", ())
            self._generators = [
                each
                for each in gc.get_objects()
                if type(each) is random.Random or issubclass(type(each), kind)
            ]
            self._modules = len(sys.modules)
        before, result = self._states(), function(*arguments)
        # Modules seed generators as they load, so a call that imports one shows nothing.
        return result, self._modules == len(sys.modules) and self._states() != before

    def _states(self) -> list[Any]:
        states = (
            each.getstate() if type(each) is random.Random else pickle.dumps(each.state)
            for each in self._generators
        )
        return [self._fresh_seeds, *states]


def _run_command(arguments: list[str], scenario: bytes, folder: str | None) -> tuple[str, Any]:
    # Some programs trust PWD more than they do the system.
    environment = os.environ | {"PWD": folder} if folder else None
    try:
        process = subprocess.Popen(
            arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder, env=environment
        )
    except OSError as error:
        raise CannotStart(f"{error.strerror}: {arguments[0]}") from None
    except ValueError as error:
        return "raised", str(error)
    assert process.stdin and process.stdout
    # Another thread writes the input, since a program that prints before it reads would block it.
    threading.Thread(target=_feed, args=(process.stdin, scenario), daemon=True).start()
    printed, pipe = bytearray(), process.stdout.fileno()
    with process.stdout:
        # Wait for the program to exit, as a server that it started may keep the pipe open.
        while True:
            ended = process.poll() is not None
            ready = select.select([pipe], [], [], 0 if ended else 0.05)[0]
            piece = os.read(pipe, _MOST_PRINTED if ended else PIPE_BYTES) if ready else b""
            printed += piece
            del printed[:-_MOST_PRINTED]
            if (ready and not piece) or ended:
                break
        return "exited", (process.wait(), printed.decode("utf-8-sig", errors="replace"))


def _feed(pipe: IO[bytes], data: bytes) -> None:
    with contextlib.suppress(BrokenPipeError), pipe:
        pipe.write(data)


def _load(source: bytes | tuple[str, str]) -> Callable[[Any], Any]:
    if isinstance(source, bytes):
        return pickle.loads(source)
    module, name = source
    if module.endswith(".py"):
        # Load the file under its own name, so that it can import its neighbours and pickle classes.
        folder, file = os.path.split(os.path.abspath(module))
        sys.path.insert(0, folder)
        spec = spec_from_file_location(file.removesuffix(".py"), os.path.join(folder, file))
        assert spec and spec.loader
        loaded = module_from_spec(spec)
        sys.modules.setdefault(spec.name, loaded)
        spec.loader.exec_module(loaded)
    else:
        sys.path.insert(0, os.getcwd())
        loaded = importlib.import_module(module)
    function: Any = functools.reduce(getattr, name.split("."), loaded)
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    return function


def _prepare(path: list[str], source: Any, vectorized: bool) -> Callable[[Any], Any] | None:
    sys.path += [entry for entry in path if entry not in sys.path]
    function = _load(source) if source else None
    if vectorized:
        importlib.import_module("pandas")  # The import must not count against a run's timeout.
    return function


def _plain(value: Any) -> Any:
    """Convert a result to built-in types, which the study can unpickle without user classes."""
    if value is None or type(value) in (float, int, bool, str):
        return value
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "__dataclass_fields__"):
        value = {name: getattr(value, name) for name in value.__dataclass_fields__}
    if hasattr(value, "items"):
        return {str(name): _plain(item) for name, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if type(value) in (int, bool) or not hasattr(value, "__float__"):
        return value if type(value) in (int, bool) else str(value)
    return float(value)


def _call_on_frame(function: Callable[[Any], Any], names: list[str], rows: list[Any]) -> list[Any]:
    import numpy as np
    import pandas as pd

    result = function(pd.DataFrame(rows, columns=names))
    if isinstance(result, dict):
        # An array (scenarios, steps) is a series, and becomes a column of lists.
        result = pd.DataFrame(
            {k: np.asarray(v).tolist() if np.ndim(v) == 2 else v for k, v in result.items()}
        )
    for part in result if isinstance(result, tuple) else [result]:
        # A permuted index may mean sorted rows or the keys of a look-up. Raising makes the study
        # run the scenarios singly, where there is no doubt.
        shuffled = hasattr(part, "iloc") and not part.index.is_monotonic_increasing
        if shuffled and set(part.index) == set(range(len(rows))):
            raise ValueError("the function returned its rows in another order")
    if isinstance(result, pd.DataFrame):
        keys = list(map(str, result.columns))
        columns = [_plain_rows(column.to_numpy()) for _, column in result.items()]
        values = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
    else:
        values = _plain_rows(np.column_stack(result) if isinstance(result, tuple) else result)
    if len(values) != len(rows):
        raise ValueError(f"the function returned {len(values)} rows for {len(rows)} scenarios")
    return values


def _plain_rows(values: Any) -> list[Any]:
    import numpy as np

    array = np.atleast_1d(values)
    rows: list[Any] = array.tolist()
    return rows if array.dtype.kind in "biuf" and array.itemsize <= 8 else list(map(_plain, rows))


def _answer(
    function: Any, chance: _ChanceWatch, kind: str, run: int, seed: int, *request: Any
) -> tuple[str, Any]:
    os.environ.update(CHORDWALK_RUN=str(run), CHORDWALK_SEED=str(seed))
    if kind == "command":
        return _run_command(*request)
    # Seed each run, or a noisy function's results would depend on what this process ran before.
    # NumPy is seeded only if the function uses it, since importing it is slow.
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed)
    if kind == "frame":
        return "returned", chance.call(_call_on_frame, function, *request)
    result, drew = chance.call(function, *request)
    return "returned", ([_plain(result)], drew)


def _watch(requests: int, busy: threading.Event) -> None:
    """Kill this process group if the study closes its pipe while a run is under way."""
    closed = select.poll()
    closed.register(requests, select.POLLHUP)
    closed.poll()
    busy.wait()
    os.killpg(0, signal.SIGKILL)


def _received(requests: BinaryIO) -> Any:
    try:
        return pickle.load(requests)
    except (EOFError, pickle.UnpicklingError):
        return None


def _describe(error: BaseException) -> str:
    """Print the traceback without this file's frames, and return its last line."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename != __file__]
    print("".join(report.format()), end="", file=sys.stderr)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def main() -> None:
    """Serve lists of requests until the study closes the pipe. The arguments are the two pipes."""
    pipes = [int(number) for number in sys.argv[1:]]
    del sys.argv[1:]
    for pipe in pipes:
        os.set_inheritable(pipe, False)
    requests, replies = os.fdopen(pipes[0], "rb", closefd=False), os.fdopen(pipes[1], "wb")
    faulthandler.enable()
    busy = threading.Event()
    threading.Thread(target=_watch, args=(pipes[0], busy), daemon=True).start()
    function, log, chance = None, os.dup(1), _ChanceWatch()
    reply: tuple[str, Any]
    while received := _received(requests):
        asked, seconds = received
        began = time.monotonic()
        for left, request in zip(range(len(asked), 0, -1), asked, strict=True):
            busy.set()
            started = time.monotonic()
            try:
                if request[0] == "load":
                    function, reply = _prepare(*request[1:]), ("ready", None)
                else:
                    reply = _answer(function, chance, *request)
            except CannotStart as error:
                reply = "cannot start", str(error)
            except (Exception, SystemExit) as error:
                reply = "raised", _describe(error)
            busy.clear()
            ended = time.monotonic()
            last = left == 1 or ended - began > seconds
            os.write(log, END_OF_LOG)
            message = pickle.dumps((*reply, ended - started, last))
            replies.write(len(message).to_bytes(8) + message)
            replies.flush()
            if last:
                break


if __name__ == "__main__":
    main()
