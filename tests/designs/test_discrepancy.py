import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chordwalk.designs.discrepancy import kernel_means, squared_distances


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.lists(st.booleans(), min_size=1, max_size=4), st.floats(-1, 3))
def test_kernel_means_equal_their_definition(seed, nominal, log_rate):
    rng, nominal, rate = np.random.default_rng(seed), np.array(nominal), 10**log_rate
    points, draws = (rng.random((rows, len(nominal))) for rows in (300, 2000))
    points[:, nominal], draws[:, nominal] = points[:, nominal] // 0.3, draws[:, nominal] // 0.3
    weights, gaps = rng.dirichlet(np.ones(2000)), points[:, None] - draws
    squares = np.where(nominal, 0.25 * (gaps != 0), gaps**2).sum(axis=2)
    np.testing.assert_allclose(squared_distances(points, draws, nominal), squares)
    exact = np.exp(-rate * squares) @ weights
    assert kernel_means(points, draws, weights, nominal, rate) == pytest.approx(exact, 1e-4, 1e-6)
