import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from chordwalk.cli.app import app


def diagnose(*arguments):
    return CliRunner().invoke(app, ["diagnose", *map(str, arguments)])


@pytest.fixture
def files(tmp_path):
    """Four chains, of which the third starts far away."""
    draws = np.random.default_rng(1).normal(size=(4, 600))
    draws[2, :200] += 5
    paths = [tmp_path / f"c{number}.csv" for number in range(4)]
    for chain, path in zip(draws, paths, strict=True):
        pd.DataFrame({"cost": chain}).to_csv(path, index=False)
    return paths


def test_the_file_at_fault_is_named(files):
    result = diagnose(*files)
    assert result.exit_code == 3
    assert result.stdout.startswith("Not converged")
    assert "c2.csv" in result.stdout


def test_json_and_a_page(files, tmp_path):
    result = diagnose(*files, "--discard", 200, "--json", "--report", tmp_path / "p.html")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["draws"] == 400
    assert "<h1>Converged" in (tmp_path / "p.html").read_text()
    assert diagnose(*files, "--discard", 200, "--ess", 10_000).exit_code == 3


def test_bad_input(files):
    before = files[0].read_text()
    for arguments, cause in [
        (["absent.csv"], "no such file"),
        (["--discard", 600], "leaves none"),
        (["--report", files[0]], "an input"),
        (["--report", files[0].with_suffix(".pdf")], ".html"),
    ]:
        result = diagnose(*files, *arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert cause in result.stderr
    assert files[0].read_text() == before
