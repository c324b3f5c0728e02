"""A C++ simulator with no Python and no tuning: on polytopes in awkward units, and on mixtures."""

from pathlib import Path

import numpy as np
from scipy import linalg, stats

import chordwalk as cw
from bench.support import embedded
from bench.truth.families.modes import random_mixture
from bench.truth.family import Family
from bench.truth.outcomes import Trial, declined, judge_mean

HALF_WIDTH = 0.04


def hidden_product(
    rng: np.random.Generator, largest: int
) -> tuple[cw.Polytope, np.ndarray, np.ndarray]:
    """A product of simplices and intervals in disguise, its mean, and a root of its covariance.

    Some blocks are seen through a skewed linear map, some variables are totals of others, and the
    equalities are mixed and repeated. Each variable and row has a unit from 1e-6 to 1e6.
    """
    size = round(np.exp(rng.uniform(np.log(3), np.log(largest))))
    means, roots, views, sums = [], [], [], []
    while (used := sum(map(len, means))) < size:
        count = int(rng.integers(1 if used else 2, size - used + 1))
        if (used and rng.random() < 0.4) or count == 1:
            means.append(np.full(count, 0.5))
            roots.append(np.eye(count) / np.sqrt(12))
        else:
            means.append(np.full(count, 1 / count))
            roots.append((np.eye(count) - 1 / count) / np.sqrt(count * (count + 1)))
            sums.append(np.pad(np.ones(count), (used, size - used - count)))
        view = np.eye(count)
        if count > 1 and rng.random() < 0.5:
            turns = stats.ortho_group.rvs(count, size=2, random_state=rng)
            view = turns[0] * 10 ** rng.uniform(-1.5, 1.5, count) @ turns[1]
        views.append(view)

    # The variables are view @ u for the plain coordinates u, and then some totals of those.
    totals = rng.normal(size=(rng.integers(0, size // 2 + 2), size))
    totals *= rng.random(totals.shape) < 0.5
    view, back = linalg.block_diag(*views), linalg.block_diag(*map(np.linalg.inv, views))
    back = np.pad(back, ((0, 0), (0, len(totals))))
    spread = np.vstack([view, totals @ view])
    mean, root = spread @ np.concatenate(means), spread @ linalg.block_diag(*roots)
    equalities = np.vstack([np.array(sums) @ back, np.hstack([totals, -np.eye(len(totals))])])
    if rng.random() < 0.5:
        equalities = rng.normal(size=(len(equalities) + 2, len(equalities))) @ equalities
    # A coordinate that is a variable has bounds, and any other has a row.
    plain = np.pad(np.diag(view) == 1, (0, len(totals)))
    rows = np.vstack([equalities, back[~plain[:size]]])
    low = np.append(equalities @ mean, np.zeros(len(rows) - len(equalities)))
    high = np.append(equalities @ mean, np.ones(len(rows) - len(equalities)))

    units, row_units = (10 ** rng.uniform(-6, 6, count) for count in (len(mean), len(rows)))
    offsets = rng.normal(size=len(mean)) * rng.choice([0, 1, 1000])
    order = rng.permutation(len(mean))
    space = cw.Polytope.from_rows(
        (row_units[:, None] * rows / units)[:, order],
        row_units * (low + rows @ offsets),
        row_units * (high + rows @ offsets),
        lower=(units * (np.where(plain, 0, -np.inf) + offsets))[order],
        upper=(units * (np.where(plain, 1, np.inf) + offsets))[order],
        names=[f"x{j}" for j in range(len(mean))],
        row_names=[f"r{i}" for i in range(len(rows))],
    )
    return space, (units * (mean + offsets))[order], (units[:, None] * root)[order]


def simulator(seed: int, program: Path | None = None, largest: int = 300) -> Trial:
    """The mean of t + t^2, where t is a standardised sum of a few variables. It is exactly 1."""
    rng = np.random.default_rng(seed)
    space, mean, root = hidden_product(rng, largest)
    spread = np.linalg.norm(root, axis=1)
    moving = np.flatnonzero(spread > 0)
    chosen = rng.choice(moving, min(len(moving), rng.integers(1, 4)), replace=False)
    weights = np.zeros(len(mean))
    weights[chosen] = rng.normal(size=len(chosen)) / spread[chosen]
    weights /= np.linalg.norm(weights @ root)
    try:
        found, half_width = embedded.mean(
            program or embedded.compiled(), space, weights, mean, HALF_WIDTH, seed
        )
    except embedded.Refused as refusal:
        return declined(refusal)
    # No standard deviation here is below that for a uniform t, so this judges strictly.
    return judge_mean(found, half_width, exact=1, sd=np.sqrt(1.8))


def mixture(seed: int, program: Path | None = None) -> Trial:
    """The weight of the mode that is hardest to find, from a start in another. Half have bounds."""
    space, weights, centers, roots, rarest = random_mixture(seed, bounded=bool(seed % 2))
    order = np.roll(np.arange(len(weights)), -rarest)
    terms = weights[order], centers[order], roots[order]
    try:
        found, half_width = embedded.first_weight(
            program or embedded.compiled(), space, *terms, HALF_WIDTH / 2, seed
        )
    except embedded.Refused as refusal:
        return declined(refusal)
    exact = weights[rarest]
    return judge_mean(found, half_width, exact=exact, sd=np.sqrt(exact * (1 - exact)))


# A member needs the library built, so tests/cpp has the quick checks.
FAMILIES = [
    Family("C++ alone, equalities and units", simulator, quick=0),
    Family("C++ alone, mixtures", mixture, quick=0),
]
