"""Files and folders as rows. A `Tree` lives for one operation, inside its transaction."""

import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from howdah_blockstore.namenode.blocks import events
from howdah_blockstore.namenode.namespace.schema import ROOT_ID
from howdah_common.errors import (
    FolderNotEmpty,
    IsAFolder,
    LimitExceeded,
    NotAFolder,
    PathNotFound,
    UsageError,
)
from howdah_common.fs.filesystem import SUCCESS_MARKER, ListedFile

MAX_NAME_BYTES = 1024
MAX_PATH_BYTES = 8000
MAX_DEPTH = 256
# A replica that returns after this many later deletions is kept aside as unknown.
KEPT_DELETIONS = 10_000_000

BELOW = """
    WITH RECURSIVE below(id) AS (
        VALUES (?) UNION ALL SELECT inodes.id FROM below JOIN inodes ON inodes.parent = below.id
    )
"""


class Inode(NamedTuple):
    id: int
    parent: int
    name: bytes
    is_folder: bool
    owner: str
    group: str
    permission: int
    modified_ms: int
    accessed_ms: int
    replication: int
    block_bytes: int
    size_bytes: int
    lineage: int

    @property
    def version(self) -> str:
        return f"{self.id}-{self.lineage}-{self.size_bytes}"

    def listed(self, place: bytes) -> ListedFile:
        """A file that was moved into a job's output is dated by that move, its access time."""
        arrived_ms = 0 if self.name == encode(SUCCESS_MARKER) else self.accessed_ms
        dated_ms = max(self.modified_ms, arrived_ms)
        return ListedFile(decode(place), self.size_bytes, dated_ms * 1_000_000)


def encode(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def decode(name: bytes) -> str:
    return name.decode(errors="surrogatepass")


def new_lineage() -> int:
    return secrets.randbits(31)


def split(path: str, *, new: bool = False) -> list[bytes]:
    """A path's names. The limits hold for `new` paths: a move may carry old ones past them."""
    names = encode(path).split(b"/")[1:] if path != "/" else []
    if not path.startswith("/") or "\0" in path or not {b"", b".", b".."}.isdisjoint(names):
        raise UsageError(
            f"{path[:200]!r} is not a path: it must start with /, and hold no NUL, and no name "
            "that is empty, . or .."
        )
    if new and (
        len(names) > MAX_DEPTH
        or sum(map(len, names)) + len(names) > MAX_PATH_BYTES
        or any(len(name) > MAX_NAME_BYTES for name in names)
    ):
        raise LimitExceeded(
            f"{path[:200]}... is too long. A name has at most {MAX_NAME_BYTES} bytes, and a path "
            f"at most {MAX_PATH_BYTES} bytes and {MAX_DEPTH} names."
        )
    return names


class Tree:
    def __init__(self, database: sqlite3.Connection, now_ms: int = 0) -> None:
        self.database = database
        self.now_ms = now_ms
        self.events: list[events.Event] = []  # For the block manager, once this is committed.

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self.database.execute(sql, values)

    def column(self, sql: str, *values: object) -> list[Any]:
        return [value for [value] in self.run(sql, *values)]

    # Looking

    def by_id(self, inode_id: int) -> Inode | None:
        row = self.run("SELECT * FROM inodes WHERE id = ?", inode_id).fetchone()
        return Inode._make(row) if row else None

    def child(self, parent: int, name: bytes) -> Inode | None:
        row = self.run(
            "SELECT * FROM inodes WHERE parent = ? AND name = ?", parent, name
        ).fetchone()
        return Inode._make(row) if row else None

    def children(self, parent: int, after: bytes = b"", limit: int = -1) -> list[Inode]:
        sql = "SELECT * FROM inodes WHERE parent = ? AND name > ? ORDER BY name LIMIT ?"
        return list(map(Inode._make, self.run(sql, parent, after, limit)))

    def descendants(
        self, folder: int, after: Sequence[bytes] = (), limit: int = -1
    ) -> Iterator[tuple[bytes, Inode]]:
        """All below a folder, each with its path from there, past the one whose names are `after`.

        It goes depth first, in name order. Only the first `limit` are sure to be complete.
        """
        name, *deeper = after or [b""]
        pending = [(child.name, child) for child in self.children(folder, name, limit)][::-1]
        if name and (begun := self.child(folder, name)):
            for path, inode in self.descendants(begun.id, deeper, limit):
                yield b"%b/%b" % (name, path), inode
        while pending:
            path, inode = pending.pop()
            yield path, inode
            if inode.is_folder:
                children = reversed(self.children(inode.id, limit=limit))
                pending += ((b"%b/%b" % (path, child.name), child) for child in children)

    def find(self, path: str) -> Inode | None:
        names = split(path)
        inode = self.child(ROOT_ID, names[0]) if names else self.by_id(ROOT_ID)
        for name in names[1:]:
            inode = inode and self.child(inode.id, name)
        return inode

    def get(self, path: str) -> Inode:
        if inode := self.find(path):
            return inode
        raise PathNotFound(f"{path}: No such file or directory")

    def get_folder(self, path: str) -> Inode:
        if (inode := self.get(path)).is_folder:
            return inode
        raise NotAFolder(f"{path}: Is not a directory")

    def get_file(self, path: str) -> Inode:
        if (inode := self.get(path)).is_folder:
            raise IsAFolder(f"{path}: Is a directory")
        return inode

    def ancestry(self, inode_id: int) -> Iterator[Inode]:
        """The inode, and each folder above it short of the root."""
        while inode_id != ROOT_ID and (inode := self.by_id(inode_id)):
            yield inode
            inode_id = inode.parent

    def check_empty(self, inode: Inode, path: str) -> None:
        if self.children(inode.id, limit=1):
            raise FolderNotEmpty(f"{path}: Directory is not empty")

    # Changing

    def add(
        self,
        parent: int,
        name: bytes,
        owner: str,
        permission: int,
        *,
        replication: int = 0,
        block_bytes: int = 0,  # 0 makes a folder.
        size_bytes: int = 0,
    ) -> int:
        """The new entry takes its folder's group."""
        cursor = self.run(
            "INSERT INTO inodes SELECT NULL, id, ?, ?, ?, grp, ?, ?, ?, ?, ?, ?, ? "
            "FROM inodes WHERE id = ?",
            *(name, not block_bytes, owner, permission, self.now_ms, self.now_ms),
            *(replication, block_bytes, size_bytes, new_lineage(), parent),
        )
        self._touch(parent)
        assert cursor.lastrowid
        return cursor.lastrowid

    def make_folders(self, names: Sequence[bytes], owner: str, permission: int = 0o755) -> int:
        """Make the missing folders, and return the last one's id. Only it gets `permission`."""
        parent = ROOT_ID
        for depth, name in enumerate(names, start=1):
            inode = self.child(parent, name)
            if inode and not inode.is_folder:
                raise NotAFolder(f"/{decode(b'/'.join(names[:depth]))}: Is not a directory")
            mode = permission if depth == len(names) else 0o755
            parent = inode.id if inode else self.add(parent, name, owner, mode)
        return parent

    def move(self, inode: Inode, parent: int, name: bytes) -> None:
        if inode.is_folder and inode.id in (ROOT_ID, *(up.id for up in self.ancestry(parent))):
            raise UsageError(f"The folder {decode(inode.name) or '/'} cannot move into itself.")
        self.run("UPDATE inodes SET parent = ?, name = ? WHERE id = ?", parent, name, inode.id)
        self._touch(inode.parent)
        self._touch(parent)

    def remove(self, inode: Inode) -> None:
        """Remove an inode, all below it, and the claims of writers there."""
        if inode.id == ROOT_ID:
            raise UsageError("The root cannot be removed. Remove what is in it: /*")
        self.record_deleted(self.blocks_below(inode.id))
        leases = self.column(f"{BELOW} SELECT lease FROM claims WHERE parent IN below", inode.id)
        if leases:
            self.run(f"{BELOW} DELETE FROM claims WHERE parent IN below", inode.id)
        self.run(f"{BELOW} DELETE FROM blocks WHERE file IN below", inode.id)
        self.run(f"{BELOW} DELETE FROM inodes WHERE id IN below", inode.id)
        self._touch(inode.parent)
        for lease in set(leases):
            if not self.run("SELECT 1 FROM claims WHERE lease = ?", lease).fetchone():
                self.end_lease(lease)

    def blocks_below(self, inode_id: int) -> list[int]:
        return self.column(f"{BELOW} SELECT id FROM blocks WHERE file IN below", inode_id)

    def record_deleted(self, block_ids: Sequence[int], *, known: bool = True) -> None:
        if not block_ids:
            return
        sql = "INSERT OR IGNORE INTO deletions (block) VALUES (?)"
        self.database.executemany(sql, zip(sorted(block_ids), strict=True))
        sql = "DELETE FROM deletions WHERE number < (SELECT max(number) FROM deletions) - ?"
        self.run(sql, max(KEPT_DELETIONS, len(block_ids)))
        if known:
            self.events.append(events.BlocksDeleted(block_ids))

    def end_lease(self, lease: str) -> None:
        """End a lease, and delete those of its blocks that are in no file."""
        if self.run("DELETE FROM leases WHERE id = ?", lease).rowcount:
            self.record_deleted(self.column("SELECT id FROM pending WHERE lease = ?", lease))
            self.run("DELETE FROM pending WHERE lease = ?", lease)
            self.run("DELETE FROM claims WHERE lease = ?", lease)
            self.events.append(events.LeaseEnded(lease))

    def _touch(self, inode_id: int) -> None:
        self.run("UPDATE inodes SET modified_ms = ? WHERE id = ?", self.now_ms, inode_id)
