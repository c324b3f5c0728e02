"""Fingerprints of what decides a run's result, by which a journal knows its study."""

import functools
import hashlib
import inspect
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chordwalk.formats.toml import SpaceKeys
from chordwalk.studies.description import Description

_DEEPEST = 12


def parts_of(description: Description, folder: Path, seed: int) -> dict[str, str]:
    """The precision, the budget, the time limit and the analysis are left out: they may change."""
    simulator = description.simulator
    parts = {key: getattr(description, key) for key in SpaceKeys.model_fields}
    if description.model is not None:
        parts["model"] = list(files_of([str(description.model)], folder).values())
    parts["sampling"] = description.sampling.model_dump()
    parts["simulator"] = simulator.function, simulator.command, simulator.vectorized
    return {key: _fingerprint(value) for key, value in parts.items()} | {"seed": str(seed)}


def files_of(words: Iterable[str], folder: Path) -> dict[str, str]:
    """The fingerprint of each word that names a file."""
    found = {}
    for word in words:
        try:
            if (path := folder / Path(word).expanduser()).is_file():
                with path.open("rb") as file:
                    found[word] = hashlib.file_digest(file, "sha256").hexdigest()
        except (OSError, ValueError, RuntimeError):
            continue
    return found


def _fingerprint(value: Any) -> str:
    digest = hashlib.sha256()
    for token in _tokens(value, ()):
        digest.update(repr(token).encode() + b"\0")
    return digest.hexdigest()


def _tokens(value: Any, within: tuple[int, ...]) -> Iterator[Any]:
    """What a value holds. A pickle would not do: it varies with addresses, paths and caches."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float) and not isinstance(value, bool):
        yield int(value) if isinstance(value, float) and value.is_integer() else value
    elif value is None or isinstance(value, bool | str | bytes | complex | range | Path):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    elif id(value) not in within and len(within) < _DEEPEST:
        yield "("
        for part in _contents(value):
            yield from _tokens(part, (*within, id(value)))
        yield ")"


def _contents(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(_fingerprint, value))
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, types.FunctionType):
        return _function(value)
    if isinstance(value, types.ModuleType | type | types.BuiltinFunctionType | np.ufunc):
        return [value.__name__]
    library = type(value).__module__.partition(".")[0]
    if library == "pandas" and hasattr(value, "to_numpy"):
        return list(getattr(value, "columns", ())), value.to_numpy()
    if library == "scipy" and hasattr(value, "icdf"):
        return [repr(value)]
    if library == "scipy" and hasattr(value, "kwds"):
        return value.dist.name, value.args, value.kwds, value.mean()
    # In the user's own classes, private attributes count too.
    private = "_" if library in ("chordwalk", "scipy") else "__"
    fields = {
        name: field
        for name, field in getattr(value, "__dict__", {}).items()
        if not name.startswith(private)
        and not isinstance(getattr(type(value), name, None), functools.cached_property)
    }
    return type(value).__name__, fields, type(value).__call__ if callable(value) else None


def _function(function: types.FunctionType) -> list[Any]:
    """Its code, and the values and the helpers of its own module that it uses."""
    used = {name: function.__globals__.get(name) for name in _names(function.__code__)}
    own = {
        name: value
        for name, value in used.items()
        if not inspect.isfunction(value) or value.__module__ == function.__module__
    }
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, own]


def _names(code: types.CodeType) -> Iterator[str]:
    import dis

    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
