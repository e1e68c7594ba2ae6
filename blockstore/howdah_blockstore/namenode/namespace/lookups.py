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
    Matches,
    OfPath,
    Page,
    Paths,
    Search,
    Summary,
)
from howdah_blockstore.namenode.blocks import events
from howdah_blockstore.namenode.namespace.schema import RETIRED
from howdah_blockstore.namenode.namespace.tree import BELOW, MAX_DEPTH, Inode, Tree, decode, encode
from howdah_common.errors import FileChanged, HowdahError
from howdah_common.fs.filesystem import is_within

PAGE_ENTRIES = 10_000  # Of a listing of all files below a folder.
SEARCHED_ENTRIES = 100_000  # By a search of subfolders, which other look-ups wait for.
_PLACES_BELOW = """
    WITH RECURSIVE below(id, place) AS (
        SELECT id, name FROM inodes WHERE parent = :folder
        UNION ALL SELECT inodes.id, CAST(place || '/' || name AS BLOB)
        FROM below JOIN inodes ON inodes.parent = below.id LIMIT :most
    )
"""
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


def search(tree: Tree, request: Search, default: int) -> Matches:
    folder = tree.get_folder(request.path).id
    places, stopped_after = "SELECT *, name AS place FROM inodes WHERE parent = :folder", None
    values = {
        "folder": folder,
        "most": SEARCHED_ENTRIES,
        "pattern": encode(f"*{''.join(map(_in_any_case, request.search))}*"),
        "owner": encode(request.owner),
        "is_folder": request.kind == "folder",
        "limit": request.limit,
        "skipped": request.cursor,
    }
    run = tree.database.execute
    if request.below:
        places = f"{_PLACES_BELOW} SELECT inodes.*, place FROM below CROSS JOIN inodes USING (id)"
        [seen] = run(f"{_PLACES_BELOW} SELECT count(*) FROM below", values).fetchone()
        stopped_after = seen if seen == SEARCHED_ENTRIES else None
    conditions = {
        "CAST(name AS TEXT) GLOB CAST(:pattern AS TEXT)": request.search,
        "owner = CAST(:owner AS TEXT)": request.owner,
        "is_folder = :is_folder": request.kind,
    }
    wanted = " AND ".join(["1", *(sql for sql, given in conditions.items() if given)])
    matches = f"FROM ({places}) WHERE {wanted}"
    [total] = run(f"SELECT count(*) {matches}", values).fetchone()
    rows = run(f"SELECT * {matches} ORDER BY place LIMIT :limit OFFSET :skipped", values)
    entries = [
        _entry(Inode._make(inode), posixpath.join(request.path, decode(place)), default)
        for *inode, place in rows
    ]
    return Matches(entries=entries, total=total, stopped_after=stopped_after)


def _in_any_case(character: str) -> str:
    """SQLite's own case folding knows only ASCII."""
    cases = {each for each in (character, character.lower(), character.upper()) if len(each) == 1}
    return f"[{''.join(sorted(cases))}]" if len(cases) > 1 or character in "*?[" else character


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
