import numpy as np
from numpy.typing import NDArray

from chordwalk.arrays import Floats, Mask

def first_rows(text: bytes, separator: str, count: int) -> list[tuple[int, int, list[str]]]: ...
def most_rows(text: bytes, width: int) -> int: ...
def read_body(
    text: bytes,
    offset: int,
    row: int,
    separator: str,
    decimal_mark: str,
    as_words: Mask,
    numbers: Floats,
) -> tuple[NDArray[np.uint64], dict[int, tuple[list[str], NDArray[np.uint32]]]]: ...
