"""`Parquet`: typed columns, cut between row groups."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats.base import Batch, FolderFile, Piece, ReadStats
from howdah_engine.formats.errors import require
from howdah_engine.formats.reading.format import InputFormat, even_cuts, pieces_at, snap
from howdah_engine.formats.tables.format import InputType, Layout, TableFormat, column_names

if TYPE_CHECKING:
    import pyarrow as pa

_PYTHON_TYPES = (bool, int, float, Decimal, str, bytes, date, datetime, time, timedelta)


class Parquet(InputFormat, TableFormat):
    """Reads each row as a dict by column name, and writes each pair as a row.

    Args:
        columns: For input: the only columns to read.
        schema: For output: a `pyarrow.Schema`, or Python or Arrow types by column name. By
            default, the types follow from the job's input and from the values.
        compression: For output: "snappy" (the default), "gzip", "zstd" or "lz4".
        partition_by: For output: a column, or a list of them. Each row goes into the folder
            `column=value` of its own value.
    """

    extension = ".parquet"
    compresses_inside = True
    reads_folder_columns = True
    takes_rows = has_columns = narrows = True

    def __init__(
        self,
        columns: Sequence[str] | None = None,
        schema: pa.Schema | Mapping[str, Any] | None = None,
        *,
        compression: str | None = None,
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        require(
            compression in (None, "snappy", "gzip", "zstd", "lz4"),
            f"Parquet's compression= takes snappy, gzip, zstd or lz4, not {compression!r}.",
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

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        if cuts := even_cuts(fs, file, size_bytes):
            from howdah_engine.formats.parquet.reader import group_offsets, open_parquet

            with open_parquet(fs, file.path, file.version) as parquet:
                cuts = snap(cuts, group_offsets(parquet, file.size_bytes))
        return pieces_at(file, cuts, detail=file.size_bytes)

    def folder_types(
        self, fs: FileSystem, files: Sequence[FolderFile], warn: Callable[[str], None]
    ) -> Mapping[str, pa.DataType]:
        from howdah_engine.formats.parquet.folder_types import folder_types

        return folder_types(fs, files, warn)

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.parquet.reader import read_batches

        return read_batches(fs, piece, self.columns, batch_bytes, stats, self.needed_columns)

    def layout(self, scratch_folder: Path | None, input_type: InputType | None) -> Layout:
        from howdah_engine.formats.parquet.writer import ParquetLayout

        return ParquetLayout(self, self.schema, scratch_folder, input_type)


def _is_schema(schema: object) -> bool:
    arrow = sys.modules.get("pyarrow")  # Whoever holds one of its types has imported it.
    if not isinstance(schema, Mapping):
        return bool(arrow and isinstance(schema, arrow.Schema) and len(schema))
    return bool(schema) and all(
        isinstance(name, str)
        and ((arrow and isinstance(kind, arrow.DataType)) or kind in _PYTHON_TYPES)
        for name, kind in schema.items()
    )
