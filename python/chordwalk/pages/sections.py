"""The parts from which a page is composed, and the writing of it as one HTML file."""

from __future__ import annotations

import base64
import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from chordwalk.charts.chart import Chart
from chordwalk.charts.svg import as_svg
from chordwalk.display import ROWS_SHOWN, Table, printable
from chordwalk.errors import InvalidFile
from chordwalk.files import PathLike, as_path, check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Pictures are drawn finer than they are shown, to stay sharp on dense screens.
_DOTS_DRAWN = 150
_DOTS_SHOWN = 105


@dataclass(frozen=True)
class Banner:
    """The answer, at the top of the page."""

    headline: str
    lines: Sequence[str] = ()
    passed: bool | None = None
    """Colours the banner. None is for an answer that is neither good nor bad."""


@dataclass(frozen=True)
class Facts:
    """A few figures, each a label and its value."""

    items: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Picture:
    image: bytes
    media_type: str
    width: int
    caption: str

    @classmethod
    def of(cls, figure: Figure | Chart, caption: str) -> Self:
        if isinstance(figure, Chart):
            width = round(figure.columns * figure.cell[0] * _DOTS_SHOWN)
            return cls(as_svg(figure), "image/svg+xml", width, caption)
        from chordwalk.charts.figures import as_png

        width = round(figure.get_figwidth() * _DOTS_SHOWN)
        return cls(as_png(figure, _DOTS_DRAWN), "image/png", width, caption)


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. A text is a paragraph, and a long table can be searched."""

    title: str
    blocks: Sequence[str | Facts | Table | Picture]


@dataclass(frozen=True)
class Page:
    title: str
    banner: Banner
    sections: Sequence[Section]
    facts: Facts = Facts()


def check_page(path: PathLike) -> None:
    """Refuse, before any work, a path to which a page cannot be written."""
    if as_path(path).suffix.lower() not in (".html", ".htm"):
        raise InvalidFile(f"Cannot write {path}: a report is a web page. End its name in .html.")
    check_writable(path)


def write_page(page: Page, path: PathLike) -> None:
    """Write the page as one file that loads nothing else."""
    check_page(path)
    html = _template().render(page=page)
    with replacing(path) as scratch:
        scratch.write_text(html, encoding="utf-8", errors="backslashreplace", newline="\n")


@functools.cache
def _template() -> Any:
    import jinja2

    folder = resources.files("chordwalk.pages") / "templates"
    layout, style, script = (
        (folder / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "base64": _base64,
        "sha256": lambda text: _base64(hashlib.sha256(text.encode()).digest()),
        "kind": lambda block: type(block).__name__,
        "table_data": _table_data,
    }
    fixed = {"style": style, "script": script, "rows_shown": ROWS_SHOWN}
    return environment.from_string(layout, fixed)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _table_data(table: Table) -> dict[str, Any]:
    """The cells as text, and for each column of numbers their ranks, as the text is rounded."""
    numeric = table.numeric()
    ranks = [
        _ranks(column) if is_numeric else None
        for column, is_numeric in zip(table.columns.values(), numeric, strict=True)
    ]
    return {"rows": [list(map(printable, row)) for row in table.cells()], "ranks": ranks}


def _ranks(column: Any) -> list[int]:
    """From 1 upward, and 0 for a missing value."""
    values = np.array(column, dtype=float)
    return np.where(np.isnan(values), 0, np.unique(values, return_inverse=True)[1] + 1).tolist()
