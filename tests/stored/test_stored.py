"""Files of each format version open whole, and the work in them goes on."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import chordwalk as cw
from stored.originals import COINS, DESIGNS, RUNS

V1 = Path(__file__).with_name("v1")


@pytest.mark.parametrize("name", RUNS)
def test_a_run_goes_on_to_the_exact_mean(name):
    space, options, mean = RUNS[name]
    run = cw.load(V1 / f"{name}.npz")
    assert (run.chains, run.length) == (4, 12)
    longer = run.extend(1500, space=space, density=options.get("density"))
    assert np.array_equal(longer.draws[:, :12], run.draws)
    table = longer.marginals().iloc[1:] if space is COINS else longer.means()
    found = table.iloc[0]
    assert abs(found.iloc[0] - mean) < 4 * found["mcse"] < 0.8


@pytest.mark.parametrize("name", DESIGNS)
def test_a_design_takes_its_results(name):
    design = cw.SobolDesign.read(V1 / f"{name}.csv")
    table = design.analyze(design.to_frame().eval("y = x0 + 2 * x1")).table
    assert table["total"][["x0", "x1"]].tolist() == pytest.approx(DESIGNS[name][2], abs=0.01)


def test_a_study_repeats_no_run(tmp_path):
    folder = shutil.copytree(V1 / "study", tmp_path / "study")
    study = cw.study(V1 / "study.toml", folder)
    assert (study.new_runs, len(study.runs)) == (0, 24)
    stored = pd.read_csv(V1 / "study" / "runs.csv", float_precision="round_trip")
    assert study.runs["y"].tolist() == stored["y"].tolist()
