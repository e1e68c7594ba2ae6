"""A map's output: one file that holds each partition's bytes in turn, then an index.

The index has an offset, a length and a CRC32C per partition. The trailer after it has their count,
the index's own CRC32C, and the format's name and version.
"""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from crc32c import crc32c

from howdah_common.errors import StorageError

_MAGIC = b"HWMAP\x00\x00\x01"
_ENTRY = struct.Struct("<QQI")
_TRAILER = struct.Struct("<II8s")
_CHECK_BYTES = 256 << 10  # This much stays in the CPU's cache until its checksum is made.


class DamagedMapOutput(StorageError):
    pass


@dataclass(frozen=True, slots=True)
class Segment:
    """One partition of one map's output, somewhere in a local file."""

    path: Path
    offset: int
    size_bytes: int
    checksum: int


class MapOutputWriter:
    """Writes partitions in rising order. A partition that gets no bytes is empty."""

    def __init__(self, file: BinaryIO, partitions: int) -> None:
        self._file = file
        self._entries = [(0, 0, 0)] * partitions
        self.size_bytes = 0

    def write(self, partition: int, data: bytes | memoryview) -> None:
        offset, size_bytes, checksum = self._entries[partition]
        written = self._file.write(data)
        start = offset if size_bytes else self.size_bytes
        self._entries[partition] = (start, size_bytes + written, crc32c(data, checksum))
        self.size_bytes += written

    def segment(self, path: Path, partition: int) -> Segment:
        """Where a partition lies, given the path of the file."""
        return Segment(path, *self._entries[partition])

    def finish(self) -> int:
        """Write the index, and return a checksum of the whole output."""
        index = b"".join(_ENTRY.pack(*entry) for entry in self._entries)
        checksum = crc32c(index)
        self._file.write(index + _TRAILER.pack(len(self._entries), checksum, _MAGIC))
        return checksum


def read_segment(path: Path, partition: int) -> Segment:
    """Find `partition`, and check its bytes. Raises `DamagedMapOutput`, or `OSError`."""
    with path.open("rb", buffering=0) as file:
        segment = look_up(descriptor := file.fileno(), path, partition)
        checksum, end = 0, segment.offset + segment.size_bytes
        for start in range(segment.offset, end, _CHECK_BYTES):
            checksum = crc32c(os.pread(descriptor, min(_CHECK_BYTES, end - start), start), checksum)
    if checksum != segment.checksum:
        raise DamagedMapOutput(f"{path} fails its checksum.")
    return segment


def look_up(descriptor: int, path: Path, partition: int) -> Segment:
    """As `read_segment`, in a file that is open. Only the index is checked."""
    index_end = os.lseek(descriptor, 0, os.SEEK_END) - _TRAILER.size
    if index_end >= 0:
        count, checksum, magic = _TRAILER.unpack(os.pread(descriptor, _TRAILER.size, index_end))
        index_bytes = count * _ENTRY.size
        if magic == _MAGIC and 0 <= partition < count and index_bytes <= index_end:
            index = os.pread(descriptor, index_bytes, index_end - index_bytes)
            if crc32c(index) == checksum:
                return Segment(path, *_ENTRY.unpack_from(index, partition * _ENTRY.size))
    raise DamagedMapOutput(f"{path} has no sound index for partition {partition}.")
