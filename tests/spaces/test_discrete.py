import numpy as np
import pandas as pd
import pytest

import chordwalk as cw

VARIABLES = {"rain": {"none": 9, "heavy": 1}, "road": ["dry", "wet"], "lanes": [1, 2, 3]}
ROWS = [[0.8, 0.2], [0.0, 1.0]]


@pytest.mark.parametrize("scope", ["road | rain", "road|rain", ("rain", "road")])
@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        {"heavy": {"wet": 1}, "none": [0.8, 0.2]},
        {("none", "dry"): 0.8, ("none", "wet"): 0.2, ("heavy", "wet"): 1},
        pd.DataFrame(ROWS, index=["none", "heavy"], columns=["dry", "wet"]).iloc[::-1, ::-1],
    ],
)
def test_ways_to_write_a_table(scope, rows):
    table = cw.Discrete(VARIABLES, tables={scope: rows}).factors[-1]
    assert table.variables == ("rain", "road")
    assert table.values.tolist() == ROWS


def test_rounded_rows_are_rescaled_in_a_copy():
    row = np.full(3, 0.333)
    assert cw.Discrete(VARIABLES, tables={"lanes": row}).factors[-1].values.sum() == 1
    assert (row == 0.333).all()


def test_evidence_leaves_the_model_as_it_was():
    model = cw.Discrete(VARIABLES)
    observed = model.given({"lanes": [1, "3"]})
    assert observed.independent()["lanes"].weights.tolist() == [0.5, 0, 0.5]
    assert model.evidence == {}
    assert model.independent()["rain"].weights == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"variables": {"a": {"x": 2, "y": -1}}}, "a = y has the weight -1.*negative"),
        ({"variables": {"a": {"x": np.nan}}}, "a = x has the weight nan"),
        ({"variables": {"a": {"x": 0}}}, "No state of a"),
        ({"variables": {"a": []}}, "no states"),
        ({"variables": {"a": "xy"}}, "list of states"),
        ({"variables": {"a": ["x", "x"]}}, "'x' twice"),
        ({"variables": ["a"]}, "mapping"),
        ({"tables": {"road | rain": [[0.8, 0.2], [0.3, 0.6]]}}, "rain = heavy sums to 0.9"),
        ({"tables": {"road | rain": [[1.2, -0.2], [0, 1]]}}, "rain = none, road = wet.*negative"),
        ({"tables": {"road | rain": {"none": [1, 0]}}}, "nothing is given for rain = heavy"),
        ({"tables": {"road | rain": {"hevy": [1, 0]}}}, "Did you mean 'heavy'"),
        ({"tables": {"road | lanes": ROWS}}, r"\(2, 2\).*\(3, 2\)"),
        ({"tables": {"road | snow": ROWS}}, "'snow'"),
        ({"tables": {"rain | road": ROWS}}, "both weights and a table"),
        ({"tables": {"road": [1, 0], "road | rain": ROWS}}, "two tables"),
        ({"tables": {"road | lanes": [[1, 0]] * 3, "lanes | road": [[1, 0, 0]] * 2}}, "cycle"),
        ({"factors": {"road, road": ROWS}}, "twice"),
        ({"factors": {"rain, road": {("none", "dry"): 2}}}, "nothing is given"),
        ({"forbidden": [{"road": "icy"}]}, "state of road: 'icy'"),
        ({"forbidden": ["road"]}, "mapping"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(cw.ChordwalkError, match=message):
        cw.Discrete(**{"variables": VARIABLES} | arguments)


@pytest.mark.parametrize(
    "evidence, message", [({"rain": "light"}, "light"), ({"ran": 1}, "'rain'")]
)
def test_unknown_evidence(evidence, message):
    with pytest.raises(cw.InvalidInput, match=message):
        cw.Discrete(VARIABLES).given(evidence)


def test_a_vast_table_is_refused_before_it_is_made():
    names = [f"v{i}" for i in range(30)]
    with pytest.raises(cw.LimitExceeded, match="entries"):
        cw.Discrete({name: range(4) for name in names}, forbidden=[dict.fromkeys(names, 0)])
