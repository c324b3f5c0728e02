"""The installed C++ library, under the sanitizers."""

import runpy
import sys

import numpy as np
import pytest
from scipy.optimize import linprog

import chordwalk as cw
from bench.support import embedded
from bench.truth.families import embedded as family
from bench.truth.outcomes import Outcome
from harness import assert_means, assert_moments
from manual import ROOT, programs, run_page
from stored.originals import PREPARATIONS, SETS, TRIANGLE

# One worker makes each build, and runs all that needs it.
on_address = pytest.mark.xdist_group("address")
pytestmark = pytest.mark.timeout(1200)
BELL = cw.Gaussian(np.full(4, 0.1), np.eye(4) / 50)
SLOPE = cw.Exponential([3, 0, -1, 0])


def simplex(size=4, **options):
    return cw.Polytope(A_eq=np.ones((1, size)), b_eq=[1], lower=0, **options)


def many_facets():
    normals = np.random.default_rng(0).normal(size=(600, 20))
    return cw.Polytope(normals, np.where(np.arange(600) % 4, 1, 40))


def replay(build, folder, draws, *seed, status=0):
    arguments = "walk", draws, "draws.csv", *seed
    done = build.run(build.program("replay"), *arguments, cwd=folder, status=status)
    return done.stderr if status else cw.read_draws(folder / "draws.csv")


@pytest.mark.xdist_group("thread")
def test_checks_pass_under_thread_sanitizer(threaded):
    assert "conditionals" in threaded.run(threaded.program("checks")).stdout


@on_address
def test_checks_pass_alike_on_narrow_and_wide_vectors(addressed):
    wide, narrow = (
        addressed.run(addressed.program("checks"), CHORDWALK_INSTRUCTION_SET=name).stdout
        for name in ("avx512", "baseline")
    )
    assert "conditionals" in wide
    assert wide == narrow


@on_address
def test_regions_and_densities(addressed):
    assert "failed" not in addressed.run(addressed.program("targets")).stdout


@on_address
def test_tuning_refusals_and_mean_of(addressed, tmp_path):
    addressed.run(addressed.program("tuning"), ROOT / "tests/cpp/released.checkpoint", cwd=tmp_path)


@on_address
def test_slice_of_the_truth_family(addressed):
    trials = [family.simulator(seed, addressed.program("embedding"), 12) for seed in range(4)]
    assert [trial.outcome for trial in trials].count(Outcome.RIGHT) >= 3, trials
    assert all(trial.outcome in (Outcome.RIGHT, Outcome.MISSED) for trial in trials), trials


@on_address
def test_a_mode_that_a_blended_pilot_hides_is_found(addressed):
    trial = family.mixture(90358, addressed.program("embedding"))
    assert trial.outcome is Outcome.RIGHT, trial


def with_row(space, row, lower, upper):
    return cw.Polytope.from_rows(
        np.vstack([space.matrix.toarray(), row]),
        np.append(space.row_lower, lower),
        np.append(space.row_upper, upper),
        lower=space.lower,
        upper=space.upper,
        names=space.names,
        row_names=[*space.row_names, "added"],
    )


def cut_polytope(seed):
    """A random polytope in awkward units, and a row whose values on it are from 0 to `top`."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(4, 12))
    A, A_eq, inside = rng.normal(size=(size, size)), rng.normal(size=(2, size)), rng.random(size)
    b, b_eq, cost = A @ inside + rng.random(size), A_eq @ inside, rng.normal(size=size)
    low, high = (s * linprog(s * cost, A, b, A_eq, b_eq, (0, 1)).fun for s in (1, -1))
    units = 10 ** rng.uniform(-6, 6, size)
    space = cw.Polytope(A / units, b, A_eq=A_eq / units, b_eq=b_eq, lower=0, upper=units)
    return space, cost / units, low, high


@on_address
@pytest.mark.parametrize("seed", range(3))
def test_the_dense_preparation_agrees_with_pythons(addressed, seed):
    space, row, low, high = cut_polytope(seed)
    program = addressed.program("embedding")
    tip = with_row(space, row, high - 1e-4 * (high - low), np.inf)
    ours = embedded.draws(program, tip, 400, seed)[0]
    for point in ours[:, -1]:
        tip.require_inside(point, "A draw")
    found, pythons = cw.batch_means(ours), cw.batch_means(cw.sample(tip, draws=2000, seed=1).draws)
    assert np.all(abs(found.mean - pythons.mean) < 4.5 * np.hypot(found.mcse, pythons.mcse))
    assert np.all(found.ess > 500)
    with pytest.raises(embedded.Refused, match=r"hidden equality.*Python"):
        embedded.draws(program, with_row(space, row, high, np.inf), 1, seed)
    with pytest.raises(embedded.Refused, match="is empty"):
        embedded.draws(program, with_row(space, row, high + 1e-4 * (high - low), np.inf), 1, seed)


@on_address
def test_kernels_export_no_weak_symbols(addressed):
    # The linker could serve such a symbol's AVX-512 copy to every processor. A Debug build is the
    # hard case, since it inlines nothing.
    objects = list(addressed.folder.glob("library/**/kernels/*.o"))
    assert objects
    listing = addressed.run("nm", "--defined-only", "--extern-only", "-P", "-A", *objects).stdout
    symbols = [line.split()[:3] for line in listing.splitlines()]
    assert any(kind == "T" for *_, kind in symbols)
    # DW.ref.* is data: a pointer to the runtime's handler of exceptions.
    weak = [row for row in symbols if row[2] in "WVu" and not row[1].startswith("DW.ref.")]
    assert weak == []


@on_address
def test_library_neither_prints_nor_exits(addressed):
    (archive,) = addressed.folder.glob("installed/**/libchordwalk.a")
    used = set(addressed.run("nm", "--undefined-only", "-C", archive).stdout.split())
    assert "sqrt" in used
    assert not used & {"std::cout", "std::cerr", "std::clog", "printf", "puts", "exit", "abort"}


@on_address
@pytest.mark.parametrize(
    ("space", "options"),
    [
        (simplex, {}),
        (simplex, {"method": "hit-and-run", "chains": 3}),
        (simplex, {"method": "billiard", "chains": 11}),
        (simplex, {"method": "coordinate", "scan": "random", "thin": 5, "rounding": False}),
        (many_facets, {}),
        (lambda: cw.Polytope.parse(["x = 1", "y = 2"]), {}),
        (lambda: simplex(names=["=1+1", 'a "b", c', "chain", "Größe"]), {}),
        (simplex, {"density": BELL}),
        (simplex, {"density": BELL * SLOPE, "method": "hit-and-run"}),
        (simplex, {"density": SLOPE, "method": "coordinate", "scan": "random"}),
        (simplex, {"density": SLOPE, "method": "billiard"}),
        (lambda: simplex(52), {"density": cw.Gaussian({"x0": 0.1}, 1e-4)}),
    ],
)
def test_draws_equal_pythons(addressed, tmp_path, space, options):
    space = space()
    assert cw.export(space, tmp_path / "walk", seed=0, **options) == 0
    found = replay(addressed, tmp_path, 30)
    assert found.names == space.names
    assert np.array_equal(found.draws, cw.sample(space, draws=30, seed=0, **options).draws)


@on_address
@pytest.mark.parametrize("path", [p for folder in SETS for p in sorted(folder.glob("*.chordwalk"))])
def test_a_stored_preparation_gives_the_right_draws(addressed, tmp_path, path):
    (tmp_path / "walk").write_bytes(path.read_bytes())
    space, _, mean = PREPARATIONS[path.stem]
    draws = replay(addressed, tmp_path, 1000 if space is TRIANGLE else 100).draws
    assert_means(draws[..., :1], [mean])
    if space is TRIANGLE:
        assert_moments(draws, 1 / 3, 1 / 18)


@on_address
def test_another_seed_gives_other_uniform_draws(addressed, tmp_path):
    cw.export(simplex(), tmp_path / "walk", seed=1, chains=1)
    first, second = (replay(addressed, tmp_path, 1000, seed).draws for seed in (1, 2))
    assert_moments(first, 1 / 4, 3 / 80)
    assert abs(np.corrcoef(first[..., 0].ravel(), second[..., 0].ravel())[0, 1]) < 0.06


@on_address
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "is cut short"),
        (lambda data: data[:30], "is cut short"),
        (lambda data: data[:-1], "is cut short"),
        (lambda data: data + b"\n", "is damaged"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "is damaged"),
        (lambda data: data[:22] + b"\x03" + data[23:], "has format version 3"),
        (lambda data: b"chain,draw,x\n0,0,1\n", "is not a chordwalk preparation"),
    ],
)
def test_bad_preparations_are_refused(addressed, tmp_path, spoil, message):
    path = tmp_path / "walk"
    assert "Cannot read walk" in replay(addressed, tmp_path, 1, status=2)
    cw.export(simplex(), path, seed=1)
    path.write_bytes(spoil(path.read_bytes()))
    assert f"walk {message}" in replay(addressed, tmp_path, 1, status=2)


@on_address
def test_example_finds_the_exact_mean_and_resumes(addressed, tmp_path):
    command = addressed.program("braking"), tmp_path
    said = addressed.run(*command).stdout
    _, _, mean, _, half_width, *_ = said.split()
    speed, weights = np.polynomial.legendre.leggauss(3)
    speed = 22.5 + 12.5 * speed
    margins = (100 + 1.8 * speed) / 2 - 0.4 * speed - speed**2 / 16
    exact = np.average(margins, weights=weights * (100 - 1.8 * speed))
    assert abs(float(mean) - exact) < 2 * float(half_width) < 0.5

    table = tmp_path / "draws.csv"
    whole = table.read_bytes()
    table.write_bytes(whole + b"0,99999,12.")  # As a kill leaves it.
    assert addressed.run(*command).stdout == said
    assert table.read_bytes() == whole
    assert "margin" in addressed.run(sys.executable, "-m", "chordwalk", "diagnose", table).stdout
    addressed.run(sys.executable, ROOT / "examples/embed/plot.py", tmp_path)
    assert (tmp_path / "braking.png").exists()


@on_address
def test_example_draws_what_python_does(addressed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenarios = runpy.run_path(ROOT / "examples/embed/prepare.py")["scenarios"]
    addressed.run(addressed.program("braking"), ".", "scenarios.chordwalk", cwd=tmp_path)
    found = cw.read_draws("draws.csv").draws[..., :-1]
    assert np.array_equal(found, cw.sample(scenarios, draws=found.shape[1], seed=1).draws)
    refusal = addressed.run(addressed.program("braking"), ".", cwd=tmp_path, status=2).stderr
    assert "holds the means of 7 variables, not of 4" in refusal


@on_address
@pytest.mark.parametrize("name", programs())
def test_the_manuals_programs_run(addressed, tmp_path, name):
    if "Preparation" in programs()[name]:  # The page's Python exports it.
        run_page(ROOT / "docs" / f"{name.rpartition('_')[0]}.md", tmp_path)
    addressed.run(addressed.program(name), cwd=tmp_path)
