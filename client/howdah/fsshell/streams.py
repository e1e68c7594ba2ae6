"""Moves bytes from a reader to a writer."""

import io
from collections.abc import Callable
from typing import BinaryIO

from howdah_common.fs.os_errors import translating

CHUNK_BYTES = 1 << 20


def pump(
    reader: BinaryIO,
    write: Callable[[bytes], object],
    advance: Callable[[int], None] = lambda _: None,
) -> None:
    """Whatever has been read is written before the next read, so a slow pipe shows as it comes."""
    read = reader.read1 if isinstance(reader, io.BufferedIOBase) else reader.read
    while True:
        with translating("The source"):
            chunk = read(CHUNK_BYTES)
        if not chunk:
            return
        write(chunk)
        advance(len(chunk))
