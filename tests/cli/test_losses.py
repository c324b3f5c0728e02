"""A write that fails, or a signal, loses neither the run nor its summary."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import chordwalk as cw
from chordwalk.cli.app import app
from chordwalk.formats import output
from chordwalk.pages.sections import Banner, Page

SAMPLE = "sample model.lp --seed 1 --threads 1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in "work", "temporary", "home":
        (tmp_path / name).mkdir()
    monkeypatch.chdir(work := tmp_path / "work")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    # These tests ask whether a page is written, and to draw its plots takes seconds.
    monkeypatch.setattr("chordwalk.pages.page.page_of", lambda _: Page("", Banner(""), []))
    total = " + ".join(f"x{at}" for at in range(10))
    (work / "model.lp").write_text(f"Minimize\n obj: x0\nSubject To\n total: {total} <= 1\nEnd\n")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["x", "y"])
    table.to_csv("table.csv", index=False)
    return work


def invoke(arguments):
    return CliRunner().invoke(app, arguments.split(), catch_exceptions=False)


def launch(arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([sys.executable, "-m", "chordwalk", *arguments.split()], **options)


def fill_disk(monkeypatch, full):
    """Make the files fail whose path `full` picks, at the point where a full disk shows."""

    def fsync(descriptor):
        if full(os.readlink(f"/proc/self/fd/{descriptor}")):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)


def saved_in(errors):
    return re.search("The run is saved in (.*)", errors)[1]


def test_a_full_disk_sends_the_run_elsewhere(folder, monkeypatch):
    fill_disk(monkeypatch, lambda path: path.startswith(str(folder)))
    result = invoke(f"{SAMPLE} -o draws.csv --report ../page.html --json")
    assert (result.exit_code, json.loads(result.stdout)["stop_reason"]) == (2, "converged")
    assert "draws.csv: No space left" in result.stderr
    assert (folder.parent / "page.html").exists()
    assert saved_in(result.stderr).startswith(str(folder.parent / "temporary"))
    again = invoke(f"{SAMPLE} -o ../again.csv --checkpoint {saved_in(result.stderr)} --json")
    assert (again.exit_code, again.stdout) == (0, result.stdout)
    unbroken = cw.sample(cw.read("model.lp"), seed=1)
    assert np.array_equal(cw.read_draws("../again.csv").draws, unbroken.draws)


def test_a_vanished_folder(folder, monkeypatch):
    (folder / "out").mkdir()
    write = output.write_draws
    monkeypatch.setattr(output, "write_draws", lambda *given: (os.rmdir("out"), write(*given)))
    result = invoke(f"{SAMPLE} -o out/draws.csv --report out/page.html --checkpoint run.npz")
    assert result.exit_code == 2 and "Converged" in result.stdout
    assert "out/draws.csv" in result.stderr and "out/page.html" in result.stderr
    assert cw.load(saved_in(result.stderr)).stop_reason == "converged"
    assert saved_in(result.stderr) == "run.npz"


@pytest.mark.parametrize("failures, status", [(2, 0), (10**9, 2)])
def test_a_failed_checkpoint_does_not_end_the_sampling(monkeypatch, failures, status):
    tries = []
    monkeypatch.setattr("chordwalk.sampling.checkpoints._SAVING_SHARE", 1e9)
    fill_disk(monkeypatch, lambda p: "run.npz" in p and len(tries.append(p) or tries) <= failures)
    result = invoke(f"{SAMPLE} --checkpoint run.npz --checkpoint-seconds 1e-9 -o draws.csv")
    assert result.exit_code == status and "Converged" in result.stdout
    assert result.stderr.count("Sampling goes on") == 1
    assert os.path.exists("draws.csv") and os.path.exists("run.npz") == (status == 0)


@pytest.mark.parametrize("name", ["draws.csv", "draws.parquet", "draws.nc"])
def test_a_limit_on_the_size_of_files(folder, name, monkeypatch):
    if name.endswith(".nc"):
        pytest.importorskip("h5netcdf")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # The limit would cut cached modules short.

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    with launch(f"{SAMPLE} -o {name}", preexec_fn=limit) as process:
        printed, errors = process.communicate()
    assert process.returncode == 2 and "Converged" in printed
    assert len(errors.splitlines()) == 2 and name in errors and "--seed 1 repeats it" in errors
    assert sorted(os.listdir(folder)) == ["model.lp", "table.csv"]


@pytest.mark.parametrize(
    "command", [SAMPLE, "diagnose table.csv", "importance table.csv --response y --no-search"]
)
def test_a_page_that_fails_leaves_the_summary(monkeypatch, command):
    fill_disk(monkeypatch, lambda path: True)
    result = invoke(f"{command} --report page.html --json")
    assert result.exit_code == 2 and json.loads(result.stdout)
    assert "page.html: No space left" in result.stderr


def test_a_closed_pipe_leaves_the_files_and_the_summary(folder):
    # One variable makes the quickest page.
    (folder / "model.lp").write_text("Minimize\n obj: x\nSubject To\n total: x <= 1\nEnd\n")
    with launch(f"{SAMPLE} -o draws.csv --report page.html") as process:
        process.stdout.close()
        errors = process.stderr.read()
    assert process.returncode == 2
    assert "Converged" in errors and errors.endswith("standard output: Broken pipe.\n")
    assert (folder / "draws.csv").exists() and (folder / "page.html").exists()


@pytest.mark.parametrize("workers", ["", "--workers 2"])
def test_sigterm_to_the_whole_group_writes_the_draws_so_far(folder, workers, monkeypatch):
    monkeypatch.delenv("TMPDIR")  # The fixture's is too long a path for the pool's socket.
    asked = f"{SAMPLE} --draws 100000 --thin 10000 --checkpoint run.npz -o draws.csv {workers}"
    with launch(f"{asked} --json", start_new_session=True) as process:
        while not (folder / "run.npz").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.terminate()
        os.killpg(process.pid, signal.SIGTERM)
        printed, errors = process.communicate(timeout=60)
    summary = json.loads(printed)
    assert (process.returncode, summary["stop_reason"], errors) == (143, "interrupted", "")
    assert len(pd.read_csv("draws.csv")) == 8 * summary["draws"] > 0


def signalling(function, *numbers):
    def signalled(*arguments, **options):
        for number in numbers:
            signal.raise_signal(number)
        return function(*arguments, **options)

    return signalled


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_waits_for_the_files(monkeypatch, number):
    monkeypatch.setattr(output, "write_draws", signalling(output.write_draws, number))
    result = invoke(f"{SAMPLE} -o draws.csv")
    assert result.exit_code == 128 + number and "Converged" in result.stdout
    assert os.path.exists("draws.csv")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_second_ctrl_c_does_not_wait(monkeypatch):
    twice = signalling(output.write_draws, signal.SIGINT, signal.SIGINT)
    monkeypatch.setattr(output, "write_draws", twice)
    assert invoke(f"{SAMPLE} -o draws.csv").exit_code == 130
    assert not os.path.exists("draws.csv")


def test_sigterm_before_there_is_a_result(monkeypatch):
    monkeypatch.setattr("chordwalk.cli.diagnose.check_outputs", signalling(print, signal.SIGTERM))
    result = invoke("diagnose table.csv")
    assert (result.exit_code, result.stdout, result.stderr) == (143, "", "Interrupted.\n")


def test_sample_in_python_leaves_sigterm_to_the_program():
    handlers = set()

    def model(frame):
        handlers.add(signal.getsignal(signal.SIGTERM))
        return frame["x"]

    cw.sample({"x": (0, 1)}, draws=10, mean_of=model)
    assert handlers == {signal.SIG_DFL}
