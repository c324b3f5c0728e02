"""Scenarios at each input's extremes and in each declared state, and how rare those are.

A part of the event that the score gives no hint of is often reached by one input alone. The tails
of an independent input are known exactly. Those of a dependent one are found by splitting on the
input itself, which costs no model run: with billiard flights in a uniform polytope, and otherwise
with differential-evolution moves (ter Braak 2006).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from chordwalk._util.arrays import Floats, Indices, Mask
from chordwalk.rare.level_chains import resample
from chordwalk.rare.proposals.blocks import (
    FARTHEST,
    Part,
    Proposals,
    ProposalSpace,
    RegionProposals,
    ScoreProposals,
    StateProposals,
)
from chordwalk.rare.tilting import Rng
from chordwalk.sampling.blocks.joint import JointBlock
from chordwalk.sampling.blocks.numeric import IndependentBlock
from chordwalk.spaces.joint import Joint
from chordwalk.spaces.marginals import coordinates_of

_SCORES = np.linspace(-9.5, 9.5, 153)
_PLAIN_DRAWS, _BULK_SHARES = 2000, np.array([0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95])
_SURVIVING, _STATE_POINTS = 0.25, 128
# Splitting moves this many coordinates at most, in all. Past that, a block's tails are those of
# its plain draws.
_MOST_WORK, _FLIGHT_WORK = 1e8, 4
# A state likelier than this needs no run of its own.
_COMMON_STATE = 0.1


@dataclass(frozen=True)
class Extreme:
    """One end of a numeric input, where `side` is -1 or 1, or else a category's `state`."""

    column: int
    side: int = 0
    state: int = 0


@dataclass(frozen=True)
class _Ladder:
    """Ever rarer tails of one input: their probabilities, and points (tails, points, width)."""

    part: Part
    shares: Floats
    points: Floats


class Extremes:
    """The extremes of a space, down to tails of probability `deepest`.

    Attributes:
        tables: For each numeric input that varies, some rising values and their normal scores.
        shallow: The inputs whose tails could not be followed that far.
    """

    def __init__(self, space: ProposalSpace, deepest: float, rng: Rng) -> None:
        self._space = space
        self.tables: dict[int, tuple[Floats, Floats]] = {}
        self.shallow: list[str] = []
        self._scores: dict[int, int] = {}  # The coordinate of each independent input.
        self._ladders: dict[Extreme, _Ladder] = {}
        self._states: dict[Extreme, tuple[Part, float]] = {}
        for part in space.parts:
            if isinstance(part.family.block, IndependentBlock):
                self._add_independent(part)
            else:
                self._add_dependent(part, deepest, rng)

    def listed(self, depth: float) -> list[Extreme]:
        """Both ends of every numeric input, and the uncommon states likelier than `depth`."""
        states = [
            each for each, (_, share) in self._states.items() if depth <= share < _COMMON_STATE
        ]
        return states + [Extreme(column, side) for column in self.tables for side in (1, -1)]

    def probability_of(self, state: Extreme) -> float:
        return self._states[state][1]

    def draw(self, extremes: Sequence[Extreme], depths: Floats, rng: Rng) -> Floats:
        """A point for each extreme, from about the tail of that depth, and otherwise usual."""
        points = self._space.draw(len(extremes), rng)
        for point, extreme, depth in zip(points, extremes, depths, strict=True):
            if extreme in self._ladders:
                ladder = self._ladders[extreme]
                level = np.abs(np.log(ladder.shares / depth)).argmin()
                point[ladder.part.coordinates] = rng.choice(ladder.points[level])
            elif extreme.side:
                score = min(-special.ndtri(depth), 0.99 * FARTHEST)
                point[self._scores[extreme.column]] = extreme.side * score
        for extreme in dict.fromkeys(each for each in extremes if not each.side):
            if extreme in self._ladders:
                continue
            part, rows = self._states[extreme][0], [each == extreme for each in extremes]
            fixed: Mask = np.equal(part.columns, extreme.column)
            given = np.where(fixed, extreme.state, points[rows, part.coordinates])
            points[rows, part.coordinates] = part.family.block.redraw(given, ~fixed, rng)
        return points

    def holds(self, extreme: Extreme, depth: float, values: Floats) -> Mask:
        """Which scenarios have the state, or lie in the tail of that depth."""
        own = values[:, extreme.column]
        if not extreme.side:
            return np.asarray(own == extreme.state)
        return extreme.side * np.interp(own, *self.tables[extreme.column]) >= -special.ndtri(depth)

    def _add_independent(self, part: Part) -> None:
        if not part.family.continuous:
            return  # All are constants.
        grid = part.family.values(np.repeat(_SCORES[:, None], part.family.width, axis=1))
        for at, own in enumerate(np.flatnonzero(grid[0] < grid[-1]).tolist()):
            self._scores[part.columns[own]] = part.coordinates.start + at
            self.tables[part.columns[own]] = _table(grid[:, own], _SCORES)

    def _add_dependent(self, part: Part, deepest: float, rng: Rng) -> None:
        family, names = part.family, part.family.block.names
        if isinstance(family, StateProposals):
            for column, shares in zip(part.columns, family.network.marginals(), strict=True):
                self._add_states(part, column, shares)
            return
        points = family.draw(_PLAIN_DRAWS, rng)
        values, numeric = family.values(points), []
        for at, name in enumerate(names):
            if name in self._space.categories:
                self._add_joint_states(part, at, values, rng)
            elif np.ptp(values[:, at]) > 1e-9 * np.abs(values[:, at]).max():
                numeric.append(at)
        if not numeric:
            return
        inputs, sides = np.repeat(numeric, 2), np.tile([1, -1], len(numeric))
        shares, levels, clouds = _split(part, points, inputs, sides, deepest, rng)
        if shares[-1] > deepest:
            self.shallow += [names[at] for at in numeric]
        for tail, (at, side) in enumerate(zip(inputs.tolist(), sides.tolist(), strict=True)):
            self._ladders[Extreme(part.columns[at], side)] = _Ladder(part, shares, clouds[:, tail])
        scores = special.ndtri(shares)
        scores = np.concatenate([scores[::-1], special.ndtri(_BULK_SHARES), -scores])
        for tail, at in enumerate(numeric):
            bulk = np.quantile(values[:, at], _BULK_SHARES)
            known = np.concatenate([-levels[::-1, 2 * tail + 1], bulk, levels[:, 2 * tail]])
            self.tables[part.columns[at]] = _table(np.sort(known), np.sort(scores))

    def _add_joint_states(self, part: Part, at: int, plain: Floats, rng: Rng) -> None:
        """The states of a category that is tied to numbers."""
        family, column = part.family, part.columns[at]
        count = len(self._space.categories[family.block.names[at]])
        shares = np.bincount(plain[:, at].astype(np.intp), minlength=count) / len(plain)
        if isinstance(family, ScoreProposals) and isinstance(family.source, JointBlock):
            for state in np.flatnonzero(shares < _COMMON_STATE).tolist():
                shares[state], points = _in_state(family, family.source.joint, at, state, rng)
                ladder = _Ladder(part, shares[[state]], points[None])
                self._ladders[Extreme(column, 0, state)] = ladder
        self._add_states(part, column, shares)

    def _add_states(self, part: Part, column: int, shares: Floats) -> None:
        for state in np.flatnonzero(shares).tolist():
            self._states[Extreme(column, 0, state)] = part, float(shares[state])


def _table(values: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Each distinct value once, with the score nearest to zero among those that give it."""
    order = np.argsort(np.abs(scores), kind="stable")
    order = order[np.isfinite(values[order])]
    distinct, first = np.unique(values[order], return_index=True)
    return distinct, scores[order][first]


def _in_state(
    family: ScoreProposals, joint: Joint, at: int, state: int, rng: Rng
) -> tuple[float, Floats]:
    """About a state's probability, and normal scores that give it, by importance resampling.

    The other scores are widened, so that the state's parents take rare states too. Its own score is
    then put within the range that gives the state.
    """
    scores = rng.standard_normal((_PLAIN_DRAWS, family.width))
    variable, wide = joint.variables[at], 1 + 3 / np.sqrt(family.width)
    scores[::2] *= wide
    squares = np.einsum("ij,ij->i", scores, scores) - scores[:, at] ** 2
    logs = -np.logaddexp(0, squares * (1 - wide**-2) / 2 - (family.width - 1) * np.log(wide))
    value = coordinates_of(joint.laws[joint.names[at]], np.full(len(scores), float(state)))
    rows = joint.rows_of(variable, joint.from_scores(scores.T))
    first, last = np.clip(variable.law.span(value, value, rows), -FARTHEST, FARTHEST)
    sign = np.where(first > 0, -1, 1)  # The nearer tail has the digits.
    first, last = special.ndtr(sign * first), special.ndtr(sign * last)
    scores[:, at] = sign * special.ndtri(first + (last - first) * rng.random(len(scores)))
    weights = 2 * np.exp(logs) * np.abs(last - first) * np.isfinite(family.log_density(scores))
    weights *= family.values(scores)[:, at] == state
    if not weights.any():
        return 0.0, scores[:0]
    return float(weights.mean()), scores[resample(weights, _STATE_POINTS, rng)]


def _split(
    part: Part, plain: Floats, inputs: Indices, sides: Indices, deepest: float, rng: Rng
) -> tuple[Floats, Floats, Floats]:
    """Split towards the given side of each of the block's given inputs, all at once.

    Returns each level's probability, its value times the side (levels, tails), and points beyond it
    (levels, tails, points, width).
    """
    family, tails = part.family, np.arange(len(inputs))[:, None]
    size = 32 + 4 * min(family.width, 16)
    heights = sides[:, None] * family.values(plain).T[inputs]
    best = np.argsort(-heights, axis=1, kind="stable")[:, :size]
    points, heights = plain[best], heights[tails, best]
    shares, levels, clouds = [size / len(plain)], [heights[:, -1].copy()], [points.copy()]
    flat = isinstance(family, RegionProposals) and family.flat
    work = (_FLIGHT_WORK if flat else _steps(family)) * points.size * max(1, len(part.columns) / 16)
    if not family.continuous or work * math.log(deepest / shares[0], _SURVIVING) > _MOST_WORK:
        shares.append(1 / len(plain))
        return (
            np.array(shares),
            np.array([*levels, heights[:, 0]]),
            np.array([points, points])[:, :, :1],
        )
    kept, stride = int(_SURVIVING * size), np.full((len(inputs), 1, 1), family.width**-0.5)

    def height(points: Floats, tail: Indices) -> Floats:
        return sides[tail] * family.values(points)[np.arange(len(tail)), inputs[tail]]

    while shares[-1] > deepest:
        order = np.argsort(-heights, axis=1, kind="stable")
        level = heights[tails[:, 0], order[:, kept]]
        before, points = points, points[tails, order[:, np.arange(size) % kept]]
        if flat:
            assert isinstance(family, RegionProposals)
            ends = zip(points, inputs.tolist(), sides.tolist(), level.tolist(), strict=True)
            points = np.array([family.spread_beyond(*each, rng) for each in ends])
        else:
            _evolve(family, points, before, height, level, stride, rng)
        heights = height(np.vstack(list(points)), tails.repeat(size)).reshape(heights.shape)
        shares.append(shares[-1] * kept / size)
        levels.append(level)
        clouds.append(points)
    return np.array(shares), np.array(levels), np.array(clouds)


def _steps(family: Proposals) -> int:
    return 8 + 2 * family.width


def _evolve(
    family: Proposals,
    points: Floats,
    donors: Floats,
    height: Callable[[Floats, Indices], Floats],
    levels: Floats,
    stride: Floats,
    rng: Rng,
) -> None:
    """Move each tail's points in place, by differences between its donors, and tune its stride."""
    shape = tails, size = points.shape[:2]
    logs = family.log_density(points.reshape(tails * size, -1)).reshape(shape)
    for step in range(_steps(family)):
        jumps = donors[:, rng.permutation(size)] - donors[:, rng.permutation(size)]
        if step % 4 == 3:
            # A little noise in every direction keeps the points from collapsing into a subspace.
            noise = 0.1 * np.abs(jumps).mean(axis=2, keepdims=True)
            jumps += noise * rng.standard_normal(jumps.shape)
        tried = points + jumps * (stride * rng.exponential(size=(1, size, 1)))
        after = family.log_density(tried.reshape(tails * size, -1)).reshape(shape)
        moved = after > logs - rng.standard_exponential(shape)
        if moved.any():
            own = np.nonzero(moved)[0]
            moved[moved] = height(tried[moved], own) >= levels[own]
        points[moved], logs[moved] = tried[moved], after[moved]
        stride *= np.exp(moved.mean(axis=1) - 0.3)[:, None, None]
