"""Everything that a user or an operator can do with a block store.

Paths may be relative to the user's home, or this cluster's `hdfs://` URIs. Calls block, threads
may share a client, and every failure is one of howdah's errors.
"""

import copy
import hashlib
import io
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

from howdah_blockstore import client_protocol
from howdah_blockstore.checksums import CHUNK_BYTES
from howdah_blockstore.client import bulk
from howdah_blockstore.client.bulk import batches
from howdah_blockstore.client.cluster_names import StoreNames
from howdah_blockstore.client.lease import Layout, Lease
from howdah_blockstore.client.link import Link
from howdah_blockstore.client.reader import ExpectedFiles, FileReader
from howdah_blockstore.client.writer import FileWriter, continue_file
from howdah_blockstore.client_protocol import (
    MAX_BATCH,
    BalanceRound,
    Entry,
    Failure,
    LocatedFile,
    Page,
    Report,
)
from howdah_blockstore.settings import ClientSettings
from howdah_common.conf.properties import Conf
from howdah_common.errors import FileChanged, HowdahError, NotAFolder, PathNotFound
from howdah_common.fs.copying import Progress, copy_all
from howdah_common.fs.filesystem import ListedFile
from howdah_common.fs.store_paths import store_path
from howdah_common.http.access import Access
from howdah_common.http.rpc import Client, OnWait
from howdah_common.messages import Nothing
from howdah_common.users import current_user, home_folder

BALANCE_POLL_S = 0.2
CHECKPOINT_TIMEOUT_S = 600


@dataclass(frozen=True)
class FileChecksum:
    """In the form of Hadoop's. Equal for files with the same bytes, cut into the same blocks."""

    algorithm: str
    digest: bytes


class StoreClient:
    def __init__(
        self,
        url: str,
        access: Access,
        *,
        user: str | None = None,
        conf: Conf | None = None,
        node: str | None = None,
        patience_s: float = 30.0,
        on_wait: OnWait | None = None,
        more_names: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        """A caller on a cluster's `node` reads and writes that node's replicas first.

        For `patience_s`, calls wait for a NameNode that is down or in safe mode. `on_wait` hears
        why before each retry, and may raise to give up. `more_names` gives further hosts that mean
        this cluster in a path.
        """
        settings = ClientSettings.from_conf(conf or {})
        namenode = Client(access.route(url), access, "NameNode", patience_s, on_wait)
        self._link = Link(namenode, user or current_user(), node, settings)
        self._expected = ExpectedFiles(self._link)
        self.names = StoreNames(url, access, conf or {}, more_names)

    def as_user(self, user: str) -> Self:
        """A client for another user on the same connections. Close only the original."""
        other = copy.copy(self)
        other._link = copy.copy(self._link)
        other._link.user = user
        other._expected = ExpectedFiles(other._link)
        return other

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def user(self) -> str:
        return self._link.user

    @property
    def trash_folder(self) -> str:
        return f"{home_folder(self.user)}/.Trash"

    def absolute(self, path: str) -> str:
        return store_path(path, self.user, self.names)

    # Looking

    def status(self, path: str) -> Entry:
        return self._link.call(client_protocol.STATUS, path=self.absolute(path))

    def find(self, path: str) -> Entry | None:
        try:
            return self.status(path)
        except (PathNotFound, NotAFolder):
            return None

    def find_all(self, paths: Iterable[str]) -> Iterator[Entry | None]:
        for batch in batches(map(self.absolute, paths)):
            for file in self._link.locate(batch, max_blocks=0):
                if isinstance(file, Failure) and not isinstance(file.error(), PathNotFound):
                    raise file.error()
                yield file.entry if isinstance(file, LocatedFile) else None

    def list_page(self, folder: str, after: str = "", limit: int = MAX_BATCH) -> Page:
        """The entries whose names follow `after`, in name order."""
        return self._link.call(
            client_protocol.LIST, path=self.absolute(folder), after=after, limit=limit
        )

    def children(self, folder: str) -> Iterator[Entry]:
        page = self.list_page(folder)
        yield from page.entries
        while page.more:
            page = self.list_page(folder, page.entries[-1].name)
            yield from page.entries

    def walk(self, folder: str) -> Iterator[Entry]:
        """Every file and folder below `folder`: depth first, in name order, parents first."""
        for child in self.children(folder):
            yield child
            if child.is_folder:
                try:
                    yield from self.walk(child.path)
                except (PathNotFound, NotAFolder):
                    continue  # Removed since it was listed.

    def list_files(self, folder: str) -> Iterator[ListedFile]:
        """List all files below `folder`, if it exists, in few calls."""
        after: str | None = ""
        while after is not None:
            page = self._link.call(
                client_protocol.LIST_FILES, path=self.absolute(folder), after=after
            )
            yield from (ListedFile(*file) for file in page.files)
            after = page.after

    def summary(self, path: str) -> client_protocol.Summary:
        return self._link.call(client_protocol.SUMMARIZE, path=self.absolute(path))

    def locate(self, paths: Sequence[str], *, wait: bool = False) -> list[LocatedFile]:
        """Each file's blocks and their replicas. `wait` sits out a NameNode's first reports."""
        located = []
        for batch in batches(map(self.absolute, paths)):
            for file in self._link.locate(batch, wait=wait):
                if isinstance(file, Failure):
                    raise file.error()
                located.append(file)
        return located

    def fsck(self, path: str) -> Iterator[LocatedFile]:
        """`path` and all below it, in `walk`'s order. Folders have no blocks.

        A block without `nodes` is missing, or corrupt if it has `damaged` ones. One with fewer
        `replicas` than its entry's `replication` is under-replicated.
        """
        [top] = self.locate([path])
        yield top
        if top.entry.is_folder:
            for batch in batches(entry.path for entry in self.walk(path)):
                yield from (f for f in self._link.locate(batch) if isinstance(f, LocatedFile))

    def open_files(self, path: str = "/") -> list[str]:
        """The paths at or below `path` that writers hold."""
        return self._link.call(client_protocol.OPEN_FILES, path=self.absolute(path)).paths

    # Names and attributes

    def make_folders(self, *paths: str, permission: int = 0o755) -> None:
        """Make each path and its parents, unless they exist."""
        for batch in batches(map(self.absolute, paths)):
            self._link.call(
                client_protocol.MAKE_FOLDERS, paths=batch, user=self.user, permission=permission
            )

    def rename(self, source: str, target: str, *, overwrite: bool = False) -> None:
        """Give `source` exactly the path `target`, whose parent must exist.

        With `overwrite`, a file replaces a file, and a folder an empty folder.
        """
        source, target = self.absolute(source), self.absolute(target)
        self._link.call(client_protocol.RENAME, source=source, target=target, overwrite=overwrite)

    def delete(self, path: str, *, recursive: bool = False) -> None:
        """Remove `path` for good. Without `recursive`, a folder must be empty."""
        self._link.call(client_protocol.DELETE, path=self.absolute(path), recursive=recursive)

    def trash(self, path: str, *, recursive: bool = False) -> str | None:
        """Move `path` to the user's trash, and return where it now is.

        None means deleted for good: it was in a trash already, or the trash is turned off.
        """
        path = self.absolute(path)
        return self._link.call(
            client_protocol.TRASH, path=path, recursive=recursive, user=self.user
        ).path

    def expunge(self, *, immediate: bool = False) -> None:
        """Delete what has expired in the user's trash, or with `immediate` all of it."""
        if not immediate:
            self._link.call(client_protocol.EXPUNGE, user=self.user)
        elif self.find(self.trash_folder):
            self.delete(self.trash_folder, recursive=True)

    def delete_corrupt(self, file: LocatedFile) -> None:
        """Delete a file that lacks a block, unless a DataNode that is only down may hold that.

        Raises `FileChanged` if the block is back, or the file has been written again.
        """
        if not (lost := [block for block in file.blocks if not block.nodes]):
            raise FileChanged(f"{file.entry.path} has all its blocks.")
        path, version = file.entry.path, file.entry.version
        self._link.call(
            client_protocol.DELETE_CORRUPT, path=path, version=version, block_id=lost[0].id
        )

    def set_attributes(
        self,
        path: str,
        *,
        recursive: bool = False,
        owner: str | None = None,
        group: str | None = None,
        permission: int | None = None,
        modified_ms: int | None = None,
        accessed_ms: int | None = None,
        replication: int | None = None,
    ) -> None:
        """Set those that are given, in one step. Folders have no replication."""
        self._link.call(
            client_protocol.SET_ATTRIBUTES,
            path=self.absolute(path),
            recursive=recursive,
            owner=owner,
            group=group,
            permission=permission,
            modified_ms=modified_ms,
            accessed_ms=accessed_ms,
            replication=replication,
        )

    def concat(self, target: str, sources: Sequence[str]) -> None:
        """Move the blocks of `sources` to the end of `target`, and remove `sources`."""
        paths = [self.absolute(source) for source in sources]
        self._link.call(client_protocol.CONCAT, target=self.absolute(target), sources=paths)

    def gather(self, folders: Sequence[str], staged: str) -> None:
        """As `FileSystem.gather`, in one transaction."""
        self._link.call(
            client_protocol.GATHER, folders=list(folders), staged=staged, user=self.user
        )

    def publish(self, staged: str, version: str, output: str, overwrite: bool) -> None:
        """As `FileSystem.publish`."""
        self._link.call(
            client_protocol.PUBLISH,
            staged=staged,
            version=version,
            output=output,
            overwrite=overwrite,
            user=self.user,
        )

    # Bytes

    def open(self, path: str, version: str | None = None) -> BinaryIO:
        """A seekable reader of the bytes that the file has now, or had at `version`."""
        return io.BufferedReader(self.open_unbuffered(path, version))

    def open_unbuffered(self, path: str, version: str | None = None) -> FileReader:
        """As `open`, for a caller that takes large pieces and wants no copy of them."""
        located = self._expected.take(path)
        return FileReader(self._link, self.absolute(path), version, located)

    def expect(self, paths: Sequence[str]) -> None:
        """These absolute paths will be opened in turn, each at a version. It spares calls."""
        self._expected = ExpectedFiles(self._link, paths if len(paths) > 1 else ())

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def create(
        self,
        path: str,
        *,
        overwrite: bool = False,
        replication: int | None = None,
        block_bytes: int | None = None,
        permission: int = 0o644,
    ) -> FileWriter:
        """A writer of a file that appears, whole, at `close`. Parents are made at once.

        `abort`, or an exception that leaves the writer's `with`, keeps what was there before.
        """
        layout = Layout(replication, block_bytes, permission)
        path = self.absolute(path)
        return FileWriter(
            Lease.of_file(self._link, path, "overwrite" if overwrite else "create", layout), path
        )

    def write(self, path: str, data: bytes, *, overwrite: bool = False) -> None:
        with self.create(path, overwrite=overwrite) as file:
            file.write(data)

    def append(self, path: str) -> FileWriter:
        """A writer whose bytes join the end of an existing file, all at once, at `close`."""
        return continue_file(self._link, self.absolute(path))

    def truncate(self, path: str, size_bytes: int) -> None:
        continue_file(self._link, self.absolute(path), size_bytes).close()

    def checksum(self, path: str) -> FileChecksum:
        with FileReader(self._link, self.absolute(path)) as reader:
            digests = [hashlib.md5(sums).digest() for sums in reader.block_checksums()]
            chunks = reader.entry.block_bytes // CHUNK_BYTES if len(digests) > 1 else 0
        digest = struct.pack(">iq", CHUNK_BYTES, chunks) + hashlib.md5(b"".join(digests)).digest()
        return FileChecksum(f"MD5-of-{chunks}MD5-of-{CHUNK_BYTES}CRC32C", digest)

    def put_files(
        self,
        files: Iterable[tuple[Path | bytes, str]],
        *,
        overwrite: bool = False,
        replication: int | None = None,
        block_bytes: int | None = None,
        progress: Progress = lambda _: None,
    ) -> dict[str, HowdahError]:
        """Store each (regular local file or bytes, path): in parallel, and small ones in batches.

        Each file appears whole or not at all. Returns the errors by absolute store path, and
        raises `Unavailable` if the cluster is. `progress` gets counts of further bytes done, from
        several threads.
        """
        bundles = bulk.plan_uploads((source, self.absolute(path)) for source, path in files)
        layout = Layout(replication, block_bytes)
        put = partial(bulk.put_bundle, self._link, "overwrite" if overwrite else "create", layout)
        return copy_all(put, bundles, progress, bulk.PARALLEL_BUNDLES)

    def get_files(
        self, files: Iterable[tuple[str, Path]], *, progress: Progress = lambda _: None
    ) -> dict[str, HowdahError]:
        """Copy each (path, local file), as `put_files` does the other way.

        The local folders must exist. A local file is replaced, once its new bytes are whole.
        """
        pairs = ((self.absolute(path), str(target)) for path, target in files)
        get = partial(bulk.get_bundle, self._link)
        bundles = bulk.plan_downloads(self._link, pairs)
        return copy_all(get, bundles, progress, bulk.PARALLEL_BUNDLES)

    def copy_files(
        self, files: Iterable[tuple[str, str]], *, overwrite: bool, progress: Progress
    ) -> dict[str, HowdahError]:
        """Copy each (path, target) within the store. The errors are keyed by target."""
        pairs = ((self.absolute(path), self.absolute(target)) for path, target in files)
        work = partial(bulk.copy_bundle, self._link, "overwrite" if overwrite else "create")
        return copy_all(work, bulk.plan_downloads(self._link, pairs), progress)

    # Running the store

    def report(self) -> Report:
        return self._link.call(client_protocol.REPORT)

    def set_safe_mode(self, on: bool) -> None:
        self._link.call(client_protocol.SET_SAFE_MODE, on=on)

    def decommission(self, node: str) -> None:
        """Start to copy a node's blocks elsewhere. `report` says when it is safe to remove."""
        self._link.call(client_protocol.SET_DECOMMISSIONED, node=node, on=True)

    def recommission(self, node: str) -> None:
        self._link.call(client_protocol.SET_DECOMMISSIONED, node=node, on=False)

    def discard_unknown_blocks(self) -> int:
        """Accept this namespace as the true one: delete the blocks it lacks, and say how many."""
        return self._link.call(client_protocol.DISCARD_UNKNOWN).count

    def checkpoint(self) -> str:
        """Have the SecondaryNameNode save the namespace now. Returns the file's path there."""
        namenode = self._link.namenode
        return namenode.call(
            client_protocol.CHECKPOINT, Nothing(), timeout_s=CHECKPOINT_TIMEOUT_S
        ).path

    def balance(self, threshold_percent: float = 10.0) -> Iterator[BalanceRound]:
        """Move blocks until each node's use is within the threshold of the mean, or none can move.

        Blocks move only while the caller iterates. The last round says how it ended.
        """
        while True:
            latest = self._link.call(client_protocol.BALANCE, threshold_percent=threshold_percent)
            yield latest
            if not latest.moving_bytes:
                return
            time.sleep(BALANCE_POLL_S)
