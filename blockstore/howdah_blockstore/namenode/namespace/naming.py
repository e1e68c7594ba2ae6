"""Changes of names and attributes. Each is whole or, if it raises, absent."""

import posixpath

from howdah_blockstore import client_protocol
from howdah_blockstore.errors import FileBusy
from howdah_blockstore.namenode.blocks import events
from howdah_blockstore.namenode.namespace.tree import BELOW, Inode, Tree, decode, encode, split
from howdah_common.errors import (
    FileChanged,
    IsAFolder,
    NotAFolder,
    PathExists,
    PathNotFound,
    UsageError,
)
from howdah_common.fs.filesystem import (
    SUCCESS_MARKER,
    is_within,
    refuse_foreign_files,
    refuse_to_replace,
)

_NOWHERE = -1  # The parent of a folder in the middle of an exchange.


def make_folders(tree: Tree, request: client_protocol.MakeFolders) -> None:
    for path in request.paths:
        if (inode := tree.find(path)) and not inode.is_folder:
            raise PathExists(f"{path}: File exists")
        tree.make_folders(split(path, new=True), request.user, request.permission)


def rename(tree: Tree, request: client_protocol.Rename) -> None:
    source, target = tree.get(request.source), tree.find(request.target)
    if source == target:
        return
    names = split(request.target, new=True)
    parent = tree.get_folder(posixpath.dirname(request.target))
    if target:
        if not request.overwrite:
            raise PathExists(f"{request.target}: File exists")
        if target.is_folder and not source.is_folder:
            raise IsAFolder(f"{request.target}: Is a directory")
        if source.is_folder and not target.is_folder:
            raise NotAFolder(f"{request.target}: Is not a directory")
        tree.check_empty(target, request.target)
        tree.remove(target)
    tree.move(source, parent.id, names[-1])
    _note_arrival(tree, source, parent)


def _note_arrival(tree: Tree, moved: Inode, parent: Inode) -> None:
    """Date the files that are moved into a job's output, so that `--overwrite` spares them.

    A move keeps their modification times, so their access times are set. The folder's own time
    would not do: it names no file, and a removal changes it too.
    """
    name = encode(SUCCESS_MARKER)
    markers = filter(None, (tree.child(folder.id, name) for folder in tree.ancestry(parent.id)))
    times_ms = [marker.modified_ms + 1 for marker in markers]
    if times_ms and not tree.child(moved.id, name):  # A whole output is known by its own marker.
        sql = f"{BELOW} UPDATE inodes SET accessed_ms = ? WHERE id IN below AND NOT is_folder"
        tree.run(sql, moved.id, max(tree.now_ms, *times_ms))


def delete(tree: Tree, request: client_protocol.Delete) -> None:
    inode = tree.get(request.path)
    if not request.recursive:
        tree.check_empty(inode, request.path)
    tree.remove(inode)


def delete_version(tree: Tree, request: client_protocol.DeleteCorrupt) -> None:
    inode = tree.get_file(request.path)
    if inode.version != request.version:
        raise FileChanged(f"{request.path} has been written again.")
    tree.remove(inode)


def set_attributes(tree: Tree, request: client_protocol.SetAttributes) -> None:
    inode = tree.get(request.path)
    scope = BELOW if request.recursive else "WITH below(id) AS (VALUES (?))"
    tree.run(
        f"{scope} UPDATE inodes SET owner = coalesce(?, owner), grp = coalesce(?, grp), "
        "permission = coalesce(?, permission), modified_ms = coalesce(?, modified_ms), "
        "accessed_ms = coalesce(?, accessed_ms), replication = coalesce(?, replication) "
        "WHERE id IN below",
        *(inode.id, request.owner, request.group, request.permission),
        *(request.modified_ms, request.accessed_ms, request.replication),
    )
    if request.replication and (request.recursive or not inode.is_folder):
        tree.events.append(events.ReplicationSet(tree.blocks_below(inode.id), request.replication))


def concat(tree: Tree, request: client_protocol.Concat) -> None:
    paths = [request.target, *request.sources]
    if len(set(paths)) < len(paths):
        raise UsageError(f"A concat to {request.target} names a file twice.")
    target, *sources = (_idle_file(tree, path) for path in paths)
    size_bytes = target.size_bytes
    for source in sources:
        tree.events.append(events.ReplicationSet(tree.blocks_below(source.id), target.replication))
        sql = "UPDATE blocks SET file = ?, start = start + ? WHERE file = ?"
        tree.run(sql, target.id, size_bytes, source.id)
        tree.remove(source)
        size_bytes += source.size_bytes
    sql = "UPDATE inodes SET size_bytes = ?, modified_ms = ? WHERE id = ?"
    tree.run(sql, size_bytes, tree.now_ms, target.id)


def _idle_file(tree: Tree, path: str) -> Inode:
    inode = tree.get_file(path)
    if tree.column("SELECT 1 FROM claims WHERE parent = ? AND name = ?", inode.parent, inode.name):
        raise FileBusy(f"{path} is being written. Try again when its writer has closed it.")
    return inode


def gather(tree: Tree, request: client_protocol.Gather) -> None:
    staged = split(request.staged, new=True)
    tree.make_folders(staged, request.user)
    folders = filter(None, map(tree.find, request.folders))
    for place, file in [below for folder in folders for below in tree.descendants(folder.id)]:
        if file.is_folder:
            continue
        parent = tree.make_folders(staged + place.split(b"/")[:-1], request.user)
        if tree.child(parent, file.name):
            raise PathExists(f"Two tasks wrote {decode(place)}. Put task.attempt_id in its name.")
        tree.move(file, parent, file.name)


def publish(tree: Tree, request: client_protocol.Publish) -> None:
    output = tree.find(request.output)
    if output and output.version == request.version:
        return
    if output:
        marker = tree.child(output.id, encode(SUCCESS_MARKER))
        folders = (f"{decode(each.name)}/" for each in tree.children(output.id) if each.is_folder)
        refuse_to_replace(request.output, request.overwrite, marker is not None, folders)
        below = tree.descendants(output.id)
        files = [inode.listed(place) for place, inode in below if not inode.is_folder]
        refuse_foreign_files(request.output, files)
    staged = tree.get_folder(request.staged)
    # A namespace from a checkpoint may have the folder as it was before the job filled it.
    if staged.version != request.version or not tree.child(staged.id, encode(SUCCESS_MARKER)):
        raise PathNotFound(f"{request.staged} is no longer the folder that the job wrote.")
    if is_within(request.staged, request.output) or is_within(request.output, request.staged):
        raise UsageError(f"{request.staged} cannot become {request.output}: one holds the other.")
    if output:
        tree.move(staged, _NOWHERE, b"")
        tree.move(output, staged.parent, staged.name)
    *parents, name = split(request.output, new=True)
    tree.move(staged, tree.make_folders(parents, request.user), name)
