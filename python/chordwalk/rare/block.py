"""What splitting asks of each independent part of a space."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from chordwalk.arrays import Floats
from chordwalk.errors import InvalidInput
from chordwalk.rare.leaning import Leaning, Rng
from chordwalk.sampling.planning import plan
from chordwalk.sampling.sampler import Settings

# From points and a step in (0, 1], to proposals and their log Metropolis-Hastings ratios under
# the block's own distribution. The model is run only for proposals that pass that test.
Move = Callable[[Floats, float, Rng], tuple[Floats, Floats]]

_CHAINS = 64
_TRIAL_DRAWS = 64


class Block(ABC):
    """Some inputs, in the coordinates in which they move."""

    names: tuple[str, ...]
    width: int
    leaning: Leaning | None = None

    @abstractmethod
    def draw(self, count: int, rng: Rng) -> Floats:
        """Independent points, a row each."""

    @abstractmethod
    def values(self, points: Floats) -> Floats:
        """The inputs at these points, with a category as its state's index."""

    @abstractmethod
    def moves(self, points: Floats, scores: Floats) -> list[Move]:
        """Reversible moves that suit the level set from which the points come, always as many.

        Relatives stand together, so the two halves of the points are nearly independent.
        """


class Draws:
    """Near-independent draws without end, from the space's own sampler."""

    def __init__(self, space: Any, rng: Rng) -> None:
        settings = Settings(int(rng.integers(2**63)), _CHAINS)
        self._sampler, self._chains = plan(space, None, settings)
        if self._sampler.doubts:
            raise InvalidInput(
                f"This space cannot be sampled well enough for a rare event. "
                f"{self._sampler.doubts[0]}"
            )
        self._spacing = 1
        if self._sampler.tuning["method"] in ("exact", "direct"):
            return
        while self._spacing < _TRIAL_DRAWS and self._correlation() > 0.08:
            self._spacing *= 2

    def take(self, count: int) -> Floats:
        columns = len(self._sampler.variables.names)
        rows = np.empty((-(-count // _CHAINS), _CHAINS, columns))
        for first in range(0, len(rows), _TRIAL_DRAWS):
            part = rows[first : first + _TRIAL_DRAWS]
            out = np.empty((_CHAINS, len(part) * self._spacing, columns))
            self._sampler.advance(self._chains, out, 1)
            part[:] = out[:, self._spacing - 1 :: self._spacing].swapaxes(0, 1)
        return rows.reshape(-1, columns)[:count]

    def _correlation(self) -> float:
        """The largest between neighbouring draws, of any variable or its square."""
        draws = self.take(_CHAINS * _TRIAL_DRAWS)
        draws = draws[:, np.ptp(draws, axis=0) > 0]
        series = np.hstack([draws, (draws - draws.mean(axis=0)) ** 2])
        series -= series.mean(axis=0)
        lagged = np.einsum("ij,ij->j", series[_CHAINS:], series[:-_CHAINS])
        return float(np.max(lagged / (np.einsum("ij,ij->j", series, series) + 1e-300), initial=0))


def principal_axes(points: Floats) -> tuple[Floats, Floats, float]:
    """Variances, their directions as columns, and the factor by which chance could scale one.

    One half of the points gives the directions, and the other the variances (Lam 2016). Measured
    on the same points, some directions would look narrow by chance, and chains would stall there.
    """
    first, second = np.array_split(points, 2) if len(points) > 1 else (points, points)
    centred = first - first.mean(axis=0)
    _, directions = np.linalg.eigh(centred.T @ centred)
    along = (second - points.mean(axis=0)) @ directions
    distinct = len(np.unique(along[:, -1]))
    # Neighbours in a chain are far from independent.
    chance = np.exp(2.5 * np.sqrt(2 / (distinct / 6)))
    return np.einsum("ij,ij->j", along, along) / len(along), directions, chance


def ascent(points: Floats, scores: Floats) -> Floats:
    """The unit vector along which the scores rise, by least squares. Zero if none shows."""
    finite = scores[np.isfinite(scores)]
    if len(finite) < 2 * points.shape[1] or finite.min() == finite.max():
        return np.zeros(points.shape[1])
    response = np.clip(scores, finite.min(), finite.max()) / np.abs(finite).max()
    centred = points - points.mean(axis=0)
    gram = centred.T @ centred
    gram.flat[:: len(gram) + 1] += 1e-6 * np.trace(gram) / len(gram) + 1e-300
    slope = np.linalg.solve(gram, centred.T @ (response - response.mean()))
    return slope / (np.linalg.norm(slope) or 1)


def cut_below(guesses: Floats) -> float:
    """A little below the lowest: the further, the more thinly they are spread there."""
    tenth = len(guesses) // 10
    lowest, low = np.partition(guesses, [0, tenth])[[0, tenth]]
    return float(lowest - 0.5 * (low - lowest) - 0.01 * guesses.std())
