"""One point of a polytope, and exactly which limits it touches."""

from collections.abc import Callable
from dataclasses import dataclass

import highspy
import numpy as np
from scipy.sparse.linalg import splu

from chordwalk.arrays import Floats, Mask
from chordwalk.errors import EmptyRegion, listing
from chordwalk.spaces.preparation.system import IllConditioned, System, solve

# A quantity is known to this fraction of the terms that it was computed from.
_ROUNDING = 2.0**-44
# Files give numbers to about ten digits, so constraints may conflict by this many roundings.
_FORGIVEN = 2.0**13
# Less room than this is none, since its inverse square would overflow.
_NOTHING = 1e-100
_MAX_ROUNDS = 40


@dataclass(frozen=True)
class Vertex:
    """The quantities at a point, and the room below and above each: 0 exactly at a limit."""

    values: Floats
    below: Floats
    above: Floats


def find_vertex(
    system: System, lower: Floats, upper: Floats, describe: Callable[[int, bool], str]
) -> Vertex:
    """Start at the origin, and repair the worst violation in units of its own size, repeatedly.

    A solver's tolerance is absolute, so one solve would blur everything far smaller than that.
    """
    for at in np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf))[:1]:
        raise _empty([describe(at, False), describe(at, True)])
    values, noise = np.zeros(len(lower)), np.zeros(len(lower))
    watched = np.zeros((2, len(lower)), dtype=bool)
    for _ in range(_MAX_ROUNDS):
        room = np.array([values - lower, upper - values])
        room[abs(room) <= np.maximum(noise, _NOTHING)] = 0
        worst = -room.min()
        if worst <= 0:
            break
        # Distant limits are left out until they matter. The solver would gladly go and sit on
        # them, and large values would drown the small ones.
        watched = (room <= 100 * worst) | (watched & (room <= 1e6 * worst))
        reach = np.where(watched, room / worst, np.inf)
        program = solve(system.matrix, -reach[0], reach[1])
        if program.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
            if (room >= -_FORGIVEN * noise).all():
                room[abs(room) <= _FORGIVEN * noise] = 0
                break
            raise _empty(
                [describe(at, bool(side)) for side, at in _conflict(system, program, reach)]
            )
        values, noise = _basic_solution(system, program, values, lower, upper, watched)
    else:
        raise IllConditioned("no point could be found that meets them all")
    values = np.where(room[0] == 0, lower, np.where(room[1] == 0, upper, values))
    return Vertex(values, *room)


def _basic_solution(
    system: System,
    program: highspy.Highs,
    values: Floats,
    lower: Floats,
    upper: Floats,
    watched: Mask,
) -> tuple[Floats, Floats]:
    """The solver's vertex, recomputed from the exact limits, and the noise in each quantity."""
    basis = program.getBasis()
    status = np.array([s.value for s in (*basis.col_status, *basis.row_status)])
    kinds = highspy.HighsBasisStatus
    values = np.where((status == kinds.kLower.value) & watched[0], lower, values)
    values = np.where((status == kinds.kUpper.value) & watched[1], upper, values)
    noise = np.zeros(len(values))
    if len(basic := np.flatnonzero(status == kinds.kBasic.value)):
        equations = system.equations()
        factors = splu(equations[:, basic])
        for _ in range(3):
            values[basic] -= factors.solve(equations @ values)
        # See how far the solution moves when each equation is off by its own rounding error.
        terms = abs(equations) @ abs(values)
        probes = np.random.default_rng(0).standard_normal((len(terms), 4)) * terms[:, None]
        moved = abs(factors.solve(probes)).max(axis=1)
        noise[basic] = _ROUNDING * (moved + _ROUNDING * terms.max())
    return np.where(abs(values) <= noise, 0, values), noise


def _conflict(system: System, program: highspy.Highs, reach: Floats) -> list[tuple[int, int]]:
    """The (side, quantity) of the limits in the solver's proof that no point exists."""
    ray = np.asarray(program.getDualRay()[2])  # type: ignore[attr-defined]
    weights = np.append(system.matrix.T @ ray, -ray)
    used = np.flatnonzero(abs(weights) > 1e-9 * abs(weights).max())
    # weights . w is 0 at every point, yet on one side the limits keep it from 0.
    sides = (weights[used] > 0).astype(int)
    if abs(weights[used]) @ reach[sides, used] >= 0:
        sides = 1 - sides
    return list(zip(sides, used, strict=True))


def _empty(limits: list[str]) -> EmptyRegion:
    return EmptyRegion(
        f"The region is empty: no point meets all of {listing(dict.fromkeys(limits), 20)}. "
        "Relax or remove one of them."
    )
