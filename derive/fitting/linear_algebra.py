"""Dense linear algebra shared by the objective function, the solvers and inference."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from derive.codegen.cholesky import bound_scaled_condition, invert_cholesky_factor
from derive.fitting.types import FloatArray

MIN_RECIPROCAL_CONDITION = 2e-14  # of a Hessian scaled to a unit diagonal; below it the Hessian counts as singular

# BLAS level 3 is slower than one matrix-vector product per column on a long matrix with this few columns.
_MAX_NARROW_COLUMNS = 12
_MIN_LONG_ROWS = 2000
_MIN_SCALE = 1e-150
_MAX_UNROLLED_SIZE = 8


class AffineTransform:
    """The change of coordinates `x -> matrix @ x + offset`."""

    def __init__(self, matrix: FloatArray, offset: FloatArray) -> None:
        self.matrix = matrix
        self.offset = offset

    @staticmethod
    def make_identity(size: int) -> AffineTransform:
        """Return a new identity transform on `size` coordinates."""
        matrix = np.zeros((size, size))
        matrix.flat[:: size + 1] = 1
        return AffineTransform(matrix, np.zeros(size))

    def apply(self, points: FloatArray) -> FloatArray:
        """Return the image of `points`, whose last axis holds the coordinates."""
        image: FloatArray = points.dot(self.matrix.T) + self.offset
        return image

    @cached_property
    def inverse(self) -> AffineTransform:
        matrix = np.asarray(np.linalg.inv(self.matrix), dtype=float)
        return AffineTransform(matrix, -matrix @ self.offset)

    def __matmul__(self, inner: AffineTransform) -> AffineTransform:
        return AffineTransform(self.matrix @ inner.matrix, self.apply(inner.offset))


class ScaledEigensystem(NamedTuple):
    """The eigendecomposition of `matrix / outer(scales, scales)`, with ascending eigenvalues."""

    eigenvalues: FloatArray
    eigenvectors: FloatArray
    scales: FloatArray

    @property
    def directions(self) -> FloatArray:
        """The eigenvectors in the unscaled coordinates, one per column."""
        return self.eigenvectors / self.scales[:, None]


class Inversion(NamedTuple):
    """A `factor` with `factor @ factor.T == inv(matrix)`, for a positive definite `matrix`."""

    matrix: FloatArray
    factor: FloatArray
    condition_bound: float  # the trace of `matrix` times that of its inverse, after scaling to a unit diagonal

    def has_condition_below(self, condition_number: float) -> bool:
        """Return whether `matrix`, scaled to a unit diagonal, is better conditioned than `condition_number`."""
        if self.condition_bound < condition_number:
            return True
        scales = np.sqrt(self.matrix.diagonal())
        eigenvalues = np.linalg.eigvalsh(self.matrix / scales / scales[:, None])
        return float(eigenvalues[0]) * condition_number > float(eigenvalues[-1]) > 0


def invert_positive_definite(matrix: FloatArray) -> Inversion | None:
    """Return the inversion of the symmetric `matrix`, or None unless it is finite and has a Cholesky factor."""
    if not min(matrix.diagonal().tolist()) > _MIN_SCALE**2:
        return None
    if len(matrix) <= _MAX_UNROLLED_SIZE:
        rows = matrix.tolist()
        if (inverse := invert_cholesky_factor(rows)) is None:
            return None
        return Inversion(matrix, np.array(inverse).T, bound_scaled_condition(rows, inverse))
    if not np.isfinite(matrix.sum()):
        return None
    scales = np.sqrt(matrix.diagonal())[:, None]
    try:
        factor = np.linalg.inv(np.linalg.cholesky(matrix / scales / scales.T, upper=True))
    except np.linalg.LinAlgError:
        return None
    return Inversion(matrix, factor / scales, len(matrix) * float(np.vdot(factor, factor)))


def decompose_scaled(matrix: FloatArray, scales: FloatArray | None = None) -> ScaledEigensystem:
    """Return the eigendecomposition of the finite symmetric `matrix` after dividing both axes by `scales`.

    The default `scales` give a unit diagonal. A scale that is zero or has underflowed is replaced by 1.
    """
    if scales is None:
        scales = np.sqrt(np.abs(matrix.diagonal()))
    if not min(scales.tolist()) > _MIN_SCALE:
        scales = np.where(scales > _MIN_SCALE, scales, 1.0)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix / scales / scales[:, None])
    return ScaledEigensystem(eigenvalues, eigenvectors, scales)


def compute_inverse_factor(hessian: FloatArray) -> FloatArray | None:
    """Return `factor` with `factor @ factor.T == inv(hessian)`, or None unless `hessian` is positive definite."""
    inversion = invert_positive_definite(hessian)
    return inversion.factor if inversion and inversion.has_condition_below(1 / MIN_RECIPROCAL_CONDITION) else None


def compute_gram(columns: FloatArray, weights: Any = None) -> FloatArray:
    """Return `(columns * weights) @ columns.T` for `columns` of shape (column count, row count).

    `weights` is None, a scalar, or one value per row.
    """
    column_count, row_count = columns.shape
    if weights is not None and not np.ndim(weights):
        return compute_gram(columns) * float(weights)
    if column_count > _MAX_NARROW_COLUMNS and weights is not None and weights.min() >= 0:
        return compute_gram(columns * np.sqrt(weights))  # a product with its own transpose takes half the work
    weighted = columns if weights is None else columns * weights
    if column_count > _MAX_NARROW_COLUMNS or row_count < _MIN_LONG_ROWS:
        return np.asarray(np.dot(weighted, columns.T))  # unlike @, np.dot releases the GIL here
    gram = np.empty((column_count, column_count))
    for index in range(column_count):
        gram[index, index:] = gram[index:, index] = columns[index:].dot(weighted[index])
    return gram


def stack_columns(columns: list[Any], shape: tuple[int, ...]) -> FloatArray:
    """Return `columns`, each broadcast to `shape`, stacked along a new first axis."""
    stack = np.empty((len(columns), *shape))
    for index, column in enumerate(columns):
        stack[index] = column
    return stack
