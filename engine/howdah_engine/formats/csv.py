"""`Csv`: a table as text, each file under its own header."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

from howdah_engine.formats.base import Batch, InputFormat, Piece, ReadStats
from howdah_engine.formats.decoding import Charset
from howdah_engine.formats.errors import require, require_count
from howdah_engine.formats.ranges import even_cuts, pieces_at
from howdah_engine.formats.tables import Layout, TableFormat, column_names
from howdah_engine.formats.text import LineFormat

if TYPE_CHECKING:
    from howdah_common.filesystem import FileStatus, FileSystem


class Csv(LineFormat, TableFormat):
    """Rows as dicts by column name: of `str`, unless `types` gives a column's type or a function.

    `columns` names the columns, in place of the header or of the first record written. Without
    either a header or `columns`, they are numbered from 0. With `guard_formulas`, a cell that a
    spreadsheet would run is written after an apostrophe, and read without it.
    """

    extension = ".csv"
    claims_advice = "Name the columns once, for all tasks: Csv(columns=[...])."

    def __init__(
        self,
        separator: str | None = None,
        header: bool = True,
        skip_lines: int = 0,
        types: Mapping[Any, Callable[[str], Any]] | None = None,
        decimal: str = ".",
        encoding: str = "utf-8",
        *,
        columns: Sequence[str] | None = None,
        guard_formulas: bool = True,
        compression: str | None = None,
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        super().__init__(compression, partition_by)
        require(
            separator in (None, *map(chr, range(1, 128))) and separator not in ('"', "\r", "\n"),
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

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        [whole] = pieces_at(file, [])
        if self.charset.transcoded or not (cuts := even_cuts(fs, file, size_bytes)):
            return [whole]
        from howdah_engine.formats.csv_reader import cut_between_records

        return pieces_at(file, *cut_between_records(self, self.lines(fs, whole, ReadStats()), cuts))

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.csv_reader import read_batches

        return read_batches(self, self.lines(fs, piece, stats), batch_bytes)

    def layout(self) -> Layout:
        from howdah_engine.formats.csv_writer import CsvLayout

        return CsvLayout(self)

    def reader(self) -> InputFormat:
        reader = copy(self)
        reader.separator, reader.skip_lines = self.written_separator, 0
        return reader
