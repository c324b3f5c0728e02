"""Densities and curved regions against exact answers."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import chordwalk as cw
from harness import assert_means, assert_moments

TRUNCATED = json.loads((Path(__file__).parents[1] / "reference/truncated_normal.json").read_text())
WALKS = [
    {},
    {"rounding": False},
    {"method": "hit-and-run"},
    {"method": "hit-and-run", "rounding": False},
    {"method": "coordinate"},
    {"method": "gibbs", "scan": "random", "rounding": False},
    {"method": "billiard"},
]
every_walk = pytest.mark.parametrize("walk", WALKS, ids=lambda w: "-".join(map(str, w.values())))


def draw(space, density=None, draws=1500, seed=3, **options):
    return cw.sample(space, density, draws=draws, seed=seed, threads=1, **options).draws


def rows(function):
    return cw.LogDensity(function, vectorized=True)


def whole_space(dimension):
    return cw.Polytope(lower=np.full(dimension, -np.inf))


def assert_reference(draws, case):
    assert_means(draws, case["mean"])
    away = draws - case["mean"]
    assert_means(away[..., :, None] * away[..., None, :], case["cov"])


@every_walk
@pytest.mark.parametrize("name", TRUNCATED)
def test_truncated_normal(name, walk):
    case = TRUNCATED[name]
    box = cw.Polytope(lower=case["lower"], upper=case["upper"])
    assert_reference(draw(box, cw.Gaussian(case["mu"], case["sigma"]), 10_000, **walk), case)


@pytest.mark.parametrize("name", TRUNCATED)
def test_truncated_normal_as_a_log_density(name):
    case = TRUNCATED[name]
    mean, precision = np.array(case["mu"]), np.linalg.inv(case["sigma"])
    density = rows(lambda x: -((x - mean) @ precision * (x - mean)).sum(axis=1) / 2)
    assert_reference(draw(cw.Polytope(lower=case["lower"], upper=case["upper"]), density), case)


def test_a_slightly_wrong_density_fails():
    case = TRUNCATED["box_d3"]
    wrong = cw.Gaussian(case["mu"], 1.1 * np.array(case["sigma"]))
    with pytest.raises(AssertionError):
        assert_reference(
            draw(cw.Polytope(lower=case["lower"], upper=case["upper"]), wrong, 10_000), case
        )


@every_walk
def test_far_tail(walk):
    draws = draw(cw.Polytope(lower=[40]), cw.Gaussian([0], [[1]]), 10_000, **walk)
    assert_moments(draws, 40.024969, 6.2267e-4)


@pytest.mark.parametrize("method", ["auto", "coordinate"])
def test_a_million_deviations_out(method):
    draws = draw(cw.Polytope(upper=[-1e6]), cw.Gaussian(0, 1), 5000, method=method)
    assert_moments(-1e6 - draws, 1e-6, 1e-12)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(-9, 9), st.floats(-3, 1.5), st.sampled_from(["auto", "coordinate"]))
def test_any_interval_of_the_normal(lower, log_width, method):
    upper = lower + 10**log_width
    space = cw.Polytope(lower=[lower], upper=[upper])
    draws = draw(space, cw.Gaussian(0, 1), 2000, method=method, thin=12 if method == "auto" else 1)
    assert stats.kstest(draws.ravel(), stats.truncnorm(lower, upper).cdf).pvalue > 1e-4


@every_walk
def test_exponential_on_an_unbounded_wedge(walk):
    # x and y - x are independent exponentials, though the density rises with x.
    wedge = cw.Polytope.parse(["x >= 0", "y >= x"])
    draws = draw(wedge, cw.Exponential([1, -3]), 5000, **walk)
    assert_moments(draws, [1 / 2, 1 / 2 + 1 / 3], [1 / 4, 1 / 4 + 1 / 9])


def test_gaussian_makes_an_unbounded_strip_proper():
    strip = cw.Polytope.parse(["0 <= x <= 1", "y >= 0"])
    draws = draw(strip, cw.Gaussian({"y": 0}, 1), 5000)
    assert_moments(draws, [0.5, math.sqrt(2 / math.pi)], [1 / 12, 1 - 2 / math.pi])


@every_walk
def test_gaussian_under_an_equality(walk):
    plane = cw.Polytope(A_eq=[[1, 1, 1]], b_eq=[6])
    variances = np.array([1.0, 2, 3])
    draws = draw(plane, cw.Gaussian([0, 0, 0], variances), 5000, **walk)
    assert_moments(draws, variances, variances - variances**2 / 6)


@every_walk
def test_ball(walk):
    draws = draw(cw.Ellipsoid([1, 2, 3, 4, 5], 4), draws=5000, **walk)
    assert_moments(draws, [1, 2, 3, 4, 5], [4 / 7] * 5)
    assert_means((((draws - [1, 2, 3, 4, 5]) ** 2).sum(axis=2) / 4) ** 2.5, 0.5)


def test_ellipsoid_in_wild_units():
    units = np.array([1e-9, 1, 1e6])
    shape = (0.999 + 0.001 * np.eye(3)) * np.outer(units, units)
    assert_moments(draw(cw.Ellipsoid(1e3 * units, shape)), 1e3 * units, units**2 / 5)


@every_walk
def test_half_ball(walk):
    half = cw.Ellipsoid([0, 0, 0], 1) & cw.Polytope([[-1, 0, 0]], [0])
    assert_moments(draw(half, draws=5000, **walk), [3 / 8, 0, 0], [19 / 320, 0.2, 0.2])


def test_slice_of_a_ball_by_an_equality():
    disc = cw.Polytope(A_eq=[[1, 1, 1]], b_eq=[1.5]) & cw.Ellipsoid([0, 0, 0], 1)
    assert disc.dimension == 2
    assert_moments(draw(disc), [0.5] * 3, [0.25 / 4 * 2 / 3] * 3)


def test_thin_lens_between_two_discs():
    # Both edges are parabolas here, so y has the density 1 - y^2 / gap.
    gap = 1e-6
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    lens = cw.Ellipsoid([0, 0], 1) & cw.Ellipsoid((2 - gap) * turn[0], 1)
    assert_moments(draw(lens) @ turn[1], 0, gap / 5)


def test_gaussian_far_outside_a_ball():
    draws = draw(cw.Ellipsoid([0], 1), cw.Gaussian([41], 1), 5000)
    assert_moments(41 - draws, 40.024969, 6.2267e-4)
    draws = draw(cw.Ellipsoid([0, 0, 0], 1), cw.Exponential([600, 800, 0]), 5000)
    assert_means(draws @ [0.6, 0.8, 0], 1 - 2e-3 + 1 / 999_000)


@every_walk
def test_annulus(walk):
    ring = cw.Region(lambda x: 1 <= x[0] ** 2 + x[1] ** 2 <= 4, [-2, -2], [2, 2])
    draws = draw(ring, draws=800, **walk)
    assert_moments(draws, [0, 0], [1.25, 1.25])
    assert_means((draws**2).sum(axis=2), 2.5)


def two_balls(dimension, distance):
    def contains(x):
        return ((x**2).sum(axis=1) <= 1) | (((x - distance) ** 2).sum(axis=1) <= 0.25)

    return cw.Region(contains, [-1] * dimension, distance + 0.5, vectorized=True)


@pytest.mark.parametrize(
    "dimension, distance, walk",
    [(2, 3, {}), (2, 3, {"method": "hit-and-run"}), (2, 200, {}), (4, 2, {})],
)
def test_disjoint_balls_of_unequal_size(dimension, distance, walk):
    draws = draw(two_balls(dimension, distance), draws=600, **walk)
    assert_means(draws[..., 0] > 1.2, 1 / (1 + 2**dimension))


def test_a_small_far_piece_has_its_share():
    def contains(x):
        return (np.hypot(*x.T) < 1) | (np.hypot(*(x - 9).T) < 0.1)

    region = cw.Region(contains, [-1, -1], 10, vectorized=True)
    assert_means(draw(region, draws=800)[..., 0] > 5, 1 / 101)
    assert_means(draw(region, cw.Exponential([0, 0]), 800)[..., 0] > 5, 1 / 101)


def test_a_region_too_small_to_find_is_sampled_from_its_start():
    def contains(x):
        return ((x - 0.3) ** 2).sum(axis=1) < 1e-12

    speck = cw.Region(contains, 0, 1, start=[0.3] * 3, vectorized=True)
    assert_moments(draw(speck, draws=400), [0.3] * 3, [2e-13] * 3)


def test_chains_that_cannot_meet_do_not_converge():
    run = cw.sample(
        two_balls(2, 3), method="coordinate", rounding=False, thin=1, max_draws=500, seed=1
    )
    assert run.stop_reason == "budget"


@pytest.mark.parametrize("walk", [{}, {"method": "coordinate"}, {"method": "billiard"}])
def test_gaussian_on_a_region(walk):
    region = cw.Region(lambda x: abs(x[:, 0]) > 1, [-9, -9], [9, 9], vectorized=True)
    draws = draw(region, cw.Gaussian([0, 0], 1), 1000, **walk)
    assert_moments(draws, [0, 0], [stats.truncnorm(1, 9).moment(2), 1])


@every_walk
def test_dirichlet(walk):
    alpha = np.array([0.5, 2, 3.5, 6])
    simplex = cw.Polytope(A_eq=np.ones((1, 4)), b_eq=[1], lower=0)
    draws = draw(simplex, rows(lambda x: np.log(x) @ (alpha - 1)), 600, **walk)
    exact = stats.dirichlet(alpha)
    assert_moments(draws, exact.mean(), exact.var())


@pytest.mark.parametrize("walk", [{}, {"method": "coordinate", "rounding": False}])
def test_two_modes_of_unequal_width_on_the_line(walk):
    # The slice has a gap, so its ends depend on the start.
    density = rows(lambda x: np.logaddexp(-(x[:, 0] ** 2) / 2, -50 * (x[:, 0] - 5) ** 2 + 1.5))
    draws = draw(whole_space(1), density, 1500, **walk)
    weight = math.exp(1.5) / 10
    assert_means(draws, 5 * weight / (1 + weight))


def test_modes_that_no_axis_joins():
    def density(x):
        return np.logaddexp(-((x - 5) ** 2).sum(axis=1), 1 - ((x + 5) ** 2).sum(axis=1))

    draws = draw(cw.Polytope(lower=[-10] * 4, upper=10), rows(density), 400)
    assert_means(draws[..., 0] > 0, 1 / (1 + math.e))


def test_a_second_mode_away_from_the_origin():
    def density(x):
        return np.logaddexp(-(x**2).sum(axis=1), 1 - ((x - 10) ** 2).sum(axis=1))

    assert_means(draw(whole_space(2), rows(density), 400)[..., 0] > 5, math.e / (1 + math.e))


def test_wild_scales_far_from_the_origin():
    mean, deviation = np.array([1500, -3e7, 2e-6]), np.array([90, 1e4, 1e-8])
    density = rows(lambda x: -(((x - mean) / deviation) ** 2).sum(axis=1) / 2)
    assert_moments(draw(whole_space(3), density, 600), mean, deviation**2)


def test_a_thin_slanting_target_is_rounded():
    whitening = stats.ortho_group.rvs(8, random_state=1) / np.logspace(-4, 3, 8)
    density = rows(lambda x: -(((x - 100) @ whitening) ** 2).sum(axis=1) / 2)
    assert_moments((draw(whole_space(8), density, 300) - 100) @ whitening, [0] * 8, [1] * 8)


def test_a_light_tail_is_not_probed_to_overflow():
    gumbel = cw.LogDensity(lambda x: x[0] - math.exp(x[0]))
    assert_moments(draw(whole_space(1), gumbel, 3000), -np.euler_gamma, math.pi**2 / 6)


def test_support_is_found_and_kept_to():
    def gamma(x):
        return 2 * math.log(x[0] - 50) - x[0] if x[0] > 50 else -math.inf

    assert_moments(draw(whole_space(1), cw.LogDensity(gamma)), 53, 3)


def test_heavy_tails_are_proper():
    draws = draw(whole_space(2), rows(lambda x: -np.log1p(x**2).sum(axis=1)), 600)
    assert_means(abs(draws) > 10, [2 * stats.cauchy.sf(10)] * 2)


@pytest.mark.parametrize("rho", [0.5, 0.9, 0.99])
@pytest.mark.parametrize(
    "walk, exact",
    [
        ({"method": "gibbs"}, lambda rho: rho**2),
        ({"method": "coordinate", "scan": "random"}, lambda rho: (1 + rho**2) / 2),
        ({"method": "hit-and-run"}, lambda rho: 1 - math.sqrt(1 - rho**2) / 2),
    ],
)
def test_chen_and_schmeiser(rho, walk, exact):
    density = cw.Gaussian([0, 0], [[1, rho], [rho, 1]])
    x = draw(whole_space(2), density, 50_000, rounding=False, thin=1, **walk)[..., 0]
    assert_means(np.diff(x) ** 2 / 2, 1 - exact(rho), precision=0.01)


@pytest.mark.parametrize(
    "constraints, density, name",
    [
        (["0 <= x <= 1", "y >= 0"], cw.Exponential([1, 1]), "y"),
        (["0 <= x <= 1", "y >= 0"], cw.Exponential([-1, 0]), "y"),
        (["0 <= x <= 1", "y >= 0"], cw.Gaussian({"x": 0}, 1), "y"),
        (["x >= 0", "y >= 0"], cw.Gaussian([0, 0], precision=[[1, -1], [-1, 1]]), "x, y"),
        (["x >= 0", "y >= x"], cw.Exponential([1, -1]), "x, y"),
        (["0 <= x <= 1", "y >= 0"], rows(lambda x: -x[:, 0]), "y"),
        (["0 <= x <= 1", "y >= 0"], rows(lambda x: x[:, 1]), "y"),
        (["0 <= x <= 1", "y >= 1"], rows(lambda x: -np.log(x[:, 1])), "y"),
        (["x >= 0", "y >= 0"], rows(lambda x: -((x[:, 0] - 2 * x[:, 1]) ** 2)), "x"),
        (["x >= 0", "y >= 0"], rows(lambda x: -np.log1p((x**2).sum(axis=1))), ""),
    ],
)
def test_improper_densities_are_refused(constraints, density, name):
    with pytest.raises(cw.UnboundedRegion, match=f"improper: the region is unbounded in {name}"):
        draw(cw.Polytope.parse(constraints), density)


def test_one_flat_direction_among_many_is_improper():
    with pytest.raises(cw.UnboundedRegion, match="improper"):
        draw(whole_space(20), rows(lambda x: -(np.diff(x) ** 2).sum(axis=1)), 10)


def test_a_pole_at_the_edge_is_improper():
    with pytest.raises(cw.InvalidInput, match="improper"):
        draw(cw.Polytope(lower=[0, 0], upper=1), rows(lambda x: -np.log(x[:, 1])))


@pytest.mark.parametrize("density", [cw.Gaussian([0, 0], 1), rows(lambda x: -(x**2).sum(1) / 2)])
@pytest.mark.parametrize("start", [[0, 0], [1e5, 3]])
def test_a_start_in_a_corner_or_far_out_is_forgotten(density, start):
    draws = draw(cw.Polytope(lower=[0, 0]), density, 600, start=start)
    assert_moments(draws, [math.sqrt(2 / math.pi)] * 2, [1 - 2 / math.pi] * 2)


def test_a_single_point():
    point = cw.Polytope(A_eq=np.eye(2), b_eq=[0.1, 0.2])
    for space, density in (point, rows(lambda x: x[:, 0])), (point & cw.Ellipsoid([0, 0], 1), None):
        assert (draw(space, density, 3) == [0.1, 0.2]).all()
