"""Tells the line ends that end a CSV record from those inside quotes, without parsing fields.

As in Python's `csv`, a quote opens only at the start of a field, and is plain text elsewhere:

    1,12" vinyl       The quote is in mid-field, so the line end ends the record.
    2,"say ""hi""     The quote opens a field, and a doubled one does not close it,
    3,now"            so this line belongs to record 2.

The last line alone looks like a record. So a reader must come from a known record start.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np

from howdah_common.sizes import format_size
from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.csv.escapes import Escapes, within_quotes
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.lines import line_reader
from howdah_engine.formats.lines.line_reader import Chunk, LineReader

_TAIL_BYTES = 4096
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def dialect_of(separator: str, quote: str, spaced: bool = False, escape: str = "") -> Any:
    """That of text which `Escapes.remove` has seen."""
    return csv.reader(
        [],
        delimiter=separator,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        escapechar=None if quote else escape or None,
        skipinitialspace=spaced,
        strict=True,
    ).dialect


def swallowed_rows_message(quote: str) -> str:
    return (
        "A quote opens a field that takes in the lines below it, though each is a whole row. If "
        "quotes are plain text in this file, pass quote=None. If the field does hold those lines, "
        f"pass quote={quote!r}."
    )


def quote_advice(text: str, quote: str, escape: str) -> str:
    """What to try where the quotes of `text` do not add up."""
    if not escape and f"\\{quote}" in text:
        return 'If a backslash escapes a quote in this file, as in Spark\'s, pass escape="\\\\".'
    return "If quotes are plain text in this file, pass quote=None."


def lines_in(text: str) -> Iterator[tuple[int, str]]:
    """Each line's offset, and the line with its end."""
    return ((line.start(), line[0]) for line in LINE.finditer(text))


class Quoting:
    """A row has from `least` to `most` fields. With an empty `quote`, every line is a record."""

    def __init__(
        self, separator: str, quote: str, spaced: bool, least: int, most: int, escape: str = ""
    ) -> None:
        self.dialect = dialect_of(separator, quote, spaced, escape)
        self._escape = escape
        edges = separator + " " * (spaced and bool(quote))
        self._escapes = Escapes(edges, quote, escape) if escape else None
        self._separator, self._quote = separator, quote.encode()
        self._separator_counts = range(least - 1, most)
        if not quote:
            return
        q, edge = re.escape(quote), re.escape(separator + " " * spaced) + r"\r\n"
        quoted = rf"(?<![^{edge}]){q}{within_quotes(quote, escape)}{q}"
        doubling = rf"(?<![^{edge}]){q}{within_quotes(quote, '')}{q}"
        plain = rf"(?<=[^{edge}]){q}|(?!)"
        quotes = f"{quoted}|{plain}"
        self._quoted = re.compile(quoted)
        self._regular = re.compile(rf"(?:[^{q}]++|{doubling}(?![^{edge}])|{plain})*+".encode())
        record = rf"(?:[^{q}\r\n]++|{quotes})*+(?:\r\n?|\n|\Z)"
        self._record_text, self._record = re.compile(record), re.compile(record.encode())
        self._up_to_open_quote = re.compile(rf"(?:[^{q}]++|{quotes})*+".encode())
        # Such a quote either closes a field or is plain text: no quote is open after it.
        self._never_opens = re.compile(rf"[^{q}{re.escape(escape)}{edge}]{q}(?!{q})".encode())
        self._may_touch_quote = np.zeros(256, bool)
        self._may_touch_quote[list(f"{separator}\r\n{quote}".encode())] = True

    def unescaped(self, text: str) -> str:
        """Whole records, in the form that `dialect` and `is_regular` take."""
        return self._escapes.remove(text) if self._escapes else text

    def swallows_rows(self, record: str, is_sound: bool) -> bool:
        """Whether a record's lines are whole rows: all of them or, if it is bad anyway, most."""
        if not self._quote or ("\n" not in (inner := record.rstrip("\r\n")) and "\r" not in inner):
            return False
        counts = Counter(self._is_whole_row(line) for _, line in lines_in(inner) if line.strip())
        return counts[True] > max(1, counts[False]) and not (is_sound and counts[False])

    def _is_whole_row(self, line: str) -> bool:
        return (
            line.count(self._separator) in self._separator_counts
            or self._quoted.sub("", line).count(self._separator) in self._separator_counts
        )

    def whole_records(
        self, reader: LineReader, chunks: Iterator[Chunk], further: Iterator[Chunk]
    ) -> Iterator[Chunk]:
        """The same lines, in chunks that end between records. `chunks` starts between two.

        If it ends within a record, the rest of that record is taken from `further`.
        """
        held: list[Chunk] = []

        def needed() -> Iterator[tuple[Chunk, bool]]:
            yield from zip(chunks, repeat(True))
            while held and (chunk := next(further, None)):
                yield chunk, False

        for chunk, is_own in needed():
            if held:
                rest = self.rest_of_record(chunk.data)
                head, chunk = chunk.cut(rest or len(chunk.data), reader.ends)
                held.append(head)
                if chunk.offset - held[0].offset - len(held[0].data) > line_reader.MAX_RECORD_BYTES:
                    limit = format_size(line_reader.MAX_RECORD_BYTES)
                    raise self._unclosed(reader, held[0], f"within {limit}, the limit for a record")
                if not rest:
                    continue
                yield Chunk.join(held)
                held = []
            if not is_own:
                break
            if self.ends_in_quotes(chunk.data, False):
                held = [chunk]
            elif chunk.data:
                yield chunk
        if held:
            last = Chunk.join(held)
            # A cut last line is one bad record, and so is a stray quote above whole rows. To skip
            # other lines as one would lose them.
            if reader.ends.count(last.data[self._open_quote(last.data) :]) > 1:
                text = reader.charset.decode(last.data, "", 0, ReadStats())
                [(_, record)] = deque(self.records(text), 1)
                if not self.swallows_rows(record, is_sound=False):
                    raise self._unclosed(reader, last, "before the end of the file")
            yield last

    def ends_in_quotes(self, lines: bytes, starts_in_quotes: bool) -> bool:
        return self._open_quote(self._quote + lines if starts_in_quotes else lines) is not None

    def rest_of_record(self, lines: bytes) -> int | None:
        """How many bytes of `lines`, which start inside quotes, end the record, if they do."""
        rest = self._record.match(self._quote + lines)
        return rest.end() - 1 if rest else None

    def records(self, text: str) -> Iterator[tuple[int, str]]:
        """Each record's offset, and its text. `text` must hold whole records."""
        if not self._quote:
            yield from lines_in(text)
            return
        start = 0
        while start < len(text):
            record = self._record_text.match(text, start)
            end = record.end() if record else len(text)
            yield start, text[start:end]
            start = end

    def is_regular(self, data: bytes) -> bool:
        """Whether each quoted field ends at its closing quote, so that all parsers agree."""
        if not self._quote or self._quote not in data:
            return True
        view = np.frombuffer(b"\n" + data + b"\n", np.uint8)
        quotes = np.flatnonzero(view == self._quote[0])
        neighbours = np.concatenate([view[quotes[::2] - 1], view[quotes[1::2] + 1]])
        if len(quotes) % 2 == 0 and self._may_touch_quote[neighbours].all():
            return True  # No quote is plain text, as is usual, and counting them is enough.
        return self._regular.fullmatch(data) is not None

    def _open_quote(self, lines: bytes) -> int | None:
        """The quote that is still open after `lines`, if none is open before them."""
        if not self._quote or (last := lines.rfind(self._quote)) < 0:
            return None
        closed = self._never_opens.search(lines, max(0, last - _TAIL_BYTES))
        scanned = self._up_to_open_quote.match(lines, closed.end() if closed else 0)
        return scanned.end() if scanned and scanned.end() < len(lines) else None

    def _unclosed(self, reader: LineReader, chunk: Chunk, where: str) -> BadInput:
        quote = self._open_quote(chunk.data) or 0
        line = reader.ends.count(chunk.data[: quote + 1]) - 1
        advice = quote_advice(
            chunk.data[quote:].decode("latin-1"), self._quote.decode(), self._escape
        )
        return BadInput(
            f"{reader.place(chunk, line)}: a quote opens a field, and nothing closes it {where}. "
            f"Mend the quote. {advice}"
        )
