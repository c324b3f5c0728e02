"""Importance sampling of rare states, where tables or constraints tie the inputs together.

A `Proposal` moves each input by itself, which needs independence. Here the joint distribution is
tilted instead: its density is multiplied by a factor for each rare state that a point has. That is
one more table in the network, so the tilted inputs are drawn exactly, under the same constraints.
The factors come from one sweep of iterative proportional fitting (Deming and Stephan 1940).
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from chordwalk._util.arrays import Floats, Mask
from chordwalk.errors import LimitExceeded
from chordwalk.sampling.blocks.block import Block
from chordwalk.sampling.blocks.categorical import CategoricalBlock
from chordwalk.sampling.blocks.joint import JointBlock, RestrictedBlock, joint_block
from chordwalk.sensitivity.population import Population
from chordwalk.spaces.copula import INDEPENDENCE
from chordwalk.spaces.factors import Categories, Factor
from chordwalk.spaces.joint import Joint, connected, network

_RARE = 0.01
_PILOT_DRAWS = 8192
# The share of the tilted draws for all rare states together, and the most for one of them.
_RARE_SHARE, _LARGEST_SHARE = 0.4, 0.2
_MOST_CORRECTIONS = 6


@dataclass(frozen=True)
class _TiltedBlock:
    """`factors` has, for some variables, a factor of at least 1 for each state.

    `scale` is the ratio of the tilted density to the plain one where all factors are 1.
    """

    block: Block
    factors: Mapping[str, Floats]
    scale: float = 1.0

    def density(self, points: Floats) -> Floats:
        """The ratio of the densities, at an array (the block's variables, ...) of points."""
        ratio = np.full(points.shape[1:], self.scale)
        for name, factors in self.factors.items():
            ratio *= factors[points[self.block.names.index(name)].astype(np.intp)]
        return ratio


class Tilt:
    """The inputs' distribution, with the rare states of the categories in `names` made common.

    A state is rare if its share of some plain draws is under `rarity`.
    """

    def __init__(
        self, population: Population, names: Collection[str], seed: int, rarity: float = _RARE
    ) -> None:
        self._population, rng = population, np.random.default_rng([seed, 4])
        found = [
            (joint, rare)
            for joint, plain in _networks(population, names)
            if (rare := _rare_states(plain, names, rarity, rng))
        ]
        count = sum(int(each.sum()) for _, rare in found for each in rare.values())
        share = min(_LARGEST_SHARE, _RARE_SHARE / max(1, count))
        column = {name: at for at, name in enumerate(population.names)}
        self._parts: list[tuple[_TiltedBlock, list[int]]] = []
        for joint, rare in found:
            # A network too dense for exact probabilities keeps its plain draws.
            with contextlib.suppress(LimitExceeded):
                if factors := _fitted_factors(joint, rare, share):
                    tilted = _corrected(joint, factors, share, rng)
                    self._parts.append((tilted, [column[name] for name in joint.names]))

    def __bool__(self) -> bool:
        """Whether any state is raised."""
        return bool(self._parts)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent points, an array (count, inputs)."""
        points = self._population.draw(count, rng)
        for part, columns in self._parts:
            points[:, columns] = part.block.draw(count, rng)
        return points

    def density(self, points: Floats) -> Floats:
        """The density relative to the inputs' own, at an array (inputs, ...) of points."""
        ratio = np.ones(points.shape[1:])
        for part, columns in self._parts:
            ratio *= part.density(points[columns])
        return ratio


def _networks(population: Population, names: Collection[str]) -> Iterator[tuple[Joint, Block]]:
    """Each set of tied inputs that holds one of `names`, with the block that draws it.

    Tilting a correlated category would change its copula too, so those sets are left out.
    """
    for block, _ in population.blocks:
        if isinstance(block, JointBlock | RestrictedBlock):
            if block.categories.keys().isdisjoint(block.joint.copula.names):
                yield block.joint, block
        elif isinstance(block, CategoricalBlock):
            labels = connected(block.names, [each.variables for each in block.model.factors])
            for label in np.unique(labels[[name in names for name in block.names]]):
                model = block.model._only(list(compress(block.names, labels == label)))
                laws = {
                    n: Categories.of(n, own, np.ones(len(own))) for n, own in model.states.items()
                }
                yield Joint(laws, model.factors, INDEPENDENCE, (), ()), CategoricalBlock(model)


def _shares(block: Block, points: Floats, name: str) -> Floats:
    """The share of the points that has each state of one category."""
    states = points[:, block.names.index(name)].astype(np.intp)
    return np.bincount(states, minlength=len(block.categories[name])) / len(points)


def _rare_states(
    block: Block, names: Collection[str], rarity: float, rng: np.random.Generator
) -> dict[str, Mask]:
    """Which states plain draws seldom have, for each category that has such states."""
    if not (own := [name for name in block.categories if name in names]):
        return {}
    points = block.draw(_PILOT_DRAWS, rng)
    rare = {name: _shares(block, points, name) < rarity for name in own}
    return {name: each for name, each in rare.items() if each.any()}


def _tilted(joint: Joint, factors: Mapping[str, Floats]) -> Joint:
    added = (Factor(f"the rare states of {name}", (name,), own) for name, own in factors.items())
    return replace(joint, factors=(*joint.factors, *added))


def _fitted_factors(joint: Joint, rare: Mapping[str, Mask], share: float) -> dict[str, Floats]:
    """Factors that give each possible rare state about this share, before the constraints.

    The categories are taken in turn, so a state that follows from a raised one is not raised again.
    """
    factors: dict[str, Floats] = {}
    for name, states in rare.items():
        # A root of the network has no parents, so its table holds its own probabilities.
        tables = network(joint.categories, _tilted(joint, factors).factors, [name])
        weights = next(table for each, _, table in tables if each == name)[0]
        weights = weights / weights.sum()
        if (raised := states & (weights > 0) & (weights < share)).any():
            factors[name] = np.divide(share, weights, out=np.ones(len(weights)), where=raised)
    return factors


def _corrected(
    joint: Joint, factors: Mapping[str, Floats], share: float, rng: np.random.Generator
) -> _TiltedBlock:
    """Lower the factors of states that the constraints favour, lest they take all the draws."""
    for _ in range(_MOST_CORRECTIONS):
        tilted = _TiltedBlock(joint_block(_tilted(joint, factors)), factors)
        points = tilted.block.draw(_PILOT_DRAWS, rng)
        raised = tilted.density(points.T) > 1
        if raised.mean() < 1.5 * _RARE_SHARE:
            break
        # The odds of a state are proportional to its factor.
        shares = {name: _shares(tilted.block, points, name) for name in factors}
        excess = {name: own / (1 - own + 1 / _PILOT_DRAWS) / share for name, own in shares.items()}
        factors = {n: np.maximum(1, own / np.maximum(1, excess[n])) for n, own in factors.items()}
    return replace(tilted, scale=float(np.mean(1 / tilted.density(points.T))))
