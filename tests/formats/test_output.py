import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import chordwalk as cw
from chordwalk._util.formulas import escape, unescape
from chordwalk.formats.output import check_output, write_draws, write_table
from toy import Toy, toy_kind  # noqa: F401
from whole_table import read_table

SEEDED = settings(derandomize=True, deadline=None, max_examples=40, database=None)
ODD = ["=1+1", "+x", "-y", "@z", "'=q", 'say "hi"', "a,b", "a;=2", "# one", "<script>", "θ₁", "NA"]


@pytest.mark.parametrize("name", ["d.csv", "d.CSV", "d.csv.gz", "d.parquet"])
def test_draws_are_what_pandas_reads(tmp_path, name):
    run = cw.sample(Toy(3, rare=0.3), draws=50, chains=3, seed=1)
    write_draws(run, tmp_path / name)
    if name.endswith("parquet"):
        found = pd.read_parquet(tmp_path / name)
    else:
        found = pd.read_csv(tmp_path / name, converters={"x0": float, "x1": float})
    assert found.to_dict("list") == run.to_frame().reset_index().to_dict("list")


@SEEDED
@given(arrays(float, st.tuples(st.integers(1, 5), st.integers(1, 4))))
def test_floats_read_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    write_table(pd.DataFrame(values).add_prefix("x").rename_axis("run"), path)
    np.testing.assert_array_equal(read_table(path).to_numpy()[:, 1:], values)


def test_rows_cross_the_writers_chunks(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(700, 400))).add_prefix("v")
    write_table(frame, tmp_path / "wide.csv")
    np.testing.assert_array_equal(read_table(tmp_path / "wide.csv"), frame)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_odd_text_reads_back_unchanged(tmp_path, name):
    frame = pd.DataFrame({"state": [*ODD, None], **{odd: np.arange(13.0) for odd in ODD}})
    write_table(frame, tmp_path / name)
    found = read_table(tmp_path / name)
    assert list(found) == list(frame)
    assert found["state"].fillna("gap").tolist() == [*ODD, "gap"]


@pytest.mark.parametrize("separator", ",;")
def test_no_cell_starts_a_formula(tmp_path, separator):
    write_table(pd.DataFrame(dict.fromkeys(ODD, ODD)), tmp_path / "t.csv")
    with open(tmp_path / "t.csv", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert cells
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


@SEEDED
@given(st.text("'=+-@;\t \"a1"))
def test_the_escape_is_reversible(text):
    assert unescape(escape(text)) == text


@pytest.mark.parametrize(
    "name, cause",
    [("d.xlsx", "extension"), ("d", "extension"), ("d.nc.gz", "extension"), ("no/d.csv", "folder")],
)
def test_bad_paths_are_refused(tmp_path, name, cause):
    with pytest.raises(cw.InvalidFile, match=cause):
        check_output(tmp_path / name)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5netcdf", None)
    with pytest.raises(cw.MissingExtra, match=r"chordwalk\[arviz\]"):
        check_output(tmp_path / "d.nc")


def test_a_failure_leaves_the_old_file(tmp_path):
    class Broken:
        def __str__(self):
            raise OSError("disk full")

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(cw.InvalidFile, match="disk full"):
        write_table(pd.DataFrame({"a": [Broken()]}), tmp_path / "t.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


FULL_DISK = """
import resource, sys, numpy as np, chordwalk as cw
from chordwalk.formats.output import write_draws, write_table
run = cw.sample({"x": (0, 1), "y": (0, 1)}, draws=3000, chains=2, seed=1, threads=1)
sys.dont_write_bytecode = True  # The limit would cut the cached modules short.
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for name in "d.csv", "d.csv.gz", "d.parquet", "d.nc":
    for write, data in (write_draws, run), (write_table, run.to_frame()):
        try:
            write(data, name)
        except cw.InvalidFile as error:
            print(error)
"""


def test_a_full_disk_gives_our_error_in_every_format(tmp_path):
    pytest.importorskip("h5netcdf")
    command = [sys.executable, "-B", "-c", FULL_DISK]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.count("File too large") == 8
    assert not done.stderr
    assert not list(tmp_path.iterdir())


def test_a_table_as_netcdf(tmp_path):
    xarray = pytest.importorskip("xarray")
    frame = pd.DataFrame({"a": [0.1, 0.2], "b": ["=1+1", "y"]})
    write_table(frame, tmp_path / "t.nc")
    assert xarray.load_dataset(tmp_path / "t.nc").to_pandas().to_dict() == frame.to_dict()
    with pytest.raises(cw.InvalidFile, match="'a/b'"):
        write_table(frame.rename(columns={"a": "a/b"}), tmp_path / "t.nc")


@pytest.mark.parametrize("name", ["d.csv", "d.parquet"])
@pytest.mark.parametrize(
    "states", [[1, 2, 3], ["01", "1", "1.0"], [-1.5, 0.5, 2.5], ["NA", "nan"], [1, 'a,"b"', "=1"]]
)
def test_states_that_look_like_numbers_stay_states(tmp_path, name, states):
    for seed in range(4):
        run = cw.sample({"a, b": ["x,y", "z"], "gear": states, "x": (0, 1)}, draws=30, seed=seed)
        write_draws(run, tmp_path / name)
        back = cw.read_draws(tmp_path / name)
        found = np.array(back.categories["gear"])[back.draws[..., 1].astype(int)]
        assert found.ravel().tolist() == [str(state) for state in run.to_frame()["gear"]]
        assert np.array_equal(back.draws[..., 2], run.draws[..., 2])
