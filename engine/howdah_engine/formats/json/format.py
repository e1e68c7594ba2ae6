"""`JsonLines`: one JSON value on each line."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats.base import Batch, FolderFile, Piece, ReadStats
from howdah_engine.formats.lines.decoding import Charset
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.reading.format import InputFormat
from howdah_engine.formats.tables.format import InputType, Layout, TableFormat, column_names


class JsonLines(LineFormat, TableFormat):
    """Reads each line that is not blank as a JSON value. Writes each pair as an object.

    Args:
        encoding: That of the input. Output is always UTF-8, as JSON requires.
        floats: Fields that a `@batch` mapper gets as doubles, such as "price" or "order.price",
            beside those that hold a fraction in the job's sample of its input.
        compression: "gzip", "bz2", "xz", "zstd", "lz4", "deflate", "snappy" or "hadoop-lz4". For
            input, it is that of files whose names do not say.
        partition_by: For output: a column, or a list of them. Each row goes into the folder
            `column=value` of its own value.
    """

    extension = ".jsonl"
    reads_folder_columns = has_columns = True
    floats: tuple[str, ...] = ()
    _float_fields: frozenset[str] | None = None  # The plan sets it, and pieces carry it to maps.

    def __init__(
        self,
        encoding: str = "utf-8",
        *,
        floats: str | Sequence[str] | None = None,
        compression: str | None = None,
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        super().__init__(compression, partition_by)
        self.charset = Charset(encoding)
        self.floats = column_names("floats", floats) or ()

    def settle_batch_types(self, fs: FileSystem, files: Sequence[FileStatus]) -> None:
        from howdah_engine.formats.json.sampling import float_fields

        self._float_fields = frozenset({*self.floats, *float_fields(self, fs, files)})

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        pieces = super().pieces(fs, file, size_bytes)
        return [replace(piece, detail=self._float_fields) for piece in pieces]

    def folder_types(
        self, fs: FileSystem, files: Sequence[FolderFile], warn: Callable[[str], None]
    ) -> Mapping[str, Any]:
        from howdah_engine.formats.json.sampling import folder_types

        return folder_types(self, fs, files)

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.json.reader import read_batches
        from howdah_engine.formats.tables.folder_rows import with_folder_columns

        floats = piece.detail if isinstance(piece.detail, frozenset) else None
        batches = read_batches(self.lines(fs, piece, stats), batch_bytes, floats)
        return with_folder_columns(batches, piece, {}, stats)

    def layout(self, scratch_folder: Path | None, input_type: InputType | None) -> Layout:
        from howdah_engine.formats.json.writer import JsonLayout

        return JsonLayout(self)

    def reader(self) -> InputFormat:
        return self if self.charset.is_utf8 else JsonLines()
