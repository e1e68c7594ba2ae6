"""A map's output: one file that holds each partition's bytes in turn, then an index.

An entry of the index has a partition's offset, length and CRC32C, and then a CRC32C of its own, so
a lookup reads just that entry. The entries run backwards from the format's name and version, with
which the file ends. Every checksum starts from that of the version, so another version's fail.
"""

import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

from crc32c import crc32c

from howdah_common.errors import StorageError

MAP_OUTPUT_VERSION = 2
SMALL_SEGMENT_BYTES = 16 << 10  # Up to this size, finding a segment costs more than its bytes do.
_MAGIC = b"HWMAP\0\0" + bytes([MAP_OUTPUT_VERSION])
FIRST_CHECKSUM = crc32c(_MAGIC)
_PLACE = struct.Struct("<QQI")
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
        self._places = [(0, 0, FIRST_CHECKSUM)] * partitions
        self.size_bytes = 0

    def write(self, partition: int, data: bytes) -> None:
        offset, size_bytes, checksum = self._places[partition]
        written = self._file.write(data)
        start = offset if size_bytes else self.size_bytes
        self._places[partition] = (start, size_bytes + written, crc32c(data, checksum))
        self.size_bytes += written

    def segments(self, path: Path) -> dict[int, Segment]:
        """Where each partition that has bytes lies, given the path of the file."""
        return {n: Segment(path, *place) for n, place in enumerate(self._places) if place[1]}

    def finish(self) -> int:
        """Write the index, and return a checksum of the whole output."""
        places = [_PLACE.pack(*place) for place in self._places]
        entries = [
            place + crc32c(place, FIRST_CHECKSUM ^ partition).to_bytes(4, "little")
            for partition, place in enumerate(places)
        ]
        self._file.write(b"".join([*reversed(entries), _MAGIC]))
        # A CRC of entries that end in their own CRCs would be the same for all outputs.
        return crc32c(b"".join(places))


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
        offset, size_bytes, checksum, own = _ENTRY.unpack(entry)
        if crc32c(entry[: _PLACE.size], FIRST_CHECKSUM ^ partition) == own:
            return offset, size_bytes, checksum
    raise DamagedMapOutput(f"A map's output has no sound index for partition {partition}.")
