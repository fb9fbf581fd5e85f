"""Runs the generated scalar loop where it beats NumPy: on tiny batches, or compiled."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from derive.codegen.jit import is_jit_available, request_compiled_loop
from derive.codegen.kernel import compile_function
from derive.codegen.training_loop import LOOP_FUNCTION_NAME, BatchLayout, generate_loss_loop, generate_scalar_loop
from derive.expression.traversal import count_nodes
from derive.fitting.training.row_objective import RowObjective
from derive.fitting.training.types import LossFunction, Schedule
from derive.fitting.types import FloatArray, IndexArray, RowBatch

# The cost model, in seconds. It counts operations instead of timing them, so that a run is reproducible.
_INTERPRETED_OPERATION = 2e-8
_VECTORIZED_OPERATION = 7e-10
_VECTOR_UPDATE_OVERHEAD = 6e-6
_OPERATIONS_PER_WEIGHT = 5
_MAX_INTERPRETED_BATCH = 16

_NO_ORDER = np.arange(0)


class ScalarLoop:
    """The scalar loop that trains `objective` on `schedule`."""

    def __init__(self, objective: RowObjective, schedule: Schedule) -> None:
        self._objective = objective
        self._schedule = schedule
        self._batch_size = schedule.batch_size or objective.row_count
        self._has_failed = False
        self._compiled_loop: Callable[..., Any] | None = None

    @staticmethod
    def is_applicable(objective: RowObjective, schedule: Schedule) -> bool:
        """Return whether a scalar loop can ever be the faster one for `objective` on `schedule`."""
        is_tiny = (schedule.batch_size or objective.row_count) <= _MAX_INTERPRETED_BATCH
        return objective.supports_scalar_loop and (is_tiny or is_jit_available())

    @property
    def is_compiled(self) -> bool:
        """Whether the last call of `run` was completed by compiled code."""
        return self._compiled_loop is not None and not self._has_failed

    def run(
        self, state: list[FloatArray], update_count: int, epoch_count: int, rows: tuple[RowBatch, IndexArray] | None
    ) -> list[FloatArray] | None:
        """Return `state` after `epoch_count` further passes, which follow `update_count` updates.

        `rows` are a chunk and the flat order of its indices, or None for the full batch. Return None if the vector
        loop should do the work: it is faster, or a value is not finite, which NumPy's arithmetic handles.
        """
        objective, schedule = self._objective, self._schedule
        if self._has_failed or (rows is None and objective.columns is None):
            return None
        row_count = objective.row_count if rows is None else len(rows[1]) // epoch_count
        function = self._compiled_loop = self._compiled_loop or self._request_compiled_loop(epoch_count * row_count)
        if function is None and not self._is_faster_interpreted:
            return None
        flat_state: Any = np.concatenate(state)
        constants: Any = objective.program_constants
        order: Any = _NO_ORDER if rows is None else rows[1]
        columns: Any = self._column_list
        if rows is not None and (function is None or not columns):
            columns, order = objective.gather_columns(*rows), np.arange(len(order))
        if function is None:
            function = _load_interpreted(self._source)
            flat_state, constants, order, *columns = (
                array.tolist() for array in (flat_state, constants, order, *columns)
            )
        settings = (objective.factor, float(schedule.rate), float(schedule.decay), float(update_count))
        try:
            function(flat_state, constants, order, row_count, epoch_count, self._batch_size, *settings, *columns)
        except ArithmeticError, ValueError:
            flat_state = [np.nan]
        flat_state = np.asarray(flat_state)
        self._has_failed = not math.isfinite(sum(flat_state.tolist()))
        if self._has_failed:
            return None
        return [flat_state] if len(state) == 1 else list(flat_state.reshape(len(state), -1))

    def get_loss_function(self) -> LossFunction | None:
        """Return a compiled `RowObjective.compute_losses` once the training loop is compiled, unless that is slower."""
        objective = self._objective
        if not self.is_compiled or objective.is_quadratic or not (columns := self._column_list):
            return None
        if (sum_losses := request_compiled_loop(self._loss_source, 0, math.inf)) is None:
            return None

        def compute_losses(points: FloatArray) -> FloatArray:
            totals = np.empty(len(points))
            sum_losses(points, objective.program_constants, totals, objective.row_count, *columns)
            is_finite = np.isfinite(totals).all() and np.isfinite(points).all()
            return objective.complete_losses(totals, points) if is_finite else objective.compute_losses(points)

        return compute_losses

    @cached_property
    def _column_list(self) -> list[FloatArray]:
        """Each of `RowObjective.columns`, or none if they are not held in memory."""
        return [] if (columns := self._objective.columns) is None else list(columns)

    @cached_property
    def _loss_source(self) -> str:
        return generate_loss_loop(self._objective.program)

    @cached_property
    def _source(self) -> str:
        layouts = {None: BatchLayout.ALL_ROWS, 1: BatchLayout.SINGLE_ROW}
        layout = layouts.get(self._schedule.batch_size, BatchLayout.MINI_BATCH)
        return generate_scalar_loop(self._schedule.method, self._objective.program, layout)

    @cached_property
    def _seconds_per_row(self) -> tuple[float, float]:
        """The estimated time of the interpreted scalar loop and of the vector loop."""
        program = self._objective.program
        distinct_terms = program.row_terms[:1] if program.is_affine else program.row_terms
        operation_count = sum(map(count_nodes, distinct_terms)) + _OPERATIONS_PER_WEIGHT * len(program.gradient)
        overhead = _VECTOR_UPDATE_OVERHEAD * len(distinct_terms) / self._batch_size
        return operation_count * _INTERPRETED_OPERATION, operation_count * _VECTORIZED_OPERATION + overhead

    @property
    def _is_faster_interpreted(self) -> bool:
        interpreted, vectorized = self._seconds_per_row
        return interpreted < vectorized

    def _request_compiled_loop(self, row_visits: int) -> Callable[..., Any] | None:
        if not is_jit_available():
            return None
        seconds_per_row = min(self._seconds_per_row)
        planned_visits = 0 if self._schedule.may_stop_early else self._schedule.epochs * self._objective.row_count
        return request_compiled_loop(self._source, row_visits * seconds_per_row, planned_visits * seconds_per_row)


@lru_cache(64)
def _load_interpreted(source: str) -> Callable[..., Any]:
    return compile_function(source, LOOP_FUNCTION_NAME)
