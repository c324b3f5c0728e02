"""A user's file as bytes or as text, gzipped or not."""

import gzip
import io
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chordwalk.errors import InvalidFile
from chordwalk.files import PathLike, as_path
from chordwalk.resources import require_memory

# Among all code pages the library guesses badly, as a table has only a few letters to go by.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PIECE = 2**24
# Parsing takes about so many times the size of the file.
_COPIES = 4


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def extension(path: Path) -> str:
    """The extension in lower case, looking past `.gz`."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


@contextmanager
def _opened(path: PathLike) -> Iterator[io.BufferedIOBase]:
    source = as_path(path)
    try:
        with gzip.open(source) if is_gzipped(source) else source.open("rb") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidFile(f"Cannot read {path}: {cause}.") from error


def read_start(path: PathLike, size: int) -> bytes:
    """The first bytes of a regular file. A pipe gives none, as it can be read only once."""
    if not os.path.isfile(as_path(path)):
        return b""
    with _opened(path) as file:
        return file.read(size)


def read_bytes(path: PathLike) -> bytes:
    """What the file holds, unpacked."""
    pieces: list[bytes] = []
    with _opened(path) as file:
        # A plain file comes in one piece. How much a pipe or a packed file holds is not known.
        step, held = max(os.fstat(file.fileno()).st_size, _PIECE), 0
        while True:
            require_memory(_COPIES * (held or step - _PIECE), f"Reading {path}", "Split the file.")
            if not (piece := file.read(step)):
                return b"".join(pieces)
            pieces.append(piece)
            held += len(piece)


def read_utf8(path: PathLike) -> bytes:
    """The file's text, from UTF-8, UTF-16 or Windows-1252, with every line end as a line feed."""
    data = read_bytes(path)
    if not data.isascii():
        from charset_normalizer import from_bytes

        readings = from_bytes(
            data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        if not readings:
            raise InvalidFile(f"Cannot read {path} as text. Save it with the encoding UTF-8.")
        data = str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding))).encode()
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def read_text(path: PathLike) -> str:
    return read_utf8(path).decode()
