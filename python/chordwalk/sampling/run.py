"""`Run`, the result of `sample`, and `load`, which reads a saved one."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from chordwalk._util.arrays import Floats, Mask
from chordwalk._util.files import PathLike
from chordwalk.diagnostics.drawset import describe_shape
from chordwalk.diagnostics.rhat_ess import Agreement, check_agreement
from chordwalk.diagnostics.verdict import Verdict, verdict_of
from chordwalk.display import Result, Table, View, json_ready
from chordwalk.errors import (
    InvalidFile,
    InvalidInput,
    LimitExceeded,
    entry_point,
    import_extra,
    whole_number,
)
from chordwalk.sampling import loop, storage
from chordwalk.sampling.goal import Goal, HalfWidth
from chordwalk.sampling.mean_estimates import MeanEstimates
from chordwalk.sampling.measurements import overruled
from chordwalk.sampling.origin import (
    FluxSummary,
    checked_shown,
    flux_model_of,
    objective_of,
    shown_in,
)
from chordwalk.sampling.outputs import MeanOf, with_outputs
from chordwalk.sampling.progress import Progress
from chordwalk.sampling.record import RunRecord, StopReason
from chordwalk.spaces.frames import draw_index, state_frame
from chordwalk.spaces.objective import Objective

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_HEADLINES: dict[StopReason, str] = {
    "draws": "Drawn as asked",
    "converged": "Converged",
    "budget": "Not converged within the budget",
    "interrupted": "Interrupted",
}
# `take` gives up to this many rows for each effective draw, because the smallest of many estimates
# of ESS lies well below the truth, even for independent draws.
_ROWS_AN_EFFECTIVE_DRAW = 1.5


class Run(RunRecord, Result):
    """The draws of `sample`, and how they came about. A run never changes.

    Attributes:
        draws (numpy.ndarray): Of shape (chains, draws, variables), without warm-up. A categorical
            variable holds the index of its state. Empty with `keep_draws=False`.
        names (tuple[str, ...]): The variables, in the order of the last axis of `draws`.
        outputs (numpy.ndarray): The values of `mean_of`, as (chains, draws, outputs).
        output_names (tuple[str, ...]): The names of those outputs.
        log_density (numpy.ndarray | None): Of shape (chains, draws), up to a constant, for the
            variables that Markov chains draw. None if it is flat or unknown, or no draws are kept.
        chains (int): The number of chains.
        length (int): The draws made by each chain, kept or not.
        seed (int): The seed that repeats the run.
        stop_reason (str): "draws", "converged", "budget" or "interrupted".
        reasons (tuple[str, ...]): Why a run that ended as "budget" has not converged. However it
            ended, the first says so if the draws lie far from a measurement.
        doubts (tuple[str, ...]): Why the chains may be trapped, even if they agree.
        tuning (dict): What warm-up chose.

    Examples:
        >>> import chordwalk as cw
        >>> run = cw.sample({"x": (0, 1), "y": (0, 2)}, draws=100, chains=4, seed=1)
        >>> run.draws.shape, run.names, run.stop_reason
        ((4, 100, 2), ('x', 'y'), 'draws')
    """

    @property
    def fixed(self) -> Mask:
        """A mask of the variables that the space holds constant.

        Examples:
            >>> import chordwalk as cw
            >>> cw.sample(cw.Polytope(lower=[0, 1], upper=1), draws=5, seed=1).fixed.tolist()
            [False, True]
        """
        return self.variables.fixed

    @property
    def categories(self) -> Mapping[str, tuple[Any, ...]]:
        """The states of each categorical variable, in the order that `draws` indexes them.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"road": {"dry": 0.8, "wet": 0.2}}, draws=500, seed=1)
            >>> run.categories["road"]
            ('dry', 'wet')
        """
        return self.variables.categories

    @property
    def jumps(self) -> Floats:
        """For each variable, how far away its other values would be if it showed only one.

        Diagnostics use this to bound the error of a constant column. It is 1 for states and counts,
        0 for a continuous variable, infinity if unknown, and NaN if a constant means a stuck chain.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"road": {"dry": 0.8, "wet": 0.2}}, draws=500, seed=1)
            >>> run.jumps.tolist()
            [1.0]
        """
        return self.variables.jumps

    @property
    def independent(self) -> bool:
        """Whether the draws are exact and independent, so that they need no proof of mixing.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
            >>> run.independent
            True
        """
        return self.variables.independent

    @property
    def dimension(self) -> int | None:
        """The dimension that the equalities leave, or None if no variable is continuous.

        Examples:
            >>> import chordwalk as cw
            >>> simplex = cw.Polytope(A_eq=[[1, 1, 1]], b_eq=[1], lower=0)
            >>> cw.sample(simplex, draws=5, seed=1).dimension
            2
        """
        return self.tuning.get("dimension")

    @property
    def method(self) -> str | None:
        """The walk that made the draws, or None if the run ended in warm-up.

        Examples:
            >>> import chordwalk as cw
            >>> simplex = cw.Polytope(A_eq=[[1, 1, 1]], b_eq=[1], lower=0)
            >>> cw.sample(simplex, method="billiard", draws=5, seed=1).method
            'billiard'
        """
        return self.tuning.get("method")

    @property
    def thin(self) -> int | None:
        """The moves, or sweeps under systematic scan, for each stored draw.

        Examples:
            >>> import chordwalk as cw
            >>> simplex = cw.Polytope(A_eq=[[1, 1, 1]], b_eq=[1], lower=0)
            >>> cw.sample(simplex, thin=3, draws=5, seed=1).thin
            3
        """
        return self.tuning.get("thin")

    @property
    def ess(self) -> float:
        """The smallest bulk or tail effective sample size of any variable.

        With `keep_draws=False` it is estimated by batch means. It is NaN if nothing varies.

        Examples:
            >>> import chordwalk as cw
            >>> cw.sample({"x": (0, 1)}, ess=2000, seed=1).ess >= 2000
            True
        """
        if not self.draws.size:
            return self._estimates.smallest_ess()
        return _smallest(self._agreement.ess, default=math.nan)

    @property
    def objective(self) -> Objective | None:
        """The objective of the polytope that was sampled, or None.

        Examples:
            >>> import chordwalk as cw
            >>> space = cw.Polytope.parse(["0 <= growth <= 1"]).with_objective("growth")
            >>> dict(cw.sample(space, draws=5, seed=1).objective)
            {'growth': 1.0}
        """
        return objective_of(self)

    def showing(self, names: str | Iterable[str]) -> Run:
        """The same run, with these variables first in its summary and on its page.

        Args:
            names: At most 60 variables.

        Returns:
            A run with the same draws.

        Raises:
            InvalidInput: A name is unknown.
            LimitExceeded: There are too many names.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1), "y": (0, 2)}, draws=500, seed=1)
            >>> list(run.showing("y").view().tables[0].columns["variable"])
            ['y', 'x']
        """
        return self._noting(
            origin={**(self.origin or {}), "shown": checked_shown(names, self.names)}
        )

    def to_frame(self) -> pd.DataFrame:
        """All the draws as a table.

        Returns:
            A row for each draw, indexed by (chain, draw), with states by name.

        Raises:
            InvalidInput: The run was made with `keep_draws=False`.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
            >>> run.to_frame().shape
            (2000, 1)
        """
        self._require_kept("to_frame")
        frame = state_frame(self.draws.reshape(-1, len(self.names)), self.names, self.categories)
        frame.index = draw_index(self.chains, self.length)
        return frame

    def take(self, n: int) -> pd.DataFrame:
        """Nearly independent draws: equally many from each chain, as far apart as they can be.

        Args:
            n: The number of draws.

        Returns:
            `n` rows, indexed by (chain, draw), with states by name.

        Raises:
            InvalidInput: No draws were kept, or `n` exceeds their number or 1.5 times the smallest
                bulk ESS.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
            >>> run.take(100).shape
            (100, 1)
        """
        import pandas as pd

        n = whole_number("n", n)
        self._require_kept("take")
        held = float(self.chains * self.length)
        if self.chains < n <= held:
            ess = _smallest(self._agreement.ess_bulk, default=held)
            held = min(held, max(self.chains, _ROWS_AN_EFFECTIVE_DRAW * ess))
        if n > held:
            raise InvalidInput(
                f"The run holds about {int(held):,} near-independent draws, not {n:,}. "
                f"Use run.extend(ess={n}).take({n}), or sample with ess={n}."
            )
        place, chain = np.divmod(np.arange(n), self.chains)
        draw = (place + 1) * self.length // -(-n // self.chains) - 1
        frame = state_frame(self.draws[chain, draw], self.names, self.categories)
        frame.index = pd.MultiIndex.from_arrays([chain, draw], names=["chain", "draw"])
        return frame

    def to_arviz(self) -> Any:
        """The draws as ArviZ's data, with one posterior variable for each name.

        Returns:
            `InferenceData`, or a `DataTree` under ArviZ 1. A categorical variable holds indices
            into its attribute `states`. A `DataTree` takes "/" for a path, so there a name such as
            km/h is spelled with the division slash, U+2215.

        Raises:
            InvalidInput: No draws were kept, or a variable is named chain or draw.
            MissingExtra: The `arviz` extra is not installed.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1)}, draws=50, chains=2, seed=1)
            >>> run.to_arviz().posterior["x"].shape
            (2, 50)
        """
        arviz = import_extra("arviz", "arviz")
        self._require_kept("to_arviz")
        if clash := {"chain", "draw"} & set(self.names):
            raise InvalidInput(f"ArviZ keeps the name {min(clash)!r}. Rename that variable.")
        xarray = import_extra("xarray", "arviz")
        variables = {}
        for name, column in zip(self.names, np.moveaxis(self.draws, 2, 0), strict=True):
            states = self.categories.get(name)
            notes = {} if states is None else {"states": list(map(str, states))}
            variables[name] = ("chain", "draw"), column.astype(int if notes else float), notes
        posterior = xarray.Dataset(
            variables,
            {"chain": np.arange(self.chains), "draw": np.arange(self.length)},
            {"inference_library": "chordwalk", "seed": str(self.seed)},
        )
        if arviz.__version__.startswith("0."):
            return arviz.InferenceData(posterior=posterior)
        respelled = {name: name.replace("/", "\u2215") for name in self.names if "/" in name}
        return xarray.DataTree.from_dict({"posterior": posterior.rename(respelled)})

    def means(self) -> pd.DataFrame:
        """The estimated mean of each numeric variable and each output of `mean_of`.

        Returns:
            A row for each, with `mean`, `sd`, `mcse` (the Monte Carlo standard error, by batch
            means) and `half_width` (of the 95% interval).

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
            >>> print(run.means().loc["x", "mean"].round(1))
            0.5
        """
        import pandas as pd

        return pd.DataFrame(self._estimates.means()).set_index("variable")

    def marginals(self) -> pd.DataFrame:
        """The estimated probability of each state of each categorical variable.

        Returns:
            A row for each (variable, state), with `probability`, `mcse` and the 95% `half_width`.
            A state seen under 30 times gets at least the exact binomial interval.

        Raises:
            InvalidInput: The run has no categorical variable.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"road": {"dry": 0.8, "wet": 0.2}}, draws=500, seed=1)
            >>> run.marginals()["probability"].round(1).tolist()
            [0.8, 0.2]
        """
        if not self.categories:
            raise InvalidInput("The run has no categorical variable. See run.means(), run.plot().")
        import pandas as pd

        return pd.DataFrame(self._estimates.marginals()).set_index(["variable", "state"])

    def diagnose(self) -> Verdict:
        """Check whether the chains can be trusted, as `cw.diagnose(run)` does.

        Returns:
            The verdict, with R-hat, ESS and the other figures behind it.

        Raises:
            InvalidInput: The run was made with `keep_draws=False`.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
            >>> run.diagnose().converged
            True
        """
        self._require_kept("diagnose")
        return verdict_of(self._agreement, vars(self).get("_subspace"))

    def plot(self, *arguments: Any, **options: Any) -> Figure:
        """Draw a diagnostic plot.

        Args:
            *arguments: The kind of plot and the variables, as `Verdict.plot` takes them.
            **options: The same, by name.

        Returns:
            A Matplotlib figure.

        Raises:
            InvalidInput: The run was made with `keep_draws=False`.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
            >>> figure = run.plot("trace")
        """
        self._require_kept("plot")
        return self.diagnose().plot(*arguments, **options)

    def save(self, path: PathLike) -> None:
        """Write the draws, and all that `extend` needs but functions, for `cw.load` to read.

        Args:
            path: The file, of any name. An existing one stays whole until the new one is complete.

        Raises:
            InvalidFile: The file cannot be written.

        Examples:
            >>> import chordwalk as cw
            >>> import tempfile
            >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     run.save(f"{folder}/run.npz")
            ...     cw.load(f"{folder}/run.npz").extend(100).length
            600
        """
        storage.save(self, path)

    def extend(
        self,
        draws: int | None = None,
        *,
        ess: float | None = None,
        half_width: HalfWidth | None = None,
        relative: bool = False,
        mpsrf: float | None = None,
        max_draws: int | None = None,
        space: Any = None,
        density: Any = None,
        mean_of: MeanOf | None = None,
        threads: int | None = None,
        executor: Any = None,
        max_seconds: float | None = None,
        progress: bool | None = None,
    ) -> Run:
        """Continue the chains, with the draws that an unbroken run would have made.

        Targets apply to the whole run. With neither a length nor a target, the run goes on to what
        it was last asked for, which finishes an interrupted one.

        Args:
            draws: Draws to add to each chain: exact alone, a minimum beside a target.
            ess: The target effective sample size, as in `sample`.
            half_width: The target half-width of 95% intervals, as in `sample`.
            relative: Read `half_width` in standard deviations.
            mpsrf: The target multivariate scale reduction factor, as in `sample`.
            max_draws: The most draws to add to each chain. None starts the default budget afresh.
            space: The space again, if a loaded run needs its callbacks or one has been mended.
            density: The density again, likewise.
            mean_of: The function again, for a loaded run. It is evaluated on the stored draws too,
                so it may be a new one.
            threads: None uses every core; on an executor, one a worker.
            executor: A `concurrent.futures` executor or a Dask client to share the chains among.
            max_seconds: A limit on the time of this call.
            progress: Whether to show a bar. None shows one on a terminal.

        Returns:
            A new run, which holds the old draws and the new.

        Raises:
            InvalidInput: The run ended in warm-up, or a callback is missing or is not the original.
            InvalidFile: The saved sampler is damaged.
            CallbackError: A callback failed. The error's `run` holds the draws so far.
            LimitExceeded: The draws would not fit in memory.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
            >>> run.extend(ess=5000).stop_reason
            'converged'
        """
        goal = Goal.checked(draws, ess, half_width, relative, mpsrf, max_draws, self.length)
        if self.continuation and all(asked is None for asked in (draws, ess, half_width, mpsrf)):
            goal = self.continuation.goal.resumed(goal, afresh=self.stop_reason == "budget")
        how = loop.Execution(threads, executor, Progress(max_seconds, progress))
        return with_measurements_checked(loop.extend(self, goal, space, density, mean_of, how))

    def view(self) -> View:
        """What the run prints.

        Returns:
            How it ended, what warm-up chose, any faults, and tables of means and marginals. For a
            flux model, also its objective beside the optimum, and its loops.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
            >>> "Drawn as asked" in str(run.view())
            True
        """
        facts = {**self.tuning, "seed": self.seed}
        shown = (
            key for key in ("dimension", "method", "thin", "seed") if facts.get(key) is not None
        )
        lines = [", ".join(f"{key} {facts[key]}" for key in shown).capitalize() + "."]
        # After Ctrl-C, nobody should wait for a pass over the draws that they did not ask for.
        if self.stop_reason != "interrupted" and self.ess > 0:
            lines.append(f"The smallest ESS is {math.floor(self.ess):,}.")
        faults = self._agreement.reasons if self.stop_reason == "draws" and self.draws.size else ()
        lines += self.reasons + self.doubts + faults
        headline = _HEADLINES[self.stop_reason]
        if warning := overruled_in(self):
            headline, lines = f"{headline}, but a measurement is overruled", [warning, *lines]
        if fluxes := flux_summary(self):
            lines += fluxes.lines()
        estimates = (self._estimates.means(), self._estimates.marginals()) if self.length else ()
        tables = [_led_by(shown_in(self), each) for each in estimates if each["variable"]]
        shape = describe_shape((self.chains, self.length, len(self.names)))
        return View(f"{headline}: {shape}", list(dict.fromkeys(lines)), tables)

    def to_dict(self) -> dict[str, Any]:
        """A summary without the draws, as `chordwalk sample --json` prints it.

        Returns:
            JSON values: how the run ended, its sizes and tuning, and its means and marginals. For a
            flux model, `fluxes` has the objective, its mean and optimum, and the loops.

        Examples:
            >>> import chordwalk as cw
            >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
            >>> run.to_dict()["draws"]
            500
        """

        def rows(table: dict[str, Any]) -> list[dict[str, Any]]:
            return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]

        return json_ready(
            {
                "stop_reason": self.stop_reason,
                "reasons": self.reasons,
                "chains": self.chains,
                "draws": self.length,
                "variables": len(self.names),
                "dimension": self.dimension,
                "ess": self.ess,
                "method": self.method,
                "thin": self.thin,
                "seed": self.seed,
                "means": rows(self._estimates.means()),
                "marginals": rows(self._estimates.marginals()),
                **({"fluxes": fluxes} if (fluxes := flux_summary(self)) else {}),
            }
        )

    @functools.cached_property
    def _agreement(self) -> Agreement:
        return check_agreement(self, threads=None)

    @functools.cached_property
    def _estimates(self) -> MeanEstimates:
        if self.continuation and self.continuation.moments:
            return self.continuation.moments.estimates()
        values = np.concatenate([self.draws, self.outputs], 2) if self.output_names else self.draws
        return MeanEstimates.of_draws(with_outputs(self.variables, self.output_names), values)

    @functools.cached_property
    def _means(self) -> Floats:
        """The mean of each variable, in a run with no categories."""
        if self.draws.size:
            return self.draws.mean(axis=(0, 1))
        return self._estimates.means()["mean"][: len(self.names)]

    @functools.cached_property
    def _fluxes(self) -> FluxSummary | None:
        space, removed = flux_model_of(self), "loops_removed" in (self.origin or {})
        return None if space is None else FluxSummary(space, self._means, removed)

    def _noting(self, **notes: Any) -> Run:
        """A copy that differs in what it says of the draws, and keeps what was computed of them."""
        run = replace(self, **notes)
        vars(run).update(vars(self) | notes)
        return run

    def _require_kept(self, action: str) -> None:
        if self.draws.shape[1] < self.length:
            raise InvalidInput(
                f"{action} needs the draws, and keep_draws=False kept none. "
                "run.means() and run.marginals() hold the estimates."
            )


def flux_summary(run: Run) -> FluxSummary | None:
    """None unless a flux model was sampled, and after Ctrl-C, when nobody should wait for it."""
    hurried = run.stop_reason == "interrupted" and "loops_removed" not in (run.origin or {})
    return run._fluxes if run.length and not hurried else None


def overruled_in(run: Run) -> str | None:
    """The warning that the draws lie far from a measurement, if they do."""
    measured = (run.origin or {}).get("measured")
    if not (measured and run.length) or run.stop_reason == "interrupted":
        return None
    warning = overruled(measured, run.names, run._means)
    if warning and "loops_removed" in (run.origin or {}):
        warning += " The removal of loops, which heeds no measurement, may be the cause too."
    return warning


def with_measurements_checked(run: Run) -> Run:
    """The run, with any overruled measurement as the first of its reasons."""
    warning = overruled_in(run)
    return run._noting(reasons=(warning, *run.reasons)) if warning else run


@entry_point
def load(path: PathLike) -> Run:
    """Read a saved run. The file holds data only, so loading it runs no code.

    Args:
        path: A file that `Run.save` wrote, or a checkpoint of the command line.

    Returns:
        The run. To extend one that used callbacks, pass them to `Run.extend` again.

    Raises:
        InvalidFile: The file is missing, damaged, not a run, or of a newer format.
        LimitExceeded: The run would not fit in memory.

    Examples:
        >>> import chordwalk as cw
        >>> import tempfile
        >>> run = cw.sample({"x": (0, 1)}, draws=500, chains=4, seed=1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     run.save(f"{folder}/run.npz")
        ...     cw.load(f"{folder}/run.npz").extend(100).length
        600
    """
    run = storage.load(path, Run)
    try:
        for read in flux_model_of, objective_of, shown_in, overruled_in:
            read(run)
    except (LimitExceeded, MemoryError):
        raise
    except Exception as error:  # A value of the wrong type or shape fails in many ways.
        raise InvalidFile(f"{path} is damaged: its model does not fit its draws.") from error
    return run


def _led_by(names: list[str], columns: dict[str, Any]) -> Table:
    """A table of estimates, with the rows of these variables first."""
    if not names:
        return Table(columns)
    rank = {name: place for place, name in enumerate(names)}
    order = np.argsort([rank.get(name, len(rank)) for name in columns["variable"]], kind="stable")
    return Table({key: [column[at] for at in order] for key, column in columns.items()})


def _smallest(values: Floats, default: float) -> float:
    """The smallest ESS. That of a constant is NaN, and is left out."""
    return min(values[values > 0].tolist(), default=default)
