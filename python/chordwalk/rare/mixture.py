"""A mixture of laws that each lean towards one part of an event."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from chordwalk.arrays import Floats
from chordwalk.rare.coordinates import Coordinates
from chordwalk.rare.leaning import Leaning, Rng

# Of a component's points, this share with the largest weights count alike when it moves.
_LEVELLED = 0.25
_CLUSTER_PASSES = 3
_SETTLED_COUNT = 15
# Two components are one if their divergence is below this. For shifts it is the squared distance.
_SAME = 1.5
_SURELY_APART = 8.0
_HEDGE = 0.4


@dataclass(frozen=True)
class Mixture:
    """Blocks that cannot lean keep their own law in every component.

    Attributes:
        means: A row a component, of the features' means over `counts` effective points.
        shares: How often each is drawn from.
    """

    space: Coordinates
    means: Floats
    counts: Floats
    shares: Floats

    def __len__(self) -> int:
        return len(self.shares)

    @classmethod
    def even(cls, space: Coordinates, means: Floats, counts: Floats) -> Self:
        return cls(space, means, counts, np.full(len(counts), 1 / max(1, len(counts))))

    @classmethod
    def around(cls, space: Coordinates, points: Floats, most: int) -> Self:
        """Cluster the points. Each seed is the point that the seeds before it reach the least."""
        features = space.features(points)
        chosen = [0]
        if most > 1:
            slopes, constants = cls.even(space, features, np.full(len(points), 4.0))._log_ratio
            reached = np.full(len(points), -np.inf)
            for _ in range(most - 1):
                reached = np.maximum(reached, features @ slopes[chosen[-1]] + constants[chosen[-1]])
                reached[chosen[-1]] = np.inf
                chosen.append(int(reached.argmin()))
        seeds = np.unique(chosen)
        mixture = cls.even(space, features[seeds], np.full(len(seeds), 4.0))
        for _ in range(_CLUSTER_PASSES if most > 1 else 1):
            members = np.eye(len(mixture))[mixture._logs(features).argmax(axis=0)]
            members = members[:, members.any(axis=0)]
            counts = members.sum(axis=0)
            mixture = cls.even(space, members.T @ features / counts[:, None], counts + 3)
        return mixture.merged()

    def joined(self, other: Self) -> Self:
        """Each gets half of the draws, which the other's components share evenly."""
        means, counts = np.vstack([self.means, other.means]), np.append(self.counts, other.counts)
        shares = np.append(self.shares, np.full(len(other), 1 / len(other)))
        return type(self)(self.space, means, counts, shares / shares.sum())

    def hedged(self) -> Self:
        """With a wider copy of each component. A fit to a few points is too narrow, and leaves a
        fringe of the event whose weights are so large that a few thousand draws never show it."""
        wider = np.hstack([each.widened(self._laws[:, at]) for each, _, at in self.space.leanings])
        counts = np.append(self.counts, np.full(len(self), 1e9))  # So that nothing is shrunk.
        shares = np.append((1 - _HEDGE) * self.shares, _HEDGE * self.shares)
        return type(self)(self.space, np.vstack([self.means, wider]), counts, shares)

    def draw(self, count: int, rng: Rng) -> Floats:
        """Those of `count` draws that meet the constraints."""
        sizes = rng.multinomial(count, self.shares / self.shares.sum()).tolist()

        def leaning_draws(leaning: Leaning, columns: slice) -> Floats:
            laws = zip(self._laws[:, columns], sizes, strict=True)
            return np.vstack([leaning.draw(law, size, rng) for law, size in laws])

        return self.space.draw_leaning(count, rng, leaning_draws)

    def weights(self, points: Floats) -> Floats:
        """The space's own density over the mixture's."""
        if not len(self):
            return np.full(len(points), np.inf)
        return self.origins(points)[0]

    def origins(self, points: Floats) -> tuple[Floats, Floats]:
        """The weights, and a row for each component with the chance that it drew each point."""
        logs = self._logs(self.space.features(points))
        top = logs.max(axis=0)
        terms = np.exp(logs - top)
        total = terms.sum(axis=0)
        return np.exp(np.minimum(-top - self.space.log_boost(points), 200)) / total, terms / total

    def moved(self, points: Floats, weights: Floats, origins: Floats) -> tuple[Self, bool]:
        """A step of the cross-entropy method, from those of its draws that are in the event.

        The largest weights are levelled (Koblents and Miguez 2015), component by component, so
        that one far from its part of the event still moves, and none is lost to a larger part.
        Also tells whether they rest: none moved further than chance would have it.
        """
        features, means, counts = self.space.features(points), self.means.copy(), self.counts.copy()
        owners = origins.argmax(axis=0)
        for component in range(len(self)):
            if len(own := np.sort(weights[owners == component])) >= 2 and own[0] > 0:
                cap = own[-max(2, int(_LEVELLED * len(own)))]
                pull = origins[component] * np.minimum(weights / cap, 1)
                pull /= pull.sum()
                means[component], counts[component] = pull @ features, 3 + 1 / (pull @ pull)
        moved = replace(self, means=means, counts=counts)
        # With many inputs noise hides a step, but not that it leads to likelier points.
        resting = (np.diag(moved._excess(self)) < _SAME / 3) & (self._depths - moved._depths < 1)
        # Where a component rests, what it knew before still counts.
        earlier = np.minimum(self.counts, 3 * counts) * (resting & (counts != self.counts))
        means = means + (self.means - means) * (earlier / (earlier + counts))[:, None]
        rests = resting.all() and np.all(counts + earlier >= _SETTLED_COUNT)
        return replace(self, means=means, counts=counts + earlier), bool(rests)

    def merged(self) -> Self:
        """With one component in place of those that chance alone keeps apart."""
        if len(self) < 2:
            return self
        owners = (self._excess(self) < _SAME).argmax(axis=0)
        members = (owners == np.unique(owners)[:, None]).astype(np.float64)
        counts = members @ self.counts
        means = (members * self.counts) @ self.means / counts[:, None]
        return type(self)(self.space, means, counts, members @ self.shares)

    def _excess(self, other: Self) -> Floats:
        """Jeffreys's divergence of each pair, less what the noise of their means accounts for."""
        slopes = self._log_ratio[0][:, None] - other._log_ratio[0]
        divergences = np.einsum("ijk,ijk->ij", slopes, self._laws[:, None] - other._laws)
        noise = 0.35 * self.means.shape[1] * (1 / self.counts[:, None] + 1 / other.counts)
        return divergences - np.minimum(noise, _SURELY_APART)

    @functools.cached_property
    def _laws(self) -> Floats:
        parts = self.space.leanings
        return np.hstack([each.smoothed(self.means[:, at], self.counts) for each, _, at in parts])

    @functools.cached_property
    def _log_ratio(self) -> tuple[Floats, Floats]:
        ratios = [each.log_ratio(self._laws[:, at]) for each, _, at in self.space.leanings]
        return np.hstack([slopes for slopes, _ in ratios]), np.sum([c for _, c in ratios], axis=0)

    @property
    def _depths(self) -> Floats:
        """Each component's Kullback-Leibler divergence from the space's own law."""
        slopes, constants = self._log_ratio
        return (slopes * self._laws).sum(axis=1) + constants

    def _logs(self, features: Floats) -> Floats:
        slopes, constants = self._log_ratio
        return slopes @ features.T + (constants + np.log(self.shares))[:, None]
