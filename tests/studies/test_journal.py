import functools
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from scipy import stats

import chordwalk as cw
from chordwalk.studies.journal import Journal

SCRIPT = {"command": ["sh", "sim.sh", "{x}", "sim.log"]}


@pytest.fixture
def script(run_study):
    Path("sim.log").write_text("An older log.\n")
    Path("sim.sh").write_text('echo ran >> "$2"; echo $1\n')
    return Path("sim.sh")


def test_a_second_call_runs_nothing_and_keeps_a_fresh_seed(run_study, script):
    first = run_study(SCRIPT, "results", seed=None)
    again = run_study(SCRIPT, "results", seed=None)
    assert (first.new_runs, again.new_runs) == (40, 0)
    assert Path("sim.log").read_text().count("ran") == 40
    assert again.to_dict() == first.to_dict()


def test_a_tighter_target_goes_on_from_the_journal(run_study):
    def simulator(scenario):
        return scenario["x"]

    keys = {"constraints": ["x + z = 1"], "sampling": {"method": "hit-and-run"}}
    loose = run_study(simulator, "results", stop={"half_width": 0.05}, **keys)
    tight = run_study(simulator, "results", stop={"half_width": 0.02}, **keys)
    assert tight.new_runs == len(tight.runs) - len(loose.runs) > 0
    assert tight.runs.equals(run_study(simulator, stop={"half_width": 0.02}, **keys).runs)


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"inputs": {"x": (0, 2), "z": (0, 1)}}, "inputs"),
        ({"inputs": {"z": (0, 1), "x": (0, 1)}}, "inputs"),
        ({"constraints": ["x <= z"]}, "constraints"),
        ({"seed": 1}, "seed"),
        ({"sampling": {"chains": 2}}, "sampling"),
        ({"simulator": {"command": ["echo", "1"]}}, "simulator"),
        ({}, "sim.sh"),
    ],
)
def test_a_changed_study_is_refused_and_nothing_is_touched(run_study, script, change, part):
    folder = run_study(SCRIPT, "results", stop={"runs": 3}).folder
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    if not change:
        script.write_text("echo 2")
    with pytest.raises(cw.InvalidFile, match=f"What differs: {part}\\."):
        run_study(**{"simulator": SCRIPT, "folder": "results"} | change)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_what_a_function_and_a_space_hold_is_part_of_the_study(run_study):
    def scaled(factor):
        return lambda scenario: factor * scenario["x"]

    def attempt(function=None, sd=1):
        space = cw.Inputs({"x": stats.norm(0, sd)})
        return run_study(function or scaled(2), "results", inputs=space, stop={"runs": 3})

    assert [attempt().new_runs, attempt().new_runs] == [3, 0]
    for change in ({"function": scaled(3)}, {"function": functools.partial(scaled(2))}, {"sd": 2}):
        with pytest.raises(cw.InvalidFile, match="another study"):
            attempt(**change)


def test_a_prepared_polytope_is_the_same_study(run_study):
    space = cw.Polytope.parse(["x + z <= 1", "x >= 0", "z >= 0"])
    made = [run_study(lambda s: s["x"], "results", inputs=space).new_runs for _ in range(2)]
    assert made == [40, 0]


def test_a_mended_simulator_can_retry_its_failures(run_study, script):
    script.write_text("case $1 in 0.1*) exit 1;; 0.2*) echo nan;; *) echo $1;; esac")
    broken = run_study(SCRIPT, "results")
    script.write_text("echo $1")
    mended = run_study(SCRIPT | {"ignore": "sim.sh"}, "results", {"retry_failed": True})
    assert mended.new_runs == broken.failed.count > 0
    assert mended.failed.count == 0
    assert run_study(SCRIPT, "results").new_runs == 0


def test_other_files_can_be_watched(run_study, script):
    Path("car.yaml").write_text("mass: 1")
    run_study(SCRIPT | {"watch": ["car.yaml"]}, "results", stop={"runs": 3})
    Path("car.yaml").write_text("mass: 2")
    with pytest.raises(cw.InvalidFile, match=r"What differs: car\.yaml"):
        run_study(SCRIPT | {"watch": ["car.yaml"]}, "results")


def test_a_longer_time_limit_runs_again_what_timed_out(run_study, script):
    script.write_text('[ "$CHORDWALK_RUN" = 1 ] && sleep 1.2; echo $1')
    short = run_study(SCRIPT | {"timeout": 1}, "results", stop={"runs": 3})
    long = run_study(SCRIPT, "results", stop={"runs": 3})
    assert (short.failed.count, long.new_runs, long.failed.count) == (1, 1, 0)


def test_folders_that_are_not_ours(run_study, script):
    Path("runs.csv").write_text("mine")
    with pytest.raises(cw.InvalidFile, match=r"holds runs\.csv but no journal"):
        run_study(SCRIPT, ".")
    Path("journal.sqlite").write_text("no database, though long enough to be read as one" * 9)
    with pytest.raises(cw.InvalidFile, match="not a database"):
        run_study(SCRIPT, ".")
    Path("journal.sqlite").unlink()
    database = sqlite3.connect("journal.sqlite")
    database.execute("CREATE TABLE diary (day)")
    database.close()
    with pytest.raises(cw.InvalidFile, match="not a study's journal"):
        run_study(SCRIPT, ".")
    assert Path("runs.csv").read_text() == "mine"


def test_two_studies_cannot_share_a_journal(run_study, script):
    held = Journal(run_study(SCRIPT, "results").folder / "journal.sqlite")
    with pytest.raises(cw.InvalidFile, match="Another program is using"):
        run_study(SCRIPT, "results")
    held.close()


def test_a_module_that_the_simulator_imports_is_part_of_the_study(run_study):
    Path("car").mkdir()
    Path("car/__init__.py").write_text("from .brakes import GRIP")
    Path("car/brakes.py").write_text("GRIP = 2")
    Path("sim.py").write_text("import car\ndef f(s): return car.GRIP * s['x']")
    assert [run_study({"function": "sim.py:f"}, "results").new_runs for _ in range(2)] == [40, 0]
    Path("car/brakes.py").write_text("GRIP = 3")
    with pytest.raises(cw.InvalidFile, match=r"What differs: car/brakes\.py"):
        run_study({"function": "sim.py:f"}, "results")


def test_a_class_that_the_simulator_uses_is_part_of_the_study(run_study):
    def attempt(grip):
        code = (
            f"class Car:\n def stop(self, x): return {grip} * x\nf = lambda s: Car().stop(s['x'])"
        )
        exec(code, notebook := {"__name__": "notebook"})
        return run_study(notebook["f"], "results", stop={"runs": 3})

    assert [attempt(2).new_runs, attempt(2).new_runs] == [3, 0]
    with pytest.raises(cw.InvalidFile, match="What differs: the simulator's helpers"):
        attempt(3)
    # A journal that does not record the helpers still opens.
    with closing(sqlite3.connect("results/journal.sqlite")) as journal, journal:
        drop = "UPDATE study SET value = json_remove(value, ?) WHERE key = 'parts'"
        journal.execute(drop, ['$."the simulator\'s helpers"'])
    assert attempt(3).new_runs == 0


def test_giving_up_sooner_sets_no_finished_run_aside(run_study, script):
    script.write_text('[ "$CHORDWALK_RUN" = 0 ] && exit 1; echo $1')
    run_study(SCRIPT, "results")
    with pytest.raises(cw.CallbackError, match="first 1 runs"):
        run_study(SCRIPT, "results", stop={"runs": 40, "give_up_after": 1})
    assert run_study(SCRIPT, "results").new_runs == 0


@pytest.mark.parametrize(
    "damage",
    ["runs SET reply = '{'", "runs SET scenario = '[1]' WHERE run = 1", "study SET value = '['"],
)
def test_a_damaged_journal_is_named(run_study, script, damage):
    run_study(SCRIPT, "results", stop={"runs": 3})
    with closing(sqlite3.connect("results/journal.sqlite")) as journal, journal:
        journal.execute(f"UPDATE {damage}")
    with pytest.raises(cw.InvalidFile, match="is damaged"):
        run_study(SCRIPT, "results", stop={"runs": 3})
