import numpy as np
import pytest

import chordwalk as cw
from toy import Toy, toy_kind  # noqa: F401


@pytest.mark.parametrize("keep_draws", [True, False])
def test_stopping_on_the_mean_of_a_function(keep_draws):
    run = cw.sample(
        Toy(), mean_of=lambda x: x["x0"] > 2, half_width=0.002, keep_draws=keep_draws, seed=1
    )
    means = run.means()
    assert run.stop_reason == "converged"
    assert means.loc["g", "half_width"] < 0.002 < means.loc["x0", "half_width"]
    assert means.loc["g", "mean"] == pytest.approx(0.02275, abs=0.004)
    assert run.draws.shape[2] == 2


@pytest.mark.parametrize(
    "function, names",
    [
        (lambda x: np.c_[x["x0"], x["x1"] == "yes"], ("g[0]", "g[1]")),
        (lambda x: {"cost": x["x0"], "wet": x["x1"] == "yes"}, ("cost", "wet")),
        (lambda x: x.assign(x1=x["x1"] == "yes"), ("g[0]", "g[1]")),
    ],
)
def test_outputs_are_named_and_see_states(function, names):
    run = cw.sample(Toy(rare=0.5), mean_of=function, draws=20, seed=1)
    assert run.output_names == names
    assert np.array_equal(run.outputs, run.draws)


def test_a_function_cannot_change_the_draws():
    def meddle(frame):
        frame.iloc[:, 0] = 0.0
        return frame["x1"]

    run = cw.sample(Toy(), mean_of=meddle, draws=20, seed=1)
    assert np.array_equal(run.draws, cw.sample(Toy(), draws=20, seed=1).draws)


def test_nan_names_its_point_and_keeps_the_run():
    with pytest.raises(cw.CallbackError, match="returned nan at x0 = 3") as caught:
        cw.sample(Toy(), mean_of=lambda x: x["x0"].where(x["x0"] < 3), draws=10_000, seed=1)
    assert caught.value.point["x0"] > 3
    assert caught.value.run.length > 0


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: x[:, 0], "given a DataFrame"),
        (lambda x: x["x0"].sum(), "one row of values"),
        (lambda x: ["a"] * len(x), "real numbers"),
    ],
)
def test_unusable_functions_are_explained(function, message):
    with pytest.raises(cw.CallbackError, match=message):
        cw.sample(Toy(), mean_of=function)


def test_rows_that_were_sorted_return_to_their_draws():
    run = cw.sample({"x": (0, 1)}, mean_of=lambda rows: rows.sort_values("x")["x"], draws=50)
    assert (run.outputs == run.draws).all()
