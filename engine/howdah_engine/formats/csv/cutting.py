"""Finds where a CSV record starts near an offset, from the bytes just before that offset.

A line starts either outside quotes or inside them, so both cases are followed from a little way
back. Most quotes soon make them agree, as the second one in `7,"Oslo"` does, and then the answer is
certain. Lines with no such quote prove nothing. If they look like rows they are taken for rows, and
otherwise the search starts from further back.

That guess is wrong within a long quoted field that itself holds a table. But the map before the cut
knows better. It reads its last record to the end, and reports by how much that overran its split.
The JobTracker then runs the next map again, without those bytes. The first map of a file starts at
the top, so each map in turn is right.
"""

from collections.abc import Iterator
from contextlib import closing

from howdah_common.fs.filesystem import Span
from howdah_common.fs.urls import is_url
from howdah_engine.formats.csv.header import Header
from howdah_engine.formats.csv.quoting import Quoting
from howdah_engine.formats.lines import line_reader
from howdah_engine.formats.lines.line_reader import Chunk, LineReader

LOOK_BACK_BYTES = 64 << 10
_WIDENING = 16
_SCAN_BYTES = 1 << 20
_ROW_TOLERANCE = 0.1  # Rows may have this share more or fewer separators than they should.


def cut_between_records(
    reader: LineReader, header: Header, quoting: Quoting, cuts: list[int]
) -> list[int]:
    """Move each cut forward to where a record most likely starts."""
    path, version = reader.piece.path, reader.piece.version
    if is_url(path):
        margin = 2 * LOOK_BACK_BYTES
        spans = [Span(path, version, max(0, cut - margin), cut + margin) for cut in cuts]
        would_overlap = cuts[0] < 2 * margin
        reader.fs.read_ahead([Span(path, version, 0, spans[-1].end)] if would_overlap else spans)
    starts = [header.rows_offset]
    for cut in cuts:
        if cut > starts[-1]:
            starts.append(record_start(reader, header, quoting, starts[-1], cut, may_guess=True))
    return starts[1:]


def record_start(
    reader: LineReader, header: Header, quoting: Quoting, known: int, offset: int, may_guess: bool
) -> int:
    """Where the first record from `offset` on starts, given that one starts at `known`."""
    reach = LOOK_BACK_BYTES
    while True:
        start = max(known, offset - reach)
        in_quotes = [False] if start == known else [False, True]
        end, lines, separators = 0, 0, 0
        # Quotes that were open at `start` and never closed would make a record too long to read.
        never_closes = start != known and reach > line_reader.MAX_RECORD_BYTES
        chunks = reader.lines_from(start, min(reach + LOOK_BACK_BYTES // 4, _SCAN_BYTES))
        with closing(chunks):
            for chunk in _cut_at(offset, reader, chunks):
                if chunk.offset < offset:
                    in_quotes = [quoting.ends_in_quotes(chunk.data, each) for each in in_quotes]
                    never_closes = never_closes and quoting.rest_of_record(chunk.data) is None
                    lines += chunk.line_count
                    separators += chunk.data.count(header.separator.encode()) if may_guess else 0
                elif all(in_quotes):
                    if (length := quoting.rest_of_record(chunk.data)) is not None:
                        return chunk.offset + length
                elif not any(in_quotes) or (never_closes and not in_quotes[0]):
                    return chunk.offset
                else:
                    due = lines * (header.width - 1)
                    are_rows = lines and abs(separators - due) <= due * _ROW_TOLERANCE
                    if may_guess and are_rows and not in_quotes[0]:
                        return chunk.offset
                    break
                end = chunk.offset + len(chunk.data)
            else:
                if end:
                    return end  # No record starts before the file's end.
        if start == known:  # The file has no more lines.
            return offset
        reach *= _WIDENING if reach < line_reader.MAX_RECORD_BYTES else 2


def _cut_at(offset: int, reader: LineReader, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The same lines, in chunks whose lines all start before `offset`, or all from it on."""
    for chunk in chunks:
        end = chunk.offset < offset and reader.ends.pattern.search(
            chunk.data, offset - chunk.offset - 1
        )
        parts = chunk.cut(end.end(), reader.ends) if end else [chunk]
        yield from (part for part in parts if part.data)
