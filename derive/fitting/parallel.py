"""The worker threads of a fit, and the BLAS thread limit that they need."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any
lazy from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
lazy from threadpoolctl import ThreadpoolController

_THREAD_COUNT = min(os.process_cpu_count() or 1, 4)


class _SharedBlasLimit:
    """A reference-counted limit of one BLAS thread, for the libraries in which that setting is process-wide.

    threadpoolctl ignores a restore from any thread but the one that set the limit, so a dedicated thread does both.
    """

    def __init__(self) -> None:
        np.empty(2**21)  # freeing this raises glibc's mmap threshold, so batch temporaries stop causing page faults
        self._lock = threading.Lock()
        self._entry_count = 0
        self._owner = ThreadPoolExecutor(1)
        self._limits = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                self._owner.submit(lambda: self._limits.enter_context(_get_controller().limit(limits=1))).result()
            self._entry_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if not self._entry_count:
                self._owner.submit(self._limits.close).result()


_shared_limits: dict[int, _SharedBlasLimit] = {}  # by process id, because threads do not survive a fork


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. At these matrix sizes more threads only add contention."""
    shared_limit = _shared_limits.get(os.getpid()) or _shared_limits.setdefault(os.getpid(), _SharedBlasLimit())
    # The second limit takes effect where the setting is per thread, or where the caller already controls it.
    with shared_limit, _get_controller().limit(limits=1):
        yield


class BackgroundTasks(AbstractContextManager["BackgroundTasks"]):
    """Runs functions on the worker threads, with NumPy warnings off. None is still running after the exit."""

    def __init__(self) -> None:
        self._futures: set[Future[Any]] = set()

    def submit[Result](self, function: Callable[[], Result]) -> Callable[[], Result]:
        """Queue `function`, and return a function that waits for its result.

        Waiting for a task that no worker has started runs it on the waiting thread, so tasks may submit others.
        """

        def run_task() -> Result:
            with np.errstate(all="ignore"), limit_blas_threads():
                return function()

        def get_result() -> Result:
            try:
                return run_task() if future.cancel() else future.result()
            finally:
                if future.done():
                    self._futures.discard(future)

        future = _get_executor(os.getpid()).submit(run_task)
        self._futures.add(future)
        return get_result

    @property
    def has_backlog(self) -> bool:
        """Whether every worker has a task, and another one is queued."""
        return sum(not future.done() for future in self._futures) >= _THREAD_COUNT

    def __exit__(self, *_: object) -> None:
        for running in [future for future in self._futures if not future.cancel()]:
            running.exception()


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `function` of each of `items`, in order, computed here and on the workers, with NumPy warnings off."""
    pending = deque(enumerate(items))
    results: dict[int, Result] = {}

    def run_pending() -> None:
        try:
            while True:
                try:
                    index, item = pending.popleft()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            pending.clear()  # after an exception, the other threads stop too

    with np.errstate(all="ignore"), limit_blas_threads(), BackgroundTasks() as tasks:
        waiters = [tasks.submit(run_pending) for _ in range(min(_THREAD_COUNT, len(pending)) - 1)]
        run_pending()
        for wait in waiters:
            wait()
    return [results[index] for index in range(len(results))]


@cache
def _get_controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _get_executor(process_id: int) -> ThreadPoolExecutor:
    """Return the thread pool of the process `process_id`."""
    return ThreadPoolExecutor(max(_THREAD_COUNT - 1, 1))
