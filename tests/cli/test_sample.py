import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import chordwalk as cw
from chordwalk.cli.app import app

MODEL = "Minimize\n obj: x\nSubject To\n total: x + y + z = 1\nEnd\n"
NETWORK = """network n { }
variable rain { type discrete [ 2 ] { no, >=7.5 }; }
variable wet { type discrete [ 2 ] { no, yes }; }
probability ( rain ) { table 0.8, 0.2; }
probability ( wet | rain ) { (no) 0.9, 0.1; (>=7.5) 0.3, 0.7; }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.lp").write_text(MODEL)
    return tmp_path


def sample(arguments):
    return CliRunner().invoke(app, ["sample", *arguments.split()], catch_exceptions=False)


def launch(arguments):
    command = [sys.executable, "-m", "chordwalk", "sample", *arguments.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def test_a_model_goes_to_converged_draws(folder):
    result = sample("model.lp --seed 0 -o draws.csv --report page.html --json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, result.stderr) == (0, "")
    assert (summary["stop_reason"], summary["dimension"], summary["seed"]) == ("converged", 2, 0)
    assert summary["ess"] >= 1000
    written = pd.read_csv("draws.csv", index_col=["chain", "draw"], float_precision="round_trip")
    assert np.array_equal(written, cw.sample(cw.read("model.lp"), seed=0).to_frame())
    assert "<html" in (folder / "page.html").read_text()


@pytest.mark.parametrize(
    "arguments, status, text",
    [
        ("--draws 10", 0, "8 chains of 10 draws"),
        ("--half-width 0.01", 0, "Converged"),
        (
            "--half-width x=0.05 --half-width y=0.04 --relative --no-keep-draws --report p.html",
            0,
            "Converged",
        ),
        ("--mpsrf 1.01 --method billiard --chains 4 --thin 2", 0, "4 chains"),
        ("--ess 1e5 --max-draws 100", 3, "max_draws ended the run"),
    ],
)
def test_exit_statuses(arguments, status, text):
    result = sample(f"model.lp --seed 1 {arguments}")
    assert result.exit_code == status
    assert text in result.stdout


def test_evidence(folder):
    (folder / "net.bif").write_text(NETWORK)
    summary = json.loads(sample("net.bif --given rain=>=7.5 --seed 1 --json").stdout)
    wet = summary["marginals"][3]
    assert (wet["variable"], wet["state"]) == ("wet", "yes")
    assert abs(wet["probability"] - 0.7) < 4 * wet["mcse"] < 0.1


@pytest.mark.parametrize(
    "arguments, text",
    [
        ("absent.lp", "absent.lp"),
        # The model is absent, so these are refused before it is even read.
        ("absent.lp -o draws.docx", ".csv"),
        ("absent.lp -o missing/draws.csv", "does not exist"),
        ("absent.lp --report missing/page.html", "does not exist"),
        ("absent.lp --report page.pdf", ".html"),
        ("absent.lp -o draws.csv --checkpoint draws.csv", "another output"),
        ("absent.lp -o draws.csv --no-keep-draws", "no draws"),
        ("absent.lp --ess -1", "ess must be"),
        ("absent.lp --max-seconds 0", "max_seconds"),
        ("absent.lp --half-width 0,1", "a number"),
        ("absent.lp --method billard", "Did you mean 'billiard'"),
        ("model.lp --checkpoint model.lp", "an input"),
        ("model.lp --given x=1", "discrete"),
        ("model.lp --workers 0", "workers"),
        ("model.lp --draws 1000000000000", "memory"),
    ],
)
def test_bad_input_is_status_2(folder, arguments, text):
    result = sample(arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert text in result.stderr
    assert [path.name for path in folder.iterdir()] == ["model.lp"]


def test_workers_give_the_same_result():
    asked = "model.lp --seed 1 --json"
    assert sample(f"{asked} --workers 2").stdout == sample(asked).stdout


@pytest.mark.parametrize("goal", ["--ess 20000", "--half-width 0.003 --no-keep-draws"])
def test_a_killed_run_resumes_to_the_unbroken_result(folder, goal):
    asked = f"model.lp {goal} --thin 200 --threads 1 --json"
    with launch(f"{asked} --checkpoint run.npz") as process:
        wait_for(folder / "run.npz", process)
        process.kill()
    begun = cw.load("run.npz")
    assert begun.stop_reason == "interrupted"
    resumed = sample(f"{asked} --checkpoint run.npz")
    assert resumed.exit_code == 0
    assert resumed.stdout == sample(f"{asked} --seed {begun.seed}").stdout
    assert resumed.stdout == sample(f"{asked} --checkpoint run.npz").stdout


def test_workers_end_with_a_killed_parent(folder):
    with launch(
        "model.lp --draws 100000 --thin 100000 --workers 2 --checkpoint run.npz"
    ) as process:
        wait_for(folder / "run.npz", process)
        process.kill()
        # The pipes close only when every worker that inherited them has gone.
        assert process.communicate(timeout=60)[0] == ""


def test_a_checkpoint_of_another_run_is_never_replaced(folder):
    sample("model.lp --draws 10 --seed 1 --checkpoint run.npz")
    saved = (folder / "run.npz").read_bytes()
    assert (
        "differs in: chains, seed"
        in sample("model.lp --chains 4 --seed 2 --checkpoint run.npz").stderr
    )
    (folder / "model.lp").write_text(MODEL.replace("= 1", "= 2"))
    assert "differs in: model" in sample("model.lp --checkpoint run.npz").stderr
    assert (folder / "run.npz").read_bytes() == saved


def test_ctrl_c_writes_the_draws_so_far(folder):
    asked = "model.lp --draws 100000 --thin 100000 --checkpoint run.npz -o draws.csv --json"
    with launch(asked) as process:
        wait_for(folder / "run.npz", process)
        process.send_signal(signal.SIGINT)
        printed, errors = process.communicate()
    summary = json.loads(printed)
    assert (process.returncode, summary["stop_reason"], errors) == (130, "interrupted", "")
    assert len(pd.read_csv("draws.csv")) == 8 * summary["draws"] > 0
