"""Cuts a file into even ranges of bytes, none of which crosses from one block into the next."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import ceil
from typing import TYPE_CHECKING, Any

from howdah_engine.formats.base import Piece
from howdah_engine.formats.compression import compression_of

if TYPE_CHECKING:
    from howdah_common.fs.filesystem import FileStatus, FileSystem

# As in Hadoop, a split may be this much too large, which spares a map for a few last bytes.
SLOP = 0.1


def even_cuts(fs: FileSystem, file: FileStatus, size_bytes: int) -> list[int]:
    """The offsets inside a file at which to cut it: none if it is small or compressed.

    Each block is cut evenly. With blocks of 64 and 30 MiB, a size of 20 MiB cuts the first into
    four and the second into two: at 16, 32, 48, 64 and 79 MiB.
    """
    if file.size_bytes <= size_bytes or compression_of(file.path):
        return []
    [blocks] = fs.locations([file.path])
    cuts: list[int] = []
    for start, end in pairwise([0, *(block.offset for block in blocks[1:]), file.size_bytes]):
        count = max(1, ceil((end - start) / size_bytes - SLOP))
        cuts += (start + (end - start) * number // count for number in range(count))
    return cuts[1:]


def snap(cuts: Iterable[int], starts: Sequence[int]) -> list[int]:
    """Move each cut forward to one of the sorted `starts`, so that no piece is left empty."""
    indices = (bisect_left(starts, cut) for cut in cuts)
    return [starts[index] for index in indices if 0 < index < len(starts)]


def pieces_at(file: FileStatus, cuts: Iterable[int], detail: Any = None) -> list[Piece]:
    inside = sorted({cut for cut in cuts if 0 < cut < file.size_bytes})
    return [
        Piece(file.path, file.version, start, end, detail)
        for start, end in pairwise([0, *inside, file.size_bytes])
    ]
