"""A map's output: one file that holds each partition's bytes in turn, then an index.

An entry of the index has a partition's offset, length, CRC32C and number, so a lookup reads just
that entry, and damage to it shows when the bytes are checked. The entries run backwards from the
format's name and version, with which the file ends. Every checksum starts from that of the version,
so another version's fail.
"""

import os
import struct
from collections.abc import Sequence
from itertools import accumulate, repeat, starmap
from pathlib import Path
from typing import BinaryIO, NamedTuple

from crc32c import crc32c

from howdah_common.errors import StorageError

MAP_OUTPUT_VERSION = 3
SMALL_SEGMENT_BYTES = 16 << 10  # Up to this size, finding a segment costs more than its bytes do.
_MAGIC = b"HWMAP\0\0" + bytes([MAP_OUTPUT_VERSION])
FIRST_CHECKSUM = crc32c(_MAGIC)
_ENTRY = struct.Struct("<QQII")
_CHECK_BYTES = 256 << 10  # This much stays in the CPU's cache until its checksum is made.


class DamagedMapOutput(StorageError):
    pass


class Segment(NamedTuple):
    """One partition of one map's output, somewhere in a local file."""

    path: Path
    offset: int
    size_bytes: int
    checksum: int


class MapOutputWriter:
    """Writes partitions in rising order. A partition that gets no bytes is empty."""

    def __init__(self, file: BinaryIO, partitions: int) -> None:
        self._file = file
        self._partitions = partitions
        self._entries: dict[int, tuple[int, int, int, int]] = {}
        self.size_bytes = 0

    def write(self, partition: int, data: bytes) -> None:
        before = self._entries.get(partition, (self.size_bytes, 0, FIRST_CHECKSUM, partition))
        offset, size_bytes, checksum, _ = before
        written = self._file.write(data)
        self._entries[partition] = offset, size_bytes + written, crc32c(data, checksum), partition
        self.size_bytes += written

    def write_whole(self, partitions: Sequence[int], parts: Sequence[bytes]) -> None:
        """Write all the bytes of each of many partitions."""
        self._file.writelines(parts)
        sizes = list(map(len, parts))
        *offsets, self.size_bytes = accumulate(sizes, initial=self.size_bytes)
        checksums = map(crc32c, parts, repeat(FIRST_CHECKSUM))
        entries = zip(offsets, sizes, checksums, partitions, strict=True)
        self._entries.update(zip(partitions, entries, strict=True))

    def segments(self, path: Path) -> dict[int, Segment]:
        """Where each partition that has bytes lies, given the path of the file."""
        return {n: Segment(path, *entry[:3]) for n, entry in self._entries.items() if entry[1]}

    def finish(self) -> int:
        """Write the index, and return a checksum of the whole output."""
        numbers = range(self._partitions)[::-1]
        empty = zip(repeat(0), repeat(0), repeat(FIRST_CHECKSUM), numbers)
        index = b"".join(starmap(_ENTRY.pack, map(self._entries.get, numbers, empty)))
        self._file.write(index + _MAGIC)
        return crc32c(index)


def small_partitions(output: bytes) -> list[bytes | None]:
    """Each partition of a whole output, or None for one that is large or damaged."""
    parts: list[bytes | None] = []
    for start in range(len(output) - len(_MAGIC) - _ENTRY.size, -1, -_ENTRY.size):
        offset, size_bytes, checksum, partition = _ENTRY.unpack_from(output, start)
        if partition != len(parts):
            break
        data = output[offset : offset + size_bytes]
        is_sound = crc32c(data, FIRST_CHECKSUM) == checksum
        parts.append(data if is_sound and size_bytes <= SMALL_SEGMENT_BYTES else None)
    return parts


def read_segment(path: Path, partition: int) -> Segment:
    """Find `partition`, and check its bytes. Raises `DamagedMapOutput`, or `OSError`."""
    with path.open("rb", buffering=0) as file:
        offset, size_bytes, expected = look_up(descriptor := file.fileno(), partition)
        checksum, end = FIRST_CHECKSUM, offset + size_bytes
        for start in range(offset, end, _CHECK_BYTES):
            checksum = crc32c(os.pread(descriptor, min(_CHECK_BYTES, end - start), start), checksum)
    if checksum != expected:
        raise DamagedMapOutput(f"{path} fails its checksum.")
    return Segment(path, offset, size_bytes, checksum)


def look_up(descriptor: int, partition: int) -> tuple[int, int, int]:
    """A partition's offset, length and checksum, in a file that is open."""
    start = os.lseek(descriptor, 0, os.SEEK_END) - len(_MAGIC) - (partition + 1) * _ENTRY.size
    if start >= 0 and len(entry := os.pread(descriptor, _ENTRY.size, start)) == _ENTRY.size:
        offset, size_bytes, checksum, number = _ENTRY.unpack(entry)
        if number == partition and offset + size_bytes <= start:
            return offset, size_bytes, checksum
    raise DamagedMapOutput(f"A map's output has no sound index for partition {partition}.")
