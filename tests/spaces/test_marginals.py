import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import chordwalk as cw
from chordwalk.spaces.marginals import ProductDensity, parse_marginal
from chordwalk.spaces.normal import Normal


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6))
def test_a_normal_has_scipys_values(loc, scale):
    ours, theirs = Normal(loc, scale), stats.norm(loc, scale)
    values = loc + scale * np.linspace(-30, 30, 13)
    shares = np.array([1e-300, 1e-9, 0.3, 0.5, 0.9, 1 - 1e-9])
    for name in ["cdf", "sf", "logpdf", "ppf", "isf"]:
        points = shares if name in ("ppf", "isf") else values
        assert getattr(ours, name)(points) == pytest.approx(getattr(theirs, name)(points), 1e-12)


@pytest.mark.parametrize(
    ("law", "cause"),
    [
        (stats.norm(0, 0), "invalid parameters"),
        (stats.norm(0, -1), "invalid parameters"),
        (stats.norm(np.nan), "invalid parameters"),
        (stats.norm(scale=np.inf), "invalid parameters"),
        (stats.norm([0, 1], 1), "arrays"),
        (stats.norm(0, [1, 2]), "arrays"),
    ],
)
def test_a_bad_normal_is_named(law, cause):
    with pytest.raises(cw.InvalidInput, match=f"speed has {cause}"):
        cw.Inputs({"speed": law})


def test_a_product_density_is_the_sum_of_its_logs():
    laws = [
        stats.norm(1, 2),
        stats.gamma(2),
        stats.norm(scale=3),
        stats.gamma(3, scale=2),
        stats.gamma(5),
        stats.Normal(mu=1, sigma=4),
        stats.rv_histogram(([1, 2], [0, 1, 3]), density=False),
    ]
    marginals = [parse_marginal("x", law) for law in [*laws, (0, 3)]]
    points = np.random.default_rng(0).uniform(0, 3, (20, len(marginals)))
    exact = sum(law.logpdf(points[:, at]) for at, law in enumerate(laws))
    assert ProductDensity(marginals)(points) == pytest.approx(exact)
    assert ProductDensity.of(marginals[-1:]) is None
