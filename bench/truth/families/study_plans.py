"""Studies that do not draw independent scenarios: designs, and noisy runs of every case.

Also studies whose budget for a rare failure is raised in steps.
"""

import contextlib
import random
import tempfile
from collections.abc import Callable, Iterable
from typing import Any
from unittest import mock

import numpy as np
from scipy import stats

import chordwalk as cw
from bench.truth.families.studies import normal_inputs, projection
from bench.truth.family import Family
from bench.truth.outcomes import Trial, declined, judge_mean, judge_probability
from chordwalk.studies import output_folder


def last_of(steps: Iterable[dict[str, Any]], function: Callable[[Any], Any], seed: int) -> Any:
    """Run a study with each set of keys in turn. No page is drawn and no input is ranked."""
    fixed = {"simulator": function, "importance": {"outputs": []}}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.object(output_folder, "write", return_value=[]),
    ):
        return [cw.study(keys | fixed, folder, seed=seed) for keys in steps][-1]


def mean_of_a_design(seed: int) -> Trial:
    """Outputs that a design may misjudge: pure interactions, steps, and distances to the edge."""
    rng = np.random.default_rng(seed)
    count, kind = int(rng.integers(2, 7)), seed % 3
    names = [f"x{k}" for k in range(count)]
    sizes = dict(zip(names, (10 ** rng.uniform(-2, 2, count)).tolist(), strict=True))
    if kind == 0:
        space: Any = cw.Inputs({name: stats.norm(3 * size, size) for name, size in sizes.items()})
        points = rng.normal(3, 1, (200_000, count))
    elif kind == 1:
        space = cw.Inputs({name: (0, size) for name, size in sizes.items()})
        points = rng.random((200_000, count))
    else:
        row = [1 / size for size in sizes.values()]
        space = cw.Polytope(A=[row], b=[1], lower=0, names=names)
        points = rng.dirichlet(np.ones(count + 1), 200_000)[:, :count]
    centre, spread, weights = points.mean(axis=0), points.std(axis=0), rng.normal(size=count)
    weights /= np.linalg.norm(weights)
    shapes: list[Callable[[Any], Any]] = [
        lambda z: (z[..., 0] * z[..., 1]) ** 2,
        lambda z: (z**2).sum(axis=-1),
        lambda z: np.abs(z).max(axis=-1),
        lambda z: np.exp(0.6 * z @ weights),
        lambda z: np.cos(3 * z @ weights),
        lambda z: 1.0 * (z @ weights > 0.8),
    ]
    shape = shapes[rng.integers(len(shapes))]
    values = shape((points - centre) / spread)

    def simulator(scenario: Any) -> float:
        return float(shape((np.array([scenario[n] / sizes[n] for n in names]) - centre) / spread))

    stop = {"runs": int(rng.integers(30, 200))} if rng.random() < 0.7 else {}
    keys = {"inputs": space, "sampling": {"method": "design"}, "stop": stop}
    study = last_of([keys], simulator, seed)
    if not study.converged:
        return declined(" ".join(study.reasons))
    mean, half_width = study.table.loc["y", ["mean", "half_width"]]
    return judge_mean(mean, half_width, exact=values.mean(), sd=values.std())


def replicated_cases(seed: int) -> Trial:
    """Cases of unequal probability and noise. An even seed judges the mean, an odd one a chance."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 7, 2)
    weights = [rng.dirichlet(np.full(size, 2.0)) for size in shape]
    chances, unit = np.outer(*weights), float(10 ** rng.uniform(-3, 3))
    means, sds = unit * rng.normal(size=shape), unit * 10 ** rng.uniform(-1, 0.3, shape)
    exact = float((chances * means).sum())
    inputs = {name: dict(enumerate(own.tolist())) for name, own in zip("ab", weights, strict=True)}
    table = means.tolist(), sds.tolist()

    def simulator(scenario: Any) -> float:
        return random.gauss(*(own[scenario["a"]][scenario["b"]] for own in table))

    # One study in eight does not say that it is noisy.
    replicates = int(rng.integers(1, 9))
    keys = {"inputs": inputs, "sampling": {"replicates": replicates} if replicates > 1 else {}}
    study = last_of([keys | {"failure": {"above": exact}}], simulator, seed)
    if seed % 2:
        found, chance = study.failure, (chances * stats.norm.sf(exact, means, sds)).sum()
        return judge_probability(found.probability, found.low, found.high, exact=chance)
    sd = float((chances * (sds**2 + (means - exact) ** 2)).sum() ** 0.5)
    mean, half_width = study.table.loc["y", ["mean", "half_width"]]
    return judge_mean(mean, half_width, exact=exact, sd=sd)


def budget_in_steps(seed: int) -> Trial:
    """Two criteria in unlike units, with a budget that is raised twice."""
    rng = np.random.default_rng(seed)
    inputs, scores = normal_inputs(rng)
    first, second = map(projection, np.linalg.qr(rng.normal(size=(len(inputs), 2)))[0].T)
    chances = 10 ** (rng.uniform(-6, -2) + rng.uniform(-0.5, 0.5, 2))
    units = (10 ** rng.uniform(-3, 3, 2)).tolist()
    limits = (stats.norm.isf(chances) * units).tolist()

    def simulator(scenario: Any) -> dict[str, float]:
        return {"load": units[0] * first(z := scores(scenario)), "gap": -units[1] * second(z)}

    keys = {
        "inputs": inputs,
        "failure": {"above": {"load": limits[0]}, "below": {"gap": -limits[1]}},
    }
    study = last_of([keys | {"stop": {"max_runs": n}} for n in (200, 400, 800)], simulator, seed)
    if not (found := study.failure).converged:
        return declined(" ".join(study.reasons))
    return judge_probability(
        found.probability, found.low, found.high, exact=1 - np.prod(1 - chances)
    )


FAMILIES = [
    Family("Studies: means of designs", mean_of_a_design, quick=1),
    Family("Studies: replicated cases", replicated_cases, quick=2),
    Family("Studies: budgets raised in steps", budget_in_steps, quick=1),
]
