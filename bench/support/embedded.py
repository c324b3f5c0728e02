"""Builds and runs the benchmarks' C++ programs.

The library is built first, unless CHORDWALK_LIBRARY is the path of a libchordwalk.a.
"""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import chordwalk as cw

ROOT = Path(__file__).parents[2]
_GIVEN = os.environ.get("CHORDWALK_LIBRARY") and Path(os.environ["CHORDWALK_LIBRARY"]).resolve()
_FOLDER = tempfile.TemporaryDirectory()


class Refused(Exception):
    """The library threw an Error, or its run did not converge."""


def installed(folder: Path) -> Path:
    build = folder / "build"
    for arguments in (
        ["-S", ROOT, "-B", build, "-DCMAKE_BUILD_TYPE=Release"],
        ["--build", build, "--parallel", "2"],
        ["--install", build, "--prefix", folder],
    ):
        subprocess.check_output(["cmake", *arguments])
    return folder


@functools.cache
def library() -> Path:
    return _GIVEN or next(installed(Path(_FOLDER.name)).glob("lib*/libchordwalk.a"))


@functools.cache
def compiled(source: Path = ROOT / "bench" / "embedding.cpp") -> Path:
    program = Path(_FOLDER.name, source.stem)
    options = ["-std=c++20", "-O2", "-pthread", "-I", ROOT / "cpp" / "include"]
    subprocess.run(["c++", *options, "-o", program, source, library()], check=True)
    return program


def run(program: Path, *arguments: object) -> list[float]:
    """The numbers that embedding.cpp prints."""
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode == 2:
        raise Refused(done.stdout.strip())
    assert done.returncode == 0, done.stderr
    return [float(word) for word in done.stdout.split()]


def _written(space: cw.Polytope, *more: np.ndarray) -> Path:
    bounds = np.column_stack([space.lower, space.upper])
    rows = np.column_stack([space.row_lower, space.row_upper, space.matrix.toarray()])
    path = Path(_FOLDER.name, "polytope")
    np.concatenate([[len(bounds), len(rows)], bounds, rows, *more], axis=None).tofile(path)
    return path


def draws(program: Path, space: cw.Polytope, length: int, seed: int) -> tuple[np.ndarray, float]:
    """Draws by C++ alone, as (chains, draws, variables), and the CPU seconds that they took."""
    path = _written(space)
    (seconds,) = run(program, "draws", path, seed, length)
    return np.fromfile(f"{path}.draws").reshape(-1, length, len(space.names)), seconds


def mean(
    program: Path,
    space: cw.Polytope,
    weights: np.ndarray,
    centre: np.ndarray,
    half_width: float,
    seed: int,
) -> list[float]:
    """The mean of t + t^2 by C++ alone, and its half-width, for t = weights @ (x - centre)."""
    return run(program, "mean", _written(space, weights, centre), seed, half_width)


def first_weight(
    program: Path,
    space: cw.Polytope,
    weights: np.ndarray,
    centers: np.ndarray,
    roots: np.ndarray,
    half_width: float,
    seed: int,
) -> list[float]:
    """The weight of a normal mixture's first term by C++ alone, and its half-width."""
    levels = np.log(weights) - np.linalg.slogdet(roots)[1]
    path = _written(space, np.array([len(weights)]), levels, centers, np.linalg.inv(roots))
    return run(program, "mixture", path, seed, half_width)
