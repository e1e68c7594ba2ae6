"""What a format is. Users' own formats subclass `InputFormat`, `Generated` or `OutputFormat`.

The simple way to read is to define `read`; the simple way to write, `encode`. The methods below
those are what the engine calls, and what the built-in formats define in order to work on columns.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from howdah_common.errors import UsageError
from howdah_engine.formats.compression import EXTENSIONS, check_compression, open_input
from howdah_engine.formats.errors import require, require_count

if TYPE_CHECKING:
    import pyarrow as pa

    from howdah_common.fs.filesystem import FileStatus, FileSystem
    from howdah_engine.formats.tables.folder_columns import FolderColumn, FolderFile
    from howdah_engine.protocol.messages import StrayBytes

# Keys or values: a list of Python objects, or an Arrow array without nulls that stands for one.
# An Arrow `string` is `str`, `binary` is `bytes`, and `null` is a column of `None`.
Column: TypeAlias = "list[Any] | pa.Array"
# Where a part's bytes go. It takes anything that is like `bytes`.
Sink: TypeAlias = Callable[[Any], object]

# The most records in a batch whose size in bytes is not known.
BATCH_RECORDS = 4096


@dataclass(frozen=True, slots=True)
class Piece:
    """A part of one input that can be read alone. A split is one or more pieces."""

    path: str  # "" for an input that is no file.
    version: str
    start: int
    end: int
    detail: Any = None  # The format's own; anything that pickles.
    folder_columns: tuple[FolderColumn, ...] = ()

    @property
    def size_bytes(self) -> int:
        return self.end - self.start


@dataclass(frozen=True, slots=True)
class BadRecord:
    """Stands, among a batch's records, for one that cannot be parsed."""

    raw: str
    message: str


@dataclass
class ReadStats:
    """What reading has met so far. Formats add to it."""

    bytes_read: int = 0  # Of the pieces' `end - start`, so that it measures progress.
    stray_bytes: StrayBytes | None = None
    # Some `Batch.arrow()` has escaped a string, so what a mapper returns needs `escape.restore`.
    escaped: bool = False
    warnings: list[str] = field(default_factory=list)

    def meter(self, piece: Piece) -> Callable[[int], None]:
        """A function to call with each offset that reading `piece` reaches."""
        before = self.bytes_read - piece.start

        def reach(offset: int) -> None:
            self.bytes_read = max(self.bytes_read, before + min(offset, piece.end))

        return reach


class Batch:
    """Consecutive records of one piece. The same piece always gives the same batches."""

    def __len__(self) -> int:
        raise NotImplementedError

    def records(self) -> list[Any]:
        """The records, with a `BadRecord` at each position in `bad_records`.

        Where the format can, each call makes them afresh, since a mapper may change them.
        """
        raise NotImplementedError

    def bad_records(self) -> Mapping[int, BadRecord]:
        return {}

    def place(self, index: int) -> str:
        """Where a record lies, such as "/books/a.txt, line 7". It may read the file again."""
        raise NotImplementedError

    def expect_arrow(self) -> None:
        """Told first, if `arrow` will be called: the format may then spare making records."""

    def arrow(self) -> pa.Array | pa.RecordBatch:
        """What a `@batch` mapper gets: one row per record that is not bad."""
        raise NotImplementedError

    def pairs(self) -> tuple[Column, Column] | None:
        """The default mapper's output, if the format has it as columns and no record is bad."""
        return None

    def rows(self) -> pa.StructArray | None:
        """The records with their types, if they are the rows of a table that states those."""
        return None


class ListBatch(Batch):
    """Records that are Python objects already."""

    def __init__(self, records: list[Any], place: Callable[[int], str], stats: ReadStats) -> None:
        self._records, self._place, self._stats = records, place, stats

    def __len__(self) -> int:
        return len(self._records)

    def records(self) -> list[Any]:
        return self._records

    def bad_records(self) -> Mapping[int, BadRecord]:
        return bad_among(self._records)

    def place(self, index: int) -> str:
        return self._place(index)

    def arrow(self) -> pa.Array | pa.RecordBatch:
        from howdah_engine.formats.batches import records_to_arrow

        return records_to_arrow(self, self._stats)


def bad_among(records: list[Any]) -> dict[int, BadRecord]:
    if BadRecord not in set(map(type, records)):
        return {}
    return {index: record for index, record in enumerate(records) if type(record) is BadRecord}


def numbered(source: str, before: int, noun: str = "record") -> Callable[[int], str]:
    """The places of a batch's records, when `before` records of `source` precede it."""
    return lambda index: f"{source}, {noun} {before + index + 1}"


class InputFormat:
    """Define `read`. To cut a file among several maps, define `pieces` and `batches` instead."""

    reads_files = True
    shares_splits = True  # Small pieces are gathered into one split.
    may_reorder = False  # Another attempt may get a piece's records in another order.
    reads_folder_columns = False  # Its pieces get what the `column=value` folders say.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A built-in format's column path must not bypass its subclass's `read`.
        if "read" in vars(cls) and "batches" not in vars(cls):
            cls.pieces = InputFormat.pieces  # type: ignore[method-assign]
            cls.batches = InputFormat.batches  # type: ignore[method-assign]

    def read(self, file: BinaryIO) -> Iterable[Any]:
        """Yield the records of one whole file, which is already decompressed."""
        raise UsageError(f"Give {type(self).__name__} a method read(self, file).")

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        """Cut a file into pieces of about `size_bytes`."""
        return [Piece(file.path, file.version, 0, file.size_bytes)]

    def folder_types(
        self, fs: FileSystem, files: Sequence[FolderFile], warn: Callable[[str], None]
    ) -> Mapping[str, Any]:
        """The types of the columns that the folders above one table's files hold."""
        return {}

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        """Read a piece, about `batch_bytes` of input at a time."""
        from howdah_engine.formats.batches import copied_lists

        with open_input(fs, piece, stats) as (file, note_progress):
            before = 0
            for records in copied_lists(self.read(file), batch_bytes):
                note_progress()
                yield ListBatch(records, numbered(piece.path, before), stats)
                before += len(records)


class FilelessInput(InputFormat):
    """An input that is no file. Each of its pieces is a split."""

    reads_files = False

    def plan(self, size_bytes: int) -> Iterable[Piece]:
        """Cut the input into pieces of about `size_bytes`."""
        raise NotImplementedError

    def label(self, piece: Piece) -> str:
        """A piece's name, for people."""
        raise NotImplementedError


class Generated(FilelessInput):
    """Records made by code, in `parts` maps. Define `generate`, or `generate_columns` for speed.

    `part_bytes` is roughly what one part holds. The default number of reducers follows from it.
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
        from howdah_engine.formats.batches import KeyValueBatch, copied_lists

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


class PartWriter:
    """Writes one part file. Its bytes must not depend on how records are shared among calls."""

    def write(self, keys: Column, values: Column) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Write whatever is left."""

    def counters(self) -> dict[str, int]:
        """What to add to the task's standard counters. Asked for after `close`."""
        return {}


class OutputFormat:
    """Define `encode`. To write a header or a footer, define `writer` instead."""

    extension = ""
    compression: str | None = None
    writes_empty_parts = True
    compresses_inside = False  # The writer applies `compression`, so parts stay splittable.

    def __init__(self, compression: str | None = None) -> None:
        self.compression = check_compression(compression)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A built-in format's column path must not bypass its subclass's `encode`.
        if "encode" in vars(cls) and "writer" not in vars(cls):
            cls.writer = OutputFormat.writer  # type: ignore[method-assign]

    def encode(self, key: Any, value: Any) -> bytes:
        """One record, as it is written to a part file."""
        raise UsageError(f"Give {type(self).__name__} a method encode(self, key, value).")

    def writer(self, sink: Sink) -> PartWriter:
        from howdah_engine.formats.writers import EncodingWriter

        return EncodingWriter(self, sink)

    def reader(self) -> InputFormat:
        """The format that reads this one's parts back: itself if it can, and otherwise lines."""
        from howdah_engine.formats.text.format import Text

        return self if isinstance(self, InputFormat) else Text()

    @property
    def outer_compression(self) -> str | None:
        """The compression that is applied to a part as a whole."""
        return None if self.compresses_inside else self.compression

    @property
    def suffix(self) -> str:
        """What follows the number in a part's name."""
        return self.extension + EXTENSIONS.get(self.outer_compression or "", "")
