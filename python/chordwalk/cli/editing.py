"""The options that edit a model, for each command that reads a polytope."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from chordwalk._util.files import file_digest
from chordwalk.cli.common import option, pairs, tell
from chordwalk.errors import InvalidInput, UnboundedRegion, listing

BoundOption = Annotated[
    list[str] | None,
    option(
        "Set a variable's bounds. An empty side stays, and one number fixes it. Repeatable.",
        "NAME=LOW:HIGH",
    ),
]
KnockOutOption = Annotated[list[str] | None, option("Fix a reaction at 0. Repeatable.", "NAME")]
MediumOption = Annotated[
    Path | None,
    option("Allow only the uptakes in a table with the columns reaction and uptake.", "TABLE"),
]
CapOption = Annotated[float | None, option("Cut bounds beyond ±X, infinite ones too, to ±X.", "X")]
ObjectiveOption = Annotated[
    str | None, option("The variable to maximise. [default: the model's objective]", "NAME")
]
NearOptimumOption = Annotated[
    float | None, option("After the other edits, hold this fraction of the optimum.", "F")
]


def suggesting_cap(error: UnboundedRegion) -> UnboundedRegion:
    return UnboundedRegion(f"{error} --cap 1000 limits every variable to ±1000.")


@dataclass(frozen=True)
class Edits:
    """The values of the options above, in the order in which they are applied."""

    cap: float | None = None
    medium: Path | None = None
    bound: list[str] | None = None
    knock_out: list[str] | None = None
    objective: str | None = None
    near_optimum: float | None = None

    @property
    def files(self) -> list[Path]:
        """The inputs, which no output may replace."""
        return [self.medium] if self.medium else []

    def identity(self) -> dict[str, Any]:
        """JSON values by which a checkpoint knows its edits. An option that is not used is None."""
        return {
            **vars(self),
            "medium": self.medium and file_digest(self.medium),
            "bound": sorted(self.bound or ()) or None,
            "knock_out": sorted(self.knock_out or ()) or None,
        }

    def apply(self, space: Any) -> Any:
        """The edited space. With no edits, it may be of any kind."""
        from chordwalk.spaces.polytope import Polytope

        used = [key for key, value in vars(self).items() if value not in (None, [])]
        if used and not isinstance(space, Polytope):
            raise InvalidInput(
                f"--{used[0].replace('_', '-')} is for a linear program or a metabolic model."
            )
        if self.cap is not None:
            space = space.with_bounds(cap=self.cap)
        if self.medium is not None:
            from chordwalk.formats.spaces.flux_tables import read_medium

            space, closed = read_medium(self.medium, space)
            if closed:
                tell(f"The medium closes the uptake by {listing(closed)}.")
        if bounds := self._bounds():
            space = space.with_bounds(bounds)
        if self.objective is not None:
            space = space.with_objective(self.objective)
        return space if self.near_optimum is None else space.near_optimum(self.near_optimum)

    def _bounds(self) -> dict[str, Any]:
        texts = pairs("--bound", self.bound or [], from_right=True)
        if both := texts.keys() & set(self.knock_out or ()):
            raise InvalidInput(f"--bound and --knock-out both name {min(both)}. Drop one.")
        bounds = {name: _bound(name, text) for name, text in texts.items()}
        return bounds | dict.fromkeys(self.knock_out or (), 0)


def _bound(name: str, text: str) -> Any:
    try:
        sides = [float(side) if side.strip() else None for side in text.split(":")]
    except ValueError:
        sides = []
    numbers = [side for side in sides if side is not None]
    if not numbers or len(sides) > 2 or any(map(math.isnan, numbers)):
        raise InvalidInput(
            f"--bound {name}={text} cannot be read. Write {name}=-5:10 for both bounds, "
            f"{name}=-5: or {name}=:10 for one, or {name}=2.5 to fix it."
        )
    return sides if len(sides) == 2 else sides[0]
