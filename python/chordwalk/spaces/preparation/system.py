"""A polytope's constraint matrix, scaled so that its coefficients are near 1."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from chordwalk._util.arrays import Floats, Indices, Mask
from chordwalk._util.resources import one_blas_thread
from chordwalk.errors import ChordwalkError
from chordwalk.spaces.preparation.tableau import Tableau

_NEGLIGIBLE = 2.0**-46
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
    """Use one BLAS thread, so that results repeat, and raise IllConditioned on overflow or NaN."""
    try:
        with one_blas_thread(), np.errstate(over="raise", invalid="raise", divide="raise"):
            yield
    except FloatingPointError as error:
        raise IllConditioned(_TOO_WIDE) from error


@dataclass(frozen=True)
class System:
    """The scaled constraints. The *quantities* are the variables x, then the rows `matrix` @ x.

    Each quantity is measured in its entry of `units`, a power of two chosen to bring the
    coefficients near 1. The units ignore the limits, where 1e9 often stands for "no limit".
    """

    matrix: sparse.csr_array
    units: Floats
    # Each quantity's index in the polytope's limits, or -1 for an added row that must equal 0.
    sources: Indices

    @classmethod
    def balance(cls, matrix: sparse.csr_array, *, every_entry: bool = False) -> Self:
        """Scale the columns by Curtis and Reid's method, then each row by its largest entry.

        Entries that look like rounding error have no say in the scales, unless `every_entry`.
        """
        height, width = matrix.shape
        rows = np.repeat(np.arange(height), np.diff(matrix.indptr))
        logs = np.log2(abs(matrix.data))
        kept = slice(None) if every_entry else ~negligible_entries(matrix)
        entries = rows[kept], matrix.indices[kept], logs[kept]
        columns = np.round(_column_exponents(*entries, height, width))
        # Beyond this spread of units, a variable's whole range could underflow to zero.
        if np.ptp(columns) > 400:
            raise IllConditioned(_TOO_WIDE)
        largest = _group_max(rows, logs + columns[matrix.indices], height)
        units = np.exp2(np.append(columns, np.round(np.where(np.isfinite(largest), largest, 0))))
        data = matrix.data * units[matrix.indices] / units[width + rows]
        balanced = sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
        return cls(balanced, units, np.arange(len(units)))

    def limits(self, lower: Floats, upper: Floats) -> Floats:
        """Scale a polytope's limits. Returns a row of lower limits and a row of upper ones."""
        return np.where(self.sources < 0, 0, np.array([lower, upper])[:, self.sources]) / self.units

    def free_directions(self, held: Mask) -> Tableau:
        """Return the subspace of directions in which the `held` quantities do not change."""
        height, width = self.matrix.shape
        variables = np.flatnonzero(~held[:width])
        body = self.matrix[:, variables] if len(variables) < width else self.matrix
        body = body if body.has_sorted_indices else body.sorted_indices()
        tableau = Tableau(body, width + np.arange(height), variables)
        return tableau.holding(held, np.ones(len(variables)))

    @functools.cached_property
    def equations(self) -> sparse.csc_array:
        """The matrix K = [matrix, -I], with K w = 0 for the quantities w of any point."""
        height, width = self.matrix.shape
        left = self.matrix.tocsc()
        parts: Any = (
            np.append(left.data, np.full(height, -1.0)),
            np.append(left.indices, np.arange(height)),
            np.append(left.indptr, left.nnz + np.arange(1, height + 1)),
        )
        return sparse.csc_array(parts, shape=(height, width + height))


def negligible_entries(matrix: sparse.csr_array) -> Mask:
    """Mark the stored entries that are tiny in both their row and column, like cos(pi / 2)."""
    (height, width), sizes = matrix.shape, abs(matrix.data).astype(np.float64, copy=False)
    if sizes.min(initial=np.inf) > _NEGLIGIBLE * sizes.max(initial=0):
        return np.zeros(len(sizes), dtype=bool)
    rows = np.repeat(np.arange(height), np.diff(matrix.indptr))
    in_row = _group_max(rows, sizes, height)[rows]
    in_column = _group_max(matrix.indices, sizes, width)[matrix.indices]
    return sizes <= _NEGLIGIBLE * np.minimum(in_row, in_column)


def _group_max(groups: np.ndarray, values: Floats, count: int) -> Floats:
    largest = np.full(count, -np.inf)
    np.maximum.at(largest, groups, values)
    return largest


def _column_exponents(
    rows: np.ndarray, columns: np.ndarray, logs: Floats, height: int, width: int
) -> Floats:
    """Return log2 of each column's scale, by least squares on the logarithms of the entries.

    This is the method of Curtis and Reid (1972). It undoes any choice of units.
    """
    if not len(logs) or np.ptp(logs) < 4:
        return np.zeros(width)
    ends, others = np.append(columns, rows + width), np.append(rows + width, columns)
    size = width + height
    degree = np.maximum(np.bincount(ends, minlength=size), 1.0)
    totals = np.bincount(ends, np.tile(logs, 2), minlength=size)
    # The normal equations, scaled to a unit diagonal.
    scale = degree**-0.5
    entries = np.append(scale[ends] * scale[others], np.full(size, 1 + 1e-10))
    places = np.append(ends, np.arange(size)), np.append(others, np.arange(size))
    normal = sparse.coo_array((entries, places), shape=(size, size))
    # A small system is solved faster directly than by conjugate gradients.
    if size < 300:
        return (scale * np.linalg.solve(normal.toarray(), -scale * totals))[:width]
    return (scale * cg(normal, -scale * totals, rtol=1e-6)[0])[:width]
