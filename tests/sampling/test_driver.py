import _thread
import io
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import chordwalk as cw
from chordwalk.sampling import progress, stepping
from harness import assert_moments
from toy import Toy, toy_kind  # noqa: F401


def test_a_length_alone_is_exact():
    run = cw.sample(Toy(3), draws=2000, seed=0)
    assert (run.draws.shape, run.stop_reason) == ((8, 2000, 3), "draws")
    assert (run.seed, run.dimension, run.names) == (0, 3, ("x0", "x1", "x2"))
    assert_moments(run.draws, 0, 1)


def test_no_seed_gives_fresh_draws_that_can_be_repeated():
    first, second = cw.sample(Toy(), draws=5), cw.sample(Toy(), draws=5)
    assert not np.array_equal(first.draws, second.draws)
    assert np.array_equal(first.draws, cw.sample(Toy(), draws=5, seed=first.seed).draws)


@settings(derandomize=True, max_examples=8, deadline=None, suppress_health_check=list(HealthCheck))
@given(chunk=st.integers(17, 900), keep_draws=st.booleans())
def test_chunks_never_show(chunk, keep_draws):
    asked = {"half_width": 0.03, "ess": 1500, "keep_draws": keep_draws, "seed": 1}
    whole = cw.sample(Toy(), **asked)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stepping.Stepper, "chunk", lambda self, seconds: chunk)
        cut = cw.sample(Toy(), **asked)
    assert cut.length == whole.length
    assert np.array_equal(cut.draws, whole.draws)
    assert cut.means().equals(whole.means())


def test_a_given_length_is_never_copied():
    cw.sample(Toy(), draws=1)
    tracemalloc.start()
    run = cw.sample(Toy(20), draws=2000, chains=32, seed=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.2 * run.draws.nbytes


def test_ctrl_c_returns_the_finished_draws_and_they_can_be_extended(tmp_path):
    run = cw.sample(Toy(fail_at=300, failure="interrupt"), draws=1000, seed=1)
    assert run.stop_reason == "interrupted"
    assert 0 < run.length <= 300
    run.save(tmp_path / "run")
    whole = cw.load(tmp_path / "run").extend(space=Toy())
    assert np.array_equal(whole.draws, cw.sample(Toy(), draws=1000, seed=1).draws)


@pytest.mark.parametrize("toy, some", [(Toy(seconds=0.001), True), (Toy(warm_up=100), False)])
def test_a_real_interrupt_ends_a_long_run(toy, some):
    threading.Timer(0.5, _thread.interrupt_main).start()
    run = cw.sample(toy, draws=100_000, seed=1)
    assert run.stop_reason == "interrupted"
    assert (run.length > 0) == some
    assert run.to_frame().shape == (8 * run.length, 2)
    assert str(run).startswith("Interrupted")


def test_max_seconds_is_a_budget():
    run = cw.sample(Toy(seconds=0.001), draws=100_000, max_seconds=0.3)
    assert run.stop_reason == "budget"
    assert "max_seconds" in run.reasons[0]


def test_max_seconds_covers_warm_up(tmp_path):
    run = cw.sample(Toy(warm_up=100), max_seconds=0.05)
    assert (run.stop_reason, run.draws.shape) == ("budget", (8, 0, 2))
    run.save(tmp_path / "run")
    with pytest.raises(cw.InvalidInput, match="warm-up"):
        cw.load(tmp_path / "run").extend(10)


def test_a_failed_callback_hands_over_the_run():
    with pytest.raises(cw.CallbackError) as caught:
        cw.sample(Toy(fail_at=300), draws=1000, seed=1)
    run = caught.value.run
    assert run.length > 0
    assert np.array_equal(run.draws, cw.sample(Toy(), draws=run.length, seed=1).draws)
    assert run.extend(space=Toy()).length == 1000


@pytest.mark.parametrize("asked", [{"draws": 10**12}, {"ess": 1e13}, {"draws": 10**400}])
def test_draws_that_cannot_fit_are_refused_before_warm_up(asked):
    with pytest.raises(cw.LimitExceeded, match="memory"):
        cw.sample(Toy(warm_up=1000), **asked)


@pytest.mark.parametrize(
    "asked, message",
    [
        ({"draws": 0}, "draws must be at least 1"),
        ({"draws": 2.5}, "whole number"),
        ({"draws": 10, "max_draws": 5}, "above max_draws"),
        ({"ess": float("nan")}, "ess must be"),
        ({"ess": "1000"}, "ess must be"),
        ({"half_width": 0}, "half_width must be"),
        ({"half_width": [0.1, 0.2]}, "by name"),
        ({"half_width": {}}, "names no variable"),
        ({"half_width": {"x00": 1}}, "Did you mean 'x0'"),
        ({"relative": True}, "Give half_width"),
        ({"mpsrf": 1}, "above 1"),
        ({"mpsrf": 1.2, "chains": 1}, "at least 2"),
        ({"mpsrf": 1.2, "keep_draws": False}, "needs the draws"),
        ({"method": "hit_and_run"}, "Did you mean 'hit-and-run'"),
        ({"scan": None}, "Unknown scan"),
        ({"rounding": "no"}, "True or False"),
        ({"chains": 10**9}, "at most"),
        ({"seed": -1}, "seed"),
        ({"threads": 0}, "threads"),
        ({"thin": 0}, "thin"),
        ({"max_seconds": -1}, "max_seconds"),
        ({"executor": 4}, "executor must be"),
        ({"mean_of": "x0"}, "must be a function"),
        ({"density": object()}, "Leave density out"),
    ],
)
def test_bad_arguments_are_refused_before_warm_up(asked, message):
    with pytest.raises(cw.ChordwalkError, match=message):
        cw.sample(Toy(warm_up=1000), **asked)


@pytest.mark.parametrize("space, fix", [("model.xml", "cw.read"), (None, "Polytope")])
def test_other_things_are_no_spaces(space, fix):
    with pytest.raises(cw.InvalidInput, match=fix):
        cw.sample(space)


def test_the_bar_shows_on_a_terminal_only(monkeypatch, capsys):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    cw.sample(Toy(warm_up=0.1), draws=10)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress.Progress() as watch:
        while "[Drawing]" not in terminal.getvalue():
            watch.report("[Drawing]", 1, 4)
            time.sleep(0.01)
    assert "25%" in terminal.getvalue()


def test_importing_and_help_load_nothing_heavy():
    code = (
        "import sys, chordwalk.cli.app as cli\n"
        "cli.app(['sample', '--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'pandas', 'rich.console'} & set(sys.modules)\n"
        "import chordwalk.sampling.driver, chordwalk.sampling.stopping\n"
        "assert not {'scipy.stats', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
