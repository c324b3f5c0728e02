"""Tables in text: CSV with any usual separator, or columns set apart by spaces."""

import contextlib
import csv
import io
import itertools
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from chordwalk.arrays import Indices
from chordwalk.errors import InvalidFile
from chordwalk.formats.cells import GAP, GAPS, label, readings
from chordwalk.formats.layout import HEAD_ROWS, find_layout, settled
from chordwalk.formats.sheet import Column, Sheet, no_data

# In order of preference: commas also occur inside numbers, and spaces anywhere.
_SEPARATORS = "\t;,| "
# Comments, and rows of bare separators. They are emptied, not removed, to keep the line numbers.
_NO_DATA = re.compile(rb'\n(?:#(?:[ #][^\n]*)?|#?(?:[ \t,;|]|"")++|```\w*)(?=\n)')
_LINE = re.compile(rb"[^\n]*\n")
_DECIMAL_COMMA = re.compile(r"-?\d+(,\d+)?([eE][+-]?\d+)?")
_QUOTED = re.compile(r'"[^"]*"')
_COMMA_NUMBER = re.compile(rb'"[^,]*\d,\d.*"')
_OUR_HEADER = re.compile(rb"\n\.?chain,\.?draw,")
_FIELD = re.compile(rb'((?:"[^"]*+")++|[^,]*+),?')


def parse_delimited(text: bytes, source: str) -> Sheet:
    """The table in UTF-8 text whose lines end in line feeds."""
    # With a line feed in front, every line follows one, and line n has index n.
    data = _NO_DATA.sub(b"\n", b"".join([b"\n", text, b"\n"]))
    try:
        separator = _sniff(data)
        if separator == " ":
            data = re.sub(rb"  +", b" ", data.replace(b"\t", b" "))
            data = data.replace(b"\n ", b"\n").replace(b" \n", b"\n")
        head, starts = _head(data, separator)
    except csv.Error as error:
        raise InvalidFile(f"{source} is not a table: {error}. Look for a stray quote.") from None
    layout = find_layout(head)
    if layout is None or layout.first >= len(head):
        raise no_data(source)
    line = starts[layout.first]
    start = next(itertools.islice(_LINE.finditer(data), line, None)).start()
    header = layout.header or _commented_header(text, line, separator, layout.width)

    # Where semicolons separate, a point may group thousands, so it is not taken on trust.
    mark = layout.mark or ("," if separator == ";" else ".")
    states = _quoted_states(data, start)
    table = _parse(data, start, line, separator, mark, layout.width, states, source)
    rows = _line_numbers(data, start, line, table.num_rows)
    columns = [
        _labels(column) if place in states else _column(column, layout.mark)
        for place, column in enumerate(table.columns)
    ]
    return Sheet.tidied(source, header, columns, rows, layout.mark)


def _sniff(data: bytes) -> str:
    """The separator of the rows at the end of the head, which lie below any title."""
    lines = itertools.islice(re.finditer(rb"[^\n]+", data), HEAD_ROWS)
    # What is quoted holds no separators, and would mislead the sniffer.
    bare = _QUOTED.sub("q", b"\n".join(line[0] for line in lines).decode()).split("\n")
    if "," not in bare[0] and len(bare) > 1 and all(map(_DECIMAL_COMMA.fullmatch, bare[1:])):
        return ";"  # One name above "1,5" is one column.
    numbered = [line for line in bare if re.search(r"\d", line)] or bare
    sample = [re.sub(" +", " ", line.strip(" ")) for line in settled(numbered)]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(re.sub("['\"]", "", "\n".join(sample)), _SEPARATORS).delimiter
    except csv.Error:  # One column, or ragged rows, which the parser will name.
        return next((mark for mark in _SEPARATORS[:-1] if mark in sample[0]), ",")


def _head(data: bytes, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each starts."""
    lines = (line[0].decode() for line in _LINE.finditer(data))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    head, starts, filled = [], [0], 0
    for row in reader:
        head.append(row)
        starts.append(reader.line_num)
        if (filled := filled + bool(row)) == HEAD_ROWS:
            break
    return head, starts


def _commented_header(text: bytes, line: int, separator: str, width: int) -> list[str] | None:
    """The names in a comment just above the data, where numpy.savetxt puts them."""
    lines = [b"", *(found[0] for found in itertools.islice(_LINE.finditer(text), line - 1))]
    above = lines[-1].decode().lstrip("# ").rstrip("\n")
    names = above.split(separator) if separator in above.strip(" ") else above.split()
    names = [label(name) for name in names if name]
    return names if len(names) == width and not all(map(readings, names)) else None


def _quoted_states(data: bytes, start: int) -> set[int]:
    """The columns that our own file of draws marks as states, by quotes that nothing calls for."""
    if not (_OUR_HEADER.match(data) and data.startswith(b"0,0,", start)):
        return set()
    fields = _FIELD.findall(data, start, data.index(b"\n", start))
    quoted = {place for place, field in enumerate(fields) if field.startswith(b'"')}
    # A spreadsheet quotes a number too, if it has a comma.
    return {at for at in quoted if not _COMMA_NUMBER.fullmatch(fields[at])}


def _labels(column: Any) -> Column:
    encoded = column.combine_chunks().dictionary_encode()
    states = np.array([label(text) or None for text in encoded.dictionary.to_pylist()], object)
    return states[encoded.indices.to_numpy()]


def _parse(
    data: bytes,
    start: int,
    line: int,
    separator: str,
    mark: str,
    width: int,
    texts: set[int],
    source: str,
) -> Any:
    ragged = []

    def note_ragged(row: Any) -> str:
        ragged.append(row)
        return "error"

    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(data)[start:],
            # Each block makes a piece of every column, so a wide table needs large blocks.
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(width))),
                block_size=min(max(2**22, 2**13 * width), 2**30),
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=data.find(b'"', start) >= 0,
                invalid_row_handler=note_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(place): pa.string() for place in texts},
                null_values=GAPS,
                true_values=[],
                false_values=[],
                decimal_point=mark,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InvalidFile(f"{source} is not a table: {error}.") from None
        found = data.find(f"\n{ragged[0].text}\n".encode(), start - 1)
        number = line + data.count(b"\n", start, max(found + 1, start))
        raise InvalidFile(
            f"{source}, row {number}: there are {ragged[0].actual_columns} fields, and other rows "
            f"have {width}. Repair or remove the row; the file may have been cut short."
        ) from None


def _column(column: Any, mark: str | None) -> Column:
    if column.type in (pa.float64(), pa.int64(), pa.null()):
        return column.cast(pa.float64(), safe=False).to_numpy()
    texts = column.cast(pa.string()).fill_null("")
    # Failed runs leave odd gaps in every column, and reading those cell by cell would be slow.
    if mark and not pc.any(pc.match_substring(texts, "," if mark == "." else ".")).as_py():
        gaps = pc.match_substring_regex(texts, f"^(?:{GAP.pattern})$", ignore_case=True)
        if not pc.all(gaps).as_py():
            numbers = pc.if_else(gaps, None, pc.replace_substring(texts, mark, "."))
            with contextlib.suppress(pa.ArrowInvalid):
                return numbers.cast(pa.float64()).to_numpy()
    return texts.to_numpy().tolist()


def _line_numbers(data: bytes, start: int, line: int, rows: int) -> Indices:
    lines = io.BytesIO(data)
    lines.seek(start)
    filled = np.flatnonzero(np.fromiter(map(len, lines), np.intp) > 1)
    # A cell with a line break in it makes more lines than rows. A spreadsheet counts rows.
    return line + (filled if len(filled) == rows else np.arange(rows))
