"""This machine's files as a `FileSystem`, for embedded clusters."""

import ctypes
import errno
import io
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO

from howdah_common.errors import FileChanged, PathExists, UsageError
from howdah_common.fs.durable import drop_from_cache, sync, sync_path
from howdah_common.fs.filesystem import (
    SUCCESS_MARKER,
    BlockLocation,
    FileStatus,
    ListedFile,
)
from howdah_common.fs.os_errors import translating
from howdah_common.fs.renaming import CannotSwap, RenamingFileSystem

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

WRITE_BUFFER_BYTES = 256 << 10
WRITEBACK_BYTES = 8 << 20
MAX_COPY_BACK_NS = 3600 * 10**9
MAX_MOVE_IN_NS = 10 * 10**9
CLOCK_REALTIME_COARSE = 5  # Linux's, which `time` does not name.


class LocalFileSystem(RenamingFileSystem):
    scheme = "file"

    def status(self, path: str) -> FileStatus:
        try:
            with translating(path):
                info = os.stat(path)
        except ValueError:
            raise UsageError(f"{path!r} has a character that no file's name can.") from None
        is_folder = stat.S_ISDIR(info.st_mode)
        return FileStatus(path, is_folder, 0 if is_folder else info.st_size, _version(info))

    def children(self, folder: str) -> list[FileStatus]:
        with translating(folder):
            names = sorted(os.listdir(folder))
        # An entry that vanishes meanwhile, or a link to nothing, is no child.
        return [child for name in names if (child := self.find(os.path.join(folder, name)))]

    def links(self, folder: str) -> set[str]:
        with translating(folder), os.scandir(folder) as entries:
            return {entry.name for entry in entries if entry.is_symlink()}

    def list_files(self, folder: str) -> Iterator[ListedFile]:
        prefixes = [""]
        while prefixes:
            path = f"{folder}/{(prefix := prefixes.pop())}"
            # What vanishes meanwhile is passed over.
            with translating(path), suppress(FileNotFoundError, NotADirectoryError):
                for entry in list(os.scandir(path)):
                    if entry.is_dir(follow_symlinks=False):
                        prefixes.append(f"{prefix}{entry.name}/")
                        continue
                    with suppress(FileNotFoundError):
                        info = entry.stat(follow_symlinks=False)
                        yield ListedFile(prefix + entry.name, info.st_size, info.st_mtime_ns)

    def locations(self, paths: Sequence[str]) -> list[list[BlockLocation]]:
        return [[] for _ in paths]

    def open(self, path: str, version: str | None = None) -> BinaryIO:
        with translating(path):
            if stat.S_IFMT(os.stat(path).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                raise UsageError(f"{path} is a pipe or a device. Save its data to a file first.")
            return io.BufferedReader(_UnchangedFile(path, version))

    def create(self, path: str) -> BinaryIO:
        self.make_folders(os.path.dirname(path))
        with translating(path):
            return io.BufferedWriter(_SyncedFile(path, "x"), WRITE_BUFFER_BYTES)

    def make_folders(self, path: str) -> None:
        with translating(path):
            os.makedirs(path, exist_ok=True)

    def delete(self, path: str) -> None:
        with translating(path):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            elif os.path.lexists(path):
                os.unlink(path)

    def gather(self, folders: Sequence[str], staged: str) -> None:
        self.make_folders(staged)
        changed = {staged}
        for folder in folders:
            places = [file.place for file in self.list_files(folder)]
            # What arrives after the marker is taken for the user's.
            for place in sorted(places, key=lambda place: place == SUCCESS_MARKER):
                target = os.path.join(staged, place)
                if os.path.lexists(target):
                    raise PathExists(f"Two tasks wrote {place}. Put task.attempt_id in its name.")
                with translating(target):
                    parent = os.path.dirname(target)
                    os.makedirs(parent, exist_ok=True)
                    os.rename(os.path.join(folder, place), target)
                while parent not in changed:
                    changed.add(parent)
                    parent = os.path.dirname(parent)
        with translating(staged):
            for folder in changed:
                sync_path(folder)

    def publish(self, staged: FileStatus, output: str, overwrite: bool) -> None:
        output = self.real_path(output)
        present = self.find(output)
        with translating(output):
            if not present or present.version != staged.version:
                self.check_output(output, overwrite)
                _rename(staged.path, output, exchange=present is not None)
            sync_path(os.path.dirname(output))
        _await_later_time(f"{output}/{SUCCESS_MARKER}")

    def put(self, path: str, data: bytes, *, new: bool = False) -> None:
        folder = os.path.dirname(path)
        written = path if new else f"{folder}/.{os.urandom(8).hex()}"
        with self.create(written) as file:
            file.write(data)
        if not new:
            self.move([(written, path)])

    def move(self, moves: Iterable[tuple[str, str]]) -> None:
        changed, marker = set(), None
        for source, target in moves:
            with translating(f"{source}, on its way to {target}"):
                os.rename(source, target)
            changed |= {os.path.dirname(source), os.path.dirname(target)}
            marker = target if os.path.basename(target) == SUCCESS_MARKER else marker
        # A folder may be new, and then its own name must last too.
        for folder in changed | set(map(os.path.dirname, changed)):
            with translating(folder), suppress(FileNotFoundError, PermissionError):
                sync_path(folder)
        if marker:
            _await_later_time(marker)

    def delete_if_empty(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(folder)

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def files_of_output(self, output: str) -> Sequence[ListedFile]:
        """Version 0.1 copied an output from a cluster in any order, and then moved its files in.

        So a marker's time is that of its move, which set its ctime and the folder's mtime. What
        else sets a ctime, such as chmod, leaves the folder's mtime behind.
        """
        if not self.find(f"{output}/{SUCCESS_MARKER}"):
            return super().files_of_output(output)
        with translating(output):
            marker, folder = os.stat(f"{output}/{SUCCESS_MARKER}"), os.stat(output)
        latest_ns = min(folder.st_mtime_ns, marker.st_mtime_ns + MAX_COPY_BACK_NS)
        marked_ns = marker.st_ctime_ns if marker.st_ctime_ns <= latest_ns else marker.st_mtime_ns
        if marked_ns - marker.st_mtime_ns > 10**9:
            marked_ns -= 1  # After so long, a file of the very same time is more likely a user's.
        files, since_ns = list(self.list_files(output)), marker.st_ctime_ns
        if any(marker.st_mtime_ns < file.modified_ns <= marked_ns for file in files):
            since_ns += MAX_MOVE_IN_NS  # It is such a copy, so its moves came in any order too.

        def dated_ns(file: ListedFile) -> int:
            if file.place == SUCCESS_MARKER:
                return marked_ns
            return max(file.modified_ns, _arrived_ns(output, file.place, since_ns))

        return [file._replace(modified_ns=dated_ns(file)) for file in files]


def _arrived_ns(output: str, place: str, since_ns: int) -> int:
    """When `place`, or a folder above it, was put into `output`. It is 0 if not after `since_ns`.

    `mv` and `cp -p` keep a file's mtime, but set both its ctime and its new folder's mtime.
    """
    folder = output
    with suppress(OSError):  # What vanishes meanwhile is passed over.
        for name in place.split("/"):
            path = f"{folder}/{name}"
            changed_ns = os.stat(folder).st_mtime_ns
            if changed_ns > since_ns and os.lstat(path).st_ctime_ns > since_ns:
                return changed_ns
            folder = path
    return 0


def _await_later_time(marker: str) -> None:
    """Linux dates files in steps of milliseconds, and one that a user adds next must be newer."""
    if sys.platform == "linux":
        with suppress(OSError):
            marked_ns = os.stat(marker).st_ctime_ns
            for _ in range(20):  # A file server's clock may be far ahead of this one.
                if time.clock_gettime_ns(CLOCK_REALTIME_COARSE) > marked_ns:
                    break
                time.sleep(0.001)


def _version(info: os.stat_result) -> str:
    if stat.S_ISDIR(info.st_mode):
        return str(info.st_ino)
    # A program can set the mtime back, as `cp -p` does, but none can set the ctime.
    return f"{info.st_ino}-{info.st_size}-{info.st_mtime_ns}/{info.st_ctime_ns}"


class _UnchangedFile(io.FileIO):
    """Checks after each read that nobody has written to the file, so versions never mix."""

    def __init__(self, path: str, version: str | None) -> None:
        super().__init__(path)
        self._version = version or _version(os.fstat(self.fileno()))
        try:
            self._check()
        except FileChanged:
            self.close()
            raise

    def readinto(self, buffer: "WriteableBuffer") -> int:
        with translating(self.name):
            count = super().readinto(buffer)
        self._check()
        return count

    def readall(self) -> bytes:
        with translating(self.name):
            data = super().readall()
        self._check()
        return data

    def _check(self) -> None:
        info = os.fstat(self.fileno())
        now = _version(info)
        if now == self._version:
            return
        if now.partition("/")[0] != self._version.partition("/")[0]:
            raise FileChanged(f"{self.name} changed while the job ran. Run it again.")
        # To delete or replace a file sets its ctime too, and leaves the open file's bytes alone.
        # A job that version 0.1 planned knows no ctime.
        if info.st_nlink and "/" in self._version:
            raise FileChanged(
                f"{self.name} changed while the job ran: it was rewritten with its old time, or "
                "its permissions, owner or links were changed. Run it again."
            )


class _SyncedFile(io.FileIO):
    _unsent_bytes = 0

    def write(self, data: "ReadableBuffer") -> int:
        with translating(self.name):
            count = super().write(data)
            self._unsent_bytes += count
            if self._unsent_bytes >= WRITEBACK_BYTES:
                # A large file then reuses a few pages, and pushes out nothing of use.
                drop_from_cache(self.fileno())
                self._unsent_bytes = 0
        return count

    def close(self) -> None:
        try:
            if not self.closed:
                with translating(self.name):
                    sync(self.fileno())
        finally:
            super().close()


def _rename(source: str, target: str, exchange: bool) -> None:
    """Swap two folders, or move one to a free name. `os.rename` would replace an empty folder."""
    libc = ctypes.CDLL(None, use_errno=True)
    paths = os.fsencode(source), os.fsencode(target)
    if sys.platform == "darwin":
        rename_swap, rename_excl = 2, 4
        failed = libc.renamex_np(*paths, rename_swap if exchange else rename_excl)
    elif not hasattr(libc, "renameat2"):  # As in musl.
        failed = True
        ctypes.set_errno(errno.ENOSYS)
    else:
        at_cwd, rename_exchange, rename_noreplace = -100, 2, 1
        flag = rename_exchange if exchange else rename_noreplace
        failed = libc.renameat2(at_cwd, paths[0], at_cwd, paths[1], flag)
    code = ctypes.get_errno() if failed else 0
    if code in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):  # Network file systems lack the flags.
        if exchange:
            raise CannotSwap(f"The file system of {target} cannot swap two folders in one step.")
        os.rename(source, target)
    elif code == errno.EEXIST:
        raise PathExists(f"{target} appeared while the job ran. Choose another path.")
    elif code:
        raise OSError(code, os.strerror(code))
