"""Mixtures and regions in pieces, inside the promise of the search for modes."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import chordwalk as cw
from bench.truth.family import Family
from bench.truth.outcomes import Trial, declined, judge_mean

Function = Callable[[np.ndarray], np.ndarray]
# The least share of scattered points that a mode or piece has, and how many are used to check it.
PROMISE, CHECKED = 1e-3, 20_000


def judge_share(run: cw.Run, share: Function, exact: float) -> Trial:
    if run.stop_reason != "converged":
        return declined(" ".join(run.reasons))
    values = share(run.draws.reshape(-1, len(run.names))).reshape(run.draws.shape[:2])
    found = cw.batch_means(values.astype(float))
    return judge_mean(found.mean, found.half_width, exact=exact, sd=np.sqrt(exact * (1 - exact)))


def random_root(rng: np.random.Generator, size: int, widths: tuple[float, float]) -> np.ndarray:
    """A square root of a covariance: a sphere, or an ellipsoid in any orientation."""
    stretch = np.exp(rng.choice([0, 0.5]) * rng.uniform(-1, 1, size))
    width = np.exp(rng.uniform(*np.log(widths)))
    return width * stretch[:, None] * stats.ortho_group.rvs(size, random_state=rng)


def normal_terms(weights: np.ndarray, centers: np.ndarray, roots: np.ndarray) -> Function:
    """The log of each term of a normal mixture, a row each."""
    inverses, levels = np.linalg.inv(roots), np.log(weights) - np.linalg.slogdet(roots)[1]

    def terms(x: np.ndarray) -> np.ndarray:
        scores = (x - centers[:, None]) @ inverses
        return levels[:, None] - np.einsum("kij,kij->ki", scores, scores) / 2

    return terms


class Mixture(NamedTuple):
    space: cw.Polytope
    weights: np.ndarray
    centers: np.ndarray
    roots: np.ndarray
    # The mode that the fewest scattered points lead to.
    rarest: int


def random_mixture(seed: int, bounded: bool) -> Mixture:
    """Two to five normal modes in 2 to 20 dimensions, each inside the promise.

    A point is counted for the term that is largest there. Without bounds, the promise must hold
    whichever mode is met first.
    """
    rng = np.random.default_rng(seed)
    size, count = int(rng.integers(2, 21)), int(rng.integers(2, 6))
    weights = 0.05 + (1 - 0.05 * count) * rng.dirichlet(np.ones(count))
    narrowest, rarest = 0.1, np.zeros(1)
    while rarest.min() < PROMISE:
        centers = rng.uniform(-1, 1, (count, size)) * rng.uniform(2, 7)
        roots = np.array([random_root(rng, size, (narrowest, 1)) for _ in range(count)])
        deviations = np.linalg.norm(roots, axis=1)
        reach = (abs(centers) + 6 * deviations).max()  # The bounds cut off no mass that matters.
        boxes = [(0, reach)] if bounded else zip(centers, 15 * deviations, strict=True)
        for middle, half in boxes:
            points = middle + half * rng.uniform(-1, 1, (CHECKED, size))
            largest = normal_terms(weights, centers, roots)(points).argmax(axis=0)
            shares = np.bincount(largest, minlength=count) / CHECKED
            if (rarest := shares).min() < PROMISE:
                break
        narrowest **= 0.8  # In many dimensions only modes of like widths are inside the promise.

    units = 10 ** rng.uniform(-3, 3, size)
    origin = rng.uniform(-3, 3, size) * units
    half = units * (reach if bounded else np.inf)
    space = cw.Polytope(lower=origin - half, upper=origin + half)
    return Mixture(space, weights, origin + centers * units, roots * units, int(rarest.argmin()))


def mixture(seed: int, bounded: bool) -> Trial:
    """The weight of the mode that the fewest scattered points lead to."""
    space, weights, centers, roots, chosen = random_mixture(seed, bounded)
    terms = normal_terms(weights, centers, roots)
    density = cw.LogDensity(lambda x: np.logaddexp.reduce(terms(x)), vectorized=True)
    run = cw.sample(space, density, seed=seed, threads=1)
    return judge_share(run, lambda x: special.softmax(terms(x), axis=0)[chosen], weights[chosen])


def pieces(seed: int) -> Trial:
    """The share of the smallest of 2 to 5 disjoint ellipsoids and slanting boxes, in 2 to 5
    dimensions. They fill at most 1 part in 20 to 500 of their box. Half have a density too."""
    rng = np.random.default_rng(seed)
    size, count = int(rng.integers(2, 6)), int(rng.integers(2, 6))
    square = rng.random(count) < 0.5
    unit_volumes = np.where(square, 2**size, np.pi ** (size / 2) / special.gamma(size / 2 + 1))
    volumes = 20 ** rng.random(count)
    roots = np.array([random_root(rng, size, (1, 1)) for _ in range(count)])
    roots *= (volumes / unit_volumes / abs(np.linalg.det(roots)))[:, None, None] ** (1 / size)
    extents = np.where(square[:, None], abs(roots).sum(axis=1), np.linalg.norm(roots, axis=1))
    reach = max(extents.max(), (volumes.sum() * 10 ** rng.uniform(1.3, 2.7)) ** (1 / size) / 2)
    apart = np.zeros(1)
    while apart.sum() < count * (count - 1):
        reach *= 1.001
        centers = rng.uniform(-1, 1, (count, size)) * (reach - extents)
        apart = (abs(centers - centers[:, None]) > extents + extents[:, None]).any(axis=2)
    units, inverses = 10 ** rng.uniform(-3, 3, size), np.linalg.inv(roots)

    def within(x: np.ndarray) -> np.ndarray:
        scores = (x / units - centers[:, None]) @ inverses
        inside = np.einsum("kij,kij->ki", scores, scores) < 1
        inside[square] = (abs(scores[square]) < 1).all(axis=2)
        return inside

    levels = rng.uniform(-1, 1, count) * (seed % 2)
    density = cw.LogDensity(lambda x: levels @ within(x), vectorized=True) if seed % 2 else None
    half = reach * units
    region = cw.Region(lambda x: within(x).any(axis=0), -half, half, vectorized=True)
    run, chosen = cw.sample(region, density, seed=seed, threads=1), volumes.argmin()
    masses = volumes * np.exp(levels)
    return judge_share(run, lambda x: within(x)[chosen], masses[chosen] / masses.sum())


FAMILIES = [
    Family("Mixtures in a box", functools.partial(mixture, bounded=True), quick=2),
    Family("Mixtures without bounds", functools.partial(mixture, bounded=False), quick=2),
    Family("Regions in pieces", pieces, quick=2),
]
