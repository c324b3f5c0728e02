"""Judges the draws that `braking FOLDER` wrote, and draws braking.png beside them."""

import sys
from pathlib import Path

import chordwalk as cw

folder = Path(sys.argv[1])
verdict = cw.diagnose(cw.read_draws(folder / "draws.csv"))
print(verdict)
verdict.plot("half_width", ["margin"]).savefig(folder / "braking.png")
