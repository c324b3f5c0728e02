"""What must change no answer, and rows that must not leak across folds."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import chordwalk as cw
from sensitivity.problems import autoregressive, correlated

quick = settings(max_examples=6, derandomize=True, deadline=None, phases=[Phase.generate])
factors = st.builds(
    lambda sign, power: sign * 10**power, st.sampled_from([-1, 1]), st.floats(-9, 9)
)
shifts = st.floats(-1000, 1000)


@functools.cache
def study(tied):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.random(160), "b": rng.normal(size=160), "c": rng.random(160)})
    table["c"] += tied * table["a"]
    table["road"] = rng.choice(["dry", "icy", "wet"], 160, p=[0.5, 0.2, 0.3])
    signal = np.sin(5 * table["a"]) + table["b"] * table["c"] + (table["road"] == "wet")
    table["y"] = signal + 0.2 * rng.normal(size=160)
    return table, cw.importance(table, "y", seed=0)


def assert_same(table, expected):
    found = cw.importance(table, "y", seed=0)
    assert (found.model, found.dependent) == (expected.model, expected.dependent)
    assert sorted(found.keep) == expected.keep
    figures = [[each.cop, each.cod, each.adjusted_cod] for each in (found, expected)]
    np.testing.assert_allclose(*figures, atol=1e-4)
    estimates = expected.table[["coi", "cop", "first", "total", "shapley"]]
    np.testing.assert_allclose(
        found.table.loc[estimates.index, estimates.columns], estimates, atol=1e-4
    )


@quick
@given(st.booleans(), st.lists(st.tuples(factors, shifts), min_size=4, max_size=4))
def test_units_change_nothing(tied, units):
    table, expected = study(tied)
    changed = {
        n: (table[n] + shift) * factor for n, (factor, shift) in zip("abcy", units, strict=True)
    }
    assert_same(table.assign(**changed), expected)


@quick
@given(st.booleans(), st.permutations(range(5)), st.integers(0, 99), st.integers(1, 3))
def test_order_copies_and_labels_change_nothing(tied, columns, seed, copies):
    table, expected = study(tied)
    changed = pd.concat([table] * copies).sample(frac=1, random_state=seed).iloc[:, columns]
    assert_same(changed.replace({"road": {"dry": "sunny"}}), expected)


@pytest.mark.parametrize("column", ["a", "road", "y"])
def test_sorting_changes_nothing(column):
    table, expected = study(True)
    assert_same(table.sort_values(column), expected)


@quick
@given(st.sampled_from(["pick-freeze", "monte-carlo", "surrogate"]), factors, factors, shifts)
def test_units_change_no_sobol_index(method, stretch, factor, shift):
    def indices(low, width, factor, shift):
        def model(rows):
            return factor * (shift + np.exp((rows["a"] - low) / width) * rows["b"])

        inputs, runs = {"a": (low, low + width), "b": (0, 1)}, 40 if method == "surrogate" else 4000
        return cw.sobol(model, inputs, runs=runs, method=method, seed=0).table

    changed = indices(shift * abs(stretch), abs(stretch), factor, shift)
    np.testing.assert_allclose(changed, indices(0, 1, 1, 0), atol=1e-6)


@pytest.mark.parametrize("form", ["resampled", "replicated", "replicated and shuffled"])
def test_repeated_rows_do_not_leak(form):
    """Only the memory of a row could predict this response."""
    rng = np.random.default_rng(0)
    X, y = rng.random((60, 3)), rng.normal(size=60)
    rows = rng.integers(60, size=300) if form == "resampled" else np.arange(60).repeat(5)
    rows = rng.permutation(rows) if "shuffled" in form else rows
    found = cw.importance(
        X[rows], y[rows] + 0.05 * rng.normal(size=300) * (form != "resampled"), seed=0
    )
    assert found.cop < 0.05
    assert found.keep == []


def test_replicates_are_no_proof_of_a_fit():
    rng = np.random.default_rng(0)
    X, y = rng.random((30, 10)).repeat(6, axis=0), rng.normal(size=30).repeat(6)
    found = cw.importance(X, y + 0.01 * rng.normal(size=180), search=False)
    assert found.polynomial == "linear"
    assert found.cod < 0.8


def test_few_combinations_repeat_by_chance():
    grid = pd.MultiIndex.from_product([["wet", "dry", "icy"], [1, 2, 4], range(20)])
    X = grid.to_frame(index=False, name=["road", "lanes", "run"]).drop(columns="run")
    found = cw.importance(X, (X["road"] == "dry") * (X["lanes"] == 2), seed=0)
    assert (found.rows, found.validation) == (180, "random folds")
    assert found.cop == pytest.approx(1)


def test_a_scan_along_one_input_is_no_chain():
    x = np.linspace(0, 12, 200)
    assert cw.importance(x, np.sin(x), seed=0).cop > 0.999


@pytest.mark.parametrize("extra", [np.arange(480) // 120, np.arange(480) * 0.1], ids=["id", "time"])
def test_a_rising_column_does_not_hide_a_chain(extra):
    draws = autoregressive(np.random.default_rng(0), 4, 120, 4, 0.85).reshape(-1, 4)
    found = cw.importance(np.column_stack([draws[:, :3], extra]), draws[:, 3], seed=0)
    assert found.validation == "contiguous blocks held out"


def test_a_chain_that_has_hardly_moved_gets_no_cop():
    rng = np.random.default_rng(0)
    X, fresh = autoregressive(rng, 1, 200, 3, 0.99), rng.normal(size=(50, 3))
    for rows in X, X[0]:
        with pytest.raises(cw.InvalidInput, match=r"worth at most \d independent ones.*test set"):
            cw.importance(rows, X[0, :, 0])
    assert cw.importance(X, X[0, :, 0], search=False).cod == pytest.approx(1)
    assert cw.importance(X, X[0, :, 0], test=(fresh, fresh[:, 0])).cop == pytest.approx(1)


@pytest.mark.parametrize("correlation, seeds", [(0.12, range(8)), (0.25, range(4))])
def test_intervals_allow_for_a_weak_tie(correlation, seeds):
    problem = correlated(correlation)
    for seed in seeds:
        table = cw.importance(problem.rows(200, np.random.default_rng(seed)), problem, seed=0).table
        assert table.loc["x3", "first_high"] > problem.exact["first_order"][2]
