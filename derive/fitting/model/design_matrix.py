"""The design matrix of an affine predictor, in well-conditioned coordinates."""

import threading
from functools import cached_property
from typing import Any

import numpy as np

from derive.codegen.kernel import Values
from derive.fitting.linear_algebra import AffineTransform, compute_gram, stack_columns
from derive.fitting.model.dataset import count_rows
from derive.fitting.model.predictors import Predictor
from derive.fitting.types import FloatArray, RowBatch

_BATCH_CELLS = 360_000
_MIN_BATCH_SIZE = 6000  # shorter columns leave the threads contending for the GIL
_MAX_BATCH_SIZE = 131_072
_MIN_UNCOPIED_ROWS = 16_384
_MAX_UNCOPIED_WIDTH = 3
_MAX_SQUARED_OFFSET = 1e3  # of a column's center, relative to its variance
_NEAR_DEPENDENCE = 1e-3  # the singular value of the normalized columns below which they are orthogonalized
_CELL_ROUNDING = 1e-14
_ONES = np.ones(256)
_RIDGE = 1e-12  # keeps the normal equations of the preview solvable


class DesignMatrix:
    """The columns of `predictor`, whose value is `(u, 1) @ design(batch)` at the parameters `transform.apply(u)`.

    If the predictor has an intercept, each column is centered on its mean in `preview`, so that a large offset such
    as a Unix time costs no digits.
    """

    def __init__(self, predictor: Predictor, constants: Values, preview: RowBatch) -> None:
        self.predictor = predictor
        self.constants = constants
        self.width = len(predictor.variables) + 1
        self.batch_size = min(_MAX_BATCH_SIZE, max(_MIN_BATCH_SIZE, _BATCH_CELLS // self.width))
        self.transform = AffineTransform.make_identity(self.width - 1)
        self.centers = np.zeros(self.width)
        self._rotation: FloatArray | None = None
        self._buffers: dict[int, FloatArray] = {}
        self._preview = preview
        row_count = count_rows(preview)
        self._preview_columns = stack_columns(self._compute_raw_columns(preview), (row_count,))
        if (intercept := predictor.intercept_index) is not None:
            self.centers = np.add.reduce(self._preview_columns, 1) / row_count
            self.centers[intercept] = 0
            compensation = self.centers * self._preview_columns[intercept, 0]
            self.transform.matrix[intercept] -= compensation[:-1]
            self.transform.offset[intercept] = -compensation[-1]

    def _compute_raw_columns(self, batch: RowBatch) -> list[Any]:
        return self.predictor.columns({**self.constants, **batch})

    def orthogonalize(self) -> None:
        """Rotate the coordinates if the columns are nearly but not exactly dependent, as the powers of a year are."""
        raw_columns = self._preview_columns[:-1]
        columns = raw_columns - self.centers[:-1, None]
        norms = np.linalg.norm(columns, axis=1)
        if not (np.isfinite(norms).all() and norms.all()) or len(columns) > columns.shape[1]:
            return
        columns /= norms[:, None]
        if np.linalg.eigvalsh(compute_gram(columns))[0] > _NEAR_DEPENDENCE**2:
            return
        left_vectors, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
        magnitudes = np.linalg.norm(raw_columns, axis=1) / norms
        if _CELL_ROUNDING * np.linalg.norm(magnitudes * left_vectors[:, -1]) < singular_values[-1] < _NEAR_DEPENDENCE:
            rotation = left_vectors / singular_values / norms[:, None]
            self.transform @= AffineTransform(rotation, np.zeros(len(rotation)))
            self._rotation = rotation

    def __call__(self, batch: RowBatch) -> FloatArray:
        """Return the columns for `batch`, shape (width, row count). The thread's next call overwrites them."""
        if batch is self._preview:
            return self._rotate_columns(self._preview_columns - self.centers[:, None])
        thread_id = threading.get_ident()
        columns = self._buffers.get(thread_id)
        is_new_buffer = columns is None or columns.shape[1] != count_rows(batch)
        if columns is None or is_new_buffer:
            columns = self._buffers[thread_id] = np.empty((self.width, count_rows(batch)))
        for column, raw, center in zip(columns, self._compute_raw_columns(batch), self.centers.tolist(), strict=True):
            if isinstance(raw, np.ndarray):
                np.subtract(raw, center, out=column)
            elif is_new_buffer:
                column.fill(raw - center)
        return self._rotate_columns(columns)

    def _rotate_columns(self, columns: FloatArray) -> FloatArray:
        return columns if self._rotation is None else np.vstack([self._rotation.T @ columns[:-1], columns[-1]])

    def compute_gram(self, batch: RowBatch, weights: Any = None) -> FloatArray:
        """Return the Gram matrix of the columns for `batch`, with optional row `weights`."""
        if weights is None and count_rows(batch) >= _MIN_UNCOPIED_ROWS and self._is_nearly_centered:
            return self._compute_gram_in_place(batch)
        return compute_gram(self(batch), weights)

    @cached_property
    def _is_nearly_centered(self) -> bool:
        """Whether there are few columns, and centering their Gram matrix afterward loses at most three digits."""
        if self.width > _MAX_UNCOPIED_WIDTH or self._rotation is not None:
            return False
        return bool(np.all(self.centers**2 <= _MAX_SQUARED_OFFSET * self._preview_columns.var(axis=1)))

    def _compute_gram_in_place(self, batch: RowBatch) -> FloatArray:
        """Return the Gram matrix for `batch` from dot products of its own arrays, which saves copying them."""
        columns = self.predictor.unsigned_columns({**self.constants, **batch})
        arrays = [column for column in columns if isinstance(column, np.ndarray)]
        row_count = count_rows(batch)
        gram = np.full((len(arrays) + 1, len(arrays) + 1), float(row_count))
        for row, array in enumerate(arrays):
            for other in reversed(range(row, len(arrays))):  # two arrays load from memory faster together
                gram[row, other] = gram[other, row] = array.dot(arrays[other])
            gram[row, -1] = gram[-1, row] = _sum_cells(array)
        # Each centered column is a signed array, or a constant, minus its center times ones.
        coefficients = np.zeros((self.width, len(gram)))
        array_indices = iter(range(len(arrays)))
        for row, (column, sign) in enumerate(zip(columns, self.predictor.column_signs, strict=True)):
            if isinstance(column, np.ndarray):
                coefficients[row, next(array_indices)] = sign
            else:
                coefficients[row, -1] = sign * column
        coefficients[:, -1] -= self.centers
        return np.asarray(coefficients @ gram @ coefficients.T)

    def fit_constant_levels(self, levels: FloatArray) -> FloatArray:
        """Return, for each of `levels`, the coordinates at which the predictor is closest to it on the preview."""
        columns = self._rotate_columns(np.nan_to_num(self._preview_columns - self.centers[:, None], posinf=0, neginf=0))
        norms = np.linalg.norm(columns[:-1], axis=1) + np.finfo(float).tiny
        normalized = columns[:-1] / norms[:, None]
        right_sides = np.column_stack([-normalized @ columns[-1], normalized.sum(axis=1)])
        solutions = np.linalg.solve(compute_gram(normalized) + _RIDGE * np.eye(len(norms)), right_sides)
        at_zero, per_level = solutions.T / norms
        coordinates: FloatArray = at_zero + levels[:, None] * per_level
        return coordinates


def _sum_cells(array: FloatArray) -> float:
    """Return the sum of `array` through a matrix-vector product, which is faster than `np.sum`."""
    blocked_count = len(array) - len(array) % len(_ONES)
    return float(array[:blocked_count].reshape(-1, len(_ONES)).dot(_ONES).sum() + array[blocked_count:].sum())
