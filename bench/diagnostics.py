"""cw.diagnose beside arviz.summary, on one thread.

python bench/diagnostics.py [speed] [memory] [genome]
"""

import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from calibration import autoregression
from measure import print_table, timed

import chordwalk as cw

LARGE = [(4, 10_000, 250), (8, 100_000, 10)]
CASES = [
    ((4, 1000, 100), 0.5),
    *((shape, 0.5) for shape in LARGE),
    ((8, 200, 5), 0.5),
    ((4, 20_000, 20), 0.999),
    ((4, 250, 1000), 0.0),
]


def describe(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{size:,}" for size in shape)


def summarize(draws: np.ndarray) -> object:
    return cw.diagnose(draws, threads=1).table


def speed() -> None:
    import arviz as az

    rng = np.random.default_rng(0)
    warm = rng.standard_normal((4, 100, 2))
    summarize(warm)
    az.summary(az.convert_to_dataset(warm))
    rows = []
    for shape, phi in CASES:
        draws = autoregression(phi, shape[0], shape[2], rng)(shape[1])
        ours = timed(partial(summarize, draws), repeats=3)
        data = az.convert_to_dataset(draws)
        theirs = timed(partial(az.summary, data, round_to="none"), 3 if draws.size < 1e6 else 1)
        columns = ["ess_bulk", "ess_tail"]
        ratios = ours.result[[*columns, "rhat"]].values / theirs.result[[*columns, "r_hat"]].values
        gap = f"{np.abs(ratios - 1).max():.0e}"
        rows.append([describe(shape), phi, ours.cpu, theirs.cpu, theirs.cpu / ours.cpu, gap])
    header = ["Draws", "φ", "chordwalk", f"ArviZ {az.__version__}", "Ratio", "Largest difference"]
    print_table("CPU seconds for a summary of AR(1) chains", header, rows)


def extra_memory(shape: tuple[int, ...]) -> list[object]:
    def megabytes(field: str) -> float:
        status = Path("/proc/self/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6

    rng = np.random.default_rng(0)
    summarize(rng.standard_normal((4, 100, 2)))
    draws = rng.standard_normal(shape)
    before = megabytes("VmRSS")
    summarize(draws)
    return [describe(shape), draws.nbytes / 1e6, megabytes("VmHWM") - before]


def memory() -> None:
    # A fresh process each, since a peak cannot be forgotten.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        rows = list(pool.map(extra_memory, LARGE))
    print_table("Peak memory of cw.diagnose, in MB", ["Draws", "Their size", "Extra"], rows)


def genome() -> None:
    import cobra

    polytope = cw.Polytope.from_cobra(cobra.io.load_model("iJO1366"))
    polytope.prepare()
    sampling = timed(partial(cw.sample, polytope, seed=1, threads=1))
    judging = timed(partial(cw.diagnose, sampling.result, threads=1), repeats=3)
    verdict = judging.result
    print_table(
        "CPU seconds for iJO1366, once prepared",
        ["Draws", "cw.sample", "cw.diagnose", "MPSRF", "Its dimension"],
        [
            [
                describe(verdict.shape),
                sampling.cpu,
                judging.cpu,
                verdict.mpsrf,
                verdict.mpsrf.dimension,
            ]
        ],
    )


def main(parts: list[str] | None = None) -> None:
    for part in (speed, memory, genome):
        if not parts or part.__name__ in parts:
            part()


if __name__ == "__main__":
    main(sys.argv[1:])
