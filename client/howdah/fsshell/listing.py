"""The commands that describe files one by one: -ls, -stat, -test, -find and -checksum."""

import os
import re
import time
from collections.abc import Callable
from itertools import takewhile
from stat import S_IFDIR, S_IFREG, filemode

from howdah.fsshell.command import Flags, command
from howdah.fsshell.local import LocalFiles
from howdah.fsshell.shell import Item, Shell
from howdah.fsshell.space import short_size
from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import Entry
from howdah_common.errors import IsAFolder, UsageError
from howdah_common.fs.globs import name_matches


def _mode_text(entry: Entry) -> str:
    return filemode((S_IFDIR if entry.is_folder else S_IFREG) | entry.permission)


def _utc_text(time_ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(time_ms // 1000))


class _Listing:
    """Columns only widen, as in Hadoop, so that a long listing starts at once."""

    def __init__(self, shell: Shell, flags: Flags) -> None:
        self._shell = shell
        self._flags = flags
        self._widths = [3, 0, 0, 10]

    def show(self, item: Item) -> None:
        if not item.entry.is_folder or "d" in self._flags:
            self._print(self._widen([item])[0])
            return
        pending = self._children(item)
        if pending and not self._flags.keys() & {"R", "C"}:
            print(f"Found {len(pending)} items")
        while pending:
            item = pending.pop()
            self._print(item)
            if "R" in self._flags and item.entry.is_folder and not item.is_link:
                with self._shell.about(item.shown):
                    pending += self._children(item)

    def _children(self, folder: Item) -> list[Item]:
        """Return them in reverse order, since the caller pops them off the end."""
        children = list(folder.children())
        if "t" in self._flags:
            children.sort(key=lambda item: -self._time_ms(item.entry))
        elif "S" in self._flags:
            children.sort(key=lambda item: -item.entry.size_bytes)
        return self._widen(children if "r" in self._flags else children[::-1])

    def _widen(self, items: list[Item]) -> list[Item]:
        for index, column in enumerate(zip(*map(self._columns, items), strict=True)):
            self._widths[index] = max(self._widths[index], *map(len, column))
        return items

    def _columns(self, item: Item) -> tuple[str, str, str, str]:
        entry = item.entry
        size = short_size(entry.size_bytes) if "h" in self._flags else str(entry.size_bytes)
        return "-" if entry.is_folder else str(entry.replication), entry.owner, entry.group, size

    def _time_ms(self, entry: Entry) -> int:
        return entry.accessed_ms if "u" in self._flags else entry.modified_ms

    def _print(self, item: Item) -> None:
        path = item.shown
        if "q" in self._flags:
            path = "".join(char if char.isprintable() else "?" for char in path)
        if "C" in self._flags:
            print(path)
            return
        cells = zip(self._columns(item), "><<>", self._widths, strict=True)
        columns = " ".join(f"{cell:{alignment}{width}}" for cell, alignment, width in cells)
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(self._time_ms(item.entry) // 1000))
        print(f"{_mode_text(item.entry)} {columns} {when} {path}")


@command(
    "ls", "[-R] [-d] [-h] [-C] [-q] [-t] [-S] [-r] [-u] [PATH...]", example="-R -h 'logs/2024-*'"
)
def ls(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """List files. -R lists all below, -d the directory itself, -h short sizes, -C paths only, and
    -q ? for what cannot be printed. -t sorts by time, -S by size, and -r in reverse. -u uses the
    access time.
    """
    shell.each(paths or ["."], _Listing(shell, flags).show)


@command("lsr", "[-d] [-h] [PATH...]", example="logs")
def lsr(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """The same as -ls -R."""
    ls(shell, flags | {"R": ""}, paths)


_STAT_FIELDS: dict[str, Callable[[Entry], object]] = {
    "a": lambda entry: f"{entry.permission:o}",
    "A": lambda entry: _mode_text(entry)[1:],
    "b": lambda entry: entry.size_bytes,
    "F": lambda entry: "directory" if entry.is_folder else "regular file",
    "g": lambda entry: entry.group,
    "n": lambda entry: entry.name,
    "o": lambda entry: entry.block_bytes,
    "r": lambda entry: entry.replication,
    "u": lambda entry: entry.owner,
    "x": lambda entry: _utc_text(entry.accessed_ms),
    "X": lambda entry: entry.accessed_ms,
    "y": lambda entry: _utc_text(entry.modified_ms),
    "Y": lambda entry: entry.modified_ms,
}


@command("stat", "[FORMAT] PATH...", example="'%n: %b bytes' 'counts/part-*'")
def stat(shell: Shell, flags: Flags, words: list[str]) -> None:
    """Print facts about files: %n name, %b size, %F kind, %r replication, %o block size, %u owner,
    %g group, %a and %A mode, %y (the default) and %Y modification time in UTC and in milliseconds,
    %x and %X access time.
    """
    # A lone word is a path even if it holds a %: Luigi asks whether a path exists in this way.
    layout = words.pop(0) if len(words) > 1 and "%" in words[0] else "%y"

    def show(item: Item) -> None:
        def field(found: re.Match[str]) -> str:
            return str(_STAT_FIELDS[found[1]](item.entry)) if found[1] in _STAT_FIELDS else found[1]

        print(re.sub("%(.)", field, layout))

    shell.each(words, show)


def _may(mode: int) -> Callable[[Item], bool]:
    """Only this machine enforces modes."""
    return lambda item: not isinstance(item.volume, LocalFiles) or os.access(item.path, mode)


_TESTS: dict[str, Callable[[Item], bool]] = {
    "e": lambda item: True,
    "d": lambda item: item.entry.is_folder,
    "f": lambda item: not item.entry.is_folder,
    "s": lambda item: item.entry.size_bytes > 0,
    "z": lambda item: item.entry.size_bytes == 0,
    "r": _may(os.R_OK),
    "w": _may(os.W_OK),
}


@command("test", "[-e] [-d] [-f] [-s] [-z] [-r] [-w] PATH", example="-e counts/_SUCCESS")
def test(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Exit with 0 if the path exists (-e), is a directory (-d) or a file (-f), has bytes (-s) or
    none (-z), or may be read (-r) or written (-w), and otherwise with 1. The status is 255 if the
    store cannot be asked.
    """
    if len(flags) != 1:
        raise UsageError("Give exactly one of -e, -d, -f, -s, -z, -r and -w")
    [flag] = flags
    matches = shell.matches(paths[0])
    shell.exit_code = 0 if matches and all(map(_TESTS[flag], matches)) else 1


@command("find", "[PATH...] [EXPRESSION...]", example="logs -name '*.gz'")
def find(shell: Shell, flags: Flags, words: list[str]) -> None:
    """Print the paths that pass an expression of -name GLOB, -iname GLOB, -print and -print0."""
    paths = list(takewhile(lambda word: not word.startswith("-"), words))
    steps: list[tuple[str, str]] = []
    expression = iter(words[len(paths) :])
    for word in expression:
        if word in ("-name", "-iname") and (pattern := next(expression, None)) is not None:
            steps.append((word, pattern))
        elif word in ("-print", "-print0"):
            steps.append(("-print", "\n" if word == "-print" else "\0"))
        elif word not in ("-a", "-and"):
            raise UsageError(f"Unexpected argument: {word}")
    if all(step != "-print" for step, _ in steps):
        steps.append(("-print", "\n"))

    def search(top: Item) -> None:
        for item in shell.walk(top):
            for step, text in steps:
                fold = str.lower if step == "-iname" else str
                if step == "-print":
                    print(item.shown, end=text)
                elif not name_matches(fold(item.name), fold(text)):
                    break

    shell.each(paths or ["."], search)


@command("checksum", "[-v] PATH...", example="books/moby.txt")
def checksum(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Print checksums, which are equal for equal bytes in equal blocks. -v adds the block size."""

    def show(item: Item) -> None:
        if item.entry.is_folder:
            raise IsAFolder
        more = f"\tBlockSize={item.entry.block_bytes}" if "v" in flags else ""
        if not isinstance(item.volume, StoreClient):
            print(f"{item.shown}\tNONE\t{more}")
        else:
            found = item.volume.checksum(item.path)
            print(f"{item.shown}\t{found.algorithm}\t{found.digest.hex()}{more}")

    shell.each(paths, show)
