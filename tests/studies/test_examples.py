import functools
import json
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import chordwalk as cw
from chordwalk.cli.app import app

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_driver_assistance(tmp_path):
    path = EXAMPLES / "driver_assistance" / "study.toml"
    result = CliRunner().invoke(app, ["study", str(path), "-o", str(tmp_path), "--json"])
    assert result.exit_code == 0, result.output
    summary = json.loads(result.stdout)
    assert (summary["runs"], summary["sampling"]["method"]) == (8000, "systematic-scan Gibbs")
    found = summary["importance"]["severity"]
    assert found["keep"] == found["keep_by_coi"] == ["X22", "X37"]
    assert "illustrative" in (tmp_path / "report.html").read_text()

    keys = tomllib.loads(path.read_text())
    weights = {n: np.array(t.get("weights") or list(t.values())) for n, t in keys["inputs"].items()}
    centred = {n: np.arange(len(w)) - w @ np.arange(len(w)) for n, w in weights.items()}
    variances = pd.Series({n: weights[n] @ centred[n] ** 2 for n in weights})
    fourth = pd.Series({n: weights[n] @ centred[n] ** 4 for n in weights})
    shares = variances / variances.sum()
    # The error of a sample variance, and the part that chance correlations lend or take.
    errors = np.sqrt((fourth / variances.sum() ** 2 + 4 * shares * (1 - shares)) / 8000)
    table = pd.DataFrame(found["responses"]["severity"]["table"]).T
    for column in ("coi", "cop"):
        assert (abs(table[column] - shares) < 3 * errors).all()
    # The sample lacks the rarest states, so only the check runs can narrow the intervals.
    assert (table["total_high"] - table["total_low"] < 0.05).all()

    tail = functools.reduce(np.convolve, weights.values())[keys["failure"]["above"] - 12 :].sum()
    assert summary["failure"]["probability"] == pytest.approx(tail, rel=0.35)


def test_emergency_braking(tmp_path, no_pictures):
    study = cw.study(EXAMPLES / "emergency_braking" / "study.toml", tmp_path, workers=2)
    assert (study.stop_reason, study.converged, study.failed.count) == ("converged", True, 0)
    assert study.runs.eval("lead_speed <= speed and gap >= 1.8 * speed and delay >= 0.1").all()
    assert {"speed", "road"} <= set(study.keep)


def test_flux_sampling(tmp_path, monkeypatch):
    pytest.importorskip("cobra")
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(EXAMPLES / "flux_sampling.py"))
    assert (found["run"].stop_reason, found["run"].dimension) == ("converged", 24)
    assert pd.read_csv("fluxes.csv")["Biomass_Ecoli_core"].between(0.786, 0.874).all()
    assert Path("fluxes.html").exists()


def test_mixture_design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(EXAMPLES / "mixture_design.py"))["found"]
    mixes = pd.read_csv("mixes.csv").drop(columns="strength")
    assert mixes.sum(axis=1).to_numpy() == pytest.approx(np.ones(60))
    assert found.table["shapley"].idxmax() in ("water", "cement")
