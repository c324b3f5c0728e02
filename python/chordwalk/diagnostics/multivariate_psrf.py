"""The multivariate potential scale reduction factor (MPSRF) of Brooks and Gelman (1998).

Equalities make the within-chain covariance singular, so it is computed in the subspace where the
draws vary.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack, qr, solve_triangular

from chordwalk._util.arrays import Floats
from chordwalk.diagnostics.quantities import ROUNDING, Poll, Quantities, no_poll
from chordwalk.diagnostics.scatter_matrix import scatter_matrix
from chordwalk.display import Displayed, Table, View, format_value
from chordwalk.errors import listing

if TYPE_CHECKING:
    import pandas as pd

MPSRF_THRESHOLD = 1.2
# The time to factor the covariance grows with the cube of the number of variables.
MOST_VARIABLES = 6000
# A variable is a linear function of the others if they explain all but this share of its variance.
_RANK_TOLERANCE = 1e-10
# Chains are stuck if their means break such a linear relation by this many standard deviations.
_STUCK_TOLERANCE = 1e-3
# The limit is this many normal deviates above the null value: a false alarm rate of about 0.1%.
_DEVIATE = 3.0

MpsrfStatus = Literal[
    "ok", "chains disagree", "stuck", "too few draws", "one chain", "constant", "too many variables"
]


class Mpsrf(float, Displayed):
    """The multivariate scale reduction factor on the variance scale: a float with attributes.

    Attributes:
        status: "ok", "chains disagree" or "stuck"; or why there is no usable figure: "too few
            draws", "one chain", "constant" or "too many variables".
        dimension: The dimension of the subspace in which the draws vary.
        expected: The value that well-mixed chains of this length would give.
        limit: 1.2, or more if well-mixed chains could exceed that.
    """

    status: MpsrfStatus
    dimension: int = 0
    expected: float = math.nan
    limit: float = math.nan
    _labels: Sequence[str] = ()

    @classmethod
    def of(cls, value: float, status: MpsrfStatus) -> Mpsrf:
        made = cls(value)
        made.status = status
        return made

    def view(self) -> View:
        """What a notebook shows: the factor and its status, beside what mixed chains give."""
        figures = {name: [getattr(self, name)] for name in ("expected", "limit", "dimension")}
        title = f"MPSRF {format_value(float(self))}: {self.status}"
        return View(title, ["It is on the variance scale."], [Table(figures)])

    @property
    def alarming(self) -> bool:
        """True if the chains disagree or are stuck."""
        return self.status in ("chains disagree", "stuck")

    @property
    def loadings(self) -> pd.Series:
        """Each variable's weight in the worst direction, largest first. Their squares sum to 1.

        A weight is in units of the variation that the other variables leave unexplained, so that
        neither scale nor mere correlation makes it large.
        """
        import pandas as pd

        return pd.Series(self._leading(), name="loading", dtype=float).rename_axis("variable")

    @functools.cached_property
    def _loadings(self) -> Floats:
        weights = self._weigh()
        return weights / (np.linalg.norm(weights) * np.sign(max(weights, key=abs)) or 1)

    def _leading(self, count: int | None = None) -> dict[str, float]:
        order = np.argsort(-np.abs(self._loadings), kind="stable")[:count] if self._labels else ()
        return {self._labels[index]: float(self._loadings[index]) for index in order}

    def _along(self, labels: Sequence[str], weigh: Callable[[], Floats]) -> Mpsrf:
        """Attach the function that computes the loadings, which are costly, on demand."""
        self._labels, self._weigh = labels, weigh
        return self

    def explain(self) -> str:
        """Return a sentence or two on what the figure means."""
        leading = self._leading(5) if self.alarming else {}
        largest = max(leading.values(), default=0)
        names = listing(name for name, loading in leading.items() if abs(loading) > largest / 3)
        figure = f"MPSRF (variance scale) is {format_value(self)}"
        healthy = f"well-mixed chains would give about {format_value(self.expected)}"
        return {
            "ok": f"{figure}; {healthy}, and the limit is {format_value(self.limit)}.",
            "chains disagree": f"The chains disagree on a combination, mostly of {names}: "
            f"{figure}, above its limit of {format_value(self.limit)}; {healthy}.",
            "stuck": f"MPSRF is infinite: the chains are stuck at different values of {names}, "
            "alone or in combination.",
            "too few draws": f"There are too few draws for MPSRF in {self.dimension:,} dimensions.",
            "one chain": "MPSRF and R_c need two chains. One chain cannot show what it has missed.",
            "constant": "There is no MPSRF, since no variable varies.",
            "too many variables": f"MPSRF is left out for more than {MOST_VARIABLES:,} variables.",
        }[self.status]

    def to_dict(self) -> dict[str, Any]:
        figures = {
            name: getattr(self, name) for name in ("status", "dimension", "expected", "limit")
        }
        return {"value": float(self), **figures, "loadings": self._leading(10)}


class Subspace:
    """The within-chain correlation matrix W of the varying quantities, by pivoted Cholesky.

    `summary` holds their rank summaries. With a `stride`, the sums of squares in W take only every
    stride-th draw but keep their divisor. That is faster, and gives an upper bound on the MPSRF.
    """

    def __init__(
        self,
        draws: Floats,
        quantities: Quantities,
        summary: NDArray[np.void],
        poll: Poll = no_poll,
        stride: int = 1,
    ) -> None:
        self._chains, self._length, _ = draws.shape
        varying = np.flatnonzero(summary["varies"])
        self._too_many = len(varying) > MOST_VARIABLES
        self.frozen: Sequence[str] = ()
        self.dimension = 0
        if self._too_many or len(varying) == 0 or self._length < 2:
            return
        origin, shifts, products, groups, ratios = scatter_matrix(
            draws, quantities, varying, stride, poll
        )
        own = np.diag(products) / (self._chains * (self._length - 1))
        with np.errstate(all="ignore"):
            within = own[groups] * ratios**2
            noise = ROUNDING * abs(origin + shifts).max(axis=0)
            still = np.sqrt(abs(within)) <= noise
        # Frozen quantities differ between chains, but are constant within every chain.
        frozen = still & (within < np.inf) & (summary["still_chains"][varying] == self._chains)
        self.frozen = quantities.select(varying[frozen]).labels
        usable = np.flatnonzero(~still & (within > 1e-300) & (within < np.inf))
        if len(usable) == 0:
            return
        kept, groups = np.unique(groups[usable], return_inverse=True)
        if len(kept) < len(products):
            products = products[np.ix_(kept, kept)]
        # Each quantity is scaled by its sd, or by more if that is near its rounding error. So
        # rounding error stays below the rank tolerance and adds no dimension, and the pivoting
        # prefers the most precise quantities.
        units = np.ones(len(within))
        units[usable] = np.maximum(1, noise[usable] / np.sqrt(_RANK_TOLERANCE * within[usable]))
        roots = np.sqrt(np.diag(products))
        row_units = np.full(len(kept), np.inf)
        np.minimum.at(row_units, groups, units[usable])
        roots *= row_units
        products /= roots
        products /= roots[:, None]
        factor, pivots, self.dimension, _ = lapack.dpstrf(
            products, tol=_RANK_TOLERANCE, lower=1, overwrite_a=1
        )
        # Put the quantities in pivot order: first a basis, then those that depend on it.
        places = np.argsort(pivots)[groups]
        order = np.argsort(places, kind="stable")
        order = order[np.argsort(np.diff(places[order], prepend=-1) == 0, kind="stable")]
        places, shrink = places[order], (row_units[groups] / units[usable])[order]
        order = usable[order]
        self._factor = factor[:, : self.dimension]
        if len(order) > len(kept) or (ratios < 0).any():
            self._factor = self._factor[places] * (shrink * np.sign(ratios[order]))[:, None]
        self.quantities = quantities.select(varying[order])
        self.origin, self.centre = origin[order], shifts.mean(axis=0)[order]
        self.scales = np.sqrt(within[order]) * units[order]
        self.offsets = ((shifts[:, order] - self.centre) / self.scales).T
        self._ess = summary["ess_within"][varying[usable]]

    def whiten(self, columns: Floats) -> Floats:
        """Map standardised columns to coordinates in which W is the identity."""
        rank = self.dimension
        return blas.dtrsm(1.0, self._factor[:rank], columns[:rank], lower=1)

    def mpsrf(self) -> Mpsrf:
        """Compute the MPSRF, and compare it with what well-mixed chains would give."""
        chains, length = self._chains, self._length
        if chains < 2:
            return Mpsrf.of(math.nan, "one chain")
        if self.frozen:
            equal = functools.partial(np.ones, len(self.frozen))
            return Mpsrf.of(math.inf, "stuck")._along(self.frozen, equal)
        if self.dimension == 0:
            return Mpsrf.of(math.nan, "too many variables" if self._too_many else "constant")

        factor = functools.partial(variance_ratio, chains=chains, length=length)
        # Chains too short to have an ESS count as independent draws.
        ess = np.nan_to_num(self._ess / chains, nan=length)
        expected = _null_eigenvalue(self.dimension, chains, 1 / np.mean(1 / ess), 0)
        whitened = self.whiten(self.offsets)
        unexplained = np.zeros_like(self.offsets)
        rest = slice(self.dimension, None)
        unexplained[rest] = self.offsets[rest] - self._factor[rest] @ whitened
        stuck = np.abs(unexplained).max() > _STUCK_TOLERANCE * max(1, np.abs(self.offsets).max())
        _, sizes, contrasts = np.linalg.svd(unexplained if stuck else whitened, full_matrices=False)
        value = factor(sizes[0] ** 2 / (chains - 1))
        limit = upper_limit(self.dimension, chains, length, ess.min())
        if math.isinf(expected):
            found = Mpsrf.of(math.nan if stuck else value, "too few draws")
        elif stuck:
            found = Mpsrf.of(math.inf, "stuck")
        else:
            found = Mpsrf.of(value, "ok" if value < limit else "chains disagree")
        found.dimension, found.expected, found.limit = self.dimension, factor(expected), limit
        weigh = functools.partial(_weights, self._factor, self.offsets @ contrasts[0], stuck)
        return found._along(self.quantities.labels, weigh)


def variance_ratio(eigenvalue: float, chains: int, length: int) -> float:
    """The scale reduction factor, from the variance of the chains' means over that within them."""
    return (length - 1) / length + (1 + 1 / chains) * eigenvalue


def upper_limit(dimension: int, chains: int, length: int, ess_per_chain: float) -> float:
    """The threshold, or more if well-mixed chains could exceed that."""
    eigenvalue = _null_eigenvalue(dimension, chains, ess_per_chain, _DEVIATE)
    return max(MPSRF_THRESHOLD, variance_ratio(eigenvalue, chains, length))


def limit_is_infinite(dimension: int, chains: int, summary: NDArray[np.void]) -> bool:
    """True if the effective draws are so few for this dimension that any finite MPSRF passes."""
    ess = summary["ess_within"][summary["varies"]] / chains
    return len(ess) > 0 and math.isinf(_null_eigenvalue(dimension, chains, ess.min(), _DEVIATE))


def bounding_stride(chains: int, length: int, summary: NDArray[np.void]) -> int:
    """Return a stride for `Subspace` at which well-mixed chains would still pass the threshold."""
    ess = summary["ess_within"][summary["varies"]]
    if not len(ess) or not ess.min() > 0:
        return 1
    room = (MPSRF_THRESHOLD - 1) / (1 + 1 / chains)
    stride = 0.7 * room / _null_eigenvalue(len(ess), chains, ess.min() / chains, 0)
    return max(1, int(min(stride, chains * length / (10 * len(ess) + 1000))))


def _weights(factor: Floats, gap: Floats, stuck: bool) -> Floats:
    """Return the linear combination that best shows a `gap` between chains. W is factor factor'."""
    basis, triangle = qr(factor, mode="economic", check_finite=False)
    if stuck:
        return gap - basis @ (basis.T @ gap)
    # The pseudo-inverse of W is root.T @ root. It spreads the weight over dependent variables,
    # whereas an inverse in one basis would single out an arbitrary few.
    root = solve_triangular(triangle, basis.T, check_finite=False)
    return (root @ gap) @ root / np.linalg.norm(root, axis=0)


def _null_eigenvalue(dimension: int, chains: int, ess_per_chain: float, deviate: float) -> float:
    """Return the largest eigenvalue of inv(W) B/l for well-mixed chains, plus `deviate` errors.

    The whitened chain means form a p by m - 1 Gaussian matrix. Its largest singular value exceeds
    sqrt(p) + sqrt(m - 1) + t with a probability below exp(-t^2 / 2). Estimating W divides the
    eigenvalue by a chi-square variable, whose lower quantile is approximated as by Wilson and
    Hilferty.
    """
    dof = chains * (ess_per_chain - 1)
    left = dof - dimension
    if left <= 0:
        return math.inf
    root = 1 - deviate * math.sqrt(2 / (9 * left))
    if root <= 0:
        return math.inf
    edge = (math.sqrt(dimension) + math.sqrt(chains - 1) + deviate) ** 2
    return edge / ((chains - 1) * ess_per_chain) * dof / (left * root**3)
