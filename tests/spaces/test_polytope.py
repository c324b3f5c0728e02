import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

import chordwalk as cw
from chordwalk.spaces.preparation import rounding
from chordwalk.spaces.preparation.cones import spans_positively
from harness import assert_means, assert_moments, assert_uniform

parse = cw.Polytope.parse


def draws_of(space, **options):
    return cw.sample(space, draws=2000, seed=3, **options).draws


@pytest.mark.parametrize(
    "texts, dimension, mean",
    [
        (["x >= 0", "y >= 0", "x + y <= 1", "x >= 0.999"], 2, [1 - 0.002 / 3, 0.001 / 3]),
        (["x >= 0", "y >= 0", "z >= 0", "x + y + z <= 1", "x + y >= 1"], 1, [0.5, 0.5, 0]),
        (["0 <= x <= 2", "y <= 3x", "y >= 3x"], 1, [1, 3]),
        (["0 <= x <= 3", "0 <= y <= 3", "x = 3"], 1, [3, 1.5]),
        (["v1 = v2 + v3", "4 <= v1 <= 4", "0 <= v2 <= 10", "0 <= v3 <= 10"], 1, [4, 2, 2]),
        (["x >= 0.1", "y >= 0.2", "x + y <= 0.3", "0 <= z <= 1"], 1, [0.1, 0.2, 0.5]),
        (["x >= 1e9", "0 <= y <= 1e-9", "x + y <= 2e9"], 2, [1.5e9, 5e-10]),
        (["-1e15 <= x <= 1e15", "0 <= y <= 1e-6", "0 <= x - y <= 1e-6"], 2, [1e-6, 5e-7]),
        (["2e11 <= x <= 2e11 + 1", "0 <= y <= 1e-3"], 2, [2e11 + 0.5, 5e-4]),
    ],
)
def test_thin_and_flat_regions(texts, dimension, mean):
    space = parse(texts)
    assert space.dimension == dimension
    draws = draws_of(space) - mean
    moving = np.ptp(draws, axis=(0, 1)) > 0
    assert_means(draws[..., moving], 0)
    np.testing.assert_allclose(draws[..., ~moving], 0, atol=1e-15)


def test_one_point():
    space = parse(["w1 >= 0", "w2 >= 0", "w3 >= 0", "w1 + w2 + w3 = 1", "w1 <= w2 <= w3 <= w1"])
    run = cw.sample(space, seed=1)
    assert (space.dimension, run.stop_reason) == (0, "converged")
    np.testing.assert_allclose(run.draws, 1 / 3, rtol=1e-14)


@pytest.mark.parametrize("side", [1e-9, 1e5, 1e-30, 1e30])
def test_units_freeze_nothing(side):
    draws = draws_of(cw.Polytope(lower=0, upper=[1, side])) / [1, side]
    assert_moments(draws, [0.5, 0.5], [1 / 12, 1 / 12])


@pytest.mark.filterwarnings("error")
def test_the_largest_float_is_no_bound():
    assert_means(draws_of(cw.Polytope([[1, 1]], [1], lower=0, upper=np.finfo(float).max)), 1 / 3)


@pytest.mark.parametrize("hair", [1e-20, 1e-90, 1e-290])
def test_a_bound_a_hair_from_zero(hair):
    assert_means(draws_of(cw.Polytope([[1, 1]], [1], lower=-hair)), 1 / 3)


def test_a_reversible_flux_is_uniform():
    assert_moments(draws_of(cw.Polytope(lower=-1, upper=1)), [0], [1 / 3])


def test_pile_up_is_kept():
    draws = draws_of(cw.Polytope(np.ones((1, 20)), [1], lower=0))
    assert_moments(draws[..., :1], [1 / 21], [20 / (21**2 * 22)])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 2**32), st.integers(2, 7), st.integers(0, 3))
def test_writing_a_simplex_another_way_changes_nothing(seed, size, hidden):
    """Rescale, shift, permute and repeat; and add variables that hidden equalities tie down."""
    rng = np.random.default_rng(seed)
    count = size + hidden
    ties = np.hstack([rng.integers(1, 4, (hidden, size)), -np.eye(hidden)])
    rows = [-np.eye(size, count), np.eye(size, count).sum(axis=0), ties, -ties.sum(axis=0)]
    A, b = np.vstack(rows), np.eye(1, size + hidden + 2, size)[0]
    picks = rng.permutation(np.append(np.arange(len(b)), rng.integers(len(b), size=4)))
    units, shift = 10 ** rng.uniform(-8, 8, count), rng.normal(size=count) * 100
    factors, order = 10 ** rng.uniform(-8, 8, len(picks)), rng.permutation(count)
    space = cw.Polytope(
        (factors[:, None] * A[picks] / units)[:, order], factors * (b + A @ shift)[picks]
    )
    assert space.dimension == size
    draws = cw.sample(space, draws=640, seed=seed).draws[..., np.argsort(order)] / units - shift
    assert (draws @ A.T - b).max() < 1e-9
    assert_means(draws[..., :size], 1 / (size + 1))


@pytest.mark.parametrize("seed", range(30))
def test_structure_that_a_skewed_rotation_has_blurred(seed, monkeypatch):
    """Rows that depend on each other now do so only to rounding, magnified 1e5 times."""
    if seed % 3 == 0:
        monkeypatch.setattr(rounding, "choose_algebra", rounding.SparseGaussian)
    rng = np.random.default_rng(seed)
    size, hidden = 12, 5
    few = rng.integers(-2, 3, (30, size)) * (rng.random((30, size)) < 0.3)
    A = np.vstack([few, -np.eye(size), np.ones(size)])
    b = 10 ** rng.uniform(-2, 2, len(A))
    closed = np.vstack([np.eye(hidden), -rng.uniform(0.5, 2, hidden)])
    rows = np.block([[A, rng.normal(size=(len(A), hidden))], [np.zeros((6, size)), closed]])
    mix = stats.ortho_group.rvs(17, random_state=seed) * 10 ** rng.uniform(-2.5, 2.5, (17, 1))
    space = cw.Polytope(rows @ mix, np.append(b, np.zeros(6)))
    assert space.dimension == size
    draws = cw.sample(space, draws=640, seed=seed).draws @ mix.T
    assert_uniform(cw.Polytope(A, b), draws[..., :size], np.zeros(size))


@pytest.mark.parametrize(
    "space, named, innocent",
    [
        (
            parse(["v1 = v2", "1 <= v1 <= 5", "0 <= v2 <= 0", "0 <= v3 <= 1"]),
            ["v1 = v2", "1 <= v1", "v2 <= 0"],
            "v3",
        ),
        (cw.Polytope(lower=[0, 2], upper=1, names=["a", "b"]), ["b >= 2", "b <= 1"], "a >="),
        (
            cw.Polytope([[1, 1]], [1e-9], lower=[1e-9, 1e-11]),
            ["row 0", "x0 >= 1e-09", "x1 >= 1e-11"],
            "<= inf",
        ),
        (cw.Polytope([[0, 0], [1, 1]], [-1, 1], lower=0), ["row 0"], "row 1"),
    ],
)
def test_an_empty_region_names_the_conflict(space, named, innocent):
    with pytest.raises(cw.EmptyRegion, match="empty") as caught:
        cw.sample(space)
    assert all(text in str(caught.value) for text in named)
    assert innocent not in str(caught.value)


@pytest.mark.parametrize(
    "texts, names",
    [
        (["0 <= x <= 1", "y >= 0"], "y"),
        (["0 <= x <= 1", "0 <= y - z <= 1"], "y, z"),
        (["0 <= x <= 1", "y = 2z", "z >= x"], "y, z"),
        (["0 <= x <= 1", "0 y <= 1"], "y"),
    ],
)
def test_an_unbounded_region_names_the_variables(texts, names):
    with pytest.raises(cw.UnboundedRegion, match=f"unbounded in {names}, so"):
        cw.sample(parse(texts))


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"A": np.eye(2), "b": [1, np.nan]}, "NaN.*row 1"),
        ({"A": [[1, np.inf]], "b": [1]}, "x1 in row 0"),
        ({"A": np.eye(2), "b": [1, 2, 3]}, "b must have 2"),
        ({"A": np.eye(2), "b": [1, 2], "lower": [0, 0, 0]}, "2 columns.*3 entries"),
        ({"A": np.eye(2)}, "A and b"),
        ({"A": [[1, 2], [3]], "b": [1, 2]}, "regular shape"),
        ({"lower": [0, np.nan]}, "NaN.*x1"),
        ({"lower": [0, 0], "names": ["a", "a"]}, "repeated: a"),
        ({}, "needs constraints"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(cw.InvalidInput, match=cause):
        cw.Polytope(**arguments)


def test_limits():
    with pytest.raises(cw.LimitExceeded, match="250,000"):
        cw.Polytope(sparse.csr_array((1, 10**6)), [1])
    assert cw.Polytope(lower=np.zeros(200_000), upper=1).dimension == 200_000


def test_starts():
    space = parse(["x >= 0", "y >= 0", "x + y <= 1"])
    assert_means(draws_of(space, start={"y": 0, "x": 1}), 1 / 3)
    with pytest.raises(cw.InvalidInput, match=r"'x \+ y <= 1' by 0.5"):
        cw.sample(space, start=[1, 0.5])
    with pytest.raises(cw.InvalidInput, match="shape"):
        cw.sample(space, start=[0.1])


def test_sparse_equals_dense_and_the_callers_arrays_stay_theirs():
    A, b = np.array([[1.0, 2.0]]), np.array([3.0])
    dense, compact = (cw.Polytope(matrix, b, lower=0) for matrix in (A, sparse.coo_matrix(A)))
    A[:], b[:] = 0, 0
    np.testing.assert_array_equal(draws_of(dense), draws_of(compact))


def test_a_vanishing_coefficient_counts_as_zero():
    space = cw.Polytope([[1, 1e-320]], [1], lower=0, upper=2)
    assert space.matrix.nnz == 1
    assert cw.sample(space, seed=1).draws.max(axis=(0, 1)) == pytest.approx([1, 2], abs=0.02)


@pytest.mark.parametrize("tiny", [1e-15, 1e-18, 1e-40])
def test_a_tiny_coefficient_that_alone_bounds_a_variable_is_kept(tiny):
    triangle = cw.Polytope([[1, tiny], [0, -1], [-1, 0]], [1, 0, 0])
    assert_means(draws_of(triangle) * [1, tiny], [1 / 3, 1 / 3])


def test_rounding_error_leaves_an_open_region_unbounded():
    strip = cw.Polytope([[np.cos(np.pi / 2), 1], [-np.cos(np.pi / 2), -1], [-1, 0]], [1, 0, 0])
    with pytest.raises(cw.UnboundedRegion, match="x0"):
        strip.prepare()


def test_numbers_that_overflow_together_are_refused():
    links = np.eye(30, 31) - 1e12 * np.eye(30, 31, 1)
    with pytest.raises(cw.ChordwalkError, match="orders of magnitude"):
        cw.Polytope(A_eq=links, b_eq=np.zeros(30), lower=0, upper=1).prepare()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([0, 1e-16, 1e-12]))
def test_no_ray_or_line_passes_for_bounded(seed, size, noise):
    rng = np.random.default_rng(seed)
    normals, ray = rng.normal(size=(8 * size + 12, size + 1)), rng.normal(size=size + 1)
    assert spans_positively(np.vstack([normals, -normals.sum(axis=0)[None], -normals[:size]]))
    along = normals @ ray / (ray @ ray)
    for removed in along, np.maximum(along, 0), np.where(along == along.min(), 0, along):
        assert not spans_positively(normals - np.outer(removed - noise, ray))
