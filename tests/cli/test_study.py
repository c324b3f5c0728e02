import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from typer.testing import CliRunner

from chordwalk.cli.app import app

STUDY = """
seed = 3
inputs = { x = [0, 1], z = [0, 1] }
simulator.function = "sim.py:f"
stop = { half_width = 0.06, max_runs = 1200 }
importance.outputs = []
failure.above = 1.95
"""
SIMULATOR = """
import os, time
def f(scenario):
    with open("started", "a") as log:
        print(os.environ["CHORDWALK_RUN"], os.getpid(), file=log)
    time.sleep(60 if os.path.exists("hang") and int(os.environ["CHORDWALK_RUN"]) > 50 else 0.002)
    assert int(scenario["x"] * 1e6) % 10
    return scenario["x"] + scenario["z"]
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(STUDY)
    (tmp_path / "sim.py").write_text(SIMULATOR)
    return tmp_path


def invoke(*arguments):
    return CliRunner().invoke(app, ["study", *arguments])


def started(home):
    return [tuple(map(int, line.split())) for line in (home / "started").read_text().splitlines()]


def start_and_wait(home, runs):
    (home / "started").write_text("")
    command = [sys.executable, "-m", "chordwalk", "study", "study.toml", "--workers", "2", "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    while len(started(home)) < runs:
        assert process.poll() is None
        time.sleep(0.005)
    return process


def journalled(home):
    """Read from a copy, so that recovery after the kill is left to the study."""
    copy = shutil.copytree(home / "study_results", home / f"copy{time.monotonic_ns()}")
    with closing(sqlite3.connect(copy / "journal.sqlite")) as journal:
        return {run for (run,) in journal.execute("SELECT run FROM runs")}


def wait_for_the_simulators_to_end(home):
    def running(pid):
        try:
            return psutil.Process(pid).status() != "zombie"
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while any(running(pid) for pid in {pid for _, pid in started(home)}):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_kills_change_nothing_and_repeat_no_journalled_run(home):
    unbroken = invoke("study.toml", "-o", "unbroken", "--workers", "4")
    rng, done = random.Random(1), set()
    for _ in range(3):
        with start_and_wait(home, rng.randint(150, 300)) as process:
            process.kill()
        wait_for_the_simulators_to_end(home)
        assert done.isdisjoint(run for run, _ in started(home))
        done = journalled(home)
    assert max(done) >= 10**7, "the last kill should fall in the search"
    (home / "started").write_text("")
    resumed = invoke("study.toml", "--workers", "4")
    assert done.isdisjoint(run for run, _ in started(home))
    assert f"{len(done):,} runs came from the journal" in resumed.stdout
    assert resumed.exit_code == unbroken.exit_code == 3
    for name in ("runs.csv", "search_runs.csv", "summary.json", "report.html"):
        assert (home / "study_results" / name).read_bytes() == (
            home / "unbroken" / name
        ).read_bytes()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_simulator_outlives_the_study(home, sent):
    (home / "hang").touch()
    with start_and_wait(home, 53) as process:
        time.sleep(0.2)
        process.send_signal(sent)
        printed, _ = process.communicate(timeout=50)
    wait_for_the_simulators_to_end(home)
    assert journalled(home) <= set(range(51))
    if sent == signal.SIGINT:
        assert process.returncode == 130
        assert json.loads(printed)["stop_reason"] == "interrupted"
        # Up to 50 ms of quick runs share a batch with the one that hangs.
        assert json.loads(printed)["runs"] == len(journalled(home)) > 25


def test_bad_input_is_a_message_and_leaves_no_folder(home):
    (home / "study.toml").write_text(STUDY.replace("max_runs", "maxruns"))
    result = invoke("study.toml")
    assert result.exit_code == 2
    assert "study.toml: Unknown key 'stop.maxruns'. Did you mean 'max_runs'?" in result.stderr
    assert not (home / "study_results").exists()
    assert "Cannot read absent.toml" in invoke("absent.toml").stderr
