"""Gibbs sampling: its speed beside JAGS, and its marginals beside the exact ones.

python bench/gibbs.py [speed] [accuracy] [lattice]

The first two need the published networks that the tests use, and `speed` needs the `jags` program.
"""

import sys
from pathlib import Path

import arviz
import numpy as np
from measure import print_table, timed
from scipy import stats
from support.peer_jags import update_rates

import chordwalk as cw

# The networks are those of the tests, which import from both of these folders.
sys.path.append(str(Path(__file__).parents[1]))
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from networks import NETWORKS, enumerated, ising, ising_energy, network, onsager_energy

SWEEPS = 10_000


def smallest_ess(run: cw.Run) -> float:
    """By ArviZ, over one indicator for each state that varies."""
    indicators = (
        run.draws[..., column] == state
        for column, name in enumerate(run.names)
        for state in range(len(run.categories[name]))
    )
    return min(
        float(arviz.ess(values.astype(float), method="mean"))
        for values in indicators
        if 0 < values.mean() < 1
    )


def sampled(space: object, **options: object) -> tuple[cw.Run, float]:
    found = timed(lambda: cw.sample(space, seed=1, threads=1, **options))
    return found.result, found.cpu


def speed() -> None:
    updates, effective = [], []
    for name in "alarm", "child":
        prior, exact = network(name)
        for label, model in (name, prior), (f"{name}, evidence", prior.given(exact["evidence"])):
            ours, peer = update_rates(model, SWEEPS)
            updates.append([label, peer / 1e6, ours / 1e6, ours / peer])
            runs = [sampled(model, draws=SWEEPS, method=method) for method in ("gibbs", "auto")]
            single, auto = (smallest_ess(run) / seconds for run, seconds in runs)
            effective.append([label, single, auto, auto / single])
    header = ["Network", "JAGS", "chordwalk", "Ratio"]
    print_table("Single-site updates a CPU second, in millions", header, updates)
    header = ["Network", '"gibbs"', '"auto"', "Ratio"]
    print_table("Effective samples a CPU second", header, effective)


def errors_off(run: cw.Run, exact: dict) -> np.ndarray:
    """For each state, its distance from the exact probability in reported standard errors."""
    rows = run.marginals().loc[[(v, state) for v, states in exact.items() for state in states]]
    miss = np.abs(rows["probability"] - [p for states in exact.values() for p in states.values()])
    return (miss / rows["mcse"]).where(miss > 1e-12, 0).to_numpy()


def agreement(model: cw.Discrete, exact: dict, seeds: int) -> list:
    runs = [cw.sample(model, seed=seed) for seed in range(seeds)]
    distances = np.array([errors_off(run, exact) for run in runs])
    limit = stats.norm.isf(0.005 / distances.size)
    converged = sum(run.stop_reason == "converged" for run in runs)
    within = f"{(distances < 1.96).mean():.1%}"
    return [runs[0].method, f"{converged}/{seeds}", within, float(distances.max()), float(limit)]


AGREEMENT = ["Method", "Converged", "Within 1.96 errors", "Worst, in errors", "1% limit"]


def accuracy() -> None:
    rows = []
    for name in NETWORKS:
        model, exact = network(name)
        rows.append([name, *agreement(model, exact["prior"], 20)])
        observed = model.given(exact["evidence"])
        rows.append([f"{name}, evidence", *agreement(observed, exact["posterior"], 20)])
    model = ising(4, 0.35, field=0.05)
    joint = enumerated(model)
    ups = [joint.take(1, axis).sum() / joint.sum() for axis in range(joint.ndim)]
    exact = {name: {1: up} for name, up in zip(model.names, ups, strict=True)}
    rows.append(["Ising 4 x 4", *agreement(model, exact, 20)])
    print_table("Marginals under default settings", ["Model", *AGREEMENT], rows)


def lattice() -> None:
    rows = []
    for beta in 0.2, 0.3, 0.6, 0.8:
        model = ising(64, beta)
        run, seconds = sampled(model)
        energy = cw.batch_means(ising_energy(run.draws, 64))
        worst = float(errors_off(run, {name: {1: 0.5} for name in model.names}).max())
        found = f"{float(np.squeeze(energy.mean)):.5f} ± {float(np.squeeze(energy.mcse)):.5f}"
        exact = f"{onsager_energy(beta):.5f}"
        rows.append([beta, run.tuning["moves"], run.stop_reason, seconds, found, exact, worst])
    header = ["β", "Moves", "Stop", "CPU s", "Energy", "Onsager", "Worst of 4,096 marginals"]
    print_table("Ising 64 x 64 under default settings", header, rows)


def main() -> None:
    parts = {part.__name__: part for part in (speed, accuracy, lattice)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
