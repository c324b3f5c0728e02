import numpy as np
import pandas as pd
import pytest

import chordwalk as cw

INPUTS = {"x": (0, 1), "z": (0, 2), "road": ["dry", "=wet"]}
TIED = cw.Inputs(INPUTS, ["x + z <= 1"])


def model(rows):
    return rows["x"] * rows["z"] + 0.1 * (rows["road"] == "dry")


@pytest.mark.parametrize("inputs", [INPUTS, TIED], ids=["independent", "dependent"])
@pytest.mark.parametrize("method, runs", [("pick-freeze", 4000), ("surrogate", 60)])
def test_two_steps_give_what_one_does(tmp_path, inputs, method, runs):
    options = {"runs": runs, "method": method, "seed": 0}
    cw.SobolDesign(inputs, **options).write(tmp_path / "design.csv")
    table = pd.read_csv(tmp_path / "design.csv", float_precision="round_trip")
    assert set(table["road"]) == {"dry", "'=wet"}
    results = table.assign(y=model(table)).round({"x": 4}).sample(frac=1, random_state=0)
    found = cw.SobolDesign.read(tmp_path / "design.csv").analyze(results)
    pd.testing.assert_frame_equal(found.table, cw.sobol(model, inputs, **options).table, atol=1e-6)


def test_results_that_do_not_belong_are_refused():
    design, other = (cw.SobolDesign(INPUTS, runs=50, seed=seed) for seed in (0, 1))
    rows = design.to_frame()
    results, foreign = rows.assign(y=model(rows)), other.to_frame().assign(y=np.arange(50))
    for wrong, message in [
        (foreign, "50 results do not belong"),
        (foreign.reset_index(drop=True), "x differs"),
        (results.reset_index(drop=True)[::-1], "another order"),
        (results.assign(road="dry"), "road differs"),
        (pd.concat([results, results[:1]]), "repeat"),
        (results[2:], r'2 of 50 rows.*-1, .*-2.*missing="drop"'),
        (results["y"].to_numpy(), "which run each value is from"),
        (results[["y"]].reset_index(drop=True), "cannot be matched"),
        (rows, "no column but the inputs"),
    ]:
        with pytest.raises(cw.InvalidInput, match=message):
            design.analyze(wrong)
    exact = design.analyze(results["y"]).table["total"]
    np.testing.assert_allclose(design.analyze(results[2:], missing="drop").table["total"], exact)
    np.testing.assert_allclose(design.analyze(results.reset_index(drop=True)).table["total"], exact)


def test_files(tmp_path):
    design, path = cw.SobolDesign(INPUTS, runs=20, seed=0), tmp_path / "design.csv"
    with pytest.raises(cw.InvalidFile, match="Cannot read"):
        cw.SobolDesign.read(path)
    design.write(path)
    with pytest.raises(cw.InvalidFile, match="overwrite=True"):
        cw.SobolDesign(INPUTS, runs=20, seed=1).write(path)
    assert cw.SobolDesign.read(path).fingerprint == design.fingerprint
    plan = tmp_path / "design.plan.npz"
    with np.load(plan) as archive:
        saved = dict(archive)
    np.savez(plan, **saved | {"memo": saved["memo"] * 2})
    with pytest.raises(cw.InvalidFile, match="damaged"):
        cw.SobolDesign.read(path)
    plan.write_bytes(plan.read_bytes()[:300])
    with pytest.raises(cw.InvalidFile, match="damaged"):
        cw.SobolDesign.read(path)
