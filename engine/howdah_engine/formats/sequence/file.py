"""The SequenceFile container.

A header names the classes of the keys and values and the codec, and ends in a marker. Each record
is its length, its key's length, its key and its value, which may be compressed. Now and then comes
a *sync*: the length -1 and the marker. A file that is compressed in blocks has a sync before each,
then the count of its records and four compressed buffers: the keys' lengths, the keys, the values'
lengths and the values.

A piece has the records after each sync that starts in it, and the first piece those before any.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import BinaryIO

from howdah_engine.formats.base import Sink
from howdah_engine.formats.blocks import read_exactly
from howdah_engine.formats.compression import compress_block, decompress_block
from howdah_engine.formats.errors import BadInput, damaged, shown
from howdah_engine.formats.reading.sync import MARKER_BYTES, marker_for, seek_marker
from howdah_engine.formats.sequence.writables import (
    PACKAGE,
    WRITABLES,
    UnknownClass,
    read_vint,
    vint,
    vint_bytes,
    writable,
)
from howdah_engine.formats.settings import HADOOP_CODECS

Raw = list[bytes]  # Keys or values, as their Writables write them.
_CODEC_PACKAGE = f"{PACKAGE}compress."
_SYNC = b"\xff" * 4
_LENGTHS = struct.Struct(">ii")
_BLOCK_BYTES = 1 << 20
_RECORD_COST_BYTES = 32  # It bounds a batch of empty records.


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except UnknownClass as error:
        raise BadInput(
            f"{path} holds {shown(str(error))}, and howdah reads only Hadoop's standard Writables "
            "and codecs. Turn it into text with Hadoop's `hadoop fs -text`."
        ) from None
    except (EOFError, OSError, ValueError, IndexError, RecursionError) as error:
        raise damaged(path, "a SequenceFile", error) from None


class SequenceReader:
    """Use it within `reading`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        start = file.read(4)
        if start not in (b"SEQ\4", b"SEQ\5", b"SEQ\6"):
            raise ValueError("it does not start as one of versions 4 to 6")
        classes = self._text(), self._text()
        is_compressed, self._has_blocks = read_exactly(file, 2)
        codec = self._text() if is_compressed and start[3] > 4 else "DefaultCodec"
        for _ in range(2 * int.from_bytes(read_exactly(file, 4)) if start[3] > 5 else 0):
            self._text()  # Metadata
        self._sync = _SYNC + read_exactly(file, MARKER_BYTES)
        self._first = file.tell()
        self.key, self.value = map(writable, classes)
        if (codec := codec.removeprefix(_CODEC_PACKAGE)) not in HADOOP_CODECS:
            raise UnknownClass(codec)
        self._compression = HADOOP_CODECS[codec] if is_compressed else ""
        if self._has_blocks and not is_compressed:
            raise ValueError("its header contradicts itself")

    def batches(self, start: int, end: int, batch_bytes: int) -> Iterator[tuple[Raw, Raw]]:
        if not start:
            self._file.seek(self._first)
        elif not seek_marker(self._file, self._sync, max(start, self._first), end):
            return
        yield from self._blocks(end) if self._has_blocks else self._records(end, batch_bytes)

    def _records(self, end: int, batch_bytes: int) -> Iterator[tuple[Raw, Raw]]:
        file, unpack, compression = self._file, _LENGTHS.unpack_from, self._compression
        data, is_over = b"", False
        while not is_over and (more := file.read(batch_bytes)):
            data, at, keys, values = data + more, 0, [], []
            size = len(data)
            while at + 8 <= size:
                length, key_length = unpack(data, at)
                if 0 <= key_length <= length:
                    key_end, stop = at + 8 + key_length, at + 8 + length
                elif length == -1:
                    key_end, stop = -1, at + len(self._sync)
                else:
                    raise ValueError("a record's lengths are impossible")
                if stop > size:
                    data += read_exactly(file, stop - size)
                    size = stop
                if key_end >= 0:
                    keys.append(data[at + 8 : key_end])
                    values.append(data[key_end:stop])
                elif data[at:stop] != self._sync:
                    raise ValueError("a sync marker is wrong")
                elif is_over := file.tell() - size + at >= end:
                    break
                at = stop
            data = data[at:]
            if compression:
                yield from _decompressed(keys, values, compression, batch_bytes)
            elif keys:
                yield keys, values
        if data and not is_over:
            raise EOFError("it stops within a record")

    def _blocks(self, end: int) -> Iterator[tuple[Raw, Raw]]:
        while sync := self._file.read(len(self._sync)):
            # The next piece's is checked too, since that piece would not find a wrong one.
            if sync != self._sync:
                raise ValueError("a sync marker is wrong")
            if self._file.tell() - len(sync) >= end:
                return
            if count := self._vint():
                yield self._column(count), self._column(count)

    def _column(self, count: int) -> Raw:
        stated, data = (decompress_block(self._sized(), self._compression) for _ in range(2))
        lengths: bytes | list[int] = stated
        if not stated.isascii():
            lengths, at = [], 0
            while at < len(stated):
                length, at = read_vint(stated, at)
                lengths.append(length)
        if len(lengths) != count or min(lengths) < 0 or sum(lengths) != len(data):
            raise ValueError("a block's lengths do not add up")
        return [data[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]

    def _vint(self) -> int:
        first = read_exactly(self._file, 1)
        return read_vint(first + read_exactly(self._file, vint_bytes(first[0]) - 1), 0)[0]

    def _sized(self) -> bytes:
        return read_exactly(self._file, self._vint())

    def _text(self) -> str:
        return self._sized().decode(errors="replace")


def _decompressed(
    keys: Raw, values: Raw, compression: str, batch_bytes: int
) -> Iterator[tuple[Raw, Raw]]:
    plain, room = [], batch_bytes
    for end, value in enumerate(values, 1):
        plain.append(data := decompress_block(value, compression))
        room -= len(data)
        if room <= 0 or end == len(values):
            yield keys[end - len(plain) : end], plain
            plain, room = [], batch_bytes


class SequenceWriter:
    """Writes version 6. With a compression it writes blocks, which compress best."""

    def __init__(self, sink: Sink, key: str, value: str, compression: str | None) -> None:
        self._sink, self._classes, self._compression = sink, (key, value), compression
        self._keys: Raw = []
        self._values: Raw = []
        self._room = _BLOCK_BYTES
        self._sync = b""

    def write(self, keys: Raw, values: Raw) -> None:
        for key, value in zip(keys, values, strict=True):
            self._keys.append(key)
            self._values.append(value)
            self._room -= len(key) + len(value) + _RECORD_COST_BYTES
            if self._room <= 0:
                self.flush()

    def flush(self) -> None:
        keys, values = self._keys, self._values
        self._keys, self._values, self._room = [], [], _BLOCK_BYTES
        if compression := self._compression:
            parts = [vint(len(keys))]
            for column in (keys, values):
                for plain in (b"".join(map(vint, map(len, column))), b"".join(column)):
                    parts += vint(len(stored := compress_block(plain, compression))), stored
        else:
            pairs = zip(keys, values, strict=True)
            parts = [_LENGTHS.pack(len(k) + len(v), len(k)) + k + v for k, v in pairs]
        data = b"".join(parts)
        if not self._sync:
            self._sync = _SYNC + (marker := marker_for(data))
            self._sink(self._header() + marker)
        if keys:
            self._sink(self._sync + data)

    def _header(self) -> bytes:
        text = WRITABLES["Text"].write
        codecs = (name for name, own in HADOOP_CODECS.items() if own == self._compression)
        codec = b"\1\1" + text(_CODEC_PACKAGE + next(codecs)) if self._compression else b"\0\0"
        return b"".join([b"SEQ\6", *(text(PACKAGE + c) for c in self._classes), codec, bytes(4)])
