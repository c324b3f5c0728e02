import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chordwalk as cw
from chordwalk.spaces.linear import parse_constraints


@pytest.mark.parametrize(
    "text, coefficients, lower, upper",
    [
        ("x + 2*y <= 3", {"x": 1, "y": 2}, -math.inf, 3),
        ("2x - (y - 1)/4 = 1", {"x": 2, "y": -0.25}, 0.75, 0.75),
        ("x*3 ≥ 1e-2 y + .5", {"x": 3, "y": -0.01}, 0.5, math.inf),
        ("`EX_glc(e)` - -lambda == 0", {"EX_glc(e)": 1, "lambda": 1}, 0, 0),
        ("2 (a + b[1]) < a", {"a": 1, "b[1]": 2}, -math.inf, 0),
    ],
)
def test_forms(text, coefficients, lower, upper):
    (row,) = parse_constraints([text])
    assert (row.coefficients, row.lower, row.upper) == (coefficients, lower, upper)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("x * y <= 1", "not linear"),
        ("x**2 <= 1", "not linear"),
        ("1 / x <= 1", "not linear"),
        ("__import__('os') <= 1", "not linear"),
        ("x / 0 <= 1", "zero"),
        ("x + y", "expected <="),
        ("x <= 0,5", "decimals with a point"),
        ("x <= 1e999", "too large"),
        ("(" * 500 + "x" + ")" * 500 + " <= 1", "nested"),
    ],
)
def test_errors_name_the_cause(text, cause):
    with pytest.raises(cw.InvalidInput, match=cause):
        parse_constraints([text])


def test_unknown_variable_suggests_the_nearest():
    with pytest.raises(cw.InvalidInput, match="Did you mean 'speed'"):
        parse_constraints(["sped <= 1"], names=["speed", "mass"])


def test_a_long_sum_needs_no_recursion():
    (row,) = parse_constraints([" + ".join(f"x{i}" for i in range(20_000)) + " <= 1"])
    assert len(row.coefficients) == 20_000


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("xy019.e+-*/()<>= `,", max_size=20))
def test_any_text_parses_or_is_refused(text):
    try:
        rows = parse_constraints([text])
    except cw.InvalidInput:
        return
    assert all(math.isfinite(value) for row in rows for value in row.coefficients.values())
