"""A polytope as a linear system in balanced units, and linear programs over it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import highspy
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from chordwalk.arrays import Floats, Mask
from chordwalk.errors import ChordwalkError
from chordwalk.resources import one_blas_thread
from chordwalk.spaces.preparation.tableau import Tableau

_STATUS = highspy.HighsModelStatus
_DUAL, _PRIMAL = 1, 4  # Values of HiGHS's simplex_strategy.
_TOO_WIDE = "their numbers span too many orders of magnitude"


class IllConditioned(ChordwalkError):
    """Double precision cannot resolve the shape of the polytope."""

    def __init__(self, symptom: str) -> None:
        super().__init__(
            f"The constraints are too ill-conditioned to prepare: {symptom}. Look for rows that "
            "are almost but not exactly parallel, or coefficients that should be zero."
        )


@contextlib.contextmanager
def careful_arithmetic() -> Iterator[None]:
    """Gives the same result on any number of cores, and an error in place of infinity or NaN."""
    try:
        with one_blas_thread(), np.errstate(over="raise", invalid="raise", divide="raise"):
            yield
    except FloatingPointError as error:
        raise IllConditioned(_TOO_WIDE) from error


@dataclass(frozen=True)
class System:
    """The *quantities* of a polytope are its variables x, then its rows' values, `matrix` x.

    Here each is measured in `units`, which are powers of two, chosen to bring the coefficients
    near 1. They do not depend on the limits, where 1e9 often stands for "no limit".
    """

    matrix: sparse.csr_array
    units: Floats

    @classmethod
    def balance(cls, matrix: sparse.csr_array) -> Self:
        height, width = matrix.shape
        rows = np.repeat(np.arange(height), np.diff(matrix.indptr))
        logs = np.log2(abs(matrix.data))
        columns = np.round(_column_exponents(rows, matrix.indices, logs, height, width))
        if np.ptp(columns) > 400:  # A whole range could then pass for no room at all.
            raise IllConditioned(_TOO_WIDE)
        largest = _group_max(rows, logs + columns[matrix.indices], height)
        units = np.exp2(np.append(columns, np.round(np.where(np.isfinite(largest), largest, 0))))
        data = matrix.data * units[matrix.indices] / units[width + rows]
        return cls(sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape), units)

    def free_directions(self, held: Mask) -> Tableau:
        """The directions in which the `held` quantities do not change."""
        height, width = self.matrix.shape
        variables = np.flatnonzero(~held[:width])
        body = self.matrix[:, variables].toarray()
        tableau = Tableau(body, width + np.arange(height), variables)
        tableau.eliminate(held)
        return tableau

    def equations(self) -> sparse.csc_array:
        """K, with K w = 0 for the quantities w of any point."""
        height, width = self.matrix.shape
        left = self.matrix.tocsc()
        parts: Any = (
            np.append(left.data, np.full(height, -1.0)),
            np.append(left.indices, np.arange(height)),
            np.append(left.indptr, left.nnz + np.arange(1, height + 1)),
        )
        return sparse.csc_array(parts, shape=(height, width + height))


def _group_max(groups: np.ndarray, values: Floats, count: int) -> Floats:
    largest = np.full(count, -np.inf)
    np.maximum.at(largest, groups, values)
    return largest


def _column_exponents(
    rows: np.ndarray, columns: np.ndarray, logs: Floats, height: int, width: int
) -> Floats:
    """Least squares on the logarithms (Curtis and Reid 1972), which undoes any choice of units."""
    if not len(logs) or np.ptp(logs) < 4:
        return np.zeros(width)
    # An entry such as cos(pi / 2), negligible in both its row and its column, is no guide.
    largest = _group_max(rows, logs, height)[rows], _group_max(columns, logs, width)[columns]
    telling = logs > np.minimum(*largest) - 46
    ends = np.append(columns[telling], rows[telling] + width)
    others = np.append(rows[telling] + width, columns[telling])
    size = width + height
    degree = np.maximum(np.bincount(ends, minlength=size), 1.0)
    totals = np.bincount(ends, np.tile(logs[telling], 2), minlength=size)
    # The normal equations, scaled to a unit diagonal.
    scale = degree**-0.5
    entries = np.append(scale[ends] * scale[others], np.full(size, 1 + 1e-10))
    places = np.append(ends, np.arange(size)), np.append(others, np.arange(size))
    normal = sparse.coo_array((entries, places), shape=(size, size))
    return (scale * cg(normal, -scale * totals, rtol=1e-6)[0])[:width]


def solve(
    matrix: sparse.csr_array | sparse.csc_array,
    lower: Floats,
    upper: Floats,
    gains: Floats | None = None,
) -> highspy.Highs:
    """Maximise gains . x, with limits on x and then on matrix x. The origin must meet them.

    Without gains, find a vertex, or end with the proof that there is none.
    """
    height, width = matrix.shape
    program = highspy.Highs()
    program.silent()
    program.setOptionValue("solver", "simplex")
    program.setOptionValue("small_matrix_value", 1e-12)
    # Presolve hides the proof that a program has no solution, and costs more than a small one.
    program.setOptionValue("presolve", "on" if gains is not None and height > 200 else "off")
    layout = highspy.MatrixFormat
    program.passModel(
        width,
        height,
        matrix.nnz,
        int(layout.kRowwise if matrix.format == "csr" else layout.kColwise),
        int(highspy.ObjSense.kMaximize),
        0.0,
        np.zeros(width) if gains is None else gains,
        lower[:width],
        upper[:width],
        lower[width:],
        upper[width:],
        matrix.indptr,
        matrix.indices,
        matrix.data,
        np.zeros(width, dtype=np.int32),
    )
    # The tight tolerance tells a narrow wedge from a flat one. Where the coefficients are too
    # noisy for it, the simplex method breaks down, and HiGHS's usual tolerance has to do.
    for tolerance, strategy in (1e-9, _DUAL), (1e-7, _DUAL), (1e-7, _PRIMAL):
        program.setOptionValue("primal_feasibility_tolerance", tolerance)
        program.setOptionValue("dual_feasibility_tolerance", tolerance)
        program.setOptionValue("simplex_strategy", strategy)
        program.run()
        status = program.getModelStatus()
        if status == _STATUS.kOptimal or (status == _STATUS.kInfeasible and gains is None):
            break
        program.clearSolver()
    else:
        raise IllConditioned("a linear program over them could not be solved")
    return program
