"""The terms that formats and the engine share: pieces and batches in, columns and sinks out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import pyarrow as pa

    from howdah_common.fs.filesystem import FileStatus
    from howdah_engine.kernels.arrays import Numbers
    from howdah_engine.protocol.messages import StrayBytes

# Keys or values: a list of Python objects, or an Arrow array without nulls that stands for one.
# An Arrow `string` is `str`, `binary` is `bytes`, and `null` is a column of `None`.
Column: TypeAlias = "list[Any] | pa.Array"
# A sink is called with a part's bytes, as any object that is like `bytes`.
Sink: TypeAlias = Callable[[Any], object]

# The most records in a batch whose size in bytes is not known.
BATCH_RECORDS = 4096


def as_list(column: Column) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


class FolderColumn(NamedTuple):
    """A column that a folder such as `day=2026-01-04` gives to the rows of the files in it."""

    name: str
    text: str | None
    type: Any = None  # What the format's `folder_types` has settled for the whole table.
    is_default: bool = False  # No folder gives it: it is null, for a file that lacks the column.


FolderFile: TypeAlias = "tuple[FileStatus, tuple[FolderColumn, ...]]"


@dataclass(frozen=True, slots=True)
class Piece:
    """A part of one input that can be read alone. A split is one or more pieces."""

    path: str  # It is "" for an input that is not a file.
    version: str
    start: int
    end: int
    detail: Any = None  # The format may keep anything here that pickles.
    folder_columns: tuple[FolderColumn, ...] = ()
    logged: Any = None  # What the log of its table says of its file.

    @property
    def name(self) -> str:
        """What stands before a record's number, where that is counted from the piece's start."""
        return self.path + f" (the part from byte {self.start})" * bool(self.start)

    @property
    def size_bytes(self) -> int:
        return self.end - self.start


@dataclass(frozen=True, slots=True)
class BadRecord:
    """Takes the place of a record that cannot be parsed: `raw` is its text, `message` says why."""

    raw: str
    message: str


@dataclass(frozen=True, slots=True)
class Lines:
    """Records that are ranges of UTF-8 with `surrogatepass`, or the JSON values of those."""

    data: bytes
    starts: Numbers
    ends: Numbers
    parse_json: Callable[[str], Any] | None = None  # It may give a `BadRecord`.


@dataclass
class ReadStats:
    """What reading has met so far. Formats add to it."""

    bytes_read: int = 0  # It counts stored bytes, as `Piece.size_bytes` does, to measure progress.
    overrun_bytes: int = 0  # The last record ran this far into the next piece, which omits them.
    stray_bytes: StrayBytes | None = None
    # Some `Batch.arrow()` has escaped a string, so what a mapper returns needs `escape.restore`.
    escaped: bool = False
    warnings: list[str] = field(default_factory=list)
    skips: bool = False  # Bad records will be skipped, so their places must be cheap to name.

    def meter(self, piece: Piece) -> Callable[[int], None]:
        """A function to call with each offset that reading `piece` reaches."""
        before = self.bytes_read - piece.start

        def reach(offset: int) -> None:
            self.bytes_read = max(self.bytes_read, before + min(offset, piece.end))

        return reach


class Batch:
    """Consecutive records of one piece. The same piece always gives the same batches."""

    # Where the record at an index lies, such as "/books/a.txt, line 7". It may read the file again.
    place: Callable[[int], str]

    def __len__(self) -> int:
        raise NotImplementedError

    def records(self) -> list[Any]:
        """The records, with a `BadRecord` at each position in `bad_records`.

        Where the format can, each call makes them afresh, since a mapper may change them.
        """
        raise NotImplementedError

    def whole_record(self, index: int) -> Any:
        """A record with all its columns, if `records` may lack some. Otherwise None."""
        return None

    def bad_records(self) -> Mapping[int, BadRecord]:
        return {}

    def may_hold_surrogates(self) -> bool:
        """Whether a record's text may have no UTF-8 form, as `"\\ud83d"` in JSON has none."""
        return False

    def expect_arrow(self) -> None:
        """Announce that `arrow` will be called, so that the format need not make records."""

    def arrow(self) -> pa.Array | pa.RecordBatch:
        """What a `@batch` mapper gets: one row per record that is not bad."""
        raise NotImplementedError

    def columns(self) -> Lines | Mapping[Any, Column] | tuple[Column, Column] | None:
        """Exactly the `records`, for the compiler, if the format has them so. Nulls may occur."""
        return None

    def pairs(self) -> tuple[Column, Column] | None:
        """The default mapper's output, if the format has it as columns and no record is bad."""
        return None

    def rows(self) -> pa.StructArray | None:
        """The records with their types, if they are the rows of a table that states those."""
        return None


def bad_among(records: list[Any]) -> dict[int, BadRecord]:
    if BadRecord not in set(map(type, records)):
        return {}
    return {index: record for index, record in enumerate(records) if type(record) is BadRecord}


def numbered(source: str, before: int, noun: str = "record") -> Callable[[int], str]:
    """The places of a batch's records, when `before` records of `source` precede it."""
    return lambda index: f"{source}, {noun} {before + index + 1}"


class PartWriter:
    """Writes one part file. Its bytes must not depend on how records are shared among calls."""

    def write(self, keys: Column, values: Column) -> None:
        """Write some pairs. `keys` and `values` are lists or Arrow arrays of one length."""
        raise NotImplementedError

    def close(self) -> None:
        """Write whatever is left."""

    def counters(self) -> dict[str, int]:
        """What to add to the task's standard counters. It is called after `close`."""
        return {}
