import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

REFERENCE = Path(__file__).parent / "reference"


@pytest.fixture(params=sorted(folder.name for folder in REFERENCE.iterdir()))
def reference(request):
    """Synthetic chains as a frame, and what coda, mcmcse, posterior and ArviZ make of them."""
    folder = REFERENCE / request.param
    return pd.read_csv(folder / "chains.csv"), json.loads((folder / "expected.json").read_text())


@pytest.fixture
def slow():
    """Four AR(1) chains with φ = 0.95, too short to have mixed."""
    return (
        pd.read_csv(REFERENCE / "slow_ar1" / "chains.csv")["phi95"].to_numpy().reshape(4, -1).copy()
    )


@pytest.fixture
def ar1():
    def make(phi, shape, seed=0):
        rng = np.random.default_rng(seed)
        start = phi * rng.standard_normal((shape[0], 1, *shape[2:]))
        shocks = rng.standard_normal(shape)
        return lfilter([np.sqrt(1 - phi**2)], [1, -phi], shocks, axis=1, zi=start)[0]

    return make
