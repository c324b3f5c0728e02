import numpy as np
from numpy.typing import NDArray

from chordwalk.arrays import Floats, Mask

def imitate(
    outputs: Floats, cells: NDArray[np.uint8], sets: Mask, split: int
) -> tuple[Floats, Floats, Floats]:
    """The outputs of rough copies of the model, each fitted on the other side of the split. For
    each mixed view, the copy at the point that lends the set, less the set's own terms. And the
    copies' weights (2, inputs, inputs), with main effects on the diagonal and pairs off it."""
