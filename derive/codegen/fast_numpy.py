"""NumPy as in-memory kernels see it: the ufuncs that branch on each element are replaced by branch-free ones."""

from types import SimpleNamespace
from typing import Any

import numpy as np

_MIN_LONG_SIZE = 256  # on fewer elements, one call of the ufunc is faster


def _compute_logaddexp(scalar: float, values: Any) -> Any:
    """Return `np.logaddexp(scalar, values)` for a finite `scalar`."""
    if getattr(values, "size", 1) < _MIN_LONG_SIZE:
        return np.logaddexp(scalar, values)
    excess = np.subtract(values, scalar, dtype=float)
    np.negative(np.abs(excess, out=excess), out=excess)
    np.exp(excess, out=excess)
    # log1p(x) is log(1 + x) plus the rounding error of that sum, which needs no division by 1 + x for x in [0, 1].
    total = excess + 1.0
    excess -= total - 1.0
    excess += np.log(total, out=total)
    excess += values.clip(scalar, np.inf)
    return excess


def _compute_heaviside(values: Any, value_at_zero: float) -> Any:
    """Return `np.heaviside(values, value_at_zero)`."""
    if value_at_zero or getattr(values, "size", 1) < _MIN_LONG_SIZE:
        return np.heaviside(values, value_at_zero)
    steps = values.clip(0.0, 1.0)
    return np.ceil(steps, out=steps)


FAST_NUMPY = SimpleNamespace(**vars(np) | {"logaddexp": _compute_logaddexp, "heaviside": _compute_heaviside})
