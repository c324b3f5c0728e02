import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

import chordwalk as cw
from chordwalk.formats.text import read_bytes, read_text


def test_a_model_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.lp").open("wb") as file:
        file.truncate(501_000_000)
    with pytest.raises(cw.LimitExceeded, match=r"501 MB.*500 MB"):
        cw.read(tmp_path / "a.lp")


def test_a_packed_file_is_judged_by_its_start(tmp_path):
    member = gzip.compress(bytes(2**24))
    (tmp_path / "a.xml.gz").write_bytes(member * 400 + b"reading on would fail here")
    with pytest.raises(cw.LimitExceeded, match="500 MB"):
        cw.read(tmp_path / "a.xml.gz")
    (tmp_path / "a.xml.gz").write_bytes(member * 3)
    assert len(read_bytes(tmp_path / "a.xml.gz")) == 3 * 2**24


@pytest.mark.parametrize("depth", [101, 3000])
@pytest.mark.parametrize(
    "name, form",
    [
        ("a.xml", lambda n: "<sbml><model>" + "<a>" * n + "</a>" * n + "</model></sbml>"),
        ("a.json", lambda n: "[" * n + "]" * n),
        ("a.xosc", lambda n: "<a>" * n + "</a>" * n),
        ("a.toml", lambda n: "[inputs]\nx = " + "[" * n + "]" * n),
        ("a.toml", lambda n: "constraints" + ".a" * n + " = 1\n[inputs]\nx = 1"),
    ],
)
def test_deep_nesting_is_refused(tmp_path, name, form, depth):
    (tmp_path / name).write_text(form(depth))
    with pytest.raises(cw.LimitExceeded, match="nested more than 100"):
        cw.read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.xml", "a.xosc"])
def test_entities_that_multiply_are_refused(tmp_path, name):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    (tmp_path / name).write_text(f'<!DOCTYPE a [<!ENTITY e0 "{"x" * 999}">{entities}]><a>&e9;</a>')
    with pytest.raises(cw.InvalidFile, match="amplification"):
        cw.read(tmp_path / name)


def test_a_stray_far_cell_is_refused_and_far_formatting_is_not(tmp_path):
    book = openpyxl.Workbook()
    for row in ["x"], [1.5], [2.5]:
        book.active.append(row)
    book.active["ALL50000"].number_format = "0.00"
    book.save(tmp_path / "a.xlsx")
    assert cw.read_draws(tmp_path / "a.xlsx").draws.ravel().tolist() == [1.5, 2.5]
    book.active["ALL50000"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(cw.LimitExceeded, match="as far out as ALL50000"):
        cw.read_draws(tmp_path / "a.xlsx")


def test_too_many_value_sets_are_refused_before_their_table_is_made(tmp_path):
    cw.write_scenarios(pd.DataFrame(np.arange(8200.0).reshape(-1, 2)), tmp_path / "a.xosc")
    with pytest.raises(cw.LimitExceeded, match="4,100 value sets"):
        cw.read(tmp_path / "a.xosc")


def test_too_many_inputs_are_refused():
    with pytest.raises(cw.LimitExceeded, match="100,001 inputs"):
        cw.Inputs(dict.fromkeys(map(str, range(100_001)), (0, 1)))


def test_a_whole_number_past_any_float_is_refused(tmp_path):
    (tmp_path / "a.toml").write_text(f"[inputs]\nx = [0, {10**400}]")
    with pytest.raises(cw.InvalidFile, match="64 bits"):
        cw.read(tmp_path / "a.toml")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "inputs, constraints, cause",
    [
        ({"x": stats.norm(0, 1e308)}, [], "Input x takes the value"),
        ({"x": stats.pareto(0.002)}, [], "Input x takes the value"),
        ({"x": (0, 1e308), "y": (0, 1)}, ["y <= 2 * x"], "Input x takes the value"),
        ({"x": (0, 9), "y": (0, 1)}, ["y <= 1e308 * x"], "coefficient of x"),
        ({"x": (0, 9), "y": (0, 1)}, ["y <= 1e-320 * x"], "coefficient of x"),
    ],
)
def test_inputs_that_would_overflow_are_refused(inputs, constraints, cause):
    with pytest.raises(cw.InvalidInput, match=cause):
        cw.sample(cw.Inputs(inputs, constraints), draws=50, seed=0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["größe", "°C", "€", "\u2019", "µm", "é"])
def test_one_odd_letter_anywhere_is_decoded(tmp_path, encoding, word):
    for text in f"{word},y\n1,2\n", "1,5;2\n" * 40_000 + word:
        (tmp_path / "a").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "a") == text


def test_a_long_program_with_too_many_variables_is_refused_by_its_start(tmp_path):
    names = [f"variable_{index}" for index in range(400_000)]
    (tmp_path / "a.lp").write_text("Minimize\n " + "\n + ".join(names) + "\nnot LP at all <<<")
    (tmp_path / "a.mps").write_text("ROWS\n N c\nCOLUMNS\n " + " c 1\n ".join(names))
    for name in "a.lp", "a.mps":
        with pytest.raises(cw.LimitExceeded, match="more than 250,000 variables"):
            cw.read(tmp_path / name)
    with pytest.raises(cw.LimitExceeded, match="more than 250,000 variables"):
        cw.Polytope.parse(" + ".join(names) + " ?")


def test_labels_and_comments_are_not_counted_as_variables(tmp_path):
    rows = "".join(f" row{n}  : x + {n}y <= 1 \\ {'remark' * 12}{n}\n" for n in range(1, 60_001))
    assert len(rows) > 6e6
    (tmp_path / "a.lp").write_text(f"Minimize\n x\nSubject To\n{rows}End\n")
    assert cw.read(tmp_path / "a.lp").matrix.shape == (60_000, 2)
