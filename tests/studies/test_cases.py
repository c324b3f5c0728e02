"""Studies that run every case: of a finite space, or of the user's table."""

import itertools
import random
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import chordwalk as cw
from chordwalk.studies.stratified import Strata

# By reference, each simulator's process would import this module and all that it imports.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

MATRIX = {"v": [10, 20, 30, 40], "gap": [15, 30, 45], "road": {"dry": 0.75, "wet": 0.25}}


def clearance(scenario):
    return scenario["gap"] - scenario["v"] ** 2 / (40 if scenario["road"] == "dry" else 20)


def all_cases():
    frame = pd.DataFrame(itertools.product(*MATRIX.values()), columns=list(MATRIX))
    return frame.assign(y=frame.apply(clearance, axis=1), p=frame["road"].map(MATRIX["road"]) / 12)


def test_a_matrix_is_run_once_with_exact_results(run_study):
    keys = {"inputs": MATRIX, "stop": {}, "failure": {"below": 0}, "importance": {}}
    study, exact = run_study(clearance, "results", **keys), all_cases()
    assert (study.new_runs, study.stop_reason, study.converged) == (24, "cases", True)
    assert study.runs[[*MATRIX, "y"]].to_numpy().tolist() == exact[[*MATRIX, "y"]].values.tolist()
    assert study.runs["weight"].tolist() == pytest.approx(exact["p"])
    row, mean = study.table.loc["y"], exact["p"] @ exact["y"]
    variance = exact["p"] @ (exact["y"] - mean) ** 2
    assert (row["mean"], row["sd"] ** 2, row["half_width"]) == pytest.approx((mean, variance, 0))
    found = study.failure
    assert (
        found.low == found.probability == found.high == pytest.approx(exact.p[exact.y <= 0].sum())
    )
    # The gap acts alone, so all three of its indices are its own variance.
    indices = study.importance["y"].table
    own = indices.loc["gap", ["first", "total", "shapley", "total_low"]]
    assert own.tolist() == pytest.approx([150 / variance] * 4)
    assert indices["shapley"].sum() == pytest.approx(1)
    again = run_study(clearance, "results", **keys)
    assert (again.new_runs, again.to_dict()) == (0, study.to_dict())


def test_an_openscenario_matrix_that_always_passes(run_study):
    def steps(name, step):
        return (
            f'<DeterministicSingleParameterDistribution parameterName="{name}">'
            f'<DistributionRange stepWidth="{step}"><Range lowerLimit="10" upperLimit="50"/>'
            "</DistributionRange></DeterministicSingleParameterDistribution>"
        )

    Path("matrix.xosc").write_text(
        '<OpenSCENARIO><ParameterValueDistribution><ScenarioFile filepath="cut_in.xosc"/>'
        f"<Deterministic>{steps('v', 5)}{steps('gap', 10)}</Deterministic>"
        "</ParameterValueDistribution></OpenSCENARIO>"
    )
    Path("cut_in.xosc").write_text(
        '<OpenSCENARIO><ParameterDeclarations><ParameterDeclaration name="v" value="20" '
        'parameterType="double"/><ParameterDeclaration name="gap" parameterType="double" '
        'value="30"><ConstraintGroup><ValueConstraint rule="greaterOrEqual" value="$v"/>'
        "</ConstraintGroup></ParameterDeclaration></ParameterDeclarations></OpenSCENARIO>"
    )
    keys = {"model": "matrix.xosc", "stop": {}, "failure": {"above": 1}}
    study = run_study(lambda s: {"collision": 0}, inputs=None, **keys)
    assert (study.new_runs, len(study.runs.drop_duplicates()), study.converged) == (25, 25, True)
    assert study.runs.eval("gap >= v").all()
    assert study.answer()[0] == "Chance of failure (collision >= 1): exactly 0."
    wider = run_study(lambda s: {"collision": s["rain"]}, inputs={"rain": {0: 4, 1: 1}}, **keys)
    assert (wider.new_runs, wider.failure.probability) == (50, pytest.approx(0.2))
    Path("cut_in.xosc").write_text(Path("cut_in.xosc").read_text().replace("OrEqual", "Than"))
    with pytest.raises(cw.InvalidFile, match=r"What differs: cut_in\.xosc"):
        run_study(lambda s: {"collision": 0}, study.folder, inputs=None, **keys)


def test_a_raised_budget_completes_the_cases_that_a_sample_began(run_study):
    drawn = run_study(clearance, "results", inputs=MATRIX, stop={"max_runs": 20})
    seen = len(drawn.runs.drop_duplicates())
    whole = run_study(clearance, "results", inputs=MATRIX, stop={"max_runs": 50})
    assert (drawn.stop_reason, whole.new_runs, len(whole.runs)) == ("budget", 24 - seen, 44 - seen)
    exact = all_cases()
    assert whole.table.loc["y", "mean"] == pytest.approx(exact["p"] @ exact["y"])
    with pytest.raises(cw.InvalidInput, match="no random sample"):
        run_study(clearance, "results", inputs=MATRIX, sampling={"method": "random"})


def test_replicates_measure_noise_and_can_be_raised(run_study):
    def attempt(replicates, **stop):
        def noisy(scenario):
            return clearance(scenario) + random.gauss(0, 4)

        keys = {"inputs": MATRIX, "sampling": {"replicates": replicates}, "stop": stop}
        return run_study(noisy, "results", **keys)

    few, more, exact = attempt(3, half_width=0.6), attempt(12, half_width=0.6), all_cases()
    assert (few.new_runs, more.new_runs, few.converged, more.converged) == (72, 216, False, True)
    assert "raise sampling.replicates" in few.reasons[-1] and not more.sampling["exact"]
    error, row = 4 * (exact["p"] @ exact["p"] / 12) ** 0.5, more.table.loc["y"]
    assert row["half_width"] == pytest.approx(1.96 * error, rel=0.15)
    assert abs(row["mean"] - exact["p"] @ exact["y"]) < 4 * error


def test_a_fixed_number_of_runs_is_shared_among_the_cases(run_study):
    study = run_study(lambda s: random.random(), inputs={"mode": ["a", "b", "c"]})
    assert study.runs["mode"].value_counts().tolist() == [14, 13, 13]
    assert study.table.loc["y", "half_width"] > 0.05


def test_a_command_that_takes_a_seed_is_not_called_exact(run_study):
    keys = {"inputs": {"mode": ["a", "b"]}, "stop": {"max_runs": 10}}
    study = run_study({"command": ["echo", "{seed}"]}, **keys)
    assert (study.new_runs, study.stop_reason) == (10, "budget")


def test_a_case_that_crashes_bounds_the_probability(run_study):
    def simulator(scenario):
        return None if scenario["v"] == 40 else clearance(scenario)

    study = run_study(simulator, inputs=MATRIX, stop={}, failure={"below": 0})
    known = all_cases().query("v < 40 and y <= 0")["p"].sum()
    assert (study.failure.low, study.failure.high) == pytest.approx((known, known + 0.25))
    assert study.answer()[0].endswith("as some cases have no result.")
    assert study.answer()[2].startswith("Trust it: no.")


def test_a_table_of_cases_can_be_edited_without_losing_a_run(run_study):
    def attempt(*rows, header="V;gap;road;Share"):
        Path("cases.csv").write_text("\n".join(["Test plan", "", header, *rows]))
        cases = {"file": "cases.csv", "columns": ["v", "gap", "road"], "weight": "share"}
        return run_study(clearance, "results", inputs=None, cases=cases, stop={})

    first = attempt("20;12,5;dry;3", "30;40;wet;1", "10;5;wet;4")
    assert first.runs["y"].tolist() == [2.5, -5, 0] and first.runs["v"].dtype.kind == "i"
    assert first.table.loc["y", "mean"] == pytest.approx(2.5 / 8)
    edited = attempt("40;50;dry;1", "30;40;wet;1", "20;12,5;dry;2")
    assert (edited.new_runs, edited.runs["y"].tolist()) == (1, [10, -5, 2.5])
    with pytest.raises(cw.InvalidInput, match="road holds both 'dry' and 'Dry'"):
        attempt("40;50;dry;1", "30;40;Dry;1")
    other = pd.DataFrame({"gap": [1], "v": [2], "road": ["dry"]})
    with pytest.raises(cw.InvalidFile, match="Its inputs are v, gap, road"):
        run_study(clearance, "results", inputs=None, cases=other, stop={})


def test_a_table_is_crossed_with_further_inputs_and_its_names_are_not_ranked(run_study):
    table = pd.DataFrame({"name": [f"case {k}" for k in range(12)], "v": np.arange(12) % 5 * 8.0})
    inputs = {"gap": [10, 20, 30], "road": "dry"}
    study = run_study(clearance, cases=table, inputs=inputs, stop={}, importance={})
    assert study.new_runs == 36 and study.keep == ["v", "gap"]


TABLE = pd.DataFrame({"x": [1.0, 2.0], "w": [1, 0]})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cases": TABLE.replace(2.0, np.nan)}, "cases: x is missing or infinite in row 1"),
        ({"cases": {"file": TABLE, "weight": "w"}}, "weight w must be above 0: see row 1"),
        ({"cases": {"file": TABLE, "columns": "xx"}}, "column 'xx'. Did you mean 'x'"),
        ({"cases": TABLE[:0]}, "empty"),
        ({"cases": "absent.csv"}, "cases: .*absent.csv"),
        ({"cases": TABLE, "inputs": {"z": (0, 1)}}, "constants or lists of states"),
        ({"cases": TABLE, "inputs": {"x": 1}}, "both in the table and"),
        ({"cases": TABLE, "constraints": ["x < 2"]}, "Edit the table itself"),
        ({"cases": TABLE, "sampling": {"method": "design"}}, "Every row"),
        ({"cases": TABLE, "stop": {"max_runs": 1}}, "take 2 runs, and stop.max_runs is 1"),
        ({"inputs": {"x": (0, 1)}, "sampling": {"replicates": 2}}, "replicates needs a table"),
    ],
)
def test_faulty_cases_are_refused(run_study, keys, message):
    with pytest.raises(cw.ChordwalkError, match=message):
        run_study(print, **{"inputs": None, "stop": {}} | keys)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 4), st.floats(0.01, 1), st.floats(-9, 9)), min_size=1))
def test_without_noise_the_number_of_replicates_changes_nothing(cases):
    counts, weights, values = map(np.array, zip(*cases, strict=True))
    labels, weights = np.repeat(np.arange(len(cases)), counts), weights / weights.sum()
    strata = Strata(labels, weights, noisy=False)
    assert strata.mean(values[labels])[::2] == pytest.approx((weights @ values, 0), abs=1e-12)
    assert strata.probability(values[labels]) == pytest.approx([weights @ (values >= 0)] * 3)


def test_a_design_is_extended_and_kept_in_the_journal(run_study):
    def attempt(runs):
        keys = {"sampling": {"method": "design"}, "stop": {"runs": runs}}
        return run_study(lambda s: s["x"] + s["z"], "results", **keys)

    first, longer = attempt(20), attempt(40)
    assert sorted((20 * first.runs["x"]).astype(int)) == list(range(20))
    assert longer.new_runs == 20 and longer.runs[:20].equals(first.runs)
    assert stats.kstest(longer.runs["x"], "uniform").statistic < 0.05
    with pytest.raises(cw.InvalidFile, match="What differs: sampling"):
        run_study(lambda s: s["x"] + s["z"], "results")


GENERATOR = np.random.default_rng(5)
NOISES = {
    "random": lambda: random.gauss(),
    "legacy": lambda: np.random.normal(),  # noqa: NPY002
    "module's own": lambda: GENERATOR.normal(),
    "fresh": lambda: np.random.default_rng().normal(),
}


@pytest.mark.parametrize("source", NOISES)
def test_undeclared_noise_is_found_and_replicated(run_study, source):
    noise, keys = NOISES[source], {"inputs": {"k": [0, 1, 2]}, "stop": {}}
    study = run_study(lambda case: case["k"] + 3 * noise(), "results", **keys)
    mean, half_width = study.table.loc["y", ["mean", "half_width"]]
    assert study.converged and not study.sampling["exact"]
    assert abs(mean - 1) < 3 * half_width and 0.1 < half_width < 0.35
    assert "draws random numbers" in study.notes[0]


def test_replicates_go_on_until_the_chance_of_failure_is_precise(run_study):
    def noisy(case):
        return case["k"] + random.gauss()

    keys = {"inputs": {"k": [0, 1, 2]}, "failure": {"above": 3}}
    short = run_study(noisy, "results", stop={"max_runs": 500}, **keys)
    assert short.new_runs == 500 and "raise stop.max_runs" in short.reasons[-1]
    study, unbroken = (run_study(noisy, folder, stop={}, **keys) for folder in ("results", None))
    assert study.converged and study.runs["y"].tolist() == unbroken.runs["y"].tolist()
    assert study.failure.low < stats.norm.sf([1, 2, 3]).mean() < study.failure.high


def test_a_function_that_fixes_its_seed_is_exact_after_all(run_study):
    def repeatable(case):
        random.seed(0)
        return case["k"] + random.random()

    for replicates, runs in (({}, 6), ({"replicates": 1}, 3)):
        study = run_study(repeatable, inputs={"k": [0, 1, 2]}, stop={}, sampling=replicates)
        assert (study.new_runs, study.sampling["exact"]) == (runs, True)


def test_a_noisy_table_is_run_once_and_is_not_exact(run_study):
    table = pd.DataFrame({"k": np.arange(50.0) % 7, "j": np.arange(50.0)})
    study = run_study(lambda case: random.gauss(), inputs={"c": 1}, cases=table, stop={})
    assert (study.new_runs, study.sampling["exact"], study.converged) == (50, False, False)
    assert study.table.loc["y", "half_width"] == pytest.approx(2 * study.runs["y"].sem(), rel=0.02)
