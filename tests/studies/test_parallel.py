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

from chordwalk.executors import open_executor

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
    # Only what the dead worker had not handed over is run again.
    assert len(log.read_text().split()) <= len(study.runs) + 32
