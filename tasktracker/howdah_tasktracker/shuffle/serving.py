"""Serves maps' output to reducers on other nodes. The reducer checks the bytes, end to end."""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

from crc32c import crc32c
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from howdah_engine.protocol.map_output import FIRST_CHECKSUM, look_up
from howdah_tasktracker.local.folders import JobFolder
from howdah_tasktracker.protocol import SEGMENT_HEADER, ShuffleBusy, ShuffleRequest
from howdah_tasktracker.shuffle.bundles import bundled

CHUNK_BYTES = 2 << 20
STALL_TIMEOUT_S = 60.0  # A reducer that takes nothing for this long loses its stream.


@dataclass
class ShuffleTraffic:
    max_streams: int
    streams: int = 0
    sent_bytes: int = 0


class ShuffleResponse(StreamingResponse):
    def __init__(self, job: JobFolder, request: ShuffleRequest, traffic: ShuffleTraffic) -> None:
        super().__init__(_in_chunks(_pieces(job, request)))
        self._traffic = traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        traffic = self._traffic
        if traffic.streams >= traffic.max_streams:
            raise ShuffleBusy("The node is sending to as many reducers as it may. Try again.")

        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(STALL_TIMEOUT_S):
                await send(message)
            traffic.sent_bytes += len(message.get("body", b""))

        traffic.streams += 1
        try:
            with contextlib.suppress(TimeoutError):
                await super().__call__(scope, receive, send_in_time)
        finally:
            traffic.streams -= 1


def _pieces(job: JobFolder, request: ShuffleRequest) -> Iterator[bytes]:
    parts = bundled(job, request.map_attempt_ids, request.partition)
    for attempt_id, data in zip(request.map_attempt_ids, parts, strict=True):
        if data is not None:
            yield SEGMENT_HEADER.pack(True, len(data), crc32c(data, FIRST_CHECKSUM)) + data
            continue
        with contextlib.ExitStack() as cleanup:
            try:
                descriptor = os.open(job.map_output_name(attempt_id), os.O_RDONLY)
                cleanup.callback(os.close, descriptor)
                offset, size_bytes, checksum = look_up(descriptor, request.partition)
            except OSError:
                yield SEGMENT_HEADER.pack(False, 0, 0)
                continue
            yield SEGMENT_HEADER.pack(True, size_bytes, checksum)
            for start in range(0, size_bytes, CHUNK_BYTES):
                size = min(CHUNK_BYTES, size_bytes - start)
                try:
                    chunk = os.pread(descriptor, size, offset + start)
                except OSError:  # It fails this map's checksum, and spares the maps after it.
                    chunk = b""
                yield chunk.ljust(size, b"\0")


def _in_chunks(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Join small pieces, since each chunk costs a trip to a thread. Large ones are not copied."""
    small = bytearray()
    for piece in pieces:
        if small and len(small) + len(piece) > CHUNK_BYTES:
            yield bytes(small)
            small.clear()
        if len(piece) >= CHUNK_BYTES:
            yield piece
        else:
            small += piece
    if small:
        yield bytes(small)
