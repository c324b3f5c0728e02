"""SALib's description of a problem, as inputs and groups."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from chordwalk.errors import InvalidInput, unknown


def is_problem(inputs: Any) -> bool:
    return (
        isinstance(inputs, Mapping)
        and "bounds" in inputs
        and ("names" in inputs or "num_vars" in inputs)
    )


def read_problem(problem: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, list[str]] | None]:
    """The mapping that `Inputs` takes, and the groups if the problem has any."""
    try:
        count = len(problem["bounds"])
        lists = {
            key: [str(item) for item in problem[key]]
            for key in ("names", "dists", "groups")
            if problem.get(key) is not None
        }
    except TypeError:
        raise InvalidInput(
            "In a SALib problem, bounds, names, dists and groups are lists."
        ) from None
    sizes = {key: len(items) for key, items in lists.items()}
    for key, size in (sizes | {"num_vars": problem.get("num_vars", count)}).items():
        if size != count:
            raise InvalidInput(f"The SALib problem has {count} bounds, but {size} for {key}.")
    names = lists.get("names", [f"x{number}" for number in range(count)])
    if len(set(names)) < count:
        raise InvalidInput("The SALib problem repeats a name. Give each input its own.")
    described = zip(names, lists.get("dists", ["unif"] * count), problem["bounds"], strict=True)
    groups: dict[str, list[str]] = {}
    for name, group in zip(names, lists.get("groups", ()), strict=False):
        groups.setdefault(group, []).append(name)
    return {name: _marginal(name, *rest) for name, *rest in described}, groups or None


def _marginal(name: str, kind: str, bounds: Any) -> Any:
    try:
        numbers = tuple(map(float, bounds))
        if kind == "unif":
            return _uniform(*numbers)
        makers = _makers()
        if kind in makers:
            return makers[kind](*numbers)
    except (TypeError, ValueError, ZeroDivisionError):
        raise InvalidInput(f"The bounds of {name}, {bounds!r}, do not describe a {kind}.") from None
    raise InvalidInput(f"For {name}: {unknown('SALib distribution', kind, ['unif', *makers])}")


def _uniform(low: float, high: float) -> tuple[float, float]:
    return low, high


def _makers() -> dict[str, Callable[..., Any]]:
    from scipy import stats

    def triangular(*numbers: float) -> Any:
        low, high, peak = numbers if len(numbers) == 3 else (0.0, *numbers)
        return stats.triang(peak, low, high - low)

    return {
        "logunif": lambda low, high: stats.loguniform(low, high),
        "triang": triangular,
        "norm": lambda mean, sd: stats.norm(mean, sd),
        "truncnorm": lambda low, high, mean, sd: stats.truncnorm(
            (low - mean) / sd, (high - mean) / sd, mean, sd
        ),
        "lognorm": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
        "weibull": lambda shape, scale, start=0.0: stats.weibull_min(shape, start, scale),
    }
