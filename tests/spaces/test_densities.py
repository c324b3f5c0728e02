import numpy as np
import pandas as pd
import pytest

import chordwalk as cw

SQUARE = cw.Polytope.parse(["0 <= a <= 3", "0 <= b <= 3"])
COV = np.array([[1.0, 0.5], [0.5, 2]])


def draws(density):
    return cw.sample(SQUARE, density, draws=20, seed=0, method="coordinate").draws


def test_every_way_to_give_a_gaussian_agrees():
    expected = draws(cw.Gaussian([1, 2], COV))
    frame = pd.DataFrame(COV, ["a", "b"], ["a", "b"])
    assert np.allclose(expected, draws(cw.Gaussian([1, 2], precision=np.linalg.inv(COV))))
    assert np.allclose(expected, draws(cw.Gaussian(pd.Series({"b": 2, "a": 1}), frame)))
    assert np.allclose(expected, draws(cw.Gaussian([1, 2], frame)))
    assert np.allclose(expected, draws(cw.Gaussian({"b": 2, "a": 1}, COV[::-1, ::-1])))
    assert np.allclose(cw.Gaussian([1, 2], precision=np.linalg.inv(COV)).cov, COV)
    assert np.array_equal(draws(cw.Exponential({"b": 2})), draws(cw.Exponential([0, 2])))


def test_the_callers_arrays_stay_their_own():
    mean, cov = np.array([1.0, 2]), COV.copy()
    density = cw.Gaussian(mean, cov)
    expected = draws(density)
    mean[:], cov[:] = 0, 0
    assert np.array_equal(expected, draws(density))


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: cw.Gaussian([0, 0], [[1, 2], [2, 1]]), "covariance is not positive definite"),
        (lambda: cw.Gaussian([0, 0], [[1, 1], [1, 1]]), "not positive definite: it is singular"),
        (lambda: cw.Gaussian([0, 0], [1, -1]), r"not positive definite: \[1, 1\] is -1"),
        (lambda: cw.Gaussian([0, 0], 0), "not positive definite"),
        (lambda: cw.Gaussian([0, 0], precision=[[1, 2], [2, 1]]), "not positive definite"),
        (lambda: cw.Gaussian([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: cw.Gaussian([0, 0], [[1, np.nan], [0, 1]]), r"cov\[0, 1\] is nan"),
        (lambda: cw.Gaussian([0, 0]), "exactly one"),
        (lambda: cw.Gaussian([0, 0], 1, precision=1), "exactly one"),
        (lambda: cw.Exponential([1, np.inf]), "inf for entry 1"),
        (lambda: draws(cw.Exponential([1, 2, 3])), "3 entries.*2 variables"),
        (lambda: draws(cw.Exponential({"aa": 1})), "Did you mean 'a'"),
        (lambda: draws(lambda x: 0), "LogDensity"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(cw.InvalidInput, match=message):
        build()
