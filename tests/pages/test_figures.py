"""What holds for every figure, whichever result it comes from."""

import doctest
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import chordwalk as cw
from chordwalk import display
from chordwalk.pages import page, sections
from chordwalk.pages.sections import Picture
from chordwalk.plots import rare_events, sensitivity, studies

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
NAMES = ["$\\broken{$", "</text><script>", "速度 скорость", "_a\x1b\ud800"]
SHOWN = {*NAMES[:3], "_a\\x1b\\ud800"}


def texts(figure):
    return set(ElementTree.fromstring(Picture.of(figure, "").image).itertext())


def normals(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_names_stay_text():
    verdict = cw.diagnose(dict(zip(NAMES, normals(4, 2, 500), strict=True)))
    table = pd.DataFrame({"coi": 0.2, "cop": 0.1}, index=pd.Index(NAMES, dtype=object))
    roads = pd.DataFrame({"road": NAMES[:3]})
    assert texts(verdict.chart("trace")) >= SHOWN
    assert texts(sensitivity.ranking({"y": table})) >= SHOWN
    assert texts(sensitivity.cop_matrix({"y": table}, {"y": 0.9})) >= SHOWN
    assert texts(studies.crashes(roads, pd.Series([True, False, True]))) >= set(NAMES[:3])


def test_a_notebook_shows_a_figure_with_plain_numbers_on_log_axes():
    figure = cw.diagnose({NAMES[0]: normals(2, 2000)}).plot("half_width")
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert "1,000" in [label.get_text() for label in figure.axes[0].get_xticklabels()]


def test_the_users_settings_are_neither_followed_nor_changed():
    verdict = cw.diagnose(normals(2, 50))

    def picture(_=None):
        return Picture.of(verdict.chart("trace"), "")

    usual = picture()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "k", "font.size": 30}):
        before = dict(matplotlib.rcParams.copy())
        with ThreadPoolExecutor(3) as pool:
            assert set(pool.map(picture, range(3))) == {usual}
        assert dict(matplotlib.rcParams.copy()) == before


def test_a_page_needs_no_display(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "TkAgg")
    monkeypatch.delenv("DISPLAY", raising=False)
    script = """
import sys, numpy, chordwalk as cw
cw.report(cw.diagnose(numpy.ones((1, 9))), sys.argv[1])
assert not {"matplotlib.pyplot", "tkinter"} & set(sys.modules)
assert sys.modules["matplotlib"].rcParams["backend"] == "TkAgg"
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "page.html"], check=True)


@pytest.mark.parametrize("kind, most", [("trace", 400_000), ("pairs", 300_000)])
def test_large_runs_give_small_pictures(kind, most):
    figure = cw.diagnose(normals(40, 5000, 2)).chart(kind)
    assert len(Picture.of(figure, "").image) < most
    assert not any(line.get_rasterized() for axes in figure.axes for line in axes.lines)


def test_a_users_own_figure_becomes_a_png():
    # Matplotlib 3.9 warns under a newer pyparsing. A mark would lose to the module's, in pytest 8.
    warnings.filterwarnings("ignore", "'.*' .*deprecated")
    figure = Figure()
    figure.subplots().set_title("$x^2$")
    assert Picture.of(figure, "").image.startswith(b"\x89PNG")


def test_crashes_are_counted_by_state():
    roads = pd.DataFrame({"road": ["dry", "dry", "wet", "wet"]})
    (axes,) = studies.crashes(roads, pd.Series([False, False, True, False])).axes
    assert axes.get_ylabel() == "% of runs that crashed"
    assert [label.get_text() for label in axes.get_xticklabels()] == ["wet", "dry"]
    assert [bar.get_height() for bar in axes.patches] == [50, 0]


def test_a_running_mean_ends_at_the_mean():
    runs = pd.DataFrame({"y": [*normals(1234), np.nan]})
    table = pd.DataFrame({"mean": runs.mean(), "half_width": 0.1, "target": np.nan})
    line = studies.convergence(runs, table).axes[0].lines[0]
    assert line.get_xydata()[-1] == pytest.approx([1234, runs["y"].mean()])


@pytest.mark.parametrize("value", [5.0, 1e-310, 1.7e308])
def test_extreme_outputs_and_scores_can_be_drawn(value):
    runs = pd.DataFrame({"y": [value, -value, value]})
    table = pd.DataFrame({"mean": [value / 3], "half_width": value, "target": 0}, index=["y"])
    levels = pd.Series([0.1, 0.01], index=[-np.inf, value / 2])
    assert "mean 1" in texts(studies.outputs(runs, table, ["1"], None))
    assert "mean of y" in texts(studies.convergence(runs, table))
    assert "upper bound" in texts(rare_events.levels(levels, "above", value, 0.001, None))


@pytest.mark.parametrize("module", [display, page, sections])
def test_the_examples_in_docstrings_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
