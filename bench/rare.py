"""Coverage and cost of rare_event on events of known probability, and its time beside OpenTURNS.

python bench/rare.py [coverage | speed] [--repeats N] [--only WORD]
"""

import argparse
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from measure import print_table, timed
from scipy import optimize, special, stats

import chordwalk as cw

# Illustrative probabilities for the twelve parameters of the driver-assistance example.
DRIVING = {
    "X5": [0.9999, 0.00008, 0.00002],
    "X1": [0.95, 0.04, 0.01],
    "X22": [0.8, 0.13, 0.05, 0.02],
    "X31": [0.9995, 0.0005],
    "X32": [0.97, 0.03],
    "X33": [0.98, 0.02],
    "X66": [0.96, 0.03, 0.01],
    "X67": [0.9, 0.05, 0.025, 0.012, 0.007, 0.003, 0.002, 0.001],
    "X34": [0.9, 0.1],
    "X53": [0.99, 0.01],
    "X35": [0.95, 0.05],
    "X37": [0.6, 0.15, 0.1, 0.06, 0.04, 0.025, 0.015, 0.007, 0.003],
}
_PEER_SIZE = 4000


@dataclass(frozen=True)
class Problem:
    name: str
    space: Any
    score: Callable[[np.ndarray], np.ndarray]
    above: float
    exact: float

    def solve(self, seed: int, **options: Any) -> Any:
        def model(frame: Any) -> np.ndarray:
            return self.score(frame.to_numpy())

        return cw.rare_event(model, self.space, above=self.above, seed=seed, **options)


def total(rows: np.ndarray) -> np.ndarray:
    return rows.sum(axis=1)


def alike(law: Any, count: int) -> cw.Inputs:
    return cw.Inputs({f"x{i}": law for i in range(count)})


def driving_sum(near: float) -> Problem:
    tail = functools.reduce(np.convolve, DRIVING.values())[::-1].cumsum()[::-1]
    at = int(np.abs(np.log(tail / near)).argmin())
    space = cw.Discrete({name: dict(enumerate(p, 1)) for name, p in DRIVING.items()})
    return Problem("sum of 12 categories", space, total, at + len(DRIVING), tail[at])


def simplex_corner(exact: float, count: int = 10) -> Problem:
    space = cw.Polytope(np.ones((1, count)), [1], lower=0)
    above = 1 - exact ** (1 / count)
    return Problem(f"corner of a simplex, {count}-D", space, lambda x: x[:, 0], above, exact)


def half_space(exact: float, count: int = 50) -> Problem:
    above = -special.ndtri(exact) * count**0.5
    return Problem(f"half-space, {count}-D", alike(stats.norm(), count), total, above, exact)


def exponential_sum(exact: float) -> Problem:
    space = alike(stats.expon(), 10)
    return Problem("sum of 10 exponentials", space, total, stats.gamma(10).isf(exact), exact)


def cube_corner(exact: float) -> Problem:
    above = 8 - (exact * special.factorial(8)) ** (1 / 8)
    return Problem("corner of a cube, 8-D", alike((0, 1), 8), total, above, exact)


def four_modes(exact: float) -> Problem:
    def score(rows: np.ndarray) -> np.ndarray:
        return np.abs(rows[:, :2]).max(axis=1)

    space = alike(stats.norm(), 6)
    return Problem("four separate modes, 6-D", space, score, -special.ndtri(exact / 4), exact)


def outside_sphere(exact: float) -> Problem:
    space, above = alike(stats.norm(), 20), stats.chi2(20).isf(exact)
    return Problem("outside a sphere, 20-D", space, lambda x: total(x**2), above, exact)


def ball_cap(exact: float) -> Problem:
    above = (1 - special.betaincinv(10.5, 0.5, 2 * exact)) ** 0.5
    space = cw.Ellipsoid(np.zeros(20), np.eye(20))
    return Problem("cap of a ball, 20-D", space, lambda x: x[:, 0], above, exact)


def mixed(exact: float) -> Problem:
    """A normal input, a category, and x + y on a triangle, whose density is 2s."""
    weights = {0: 0.9, 1: 0.0999, 3: 0.0001}
    inputs = {"z": stats.norm(), "k": weights, "x": (0, 1), "y": (0, 1)}
    sums = (np.arange(2000) + 0.5) / 2000

    def log_tail(above: float) -> float:
        tails = (w * np.mean(2 * sums * special.ndtr(k + sums - above)) for k, w in weights.items())
        return np.log(sum(tails) / exact)

    space = cw.Inputs(inputs, ["x + y <= 1"])
    return Problem("mixed and constrained", space, total, optimize.brentq(log_tail, 0, 15), exact)


def coverage(repeats: int, only: str) -> None:
    main = driving_sum, simplex_corner, half_space
    others = exponential_sum, cube_corner, four_modes, outside_sphere, ball_cap, mixed
    problems = [make(p) for make in main for p in (1e-6, 1e-9)] + [make(1e-9) for make in others]
    rows = []
    for problem in (
        problem for problem in problems if only in f"{problem.name} {problem.exact:.0e}"
    ):
        started = time.process_time()
        found = [
            (rare.probability, rare.low, rare.high, rare.runs)
            for rare in map(problem.solve, range(repeats))
        ]
        estimates, low, high, runs = np.transpose(found)
        covered = np.sum((low <= problem.exact) & (problem.exact <= high))
        row = [problem.name, problem.exact, f"{covered} of {repeats}"]
        row += [estimates.mean() / problem.exact, np.median(runs), runs.max()]
        rows.append([*row, (time.process_time() - started) / repeats])
    header = ["Event", "Exact", "Covered", "Mean / exact", "Median runs", "Most runs", "CPU s"]
    print_table("Coverage of the 95% interval at relative_half_width=0.2", header, rows)


def subset_sampling(problem: Problem, law: Any, size: int, seed: int) -> tuple[float, float, int]:
    """OpenTURNS's estimate, the relative half-width that it states, and its runs."""
    import openturns as ot

    count = len(problem.space.names)
    ot.RandomGenerator.SetSeed(seed)
    model = ot.PythonFunction(
        count, 1, func_sample=lambda rows: problem.score(np.asarray(rows))[:, None]
    )
    inputs = ot.RandomVector(ot.JointDistribution([law] * count))
    event = ot.ThresholdEvent(ot.CompositeRandomVector(model, inputs), ot.Greater(), problem.above)
    algorithm = ot.SubsetSampling(event)
    algorithm.setBlockSize(size // 10)
    algorithm.setMaximumOuterSampling(10)
    algorithm.run()
    result = algorithm.getResult()
    width = 1.96 * result.getCoefficientOfVariation()
    return result.getProbabilityEstimate(), width, model.getEvaluationCallsNumber()


def speed(repeats: int, only: str) -> None:
    import openturns as ot

    ot.TBB.Disable()
    cases = [
        (half_space(1e-4, 2), ot.Normal()),
        (exponential_sum(1e-6), ot.Exponential()),
        (cube_corner(1e-9), ot.Uniform(0, 1)),
        (half_space(1e-9), ot.Normal()),
    ]
    cases[0][0].solve(0)  # Imports are no part of either time.
    rows = []
    for problem, law in (case for case in cases if only in case[0].name):
        ours = timed(lambda p=problem: [p.solve(seed) for seed in range(repeats)])
        trials = functools.partial(subset_sampling, problem, law, _PEER_SIZE)
        peer = timed(lambda run=trials: [run(seed) for seed in range(4 * repeats)])
        estimates, stated, runs = np.transpose(peer.result)
        real = 1.96 * np.sqrt(np.mean((estimates / problem.exact - 1) ** 2))
        # The peer has no stopping rule, and its cost goes as one over the squared error.
        scale = (real / 0.2) ** 2
        seconds = ours.cpu / repeats, scale * peer.cpu / len(runs)
        row = [problem.name, problem.exact, seconds[0], np.mean([r.runs for r in ours.result])]
        rows.append([*row, seconds[1], scale * runs.mean(), seconds[1] / seconds[0]])
        rows[-1].append(real / stated.mean())
    header = ["Event", "Exact", "chordwalk, s", "Runs", "OpenTURNS, s", "Runs", "Speed-up"]
    header.append("Its real / stated error")
    print_table("CPU time and model runs to a relative half-width of 0.2", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["coverage", "speed"])
    parser.add_argument("--repeats", type=int)
    parser.add_argument(
        "--only", default="", help="only events whose name and probability, as 1e-09, hold this"
    )
    arguments = parser.parse_args()
    if arguments.part != "speed":
        coverage(arguments.repeats or 100, arguments.only)
    if arguments.part != "coverage":
        speed(arguments.repeats or 10, arguments.only)


if __name__ == "__main__":
    main()
