"""The objective in the coordinates that a descent moves in: the original units, or standardized ones."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from derive.fitting.linear_algebra import AffineTransform
from derive.fitting.model.dataset import Dataset, count_rows, select_rows
from derive.fitting.model.objective_function import DerivativeOrder, HessianEvaluation, HessianOrder, ObjectiveFunction
from derive.fitting.types import FloatArray, IndexArray, RowBatch

_CENTERING_PASSES = 2  # the second removes what rounding left of a large mean


def compute_standardization(function: ObjectiveFunction, u: FloatArray) -> AffineTransform:
    """Return the map from coordinates in which each column has mean 0 and variance 1 to those of `function`.

    Unless the model is linear in all its parameters, each parameter is scaled by its curvature at `u` instead.
    """
    if any(len(predictor.indices) == function.parameter_count for predictor in function.designs):
        [row_sum] = function.objective.sums
        weights = function.compute_weights(row_sum, function.dataset.preview)
        mean_weight = 1 if weights is None else np.mean(weights)
        products = function.get_moments(row_sum)[:-1, :-1] / function.dataset.row_count / mean_weight
    else:
        products = function.evaluate(u, DerivativeOrder.GAUSS_NEWTON).hessian / 2
    from_parameters = function.transform.inverse
    basis = from_parameters.matrix.copy()
    for predictor in function.designs:
        if predictor.intercept_index is None:
            continue
        intercept = basis[:, predictor.indices[predictor.intercept_index]]
        coefficients = np.delete(predictor.indices, predictor.intercept_index)
        squared_norm = intercept @ products @ intercept or np.inf
        for _ in range(_CENTERING_PASSES):
            basis[:, coefficients] -= np.outer(intercept, intercept @ products @ basis[:, coefficients] / squared_norm)
    variances = np.abs(np.einsum("ij,ik,kj->j", basis, products, basis))
    return AffineTransform(basis / np.sqrt(np.where(variances > 0, variances, 1.0)), from_parameters.offset)


class ScaledObjective:
    """`function` at `transform.apply(point)`. Without a `transform`, a point is the vector of parameters itself."""

    shares_loss_with_gradient = True

    def __init__(self, function: ObjectiveFunction, transform: AffineTransform | None = None) -> None:
        self.function = function
        self.row_count = function.dataset.row_count
        self.is_original = transform is None
        self.transform = transform or function.transform.inverse

    def to_parameters(self, points: FloatArray) -> FloatArray:
        """Return the parameters at `points`."""
        return points if self.is_original else self.function.to_parameters(self.transform.apply(points))

    def to_point(self, theta: FloatArray) -> FloatArray:
        """Return the point of the parameters `theta`."""
        if self.is_original:
            return theta
        offset = self.function.to_coordinates(theta) - self.transform.offset
        return np.asarray(np.linalg.solve(self.transform.matrix, offset), dtype=float)

    def evaluate_hessian(self, point: FloatArray, order: HessianOrder = DerivativeOrder.HESSIAN) -> HessianEvaluation:
        """Return the loss at `point`, with its gradient and its Hessian of the kind `order`."""
        evaluation, matrix = self.function.evaluate(self.transform.apply(point), order), self.transform.matrix
        return HessianEvaluation(evaluation.value, evaluation.gradient @ matrix, matrix.T @ evaluation.hessian @ matrix)

    def compute_losses(self, points: FloatArray) -> FloatArray:
        """Return the loss on all rows at each of `points`."""
        return np.array([self.function.compute_value(u) for u in self.transform.apply(points)])

    def evaluate(self, point: FloatArray) -> tuple[float, FloatArray]:
        """Return the loss and the gradient on all rows at `point`."""
        evaluation = self.function.evaluate(self.transform.apply(point), DerivativeOrder.GRADIENT)
        return evaluation.value, evaluation.gradient @ self.transform.matrix

    def compute_gradient(self, point: FloatArray, batch: RowBatch | None) -> FloatArray:
        """Return the gradient at `point` as estimated from `batch`, or on all rows if `batch` is None."""
        if batch is None and self.function.objective.is_quadratic:
            gradient: FloatArray = self._at_origin.gradient + self._at_origin.hessian.dot(point)
            return gradient
        function = self.function if batch is None else self.function.with_dataset(Dataset.from_batch(batch))
        evaluation = function.evaluate(self.transform.apply(point), DerivativeOrder.GRADIENT, needs_value=False)
        return np.asarray(evaluation.gradient @ self.transform.matrix)

    def iterate_chunks(self) -> Iterator[tuple[RowBatch, int]]:
        """Yield each chunk of the dataset with its row count."""
        return ((chunk, count_rows(chunk)) for chunk in self.function.dataset.read_chunks())

    def iterate_batches(self, chunk: RowBatch, orders: IndexArray, batch_size: int) -> Iterator[RowBatch]:
        """Yield batches of `batch_size` rows of `chunk` for each row of `orders`."""
        return iterate_row_batches(chunk, orders, batch_size)

    @cached_property
    def _at_origin(self) -> HessianEvaluation:
        return self.evaluate_hessian(np.zeros(self.function.parameter_count))


def iterate_row_batches(chunk: RowBatch, orders: IndexArray, batch_size: int) -> Iterator[RowBatch]:
    """Yield the rows of `chunk`, `batch_size` at a time, in the order of each row of `orders`."""
    for order in orders:
        shuffled = select_rows(chunk, order)
        for first in range(0, len(order), batch_size):
            yield select_rows(shuffled, slice(first, first + batch_size))
