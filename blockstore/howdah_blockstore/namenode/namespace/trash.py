"""Each user's trash, laid out as Hadoop's is.

What is deleted goes under `/user/NAME/.Trash/Current`. When `Current` is one interval old it is
renamed for the time, and one interval later that folder is removed. A folder's access time says
when its present interval began.
"""

import math
import re
import time

from howdah_blockstore.client_protocol import IN_A_TRASH, Trash, Trashed
from howdah_blockstore.namenode.namespace import naming
from howdah_blockstore.namenode.namespace.tree import Inode, Tree, decode, split
from howdah_common.errors import Conflict
from howdah_common.fs.filesystem import is_within
from howdah_common.users import home_folder

_TIME_FORMAT = "%y%m%d%H%M%S"
_TIME_NAME = re.compile(rb"[0-9]{12}")


def move_to_trash(tree: Tree, request: Trash, interval_ms: float) -> Trashed:
    if not interval_ms or IN_A_TRASH.match(request.path):
        naming.delete(tree, request)
        return Trashed(path=None)
    inode = tree.get(request.path)
    if not request.recursive:
        tree.check_empty(inode, request.path)
    return Trashed(path=keep(tree, inode, request.path, request.user))


def keep(tree: Tree, inode: Inode, path: str, user: str) -> str:
    """Move what lies at `path` into the user's trash, and return its path there."""
    trash = f"{home_folder(user)}/.Trash"
    if is_within(trash, path):
        raise Conflict(f"{path} holds the trash. To delete it for good, use -skipTrash.")
    place = split(trash)
    parent = tree.make_folders(place, user, 0o700)
    *folders, name = [b"Current", *split(path)]
    for folder in folders:
        there = tree.child(parent, folder)
        if there and there.is_folder:
            parent = there.id
        else:
            folder = _free_name(tree, parent, folder)
            parent = tree.add(parent, folder, user, 0o700)
        place.append(folder)
    place.append(_free_name(tree, parent, name))
    tree.move(inode, parent, place[-1])
    return "/" + decode(b"/".join(place))


def expire(tree: Tree, before_ms: float) -> None:
    """Move on every trash folder whose interval began before this time."""
    users = tree.find("/user")
    for home in tree.children(users.id) if users else ():
        _move_on(tree, tree.child(home.id, b".Trash"), before_ms, current_before_ms=before_ms)


def expunge(tree: Tree, user: str, before_ms: float) -> None:
    """As in Hadoop: remove what has expired, and rename `Current` however young it is."""
    _move_on(tree, tree.find(f"{home_folder(user)}/.Trash"), before_ms, current_before_ms=math.inf)


def _move_on(tree: Tree, trash: Inode | None, before_ms: float, current_before_ms: float) -> None:
    for folder in tree.children(trash.id) if trash else ():
        if not folder.is_folder:
            continue
        if _TIME_NAME.fullmatch(folder.name) and folder.accessed_ms < before_ms:
            tree.remove(folder)
        elif folder.name == b"Current" and folder.accessed_ms < current_before_ms:
            name = time.strftime(_TIME_FORMAT, time.gmtime(tree.now_ms / 1000)).encode()
            if not tree.child(folder.parent, name):
                tree.move(folder, folder.parent, name)
                tree.run("UPDATE inodes SET accessed_ms = ? WHERE id = ?", tree.now_ms, folder.id)


def _free_name(tree: Tree, parent: int, name: bytes) -> bytes:
    free, stamp_ms = name, tree.now_ms
    while tree.child(parent, free):
        free, stamp_ms = b"%b%d" % (name, stamp_ms), stamp_ms + 1
    return free
