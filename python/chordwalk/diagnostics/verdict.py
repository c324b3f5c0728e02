"""The verdict on a set of chains, which combines R-hat, ESS, the MPSRF and batch means."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from chordwalk.diagnostics.batch_means_estimator import BEYOND_RANGE, beyond_range
from chordwalk.diagnostics.batch_summary import BatchSummary
from chordwalk.diagnostics.drawset import describe_shape
from chordwalk.diagnostics.intervals import least_errors, pooled_moments, quantity_jumps
from chordwalk.diagnostics.multivariate_ess import multivariate_ess
from chordwalk.diagnostics.multivariate_psrf import Mpsrf, Subspace
from chordwalk.diagnostics.projection import projected_disagreement
from chordwalk.diagnostics.psrf import VarianceRatio
from chordwalk.diagnostics.rhat_ess import SHORTEST_CHAIN, Agreement, Status, check_agreement
from chordwalk.display import ROWS_SHOWN, Result, Table, View, format_value, json_ready
from chordwalk.errors import InvalidInput, entry_point

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_QUANTILES = ("q5", "median", "q95")


@dataclass(frozen=True, repr=False, eq=False)
class Verdict(Result):
    """Whether a set of chains can be trusted, as `diagnose` returns it.

    It prints as a summary. In its tables, a category has a row for each state, named
    `variable=state`.

    Attributes:
        mpsrf: The multivariate scale reduction factor of all draws, as from `cw.mpsrf`. Where there
            is none it is NaN, and its `status` says why.
        multivariate_ess: The ESS of Vats, Flegal and Jones (2019), from batches of sqrt(n) draws.
            It is NaN with fewer than four batches for each dimension.
        level: The confidence level of the intervals.

    Examples:
        >>> import chordwalk as cw
        >>> import numpy as np
        >>> draws = np.random.default_rng(1).normal(size=(4, 1000, 2))
        >>> verdict = cw.diagnose(draws)
        >>> verdict.converged, verdict.further_draws, verdict.shape
        (True, 0, (4, 1000, 2))
        >>> verdict.table["status"].tolist()
        ['ok', 'ok']
    """

    mpsrf: Mpsrf
    multivariate_ess: float
    level: float
    _agreement: Agreement
    _columns: dict[str, Any]
    _projected_fault: str

    @property
    def converged(self) -> bool:
        """True if every test passed. Otherwise `reasons` says what failed."""
        return self._agreement.converged and not self._joint_fault

    @functools.cached_property
    def _joint_fault(self) -> str:
        """A sentence if the chains disagree on a combination of variables."""
        if self.mpsrf.alarming and not self._agreement.source.independent:
            return self.mpsrf.explain()
        return self._projected_fault

    @property
    def reasons(self) -> list[str]:
        """A sentence for each fault, naming the variables and chains. Empty if converged."""
        return [*self._agreement.reasons, *filter(None, [self._joint_fault])]

    @property
    def further_draws(self) -> int | None:
        """About how many more draws each chain needs. None if more are unlikely to help."""
        further = self._agreement.further_draws
        if further is None or not self._joint_fault:
            return further
        return None if self.mpsrf.status == "stuck" else max(further, self.shape[1])

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of chains, draws and variables."""
        return self._agreement.source.draws.shape

    @property
    def worst(self) -> list[str]:
        """The table's row labels: failures first, then by rising ESS, and constants last."""
        return list(self._agreement.quantities.select(self._agreement.worst_first).labels)

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A frame with a row for each variable or state.

        `mean` and `sd` use every draw. `mcse` and `half_width` come from batch means. `ess_bulk`,
        `ess_tail` and `rhat` are rank-normalised, `rc` is the corrected Gelman-Rubin variance ratio
        on all draws, and `status` is the outcome in words.
        """
        return self._frame(self._columns)

    @functools.cached_property
    def quantiles(self) -> pd.DataFrame:
        """A frame of `q5`, `median` and `q95`, and their standard errors `mcse_q5` and so on."""
        return self._frame(self._quantile_columns)

    def _frame(self, columns: dict[str, Any]) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(columns, pd.Index(self._agreement.quantities.labels, name="variable"))

    @functools.cached_property
    def _quantile_columns(self) -> dict[str, Any]:
        summary = self._agreement.summary
        constant = (self._agreement.status > Status.OK)[:, None]
        values = np.where(constant, self._columns["mean"][:, None], summary["quantiles"])
        errors = np.where(constant, 0, self._agreement.quantile_errors())
        names = [*_QUANTILES, *(f"mcse_{name}" for name in _QUANTILES)]
        return dict(zip(names, [*values.T, *errors.T], strict=True))

    @property
    def notes(self) -> list[str]:
        """Remarks that are not faults, such as the smallest ESS and any constant variables."""
        agreement = self._agreement
        notes = list(agreement.source.notes)
        if not np.isnan(agreement.ess).all():
            slowest, widest = np.nanargmin(agreement.ess), np.nanargmax(agreement.rhat)
            labels = agreement.quantities.labels
            notes.append(
                f"The smallest ESS is {math.floor(agreement.ess[slowest]):,} ({labels[slowest]}), "
                f"and the largest R-hat is {agreement.rhat[widest]:.4f} ({labels[widest]})."
            )
        if density := agreement.log_density:
            notes.append(
                f"The log-density has an ESS of {format_value(np.floor(density.ess[0]))} "
                f"and an R-hat of {density.rhat[0]:.4f}."
            )
        if agreement.source.independent:
            notes.append("The draws are exact and independent, so they need no proof of mixing.")
        if len(found := agreement.having(Status.ALL_BUT_CERTAIN)):
            notes.append(f"All but certain, with no other value seen: {agreement.named(found)}.")
        if not self.mpsrf.alarming and self.mpsrf.status != "constant":
            notes.append(self.mpsrf.explain())
        if self.mpsrf.dimension > 1 and math.isfinite(self.multivariate_ess):
            notes.append(f"The multivariate ESS is {format_value(round(self.multivariate_ess))}.")
        extreme = np.flatnonzero(agreement.summary["varies"] & np.isnan(self._columns["sd"]))
        if len(extreme):
            notes.append(f"{agreement.named(extreme)} {BEYOND_RANGE}")
        if self.shape[0] > self.shape[1] >= SHORTEST_CHAIN:
            notes.append("There are more chains than draws. Arrays are (chains, draws, variables).")
        for status, lead in ((Status.CONSTANT, "Constant"), (Status.NEVER_SEEN, "Never seen")):
            if len(found := agreement.having(status)):
                notes.append(f"{lead}, and left out: {agreement.named(found)}.")
        return notes

    def view(self) -> View:
        lines = self.reasons
        if self.further_draws:
            lines.append(f"Run each chain for about {self.further_draws:,} more draws.")
        elif self.further_draws is None:
            lines.append("More draws alone are unlikely to mend this.")
        caption = f"half_width is that of a {100 * self.level:g}% interval; rc is a variance ratio."
        return View(
            f"{'Converged' if self.converged else 'Not converged'}: {describe_shape(self.shape)}",
            lines + self.notes,
            [self._shown(self._columns, caption)],
        )

    def quantile_table(self) -> Table:
        """Return `quantiles` as a table for a report page."""
        return self._shown(self._quantile_columns, "With their standard errors.")

    def _shown(self, columns: dict[str, Any], caption: str) -> Table:
        order = self._agreement.worst_first
        # A short table without faults keeps the user's order of variables.
        if self.converged and len(order) <= ROWS_SHOWN:
            order = np.sort(order)
        else:
            caption = f"Worst first. {caption}"
        rows = {name: column[order] for name, column in columns.items()}
        return Table({"variable": self._agreement.quantities.select(order).labels, **rows}, caption)

    def to_dict(self) -> dict[str, Any]:
        """Convert the verdict to plain values.

        Returns:
            The attributes and both tables, ready for `json.dumps`.
        """
        columns = self._columns | self._quantile_columns
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        table = (dict(zip(columns, row, strict=True)) for row in rows)
        return json_ready(
            {
                "converged": self.converged,
                "reasons": self.reasons,
                "further_draws": self.further_draws,
                "notes": self.notes,
                **dict(zip(("chains", "draws", "variables"), self.shape, strict=True)),
                "mpsrf": self.mpsrf,
                "mpsrf_details": self.mpsrf.to_dict(),
                "multivariate_ess": self.multivariate_ess,
                "level": self.level,
                "table": dict(zip(self._agreement.quantities.labels, table, strict=True)),
            }
        )

    @property
    def plot_kinds(self) -> tuple[str, ...]:
        """The kinds of plot that have something to show."""
        from chordwalk.diagnostics.plot_data import useful_kinds

        return useful_kinds(self._agreement, self.mpsrf)

    def plot(self, kind: str = "trace", variables: Sequence[str] | str | None = None) -> Figure:
        """Plot the chains.

        Args:
            kind: "trace", "rank", "autocorrelation", "marginals" or "pairs"; or "half_width", "rc"
                or "mpsrf" for that figure against the length of the chains.
            variables: A name or several. By default the worst six, or four for "pairs".

        Returns:
            A Matplotlib figure.

        Raises:
            InvalidInput: The kind or a variable is unknown.
            LimitExceeded: There are over 48 variables, or over 10 for "pairs".

        Examples:
            >>> import chordwalk as cw
            >>> import numpy as np
            >>> draws = np.random.default_rng(1).normal(size=(4, 1000, 2))
            >>> figure = cw.diagnose(draws).plot("rank", "x0")
        """
        return self.chart(kind, variables)

    def chart(self, kind: str, variables: Sequence[str] | str | None = None) -> Figure:
        """Build the figure that `plot` gives, for a report page.

        Args:
            kind: As for `plot`.
            variables: As for `plot`.

        Returns:
            A Matplotlib figure.
        """
        from chordwalk.diagnostics.plot_data import panels
        from chordwalk.plots.chains import diagnostic

        source = self._agreement.source
        names = source.chain_names or [str(chain + 1) for chain in range(len(source.draws))]
        data = panels(self._agreement, kind, variables, self.level)
        return diagnostic(kind, data, names, self.level)


@entry_point
def diagnose(
    draws: Any, *, ess: float | None = None, level: float = 0.95, threads: int | None = None
) -> Verdict:
    """Test whether chains have converged, and summarise each variable.

    The tests are rank-normalised R-hat with bulk and tail ESS (Vehtari et al. 2021), and the MPSRF
    (Brooks and Gelman 1998). No draw is discarded, so remove any warm-up first.

    Args:
        draws: A run; an array (chains, draws, variables), (chains, draws) or (draws,); a frame with
            a row for each draw, or a list of frames; a mapping of names to arrays (chains, draws,
            ...); or ArviZ data.
        ess: A bulk and tail effective sample size that every variable must also reach.
        level: The confidence level of the half-widths.
        threads: How many threads to use. By default, one for each processor.

    Returns:
        The Verdict. Chains that fail, or hold NaN, give a verdict with `reasons` and not an error.

    Raises:
        InvalidInput: There are no draws, the chains differ in length, or an option is out of range.
        LimitExceeded: A text column has too many labels to be a category.

    Examples:
        >>> import chordwalk as cw
        >>> import numpy as np
        >>> draws = np.random.default_rng(1).normal(size=(4, 1000, 2))
        >>> draws[2, :, 1] += 0.5
        >>> verdict = cw.diagnose(draws)
        >>> verdict.converged, verdict.worst[0]
        (False, 'x1')
    """
    if ess is not None and not (isinstance(ess, numbers.Real) and 0 < ess < math.inf):
        raise InvalidInput(f"ess must be a positive number, not {ess!r}.")
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise InvalidInput(f"level must be a number between 0 and 1, not {level!r}.")
    return verdict_of(check_agreement(draws, ess=ess or 0, threads=threads), None, level)


def verdict_of(agreement: Agreement, subspace: Subspace | None, level: float = 0.95) -> Verdict:
    """Complete a test of agreement to a Verdict, reusing the draws' `subspace` if one is given."""
    values, quantities = agreement.source.draws, agreement.quantities
    estimates, means, variances, _ = BatchSummary.of_draws(values, quantities, level)
    subspace = subspace or Subspace(values, quantities, agreement.summary)

    mean, variance = pooled_moments(means, variances, values.shape[1])
    columns = {
        "mean": mean,
        "sd": np.sqrt(variance),
        "mcse": estimates["mcse"],
        "half_width": estimates["half_width"],
        "ess_bulk": agreement.ess_bulk,
        "ess_tail": agreement.ess_tail,
        "rhat": agreement.rhat,
        "rc": VarianceRatio.of(means, variances, values.shape[1]).corrected,
    }
    columns["rc"][~agreement.summary["varies"]] = np.nan
    for column in columns.values():
        column[agreement.status == Status.MISSING_VALUES] = np.nan
    _allow_for_unseen(columns, agreement, estimates["ess"], level)
    extreme = agreement.summary["varies"] & beyond_range(mean, variance)
    for name in ("sd", "mcse", "half_width", "rc"):
        columns[name][extreme] = np.nan
    texts = np.array([status.text for status in Status], dtype=object)
    return Verdict(
        subspace.mpsrf(),
        multivariate_ess(subspace, values),
        level,
        agreement,
        columns | {"status": texts[agreement.status]},
        projected_disagreement(agreement),
    )


def _allow_for_unseen(
    columns: dict[str, Any], agreement: Agreement, ess: Any, level: float
) -> None:
    """Raise the errors of rarely varying quantities to the bounds from `least_errors`."""
    source, quantities = agreement.source, agreement.quantities
    given = np.full(len(source.names), np.nan) if source.jumps is None else source.jumps
    with np.errstate(over="ignore"):
        variance = columns["sd"] ** 2
    jumps = quantity_jumps(quantities, given, variance)
    floors = least_errors(quantities, jumps, variance, ess, source.draws[..., 0].size, level)
    free = agreement.status != Status.CONSTANT
    for name, floor in zip(("mcse", "half_width"), floors, strict=True):
        columns[name][free] = np.maximum(columns[name], floor)[free]
