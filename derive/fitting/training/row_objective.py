"""An objective that is one sum over the rows plus a penalty, evaluated directly on a matrix of its columns."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from derive.algebra.to_sympy import get_symbol_key
from derive.codegen.kernel import compile_expressions
from derive.codegen.training_loop import RowProgram
from derive.fitting.model.dataset import count_rows, select_rows, sum_rows
from derive.fitting.training.row_program import build_row_program, derive_row_expressions
from derive.fitting.training.scaled_objective import ScaledObjective
from derive.fitting.types import FloatArray, IndexArray, RowBatch

_MAX_CACHED_CELLS = 32_000_000
_MAX_SINGLE_BLOCK_ROWS = 100_000  # longer tables are faster in cache-sized blocks on several threads
_MAX_LOSS_CELLS = 2**16  # points times rows that one call of the loss kernel evaluates
_MAX_UNROLLED_WEIGHTS = 64  # in a scalar loop, or in the kernel of a nonlinear model
_MAX_UNROLLED_TRANSFORM = 12  # weights, if the loop multiplies them by a dense matrix

type _Batch = tuple[FloatArray, ...]  # the design matrix, which is empty unless affine, and each further column


def supports_row_objective(scaled: ScaledObjective) -> bool:
    """Return whether `RowObjective` can wrap `scaled`."""
    if (row_sum := scaled.function.objective.single_sum) is None:
        return False
    size = scaled.function.parameter_count
    if len(row_sum.predictors) == 1 and row_sum.is_linear:
        return len(row_sum.predictors[0].indices) == size
    return size <= _MAX_UNROLLED_WEIGHTS


class RowObjective:
    """A `BatchObjective` that equals `scaled`, and holds its columns in an array of shape (column count, row count).

    For an affine model, the first columns are the design matrix in the coordinates of the descent, and the offset.
    """

    def __init__(self, scaled: ScaledObjective) -> None:
        function = scaled.function
        self.row_count = scaled.row_count
        self.factor = function.sum_factor * scaled.row_count  # of the mean over a batch
        self._scaled = scaled
        self._function = function
        self._size = function.parameter_count
        self._expressions = expressions = derive_row_expressions(
            function.objective, frozenset(function.dataset.preview)
        )
        self._constants = [function.constants[get_symbol_key(symbol)] for symbol in expressions.constants]
        self._to_parameters = function.transform @ scaled.transform
        self._arguments = (*expressions.variables, *expressions.columns, *expressions.constants)
        self._gradient_kernel = compile_expressions(expressions.derivatives, self._arguments)
        self._loss_kernel = compile_expressions((expressions.loss,), self._arguments)
        self._is_penalised = function.objective.is_penalised
        self._is_transformed = not scaled.is_original and (self._is_penalised or not expressions.is_affine)
        self.is_quadratic = function.objective.is_quadratic
        self.shares_loss_with_gradient = self._single_block is None

    @cached_property
    def columns(self) -> FloatArray | None:
        """The columns of all rows, or None if the table is streamed or too large to copy."""
        dataset = self._function.dataset
        if dataset.is_streamed or self.row_count * (self._size + len(self._expressions.columns)) > _MAX_CACHED_CELLS:
            return None
        return self._build_columns(dataset.read_all())

    @property
    def supports_scalar_loop(self) -> bool:
        """Whether `program` is small enough to generate."""
        return self._size <= (_MAX_UNROLLED_TRANSFORM if self._is_transformed else _MAX_UNROLLED_WEIGHTS)

    @cached_property
    def program(self) -> RowProgram:
        """The gradient as a scalar loop computes it, given `program_constants`."""
        return build_row_program(self._function.objective, self._expressions, is_transformed=self._is_transformed)

    @cached_property
    def program_constants(self) -> FloatArray:
        """The values of the constants of `program`."""
        transform = np.column_stack([self._to_parameters.matrix, self._to_parameters.offset])
        return np.append(np.array(self._constants, dtype=float), transform if self._is_transformed else [])

    def complete_losses(self, totals: FloatArray, points: FloatArray) -> FloatArray:
        """Return the loss at each of `points`, where the rows' losses add up to the entry of `totals`."""
        function = self._function
        values = function.bind_parameters(self._scaled.to_parameters(points).T)
        values[function.objective.sum_keys[0]] = totals
        [losses] = function.objective.outer.get_kernel(0)(values)
        return np.asarray(np.where(function.is_feasible(values), losses, math.inf))

    def compute_losses(self, points: FloatArray) -> FloatArray:
        """Return the loss on all rows at each of `points`."""
        if (batch := self._single_block) is None:
            return self._scaled.compute_losses(points)
        group_size = max(_MAX_LOSS_CELLS // self.row_count, 1)
        totals = np.empty(len(points))
        for first in range(0, len(points), group_size):
            [losses] = self._loss_kernel(*self._get_arguments(points[first : first + group_size], batch))
            totals[first : first + group_size] = sum_rows(losses, self.row_count)
        return self.complete_losses(totals, points)

    def evaluate(self, point: FloatArray) -> tuple[float, FloatArray]:
        """Return the loss and the gradient on all rows at `point`."""
        return self._scaled.evaluate(point)

    def compute_gradient(self, point: FloatArray, batch: _Batch | None) -> FloatArray:
        """Return the gradient at `point` as estimated from `batch`, or on all rows if `batch` is None."""
        if batch is None and (batch := self._single_block) is None:
            return self._scaled.compute_gradient(point, None)
        design, row_count = batch[0], batch[0].shape[1]
        derivatives = self._gradient_kernel(*self._get_arguments(point, batch))
        gradient: FloatArray
        if not self._expressions.is_affine:
            totals = np.array([_sum_defined(derivative, row_count) for derivative in derivatives])
            gradient = self._apply_chain_rule(totals)
        elif type(derivatives[0]) is np.ndarray:
            gradient = design.dot(derivatives[0])
        else:
            gradient = design.sum(axis=1) * derivatives[0]
        gradient *= self.factor / row_count
        if self._is_penalised:
            values = self._function.bind_parameters(self._scaled.to_parameters(point))
            gradient += self._apply_chain_rule(np.array(self._function.objective.penalty.get_kernel(1)(values)))
        return np.asarray(gradient)

    def iterate_chunks(self) -> Iterator[tuple[RowBatch, int]]:
        """Yield each chunk of the dataset with its row count."""
        return self._scaled.iterate_chunks()

    def gather_columns(self, chunk: RowBatch, order: IndexArray) -> FloatArray:
        """Return the columns of the rows of `chunk` at the indices `order`."""
        if self.columns is None:
            return self._build_columns(select_rows(chunk, order))
        return self.columns.take(order, axis=1)

    def iterate_batches(self, chunk: RowBatch, orders: IndexArray, batch_size: int) -> Iterator[_Batch]:
        """Yield batches of `batch_size` rows of `chunk` for each row of `orders`."""
        for order in orders:
            shuffled = self.gather_columns(chunk, order)
            full_count = len(order) // batch_size
            full_batches = shuffled[:, : full_count * batch_size].reshape(len(shuffled), full_count, batch_size)
            design, *others = self._split_columns(full_batches)
            yield from zip(np.ascontiguousarray(design.swapaxes(0, 1)), *others, strict=True)
            if len(order) % batch_size:
                yield self._split_columns(shuffled[:, full_count * batch_size :])

    @cached_property
    def _single_block(self) -> _Batch | None:
        """The batch of all rows, if one pass over it is the fastest way to a full-batch gradient."""
        is_faster = self.row_count <= _MAX_SINGLE_BLOCK_ROWS and not self.is_quadratic
        return self._split_columns(self.columns) if is_faster and self.columns is not None else None

    @cached_property
    def _has_offset(self) -> bool:
        """Whether an affine predictor may be nonzero at the origin."""
        return self.columns is None or bool(self.columns[self._size].any())

    def _split_columns(self, columns: FloatArray) -> _Batch:
        design_size = self._size if self._expressions.is_affine else 0
        return (columns[:design_size], *columns[design_size:])

    def _build_columns(self, rows: RowBatch) -> FloatArray:
        design_width = self._size + 1 if self._expressions.is_affine else 0
        columns = np.empty((design_width + len(self._expressions.columns), count_rows(rows)))
        for index, symbol in enumerate(self._expressions.columns, design_width):
            columns[index] = rows[get_symbol_key(symbol)]
        if design_width:
            [design] = self._function.designs.values()
            unscaled, transform = design(rows), self._scaled.transform
            coefficients = np.column_stack([transform.matrix, transform.offset])[design.predictor.indices]
            np.dot(coefficients.T, unscaled[:-1], out=columns[:design_width])
            columns[self._size] += unscaled[-1]
        return columns

    def _get_arguments(self, point: FloatArray, batch: _Batch) -> tuple[Any, ...]:
        """Return the kernels' arguments for `batch`. If `point` has a row for each of several points, so do they."""
        if not self._expressions.is_affine:
            theta = self._to_parameters.apply(point) if self._is_transformed else point
            return (*(theta if theta.ndim == 1 else theta.T[:, :, None]), *batch[1:], *self._constants)
        predictor = point.dot(batch[0])
        if self._has_offset:
            predictor += batch[1]
        return (predictor, *batch[2:], *self._constants)

    def _apply_chain_rule(self, by_parameter: FloatArray) -> FloatArray:
        return np.asarray(by_parameter @ self._to_parameters.matrix) if self._is_transformed else by_parameter


def _sum_defined(derivatives: Any, row_count: int) -> float:
    """Return the sum of `derivatives` over `row_count` rows. A NaN results from 0·∞ and counts as its limit 0."""
    total = float(np.add.reduce(derivatives) if isinstance(derivatives, np.ndarray) else derivatives * row_count)
    return float(np.nansum(derivatives)) if math.isnan(total) else total
