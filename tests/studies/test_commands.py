import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chordwalk as cw
from chordwalk.studies.commands import Command, parse_printed


@pytest.mark.parametrize(
    ("printed", "reply"),
    [
        ("3.5\r\n", [3.5]),
        ("starting\n1.5D+02, -2 inf\n\n", [150, -2, math.inf]),
        ('step 1\n{"a": 1, "b": "ok"}', {"a": 1, "b": "ok"}),
        ('[info] go\n{\n  "a": [\n    1\n  ]\n}\n', {"a": [1]}),
        ("done in 3 s\ngap = 1e-3\nhit: true, n=2\n", {"gap": 0.001, "hit": 1, "n": 2}),
        ("3,5", None),
        ("3,5 2,1", None),
        ("3,5;-2,1e-3", None),
        ("1,5e-3", None),
        ("1.5,2.5 3", [1.5, 2.5, 3]),
        ("1e-3,2", [0.001, 2]),
        ("1,2,3", [1, 2, 3]),
        ("gap=3,5", None),
        ("1.5\nSegmentation fault", None),
        ("error in line 3", None),
        ('{"a": 1', None),
        ("", None),
    ],
)
def test_what_programs_print(printed, reply):
    assert parse_printed(printed) == reply


@settings(derandomize=True, max_examples=50)
@given(st.dictionaries(st.text(min_size=1), st.floats(allow_nan=False), min_size=1), st.text())
def test_json_is_found_after_any_log(outputs, log):
    assert parse_printed(f"{log}\n{json.dumps(outputs, ensure_ascii=False)}") == outputs


@settings(derandomize=True, max_examples=50)
@given(st.text() | st.just("{b}"))
def test_a_value_stays_one_argument(text):
    command = Command.checked("sim --a={a} '{b} m' {{a}} ${HOME}", ["a", "b"], {})
    expected = ["sim", f"--a={text}", "0.1 m", "{a}", "${HOME}"]
    assert command.arguments({"a": text, "b": 0.1}) == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["sim", "{sped}"], "Did you mean 'speed'"),
        (["/bin/bash", "-ec", "sim {speed}"], "would be run as a command"),
        (["env", "sh", "-c", "-e", "sim {speed}"], "would be run as a command"),
        (["bash", "-O", "extglob", "-c", "sim {speed}"], "would be run as a command"),
        (["{speed}"], "would be run as a command"),
        ("sim {speed} | tail -1", "no shell runs it"),
        ("sim 'open", "No closing quotation"),
        ([], "should be a list"),
    ],
)
def test_commands_that_are_refused(command, message):
    with pytest.raises(cw.InvalidInput, match=message):
        Command.checked(command, ["speed"], {})


@pytest.mark.parametrize(
    "command",
    [
        ["{python}", "-c", "print(len('{road}'))"],
        ["timeout", "9", "perl", "-le", "print '{road}'"],
        ["matlab", "-nojvm", "-batch", "sim('{road}')"],
        ["ssh", "rig", "./sim", "{road}"],
    ],
)
def test_a_state_is_never_put_into_code_that_it_could_change(command):
    assert Command.checked(command, ["road"], {"road": ["dry", "wet-2", 0.5]})
    with pytest.raises(cw.InvalidInput, match="'; rm x' of road would be read as code"):
        Command.checked(command, ["road"], {"road": ["dry", "; rm x"]})
    assert Command.checked(["python", "sim.py", "-c", "{road}"], ["road"], {"road": ["; rm x"]})


def test_a_script_may_have_its_own_option_c():
    assert Command.checked(["sh", "sim.sh", "-c", "{speed}"], ["speed"], {})
