"""The commands that copy files: -put, -get, -cp and their other names."""

import contextlib
import os
import sys

from howdah.fsshell.command import Flags, command
from howdah.fsshell.progress import progress_bar
from howdah.fsshell.reading import cat
from howdah.fsshell.remote import RemoteFiles
from howdah.fsshell.shell import Item, Place, Shell
from howdah.fsshell.targets import pair_with_targets
from howdah.fsshell.transfer import Copy, Transfer
from howdah_blockstore.client import StoreClient
from howdah_common.errors import HowdahError, IsAFolder, PathNotFound, UsageError
from howdah_common.fs.copying import pump
from howdah_common.stores.objects import in_parallel

_PUT = "[-f] [-p] [-d] [-l] [-t THREADS] [-q QUEUE] LOCAL... [TARGET]"
_GET = "[-f] [-p] [-crc] [-ignoreCrc] [-t THREADS] [-q QUEUE] SOURCE... [LOCAL]"


@command("put", _PUT, example="books/ books")
def put(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Copy local files and directories into the store, or stdin if LOCAL is -. An existing
    directory receives them under their own names. -f replaces files, and -p keeps times, modes and
    owners. -d, -l, -t and -q are accepted and change nothing.
    """
    sources, target = _sources_and_target(paths)
    if sources == ["-"]:
        _put_stdin(shell, target, overwrite="f" in flags)
    else:
        _copy(shell, flags, pair_with_targets(shell, local_sources(shell, sources), target))


@command("copyFromLocal", _PUT, example="moby.txt books")
def copy_from_local(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """The same as -put."""
    put(shell, flags, paths)


@command("moveFromLocal", _PUT, example="spool/*.log logs")
def move_from_local(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Like -put, and then remove each local file that was stored."""
    typed, target = _sources_and_target(paths)
    sources = local_sources(shell, typed)
    move_by_copying(shell, flags, pair_with_targets(shell, sources, target))


@command("get", _GET, example="counts ./counts")
def get(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Copy files and directories out of the store, with the rules and flags of -put. Checksums are
    always verified. -crc also writes each file's .NAME.crc, which Hadoop checks local files by.
    """
    sources, target = _sources_and_target(paths)
    if target == "-":
        cat(shell, flags, sources)
    else:
        pairs = pair_with_targets(shell, shell.expand(sources), target, local=True)
        for source, copy in _copy(shell, flags, pairs):
            is_local_file = copy.volume is shell.local and not source.entry.is_folder
            if "crc" in flags and is_local_file and not copy.is_stream:
                with shell.about(copy.shown):
                    shell.local.write_checksums(copy.path)


@command("copyToLocal", _GET, example="counts/part-00000 .")
def copy_to_local(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """The same as -get."""
    get(shell, flags, paths)


@command(
    "cp",
    "[-f] [-p[topax]] [-d] [-t THREADS] [-q QUEUE] SOURCE... TARGET",
    example="counts backup/counts",
)
def cp(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Copy files and directories, with the rules and flags of -put. Letters after -p choose what
    it keeps: t times, o owners, and p or a modes.
    """
    _copy(shell, flags, pair_with_targets(shell, shell.expand(paths[:-1]), paths[-1]))


def local_sources(shell: Shell, paths: list[str]) -> list[Item]:
    """These are no globs: the user's own shell has expanded those."""
    sources = []
    for typed in paths:
        with shell.about(typed):
            place = shell.place(typed, local=True)
            if not (entry := place.find()):
                raise PathNotFound
            sources.append(place.holding(entry))
    return sources


def move_by_copying(shell: Shell, flags: Flags, pairs: list[Copy]) -> None:
    """Remove each file that was copied whole and has not changed since, then the empty folders."""
    copied = [source for source, _ in _copy(shell, flags, pairs)]
    links: set[str] = set()  # Paths at or below a link. What a link points to is not removed.
    for source in reversed(copied):
        if source.is_link or os.path.dirname(source.path) in links:
            links.add(source.path)
    own = [s for s in copied if not (os.path.dirname(s.path) in links or s.is_stream)]

    def remove(source: Item) -> None:
        with shell.about(source.shown):
            if (now := source.find()) and not now.is_folder and now.version != source.entry.version:
                raise UsageError("Changed while it was copied, so it is kept")
            source.delete()

    list(in_parallel(remove, (source for source in own if not source.entry.is_folder)))
    for source in own:
        if source.entry.is_folder:
            remove(source)


def _sources_and_target(paths: list[str]) -> tuple[list[str], str]:
    return (paths[:-1], paths[-1]) if len(paths) > 1 else (paths, ".")


def _put_stdin(shell: Shell, typed: str, overwrite: bool) -> None:
    with shell.about(typed):
        target = shell.place(typed)
        if typed.endswith("/") or ((present := target.find()) and present.is_folder):
            raise IsAFolder
        with target.volume.create(target.path, overwrite=overwrite) as writer:
            if sys.stdin.isatty():
                pump(sys.stdin.buffer, writer.write)
            else:
                with progress_bar(shell, target.name, None) as advance:
                    pump(sys.stdin.buffer, writer.write, advance)


def _copy(shell: Shell, flags: Flags, pairs: list[Copy]) -> list[Copy]:
    transfer = Transfer(shell, overwrite="f" in flags)
    for source, target in pairs:
        transfer.add(source, target)
    copied = transfer.run()
    for source, target in copied if "p" in flags else ():
        if isinstance(target.volume, RemoteFiles):
            shell.warn("-p changes nothing: an object has no owner, mode or time that can be set")
            break
        with shell.about(target.shown):
            _preserve(source, target, flags["p"] or "top")
    return transfer.left_out + copied


def _preserve(source: Item, target: Place, kept: str) -> None:
    entry, volume = source.entry, target.volume
    if target.is_stream:
        return
    if isinstance(source.volume, RemoteFiles):  # An object has only a time, and a folder none.
        if "t" in kept:
            volume.set_attributes(target.path, modified_ms=entry.modified_ms or None)
        return
    if "o" in kept and isinstance(volume, StoreClient):
        volume.set_attributes(target.path, owner=entry.owner, group=entry.group)
    elif "o" in kept:
        # As with cp -p, an owner that this machine lacks or forbids is no failure.
        with contextlib.suppress(HowdahError):
            volume.set_attributes(target.path, owner=entry.owner)
            volume.set_attributes(target.path, group=entry.group)
    volume.set_attributes(
        target.path,
        permission=entry.permission & 0o1777 if {*"pa"} & {*kept} else None,  # Never set-user-id.
        modified_ms=max(entry.modified_ms, 0) if "t" in kept else None,
        accessed_ms=max(entry.accessed_ms, 0) if "t" in kept else None,
    )
