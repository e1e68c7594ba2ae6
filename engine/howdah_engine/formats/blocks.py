"""Blocks that state their own lengths, and Hadoop's framing of Snappy and LZ4.

A stated length may be damaged, so no more memory is taken for it than its data can fill.

Hadoop writes each block's plain length, and then its chunks, each after its compressed length.
Lengths are four bytes, big-endian. Nothing is checksummed.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

from howdah_engine.formats.errors import BlockTooLarge

MAX_BLOCK_BYTES = 1 << 30
HADOOP_FRAMED = ("snappy", "hadoop-lz4")
_STEP_BYTES = 16 << 20
_WRITTEN_BYTES = 128 << 10  # Hadoop reads no chunk that outgrows its buffer of 256 KiB.
_MOST_GAIN = {"snappy": 22, "hadoop-lz4": 255}  # No data compresses by more.


def read_exactly(file: BinaryIO, size_bytes: int) -> bytes:
    if size_bytes > MAX_BLOCK_BYTES:
        raise BlockTooLarge
    if size_bytes < 0:
        raise OSError("a length is negative")
    parts = []
    while size_bytes:
        if not (data := file.read(min(size_bytes, _STEP_BYTES))):
            raise EOFError("it stops within a block")
        parts.append(data)
        size_bytes -= len(data)
    return b"".join(parts)


def expand(chunk: bytes, compression: str, most_bytes: int = MAX_BLOCK_BYTES) -> memoryview:
    """One chunk of bare Snappy or LZ4."""
    import cramjam

    room = min(most_bytes, _MOST_GAIN[compression] * len(chunk))
    try:
        if compression == "snappy":
            if cramjam.snappy.decompress_raw_len(chunk) > room:
                raise OSError("a chunk claims more data than it may hold")
            return memoryview(cramjam.snappy.decompress_raw(chunk))
        import numpy as np

        plain = np.empty(room, np.uint8).data  # Only what is filled takes memory.
        return plain[: cramjam.lz4.decompress_block_into(chunk, plain, room)]
    except cramjam.DecompressionError as error:
        raise OSError(error) from None


def hadoop_chunks(stored: BinaryIO, compression: str) -> Iterator[memoryview]:
    """Each chunk, decompressed. None is empty."""
    while start := stored.read(1):
        left = int.from_bytes(start + read_exactly(stored, 3))
        if left > MAX_BLOCK_BYTES:
            raise BlockTooLarge
        while left:
            size_bytes = int.from_bytes(read_exactly(stored, 4))
            if size_bytes > left + left // 6 + 32:
                raise OSError("a chunk is larger than its block")
            if not (plain := expand(read_exactly(stored, size_bytes), compression, left)):
                raise OSError("a chunk is empty")
            left -= len(plain)
            yield plain


class HadoopReader:
    def __init__(self, stored: BinaryIO, compression: str) -> None:
        self._chunks, self._rest = hadoop_chunks(stored, compression), memoryview(b"")

    def read(self, size: int) -> memoryview:
        data = self._rest or next(self._chunks, self._rest)
        self._rest = data[size:]
        return data[:size]


class HadoopCompressor:
    def __init__(self, compression: str) -> None:
        self._compression = compression

    def compress(self, data: Any) -> bytes:
        import cramjam

        framed = bytearray()
        for start in range(0, len(data), _WRITTEN_BYTES):
            plain = bytes(data[start : start + _WRITTEN_BYTES])
            if self._compression == "snappy":
                chunk = bytes(cramjam.snappy.compress_raw(plain))
            else:
                chunk = bytes(cramjam.lz4.compress_block(plain, store_size=False))
            framed += len(plain).to_bytes(4) + len(chunk).to_bytes(4) + chunk
        return bytes(framed)

    def flush(self) -> bytes:
        return b""
