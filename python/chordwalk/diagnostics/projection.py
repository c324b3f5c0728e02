"""A test of agreement on a combination of variables, where they are too many for the MPSRF.

The MPSRF seeks the worst direction in the draws that it then judges. With more dimensions than
effective draws, some direction always separates the chains. So the sample is split: the
first half of each chain chooses a direction, and the second half is judged along it.
"""

import numpy as np

from chordwalk.diagnostics.batch_summary import BatchSummary
from chordwalk.diagnostics.multivariate_psrf import (
    MOST_VARIABLES,
    limit_is_infinite,
    upper_limit,
    variance_ratio,
)
from chordwalk.diagnostics.quantities import ROUNDING
from chordwalk.diagnostics.rhat_ess import Agreement
from chordwalk.display import format_value
from chordwalk.errors import listing


def projected_disagreement(agreement: Agreement) -> str:
    """A sentence if the chains disagree along the chosen direction, and otherwise ""."""
    draws, summary, quantities = agreement.source.draws, agreement.summary, agreement.quantities
    (chains, length, _), count = draws.shape, int(summary["varies"].sum())
    if not agreement.converged or agreement.source.independent or chains < 2:
        return ""
    if count <= MOST_VARIABLES and not limit_is_infinite(count, chains, summary):
        return ""
    half = length // 2
    _, means, variances, _ = BatchSummary.of_draws(draws[:, :half], quantities, 0.95)
    centre, spread = means.mean(axis=0), np.sqrt(variances.mean(axis=0))
    usable = summary["varies"] & (spread > ROUNDING * abs(centre)) & (spread < np.inf)
    if not usable.any():
        return ""
    # The leading principal component of the chains' standardised means.
    loadings, weights = np.zeros((2, len(quantities)))
    offsets = (means - centre)[:, usable] / spread[usable]
    loadings[usable] = np.linalg.eigh(offsets @ offsets.T)[1][:, -1] @ offsets
    weights[usable] = loadings[usable] / spread[usable]
    projected = np.array(
        [
            np.concatenate([(block - centre) @ weights for block in quantities.blocks(chain, 16)])
            for chain in draws[:, half:]
        ]
    )
    between, within = projected.mean(axis=1).var(ddof=1), projected.var(axis=1, ddof=1).mean()
    ratio = variance_ratio(between / within, chains, length - half) if within else 0
    limit = upper_limit(1, chains, length - half, summary["ess_within"][usable].min() / chains / 2)
    if not ratio > limit:
        return ""
    leading = [quantities.labels[at] for at in np.argsort(-abs(loadings))[:3]]
    return (
        f"The chains disagree on a combination of many variables, led by {listing(leading)}. Along "
        f"the direction that parts their first halves, their second halves have a variance ratio "
        f"of {format_value(ratio)}, above its limit of {format_value(limit)}."
    )
