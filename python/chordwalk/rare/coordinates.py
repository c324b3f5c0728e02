"""A space as independent blocks side by side: a point is one row of all their coordinates."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from chordwalk.arrays import Floats
from chordwalk.errors import InvalidInput
from chordwalk.rare.block import Block, Move
from chordwalk.rare.categorical import CategoricalBlock
from chordwalk.rare.leaning import MOST_FEATURES, Leaning, Rng
from chordwalk.rare.normal import NormalBlock
from chordwalk.spaces.discrete import Discrete
from chordwalk.spaces.inputs import Inputs
from chordwalk.spaces.marginals import Distribution, ProductDensity, Range


class Coordinates:
    """The blocks of a space. Constant inputs belong to none.

    Attributes:
        categorical: The block of categorical inputs, if there are any.
        repeats: Whether moves can come back to the very same scenario.
        leanings: For each block that can lean, its coordinates and the columns of its features.
    """

    def __init__(self, space: Any, rng: Rng) -> None:
        self.names: tuple[str, ...] = tuple(space.names)
        self.categories: Mapping[str, tuple[Any, ...]] = {}
        self.categorical: CategoricalBlock | None = None
        self.repeats = False
        self._constants = np.zeros(len(self.names))
        blocks: list[Block] = []
        discrete = space if isinstance(space, Discrete) else getattr(space, "discrete", None)
        if discrete is not None:
            self.categories, self.repeats = discrete.states, True
            self.categorical = CategoricalBlock(discrete, rng)
            blocks.append(self.categorical)
        if isinstance(space, Inputs):
            blocks += self._numeric_blocks(space, rng)
        elif discrete is None:
            blocks.append(_region_block(space, rng))
        edges = np.cumsum([0, *(block.width for block in blocks)]).tolist()
        column = {name: at for at, name in enumerate(self.names)}
        self._parts = [
            (block, slice(*ends), [column[name] for name in block.names])
            for block, ends in zip(blocks, itertools.pairwise(edges), strict=True)
        ]
        self.width: int = edges[-1]
        self.leanings: list[tuple[Leaning, slice, slice]] = []
        features = 0
        for block, part, _ in self._parts:
            if block.leaning is not None and block.leaning.size <= MOST_FEATURES:
                columns = slice(features, features := features + block.leaning.size)
                self.leanings.append((block.leaning, part, columns))

    @property
    def kept(self) -> float:
        """About what share of `draw_leaning`'s points is left, if they do not lean."""
        return math.prod(leaning.kept for leaning, _, _ in self.leanings)

    @property
    def combinations(self) -> float:
        """How many scenarios there are, possible or not."""
        if self.categorical is None or self.categorical.width < self.width:
            return np.inf
        return self.categorical.combinations

    def draw(self, count: int, rng: Rng) -> Floats:
        parts = [block.draw(count, rng) for block, _, _ in self._parts]
        return parts[0] if len(parts) == 1 else np.hstack([np.empty((count, 0)), *parts])

    def draw_leaning(
        self, count: int, rng: Rng, draw: Callable[[Leaning, slice], Floats]
    ) -> Floats:
        """Points whose leaning blocks come from `draw`, which is told their features' columns.

        Those that break a constraint are left out.
        """
        drawn = {part.start: draw(leaning, columns) for leaning, part, columns in self.leanings}
        points = np.hstack(
            [
                drawn[part.start] if part.start in drawn else block.draw(count, rng)
                for block, part, _ in self._parts
                if block.width
            ]
        )
        return points[~np.isnan(points).any(axis=1)] if np.isnan(points.sum()) else points

    def features(self, points: Floats) -> Floats:
        return np.hstack([leaning.features(points[:, part]) for leaning, part, _ in self.leanings])

    def values(self, points: Floats) -> Floats:
        """The inputs in the user's order, with a category as its state's index."""
        if len(self._parts) == 1 and self._parts[0][0].names == self.names:
            return self._parts[0][0].values(points)
        values = np.tile(self._constants, (len(points), 1))
        for block, part, columns in self._parts:
            values[:, columns] = block.values(points[:, part])
        return values

    def log_boost(self, points: Floats) -> Floats:
        """The log of how much more often than in the space itself such points are drawn."""
        if self.categorical is None:
            return np.zeros(len(points))
        return self.categorical.log_boost(points[:, : self.categorical.width])

    def moves(self, points: Floats, scores: Floats) -> list[tuple[slice, Move]]:
        """Each block's moves, with the coordinates that they change."""
        return [
            (part, move)
            for block, part, _ in self._parts
            for move in block.moves(points[:, part], scores)
        ]

    def _numeric_blocks(self, inputs: Inputs, rng: Rng) -> list[Block]:
        free: dict[str, Range | Distribution] = {}
        for name in inputs.independent:
            if isinstance(marginal := inputs.marginals[name], Range | Distribution):
                if marginal.low == marginal.high:
                    self._constants[self.names.index(name)] = marginal.low
                else:
                    free[name] = marginal
                    self.repeats |= not marginal.continuous
        blocks: list[Block] = [NormalBlock(free)] if free else []
        if (polytope := inputs.polytope) is not None:
            from chordwalk.rare.body import BodyBlock

            marginals = [inputs.numeric[name] for name in polytope.names]
            density = ProductDensity.of(marginals)
            source = inputs if density else polytope
            blocks.append(BodyBlock(polytope, source, density, rng, marginals))
        return blocks


def _region_block(space: Any, rng: Rng) -> Block:
    from chordwalk.rare.body import BodyBlock
    from chordwalk.spaces.polytope import Polytope

    if isinstance(space, Polytope):
        return BodyBlock(space, space, None, rng)
    if hasattr(space, "hull"):
        return BodyBlock(space.hull, space, lambda x: np.where(space.contains(x), 0, -np.inf), rng)
    raise InvalidInput(
        f"rare_event cannot move within a {type(space).__name__} space. "
        "Give Inputs, a Discrete model, a Polytope, an Ellipsoid or a Region."
    )
