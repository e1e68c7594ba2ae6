"""Where a copy or a move puts each of its sources."""

import posixpath
from collections.abc import Sequence

from howdah.fsshell.local import LocalFiles
from howdah.fsshell.remote import RemoteFiles
from howdah.fsshell.shell import Item, Place, Shell
from howdah_blockstore.client import StoreClient
from howdah_common.errors import NotAFolder, PathNotFound, UsageError
from howdah_common.fs.filesystem import is_within
from howdah_common.fs.globs import glob
from howdah_common.fs.urls import parent


def pair_with_targets(
    shell: Shell, sources: Sequence[Item], typed: str, *, local: bool = False
) -> list[tuple[Item, Place]]:
    """An existing folder receives each source under its own name. Several sources need one."""
    target = shell.place(typed, local=local)
    with shell.about(target.shown):
        entry = target.find()
        # Only * makes a target a glob, so that a new name may hold brackets and question marks.
        if not entry and not local and "*" in typed:
            matches = glob(target.volume, target.path)
            if len(matches) > 1:
                raise UsageError("Too many matches")
            if matches:
                [target], [entry] = shell.matches(typed), matches
        if entry:
            is_folder = entry.is_folder
        elif isinstance(target.volume, RemoteFiles):  # Its folders come to exist with their files.
            is_folder = typed.endswith(("/", "/."))
        else:
            is_folder = make_if_home(target, target.path)
        if is_folder:
            return [(item, target.child(item.name) if item.name else target) for item in sources]
        if len(sources) > 1 or typed.endswith(("/", "/.")):
            raise NotAFolder if entry else PathNotFound
        if sources and not entry:
            require_parent(target)
        return [(item, target) for item in sources]
    return []


def require_parent(place: Place) -> None:
    path = parent(place.path)
    if found := place.volume.find(path):
        if not found.is_folder:
            raise NotAFolder
    elif not (isinstance(place.volume, RemoteFiles) or make_if_home(place, path)):
        raise PathNotFound


def make_if_home(place: Place, missing: str) -> bool:
    """The user's home is made on its first use, so that a new cluster needs no set-up."""
    if not isinstance(place.volume, StoreClient) or missing != place.volume.absolute("."):
        return False
    place.volume.make_folders(missing)
    return True


def refuse_overlap(source: Item, target: Place) -> None:
    if source.volume is not target.volume:
        return
    real = posixpath.realpath if isinstance(source.volume, LocalFiles) else str
    if real(source.path) == real(target.path):
        raise UsageError(f"It and `{target.shown}' are identical")
    if is_within(real(target.path), real(source.path)):
        raise UsageError(f"`{target.shown}' is a subdirectory of itself")
