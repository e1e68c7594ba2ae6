"""Gets a reducer's part of some maps' output from one node, checked, onto this node's disk."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from crc32c import crc32c

from howdah_common.errors import HowdahError
from howdah_common.http.connections import Connections, Exchange
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.map_output import (
    FIRST_CHECKSUM,
    SMALL_SEGMENT_BYTES,
    Segment,
    read_segment,
)
from howdah_tasktracker.local.folders import JobFolder
from howdah_tasktracker.protocol import SEGMENT_HEADER, SHUFFLE_PATH, ShuffleRequest
from howdah_tasktracker.shuffle.bundles import bundled, read_partition

PIECE_BYTES = 1 << 20


@dataclass
class Copied:
    """The result of a copy, by map attempt. A map that is in neither was cut off by `error`."""

    segments: dict[str, Segment] = field(default_factory=dict)
    damaged: list[str] = field(default_factory=list)
    error: HowdahError | None = None


def gather_own(job: JobFolder, attempt_ids: Sequence[str], partition: int, path: Path) -> Copied:
    """Check this node's own segments. Small ones are appended to `path`, to be read in one go."""
    copied = Copied()
    with on_local_disk(path), path.open("ab") as file:
        offset, empty = file.tell(), Segment(path, 0, 0, FIRST_CHECKSUM)
        parts = bundled(job, attempt_ids, partition, may_make=True)
        for attempt_id, data in zip(attempt_ids, parts, strict=True):
            try:
                if data is None:
                    name = job.map_output_name(attempt_id)
                    if (data := read_partition(name, partition, SMALL_SEGMENT_BYTES)) is None:
                        copied.segments[attempt_id] = read_segment(Path(name), partition)
                        continue
            except OSError:
                copied.damaged.append(attempt_id)
                continue
            if data:
                checksum = crc32c(data, FIRST_CHECKSUM)
                copied.segments[attempt_id] = Segment(path, offset, len(data), checksum)
                offset += file.write(data)
            else:
                copied.segments[attempt_id] = empty
    return copied


def copy(
    pool: Connections, url: str, request: ShuffleRequest, path: Path, timeout_s: float
) -> Copied:
    """Append to `path`, and keep only whole and sound segments. Only this disk's errors raise."""
    copied, body = Copied(), request.pack()
    buffer = memoryview(bytearray(PIECE_BYTES))
    with on_local_disk(path), path.open("ab") as file:
        offset = file.tell()
        try:
            post = Exchange(pool, "TaskTracker", url, SHUFFLE_PATH, len(body), timeout_s)
            with closing(post):
                post.send(body)
                for attempt_id in request.map_attempt_ids:
                    post.read_into(buffer[: SEGMENT_HEADER.size])
                    is_there, size_bytes, expected = SEGMENT_HEADER.unpack_from(buffer)
                    checksum = FIRST_CHECKSUM
                    for left_bytes in range(size_bytes, 0, -PIECE_BYTES):
                        post.read_into(piece := buffer[:left_bytes])
                        checksum = crc32c(piece, checksum)
                        file.write(piece)
                    if is_there and checksum == expected:
                        copied.segments[attempt_id] = Segment(path, offset, size_bytes, checksum)
                        offset += size_bytes
                    else:
                        copied.damaged.append(attempt_id)
                        file.truncate(offset)
                post.reply()
        except HowdahError as error:
            copied.error = error
            file.truncate(offset)
    return copied
