"""Tables as users bring them: sweeps, designs, groups of rows, thresholds and yes/no responses."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import chordwalk as cw
from bench.truth.families import tables
from bench.truth.outcomes import Outcome
from chordwalk.sensitivity.shapley import _exact_shapley
from chordwalk.sensitivity.table_importance.chain_detection import is_chain
from chordwalk.surrogates.selection_bias import choose
from sensitivity.problems import autoregressive

quick = settings(max_examples=40, derandomize=True, deadline=None)


def grid(**axes):
    return pd.DataFrame(itertools.product(*axes.values()), columns=list(axes), dtype=float)


def assert_covers(found, name, kind, exact):
    assert found.table.loc[name, f"{kind}_low"] <= exact <= found.table.loc[name, f"{kind}_high"]


@pytest.mark.parametrize("form", ["a run appended", "two sweeps"])
def test_the_order_of_a_sweep_changes_nothing(form):
    rest = {"grip": np.linspace(0.3, 1, 4), "gap": np.linspace(20, 120, 8)}
    last = grid(speed=[22], grip=[0.8], gap=[50])
    if form == "two sweeps":
        last = grid(speed=[8, 14], **rest)
    X = pd.concat([grid(speed=[20, 26, 32], **rest), last], ignore_index=True)
    table = X.assign(overrun=(X["speed"] + X["speed"] ** 2 / 20 / X["grip"] - X["gap"]).clip(0))
    found = cw.importance(table, "overrun", seed=1)
    shuffled = cw.importance(table.sample(frac=1, random_state=0), "overrun", seed=1)
    assert found.validation == "random folds"
    assert found.cop == pytest.approx(shuffled.cop) and found.cop > 0.9
    pd.testing.assert_frame_equal(found.table, shuffled.table)


@quick
@given(
    st.lists(st.integers(2, 14), min_size=2, max_size=3),
    st.sampled_from(["rising", "there and back", "in a fixed random order"]),
    st.integers(1, 3),
    st.integers(0, 99),
)
def test_no_sweep_is_a_chain(levels, way, replicates, seed):
    rng = np.random.default_rng(seed)
    X = grid(**{f"x{k}": range(count) for k, count in enumerate(levels)}).to_numpy(copy=True)
    if way == "there and back":
        back = np.arange(len(X)) // levels[-1] % 2 == 1
        X[back, -1] = levels[-1] - 1 - X[back, -1]
    elif way != "rising":
        X[:, -1] = rng.permutation(levels[-1])[X[:, -1].astype(int)]
    X = np.vstack([X.repeat(replicates, axis=0), rng.random(len(levels))])
    assert not is_chain(X, rng.random((len(X), 1)))


@quick
@given(st.floats(0, 0.99), st.integers(0, 3), st.sampled_from([0, 1, 9]), st.integers(0, 99))
@example(0.99, 3, 9, 0)
@example(0.99, 2, 9, 1)
def test_no_sorted_table_is_a_chain(correlation, column, decimals, seed):
    """Column 3 is not in the table."""
    rng = np.random.default_rng(seed)
    X = correlation * rng.normal(size=(300, 1)) + (1 - correlation) * rng.normal(size=(300, 4))
    X = X[X[:, column].argsort()].round(decimals)
    assert not is_chain(X[:, :2], X[:, 2:3])


@quick
@given(st.floats(0.5, 0.99), st.integers(1, 12), st.sampled_from([0, 9]), st.integers(0, 99))
def test_chains_are_recognised(memory, inputs, decimals, seed):
    draws = autoregressive(np.random.default_rng(seed), 2, 300, inputs + 1, memory)
    draws = (3 * draws).round(decimals).reshape(600, -1)
    assert is_chain(draws[:, 1:], draws[:, :1])


@pytest.mark.parametrize("inputs", [1, 2, 6])
def test_a_slow_chain_is_recognised_when_rounded_more_coarsely_than_it_moves(inputs):
    draws = autoregressive(np.random.default_rng(inputs), 2, 3000, inputs + 1, 0.997)
    draws = (3 * draws).round().reshape(6000, -1)
    assert is_chain(draws[:, 1:], draws[:, :1])


def test_situations_crossed_with_speeds():
    rng = np.random.default_rng(0)
    situations = pd.DataFrame(rng.uniform(0.4, 1, (80, 3)), columns=["grip", "delay", "lead"])
    situations["gap"] = 60 * situations["lead"] + rng.normal(0, 8, 80)
    X = situations.merge(grid(speed=[10, 15, 20, 25, 30]), how="cross")
    margin = X["gap"] - X["speed"] * X["delay"] - X["speed"] ** 2 / 20 / X["grip"]
    exact = 1 - margin.groupby(X["grip"]).transform("mean").var() / margin.var()
    found = cw.importance(X, margin, seed=1)
    assert found.table.loc["speed", "total"] == pytest.approx(exact, abs=0.005)
    assert_covers(found, "speed", "total", exact)
    assert found.validation == "whole settings of grip, delay, lead, gap held out"


def test_other_inputs_do_not_stand_in_for_one_by_telling_the_units_apart():
    """Small terms, here from rounding, draw a search on until its terms fit every situation."""
    assert tables.crossed(2025).outcome is Outcome.RIGHT


@pytest.mark.parametrize("inputs", [19, 20, 24])
def test_units_with_no_freedom_left_give_no_confident_zero(inputs):
    """With 20 sites, the other inputs of a site reproduce x0, or nearly."""
    rng = np.random.default_rng(inputs)
    X = np.column_stack([rng.normal(size=(20, inputs)).repeat(6, axis=0), rng.normal(size=120)])
    assert_covers(cw.importance(X, X[:, 0] + X[:, -1], seed=0), "x0", "total", 0.5)


def test_the_noise_of_a_site_is_not_predicted():
    rng = np.random.default_rng(0)
    site = np.arange(40).repeat(6)
    X = np.column_stack([rng.random((40, 2))[site], rng.random(240)])
    found = cw.importance(X, rng.normal(size=40)[site], seed=0)
    assert found.cop < 0.05 and found.keep == []


@pytest.mark.parametrize("factors, rows", [("abc", 400), ("abcf", None)])
def test_a_half_fraction(factors, rows):
    rng = np.random.default_rng(0)
    X = grid(**dict.fromkeys(factors, (-1, 1)))
    X["d"] = X.prod(axis=1)
    if rows:
        X = X.sample(rows, replace=True, random_state=0, ignore_index=True).assign(
            e=rng.random(rows)
        )
    found = cw.importance(X, X["a"] + X["d"] + 0.05 * rng.normal(size=len(X)), seed=0)
    assert found.dependent and found.keep == ["a", "d"]
    assert f"d is fixed by {', '.join(factors)}" in str(found)
    assert found.table.loc["a", "first"] == pytest.approx(0.5, abs=0.05)
    assert found.table.loc[["a", "d"], "total"].max() < 1e-6
    outside = X.head(1).assign(a=1, b=1, c=1, f=1, d=-1)
    assert found.predict(outside) == pytest.approx(0, abs=0.1)


def test_a_copied_input_is_named():
    X = pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["kmh", "gap"])
    found = cw.importance(X.assign(mph=X["kmh"] / 1.609), X["kmh"] + X["gap"], seed=0)
    assert "each of kmh, mph is a linear function" in str(found)


def test_a_factorial_design_is_its_own_distribution():
    X = grid(a=[-1, 0, 1], b=[-1, 0, 1], c=[-1, 0, 1])
    found = cw.importance(X, X["a"] + 2 * X["b"], seed=0)
    np.testing.assert_allclose(found.table.loc["a"].filter(like="total"), 0.2, atol=1e-6)


def test_folds_hold_out_labelled_rows_together():
    """Each batch has its own offset, and its rows lie close together."""
    rng = np.random.default_rng(0)
    batch = rng.permutation(np.arange(12).repeat(15))
    table = pd.DataFrame(rng.random((12, 2))[batch] + 0.01 * rng.random((180, 2)))
    table["y"] = rng.normal(size=12)[batch]
    assert cw.importance(table, "y", seed=0).cop > 0.9
    found = cw.importance(table, "y", folds=batch, seed=0)
    named = table.assign(batch=[f"b{k}" for k in batch]).sample(frac=1, random_state=0)
    assert found.cop < 0.1
    assert cw.importance(named, "y", folds="batch", seed=0).cop == pytest.approx(found.cop)


def test_folds_can_say_that_rows_are_no_chain():
    X = autoregressive(np.random.default_rng(0), 1, 200, 3, 0.99)[0]
    assert cw.importance(X, X[:, 0], folds="rows", seed=0).validation == "random folds"


@pytest.mark.parametrize(
    "folds, message",
    [
        ("batch", "Unknown column 'batch'"),
        (5, "a label for each of 20 rows"),
        ([1, 2], "a label for each of 20 rows"),
        ([1] * 20, "the same label"),
        ([None, *range(19)], "no label for the rows 0"),
    ],
)
def test_bad_folds(folds, message):
    X = np.random.default_rng(0).random((20, 2))
    with pytest.raises(cw.InvalidInput, match=message):
        cw.importance(X, X[:, 0], folds=folds)


@pytest.mark.parametrize("place", [0, 17, 30])
def test_a_row_of_sums_is_refused_by_name(place):
    values = np.random.default_rng(0).uniform(1, 9, (30, 3))
    table = pd.DataFrame(np.insert(values, place, values.sum(axis=0), axis=0)).round(1)
    with pytest.raises(cw.InvalidInput, match=f"Row {place} holds the sums"):
        cw.importance(table, "2")


def test_a_doubling_sweep_has_no_row_of_sums():
    x = 2.0 ** np.arange(16)
    assert cw.importance(x, 3 * x, search=False).cod == pytest.approx(1)


def test_trees_find_thresholds():
    X = np.random.default_rng(0).random((500, 3))
    found = cw.importance(X, 3.0 * (X[:, 0] > 0.5) * (X[:, 1] > 0.5) + (X[:, 2] > 0.5), seed=0)
    assert found.model.startswith("boosted trees") and found.cop > 0.96
    exact = np.array([18, 18, 4]) / 31
    np.testing.assert_allclose(found.table["total"], exact, atol=0.04)
    for name, total in zip(found.names, exact, strict=True):
        assert_covers(found, name, "total", total)


def test_a_yes_or_no_response():
    rng = np.random.default_rng(0)
    X, fresh = rng.normal(size=(200, 3)), rng.normal(size=(500, 3))
    found = cw.importance(X, pd.Series(np.where(X[:, 0] > X[:, 1], "Yes", "no")), seed=0)
    assert found.model.startswith("logistic") and found.keep == ["x0", "x1"]
    predicted = found.predict(3 * fresh)
    assert predicted.min() >= 0 and predicted.max() <= 1
    assert np.mean((predicted > 0.5) == (fresh[:, 0] > fresh[:, 1])) > 0.97


def test_the_choice_of_a_model_does_not_flatter_it():
    """Twenty candidates have the same true error, 1. The least observed error is far below it."""
    rng, least, corrected = np.random.default_rng(0), [], []
    for _ in range(40):
        squares = np.vstack([np.full(100, 9.0), rng.normal(size=(20, 100)) ** 2])
        least.append(squares.mean(axis=1).min())
        corrected.append(choose(squares, np.ones(21), 0.0, serial=False)[1])
    assert np.mean(least) < 0.8
    assert np.mean(corrected) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_exact_shapley_values_average_over_all_orders(count):
    payoffs = np.random.default_rng(0).random((2**count, 1))

    def along(order):
        return payoffs[np.cumsum([0, *(2**k for k in order)])]

    total = np.zeros((count, 1))
    for order in itertools.permutations(range(count)):
        total[list(order)] += np.diff(along(order), axis=0)
    np.testing.assert_allclose(_exact_shapley(count, along), total / math.factorial(count))


@pytest.mark.parametrize("form", ["independent", "correlated", "declared"])
def test_a_series_gets_indices_for_each_step_and_for_the_whole(form):
    """The level is t a + t^2 b, so the first step is constant."""
    rho, times = 0.6 * (form != "independent"), np.linspace(0, 2, 21)
    covariance = [[1, rho], [rho, 1]]
    a, b = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 600).T
    steps = {f"level[{k}]": t * a + t**2 * b for k, t in enumerate(times)}
    inputs = cw.Gaussian([0, 0], covariance) if form == "declared" else None
    found = cw.importance(pd.DataFrame({"x0": a, "x1": b, **steps}), "level", inputs=inputs, seed=0)
    assert found.responses == tuple(steps)[1:]
    parts, variances = times**2 * (1 - rho**2), times**2 + times**4 + 2 * rho * times**3
    totals = found.table["total"].xs("x0", level="input")
    np.testing.assert_allclose(totals, parts[1:] / variances[1:], atol=0.05)
    whole = found.series.loc["x0"]
    assert whole["total_low"] < parts.sum() / variances.sum() < whole["total_high"]
    assert found["level[4]"].predict([1, 1]) == pytest.approx(0.4 + 0.16)
    assert "over 20 steps" in str(found) and "Constant steps passed over: 1" in str(found)
    assert list(found.to_dict()["series"]) == ["level"]
    assert found.plot("series").axes


def test_a_series_beside_another_response_and_a_test_set():
    X = np.random.default_rng(0).random((120, 2))
    y = pd.DataFrame({"cost": X[:, 1], **{f"u[{k}]": k * X[:, 0] for k in range(9)}})
    found = cw.importance(X[:80], y[:80], test=(X[80:], y[80:]), seed=0)
    assert (found["u"].keep, found["cost"].keep) == (["x0"], ["x1"])
    assert found.cop.min() == pytest.approx(1)
    with pytest.raises(cw.InvalidInput, match=r"u\[0\] is constant"):
        found["u[0]"]
    with pytest.raises(cw.InvalidInput, match=r"u\[0\] is constant"):
        cw.importance(X, 0 * y.drop(columns="cost"))
