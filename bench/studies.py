"""Studies: the driver-assistance example, parallel speed-up, overhead a run, coverage, and kills.

Give the names of parts to run only those: python bench/studies.py workers coverage
"""

import functools
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table, timed

import chordwalk as cw
from chordwalk.executors import open_executor
from chordwalk.studies import chance, means
from chordwalk.studies.description import FailureKeys, StopKeys

DRIVER = Path(__file__).parents[1] / "examples" / "driver_assistance" / "study.toml"
COMMAND = [sys.executable, "-m", "chordwalk", "study"]
SQUARE = {"inputs": {"x": (0, 1), "z": (0, 1)}, "seed": 1}


def driver(folder):
    command = [*COMMAND, DRIVER, "-o", folder / "results"]
    seconds = timed(lambda: subprocess.run(command, check=True, capture_output=True)).wall
    study = cw.study(DRIVER, folder / "results")
    laws = cw.read(DRIVER).marginals
    variances = pd.Series(
        {name: np.cov(law.states, aweights=law.weights, bias=True) for name, law in laws.items()}
    ).astype(float)
    table = study.importance["severity"].table.assign(exact=variances / variances.sum())
    table = table.sort_values("exact", ascending=False)
    print_table(
        f"Driver assistance: {seconds:.1f} s for the command, which keeps {', '.join(study.keep)}",
        ["input", "exact share", "CoI", "CoP(x_i)"],
        list(table[["exact", "coi", "cop"]].itertuples()),
    )
    sums = functools.reduce(np.convolve, (law.weights for law in laws.values()))
    exact = sums[int(study.failure.search.threshold) - len(laws) :].sum()
    print(f"\n{study.failure.sentence()} Exactly {exact:.3g}; {study.total_runs:,} runs in all.")


def workers(folder, kinds=("workers=16",), runs=3200):
    """One worker would take minutes, so it is timed on fewer runs and scaled."""

    def seconds(name, count, **options):
        simulator = {"command": ["sh", "-c", 'sleep 0.05; echo "$1"', "sh", "{x}"]}
        keys = SQUARE | {"simulator": simulator, "stop": {"runs": count}}
        return timed(lambda: cw.study(keys, folder / name, **options)).wall

    seconds("imports", 16, workers=16)
    few, more = seconds("few", 10), seconds("more", 70)
    alone = more + (more - few) / 60 * (runs - 70)
    rows = [["one worker, scaled from 10 and 70 runs", 0.0, alone, 1.0]]
    for kind in kinds:
        with ExitStack() as stack:
            options, began = {"workers": 16}, time.perf_counter()
            if kind == "process pool":
                options = {"executor": stack.enter_context(open_executor(16))}
                ready = set()
                while len(ready) < 16:
                    ready.update(options["executor"].map(process_id, range(16)))
            elif kind == "Dask":
                from distributed import LocalCluster

                place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
                cluster = stack.enter_context(
                    LocalCluster(n_workers=2, threads_per_worker=8, **place)
                )
                client = stack.enter_context(open_executor(scheduler=cluster.scheduler_address))
                options = {"executor": client}
            start_up = time.perf_counter() - began
            taken = seconds(kind, runs, **options)
        rows.append([kind, round(start_up, 1), taken, alone / taken])
    header = ["where", "seconds to start the executor", "seconds for the study", "speed-up"]
    print_table(f"{runs:,} runs of 50 ms, 16 at a time", header, rows)


def process_id(_):
    time.sleep(0.1)
    return os.getpid()


def pool(folder):
    workers(folder, ["process pool"])


def dask(folder):
    workers(folder, ["Dask"])


def overhead(folder):
    rows = []
    for name, simulator, runs in [
        ("vectorized function", {"function": lambda s: s["x"], "vectorized": True}, 100_000),
        ("function", lambda s: s["x"], 10_000),
        ("command (echo)", {"command": ["echo", "{x}"]}, 1000),
    ]:
        keys = SQUARE | {"simulator": simulator, "importance": {"outputs": []}}
        walls = [
            timed(functools.partial(cw.study, keys | {"stop": {"runs": n}}, folder / f"{name}{n}"))
            for n in (10, 20, runs + 20)
        ]
        rows.append([name, runs, 1e6 * (walls[2].wall - walls[1].wall) / runs])
    print_table("The study's own time a run", ["simulator", "runs", "microseconds"], rows)


def coverage(_, repeats=1000):
    """The study's rounds and rule, on outputs drawn directly."""
    rng, rows = np.random.default_rng(1), []
    cases = [
        ("normal", rng.normal, 0, 1),
        ("exponential", rng.exponential, 1, 1),
        ("lognormal", rng.lognormal, np.exp(0.5), np.sqrt(np.e**2 - np.e)),
        ("1 in 20 is 1, else 0", lambda size: 1.0 * (rng.random(size) < 0.05), 0.05, 0.218),
    ]
    for name, draw, mean, sd in cases:
        for share in (0.2, 0.1):
            keys, covered, totals = StopKeys(half_width=share * sd), 0, []
            for _ in range(repeats):
                values, total = draw(size=(0, 1)), means.first_total(keys)
                while len(values) < total:
                    values = np.concatenate([values, draw(size=(total - len(values), 1))])
                    found = means.assess(values, np.arange(total) % 8, ["y"], keys)
                    total = min(found.next_total(total), 10_000) if found.pending else total
                covered += abs(found.table["mean"]["y"] - mean) < found.table["half_width"]["y"]
                totals.append(total)
            ideal = round((1.96 / share) ** 2)
            rows.append([name, share, f"{covered / repeats:.1%}", int(np.median(totals)), ideal])
    header = ["output", "half-width / sd", "covered", "median runs", "runs if sd were known"]
    print_table(f"95% intervals at the stop, in {repeats:,} repeats", header, rows)


def pooling(_, repeats=100):
    """A search for P(x + z >= 1.99), whose budget is raised twice."""
    keys, covered = FailureKeys(above=1.99), 0
    count = chance.counted(np.zeros(100), "y", keys)
    searches = [(budget, keys.relative_half_width) for budget in (2000, 5000, 10_000)]
    for seed in range(repeats):
        found = chance.searched(
            count, lambda rows: rows.to_numpy().sum(axis=1), SQUARE["inputs"], keys, searches, seed
        )
        covered += found.low <= 5e-5 <= found.high
    print_table("Three pooled searches", ["repeats", "covered"], [[repeats, covered]])


def kills(folder):
    """SIGKILL at random moments of the whole command, until one go reaches the end."""
    script = 'echo $CHORDWALK_RUN >> started; sleep 0.01; echo "$1"'
    (folder / "study.toml").write_text(
        'seed = 1\ninputs = { x = [0, 1], z = [0, 1] }\nconstraints = ["x + z <= 1"]\n'
        f"simulator.command = ['sh', '-c', '{script}', 'sh', '{{x}}']\nstop.half_width = 0.012"
    )
    command = [*COMMAND, folder / "study.toml", "--workers", "2", "-o"]
    subprocess.run([*command, folder / "unbroken"], check=True, capture_output=True)
    rng, done, killed, repeated = random.Random(1), set(), 0, 0
    while True:
        (folder / "started").write_text("")
        with subprocess.Popen([*command, folder / "broken"], stdout=subprocess.DEVNULL) as process:
            time.sleep(rng.uniform(0.5, 2 + 0.1 * killed))
            process.kill()
        time.sleep(0.2)
        repeated += len(done & set(map(int, (folder / "started").read_text().split())))
        if process.returncode == 0:
            break
        killed += 1
        if (folder / "started").read_text():
            copy = shutil.copytree(folder / "broken", folder / f"copy{killed}")
            with closing(sqlite3.connect(copy / "journal.sqlite")) as journal:
                done = {run for (run,) in journal.execute("SELECT run FROM runs")}
    same = all(
        (folder / "broken" / name).read_bytes() == (folder / "unbroken" / name).read_bytes()
        for name in ("runs.csv", "summary.json", "report.html")
    )
    header = ["runs", "kills", "journalled runs repeated", "same table, summary and page"]
    print_table("SIGKILL at random moments", header, [[len(done), killed, repeated, same]])


def main():
    parts = [driver, workers, pool, dask, overhead, coverage, pooling, kills]
    for part in parts:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))


if __name__ == "__main__":
    main()
