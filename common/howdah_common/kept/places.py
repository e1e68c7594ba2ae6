"""The two kinds of place that hold the cache's files, under flat names."""

import os
import secrets
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from howdah_common.fs.cache_folder import make_private, own_status

if TYPE_CHECKING:
    from howdah_common.stores.objects import ObjectStore


class StoredFile(NamedTuple):
    name: str
    size_bytes: int
    written_s: float


class Place(ABC):
    """Failures are `OSError` or `HowdahError`."""

    @abstractmethod
    def files(self) -> Iterator[StoredFile]: ...

    @abstractmethod
    def read(self, name: str) -> tuple[bytes, float]:
        """A small file's bytes, and when it was written."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Make or replace a small file, in one step."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def create(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def delete(self, names: Iterable[str]) -> None: ...

    def prepare(self) -> None:  # noqa: B027 - An object store has no folders.
        """Call this before writing."""

    def touch(self, name: str, data: bytes) -> None:
        """Date a small file, which holds `data`, anew."""
        self.write(name, data)

    def link_in(self, source: Path, name: str) -> bool:
        return False

    def link_out(self, name: str, target: Path) -> bool:
        return False

    def disk(self) -> tuple[int, int] | None:
        """The free bytes and all bytes, where there is an end to them."""
        return None

    def shares_disk(self, folder: Path) -> bool:
        return False


class Folder(Place):
    """Nothing is synced: what a power cut damages fails its check, and runs again."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def files(self) -> Iterator[StoredFile]:
        with suppress(FileNotFoundError):
            own_status(self._path)
            for entry in list(os.scandir(self._path)):
                with suppress(FileNotFoundError):
                    if stat.S_ISREG((status := entry.stat(follow_symlinks=False)).st_mode):
                        yield StoredFile(entry.name, status.st_size, status.st_mtime)

    def read(self, name: str) -> tuple[bytes, float]:
        with self.open(name) as file:
            return file.read(), os.fstat(file.fileno()).st_mtime

    def write(self, name: str, data: bytes) -> None:
        draft = f"{name}.{secrets.token_hex(8)}"
        try:
            with self.create(draft) as file:
                file.write(data)
            os.replace(self._path / draft, self._path / name)
        except BaseException:
            self.delete([draft])
            raise

    def open(self, name: str) -> BinaryIO:
        own_status(self._path)
        return (self._path / name).open("rb")

    def create(self, name: str) -> BinaryIO:
        return open(self._path / name, "xb", opener=lambda path, flags: os.open(path, flags, 0o600))

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            (self._path / name).unlink(missing_ok=True)

    def prepare(self) -> None:
        make_private(self._path)

    def touch(self, name: str, data: bytes) -> None:
        os.utime(self._path / name)

    def link_in(self, source: Path, name: str) -> bool:
        if is_linked := _link(source, self._path / name):
            os.chmod(self._path / name, 0o600)
            os.utime(self._path / name)
        return is_linked

    def link_out(self, name: str, target: Path) -> bool:
        return _link(self._path / name, target)

    def disk(self) -> tuple[int, int]:
        usage = shutil.disk_usage(self._path)
        return usage.free, usage.total

    def shares_disk(self, folder: Path) -> bool:
        return self._path.stat().st_dev == folder.stat().st_dev


class Objects(Place):
    def __init__(self, store: "ObjectStore", folder: str) -> None:
        self._store, self._folder = store, folder

    def files(self) -> Iterator[StoredFile]:
        for file in self._store.list_files(self._folder):
            yield StoredFile(file.place, file.size_bytes, file.modified_ns / 1e9)

    def read(self, name: str) -> tuple[bytes, float]:
        data, stored = self._store.get(f"{self._folder}/{name}")
        return data, stored.modified_ns / 1e9

    def write(self, name: str, data: bytes) -> None:
        self._store.put(f"{self._folder}/{name}", data)

    def open(self, name: str) -> BinaryIO:
        return self._store.open(f"{self._folder}/{name}")

    def create(self, name: str) -> BinaryIO:
        return self._store.create(f"{self._folder}/{name}", overwrite=True)

    def delete(self, names: Iterable[str]) -> None:
        self._store.delete_all(f"{self._folder}/{name}" for name in names)


def _link(source: Path, target: Path) -> bool:
    try:
        os.link(source, target)
    except OSError:  # They lie on two disks, or on one that has no links.
        return False
    return True
