import os
import signal
import sqlite3
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import pytest

from chordwalk._util.executors import open_executor

SCRIPT = "echo $CHORDWALK_RUN >> started; case $1 in 0.3*) exit 1;; esac; echo $1"
KEYS = {
    "simulator": {"command": ["sh", "-c", SCRIPT, "sh", "{x}"]},
    "constraints": ["x + z <= 1"],
    "stop": {"half_width": 0.035},
    "importance": {},
}


def files(study):
    return [(study.folder / name).read_text() for name in ("runs.csv", "summary.json")]


def test_the_same_results_on_threads_and_on_a_process_pool(run_study):
    serial = files(run_study(**KEYS))
    assert files(run_study(**KEYS, options={"workers": 3})) == serial
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert files(run_study(**KEYS, options={"executor": pool})) == serial


def test_the_same_results_on_dask_when_a_worker_is_killed(run_study):
    distributed = pytest.importorskip("distributed")
    serial = run_study(**KEYS)
    log = Path("started")
    log.write_text("")
    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **place) as cluster,
        open_executor(scheduler=cluster.scheduler_address) as client,
    ):
        victim = min(client.run(os.getpid).values())
        killed_after = []

        def kill():
            deadline = time.monotonic() + 100
            while len(log.read_text().split()) < 40 and time.monotonic() < deadline:
                time.sleep(0.005)
            os.kill(victim, signal.SIGKILL)
            killed_after.append(len(log.read_text().split()))

        killer = threading.Thread(target=kill)
        killer.start()
        study = run_study(**KEYS, options={"executor": client})
        killer.join()
    assert killed_after[0] < len(study.runs)
    assert files(study) == files(serial)
    with closing(sqlite3.connect(study.folder / "journal.sqlite")) as journal:
        assert journal.execute("SELECT count(*) FROM runs").fetchone() == (len(study.runs),)
    # Only what the dead worker had not handed over is run again. How many runs a task holds
    # depends on their speed, and a finished task may still be waiting there.
    assert len(log.read_text().split()) <= 1.5 * len(study.runs)


def test_a_slow_run_does_not_idle_the_other_workers(run_study, monkeypatch):
    monkeypatch.setattr("chordwalk._util.executors._RECOUNT_SECONDS", 0.05)

    def simulator(scenario):
        # Run 3 ends only once a run of the third round has been made.
        run, flag = os.environ["CHORDWALK_RUN"], Path("far")
        if run == "700":
            flag.touch()
        while run == "3" and not flag.exists():
            time.sleep(0.01)
        return scenario["x"]

    keys = {"simulator": {"function": simulator, "timeout": 20}, "stop": {"half_width": 0.017}}
    spread = run_study(**keys, options={"workers": 2})
    assert spread.failed.count == 0
    assert len(spread.runs) <= spread.new_runs <= 1.1 * len(spread.runs)
    assert files(spread) == files(run_study(**keys))
