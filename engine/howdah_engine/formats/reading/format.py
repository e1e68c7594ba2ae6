"""`InputFormat` and `Generated`, which users subclass, and the cutting of files into pieces.

The simple way to read is to define `read`. The other methods are what the engine calls, and what
the built-in formats define in order to work on columns.
"""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, repeat
from math import ceil
from typing import Any, BinaryIO, TypeAlias

from howdah_common.errors import UsageError
from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats.base import (
    Batch,
    Column,
    FolderColumn,
    FolderFile,
    Piece,
    ReadStats,
    numbered,
)
from howdah_engine.formats.compression import EXTENSIONS, compression_of, open_input
from howdah_engine.formats.errors import require, require_count

# As in Hadoop, a split may be this much too large, which spares a map for a few last bytes.
SLOP = 0.1
LoggedFile: TypeAlias = tuple[FileStatus, Any]  # A file, and what its pieces have as `logged`.


class InputFormat:
    """Define `read`. To cut a file among several maps, define `pieces` and `batches` instead."""

    reads_files = True
    shares_splits = True  # Small pieces are gathered into one split.
    may_reorder = False  # Another attempt may get a piece's records in another order.
    guesses_cuts = False  # A piece may start within a record, which the piece before it finds out.
    reads_folder_columns = False  # Its pieces get what the `column=value` folders say.
    reads_log = False  # An input is a table's folder, and `logged_files` says which files count.
    compression: str | None = None  # That of files whose names do not say.
    compresses_inside = False
    has_columns = False  # Its batches have `columns`, for a compiled mapper.
    narrows = False  # Its records may lack the columns that are not among these:
    needed_columns: frozenset[Any] | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A built-in format's column path must not bypass its subclass's `read`.
        if "read" in vars(cls) and "batches" not in vars(cls):
            cls.pieces = InputFormat.pieces  # type: ignore[method-assign]
            cls.batches = InputFormat.batches  # type: ignore[method-assign]
        if "batches" in vars(cls):  # Its own code may look at any column.
            cls.narrows = vars(cls).get("narrows", False)
            cls.has_columns = vars(cls).get("has_columns", False)

    @property
    def stated_compression(self) -> str | None:
        is_outer = self.compression in tuple(EXTENSIONS) and not self.compresses_inside
        return self.compression if is_outer else None

    def read(self, file: BinaryIO) -> Iterable[Any]:
        """Yield the records of one whole file, which is already decompressed."""
        raise UsageError(f"Give {type(self).__name__} a method read(self, file).")

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        """Cut a file into pieces of about `size_bytes`."""
        return pieces_at(file, [])

    def logged_files(
        self, fs: FileSystem, folder: str, files: Sequence[FileStatus]
    ) -> list[LoggedFile]:
        """Of all the `files` below a table's folder, those that hold its rows, in order."""
        raise NotImplementedError

    def find_overlap(self, fs: FileSystem, piece: Piece) -> int:
        """How many bytes at a piece's start belong to the record before it. This may be slow."""
        return 0

    def settle_batch_types(self, fs: FileSystem, files: Sequence[FileStatus]) -> None:
        """Learn column types from all files that `@batch` mappers will read, before any is cut."""

    def passes_over(self, fs: FileSystem, file: FileStatus) -> str:
        """What a file in an input's folder is, if Hadoop or Spark takes it for no data."""
        return ""

    def default_columns(
        self, fs: FileSystem, files: Sequence[FileStatus], given: Container[str]
    ) -> list[FolderColumn]:
        """Columns that are null in those of the files that lack them. Folders hold the `given`."""
        return []

    def folder_types(
        self, fs: FileSystem, files: Sequence[FolderFile], warn: Callable[[str], None]
    ) -> Mapping[str, Any]:
        """The types of the columns that the folders above one table's files hold."""
        return {}

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        """Read a piece, about `batch_bytes` of input at a time."""
        from howdah_engine.formats.reading.batches import ListBatch, copied_lists

        with open_input(fs, piece, stats, self.stated_compression) as (file, note_progress):
            before = 0
            for records in copied_lists(self.read(file), batch_bytes):
                note_progress()
                yield ListBatch(records, numbered(piece.path, before), stats)
                before += len(records)


class FilelessInput(InputFormat):
    """An input that is not a file. Each of its pieces is a split."""

    reads_files = False

    def plan(self, size_bytes: int) -> Iterable[Piece]:
        """Cut the input into pieces of about `size_bytes`."""
        raise NotImplementedError

    def label(self, piece: Piece) -> str:
        """A piece's name, for people."""
        raise NotImplementedError


class Generated(FilelessInput):
    """Records that code makes. Define `generate`, or `generate_columns` for speed.

    Args:
        parts: How many parts there are. Each is one map.
        part_bytes: Roughly what one part holds. The default number of reducers follows from it.
    """

    parts = 1
    part_bytes = 0

    def __init__(self, parts: int = 1, part_bytes: int = 0) -> None:
        self.parts = require_count("parts", parts, least=1)
        self.part_bytes = require_count("part_bytes", part_bytes, least=0)

    def generate(self, part: int) -> Iterable[Any]:
        """Yield the records of one part, numbered from 0: the same ones on every call."""
        raise UsageError(f"Give {type(self).__name__} a method generate(self, part).")

    def generate_columns(self, part: int) -> Iterable[tuple[Column, Column]] | None:
        """Yield `(keys, values)`, lists or Arrow arrays of one length. Records are then pairs."""
        return None

    def plan(self, size_bytes: int) -> Iterable[Piece]:
        return (Piece("", "", 0, self.part_bytes, part) for part in range(self.parts))

    def label(self, piece: Piece) -> str:
        return f"{type(self).__name__}, part {piece.detail}"

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.reading.batches import KeyValueBatch, ListBatch, copied_lists

        source, before = self.label(piece), 0
        if (columns := self.generate_columns(piece.detail)) is None:
            for records in copied_lists(self.generate(piece.detail), batch_bytes):
                yield ListBatch(records, numbered(source, before), stats)
                before += len(records)
        else:
            for keys, values in columns:
                require(len(keys) == len(values), f"{source} has unequal keys and values.")
                yield KeyValueBatch(
                    repeat((keys, values)).__next__, numbered(source, before), stats
                )
                before += len(keys)
        stats.bytes_read += piece.size_bytes


def is_cuttable(path: str, is_lines: bool, stated: str | None = None) -> bool:
    """Of compressed files, only lines in bz2 can be read from the middle."""
    return compression_of(path, stated) in ((None, "bz2") if is_lines else (None,))


def even_cuts(
    fs: FileSystem,
    file: FileStatus,
    size_bytes: int,
    is_lines: bool = False,
    stated: str | None = None,
) -> list[int]:
    """The offsets inside a file at which to cut it: none if it is small or cannot be cut.

    Each block is cut evenly. With blocks of 64 and 30 MiB, a size of 20 MiB cuts the first into
    four and the second into two: at 16, 32, 48, 64 and 79 MiB.
    """
    if file.size_bytes <= size_bytes or not is_cuttable(file.path, is_lines, stated):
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
