"""A block's checksums: one CRC32C, big-endian, for each chunk. The last chunk may be short."""

from crc32c import crc32c

CHUNK_BYTES = 64 << 10
SUM_BYTES = 4
_KEEP_GIL = 0  # A chunk takes 5 microseconds, far less than getting the GIL back.

Data = bytes | bytearray | memoryview


def sums_bytes(size_bytes: int) -> int:
    """The size of the checksums of so many bytes."""
    return -(-size_bytes // CHUNK_BYTES) * SUM_BYTES


def checksums(data: Data) -> bytes:
    running = RunningChecksums()
    running.update(data)
    return running.sums()


def digest(sums: bytes, previous: int = 0) -> int:
    """One number for many checksums, by which a sender and a receiver compare them."""
    return crc32c(sums, previous)


class RunningChecksums:
    """The checksums of bytes that arrive in pieces of any size."""

    def __init__(self) -> None:
        self._whole = bytearray()
        self._crc = 0
        self._filled_bytes = 0

    def update(self, data: Data) -> None:
        rest = memoryview(data)
        while rest:
            piece = rest[: CHUNK_BYTES - self._filled_bytes]
            rest = rest[len(piece) :]
            self._crc = crc32c(piece, self._crc, _KEEP_GIL)
            self._filled_bytes += len(piece)
            if self._filled_bytes == CHUNK_BYTES:
                self._whole += self._crc.to_bytes(SUM_BYTES)
                self._crc = self._filled_bytes = 0

    def sums(self) -> bytes:
        return bytes(self._whole) + (self._crc.to_bytes(SUM_BYTES) if self._filled_bytes else b"")
