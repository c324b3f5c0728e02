import gzip

import numpy as np
import pytest

import chordwalk as cw

LP = """Minimize
 cost: x
Subject To
 total: x + 0.5 y <= 3
Bounds
 x <= 2
End
"""
MPS = """NAME blend
ROWS
 N cost
 L total
COLUMNS
    x cost 1 total 1
    y total 0.5
RHS
    limits total 3
BOUNDS
 UP limits x 2
ENDATA
"""


@pytest.mark.parametrize("name", ["a.lp", "a.mps", "A.LP", "a.mps.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_as_saved(tmp_path, name, encoding):
    content = (MPS if "mps" in name else LP).replace("\n", "\r\n").encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    space = cw.read(tmp_path / name)
    assert (space.names, space.row_names) == (("x", "y"), ("total",))
    np.testing.assert_array_equal(space.matrix.toarray(), [[1, 0.5]])
    np.testing.assert_array_equal(space.limits, [[0, 0, -np.inf], [2, np.inf, 3]])


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("a.lp", LP.replace("0.5", "0,5"), "Line 4 has 0,5"),
        ("a.lp", LP.replace("End", "General\n y\nEnd"), "y must take whole"),
        ("a.lp", LP.replace("x +", "x + 1 +"), "constant"),
        ("a.lp", LP[:40], "LP file"),
        ("a.mps", MPS.replace("0.5", "0,5"), "Line 7"),
        ("a.mps", MPS.replace("cost 1", "cost n/a"), "Line 6"),
        ("a.mps", MPS.replace("y total", "y totl"), "totl"),
        ("a.xml", "<html/>", "not an SBML"),
        ("a.xml", "<sbml", "XML"),
        ("a.txt", LP, "must end in"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(cw.InvalidFile, match=cause) as caught:
        cw.read(tmp_path / name)
    assert name in str(caught.value)
