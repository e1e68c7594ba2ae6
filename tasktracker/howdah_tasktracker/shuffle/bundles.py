"""A *bundle* is a copy of many small maps' output, arranged so that a reducer's share is one read.

Reducers that start after the maps all ask a node for the same maps in the same order, so a bundle
is named for such a list. It has the layout of a map's output. It only saves time: whatever is not
in a sound bundle is read from the map's own file, and only that file is ever reported as damaged.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import repeat, zip_longest
from pathlib import Path

from crc32c import crc32c

from howdah_common.messages import pack, unpack
from howdah_engine.protocol.map_output import (
    FIRST_CHECKSUM,
    DamagedMapOutput,
    MapOutputWriter,
    look_up,
    small_partitions,
)
from howdah_tasktracker.local.folders import JobFolder

MAPS_PER_BUNDLE = 100
MAX_OUTPUT_BYTES = 96 << 10  # A bundle is made in memory.
ASKS_BEFORE_BUNDLING = 4  # By then the list is not one that just an early reducer has.


def bundled(
    job: JobFolder, attempt_ids: Sequence[str], partition: int, may_make: bool = False
) -> Iterator[bytes | None]:
    """Each map's checked bytes for `partition`, or None if no bundle has them."""
    for start in range(0, len(attempt_ids), MAPS_PER_BUNDLE):
        group = attempt_ids[start : start + MAPS_PER_BUNDLE]
        name = f"{job.path}/{sha256(' '.join(group).encode()).hexdigest()}.bundle"
        try:
            share = read_partition(name, partition, MAPS_PER_BUNDLE * MAX_OUTPUT_BYTES)
        except OSError:
            share = None
            if may_make and len(group) > 1:
                with contextlib.suppress(OSError):
                    _make_if_due(job, group, Path(name))
        yield from unpack(share) if share else repeat(None, len(group))


def read_partition(name: str, partition: int, most_bytes: int) -> bytes | None:
    """The checked bytes, or None if they are too many. Raises `DamagedMapOutput`, or `OSError`."""
    descriptor = os.open(name, os.O_RDONLY)
    try:
        offset, size_bytes, checksum = look_up(descriptor, partition)
        if size_bytes > most_bytes:
            return None
        data = os.pread(descriptor, size_bytes, offset) if size_bytes else b""
    finally:
        os.close(descriptor)
    if crc32c(data, FIRST_CHECKSUM) != checksum:
        raise DamagedMapOutput(f"{name} fails its checksum.")
    return data


def _make_if_due(job: JobFolder, attempt_ids: Sequence[str], path: Path) -> None:
    with path.with_suffix(".asks").open("ab", 0) as asks:
        asks.write(b".")  # Appending is atomic, so just one reducer finds that it is due.
        if asks.tell() != ASKS_BEFORE_BUNDLING:
            return
    outputs = [_partitions_if_small(job.map_output_name(each)) for each in attempt_ids]
    unfinished = path.with_suffix(".unfinished")
    try:
        with unfinished.open("wb") as file:
            writer = MapOutputWriter(file, max(map(len, outputs)))
            for partition, parts in enumerate(zip_longest(*outputs)):
                writer.write(partition, pack(parts))
            writer.finish()
        unfinished.rename(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _partitions_if_small(name: str) -> list[bytes | None]:
    with contextlib.suppress(OSError), open(name, "rb", 0) as file:
        if os.fstat(file.fileno()).st_size <= MAX_OUTPUT_BYTES:
            return small_partitions(file.read())
    return []
