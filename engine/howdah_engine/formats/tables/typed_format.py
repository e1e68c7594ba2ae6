"""What the formats share whose files state their columns' types, as Parquet's do."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from howdah_common.fs.filesystem import FileStatus, FileSystem, Span
from howdah_engine.formats.base import Batch, FolderColumn, FolderFile, Piece, ReadStats
from howdah_engine.formats.errors import require
from howdah_engine.formats.reading.format import InputFormat, even_cuts, pieces_at, snap
from howdah_engine.formats.tables.format import TableFormat, column_names
from howdah_engine.formats.tables.table_file import TableFile

if TYPE_CHECKING:
    import pyarrow as pa

SCHEMA_BYTES = 64 << 10  # Arrow reads this much, in the hope that it holds the whole footer.
_PYTHON_TYPES = (bool, int, float, Decimal, str, bytes, date, datetime, time, timedelta)


class TypedInput(InputFormat):
    """A piece's `detail` is the size of its file."""

    reads_folder_columns = has_columns = narrows = True
    states_types = True  # Its records have the columns of `schema_of`.
    may_be_empty = False  # A file of no bytes has no rows, and is not damaged.
    columns: tuple[str, ...] | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "batches" in vars(cls):
            cls.states_types = vars(cls).get("states_types", False)

    def open(self, file: BinaryIO, path: str) -> AbstractContextManager[TableFile]:
        """Errors that a damaged file causes within the block become `BadInput`."""
        raise NotImplementedError

    def schema_span(self, path: str, version: str, size_bytes: int) -> Span:
        """Where `open` looks."""
        return Span(path, version, max(0, size_bytes - SCHEMA_BYTES), size_bytes)

    @contextmanager
    def open_path(self, fs: FileSystem, path: str, version: str) -> Iterator[TableFile]:
        with fs.open(path, version) as stored, self.open(stored, path) as file:
            yield file

    def open_piece(self, fs: FileSystem, piece: Piece) -> AbstractContextManager[TableFile]:
        return self.open_path(fs, piece.path, piece.version)

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        if self.may_be_empty and not file.size_bytes:
            return []
        if cuts := even_cuts(fs, file, size_bytes):
            with self.open_path(fs, file.path, file.version) as table:
                cuts = snap(cuts, table.offsets(file.size_bytes))
        return pieces_at(file, cuts, detail=file.size_bytes)

    def folder_types(
        self, fs: FileSystem, files: Sequence[FolderFile], warn: Callable[[str], None]
    ) -> Mapping[str, pa.DataType]:
        from howdah_engine.formats.tables.folder_types import folder_types

        files = [(file, found) for file, found in files if file.size_bytes]
        return folder_types(fs, files, warn, partial(self.open_path, fs), self.schema_span)

    def schema_of(self, fs: FileSystem, piece: Piece) -> pa.Schema:
        """All columns of a piece's rows, going by its file and its folders."""
        from howdah_engine.formats.tables.typed_reader import Selection

        with self.open_piece(fs, piece) as file:
            return Selection(file.schema, piece, None).schema

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.tables.typed_reader import read_batches

        open_file = partial(self.open_piece, fs, piece)
        return read_batches(open_file, piece, self.columns, batch_bytes, stats, self.needed_columns)


class TypedFormat(TypedInput, TableFormat):
    compresses_inside = takes_rows = True
    compressions: tuple[str, ...]
    takes_json = False  # In a conversion from JSON, a field of mixed types becomes JSON text.

    def __init__(
        self,
        columns: Sequence[str] | None = None,
        schema: pa.Schema | Mapping[str, Any] | None = None,
        *,
        compression: str | None = None,
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        *others, last = self.compressions
        require(
            compression in (None, *self.compressions),
            f"{type(self).__name__}'s compression= takes {', '.join(others)} or {last}, not "
            f"{compression!r}.",
        )
        super().__init__(None, partition_by)
        self.compression = compression
        self.columns = column_names("columns", columns)
        require(
            schema is None or _is_schema(schema),
            'schema= takes a pyarrow.Schema, or types by column name, as in {"name": str, "tags": '
            f"pyarrow.list_(pyarrow.string())}}, not {schema!r}.",
        )
        self.schema = schema
        self.writes_empty_parts = schema is not None

    def passes_over(self, fs: FileSystem, file: FileStatus) -> str:
        is_leftover = not file.size_bytes or file.path.endswith("._COPYING_")
        return "empty or still being copied" * is_leftover

    def default_columns(
        self, fs: FileSystem, files: Sequence[FileStatus], given: Container[str]
    ) -> list[FolderColumn]:
        """Tables gain columns as they grow, so the search starts with the last file."""
        from howdah_engine.formats.tables.typed_reader import stated_fields

        wanted = [name for name in self.columns or () if name not in given]
        fields: dict[str, pa.Field] = {}
        files = [file for file in files if file.size_bytes]
        for file in reversed(files) if wanted and len(files) > 1 else ():
            with self.open_path(fs, file.path, file.version) as table:
                fields |= {n: f for n, f in stated_fields(table.schema).items() if n not in fields}
            if all(name in fields for name in wanted):
                break
        return [FolderColumn(n, None, fields[n].type, True) for n in wanted if n in fields]


def _is_schema(schema: object) -> bool:
    arrow = sys.modules.get("pyarrow")  # Whoever holds one of its types has imported it.
    if not isinstance(schema, Mapping):
        return bool(arrow and isinstance(schema, arrow.Schema) and len(schema))
    return bool(schema) and all(
        isinstance(name, str)
        and ((arrow and isinstance(kind, arrow.DataType)) or kind in _PYTHON_TYPES)
        for name, kind in schema.items()
    )
