"""Reading a space from TOML: the input keys of a study file, which may also stand alone."""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from chordwalk._util.files import as_path
from chordwalk.errors import InvalidFile, InvalidInput, listing, unknown
from chordwalk.formats.spaces.toml_data import fitted_inputs
from chordwalk.formats.spaces.toml_distributions import parse_distribution
from chordwalk.formats.text import extension, read_text
from chordwalk.formats.trees import require_shallow, too_deep, values_within
from chordwalk.spaces.conditions import listed_constraints
from chordwalk.spaces.discrete import Discrete
from chordwalk.spaces.factors import Categories, StateIndex, table_scope
from chordwalk.spaces.inputs import Inputs, is_gaussian
from chordwalk.spaces.polytope import Polytope

_ABOVE_TABLES = "In TOML a key belongs to the table above it: move it above the first [table]."
_RANGE_KEYS = (("low", "high"), ("lower", "upper"), ("min", "max"), ("from", "to"))
_NUMERIC = re.compile(r"[-+\d.,eE ]*\d[. ]*")
_SPREAD_KEYS = {"sd", "std", "sigma", "scale", "variance"}


class ConfigTable(BaseModel):
    """A TOML table, validated strictly: an unknown key, or text for a number, is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Validate the values, and raise the first fault as an InvalidInput that names the key."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            # A misspelt key comes first, since it explains the one that is then missing.
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise InvalidInput(cls._explain(faults[0])) from None

    @classmethod
    def _explain(cls, fault: Any) -> str:
        path = [str(part) for part in fault["loc"]]
        key = ".".join(path)
        if fault["type"] == "extra_forbidden":
            return cls._unknown_key(path)
        if fault["type"] == "missing":
            return f"The key {key!r} is missing."
        if fault["type"] == "value_error":
            return f"{key}: {fault['ctx']['error']}" if key else str(fault["ctx"]["error"])
        wanted = fault["msg"].removeprefix("Input ")
        if fault["type"] in ("model_type", "dict_type"):
            wanted = "should be a table"
        return f"{key} {wanted}, not {fault['input']!r}."

    @classmethod
    def _unknown_key(cls, path: list[str]) -> str:
        *table, name = path
        places = {"": list(cls.model_fields)}
        for key, field in cls.model_fields.items():
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, ConfigTable):
                    places[key] = list(kind.model_fields)
        known = places[".".join(table)]
        home = next((place for place, keys in places.items() if name in keys), None)
        nearest = difflib.get_close_matches(name.lower(), known, n=1)
        if home is not None:
            hint = f"It belongs in [{home}]." if home else _ABOVE_TABLES
        else:
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Use {listing(known, 16)}."
        return f"Unknown key {'.'.join(path)!r}. {hint}"


class DataConfig(ConfigTable):
    """Recorded rows: a file or, from Python, a frame."""

    file: Any
    sheet: str | None = None
    columns: list[str] = []
    categorical: list[str] = []


# Lets a path or a frame stand for the whole table of keys.
TableKey = BeforeValidator(lambda v: v if v is None or isinstance(v, Mapping) else {"file": v})


class SpaceConfig(ConfigTable):
    """The keys that describe the inputs."""

    inputs: Any = None
    model: Annotated[Path, Field(strict=False)] | None = None
    constraints: Any = ()
    tables: dict[Any, Any] = {}
    factors: dict[Any, Any] = {}
    forbidden: list[dict[str, Any]] = []
    given: dict[str, Any] = {}
    correlation: Any = None
    from_data: Annotated[DataConfig | None, TableKey] = None

    def space(self, folder: Path, read: Callable[[Path], Any]) -> Any:
        """Build the space. `read` loads a model file, whose path is relative to `folder`."""
        if self.from_data is not None:
            return self._fitted(self.from_data, folder)
        if self.model is not None and isinstance(self.inputs, Mapping):
            return self._extended(SpaceConfig(model=self.model).space(folder, read))
        if (self.inputs is None) == (self.model is None):
            raise InvalidInput('Give either an [inputs] table or a file, as model = "model.xml".')
        if self.model is not None:
            path = folder / as_path(self.model)
            if extension(path) == ".toml" and "model" in parse_toml(read_text(path)):
                raise InvalidInput(
                    f"model: {path} names a model file in its turn. Name that one here."
                )
            return self._restricted(read(path))
        if isinstance(self.inputs, Mapping):
            return self._inline({name: _marginal(name, v) for name, v in self.inputs.items()})
        if is_gaussian(self.inputs):
            return self._restricted(Inputs(self.inputs))
        if not hasattr(self.inputs, "names"):
            raise InvalidInput(f"inputs should be a table, not {self.inputs!r}.")
        return self._restricted(self.inputs)

    def _extended(self, own: Any) -> Inputs:
        """The inputs of a model file, with those of `[inputs]` beside them."""
        if not isinstance(own, Inputs):
            raise InvalidInput("[inputs] can be added only to an OpenSCENARIO or a TOML model.")
        if twice := [name for name in self.inputs if name in own.names]:
            raise InvalidInput(f"{listing(twice)} is in both [inputs] and the model. Keep one.")
        return self._inline({name: _marginal(name, v) for name, v in self.inputs.items()}, own)

    def _fitted(self, keys: DataConfig, folder: Path) -> Inputs:
        if self.model is not None or not isinstance(self.inputs, Mapping | None):
            raise InvalidInput("from_data takes the place of a model. Only [inputs] can add to it.")
        if hasattr(frame := keys.file, "columns"):
            for name in set(keys.columns) - set(frame.columns):
                raise InvalidInput(unknown("column in from_data:", name, frame.columns))
            chosen = frame[keys.columns] if keys.columns else frame
            fitted = Inputs.from_data(chosen, categorical=keys.categorical)
        else:
            path = folder / as_path(keys.file)
            fitted = fitted_inputs(path, keys.sheet, keys.columns, keys.categorical)
        added = {name: _marginal(name, value) for name, value in (self.inputs or {}).items()}
        if twice := [name for name in added if name in fitted.names]:
            raise InvalidInput(f"{listing(twice)} is in both [inputs] and the data. Keep one.")
        return self._inline(added, fitted) if added or self._used else fitted

    @property
    def _used(self) -> list[str]:
        """The keys that tie or restrict the inputs."""
        keys = ("constraints", "tables", "factors", "forbidden", "given")
        return [k for k in keys if getattr(self, k)] + ["correlation"] * (
            self.correlation is not None
        )

    def _inline(self, marginals: Mapping[str, Any], base: Inputs | None = None) -> Inputs:
        """The inputs under all the keys, beside those of `base` with all that ties them."""
        factors, constraints, correlation = dict(self.factors), self.constraints, self.correlation
        if base is not None:
            own, ties = base._parts()
            marginals = {**own, **marginals}
            for each in ties:
                if each.variables in factors:
                    raise InvalidInput(
                        f"The model has a factor on {listing(each.variables)} already."
                    )
            for each in ties:
                factors[each.variables] = factors.get(each.variables, 1) * each.values
            constraints = [*base.constraints, *base.conditions, *listed_constraints(constraints)]
            if base.copula.names and correlation is not None:
                raise InvalidInput("The model has its own correlations. Leave correlation out.")
            correlation = base.copula if base.copula.names else correlation
        tables = {scope: _table(scope, rows, marginals) for scope, rows in self.tables.items()}
        if self.given:
            states = Inputs(marginals).categories
            for name, state in self.given.items():
                if name not in states:
                    raise InvalidInput(unknown("categorical input in [given]:", name, states))
                allowed = StateIndex(name, states[name]).any_of(state)[0]
                factors[name,] = [float(at in allowed) for at in range(len(states[name]))]
        return Inputs(
            marginals,
            constraints,
            tables=tables,
            factors=factors,
            forbidden=self.forbidden,
            correlation=correlation,
        )

    def _restricted(self, space: Any) -> Any:
        """Apply the constraints, tables and evidence to a space from a file or from Python."""
        if not (used := self._used):
            return space
        if isinstance(space, Inputs) and not space.dependent:
            return self._inline(space.marginals)
        if isinstance(space, Inputs):
            return self._inline({}, space)
        if isinstance(space, Discrete) and used == ["given"]:
            return space.given(self.given)
        if hasattr(space, "__and__") and used == ["constraints"]:
            return space & Polytope.parse(self.constraints, names=space.names)
        raise InvalidInput(
            f"{listing(used)} cannot be added to this model. A polytope takes constraints, a "
            "network takes [given], and anything else belongs in the model itself."
        )


class _SpaceFile(SpaceConfig):
    """A study file of which only the inputs are wanted, so the other keys go unchecked."""

    title: Any = None
    seed: Any = None
    sampling: Any = None
    simulator: Any = None
    stop: Any = None
    importance: Any = None
    failure: Any = None
    units: Any = None
    cases: Any = None


def parse_toml(text: str) -> dict[str, Any]:
    try:
        tables = tomllib.loads(text)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise InvalidFile(
            f"This is not valid TOML: {error}. Put text in straight quotes, a path with "
            "backslashes in 'single' ones, and write decimals with a point."
        ) from None
    require_shallow(tables, _children)
    return tables


def _children(value: Any) -> Iterable[Any]:
    """The values nested in this one, for the check of depth. It also refuses huge integers."""
    if isinstance(value, int) and abs(value) >= 2**64:  # TOML forbids this; tomllib does not.
        raise InvalidFile("A whole number has more than 64 bits. Write it as, for example, 1e20.")
    return values_within(value)


def read_toml(path: Path, read: Callable[[Path], Any]) -> Any:
    """The space that a study file, or its inputs part alone, describes."""
    return _SpaceFile.checked(parse_toml(read_text(path))).space(path.parent, read)


def _marginal(name: str, value: Any) -> Any:
    """An entry of [inputs], as `Inputs` takes it."""
    key = f"inputs.{name}"
    if name in ("constraints", "forbidden", "from_data"):
        raise InvalidInput(f"{key} would be an input. {_ABOVE_TABLES}")
    if _is_quoted_range(value):
        raise InvalidInput(
            f"{key} has numbers in quotes. Write them bare, with a decimal point, or if they are "
            "labels as {states = [...]}."
        )
    if isinstance(value, str | bool):
        return [value]
    if not isinstance(value, Mapping) or not all(isinstance(part, str) for part in value):
        return value
    if isinstance(value.get("distribution"), str):
        return parse_distribution(key, value)
    if isinstance(value.get("states"), list):
        return _listed_states(name, value)
    for part, weight in value.items():
        if isinstance(weight, Mapping):
            raise InvalidInput(
                f'{key}.{part} is a table. Put a name or a state that holds a dot in quotes: "0.5".'
            )
        if not isinstance(weight, Real):
            hint = unknown(f"key of {key}:", part, ("distribution", "states"))
            raise InvalidInput(f"{hint} A state takes a number, and a range is [low, high].")
    _refuse_ambiguous(key, {part.lower(): weight for part, weight in value.items()})
    numbers = [_number(part) for part in value]
    distinct = None not in numbers and len(set(numbers)) == len(numbers)
    return dict(zip(numbers, value.values(), strict=True)) if distinct else value


def _table(scope: Any, rows: Any, inputs: Mapping[str, Any]) -> Any:
    """An entry of [tables]. In the table of a number, the rows are written as inputs are."""
    names = table_scope(scope, inputs)
    if not isinstance(names, list | tuple) or len(names) < 2 or names[-1] in inputs:
        return rows

    def converted(key: str, part: Any, depth: int) -> Any:
        if depth <= 0 or not isinstance(part, Mapping):
            return _marginal(key, part)
        return {
            state: converted(
                f"{key}.{state}", rest, depth - (len(state) if isinstance(state, tuple) else 1)
            )
            for state, rest in part.items()
        }

    return converted(str(names[-1]), rows, len(names) - 1)


def _is_quoted_range(value: Any) -> bool:
    """True if a constant or a range has quoted numbers, which would be read as labels."""
    parts = value if isinstance(value, list) and len(value) == 2 else [value]
    texts = [part for part in parts if not isinstance(part, Real)]
    return bool(texts) and all(isinstance(t, str) and _NUMERIC.fullmatch(t) for t in texts)


def _listed_states(name: str, table: Mapping[str, Any]) -> Categories:
    for part in table.keys() - {"states", "weights"}:
        raise InvalidInput(unknown(f"key of inputs.{name}:", part, ("states", "weights")))
    states = Categories.parse(name, table["states"]).states
    weights = table.get("weights", [1] * len(states))
    if not isinstance(weights, list) or len(weights) != len(states):
        raise InvalidInput(f"inputs.{name}.weights should be a list of {len(states)} numbers.")
    return Categories.parse(name, dict(zip(states, weights, strict=True)))


def _refuse_ambiguous(key: str, weights: Mapping[str, Any]) -> None:
    """Refuse a table such as {low = 10, high = 40}, which would be read as two weighted states."""
    as_states = "or states as {states = [...], weights = [...]}"
    for low, high in _RANGE_KEYS:
        if weights.keys() - {"mode", "step"} == {low, high} and weights[low] < weights[high]:
            ends = f"[{weights[low]}, {weights[high]}]"
            raise InvalidInput(f"{key} is ambiguous. Write a range as {ends}, {as_states}.")
    if weights.keys() & {"mean", "mu", "loc"} and weights.keys() & _SPREAD_KEYS:
        raise InvalidInput(
            f'{key} is ambiguous. Write {{distribution = "normal", mean = ..., sd = ...}}, '
            f"{as_states}."
        )


def _number(text: str) -> float | None:
    """The number that a key spells, since TOML's keys are all text. "007" stays a label."""
    try:
        number = tomllib.loads(f"key = {text}")["key"] if text[-1:].isdigit() else None
    except (ValueError, RecursionError):  # Not TOML, or more digits than Python converts.
        return None
    plain = isinstance(number, int | float) and not set(text) - set("0123456789.-")
    return number if plain and abs(number) < 1e300 else None  # type: ignore[arg-type]
