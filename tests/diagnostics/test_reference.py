"""Agreement with other tools, to 1e-8."""

import json

import numpy as np
import pandas as pd
import pytest

import chordwalk as cw
from harness import OUTSIDE, needs_outside


def assert_close(found, expected):
    expected = list(expected.values()) if isinstance(expected, dict) else expected
    np.testing.assert_allclose(found, np.array(expected, dtype=float), rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize(
    "discard, coda, formulas",
    [(0, "autoburnin_false", "all_draws"), (0.5, "autoburnin_true", "second_half")],
)
def test_scale_reduction(reference, discard, coda, formulas):
    frame, expected = reference
    coda, formulas = expected["coda"]["gelman_diag"][coda], expected["formulas"][formulas]
    found = cw.gelman_rubin(frame, discard=discard)
    assert found.draws_used == coda["draws_used"]
    assert_close(found.psrf, coda["point"])
    assert_close(found.upper, coda["upper"])
    assert_close(found.ratio, formulas["R_hat"])
    assert_close(found.dof, formulas["d"])
    assert_close(found.original, formulas["psrf_1992"])
    assert_close(found.corrected, formulas["R_c"])
    assert_close(cw.mpsrf(frame, discard=discard), formulas["MPSRF"])


def test_table(reference):
    frame, expected = reference
    verdict = cw.diagnose(frame)
    for column in ("rhat", "ess_bulk", "ess_tail"):
        assert_close(verdict.table[column], expected["arviz"][column])
    assert_close(verdict.table["rc"], expected["formulas"]["all_draws"]["R_c"])
    assert_close(verdict.mpsrf, expected["formulas"]["all_draws"]["MPSRF"])
    assert_close(verdict.table["mean"], frame.iloc[:, 2:].mean())
    assert_close(verdict.table["sd"], frame.iloc[:, 2:].std())


def test_single_chains(reference):
    frame, expected = reference
    each = zip(
        frame.groupby("chain"),
        expected["formulas"]["batch_means_per_chain"],
        expected["mcmcse"]["multiESS_bm_r1_sqroot_per_chain"],
        strict=True,
    )
    for (_, chain), batches, multivariate in each:
        found = cw.batch_means(chain, batch_size=batches["b"])
        assert found.batches == batches["a"]
        assert_close(found.mean, batches["mean"])
        assert_close(found.mcse, batches["mcse"])
        assert_close(found.half_width, batches["half_width_95"])
        assert_close(cw.diagnose(chain).multivariate_ess, multivariate["value"])


def test_pooled_batch_means(reference):
    frame, expected = reference
    found = cw.batch_means(frame, batch_size=100)
    # coda divides by all the draws, even those that fill no batch.
    used = found.batches * 100 / len(frame)
    assert_close(found.mcse * np.sqrt(used), expected["coda"]["batchSE"]["pooled_100"])


def cmdstan_chains(folder, names):
    # The last digit matters: it decides whether the two draws next to the median tie when folded.
    return [
        pd.read_csv(path, comment="#", converters=dict.fromkeys(names, float))[names]
        for path in sorted(folder.glob("*.csv"))
    ]


def coda_chains(folder, names):
    return [
        np.loadtxt(path)[:, 1].reshape(len(names), -1).T for path in sorted(folder.glob("*.out"))
    ]


@needs_outside
@pytest.mark.parametrize(
    "name, read", [("cmdstan_logistic", cmdstan_chains), ("coda_line", coda_chains)]
)
def test_other_samplers_output(name, read):
    folder = OUTSIDE / "chains" / name
    expected = pd.DataFrame(json.loads((folder / "expected.json").read_text())["variables"])
    draws = np.array(read(folder, list(expected["variable"])))
    table = cw.diagnose(draws).table
    for column in ("mean", "sd", "rhat", "ess_bulk", "ess_tail"):
        assert_close(table[column], expected[column])
    assert_close(cw.gelman_rubin(draws, discard=0).psrf, expected["coda_psrf"])
