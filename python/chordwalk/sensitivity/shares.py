"""First-order, total and Shapley indices of a game, with 95% intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from chordwalk.arrays import Floats, Mask
from chordwalk.sensitivity.games import Game, Shares

KINDS = ("first", "total", "shapley")


@dataclass(frozen=True)
class Evidence:
    """What limits the precision of a model's indices."""

    # At the game's points: the model less its mean, and the response less the model.
    fitted: Floats
    residuals: Floats
    # The share of the variance that the model may have missed or misplaced.
    doubt: float
    # Whether the points also stand in for the distribution of the inputs.
    sampled: bool
    serial: bool = False
    # The share of the evidence that the points hold, where they are only some of the rows.
    fraction: float = 1.0
    # Added to every half-width: at least what rounding may cost.
    margin: float = 1e-9

    def half_widths(self, shares: Shares) -> Floats:
        """From each row's influence on v(S), as in Williamson et al. (2021)."""
        fitted, means, values = self.fitted, shares.means, shares.values[:, None]
        influence = 2 * self.residuals * (means - values * fitted)
        if self.sampled:
            influence += (2 * fitted - means) * means - values * fitted**2
        batches = min(len(fitted), 16 if self.serial else 400)
        starts = np.linspace(0, len(fitted), batches, endpoint=False).astype(np.intp)
        influence -= influence.mean(axis=1, keepdims=True)
        sums = np.add.reduceat(influence, starts, axis=1)
        error = sums.std(axis=1, ddof=1) * np.sqrt(batches * self.fraction) / (fitted @ fitted)
        return special.stdtrit(batches - 1, 0.975) * error + self.margin

    def columns(self, kind: str, values: Floats, half_widths: Floats) -> dict[str, Floats]:
        """The doubtful variance may belong wholly to an input, or not at all."""
        values, doubt = np.clip(values, 0, 1), min(self.doubt, 1.0)
        low = values * (1 - doubt) - half_widths
        high = values * (1 - doubt) + doubt + half_widths
        return {kind: values, f"{kind}_low": low.clip(0, 1), f"{kind}_high": high.clip(0, 1)}


def unknown_columns(count: int, kinds: tuple[str, ...] = KINDS) -> dict[str, Floats]:
    """For a model that predicts nothing: no share is claimed, and none is ruled out."""
    ends = {"": 0.0, "_low": 0.0, "_high": 1.0}
    return {kind + end: np.full(count, value) for kind in kinds for end, value in ends.items()}


def ordered(columns: dict[str, Floats]) -> dict[str, Floats]:
    """The estimates, and then their limits."""
    return {name: columns[name] for name in sorted(columns, key=lambda name: "_" in name)}


def index_columns(
    game: Game, sets: Mask, evidence: Evidence, rng: np.random.Generator
) -> tuple[dict[str, Floats], Floats]:
    """The columns of a table with a row a set, and each set's main effect at the game's points."""
    given, others = game.closed(sets), game.closed_without(sets)
    first, total = evidence.half_widths(given), evidence.half_widths(others)
    effects, errors = game.shapley(rng)
    # A Shapley effect averages over all sets; these two are the extremes among them.
    shapley = np.hypot(np.maximum(first, total), 2 * np.sqrt(sets @ errors**2))
    columns = {
        **evidence.columns("first", given.values, first),
        **evidence.columns("total", 1 - others.values, total),
        **evidence.columns("shapley", sets @ effects, shapley),
    }
    return columns, given.means
