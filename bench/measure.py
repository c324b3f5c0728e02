"""Timing and tables, shared by all benchmarks."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits


@dataclass(frozen=True)
class Timed:
    result: Any
    cpu: float
    wall: float


def timed(job: Callable[[], Any], repeats: int = 1) -> Timed:
    """Run a job with BLAS on one thread. Of several runs, return the median by CPU time."""
    runs = []
    with threadpool_limits(1):
        for _ in range(repeats):
            result = None  # To free the last result is no part of the job.
            cpu, wall = time.process_time(), time.perf_counter()
            result = job()
            runs.append((time.process_time() - cpu, time.perf_counter() - wall))
    return Timed(result, *sorted(runs)[repeats // 2])


def cell(value: object) -> str:
    """A float to three figures, and anything else as it is."""
    if not isinstance(value, float):
        return str(value)
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is made."""
    print(f"\n### {title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)
