"""The file system that fsspec opens `howdah://` URLs with.

Where fsspec's defaults are unsafe they are replaced: a store that cannot be reached is an error,
never a missing file; a path that exists is no glob; and a move is a rename, not a copy.
"""

import functools
import logging
import os
import posixpath
import shutil
import weakref
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.utils import isfilelike, stringify_path

from howdah.address import Address, require_cluster
from howdah.fsspec.files import CachedReader, Reader, TextWriter, Writer, WriteTransaction
from howdah.store.connection import connect_store
from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import Entry
from howdah_common.conf.properties import normalize
from howdah_common.errors import (
    HowdahError,
    IsAFolder,
    NotAFolder,
    PathExists,
    PathNotFound,
    UsageError,
)
from howdah_common.fs.store_paths import check_host, host_of, store_path
from howdah_common.users import current_user

log = logging.getLogger(__name__)

Info = dict[str, Any]
Pairs = list[tuple[str, str]]


class _HostedPath(str):
    """A path that remembers the host of its URL, until a file system has checked that."""

    host: str


class _StripProtocol:
    """fsspec calls `_strip_protocol` on the class too, before any cluster is chosen."""

    def __get__(self, fs: "HowdahFileSystem | None", _: type) -> Callable[[Any], Any]:
        return functools.partial(self._strip, fs)

    def _strip(self, fs: "HowdahFileSystem | None", path: Any) -> Any:
        if isinstance(path, list):
            return [self._strip(fs, one) for one in path]
        text = stringify_path(path)
        host = path.host if isinstance(path, _HostedPath) else host_of(text)
        if not host:
            return store_path(text, current_user())
        if fs:
            fs.check_host(host)
        absolute = _HostedPath(store_path(text, current_user(), [host]))
        absolute.host = host
        return str(absolute) if fs else absolute


class HowdahFileSystem(AbstractFileSystem):  # type: ignore[misc]
    protocol = "howdah"
    root_marker = "/"
    transaction_type = WriteTransaction
    cachable = False  # A kept instance would outlive a change of HOWDAH_CLUSTER.

    def __init__(
        self,
        cluster: str | os.PathLike[str] | Address | None = None,
        token: str | None = None,
        conf: Mapping[str, object] | None = None,
        host: str | None = None,
        **options: Any,
    ) -> None:
        """`cluster` is a folder or a URL. `conf` takes properties such as `dfs.replication`.

        fsspec passes the `host` of a URL, which must be a name of that cluster.
        """
        super().__init__(**options)
        self._address = cluster if isinstance(cluster, Address) else require_cluster(cluster, token)
        self._conf = normalize(conf or {})
        self._clients: dict[int, StoreClient] = {}
        if host:
            self.check_host(host)

    def check_host(self, host: str) -> None:
        check_host(host, self._store.names)

    def __repr__(self) -> str:
        return f"HowdahFileSystem({self._address.url!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Keep the address, since the process that unpickles this may have no HOWDAH_CLUSTER."""
        return type(self), (self._address, None, self._conf)

    @property
    def fsid(self) -> str:
        return f"howdah_{self._address.url}"

    @property
    def _store(self) -> StoreClient:
        """A forked process gets its own client, since connections cannot be shared."""
        pid = os.getpid()
        if pid not in self._clients:
            client = connect_store(self._address, self._conf, log.warning)
            weakref.finalize(self, _close_if_own, client, pid).atexit = False
            self._clients.setdefault(pid, client)
        return self._clients[pid]

    _strip_protocol = _StripProtocol()

    @staticmethod
    def _get_kwargs_from_urls(path: str) -> dict[str, str]:
        return {"host": host} if (host := host_of(path)) else {}

    # Looking

    def _entry(self, path: Any) -> Entry | None:
        return self._store.find(self._strip_protocol(path))

    def _existing(self, path: Any) -> Entry:
        if entry := self._entry(path):
            return entry
        raise PathNotFound(f"{self._strip_protocol(path)}: No such file or directory")

    def info(self, path: Any, **_: Any) -> Info:
        return _info(self._existing(path))

    def ls(self, path: Any, detail: bool = True, **_: Any) -> list[Info] | list[str]:
        top = self._existing(path)
        entries = self._store.children(top.path) if top.is_folder else [top]
        return [_info(entry) for entry in entries] if detail else [entry.path for entry in entries]

    def exists(self, path: Any, **_: Any) -> bool:
        return self._entry(path) is not None

    def isdir(self, path: Any) -> bool:
        return (entry := self._entry(path)) is not None and entry.is_folder

    def isfile(self, path: Any) -> bool:
        return (entry := self._entry(path)) is not None and not entry.is_folder

    def modified(self, path: Any) -> datetime:
        return datetime.fromtimestamp(self._existing(path).modified_ms / 1000, UTC)

    def find(self, path: Any, *args: Any, detail: bool = False, **options: Any) -> Any:
        if (top := self._entry(path)) and not top.is_folder:
            return {top.path: _info(top)} if detail else [top.path]
        return super().find(path, *args, detail=detail, **options)

    def glob(self, path: Any, maxdepth: int | None = None, **options: Any) -> Any:
        if literal := not stringify_path(path).endswith("/") and self._entry(path):
            return {literal.path: _info(literal)} if options.get("detail") else [literal.path]
        return super().glob(path, maxdepth, **options)

    def start_transaction(self) -> Any:
        super().start_transaction().start()
        return self.transaction

    # Names

    def mkdir(self, path: Any, create_parents: bool = True, **_: Any) -> None:
        if not create_parents:
            self._existing(posixpath.dirname(self._strip_protocol(path)))
        self.makedirs(path)

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        path = self._strip_protocol(path)
        if not exist_ok and self.exists(path):
            raise PathExists(f"{path}: File exists")
        self._store.make_folders(path)

    def rmdir(self, path: Any) -> None:
        if not (entry := self._existing(path)).is_folder:
            raise NotAFolder(f"{entry.path}: Is not a directory")
        self._store.delete(entry.path)

    def rm_file(self, path: Any) -> None:
        self._store.delete(self._existing(path).path)

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        if "" in (path if isinstance(path, list) else [path]):  # A variable was likely unset.
            raise UsageError("'' is not a path to remove. Your whole home is '.'.")
        if maxdepth is not None:
            super().rm(path, recursive, maxdepth)
            return
        for match in reversed(self.expand_path(path)):
            self._store.delete(self._existing(match).path, recursive=recursive)

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **_: Any
    ) -> None:
        """A folder moves whole, in one step. A file replaces a file."""
        if maxdepth is not None:
            raise UsageError("mv moves whole folders, and takes no maxdepth.")
        for source, target in self._moves(path1, path2):
            if self._existing(source).path != target:
                self._store.make_folders(posixpath.dirname(target))
                self._store.rename(source, target, overwrite=True)

    def _moves(self, sources: Any, target: Any) -> Pairs:
        if isinstance(target, list):
            return list(zip(*map(self._strip_protocol, (sources, target)), strict=True))
        matches, folder = self.expand_path(sources), self._strip_protocol(target)
        if matches == [folder]:
            return []
        if (
            len(matches) == 1
            and not stringify_path(target).endswith("/")
            and not self.isdir(folder)
        ):
            return [(matches[0], folder)]
        moves = {posixpath.join(folder, posixpath.basename(match)): match for match in matches}
        if len(moves) < len(matches):
            raise PathExists(f"Two of the files to move have one name, and {folder} can hold one.")
        return [(source, moved) for moved, source in moves.items()]

    def chmod(self, path: Any, mode: int) -> None:
        self._store.set_attributes(self._strip_protocol(path), permission=mode)

    def touch(self, path: Any, truncate: bool = True, **_: Any) -> None:
        if truncate or not (entry := self._entry(path)):
            self.pipe_file(path, b"")
        else:
            now_ms = int(datetime.now(UTC).timestamp() * 1000)
            self._store.set_attributes(entry.path, modified_ms=now_ms)

    # Bytes

    def open(
        self,
        path: Any,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: Any = None,
        compression: str | None = None,
        **options: Any,
    ) -> Any:
        if "r" in mode:
            return super().open(path, mode, block_size, cache_options, compression, **options)
        text = {name: options.pop(name, None) for name in ("encoding", "errors", "newline")}
        codec = get_compression(self._strip_protocol(path), compression)
        writer = super().open(path, mode.replace("t", "").replace("b", "") + "b", **options)
        if codec:
            writer.compress_with(compr[codec])
        return writer if "b" in mode else TextWriter(writer, **text)

    def _open(
        self,
        path: str,
        mode: str = "rb",
        autocommit: bool = True,
        replication: int | None = None,
        block_size: int | str | None = None,
        cache_type: str | None = None,
        cache_options: Any = None,
        **_: Any,
    ) -> Reader | CachedReader | Writer:
        store = self._store
        if mode == "rb":
            raw = store.open_unbuffered(path)
            reader = Reader(self, raw, _info(raw.entry))
            if block_size and isinstance(block_size, int):  # It may also be "default".
                reader.blocksize = block_size
            return CachedReader(reader, cache_type, cache_options) if cache_type else reader
        if mode not in ("wb", "xb", "ab"):
            raise UsageError(f"A file opens to read, write or append, not in mode {mode!r}.")
        if mode == "ab" and self.exists(path):
            return Writer(self, store.append(path), autocommit)
        file = store.create(path, overwrite=mode == "wb", replication=replication)
        return Writer(self, file, autocommit)

    def cat_file(
        self, path: Any, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        with self._open(self._strip_protocol(path)) as file:
            start, end, _step = slice(start, end).indices(file.seek(0, os.SEEK_END))
            file.seek(start)
            return file.read(max(end - start, 0))

    def cp_file(self, path1: Any, path2: Any, **_: Any) -> None:
        if self._existing(path1).is_folder:
            self.makedirs(path2, exist_ok=True)
            return
        with self.open(path1) as reader, self.open(path2, "wb") as writer:
            shutil.copyfileobj(reader, writer, self.blocksize)

    def pipe(self, path: Any, value: bytes | None = None, **options: Any) -> None:
        if isinstance(path, dict) and not self.transaction.is_open:
            files = [(bytes(memoryview(data)), self._strip_protocol(p)) for p, data in path.items()]
            _raise_first(self._store.put_files(files, overwrite=options.get("mode") != "create"))
        else:
            super().pipe(path, value, **options)

    # fsspec's `put` and `get` work out which file goes where, and hand each pair, with the options,
    # to `put_file` or `get_file`. Those only note it in `batch`, so that all can move together.

    def put(
        self, lpath: Any, rpath: Any, recursive: bool = False, callback: Any = None, **options: Any
    ) -> None:
        batch: Pairs = []
        super().put(lpath, rpath, recursive, batch=batch, **options)
        self._upload(batch, options.get("mode", "overwrite"), callback or DEFAULT_CALLBACK)

    def put_file(
        self,
        lpath: Any,
        rpath: Any,
        callback: Any = DEFAULT_CALLBACK,
        mode: str = "overwrite",
        batch: Pairs | None = None,
        **_: Any,
    ) -> None:
        pair = os.fspath(lpath), self._strip_protocol(rpath)
        if batch is None:
            self._upload([pair], mode, callback)
        else:
            batch.append(pair)

    def _upload(self, pairs: Pairs, mode: str, callback: Any) -> None:
        self._store.make_folders(*(path for local, path in pairs if os.path.isdir(local)))
        files = [(Path(local), path) for local, path in pairs if not os.path.isdir(local)]
        callback.set_size(sum(local.stat().st_size for local, _ in files))
        if self.transaction.is_open:
            for local, path in files:
                super().put_file(str(local), path, mode=mode)
        else:
            progress = callback.relative_update
            _raise_first(
                self._store.put_files(files, overwrite=mode != "create", progress=progress)
            )

    def get(
        self, rpath: Any, lpath: Any, recursive: bool = False, callback: Any = None, **options: Any
    ) -> None:
        batch: Pairs = []
        super().get(rpath, lpath, recursive, batch=batch, **options)
        self._download(batch, callback or DEFAULT_CALLBACK)

    def get_file(
        self,
        rpath: Any,
        lpath: Any = None,
        callback: Any = DEFAULT_CALLBACK,
        outfile: Any = None,
        batch: Pairs | None = None,
        **_: Any,
    ) -> None:
        if outfile is not None or isfilelike(lpath):
            super().get_file(rpath, lpath, callback, outfile)
        elif batch is None:
            self._download([(self._strip_protocol(rpath), os.fspath(lpath))], callback)
        else:
            batch.append((self._strip_protocol(rpath), os.fspath(lpath)))

    def _download(self, pairs: Pairs, callback: Any) -> None:
        located = self._store.locate([path for path, _ in pairs])
        files = []
        for found, (path, local) in zip(located, pairs, strict=True):
            target = Path(local)
            (target if found.entry.is_folder else target.parent).mkdir(parents=True, exist_ok=True)
            if not found.entry.is_folder:
                if target.is_dir():
                    raise IsAFolder(f"{target}: Is a directory")
                files.append((path, target))
        callback.set_size(sum(found.entry.size_bytes for found in located))
        _raise_first(self._store.get_files(files, progress=callback.relative_update))


def _info(entry: Entry) -> Info:
    return {
        "name": entry.path,
        "type": "directory" if entry.is_folder else "file",
        "size": entry.size_bytes,
        "mtime": entry.modified_ms / 1000,
        "owner": entry.owner,
        "group": entry.group,
        "mode": entry.permission,
        "replication": entry.replication,
        "block_size": entry.block_bytes,
        "version": entry.version,
    }


def _raise_first(errors: Mapping[str, HowdahError]) -> None:
    if errors:
        first = errors[min(errors)]
        if len(errors) > 1:
            first.add_note(f"{len(errors) - 1} more files failed. The others were copied.")
        raise first


def _close_if_own(client: StoreClient, pid: int) -> None:
    if os.getpid() == pid:
        client.close()
