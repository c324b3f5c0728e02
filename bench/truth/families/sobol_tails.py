"""Sobol indices of models whose variance lies in tails, in rare states and past thresholds.

Each model is a sum of products of functions of single inputs, a threshold on a sum of normal
inputs, or a table of effects. A run claims an answer if the judged half-width is at most 0.05.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import integrate, stats

import chordwalk as cw
from bench.truth.family import Family
from bench.truth.outcomes import Trial, declined, judge_index

WIDEST = 0.05


@dataclass(frozen=True)
class Factor:
    """A function of one input, with its mean and variance."""

    law: Any
    function: Callable[[Any], Any]
    mean: float
    variance: float


@dataclass(frozen=True)
class Term:
    """A function of some inputs, with its variance and each input's first-order and total part."""

    laws: list[Any]
    function: Callable[[list[Any]], Any]
    variance: float
    first: list[float]
    total: list[float]


def product(factors: list[Factor]) -> Term:
    means = np.array([each.mean**2 for each in factors])
    variances = np.array([each.variance for each in factors])
    squares, others = means + variances, ~np.eye(len(factors), dtype=bool)
    return Term(
        [each.law for each in factors],
        lambda xs: np.prod([f.function(x) for f, x in zip(factors, xs, strict=True)], axis=0),
        squares.prod() - means.prod(),
        [own * means[rest].prod() for own, rest in zip(variances, others, strict=True)],
        [own * squares[rest].prod() for own, rest in zip(variances, others, strict=True)],
    )


def any_law(rng: np.random.Generator) -> Any:
    centre, unit = rng.uniform(-3, 3), 10 ** rng.uniform(-3, 3)
    laws = stats.norm(centre * unit, unit), stats.uniform(centre * unit, unit), stats.expon(0, unit)
    return laws[rng.integers(3)]


def linear(rng: np.random.Generator) -> Factor:
    law, mean = any_law(rng), rng.uniform(0, 2)
    centre, deviation = law.mean(), law.std()
    return Factor(law, lambda x: mean + (x - centre) / deviation, mean, 1.0)


def lognormal(rng: np.random.Generator) -> Factor:
    """A power of a lognormal input, or the exponential of a normal one."""
    sigma, unit = rng.uniform(0.3, 2), 10 ** rng.uniform(-2, 2)
    moments = np.exp(sigma**2 / 2), np.exp(sigma**2) * np.expm1(sigma**2)
    if rng.random() < 0.5:
        slope = sigma / unit * rng.choice([-1, 1])
        return Factor(stats.norm(unit, unit), lambda x: np.exp(slope * (x - unit)), *moments)
    power = rng.choice([1.0, 1.0, 2.0, -1.0])
    law = stats.lognorm(sigma / abs(power), scale=unit)
    return Factor(law, lambda x: (x / unit) ** power, *moments)


def rare_state(rng: np.random.Generator, probability: float) -> Factor:
    common = rng.dirichlet(np.ones(rng.integers(1, 5))) * (1 - probability)
    states = [*((f"mode {k}", p) for k, p in enumerate(common)), ("fault", probability)]
    law = dict(states[k] for k in rng.permutation(len(states)))
    return Factor(law, lambda x: x == "fault", probability, probability * (1 - probability))


def band(rng: np.random.Generator, probability: float) -> Factor:
    """The indicator of either tail of an input, or of a band within it."""
    law, start = any_law(rng), rng.choice([0, 1, 1, rng.random()]) * (1 - probability)
    low, high = law.ppf([start, min(1.0, start + probability)])
    variance = probability * (1 - probability)
    return Factor(law, lambda x: (low < x) & (x <= high), probability, variance)


def slanted_threshold(rng: np.random.Generator, probability: float) -> Term:
    """The indicator that a weighted sum of standard normal inputs passes a limit."""
    squares, limit = rng.dirichlet(np.full(rng.integers(2, 5), 2)), stats.norm.isf(probability)
    weights = np.sqrt(squares) * rng.choice([-1, 1], len(squares))

    def closed(correlation: float) -> float:
        """The covariance of two such indicators, by Plackett's identity."""
        area = integrate.quad(
            lambda t: np.exp(-(limit**2) / (1 + np.sin(t))), 0, np.arcsin(correlation)
        )
        return float(area[0] / (2 * np.pi))

    return Term(
        [stats.norm()] * len(weights),
        lambda xs: weights @ np.array(xs) > limit,
        closed(1),
        [closed(own) for own in squares],
        [closed(1) - closed(1 - own) for own in squares],
    )


@dataclass(frozen=True)
class Member:
    """A model, its inputs, and the exact value of the one index that is judged."""

    model: Callable[[pd.DataFrame], Any]
    inputs: dict[str, Any] | cw.Inputs
    name: str
    kind: str
    exact: float

    def judge(self, found: Any) -> Trial:
        columns = [self.kind, f"{self.kind}_low", f"{self.kind}_high"]
        estimate, low, high = found.table.loc[self.name, columns]
        if high - low > 2 * WIDEST:
            return declined(f"a half-width of {(high - low) / 2:.3f} after {found.runs:,} runs")
        return judge_index(estimate, low, high, exact=self.exact)


def member(rng: np.random.Generator, main: Term) -> Member:
    """Add up to three linear terms and two idle inputs, and judge an input of the main term."""
    terms = [main, *(product([linear(rng)]) for _ in range(rng.integers(4)))]
    shares = rng.dirichlet([4] + [2] * (len(terms) - 1))
    names = [[f"x{t}_{k}" for k in range(len(term.laws))] for t, term in enumerate(terms)]
    laws = [(f"idle{k}", any_law(rng)) for k in range(rng.integers(3))]
    for own, term in zip(names, terms, strict=True):
        laws += zip(own, term.laws, strict=True)
    unit, offset = 10 ** rng.uniform(-6, 6), rng.uniform(-100, 100)

    def model(rows: pd.DataFrame) -> Any:
        return unit * offset + unit * sum(
            np.sqrt(share / term.variance) * term.function([rows[n].to_numpy() for n in own])
            for share, term, own in zip(shares, terms, names, strict=True)
        )

    judged, kind = rng.integers(len(main.laws)), str(rng.choice(["first", "total"]))
    exact = shares[0] * getattr(main, kind)[judged] / main.variance
    inputs = dict(laws[k] for k in rng.permutation(len(laws)))
    return Member(model, inputs, names[0][judged], kind, float(np.clip(exact, 0, 1)))


def long_tails(rng: np.random.Generator) -> Member:
    factors = [lognormal(rng) for _ in range(rng.integers(1, 4))]
    return member(rng, product(factors + [linear(rng) for _ in range(rng.integers(2))]))


def rare_states(rng: np.random.Generator) -> Member:
    """One rare state, or two at once. Its effect may depend on another input, even by a jump."""
    probability, count = 10 ** rng.uniform(-6, -2), rng.choice([1, 1, 2])
    factors = [rare_state(rng, probability ** (1 / count)) for _ in range(count)]
    factors += [[], [linear(rng)], [band(rng, 0.4)]][rng.integers(3)]
    return member(rng, product(factors))


def tied_rare_states(rng: np.random.Generator) -> Member:
    """A fault whose chance depends on the weather, and which a constraint or table may tie to x.

    The model reads x only by its side of a limit, so the indices follow from a table of cells.
    """
    weathers, limit = [f"w{k}" for k in range(rng.integers(2, 5))], 10 ** rng.uniform(-2, -0.2)
    climate = rng.dirichlet(np.full(len(weathers), 3))
    faults = 10 ** rng.uniform(-7, -2.5) * rng.uniform(0, 2, len(weathers))
    table = np.column_stack([1 - faults, faults])
    tables: dict[str, Any] = {"valve | weather": dict(zip(weathers, table.tolist(), strict=True))}
    laws = {"weather": dict(zip(weathers, climate, strict=True)), "valve": ["open", "stuck"]}
    laws |= {"x": (0, 1), "load": stats.norm()}
    # The axes are the weather, the valve, and whether x is above the limit.
    sides, constraints = np.array([[limit, 1 - limit]] * 2), []
    if (tie := rng.integers(4)) == 3:
        tables["x | valve"], sides[1] = {"open": (0, 1), "stuck": (0, limit)}, [1, 0]
        del laws["x"]
    elif tie:
        constraints, sides[tie - 1, 1] = [f"valve == '{laws['valve'][2 - tie]}' or x < {limit}"], 0
    cells = (climate[:, None] * table)[:, :, None] * sides
    cells /= cells.sum()
    shares = rng.dirichlet([4, 2, 2]) * [rng.random() < 0.85, 1, 1]
    effects = np.sqrt(shares[1]) * rng.normal(size=(len(weathers), 1, 2)).repeat(2, axis=1)
    effects[:, 1] += np.sqrt(shares[0] / cells[:, 1].sum()) * rng.uniform(0.5, 1.5, (len(table), 1))
    effects -= (cells * effects).sum()

    def closed(others: tuple[int, ...]) -> float:
        """The variance of the mean effect, given all but these axes."""
        return float(((cells * effects).sum(others) ** 2 / (cells.sum(others) + 1e-300)).sum())

    def model(rows: pd.DataFrame) -> Any:
        weather = pd.Index(weathers).get_indexer(rows["weather"])
        cell = weather, 1 * (rows["valve"] == "stuck"), 1 * (rows["x"] > limit)
        return effects[cell] + np.sqrt(shares[2]) * rows["load"]

    at, kind = rng.choice([0, 1, 1, 1, 2]), str(rng.choice(["first", "total"]))
    part = closed(tuple({0, 1, 2} - {at})) if kind == "first" else closed(()) - closed((at,))
    exact = float(np.clip(part / (closed(()) + shares[2]), 0, 1))
    inputs = cw.Inputs(laws, constraints, tables=tables)
    return Member(model, inputs, ["weather", "valve", "x"][at], kind, exact)


def thresholds(rng: np.random.Generator) -> Member:
    probability, count = 10 ** rng.uniform(-3, -1.5), rng.integers(4)
    if not count:
        return member(rng, slanted_threshold(rng, probability))
    return member(rng, product([band(rng, probability ** (1 / count)) for _ in range(count)]))


def by_default(draw: Callable[[np.random.Generator], Member]) -> Callable[[int], Trial]:
    def trial(seed: int) -> Trial:
        problem = draw(np.random.default_rng(seed))
        return problem.judge(cw.sobol(problem.model, problem.inputs, seed=seed))

    return trial


FAMILIES = [
    Family("Sobol: products and exponentials", by_default(long_tails), quick=4),
    Family("Sobol: rare declared states", by_default(rare_states), quick=4),
    Family("Sobol: rare states of tied inputs", by_default(tied_rare_states), quick=2),
    Family("Sobol: thresholds", by_default(thresholds), quick=4),
]
