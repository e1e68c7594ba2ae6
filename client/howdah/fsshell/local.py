"""This machine's files behind the calls of `StoreClient`, so that each command is written once."""

import contextlib
import grp
import os
import pwd
import secrets
import shutil
import stat
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import BinaryIO

from howdah_blockstore.client_protocol import Entry, Summary
from howdah_common.errors import NotAFolder, PathExists, PathNotFound, UsageError
from howdah_common.fs.durable import sync, sync_path
from howdah_common.fs.local import LocalFileSystem
from howdah_common.fs.os_errors import translating

_SUMMED_BYTES = 512
_STREAM_FOLDERS = ("/dev/std", "/dev/fd/", "/proc/")


class LocalFiles:
    def absolute(self, path: str) -> str:
        return os.path.abspath(path)

    def find(self, path: str) -> Entry | None:
        """What a link points to, or the link itself if that is nothing."""
        try:
            with translating(path):
                info = os.stat(path) if os.path.exists(path) else os.lstat(path)
        except (PathNotFound, NotAFolder):
            return None
        is_folder = stat.S_ISDIR(info.st_mode)
        return Entry(
            path=path,
            is_folder=is_folder,
            size_bytes=0 if is_folder else info.st_size,
            owner=_name_of(pwd.getpwuid, info.st_uid),
            group=_name_of(grp.getgrgid, info.st_gid),
            permission=stat.S_IMODE(info.st_mode),
            modified_ms=info.st_mtime_ns // 1_000_000,
            accessed_ms=info.st_atime_ns // 1_000_000,
            replication=0 if is_folder else 1,
            block_bytes=0 if is_folder else info.st_blksize,
            file_id=info.st_ino,
            version=f"{info.st_dev}-{info.st_ino}-{info.st_size}-{info.st_mtime_ns}",
        )

    def children(self, folder: str) -> Iterator[Entry]:
        with translating(folder):
            names = sorted(os.listdir(folder))
        return filter(None, (self.find(os.path.join(folder, name)) for name in names))

    def is_stream(self, path: str) -> bool:
        """Whether this is a pipe, a device or the like: of unknown size, and never replaced."""
        if os.path.isdir(path) or not os.path.exists(path):
            return False
        return not os.path.isfile(path) or path.startswith(_STREAM_FOLDERS)

    def summary(self, path: str) -> Summary:
        folders, files = 0, [] if os.path.isdir(path) else [path]
        for folder, _, names in os.walk(path):
            folders += 1
            files += (os.path.join(folder, name) for name in names)
        size = sum(entry.size_bytes for entry in map(self.find, files) if entry)
        return Summary(folders=folders, files=len(files), size_bytes=size, replicated_bytes=size)

    def make_folders(self, *paths: str) -> None:
        for path in paths:
            LocalFileSystem().make_folders(path)

    def rename(self, source: str, target: str) -> None:
        if os.path.lexists(target):
            raise PathExists(f"{target} already exists.")
        with translating(source):
            os.rename(source, target)

    def delete(self, path: str, *, recursive: bool = False) -> None:
        with translating(path):
            if os.path.isdir(path) and not os.path.islink(path):
                (shutil.rmtree if recursive else os.rmdir)(path)
            else:
                os.unlink(path)

    def set_attributes(
        self,
        path: str,
        *,
        owner: str | None = None,
        group: str | None = None,
        permission: int | None = None,
        modified_ms: int | None = None,
        accessed_ms: int | None = None,
    ) -> None:
        with translating(path):
            if owner or group:
                try:
                    shutil.chown(path, owner or -1, group or -1)
                except LookupError as error:
                    raise UsageError(str(error)) from None
            if permission is not None:
                os.chmod(path, permission)
            if modified_ms is not None or accessed_ms is not None:
                info = os.stat(path)
                accessed_ns = info.st_atime_ns if accessed_ms is None else accessed_ms * 1_000_000
                modified_ns = info.st_mtime_ns if modified_ms is None else modified_ms * 1_000_000
                os.utime(path, ns=(accessed_ns, modified_ns))

    def open(self, path: str) -> BinaryIO:
        with translating(path):
            return open(path, "rb")

    @contextlib.contextmanager
    def create(self, path: str, *, overwrite: bool = False) -> Iterator[BinaryIO]:
        """A writer of a file that appears, whole, when its `with` ends well."""
        if self.is_stream(path):
            with self.append(path) as stream:
                yield stream
            return
        path = os.path.realpath(path) if overwrite else path
        folder = os.path.dirname(path)
        self.make_folders(folder)
        private = os.path.join(folder, f".{secrets.token_hex(8)}._COPYING_")
        try:
            with translating(path), open(private, "xb") as file:
                if os.path.isfile(path):
                    shutil.copymode(path, private)
                yield file
                file.flush()
                sync(file.fileno())
                (os.replace if overwrite else self.rename)(private, path)
                sync_path(folder)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(private)

    @contextlib.contextmanager
    def append(self, path: str) -> Iterator[BinaryIO]:
        with translating(path), open(path, "ab") as file:
            yield file

    def write_checksums(self, path: str) -> None:
        """Write the hidden file of CRC-32s that Hadoop's local file system keeps beside a file."""
        folder, name = os.path.split(path)
        with self.open(path) as file, self.create(f"{folder}/.{name}.crc", overwrite=True) as sums:
            sums.write(b"crc\0" + _SUMMED_BYTES.to_bytes(4))
            while chunk := file.read(_SUMMED_BYTES):
                sums.write(zlib.crc32(chunk).to_bytes(4))

    def truncate(self, path: str, size_bytes: int) -> None:
        with translating(path):
            os.truncate(path, size_bytes)


@cache
def _name_of(lookup: Callable[[int], tuple[object, ...]], number: int) -> str:
    try:
        return str(lookup(number)[0])
    except KeyError:
        return str(number)
