from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

LANES: int

class Scan:
    systematic: ClassVar[Scan]
    random: ClassVar[Scan]

class Walk:
    @property
    def state_size(self) -> int: ...
    @property
    def variables(self) -> int: ...
    def advance(
        self,
        positions: NDArray[np.float64],
        streams: NDArray[np.uint64],
        out: NDArray[np.float64],
        threads: int,
    ) -> None: ...

def new_streams(seed: int, chains: int) -> NDArray[np.uint64]: ...
def instruction_set() -> str: ...
