"""Uniform sampling beside hopsy. Name some rows to run only those: `polytopes.py cube`."""

import copy
import sys
from collections.abc import Callable

import numpy as np
import peer_hopsy
import shapes
from measure import print_table, timed

import chordwalk as cw

CASES: dict[str, Callable[[], cw.Polytope]] = {
    "e_coli_core": lambda: cw.read(shapes.model_file("textbook")),
    "cube 100": lambda: shapes.cube(100),
    "rotated simplex 100": lambda: shapes.rotated_simplex(100),
    "random 500 x 50": lambda: shapes.random_facets(500, 50),
    "Birkhoff 10": lambda: shapes.birkhoff(10),
    "cube 40": lambda: shapes.cube(40),
    "rotated simplex 60": lambda: shapes.rotated_simplex(60, seed=5),
    "random 300 x 30": lambda: shapes.random_facets(300, 30, seed=5),
    "Birkhoff 14": lambda: shapes.birkhoff(14),
    "iJO1366": lambda: cw.read(shapes.model_file("iJO1366")),
}


def compare(name: str, space: cw.Polytope) -> tuple[list[object], list[object]]:
    answer = timed(lambda: cw.sample(copy.copy(space), seed=1, threads=1), repeats=3)
    assert answer.result.stop_reason == "converged"
    assert peer_hopsy.smallest_ess(answer.result.draws) >= 1000
    preparation = timed(space.prepare)
    size = space.dimension
    large = size > 500
    draws = 2000 if large else 10_000
    ours = timed(lambda: cw.sample(space, draws=draws, seed=2, threads=1), 3 if large else 7)
    rate = peer_hopsy.smallest_ess(ours.result.draws) / ours.cpu

    rounding = timed(lambda: peer_hopsy.prepare(space))
    print(name, rate, answer.cpu, preparation.cpu, rounding.cpu, file=sys.stderr)
    peer = peer_hopsy.Peer(rounding.result, ours.result.draws[:, -1], ~ours.result.fixed)
    if large:
        trials = [
            ("coordinate", 25 * size),
            ("coordinate", 100 * size),
            (f"billiard {size**0.5:.0f}", 2),
        ]
    else:
        trials = [("coordinate", size * sweeps) for sweeps in (1, 2, 4, 8, 32)]
        trials += [(f"billiard {size**0.5 * step:.0f}", 2) for step in (0.5, 1, 2)]
        trials += [(f"billiard {size**0.5:.0f}", thinning) for thinning in (1, 4)]
    best = peer.best(trials, 40 if large else 3, draws)
    speeds = [rate, f"{best.walk} ({best.thinning})", best.rate]
    theirs = rounding.cpu + 1000 / best.rate
    return (
        [name, size, *speeds, rate / best.rate],
        [name, preparation.cpu, rounding.cpu, answer.cpu, theirs, theirs / answer.cpu],
    )


def main() -> None:
    wanted = [name for name in CASES if any(word in name for word in sys.argv[1:] or [""])]
    speeds, answers = zip(*(compare(name, CASES[name]()) for name in wanted), strict=True)
    print_table(
        "Effective samples per CPU second",
        ["Polytope", "Dimension", "chordwalk", "hopsy's walk (thinning)", "hopsy", "Ratio"],
        speeds,
    )
    print_table(
        "CPU seconds to prepare, and to 1,000 effective samples",
        ["Polytope", "Prepare", "PolyRound", "Answer", "hopsy's answer", "Ratio"],
        answers,
    )


if __name__ == "__main__":
    np.seterr(all="ignore")
    main()
