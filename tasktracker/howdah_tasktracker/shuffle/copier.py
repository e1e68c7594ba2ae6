"""Gets a reducer's part of some maps' output from one node, checked, onto this node's disk."""

import os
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
    DamagedMapOutput,
    Segment,
    look_up,
    read_segment,
)
from howdah_tasktracker.local.folders import JobFolder
from howdah_tasktracker.protocol import SEGMENT_HEADER, SHUFFLE_PATH, ShuffleRequest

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
        offset = file.tell()
        for attempt_id in attempt_ids:
            try:
                small = _read_if_small(job.map_output_name(attempt_id), partition)
                if not small:
                    in_place = read_segment(job.map_output(attempt_id), partition)
                    copied.segments[attempt_id] = in_place
                    continue
            except OSError:
                copied.damaged.append(attempt_id)
                continue
            data, checksum = small
            copied.segments[attempt_id] = Segment(path, offset, len(data), checksum)
            offset += file.write(data)
    return copied


def _read_if_small(name: str, partition: int) -> tuple[bytes, int] | None:
    descriptor = os.open(name, os.O_RDONLY)
    try:
        offset, size_bytes, checksum = look_up(descriptor, partition)
        if size_bytes > SMALL_SEGMENT_BYTES:
            return None
        data = os.pread(descriptor, size_bytes, offset) if size_bytes else b""
    finally:
        os.close(descriptor)
    if crc32c(data, FIRST_CHECKSUM) != checksum:
        raise DamagedMapOutput(f"{name} fails its checksum.")
    return data, checksum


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
