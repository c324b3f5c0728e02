"""Simulators that return a series, and rankings whose variance lies where a sample is thin."""

import numpy as np
import pytest
from scipy import stats

import chordwalk as cw

SQUARE = {"x": (0, 1), "idle": (0, 1)}


def run(tmp_path, simulator, inputs=SQUARE, **keys):
    return cw.study({"inputs": inputs, "simulator": simulator, **keys}, tmp_path, seed=1, workers=1)


@pytest.mark.parametrize(
    "simulator, means",
    [
        (lambda s: {"cost": 0 if s["x"] < 0.5 else s["x"]}, {"cost": 0.375}),
        (
            lambda s: {
                "cost": s["x"],
                "level": [2 * s["x"], 4 * s["x"]],
                "log": [1] * int(9 * s["x"]),
            },
            {"cost": 0.5, "level[0]": 1, "level[1]": 2},
        ),
        (lambda s: {"level": s["x"] * np.arange(2)}, {"level[0]": 0, "level[1]": 0.5}),
        (lambda s: s["x"] * np.arange(2), {"y1": 0, "y2": 0.5}),
    ],
)
def test_each_step_is_an_output(tmp_path, simulator, means):
    study = run(tmp_path, simulator)
    assert study.converged
    assert study.table["mean"].to_dict() == pytest.approx(means, rel=0.1)
    assert study.keep == ["x"]


def test_keys_name_a_whole_series_and_a_constant_step_costs_no_runs(tmp_path):
    def simulator(rows):
        return {"level": np.outer(rows["x"], [0, 1, 2]), "other": rows["idle"]}

    keys = {"function": simulator, "vectorized": True, "outputs": ["level"]}
    study = run(tmp_path, keys, stop={"half_width": {"level": 0.1}})
    assert study.converged
    assert len(study.runs) < 300
    assert study.table["target"].tolist() == pytest.approx([np.nan, 0.1, 0.1], nan_ok=True)
    assert study.importance["level"].responses == ("level[1]", "level[2]")


@pytest.mark.parametrize(
    "law, effect",
    [
        ({"ok": 1 - 1e-6, "stuck": 1e-6}, lambda a: 1000.0 * (a == "stuck")),
        (stats.norm(), lambda a: np.exp(2 * a) / 54.1),
        (stats.norm(), lambda a: 65.6 * (a > 3.5)),
    ],
)
def test_a_ranking_is_checked_where_the_sample_is_thin(tmp_path, law, effect):
    inputs = {"a": law, "b": stats.norm()}
    study = run(tmp_path, lambda s: effect(s["a"]) + s["b"], inputs)
    row = study.importance["y"].table.loc["a"]
    assert row["total_low"] - 1e-3 <= 0.5 <= row["total_high"] + 1e-3
    assert study.keep == ["a", "b"]
    assert study.new_runs == study.total_runs == len(study.runs) + len(study.check_runs)
    assert (tmp_path / "check_runs.csv").exists()


def test_a_harmless_rare_state_is_cleared_and_not_run_twice(tmp_path):
    inputs = {"a": {"ok": 1 - 1e-6, "stuck": 1e-6}, "b": (0, 1)}
    for new in (True, False):
        study = run(tmp_path, lambda s: s["b"], inputs)
        assert study.importance["y"].table.loc["a", "total_high"] < 0.02
        assert (study.new_runs > 0) == new


@pytest.mark.parametrize("harm", [0, 1000])
def test_a_rare_state_of_tied_inputs_is_checked(harm, tmp_path):
    inputs = {"a": {"ok": 1 - 1e-6, "stuck": 1e-6}, "b": (0, 1), "c": (0, 1)}
    inputs = cw.Inputs(inputs, "a == 'ok' or c < 0.5")
    study = run(tmp_path, lambda s: s["b"] + harm * (s["a"] == "stuck"), inputs)
    high = study.importance["y"].table.loc["a", "total_high"]
    assert high > 0.85 if harm else high < 0.02


def test_a_failure_is_of_the_one_output_beside_a_series(tmp_path):
    keys = {"failure": {"above": 0.5}, "stop": {"runs": 100}}
    study = run(tmp_path, lambda s: {"level": [0, s["idle"]], "cost": s["x"]}, **keys)
    assert study.failure.event.startswith("cost")
