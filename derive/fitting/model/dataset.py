"""The rows of a table, and reductions over them in batches that fit the CPU cache."""

import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import cache, cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from derive.fitting.parallel import map_in_threads
from derive.fitting.types import FloatArray, RowBatch

ExactColumns = dict[str, list[Fraction]]
RowMask = NDArray[np.bool_]

DEFAULT_BATCH_SIZE = 32_768
MAX_EXACT_CELLS = 10_000
_MAX_PREVIEW_ROWS = 512
_PARTITION_COUNT = 32  # independent of the thread count, so that rounding is reproducible
_SUBSAMPLE_RUN_LENGTH = 32  # consecutive rows are far cheaper to read than scattered ones


class Dataset:
    """A table that can be read any number of times.

    `read_chunks` yields all `row_count` rows: in one chunk, or in several if the table is streamed from disk.
    `source_decimals` holds the cells of a small file exactly as they were written.
    """

    def __init__(
        self, read_chunks: Callable[[], Iterable[RowBatch]], row_count: int, source_decimals: ExactColumns | None = None
    ) -> None:
        self.read_chunks = read_chunks
        self.row_count = row_count
        self.source_decimals = source_decimals
        self._batch: RowBatch | None = None

    @staticmethod
    def from_batch(batch: RowBatch, source_decimals: ExactColumns | None = None) -> Dataset:
        """Return an in-memory dataset that shares the arrays of `batch`. `source_decimals` are its exact values."""
        dataset = Dataset(lambda: (batch,), count_rows(batch), source_decimals)
        dataset._batch = batch
        return dataset

    @property
    def is_streamed(self) -> bool:
        return self._batch is None

    def map_reduce[Result](
        self,
        function: Callable[[RowBatch], Result],
        batch_size: int = DEFAULT_BATCH_SIZE,
        combine: Callable[[Result, Result], Result] = add,
    ) -> Result:
        """Apply `function` to batches of at most `batch_size` rows and reduce the results in order with `combine`."""
        if self._batch is not None and self.row_count <= batch_size:
            return function(self._batch)
        return reduce(combine, (_reduce_chunk(chunk, function, batch_size, combine) for chunk in self.read_chunks()))

    def map_rows(self, function: Callable[[RowBatch], Any]) -> FloatArray:
        """Return the per-row values of `function`, concatenated along the first axis."""
        return np.concatenate(self.map_reduce(lambda batch: [function(batch)]))

    def transform(self, function: Callable[[RowBatch], RowBatch]) -> Dataset:
        """Return the dataset whose chunks are `function` of these chunks."""
        if self._batch is None:
            return Dataset(lambda: map(function, self.read_chunks()), self.row_count)
        return Dataset.from_batch(function(self._batch))

    def take_rows(self, indices: NDArray[Any]) -> RowBatch:
        """Return the rows at `indices`, which must be ascending."""
        batches = []
        for offset, chunk in self._enumerate_chunks():
            start, stop = np.searchsorted(indices, (offset, offset + count_rows(chunk)))
            batches.append(select_rows(chunk, indices[start:stop] - offset))
        return _concatenate_batches(batches)

    def read_all(self) -> RowBatch:
        """Return all rows as one batch."""
        return self._batch or _concatenate_batches(list(self.read_chunks()))

    def sample_rows(self, limit: int) -> RowBatch:
        """Return at most `limit` random rows, the same ones on every call."""
        if self.row_count <= limit:
            return self.read_all()
        indices = np.random.default_rng(0).choice(self.row_count, limit, replace=False, shuffle=False)
        return self.take_rows(np.sort(indices))

    @cached_property
    def preview(self) -> RowBatch:
        """A few hundred evenly spaced rows, for estimating typical values."""
        if self.row_count <= _MAX_PREVIEW_ROWS:
            return self.read_all()
        odd_stride = 2 * self.row_count // _MAX_PREVIEW_ROWS | 1
        return self.take_rows(np.arange(0, self.row_count, odd_stride))

    def subsample(self, factor: int) -> Dataset:
        """Return about one row in `factor`, in evenly spaced runs."""

        def take_runs(column: FloatArray) -> FloatArray:
            period = min(_SUBSAMPLE_RUN_LENGTH * factor, len(column))
            return column[: len(column) // period * period].reshape(-1, period)[:, :_SUBSAMPLE_RUN_LENGTH].ravel()

        batches = [{key: take_runs(column) for key, column in chunk.items()} for chunk in self.read_chunks()]
        return Dataset.from_batch(_concatenate_batches(batches))

    def get_decimals(self) -> ExactColumns | None:
        """Return the cells as fractions, or None above `MAX_EXACT_CELLS`. A float counts as its shortest decimal."""
        if self.source_decimals is not None or self.row_count * len(self.preview) > MAX_EXACT_CELLS:
            return self.source_decimals
        return {key: [Fraction(repr(cell)) for cell in column.tolist()] for key, column in self.read_all().items()}

    def compute_checksum(self) -> bytes:
        """Return a digest of the cells that depends on their values and their order, at the cost of one read."""

        def digest_batch(batch: RowBatch) -> bytes:
            weights = _get_checksum_weights()[: count_rows(batch)]
            return b"".join(weights.dot(column).tobytes() for column in batch.values())

        return self.map_reduce(digest_batch)

    def is_constant(self, key: str) -> bool:
        """Return whether the column `key` has the same value in every row."""
        return all((chunk[key] == self.preview[key][0]).all() for chunk in self.read_chunks())

    def is_finite(self) -> bool:
        """Return whether no cell is NaN or infinite."""
        columns = (column for chunk in self.read_chunks() for column in chunk.values())
        # A sum of squares is the faster test, but it may overflow.
        return all(math.isfinite(column.dot(column)) or np.isfinite(column).all() for column in columns)

    def split_train_test(self, test_count: int, seed: int) -> tuple[Dataset, Dataset]:
        """Return the training set and `test_count` test rows, as scikit-learn's `train_test_split` does for `seed`."""
        return self._split_rows(self._shuffle_indices(seed)[:test_count])

    def iterate_folds(self, fold_count: int, seed: int) -> Iterator[tuple[Dataset, Dataset]]:
        """Yield `fold_count` training and validation sets, as scikit-learn's shuffled `KFold` does for `seed`."""
        return map(self._split_rows, np.array_split(self._shuffle_indices(seed), fold_count))

    def _shuffle_indices(self, seed: int) -> NDArray[Any]:
        indices = np.arange(self.row_count, dtype=np.min_scalar_type(self.row_count))
        np.random.RandomState(seed).shuffle(indices)
        return indices

    def _split_rows(self, test_indices: NDArray[Any]) -> tuple[Dataset, Dataset]:
        is_test = np.zeros(self.row_count, dtype=bool)
        is_test[test_indices] = True
        return self._filter_rows(~is_test), self._filter_rows(is_test)

    def _filter_rows(self, mask: RowMask) -> Dataset:
        def read_chunks() -> Iterator[RowBatch]:
            for offset, chunk in self._enumerate_chunks():
                indices = np.flatnonzero(mask[offset : offset + count_rows(chunk)])
                if len(indices):
                    yield select_rows(chunk, indices)

        if self.is_streamed:
            return Dataset(read_chunks, int(np.count_nonzero(mask)))
        decimals = self.source_decimals
        if decimals is not None:
            decimals = {key: np.array(cells)[mask].tolist() for key, cells in decimals.items()}
        return Dataset.from_batch(next(read_chunks()), decimals)

    def _enumerate_chunks(self) -> Iterator[tuple[int, RowBatch]]:
        """Yield each chunk with the index of its first row."""
        offset = 0
        for chunk in self.read_chunks():
            yield offset, chunk
            offset += count_rows(chunk)


def count_rows(batch: RowBatch) -> int:
    """Return the number of rows in `batch`."""
    return len(next(iter(batch.values())))


def select_rows(batch: RowBatch, indices: slice | NDArray[Any]) -> RowBatch:
    """Return the rows of `batch` at the integer `indices`."""
    if isinstance(indices, slice):
        return {key: column[indices] for key, column in batch.items()}
    # `take` is faster than indexing, but it would first copy a strided column.
    return {
        key: column.take(indices, axis=0) if column.flags.c_contiguous else column[indices]
        for key, column in batch.items()
    }


def sum_rows(values: Any, row_count: int) -> Any:
    """Sum `values` along the last axis. A value without that axis counts `row_count` times."""
    return values.sum(axis=-1) if np.shape(values)[-1:] == (row_count,) else np.squeeze(values) * row_count


def _concatenate_batches(batches: list[RowBatch]) -> RowBatch:
    if len(batches) == 1:
        return batches[0]
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


@cache
def _get_checksum_weights() -> FloatArray:
    return np.random.default_rng(0).uniform(-1, 1, DEFAULT_BATCH_SIZE)


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _reduce_chunk[Result](
    chunk: RowBatch,
    function: Callable[[RowBatch], Result],
    max_batch_size: int,
    combine: Callable[[Result, Result], Result],
) -> Result:
    """Apply `function` to equal batches of `chunk` on the worker threads, and reduce the results with `combine`.

    `max_batch_size` limits the rows per batch.
    """
    row_count = count_rows(chunk)
    if row_count <= max_batch_size:
        return function(chunk)
    batch_count = 2 * _divide_rounding_up(row_count, 2 * max_batch_size)
    batch_size = 8 * _divide_rounding_up(row_count, 8 * batch_count)  # whole cache lines
    offsets = range(0, row_count, batch_size)
    partition_count = min(_PARTITION_COUNT, len(offsets))

    def reduce_partition(index: int) -> Result:
        partition = offsets[len(offsets) * index // partition_count : len(offsets) * (index + 1) // partition_count]
        return reduce(combine, (function(select_rows(chunk, slice(start, start + batch_size))) for start in partition))

    return reduce(combine, map_in_threads(reduce_partition, range(partition_count)))
