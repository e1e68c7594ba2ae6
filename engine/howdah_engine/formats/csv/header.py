"""The top of a CSV file: its separator, its columns' names, and where its rows start."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import chain, dropwhile, islice
from operator import not_
from typing import NamedTuple

from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.csv.escapes import Escapes
from howdah_engine.formats.csv.formulas import unguarded
from howdah_engine.formats.csv.options import CsvOptions, is_part
from howdah_engine.formats.csv.quoting import (
    LINE,
    Quoting,
    lines_in,
    quote_advice,
    swallowed_rows_message,
)
from howdah_engine.formats.errors import BadInput, shown
from howdah_engine.formats.lines.line_reader import Chunk, LineReader
from howdah_engine.formats.tables.folder_columns import folder_columns

SEPARATORS = ",;\t|"
_SAMPLE_LINES = 20
_SAMPLE_BYTES = 1 << 20
# A bar often parts a list within a cell, so it takes more lines to suggest a table.
_LINES_OF_A_TABLE = {";": 2, "\t": 2, "|": 5}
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
    # Above a part's first row there is no empty row to pass over, but that row may be all nulls.
    filler = "\r\n" if is_part(path) else f" \r\n{separator or SEPARATORS}" + quote * format.header
    sample = _sample(lines, separator, quote, filler)
    if sample and (declared := _EXCEL_SEPARATOR_LINE.fullmatch(sample[0].text)):
        separator = separator or declared[1]
        lines = chain(sample[1:], lines)
        sample = _sample(lines, separator, quote, filler + separator)
    if not sample:
        return None
    texts = [line.text for line in sample]
    text = "".join(texts)
    if format.escape and quote:
        text = Escapes(f"{separator or SEPARATORS} ", quote, format.escape).remove(text)
    masked = _masked(text, quote)
    separator = separator or _choose_separator(format, path, masked)
    _, first_line = next(lines_in(masked))
    spaced = format.header and 0 < first_line.count(separator) == first_line.count(separator + " ")
    width = texts[0].count(separator) + 1
    quoting = Quoting(separator, quote, spaced, width, width, format.escape)
    plain = lines_in(quoting.unescaped("".join(texts)))
    rows = csv.reader((line for _, line in plain), quoting.dialect)
    try:
        first_row = next(rows)
    except csv.Error:
        raise BadInput(
            f"In the first row of {path}, a quoted field is not closed, or text follows its "
            f"closing quote. {quote_advice(texts[0], quote, format.escape)} {TITLE_ADVICE}"
        ) from None
    if (
        format.header
        and rows.line_num > 1
        and format.doubts_quotes(path, separator, width)
        and quoting.swallows_rows("".join(texts[: rows.line_num]), is_sound=True)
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


def _sample(lines: Iterator[_Line], separator: str | None, quote: str, filler: str) -> list[_Line]:
    """The first line that is not an empty row, and enough after it to judge by."""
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


def _choose_separator(format: CsvOptions, path: str, sample: str) -> str:
    """One that the first line shows. The others only tell which, if it shows several."""
    first, *others = filter(None, sample.replace("\r", "\n").split("\n"))
    used = [separator for separator in SEPARATORS if separator in first]
    if not used:
        if format.header and not is_part(path):
            _refuse_title(path, others)
        return format.written_separator
    if format.columns:
        used = [each for each in used if first.count(each) == len(format.columns) - 1] or used
    if len(used) == 1 or (format.header and not others):
        return max(used, key=first.count)
    fits = {each: sum(row.count(each) == first.count(each) for row in others) for each in used}
    (best, most), (_, next_most) = Counter(fits).most_common(2)
    if most == next_most:
        raise BadInput(
            f"The first line of {path} holds {' and '.join(map(repr, used))}. Say which parts its "
            f"columns with separator=. {TITLE_ADVICE * format.header}".rstrip()
        )
    return best


def _refuse_title(path: str, lines: list[str]) -> None:
    """A line with no separator is the header of one column, unless a table seems to follow it."""
    for separator, least in _LINES_OF_A_TABLE.items():
        counts = list(dropwhile(not_, (line.count(separator) for line in lines)))
        alike = max(Counter(filter(None, counts)).values(), default=0)
        if alike >= least and 2 * alike > len(counts):
            raise BadInput(
                f"The first line of {path} shows no separator, but {separator!r} parts those below "
                f'it evenly. {TITLE_ADVICE} If the file has one column, pass separator=",".'
            )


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
        numbers = shown([number for number, name in enumerate(names, 1) if name == repeated])
        fault = f"the column {repeated!r} more than once" if repeated else "columns with no name"
        raise BadInput(
            f"The header of {path} has {fault}, at the places {numbers}. Name all the columns with "
            "columns=[...], or pass header=False if the file has no header."
            + f" {TITLE_ADVICE}"
            * (2 * names.count("") > len(names))
        )
    in_folders = [
        column.name for column in folder_columns(path, "")[1] if format.reads_folder_columns
    ]
    if missing := [name for name in format.types if name not in (*names, *in_folders)]:
        raise BadInput(
            f"types= names the column {missing[0]!r}, but the columns of {path} are "
            f"{shown(names)}. {_advice_on_name(format, missing[0], names)}"
        )
    return tuple(names)


def _advice_on_name(format: CsvOptions, wanted: object, names: Sequence[str | int]) -> str:
    spellings = {str(name).casefold(): name for name in names}
    if close := get_close_matches(str(wanted).casefold(), spellings, 1):
        return f"Names must match exactly, also in case. Did you mean {spellings[close[0]]!r}?"
    return TITLE_ADVICE if format.header and not format.columns else "Name them with columns=[...]."
