"""How a command hands over its result."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from chordwalk.cli.common import print_json

if TYPE_CHECKING:
    from chordwalk.display import Result


def present(result: Result, page: Path | None, as_json: bool) -> None:
    """Print the result first, so that it is not lost if the page cannot be written."""
    if as_json:
        print_json(result.to_dict())
    else:
        typer.echo(str(result))
    if page is not None:
        from chordwalk.pages.page import report

        report(result, page)
