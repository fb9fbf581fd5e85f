"""The replacements of ufuncs in kernels, against NumPy's own."""

import numpy as np
import pytest

from derive.codegen.fast_numpy import FAST_NUMPY

SPECIAL_VALUES = [0.0, -0.0, 5e-324, -5e-324, 1e-17, 800, -800, np.inf, -np.inf, np.nan]
VALUES = np.append(np.random.default_rng(0).normal(size=990) * np.logspace(-3, 2, 990), SPECIAL_VALUES)
INPUTS = [VALUES, VALUES.reshape(20, 50).T, VALUES[-20:], np.arange(-500, 500), 0.5]


@pytest.mark.parametrize("values", INPUTS)
@np.errstate(invalid="ignore")
def test_logaddexp_matches_numpy(values):
    np.testing.assert_allclose(FAST_NUMPY.logaddexp(0, values), np.logaddexp(0, values), rtol=1e-15)


@pytest.mark.parametrize("values", INPUTS)
@pytest.mark.parametrize("value_at_zero", [0, 0.5])
def test_heaviside_matches_numpy(values, value_at_zero):
    np.testing.assert_array_equal(FAST_NUMPY.heaviside(values, value_at_zero), np.heaviside(values, value_at_zero))
