"""Every feature through every interface, at three sizes, beside the fastest peer.

    python bench/overview.py [AREA ...] [--only WORD ...] [--sizes tiny usual large]

The variable BENCH_SEED gives other inputs. CHORDWALK_LIBRARY names a libchordwalk.a that is already
built; without it, the area `cpp` builds one.
"""

import argparse
import contextlib
import importlib
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from jobs.trial import Cost, Feature, Job, measure
from measure import cell, print_table
from threadpoolctl import threadpool_limits

AREAS = {
    "files": "Reading and writing files",
    "sampling": "Preparing and sampling",
    "diagnostics": "Stopping checks and diagnostics",
    "analysis": "Importance, rare events and studies",
    "pages": "Plots and pages",
    "commands": "Commands, start to finish",
    "cpp": "From C++",
}
SIZES = ["tiny", "usual", "large"]
HEADER = ["Feature", "Interface", "Input", "CPU s", "Peak MB", "Peer", "Its CPU s", "Ratio"]
GOAL = 2
OUR_CAP, PEER_CAP = 30.0, 6.0


@dataclass(frozen=True)
class Row:
    feature: Feature
    input: str
    ours: Cost
    peer: str
    seconds: float | None
    """None if the peer was not run, because a smaller input had been too much for it."""
    cut: bool

    @property
    def behind(self) -> bool:
        return self.seconds is not None and self.seconds < GOAL * self.ours.seconds

    def cells(self) -> list[object]:
        peer = ["not run", ""]
        if self.seconds is not None:
            figures = self.seconds, self.seconds / self.ours.seconds
            peer = [self.cut * "> " + cell(figure) for figure in figures]
        ours = self.ours.seconds, f"{self.ours.megabytes:,.0f}"
        return [self.feature.name, self.feature.interface, self.input, *ours, self.peer, *peer]


def compare(feature: Feature, job: Job, smaller: Row | None) -> Row:
    ours = measure(job.ours, job.check, OUR_CAP)
    if ours is None:
        raise ChildProcessError(f"chordwalk took over {OUR_CAP:.0f} s.")
    cap = max(PEER_CAP, 1.1 * GOAL * ours.seconds)
    if smaller and smaller.cut and cap == PEER_CAP:
        return Row(feature, job.input, ours, smaller.peer, None, cut=True)
    times: dict[str, float] = {}
    for name, work in job.peers.items():
        # The margin is for a first run, which is slower than the median.
        if cost := measure(work, job.check, min([cap, *(0.3 + 1.5 * t for t in times.values())])):
            times[name] = cost.seconds
    if not times:
        return Row(feature, job.input, ours, "; ".join(job.peers), cap, cut=True)
    fastest = min(times, key=times.__getitem__)
    return Row(feature, job.input, ours, fastest, times[fastest], cut=False)


@contextlib.contextmanager
def fresh_job(feature: Feature, size: str) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), threadpool_limits(1):
        yield feature.make(feature.sizes[SIZES.index(size)])


def run(feature: Feature, sizes: list[str], rows: list[Row]) -> Iterator[list[object]]:
    if feature.interface == "Python":
        with fresh_job(feature, "tiny") as job:  # So that neither side is timed while it imports.
            for work in job.ours, *job.peers.values():
                work()
    row = None
    for size in sizes:
        with fresh_job(feature, size) as job:
            try:
                row = compare(feature, job, row)
            except ChildProcessError as error:
                yield [feature.name, feature.interface, job.input, "FAILED", "", error, "", ""]
                continue
        rows.append(row)
        yield row.cells()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(AREAS))
    parser.add_argument("--only", nargs="+", default=[""], help="features with one of these words")
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES)
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    rows: list[Row] = []
    expected = 0
    for area in asked.areas or AREAS:
        features = [
            feature
            for feature in importlib.import_module(f"jobs.{area}").FEATURES
            if any(word.lower() in feature.name.lower() for word in asked.only)
        ]
        expected += len(features) * len(asked.sizes)
        cells = (line for feature in features for line in run(feature, asked.sizes, rows))
        print_table(AREAS[area], HEADER, cells)
    behind: dict[tuple[str, str], list[str]] = {}
    for row in (row for row in rows if row.behind):
        key = row.feature.name, row.feature.interface
        behind.setdefault(key, []).append(f"{row.cells()[-1]} on {row.input}")
    lines = [[*key, "; ".join(ratios)] for key, ratios in behind.items()]
    print_table("Rows under twice the peer's speed", ["Feature", "Interface", "Ratios"], lines)
    if len(rows) < expected:
        sys.exit("Some jobs failed.")


if __name__ == "__main__":
    main()
