"""The inversion of Hessians, by the unrolled factorization and by LAPACK's."""

import numpy as np
import pytest
from pytest import approx

from derive.fitting.linear_algebra import invert_positive_definite


@pytest.mark.parametrize("size", [1, 2, 3, 8, 9, 40])
def test_factor_and_condition_match_numpy(size):
    rng = np.random.default_rng(size)
    correlations = np.atleast_2d(np.corrcoef(rng.normal(size=(size, size + 3))))
    scales = 10 ** rng.uniform(-8, 8, (size, 1))
    inversion = invert_positive_definite(correlations * scales * scales.T)
    factor = inversion.factor * scales
    assert factor @ factor.T == approx(np.linalg.inv(correlations), rel=1e-9)
    condition_number = np.linalg.cond(correlations)
    assert inversion.has_condition_below(1.001 * condition_number)
    assert not inversion.has_condition_below(0.999 * condition_number)


@pytest.mark.parametrize("size", [2, 12])
def test_indefinite_and_singular_matrices_have_no_inversion(size):
    assert invert_positive_definite(2 - np.eye(size)) is None
    assert invert_positive_definite(np.ones((size, size))) is None
    assert invert_positive_definite(np.diag(np.arange(size, dtype=float))) is None


@pytest.mark.parametrize("size", [2, 12])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (1, 1), (0, 1)])
def test_nonfinite_matrix_has_no_inversion(size, value, row, column):
    matrix = np.eye(size)
    matrix[row, column] = matrix[column, row] = value
    assert invert_positive_definite(matrix) is None
