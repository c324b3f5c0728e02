"""Events whose larger part lies behind a margin in other units."""

import numpy as np
import pytest
from scipy import stats

import chordwalk as cw
from bench.truth.families import rare_events
from bench.truth.families.scenario_spaces import integers
from bench.truth.outcomes import Outcome
from chordwalk.rare import strategy

Z, TAIL = {"z": stats.norm()}, stats.norm.sf(5.5)
CAP = stats.beta(3, 3, loc=-1, scale=2)
SHARES = cw.Inputs(dict.fromkeys("abc", (0, 1)) | Z, constraints=["a + b + c = 1"])
SENSOR = cw.Inputs(
    Z | {"weather": {"clear": 0.9, "fog": 0.1}, "sensor": ["ok", "blind"]},
    tables={"sensor | weather": {"clear": [1, 0], "fog": [1 - 1e-5, 1e-5]}},
)
CASES = {
    "shares of a total": (SHARES, lambda f: 5.5 - f.z, lambda f: 0.998 - f.a, 4e-6 + TAIL, None),
    "a simplex": (
        cw.Polytope(A_eq=np.ones((1, 10)), b_eq=[1], lower=0),
        lambda f: 1 - 1e-8 ** (1 / 9) - f.x0,
        lambda f: 1 - 1e-6 ** (1 / 9) - f.x1,
        1.01e-6,
        600,
    ),
    "a ball": (
        cw.Ellipsoid(np.zeros(5), 1),
        lambda f: 0.999 - f.x0,
        lambda f: 0.99 - f.x1,
        CAP.sf([0.999, 0.99]).sum(),
        600,
    ),
    "a table": (
        SENSOR,
        lambda f: 5.5 - f.z,
        lambda f: 0.5 - (f.sensor == "blind"),
        1e-6 + TAIL,
        None,
    ),
    "outside a sphere": (
        Z | {f"x{i}": stats.norm() for i in range(19)},
        lambda f: 5.5 - f.z,
        lambda f: stats.chi2(19).isf(1e-6) - (f.to_numpy()[:, 1:] ** 2).sum(axis=1),
        1e-6 + TAIL,
        None,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_part_behind_another_margin(case):
    space, first, second, exact, budget = CASES[case]

    def model(frame):
        return np.minimum(first(frame), 100 * second(frame))

    found = cw.rare_event(model, space, below=0, relative_half_width=0.35, max_runs=budget, seed=1)
    assert found.converged and found.low / 1.25 < exact < 1.25 * found.high


def test_a_thin_band_is_found_by_its_own_margin(monkeypatch):
    monkeypatch.setattr(
        strategy, "_TRIAL_RUNS", 200
    )  # Learning cannot resolve it, so let it give way.

    def model(frame):
        return {"tail": 5.2 - frame.z, "band": abs(frame.first_time - frame.second_time)}

    space = Z | dict.fromkeys(["first_time", "second_time"], (0, 60))
    below = {"tail": 0, "band": 0.001}
    found = cw.rare_event(model, space, below=below, relative_half_width=0.5, seed=1)
    assert found.converged and found.low / 1.25 < 0.002 / 60 < 1.25 * found.high
    assert found.parts.probability["tail"] == pytest.approx(stats.norm.sf(5.2), rel=0.6)


def test_repeated_scenarios_do_not_starve_importance_sampling():
    # The event is 1 of 3,003 cases, and the search soon has the scores of them all.
    problem = integers(np.random.default_rng([60018, *b"integers"]), 6)
    score, threshold, exact = problem.event(1e-6)
    found = cw.rare_event(score, problem.space, above=threshold, seed=60018)
    assert found.probability == pytest.approx(exact, rel=0.35) and found.runs < 3100


def test_a_stray_run_in_a_failing_state_does_not_account_for_it():
    # Importance sampling meets the state once, far out in the other part and with little weight.
    trial = rare_events.member(rare_events.CATEGORICAL, False, None, 90001)
    assert trial.outcome is Outcome.RIGHT, trial


def normals(count):
    return {f"x{i}": stats.norm() for i in range(count)}


@pytest.mark.parametrize("seed", range(3))
def test_a_refuted_surrogate_gives_no_upper_limit_of_its_own(seed):
    def largest(frame):
        return frame.abs().max(axis=1)

    found = cw.rare_event(largest, normals(30), above=5, max_runs=1400, seed=seed)
    assert found.low <= 60 * stats.norm.sf(5) <= found.high
    assert not found.converged


@pytest.mark.parametrize("seed", range(3))
def test_a_part_that_was_seen_but_not_learned_is_not_forgotten(seed):
    def oblique(frame):
        first, second = frame.to_numpy().reshape(-1, 2, 25).sum(axis=2).T / 5 - 5
        return np.maximum(first, 40 * second)

    found = cw.rare_event(oblique, normals(50), above=0, max_runs=1400, seed=seed)
    assert found.low <= 2 * stats.norm.sf(5) <= found.high
