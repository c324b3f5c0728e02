import json
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import chordwalk as cw
from chordwalk.diagnostics.drawset import DrawSet

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def row(draws):
    return cw.diagnose(draws).table.iloc[0]


@pytest.mark.parametrize("scale, offset", [(1, 0), (1e-20, 0), (1, 1e8)])
def test_scale_and_offset(slow, scale, offset):
    found, plain = row(slow * scale + offset), row(slow)
    assert found.rhat == pytest.approx(1.084146)
    assert (found.ess_bulk, found.ess_tail, found.mcse / scale, found.sd / scale) == pytest.approx(
        (plain.ess_bulk, plain.ess_tail, plain.mcse, plain.sd)
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_beyond_the_range_of_squares(slow, scale):
    verdict = cw.diagnose(slow * scale)
    assert verdict.table.rhat.iloc[0] == pytest.approx(1.084146)
    assert verdict.table.sd.isna().all() and "Rescale" in str(verdict)


def test_constant_and_stuck():
    constant = cw.diagnose(np.ones((4, 100)))
    assert list(constant.table.status) == ["constant"] and not constant.converged
    stuck = cw.diagnose(np.repeat([[0], [0], [1], [1]], 100, axis=1))
    assert list(stuck.table.status) == ["stuck"] and not stuck.converged
    assert stuck.further_draws is None


def test_a_constant_is_no_failure(ar1):
    draws = ar1(0, (4, 500, 3))
    draws[..., 1] = (draws[..., 0] / 9 + 1) - draws[..., 0] / 9  # 1, but for rounding.
    verdict = cw.diagnose(draws)
    assert verdict.converged and verdict.further_draws == 0 and verdict.reasons == []
    assert list(verdict.table.status) == ["ok", "constant", "ok"]
    assert "Constant, and left out: x1." in verdict.notes


def test_one_stuck_chain(slow):
    slow[3] = 0
    verdict = cw.diagnose(slow)
    assert verdict.table.rhat.iloc[0] == pytest.approx(1.544585)
    assert verdict.reasons[0] == "x0 is stuck: it never moves in chain 4 (index 3)."


def test_one_stuck_chain_among_many(ar1):
    draws = ar1(0.7, (200, 200))
    draws[17] = 0.67  # Where neither the ranks nor the folded ranks stand out.
    assert "chain 18 " in cw.diagnose(draws).reasons[0]


def test_a_chain_may_miss_a_rare_event():
    draws = np.random.default_rng(0).random((8, 1000)) < 0.001
    assert not draws.any(axis=1).all() and cw.diagnose(draws).converged


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_missing_value(slow, value):
    draws = np.dstack([slow, slow])
    draws[2, 7, 0] = value
    verdict = cw.diagnose(draws)
    assert verdict.table.iloc[0].drop("status").isna().all() and not verdict.converged
    assert "x0 has missing" in verdict.reasons[0] and "chain 3" in verdict.reasons[0]
    assert verdict.table.rhat["x1"] == pytest.approx(1.084146)


def test_booleans(slow):
    found = row(slow > 0)
    assert (found.rhat, found.ess_bulk) == pytest.approx((1.05433, 124.483), rel=1e-5)


def test_one_chain(slow):
    assert row(slow[0]).rhat == row(slow[:1]).rhat == pytest.approx(1.18439, rel=1e-5)
    assert "halves" in cw.diagnose(slow[0]).reasons[0]


def test_antithetic():
    found = row(np.tile([1, -1], (4, 250)))
    assert 0 < found.ess_bulk < np.inf and 0 < found.ess_tail < np.inf


@pytest.mark.parametrize("phi", [0, 0.6])
def test_many_variables_raise_no_alarm(ar1, phi):
    assert cw.diagnose(ar1(phi, (8, 500, 1000))).converged


def test_the_variable_and_chain_at_fault_are_named(ar1):
    draws = ar1(0, (8, 500, 600))
    draws[5, :, 123] += 0.5
    draws[2, :, 456] *= 2
    verdict = cw.diagnose(draws)
    spread, location = verdict.reasons
    assert "on x123:" in location and "(index 5)" in location
    assert "spread of x456:" in spread and "(index 2)" in spread
    assert verdict.worst[:2] == ["x456", "x123"]


@pytest.mark.parametrize("ess", [None, 2000])
def test_further_draws_are_about_enough(ar1, ess):
    draws = ar1(0.9, (4, 30_000, 3))
    further = cw.diagnose(draws[:, :600], ess=ess).further_draws
    assert cw.diagnose(draws[:, : 600 + further], ess=ess).converged
    assert further < 4 * 19 * (ess or 200) / 4


def test_what_a_run_adds(ar1):
    noise = ar1(0, (4, 400, 2))
    draws = np.dstack([noise[..., 0], noise[..., 1] > 0, np.full((4, 400), 3)])

    def judge(fixed, doubts=()):
        states = {"rain": ("none", "light", "flood")}
        run = SimpleNamespace(draws=draws, names=["a", "rain", "c"], categories=states)
        run.fixed, run.doubts = fixed, doubts
        return cw.diagnose(run)

    verdict = judge([False, False, True])
    assert verdict.converged
    assert verdict.table.status.to_dict() == {
        "a": "ok",
        "rain=none": "ok",
        "rain=light": "ok",
        "rain=flood": "never seen",
        "c": "constant",
    }
    assert verdict.table["mean"]["rain=light"] == pytest.approx(draws[..., 1].mean())
    unfixed = judge([False] * 3)
    assert unfixed.table.status["c"] == "no variation seen" and not unfixed.converged
    assert judge([False, False, True], ["Split."]).reasons == ["Split."]


def test_a_space_of_one_point():
    assert cw.diagnose(DrawSet(np.ones((8, 1, 2)), ("a", "b"), fixed=np.ones(2, bool))).converged


def test_frames(ar1):
    draws = ar1(0.5, (3, 300, 2))
    index = pd.MultiIndex.from_product([list("pqr"), range(300)], names=["chain", "draw"])
    frame = pd.DataFrame(draws.reshape(-1, 2), index, ["x0", "x1"])
    frame["side"] = np.where(frame.x0 > 0, "right", "left")
    shuffled = frame.reset_index().sample(frac=1, random_state=0).sort_values("chain")
    for form in (frame, shuffled.rename(columns={"chain": ".Chain"}), shuffled.convert_dtypes()):
        before = form.copy()
        table = cw.diagnose(form).table
        pd.testing.assert_frame_equal(table[:2], cw.diagnose(draws).table)
        assert table["mean"]["side=right"] == pytest.approx(np.mean(draws[..., 0] > 0))
        pd.testing.assert_frame_equal(form, before)
    frame.loc["q", "x1"] = 0
    assert "chain q" in cw.diagnose(frame).reasons[0]


def test_labelled_arrays(ar1):
    draws = ar1(0, (2, 300, 3))
    data = xr.Dataset(
        {"mu": (("draw", "chain"), draws[..., 0].T), "b": (("chain", "draw", "g"), draws[..., 1:])},
        {"g": ["u", "v"]},
    )
    expected = cw.diagnose(draws).table.rhat.to_numpy()
    for form in (data, SimpleNamespace(posterior=data)):
        assert cw.diagnose(form).table.rhat.to_dict() == dict(
            zip(["mu", "b[u]", "b[v]"], expected, strict=True)
        )
    assert row(data["mu"]).rhat == expected[0]
    assert list(cw.diagnose({"b": draws}).table.index) == ["b[0]", "b[1]", "b[2]"]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    arrays(
        float,
        array_shapes(min_dims=3, max_dims=3, max_side=9),
        elements=st.floats() | st.sampled_from([0.0, 1.0]) | st.floats(-3, 3),
    )
)
def test_any_small_array_gets_a_verdict(draws):
    before = draws.tobytes()
    verdict = cw.diagnose(draws)
    assert not verdict.converged and verdict.reasons and str(verdict).startswith("Not converged")
    assert json.loads(json.dumps(verdict.to_dict(), allow_nan=False))["converged"] is False
    assert draws.tobytes() == before


def test_a_verdict_can_be_pickled(slow):
    verdict = cw.diagnose(slow)
    assert pickle.loads(pickle.dumps(verdict)).to_dict() == verdict.to_dict()


@pytest.mark.parametrize(
    "draws, words",
    [
        ([], "no draws"),
        (None, "shape"),
        ({}, "no variables"),
        (pd.DataFrame(), "no draws"),
        (np.zeros((2, 0, 3)), "no draws"),
        (np.zeros((2, 2, 2, 2)), "shape"),
        ([[1, 2, 3], [1, 2]], "equally long"),
        ([["a", "b"]], "real numbers"),
        ("chains.csv", "read_draws"),
        ({"a": np.zeros((2, 5)), "b": np.zeros((2, 6))}, "b has"),
        (pd.DataFrame({"chain": [1, 1, 2], "x": [1, 2, 3]}), "equally long"),
        (pd.DataFrame({"chain": [1, None], "x": [1, 2]}), "Row 1"),
        (pd.DataFrame({"draw": [1, 2, 1, 2], "x": [1, 2, 3, 4]}), "twice"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "named x"),
        (pd.DataFrame({"x": [f"0,{digit}" for digit in range(99)]}), "Make it numbers"),
        (SimpleNamespace(draws=np.zeros((2, 5, 2)), names=["a"]), "each of 2"),
    ],
)
def test_bad_input(draws, words):
    with pytest.raises(cw.ChordwalkError, match=words):
        cw.diagnose(draws)


def test_divergent_transitions_veto(ar1):
    def group(**arrays):
        return xr.Dataset({name: (("chain", "draw"), array) for name, array in arrays.items()})

    draws = ar1(0, (4, 500))
    data = SimpleNamespace(posterior=group(mu=draws), sample_stats=group(diverging=draws > 9))
    assert cw.diagnose(data).converged
    data.sample_stats = group(diverging=draws == draws.max())
    assert "divergent transitions (1)" in cw.diagnose(data).reasons[0]


def test_a_table_mistaken_for_chains(ar1):
    verdict = cw.diagnose(ar1(0, (1000, 6)))
    assert not verdict.converged and "(chains, draws, variables)" in verdict.reasons[0]
    assert "more chains than draws" in str(cw.diagnose(ar1(0, (1000, 12))))


def test_chains_with_one_seed_prove_nothing():
    draws = np.random.default_rng(0).normal(size=(4, 500, 2))
    draws[3] = draws[1]
    verdict = cw.diagnose(draws)
    assert not verdict.converged
    assert "Chains 2 (index 1) and 4 (index 3)" in verdict.reasons[0]


def test_a_frame_for_each_chain_is_matched_by_name():
    draws = np.random.default_rng(0).normal([0, 9], size=(3, 500, 2))
    frames = [pd.DataFrame(chain, columns=["a", "b"]) for chain in draws]
    frames[1] = frames[1][["b", "a"]]
    verdict = cw.diagnose(frames)
    assert verdict.converged
    assert verdict.table["mean"].round().to_dict() == {"a": 0, "b": 9}
    with pytest.raises(cw.InvalidInput, match="differ in the columns b"):
        cw.diagnose([frames[0], frames[1][["a"]]])


def test_a_frame_from_stan():
    values = np.random.default_rng(0).normal(size=(1000, 2))
    chain = np.repeat([1, 2], 500)
    frame = pd.DataFrame(values, columns=["lp__", "mu"])
    frame = frame.assign(chain__=chain, stepsize__=chain / 10, divergent__=0)
    assert cw.diagnose(frame).converged
    frame.loc[5, "divergent__"] = 1
    assert "divergent" in cw.diagnose(frame).reasons[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_small_shift_in_each_of_very_many_variables_is_found(seed):
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(4, 150, 800))
    units, shift = 10 ** rng.uniform(-6, 6, 800), rng.choice([-0.12, 0.12], 800)
    healthy = cw.diagnose(draws * units)
    assert healthy.converged and healthy.mpsrf.status == "too few draws"
    draws[2] += shift
    verdict = cw.diagnose(draws * units)
    assert (verdict.table["status"] == "ok").all() and not verdict.converged
    assert "a combination of many variables" in verdict.reasons[0]
