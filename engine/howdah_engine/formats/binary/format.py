"""The formats whose records are plain bytes: `FixedLength` and `WholeFile`."""

from collections.abc import Iterator, Sequence
from functools import partial

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_common.sizes import format_size
from howdah_engine.formats.base import Batch, PartWriter, Piece, ReadStats, Sink, numbered
from howdah_engine.formats.compression import compression_of, open_input
from howdah_engine.formats.errors import BadInput, require, require_count
from howdah_engine.formats.reading.format import InputFormat, even_cuts, pieces_at
from howdah_engine.formats.writing.format import OutputFormat, PlainWriter

MAX_BINARY_RECORD_BYTES = 1 << 30


class FixedLength(InputFormat, OutputFormat):
    """Reads records of one length as `(key, value)` in `bytes`, and writes the two joined.

    Args:
        length: The bytes in each record.
        key: How many of them, from the start, are the key.
        compression: "gzip", "bz2", "xz", "zstd", "lz4", "deflate", "snappy" or "hadoop-lz4". For
            input, it is that of files whose names do not say.
    """

    def __init__(self, length: int, key: int = 0, *, compression: str | None = None) -> None:
        super().__init__(compression)
        self.length = require_count("length", length, least=1)
        self.key = require_count("key", key, least=0)
        require(key <= length, f"key={key} is longer than the record, which has {length} bytes.")
        limit = format_size(MAX_BINARY_RECORD_BYTES)
        require(length <= MAX_BINARY_RECORD_BYTES, f"A record may have at most {limit}.")

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        if not compression_of(file.path, self.compression):
            self._check_size(file.path, file.size_bytes)
        cuts = even_cuts(fs, file, size_bytes, stated=self.compression)
        return pieces_at(file, (cut + -cut % self.length for cut in cuts))

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.binary.fixed_records import FixedBatch

        step = max(1, batch_bytes // self.length) * self.length
        offset, compressed = piece.start, compression_of(piece.path, self.compression)
        with open_input(fs, piece, stats, self.compression) as (file, note_progress):
            if offset:
                file.seek(offset)
            while data := file.read(step if compressed else min(step, piece.end - offset)):
                place = numbered(piece.path, offset // self.length)
                offset += len(data)
                self._check_size(piece.path, offset)
                note_progress()
                yield FixedBatch(data, self.key, self.length - self.key, place)

    def writer(self, sink: Sink) -> PartWriter:
        from howdah_engine.formats.binary.fixed_records import join_records

        return PlainWriter(sink, partial(join_records, self, self.length))

    def _check_size(self, path: str, size_bytes: int) -> None:
        if left_over := size_bytes % self.length:
            raise BadInput(
                f"{path} has {left_over} bytes after its last whole record of {self.length}. It is "
                "truncated, or its records have another length."
            )


class WholeFile(InputFormat):
    """One record for each file: `(path, bytes)`, exactly as stored, even if it is compressed."""

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        if file.size_bytes > MAX_BINARY_RECORD_BYTES:
            raise BadInput(
                f"{file.path} has {format_size(file.size_bytes)}, and WholeFile reads at most "
                f"{format_size(MAX_BINARY_RECORD_BYTES)} into memory. Subclass InputFormat, whose "
                "read() takes a file a part at a time."
            )
        return pieces_at(file, [])

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.reading.batches import KeyValueBatch

        with fs.open(piece.path, piece.version) as file:
            data = file.read()
        stats.bytes_read += piece.size_bytes
        yield KeyValueBatch(lambda: ([piece.path], [data]), lambda _: piece.path, stats)
