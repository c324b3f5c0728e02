"""Independent draws of numeric inputs: by their quantiles, and by rejection under constraints."""

import math
from collections.abc import Sequence

import numpy as np

from chordwalk.arrays import Floats, Mask
from chordwalk.errors import EmptyRegion
from chordwalk.sampling.sampler import Chains
from chordwalk.sampling.streams import load_stream, save_stream
from chordwalk.spaces.inputs import Inputs

# Numbers in one batch of trials.
_BATCH = 2**19
# Rejection is chosen only where about one trial in a thousand is accepted, or more.
_MOST_MISSES = 2**17


class DirectDraws:
    """Draws `names`. With an `acceptance`, they are the inputs that the constraints tie."""

    def __init__(self, space: Inputs, names: Sequence[str], acceptance: float | None) -> None:
        self.space, self.names, self.acceptance = space, names, acceptance

    def advance(self, chains: Chains, out: Floats, threads: int) -> None:
        streams = [load_stream(words) for words in chains.streams]
        if self.acceptance is None:
            out[:] = self._trials(streams, out.shape[1])
        else:
            self._reject(streams, out, self.acceptance)
        for stream, words in zip(streams, chains.streams, strict=True):
            save_stream(stream, words)

    def _trials(self, streams: Sequence[np.random.PCG64DXSM], count: int) -> Floats:
        cube = np.empty((len(streams), count, len(self.names)))
        for stream, rows in zip(streams, cube, strict=True):
            np.random.Generator(stream).random(out=rows)
        return self.space.quantiles(cube.reshape(-1, len(self.names)), self.names).reshape(
            cube.shape
        )

    def _reject(self, streams: list[np.random.PCG64DXSM], out: Floats, acceptance: float) -> None:
        chains, wanted, width = out.shape
        filled, misses = np.zeros(chains, dtype=int), 0
        while (short := np.flatnonzero(filled < wanted)).size:
            missing = wanted - filled.min()
            count = math.ceil((missing + 2 * math.sqrt(missing)) / acceptance)
            count = max(1, min(count, _BATCH // (width * len(short))))
            trials = self._trials([streams[chain] for chain in short], count)
            inside = _inside(self.space, trials.reshape(-1, width)).reshape(-1, count)
            misses = 0 if inside.any() else misses + inside.size
            if misses > _MOST_MISSES:
                raise EmptyRegion("No draw meets the constraints. Is the saved run damaged?")
            for chain, points, kept in zip(short, trials, inside, strict=True):
                rows = np.flatnonzero(kept)[: wanted - filled[chain]]
                out[chain, filled[chain] : filled[chain] + len(rows)] = points.take(rows, axis=0)
                filled[chain] += len(rows)
                if filled[chain] == wanted:
                    # The unused trials go back, so that the draws do not depend on the batches.
                    streams[chain].advance(-int(count - 1 - rows[-1]) * width % 2**128)


def acceptance(space: Inputs, names: Sequence[str], least: float) -> float | None:
    """The share of independent draws of `names` that meet the constraints, if `least` or more."""
    rng, needed = np.random.default_rng(0), 32
    tried = met = 0
    while met < needed and tried < needed / least:
        count = max(1, min(max(tried, 512), _BATCH // len(names)))
        met += int(_inside(space, space.quantiles(rng.random((count, len(names))), names)).sum())
        tried += count
    return met / tried if met >= needed else None


def _inside(space: Inputs, points: Floats) -> Mask:
    """`points` has a column for each input that the constraints tie."""
    tied = (name for name in space.dependent if name not in space.categories)
    columns = dict(zip(tied, points.T, strict=True))
    inside = np.ones(len(points), dtype=bool)
    for row in space.constraints:
        total = sum(weight * columns[name] for name, weight in row.coefficients.items())
        inside &= (total >= row.lower) & (total <= row.upper)
    return inside
