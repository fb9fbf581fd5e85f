"""Storage of parsed columns between passes: in memory up to a limit, and past it in a temporary file."""

import threading
import weakref
from collections.abc import Iterator
from typing import IO
lazy import tempfile

import numpy as np

from derive.errors import InputError
from derive.tables.source import FloatArray

MAX_MEMORY_BYTES = 168 * 2**20  # a million rows of 22 columns
_BYTES_PER_CELL = 8


def exceeds_memory_limit(row_count: int, column_count: int) -> bool:
    """Return whether `row_count` rows of `column_count` floats need more than `MAX_MEMORY_BYTES`."""
    return row_count * column_count * _BYTES_PER_CELL > MAX_MEMORY_BYTES


class SpillBuffer:
    """Batches of columns. With `may_spill`, they go to a file once they or `expected_row_count` are too many."""

    def __init__(self, may_spill: bool, expected_row_count: int = 0) -> None:
        self.may_spill = may_spill
        self.expected_row_count = expected_row_count
        self.row_count = 0
        self._batches: list[list[FloatArray]] = []
        self._file: IO[bytes] | None = None
        self._read_lock = threading.Lock()
        self._spilled_shapes: list[tuple[int, int]] = []

    @property
    def has_spilled(self) -> bool:
        return self._file is not None

    def append(self, columns: list[FloatArray]) -> None:
        """Add the batch `columns`. Raise `InputError` if it must go to the file, and that fails."""
        if len(columns[0]):
            self.row_count += len(columns[0])
            self._batches.append(columns)
        if self.may_spill and exceeds_memory_limit(max(self.row_count, self.expected_row_count), len(columns)):
            try:
                self._spill_batches()
            except OSError as error:
                cause = f"the table is too large for memory, and a temporary file failed: {error.strerror}"
                raise InputError(cause, "Set TMPDIR to a directory with more free space.") from error

    def merge_batches(self) -> None:
        """Concatenate the batches in memory into one, freeing each part as it is copied."""
        if len(self._batches) > 1:
            column_count = len(self._batches[0])
            self._batches = [[np.concatenate([batch.pop(0) for batch in self._batches]) for _ in range(column_count)]]

    def iter_batches(self) -> Iterator[list[FloatArray]]:
        """Yield every batch in order. Several passes may run at once, on any threads."""
        offset = 0
        for column_count, row_count in self._spilled_shapes:
            assert self._file is not None
            with self._read_lock:
                self._file.seek(offset)
                cells = np.fromfile(self._file, count=column_count * row_count)
            yield list(cells.reshape(column_count, row_count))
            offset += column_count * row_count * _BYTES_PER_CELL
        yield from self._batches

    def _spill_batches(self) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it is open for the buffer's lifetime)
            weakref.finalize(self, self._file.close)
        for columns in self._batches:
            self._file.writelines(np.ascontiguousarray(column).data for column in columns)
            self._spilled_shapes.append((len(columns), len(columns[0])))
        self._file.flush()
        self._batches.clear()
