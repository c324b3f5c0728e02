import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chordwalk as cw

DISC = cw.Ellipsoid([0, 0], 1)


def test_polytopes_intersect_as_a_polytope():
    simplex = cw.Polytope(A_eq=[[1, 1, 1]], b_eq=[1], lower=0)
    line = simplex & cw.Polytope(A_eq=[[1, -1, 0]], b_eq=[0], upper=0.25)
    assert isinstance(line, cw.Polytope)
    with pytest.raises(cw.EmptyRegion):
        line.prepare()
    line = simplex & cw.Polytope(A_eq=[[1, -1, 0]], b_eq=[0])
    draws = cw.sample(line, draws=50, seed=0).draws
    assert line.dimension == 1
    assert np.allclose(draws.sum(axis=2), 1) and np.allclose(draws[..., 0], draws[..., 1])


def test_variables_are_matched_by_name():
    both = cw.Polytope.parse(["0 <= y <= 1"]) & cw.Polytope.parse(["0 <= x <= 5", "x + y >= 2"])
    assert both.names == ("x", "y")
    x, y = cw.sample(both, draws=50, seed=0).draws.T
    assert x.max() > 4 and y.max() <= 1
    above = cw.Region(lambda p: p[0] > p[1], 0, 1, names=["b", "a"])
    region = cw.Polytope.parse(["a + b + c <= 2", "c >= 0"]) & above
    draws = cw.sample(region, draws=50, seed=0).to_frame()
    assert (draws.b > draws.a).all() and (draws.sum(axis=1) <= 2).all()


def test_a_side_without_names_takes_the_others():
    half = DISC & cw.Polytope.parse(["speed + 0*mass >= 0"])
    assert half.names == ("speed", "mass")
    assert half.contains([[0.5, -0.5], [-0.5, 0.5], [0.9, 0.9]]).tolist() == [True, False, False]
    assert (cw.Polytope.parse(["x1 >= 0"]) & DISC).names == ("x0", "x1")
    assert (cw.Polytope.parse(["x1 + 2*x0 >= 0"]) & DISC).names == ("x0", "x1")


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 3))
def test_draws_lie_in_every_part(seed, dimension, count):
    rng = np.random.default_rng(seed)
    common, normals = rng.normal(0, 100, dimension), rng.normal(size=(3, dimension))
    region = cw.Polytope(normals, normals @ common + 10 ** rng.uniform(-4, 1, 3))
    parts = []
    for _ in range(count):
        root = rng.normal(size=(dimension, dimension)) + 3 * np.eye(dimension)
        away = rng.normal(size=dimension)
        parts.append(
            cw.Ellipsoid(common + 0.999 * root @ away / np.hypot.reduce(abs(away)), root @ root.T)
        )
        region &= parts[-1]
    points = cw.sample(region, draws=20, seed=seed).draws.reshape(-1, dimension)
    assert all(part.contains(points).all() for part in [region, *parts])
    assert len(np.unique(points[:, 0])) == len(points)


@pytest.mark.parametrize(
    "space, message",
    [
        (DISC & cw.Ellipsoid([1.5, 1.5], 1), "empty.*1.061 times as wide"),
        (DISC & cw.Polytope([[1, 0]], [-2]), "empty.*row 0.*ellipsoid"),
        (DISC & cw.Polytope(A_eq=np.eye(2), b_eq=[0.9, 0.9]), "empty"),
        (cw.Region(lambda x: x[:, 0] > 2, [0, 0], 1, vectorized=True), "No point.*start"),
    ],
)
def test_empty_regions(space, message):
    with pytest.raises(cw.EmptyRegion, match=message):
        cw.sample(space, draws=1)


def test_a_cylinder_is_unbounded():
    with pytest.raises(cw.UnboundedRegion, match="unbounded in c"):
        cw.sample(cw.Ellipsoid({"a": 0, "b": 0}, 1) & cw.Polytope.parse(["c >= a"]), draws=1)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: cw.Ellipsoid([0, 0], [[1, 2], [2, 1]]), "shape is not positive definite"),
        (lambda: cw.Ellipsoid([0, 0], np.eye(3)), "2 by 2"),
        (lambda: cw.Ellipsoid([0, np.nan], 1), "center has nan"),
        (lambda: cw.Region(lambda x: True, [0, 0], [1, None]), "finite bounds.*x1"),
        (lambda: cw.Region(lambda x: False, 0, 1, start=[0.5]), "contains is False"),
        (lambda: cw.Region(lambda x: True, [0], 1, start=[2]), "exceeds x0 <= 1"),
        (lambda: cw.Region("inside", 0, 1), "must be a function"),
        (lambda: DISC & cw.Ellipsoid([0, 0, 0], 1), "2 variables.*3"),
        (lambda: DISC & 3, "not a int"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(cw.InvalidInput, match=message):
        build()
