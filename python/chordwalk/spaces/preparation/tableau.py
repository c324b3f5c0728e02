"""Some quantities as linear functions of the others, with exchanges between the two kinds."""

from dataclasses import dataclass

import numpy as np

from chordwalk.arrays import Floats, Indices, Mask

# A difference this small beside its terms is rounding error. To make it an exact zero keeps the
# tableau sparse, and keeps a narrow quantity clear of the noise of wide ones.
_CANCELLED = 1e-11


@dataclass
class Tableau:
    """w[dependent] = body @ w[basis], for the quantities w of any direction."""

    body: Floats
    dependent: Indices
    basis: Indices

    def copy(self) -> "Tableau":
        return Tableau(self.body.copy(), self.dependent.copy(), self.basis.copy())

    def expand(self, coordinates: Floats) -> Floats:
        """All quantities, from those in the basis."""
        values = np.empty((len(self.basis) + len(self.dependent), *coordinates.shape[1:]))
        values[self.basis] = coordinates
        values[self.dependent] = self.body @ coordinates
        return values

    def exchange(
        self, row: int, column: int, *, drop: bool = False
    ) -> tuple[Indices, Indices, Mask]:
        """Swap a dependent quantity into the basis, or with `drop`, hold it at zero there.

        Returns the rows and columns that changed, and where they had entries before.
        """
        body = self.body
        rows, columns = np.flatnonzero(body[:, column]), np.flatnonzero(body[row])
        dense = 2 * len(rows) * len(columns) > body.size
        block = (slice(None), slice(None)) if dense else (rows[:, None], columns)
        if dense:
            rows, columns = np.arange(body.shape[0]), np.arange(body.shape[1])
        before = body[block] != 0
        solved = body[row] / -body[row, column]
        solved[column] = 0 if drop else 1 / body[row, column]
        change = np.outer(body[rows, column], solved[columns])
        body[rows, column] = 0
        updated = body[block] + change
        updated[abs(updated) < _CANCELLED * abs(change)] = 0
        body[block] = updated
        body[row] = solved
        self.dependent[row], self.basis[column] = self.basis[column], self.dependent[row]
        return rows, columns, before

    def eliminate(self, held: Mask) -> None:
        """Hold some quantities at zero, each at the cost of a dimension unless others imply it.

        This is Gauss-Jordan elimination, the shortest row first, in balanced units.
        """
        body = self.body
        floor = _CANCELLED * abs(body).max(axis=1, initial=0)
        row_entries, column_entries = (np.count_nonzero(body, axis=axis) for axis in (1, 0))
        pending = held[self.dependent]
        for _ in range(np.count_nonzero(pending)):
            row = int(np.argmin(np.where(pending, row_entries, body.size + 1)))
            pending[row] = False
            columns = np.flatnonzero(body[row])
            sizes = abs(body[row, columns])
            if sizes.max(initial=0) <= floor[row]:
                continue
            stable = columns[sizes >= 0.3 * sizes.max()]
            column = stable[np.argmin(column_entries[stable])]
            rows, columns, before = self.exchange(row, column, drop=True)
            gained = (body[rows[:, None], columns] != 0).astype(np.intp) - before
            row_entries[rows] += gained.sum(axis=1)
            column_entries[columns] += gained.sum(axis=0)
        free = ~held[self.basis]
        body = body[:, free]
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
            for row in heavy[np.argsort(-peaks[heavy], kind="stable")]:
                scaled = abs(self.body[row]) / weights[self.basis]
                column = int(np.argmax(scaled))
                # A row that earlier exchanges have nearly cancelled may be noise, so it waits.
                if scaled[column] * weights[self.dependent[row]] > max(margin, 1e-3 * peaks[row]):
                    self.exchange(row, column)
        return True
