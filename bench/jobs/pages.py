"""Plots, saved as PNG at one resolution, and HTML pages."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import arviz
import matplotlib
import numpy as np
from matplotlib import pyplot

import chordwalk as cw
from jobs import analysis, inputs, scripts
from jobs.trial import SEED, Feature, Job, by

matplotlib.use("Agg")
DRAWS = [(4, 100, 2), (4, 1000, 4), (4, 10_000, 4)]
# For each of ArviZ's plots, the kinds that show the same.
PLOTS = {
    ("trace", "marginals"): partial(arviz.plot_trace, compact=False),
    ("rank",): arviz.plot_rank,
    ("autocorrelation",): partial(arviz.plot_autocorr, combined=True),
    ("pairs",): arviz.plot_pair,
}


def figure_of(axes: Any) -> Any:
    figure = np.ravel(axes)[0].figure
    pyplot.close(figure)
    return figure


def png(figure: Any) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
    return picture.getvalue()


def is_picture(saved: bytes) -> bool:
    return saved.startswith(b"\x89PNG") and len(saved) > 3000


def plot(kinds: tuple[str, ...], shape: inputs.Shape) -> Job:
    draws = inputs.chains(shape)
    verdict, data = cw.diagnose(draws, threads=1), arviz.convert_to_dataset(draws)

    def ours() -> bytes:
        return b"".join(png(verdict.plot(kind)) for kind in kinds)

    return Job(by(*shape), ours, {"ArviZ": lambda: png(figure_of(PLOTS[kinds](data)))}, is_picture)


def has_pictures(_: object) -> bool:
    text = Path("page.html").read_text()
    Path("page.html").unlink()
    return "<table" in text and "data:image/" in text


def chain_page(shape: inputs.Shape) -> Job:
    draws = inputs.chains(shape)

    def theirs() -> str:
        data, shown = arviz.convert_to_dataset(draws), arviz.convert_to_dataset(draws[..., :6])
        paired = arviz.convert_to_dataset(draws[..., :4])
        axes = [draw(paired if "pairs" in kinds else shown) for kinds, draw in PLOTS.items()]
        axes.append(arviz.plot_ess(shown, kind="evolution"))
        return scripts.write_page("page.html", arviz.summary(data), list(map(figure_of, axes)))

    def ours() -> object:
        return cw.report(cw.diagnose(draws, threads=1), "page.html")

    return Job(by(*shape), ours, {"ArviZ, five plots and a summary": theirs}, has_pictures)


def sobol_page(size: int) -> Job:
    problem, options = analysis.salib_problem(size), {"method": "pick-freeze", "seed": SEED}
    ours = cw.sobol(inputs.response, problem, runs=128 * (size + 2), **options)
    found = analysis.with_salib(size, 128)

    def theirs() -> str:
        total, first = found.to_df()
        return scripts.write_page("page.html", total.join(first), [figure_of(found.plot())])

    return Job(
        f"{size} inputs", partial(cw.report, ours, "page.html"), {"SALib": theirs}, has_pictures
    )


def importance_page(size: tuple[int, int]) -> Job:
    table = inputs.runs_table(*size)
    found = cw.importance(table, "y", seed=SEED)

    def theirs() -> str:
        axes = [found.table[["first", "total"]].plot.barh()]
        axes.append(table.assign(guess=found.predict(table)).plot.scatter("guess", "y"))
        axes.append(pyplot.subplots(2, 6, figsize=(12, 5))[1])
        for panel, name in zip(axes[-1].flat, table.columns[:-1], strict=False):
            panel.plot(table.groupby(table[name].round(1))["y"].mean())
        for panel in axes[-1].flat[size[1] :]:
            panel.set_visible(False)
        return scripts.write_page("page.html", found.table, list(map(figure_of, axes)))

    peers = {"baseline: three plots in pandas and Matplotlib": theirs}
    return Job(by(*size), partial(cw.report, found, "page.html"), peers, has_pictures)


def rare_page(size: int) -> Job:
    found = analysis.exponential_sum(size).solve(SEED)

    def theirs() -> str:
        axes = [found.levels.plot(logy=True), found.scenarios.iloc[:, :6].hist()]
        return scripts.write_page("page.html", found.table, list(map(figure_of, axes)))

    peers = {"baseline: two plots in pandas": theirs}
    return Job(f"{size} inputs", partial(cw.report, found, "page.html"), peers, has_pictures)


FEATURES = [
    *(Feature(f"Plot {' and '.join(kinds)}", partial(plot, kinds), DRAWS) for kinds in PLOTS),
    Feature("Page of chains", chain_page, [(4, 100, 2), (4, 1000, 50), (4, 1000, 500)]),
    Feature("Page of importance", importance_page, analysis.ROWS),
    Feature("Page of Sobol indices", sobol_page, [3, 10, 100]),
    Feature("Page of a rare event", rare_page, [2, 10, 100]),
]
