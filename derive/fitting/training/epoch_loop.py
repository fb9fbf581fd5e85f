"""Runs an update rule epoch by epoch, and records the trajectory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from derive.fitting.parallel import BackgroundTasks, limit_blas_threads
from derive.fitting.training.compiled_update import compile_update
from derive.fitting.training.row_objective import RowObjective
from derive.fitting.training.row_shuffler import RowShuffler
from derive.fitting.training.scalar_loop import ScalarLoop
from derive.fitting.training.types import (
    BatchObjective,
    LossFunction,
    Schedule,
    StopCondition,
    Trajectory,
    choose_recorded_epochs,
)
from derive.fitting.types import FloatArray, IndexArray, Progress, ProgressCallback

_ROWS_PER_CALL = 2**17  # between calls of a loop, Ctrl-C is handled and progress is reported

# A segment is a run of epochs whose losses are computed and tested together. Its work is counted in row visits.
_MAX_SEGMENT_WORK = 2**19
_UNCOMPILED_UPDATE_WORK = 256
_MIN_SEGMENT_EPOCHS = 3
_SEGMENT_GROWTH_DIVISOR = 8  # of the epochs so far, which bounds the fraction that runs past the stop
_MIN_BACKGROUND_ROWS = 4096
_MAX_UNTESTED_SEGMENTS = 2


def run_epochs(
    objective: BatchObjective,
    start: FloatArray,
    schedule: Schedule,
    should_stop: StopCondition,
    on_progress: ProgressCallback | None,
) -> Trajectory:
    """Train `objective` from `start` for `schedule.epochs`, or until `should_stop` holds at a recorded epoch.

    `on_progress` receives the progress.
    """
    segments = []
    is_long = objective.row_count >= _MIN_BACKGROUND_ROWS
    with limit_blas_threads() if is_long else nullcontext(), BackgroundTasks() as tasks:
        for segment in _Trainer(objective, start, schedule, on_progress, tasks).iterate_segments():
            stops = should_stop(segment.points, segment.losses)
            segments.append(segment.truncate(stops))
            if stops.any():
                break
    return Trajectory(*map(np.concatenate, zip(*segments, strict=True)))


class _Trainer:
    """The state of one run. Each piece of work goes to the scalar loop if that accepts it, else to the vector loop."""

    def __init__(
        self,
        objective: BatchObjective,
        start: FloatArray,
        schedule: Schedule,
        on_progress: ProgressCallback | None,
        tasks: BackgroundTasks,
    ) -> None:
        self._objective = objective
        self._schedule = schedule
        self._on_progress = on_progress
        self._tasks = tasks
        self._update = compile_update(schedule.method)
        self._state = self._update.make_initial_state(start)
        self._update_count = 0
        self._row_visits = 0
        self._loss = float(objective.compute_losses(start[None])[0]) if on_progress else math.nan
        self._shuffler = RowShuffler(objective.row_count, schedule, tasks)
        self._scalar_loop = None
        if isinstance(objective, RowObjective) and ScalarLoop.is_applicable(objective, schedule):
            self._scalar_loop = ScalarLoop(objective, schedule)

    def iterate_segments(self) -> Iterator[Trajectory]:
        """Yield the trajectory in consecutive parts. Training runs ahead while a worker computes their losses."""
        epochs = choose_recorded_epochs(self._schedule.epochs)
        epoch_counts = np.diff(epochs, append=epochs[-1]).tolist()
        pending: deque[tuple[Trajectory, Callable[[], None] | None]] = deque()
        min_length = 1 if self._schedule.may_stop_early else _MIN_SEGMENT_EPOCHS
        first = 0
        while first < len(epochs):
            affordable_count = self._count_affordable_epochs()
            length = min(max(epochs[first] // _SEGMENT_GROWTH_DIVISOR, min_length), affordable_count)
            last = max(int(epochs.searchsorted(epochs[first] + length)), first + 1)
            points, losses = self._record_epochs(epoch_counts[first:last])
            last = first + len(points)
            segment = Trajectory(epochs[first:last], points, losses)
            is_short = last < len(epochs) and epochs[last] - epochs[first] <= affordable_count
            runs_ahead = is_short and self._repays_background_task(segment)
            pending.append((segment, self._start_losses(segment, runs_ahead)))
            while len(pending) > (_MAX_UNTESTED_SEGMENTS if runs_ahead else 0):
                segment, wait_for_losses = pending.popleft()
                if wait_for_losses:
                    wait_for_losses()
                self._loss = float(segment.losses[-1])
                yield segment
            first = last

    def _repays_background_task(self, segment: Trajectory) -> bool:
        """Return whether `segment` lacks losses that take longer than a thread switch, and training can go on."""
        is_long = self._objective.row_count >= _MIN_BACKGROUND_ROWS
        return bool(is_long and np.isnan(segment.losses).any() and np.isfinite(segment.points[-1]).all())

    def _start_losses(self, segment: Trajectory, may_defer: bool) -> Callable[[], None] | None:
        """Fill in the losses of `segment`. With `may_defer`, a worker may do so: then return its wait function."""
        compiled = self._scalar_loop.get_loss_function() if self._scalar_loop else None
        fill_losses = partial(_fill_losses, segment, compiled or self._objective.compute_losses)
        if may_defer and not self._tasks.has_backlog:
            return self._tasks.submit(fill_losses)
        fill_losses()
        return None

    def _count_affordable_epochs(self) -> int:
        """Return the number of epochs whose work fits in one segment, which may be 0."""
        work = row_count = self._objective.row_count
        if not (self._scalar_loop and self._scalar_loop.is_compiled):
            work += _UNCOMPILED_UPDATE_WORK * math.ceil(row_count / (self._schedule.batch_size or row_count))
        return _MAX_SEGMENT_WORK // work

    def _record_epochs(self, epoch_counts: list[int]) -> tuple[FloatArray, FloatArray]:
        """Run each of `epoch_counts`. Return the point before each, and its loss, or NaN if that was not computed.

        The record ends early with a point that is not finite.
        """
        points, losses = [], []
        for epoch_count in epoch_counts:
            points.append(self._state[0])
            if not np.isfinite(points[-1]).all():
                losses.append(math.nan)
                break
            losses.append(self._run_epochs(epoch_count))
        return np.array(points), np.array(losses)

    def _run_epochs(self, epoch_count: int) -> float:
        """Run `epoch_count` epochs. Return the loss before them if the first gradient gave it, and otherwise NaN."""
        objective, batch_size = self._objective, self._schedule.batch_size
        if batch_size:
            for chunk, orders in self._iterate_orders(epoch_count, batch_size):
                if not self._run_scalar_loop(len(orders), (chunk, orders.ravel())):
                    self._run_vector_loop(
                        objective.iterate_batches(chunk, orders, batch_size), objective.compute_gradient
                    )
                self._record_work(len(orders) * math.ceil(orders.shape[1] / batch_size), orders.size)
            return math.nan
        loss = math.nan
        if epoch_count and objective.shares_loss_with_gradient:
            if not self._run_scalar_loop(1, None):
                loss, gradient = objective.evaluate(self._state[0])
                self._run_vector_loop([None], lambda *_: gradient)
            self._record_work(1, objective.row_count)
            epoch_count -= 1
        for count in _split_count(epoch_count, _ROWS_PER_CALL // objective.row_count):
            if not self._run_scalar_loop(count, None):
                self._run_vector_loop(repeat(None, count), objective.compute_gradient)
            self._record_work(count, count * objective.row_count)
        return loss

    def _iterate_orders(self, epoch_count: int, batch_size: int) -> Iterator[tuple[Any, IndexArray]]:
        """Yield chunks with shuffled row indices for `epoch_count` epochs, split only at multiples of `batch_size`."""
        rows_per_call = max(_ROWS_PER_CALL // batch_size, 1) * batch_size
        max_count = max(_ROWS_PER_CALL // self._objective.row_count, 1)
        while epoch_count:
            for chunk, chunk_size in self._objective.iterate_chunks():
                orders = self._shuffler.take_orders(chunk_size, min(epoch_count, max_count))
                for first in range(0, chunk_size, rows_per_call):
                    yield chunk, orders[:, first : first + rows_per_call]
            epoch_count -= len(orders)

    def _run_scalar_loop(self, epoch_count: int, rows: tuple[Any, IndexArray] | None) -> bool:
        """Run `ScalarLoop.run` for `epoch_count` and `rows`, and return whether it accepted the work."""
        state = self._scalar_loop and self._scalar_loop.run(self._state, self._update_count, epoch_count, rows)
        self._state = state or self._state
        return bool(state)

    def _run_vector_loop(self, batches: Iterable[Any], compute_gradient: Callable[..., FloatArray]) -> None:
        rate, decay = self._schedule.rate, self._schedule.decay
        self._state = self._update.run_updates(self._state, batches, compute_gradient, rate, decay, self._update_count)

    def _record_work(self, update_count: int, row_visits: int) -> None:
        self._update_count += update_count
        self._row_visits += row_visits
        if self._on_progress:
            completed = self._row_visits / self._objective.row_count
            self._on_progress(Progress("epoch", completed, self._schedule.epochs, self._loss))


def _fill_losses(segment: Trajectory, compute_losses: LossFunction) -> None:
    """Replace each NaN among the losses of `segment` by the result of `compute_losses`."""
    if (is_missing := np.isnan(segment.losses)).any():
        segment.losses[is_missing] = compute_losses(segment.points[is_missing])


def _split_count(total: int, part_size: int) -> Iterator[int]:
    """Yield positive counts of at most `max(part_size, 1)` that add up to `total`."""
    part_size = max(part_size, 1)
    return (min(part_size, total - first) for first in range(0, total, part_size))
