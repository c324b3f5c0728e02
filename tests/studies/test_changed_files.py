"""Files in the study's folder that the simulator is not known to read."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import chordwalk as cw
from chordwalk.studies.journal import Record
from chordwalk.studies.output_schema import OutputSchema
from chordwalk.studies.replication import replicate
from chordwalk.studies.simulator import Outcome

WRAPPER = {"command": ["sh", "wrapper.sh", "{x}"]}


@pytest.fixture
def model(run_study):
    Path("wrapper.sh").write_text(
        'echo >> calls; echo > "out_$CHORDWALK_RUN"; awk -v x="$1" -f lib/model.awk'
    )
    Path("lib").mkdir()
    Path("lib/model.awk").write_text("BEGIN { print x }")
    return Path("lib/model.awk")


def calls():
    return len(Path("calls").read_text())


@pytest.mark.parametrize("edit", ["print x + 0.3", "print (x > 0.9 ? 0.9 : x)", "exit 1"])
def test_an_edit_behind_a_wrapper_is_refused_until_it_is_undone(run_study, model, edit):
    folder = run_study(WRAPPER, "results").folder
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    model.write_text(f"BEGIN {{ {edit} }}")
    for _ in range(2):
        with pytest.raises(cw.InvalidFile, match=r"What differs: lib/model\.awk\. Run \d+ gave y"):
            run_study(WRAPPER, "results")
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    model.write_text("BEGIN { print x }")
    assert run_study(WRAPPER, "results").new_runs == 0


def test_harmless_changes_are_checked_once_and_named(run_study, model):
    Path("old.txt").touch()
    first = run_study(WRAPPER, "results")
    model.write_text("BEGIN { print x } # tidied")
    Path("old.txt").rename("new.txt")
    again = run_study(WRAPPER, "results")
    assert "folder: lib/model.awk, new.txt, old.txt. " in str(again)
    assert again.new_runs == 0 and again.runs.equals(first.runs)
    assert 40 < (made := calls()) <= 52
    assert (run_study(WRAPPER, "results").notes, calls()) == ((), made)


def test_touched_ignored_and_written_files_repeat_nothing(run_study, model):
    Path("lib/loop").symlink_to("..")
    os.mkfifo("pipe")
    run_study(WRAPPER, "results")
    os.utime(model, (1, 1))
    Path("out_7").unlink()
    Path("notes").mkdir()
    Path("notes/today").touch()
    Path("draft.md").touch()
    shutil.copytree("results", "backup")
    again = run_study(WRAPPER | {"ignore": ["notes/", "*.md"]}, "results")
    assert (again.notes, calls()) == ((), 40)
    assert (run_study(WRAPPER, "elsewhere").notes, calls()) == ((), 80)


@pytest.mark.parametrize("run", [0, 25])
def test_an_edit_during_the_study_is_found(run_study, model, run):
    with Path("wrapper.sh").open("a") as script:
        script.write(f"\n[ $CHORDWALK_RUN != {run} ] || [ -e edited ] || sh edit.sh")
    Path("edit.sh").write_text("touch edited; echo 'BEGIN { print 2 * x }' > lib/model.awk")
    for _ in range(2):
        with pytest.raises(cw.InvalidFile, match=r"What differs: lib/model\.awk"):
            run_study(WRAPPER, "results")


def test_a_folder_too_large_to_list_is_always_checked(run_study, model, monkeypatch):
    monkeypatch.setattr("chordwalk.studies.snapshot.MOST_ENTRIES", 1)
    run_study(WRAPPER, "results")
    assert "too many to check" in run_study(WRAPPER, "results").notes[0]
    model.write_text("BEGIN { print 2 * x }")
    with pytest.raises(cw.InvalidFile, match="What differs: the simulator"):
        run_study(WRAPPER, "results")


def test_a_journal_with_no_snapshot_is_checked_once(run_study, model):
    def forget():
        with closing(sqlite3.connect("results/journal.sqlite")) as journal, journal:
            journal.execute("DELETE FROM study WHERE key = 'snapshot'")

    first = run_study(WRAPPER, "results")
    forget()
    assert run_study(WRAPPER, "results").to_dict() == first.to_dict()
    made = calls()
    assert (run_study(WRAPPER, "results").new_runs, calls()) == (0, made)
    forget()
    model.write_text("BEGIN { print 2 * x }")
    with pytest.raises(cw.InvalidFile, match=r"perhaps in .*lib/model\.awk"):
        run_study(WRAPPER, "results")


def test_a_noisy_vectorized_function_that_reads_a_file(run_study):
    def noisy(frame):
        noise = np.random.normal(0, 0.1, len(frame))  # noqa: NPY002
        return frame["x"] + float(Path("offset").read_text()) + noise

    def attempt(offset):
        Path("offset").write_text(offset)
        return run_study({"function": noisy, "vectorized": True}, "results")

    attempt("0")
    assert "within the simulator's noise" in attempt("0.0").notes[0]
    with pytest.raises(cw.InvalidFile, match="by more than its noise"):
        attempt("0.4")


@pytest.mark.parametrize("noise", ["standard_normal", "standard_exponential"])
def test_noise_is_seldom_taken_for_a_change_and_does_not_hide_one(noise):
    rng = np.random.default_rng(0)

    def run(number, x, shift):
        reply = x + shift + getattr(rng, noise)()
        return Record(number, [x, "ab"[number % 2]], Outcome(reply, "", "", "", 0))

    def differs(shift, start=0):
        records = [run(number, rng.random(), 0) for number in range(400)]

        def repeat(chosen, _):
            return [run(r.run, r.scenario[0], shift * (r.scenario[0] > start)) for r in chosen]

        return replicate(records, OutputSchema(("x", "kind"), ("y",), ("y",)), repeat).difference

    assert sum(bool(differs(0)) for _ in range(40)) <= 1
    assert all(differs(3) for _ in range(5))
    # An edit to a fifth of the inputs, which the first stage alone mostly misses.
    assert sum(bool(differs(6, start=0.8)) for _ in range(20)) >= 18
