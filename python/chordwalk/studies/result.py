"""The result of `study`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from chordwalk._util.arrays import Floats
from chordwalk.diagnostics.drawset import counted
from chordwalk.display import Result, View, json_ready
from chordwalk.errors import InvalidInput, listing, unknown
from chordwalk.pages.sections import Banner, Facts, Page, Section
from chordwalk.sensitivity.table_importance.result import Importance
from chordwalk.studies import answer
from chordwalk.studies import page as sections
from chordwalk.studies.crashes import CrashAnalysis
from chordwalk.studies.failure_probability import FailureProbability
from chordwalk.studies.means import StopReason, means_table
from chordwalk.studies.output_schema import OutputSchema
from chordwalk.studies.page import MOST_OUTPUTS_SHOWN
from chordwalk.studies.units import Units

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Study(Result):
    """What a study found. It prints as a summary, and `cw.report` writes its page.

    Attributes:
        title: The study's title.
        table: A row an output: mean, half_width (95%), target, sd, min, max, runs, infinite,
            status. The figures are those of the finite values, and `infinite` counts the others.
        runs: A row a run of the sample: its inputs, its outputs, and how it ended.
        weights: Each run's probability, if the runs are cases whose probabilities differ; or None.
        search_runs: The same for the search for failures, whose runs are no fair sample; or None.
        check_runs: The same for the runs that check the rankings in rare states and tails.
        importance: For each output or series that could be ranked, the result of `cw.importance`.
        failure: The probability of failure, if the study has criteria: `probability`, `low`,
            `high`, `reached`, `method`, a row a criterion in `parts`, and in `search` the result of
            `cw.rare_event`.
        failed: The runs of the sample that crashed: `count`, `kinds`, `inputs`, `effects`.
        stop_reason: Why the sample ended: "converged", "budget", "interrupted", "cases" when all
            were run, or "runs" for a fixed number with no target.
        doubts: Those of the reasons that are more than a wide interval.
        reasons: Why the study is not converged.
        notes: Remarks that do not affect convergence, such as the files that have changed.
        sampling: The method, with its chains and the draws from one scenario to the next, or with
            its number of cases, and whether the simulator is noisy and the results are exact.
        units: `by_name` has the unit of each input or output that was given one.
        seed: The seed that repeats the study.
        new_runs: How many runs this call added to the journal. Runs that were repeated to check a
            changed file are not counted.
        folder: Where the journal and the results are.
        schema: The names of the inputs and the outputs.

    Examples:
        >>> import chordwalk as cw
        >>> import tempfile
        >>> keys = {"inputs": {"x": (0, 1), "z": (0, 1)}, "stop": {"runs": 50}}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     study = cw.study(keys, folder, simulator=lambda s: 2 * s["x"], seed=1)
        >>> study.headline(), study.keep, study.total_runs
        ('Finished after 50 runs', ['x'], 50)
        >>> study.answer()[1:]
        ['Inputs that matter: x.', 'Trust it: yes. Finished after 50 runs.']
        >>> study.to_dict()["converged"]
        True
        >>> figure = study.plot("convergence")
    """

    title: str
    table: pd.DataFrame
    runs: pd.DataFrame
    weights: Floats | None
    search_runs: pd.DataFrame | None
    check_runs: pd.DataFrame | None
    importance: Mapping[str, Importance]
    failure: FailureProbability | None
    failed: CrashAnalysis
    stop_reason: StopReason
    doubts: tuple[str, ...]
    reasons: tuple[str, ...]
    notes: tuple[str, ...]
    sampling: Mapping[str, Any]
    units: Units
    seed: int
    new_runs: int
    folder: Path
    schema: OutputSchema

    @property
    def converged(self) -> bool:
        """Whether all that was asked for was delivered."""
        return not self.reasons

    @property
    def keep(self) -> list[str]:
        """The inputs that matter to at least one output."""
        wanted = {name for found in self.importance.values() for name in found.keep}
        return [name for name in self.schema.inputs if name in wanted]

    @property
    def total_runs(self) -> int:
        """The runs of the sample, of its check and of the search for failures together."""
        tables = self.runs, self.check_runs, self.search_runs
        return sum(len(table) for table in tables if table is not None)

    def headline(self) -> str:
        """One line that says how the study ended, and after how many runs."""
        ending = "Finished" if self.stop_reason in ("runs", "cases") else "Converged"
        if not self.converged:
            ending = "Interrupted" if self.stop_reason == "interrupted" else "Not converged"
        others = {
            "in rare states and tails": self.check_runs,
            "in search of failures": self.search_runs,
        }
        more = [f"{len(runs):,} {why}" for why, runs in others.items() if runs is not None]
        cases = f" of {counted(self.sampling['cases'], 'case')}" if "cases" in self.sampling else ""
        parts = [f"{counted(len(self.runs), 'run')}{cases}", *more[:-1]]
        return f"{ending} after {', and '.join([', '.join(parts), *more[-1:]])}"

    def answer(self) -> list[str]:
        """Three lines: the chance of failure, the inputs that matter, and whether to trust them.

        Without failure criteria, the first line gives the means.
        """
        first = answer.means(self._shown, self.units)
        if self.failure:
            first = answer.chance(self.failure, self.units, self.sampling)
        trust = answer.trust(
            self.headline(), self.doubts, self.reasons, self.sampling, self.failure
        )
        return [first, answer.inputs(self.failure, self.importance), trust]

    @property
    def _shown(self) -> pd.DataFrame:
        """The rows of `table` to describe and to plot. Of a series, that is the last step."""
        earlier = [step for steps in self.schema.series.values() for step in steps[:-1]]
        return self.table.drop(index=earlier)

    def findings(self) -> list[str]:
        """What the answer leaves out, in sentences: each output, the crashes, reasons and notes."""
        lines = answer.outputs(self._shown.head(MOST_OUTPUTS_SHOWN), self.importance, self.units)
        for name in [name for name in self.schema.series if name in self.importance]:
            kept = listing(self.importance[name].keep) or "none found"
            lines.append(f"The inputs that matter to some step of {name}: {kept}.")
        return [*lines, *self.failed.sentences(), *self.reasons[1:], *self.notes]

    def view(self) -> View:
        """The answer, sentences and tables that the study prints."""
        tables = [*sections.criteria(self.failure, self.units)]
        tables.append(self.units.in_rows(means_table(self.table)))
        for found in list(self.importance.values())[:MOST_OUTPUTS_SHOWN]:
            tables += found.view().tables
        if len(self.failed.effects):
            tables.append(self.units.in_rows(self.failed.effects_table()))
        first, *rest = self.answer()
        return View(first, [*rest, "", f"{self.title}, in detail:", *self.findings()], tables)

    def to_dict(self) -> dict[str, Any]:
        """The summary, as values that `json.dumps` takes.

        Returns:
            What summary.json holds. It is the same wherever the study ran, and however often it was
            resumed.
        """
        names = ["title", "converged", "stop_reason", "reasons", "notes", "seed", "sampling"]
        summary = {name: getattr(self, name) for name in names}
        summary |= {"runs": len(self.runs), "total_runs": self.total_runs, "outputs": self.table}
        summary |= {"answer": self.answer(), "units": self.units.by_name}
        names = ["keep", "importance", "failure", "failed"]
        return dict(json_ready(summary | {name: getattr(self, name) for name in names}))

    def plot(self, kind: str = "outputs") -> Figure:
        """Draw the runs. `chart` is another name for this method.

        Args:
            kind: "outputs" for their distributions, "convergence" for their running means,
                "boundary" for passes and failures against the two strongest inputs, or "failed" for
                the share of runs that crashed, along the inputs that go with crashes.

        Returns:
            A Matplotlib figure of up to six outputs or inputs.

        Raises:
            InvalidInput: The kind is unknown, or the study has nothing of that kind to show.
        """
        kinds = "outputs", "convergence", "boundary", "failed"
        if kind not in kinds:
            raise InvalidInput(unknown("plot", kind, kinds))
        return self._boundary() if kind == "boundary" else self.units.on_axes(self._figure(kind))

    def _figure(self, kind: str) -> Figure:
        from chordwalk.plots import studies as plots

        if kind == "failed":
            if self.failed.inputs.empty:
                raise InvalidInput("No input goes with crashed runs, so there is nothing to plot.")
            inputs = self.runs[self.failed.inputs.index[:MOST_OUTPUTS_SHOWN]]
            return plots.crashes(inputs, self.runs[self.schema.column("status")] != "ok")
        table = self._shown.query("runs > 0").head(MOST_OUTPUTS_SHOWN)
        if table.empty:
            raise InvalidInput("No output has a finite value, so there is nothing to plot.")
        if kind == "outputs":
            means = [answer.mean(name, row, self.units) for name, row in table.iterrows()]
            return plots.outputs(self.runs, table, means, self.weights)
        if "cases" in self.sampling:
            raise InvalidInput("The runs are listed cases, so they have no running mean to plot.")
        return plots.convergence(self.runs, table)

    def _boundary(self) -> Figure:
        from chordwalk.plots.rare_events import outcomes

        if (found := self.failure) is None:
            raise InvalidInput("The study has no [failure] table, so no run passes or fails.")
        if found.search and found.search.runs:
            return found.search.chart("boundary", units=self.units.by_name)
        runs = self.runs.dropna(subset=list(found.parts.index))
        ranked = answer.ranked([self.importance.get(name) for name in found.parts.index])
        order = dict.fromkeys([*found.differences.index, *ranked, *self.schema.inputs])
        strongest = sorted(order, key=lambda name: runs[name].nunique() < 2)[:2]
        return outcomes(runs[strongest], found.fails(runs), units=self.units.by_name)

    chart = plot

    def page(self) -> Page:
        """The page that `cw.report` writes: the answers first, then the evidence for each."""
        units, means = self.units, self.table
        parts = [Section("Findings", self.findings())]
        if self.failure:
            parts.insert(0, sections.failure(self.failure, self.runs, units, self.chart))
        parts.append(sections.outputs(means, units, self.chart))
        parts += sections.rankings(self.importance, means, units)
        if self.failed.count:
            parts.append(sections.crashes(self.failed, self.runs, self.schema, units, self.chart))
        parts.append(sections.sampling(self.sampling, self.seed, means, self.chart))
        first, *rest = self.answer()
        banner = Banner(first, rest, self.converged)
        return Page(self.title, banner, parts, Facts(list(self._key_figures())))

    def _key_figures(self) -> Iterator[tuple[str, str]]:
        for name, row in self._shown.head(2).iterrows():
            if row["infinite"]:
                yield f"Runs with infinite {name}", f"{row['infinite']:,} of {len(self.runs):,}"
            else:
                yield f"Mean of {name}", answer.mean(name, row, self.units)
        yield "Runs", f"{self.total_runs:,}"
        yield "Crashed in the sample", f"{self.failed.count:,} of {len(self.runs):,}"
