"""Reads a `.bz2` file from the first block that starts within a piece.

Such a file is one or more streams: a header, blocks that decompress alone, and a trailer. Each
block and trailer starts with a 48-bit marker, at any bit. A marker's bits may also occur by chance:

- A piece starts at the first marker after which a whole block passes its checksum. That may pass
  over a damaged block. But the piece before it reads that block too, to finish its last line, and
  so reports the damage.
- A block ends at the first marker that the decompressor needs no bits beyond.
"""

import bz2
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

_BLOCK, _TRAILER = 0x314159265359, 0x177245385090
_MARKER_BITS, _CHECKSUM_BITS = 48, 32
_HEADERS = [b"BZh%d" % level for level in range(1, 10)]  # The last allows the largest blocks.
_READ_BYTES = 64 << 10
_MAX_BLOCK_BITS = 32 << 20  # A block of 900,000 symbols, at 20 bits each, is well within this.
# At each of the eight places where a marker may start in a byte, it fills the next five bytes.
_PATTERNS = [
    ((marker << 8 - shift).to_bytes(7)[1:6], shift, marker)
    for marker in (_BLOCK, _TRAILER)
    for shift in range(8)
]


class Blocks:
    """The data from the first block that starts in the bytes `start` to `end`, to the file's end.

    `file` must stand at `start`. Before any data of a later piece is given, `on_end` is told how
    much came before it. `read` raises `EOFError` for a cut file, and `OSError` for damage.
    """

    def __init__(self, file: BinaryIO, start: int, end: int, on_end: Callable[[int], None]) -> None:
        self._bits = _Bits(file, start)
        self._blocks = self._noting_end(self._from(8 * start, 8 * end), 8 * end, on_end)
        self._unread = memoryview(b"")

    def read(self, size: int) -> memoryview:
        unread = self._unread or memoryview(next(self._blocks, b""))
        self._unread = unread[size:]
        return unread[:size]

    @staticmethod
    def _noting_end(
        blocks: Iterator[tuple[int, bytes]], end: int, on_end: Callable[[int], None]
    ) -> Iterator[bytes]:
        own_bytes = 0
        for at, data in blocks:
            if at < end:
                own_bytes += len(data)
            else:
                on_end(own_bytes)
            yield data

    def _from(self, at: int, end: int) -> Iterator[tuple[int, bytes]]:
        """Yield each block's place, in bits, and its data."""
        bits = self._bits
        checksum: int | None = None  # It is known only for a stream that is read from its header.
        if not at:
            at, checksum = self._after_header(0), 0
        elif first := self._first_block(at, end):
            start, data, at = first
            yield start, data
        else:
            return
        while True:
            bits.forget_before(at)
            marker, stored = bits.get(at, _MARKER_BITS), bits.get(at + _MARKER_BITS, _CHECKSUM_BITS)
            if marker == _BLOCK:
                start, (data, at) = at, self._block(at)
                yield start, data
                if checksum is not None:
                    checksum = (checksum << 1 | checksum >> 31) & 0xFFFFFFFF ^ stored
                continue
            if marker != _TRAILER or checksum not in (None, stored):
                raise OSError("Invalid data stream")
            at = (at + _MARKER_BITS + _CHECKSUM_BITS + 7) // 8 * 8
            while bits.has(at + 8) and not bits.get(at, 8):  # Zeros may pad a stream.
                bits.forget_before(at := at + 8)
            if not bits.has(at + 8):
                return
            at, checksum = self._after_header(at), 0

    def _after_header(self, at: int) -> int:
        if self._bits.get(at, 32).to_bytes(4) not in _HEADERS:
            raise OSError("Invalid data stream")
        return at + 32

    def _first_block(self, at: int, end: int) -> tuple[int, bytes, int] | None:
        for start in self._bits.markers(at - 1, end):
            self._bits.forget_before(start)
            with suppress(_Undecodable):
                if self._bits.get(start, _MARKER_BITS) == _BLOCK:
                    return start, *self._block(start)
        return None

    def _block(self, start: int) -> tuple[bytes, int]:
        """The data of the block at `start`, and the place of the marker that follows it."""
        bits, decompressor, fed = self._bits, bz2.BZ2Decompressor(), start

        def feed(end: int) -> bytes:
            nonlocal fed
            count = max(0, end - fed + 7) // 8
            shifted, fed = bits.get(fed, 8 * count).to_bytes(count), fed + 8 * count
            try:
                parts = [decompressor.decompress(shifted)]
                while parts[-1] and not decompressor.eof:  # It may hold output back.
                    parts.append(decompressor.decompress(b""))
            except OSError as error:
                raise _Damaged(error) from None
            return b"".join(parts)

        decompressor.decompress(_HEADERS[-1])
        for end in bits.markers(start, start + _MAX_BLOCK_BITS):
            if data := feed(end):
                feed(end + _MARKER_BITS)  # This raises if the block ended sooner, before damage.
                return data, end
        if bits.has(start + _MAX_BLOCK_BITS):
            raise _Damaged("a block has no end")
        raise _Truncated


class _Undecodable(Exception):
    """The file's own bits are at fault, and not the reading of them."""


class _Damaged(_Undecodable, OSError):
    pass


class _Truncated(_Undecodable, EOFError):
    pass


class _Bits:
    """A file from `offset`, where it stands, by the bit. Places count from the file's start."""

    def __init__(self, file: BinaryIO, offset: int) -> None:
        self._file, self._offset, self._data = file, offset, bytearray()
        self._markers: list[int] = []

    def has(self, end: int) -> bool:
        """Whether the file goes on as far as the place `end`."""
        while 8 * (self._offset + len(self._data)) < end:
            if not self._read():
                return False
        return True

    def get(self, at: int, count: int) -> int:
        if not self.has(end := at + count):
            raise _Truncated
        data = self._data[at // 8 - self._offset : (end + 7) // 8 - self._offset]
        return int.from_bytes(data) >> -end % 8 & (1 << count) - 1

    def markers(self, after: int, end: int) -> Iterator[int]:
        """The places between `after` and `end` that have a marker's bits."""
        while True:
            index = bisect_right(self._markers, after)
            if index < len(self._markers):
                if (after := self._markers[index]) >= end:
                    return
                yield after
            elif 8 * (self._offset + len(self._data)) >= end + _MARKER_BITS or not self._read():
                return

    def forget_before(self, at: int) -> None:
        if (count := at // 8 - self._offset) > _READ_BYTES:
            del self._data[:count], self._markers[: bisect_right(self._markers, at - 1)]
            self._offset += count

    def _read(self) -> bool:
        data, before = self._data, len(self._data)
        data += self._file.read(_READ_BYTES)
        found = []
        for pattern, shift, marker in _PATTERNS:
            index = max(0, before - 6)
            while (index := data.find(pattern, index + 1)) > 0:
                at = 8 * (index - 1) + shift
                if 8 * before < at + _MARKER_BITS <= 8 * len(data):
                    at += 8 * self._offset
                    found += [at] if self.get(at, _MARKER_BITS) == marker else []
        self._markers += sorted(found)
        return len(data) > before
