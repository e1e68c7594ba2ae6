"""`Csv`: a table as text, each file under its own header."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

from howdah_engine.formats.base import Batch, InputFormat, Piece, ReadStats
from howdah_engine.formats.decoding import Charset
from howdah_engine.formats.errors import require, require_count
from howdah_engine.formats.ranges import even_cuts, pieces_at
from howdah_engine.formats.tables.format import Layout, TableFormat, column_names
from howdah_engine.formats.text.format import LineFormat

if TYPE_CHECKING:
    from pathlib import Path

    from howdah_common.fs.filesystem import FileStatus, FileSystem

_ASCII = tuple(chr(code) for code in range(1, 128) if chr(code) not in "\r\n")
# The writers that name their files so, as howdah and Spark do, quote every cell that needs it.
_PART_NAME = re.compile(r"/part-(m-)?\d{5}[^/]*\.csv[^/]*\Z")
_TSV_NAME = re.compile(r"\.tsv(\.\w+)?\Z", re.IGNORECASE)


class Csv(LineFormat, TableFormat):
    """Rows as dicts by column name: of `str`, unless `types` gives a column's type or a function.

    `columns` names the columns, in place of the header or of the fields of the records. Without
    either a header or `columns`, they are numbered from 0. With `guard_formulas`, a cell that a
    spreadsheet would run is written after an apostrophe, and read without it.

    `quote` is the character around a field that holds a separator or a line end, or `None` if the
    file has none. "auto" is the double quote, but refuses one that may as well be plain text.
    """

    extension = ".csv"
    quote: str | None = "auto"
    keeps_apostrophes = False  # In a copy, cells' guards are neither removed nor doubled.

    def __init__(
        self,
        separator: str | None = None,
        header: bool = True,
        skip_lines: int = 0,
        types: Mapping[Any, Callable[[str], Any]] | None = None,
        decimal: str = ".",
        encoding: str = "utf-8",
        *,
        quote: str | None = "auto",
        columns: Sequence[str] | None = None,
        guard_formulas: bool = True,
        compression: str | None = None,
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        super().__init__(compression, partition_by)
        require(
            quote in (None, "auto", *_ASCII) and quote not in (*",;\t| ",),
            f"quote= takes one ASCII character that is no separator, or None, not {quote!r}.",
        )
        self.quote = quote
        require(
            separator is None or (separator in _ASCII and separator != self.quote_character),
            f'separator= takes one ASCII character, such as ";", not {separator!r}.',
        )
        require(
            type(header) is bool,
            f"header= takes True or False, not {header!r}. To name columns, use columns=.",
        )
        require(
            types is None or (isinstance(types, Mapping) and all(map(callable, types.values()))),
            f'types= takes a type for each column that has one, as in {{"n": int}}, not {types!r}.',
        )
        require(decimal in (".", ","), f'decimal= takes "." or ",", not {decimal!r}.')
        self.separator, self.header, self.decimal = separator, header, decimal
        self.skip_lines = require_count("skip_lines", skip_lines, least=0)
        self.types = dict(types or {})
        self.charset = Charset(encoding)
        self.columns = column_names("columns", columns)
        self.guard_formulas = guard_formulas
        self.writes_empty_parts = self.columns is not None

    @property
    def written_separator(self) -> str:
        return self.separator or (";" if self.decimal == "," else ",")

    @property
    def reads_folder_columns(self) -> bool:  # type: ignore[override]
        """Without names, nothing tells whether a row has such a column already."""
        return self.header or self.columns is not None

    @property
    def quote_character(self) -> str:
        """It is empty if the file has no quoting."""
        return '"' if self.quote == "auto" else self.quote or ""

    def doubts_quotes(self, path: str, separator: str, width: int) -> bool:
        """Whether the file is of a kind that is often written with no quoting at all."""
        is_such = separator in "\t|" or (width == 1 and bool(_TSV_NAME.search(path)))
        return self.quote == "auto" and is_such and not _PART_NAME.search(path)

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
