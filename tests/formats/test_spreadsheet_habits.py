"""Tables of runs with units, currencies, row names, summary rows and repeated headers."""

import itertools

import numpy as np
import pandas as pd
import pytest

import chordwalk as cw
from chordwalk.formats.runs import read_runs


def simulated(seed=0, rows=40):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"speed": rng.uniform(10, 30, rows), "mass": rng.normal(0, 900, rows)})
    return frame.assign(y=frame["speed"] ** 2 + rng.normal(size=rows)).round(2)


CLEAN = simulated()


@pytest.fixture
def read(tmp_path):
    def written(table, name="t.csv", options=None, **saving):
        path = tmp_path / name
        if isinstance(table, str):
            path.write_text(table)
        else:
            save = table.to_excel if name.endswith("xlsx") else table.to_csv
            save(path, **{"index": False} | saving)
        return read_runs(path, ["y"], **options or {})

    return written


def assert_clean(runs, clean=CLEAN):
    assert runs.frame.to_dict("list") == clean.to_dict("list")


@pytest.mark.parametrize("german", [False, True])
@pytest.mark.parametrize(
    "positive, negative",
    [
        ("${}", "-${}"),
        (" $ {} ", " $ ({})"),
        ("£{}", "(£{})"),
        ("{}\xa0€", "\u2212{}\xa0€"),
        ("R$ {}", "R$ -{}"),
        ("CHF {}", "CHF {}-"),
        ("{} zł", "-{} zł"),
        ("{}", "({})"),
        ("{}", "{}-"),
        ("{} m/s²", "-{} m/s²"),
        ("{}°C", "-{}°C"),
        ("{}kg", "-{}kg"),
    ],
)
def test_units_currencies_and_signs(read, positive, negative, german):
    def shown(value):
        digits = f"{abs(value):,.2f}".translate(str.maketrans(",.", ".,") if german else {})
        return (negative if value < 0 else positive).format(digits)

    assert_clean(read(CLEAN.map(shown), sep=";" if german else ","))


@pytest.mark.parametrize(
    "cells, expected",
    [
        (["22.7%", "(5%)", "0", "100 %"], [0.227, -0.05, 0, 1]),
        (["$1,200", "$950", "$ -", "70"], [1200, 950, 0, 70]),
        (["2WD", "4WD", "4WD", "2WD"], None),
        (["1 lane", "2 lanes", "2 lanes", "1 lane"], None),
        (["A1", "A2", "A3", "A1"], None),
    ],
)
def test_quantities_and_states(read, cells, expected):
    runs = read(pd.DataFrame({"x": cells, "y": [1, 5, 2, 3]}))
    assert runs.frame["x"].tolist() == (expected or cells)


@pytest.mark.parametrize(
    "usual, odd", [("{}%", "0.3"), ("${}", "€3"), ("{}", "3 kg"), ("${}", "?")]
)
def test_mixed_units_are_refused_by_row(read, usual, odd):
    frame = CLEAN.assign(speed=CLEAN["speed"].map(usual.format))
    frame.loc[20, "speed"] = odd
    with pytest.raises(cw.InvalidFile, match="column 'speed', row 22"):
        read(frame)


def test_names_that_look_like_quantities_stay_names(read):
    frame = CLEAN.set_axis(["2.5%", "97.5%", "y"], axis=1)
    assert_clean(read(frame), frame)
    assert_clean(read(CLEAN.to_csv(index=False).replace("y\n", "y\n(1),(2),(3)\n")))


TIMES = pd.date_range("2024-05-01", periods=40, freq="25h")


@pytest.mark.parametrize(
    "names",
    [
        TIMES,
        *map(TIMES.strftime, ["%d.%m.%Y", "%m/%d/%y %I:%M %p", "%d-%b-%y", "%b %d, %Y"]),
        [f"case_{row:03}" for row in range(40)],
        [f"{row // 8}{'abcdefgh'[row % 8]}" for row in range(40)],
    ],
)
def test_timestamps_and_case_names_are_left_out_by_name(read, names):
    runs = read(CLEAN.assign(what=names))
    assert_clean(runs)
    assert runs.notes == ["Left out (only names the rows): what."]


def test_measurements_that_cannot_be_read_are_not_taken_for_names(read):
    assert "gap" in read(CLEAN.assign(gap=CLEAN["speed"].map("<{}".format))).frame


@pytest.mark.parametrize(
    "statistics, labels",
    [
        (["sum"], None),
        (["mean"], None),
        (["mean", "std", "min", "max"], None),
        (["sum", "mean"], ["Summe", "Mittelwert"]),
        (["mean", "std"], ["Keskiarvo", "Keskihajonta"]),
        (["min", "max", "median", "sem"], ["Min", "Max", "Median", "Std. error"]),
    ],
)
@pytest.mark.parametrize("place", ["last", "first"])
def test_summary_rows_are_left_out_by_number(read, statistics, labels, place):
    summary, frame = CLEAN.agg(statistics).round(2), CLEAN
    if labels:
        summary, frame = summary.assign(run=labels), CLEAN.assign(run=range(40))
    runs = read(pd.concat([frame, summary] if place == "last" else [summary, frame]))
    assert_clean(runs)
    assert f"{42 if place == 'last' else 2}" in runs.notes[0]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_pandas_description_and_a_repeated_header(read, name):
    header = pd.DataFrame([CLEAN.columns], [""], CLEAN.columns)
    runs = read(pd.concat([CLEAN[:9], header, CLEAN[9:], CLEAN.describe()]), name, index=True)
    assert_clean(runs)
    assert runs.notes[0] == "Left out (repeats the header): row 11."


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_row_that_is_taken_for_units_is_named(read, name):
    units = pd.DataFrame("m/s", [0], CLEAN.columns)
    runs = read(pd.concat([units, CLEAN]), name)
    assert_clean(runs)
    assert runs.notes == ["Left out (has no numbers, and is taken for units): row 2."]


def test_ordinary_rows_are_no_summaries(read):
    grid = pd.DataFrame(itertools.product([-1.0, 0.0, 1.0], repeat=3), columns=list("abc"))
    grid["y"] = grid.sum(axis=1)
    centred = pd.concat([grid, grid[13:14]])
    named = CLEAN.assign(kind=["wet", "dry"] * 19 + ["min", "max"])
    coarse = (simulated(seed, 12)[["y"]].round(-2) for seed in range(20))
    for frame in grid, centred, named, *coarse:
        assert_clean(read(frame), frame)


def with_subtotals(frame, statistic, label, above):
    parts = []
    for road, group in frame.groupby("road", sort=False):
        total = group.drop(columns="road").agg([statistic]).round(2).assign(road=label.format(road))
        parts += [total, group] if above else [group, total]
    return pd.concat(parts)[frame.columns]


ROADS = CLEAN.assign(road=["dry"] * 17 + ["ice"] + ["wet"] * 13 + ["snow"] * 9)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize(
    "statistic, label", [("sum", "{} Total"), ("mean", "Mittelwert {}"), ("sum", "Subtotal")]
)
def test_labelled_subtotals_are_left_out(read, statistic, label, above, name):
    grand = CLEAN.agg([statistic]).round(2).assign(road="Grand Total")
    runs = read(pd.concat([with_subtotals(ROADS, statistic, label, above), grand]), name)
    assert_clean(runs, ROADS)
    assert "summarises" in runs.notes[0]


@pytest.mark.parametrize("above", [False, True])
def test_bare_subtotals_are_left_out(read, above):
    roads = CLEAN.assign(road=np.repeat(list("abcd"), [3, 17, 11, 9]))
    assert_clean(read(with_subtotals(roads, "sum", "", above).drop(columns="road")))


def test_states_that_sound_like_subtotals_are_kept(read):
    for seed in range(20):
        damage = np.random.default_rng(seed).choice(["none", "light", "total loss"], 40)
        frame = simulated(seed).round(-1).assign(damage=damage)
        assert_clean(read(frame), frame)
