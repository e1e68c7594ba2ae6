"""`JsonLines`: one JSON value on each line."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from howdah_engine.formats.base import Batch, Piece, ReadStats
from howdah_engine.formats.lines.decoding import Charset
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.reading.format import InputFormat
from howdah_engine.formats.tables.format import Layout, TableFormat

if TYPE_CHECKING:
    from pathlib import Path

    from howdah_common.fs.filesystem import FileSystem
    from howdah_engine.formats.base import FolderFile


class JsonLines(LineFormat, TableFormat):
    """In: each line's parsed value; blank lines are passed over. Out: an object for each pair.

    `encoding` is that of the input. Output is always UTF-8, as JSON requires.
    """

    extension = ".jsonl"
    reads_folder_columns = True

    def __init__(
        self,
        encoding: str = "utf-8",
        *,
        compression: str | None = None,
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        super().__init__(compression, partition_by)
        self.charset = Charset(encoding)

    def folder_types(
        self, fs: FileSystem, files: Sequence[FolderFile], warn: Callable[[str], None]
    ) -> Mapping[str, Any]:
        from howdah_engine.formats.tables.folder_rows import json_types

        return json_types(self, fs, files)

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.json.records import read_batches
        from howdah_engine.formats.tables.folder_rows import with_folder_columns

        batches = read_batches(self.lines(fs, piece, stats), batch_bytes)
        return with_folder_columns(batches, piece, {}, stats)

    def layout(
        self, scratch_folder: Path | None = None, input_type: Callable[[], Any] | None = None
    ) -> Layout:
        from howdah_engine.formats.json.records import JsonLayout

        return JsonLayout(self)

    def reader(self) -> InputFormat:
        return self if self.charset.is_utf8 else JsonLines()
