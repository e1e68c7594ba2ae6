"""The arguments of `Csv`, which its reader and its writer both follow."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from howdah_engine.formats.errors import require, require_count
from howdah_engine.formats.lines.decoding import Charset
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.tables.format import TableFormat, column_names

_ASCII = tuple(chr(code) for code in range(1, 128) if chr(code) not in "\r\n")
# The writers that name their files so, as howdah and Spark do, quote every cell that needs it.
_PART_NAME = re.compile(r"/part-(m-)?\d{5}[^/]*\.csv[^/]*\Z")
_TSV_NAME = re.compile(r"\.tsv(\.\w+)?\Z", re.IGNORECASE)


def is_part(path: str) -> bool:
    """Whether a job wrote the file, so that it has none of a spreadsheet's stray rows."""
    return bool(_PART_NAME.search(path))


class CsvOptions(LineFormat, TableFormat):
    extension = ".csv"
    quote: str | None = "auto"
    escape = ""
    nulls: tuple[str, ...] = ()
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
        escape: str | None = None,
        nulls: str | Sequence[str] | None = None,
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
            escape is None or (escape in _ASCII and escape not in (*",;\t| ", separator)),
            f"escape= takes one ASCII character that is no separator, not {escape!r}.",
        )
        # A quote that escapes itself is the usual doubled one.
        self.escape = "" if escape in (None, self.quote_character) else str(escape)
        markers = [nulls] if isinstance(nulls, str) else [] if nulls is None else nulls
        require(
            isinstance(markers, Collection) and all(isinstance(each, str) for each in markers),
            f'nulls= takes the texts that stand for no value, as in ["NA"], not {nulls!r}.',
        )
        self.nulls = tuple(markers)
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
        """The quote, or "" if the file has no quoting."""
        return '"' if self.quote == "auto" else self.quote or ""

    def doubts_quotes(self, path: str, separator: str, width: int) -> bool:
        """Whether the file is of a kind that is often written with no quoting at all."""
        is_such = separator in "\t|" or (width == 1 and bool(_TSV_NAME.search(path)))
        return self.quote == "auto" and is_such and not is_part(path)

    def may_repeat_header(self, path: str, width: int) -> bool:
        """Whether a line that equals the header is a header again, as where `cat` joined files.

        It is a row in a part, which one writer wrote, and in a file of one column, where a list of
        words under the header `word` may well hold that word.
        """
        return self.header and width > 1 and not is_part(path)
