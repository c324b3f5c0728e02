"""A journal recognises a space by its fingerprint, so a released one must never change."""

import sys

import numpy as np
import pytest
from scipy import stats

import chordwalk as cw
from chordwalk.studies.fingerprints import _fingerprint

MARGINALS = {"x": (0, 1), "road": {"dry": 3, "wet": 1}, "n": stats.norm(1, 2)}
SWITCHES = {"a": ["on", "off"], "b": ["on", "off"]}
HOLDS_BYTECODE = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="It hashes bytecode, and was recorded with Python 3.11."
)


@pytest.mark.parametrize(
    ("space", "released"),
    [
        (MARGINALS, "fab4d1e4ce65"),
        (cw.Inputs(MARGINALS), "e3f643454214"),
        (cw.Inputs({"x": (0, 1), "z": (0, 1)}, ["x + z <= 1"]), "dba0307ef536"),
        (cw.Polytope.parse(["x + y <= 1", "x >= 0", "y >= 0"]), "d907bb0695b6"),
        pytest.param(cw.Ellipsoid([0, 0], np.eye(2)), "12f49948befd", marks=HOLDS_BYTECODE),
        (cw.Discrete(SWITCHES, forbidden=[{"a": "on", "b": "on"}]), "d3606e414017"),
    ],
)
def test_a_space_keeps_the_fingerprint_of_commit_73c86df(space, released):
    # If a space's class or public attribute is renamed, add it to `_STORED_NAMES`.
    assert _fingerprint(space).startswith(released)


def test_a_space_from_a_file_keeps_its_fingerprint(tmp_path):
    (path := tmp_path / "inputs.toml").write_text(
        'inputs.x = {distribution = "normal", mean = 1, sd = 2, low = 0}\n'
        'inputs.y = {distribution = "lognormal", mu = 0, sigma = 1}'
    )
    assert _fingerprint(cw.read(path)).startswith("2110d0bf6a75")
