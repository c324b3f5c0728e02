"""`chordwalk sample`: from a model file to draws."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chordwalk._util.files import file_digest
from chordwalk._util.signals import hold_signals
from chordwalk.cli.common import (
    JsonOption,
    ReportOption,
    SchedulerOption,
    SeedOption,
    Status,
    WorkersOption,
    attempt,
    check_outputs,
    option,
    pairs,
    present,
    tell,
)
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
from chordwalk.errors import (
    CallbackError,
    ChordwalkError,
    InvalidInput,
    UnboundedRegion,
    entry_point,
)

if TYPE_CHECKING:
    from chordwalk.sampling.checkpoints import Checkpoint
    from chordwalk.sampling.run import Run

_STATUSES = {"budget": Status.NOT_CONVERGED, "interrupted": Status.INTERRUPTED}


def command(
    model: Annotated[
        Path, typer.Argument(help="A .lp, .mps, .xml, .json, .mat, .bif, .xosc or .toml file.")
    ],
    ess: Annotated[
        float | None, option("Stop at this effective sample size. [default: 1000]", "N")
    ] = None,
    draws: Annotated[
        int | None, option("Draws a chain: exact alone, a minimum beside a target.", "N")
    ] = None,
    half_width: Annotated[
        list[str] | None,
        option("Stop when means are known to within E. Repeat it to name variables.", "[NAME=]E"),
    ] = None,
    relative: Annotated[
        bool, typer.Option("--relative", help="Read --half-width in standard deviations.")
    ] = False,
    mpsrf: Annotated[float | None, option("Stop when the MPSRF is below this.", "R")] = None,
    max_draws: Annotated[int | None, option("The budget, in draws a chain.", "N")] = None,
    max_seconds: Annotated[float | None, option("A limit on the time.", "S")] = None,
    given: Annotated[
        list[str] | None, option("Evidence in a discrete model. Repeatable.", "NAME=STATE")
    ] = None,
    bound: BoundOption = None,
    knock_out: KnockOutOption = None,
    medium: MediumOption = None,
    cap: CapOption = None,
    objective: ObjectiveOption = None,
    near_optimum: NearOptimumOption = None,
    measurements: Annotated[
        Path | None,
        option("Weight the draws by a table with the columns reaction, value and sd.", "TABLE"),
    ] = None,
    remove_loops: Annotated[
        bool,
        typer.Option(
            "--remove-loops", help="Take loops out of the draws, which are then not uniform."
        ),
    ] = False,
    show: Annotated[
        list[str] | None,
        option("Put this variable first in the summary and the page. Repeatable.", "NAME"),
    ] = None,
    chains: Annotated[int, option("The number of chains.", "N")] = 8,
    method: Annotated[
        str, option("auto, hit-and-run, coordinate, billiard or gibbs.", "M")
    ] = "auto",
    scan: Annotated[str, option("systematic or random.", "ORDER")] = "systematic",
    thin: Annotated[int | None, option("Moves a stored draw. [default: tuned]", "N")] = None,
    rounding: Annotated[bool, typer.Option(help="Round the region before walking.")] = True,
    keep_draws: Annotated[
        bool, typer.Option(help="Keep the draws, or only means and their errors.")
    ] = True,
    seed: SeedOption = None,
    threads: Annotated[int | None, option("Threads to use. [default: all cores]", "N")] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    checkpoint: Annotated[
        Path | None, option("Save the run here as it goes; resume if the file exists.", "FILE")
    ] = None,
    checkpoint_seconds: Annotated[float, option("The time between checkpoints.", "S")] = 10,
    output: Annotated[
        Path | None, option("Write the draws: .csv, .parquet or .nc.", "FILE", "-o", "--output")
    ] = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw from a model until the chains can be trusted."""
    # Sampling uses one BLAS thread. Setting that before NumPy loads avoids starting idle ones.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from chordwalk._util.executors import open_executor
    from chordwalk.formats.output import check_output
    from chordwalk.formats.spaces.dispatch import read
    from chordwalk.sampling import arguments, driver, loop
    from chordwalk.sampling.checkpoints import Checkpoint
    from chordwalk.sampling.goal import Goal
    from chordwalk.sampling.origin import checked_shown, origin_of
    from chordwalk.sampling.progress import Progress
    from chordwalk.sampling.run import with_measurements_checked
    from chordwalk.spaces.cycles import Stoichiometry

    edits = Edits(cap, medium, bound, knock_out, objective, near_optimum)
    inputs = [model, *edits.files, *filter(None, [measurements])]
    check_outputs(output, checkpoint, page=report, inputs=inputs)
    if not keep_draws and remove_loops:
        raise InvalidInput("--no-keep-draws leaves no draws for --remove-loops. Drop one.")
    if not keep_draws and output is not None:
        raise InvalidInput("--no-keep-draws leaves no draws for -o. Use --json or --report.")
    if output is not None:
        check_output(output)
    progress = Progress(max_seconds)
    goal = Goal.checked(draws, ess, _half_widths(half_width), relative, mpsrf, max_draws)
    shape: dict[str, Any] = {
        "chains": chains,
        "method": method,
        "scan": scan,
        "thin": thin,
        "rounding": rounding,
    }
    settings = arguments.checked_settings(seed=seed, threads=threads, **shape)
    evidence = pairs("--given", given or [])
    space = edits.apply(_given(read(model), evidence))
    density = _likelihood(measurements, space)
    if remove_loops:
        Stoichiometry(space)  # What is no flux model is refused before any work.
    identity = {
        "model": file_digest(model) if checkpoint or output else None,
        "given": evidence,
        "measurements": measurements and file_digest(measurements),
        "keep_draws": keep_draws,
        **edits.identity(),
        **shape,
    }
    origin = identity | origin_of(space, density)
    origin["shown"] = checked_shown(show or [], space.names)
    saved = run = None
    if checkpoint is not None:
        run = Checkpoint(checkpoint, checkpoint_seconds, identity, warn=tell).load(seed)
        saved = Checkpoint(checkpoint, checkpoint_seconds, origin, warn=tell)

    with open_executor(workers, scheduler) as executor:
        how = loop.Execution(threads, executor, progress, saved.after_chunk if saved else None)
        errors = []
        try:
            if run is None:
                run = driver.begin(space, density, settings, goal, None, keep_draws, how)
            else:
                run = loop.extend(replace(run, origin=origin), goal, space, None, None, how)
                run = with_measurements_checked(run)
        except UnboundedRegion as error:
            raise suggesting_cap(error) from None
        except CallbackError as error:
            if error.run is None or not error.run.length:
                raise
            run, errors = error.run, [str(error)]
        hold_signals()
        # Hand over the result before closing the executor, which waits for its workers.
        run = run.showing(show) if show else run
        run, unsaved = _save(run, space if remove_loops else None, output, saved, origin)
        errors += unsaved
        footer = ""
        if keep_draws and not (output or checkpoint):
            footer = "\n\nThe draws were not written. To keep them, add: -o draws.csv"
        present(run, report if run.length else None, as_json, errors, footer)
    raise typer.Exit(_STATUSES.get(run.stop_reason, Status.DONE))


def _save(
    run: "Run",
    looped: Any,
    output: Path | None,
    checkpoint: "Checkpoint | None",
    origin: dict[str, Any],
) -> tuple["Run", list[str]]:
    """Write the checkpoint, and then the draws, less their loops if `looped` is their model.

    Returns the run as it was written, and what failed, with where the run is instead.
    """
    from chordwalk.formats.output import write_draws
    from chordwalk.sampling.checkpoints import rescue

    unsaved = attempt(checkpoint.save, run) if checkpoint else []
    final, unwritten = run, []
    if looped is not None and run.length:
        from chordwalk.fluxes.loop_removal import without_loops

        try:
            final = entry_point(without_loops)(run, looped)
        except (ChordwalkError, KeyboardInterrupt) as error:
            unwritten = [f"The loops were not removed. {str(error) or 'It was interrupted.'}"]
    # A run that ended in warm-up must not replace an earlier file with an empty one.
    if output and run.length and not unwritten:
        unwritten = attempt(write_draws, final, output)
    errors = unsaved + unwritten
    if not errors or (output and not unwritten):
        return final, errors
    if checkpoint and not unsaved:
        place: Path | None = checkpoint.path
    else:
        place = rescue(
            run, origin, [path for path in (output, checkpoint and checkpoint.path) if path]
        )
    if place is None:
        return final, [
            *errors,
            f"No other folder could take the run. --seed {run.seed} repeats it.",
        ]
    return final, [
        *errors,
        f"The run is saved in {place}\nTo write its draws or go on from it, repeat the command "
        "with that file as --checkpoint. cw.load reads it too.",
    ]


def _half_widths(texts: list[str] | None) -> float | dict[str, float] | None:
    if not texts:
        return None
    single = len(texts) == 1 and "=" not in texts[0]
    named = {"": texts[0]} if single else pairs("--half-width", texts, from_right=True)
    try:
        widths = {name: float(text) for name, text in named.items()}
    except ValueError:
        raise InvalidInput(f"--half-width takes a number such as 0.01, not {texts}.") from None
    return widths[""] if single else widths


def _likelihood(measurements: Path | None, space: Any) -> Any:
    from chordwalk.formats.spaces.flux_tables import read_measurements
    from chordwalk.spaces.polytope import Polytope

    if measurements is not None and not isinstance(space, Polytope):
        raise InvalidInput("--measurements is for a linear program or a metabolic model.")
    return measurements and read_measurements(measurements, space.names)


def _given(space: Any, evidence: dict[str, str]) -> Any:
    if evidence and not hasattr(space, "given"):
        raise InvalidInput("--given is for discrete models, such as a .bif file.")
    return space.given(evidence) if evidence else space
