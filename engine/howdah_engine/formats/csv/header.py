"""The top of a CSV file: its separator, its columns' names, and where its rows start."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.csv.formulas import unguarded
from howdah_engine.formats.csv.options import CsvOptions
from howdah_engine.formats.csv.quoting import LINE, Quoting, dialect_of, swallowed_rows_message
from howdah_engine.formats.errors import BadInput, shown
from howdah_engine.formats.lines.line_reader import Chunk, LineReader
from howdah_engine.formats.tables.folder_columns import folder_columns

SEPARATORS = ",;\t|"
_SAMPLE_LINES = 20
_SAMPLE_BYTES = 1 << 20
_LINE = re.compile(LINE.pattern.encode())
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n\x80-\U0010ffff])"?[\r\n]*')
TITLE_ADVICE = "If a title stands above the header, pass skip_lines= with the number of its lines."


class Header(NamedTuple):
    separator: str
    names: tuple[str | int, ...]
    width: int  # It includes the unnamed columns that a spreadsheet may add on the right.
    rows_offset: int
    spaced: bool  # The file is typed as `a, b`, so spaces after a separator are not data.
    line: str = ""  # The header as the file spells it, if rows that equal it are to be left out.


class _Line(NamedTuple):
    text: str
    start: int
    end: int


def read_header(format: CsvOptions, reader: LineReader, chunks: Iterator[Chunk]) -> Header | None:
    """The header at the start of `chunks`, or `None` if the file has no rows at all."""
    path, separator, quote = reader.piece.path, format.separator, format.quote_character
    lines: Iterator[_Line] = islice(_lines(reader, chunks), format.skip_lines, None)
    sample = _sample(lines, separator, quote, format.header)
    if sample and (declared := _EXCEL_SEPARATOR_LINE.fullmatch(sample[0].text)):
        separator = separator or declared[1]
        lines = chain(sample[1:], lines)
        sample = _sample(lines, separator, quote, format.header)
    if not sample:
        return None
    texts = [line.text for line in sample]
    separator = separator or _choose_separator(path, _masked("".join(texts), quote))
    first_line = _masked(texts[0], quote)
    spaced = format.header and 0 < first_line.count(separator) == first_line.count(separator + " ")
    rows = csv.reader(texts, dialect_of(separator, quote, spaced))
    try:
        first_row = next(rows)
    except csv.Error:
        raise BadInput(
            f"In the first row of {path}, a quoted field is not closed, or text follows its "
            f"closing quote. If quotes are plain text in this file, pass quote=None. {TITLE_ADVICE}"
        ) from None
    width = texts[0].count(separator) + 1
    if (
        format.header
        and rows.line_num > 1
        and format.doubts_quotes(path, separator, width)
        and Quoting(separator, quote, spaced, width, width).swallows_rows(
            "".join(texts[: rows.line_num]), is_sound=True
        )
    ):
        raise BadInput(f"The header of {path} is ambiguous. {swallowed_rows_message(quote)}")
    if format.guard_formulas:
        first_row = list(map(unguarded, first_row))
    names = _names(format, path, first_row)
    rows_offset = sample[rows.line_num - 1].end if format.header else sample[0].start
    width = len(names) if format.columns else len(first_row)
    line = "".join(texts[: rows.line_num]) if format.may_repeat_header(path, width) else ""
    return Header(separator, names, width, rows_offset, spaced, line.rstrip("\r\n"))


def _lines(reader: LineReader, chunks: Iterator[Chunk]) -> Iterator[_Line]:
    uncounted = ReadStats()
    for chunk in chunks:
        for line in _LINE.finditer(chunk.data):
            text = reader.charset.decode(line[0], "", 0, uncounted)
            yield _Line(text, chunk.offset + line.start(), chunk.offset + line.end())


def _sample(
    lines: Iterator[_Line], separator: str | None, quote: str, is_header: bool
) -> list[_Line]:
    """The first line that is not an empty row, and enough after it to judge by."""
    filler = f" \r\n{separator or SEPARATORS}" + quote * is_header
    sample: list[_Line] = []
    quotes = 0
    for line in dropwhile(lambda line: not line.text.strip(filler), lines):
        sample.append(line)
        quotes += line.text.count(quote) if quote else 0
        enough = len(sample) >= _SAMPLE_LINES and quotes % 2 == 0
        if len(sample) == 1 and not quotes:  # The usual header leaves nothing to judge.
            enough = bool(separator) or sum(map(line.text.__contains__, SEPARATORS)) == 1
        if enough or line.end - sample[0].start > _SAMPLE_BYTES:
            break
    return sample


def _masked(text: str, quote: str) -> str:
    """The text with a letter in place of each quoted field."""
    if not quote or quote not in text:
        return text
    q = re.escape(quote)
    return re.sub(rf"(?<![^{SEPARATORS} \r\n]){q}[^{q}]*(?:{q}{q}[^{q}]*)*(?:{q}|\Z)", "x", text)


def _choose_separator(path: str, sample: str) -> str:
    first, *others = filter(None, sample.replace("\r", "\n").split("\n"))
    used = [separator for separator in SEPARATORS if separator in first]
    if not used:
        # The first line may be a title. Its rows then have another width, which says so.
        return max(SEPARATORS, key=lambda separator: sum(separator in row for row in others))
    if len(used) == 1 or not others:
        return max(used, key=first.count)
    fits = {each: sum(row.count(each) == first.count(each) for row in others) for each in used}
    (best, most), (_, next_most) = Counter(fits).most_common(2)
    if most == next_most:
        raise BadInput(
            f"The header of {path} holds {' and '.join(map(repr, used))}. Say which parts its "
            f"columns with separator=. {TITLE_ADVICE}"
        )
    return best


def _names(format: CsvOptions, path: str, first_row: list[str]) -> tuple[str | int, ...]:
    names: Sequence[str | int]
    if format.columns:
        names = list(format.columns)
    elif format.header:
        names = list(dropwhile(lambda name: not name, map(str.strip, reversed(first_row))))[::-1]
    else:
        names = list(range(len(first_row)))
    if len(set(names)) < len(names):
        repeated = next(name for name, count in Counter(names).items() if count > 1)
        raise BadInput(
            f"The header of {path} has the column {repeated!r} more than once. Name the columns "
            f"with columns=[...], or pass header=False if it has none. {TITLE_ADVICE}"
        )
    in_folders = [
        column.name for column in folder_columns(path, "")[1] if format.reads_folder_columns
    ]
    if missing := [name for name in format.types if name not in (*names, *in_folders)]:
        raise BadInput(
            f"types= names the column {missing[0]!r}, but the columns of {path} are "
            f"{shown(names)}. {TITLE_ADVICE}"
        )
    return tuple(names)
