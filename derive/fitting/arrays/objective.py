"""An array objective on some rows, as a function of one flat vector of parameters."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from derive.errors import InputError, Option
from derive.fitting.arrays.compiled_derivation import CompiledDerivation
from derive.fitting.arrays.layout import ParameterLayout
from derive.fitting.model.dataset import count_rows, select_rows
from derive.fitting.training.scaled_objective import iterate_row_batches
from derive.fitting.types import FloatArray, IndexArray, RowBatch

_ADDITIVITY_TOLERANCE = 1e-9  # relative
_PROBE_ROWS = 30
_PROBE_SCALE = 0.1


class ArrayObjective:
    """The loss of `compiled` on `rows`, negated if it is to be maximized. It implements `BatchObjective`."""

    shares_loss_with_gradient = True

    def __init__(self, compiled: CompiledDerivation, layout: ParameterLayout, rows: RowBatch) -> None:
        self.compiled = compiled
        self.layout = layout
        self.rows = rows
        self.row_count = count_rows(rows)

    def compute_loss(self, point: FloatArray, batch: RowBatch | None = None) -> float:
        """Return the loss at `point` on all rows, or on `batch` as if it were the table."""
        [loss] = self.compiled.compute_loss(*self._get_arguments(point, batch))
        return float(self.compiled.sign * loss)

    def compute_losses(self, points: FloatArray) -> FloatArray:
        """Return the loss on all rows at each of `points`."""
        return np.array([self.compute_loss(point) for point in points])

    def evaluate(self, point: FloatArray) -> tuple[float, FloatArray]:
        """Return the loss and the gradient on all rows at `point`."""
        loss, *gradient = self.compiled.compute_loss_and_gradient(*self._get_arguments(point, None))
        return float(self.compiled.sign * loss), self._flatten_gradient(gradient)

    def compute_gradient(self, point: FloatArray, batch: RowBatch | None) -> FloatArray:
        """Return the gradient at `point` as estimated from `batch`, or on all rows if `batch` is None."""
        gradient = self._flatten_gradient(self.compiled.compute_gradient(*self._get_arguments(point, batch)))
        if batch is None or not self._is_sum_over_rows:
            return gradient
        # On no rows, only the penalty remains. The rest is scaled up to the whole table.
        no_rows = self._get_arguments(point, select_rows(batch, slice(0)))
        penalty = self._flatten_gradient(self.compiled.compute_gradient(*no_rows))
        return penalty + (gradient - penalty) * (self.row_count / count_rows(batch))

    def iterate_chunks(self) -> Iterator[tuple[RowBatch, int]]:
        """Yield the only chunk with its row count."""
        yield self.rows, self.row_count

    def iterate_batches(self, chunk: RowBatch, orders: IndexArray, batch_size: int) -> Iterator[RowBatch]:
        """Yield batches of `batch_size` rows of `chunk` for each row of `orders`."""
        return iterate_row_batches(chunk, orders, batch_size)

    def compute_loss_per_row(self, point: FloatArray) -> float:
        """Return the mean loss of a row at `point`, without the terms that hold no data."""
        loss = self.compute_loss(point) - self._compute_penalty(point)
        return loss / self.row_count if self._is_sum_over_rows else loss

    def _compute_penalty(self, point: FloatArray) -> float:
        [penalty] = self.compiled.compute_penalty(*self._get_arguments(point, None))
        return float(self.compiled.sign * penalty)

    @cached_property
    def _is_sum_over_rows(self) -> bool:
        """Whether the rows' losses are summed, as against averaged. Raise `InputError` if they are neither."""
        point = np.random.default_rng(0).uniform(_PROBE_SCALE / 2, _PROBE_SCALE, self.layout.size)
        rows = select_rows(self.rows, np.arange(_PROBE_ROWS) % self.row_count)
        parts = select_rows(rows, slice(_PROBE_ROWS // 3)), select_rows(rows, slice(_PROBE_ROWS // 3, None))
        try:
            penalty = self._compute_penalty(point)
            total, third, rest = (self.compute_loss(point, batch) - penalty for batch in (rows, *parts))
        except ValueError, IndexError:  # a parameter has one entry per row
            total = third = rest = np.nan
        for is_sum, expected in ((False, (third + 2 * rest) / 3), (True, third + rest)):
            if abs(total - expected) <= _ADDITIVITY_TOLERANCE * abs(total):
                return is_sum
        raise InputError(
            "this loss is neither a sum nor a mean of one term per row, so its rows cannot be split",
            t"Leave out {Option('batch_size')} and {Option('cv')}, and use gd, momentum or adam.",
            location="formula",
        )

    def _get_arguments(self, point: FloatArray, batch: RowBatch | None) -> tuple[Any, ...]:
        rows = self.rows if batch is None else batch
        return (*self.layout.split_vector(point), *rows.values(), *self.compiled.constants)

    def _flatten_gradient(self, parts: list[Any]) -> FloatArray:
        gradient = self.layout.join_values(parts)
        return gradient if self.compiled.sign > 0 else -gradient
