"""Writes one file from a stream of bytes. Nothing of it shows until `close` returns."""

import io
import logging
import os
import sys
import tempfile
from typing import TYPE_CHECKING

from howdah_blockstore.client.endings import Ending
from howdah_blockstore.client.lease import Layout, Lease, Payload
from howdah_blockstore.client.link import Link
from howdah_blockstore.client.reader import FileReader
from howdah_blockstore.client_protocol import MAX_FILE_BLOCKS, WrittenFile
from howdah_common.errors import LimitExceeded, UsageError
from howdah_common.fs.os_errors import translating

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

IN_MEMORY_BYTES = 8 << 20  # A larger block waits for its pipeline in a temporary file.
REWRITE_BELOW_BYTES = 4 << 20  # An append rewrites a last block that is smaller.

log = logging.getLogger(__name__)


def check_block_count(path: str, blocks: int) -> None:
    if blocks > MAX_FILE_BLOCKS:
        raise LimitExceeded(
            f"{path} would have over {MAX_FILE_BLOCKS:,} blocks. Raise dfs.blocksize."
        )


class _Block:
    """The bytes of one block, kept until every replica is synced."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self._spool = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115 - See close.

    def write(self, data: memoryview) -> None:
        try:
            self.size_bytes += self._spool.write(data)
        except OSError:
            with translating(tempfile.gettempdir()):
                raise

    def read(self, offset: int, size_bytes: int) -> bytes:
        with translating("A temporary file"):
            self._spool.seek(offset)
            return self._spool.read(size_bytes)

    def close(self, _: object = None) -> None:
        self._spool.close()


class FileWriter(io.BufferedIOBase):
    """A writer that fails, is aborted or is dropped unclosed leaves the path as it was."""

    def __init__(self, lease: Lease, path: str, base: WrittenFile | None = None) -> None:
        """`base` says what is kept of the file that this one continues."""
        self.name = path
        self._lease = lease
        self._file = base or WrittenFile(path=path, block_ids=[])
        self._position = self._file.keep_bytes
        self._unchanged_at: int | None = None  # Where an append that adds nothing would end.
        self._block = _Block()
        self._blocks = 0
        self._failure: BaseException | None = None
        self._pid = os.getpid()
        self.ending = Ending()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: "ReadableBuffer") -> int:
        if self._failure:
            raise self._failure
        if self.closed:
            raise UsageError(f"{self.name} is closed.")
        rest = memoryview(data).cast("B")
        size_bytes = len(rest)
        try:
            while rest:
                room_bytes = self._lease.block_bytes - self._block.size_bytes
                self._block.write(rest[:room_bytes])
                rest = rest[room_bytes:]
                if self._block.size_bytes == self._lease.block_bytes:
                    self._ship()
        except BaseException as error:
            self._failure = error  # So that a caller who goes on cannot close a file with a hole.
            self._lease.abort()
            raise
        self._position += size_bytes
        return size_bytes

    def close(self) -> None:
        """Return once every replica is synced and the file is in the namespace."""
        self.abort_if_failing()
        self.commit()

    def abort_if_failing(self) -> None:
        """A `close` by `finally` or by a library must not publish what a failure has cut short.

        The exception is raised again, in case it was being handled.
        """
        if self.closed:
            return
        if error := self.ending.failure(sys.exception()):
            self.drop(f"it was closed during {type(error).__name__}")
            error.add_note(
                f"{self.name} is left as it was, since it was closed during this exception. To "
                "keep what was written, close it after the `except` block."
            )
            raise error
        if self.ending.is_abandoned():
            self.drop("the code that wrote it ended by an exception or by sys.exit")

    def commit(self, trash: bool = False) -> None:
        """As `close`, whatever is going on. With `trash`, a file that it replaces goes there."""
        if self.closed:
            return
        try:
            if self._failure:
                raise self._failure
            if self._position != self._unchanged_at:
                self._commit(trash)
        finally:
            self.abort()

    def abort(self) -> None:
        """Close, and keep nothing that is not yet committed."""
        self._lease.abort()
        self._block.close()
        super().close()

    def drop(self, reason: str) -> None:
        """As `abort`, and say so."""
        if not self.closed:
            log.warning(
                "%s is left as it was, and what was written is dropped: %s.", self.name, reason
            )
            self.abort()

    def abort_for(self, error: BaseException) -> None:
        """Abort, and warn if the exception is one that ends a program or a generator in silence."""
        if isinstance(error, SystemExit | GeneratorExit):
            self.drop(f"{type(error).__name__} cut its writing short")
        self.abort()

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked process's copy, which must leave the write to its parent."""
        return os.getpid() != self._pid

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if failure := self.ending.failure(error):
            self.abort_for(failure)
        else:
            self.commit()

    def __del__(self) -> None:
        """Replaces the inherited one, which would publish half a file. The lease lapses."""
        if not (self.closed or self._failure or self.is_inherited):
            log.warning("%s is left as it was: it was never closed. Use `with`.", self.name)
        self._block.close()

    def _ship(self) -> None:
        self._blocks += 1
        check_block_count(self.name, self._blocks)
        block = self._block
        self._lease.ship([Payload(block.read, 0, block.size_bytes)]).add_done_callback(block.close)
        self._block = _Block()

    def _commit(self, trash: bool) -> None:
        if self._block.size_bytes:
            self._ship()
        file = self._file.model_copy(update={"block_ids": self._lease.block_ids()})
        if error := self._lease.commit([file], trash)[0]:
            raise error


def continue_file(link: Link, path: str, size_bytes: int | None = None) -> FileWriter:
    """A writer that goes on after the file's first `size_bytes`: by default, all of it."""
    lease = Lease.of_file(link, path, "append", Layout())
    try:
        with FileReader(link, path) as reader:
            entry = reader.entry
            end = entry.size_bytes if size_bytes is None else size_bytes
            if not 0 <= end <= entry.size_bytes:
                raise UsageError(f"{path} has {entry.size_bytes} bytes, so cannot be cut to {end}.")
            lease.replication, lease.block_bytes = entry.replication, entry.block_bytes
            keep_bytes = _kept_bytes(reader, end)
            base = WrittenFile(
                path=path,
                block_ids=[],
                keep_bytes=keep_bytes,
                version=entry.version,
                truncates=end < entry.size_bytes,
            )
            writer = FileWriter(lease, path, base)
            writer._unchanged_at = None if base.truncates else end
            reader.seek(keep_bytes)
            while left_bytes := end - writer.tell():
                writer.write(reader.read(min(left_bytes, REWRITE_BELOW_BYTES)))
            return writer
    except BaseException:
        lease.abort()
        raise


def _kept_bytes(reader: FileReader, end: int) -> int:
    """How much of the file's first `end` bytes stays in the blocks that it is in."""
    if not end:
        return 0
    last = reader.block_at(end - 1)
    is_whole = last.offset + last.size_bytes == end
    is_large = last.size_bytes >= min(REWRITE_BELOW_BYTES, reader.entry.block_bytes)
    return end if is_whole and is_large else last.offset
