"""The interface of every kind of table: named columns, delivered in chunks of rows."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from derive.errors import InputError
from derive.tables.cell_parsers import NumberConvention
from derive.tables.notices import Notice

type FloatArray = NDArray[np.float64]

SAMPLE_ROW_COUNT = 200

_INDEX_NAME_PREFIXES = ("Unnamed: ", "__index_level_")  # of an index that pandas saved without a name
_ROW_NAME_COLUMNS = ("rownames", "row.names", "row_names")  # as R saves them


@dataclass(frozen=True)
class DictionaryEncoded:
    """Text cells as the distinct ones, in order of first occurrence, and the index of each row's among them."""

    dictionary: list[str]
    codes: NDArray[Any]

    def find_first_indices(self) -> list[int]:
        """Return the index of the first row that holds each cell of `dictionary`."""
        return list(np.flatnonzero(np.diff(np.maximum.accumulate(self.codes), prepend=-1)).tolist())

    def decode(self) -> list[str]:
        """Return the cell of each row."""
        return [self.dictionary[code] for code in self.codes.tolist()]


type Cells = NDArray[Any] | list[str] | DictionaryEncoded
"""Part of a column: an array of numbers, dates or durations, or trimmed text that is yet to be parsed."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. The mappings are keyed by row number, as the user would count rows."""

    columns: Mapping[str, Cells]
    row_numbers: Sequence[int]
    skipped_rows: Mapping[int, str] = field(default_factory=dict)  # the text of each row that was left out
    summary_labels: Mapping[int, str] = field(default_factory=dict)  # of each row that may summarise others


class TableSource(ABC):
    """A table whose header is `names`, with "" for an unnamed column. `label` identifies it in messages."""

    row_unit = "row"
    convention = NumberConvention()
    notices: tuple[Notice, ...] = ()
    expected_row_count = 0  # if the file states it, so that a long table spills before it fills the memory
    is_in_memory = False  # if so, streaming gains nothing
    may_have_summary_rows = False  # whether people lay this kind of table out by hand

    def __init__(self, names: Sequence[str], label: str, path: Path | None = None) -> None:
        self.names = names
        self.label = label
        self.path = path
        self.header = tuple([name or f"column{number}" for number, name in enumerate(names, 1)])
        self._unique_indices: dict[str, int | None] = {}  # None for a repeated name
        for index, name in enumerate(self.header):
            self._unique_indices[name] = None if name in self._unique_indices else index

    @abstractmethod
    def iter_chunks(self, columns: Sequence[str], text_columns: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield the cells of `columns` for all rows in order. A text file leaves `text_columns` unconverted."""

    def read_sample(self, column: str) -> list[str]:
        """Return the first cells of `column` if they are text, and nothing if they are typed as numbers or dates."""
        cells = next((chunk.columns[column] for chunk in self.iter_chunks([column])), [])
        if isinstance(cells, DictionaryEncoded):
            return [cells.dictionary[code] for code in cells.codes[:SAMPLE_ROW_COUNT].tolist()]
        return cells[:SAMPLE_ROW_COUNT] if isinstance(cells, list) else []

    def is_categorical(self, column: str) -> bool | None:
        """Return whether `column` is categorical by its type, or None if only its cells can tell."""
        return None

    def get_float_arrays(self, columns: Sequence[str], matrices: Collection[str] = ()) -> dict[str, FloatArray] | None:
        """Return `columns` as float64 arrays, 2-D for `matrices`, if that needs no pass over their values."""
        return None

    def get_matrix_columns(self, name: str) -> tuple[str, ...]:
        """Return the names under which `iter_chunks` gives the columns of the matrix `name`."""
        return (name,)

    def get_feature_names(self) -> tuple[str, ...]:
        """Return the columns other than row names and indices."""
        if not any(self.names):
            return self.header
        return tuple(
            name
            for name in self.names
            if name and not name.startswith(_INDEX_NAME_PREFIXES) and name.lower() not in _ROW_NAME_COLUMNS
        )

    def get_column_index(self, column: str) -> int:
        """Return the index of `column` in the header. Raise `InputError` unless it occurs exactly once."""
        if (index := self._unique_indices.get(column)) is not None:
            return index
        if count := self.header.count(column):
            raise InputError(f"{count} columns are named {column!r}", "Rename all but one.", location=self.label)
        remedy = f"The columns are: {', '.join(self.header)}."
        raise InputError(f"there is no column {column!r}", remedy, location=self.label)

    def format_location(self, row_number: int, column: str = "") -> str:
        """Return the location of `row_number` and `column` for an error message."""
        return f"{self.label}, {self.row_unit} {row_number}" + (f", column {column}" if column else "")
