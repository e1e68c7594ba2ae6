"""`LineFormat`: cuts a file anywhere, and reads each piece as chunks of whole lines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from howdah_engine.formats.base import Batch, Piece, ReadStats
from howdah_engine.formats.lines.decoding import Charset
from howdah_engine.formats.reading.format import InputFormat, even_cuts, pieces_at

if TYPE_CHECKING:
    from howdah_common.fs.filesystem import FileStatus, FileSystem
    from howdah_engine.formats.lines.line_reader import Chunk, LineReader


class LineFormat(InputFormat):
    """Each line is a record, unless a subclass says what else a chunk of lines holds."""

    charset = Charset()
    line_end: str | None = None

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        from howdah_engine.formats.lines.line_reader import can_cut

        cuts = even_cuts(fs, file, size_bytes, is_lines=True, stated=self.compression)
        pieces = pieces_at(file, cuts if cuts and can_cut(self.charset, self.line_end) else [])
        if len(pieces) > 1:  # Only the first piece would notice, while the others read nonsense.
            self.lines(fs, pieces[0], ReadStats()).check_start()
        return pieces

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        reader = self.lines(fs, piece, stats)
        for chunk in reader.chunks(batch_bytes):
            if batch := self.batch(reader, chunk):
                yield batch

    def lines(self, fs: FileSystem, piece: Piece, stats: ReadStats) -> LineReader:
        from howdah_engine.formats.lines.line_reader import LineReader

        return LineReader(fs, piece, self.charset, self.line_end, stats, self.compression)

    def batch(self, reader: LineReader, chunk: Chunk) -> Batch:
        from howdah_engine.formats.lines.batch import TextBatch

        return TextBatch(reader, chunk)
