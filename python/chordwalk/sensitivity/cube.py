"""Several independent scramblings of one Sobol sequence, made at once.

SciPy takes a millisecond to set up each scrambling, which is longer than a whole small analysis.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from chordwalk.arrays import Floats

Words = NDArray[np.uint32]

BITS = 32
_DIAGONAL = np.uint32(1) << np.arange(BITS - 1, -1, -1, dtype=np.uint32)


@functools.lru_cache(maxsize=16)
def _directions(dimensions: int, digits: int) -> Words:
    """The bits of each direction number, as an array (dimensions, digits, digits).

    In Gray order, point 2**(k + 1) - 1 is direction k.
    """
    from scipy.stats import qmc

    engine = qmc.Sobol(dimensions, scramble=False)
    points = [engine.fast_forward(2**k - 1 or 1).random()[0] for k in range(digits)]
    return (np.array(points).T[..., None] * 2.0 ** np.arange(1, digits + 1) % 2).astype(np.uint32)


class ScrambledSobol:
    """Matoušek's random linear scrambling with a digital shift."""

    def __init__(self, dimensions: int, replicates: int, rng: np.random.Generator) -> None:
        random = rng.integers(2**BITS, size=(dimensions, replicates, BITS + 1), dtype=np.uint32)
        self._columns = _DIAGONAL | (random[..., :BITS] & (_DIAGONAL - np.uint32(1)))
        self._shift = random[..., BITS]

    def words(self, start: int, stop: int) -> Words:
        """An array (dimensions, replicates, stop - start) of binary fractions."""
        digits = max(1, (stop - 1).bit_length())
        present = _directions(len(self._shift), digits)[:, None]
        scrambled = np.bitwise_xor.reduce(self._columns[:, :, None, :digits] * present, axis=-1)
        words = np.empty((*self._shift.shape, stop), dtype=np.uint32)
        words[..., 0] = self._shift
        for digit in range(digits):
            new = words[..., 2**digit : 2 ** (digit + 1)]
            np.bitwise_xor(words[..., : new.shape[-1]], scrambled[..., digit, None], out=new)
        return words[..., start:]


def as_probabilities(words: Words) -> Floats:
    """Strictly between 0 and 1."""
    probabilities: Floats = np.add(words, 0.5, dtype=np.float64)
    probabilities *= 2.0**-BITS
    return probabilities
