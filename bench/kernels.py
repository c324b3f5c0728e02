"""The polytope kernels beside this processor's limits. kernels.cpp does the timing."""

import subprocess
import tempfile
from pathlib import Path

from measure import print_table

from chordwalk._core import walks

ROOT = Path(__file__).parents[1]
# As in CMakeLists.txt.
COMMON = "-std=c++20 -O3 -ffp-contract=off -fno-math-errno"
FLAGS = {"baseline": "", "avx2": "-mavx2", "avx512": "-mavx512f -mavx512dq -mavx512vl -mavx512bw"}


def main() -> None:
    target = walks.instruction_set()
    names = "billiard", "coordinate", "lanes", "panel_steps", "product"
    sources = [ROOT / "bench/kernels.cpp", *(ROOT / f"cpp/src/kernels/{n}.cpp" for n in names)]
    options = f"{COMMON} {FLAGS[target]} -DCHORDWALK_TARGET={target}".split()
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "kernels")
        includes = "-I", ROOT / "cpp/include", "-I", ROOT / "cpp/src"
        subprocess.run(["c++", *options, *includes, *sources, "-o", program], check=True)
        lines = subprocess.check_output([program], text=True).splitlines()
    rows = [
        [*words, float(taken), float(limit), f"{float(limit) / float(taken):.0%}"]
        for *words, taken, limit in (line.split("|") for line in lines)
    ]
    header = ["Kernel", "Unit of work", "Limited by", "Measured", "Limit", "Share of the limit"]
    print_table("Nanoseconds a unit of work", header, rows)


if __name__ == "__main__":
    main()
