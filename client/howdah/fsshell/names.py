"""The commands that make, move and remove names: -mkdir, -mv, -rm, -rmdir and -expunge."""

import sys

from howdah.fsshell.command import Flags, command, whole_number
from howdah.fsshell.copying import move_by_copying
from howdah.fsshell.remote import RemoteFiles
from howdah.fsshell.shell import Item, Shell
from howdah.fsshell.targets import pair_with_targets, refuse_overlap, require_parent
from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import IN_A_TRASH
from howdah_common.errors import FolderNotEmpty, IsAFolder, NotAFolder, PathExists, UsageError
from howdah_common.fs.urls import parent

SAFE_FILES = "hadoop.shell.safely.delete.limit.num.files"


@command("mkdir", "[-p] PATH...", example="-p logs/2024")
def mkdir(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Make directories. With -p, make their parents too, and accept one that exists."""
    for typed in paths:
        with shell.about(typed):
            place = shell.place(typed)
            if not (entry := place.find()):
                if "p" not in flags:
                    require_parent(place)
                place.volume.make_folders(place.path)
            elif "p" not in flags:
                raise PathExists
            elif not entry.is_folder:
                raise NotAFolder


@command("mv", "SOURCE... TARGET", example="'incoming/*.csv' archive")
def mv(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Rename, or move into an existing directory. It never replaces anything. Objects, and files
    that go to another file system, are copied, and each is removed once its copy is whole.
    """
    copies = []
    for source, target in pair_with_targets(shell, shell.expand(paths[:-1]), paths[-1]):
        with shell.about(source.shown):
            if source.volume is not target.volume or isinstance(source.volume, RemoteFiles):
                _refuse_root(source)
                if target.find():
                    shell.fail(target.shown, PathExists())
                else:
                    copies.append((source, target))
                continue
            if source.path != target.path:
                refuse_overlap(source, target)
            try:
                if source.path == target.path:
                    raise PathExists
                source.volume.rename(source.path, target.path)
            except PathExists as error:
                shell.fail(target.shown, error)
    move_by_copying(shell, {}, copies)


def _refuse_root(item: Item) -> None:
    if item.path == parent(item.path):
        raise UsageError("The root cannot be removed. Name what is in it")


@command("rm", "[-f] [-r] [-R] [-skipTrash] [-safely] PATH...", example="-r counts")
def rm(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Move files to the trash, .Trash in your home. -r takes directories too, -f accepts a missing
    path, and -skipTrash deletes for good. Local files and object stores have no trash. -safely asks
    before it deletes a directory of over 100 files for good.
    """
    recursive = "r" in flags or "R" in flags

    def remove(item: Item) -> None:
        if item.entry.is_folder and not recursive and not item.is_link:
            raise IsAFolder
        _refuse_root(item)
        if "safely" in flags and not _is_confirmed(shell, item, "skipTrash" in flags):
            print("Delete aborted at user request.", file=sys.stderr)
            return
        kept = None
        if isinstance(item.volume, StoreClient) and "skipTrash" not in flags:
            kept = item.volume.trash(item.path, recursive=recursive)
        else:
            item.delete(recursive=recursive)
        print(f"Deleted {item.shown}")
        if kept and shell.is_watched:
            shell.warn(f"It is in the trash, at {kept}")

    def remove_objects(volume: RemoteFiles, items: list[Item]) -> None:
        files = [item for item in items if not item.entry.is_folder]
        volume.delete_files(file.path for file in files)
        for file in files:
            print(f"Deleted {file.shown}")
        for folder in (item for item in items if item.entry.is_folder):
            with shell.about(folder.shown):
                remove(folder)
        if shell.is_watched and not shell.exit_code and "skipTrash" not in flags:
            shell.warn("An object store has no trash, so that was for good")

    for typed in paths:
        with shell.about(typed):
            items = shell.matches(typed) if "f" in flags else shell.expand([typed])
            if items and isinstance(items[0].volume, RemoteFiles):
                remove_objects(items[0].volume, items)
                continue
            for item in items if "skipTrash" in flags else _sparing_trash(shell, typed, items):
                with shell.about(item.shown):
                    remove(item)


@command("rmr", "[-f] [-skipTrash] [-safely] PATH...", example="counts")
def rmr(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """The same as -rm -r."""
    rm(shell, flags | {"r": ""}, paths)


def _is_confirmed(shell: Shell, item: Item, skips_trash: bool) -> bool:
    limit = whole_number(shell.conf.get(SAFE_FILES, "100"), SAFE_FILES)
    if not (item.entry.is_folder and limit) or item.is_link:
        return True
    may_be_kept = not (skips_trash or IN_A_TRASH.match(item.path))
    if may_be_kept and isinstance(item.volume, StoreClient) and item.volume.report().trash_minutes:
        return True
    if (files := item.volume.summary(item.path).files) <= limit:
        return True
    print(f"Proceed deleting {files} files? (Y or N) ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _sparing_trash(shell: Shell, typed: str, items: list[Item]) -> list[Item]:
    """`-rm -r '*'` in a home would otherwise empty the trash, with what it had just put there."""
    if ".Trash" in typed.split("/"):
        return items
    others = [i for i in items if i.volume is shell.local or not IN_A_TRASH.match(i.path)]
    if len(others) < len(items) and shell.is_watched:
        shell.warn("The trash is left as it is. To empty it: howdah fs -expunge -immediate")
    return others


@command("rmdir", "[--ignore-fail-on-non-empty] PATH...", example="old")
def rmdir(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Remove empty directories."""

    def remove(item: Item) -> None:
        if not item.entry.is_folder:
            raise NotAFolder
        if isinstance(item.volume, RemoteFiles):
            _refuse_root(item)
        try:
            item.delete()
        except FolderNotEmpty:
            if "-ignore-fail-on-non-empty" not in flags:
                raise

    shell.each(paths, remove)


@command("expunge", "[-immediate] [-fs URI]", example="-immediate")
def expunge(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Delete for good what has expired in your trash, and rename Current for the time. With
    -immediate, empty the whole trash.
    """
    volume = shell.place(flags.get("fs", "/")).volume
    if isinstance(volume, StoreClient):  # Nothing else has a trash.
        volume.expunge(immediate="immediate" in flags)
