"""Learning the shape of a target from pilot chains, where it cannot be computed."""

import math
from dataclasses import dataclass

import numpy as np

from chordwalk.arrays import Floats
from chordwalk.sampling import propriety
from chordwalk.sampling.landscape import Landscape, WalkSpec, summed
from chordwalk.sampling.sampler import Chains, Settings
from chordwalk.sampling.scatter import spread_out
from chordwalk.sampling.streams import derived_seed
from chordwalk.sampling.tuning import run
from chordwalk.spaces.forms import Form
from chordwalk.spaces.preparation.rounding import fit_gaussian
from chordwalk.spaces.preparation.system import IllConditioned

_LANDMARKS = 256
_ROUNDS, _ROUNDS_WHILE_SPREADING = 16, 80
# The rounds after which a quadratic is fitted to a log-density.
_FITS = 0, 2, 5
# Past this ratio of length to width, double precision cannot follow a slanting ridge.
_THINNEST = 1e11


@dataclass(frozen=True)
class Shape:
    """A square root of the covariance, and positions spread over the target."""

    axes: Floats
    landmarks: Floats
    # Where the pilot chains ended, those farthest apart first.
    ends: Floats


def sweeps(landscape: Landscape, axes: Floats, landmarks: Floats) -> WalkSpec:
    """The walk that needs nothing more tuned than its axes."""
    if landscape.target.asks:
        return {"method": "slice", "axes": axes, "landmarks": landmarks}
    return {"method": "coordinate", "axes": axes, "scan": "systematic"}


def adapt(landscape: Landscape, points: Floats, settings: Settings) -> Shape:
    """Run rounds of sweeps from `points`, and round the axes to each, until they stay put."""
    target, axes, landmarks = landscape.target, landscape.axes, points
    size = target.dimension
    rng = np.random.default_rng(derived_seed(settings.seed, "landmarks"))
    # More chains find more modes, and in few dimensions they cost little.
    count = 8 if not target.asks or size > 40 else 16 if size > 10 else 32
    starts = points[spread_out(np.linalg.solve(axes, points.T).T, count // 2)]
    chains = Chains.start(
        np.vstack([starts, np.resize(points[::-1], starts.shape)]),
        derived_seed(settings.seed, "pilot"),
    )
    thin = 1
    for number in range(_ROUNDS_WHILE_SPREADING):
        walk = target.walk(sweeps(landscape, axes, landmarks), thin)
        length = 16 if number == 0 else max(24, (8 * size + 200) // count)
        blocks = []
        for _ in range(-(-length // 8)):
            settings.report("rounding to the density")
            blocks.append(landscape.locate(run(walk, chains, 8, settings.threads)))
        positions = np.concatenate(blocks, axis=1)[:, 4:]
        pooled = positions.reshape(-1, size)
        # Some old landmarks stay, so that a piece that the chains have left is not forgotten.
        kept = points if target.tests else landmarks
        landmarks = np.vstack(
            [
                rng.permutation(pooled)[: 3 * _LANDMARKS // 4],
                rng.permutation(kept)[: _LANDMARKS // 4],
            ]
        )
        stretch, unchanged, correlation = _stretch(positions, axes)
        axes = axes @ stretch
        if target.log_density and number == 0:
            propriety.require_integrable_edges(landscape, pooled.mean(axis=0))
        if landscape.loose:
            _require_proper(landscape, axes, chains.positions, probe=number == 0)
        if unchanged and number > 0:
            if correlation < 0.8 or thin >= 8:
                break
            thin *= 2
        elif target.log_density and number in _FITS and size > 1:
            fitted = _fitted_axes(landscape, axes, positions)
            axes = axes if fitted is None else fitted
        if number >= _ROUNDS and np.linalg.norm(stretch, 2) < 2:
            break
    if landscape.loose:
        _require_proper(landscape, axes, chains.positions, probe=True)
    order = spread_out(np.linalg.solve(axes, chains.positions.T).T, count)
    return Shape(axes, landmarks, chains.positions[order])


def _require_proper(landscape: Landscape, axes: Floats, positions: Floats, probe: bool) -> None:
    units = np.linalg.norm(axes, axis=1)
    directions, lengths, _ = np.linalg.svd(axes / units[:, None])
    if lengths[0] > _THINNEST * lengths[-1] or units.max() > 1e80:
        raise propriety.endless(landscape, directions[:, 0] * units)
    if probe:
        propriety.require_falling_tails(landscape, axes, positions)


def _stretch(positions: Floats, axes: Floats) -> tuple[Floats, bool, float]:
    """The change of axes that the draws call for beyond their noise; whether that is next to
    none; and the largest correlation of successive draws along an axis."""
    chains, length, size = positions.shape
    # Within chains, since chains in different modes say nothing of the shape of either.
    away = positions - np.median(positions, axis=1, keepdims=True)
    away = np.linalg.solve(axes, away.reshape(-1, size).T).T
    # A heavy tail would throw the covariance about from round to round.
    limit = 5 * np.quantile(abs(away), 0.75, axis=0)
    away = np.clip(away, -limit, limit)
    spread = np.sqrt((away**2).mean(axis=0))
    spread[spread == 0] = 1e-3
    series = (away / spread).reshape(chains, length, size)
    correlations = 1 - (np.diff(series, axis=1) ** 2).mean(axis=(0, 1)) / 2
    typical = float(np.clip(np.median(correlations), 0, 1))
    effective = chains * max(2, length * (1 - typical**2) / (1 + typical**2))

    # Chance alone spreads the eigenvalues this far (Marchenko and Pastur 1967).
    values, vectors = np.linalg.eigh((away / spread).T @ (away / spread) / len(away))
    noise = (math.sqrt(size) + 1) / math.sqrt(effective)
    chance = (max(1 - noise, 0) ** 2 - 1e-9 < values) & (values < (1 + noise) ** 2)
    if chance.any():
        values[chance] = values[chance].mean()
    root = vectors * np.sqrt(np.maximum(values, 1e-10)) @ vectors.T
    unchanged = values.min() > 0.4 and values.max() < 1.5 * (1 + noise) ** 2
    unchanged = unchanged and spread.min() > 0.5 and spread.max() < 1.6
    return spread[:, None] * root, bool(unchanged), float(correlations.max())


def _fitted_axes(landscape: Landscape, axes: Floats, positions: Floats) -> Floats | None:
    """The axes of a Gaussian fitted to the log-density, if one fits it.

    Second differences take the square of the dimension in calls, which is the cost of a few dozen
    sweeps. To learn as much from draws would take tens of times the dimension in sweeps.
    """
    reduced, heights = landscape.reduced, landscape.target.heights
    size = len(axes)
    centre = positions[:, -1].mean(axis=0)
    around = reduced.moved(reduced.matrix @ centre)
    rates = (reduced.matrix @ axes).T
    steps = (
        axes.T * np.minimum(1, 0.45 * around.reach(np.stack([rates, -rates])).min(axis=0))[:, None]
    )
    middle = heights(centre[None])
    ahead, behind = heights(centre + steps), heights(centre - steps)
    if not np.isfinite(middle + ahead + behind).all():
        return None
    bends = 2 * middle - ahead - behind
    precision = np.diag(bends)
    for i in range(1, size):
        pairs = steps[i] + steps[:i]
        both = 2 * middle - heights(centre + pairs) - heights(centre - pairs)
        precision[i, :i] = precision[:i, i] = (both - bends[i] - bends[:i]) / 2
    if not np.isfinite(precision).all():
        return None
    values, vectors = np.linalg.eigh(precision)
    values = np.maximum(values, 1e-8 * max(values[-1], 1e-3))
    form = Form(np.zeros(size), (ahead - behind) / 2, vectors * values @ vectors.T)

    probes = positions[:, -4:].reshape(-1, size)
    actual = heights(probes)
    probes, actual = probes[np.isfinite(actual)], actual[np.isfinite(actual)]
    predicted = form(np.linalg.solve(steps.T, (probes - centre).T).T)
    if len(actual) < 8 or np.var(actual - predicted) > 0.3 * np.var(actual):
        return None
    to_steps = np.linalg.solve(steps.T, _left_inverse(reduced.embedding, axes))
    whole = Form(around.offsets, form.gradient @ to_steps, to_steps.T @ form.precision @ to_steps)
    try:
        rounded = fit_gaussian(around, summed([whole, *landscape.guides]))
    except IllConditioned:
        return None
    return rounded.reduced.matrix[reduced.tableau.basis] @ rounded.axes


def _left_inverse(embedding: Floats, axes: Floats) -> Floats:
    """From changes of the variables to changes of position, whatever the variables' units."""
    images = embedding @ axes
    units = np.linalg.norm(images, axis=1)
    units[units == 0] = 1
    return axes @ np.linalg.pinv(images / units[:, None]) / units
