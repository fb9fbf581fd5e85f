"""The order in which a descent with batches visits the rows."""

import threading
from collections import deque
from collections.abc import Callable

import numpy as np

from derive.fitting.parallel import BackgroundTasks
from derive.fitting.training.types import Schedule
from derive.fitting.types import IndexArray

_BLOCK_INDICES = 2**16
_PREFETCHED_BLOCKS = 2


class RowShuffler:
    """The permutations that `Generator.permutation` gives in turn for `schedule.seed`.

    Those of all `row_count` rows are drawn ahead in blocks of epochs, by `tasks`.
    """

    def __init__(self, row_count: int, schedule: Schedule, tasks: BackgroundTasks) -> None:
        self._row_count = row_count
        self._tasks = tasks
        self._rng = np.random.default_rng(schedule.seed)
        self._undrawn_count = schedule.epochs
        self._orders = np.empty((0, row_count), dtype=np.intp)
        self._blocks: deque[IndexArray] = deque()
        self._waiters: deque[Callable[[], None]] = deque()  # one for each block that is drawn ahead
        self._lock = threading.Lock()

    def take_orders(self, chunk_size: int, max_count: int) -> IndexArray:
        """Return the next permutations of `chunk_size` rows: at most `max_count`, and one for a part of the table."""
        if chunk_size != self._row_count:
            return self._draw_orders(chunk_size, 1)
        if not len(self._orders):
            wait_for_block = self._waiters.popleft() if self._waiters else self._draw_block
            wait_for_block()
            self._orders = self._blocks.popleft()
            while self._undrawn_count and len(self._waiters) < _PREFETCHED_BLOCKS:
                self._waiters.append(self._tasks.submit(self._draw_block))
        orders, self._orders = self._orders[:max_count], self._orders[max_count:]
        return orders

    def _draw_block(self) -> None:
        with self._lock:
            count = min(max(_BLOCK_INDICES // self._row_count, 1), self._undrawn_count)
            self._blocks.append(self._draw_orders(self._row_count, count))
            self._undrawn_count -= count

    def _draw_orders(self, size: int, count: int) -> IndexArray:
        orders = np.tile(np.arange(size), (count, 1))
        return self._rng.permuted(orders, axis=1, out=orders)
