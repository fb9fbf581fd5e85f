"""Detection of the rows that summarise other rows, by their values: totals, subtotals, means and other statistics.

A row whose label suggests a summary needs only matching values. Any other row needs a match that is unlikely to be
chance, which is measured in bits: the logarithm of the number of values that its cells could have had.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from derive.tables.source import FloatArray
from derive.tables.summary_labels import is_statistic_label, is_subtotal_label, is_total_label

WINDOW_ROW_COUNT = 2**18  # rows examined together; earlier ones are reduced to their sums
MAX_COLUMN_COUNT = 4

_PROBABLE_BITS = 7.0  # for one candidate position, such as the last row
_CERTAIN_BITS = 16.0
_MEAN_BITS = 12.0  # a typical row is near the mean, so matching it is weaker evidence than matching a sum
_CHAIN_BITS = 10.0
_TAIL_LENGTH = 6  # of the run of statistics that may end a table
_MIN_SUMMARIZED_ROWS = 3
_MAX_DECIMALS = 9
_FLOAT_TOLERANCE = 1e-11  # relative, for the rounding of a long sum
_REPEAT_TOLERANCE = 100 * _FLOAT_TOLERANCE
_MAX_ROUNDING = 0.01  # relative, for a published total of rounded values
_FIRST_SEARCH_LENGTH = 64


class Summary(NamedTuple):
    row_number: int
    label: str  # empty if it has none
    values: tuple[float, ...]
    is_certain: bool  # if not, the row may be an observation, and only the user can decide


class SummaryRowDetector:
    """Finds the summaries in a table whose rows are passed to `add_rows` in order, in bounded memory."""

    def __init__(self) -> None:
        self._parts: list[tuple[Sequence[FloatArray], Sequence[int]]] = []
        self._labels: dict[int, str] = {}
        self._row_count = 0
        self._earlier_sums: FloatArray | None = None  # of the rows before the window
        self._earlier_count = 0
        self._first_row: Summary | None = None
        self._earlier_summaries: list[Summary] = []

    def add_rows(self, columns: Sequence[FloatArray], row_numbers: Sequence[int], labels: Mapping[int, str]) -> None:
        """Add the `columns` of the consecutive rows `row_numbers`, and the `labels` of those that may be summaries."""
        if self._row_count > WINDOW_ROW_COUNT and len(row_numbers) > _TAIL_LENGTH:
            self._reduce_window()
        self._parts.append((columns, row_numbers))
        self._labels.update(labels)
        self._row_count += len(row_numbers)

    def find_summaries(self) -> list[Summary]:
        """Return the summaries among all the rows, in order."""
        if not self._row_count:
            return []
        summaries = [*self._earlier_summaries, *self._find_window_summaries(is_table_end=True)]
        if self._first_row and not summaries:
            self._reduce_window()
            assert self._earlier_sums is not None
            first = np.array(self._first_row.values)
            if first.all() and np.allclose(2 * first, self._earlier_sums, rtol=_FLOAT_TOLERANCE, atol=0):
                return [self._first_row]
        return sorted(summaries)

    def _reduce_window(self) -> None:
        if self._labels or self._earlier_sums is None:
            # The windows that follow are not searched for unlabelled subtotals, so none of these can be left out alone.
            self._earlier_summaries += (
                row._replace(is_certain=False) for row in self._find_window_summaries(is_table_end=False)
            )
        if self._earlier_sums is None:
            columns, row_numbers = next(part for part in self._parts if part[1])
            self._first_row = Summary(row_numbers[0], "", tuple(float(column[0]) for column in columns), True)
            self._earlier_sums = np.zeros(len(columns))
        for columns, _ in self._parts:
            sums = np.array([column.sum() for column in columns])
            self._earlier_sums += [np.nansum(column) for column in columns] if np.isnan(sums).any() else sums
        self._earlier_count += self._row_count
        self._parts, self._labels, self._row_count = [], {}, 0

    def _find_window_summaries(self, is_table_end: bool) -> list[Summary]:
        values = np.array(
            [np.concatenate(parts) for parts in zip(*(columns for columns, _ in self._parts), strict=True)]
        ).T
        row_numbers = np.concatenate([_convert_to_array(numbers) for _, numbers in self._parts])
        labels = {int(np.searchsorted(row_numbers, number)): label for number, label in self._labels.items()}
        all_labels = labels
        labels = _drop_isolated_statistics(labels)
        earlier_sums = np.zeros(values.shape[1]) if self._earlier_sums is None else self._earlier_sums
        certainty = _find_labeled_summaries(values, labels, earlier_sums, self._earlier_count) if labels else {}
        if is_table_end and self._earlier_sums is None and (certainty or all_labels):
            start = max(certainty) + 1 if certainty else _find_statistic_rows_start(values, all_labels)
            if _are_statistics(values[start:], np.delete(values[:start], list(certainty), axis=0)):
                certainty |= dict.fromkeys(range(start, len(values)), True)
        remaining = np.delete(np.arange(len(values)), list(certainty))
        remaining_values = values[remaining] if certainty else values
        found = _find_tail(remaining_values, earlier_sums, self._earlier_count) if is_table_end else {}
        if self._earlier_sums is None:
            found = _find_subtotals(remaining_values) or found
        if self._earlier_sums is None and is_table_end and not found:  # totals above their rows
            reversed_values = remaining_values[::-1]
            found = _find_subtotals(reversed_values) or _find_tail(reversed_values, earlier_sums, 0)
            found = {len(remaining) - 1 - index: is_certain for index, is_certain in found.items()}
        certainty |= {int(remaining[index]): is_certain for index, is_certain in found.items()}
        return [
            Summary(int(row_numbers[index]), all_labels.get(index, ""), tuple(values[index].tolist()), is_certain)
            for index, is_certain in certainty.items()
        ]


def _convert_to_array(numbers: Sequence[int]) -> NDArray[np.int64]:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else np.array(numbers, np.int64)


def _compute_resolutions(values: FloatArray) -> FloatArray:
    """Return the unit of the last decimal of each of `values`."""
    resolutions = np.full(values.shape, 10.0**-_MAX_DECIMALS)
    for decimals in reversed(range(_MAX_DECIMALS)):
        resolutions[np.round(values, decimals) == values] = 10.0**-decimals
    return resolutions


def _is_rounding_of(values: FloatArray, exact: FloatArray) -> NDArray[np.bool_]:
    return np.abs(values - exact) <= _compute_resolutions(values) / 2 + _FLOAT_TOLERANCE * np.abs(values)


def _drop_isolated_statistics(labels: Mapping[int, str]) -> dict[int, str]:
    """Return `labels` without each such as SD or N that is not beside a total or a mean, since it is usually a code."""
    kept: dict[int, str] = {}
    for _, run in groupby(enumerate(sorted(labels)), key=lambda pair: pair[1] - pair[0]):
        run_labels = {index: labels[index] for _, index in run}
        if not all(map(is_statistic_label, run_labels.values())):
            kept |= run_labels
    return kept


def _find_statistic_rows_start(values: FloatArray, labels: Mapping[int, str]) -> int:
    """Return the start index of the trailing rows of `values` that are distinct and have unique statistic `labels`."""
    label_counts = Counter(labels.values())
    start = len(values)
    while label_counts[labels.get(start - 1, "")] == 1 and is_statistic_label(labels.get(start - 1, "")):
        if (values[: start - 1] == values[start - 1]).all(axis=1).any():
            break
        start -= 1
    return start


def _find_labeled_summaries(
    values: FloatArray, labels: Mapping[int, str], earlier_sums: FloatArray, earlier_count: int
) -> dict[int, bool]:
    """Map each index in `labels` whose row of `values` is the sum or mean of a block to whether that is certain.

    `earlier_sums` and `earlier_count` cover the rows before `values`.
    """
    indices = np.array(sorted(labels))
    candidates = values[indices]
    is_present = ~np.isnan(candidates)
    is_unlabeled = np.ones(len(values), bool)
    is_unlabeled[indices] = False
    data = values[is_unlabeled]
    sums = np.vstack([earlier_sums, earlier_sums + np.nancumsum(data, axis=0)])
    counts = earlier_count + np.vstack([np.zeros((1, values.shape[1])), np.cumsum(~np.isnan(data), axis=0)])
    # Each run of labelled rows lies at one boundary between the blocks of unlabelled rows.
    positions = indices - np.arange(len(indices))
    boundaries, run_ids = np.unique(positions, return_inverse=True)
    previous = np.concatenate([[0], boundaries[:-1]])[run_ids]
    following = np.concatenate([boundaries[1:], [len(data)]])[run_ids]
    blocks = [
        (sums[positions] - sums[previous], counts[positions] - counts[previous]),
        (sums[following] - sums[positions], counts[following] - counts[positions]),
        (sums[positions], counts[positions]),
        (sums[-1], counts[-1]),
    ]
    is_total = np.array([is_total_label(labels[index]) for index in indices.tolist()])
    is_match = np.zeros(len(indices), bool)
    resolutions = _compute_resolutions(candidates)
    # A value is evidence only if it differs from the row above, and has enough digits for the spread of its column.
    spread = np.ptp(np.nan_to_num(data), axis=0) if len(data) else 0
    is_informative = is_present & (candidates != values[indices - 1]) & (candidates != 0) & (resolutions * 4 <= spread)
    for block_sums, block_counts in blocks:
        rounding = np.minimum(resolutions * np.sqrt(block_counts), _MAX_ROUNDING * np.abs(candidates))
        is_sum = (np.abs(candidates - block_sums) <= rounding) & (candidates != 0) & (block_counts > 0)
        is_mean = _is_rounding_of(candidates, block_sums / np.maximum(block_counts, 1))
        matches_all = (is_sum | is_mean | ~is_present).all(axis=1) & np.any(is_informative & (block_counts > 1), axis=1)
        is_match |= matches_all | (is_total & is_sum.any(axis=1))

    # A category that happens to be called "average" matches in few of its rows.
    texts = [labels[index] for index in indices.tolist()]
    label_counts = Counter(texts)
    match_counts = Counter(text for text, matches in zip(texts, is_match, strict=True) if matches)
    is_summary = np.array([2 * match_counts[text] > label_counts[text] for text in texts])
    is_statistic = np.array(list(map(is_statistic_label, texts)))
    is_summary &= ~is_statistic
    is_summary |= is_statistic & np.isin(run_ids, run_ids[is_summary])  # the SD beside a mean
    return {
        index: bool(is_confirmed)
        for index, text, is_confirmed in zip(indices.tolist(), texts, is_summary, strict=True)
        if is_confirmed or is_subtotal_label(text)
    }


def _count_bits(
    magnitudes: FloatArray, row: FloatArray, block: FloatArray, is_rounded: NDArray[np.bool_] | bool = False
) -> float:
    """Return the evidence in `row` matching a statistic of `block`, where its cells could vary by `magnitudes`.

    A column adds none if it is proportional to an earlier one, or if its sum only repeats one of its cells. Where
    `is_rounded`, the match is only as fine as the last decimal of `row`.
    """
    sample = np.vstack([np.nan_to_num(block[-_FIRST_SEARCH_LENGTH:]), row])
    tolerances = np.where(is_rounded, _compute_resolutions(row), 0)
    bits = 0.0
    for index, column in enumerate(sample.T):
        is_proportional = any(np.allclose(column * other[-1], other * column[-1]) for other in sample.T[:index])
        resolution = float(_compute_resolutions(column).min())
        unit = resolution * (math.gcd(*map(round, np.nan_to_num(column / resolution).tolist())) or 1)
        is_repeated = not tolerances[index] and np.isclose(column[:-1], column[-1], _REPEAT_TOLERANCE, 0).any()
        if not (is_proportional or is_repeated):
            bits += math.log2(max(1.0, abs(magnitudes[index]) / max(unit, tolerances[index])))
    return bits


def _compute_statistics(block: FloatArray) -> Iterator[FloatArray]:
    """Yield the statistics of each column of `block` that may follow its total or mean."""
    count = np.sum(~np.isnan(block), axis=0, dtype=np.float64)
    yield from (np.nansum(block, axis=0), np.nanmean(block, axis=0), np.nanmedian(block, axis=0), count)
    yield from (np.nanmin(block, axis=0), np.nanmax(block, axis=0))
    for degrees_of_freedom in (0, 1):
        variance = np.nanvar(block, axis=0) * count / np.maximum(count - degrees_of_freedom, 1)
        yield from (variance, np.sqrt(variance), np.sqrt(variance / count))


def _are_statistics(rows: FloatArray, block: FloatArray) -> bool:
    """Return whether there are a few `rows`, and each is one statistic of every column of `block`."""
    if not 0 < len(rows) <= _TAIL_LENGTH or len(block) < _MIN_SUMMARIZED_ROWS or np.isnan(block).all(axis=0).any():
        return False
    statistics = list(_compute_statistics(block))
    return all(any(_is_rounding_of(row, exact).all() for exact in statistics) for row in rows)


def _find_tail(values: FloatArray, earlier_sums: FloatArray, earlier_count: int) -> dict[int, bool]:
    """Return the indices, with certainty, of a last total or mean in `values` and of the statistics after it.

    `earlier_sums` and `earlier_count` cover the rows before `values`.
    """
    first_start = max(len(values) - _TAIL_LENGTH, _MIN_SUMMARIZED_ROWS - earlier_count, 1)
    if first_start >= len(values):
        return {}
    tail = values[first_start:]
    head = values[:first_start]
    shifted_tail = np.vstack([np.zeros(values.shape[1]), tail[:-1]])
    all_sums = earlier_sums + np.nansum(head, axis=0) + np.nancumsum(shifted_tail, axis=0)
    counts = earlier_count + np.sum(~np.isnan(head), axis=0) + np.cumsum(~np.isnan(shifted_tail), axis=0) - 1
    is_sum = np.abs(tail - all_sums) <= _FLOAT_TOLERANCE * np.abs(tail)
    is_mean = _is_rounding_of(tail, all_sums / np.maximum(counts, 1))
    for offset in np.flatnonzero((is_sum | is_mean).all(axis=1) & (counts > 1).all(axis=1)).tolist():
        start = first_start + offset
        block, row, later_rows = values[:start], values[start], values[start + 1 :]
        if np.isnan(block).all(axis=0).any():
            continue
        bits = _count_bits(np.where(is_sum[offset], row, np.nanstd(block, axis=0)), row, block, ~is_sum[offset])
        required_bits = _PROBABLE_BITS if is_sum[offset].any() else _MEAN_BITS
        if len(later_rows):
            if not _are_statistics(later_rows, block):
                continue
            bits += sum(
                _count_bits(later, later, block, True) for later in later_rows if not (block == later).all(axis=1).any()
            )
        if bits >= required_bits:
            return dict.fromkeys(range(start, len(values)), bits >= _CERTAIN_BITS)
    return {}


def _find_subtotals(values: FloatArray) -> dict[int, bool]:
    """Return the indices, with certainty, of the rows of `values` that sum those since the last, and of their total."""
    bits_by_index: dict[int, float] = {}
    measured_rows: set[bytes] = set()
    start = 0
    while (index := _find_next_subtotal(values, start)) is not None:
        # A repeated row, as in the design 1, 2, 3, 1, 2, 3, is no further evidence; many distinct ones are enough.
        row = values[index]
        is_measured = row.tobytes() not in measured_rows and len(measured_rows) < _FIRST_SEARCH_LENGTH
        bits_by_index[index] = _count_bits(row, row, values[start:index]) if is_measured else 0.0
        measured_rows.add(row.tobytes())
        start = index + 1
    if not bits_by_index:
        return {}
    if start == len(values) - 1 and np.allclose(
        values[start], values[list(bits_by_index)].sum(axis=0), _FLOAT_TOLERANCE, 0
    ):
        bits_by_index[start] = _count_bits(values[start], values[start], values[:start])
        start += 1
    bits = sum(bits_by_index.values())
    covers_table = start == len(values) and len(bits_by_index) > 1
    if covers_table and bits >= _CHAIN_BITS:
        return dict.fromkeys(bits_by_index, bits >= _CERTAIN_BITS)
    # Otherwise any row could have been the match, and the blocks that follow may have subtotals that were missed.
    is_last_row = list(bits_by_index) == [len(values) - 1]
    if not is_last_row and bits >= _CERTAIN_BITS + len(bits_by_index) * math.log2(len(values)) / 2:
        return dict.fromkeys(bits_by_index, False)
    return {}


def _find_next_subtotal(values: FloatArray, start: int) -> int | None:
    """Return the first index whose row of `values` is the sum of at least two rows from `start`, or None."""
    length = _FIRST_SEARCH_LENGTH
    while True:
        block = values[start : start + length]
        is_match = np.ones(max(len(block) - 2, 0), bool)
        for column in block.T:
            is_match &= np.abs(column[2:] - np.nancumsum(column[:-1])[1:]) < _FLOAT_TOLERANCE * np.abs(column[2:])
            if not is_match.any():
                break
        else:
            return start + 2 + int(is_match.argmax())
        if start + length >= len(values):
            return None
        length *= 16
