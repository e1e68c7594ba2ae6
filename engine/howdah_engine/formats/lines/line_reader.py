"""Reads a piece of a text file as chunks of whole lines, still as bytes.

A piece owns the lines that start inside it, so every line is read once wherever the cuts fall.
With cuts at 5 and 8:

    offset   0123456789
    file     ab.cdef.gh      ("." is a line end)
    piece    0000011122

Piece 0 reads "ab", and "cdef" to its end beyond the cut. No line starts in piece 1. Piece 2 looks
at the byte before its own first, finds a line end there, and so reads "gh".

A piece of a `.bz2` file cannot look back. So it leaves its first line, whole or not, to the piece
before it, and its offsets and line numbers count from its own start.
"""

import io
import re
import sys
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from howdah_common.fs.filesystem import FileSystem
from howdah_common.sizes import format_size
from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.formats.compression import compression_of, open_input
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.lines.bz2_blocks import Blocks
from howdah_engine.formats.lines.decoding import UTF8_MARK, Charset, Transcoded
from howdah_engine.formats.lines.signatures import refuse_other_formats
from howdah_engine.kernels.arrays import Numbers, cut_ranges

MAX_RECORD_BYTES = 256 << 20
# If every map may have lines to name, counting those before it would take quadratic time.
MAX_COUNTED_BYTES = 64 << 20
_PROBE_BYTES = 16 << 10
_COUNT_BYTES = 1 << 20


class LineEnds:
    """Finds line ends in bytes: LF, CRLF and CR, or else only `custom`."""

    def __init__(self, custom: bytes | None = None) -> None:
        self.custom = custom
        self.end = custom or b"\n"
        self.pattern = re.compile(re.escape(custom) if custom else rb"\r\n?|\n")
        # In "\n\n\n", only a reader that comes from the start knows which two are the end "\n\n".
        self.can_overlap = any(self.end.endswith(self.end[:n]) for n in range(1, len(self.end)))

    def split(self, data: bytes) -> list[bytes]:
        """Whole lines, without their ends."""
        lines = self._unify(data).split(self.end)
        return lines if lines[-1] else lines[:-1]

    def starts(self, data: bytes) -> list[int]:
        """Where each of these whole lines starts."""
        lines = data.split(self.custom) if self.custom else data.splitlines(keepends=True)
        gap = len(self.custom or b"")
        return list(accumulate((len(line) + gap for line in lines), initial=0))

    def count(self, data: bytes) -> int:
        data = self._unify(data)
        if len(self.end) > 1:
            ends = data.count(self.end)
        else:
            ends = int(np.count_nonzero(np.frombuffer(data, np.uint8) == self.end[0]))
        return ends + (self._after_last(data) < len(data))

    def whole_lines(self, data: bytes) -> int:
        """How many bytes of `data`, which starts a line, are whole lines whatever may follow."""
        length = self._after_last(data)
        return length if self.custom else max(length, data.rfind(b"\r", length, -1) + 1)

    def to_array(self, data: bytes) -> pa.Array:
        """Whole lines as a binary array, without their ends."""
        return cut_ranges(*self.to_ranges(data))

    def to_ranges(self, data: bytes) -> tuple[bytes, Numbers, Numbers]:
        """Some bytes, and where in them each of the whole lines starts and ends."""
        if len(self.end) > 1:
            lines = self.split(data)
            offsets = np.cumsum([0, *map(len, lines)])
            return b"".join(lines), offsets[:-1], offsets[1:]
        data = self._unify(data)
        if not data.endswith(self.end) and data:
            data += self.end
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == self.end[0])
        return data, np.append(0, ends + 1)[:-1], ends

    def _unify(self, data: bytes) -> bytes:
        if self.custom or b"\r" not in data:
            return data
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _after_last(self, data: bytes) -> int:
        if self.can_overlap:
            return len(data) - len(data.split(self.end)[-1])
        last = data.rfind(self.end)
        return last + len(self.end) if last >= 0 else 0


@dataclass(frozen=True, slots=True)
class Chunk:
    """Whole lines with their ends, as the file has them. The file's last line may lack its end."""

    data: bytes
    offset: int  # It counts decompressed bytes, from the start of what `LineReader.name` names.
    lines_before: int  # It counts from the start of the piece.
    line_count: int

    def cut(self, length: int, ends: LineEnds) -> tuple["Chunk", "Chunk"]:
        head, tail, count = self.data[:length], self.data[length:], ends.count(self.data[:length])
        return (
            Chunk(head, self.offset, self.lines_before, count),
            Chunk(tail, self.offset + length, self.lines_before + count, self.line_count - count),
        )

    @staticmethod
    def join(chunks: "list[Chunk]") -> "Chunk":
        data = b"".join(chunk.data for chunk in chunks)
        return replace(chunks[0], data=data, line_count=sum(chunk.line_count for chunk in chunks))


def can_cut(charset: Charset, line_end: str | None) -> bool:
    return not charset.transcoded and not _line_ends(charset, line_end).can_overlap


class LineReader:
    """The lines of one piece. The file's byte-order mark is dropped, and nothing is decoded."""

    def __init__(
        self,
        fs: FileSystem,
        piece: Piece,
        charset: Charset,
        line_end: str | None,
        stats: ReadStats,
        stated: str | None = None,
    ) -> None:
        self._compression = compression_of(piece.path, stated)
        self.fs, self.piece, self.charset, self.stats = fs, piece, charset, stats
        self.ends = _line_ends(charset, line_end)
        self._line_end = line_end
        self._first_offset = 0
        self._located: tuple[Chunk | None, list[int]] = None, []  # A chunk, and its lines' starts.
        self._stop: int | None = None  # The piece's last line starts before this, if it is set.
        self._counts_afresh = bool(piece.start and self._compression)
        self.name = piece.name if self._counts_afresh else piece.path

    def chunks(self, chunk_bytes: int) -> Generator[Chunk, None, None]:
        opened = open_input(self.fs, self.piece, self.stats, self._compression, self._blocks)
        with opened as (file, note_progress):
            offset = self._first_offset = self._seek_start(file)
            lines_before = 0
            for data in self._whole_lines(file, offset, chunk_bytes):
                note_progress()
                if not offset and self._counts_afresh:
                    end = self.ends.pattern.search(data)
                    offset = end.end() if end else len(data)
                    data = data[offset:]
                elif not offset and data.startswith(UTF8_MARK):
                    data, offset = data.removeprefix(UTF8_MARK), len(UTF8_MARK)
                if data:
                    chunk = Chunk(data, offset, lines_before, self.ends.count(data))
                    offset, lines_before = offset + len(data), lines_before + chunk.line_count
                    yield chunk

    def lines_from(self, offset: int, chunk_bytes: int) -> Generator[Chunk, None, None]:
        """The lines of an uncompressed file that start at `offset` or later, in whatever piece."""
        return self._reader_of(offset, sys.maxsize).chunks(chunk_bytes)

    def check_start(self) -> None:
        """Refuse a file that is not text in this encoding, without reading its lines."""
        with open_input(self.fs, self.piece, ReadStats(), self._compression) as (file, _):
            self._refuse_other_formats(file.read(_PROBE_BYTES))

    def decode(self, data: bytes, offset: int) -> str:
        """Decode bytes from `offset` in the file, and note any stray ones."""
        return self.charset.decode(data, self.name, offset, self.stats)

    def place(self, chunk: Chunk, line: int) -> str:
        """Where a chunk's line lies. To number it, a piece reads all that is before it, once."""
        if self.stats.skips and self.piece.start > MAX_COUNTED_BYTES and not self._counts_afresh:
            if self._located[0] is not chunk:
                self._located = chunk, self.ends.starts(chunk.data)
            return f"{self.name}, the line at offset {chunk.offset + self._located[1][line]}"
        return f"{self.name}, line {self._lines_before + chunk.lines_before + line + 1}"

    @cached_property
    def _lines_before(self) -> int:
        if not self.piece.start or self._counts_afresh:
            return 0
        earlier = self._reader_of(0, self._first_offset)
        return sum(chunk.line_count for chunk in earlier.chunks(_COUNT_BYTES))

    def _reader_of(self, start: int, end: int) -> "LineReader":
        piece = replace(self.piece, start=start, end=end)
        return LineReader(
            self.fs, piece, self.charset, self._line_end, ReadStats(), self._compression
        )

    def _blocks(self, stored: BinaryIO) -> Blocks | None:
        """What decompresses the piece, unless it is a whole file."""

        def stop_after(own_bytes: int) -> None:
            self._stop = own_bytes + len(self.ends.end)

        start, end = self.piece.start, self.piece.end
        if self._compression != "bz2":
            return None
        is_whole = stored.seek(0, io.SEEK_END) == end and not start
        stored.seek(start)
        return None if is_whole else Blocks(stored, start, end, stop_after)

    def _seek_start(self, file: BinaryIO) -> int:
        """Go to where this piece's lines start, and note where they stop, if that is known yet."""
        start, end = self.piece.start, self.piece.end
        if self._compression or not can_cut(self.charset, self._line_end):
            return 0
        self._stop = end
        if start:
            start = self._line_start(file, start, give_up=end)
            if start < end:
                file.seek(start)
        return start

    def _line_start(self, file: BinaryIO, offset: int, give_up: int) -> int:
        """The first start of a line from `offset` on, or else some offset from `give_up` on."""
        position = max(0, offset - len(self.ends.end))
        while position < give_up:
            file.seek(position)
            # The extra bytes show a line end that starts within the probe to its last byte.
            data = file.read(_PROBE_BYTES + len(self.ends.end))
            match = self.ends.pattern.search(data)
            if match and match.start() < _PROBE_BYTES:
                return position + match.end()
            position = position + _PROBE_BYTES if data else give_up
        return give_up

    def _whole_lines(self, file: BinaryIO, offset: int, chunk_bytes: int) -> Iterator[bytes]:
        """Runs of whole lines, to the end of the piece's last one."""
        if transcoded := self.charset.transcoded:
            self.check_start()
        source = Transcoded(file, self.charset, self.piece.path, self.stats) if transcoded else file
        pending = b""
        while (stop := self._stop) is None or offset < stop:
            # A long line doubles each read, which keeps the time to gather it linear.
            wanted = chunk_bytes if stop is None else min(chunk_bytes, stop - offset + _PROBE_BYTES)
            is_start = not (offset or pending or self.piece.start)
            wanted = max(wanted, len(pending), _PROBE_BYTES if is_start else 1)
            wanted = min(wanted, max(MAX_RECORD_BYTES - len(pending), _PROBE_BYTES))
            fresh = source.read(wanted)
            more = source.read(wanted - len(fresh)) if len(fresh) < wanted else None
            fresh, at_end = fresh + (more or b""), more == b""
            if is_start and not transcoded:
                self._refuse_other_formats(fresh)
            data = pending + fresh
            length = len(data) if at_end else self.ends.whole_lines(data)
            if (stop := self._stop) is not None and offset + length > stop:
                last = self.ends.pattern.search(data, max(0, stop - offset - len(self.ends.end)))
                length = last.end() if last else length
            if length:
                yield data[:length]
            if at_end:
                return
            pending, offset = data[length:], offset + length
            if len(pending) > MAX_RECORD_BYTES:
                raise BadInput(
                    f"{self.name} has a line of over {format_size(MAX_RECORD_BYTES)}, the "
                    f"limit for one record, at offset {offset}. If its records end in some other "
                    "way, say how with Text(line_end=...), or write an InputFormat."
                )

    def _refuse_other_formats(self, head: bytes) -> None:
        is_wide = b"\0" in "\n".encode(self.charset.encoding)
        refuse_other_formats(
            self.piece.path, head, is_wide, nul_is_text=self.ends.custom is not None
        )


def _line_ends(charset: Charset, line_end: str | None) -> LineEnds:
    return LineEnds(line_end.encode(charset.line_encoding, "surrogateescape") if line_end else None)
