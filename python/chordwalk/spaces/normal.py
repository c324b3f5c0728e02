"""The normal law, with the methods and the values of SciPy's frozen one.

It is the commonest input. Importing SciPy's laws, freezing one and checking each call's arguments
all take far longer than the arithmetic.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy


@dataclass(frozen=True)
class Normal:
    loc: Any = 0.0
    scale: Any = 1.0

    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def median(self) -> Any:
        """NaN for invalid parameters."""
        return np.where(np.greater(self.scale, 0) & np.isfinite(self.scale), self.loc, math.nan)

    def cdf(self, values: Any) -> Any:
        return scipy.special.ndtr((values - self.loc) / self.scale)

    def sf(self, values: Any) -> Any:
        return scipy.special.ndtr((self.loc - values) / self.scale)

    def ppf(self, probabilities: Any) -> Any:
        return self.loc + self.scale * scipy.special.ndtri(probabilities)

    def isf(self, probabilities: Any) -> Any:
        return self.loc - self.scale * scipy.special.ndtri(probabilities)

    def logpdf(self, values: Any) -> Any:
        scores = (values - self.loc) / self.scale
        return -(scores**2) / 2 - math.log(math.sqrt(math.tau)) - np.log(self.scale)
