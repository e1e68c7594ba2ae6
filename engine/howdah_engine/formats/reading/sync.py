"""Finds the marker that Avro files and SequenceFiles repeat, so that a map can start anywhere."""

from typing import BinaryIO

MARKER_BYTES = 16
_SEARCH_BYTES = 64 << 10


def seek_marker(file: BinaryIO, marker: bytes, start: int, end: int) -> bool:
    """Go to the first `marker` that starts in a range, if there is one."""
    while start < end:
        file.seek(start)
        data = file.read(_SEARCH_BYTES + len(marker) - 1)
        if (index := data.find(marker)) >= 0:
            return file.seek(start + index) < end
        start = start + _SEARCH_BYTES if data else end
    return False


def marker_for(first_data: bytes) -> bytes:
    """The same records give the same file, and no file holds the marker of a file within it."""
    from hashlib import blake2b

    return blake2b(first_data, digest_size=MARKER_BYTES).digest()
