"""A fast path for well-conditioned nonlinear least squares on few rows, where the overhead per iteration dominates."""

import math
from operator import sub, truediv

import numpy as np

from derive.codegen.cholesky import invert_cholesky_factor
from derive.fitting.linear_algebra import invert_positive_definite
from derive.fitting.model.objective_function import ObjectiveFunction
from derive.fitting.model.predictors import Predictor
from derive.fitting.types import FloatArray, Iterates

_MAX_ROWS = 4096
_MAX_PARAMETERS = 12
_MAX_ITERATIONS = 25
_MAX_HALVINGS = 2
_MIN_DECREASE_RATIO = 0.25  # of the actual to the predicted decrease
_NEWTON_THRESHOLD = 0.05  # the relative predicted decrease below which the exact Hessian is used
_LOSS_ROUNDING = 1e-12
_STEP_TOLERANCE = 1e-7  # relative to each parameter; a Newton step leaves the square of its size
_MAX_CONDITION = 1e4
_MIN_EFFECT = 1e-6  # of a parameter on the curve, relative to the largest; a smaller one may be on a plateau


def minimize_by_gauss_newton(
    function: ObjectiveFunction, theta: FloatArray
) -> tuple[FloatArray, float, Iterates] | None:
    """Return a strict local minimum of `function` near `theta`, its loss and the path, by nearly undamped steps.

    Return None unless `function` is a small, unweighted and unbounded sum of squares, the steps converge, and the
    final Hessian is well-conditioned. The caller then uses the trust-region method.
    """
    objective, size = function.objective, len(theta)
    is_small = function.dataset.row_count <= _MAX_ROWS and size <= _MAX_PARAMETERS
    if not (is_small and objective.is_least_squares) or objective.is_linear or function.affine_outer is None:
        return None
    [row_sum] = objective.sums
    [residual] = row_sum.predictors
    factor, constant = function.affine_outer
    if function.bounds or row_sum.weight_kernel or len(residual.indices) < size or not factor > 0:
        return None
    try:
        path = _iterate_to_minimum(_SumOfSquares(function, residual), theta.tolist())
    except ArithmeticError:  # unlike NumPy's, Python's floats raise it
        return None
    if path is None:
        return None
    points = np.array([point for point, _ in path])
    *losses, loss = [squares * factor + constant for _, squares in path]
    return points[-1], loss, list(zip(points, losses, strict=False))


class _SumOfSquares:
    """The sum of `residual`² over the rows of `function`. Its small vectors are lists, which are faster than arrays."""

    def __init__(self, function: ObjectiveFunction, residual: Predictor) -> None:
        self._keys = function.objective.keys
        self._values = function.constants | function.dataset.read_all()
        self._residual = residual
        self._outputs = np.empty((1 + len(self._keys) + len(residual.second_derivatives), function.dataset.row_count))
        self._first_order = self._outputs[: 1 + len(self._keys)].T

    def evaluate(self, theta: list[float], is_exact: bool) -> tuple[float, list[float], list[list[float]]]:
        """Return the value at `theta`, half its gradient, and half its Hessian: Gauss-Newton's, unless `is_exact`."""
        residual, outputs, size = self._residual, self._outputs, len(theta)
        self._values.update(zip(self._keys, theta, strict=True))
        results = (residual.get_kernel(0, 1, 2) if is_exact else residual.get_kernel(0, 1))(self._values)
        for index, result in enumerate(results):
            outputs[index] = result
        (squares, *half_gradient), *rows = outputs[: len(results)].dot(self._first_order).tolist()
        half_hessian = [row[1:] for row in rows[:size]]
        for (row, column), products in zip(residual.second_derivatives, rows[size:], strict=False):
            half_hessian[row][column] = half_hessian[column][row] = half_hessian[row][column] + products[0]
        return squares, half_gradient, half_hessian


def _iterate_to_minimum(function: _SumOfSquares, theta: list[float]) -> list[tuple[list[float], float]] | None:
    """Return the points from `theta` to a strict local minimum of `function` with their values, or None."""
    path: list[tuple[list[float], float]] = []
    is_exact, halvings = False, 0
    origin, step, previous_squares, predicted_decrease = theta, theta, math.inf, 0.0
    for _ in range(_MAX_ITERATIONS):
        squares, half_gradient, half_hessian = function.evaluate(theta, is_exact)
        if not squares <= previous_squares * (1 + _LOSS_ROUNDING) - _MIN_DECREASE_RATIO * predicted_decrease:
            if (halvings := halvings + 1) > _MAX_HALVINGS or not path:
                return None
            step, predicted_decrease = [entry / 2 for entry in step], predicted_decrease / 2
            theta = list(map(sub, origin, step, strict=True))
            continue
        path.append((theta, squares))
        if (inverse := invert_cholesky_factor(half_hessian)) is None:
            return None
        scaled_gradient = [math.sumprod(row, half_gradient) for row in inverse]
        step = [math.sumprod(column, scaled_gradient) for column in zip(*inverse, strict=True)]
        if not (predicted_decrease := math.sumprod(scaled_gradient, scaled_gradient)) < math.inf:
            return None
        origin, theta, previous_squares = theta, list(map(sub, theta, step, strict=True)), squares
        is_negligible = max(map(abs, map(truediv, step, theta, strict=True))) <= _STEP_TOLERANCE
        if is_negligible and is_exact:
            return [*path, (theta, squares - predicted_decrease)] if _is_well_determined(theta, half_hessian) else None
        is_exact = is_exact or is_negligible or predicted_decrease < _NEWTON_THRESHOLD * squares
    return None


def _is_well_determined(theta: list[float], hessian: list[list[float]]) -> bool:
    """Return whether `hessian` is well-conditioned, and each parameter in `theta` has an effect on the curve."""
    effects = [abs(value) * math.sqrt(hessian[index][index]) for index, value in enumerate(theta)]
    inversion = invert_positive_definite(np.array(hessian))
    is_conditioned = inversion is not None and inversion.has_condition_below(_MAX_CONDITION)
    return is_conditioned and min(effects) > _MIN_EFFECT * max(effects)
