"""Hit-and-run or Gibbs? Chen and Schmeiser's (1993) comparison on the bivariate normal.

Writes chen_schmeiser.png to the current folder.
"""

import numpy as np
from matplotlib.figure import Figure

import chordwalk as cw

PLANE = cw.Polytope(lower=[None, None], names=["x1", "x2"])
# The options of each plain sampler, and the exact lag-1 autocorrelation of x1 under it.
SAMPLERS = {
    "Gibbs, a systematic sweep": ({"method": "gibbs"}, lambda rho: rho**2),
    "Gibbs, a random update": ({"method": "gibbs", "scan": "random"}, lambda rho: (1 + rho**2) / 2),
    "Hit-and-run, a step": ({"method": "hit-and-run"}, lambda rho: 1 - np.sqrt(1 - rho**2) / 2),
}


def chains(rho: float, draws: int, **options: object) -> np.ndarray:
    normal = cw.Gaussian([0, 0], [[1, rho], [rho, 1]])
    return cw.sample(PLANE, normal, draws=draws, rounding=False, thin=1, seed=1, **options).draws


def autocorrelation(draws: np.ndarray) -> float:
    return np.corrcoef(draws[:, :-1, 0].ravel(), draws[:, 1:, 0].ravel())[0, 1]


figure = Figure(figsize=(10, 4.4), layout="constrained")
curves, paths = figure.subplots(1, 2)
grid, tried = np.linspace(0, 1, 400), [0, 0.25, 0.5, 0.75, 0.9, 0.99]
print(f"{'Sampler':28}{'rho':>6}{'measured':>10}{'exact':>8}")
for name, (options, exact) in SAMPLERS.items():
    measured = [autocorrelation(chains(rho, 100_000, **options)) for rho in tried]
    for rho, value in zip(tried, measured, strict=True):
        print(f"{name:28}{rho:6.2f}{value:10.4f}{exact(rho):8.4f}")
    (line,) = curves.plot(grid, exact(grid), label=name)
    curves.plot(tried, measured, "o", color=line.get_color())
    paths.plot(*chains(0.99, 100, **options)[0].T, ".-", linewidth=0.7, markersize=3)

angles = np.linspace(0, 2 * np.pi, 200)
paths.plot(2.45 * np.cos(angles), 2.45 * np.cos(angles - np.arccos(0.99)), "0.6", linewidth=0.8)
paths.set(title="100 draws at rho = 0.99; 95% contour", xlabel="x1", ylabel="x2")
curves.set(title="Exact (lines) and measured (dots)", xlabel="Correlation rho")
curves.set_ylabel("Lag-1 autocorrelation of x1")
curves.legend(frameon=False)
figure.savefig("chen_schmeiser.png", dpi=100)
