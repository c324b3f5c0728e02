"""Without an argument, saves some runs. With one, checks that it is the processor's instruction
set, and that the runs go on there with the same draws."""

import sys

import numpy as np

import chordwalk as cw
from chordwalk._core import walks

normals = np.random.default_rng(0).normal(size=(300, 12))
polytope = cw.Polytope(normals, np.ones(300))
weather = cw.Discrete({"rain": {"none": 0.9, "heavy": 0.1}, "wind": ["calm", "gale"]})
CASES = {
    "auto": (polytope, None),
    "hit-and-run": (polytope, cw.Exponential(np.ones(12))),
    "coordinate": (polytope, None),
    "billiard": (polytope, None),
    "gibbs": (weather, None),
}

if len(sys.argv) == 1:
    for method, (space, density) in CASES.items():
        run = cw.sample(space, density, draws=20, method=method, seed=1)
        run.save(f"{method}.npz")
        np.save(f"{method}.npy", run.extend(100).draws)
else:
    assert walks.instruction_set() == sys.argv[1]
    for method in CASES:
        assert np.array_equal(cw.load(f"{method}.npz").extend(100).draws, np.load(f"{method}.npy"))
    assert cw.sample(polytope, seed=1).stop_reason == "converged"
    assert cw.sample(polytope, cw.Gaussian(np.zeros(12), 1), seed=1).stop_reason == "converged"
    print(f"ok: the wheel runs on {sys.argv[1]}, with the same draws")
