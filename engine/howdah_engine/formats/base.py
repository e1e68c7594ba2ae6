"""What a format is. Users' own formats subclass `InputFormat` or `OutputFormat`.

The simple way to read is to define `read`; the simple way to write, `encode`. The methods below
those are what the engine calls, and what the built-in formats define in order to work on columns.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

if TYPE_CHECKING:
    import pyarrow as pa

    from howdah_common.filesystem import FileStatus, FileSystem
    from howdah_engine.protocol import StrayBytes

# Keys or values: a list of Python objects, or an Arrow array without nulls that stands for one.
# An Arrow `string` is `str`, `binary` is `bytes`, and `null` is a column of `None`.
Column: TypeAlias = "list[Any] | pa.Array"


@dataclass(frozen=True, slots=True)
class Piece:
    """A part of one input that can be read alone. A split is one or more pieces."""

    path: str  # "" for an input that is no file.
    version: str
    start: int
    end: int
    detail: Any = None  # The format's own; anything that pickles.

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


class Batch:
    """Consecutive records of one piece. The same piece always gives the same batches."""

    def __len__(self) -> int:
        raise NotImplementedError

    def records(self) -> list[Any]:
        """The records, with a `BadRecord` at each position in `bad_records`."""
        raise NotImplementedError

    def bad_records(self) -> Mapping[int, BadRecord]:
        return {}

    def place(self, index: int) -> str:
        """Where a record lies, such as "/books/a.txt, line 7". It may read the file again."""
        raise NotImplementedError

    def arrow(self) -> pa.Array | pa.RecordBatch:
        """What a `@batch` mapper gets: one row per record that is not bad."""
        raise NotImplementedError

    def pairs(self) -> tuple[Column, Column] | None:
        """The default mapper's output, if the format has it as columns and no record is bad."""
        return None


class InputFormat:
    reads_files = True
    shares_splits = True  # Small pieces are gathered into one split.

    def cuts_anywhere(self, file: FileStatus) -> bool:
        return False

    def label(self, piece: Piece) -> str:
        return type(self).__name__

    def read(self, file: BinaryIO) -> Iterator[Any]:
        """Yield the records of one whole file, which is already decompressed."""
        raise NotImplementedError

    def pieces(self, fs: FileSystem, file: FileStatus | None, size_bytes: int) -> Sequence[Piece]:
        """Cut a file, or an input that is no file, into pieces of about `size_bytes`."""
        raise NotImplementedError

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        """Read a piece, about `batch_bytes` of input at a time."""
        raise NotImplementedError


class OutputFormat:
    extension = ""

    def encode(self, key: Any, value: Any) -> bytes:
        """One record, as it is written to a part file."""
        raise NotImplementedError
