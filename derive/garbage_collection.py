"""Defers cyclic garbage collection during work that allocates many long-lived objects and few cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATION_THRESHOLD = 200_000  # objects allocated between two collections


@contextmanager
def defer_collection() -> Iterator[None]:
    """Collect only every `ALLOCATION_THRESHOLD` allocations, unless the caller already collects less often."""
    threshold = gc.get_threshold()[0]
    if not 0 < threshold < ALLOCATION_THRESHOLD:
        yield
        return
    gc.set_threshold(ALLOCATION_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(threshold)
