"""Reads one version of a file, from whichever replicas are good.

It goes by the file's version, not its name, so a rename or an append does not disturb it.
"""

import io
import os
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import TYPE_CHECKING

from howdah_blockstore.checksums import CHUNK_BYTES, Data
from howdah_blockstore.client.link import Link
from howdah_blockstore.client_protocol import Failure, LocatedBlock, LocatedFile
from howdah_blockstore.errors import BlockMissing
from howdah_blockstore.replica import MAX_READ_BYTES, Range
from howdah_common.errors import HowdahError, IsAFolder, Unavailable, UsageError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

LOCATED_BLOCKS = 64  # In one call to the NameNode.
LOCATED_FILES = 200
READS_AHEAD = 2


class ExpectedFiles:
    """Files that will be opened in turn. Many are located in one call, as their turn nears."""

    def __init__(self, link: Link, paths: Iterable[str] = ()) -> None:
        self._link = link
        self._waiting = dict.fromkeys(paths)
        self._located: dict[str, LocatedFile | Failure] = {}

    def take(self, path: str) -> LocatedFile | None:
        if path in self._waiting:
            paths = list(islice(self._waiting, LOCATED_FILES))
            for each in (path, *paths):
                self._waiting.pop(each, None)
            found = self._link.locate(paths, wait=True, max_blocks=1)
            self._located = dict(zip(paths, found, strict=True))
        located = self._located.pop(path, None)
        return located if isinstance(located, LocatedFile) else None


class FileReader(io.RawIOBase):
    def __init__(
        self, link: Link, path: str, version: str | None = None, located: LocatedFile | None = None
    ) -> None:
        """`located` is an earlier answer of the NameNode's. It is asked again if that fails."""
        self.name = path
        self._link = link
        self._ahead: dict[int, Future[Data]] = {}  # By offset in the file.
        if not located or located.entry.version != version:
            located = self._locate(version, 0)
        if located.entry.is_folder:
            raise IsAFolder(f"{path}: Is a directory")
        self.entry = located.entry
        self._blocks = located.blocks
        self._position = 0
        self._window = memoryview(b"")
        self._window_offset = 0
        self._stride_bytes = CHUNK_BYTES  # Grows while reads are in order.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.entry.size_bytes)[whence]
        if position < 0:
            raise UsageError(f"Cannot seek before the start of {self.name}.")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer).cast("B")
        piece = self.next_piece(len(target))
        target[: len(piece)] = piece
        return len(piece)

    def readall(self) -> bytes:
        return b"".join(iter(self.next_piece, b""))

    def next_piece(self, limit_bytes: int = MAX_READ_BYTES) -> memoryview:
        """As `read`, with no copy."""
        limit_bytes = min(limit_bytes, self.entry.size_bytes - self._position)
        if limit_bytes <= 0:
            return memoryview(b"")
        if not 0 <= self._position - self._window_offset < len(self._window):
            self._move_window(limit_bytes)
        start = self._position - self._window_offset
        piece = self._window[start : start + limit_bytes]
        self._position += len(piece)
        return piece

    def close(self) -> None:
        self._forget_ahead()
        self._window = memoryview(b"")
        super().close()

    def block_at(self, offset: int) -> LocatedBlock:
        if not (block := self._known_block_at(offset)):
            self._blocks = self._locate(self.entry.version, offset).blocks
            block = self._blocks[0]
        return block

    def block_checksums(self) -> Iterator[Data]:
        offset = 0
        while offset < self.entry.size_bytes:
            yield self._fetch(offset, None)[1]
            block = self.block_at(offset)
            offset = block.offset + block.size_bytes

    def _known_block_at(self, offset: int) -> LocatedBlock | None:
        index = bisect_right(self._blocks, offset, key=lambda block: block.offset) - 1
        if index >= 0 and offset < self._blocks[index].offset + self._blocks[index].size_bytes:
            return self._blocks[index]
        return None

    def _locate(self, version: str | None, offset: int) -> LocatedFile:
        [located] = self._link.locate(
            [self.name], wait=True, version=version, offset=offset, max_blocks=LOCATED_BLOCKS
        )
        if isinstance(located, Failure):
            raise located.error()
        return located

    def _move_window(self, wanted_bytes: int) -> None:
        position = self._position
        in_order = bool(self._window) and position == self._window_offset + len(self._window)
        self._stride_bytes = (
            min(self._stride_bytes * 4, MAX_READ_BYTES) if in_order else CHUNK_BYTES
        )
        self._stride_bytes = max(self._stride_bytes, min(wanted_bytes, MAX_READ_BYTES))
        ahead = self._ahead.pop(position, None)
        if ahead and not ahead.exception():
            self._window_offset, data = position, ahead.result()
        else:
            self._forget_ahead()
            self._window_offset, data = self._fetch(position, max(wanted_bytes, self._stride_bytes))
        self._window = memoryview(data)
        if in_order and self._stride_bytes == MAX_READ_BYTES:
            self._read_ahead(self._window_offset + len(data))

    def _read_ahead(self, offset: int) -> None:
        datanodes = self._link.datanodes
        for _ in range(READS_AHEAD):
            block = self._known_block_at(offset)
            if not block or not block.nodes or datanodes.is_local(block.nodes[0]):
                return
            part = Range.around(block.id, block.size_bytes, offset - block.offset, MAX_READ_BYTES)
            offset = block.offset + part.offset
            if offset not in self._ahead:
                self._ahead[offset] = self._link.start(datanodes.read_any, block.nodes, part)
            offset += part.size_bytes

    def _forget_ahead(self) -> None:
        while self._ahead:
            self._ahead.popitem()[1].cancel()

    def _fetch(self, offset: int, size_bytes: int | None) -> tuple[int, Data]:
        """Bytes around `offset` and where they start; with no size, that block's checksums."""
        retries, tries = self._link.retries(), 0
        while True:
            block = self.block_at(offset)
            part = Range(block.id, block.size_bytes, 0, block.size_bytes)
            if size_bytes is not None:
                part = Range.around(block.id, block.size_bytes, offset - block.offset, size_bytes)
            # What is sound in a damaged replica is still of use, since each read is checked.
            nodes = block.nodes if size_bytes is None else block.nodes + block.damaged
            try:
                data = self._link.datanodes.read_any(nodes, part, sums_only=size_bytes is None)
                return block.offset + part.offset, data
            except Unavailable as error:
                time.sleep(retries.pause_after(Unavailable(self._describe(block, error))))
            except BlockMissing as error:
                tries += 1
                if tries >= self._link.settings.read_tries:
                    advice = "Start any DataNode that is down; `howdah fsck /` lists what is lost."
                    raise BlockMissing(f"{self._describe(block, error)} {advice}") from None
                time.sleep(min(0.025 * (2**tries - 2), 1.0))
            self._blocks = []

    def _describe(self, block: LocatedBlock, error: HowdahError) -> str:
        return f"Cannot read blk_{block.id} of {self.name}, at byte {block.offset}. {error}"
