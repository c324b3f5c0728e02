"""Features that no peer offers, from the user's file to the answer, in Python and as a command.

    python bench/interfaces.py [WORD ...]

Words choose features by name. Set BENCH_SEED for other inputs.
"""

import contextlib
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jobs import inputs
from jobs.commands import command, new_folder
from jobs.timing import SEED, Work, by, measure
from measure import print_table
from threadpoolctl import threadpool_limits

import chordwalk as cw
from chordwalk.formats.output import write_draws

CAP_SECONDS = 120
ONE_THREAD = "--seed", SEED, "--threads", 1


class Task(NamedTuple):
    input: str
    python: Work
    command: Work | None = None


def sampled(space: object, *density: object, **options: object) -> cw.Run:
    return cw.sample(space, *density, seed=SEED, threads=1, **options)


def flux_model(reactions: int) -> str:
    return inputs.write_sbml(inputs.fluxes(reactions), "model.xml")


def near_optimum(reactions: int) -> Task:
    path = flux_model(reactions)

    def python() -> str:
        return str(sampled(cw.read(path).with_objective("x1").near_optimum(0.9)))

    edits = "--objective", "x1", "--near-optimum", 0.9
    return Task(
        f"{reactions:,} reactions", python, partial(command, "sample", path, *edits, *ONE_THREAD)
    )


def measurements(reactions: int) -> Task:
    path = flux_model(reactions)
    table = sampled(cw.read(path)).means().nlargest(5, "sd")
    table = pd.DataFrame({"value": table["mean"] + table["sd"], "sd": table["sd"] / 10})
    table.rename_axis("reaction").to_csv("measured.csv")
    density = cw.Gaussian(table["value"].to_dict(), (table["sd"] ** 2).tolist())
    shell = partial(command, "sample", path, "--measurements", "measured.csv", *ONE_THREAD)
    return Task(f"{reactions:,} reactions", lambda: str(sampled(cw.read(path), density)), shell)


def volume(reactions: int) -> Task:
    path = flux_model(reactions)
    return Task(
        f"{reactions:,} reactions",
        lambda: str(cw.volume(cw.read(path), seed=SEED, threads=1)),
        partial(command, "volume", path, *ONE_THREAD),
    )


def compare(shape: inputs.Shape) -> Task:
    run = inputs.normal_run(shape)
    for name, own in ("a.parquet", run), ("b.parquet", run.extend(200)):
        write_draws(own, name)
    return Task(
        by(*shape),
        lambda: str(cw.compare(cw.read_draws("a.parquet"), cw.read_draws("b.parquet"))),
        partial(command, "compare", "a.parquet", "b.parquet"),
    )


def sampled_file(text: str, description: str) -> Task:
    Path("space.toml").write_text(text)
    shell = partial(command, "sample", "space.toml", *ONE_THREAD)
    return Task(description, lambda: str(sampled(cw.read("space.toml"))), shell)


def from_data(size: tuple[int, int]) -> Task:
    rng, (rows, columns) = inputs.generator(), size
    frame = pd.DataFrame(np.exp(rng.normal(size=size) + rng.normal(size=(rows, 1)))).add_prefix("x")
    frame["x0"] = np.where(frame["x0"] > frame["x1"], "wet", "dry")
    frame.to_csv("recorded.csv", index=False, float_format="%.6g")
    return sampled_file('from_data = "recorded.csv"', by(rows, columns))


def constrained_text(count: int) -> str:
    """Groups of a speed, a gap and a road, each with two constraints and a correlation."""
    groups = range(count // 3)
    rules = [
        f"'gap{k} > speed{k}^2 / 16', \"road{k} == 'wet' implies speed{k} < 30\"" for k in groups
    ]
    lines = [f"constraints = [{', '.join(rules)}]", "[inputs]"]
    for k in groups:
        lines += [f"speed{k} = [10, 40]", f"road{k} = {{dry = 0.8, wet = 0.2}}"]
        lines += [f"gap{k} = {{distribution = 'lognormal', mu = 3.5, sigma = 0.4}}"]
    return "\n".join([*lines, "[correlation]", *(f"'speed{k}, gap{k}' = 0.6" for k in groups)])


def constraints(count: int) -> Task:
    return sampled_file(constrained_text(count), f"{count} inputs")


def design(size: tuple[int, int]) -> Task:
    runs, count = size
    Path("space.toml").write_text(constrained_text(count))
    return Task(by(*size), lambda: cw.design(cw.read("space.toml"), runs, seed=SEED))


def series(size: tuple[int, int]) -> Task:
    rows, steps = size
    table, times = inputs.runs_table(rows, 6), np.linspace(0, 1, steps)
    values = np.outer(table.pop("y"), times) + np.outer(table["x3"], np.cos(5 * times))
    outputs = pd.DataFrame(values, columns=[f"gap[{step}]" for step in range(steps)])
    table.join(outputs).to_csv("runs.csv", index=False)
    return Task(
        f"{rows:,} runs, {steps} steps",
        lambda: str(cw.importance(pd.read_csv("runs.csv"), "gap", seed=SEED)),
        partial(command, "importance", "runs.csv", "--response", "gap", "--seed", SEED),
    )


def study(keys: str, description: str) -> Task:
    Path("model.py").write_text(
        "def total(s):\n    return sum(v / (1 + k) for k, v in enumerate(s.values()))"
    )
    simulator = "" if "simulator" in keys else "simulator.function = 'model.py:total'"
    Path("study.toml").write_text(f"seed = {SEED}\n{simulator}\n{keys}")
    return Task(
        description,
        lambda: str(cw.study("study.toml", new_folder())),
        lambda: command("study", "study.toml", "-o", new_folder()),
    )


def entries(count: int, value: str) -> str:
    return "".join(f"inputs.x{k} = {value}\n" for k in range(count))


def matrix(count: int) -> Task:
    return study(f"failure.above = 7\n{entries(count, '[1, 2, 3, 4]')}", f"{4**count:,} cases")


def table_of_cases(rows: int) -> Task:
    inputs.runs_table(rows, 6).drop(columns="y").to_csv("plan.csv", index=False)
    return study("cases = 'plan.csv'\nfailure.above = 1.8", f"{rows:,} rows")


def active_learning(count: int) -> Task:
    threshold = 4.5 * np.linalg.norm(1 / np.arange(1, count + 1))
    keys = f"stop.max_runs = 600\nfailure.above = {threshold}\n"
    return study(
        keys + entries(count, "{distribution = 'normal', mean = 0, sd = 1}"), f"{count} inputs"
    )


def templates(runs: int) -> Task:
    Path("trace.csv").write_text(
        "time,gap\n" + "".join(f"{t},{{{{ x0 + x1 * {t} }}}}\n" for t in range(100))
    )
    keys = (
        "command = ['cp', 'trace.csv', 'out.csv'], templates = ['trace.csv'], results = 'out.csv'"
    )
    keys = f"simulator = {{{keys}, take = {{y = 'mean(gap)'}}}}\nstop.runs = {runs}\n"
    return study(keys + entries(2, "[0, 1]"), f"{runs:,} runs")


FEATURES: dict[str, tuple[Callable[..., Task], list[object]]] = {
    "Fluxes near the optimum": (near_optimum, [100, 2000]),
    "Measured fluxes": (measurements, [100, 1000]),
    "Volume": (volume, [100, 500]),
    "Compare": (compare, [(4, 1000, 20), (8, 1000, 2000)]),
    "Inputs fitted to data": (from_data, [(500, 4), (200_000, 20)]),
    "Constraints and correlations": (constraints, [3, 150]),
    "Design": (design, [(30, 3), (500, 30)]),
    "Importance of a series": (series, [(200, 10), (3000, 200)]),
    "Study of a matrix": (matrix, [3, 8]),
    "Study of a table": (table_of_cases, [100, 20_000]),
    "Study of a rare failure": (active_learning, [3, 30]),
    "Study with templates": (templates, [40, 1000]),
}


@contextlib.contextmanager
def fresh_task(name: str, size: object) -> Iterator[Task]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), threadpool_limits(1):
        yield FEATURES[name][0](size)


def rows(name: str) -> Iterator[list[object]]:
    sizes = FEATURES[name][1]
    with fresh_task(name, sizes[0]) as task:
        task.python()  # Imports what the feature needs, which only the command is charged for.
    for size in sizes:
        with fresh_task(name, size) as task:
            works = filter(None, [task.python, task.command])
            costs = [measure(work, lambda _: True, CAP_SECONDS) for work in works]
            seconds = [cost.seconds if cost else f"> {CAP_SECONDS}" for cost in costs]
            yield [name, task.input, *[*seconds, ""][:2]]


def main() -> None:
    words = [word.lower() for word in sys.argv[1:]] or [""]
    chosen = [name for name in FEATURES if any(word in name.lower() for word in words)]
    print_table(
        "CPU seconds, from the file to the answer",
        ["Feature", "Input", "Python", "Command"],
        itertools.chain.from_iterable(map(rows, chosen)),
    )


if __name__ == "__main__":
    main()
