import json
import os
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import stats

import chordwalk as cw

FAULTS = {"crash": "crashed", "hang": "timed out", "rubbish": "unreadable", "void": "not finite"}
MODES = {"fine": 0.9} | dict.fromkeys(FAULTS, 0.025)
FLAKY = """
case $1 in
  crash) echo "solver diverged" >&2; exit 7;;
  hang) echo "waiting" >&2; sleep 60 & echo $! >> sleepers; wait;;
  rubbish) printf '\\377<b>garbage';;
  void) echo NaN;;
  *) echo $2;;
esac
"""


def check_flaky(study, runs):
    table = pd.read_csv(study.folder / "runs.csv", float_precision="round_trip")
    assert list(table["run"]) == list(range(runs))
    assert list(table["status"]) == [FAULTS.get(mode, "ok") for mode in table["mode"]]
    fine = table[table["mode"] == "fine"]
    assert (fine["y"] == fine["x"]).all()
    assert study.table.loc["y", "mean"] == pytest.approx(fine["x"].mean())
    summary = json.loads((study.folder / "summary.json").read_text())["failed"]
    assert summary["count"] == runs - len(fine)
    assert set(summary["kinds"]) == set(FAULTS.values())
    assert list(summary["inputs"]) == ["mode"]
    return table.groupby("mode").first()


def test_a_command_that_fails_a_tenth_of_its_runs(run_study):
    Path("flaky.sh").write_text(FLAKY)
    simulator = {"command": ["sh", "flaky.sh", "{mode}", "{x}"], "timeout": 1.5}
    inputs = {"x": (0, 1), "mode": MODES}
    study = run_study(simulator, inputs=inputs, stop={"runs": 200}, options={"workers": 4})
    first = check_flaky(study, 200)
    assert first.loc["crash", "error"] == "Exit status 7"
    assert first.loc["crash", "error_output"] == "solver diverged"
    assert first.loc["hang", "error_output"] == "waiting"
    assert "garbage" in first.loc["rubbish", "error_output"]
    sleepers = [int(pid) for pid in Path("sleepers").read_text().split()]
    assert not [
        p for p in sleepers if psutil.pid_exists(p) and psutil.Process(p).status() != "zombie"
    ]


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_function_that_fails_a_tenth_of_its_runs(run_study, vectorized):
    def flaky(scenario):
        modes = {*scenario["mode"]} if vectorized else {scenario["mode"]}
        if "crash" in modes:
            print("last words")
            os._exit(1) if not vectorized else 1 / 0
        if "hang" in modes:
            time.sleep(60)
        if vectorized:
            values = scenario["x"].where(scenario["mode"] != "void").astype(object)
            return values.where(scenario["mode"] != "rubbish", "garbage")
        return {"void": float("nan"), "rubbish": "garbage"}.get(scenario["mode"], scenario["x"])

    simulator = {"function": flaky, "timeout": 1.5, "vectorized": vectorized, "batch_size": 50}
    inputs = {"x": (0, 1), "mode": MODES}
    study = run_study(simulator, inputs=inputs, stop={"runs": 200}, options={"workers": 3})
    assert "last words" in check_flaky(study, 200).loc["crash", "error_output"]


def test_states_reach_a_command_as_text(run_study):
    Path("x").touch()
    states = ["; rm x", "$(rm x)", "a b", "{x}", "-'\"é\n", "=1+1"]
    script = 'printf %s "$1" > "argument$2"; cat > "input$2"; echo 1'
    simulator = {"command": ["sh", "-c", script, "sh", "{state}", "{run}"]}
    runs = run_study(simulator, inputs={"state": states}).runs
    assert set(runs["state"]) == set(states)
    for run, state in runs["state"].items():
        assert Path(f"argument{run}").read_text() == state
        assert json.loads(Path(f"input{run}").read_text()) == {"state": state}
    assert Path("x").exists()


def test_counts_reach_a_command_as_integers(run_study):
    inputs = {"cars": stats.poisson(3), "lanes": 2}
    command = ["expr", "1", "+", "{cars}", "+", "{lanes}"]
    runs = run_study({"command": command}, inputs=inputs).runs
    assert (runs["y"] == runs["cars"] + 3).all()


def test_a_server_left_running_does_not_hold_up_the_run(run_study):
    simulator = {"command": ["sh", "-c", "sleep 60 & echo 2"], "timeout": 20}
    assert list(run_study(simulator, stop={"runs": 3}).runs["y"]) == [2, 2, 2]


def test_a_run_that_is_ended_from_outside_is_tried_again(run_study):
    script = "if [ -e killed ]; then echo 1; else touch killed; kill -9 $$; fi"
    assert run_study({"command": ["sh", "-c", script]}, stop={"runs": 2}).failed.count == 0


def test_a_flood_of_output_is_cut(run_study):
    simulator = {"command": ["sh", "-c", "yes | head -c 5000000; yes | head -c 999999 >&2; echo 4"]}
    assert list(run_study(simulator, stop={"runs": 2}).runs["y"]) == [4, 4]


@pytest.mark.parametrize(
    ("function", "outputs", "names"),
    [
        (lambda s: (s["x"], 2), None, ["y1", "y2"]),
        (lambda s: [s["x"], True], ["a", "b"], ["a", "b"]),
        (lambda s: {**s, "a": s["x"], "note": "fine"}, None, ["a"]),
        (lambda s: {"z": s["x"], "status": 0}, None, ["z_output", "status"]),
        (lambda s: {"b": 1, "a": s["x"]}, ["a"], ["a"]),
    ],
)
def test_outputs_get_names(run_study, function, outputs, names):
    study = run_study({"function": function, "outputs": outputs})
    assert list(study.table.index) == names
    assert (study.runs[names[0]] == study.runs["x"]).all()
    assert study.runs.columns.is_unique
    assert study.failed.count == 0


@pytest.mark.parametrize("missing", [None, float("inf"), 1.7976931348623157e308])
def test_one_missing_output_leaves_the_others(run_study, missing):
    study = run_study(lambda s: {"a": s["x"], "b": s["z"] if s["z"] < 0.8 else missing})
    assert list(study.table["runs"]) == [40, (study.runs["z"] < 0.8).sum()]


def test_noise_is_seeded_by_the_run(run_study):
    def noisy(_):
        return np.random.rand(), int(os.environ["CHORDWALK_SEED"])  # noqa: NPY002

    alone, spread = (run_study(noisy, options={"workers": count}).runs for count in (None, 2))
    assert alone.equals(spread)
    assert alone["y1"].is_unique


def test_a_function_in_a_file_imports_its_neighbours(run_study):
    Path("code").mkdir()
    Path("code/helper.py").write_text("FACTOR = 2")
    Path("code/sim.py").write_text("import helper\ndef f(s): return helper.FACTOR * s['x']")
    runs = run_study({"function": "code/sim.py:f"}).runs
    assert (runs["y"] == 2 * runs["x"]).all()
    with pytest.raises(cw.CallbackError, match="has no attribute 'g'"):
        run_study({"function": "code/sim.py:g"})


def test_a_simulator_that_cannot_work_stops_the_study_early(run_study):
    with pytest.raises(cw.CallbackError, match=r"No such file or directory: \./absent"):
        run_study({"command": ["./absent"]})
    with pytest.raises(cw.CallbackError, match=r"(?s)first 20 runs.*KeyError: 'speed'") as caught:
        run_study(lambda s: s["speed"], "results", stop={"runs": 5000})
    assert set(caught.value.point) == {"x", "z"}
    assert run_study(lambda s: s["x"], "results").failed.count == 0
    lock = threading.Lock()
    with pytest.raises(cw.InvalidInput, match="cannot be sent"):
        run_study(lambda s: lock.locked())


def test_rows_that_come_back_sorted_keep_their_scenarios(run_study):
    runs = run_study({"function": lambda f: f.sort_values("z")["x"], "vectorized": True}).runs
    assert (runs["y"] == runs["x"]).all()


def test_quick_runs_that_travel_together_keep_their_own_logs_and_are_made_once(run_study):
    def simulator(scenario):
        run = int(os.environ["CHORDWALK_RUN"])
        with open("made", "a") as file:
            file.write(f"{run}\n")
        print("run", run)
        time.sleep(0.06 if run == 150 else 0)
        if run == 200:
            os._exit(3)
        return None if run % 7 == 0 else scenario["x"]

    runs = run_study(simulator, stop={"runs": 300}).runs
    failed = runs[runs["status"] != "ok"]
    assert list(failed.index) == sorted([*range(0, 300, 7), 200])
    assert list(failed["error_output"]) == [f"run {run}" for run in failed.index]
    assert sorted(map(int, Path("made").read_text().split())) == list(range(300))
