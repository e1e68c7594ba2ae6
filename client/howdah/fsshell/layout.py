"""Sizes, modes, times and tables as Hadoop's commands print them."""

import stat
import time
from collections.abc import Sequence

from howdah_blockstore.client_protocol import Entry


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


def mode_text(entry: Entry) -> str:
    return stat.filemode((stat.S_IFDIR if entry.is_folder else stat.S_IFREG) | entry.permission)


def time_text(time_ms: int, *, utc_seconds: bool = False) -> str:
    """Local time to the minute, as `-ls` has it, or UTC to the second, as `-stat` has it."""
    if utc_seconds:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(time_ms // 1000))
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(time_ms // 1000))


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    """Print columns two spaces apart, each aligned by its `<` or `>`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if alignments.endswith("<") and widths:
        widths[-1] = 0
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        print("  ".join(f"{cell:{alignment}{width}}" for cell, alignment, width in cells))
