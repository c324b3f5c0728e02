"""What all commands share: options, exit statuses, and the printing of results and errors.

`chordwalk --help` imports every command's module, so each imports NumPy and the rest of the
package only inside its `command`.
"""

import functools
import json
import os
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from chordwalk.errors import ChordwalkError, InvalidFile
from chordwalk.files import as_path, check_writable


class Status(IntEnum):
    """Leave a command with `raise typer.Exit(Status.NOT_CONVERGED)`."""

    DONE = 0
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 130


JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ReportOption = Annotated[
    Path | None, typer.Option("--report", metavar="PAGE", help="Write a self-contained HTML page.")
]
SeedOption = Annotated[
    int | None, typer.Option("--seed", help="Repeat a result. Without it, a fresh seed is chosen.")
]
WorkersOption = Annotated[
    int | None, typer.Option("--workers", help="Spread the work over this many processes.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Spread the work over a Dask cluster."),
]


def check_outputs(*outputs: Path | None, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace another file."""
    taken = {Path(os.path.realpath(as_path(path))): "an input" for path in inputs}
    for path in filter(None, outputs):
        target = check_writable(path)
        if target in taken:
            raise InvalidFile(f"Cannot write {path}: it is {taken[target]}. Choose another name.")
        taken[target] = "another output too"


def print_json(summary: Mapping[str, Any]) -> None:
    """Print strict JSON. NumPy's values and paths are converted; NaN and infinity become null."""
    from chordwalk.display import json_ready

    typer.echo(json.dumps(json_ready(summary), indent=2))


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Make bad input end a command with its message on standard error, and no traceback."""

    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            command(**arguments)
        except ChordwalkError as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(Status.BAD_INPUT) from None

    return guarded
