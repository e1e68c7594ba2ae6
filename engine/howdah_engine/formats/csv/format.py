"""`Csv`: a table as text, each file under its own header."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

from howdah_engine.formats.base import Batch, Piece, ReadStats
from howdah_engine.formats.csv.options import CsvOptions
from howdah_engine.formats.reading.cutting import even_cuts, pieces_at
from howdah_engine.formats.reading.format import InputFormat
from howdah_engine.formats.tables.format import Layout

if TYPE_CHECKING:
    from pathlib import Path

    from howdah_common.fs.filesystem import FileStatus, FileSystem


class Csv(CsvOptions):
    """Rows as dicts by column name: of `str`, unless `types` gives a column's type or a function.

    `columns` names the columns, in place of the header or of the fields of the records. Without
    either a header or `columns`, they are numbered from 0. With `guard_formulas`, a cell that a
    spreadsheet would run is written after an apostrophe, and read without it.

    `quote` is the character around a field that holds a separator or a line end, or `None` if the
    file has none. "auto" is the double quote, but refuses one that may as well be plain text.
    """

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        [whole] = pieces_at(file, [])
        if self.charset.transcoded or not (cuts := even_cuts(fs, file, size_bytes)):
            return [whole]
        from howdah_engine.formats.csv.reader import cut_between_records

        return pieces_at(file, *cut_between_records(self, self.lines(fs, whole, ReadStats()), cuts))

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.csv.reader import read_batches
        from howdah_engine.formats.tables.folder_rows import with_folder_columns

        return with_folder_columns(
            read_batches(self, self.lines(fs, piece, stats), batch_bytes), piece, self.types, stats
        )

    def layout(
        self, scratch_folder: Path | None = None, input_type: Callable[[], Any] | None = None
    ) -> Layout:
        from howdah_engine.formats.csv.writer import CsvLayout

        return CsvLayout(self, can_rewrite=scratch_folder is not None)

    def reader(self) -> InputFormat:
        reader = copy(self)
        reader.separator, reader.skip_lines = self.written_separator, 0
        reader.quote = self.quote_character or None
        return reader
