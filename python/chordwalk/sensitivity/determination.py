"""CoD and CoI as Most and Will define them, on the polynomial that the user asks for."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from chordwalk.arrays import Floats, Mask
from chordwalk.sensitivity.basis import Basis
from chordwalk.sensitivity.regression import LeastSquares, Moments, Polynomial

MOST_TERMS = 6000


@dataclass(frozen=True)
class Determination:
    """A value for each response; in `coi`, a row a set of inputs."""

    polynomial: Polynomial | None
    cod: Floats
    adjusted_cod: Floats
    coi: Floats
    # Whether the fit is better than pure noise would give, at the 1% level.
    significant: Mask
    notes: list[str]


def determine(
    basis: Basis, asked: Polynomial, points: Floats, responses: Floats, sets: Mask
) -> Determination:
    rows, size = len(points), asked.size(basis)
    kind: Polynomial | None = asked
    notes = []
    if size > min(rows - 2, MOST_TERMS):
        # So many terms would fit any response exactly, and show a CoD of 1.
        simpler = [
            Polynomial(n, both) for n in (3, 2) for both in (True, False) if n <= asked.degree
        ]
        fitting = [
            each
            for each in simpler
            if each.interactions <= asked.interactions
            and each.size(basis) <= min(rows / 2, MOST_TERMS)
        ]
        if Polynomial(1).size(basis) <= min(rows - 2, MOST_TERMS):
            fitting.append(Polynomial(1))
        kind = fitting[0] if fitting else None
        cause = f"too many for {rows:,} rows" if size > rows - 2 else f"over {MOST_TERMS:,}"
        outcome = f"are those of the {kind} polynomial" if kind else "cannot be given"
        notes.append(
            f"The {asked} polynomial has {size:,.0f} terms, {cause}: CoD and CoI {outcome}."
        )
    if kind is None:
        nothing = np.full(responses.shape[1], np.nan)
        return Determination(
            None, nothing, nothing, np.tile(nothing, (len(sets), 1)), nothing > 0, notes
        )
    terms = kind.terms(basis)
    fit = LeastSquares(Moments.gather(basis, terms, points, responses))
    members = basis.members(terms)
    coi = np.array([fit.loss(np.asarray(members[:, inputs].any(axis=1))) for inputs in sets])
    freedom = rows - 1 - fit.rank
    significant = special.betainc(freedom / 2, fit.rank / 2, 1 - fit.cod) < 0.01
    adjusted = 1 - (1 - fit.cod) * (rows - 1) / freedom
    return Determination(kind, fit.cod, adjusted, coi, significant, notes)
