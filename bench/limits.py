"""How each size limit is refused: a request just past it and one far past it, in a process that
may take 1 GB more than it has. Name some words to run only the limits that hold them."""

import contextlib
import gzip
import itertools
import math
import os
import resource
import signal
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from jobs import inputs
from jobs.timing import Work, in_child, megabytes
from measure import print_table
from pyarrow import parquet

import chordwalk as cw
from chordwalk.formats.spaces.flux_tables import read_measurements
from chordwalk.studies.result_files import read_results

HEADROOM = 10**9
PROMPT_SECONDS, PATIENCE_SECONDS = 1, 3
MB = 10**6


def names(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def ranges(count: int) -> dict[str, tuple[int, int]]:
    return dict.fromkeys(names(count), (0, 1))


def normals(*shape: int) -> np.ndarray:
    return inputs.generator().standard_normal(shape)


def first(rows: pd.DataFrame) -> pd.Series:
    return rows["x0"]


def sampling(make: Callable[..., Any], *arguments: Any, **options: Any) -> Work:
    return lambda: cw.sample(make(*arguments, **options))


def triangle(**options: Any) -> Work:
    return partial(cw.sample, cw.Polytope([[1, 1]], [1], lower=0), **options)


def box(size: int) -> Work:
    return sampling(cw.Polytope, lower=np.zeros(size), upper=1)


def reading(path: str, text: str) -> Work:
    Path(path).write_text(text)
    return partial(cw.read, path)


def program(size: int) -> Work:
    rows = "".join(f" x{index} + x{index + 1} <= 1\n" for index in range(size - 1))
    return reading("model.lp", f"Minimize\n x0\nSubject To\n{rows}End\n")


def columns(size: int) -> Work:
    lines = "".join(f"    x{index} total 1\n" for index in range(size))
    return reading("model.mps", f"NAME\nROWS\n N cost\n L total\nCOLUMNS\n{lines}RHS\nENDATA\n")


def forbidden(variables: int, states: int) -> Work:
    space = dict.fromkeys(names(variables), range(states))
    return sampling(cw.Discrete, space, forbidden=[dict.fromkeys(space, 0)])


def wide_network(variables: int) -> Work:
    child, *parents = names(variables)
    text = "".join(f"variable {x} {{ type discrete [2] {{a, b}}; }}\n" for x in names(variables))
    text += "".join(f"probability ({x}) {{ table 0.5, 0.5; }}\n" for x in parents)
    text += f"probability ({child} | {', '.join(parents)}) {{ default 0.5, 0.5; }}\n"
    return reading("model.bif", f"network wide {{ }}\n{text}")


def labelled(states: int) -> pd.DataFrame:
    return pd.DataFrame({"label": np.tile(names(states), 4), "y": normals(4 * states)})


def plotting(kind: str, count: int) -> Work:
    return partial(cw.diagnose(normals(2, 20, count)).plot, kind, names(count))


def polynomial(degree: int, variables: int = 110) -> Work:
    points = normals(7000, variables)
    return partial(cw.importance, points, points[:, 0], degree=degree, search=False)


def cubic(terms: int) -> Work:
    return polynomial(3, next(n for n in range(200) if math.comb(n + 3, 3) >= terms))


def variation(body: str) -> Work:
    return reading(
        "variation.xosc",
        '<OpenSCENARIO><FileHeader revMajor="1" revMinor="2"/><ParameterValueDistribution>'
        f'<ScenarioFile filepath="a.xosc"/>{body}</ParameterValueDistribution></OpenSCENARIO>',
    )


def steps(count: int) -> Work:
    return variation(
        '<Deterministic><DeterministicSingleParameterDistribution parameterName="x">'
        f'<DistributionRange stepWidth="1"><Range lowerLimit="1" upperLimit="{count}"/>'
        "</DistributionRange></DeterministicSingleParameterDistribution></Deterministic>"
    )


def value_sets(count: int) -> Work:
    cw.write_scenarios(pd.DataFrame(normals(count, 2), columns=names(2)), "sets.xosc")
    return partial(cw.read, "sets.xosc")


def study(runs: int = 100, **options: Any) -> Work:
    keys = {"inputs": ranges(2), "simulator": first, "stop": {"runs": runs}}
    return partial(cw.study, keys, "results", **options)


def constrained(text: str) -> Work:
    return sampling(cw.Inputs, ranges(2), [text])


def correlated(count: int) -> Work:
    pairs = dict.fromkeys(itertools.pairwise(names(count)), 0.3)
    return sampling(cw.Inputs, ranges(count), correlation=pairs)


def criteria(count: int) -> Work:
    return partial(cw.rare_event, first, ranges(2), above=dict.fromkeys(names(count), 1))


def cases(rows: int) -> Work:
    table = pd.DataFrame({"x0": np.arange(rows, dtype=float)})
    return partial(cw.study, {"cases": table, "simulator": first}, "results")


def with_template(path: str) -> Any:
    simulator = {"command": ["true"], "templates": [path]}
    return cw.study({"inputs": ranges(2), "simulator": simulator}, "results")


def long_file(read: Callable[[str], Any], path: str, size: int) -> Work:
    """A sparse file: past its first lines it takes no space on the disk."""
    Path(path).write_text("a,b\n1,2\n")
    os.truncate(path, size * MB)
    return partial(read, path)


def packed_file(read: Callable[[str], Any], path: str, size: int) -> Work:
    Path(path).write_bytes(gzip.compress(b"1,2\n" * (MB // 4)) * size)
    return partial(read, path)


def packed_columns(size: int) -> Work:
    block = pa.table({"x": np.zeros(10 * MB // 8)})
    with parquet.ParquetWriter("draws.parquet", block.schema) as file:
        for _ in range(size // 10):
            file.write_table(block)
    return partial(cw.read_draws, "draws.parquet")


def far_cell(rows: int) -> Work:
    """A small workbook whose two cells span a large sheet."""
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"], book.active[f"ALL{rows}"] = "x", 1
    book.save("draws.xlsx")
    return partial(cw.read_draws, "draws.xlsx")


def swollen_run(size: int) -> Work:
    """A saved run whose arrays claim to be far longer than they are."""
    triangle(draws=10)().save("real.npz")
    with zipfile.ZipFile("real.npz") as real, zipfile.ZipFile("run.npz", "w") as swollen:
        for name in real.namelist():
            with swollen.open(name, "w") as member:
                if name.endswith(".npy"):
                    header = {"descr": "<f8", "fortran_order": False, "shape": (size * MB // 8,)}
                    np.lib.format.write_array_header_1_0(member, header)
                else:
                    member.write(real.read(name))
    return partial(cw.load, "run.npz")


# Each entry is what is limited, a size just past the limit and one far past it, and a function that
# builds the request of a given size.
LIMITS: list[tuple[str, tuple[int, int], Callable[[int], Work]]] = [
    ("Polytope: variables", (250_001, 10**7), box),
    (
        "Polytope: variables in text",
        (250_001, 10**6),
        lambda n: partial(cw.Polytope.parse, [" + ".join(names(n)) + " <= 1"]),
    ),
    ("Polytope: variables in an LP file", (250_001, 10**6), program),
    ("Polytope: variables in an MPS file", (250_001, 10**6), columns),
    (
        "Polytope: rows",
        (10**6 + 1, 2 * 10**7),
        lambda n: sampling(cw.Polytope, np.ones((n, 2)), np.ones(n), lower=0),
    ),
    (
        "Polytope: nested brackets",
        (101, 10**6),
        lambda n: partial(cw.Polytope.parse, ["(" * n + "x" + ")" * n + " <= 1"]),
    ),
    ("Ellipsoid: dimensions", (10_001, 10**6), lambda n: sampling(cw.Ellipsoid, np.zeros(n), 1)),
    (
        "Region: dimensions",
        (10_001, 10**6),
        lambda n: sampling(cw.Region, np.any, np.zeros(n), np.ones(n)),
    ),
    (
        "Gaussian: dimensions",
        (10_001, 10**6),
        lambda n: lambda: cw.sample(cw.Polytope(lower=np.zeros(n)), cw.Gaussian(np.zeros(n), 1)),
    ),
    ("Discrete: states", (2**20 + 1, 10**9), lambda n: sampling(cw.Discrete, {"x": range(n)})),
    ("Inputs: states", (2**20 + 1, 10**9), lambda n: sampling(cw.Inputs, {"x": range(n)})),
    ("Inputs: inputs", (100_001, 10**6), lambda n: sampling(cw.Inputs, ranges(n))),
    ("Inputs: correlated", (1001, 50_000), correlated),
    (
        "Inputs: characters of a constraint",
        (100_008, 10**7),
        lambda n: constrained("x0 * x1 + " * (n // 10) + "x1 < 1"),
    ),
    (
        "Inputs: nested functions",
        (33, 10_000),
        lambda n: constrained("sin(" * n + "x0" + ")" * n + " < 0.1"),
    ),
    (
        "Inputs: cases",
        (1449**2, 10**12),
        lambda n: cw.Inputs(dict.fromkeys("ab", range(round(n**0.5)))).cases,
    ),
    (
        "Inputs: columns of data",
        (101, 50_000),
        lambda n: partial(cw.Inputs.from_data, pd.DataFrame(normals(20, n), columns=names(n))),
    ),
    (
        "Inputs: values of data",
        (2**25 + 2, 10**8),
        lambda n: partial(
            cw.Inputs.from_data, pd.DataFrame(np.zeros((n // 2, 2)), columns=names(2))
        ),
    ),
    ("design: runs", (10_001, 10**12), lambda n: partial(cw.design, ranges(2), n)),
    ("design: inputs of 1,000 runs", (1001, 10**5), lambda n: partial(cw.design, ranges(n), 1000)),
    (
        "volume: one over half_width",
        (10_001, 10**12),
        lambda n: partial(cw.volume, cw.Polytope([[1, 1]], [1], lower=0), half_width=1 / n),
    ),
    ("Discrete: entries of a table", (4097**2, 10**10), lambda n: forbidden(2, round(n**0.5))),
    ("Discrete: variables of a table", (33, 10_000), lambda n: forbidden(n, 1)),
    ("BIF: variables of a table of two states each", (25, 1000), wide_network),
    ("sample: chains", (2**16 + 1, 10**12), lambda n: triangle(chains=n)),
    ("sample: thin", (10**12 + 1, 10**24), lambda n: triangle(thin=n)),
    ("sample: draws", (10**7, 10**15), lambda n: triangle(draws=n)),
    ("sample: ess", (10**8, 10**15), lambda n: triangle(ess=n)),
    (
        "sample: variables, with mpsrf",
        (6001, 50_000),
        lambda n: partial(cw.sample, ranges(n), mpsrf=1.1),
    ),
    ("extend: draws", (10**7, 10**15), lambda n: partial(triangle()().extend, n)),
    ("mpsrf: variables", (6001, 200_000), lambda n: partial(cw.mpsrf, normals(2, 40, n))),
    ("BatchMeans: variables", (10**7, 10**12), lambda n: lambda: cw.BatchMeans(n).add(np.zeros(n))),
    ("diagnose: labels", (1001, 200_000), lambda n: partial(cw.diagnose, labelled(n))),
    ("plot: variables", (49, 5000), partial(plotting, "trace")),
    ("plot: variables in pairs", (11, 5000), partial(plotting, "pairs")),
    (
        "importance: inputs",
        (5001, 500_000),
        lambda n: partial(cw.importance, normals(30, n), normals(30)),
    ),
    ("importance: states", (501, 200_000), lambda n: partial(cw.importance, labelled(n), "y")),
    ("importance: degree", (31, 10**9), polynomial),
    ("importance: terms of a cubic", (6545, 234_136), cubic),
    ("sobol: inputs", (5001, 500_000), lambda n: partial(cw.sobol, first, ranges(n))),
    (
        "sobol: states",
        (501, 10**6),
        lambda n: partial(cw.sobol, first, {"x0": range(n), "x1": (0, 1)}),
    ),
    (
        "sobol: runs",
        (3 * 10**8, 10**15),
        lambda n: partial(cw.sobol, first, ranges(3), runs=n, method="pick-freeze"),
    ),
    (
        "SobolDesign: runs",
        (10**8, 10**15),
        lambda n: lambda: cw.SobolDesign(ranges(3), runs=n).to_frame(),
    ),
    (
        "rare_event: inputs",
        (5001, 500_000),
        lambda n: partial(cw.rare_event, first, ranges(n), above=0.999),
    ),
    ("rare_event: criteria", (21, 10**6), criteria),
    ("OpenSCENARIO: values", (10**6 + 1, 10**15), steps),
    ("OpenSCENARIO: value sets", (4097, 100_000), value_sets),
    ("study: runs", (10**7 + 1, 10**15), study),
    ("study: workers", (257, 10**6), lambda n: study(workers=n)),
    ("study: rows of cases", (10**6 + 1, 10**7), cases),
    ("File: MB of a template", (11, 10**6), partial(long_file, with_template, "car.xml")),
    (
        "File: MB of results",
        (501, 10**6),
        partial(long_file, lambda path: read_results([Path(path)], {}), "out.csv"),
    ),
    (
        "File: MB of measurements",
        (21, 10**6),
        partial(long_file, lambda path: read_measurements(Path(path), ["a"]), "flux.csv"),
    ),
    ("File: MB of CSV", (400, 10**6), partial(long_file, cw.read_draws, "draws.csv")),
    ("File: MB of SBML", (501, 10**6), partial(long_file, cw.read, "model.xml")),
    (
        "File: MB of CSV, unpacked",
        (400, 20_000),
        partial(packed_file, cw.read_draws, "draws.csv.gz"),
    ),
    ("File: MB of LP, unpacked", (501, 20_000), partial(packed_file, cw.read, "model.lp.gz")),
    ("File: MB of Parquet, unpacked", (1100, 3000), packed_columns),
    ("File: rows of a sheet of 1,000 columns", (50_000, 10**6), far_cell),
    ("File: MB of a saved run", (1100, 10**6), swollen_run),
    (
        "File: nesting in TOML",
        (101, 10**6),
        lambda n: reading("study.toml", "inputs.x = " + "[" * n + "]" * n),
    ),
    ("File: nesting in JSON", (101, 10**6), lambda n: reading("model.json", "[" * n + "]" * n)),
    (
        "File: nesting in SBML",
        (101, 10**6),
        lambda n: reading("model.xml", f"<sbml><model>{'<a>' * n}{'</a>' * n}</model></sbml>"),
    ),
    (
        "File: nesting in OpenSCENARIO",
        (101, 10**6),
        lambda n: variation("<Stochastic>" * n + "</Stochastic>" * n),
    ),
]


def attempt(request: Callable[[int], Work], size: int) -> tuple[float, str, str]:
    """The seconds that the call alone takes, its outcome, and the message."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):

        def capped() -> tuple[float, str, str]:
            call = request(size)
            cap = int(megabytes("VmSize") * MB) + HEADROOM
            resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.alarm(PATIENCE_SECONDS)
            began = time.perf_counter()
            try:
                call()
                outcome, message = "accepted", ""
            except Exception as error:
                outcome, message = type(error).__name__, error
            return time.perf_counter() - began, outcome, str(message)[:200]

        found, code = in_child(capped)
    stopped = "still running" if code == -signal.SIGALRM else f"died with status {code}"
    return found or (math.inf, stopped, "")


def main() -> None:
    for name in cw.__all__:
        getattr(cw, name)  # Imports its module now, so that no refusal is timed while it imports.
    refusals = {kind.__name__ for kind in (cw.ChordwalkError, *cw.ChordwalkError.__subclasses__())}
    times, failures = {}, []
    for what, sizes, request in LIMITS:
        for size in sizes if any(word in what for word in sys.argv[1:] or [""]) else ():
            label = f"{what}, {size:,}"
            times[label], outcome, message = attempt(request, size)
            print(f"{label}: {outcome} in {times[label]:.3f} s. {message}", file=sys.stderr)
            if outcome not in refusals or times[label] > PROMPT_SECONDS:
                failures.append(label)
    slowest = max(times, key=times.__getitem__)
    header = ["Requests", "Refused within a second", "The slowest", "Its seconds"]
    row = [len(times), len(times) - len(failures), slowest, times[slowest]]
    print_table("Refusals past a limit", header, [row])
    if failures:
        sys.exit(f"Not refused within a second: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
