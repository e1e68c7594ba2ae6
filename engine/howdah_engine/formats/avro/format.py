"""`Avro`: typed rows, cut at the markers between blocks."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

from howdah_common.fs.filesystem import FileStatus, FileSystem, Span
from howdah_engine.formats.base import Batch, Piece, ReadStats
from howdah_engine.formats.errors import needing_extra
from howdah_engine.formats.reading.format import even_cuts, pieces_at
from howdah_engine.formats.tables.format import InputType, Layout
from howdah_engine.formats.tables.table_file import TableFile
from howdah_engine.formats.tables.typed_format import SCHEMA_BYTES, TypedFormat


class Avro(TypedFormat):
    """Reads each record as a dict by field name, and writes each pair as a record.

    Args:
        columns: For input: the only fields to give.
        schema: For output: a `pyarrow.Schema`, or Python or Arrow types by column name. By
            default, the types follow from the job's input and from the values.
        compression: For output: "snappy" (the default), "deflate", "bz2", "xz" or "zstd".
        partition_by: For output: a column, or a list of them. Each row goes into the folder
            `column=value` of its own value.
    """

    extension = ".avro"
    compressions = ("snappy", "deflate", "bz2", "xz", "zstd")
    may_be_empty = states_types = True

    def open(self, file: BinaryIO, path: str) -> AbstractContextManager[TableFile]:
        with needing_extra("Avro", "avro"):
            from howdah_engine.formats.avro.file import open_avro

        return open_avro(file, path)

    def schema_span(self, path: str, version: str, size_bytes: int) -> Span:
        return Span(path, version, 0, min(size_bytes, SCHEMA_BYTES))

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        cuts = even_cuts(fs, file, size_bytes)
        return pieces_at(file, cuts, file.size_bytes) if file.size_bytes else []

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        with needing_extra("Avro", "avro"):
            from howdah_engine.formats.avro.reader import read_batches

        return read_batches(fs, piece, self.columns, batch_bytes, stats)

    def layout(self, scratch_folder: Path | None, input_type: InputType | None) -> Layout:
        with needing_extra("Avro", "avro"):
            from howdah_engine.formats.avro.layout import AvroLayout

        return AvroLayout(self, scratch_folder, input_type)
