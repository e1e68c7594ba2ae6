"""The commands that add up space: -du, -count and -df."""

import shutil
from collections.abc import Callable, Sequence

from howdah.fsshell.command import Flags, command
from howdah.fsshell.local import LocalFiles
from howdah.fsshell.shell import Item, Shell
from howdah_common.fs.os_errors import translating


def short_size(size_bytes: int) -> str:
    """Write a size as in `512`, `1.5 K` and `64 M`."""
    if size_bytes < 1024:
        return str(size_bytes)
    power = (size_bytes.bit_length() - 1) // 10
    units, rest = divmod(size_bytes, 1024**power)
    number = f"{size_bytes / 1024**power:.1f}" if rest else str(units)
    if number == "1024.0":
        number, power = "1.0", power + 1
    return f"{number} {'KMGTPE'[power - 1]}"


def _print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    """Print columns two spaces apart, each aligned by its `<` or `>`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if alignments.endswith("<") and widths:
        widths[-1] = 0
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        print("  ".join(f"{cell:{alignment}{width}}" for cell, alignment, width in cells))


def _size_text(flags: Flags) -> Callable[[int], str]:
    return short_size if "h" in flags else str


@command("du", "[-s] [-h] [-v] [-x] [PATH...]", example="-s -h logs")
def du(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Print the size of each child, without and with its replicas. -s prints one total for each
    path, -h short sizes, and -v a header. -x, which leaves out snapshots, changes nothing.
    """
    size = _size_text(flags)
    rows = [["SIZE", "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS", "FULL_PATH_NAME"]] * ("v" in flags)

    def add(top: Item) -> None:
        for item in top.children() if top.entry.is_folder and "s" not in flags else [top]:
            if item.entry.is_folder:
                summary = item.volume.summary(item.path)
                sizes = summary.size_bytes, summary.replicated_bytes
            else:
                sizes = item.entry.size_bytes, item.entry.size_bytes * item.entry.replication
            rows.append([*map(size, sizes), item.shown])

    shell.each(paths or ["."], add)
    _print_table(rows, "<<<")


@command("dus", "[-h] [PATH...]", example="logs")
def dus(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """The same as -du -s."""
    du(shell, flags | {"s": ""}, paths)


@command("count", "[-q] [-u] [-h] [-v] [-x] [PATH...]", example="-h logs")
def count(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Count the directories, files and bytes at or below each path. -q adds Hadoop's quota columns,
    and -u prints only those. -h prints short numbers, and -v a header. -x changes nothing.
    """
    size = _size_text(flags)

    def print_row(quotas: list[str], *cells: str) -> None:
        start = "{:>12} {:>15} {:>15} {:>15} ".format(*quotas) if flags.keys() & {*"qu"} else ""
        print(start + (cells[-1] if "u" in flags else "{:>12} {:>12} {:>18} {}".format(*cells)))

    def show(item: Item) -> None:
        summary = item.volume.summary(item.path)
        numbers = map(size, (summary.folders, summary.files, summary.size_bytes))
        print_row(["none", "inf", "none", "inf"], *numbers, item.shown)

    if "v" in flags:
        quotas = ["QUOTA", "REM_QUOTA", "SPACE_QUOTA", "REM_SPACE_QUOTA"]
        print_row(quotas, "DIR_COUNT", "FILE_COUNT", "CONTENT_SIZE", "PATHNAME")
    shell.each(paths or ["."], show)


@command("df", "[-h] [PATH...]", example="-h")
def df(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Print the store's size, use and free space."""
    rows = [["Filesystem", "Size", "Used", "Available", "Use%"]]

    def add(item: Item) -> None:
        if isinstance(item.volume, LocalFiles):
            with translating(item.path):
                name, (total, used, free) = "file:///", shutil.disk_usage(item.path)
        else:
            report = item.volume.report()
            name, total = "hdfs:///", report.capacity_bytes
            used, free = report.used_bytes, report.free_bytes
        rows.append(
            [name, *map(_size_text(flags), (total, used, free)), f"{used / (total or 1):.0%}"]
        )

    shell.each(paths or ["/"], add)
    _print_table(rows, "<>>>>")
