"""The layout of a `Pairs` file. Every byte is checked before any is unpickled.

    magic, version (1 byte)
    frames:  CRC32C of the rest (4), compression (1), the keys' length (8), keys, values
    index:   for each frame, and for their end: the offset (8), the records before it (8)
    trailer: CRC32C of the index (4), its length (8), magic

Numbers are little-endian. A column is a letter, and then a pickled list or an Arrow IPC stream.
"""

import io
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
from crc32c import crc32c

from howdah_engine.columnar.snapshots import pickle_value
from howdah_engine.formats.base import Column, PartWriter, Sink
from howdah_engine.formats.compression import Decompressed, compress_block
from howdah_engine.formats.errors import BadInput, convert_or_blame
from howdah_engine.formats.lines.signatures import PAIRS_MAGIC
from howdah_engine.formats.writing.format import OutputFormat
from howdah_engine.protocol import renamed
from howdah_engine.protocol.errors import JobMistake

VERSION = 1
FRAME_BYTES = 1 << 20
_HEADER = PAIRS_MAGIC + bytes([VERSION])
_CHECKSUM = struct.Struct("<I")
_FRAME_HEAD = struct.Struct("<BQ")
_INDEX_ENTRY = struct.Struct("<QQ")
_TRAILER = struct.Struct(f"<IQ{len(PAIRS_MAGIC)}s")
_COMPRESSIONS = (None, "gzip", "bz2", "xz", "zstd", "lz4", "deflate")  # Stored by position.
_PICKLE, _ARROW = b"P", b"A"


class PairsWriter(PartWriter):
    def __init__(self, format: OutputFormat, sink: Sink) -> None:
        self._format, self._sink = format, sink
        self._offset, self._records = len(_HEADER), 0
        self._index = bytearray()
        self._frame_records = 1024  # Follows the records' size, so that frames stay near theirs.
        sink(_HEADER)

    def write(self, keys: Column, values: Column) -> None:
        start = 0
        while start < len(keys):
            count = min(self._frame_records, len(keys) - start)
            columns = self._encode(keys[start : start + count], values[start : start + count])
            size_bytes = sum(map(len, columns))
            self._frame_records = max(1, count * FRAME_BYTES // size_bytes)
            if size_bytes <= 4 * FRAME_BYTES or count == 1:
                self._write_frame(*columns, count)
                start += count

    def close(self) -> None:
        self._index += _INDEX_ENTRY.pack(self._offset, self._records)
        self._sink(self._index + _TRAILER.pack(crc32c(self._index), len(self._index), PAIRS_MAGIC))

    def _encode(self, keys: Column, values: Column) -> tuple[bytes, bytes]:
        try:
            return _encode_columns(keys, values)
        except ValueError:
            return convert_or_blame(self._format, _encode_columns, keys, values)

    def _write_frame(self, keys: bytes, values: bytes, count: int) -> None:
        compression = self._format.compression
        frame = bytearray(_FRAME_HEAD.pack(_COMPRESSIONS.index(compression), len(keys)))
        if compression:
            frame += compress_block(keys + values, compression)
        else:
            frame += keys
            frame += values
        self._sink(_CHECKSUM.pack(crc32c(frame)))
        self._sink(frame)
        self._index += _INDEX_ENTRY.pack(self._offset, self._records)
        self._offset += _CHECKSUM.size + len(frame)
        self._records += count


class PairsFile:
    def __init__(self, file: BinaryIO, path: str) -> None:
        self._file, self._path = file, path
        self._check_header()
        entries = list(_INDEX_ENTRY.iter_unpack(self._read_index()))
        self.frame_offsets = [offset for offset, _ in entries]
        self._records_before = [records for _, records in entries]

    def read(
        self, start: int, end: int
    ) -> Iterator[tuple[int, Callable[[], tuple[Column, Column]]]]:
        """Each frame that starts in a range: the count of records before it, and its decoder."""
        offsets = self.frame_offsets
        for number in range(bisect_left(offsets, start), bisect_left(offsets[:-1], end)):
            self._file.seek(offsets[number])
            stored = memoryview(self._file.read(offsets[number + 1] - offsets[number]))
            frame = stored[_CHECKSUM.size :]
            if stored[: _CHECKSUM.size] != _CHECKSUM.pack(crc32c(frame)):
                raise self._damaged(
                    f"is damaged: the checksum at offset {offsets[number]} is wrong"
                )
            code, keys_bytes = _FRAME_HEAD.unpack_from(frame)
            body = frame[_FRAME_HEAD.size :]
            if compression := _COMPRESSIONS[code]:
                body = memoryview(Decompressed(io.BytesIO(body), self._path, compression).readall())
            yield self._records_before[number], partial(self._decode, body, keys_bytes)

    def _decode(self, body: memoryview, keys_bytes: int) -> tuple[Column, Column]:
        try:
            return _decode(body[:keys_bytes]), _decode(body[keys_bytes:])
        except (AttributeError, ImportError) as error:
            raise BadInput(
                f"{self._path} holds objects whose class is not found here ({error}). If the job "
                "file that wrote them defines it, read them with a job file that defines or "
                "imports a class of that name. To share a class, keep it in a module of its own."
            ) from None

    def _check_header(self) -> None:
        header = self._file.read(len(_HEADER))
        if header[:-1] == PAIRS_MAGIC and header != _HEADER:
            raise BadInput(
                f"{self._path} has version {header[-1]} of the Pairs format, and this howdah reads "
                f"version {VERSION}. Use the howdah that wrote it."
            )
        if not _HEADER.startswith(header):
            raise BadInput(f"{self._path} was not written as Pairs(). Choose its own input_format.")

    def _read_index(self) -> bytes:
        trailer_offset = self._file.seek(0, io.SEEK_END) - _TRAILER.size
        if trailer_offset >= len(_HEADER):
            self._file.seek(trailer_offset)
            checksum, index_bytes, magic = _TRAILER.unpack(self._file.read(_TRAILER.size))
            if magic == PAIRS_MAGIC and index_bytes <= trailer_offset:
                self._file.seek(trailer_offset - index_bytes)
                index = self._file.read(index_bytes)
                if index and crc32c(index) == checksum:
                    # Files that were joined end to end would otherwise read as the last alone.
                    frames_end, _ = _INDEX_ENTRY.unpack(index[-_INDEX_ENTRY.size :])
                    if frames_end == trailer_offset - index_bytes:
                        return index
        raise self._damaged("is truncated or damaged: it does not end with its index")

    def _damaged(self, problem: str) -> BadInput:
        return BadInput(f"{self._path} {problem}. Copy it again, or run the job that wrote it.")


def _encode_columns(keys: Column, values: Column) -> tuple[bytes, bytes]:
    return _encode(keys), _encode(values)


def _encode(column: Column) -> bytes:
    if isinstance(column, list):
        try:
            return _PICKLE + pickle_value(column)
        except JobMistake as error:
            raise ValueError(f"it cannot be pickled ({error.__context__})") from None
    batch = pa.RecordBatch.from_arrays([column], [""])
    output = pa.BufferOutputStream()
    with pa.ipc.new_stream(output, batch.schema) as stream:
        stream.write_batch(batch)
    return b"".join([_ARROW, output.getvalue()])


def _decode(data: memoryview) -> Any:
    if data[:1] == _PICKLE:
        return renamed.loads(data[1:])
    # The copy aligns the buffers, as Arrow's kernels expect.
    return pa.ipc.open_stream(bytes(data[1:])).read_next_batch().column(0)
