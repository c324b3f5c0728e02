"""Files of each format version open whole, and the work in them goes on."""

import shutil

import numpy as np
import pandas as pd
import pytest

import chordwalk as cw
from chordwalk.formats import embedding
from chordwalk.sampling import storage
from stored.originals import COINS, DESIGNS, PREPARATIONS, RUNS, SETS, STUDIES


def stored(names, ending):
    """Each name with its file, in every set that has one."""
    paths = ((name, folder / f"{name}{ending}") for folder in SETS for name in names)
    return [pytest.param(n, p, id=f"{p.parent.name}-{n}") for n, p in paths if p.exists()]


def test_the_newest_set_is_whole_and_of_todays_version():
    kinds = (RUNS, ".npz"), (DESIGNS, ".plan.npz"), (PREPARATIONS, ".chordwalk"), (STUDIES, "")
    assert all((SETS[-1] / f"{n}{ending}").exists() for names, ending in kinds for n in names)
    assert len(SETS) == storage.VERSION == embedding.VERSION


@pytest.mark.parametrize("name, path", stored(RUNS, ".npz"))
def test_a_run_goes_on_to_the_exact_mean(name, path):
    space, options, mean = RUNS[name]
    run = cw.load(path)
    assert (run.chains, run.length) == (4, 12)
    longer = run.extend(1500, space=space, density=options.get("density"))
    assert np.array_equal(longer.draws[:, :12], run.draws)
    table = longer.marginals().iloc[1:] if space is COINS else longer.means()
    found = table.iloc[0]
    assert abs(found.iloc[0] - mean) < 4 * found["mcse"] < 0.8


@pytest.mark.parametrize("name, path", stored(DESIGNS, ".plan.npz"))
def test_a_design_takes_its_results(name, path):
    design = cw.SobolDesign.read(path.with_name(f"{name}.csv"))
    frame = design.to_frame()
    table = design.analyze(frame.assign(y=frame["x0"].astype(float) + 2 * frame["x1"])).table
    assert table["total"][["x0", "x1"]].tolist() == pytest.approx(DESIGNS[name][2], abs=0.01)


@pytest.mark.parametrize("name, path", stored(STUDIES, ""))
def test_a_study_repeats_no_run(name, path, tmp_path):
    study = cw.study(path.with_suffix(".toml"), shutil.copytree(path, tmp_path / name))
    assert study.new_runs == 0
    for table in path.glob("*.csv"):
        before = pd.read_csv(table, float_precision="round_trip")
        assert getattr(study, table.stem)["y"].tolist() == before["y"].tolist()
