"""The feasible region of a linear program in LP or MPS format. The objective is ignored."""

import re
import tempfile
from pathlib import Path

import highspy
import numpy as np
from scipy import sparse

from chordwalk.errors import InvalidFile, listing
from chordwalk.spaces.polytope import Polytope

# HiGHS reads on after these, but what it has read is not what the file says.
_LOSSY = re.compile(r"ignor|not defined|duplicate|same name", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([ED][-+]?\d+)?|INF|INFINITY)")


def read_program(text: str, extension: str) -> Polytope:
    kind = extension[1:].upper()
    (_refuse_decimal_commas if kind == "LP" else _refuse_bad_numbers)(text)
    program, log = highspy.Highs(), []
    program.setOptionValue("log_to_console", False)
    program.setOptionValue("small_matrix_value", 1e-12)
    program.setOptionValue("large_matrix_value", np.inf)
    program.cbLogging.subscribe(lambda event: log.append(" ".join(event.message.split())))
    with tempfile.TemporaryDirectory() as folder:  # HiGHS reads only from a file.
        copy = Path(folder) / f"model{extension}"
        copy.write_text(text + "\n", encoding="utf-8")
        status = program.readModel(str(copy))
    complaints = [line for line in log if line.startswith(("ERROR", "WARNING"))]
    if status != highspy.HighsStatus.kError:
        complaints = [line for line in complaints if _LOSSY.search(line)]
    if complaints or status == highspy.HighsStatus.kError:
        details = listing(line.replace(str(copy), "the file") for line in complaints)
        raise InvalidFile(f"This cannot be read as an {kind} file. HiGHS says: {details}")

    model = program.getLp()
    if model.num_col_ == 0:
        raise InvalidFile(f"No variables were found. Is this an {kind} file?")
    names = list(model.col_names_)
    kinds = zip(names, model.integrality_, strict=False)
    if whole := [name for name, kind in kinds if kind != highspy.HighsVarType.kContinuous]:
        raise InvalidFile(
            f"{listing(whole)} must take whole or semi-continuous values, so the region is not a "
            "polytope. Declare them continuous, or describe them with cw.Inputs."
        )
    matrix = model.a_matrix_
    parts = np.array(matrix.value_), np.array(matrix.index_, dtype=np.intp), matrix.start_
    return Polytope.from_rows(
        sparse.csc_array(parts, shape=(model.num_row_, model.num_col_)),
        model.row_lower_,
        model.row_upper_,
        lower=model.col_lower_,
        upper=model.col_upper_,
        names=names,
        row_names=model.row_names_ or [f"row {i}" for i in range(model.num_row_)],
    )


def _refuse_decimal_commas(text: str) -> None:
    """In an LP file, 0,5 is 0 times a variable named ",5"."""
    for number, line in enumerate(text.splitlines(), 1):
        if found := re.search(r"(?<![^\s=<>:+-])\d+,\d+", line.partition("\\")[0]):
            raise InvalidFile(f"Line {number} has {found.group()}. Write decimals with a point.")


def _refuse_bad_numbers(text: str) -> None:
    """In an MPS file, HiGHS reads as much of a number as it can: 0,5 and n/a both become 0."""
    section = ""
    for number, line in enumerate(text.splitlines(), 1):
        fields = line.upper().split()
        if not fields or line.startswith("*") or "'MARKER'" in fields:
            continue
        if len(fields) == 1:
            section = fields[0]
        elif section in ("COLUMNS", "RHS", "RANGES") or (
            section == "BOUNDS" and fields[0] in ("UP", "LO", "FX")
        ):
            for field in fields[2::2] if len(fields) == 5 else fields[-1:]:
                if not _NUMBER.fullmatch(field):
                    raise InvalidFile(
                        f"Line {number} has {field!r} where a number such as 0.5 belongs."
                    )
