"""Models with exact indices, shared by the tests and the benchmarks."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import chordwalk as cw

FOLDER = Path(__file__).parent
REFERENCE = json.loads((FOLDER / "indices.json").read_text())


def ishigami(x1, x2, x3):
    return np.sin(x1) + 7 * np.sin(x2) ** 2 + 0.1 * x3**4 * np.sin(x1)


def sobol_g(*x):
    weights = (0, 1, 4.5, 9, 99, 99, 99, 99)
    return np.prod([(abs(4 * u - 2) + a) / (1 + a) for u, a in zip(x, weights, strict=True)], 0)


def coupled(x1, x2, x3, x4, x5):
    return 0.5 * x1 + x2 + 0.5 * x1 * x2 + 5 * np.sin(x3) + 0.2 * x4 + 0.1 * x5


def borehole(x1, x2, x3, x4, x5, x6, x7, x8):
    log = np.log(x2 / x1)
    return 2 * np.pi * x3 * (x4 - x6) / (log * (1 + 2 * x7 * x3 / (log * x1**2 * x8) + x3 / x5))


def morris(*x):
    w = 2 * np.array([1.1 * u / (u + 0.1) if k in (2, 4, 6) else u for k, u in enumerate(x)]) - 1
    i = np.arange(1, 21)
    linear = np.where(i <= 10, 20, (-1.0) ** i) @ w
    pairs = (np.triu(np.where(i <= 6, -15, (-1.0) ** (i[:, None] + i)), 1) @ w * w).sum(axis=0)
    triples = sum(a * b * c for a, b, c in combinations(w[:5], 3))
    return linear + pairs - 10 * triples + 5 * w[:4].prod(axis=0)


def wing_weight(x1, x2, x3, x4, x5, x6, x7, x8, x9, x10):
    cos = np.cos(np.radians(x4))
    shape = (x3 / cos**2) ** 0.6 * x5**0.006 * x6**0.04 * (100 * x7 / cos) ** -0.3
    return 0.036 * x1**0.758 * x2**0.0035 * shape * (x8 * x9) ** 0.49 + x1 * x10


def categorical(x1, x2, x3):
    return 2 * (x1 == "b") - (x1 == "c") + ((x1 == "a") + 3 * (x1 == "c")) * x2 + 0.5 * x3


@dataclass(frozen=True)
class Problem:
    function: Callable
    inputs: object
    exact: dict

    def __call__(self, table):
        if isinstance(table, pd.DataFrame):
            return self.function(*(column.to_numpy() for _, column in table.items()))
        return self.function(*np.asarray(table).T)

    def rows(self, count, rng):
        if isinstance(self.inputs, dict):
            return cw.Inputs(self.inputs).from_cube(rng.random((count, len(self.inputs))))
        if isinstance(self.inputs, cw.Polytope):
            rows = rng.dirichlet(np.ones(len(self.inputs.names) + 1), count)[:, :-1]
        else:
            rows = rng.multivariate_normal(self.inputs.mean, self.inputs.cov, count)
        return pd.DataFrame(rows, columns=self.inputs.names)

    @property
    def salib(self):
        bounds = [list(ends) for ends in self.inputs.values()]
        return {"num_vars": len(bounds), "names": list(self.inputs), "bounds": bounds}

    @property
    def groups(self):
        """For each group in the reference: its members, and its first-order and total index."""
        listed = {
            ",".join(g["members"]): (g["closed"], g["total"]) for g in self.exact.get("groups", ())
        }
        closed, names = self.exact.get("closed", {}), {"x1", "x2", "x3"}
        for key in (key for key in closed if "," in key):
            listed[key] = closed[key], 1 - closed[(names - set(key.split(","))).pop()]
        return {key: (key.split(","), *values) for key, values in listed.items()}

    def errors(self, table, second_order=None):
        """The error of every index that both the table and the reference hold."""
        found = []
        for column, key in ("first", "first_order"), ("total", "total"), ("shapley", "shapley"):
            for number, value in enumerate(self.exact.get(key, ()) if column in table else ()):
                if (name := f"x{number + 1}") in table.index:
                    found.append(table.loc[name, column] - value)
        for key, (_, first, total) in self.groups.items():
            if key in table.index:
                found += [table.loc[key, "first"] - first, table.loc[key, "total"] - total]
        if second_order is not None:
            exact = self.exact["second_order"]
            found += [
                value - exact[",".join(pair)] for pair, value in second_order["second"].items()
            ]
        return np.abs(found)


def _marginal(record):
    if record["dist"] == "uniform":
        return record["low"], record["high"]
    if record["dist"] == "normal":
        return stats.norm(record["mean"], record["sd"])
    return dict(zip(record["levels"], record["p"], strict=True))


def _dependent(record):
    weights = [float(term.split("*")[0]) for term in record["formula"].split("+")]
    names, law = [f"x{number + 1}" for number in range(len(weights))], record["inputs"]
    if law["dist"] == "multivariate_normal":
        inputs = cw.Gaussian(dict(zip(names, law["mean"], strict=True)), law["cov"])
    else:
        inputs = cw.Polytope(A=[[1] * len(weights)], b=[1], lower=0, names=names)
    return Problem(lambda *x: np.dot(weights, x), inputs, record)


_FUNCTIONS = {
    "ishigami": ishigami,
    "sobol_g8": sobol_g,
    "coupled": coupled,
    "borehole": borehole,
    "morris20": morris,
    "wing_weight": wing_weight,
    "categorical": categorical,
}
INDEPENDENT = {
    name: Problem(_FUNCTIONS[name], {i["name"]: _marginal(i) for i in record["inputs"]}, record)
    for name, record in REFERENCE["independent"].items()
}
DEPENDENT = {name: _dependent(record) for name, record in REFERENCE["dependent"].items()}
PROBLEMS = INDEPENDENT | DEPENDENT


def correlated(correlation):
    """y = x1 + 2 x2 on standard normal inputs, of which x2 and x3 have this correlation."""
    shared = correlation**2
    covariance = [[1, 0, 0], [0, 1, correlation], [0, correlation, 1]]
    exact = {
        "first_order": [0.2, 0.8, 0.8 * shared],
        "total": [0.2, 0.8 * (1 - shared), 0],
        "shapley": [0.2, 0.8 - 0.4 * shared, 0.4 * shared],
    }
    inputs = cw.Gaussian(dict.fromkeys(["x1", "x2", "x3"], 0), covariance)
    return Problem(lambda x1, x2, x3: x1 + 2 * x2, inputs, exact)


def autoregressive(rng, chains, draws, columns, memory):
    """Standard normal chains (chains, draws, columns) with this correlation between neighbours."""
    values = rng.standard_normal((chains, draws, columns))
    for draw in range(1, draws):
        values[:, draw] = memory * values[:, draw - 1] + np.sqrt(1 - memory**2) * values[:, draw]
    return values
