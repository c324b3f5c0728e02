"""The keys of a study file, a class for each table. They are checked before anything runs."""

import math
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from chordwalk.errors import unknown
from chordwalk.formats.spaces.toml import ConfigTable, SpaceConfig, TableKey
from chordwalk.sampling.sampler import Method, Scan
from chordwalk.studies.config_types import Count, Names, Number, whole
from chordwalk.studies.criteria import FailureConfig
from chordwalk.studies.simulator_config import SimulatorConfig
from chordwalk.studies.user_tables import TableConfig

DEFAULT_RUNS = 10_000
_DEFAULT_SEARCH_RUNS = 100_000
# A mean needs about this many runs to be found to a tenth of a standard deviation.
_RUNS_FOR_DEFAULT_TARGET = 500

_Plan = Literal["random", "cases", "design"]


def _half_widths(value: Any) -> Any:
    widths = list(value.values()) if isinstance(value, Mapping) else [value]
    numbers: list[Any] = [
        width for width in widths if isinstance(width, Real) and width is not True
    ]
    if value is not None and not (widths and sum(0 < w < math.inf for w in numbers) == len(widths)):
        raise ValueError(f"give a number above 0, or a table of them by output, not {value!r}.")
    return value


def _one_of(literal: Any, value: str) -> str:
    if value not in get_args(literal):
        raise ValueError(unknown("value", value, get_args(literal)))
    return value


class SamplingConfig(ConfigTable):
    """Arguments of `sample`, and the methods and keys that only a study has."""

    method: Annotated[str, AfterValidator(partial(_one_of, Literal[Method, _Plan]))] = "auto"
    scan: Annotated[str, AfterValidator(partial(_one_of, Scan))] = "systematic"
    chains: Count = 8
    thin: Count | None = None
    replicates: Count | None = None

    @model_validator(mode="after")
    def _replicates_cases(self) -> Self:
        if self.replicates and self.method not in ("auto", "cases"):
            raise ValueError(
                f"replicates are runs of every case. Leave out method = {self.method!r}."
            )
        return self

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of `sample`."""
        method = "auto" if self.method in get_args(_Plan) else self.method
        return self.model_dump(exclude={"replicates"}) | {"method": method}


class StopConfig(ConfigTable):
    half_width: Annotated[Any, AfterValidator(_half_widths)] = None
    relative: bool = False
    runs: Count | None = None
    max_runs: Count | None = None
    give_up_after: Count = 20

    @model_validator(mode="after")
    def _within_budget(self) -> Self:
        if self.runs and self.max_runs and self.runs > self.max_runs:
            raise ValueError(f"runs, {self.runs:,}, is above max_runs, {self.max_runs:,}.")
        return self


class ImportanceConfig(ConfigTable):
    inputs: Names | None = None
    outputs: Names | None = None
    degree: Annotated[Count, Field(le=30)] = 2
    coi_min: Annotated[Number, Field(ge=0, lt=1)] = 0.05
    groups: dict[str, Names] | None = None


def _simulator_table(value: Any) -> Any:
    return {"function": value} if callable(value) else value


class StudyConfig(SpaceConfig):
    title: str = "Study"
    seed: Annotated[int, BeforeValidator(whole), Field(ge=0, lt=2**64)] | None = None
    sampling: SamplingConfig = SamplingConfig()
    simulator: Annotated[SimulatorConfig, BeforeValidator(_simulator_table)]
    stop: StopConfig = StopConfig()
    importance: ImportanceConfig = ImportanceConfig()
    failure: FailureConfig | None = None
    cases: Annotated[TableConfig | None, TableKey] = None
    units: dict[str, Annotated[str, Field(max_length=40)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _table_is_run_whole(self) -> Self:
        if self.cases and self.sampling.method not in ("auto", "cases"):
            raise ValueError("Every row of a table of cases is run. Leave sampling.method out.")
        return self

    @property
    def space_keys(self) -> dict[str, Any]:
        """The keys that describe the inputs, without those that are empty."""
        values = {key: getattr(self, key) for key in SpaceConfig.model_fields}
        return {
            key: value
            for key, value in values.items()
            if value is not None and not (isinstance(value, tuple | list | dict) and not value)
        }

    @property
    def budget(self) -> int:
        """The most simulator runs of the whole study."""
        search = _DEFAULT_SEARCH_RUNS if self.failure else 0
        return self.stop.max_runs or self.budget_of_means + search

    @property
    def budget_of_means(self) -> int:
        """The most runs for the sample. A search for failures keeps half of `max_runs`."""
        if self.stop.max_runs is None:
            return max(self.stop.runs or 0, DEFAULT_RUNS)
        return max(self.stop.runs or 1, self.stop.max_runs // (2 if self.failure else 1))

    @property
    def budget_of_cases(self) -> int:
        """The most runs for which every case is run, unasked, in place of a sample and a search."""
        only_runs = self.stop.half_width is None and not self.failure
        return (only_runs and self.stop.runs) or self.stop.max_runs or self.stop.runs or self.budget

    @property
    def stop_of_sample(self) -> StopConfig:
        """`stop`, without the means' default target if the search for failures rules that out."""
        unasked = self.failure and self.stop.half_width is None and self.stop.runs is None
        if unasked and self.budget_of_means < _RUNS_FOR_DEFAULT_TARGET:
            return self.stop.model_copy(update={"runs": self.budget_of_means})
        return self.stop

    @property
    def outputs_mentioned(self) -> dict[str, str]:
        """Each output that the study names, mapped to the key that names it."""
        widths = self.stop.half_width
        named = dict.fromkeys(widths if isinstance(widths, Mapping) else (), "stop.half_width")
        named |= dict.fromkeys(self.importance.outputs or (), "importance.outputs")
        return named | (self.failure.outputs_mentioned if self.failure else {})
