"""Tells a file system which bytes come next, so that a distant one can fetch them early."""

from collections.abc import Iterable

from howdah_common.fs.filesystem import FileStatus, FileSystem, Span
from howdah_common.fs.urls import is_url
from howdah_engine.formats.base import Piece
from howdah_engine.formats.compression import compression_of
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.parquet.format import Parquet
from howdah_engine.formats.reading.format import InputFormat

# This covers a probe of a file's start, a usual footer, or a line that crosses a cut.
EDGE_BYTES = 64 << 10


def before_cutting(
    fs: FileSystem, format: InputFormat, files: Iterable[FileStatus], size_bytes: int
) -> None:
    large = (file for file in files if file.size_bytes > size_bytes and is_url(file.path))
    cut = [file for file in large if not compression_of(file.path)]
    if isinstance(format, LineFormat):
        fs.read_ahead([Span(file.path, file.version, 0, EDGE_BYTES) for file in cut])
    elif isinstance(format, Parquet):
        fs.read_ahead([_footer(file.path, file.version, file.size_bytes) for file in cut])


def before_mapping(
    fs: FileSystem, format: InputFormat, pieces: Iterable[Piece], memory_bytes: int
) -> None:
    """Parquet's reader announces the columns that it needs, once it has the footer."""
    spans = [
        _footer(piece.path, piece.version, piece.detail)
        if isinstance(format, Parquet) and piece.detail
        else Span(piece.path, piece.version, max(0, piece.start - 64), piece.end + EDGE_BYTES)
        for piece in pieces
        if is_url(piece.path)
    ]
    fs.read_ahead(spans, memory_bytes)


def _footer(path: str, version: str, size_bytes: int) -> Span:
    return Span(path, version, max(0, size_bytes - EDGE_BYTES), size_bytes)
