"""What must not change when the same question is put another way."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

import chordwalk as cw
from chordwalk.formats.output import write_draws

SEEDED = settings(derandomize=True, deadline=None, max_examples=30, database=None)
SEEDS = st.integers(0, 2**32)


@SEEDED
@given(SEEDS, st.integers(2, 5), st.integers(1, 4), st.sampled_from([0, 0.5]))
def test_units_and_order_change_no_verdict(seed, chains, count, gap):
    rng = np.random.default_rng(seed)
    draws = signal.lfilter([1], [1, -0.5], rng.normal(size=(chains, 400, count)), axis=1)
    draws[0, :, 0] += gap
    scale, order = 10.0 ** rng.integers(-60, 60, count), rng.permutation(count)
    changed = ((draws + rng.uniform(-1e3, 1e3, count)) * scale)[rng.permutation(chains)]
    first, second = cw.diagnose(draws), cw.diagnose(changed[..., order])
    assert first.converged == second.converged
    assert float(second.mpsrf) == pytest.approx(float(first.mpsrf))
    before, after = first.table.iloc[order], second.table
    # The two draws beside the median lie equally far from it, so rounding decides their ranks.
    np.testing.assert_allclose(after["rhat"], before["rhat"], rtol=1e-4)
    for column in ("ess_bulk", "ess_tail", "rc"):
        np.testing.assert_allclose(after[column], before[column], rtol=1e-7)
    np.testing.assert_allclose(after["mcse"], before["mcse"] * scale[order], rtol=1e-7)


@SEEDED
@given(SEEDS, st.lists(st.integers(1, 700), min_size=1, max_size=5), st.sampled_from([None, 1, 7]))
def test_merged_accumulators_have_the_moments_of_one_pass(seed, lengths, batch_size):
    rng = np.random.default_rng(seed)
    chains = [rng.normal(1e6, 1, (length + 1, 2)) for length in lengths]
    merged, *others = (cw.BatchMeans(2, batch_size=batch_size).add(chain) for chain in chains)
    for other in others:
        merged.merge(other)
    counts, means, variances = merged.chain_moments()
    assert counts.tolist() == list(map(len, chains))
    np.testing.assert_allclose(means, [chain.mean(axis=0) for chain in chains], rtol=1e-13)
    np.testing.assert_allclose(variances, [chain.var(axis=0, ddof=1) for chain in chains], 1e-7)
    if batch_size == 1:
        np.testing.assert_allclose(merged.sd, np.vstack(chains).std(axis=0, ddof=1), 1e-7)


def mixed_inputs(seed, tightness):
    rng = np.random.default_rng(seed)
    width, weight = 10.0 ** int(rng.integers(-4, 5)), rng.uniform(0.5, 2)
    inputs = {
        "x": (0, width),
        "y": stats.expon() if seed % 2 else (0, 1),
        "gear": [1, 2, 3],
        "road": {"dry": 3, "wet": 1},
    }
    constraint = f"{1 / width!r} * x + {weight!r} * y <= {tightness}"
    space = cw.Inputs(inputs, [constraint], forbidden=[{"gear": 3, "road": "wet"}])
    return space, lambda rows: rows["x"] / width + weight * rows["y"] <= tightness * (1 + 1e-9)


@SEEDED
@given(SEEDS, st.sampled_from([1, 0.1, 1e-3]))
def test_draws_of_inputs_are_feasible(seed, tightness):
    space, holds = mixed_inputs(seed, tightness)
    rows = cw.sample(space, draws=20, chains=3, seed=seed).to_frame()
    assert holds(rows).all()
    assert (rows[["x", "y"]] >= 0).all(axis=None)
    assert not ((rows["gear"] == 3) & (rows["road"] == "wet")).any()


@settings(SEEDED, max_examples=12)
@given(SEEDS, st.sampled_from([1, 0.05]), st.integers(1, 29), st.sampled_from(["csv", "parquet"]))
def test_what_is_written_reads_back_and_goes_on(tmp_path_factory, seed, tightness, cut, kind):
    folder, (space, _) = tmp_path_factory.mktemp("run"), mixed_inputs(seed, tightness)
    whole = cw.sample(space, draws=30, chains=3, seed=seed)
    cw.sample(space, draws=cut, chains=3, seed=seed).save(folder / "run")
    np.testing.assert_array_equal(cw.load(folder / "run").extend(30 - cut).draws, whole.draws)
    write_draws(whole, folder / f"draws.{kind}")
    back = cw.diagnose(cw.read_draws(folder / f"draws.{kind}")).table
    np.testing.assert_allclose(back["mean"], whole.diagnose().table["mean"][back.index])
