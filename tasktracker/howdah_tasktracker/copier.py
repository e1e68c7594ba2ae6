"""Gets a reducer's part of some maps' output from one node, checked, onto this node's disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crc32c import crc32c

from howdah_common.errors import HowdahError, Unreachable
from howdah_common.oserrors import translating
from howdah_common.rpc import Client, post_options
from howdah_engine.mapoutput import Segment, read_segment
from howdah_tasktracker.folders import JobFolder
from howdah_tasktracker.protocol import SEGMENT_HEADER, SHUFFLE_PATH, ShuffleRequest


@dataclass
class Copied:
    """By map attempt. One that is in neither was cut off by `error`."""

    segments: dict[str, Segment] = field(default_factory=dict)
    damaged: list[str] = field(default_factory=list)
    error: HowdahError | None = None


def check_in_place(job: JobFolder, attempt_ids: Sequence[str], partition: int) -> Copied:
    copied = Copied()
    for attempt_id in attempt_ids:
        try:
            segment = read_segment(job.map_output(attempt_id), partition)
            for _ in segment.chunks():
                pass
            copied.segments[attempt_id] = segment
        except OSError:
            copied.damaged.append(attempt_id)
    return copied


def copy(tracker: Client, request: ShuffleRequest, path: Path, timeout_s: float) -> Copied:
    """Append to `path`, and keep only whole and sound segments. Only this disk's errors raise."""
    copied = Copied()
    options = post_options(request.pack(), timeout_s)
    with translating(path), path.open("ab") as file:
        offset = file.tell()
        try:
            with tracker.stream("POST", SHUFFLE_PATH, **options) as response:
                body = _Body(response.iter_raw(), tracker.url)
                for attempt_id in request.map_attempt_ids:
                    header = b"".join(body.take(SEGMENT_HEADER.size))
                    is_there, size_bytes, expected = SEGMENT_HEADER.unpack(header)
                    checksum = 0
                    for piece in body.take(size_bytes):
                        checksum = crc32c(piece, checksum)
                        file.write(piece)
                    if is_there and checksum == expected:
                        copied.segments[attempt_id] = Segment(path, offset, size_bytes, checksum)
                        offset += size_bytes
                    else:
                        copied.damaged.append(attempt_id)
                        file.truncate(offset)
                body.finish()
        except HowdahError as error:
            copied.error = error
            file.truncate(offset)
    return copied


class _Body:
    def __init__(self, chunks: Iterator[bytes], url: str) -> None:
        self._chunks = chunks
        self._url = url
        self._rest = memoryview(b"")

    def take(self, size_bytes: int) -> Iterator[memoryview]:
        while size_bytes:
            if not self._rest:
                if (chunk := next(self._chunks, None)) is None:
                    raise Unreachable(f"The reply of the TaskTracker at {self._url} ended early.")
                self._rest = memoryview(chunk)
            piece, self._rest = self._rest[:size_bytes], self._rest[size_bytes:]
            size_bytes -= len(piece)
            yield piece

    def finish(self) -> None:
        """Read to the reply's end, so that the connection can be used again."""
        next(self._chunks, None)
