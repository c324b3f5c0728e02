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
FIXED = """NAME          T
ROWS
 N  COST
 L  MY ROW
COLUMNS
    MY X      MY ROW             1.5   COST                 1
    MY Y      MY ROW             2.5
RHS
    RHS       MY ROW             4.5
ENDATA
"""


def test_fixed_mps_with_spaces_in_names(tmp_path):
    (tmp_path / "a.mps").write_text(FIXED)
    space = cw.read(tmp_path / "a.mps")
    assert space.names == ("MY X", "MY Y")
    np.testing.assert_array_equal(space.matrix.toarray(), [[1.5, 2.5]])


@pytest.mark.parametrize("name", ["a.lp", "a.mps", "A.LP", "a.mps.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_as_saved(tmp_path, name, encoding):
    content = (
        (MPS if "mps" in name else LP).replace("\n", "\r\n").replace(" y", "\xa0y").encode(encoding)
    )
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
        ("a.lp", LP.replace("x + 0.5 y", "2(x + y)"), "no brackets"),
        ("a.lp", LP.replace("x + 0.5 y", "x/2 + y"), "'x/2' would be the name"),
        ("a.lp", LP[:40], "LP file"),
        ("a.mps", MPS.replace("0.5", "0,5"), "Line 7"),
        ("a.mps", MPS.replace("cost 1", "cost n/a"), "Illegal coefficient .n/a"),
        ("a.mps", MPS.replace("y total 0.5", "y cost 1 total"), "Line 7"),
        ("a.mps", FIXED.replace("1.5", "1,5"), "1,5"),
        ("a.mps", MPS.replace("y total", "y totl"), "totl"),
        ("a.mps", MPS.replace("x cost 1 total 1", "xxxxxxxé y total 1"), "out of place|MPS"),
        ("a.mps", FIXED.replace("L  MY ROW", "L  MY RAW").replace("2.5", "-1e308"), "MY.ROW"),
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
