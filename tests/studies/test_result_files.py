import math

import pytest

import chordwalk as cw
from chordwalk.studies.result_files import MAX_VALUES, read_results

TRACE = "time,gap,hit\n0.0,9.5,false\n0.5,2.25,true\n1.0,4.0,false\n"


@pytest.fixture
def read(tmp_path):
    def read(files, **take):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_results([tmp_path / name for name in files], take)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '{"gap": 2.5, "ttc": 1500}'),
        ("a.JSON", '[{"gap": 2.5, "ttc": 1.5e3}]'.encode("utf-16")),
        ("a.csv", "gap,ttc\n2.5,1500\n"),
        ("a.csv", "\ufeffResults of run 3\r\n\r\ngap;ttc\r\n2,5;1500\r\n\r\n"),
        ("a.csv", ",gap,ttc\n0,2.5,1500\n"),
        ("a.dat", "# gap ttc\n  2.5   1.5D+03\n"),
        ("a.csv", "metric,value,unit\ngap,2.5,m\nttc,1500,ms\n"),
        ("a.csv", "value,metric,remark\n2.5,gap,\n1500,ttc,\n"),
        ("a.json", '{"gap": "2.5", "ttc": "1500"}'),
        ("a.csv", "gap,2.5\nttc,1500\n"),
    ],
)
def test_results_as_programs_write_them(read, name, content):
    assert read({name: content}) == {"gap": 2.5, "ttc": 1500}


def test_nested_json_and_values_that_are_not_finite(read):
    found = read({"a.json": '{"ego": {"ttc": inf, "jerk": -nan}, "note": "nan", "v": [1, 2]}'})
    assert math.isnan(found.pop("ego.jerk"))
    assert found == {"ego.ttc": math.inf, "note": "nan", "v": [1, 2]}


def test_take_reduces_the_columns_of_a_trace(read):
    take = {"a": "min(gap)", "b": "max(hit)", "c": "last(Time)", "d": "gap", "e": "mean(steps.v)"}
    files = {"t.csv": TRACE, "s.json": '{"steps": [{"v": 1}, {"v": 2}]}'}
    assert read(files, **take) == {"a": 2.25, "b": 1, "c": 1, "d": [9.5, 2.25, 4], "e": 1.5}


def test_a_missing_value_is_passed_over_only_on_request(read):
    found = read({"t.csv": TRACE.replace("2.25", "nan")}, a="min(gap)", b="nanmin(gap)")
    assert math.isnan(found["a"])
    assert found["b"] == 4


@pytest.mark.parametrize(
    ("files", "take", "message"),
    [
        ({"t.csv": TRACE}, {}, r"has 3 rows.*min\(gap\)"),
        ({"t.csv": TRACE}, {"a": "min(gaps)"}, "Did you mean 'gap'"),
        ({"t.csv": TRACE}, {"a": "least(gap)"}, "The functions are min, max"),
        ({"t.csv": TRACE + "1.5,3"}, {"a": "min(gap)"}, "row 5.*cut short"),
        ({"t.csv": "time,gap\n"}, {}, "no rows"),
        ({"a.json": '{"gap": 2.'}, {}, "is not JSON"),
        ({"a.json": "[" * 100_000}, {}, "is not JSON"),
        ({"a.json": '{"gap": "far"}'}, {"a": "min(gap)"}, "needs numbers"),
        ({"a.json": '{"gap": 1}', "b.csv": "gap\n2\n"}, {}, "Several files of results have gap"),
        ({"a.json": str([0] * (MAX_VALUES + 1))}, {}, "the limit is 100,000"),
    ],
)
def test_results_that_are_refused(read, files, take, message):
    with pytest.raises(cw.ChordwalkError, match=message):
        read(files, **take)


@pytest.mark.parametrize("names", [("gap", "ttc", "total"), ("mean", "gap", "ttc")])
def test_an_output_may_be_called_total_or_mean(read, names):
    values = dict(zip(names, (1.5, 2.5, 4.0), strict=True))
    text = "metric,value\n" + "".join(f"{name},{value}\n" for name, value in values.items())
    assert read({"a.csv": text}) == values
