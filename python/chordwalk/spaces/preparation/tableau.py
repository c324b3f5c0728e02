"""Some quantities as linear functions of the others, with exchanges between the two kinds."""

from dataclasses import dataclass

import numpy as np

from chordwalk._core import polytopes
from chordwalk.arrays import Floats, Indices, Mask

# A row that has shrunk by this factor is what rounding has left of nothing.
_VANISHED = 1e-11


@dataclass
class Tableau:
    """w[dependent] = body @ w[basis], for the quantities w of any direction."""

    body: Floats
    dependent: Indices
    basis: Indices

    def __post_init__(self) -> None:
        self.body = np.ascontiguousarray(self.body)

    def copy(self) -> "Tableau":
        return Tableau(self.body.copy(), self.dependent.copy(), self.basis.copy())

    def expand(self, coordinates: Floats) -> Floats:
        """All quantities, from those in the basis."""
        values = np.empty((len(self.basis) + len(self.dependent), *coordinates.shape[1:]))
        values[self.basis] = coordinates
        values[self.dependent] = self.body @ coordinates
        return values

    def _exchange(self, row: int, column: int, entries: list[Indices], *, drop: bool) -> None:
        polytopes.exchange(self.body, row, column, drop, *entries)
        self.dependent[row], self.basis[column] = self.basis[column], self.dependent[row]

    def _entries(self) -> list[Indices]:
        """The nonzeros in each row and in each column, which exchanges keep up to date."""
        return [np.count_nonzero(self.body, axis=axis) for axis in (1, 0)]

    def eliminate(self, held: Mask) -> None:
        """Hold some quantities at zero, each at the cost of a dimension unless others imply it.

        This is Gauss-Jordan elimination, the shortest row first, in balanced units.
        """
        body = self.body
        floor = _VANISHED * abs(body).max(axis=1, initial=0)
        row_entries, column_entries = entries = self._entries()
        pending = held[self.dependent]
        while len(rows := np.flatnonzero(pending & (row_entries > 0))):
            row = int(rows[np.argmin(row_entries[rows])])
            pending[row] = False
            columns = np.flatnonzero(body[row])
            sizes = abs(body[row, columns])
            if sizes.max() <= floor[row]:
                continue
            stable = columns[sizes >= 0.3 * sizes.max()]
            column = stable[np.argmin(column_entries[stable])]
            self._exchange(row, column, entries, drop=True)
        free = ~held[self.basis]
        body = body.compress(free, axis=1)
        moving = ~held[self.dependent] & (abs(body).max(axis=1, initial=0) > 0.01 * floor)
        self.body, self.dependent, self.basis = (
            body[moving],
            self.dependent[moving],
            self.basis[free],
        )

    def favour(self, weights: Floats, margin: float) -> bool:
        """Exchange until no entry is above `margin` when each quantity is scaled by its weight.

        Then the heaviest quantities form the basis. Returns whether anything changed.
        """
        weights = np.maximum(weights, 1e-150)
        for sweep in range(100):
            peaks = (abs(self.body) / weights[self.basis]).max(axis=1, initial=0)
            peaks *= weights[self.dependent]
            heavy = np.flatnonzero(peaks > margin)
            if not len(heavy):
                return sweep > 0
            entries = self._entries()
            for row in heavy[np.argsort(-peaks[heavy], kind="stable")[: 8 * len(self.basis)]]:
                scaled = abs(self.body[row]) / weights[self.basis]
                column = int(np.argmax(scaled))
                # A row that earlier exchanges have nearly cancelled may be noise, so it waits.
                if scaled[column] * weights[self.dependent[row]] > max(margin, 1e-3 * peaks[row]):
                    self._exchange(row, column, entries, drop=False)
        return True
