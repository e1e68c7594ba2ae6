"""Any file system that fsspec knows, such as `gs://` and `abfs://`, as an object store.

fsspec has no conditional read or replace. So a read is followed by a look at the version, and a
replace is preceded by one. Its conditional create is atomic where the library makes it so.
"""

import io
import posixpath
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, BinaryIO, cast
from urllib.parse import unquote

import fsspec

from howdah_common import errors
from howdah_common.fs.filesystem import Span
from howdah_common.fs.urls import parent, scheme_of, split_root
from howdah_common.stores.objects import ObjectStore, StoredObject, in_parallel, version_of

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# Libraries name these facts differently. The first that an object has counts.
_VERSION_FIELDS = ("generation", "etag", "ETag", "CRC")
_TIME_FIELDS = ("mtime", "last_modified", "LastModified", "updated", "modify", "Last-Modified")
_SECRET = re.compile(
    r"(?<=://)[^/\s]*:[^/\s]*@|\?\S*=\S*|(?i:(?:key|token|secret|bearer)[ =:]+)\S{16,}"
)
_PROBE = "/howdah"
_AZURE = ("abfs", "abfss")
_WRITTEN_WHOLE = ("gs", *_AZURE)  # An object of theirs appears only when it is closed.
_MISREAD_BY_ADLFS = re.compile(r"[#\t\r\n]|\?(?:$|versionid=)")
AZURE_COPY_WAIT_S = 3600


class FsspecStore(ObjectStore):
    def __init__(self, root: str) -> None:
        super().__init__()
        self._root, self.scheme = root, scheme_of(root)
        start, is_chained, source = root.partition("://::")
        probe = f"{start}:/{_PROBE}::{unquote(source)}" if is_chained else root + _PROBE
        for protocol in self.scheme.split("::"):
            if protocol not in fsspec.available_protocols() and protocol not in fsspec.registry:
                raise errors.UsageError(
                    f"Neither howdah nor fsspec knows {protocol}:// paths. Check the spelling, or "
                    "install the package that adds them to fsspec."
                )
        with self._translating("reach", root):
            self.library, name = fsspec.url_to_fs(probe, skip_instance_cache=True)
        self._base = name.removesuffix(_PROBE[1:])  # How the library's own names start.

    def head(self, path: str) -> StoredObject | None:
        with suppress(errors.PathNotFound), self._translating("read", path):
            self.library.invalidate_cache()
            info = self.library.info(self._name(path))
            return None if info["type"] == "directory" else _described(path, info)
        return None

    def objects(
        self, folder: str, deep: bool = True, limit: int | None = None
    ) -> Iterator[StoredObject]:
        name, found = self._name(folder), []
        with suppress(errors.PathNotFound), self._translating("list", folder):
            self.library.invalidate_cache()
            if deep and limit != 1:
                found = list(self.library.find(name, detail=True, withdirs=True).values())
            else:
                found = self.library.ls(name, detail=True)
            if self.scheme in _AZURE:  # adlfs lists the marker `a/` as an empty file `a`.
                self.library.invalidate_cache()
                list(in_parallel(self._find_out_type, (i for i in found if i["size"] == 0)))
            # An empty folder stands as its own marker.
            if not found and self.library.info(name)["type"] == "directory":
                found = [{"name": name.rstrip("/") + "/", "type": "directory"}]
        for info in found:
            inner = info["name"].lstrip("/").removeprefix(self._base.lstrip("/"))
            path = f"{self._root}/{inner}"
            if info["type"] == "directory":
                path = path.rstrip("/") + "/"
            if path.startswith(folder.rstrip("/") + "/"):  # A file lists as itself.
                yield _described(path, info)

    def fetch(self, span: Span) -> bytes:
        data = b""
        with suppress(errors.PathNotFound), self._translating("read", span.path):
            data = self.library.cat_file(self._name(span.path), start=span.start, end=span.end)
        stored = self.head(span.path)
        if not stored or stored.version != span.version:
            raise errors.FileChanged(f"{span.path} changed while the job ran. Run it again.")
        if len(data) != span.end - span.start:
            raise errors.StorageError(
                f"{span.path} cannot be read by ranges: {len(data):,} bytes came in place of "
                f"{span.end - span.start:,}. Copy it to a file system that serves ranges."
            )
        return data

    def get(self, path: str) -> tuple[bytes, StoredObject]:
        while stored := self.head(path):
            with suppress(errors.FileChanged):
                size = stored.size_bytes
                return self.fetch(Span(path, stored.version, 0, size)) if size else b"", stored
        raise errors.PathNotFound(f"{path}: No such file or directory")

    def put(self, path: str, data: bytes, *, new: bool = False, version: str | None = None) -> str:
        if version and not ((stored := self.head(path)) and stored.version == version):
            raise errors.FileChanged(f"{path} was changed by another program.")
        if new and self.head(path):  # Some libraries ignore the mode.
            raise errors.PathExists(f"{path}: File exists")
        with self._translating("write", path):
            self._make_parent(path)
            self.library.pipe_file(self._name(path), data, **{"mode": "create"} if new else {})
        found, stored = self.get(path)
        if found != data:
            raise (errors.PathExists if new else errors.FileChanged)(
                f"{path} was written by another program at the same time."
            )
        return stored.version

    def copy(self, source: str, target: str) -> None:
        with self._translating("write", target):
            self._make_parent(target)
            try:
                self.library.cp_file(self._name(source), self._name(target))
            except NotImplementedError:
                self.library.mv(self._name(source), self._name(target))
        if self.scheme in _AZURE:
            self._await_copy(source, target)

    def _await_copy(self, source: str, target: str) -> None:
        """Azure may copy in the background, and until then the target is empty."""
        size_bytes, deadline = self.status(source).size_bytes, time.monotonic() + AZURE_COPY_WAIT_S
        while self.status(target).size_bytes != size_bytes:
            if time.monotonic() > deadline:
                raise errors.StorageError(f"Azure did not finish copying {source}. Try again.")
            time.sleep(0.5)

    def delete_all(self, paths: Iterable[str]) -> None:
        def delete(path: str) -> None:
            # The library's bulk call would take a name such as `a[1]` for a pattern.
            with suppress(errors.PathNotFound, errors.IsAFolder), self._translating("delete", path):
                self.library.rm_file(self._name(path))

        list((in_parallel if self.library.async_impl else map)(delete, paths))

    def create(self, path: str, overwrite: bool = False) -> BinaryIO:
        if not overwrite and self.head(path):
            raise errors.PathExists(f"{path}: File exists")
        with self._translating("write", path):
            self._make_parent(path)
            return cast(BinaryIO, _Writer(self, path, overwrite))

    def mark_folder(self, path: str) -> None:
        with self._translating("write", path):
            if self.library.async_impl:
                self.library.pipe_file(self._name(path) + "/", b"")
            else:
                self.library.makedirs(self._name(path), exist_ok=True)

    def _find_out_type(self, info: dict[str, Any]) -> None:
        with suppress(FileNotFoundError):
            if info["type"] == "file":
                info["type"] = self.library.info(info["name"])["type"]

    def _make_parent(self, path: str) -> None:
        if not self.library.async_impl:  # The others are flat, and would make a missing bucket.
            self.library.makedirs(self._name(parent(path)), exist_ok=True)

    def _name(self, path: str) -> str:
        rest = split_root(path)[1][1:]
        if self.scheme in _AZURE and _MISREAD_BY_ADLFS.search(rest):
            raise errors.UsageError(
                f"adlfs would take {path!r} for another name, because of its #, ? or control "
                "character. Use a name without."
            )
        return str(self._base + rest if rest else self._base.rstrip("/") or self._base)

    @contextmanager
    def _translating(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except (errors.HowdahError, ImportError, MemoryError):
            raise
        except (FileNotFoundError, NotADirectoryError):
            raise errors.PathNotFound(f"{path}: No such file or directory") from None
        except FileExistsError:
            raise errors.PathExists(f"{path}: File exists") from None
        except IsADirectoryError:
            raise errors.IsAFolder(f"{path}: Is a directory") from None
        except Exception as error:  # noqa: BLE001 - Each library has errors of its own.
            kind = (
                errors.AccessDenied if isinstance(error, PermissionError) else errors.StorageError
            )
            said = _SECRET.sub("", str(error).partition("\n")[0]).rstrip(".")
            raise kind(
                f"Cannot {verb} {path}: {type(error).__name__}: {said:.300}. Check the path, and "
                f"this machine's credentials and settings for {self.scheme}://."
            ) from None


class _Writer(io.BufferedIOBase):
    """Most libraries write in place, so there a hidden draft takes the name once it is whole."""

    _file: Any = None

    def __init__(self, store: FsspecStore, path: str, overwrite: bool) -> None:
        self._store, self._path, self._draft = store, path, ""
        if store.scheme not in _WRITTEN_WHOLE:
            self._draft = posixpath.join(parent(path), f".{secrets.token_hex(8)}._COPYING_")
        mode = "wb" if overwrite or self._draft else "xb"
        self._file = store.library.open(store._name(self._draft or path), mode)

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        with self._store._translating("write", self._path):
            self._file.write(bytes(data))
        return memoryview(data).nbytes

    def close(self) -> None:
        if not self.closed:
            try:
                with self._store._translating("write", self._path):
                    self._file.close()
                if self._draft:
                    self._store.copy(self._draft, self._path)
            finally:
                self.abort()

    def abort(self) -> None:
        if self.closed or self._file is None:
            return
        super().close()
        with suppress(errors.HowdahError), self._store._translating("write", self._path):
            if self._draft:
                try:
                    self._file.close()
                finally:
                    self._store.delete_all([self._draft])
            elif not self._file.closed:
                self._file.closed = True  # Or the garbage collector would publish it.
                self._file.discard()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.abort() if kind else self.close()

    def __del__(self) -> None:
        self.abort()


def _described(path: str, info: dict[str, Any]) -> StoredObject:
    if path.endswith("/"):
        return StoredObject(path, 0, "", 0)
    if info.get("size") is None:
        raise errors.StorageError(
            f"{path} has no known size, so it cannot be read by ranges. Copy it to a file first."
        )
    modified_ns = _ns(next(filter(None, map(info.get, (*_TIME_FIELDS, "created"))), 0))
    etag = str(next(filter(None, map(info.get, _VERSION_FIELDS)), modified_ns)).strip('"')
    return StoredObject(path, int(info["size"]), version_of(int(info["size"]), etag), modified_ns)


def _ns(moment: datetime | str | float) -> int:
    if isinstance(moment, str):
        for parse in (datetime.fromisoformat, parsedate_to_datetime, _from_digits):
            with suppress(ValueError):
                return _ns(parse(moment))
        return 0
    return round((moment.timestamp() if isinstance(moment, datetime) else moment) * 10**6) * 1000


def _from_digits(text: str) -> datetime:
    return datetime.strptime(text[:14], "%Y%m%d%H%M%S")
