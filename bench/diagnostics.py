"""The verdict on a run of a genome-scale model, beside the run itself, on one thread."""

from functools import partial

import cobra
from measure import print_table, timed

import chordwalk as cw


def main() -> None:
    polytope = cw.Polytope.from_cobra(cobra.io.load_model("iJO1366")).prepare()
    sampling = timed(partial(cw.sample, polytope, seed=1, threads=1))
    judging = timed(partial(cw.diagnose, sampling.result, threads=1), repeats=3)
    reusing = timed(sampling.result.diagnose, repeats=3)
    verdict = judging.result
    shape = " x ".join(f"{size:,}" for size in verdict.shape)
    print_table(
        "CPU seconds for iJO1366, once prepared",
        ["Draws", "cw.sample", "cw.diagnose", "run.diagnose", "MPSRF", "Its dimension"],
        [[shape, sampling.cpu, judging.cpu, reusing.cpu, verdict.mpsrf, verdict.mpsrf.dimension]],
    )


if __name__ == "__main__":
    main()
