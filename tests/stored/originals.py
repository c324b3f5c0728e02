"""What the stored files hold. `python originals.py FOLDER` writes a set with today's chordwalk.

A folder is written once for a format version, and never again. So an earlier set lacks the entries
that were added since.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import chordwalk as cw

SETS = sorted(Path(__file__).parent.glob("v*"))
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
SQUARE = {"x0": (0, 1), "x1": (0, 1)}
PLANE, INTERVAL = cw.Polytope(lower=[-np.inf] * 2), cw.Polytope(lower=[-20], upper=20)
SIMPLEX = cw.Polytope(A_eq=np.ones((1, 52)), b_eq=[52], lower=0)
MEASURED = cw.Gaussian({"x0": 2}, 0.01**2)
FLUXES = cw.Polytope.parse(["a = b + c"], lower=0, upper=10).with_objective("a").near_optimum(0.5)
ROADS = {"road": {"dry": 0.75, "wet": 0.25}}
GRIP = {"grip | road": {"dry": (0.5, 1), "wet": (0, 0.5)}}
RECORDED = pd.DataFrame({"x": np.linspace(0, 1, 40), "y": np.linspace(0, 1, 40) % 0.3})


def density(function, **options):
    return {"density": cw.LogDensity(function, vectorized=True, **options)}


def two_modes(x):
    return np.logaddexp(-((x[:, 0] + 9) ** 2) / 2, -((x[:, 0] - 11) ** 2) / 2)


def funnel(x):
    return -(x[:, 0] ** 2 / 9 + x[:, 0] + x[:, 1] ** 2 * np.exp(-x[:, 0])) / 2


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
    "modes": (INTERVAL, density(two_modes), 1),
    "pole": (TRIANGLE, density(lambda x: -0.9 * np.log(x[:, 0])), 0.1 / 2.1),
    "funnel": (PLANE, density(funnel), 0),
    "tails": (PLANE, density(lambda x: -2.5 * np.log1p((x**2).sum(axis=1) / 3)), 0),
    "gradient": (
        HALF_PLANE,
        density(lambda x: -(x**2).sum(axis=1) / 2, gradient=np.negative),
        HALF_NORMAL,
    ),
    "measured": (SIMPLEX, {"density": MEASURED}, 2),
    "fluxes": (FLUXES, {}, 70 / 9),
    "curved": (cw.Inputs(SQUARE, ["x0^2 + x1^2 < 1e-4"]), {}, 0.04 / 3 / np.pi),
    "walked": (cw.Inputs(SQUARE, ["x0 + x1 = 1", "x0^2 < 0.25"]), {}, 0.25),
    "correlated": (cw.Inputs(SQUARE, correlation={("x0", "x1"): 0.7}), {}, 0.5),
    "table": (cw.Inputs({"x": (0, 1)} | ROADS, ["x < grip"], tables=GRIP), {}, 11 / 30),
    "fitted": (cw.Inputs.from_data(RECORDED), {}, 0.5),
}
# The inputs, the options, and the exact total indices of x0 + 2 x1.
DESIGNS = {
    "surrogate": (SQUARE, {"runs": 30}, [0.2, 0.8]),
    "pick-freeze": (SQUARE, {"runs": 2000, "method": "pick-freeze"}, [0.2, 0.8]),
    "weighted": ({"x0": {0: 1 - 1e-4, 100: 1e-4}, "x1": stats.norm()}, {"runs": 100}, [0.2, 0.8]),
}
# The polytope, the density, and the exact mean of the first variable.
PREPARATIONS = {
    "triangle": (TRIANGLE, None, 1 / 3),
    "gaussian": (HALF_PLANE, cw.Gaussian([0, 0], 1), HALF_NORMAL),
    "measured": (SIMPLEX, MEASURED, 2),
}
ECHO = """seed = 1
simulator.command = ["sh", "-c", 'echo "$1"', "sh", "{x}"]
"""
STUDIES = {
    "study": "inputs = { x = [0, 1], z = [0, 1] }\nstop.runs = 24",
    "matrix": "inputs = { x = [1, 2, 4], z = [1, 2, 3] }\nsampling.replicates = 2",
    "design": "inputs = { x = [0, 1], z = [0, 1] }\nstop.runs = 24\nsampling.method = 'design'",
    "search": "inputs = { x = [0, 1], z = [0, 1] }\nstop.max_runs = 120\nfailure.above = 0.9999",
}


def write(folder):
    for name, (space, options, _) in RUNS.items():
        cw.sample(space, draws=12, chains=4, seed=1, **options).save(folder / f"{name}.npz")
    for name, (inputs, options, _) in DESIGNS.items():
        cw.SobolDesign(inputs, seed=1, **options).write(folder / f"{name}.csv")
        (folder / f"{name}.csv").unlink()  # The plan holds the same rows.
    for name, (space, weight, _) in PREPARATIONS.items():
        cw.export(space, folder / f"{name}.chordwalk", density=weight, seed=1)
    for name, keys in STUDIES.items():
        (folder / f"{name}.toml").write_text(f"{ECHO}importance.outputs = []\n{keys}\n")
    for name in STUDIES:
        cw.study(folder / f"{name}.toml", folder / name)
        for page in (folder / name).iterdir():
            if page.name not in ("journal.sqlite", "runs.csv", "search_runs.csv"):
                page.unlink()


if __name__ == "__main__":
    write(Path(sys.argv[1]))
