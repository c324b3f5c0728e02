"""ArviZ's NetCDF files: a group `posterior` whose variables lie along `chain` and `draw`."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chordwalk._util.arrays import Floats
from chordwalk._util.resources import require_memory
from chordwalk.diagnostics.drawset import DrawSet, as_drawset, with_sample_stats
from chordwalk.errors import ChordwalkError, InvalidFile, import_extra
from chordwalk.formats.text import read_bytes, require_room

# xarray takes milliseconds to read each NetCDF variable, whatever its length.
_MOST_SEPARATE = 100
# NetCDF's rule for names, within ASCII.
_LEGAL_NAME = re.compile(r"\w[ -.0-~]{0,200}(?<! )", re.ASCII)


def import_xarray() -> ModuleType:
    for module in ("h5py", "h5netcdf"):
        import_extra(module, "arviz")
    return import_extra("xarray", "arviz")


def write_posterior(
    path: Path, draws: Floats, names: Sequence[str], categories: Mapping[str, Sequence[Any]]
) -> None:
    """A NetCDF variable for each name if they are few and legal, or else one array `x` of all."""
    axes = ("chain", "draw")
    coordinates = {axis: np.arange(size) for axis, size in zip(axes, draws.shape, strict=False)}
    variables: dict[str, Any]
    if len(names) <= _MOST_SEPARATE and all(_is_legal(name, axes) for name in names):
        variables = {name: (axes, draws[..., place]) for place, name in enumerate(names)}
    else:
        # The axis is called "x_dim_0", as ArviZ would call it by default. A more natural name such
        # as "variable" is reserved by ArviZ.
        variables = {"x": ((*axes, "x_dim_0"), draws)}
        coordinates["x_dim_0"] = np.array(names, dtype=object)
    states = {name: list(map(str, states)) for name, states in categories.items()}
    notes = {"inference_library": "chordwalk", "states": json.dumps(states)}
    posterior = import_xarray().Dataset(variables, coordinates, notes)
    _write(path, posterior, group="posterior")


def read_posterior(path: Path) -> tuple[DrawSet, int]:
    """The posterior draws, and how many of their transitions diverged."""
    xarray = import_xarray()
    try:
        groups = xarray.open_groups(io.BytesIO(read_bytes(path, limit=None)), engine="h5netcdf")
        if "/posterior" not in groups:
            raise InvalidFile(f"{path} has no group named posterior, so it holds no ArviZ draws.")
        posterior = groups["/posterior"]
        require_room(path, posterior.nbytes)
        found = with_sample_stats(as_drawset(posterior), groups.get("/sample_stats"))
        divergences = int(np.sum(groups.get("/sample_stats", {}).get("diverging", 0)))
        if posterior.attrs.get("inference_library") == "chordwalk":
            axes = [axis for axis in posterior.dims if axis not in ("chain", "draw")]
            names = posterior[axes[0]].values if axes else found.names
            states = json.loads(posterior.attrs.get("states", "{}"))
            categories = {name: tuple(each) for name, each in states.items() if name in names}
            found = replace(found, names=tuple(map(str, names)), categories=categories)
    except ChordwalkError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InvalidFile(f"Cannot read {path} as NetCDF 4: {error}") from None
    return found, divergences


def write_columns(path: Path, names: Sequence[str], columns: Sequence[NDArray[Any]]) -> None:
    """A NetCDF variable for each column, along the dimension `row`."""
    if illegal := [name for name in names if not _is_legal(name, ())]:
        raise InvalidFile(f"NetCDF does not allow the name {illegal[0]!r}. Write CSV or Parquet.")
    variables = {
        name: ("row", column.astype(str) if column.dtype == object else column)
        for name, column in zip(names, columns, strict=True)
    }
    _write(path, import_xarray().Dataset(variables))


def _write(path: Path, dataset: Any, group: str | None = None) -> None:
    # HDF5 crashes the process when it closes a file after a failed write, so it writes to memory.
    require_memory(2 * dataset.nbytes, "Writing NetCDF", "Write CSV instead.")
    image = io.BytesIO()
    dataset.to_netcdf(image, group=group, engine="h5netcdf")
    path.write_bytes(image.getvalue())


def _is_legal(name: str, taken: Sequence[str]) -> bool:
    return name not in taken and bool(_LEGAL_NAME.fullmatch(name))
