"""Division of a text file into segments of whole rows, in UTF-8 with Unix line ends."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast
lazy import tempfile

import numpy as np

from derive.decoding import detect_encoding
from derive.errors import InputError

HEAD_LENGTH = 2**18  # bytes, like the other lengths
SEGMENT_LENGTH = 2**21
EDGE_LENGTH = 2**12  # enough for any units at the top and any totals at the bottom
MAX_LINE_LENGTH = 10**7
MAX_CELL_LINES = 1000

_PLAIN_ASCII = b"\t\n\r" + bytes(range(0x20, 0x7F))
_ENCODING_REMEDY = "Save the table as CSV in UTF-8, as xlsx or as Parquet."


class Segment(NamedTuple):
    data: bytes
    line_numbers: range
    is_edge: bool  # whether it is the first or the last, which are short
    is_last: bool


class TextFile:
    """The text file at `path`. A damaged byte becomes U+FFFD, which matters only in a column that is used."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            head = file.read(HEAD_LENGTH) + file.readline(HEAD_LENGTH)
        self._encoding: str | None = self._detect_encoding(head)
        # Bytes can be split at \n only in an ASCII-compatible encoding, and only if \r never ends a line alone.
        self._needs_transcoding = self._encoding.lower().startswith("utf-16") or head.count(b"\r") > head.count(b"\r\n")
        if head.isascii() and not self._needs_transcoding:
            self._encoding = None  # the first bytes outside ASCII will decide

    def read_head(self) -> str:
        """Return the first lines."""
        with self._path.open(encoding=self._encoding or "ascii", errors="replace") as file:
            head = file.read(HEAD_LENGTH)
            rest_of_line = file.readline(MAX_LINE_LENGTH)
        self._validate_line_length(len(rest_of_line))
        return head + rest_of_line

    def iter_segments(self, skipped_line_count: int, separator: str) -> Iterator[Segment]:
        """Yield the text after `skipped_line_count` lines, without trailing rows of only `separator` and spaces."""
        first_line = skipped_line_count + 1
        filler = (separator if separator.isascii() else "").encode() + b" \r\n"
        with self._open_binary() as file:
            for _ in range(skipped_line_count):
                file.readline()
            for index, (raw_data, is_last) in enumerate(self._split_file(file, filler)):
                data = self._normalize_segment(raw_data)
                line_count = int(
                    np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))
                )  # 4 times data.count's speed
                yield Segment(data, range(first_line, first_line + line_count), is_last or index == 0, is_last)
                first_line += line_count

    def _detect_encoding(self, content: bytes) -> str:
        if content and not content.translate(None, _PLAIN_ASCII):  # saves loading the detector
            return "utf-8"
        return detect_encoding(content, location=str(self._path), remedy=_ENCODING_REMEDY)

    @contextmanager
    def _open_binary(self) -> Iterator[IO[bytes]]:
        if not self._needs_transcoding:
            with self._path.open("rb") as file:
                yield file
            return
        with (
            self._path.open(encoding=self._encoding, errors="replace") as original,
            tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as copy,
        ):
            shutil.copyfileobj(original, copy)
            copy.seek(0)
            yield cast("IO[bytes]", copy.buffer)

    def _normalize_segment(self, data: bytes) -> bytes:
        if not (self._needs_transcoding or data.isascii()):
            if self._encoding is None:
                self._encoding = self._detect_encoding(
                    b"\n".join(line for line in data.splitlines() if not line.isascii())
                )
            data = data.decode(self._encoding, "replace").encode()
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data

    def _split_file(self, file: IO[bytes], filler: bytes) -> Iterator[tuple[bytes, bool]]:
        """Yield runs of complete rows of `file`, and whether each is the last. Empty rows consist of `filler` bytes."""
        data = self._read_rows(file, EDGE_LENGTH)
        while following := self._read_rows(file, SEGMENT_LENGTH):
            if following[EDGE_LENGTH : 2 * EDGE_LENGTH].strip(filler):
                yield data, False
                data = following
            else:  # too little to be sure of holding all the totals, should the table end here
                data += following
        data = data.rstrip(filler)
        if len(data) > 2 * EDGE_LENGTH:
            body = self._read_rows(io.BytesIO(data), len(data) - EDGE_LENGTH)
            if len(body) < len(data):
                yield body, False
                data = data[len(body) :]
        yield data, True

    def _read_rows(self, file: IO[bytes], length: int) -> bytes:
        """Read `length` bytes of `file` and on to a line end outside quotes, at most `MAX_CELL_LINES` lines further."""
        start = file.tell()
        file.seek(start + length)  # finding the line's end first saves a copy of the segment
        overrun = len(file.readline(MAX_LINE_LENGTH))
        self._validate_line_length(overrun)
        file.seek(start)
        parts = [file.read(length + overrun)]
        quote_count = parts[0].count(b'"') if b'"' in parts[0] else 0
        while quote_count % 2 and len(parts) < MAX_CELL_LINES and (line := file.readline()):
            parts.append(line)
            quote_count += line.count(b'"')
        return b"".join(parts)

    def _validate_line_length(self, length: int) -> None:
        if length >= MAX_LINE_LENGTH:
            cause = f"a line is longer than {MAX_LINE_LENGTH:,} characters"
            raise InputError(cause, "Give a table with one row on each line.", location=str(self._path))
