"""The namespace's side of a write. Until its commit, a write is only claims and pending blocks.

A claim is on a name in a folder, so it follows that folder through a rename and ends with it: a
writer that wakes up late cannot bring a deleted folder back.
"""

import secrets
from collections.abc import Collection
from itertools import accumulate

from howdah_blockstore.client_protocol import (
    Allocate,
    Allocated,
    Begin,
    Begun,
    Commit,
    Committed,
    Failure,
    OfLease,
    WriteMode,
    WrittenFile,
)
from howdah_blockstore.errors import FileBusy, LeaseLost
from howdah_blockstore.namenode.blocks import events
from howdah_blockstore.namenode.namespace import trash
from howdah_blockstore.namenode.namespace.tree import Inode, Tree, encode, new_lineage, split
from howdah_blockstore.settings import NameNodeSettings
from howdah_common.errors import FileChanged, HowdahError, IsAFolder, PathExists, UsageError

RENEWALS_PER_LIMIT = 4


def begin(tree: Tree, request: Begin, settings: NameNodeSettings, lapsed: Collection[str]) -> Begun:
    if tree.column("SELECT 1 FROM leases WHERE id = ?", request.request_id):
        raise UsageError("This request has begun a write already, and its answer is forgotten.")
    refused: list[Failure | None] = []
    folders: dict[tuple[bytes, ...], int] = {}
    for path in request.paths:
        try:
            _claim(tree, request, path, lapsed, folders)
            refused.append(None)
        except HowdahError as error:
            refused.append(Failure.of(error))
    if not all(refused):
        lease = request.request_id
        tree.run("INSERT INTO leases VALUES (?, ?, ?)", lease, request.mode, request.user)
        tree.events.append(events.LeaseOpened(lease))
    return Begun(
        refused=refused,
        renew_every_s=min(settings.lease_soft_s, settings.lease_hard_s) / RENEWALS_PER_LIMIT,
        block_bytes=settings.block_bytes,
    )


def _claim(
    tree: Tree,
    request: Begin,
    path: str,
    lapsed: Collection[str],
    folders: dict[tuple[bytes, ...], int],
) -> None:
    if request.mode == "append" or path == "/":
        tree.get_file(path)
    *parents, name = split(path, new=request.mode != "append")
    if (key := tuple(parents)) not in folders:
        folders[key] = tree.make_folders(parents, request.user)
    parent = folders[key]
    _check_room(tree.child(parent, name), path, request.mode)
    for holder in tree.column(
        "SELECT lease FROM claims WHERE parent = ? AND name = ?", parent, name
    ):
        if holder not in lapsed:
            raise FileBusy(
                f"{path} is being written by another writer. If that one has died, its lease "
                "lapses shortly: try again then."
            )
        tree.end_lease(holder)
    tree.run(
        "INSERT INTO claims VALUES (?, ?, ?, ?)", parent, name, request.request_id, encode(path)
    )


def _check_room(present: Inode | None, path: str, mode: WriteMode) -> None:
    if present and mode == "create":
        raise PathExists(f"{path}: File exists")
    if present and present.is_folder:
        raise IsAFolder(f"{path}: Is a directory")


def allocate(tree: Tree, request: Allocate) -> Allocated:
    _lease(tree, request.lease)
    sql = "DELETE FROM pending WHERE id = ? AND lease = ?"
    tree.record_deleted([b for b in request.abandoned if tree.run(sql, b, request.lease).rowcount])
    # Random, so that a NameNode on an older copy of this database issues none a second time.
    blocks = [(secrets.randbits(62) | 1 << 62, size_bytes) for size_bytes in request.sizes]
    rows = [(block_id, request.lease, size_bytes) for block_id, size_bytes in blocks]
    tree.database.executemany("INSERT INTO pending VALUES (?, ?, ?)", rows)
    tree.events.append(events.BlocksAllocated(blocks))
    return Allocated(block_ids=[block_id for block_id, _ in blocks])


def abort(tree: Tree, request: OfLease) -> None:
    tree.end_lease(request.lease)


def commit(tree: Tree, request: Commit, settings: NameNodeSettings) -> Committed:
    mode, user = _lease(tree, request.lease)
    sql = "SELECT path, parent, name FROM claims WHERE lease = ?"
    claims = {path: (parent, name) for path, parent, name in tree.run(sql, request.lease)}
    sizes = dict(tree.run("SELECT id, size_bytes FROM pending WHERE lease = ?", request.lease))
    named = [block_id for file in request.files for block_id in file.block_ids]
    if len(set(named)) < len(named) or not sizes.keys() >= set(named):
        raise UsageError("A commit names a block twice, or one that is not its lease's.")
    replication = request.replication or settings.replication or events.DEFAULT_REPLICATION
    refused: list[Failure | None] = []
    by_replication: dict[int, list[int]] = {}
    for file in request.files:
        try:
            if not (place := claims.pop(encode(file.path), None)):
                raise LeaseLost(f"The folder of {file.path} was deleted while it was written.")
            present = tree.child(*place)
            _check_room(present, file.path, mode)
            if mode == "append":
                present = _check_base(tree, present, file)
        except HowdahError as error:
            refused.append(Failure.of(error))
            continue
        refused.append(None)
        kept_bytes = file.keep_bytes if mode == "append" else 0
        *starts, end = accumulate((sizes[b] for b in file.block_ids), initial=kept_bytes)
        if present and mode == "append":
            file_id, wanted = present.id, present.replication
            _cut(tree, present, file, end)
        else:
            if present and request.trash and settings.trash_minutes:
                trash.keep(tree, present, file.path, user)
            elif present:
                tree.remove(present)
            wanted = replication
            file_id = tree.add(
                *place,
                user,
                request.permission,
                replication=wanted,
                block_bytes=request.block_bytes,
                size_bytes=end,
            )
        rows = [(file_id, at, b, sizes[b]) for at, b in zip(starts, file.block_ids, strict=True)]
        tree.database.executemany("INSERT INTO blocks VALUES (?, ?, ?, ?)", rows)
        by_replication.setdefault(wanted, []).extend(file.block_ids)
    for wanted, block_ids in by_replication.items():
        tree.database.executemany("DELETE FROM pending WHERE id = ?", zip(block_ids, strict=True))
        tree.events.append(events.ReplicationSet(block_ids, wanted))
    tree.end_lease(request.lease)
    return Committed(refused=refused)


def _lease(tree: Tree, lease: str) -> tuple[WriteMode, str]:
    if row := tree.run("SELECT mode, user FROM leases WHERE id = ?", lease).fetchone():
        return row[0], row[1]
    raise LeaseLost(
        "The writer has lost its lease: it was silent for too long, or its folder was deleted. "
        "Nothing of this write is kept; write the file again."
    )


def _check_base(tree: Tree, present: Inode | None, file: WrittenFile) -> Inode:
    if not present or present.version != file.version:
        raise FileChanged(f"{file.path} was moved, deleted or replaced during the append.")
    sql = "SELECT 1 FROM blocks WHERE file = ? AND start = ?"
    if file.keep_bytes != present.size_bytes and not tree.column(sql, present.id, file.keep_bytes):
        raise UsageError(f"An append to {file.path} must keep whole blocks.")
    return present


def _cut(tree: Tree, inode: Inode, file: WrittenFile, size_bytes: int) -> None:
    """Drop the blocks that an append or a truncation replaces, and set the new size."""
    tail = "FROM blocks WHERE file = ? AND start >= ?"
    tree.record_deleted(tree.column(f"SELECT id {tail}", inode.id, file.keep_bytes))
    tree.run(f"DELETE {tail}", inode.id, file.keep_bytes)
    lineage = new_lineage() if file.truncates else inode.lineage
    sql = "UPDATE inodes SET size_bytes = ?, modified_ms = ?, lineage = ? WHERE id = ?"
    tree.run(sql, size_bytes, tree.now_ms, lineage, inode.id)
