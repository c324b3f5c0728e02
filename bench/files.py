"""Writing and reading files of draws, against pandas and ArviZ.

Usage: python bench/files.py [write] [read]. With no argument, both run.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table, timed

import chordwalk as cw
from chordwalk.formats.output import write_table

# Chains, draws and variables. The first is a run of the metabolic model iJO1366.
SHAPES = [(8, 500, 2583), (4, 100_000, 10), (4, 1000, 20)]
HEADER = ["Draws", "Peer", "Peer, CPU s", "chordwalk, CPU s", "Ratio"]


def draws_frame(shape: tuple[int, int, int]) -> pd.DataFrame:
    chains, draws, variables = shape
    keys = pd.MultiIndex.from_product([range(chains), range(draws)], names=["chain", "draw"])
    values = np.random.default_rng(0).normal(size=(len(keys), variables))
    return pd.DataFrame(values, keys).add_prefix("v")


def compared(shape: tuple[int, ...], peer: str, theirs, ours) -> list[object]:
    repeats = 3 if np.prod(shape) < 3e6 else 1
    slow, fast = timed(theirs, repeats).cpu, timed(ours, repeats).cpu
    return [" x ".join(f"{size:,}" for size in shape), peer, slow, fast, slow / fast]


def write(folder: Path) -> None:
    rows = []
    for shape in SHAPES:
        frame = draws_frame(shape)
        theirs = partial(frame.to_csv, folder / "theirs.csv")
        ours = partial(write_table, frame, folder / "ours.csv")
        rows.append(compared(shape, "pandas to_csv", theirs, ours))
    print_table("Writing CSV", HEADER, rows)


def read(folder: Path) -> None:
    rows = []
    for shape in SHAPES:
        frame, path = draws_frame(shape), folder / "draws.csv"
        write_table(frame, path)
        assert np.array_equal(cw.read_draws(path).draws, frame.to_numpy().reshape(shape))
        for peer, precision in [("pandas, exact", "round_trip"), ("pandas, default", None)]:
            theirs = partial(pd.read_csv, path, float_precision=precision)
            rows.append(compared(shape, peer, theirs, partial(cw.read_draws, path)))
    rows += read_cmdstan(folder, (4, 1000, 500))
    print_table("Reading CSV", HEADER, rows)


def read_cmdstan(folder: Path, shape: tuple[int, int, int]) -> list[list[object]]:
    import arviz

    paths = []
    for chain, rows in draws_frame(shape).groupby("chain"):
        rows.columns = ["lp__", *(f"theta.{index}" for index in range(1, shape[2]))]
        paths.append(str(folder / f"output_{chain}.csv"))
        settings = "# stan_version_major = 2\n# num_samples = 1000\n# save_warmup = 0\n"
        Path(paths[-1]).write_text(settings + rows.to_csv(index=False, float_format="%.6g"))
    theirs, ours = partial(arviz.from_cmdstan, paths), partial(cw.read_draws, paths)
    judged = (lambda: arviz.summary(theirs())), (lambda: cw.diagnose(ours(), threads=1).table)
    return [
        compared(shape, "ArviZ from_cmdstan", theirs, ours),
        compared(shape, "the same, and then summary against diagnose", *judged),
    ]


def main() -> None:
    for part in sys.argv[1:] or ["write", "read"]:
        with tempfile.TemporaryDirectory() as folder:
            {"write": write, "read": read}[part](Path(folder))


if __name__ == "__main__":
    main()
