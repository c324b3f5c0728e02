"""The coordinates in which a search moves: those of each block of the space, side by side."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chordwalk._util.arrays import Floats
from chordwalk.rare.billiard import BilliardMoves
from chordwalk.rare.categorical_moves import CategoricalMoves
from chordwalk.rare.crank_nicolson import CrankNicolsonMoves
from chordwalk.rare.moves import BlockMoves, Move
from chordwalk.rare.restricted import GibbsMoves, PavedMoves, RejectionMoves, kept_share
from chordwalk.rare.tilting import MOST_FEATURES, Rng, Tilting
from chordwalk.sampling.blocks.block import Block
from chordwalk.sampling.blocks.categorical import CategoricalBlock
from chordwalk.sampling.blocks.joint import JointBlock, RestrictedBlock
from chordwalk.sampling.blocks.product import Product
from chordwalk.sampling.blocks.region import RegionBlock
from chordwalk.sampling.blocks.transformed import TransformedBlock
from chordwalk.spaces.marginals import Distribution


def _moves_for(block: Block, rng: Rng) -> BlockMoves:
    if isinstance(block, TransformedBlock):
        return CrankNicolsonMoves(block)
    if isinstance(block, RegionBlock):
        return BilliardMoves(block, rng)
    if isinstance(block, CategoricalBlock):
        return CategoricalMoves(block, rng)
    if isinstance(block, RestrictedBlock) and block.exact:
        kept = kept_share(block)
        return RejectionMoves(block, kept) if kept else PavedMoves(block)
    return GibbsMoves(block)


class Coordinates:
    """A point is one row of the coordinates of all blocks, with the categories first.

    Attributes:
        categorical: The moves of the categorical inputs, if there are any.
        parts: For each block, its moves, its coordinates, and the columns of its inputs.
        repeats: True if some input is discrete, so that a move can leave a scenario as it was.
        tiltings: For each block that can be tilted, its tilts, its coordinates, and the columns
            of its features.
    """

    def __init__(self, space: Any, rng: Rng) -> None:
        product = Product(space)
        self.names, self.categories = product.names, product.categories
        self.repeats = bool(self.categories) or any(
            isinstance(each, Distribution) and not each.continuous
            for each in product.marginals.values()
        )
        tied = (
            each for each, _ in product.blocks if isinstance(each, JointBlock | RestrictedBlock)
        )
        self.repeats |= any(block.joint.jumps.all() for block in tied)
        ordered = sorted(product.blocks, key=lambda pair: not isinstance(pair[0], CategoricalBlock))
        blocks = [_moves_for(block, rng) for block, _ in ordered]
        self.categorical = blocks[0] if isinstance(blocks[0], CategoricalMoves) else None
        edges = np.cumsum([0, *(block.width for block in blocks)]).tolist()
        parts = itertools.starmap(slice, itertools.pairwise(edges))
        self.parts = list(zip(blocks, parts, (columns for _, columns in ordered), strict=True))
        self.width: int = edges[-1]
        self.tiltings: list[tuple[Tilting, slice, slice]] = []
        features = 0
        for block, part, _ in self.parts:
            if block.tilting is not None and block.tilting.size <= MOST_FEATURES:
                columns = slice(features, features := features + block.tilting.size)
                self.tiltings.append((block.tilting, part, columns))

    @property
    def kept(self) -> float:
        """The approximate share of untilted draws that meet the constraints."""
        return math.prod(tilting.kept for tilting, _, _ in self.tiltings)

    @property
    def slow_to_search(self) -> bool:
        """True if some block has no good tilts, and no moves as fast as plain billiards."""
        return any(
            not moves.tilting or (type(moves.block) is RegionBlock and moves.tilting.kept < 0.5)
            for moves, _, _ in self.parts
            if moves.width and not getattr(moves.block, "uniform", False)
        )

    @property
    def combinations(self) -> float:
        """How many scenarios there are, possible or not."""
        if self.categorical is None or self.categorical.width < self.width:
            return np.inf
        return self.categorical.combinations

    def draw(self, count: int, rng: Rng) -> Floats:
        return np.hstack([block.draw(count, rng) for block, _, _ in self.parts])

    def draw_tilted(self, count: int, rng: Rng, draw: Callable[[Tilting, slice], Floats]) -> Floats:
        """Points in which each block that can be tilted comes from `draw(tilts, feature columns)`.

        Points that break a constraint are left out.
        """
        drawn = {part.start: draw(tilting, columns) for tilting, part, columns in self.tiltings}
        points = np.hstack(
            [
                drawn[part.start] if part.start in drawn else block.draw(count, rng)
                for block, part, _ in self.parts
                if block.width
            ]
        )
        return points[~np.isnan(points).any(axis=1)] if np.isnan(points.sum()) else points

    def features(self, points: Floats) -> Floats:
        return np.hstack([tilting.features(points[:, part]) for tilting, part, _ in self.tiltings])

    def values(self, points: Floats) -> Floats:
        """The inputs in the user's order, with a category as its state's index."""
        if len(self.parts) == 1:
            return self.parts[0][0].values(points)
        values = np.empty((len(points), len(self.names)))
        for block, part, columns in self.parts:
            values[:, columns] = block.values(points[:, part])
        return values

    def log_boost(self, points: Floats) -> Floats:
        """Return the log of the factor by which each point is oversampled for its rare states."""
        if self.categorical is None:
            return np.zeros(len(points))
        return self.categorical.log_boost(points[:, : self.categorical.width])

    def moves(self, points: Floats, scores: Floats) -> list[tuple[slice, Move]]:
        """Each block's moves, with the coordinates that they change."""
        return [
            (part, move)
            for block, part, _ in self.parts
            if block.width
            for move in block.moves(points[:, part], scores)
        ]
