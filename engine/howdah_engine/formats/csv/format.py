"""`Csv`: a table as text, each file under its own header."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats.base import Batch, Piece, ReadStats
from howdah_engine.formats.csv.options import CsvOptions
from howdah_engine.formats.reading.format import InputFormat, even_cuts, pieces_at
from howdah_engine.formats.tables.format import InputType, Layout
from howdah_engine.formats.writing.format import OutputFormat


class Csv(CsvOptions):
    """Reads each row as a dict by column name, and writes each pair as a row.

    Args:
        separator: One ASCII character. By default, input has the one of comma, semicolon, tab and
            bar that its header uses, and output has commas, or semicolons with `decimal=","`.
        header: Whether the first row names the columns. If neither it nor `columns` does, they
            are numbered from 0.
        skip_lines: How many lines stand above the header of each input file.
        types: A type, or a function of the cell's text, by column name: `{"n": int}`. An empty
            cell is `None` in these columns. Cells of other columns are `str`.
        decimal: The decimal mark, "." or ",", for input and output.
        encoding: Any text encoding that Python knows. Excel opens "utf-8-sig" best.
        quote: The character around a field that holds a separator or a line end, or `None` if
            quotes are plain text. "auto" is the double quote, but refuses a doubtful one.
        escape: The character before a quote within a quoted field, such as Spark's backslash. By
            default such a quote is doubled.
        nulls: Texts that are read as `None` in any column, such as `["NA"]`. `None` is written as
            the first.
        columns: The columns' names, in place of the header or of the written records' fields.
        guard_formulas: Whether a cell that a spreadsheet would run is written after an
            apostrophe, and read without it.
        compression: "gzip", "bz2", "xz", "zstd", "lz4", "deflate", "snappy" or "hadoop-lz4". For
            input, it is that of files whose names do not say.
        partition_by: For output: a column, or a list of them. Each row goes into the folder
            `column=value` of its own value.
    """

    has_columns = narrows = guesses_cuts = True

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        [whole] = pieces_at(file, [])
        cuts = even_cuts(fs, file, size_bytes, stated=self.compression)
        if self.charset.transcoded or not cuts:
            return [whole]
        from howdah_engine.formats.csv.reader import cut_file

        return pieces_at(file, *cut_file(self, self.lines(fs, whole, ReadStats()), cuts))

    def find_overlap(self, fs: FileSystem, piece: Piece) -> int:
        from howdah_engine.formats.csv.reader import find_overlap

        return find_overlap(self, self.lines(fs, piece, ReadStats()))

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.csv.reader import read_batches
        from howdah_engine.formats.tables.folder_rows import with_folder_columns

        taken = min(stats.overrun_bytes, piece.size_bytes)
        stats.overrun_bytes, stats.bytes_read = (
            stats.overrun_bytes - taken,
            stats.bytes_read + taken,
        )
        piece = replace(piece, start=piece.start + taken)
        return with_folder_columns(
            read_batches(self, self.lines(fs, piece, stats), batch_bytes), piece, self.types, stats
        )

    def layout(self, scratch_folder: Path | None, input_type: InputType | None) -> Layout:
        from howdah_engine.formats.csv.writer import CsvLayout

        return CsvLayout(self, can_rewrite=scratch_folder is not None)

    def reader(self) -> InputFormat:
        reader = copy(self)
        reader.separator, reader.skip_lines = self.written_separator, 0
        reader.quote = self.quote_character or None
        return reader


def for_copying(source: InputFormat, target: OutputFormat) -> tuple[InputFormat, OutputFormat]:
    """The formats for a job that only copies. From CSV to CSV, they keep each cell's apostrophes.

    A CSV writer guards a cell that a spreadsheet would run: `=1+1` becomes `'=1+1`, and a reader
    takes the apostrophe off again. But the one in `'=) thanks` may be the text's own, and a writer
    would not put it back, since that text is no formula. So in a copy neither side touches them.
    """
    from howdah_engine.formats.arrow.inference import SIMPLE_TYPES

    if (
        type(source) is Csv
        and type(target) is Csv
        and source.guard_formulas
        and target.guard_formulas
        # A function in `types` and a folder's name would see the apostrophes.
        and all(kind in list(SIMPLE_TYPES) for kind in source.types.values())
        and not target.partition_by
    ):
        source, target = copy(source), copy(target)
        source.keeps_apostrophes = target.keeps_apostrophes = True
    return source, target
