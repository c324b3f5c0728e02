"""`remove_loops`: CycleFreeFlux (Desouki et al. 2015), with one linear program for each draw."""

import functools
import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from chordwalk._util.arrays import Floats, as_floats
from chordwalk.diagnostics.drawset import DrawSet
from chordwalk.errors import InvalidInput, entry_point, listing
from chordwalk.sampling.progress import Progress
from chordwalk.sampling.run import Run, overruled_in, with_measurements_checked
from chordwalk.spaces.cycles import Stoichiometry
from chordwalk.spaces.frames import draw_index
from chordwalk.spaces.polytope import Polytope
from chordwalk.spaces.preparation.simplex import Solution, solve, solve_again
from chordwalk.spaces.preparation.system import System

# Reactions' weights differ by up to this much, to break ties.
_TIE_BREAK = 1e-5
# A flux that is left below this share of the draw's largest is rounding error.
_ROUNDING = 1e-13
# A draw may pass a bound by this share of its largest flux, as one that was rounded in a file does.
_OUTSIDE = 1e-4


@entry_point
def remove_loops(draws: Any, space: Polytope) -> pd.DataFrame:
    """Take the flux that only goes round loops out of each draw. The result is not uniform.

    This is CycleFreeFlux (Desouki et al. 2015). Each draw moves to the point of least total flux
    that has the same exchanges and objective, meets all constraints, and in which no flux has grown
    or changed its sign. A loop stays only as far as a constraint or the objective needs it.

    Many draws move to the same faces of the region, so the result is not a uniform sample, either
    of the region or of its loopless part. Only the reactions of `find_loops` change.

    Args:
        draws: A run, what `read_draws` returns, or a frame with a column for each variable.
        space: The flux model that they were drawn from.

    Returns:
        A new frame, with the rows and columns of the given one, or of `run.to_frame()`.

    Raises:
        InvalidInput: `space` is no flux model, a variable has no column, or a draw is not finite or
            lies outside the bounds.

    Examples:
        >>> import chordwalk as cw
        >>> balances = ["uptake + back = forth", "forth = back + growth"]
        >>> space = cw.Polytope.parse(balances, lower=0, upper=1000).with_bounds({"uptake": 10})
        >>> cw.remove_loops(cw.sample(space, seed=1), space).mean().round(6).to_dict()
        {'uptake': 10.0, 'back': 0.0, 'forth': 10.0, 'growth': 10.0}
    """
    program = _CycleFreeFlux(space)
    frame = _as_frame(draws)
    if missing := [name for name in space.names if name not in frame.columns]:
        raise InvalidInput(f"The draws have no column for {listing(missing)}.")
    if repeated := set(frame.columns[frame.columns.duplicated()]).intersection(space.names):
        raise InvalidInput(f"The draws have more than one column for {listing(sorted(repeated))}.")
    fluxes = as_floats("draws", frame[list(space.names)].to_numpy())
    _require_within_bounds(fluxes, space, frame.index)
    # Setting thousands of columns one by one would take longer than the linear programs.
    changed = frame.columns.get_indexer_for(pd.Index(space.names)[program.columns])
    kept = np.delete(np.arange(frame.shape[1]), changed)
    loopless = pd.DataFrame(program.apply(fluxes), frame.index, frame.columns[changed])
    joined = pd.concat([frame.iloc[:, kept], loopless], axis=1)
    return joined.iloc[:, np.argsort(np.append(kept, changed))]


def without_loops(run: Run, space: Polytope) -> Run:
    """The run as the command line shows and writes it, with its loops removed. It cannot go on."""
    program, fluxes = _CycleFreeFlux(space), run.draws.reshape(-1, len(run.names)).copy()
    fluxes[:, program.columns] = program.apply(fluxes)
    fixed = run.fixed.copy()
    fixed[program.columns] |= np.ptp(fluxes[:, program.columns], axis=0) == 0
    loopless = replace(
        run,
        reasons=run.reasons[bool(overruled_in(run)) :],
        draws=fluxes.reshape(run.draws.shape),
        variables=replace(run.variables, fixed=fixed),
        log_density=None,
        continuation=None,
        origin={**(run.origin or {}), "loops_removed": True},
    )
    return with_measurements_checked(loopless)


class _CycleFreeFlux:
    """The linear program for the change in a draw.

    That change is a cycle, so it involves only the reactions in loops, which are mostly few. Only
    the limits and costs differ among draws, so each program starts from the last one's basis.
    """

    def __init__(self, space: Polytope) -> None:
        network = Stoichiometry(space)
        # The change runs against the draw's own fluxes, so a one-sided row does not rule it out.
        self.columns = np.flatnonzero(network.loops(balances_only=True) | network.auxiliary)
        self._auxiliary = network.auxiliary[self.columns]
        self._bounds = np.array([space.lower, space.upper])[:, self.columns]

        matrix = space.matrix[:, self.columns]
        involved = np.diff(matrix.indptr) > 0
        others = involved & ~network.balances
        self._others = space.matrix[others]
        self._other_limits = np.array([space.row_lower, space.row_upper])[:, others]
        # Each of these other rows gets a column for its change, so that every row must equal zero.
        rows = [matrix[others], matrix[involved & network.balances]]
        if space.objective is not None:
            rows.append(sparse.csr_array(space.objective.vector(space.names)[None, self.columns]))
        stacked = sparse.vstack(rows)
        slacks = -sparse.eye_array(stacked.shape[0], int(others.sum()))
        self._matrix = sparse.hstack([stacked, slacks], format="csr")

        # Parallel routes often tie, and then the last draw's basis would decide. With weights that
        # depend on the names, a draw has one answer, in any order and under any condition.
        hashes = [zlib.crc32(space.names[at].encode(errors="replace")) for at in self.columns]
        self._weights = (1 + _TIE_BREAK * np.sin(hashes) / 2) * ~self._auxiliary
        self._solution: Solution | None = None

    @functools.cached_property
    def _system(self) -> System:
        return System.balance(self._matrix)

    def apply(self, fluxes: Floats) -> Floats:
        """For draws in rows, the new values of the variables in `columns`."""
        loopless = fluxes[:, self.columns]
        with Progress() as progress:
            for row, draw in enumerate(fluxes if self._weights.any() else ()):
                progress.report("removing loops", row, len(fluxes))
                loopless[row] = self._loopless(draw)
        return loopless

    def _loopless(self, draw: Floats) -> Floats:
        flux, matrix, width = draw[self.columns], self._system.matrix, len(self.columns)
        between = np.where(
            self._auxiliary, self._bounds, np.sort([np.clip(0, *self._bounds), flux], axis=0)
        )
        room = np.hstack([between - flux, self._other_limits - self._others @ draw])
        # The solver's tolerances are absolute, so the largest flux is scaled to about 1000.
        units = self._system.units[: matrix.shape[1]]
        scale = units * 2.0 ** (np.frexp(abs(flux / units[:width]).max())[1] - 10)
        # No change at all must be allowed, even if rounding has put the draw just outside a limit.
        lower, upper = np.minimum(room[0], 0) / scale, np.maximum(room[1], 0) / scale
        costs, gains = self._weights * units[:width], np.zeros(len(units))
        gains[:width] = -np.sign(flux) * costs / costs.max()
        if self._solution is None:
            zeros = np.zeros(matrix.shape[0])
            limits = np.append(lower, zeros), np.append(upper, zeros)
            self._solution = solve(matrix, *limits, gains, feasible=True)
        else:
            self._solution = solve_again(self._solution, lower, upper, gains)
        change = (self._solution.columns() * scale)[:width]
        result = flux + change
        result[(change != 0) & (abs(result) < _ROUNDING * abs(flux).max())] = 0
        return np.clip(result, np.minimum(between[0], flux), np.maximum(between[1], flux))


def _as_frame(draws: Any) -> pd.DataFrame:
    if isinstance(draws, Run):
        return draws.to_frame()
    if isinstance(draws, DrawSet):
        chains, length, width = draws.draws.shape
        index = draw_index(chains, length)
        return pd.DataFrame(draws.draws.reshape(-1, width), index, list(draws.names))
    if not isinstance(draws, pd.DataFrame):
        raise InvalidInput(f"remove_loops takes a run or a frame, not a {type(draws).__name__}.")
    return draws


def _require_within_bounds(fluxes: Floats, space: Polytope, labels: Any) -> None:
    for row, draw in enumerate(fluxes):
        for at in np.flatnonzero(~np.isfinite(draw))[:1].tolist():
            raise InvalidInput(f"{space.names[at]} is {draw[at]} in row {labels[row]}.")
        excess = np.maximum(space.lower - draw, draw - space.upper)
        if excess.max() > _OUTSIDE * abs(draw).max():
            at = int(excess.argmax())
            raise InvalidInput(
                f"{space.names[at]} is {draw[at]:g} in row {labels[row]}, but the model has "
                f"{space.describe(at, draw[at] > space.upper[at])}. Pass the model that the draws "
                "came from."
            )
