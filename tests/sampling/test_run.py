import json

import numpy as np
import pytest

import chordwalk as cw
from toy import Toy, toy_kind  # noqa: F401


def test_the_frame_has_states_by_name_and_its_own_memory():
    run = cw.sample(Toy(rare=0.3), draws=50, chains=3, seed=1)
    frame = run.to_frame()
    assert frame.index.names == ["chain", "draw"]
    assert frame.loc[(2, 7), "x0"] == run.draws[2, 7, 0]
    assert np.array_equal(frame["x1"] == "yes", run.draws[..., 1].ravel() == 1)
    plain = cw.sample(Toy(), draws=5)
    for made, source in (frame, run), (plain.to_frame(), plain):
        assert not np.shares_memory(made["x0"].to_numpy(), source.draws)


@pytest.mark.parametrize("n", [1, 7, 8, 999, 1000])
def test_take_gives_distinct_rows_of_the_run(n):
    run = cw.sample(Toy(phi=0.9), seed=1)
    rows = run.take(n)
    assert len(rows) == n
    assert rows.index.is_unique
    assert rows.equals(run.to_frame().loc[rows.index])


def test_taken_rows_are_near_independent_or_refused():
    run = cw.sample(Toy(phi=0.95), ess=2000, seed=1)
    values = run.take(2000)["x0"].unstack().to_numpy()
    assert abs(np.mean(values[:, 1:] * values[:, :-1])) < 0.2
    with pytest.raises(cw.InvalidInput, match=r"extend\(ess=10000\)"):
        run.take(10_000)


def test_arviz_gets_a_variable_a_name():
    arviz = pytest.importorskip("arviz")
    run = cw.sample(Toy(3, rare=0.3), draws=400, seed=1)
    data = run.to_arviz()
    assert np.array_equal(data.posterior["x1"], run.draws[..., 1])
    assert data.posterior["x2"].attrs["states"] == ["no", "yes", "never"]
    assert arviz.ess(data)["x0"] > 500


def test_marginals_and_means_carry_their_errors():
    run = cw.sample(Toy(rare=0.3), draws=4000, seed=1)
    states = run.marginals().loc["x1"]
    assert list(states.index) == ["no", "yes", "never"]
    assert states.loc["yes", "probability"] == pytest.approx(run.draws[..., 1].mean())
    assert abs(states.loc["yes", "probability"] - 0.3) < 4 * states.loc["yes", "mcse"] < 0.02
    assert 1 / 32_000 < states.loc["never", "half_width"] < 0.001
    means = run.means()
    assert list(means.index) == ["x0"]
    assert means.loc["x0", "mean"] == pytest.approx(run.draws[..., 0].mean())
    assert means.loc["x0", "mcse"] == pytest.approx(np.sqrt(3 / 32_000), rel=0.25)


def test_one_early_sighting_has_an_error_and_none_at_all_has_not():
    run = cw.sample(Toy(rare=0.5, flat=True), draws=500, seed=1)
    assert run.marginals()["mcse"].isna().all()
    run = cw.sample(Toy(rare=0.5, flat=True), draws=500, seed=1)
    run.draws[0, 0, 1] = 1
    assert (run.marginals()["mcse"] > 1 / 4000).all()


@pytest.mark.parametrize("draws", [1, 2, 5, 300])
@pytest.mark.parametrize("chains", [1, 8])
def test_any_run_prints(draws, chains):
    run = cw.sample(Toy(rare=0.3), draws=draws, chains=chains, seed=5)
    assert "seed 5" in str(run)
    assert "yes" in run._repr_html_()
    assert json.loads(json.dumps(run.to_dict(), allow_nan=False))["draws"] == draws


def test_a_run_plots():
    assert cw.sample(Toy(), draws=200, seed=1).plot().axes


@pytest.mark.parametrize("action", ["to_frame", "to_arviz", "diagnose", "plot"])
def test_draws_that_were_not_kept_are_explained(action):
    run = cw.sample(Toy(), draws=10, keep_draws=False)
    with pytest.raises(cw.InvalidInput, match="keep_draws=False"):
        getattr(run, action)()
