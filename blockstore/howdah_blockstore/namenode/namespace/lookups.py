"""The questions that the namespace answers. `default` is the replication of files that set none."""

import posixpath
import re
from collections.abc import Sequence
from itertools import islice

from howdah_blockstore.client_protocol import (
    DataNodeRef,
    Entry,
    Failure,
    FilePage,
    ListFiles,
    ListFolder,
    Locate,
    OfPath,
    Page,
    Paths,
    Summary,
)
from howdah_blockstore.namenode.blocks import events
from howdah_blockstore.namenode.namespace.schema import RETIRED
from howdah_blockstore.namenode.namespace.tree import BELOW, MAX_DEPTH, Inode, Tree, decode, encode
from howdah_common.errors import FileChanged, HowdahError
from howdah_common.fs.filesystem import is_within

PAGE_ENTRIES = 10_000  # Of a listing of all files below a folder.
_VERSION = re.compile(r"([0-9]{1,18})-([0-9]{1,18})-([0-9]{1,18})")

BlockRows = list[tuple[int, int, int]]  # Id, offset and size.


def load(tree: Tree) -> events.Saved:
    """The blocks are read as they are used, so use them within the transaction."""
    cluster_id, by_hand = tree.run("SELECT cluster_id, safe_mode_by_hand FROM store").fetchone()
    nodes = tree.run("SELECT ref, leaving FROM datanodes")
    return events.Saved(
        cluster_id=cluster_id,
        history=dict(tree.run("SELECT start, last_change FROM history")),
        safe_mode_by_hand=bool(by_hand),
        nodes=[(DataNodeRef.unpack(ref), bool(leaving)) for ref, leaving in nodes],
        retired=tree.column("SELECT id FROM datanodes WHERE leaving = ?", RETIRED),
        leases=tree.column("SELECT id FROM leases"),
        blocks=tree.run(
            "SELECT blocks.id, blocks.size_bytes, replication "
            "FROM blocks CROSS JOIN inodes ON inodes.id = file "
            "UNION ALL SELECT id, size_bytes, ? FROM pending",
            events.PENDING,
        ),
    )


def status(tree: Tree, request: OfPath, default: int) -> Entry:
    return _entry(tree.get(request.path), request.path, default)


def list_folder(tree: Tree, request: ListFolder, default: int) -> Page:
    folder = tree.get_folder(request.path)
    inodes = tree.children(folder.id, encode(request.after), request.limit + 1)
    entries = [
        _entry(inode, posixpath.join(request.path, decode(inode.name)), default)
        for inode in inodes[: request.limit]
    ]
    return Page(entries=entries, more=len(inodes) > request.limit)


def list_files(tree: Tree, request: ListFiles, default: int) -> FilePage:
    if not (folder := tree.find(request.path)):
        return FilePage(files=[], after=None)
    after = encode(request.after).split(b"/", MAX_DEPTH)
    page = list(islice(tree.descendants(folder.id, after, PAGE_ENTRIES), PAGE_ENTRIES))
    return FilePage(
        files=[inode.listed(place)[:3] for place, inode in page if not inode.is_folder],
        after=decode(page[-1][0]) if len(page) == PAGE_ENTRIES else None,
    )


def summarize(tree: Tree, request: OfPath, default: int) -> Summary:
    entries, folders, size_bytes, replicated_bytes = tree.run(
        f"{BELOW} SELECT count(*), sum(is_folder), sum(size_bytes), "
        "sum(size_bytes * coalesce(nullif(replication, 0), ?)) FROM below JOIN inodes USING (id)",
        tree.get(request.path).id,
        default,
    ).fetchone()
    return Summary(
        folders=folders,
        files=entries - folders,
        size_bytes=size_bytes,
        replicated_bytes=replicated_bytes,
    )


def open_files(tree: Tree, request: OfPath, default: int) -> Paths:
    paths = []
    for parent, name in tree.run("SELECT parent, name FROM claims").fetchall():
        names = [name, *(folder.name for folder in tree.ancestry(parent))]
        paths.append("/" + decode(b"/".join(reversed(names))))
    return Paths(paths=sorted(path for path in paths if is_within(path, request.path)))


def locate(tree: Tree, request: Locate, default: int) -> list[tuple[Entry, BlockRows] | Failure]:
    found: list[tuple[Entry, BlockRows] | Failure] = []
    for path in request.paths:
        try:
            inode = _at_version(tree, path, request.version) if request.version else tree.get(path)
        except HowdahError as error:
            found.append(Failure.of(error))
            continue
        rows = tree.run(
            "SELECT id, start, size_bytes FROM blocks WHERE file = ? AND start < ? AND start >= "
            "(SELECT max(start) FROM blocks WHERE file = ? AND start <= ?) ORDER BY start LIMIT ?",
            *(inode.id, inode.size_bytes, inode.id, request.offset, request.max_blocks),
        )
        found.append((_entry(inode, path, default), rows.fetchall()))
    return found


def recorded_deletions(tree: Tree, block_ids: Sequence[int]) -> frozenset[int]:
    sql = "SELECT 1 FROM deletions WHERE block = ?"
    return frozenset(block for block in block_ids if tree.run(sql, block).fetchone())


def _at_version(tree: Tree, path: str, version: str) -> Inode:
    """The file as it was, wherever it is now. Appends leave its earlier bytes as they were."""
    if match := _VERSION.fullmatch(version):
        inode_id, lineage, size_bytes = map(int, match.groups())
        inode = tree.by_id(inode_id)
        if inode and inode.lineage == lineage and inode.size_bytes >= size_bytes:
            return inode._replace(size_bytes=size_bytes)
    raise FileChanged(f"{path} was deleted, replaced or truncated while it was in use. Try again.")


def _entry(inode: Inode, path: str, default: int) -> Entry:
    return Entry(
        path=path,
        is_folder=inode.is_folder,
        size_bytes=inode.size_bytes,
        owner=inode.owner,
        group=inode.group,
        permission=inode.permission,
        modified_ms=inode.modified_ms,
        accessed_ms=inode.accessed_ms,
        replication=0 if inode.is_folder else inode.replication or default,
        block_bytes=inode.block_bytes,
        file_id=inode.id,
        version=inode.version,
    )
