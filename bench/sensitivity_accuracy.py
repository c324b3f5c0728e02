"""The error of total indices from 1,000 model runs, beside the peers'.

The peers' surrogates take minutes. Name some functions as arguments to run only those.
"""

import functools
import sys
import warnings
from pathlib import Path

import numpy as np
import openturns as ot
from measure import print_table, timed
from SALib.analyze import sobol as salib_analysis
from SALib.sample import sobol as salib_design
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import chordwalk as cw

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sensitivity.problems import INDEPENDENT, Problem

RUNS = 1000
MOST_CANDIDATE_TERMS = 2000


def gauss(count, low=0.0, high=1.0):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (nodes + 1) / 2, (high - low) * weights / 2


def midpoints(count):
    return (np.arange(count) + 0.5) / count, np.full(count, 1 / count)


def by_quadrature(function, ranges, rules) -> Problem:
    """Exact total indices from a tensor grid, with a rule on (0, 1) for each input."""
    axes = [
        low + (high - low) * nodes for (low, high), (nodes, _) in zip(ranges, rules, strict=True)
    ]
    values = function(*np.ix_(*axes))
    weights = functools.reduce(np.multiply.outer, [weights for _, weights in rules])
    variance = np.sum(weights * (values - np.sum(weights * values)) ** 2)
    totals = [
        np.sum(weights * (values - np.average(values, axis, rule[1], keepdims=True)) ** 2)
        for axis, rule in enumerate(rules)
    ]
    inputs = {f"x{number + 1}": ends for number, ends in enumerate(ranges)}
    return Problem(function, inputs, {"total": np.array(totals) / variance})


def piston():
    def cycle_time(mass, area, volume, spring, pressure, ambient, gas):
        force = pressure * area + 19.62 * mass - spring * volume / area
        work = pressure * volume * ambient / gas
        filled = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * work) - force)
        return 2 * np.pi * np.sqrt(mass / (spring + area**2 * work / filled**2))

    ranges = [
        (30, 60),
        (0.005, 0.02),
        (0.002, 0.01),
        (1e3, 5e3),
        (9e4, 11e4),
        (290, 296),
        (340, 360),
    ]
    return by_quadrature(cycle_time, ranges, list(map(gauss, (8, 24, 20, 20, 6, 3, 4))))


def circuit():
    def voltage(rb1, rb2, rf, rc1, rc2, gain):
        load = gain * (rc2 + 9)
        base = 12 * rb2 / (rb1 + rb2)
        return ((base + 0.74) * load + 11.35 * rf + 0.74 * rf * load / rc1) / (load + rf)

    ranges = [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)]
    return by_quadrature(voltage, ranges, list(map(gauss, (12, 12, 8, 12, 6, 14))))


def slanted_jump():
    def model(x1, x2, x3, x4, x5):
        return 1.5 * (x1 + 0.6 * x2 > 0.9) + np.sin(3 * x3) + x1 * x4 + 0.3 * x5

    rules = [midpoints(601), midpoints(599), gauss(7), gauss(2), gauss(2)]
    return by_quadrature(model, [(0, 1)] * 5, rules)


def threshold():
    def model(x1, x2, x3, x4, x5):
        return 10 * np.sin(np.pi * x1 * x2) + 5 * x4 + 12 * (x3 > 0.6) * x5

    rules = [gauss(12), gauss(12), midpoints(5), gauss(2), gauss(2)]
    return by_quadrature(model, [(0, 1)] * 5, rules)


FUNCTIONS = {
    **{
        name: functools.partial(INDEPENDENT.get, name)
        for name in ("sobol_g8", "borehole", "morris20")
    },
    **{make.__name__: make for make in (piston, circuit, slanted_jump, threshold)},
}


def design(problem, seed):
    cube = qmc.Sobol(len(problem.inputs), rng=seed).random(1024)[:RUNS]
    return cube, problem(qmc.scale(cube, *np.transpose(problem.salib["bounds"])))


def ours(problem, seed):
    return cw.sobol(problem, problem.inputs, runs=RUNS, seed=seed).table["total"]


def salib(problem, seed):
    """With the power of two that comes nearest to the budget: 896 to 1,408 runs."""
    rows = 2 ** round(np.log2(RUNS / (len(problem.inputs) + 2)))
    options = {"calc_second_order": False, "seed": seed + 1}
    values = problem(salib_design.sample(problem.salib, rows, **options))
    return salib_analysis.analyze(problem.salib, values, num_resamples=2, **options)["ST"]


def openturns(problem, seed, norm):
    """Least-angle regression, on the largest basis of this quasi-norm that is allowed."""
    cube, values = design(problem, seed)
    inputs = cube.shape[1]
    order = ot.HyperbolicAnisotropicEnumerateFunction(inputs, norm)
    degree = 1
    while degree < 30 and order.getBasisSizeFromTotalDegree(degree + 1) <= MOST_CANDIDATE_TERMS:
        degree += 1
    basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * inputs, order)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    fit = ot.FunctionalChaosAlgorithm(
        cube,
        values[:, None],
        ot.JointDistribution([ot.Uniform(0, 1)] * inputs),
        ot.FixedStrategy(basis, order.getBasisSizeFromTotalDegree(degree)),
        ot.LeastSquaresStrategy(selection),
    )
    fit.run()
    indices = ot.FunctionalChaosSobolIndices(fit.getResult())
    return [indices.getSobolTotalIndex(number) for number in range(inputs)]


def scikit_learn(problem, seed):
    """A Gaussian kernel with a length for each input. It is a product, so quadrature gives the
    predictor's indices with no sampling error."""
    cube, values = design(problem, seed)
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(cube.shape[1]), (1e-2, 1e3))
    kernel += kernels.WhiteKernel(1e-2, (1e-10, 1))
    with warnings.catch_warnings(action="ignore"):
        process = GaussianProcessRegressor(kernel, normalize_y=True).fit(cube, values)
    nodes, weights = (each.astype(np.longdouble) for each in gauss(40))
    squares, means = [], []
    for column, length in zip(cube.T, process.kernel_.k1.k2.length_scale, strict=True):
        bumps = np.exp(-(((column[:, None] - nodes) / length) ** 2) / 2)
        squares.append(bumps * weights @ bumps.T)
        means.append(bumps @ weights)
    dual, whole = process.alpha_.astype(np.longdouble), functools.reduce(np.multiply, squares)
    variance = dual @ whole @ dual - (dual @ np.prod(means, axis=0)) ** 2
    return [
        float(dual @ (whole * (1 - np.outer(mean, mean) / square)) @ dual / variance)
        for mean, square in zip(means, squares, strict=True)
    ]


def error(method, problem, seeds):
    """The root mean square over inputs and seeds, and the CPU seconds of one analysis."""
    run = timed(lambda: [method(problem, seed) for seed in seeds])
    gaps = np.array(run.result) - problem.exact["total"]
    return float(np.sqrt(np.mean(gaps**2))), run.cpu / len(seeds)


def main() -> None:
    ot.Log.Show(ot.Log.NONE)
    ot.TBB.Disable()
    # The default, a singular value decomposition at each step, takes minutes on smooth models.
    ot.ResourceMap.SetAsString("LeastSquaresMetaModelSelection-DecompositionMethod", "Cholesky")
    rows = []
    for name in sys.argv[1:] or FUNCTIONS:
        problem = FUNCTIONS[name]()
        own, sampled = error(ours, problem, range(4)), error(salib, problem, range(8))
        chaos = min(error(functools.partial(openturns, norm=q), problem, [0]) for q in (0.6, 1.0))
        process = error(scikit_learn, problem, range(2))
        cells = [f"{size:.2g} ({seconds:.1f} s)" for size, seconds in (own, chaos, process)]
        ratios = own[0] / min(chaos, process)[0], own[0] / sampled[0]
        rows.append([name, *cells, sampled[0], *ratios])
    header = ["Function", "chordwalk", "OpenTURNS", "scikit-learn", "SALib"]
    header += ["To best surrogate", "To SALib"]
    print_table("Error of the total indices at 1,000 runs", header, rows)


if __name__ == "__main__":
    main()
