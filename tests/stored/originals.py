"""What the stored files hold. `python originals.py FOLDER` writes a set with today's chordwalk.

A folder is written once for a format version, and never again.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

import chordwalk as cw

TRIANGLE = cw.Polytope([[1, 1]], [1], lower=0)
BELL = cw.LogDensity(lambda x: -(x**2).sum(axis=1) / 2, vectorized=True)
HALF_PLANE = cw.Polytope(lower=[0, -np.inf])
DISC = cw.Region(lambda x: (x**2).sum(axis=1) <= 1, [-1, -1], [1, 1], vectorized=True)
COINS = cw.Discrete({"a": [0, 1], "b": [0, 1]}, factors={"a, b": [[3, 1], [1, 1]]})
PAIR = cw.Conditionals(
    {"x": lambda s, rng: rng.normal(s["y"] / 2), "y": lambda s, rng: rng.normal(s["x"] / 2)},
    {"x": 0.0, "y": 0.0},
)
NORMALS = cw.Inputs({"x": stats.norm(), "y": stats.norm(), "k": ["a", "b"]}, ["x + y >= 6"])
WAITS = cw.Inputs({"x": stats.expon(), "y": stats.expon()}, ["x + y >= 12"])
HALF_NORMAL = (2 / np.pi) ** 0.5

# The space, the options, and the exact mean of the first variable.
RUNS = {
    "coordinate": (TRIANGLE, {"method": "coordinate"}, 1 / 3),
    "billiard": (TRIANGLE, {"method": "billiard"}, 1 / 3),
    "hit-and-run": (TRIANGLE, {"method": "hit-and-run"}, 1 / 3),
    "means": (TRIANGLE, {"keep_draws": False}, 1 / 3),
    "gaussian": (HALF_PLANE, {"density": cw.Gaussian([0, 0], 1)}, HALF_NORMAL),
    "function": (HALF_PLANE, {"density": BELL}, HALF_NORMAL),
    "ellipsoid": (cw.Ellipsoid([2, 0], 1), {}, 2),
    "region": (DISC, {}, 0),
    "exact": (COINS, {}, 1 / 3),
    "gibbs": (COINS, {"method": "gibbs"}, 1 / 3),
    "conditionals": (PAIR, {}, 0),
    "normals": (NORMALS, {}, stats.truncnorm.mean(18**0.5, np.inf) / 2**0.5),
    "waits": (WAITS, {}, (12**2 + 2 * 12 + 2) / 13 / 2),
}
SQUARE = {"x0": (0, 1), "x1": (0, 1)}
# The inputs, the options, and the exact total indices of x0 + 2 x1.
DESIGNS = {
    "surrogate": (SQUARE, {"runs": 30}, [0.2, 0.8]),
    "pick-freeze": (SQUARE, {"runs": 2000, "method": "pick-freeze"}, [0.2, 0.8]),
}
STUDY = """seed = 1
inputs = { x = [0, 1], z = [0, 1] }
simulator.command = ["sh", "-c", 'echo "$1"', "sh", "{x}"]
stop.runs = 24
"""


def write(folder):
    for name, (space, options, _) in RUNS.items():
        cw.sample(space, draws=12, chains=4, seed=1, **options).save(folder / f"{name}.npz")
    for name, (inputs, options, _) in DESIGNS.items():
        cw.SobolDesign(inputs, seed=1, **options).write(folder / f"{name}.csv")
        (folder / f"{name}.csv").unlink()  # The plan holds the same rows.
    cw.export(TRIANGLE, folder / "triangle.chordwalk", seed=1)
    (folder / "study.toml").write_text(STUDY)
    cw.study(folder / "study.toml", folder / "study")
    for page in folder.glob("study/*"):
        if page.name not in ("journal.sqlite", "runs.csv"):
            page.unlink()


if __name__ == "__main__":
    write(Path(sys.argv[1]))
