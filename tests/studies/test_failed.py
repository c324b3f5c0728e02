import numpy as np
import pandas as pd
import pytest

from chordwalk.studies.failed import examine


def associated(rule, seed=0):
    rng = np.random.default_rng(seed)
    inputs = pd.DataFrame({"a": rng.random(400), "b": rng.random(400)})
    inputs["road"] = rng.choice(["dry", "wet", "ice", "snow"], 400)
    statuses = pd.Series(np.where(rule(inputs, rng), "crashed", "ok"))
    return examine(inputs, pd.DataFrame(), statuses, ["road"], {}).inputs


@pytest.mark.parametrize(
    ("rule", "names"),
    [
        (lambda x, _: x["a"] > 0.9, {"a"}),
        (lambda x, _: abs(x["b"] - 0.5) < 0.02, {"b"}),
        (lambda x, rng: (x["road"] == "ice") & (rng.random(400) < 0.4), {"road"}),
        (lambda x, _: (x["a"] > 0.7) & (x["b"] < 0.3), {"a", "b"}),
    ],
)
def test_the_inputs_behind_failures_are_named(rule, names):
    assert set(associated(rule).index) == names


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5])
def test_random_failures_are_blamed_on_nothing(share):
    alarms = [len(associated(lambda _, rng: rng.random(400) < share, seed)) for seed in range(50)]
    assert sum(alarms) <= 1


def test_failures_that_bias_a_mean_stand_against_its_target(run_study):
    def simulator(scenario):
        return scenario["x"] if scenario["x"] < 0.9 else None

    study = run_study(simulator, stop={"half_width": 0.025}, importance={})
    effect = study.failed.effects.loc["y"]
    assert effect["mean"] == pytest.approx(0.45, abs=0.03)
    assert effect["if_predicted"] == pytest.approx(study.runs["x"].mean(), abs=0.002)
    assert (study.stop_reason, study.converged) == ("converged", False)
    assert "with the failed runs" in study.reasons[0]
