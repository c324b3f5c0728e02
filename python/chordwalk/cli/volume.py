"""`chordwalk volume`: the volume of the polytope in a model file."""

from pathlib import Path
from typing import Annotated

import typer

from chordwalk.cli.common import JsonOption, SeedOption, Status, option, present
from chordwalk.cli.editing import (
    BoundOption,
    CapOption,
    Edits,
    KnockOutOption,
    MediumOption,
    NearOptimumOption,
    ObjectiveOption,
    suggesting_cap,
)
from chordwalk.errors import UnboundedRegion

_STATUSES = {"budget": Status.NOT_CONVERGED, "interrupted": Status.INTERRUPTED}


def command(
    model: Annotated[Path, typer.Argument(help="A linear program or a metabolic model.")],
    half_width: Annotated[
        float, option("Stop when the natural log of the volume is known to within E.", "E")
    ] = 0.1,
    max_seconds: Annotated[float | None, option("A limit on the time.", "S")] = None,
    bound: BoundOption = None,
    knock_out: KnockOutOption = None,
    medium: MediumOption = None,
    cap: CapOption = None,
    objective: ObjectiveOption = None,
    near_optimum: NearOptimumOption = None,
    seed: SeedOption = None,
    threads: Annotated[int | None, option("Threads to use. [default: all cores]", "N")] = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate the volume of a model's feasible set, with a 95% interval."""
    from chordwalk.formats.spaces.dispatch import read
    from chordwalk.volumes.estimate import volume

    space = Edits(cap, medium, bound, knock_out, objective, near_optimum).apply(read(model))
    try:
        found = volume(
            space, half_width=half_width, seed=seed, max_seconds=max_seconds, threads=threads
        )
    except UnboundedRegion as error:
        raise suggesting_cap(error) from None
    present(found, None, as_json)
    raise typer.Exit(_STATUSES.get(found.stop_reason, Status.DONE))
