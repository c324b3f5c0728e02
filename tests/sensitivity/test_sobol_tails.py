"""Variance that lies in tails and rare states, which a plain design does not reach."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import chordwalk as cw
from bench.truth.families.scenario_spaces import indexed, logical, member
from bench.truth.outcomes import Outcome
from chordwalk.sensitivity.population import Population
from chordwalk.sensitivity.sobol_indices.gamma_limit import gamma_upper_limit
from chordwalk.sensitivity.sobol_indices.proposal import Cells, Proposal, fit_proposal

NORMALS = {"a": stats.norm(), "b": stats.norm()}
VALVE = {"valve": {"open": 1 - 1e-6, "stuck": 1e-6}, "b": stats.norm()}


def exponential(rows):
    return np.exp(2 * rows["a"]) + stats.lognorm(2).std() * rows["b"]


def stuck(rows):
    return 1000 * (rows["valve"] == "stuck") + rows["b"]


def three_sigma(rows):
    return (rows["a"] > 3) / np.sqrt(stats.norm.sf(3) * stats.norm.cdf(3)) + rows["b"]


def interior_band(rows):
    return rows["a"].between(0.25, 0.2525) / np.sqrt(0.001) + rows["b"] * np.sqrt(12)


HALVES = {
    "exponential": (exponential, NORMALS),
    "state": (stuck, VALVE),
    "tail": (three_sigma, NORMALS),
    "band": (interior_band, {"a": (0, 2.5), "b": (0, 1)}),
}


def assert_right(table, widest, **exact):
    """To twice the half-width, and with no half-width above `widest`."""
    for kind, values in exact.items():
        width = table[f"{kind}_high"] - table[f"{kind}_low"]
        assert (np.abs(table[kind] - values) <= width + 1e-3).all(), table
        assert width.max() <= 2 * widest, table


@pytest.mark.parametrize("name", HALVES)
def test_by_default_half_the_variance_is_found(name):
    found = cw.sobol(*HALVES[name], seed=1)
    assert_right(found.table, 0.03, first=[0.5, 0.5], total=[0.5, 0.5])


@pytest.mark.parametrize("runs", [200, 20_000])
@pytest.mark.parametrize("name", ["exponential", "state", "tail"])
def test_a_saved_design_covers(name, runs, tmp_path):
    model, inputs = HALVES[name]
    cw.SobolDesign(inputs, runs=runs, seed=1).write(tmp_path / "design.csv")
    design = cw.SobolDesign.read(tmp_path / "design.csv")
    table = design.analyze(model(design.to_frame()).rename("y")).table
    assert ((table["total_low"] < 0.505) & (table["total_high"] > 0.495)).all(), table
    assert_right(table, 0.1 if runs > 200 or name == "state" else 0.5, total=[0.5, 0.5])


@pytest.mark.parametrize("logarithms", [False, True])
def test_a_product_of_long_tails(logarithms):
    sigmas = np.array([2, 1.5, 1])
    laws = {
        n: (stats.norm(0, s) if logarithms else stats.lognorm(s))
        for n, s in zip("abc", sigmas, strict=True)
    }
    found = cw.sobol(
        lambda f: np.exp(f.sum(axis=1)) if logarithms else f.prod(axis=1),
        laws,
        second_order=True,
        seed=0,
    )
    parts, whole = np.expm1(sigmas**2), np.expm1(sigmas @ sigmas)
    assert_right(
        found.table, 0.03, first=parts / whole, total=parts * (whole + 1) / (parts + 1) / whole
    )
    assert_right(found.second_order, 0.04, second=parts[[0, 0, 1]] * parts[[1, 2, 2]] / whole)


def test_a_rare_state_beside_dependent_inputs():
    inputs = cw.Inputs({"valve": VALVE["valve"], "b": (0, 1), "c": (0, 1)}, ["b + c <= 1"])
    found = cw.sobol(lambda f: stuck(f.assign(b=f["b"] * 18**0.5)), inputs, runs=20_000, seed=0)
    assert_right(found.table, 0.1, first=[0.5, 0.5, 0.125], total=[0.5, 0.375, 0])


def tied_valve(tie):
    """Inputs whose tie changes the valve's chance by a factor of 1 or 100, to 1e-6."""
    laws = {"valve": VALVE["valve"], "b": stats.norm(), "c": (0, 1)}
    if tie == "table":
        return cw.Inputs(laws | {"c": ["x", "y"]}, tables={"c | valve": [[0.5, 0.5], [0.9, 0.1]]})
    laws["valve"] = {"open": 1, "stuck": 1e-8, "broken": 0}
    return cw.Inputs(laws, "valve == 'stuck' or c < 0.01")


@pytest.mark.parametrize("tie", ["table", "constraint"])
def test_a_rare_state_of_tied_inputs_is_weighed(tie):
    found = cw.sobol(stuck, tied_valve(tie), runs=30_000, method="pick-freeze", seed=0)
    assert_right(found.table.loc[["valve", "b"]], 0.06, first=[0.5, 0.5])


def test_few_runs_of_tied_inputs_allow_for_a_rare_state_only_if_it_matters():
    design = cw.SobolDesign(tied_valve("table"), runs=200, seed=0)
    rows = design.to_frame()
    rows = rows.assign(harmed=stuck(rows), unharmed=rows["b"])
    found = design.analyze(rows)
    assert found["harmed"].table.loc["valve", "total_high"] > 0.5
    assert found["unharmed"].table.loc["valve", "total_high"] < 0.01
    rows = rows.query("valve == 'open'")
    assert "has valve = stuck" in str(design.analyze(rows, "unharmed", missing="drop"))
    table = cw.importance(rows.drop(columns="harmed"), "unharmed", inputs=tied_valve("table"))
    assert "No row has valve = stuck" in str(table)


def test_pick_freeze_visits_a_rare_state():
    found = cw.sobol(stuck, VALVE, runs=20_000, method="pick-freeze", seed=0)
    assert_right(found.table, 0.05, total=[0.5, 0.5])


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.floats(-9, 0), min_size=2, max_size=12), st.integers(64, 500))
def test_a_design_visits_every_state(exponents, runs):
    states = {f"s{k}": 10**each for k, each in enumerate(exponents)}
    frame = cw.SobolDesign({"x": (0, 1), "state": states}, runs=runs, seed=runs).to_frame()
    assert set(frame["state"]) == set(states)


def test_a_state_without_a_result_leaves_the_indices_unknown():
    design = cw.SobolDesign(VALVE, runs=100, seed=0)
    results = design.to_frame().query("valve == 'open'").eval("y = b")
    found = design.analyze(results, missing="drop")
    assert found.table.loc["valve", "total_high"] == 1
    assert "No run of y has valve = stuck" in str(found)


def test_failures_are_excused_only_in_far_tails():
    inputs = {"a": stats.norm(10, 2), "b": stats.norm()}
    found = cw.sobol(lambda f: f["a"].where(f["a"] > 0) + f["b"], inputs, seed=0)
    assert found.failed > 0
    assert_right(found.table, 0.01, total=[0.8, 0.2])
    with pytest.raises(cw.CallbackError):
        cw.sobol(lambda f: f["a"].where(f["a"] > 6), inputs, seed=0)
    with pytest.raises(cw.CallbackError, match="valve = stuck"):
        cw.sobol(lambda f: f["b"].where(f["valve"] == "open"), VALVE, seed=0)


def test_weights_restore_the_inputs_distribution():
    laws = {
        "count": stats.poisson(2),
        "size": stats.lognorm(1),
        "flag": {"no": 0.999, "yes": 0.001},
    }
    cells, rng = Cells(Population(laws)), np.random.default_rng(0)
    proposal = Proposal.exploring(cells)
    for _ in range(2):
        cube = proposal.transform(rng.random(50_000), rng.random((3, 50_000)))
        values, weights = cells.quantiles(cube), 1 / proposal.density(cube)
        terms = values * weights
        errors = (terms.mean(axis=1) - [2, np.exp(0.5), 0.001]) / stats.sem(terms, axis=1)
        assert np.abs(errors).max() < 4
        assert values[2].mean() > 0.05
        assert (cells.locate(cells.cube_of(values)) == cells.locate(cube)).mean() > 0.999
        proposal = fit_proposal(cells, cube, weights, values.prod(axis=0), rng)


def test_the_gamma_limit_of_equal_terms_is_the_exact_poisson_limit():
    counts = np.array([0.0, 1, 20])
    limits = gamma_upper_limit(counts, np.sqrt(counts), np.ones(3))
    np.testing.assert_allclose(stats.poisson.cdf(counts, limits), 0.025)


def test_a_salib_group_may_have_the_name_of_a_member():
    problem = {"num_vars": 3, "names": list("pqr"), "bounds": [[0, 1]] * 3, "groups": list("ppq")}
    table = cw.sobol(lambda X: X.sum(axis=1), problem, runs=50, seed=0).table
    assert table["first"].to_dict() == pytest.approx({"p": 2 / 3, "q": 1 / 3})


@pytest.mark.parametrize("name, note", [("exponential", "Tails beyond"), ("state", "No row has")])
def test_a_table_allows_for_what_its_rows_lack(name, note):
    model, inputs = HALVES[name]
    rows = cw.Inputs(inputs).from_cube(np.random.default_rng(0).random((400, 2)))
    found = cw.importance(rows, model(rows), inputs=inputs, seed=0)
    assert ((found.table["total_low"] < 0.505) & (found.table["total_high"] > 0.495)).all()
    assert note in str(found)


def test_an_exact_surrogate_allows_for_the_end_of_its_quadrature():
    law = stats.lognorm(2)
    table = cw.sobol(
        lambda f: f["a"] / law.std() + f["b"], NORMALS | {"a": law}, runs=50, seed=0
    ).table
    assert table.loc["a", "total_low"] < 0.5 < table.loc["a", "total_high"] < 0.505


def test_terms_that_constraints_alias_do_not_break_the_fit():
    # Here a nearly aliased term comes just before one that is exactly so.
    assert member(logical, indexed, 3, 70002).outcome is Outcome.RIGHT
