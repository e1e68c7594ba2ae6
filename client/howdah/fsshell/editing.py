"""The commands that start, extend or shorten a file, such as -touch and -appendToFile."""

import sys
import time
from contextlib import ExitStack

from howdah.fsshell.command import Flags, command, whole_number
from howdah.fsshell.copying import local_sources
from howdah.fsshell.remote import RemoteFiles
from howdah.fsshell.shell import Item, Place, Shell
from howdah.fsshell.targets import refuse_overlap, require_parent
from howdah_blockstore.client import StoreClient
from howdah_common.errors import IsAFolder, UsageError
from howdah_common.fs.copying import pump


def _create_empty(place: Place) -> None:
    require_parent(place)
    with place.volume.create(place.path):
        pass


@command("touchz", "PATH...", example="done")
def touchz(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Make empty files. One that has bytes is an error."""
    for typed in paths:
        with shell.about(typed):
            place = shell.place(typed)
            if not (entry := place.find()):
                _create_empty(place)
            elif entry.is_folder:
                raise IsAFolder
            elif entry.size_bytes:
                raise UsageError("Not a zero-length file")
            elif isinstance(place.volume, RemoteFiles):
                place.volume.create(place.path, overwrite=True).close()
            else:
                place.volume.set_attributes(place.path, modified_ms=int(time.time() * 1000))


@command("touch", "[-a] [-m] [-c] [-t TIME] PATH...", example="-t 20240131:235900 done")
def touch(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Set the access (-a) and modification (-m) times to now, or to -t. A missing file is made,
    unless -c is given.
    """
    try:
        time_s = time.mktime(time.strptime(flags["t"], "%Y%m%d:%H%M%S")) if "t" in flags else None
    except ValueError:
        raise UsageError(f"-t takes a time such as 20240131:235900, not {flags['t']!r}") from None
    if time_s is not None and time_s < 0:
        raise UsageError(f"-t takes a time from 1970 on, not {flags['t']!r}")
    time_ms = int((time.time() if time_s is None else time_s) * 1000)
    for typed in paths:
        with shell.about(typed):
            place = shell.place(typed)
            if not place.find():
                if "c" in flags:
                    continue
                _create_empty(place)
                if isinstance(place.volume, RemoteFiles) and time_s is None:
                    continue
            place.volume.set_attributes(
                place.path,
                modified_ms=time_ms if "m" in flags or "a" not in flags else None,
                accessed_ms=time_ms if "a" in flags or "m" not in flags else None,
            )


@command("appendToFile", "[-n] LOCAL... TARGET", example="today.log logs/all.log")
def append_to_file(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Add local files, or stdin if LOCAL is -, to the end of a file, all in one step. A missing
    file is made. -n is accepted and changes nothing.
    """
    *typed_sources, typed = paths
    from_stdin = typed_sources == ["-"]
    sources = [] if from_stdin else local_sources(shell, typed_sources)
    with ExitStack() as opened:
        readers = [sys.stdin.buffer] if from_stdin else []
        target = shell.place(typed)
        for source in sources:
            with shell.about(source.shown):
                refuse_overlap(source, target)
                readers.append(opened.enter_context(source.open()))
        if shell.exit_code:  # All or nothing, so that the user can simply run it again.
            return
        with shell.about(target.shown):
            begin = target.volume.append if target.find() else target.volume.create
            with begin(target.path) as writer:
                for reader in readers:
                    pump(reader, writer.write)


@command("concat", "TARGET SOURCE...", example="logs/all.log 'logs/part-*'")
def concat(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Move the bytes of files in the store to the end of another, in one step and with no copy.
    The sources are then gone.
    """
    target, sources = shell.place(paths[0]), shell.expand(paths[1:])
    with shell.about(target.shown):
        if any(not isinstance(place.volume, StoreClient) for place in (target, *sources)):
            raise UsageError("Only files in the block store can be joined so. Use -getmerge")
        if not shell.exit_code:
            shell.store.concat(target.path, [source.path for source in sources])


@command("truncate", "[-w] LENGTH PATH...", example="0 logs/all.log")
def truncate(shell: Shell, flags: Flags, words: list[str]) -> None:
    """Cut files to a length."""
    size_bytes = whole_number(words[0], "The length")

    def shorten(item: Item) -> None:
        if item.entry.is_folder:
            raise IsAFolder
        if size_bytes > item.entry.size_bytes:
            raise UsageError(f"Has only {item.entry.size_bytes} bytes")
        item.volume.truncate(item.path, size_bytes)
        print(f"Truncated {item.shown} to length: {size_bytes}")

    shell.each(words[1:], shorten)
