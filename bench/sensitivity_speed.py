"""The time of pick-freeze and of CoI, beside the peers'.

Name some of the parts (pick_freeze, coi, search) to run only those.
"""

import sys
import tracemalloc

import numpy as np
import openturns as ot
from measure import print_table, timed
from SALib.analyze import sobol as salib_analysis
from SALib.sample import sobol as salib_design

import chordwalk as cw


def model(points):
    """Almost free, so that the tools are timed and not the model."""
    return points[:, 0] * points[:, 1] + points[:, 2] + points[:, -1] ** 2


def time_pick_freeze(inputs: int, base: int, repeats: int) -> list[object]:
    names = [f"x{number + 1}" for number in range(inputs)]
    problem = {"num_vars": inputs, "names": names, "bounds": [[0, 1]] * inputs}

    def ours():
        runs = base * (inputs + 2)
        return cw.sobol(model, problem, runs=runs, method="pick-freeze", seed=1).table

    def salib():
        options = {"calc_second_order": False, "seed": 1}
        values = model(salib_design.sample(problem, base, **options))
        return salib_analysis.analyze(problem, values, **options)

    def openturns():
        law = ot.JointDistribution([ot.Uniform(0, 1)] * inputs)
        points = ot.SobolIndicesExperiment(law, base).generate()
        values = ot.Sample.BuildFromPoint(model(np.asarray(points)))
        indices = ot.SaltelliSensitivityAlgorithm(points, values, base)
        indices.setUseAsymptoticDistribution(True)
        return indices.getFirstOrderIndicesInterval(), indices.getTotalOrderIndicesInterval()

    ours()
    own, other = timed(ours, 3 * repeats).cpu, timed(openturns, repeats).cpu
    peer = timed(salib, repeats).cpu
    return [inputs, f"{base:,}", own, peer, other, peer / own, other / own]


def pick_freeze() -> None:
    ot.TBB.Disable()
    rows = [time_pick_freeze(*size) for size in ((3, 2**10, 5), (8, 2**12, 5), (50, 2**14, 1))]
    header = ["Inputs", "Base rows", "chordwalk", "SALib", "OpenTURNS"]
    header += ["SALib over ours", "OpenTURNS over ours"]
    print_table("Pick-freeze with intervals, CPU seconds", header, rows)


def table(rows: int, inputs: int):
    rng = np.random.default_rng(0)
    X = rng.random((rows, inputs))
    return X, np.sin(6 * X[:, 0]) * X[:, 1] + X[:, 2:].mean(axis=1) + 0.1 * rng.normal(size=rows)


def refit(X, y) -> None:
    """One of the fits that CoI needs without a shared factorisation."""
    columns = np.column_stack([np.ones(len(X)), X[:, 1:]]).T
    terms = np.concatenate([column * columns[k:] for k, column in enumerate(columns)])
    np.linalg.lstsq(terms.T, y)


def time_coi(size: int, inputs: int) -> list[object]:
    X, y = table(size, inputs)
    tracemalloc.start()
    cw.importance(X, y, search=False)
    peak = tracemalloc.get_traced_memory()[1] + X.nbytes
    tracemalloc.stop()
    own = timed(lambda: cw.importance(X, y, search=False), 3).cpu
    refits = timed(lambda: refit(X, y)).cpu * (inputs + 1)
    return [f"{size:,} by {inputs}", own, peak / 1e6, refits, refits / own]


def coi() -> None:
    cw.importance(*table(100, 3), search=False)
    header = ["Table", "chordwalk", "Peak arrays, MB", "Refits", "Ratio"]
    rows = [time_coi(8000, 12), time_coi(100_000, 40)]
    print_table("CoI of a quadratic, CPU seconds", header, rows)


def search() -> None:
    cw.importance(*table(100, 3))
    rows = []
    for size, inputs in (200, 8), (1000, 8), (8000, 12), (100_000, 40):
        run = timed(lambda rows=table(size, inputs): cw.importance(*rows, seed=0))  # noqa: B008
        rows.append([f"{size:,} by {inputs}", run.cpu, run.result.model])
    print_table("The whole of importance", ["Table", "CPU seconds", "Optimal model"], rows)


def main() -> None:
    for part in pick_freeze, coi, search:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()


if __name__ == "__main__":
    main()
