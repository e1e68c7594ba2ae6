"""Tells a file system which bytes come next, so that a distant one can fetch them early."""

from collections.abc import Iterable

from howdah_common.fs.filesystem import FileStatus, FileSystem, Span
from howdah_common.fs.urls import is_url
from howdah_engine.formats.base import Piece
from howdah_engine.formats.compression import compression_of
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.reading.format import InputFormat
from howdah_engine.formats.tables.typed_format import TypedInput

# This covers a probe of a file's start, or a line that crosses a cut.
EDGE_BYTES = 64 << 10
LOOK_BACK_BYTES = 64  # A piece looks for a line end just before its start.


def before_cutting(
    fs: FileSystem, format: InputFormat, files: Iterable[FileStatus], size_bytes: int
) -> None:
    large = (file for file in files if file.size_bytes > size_bytes and is_url(file.path))
    cut = [file for file in large if not compression_of(file.path)]
    if isinstance(format, LineFormat):
        fs.read_ahead([Span(file.path, file.version, 0, EDGE_BYTES) for file in cut])
    elif isinstance(format, TypedInput):
        fs.read_ahead([format.schema_span(f.path, f.version, f.size_bytes) for f in cut])


def before_reading(
    fs: FileSystem, format: InputFormat, pieces: Iterable[Piece], memory_bytes: int = 0
) -> None:
    spans = [_span_of(format, piece, piece.end) for piece in pieces if is_url(piece.path)]
    fs.read_ahead(spans, memory_bytes)


def before_opening(fs: FileSystem, pieces: Iterable[tuple[TypedInput, Piece]]) -> None:
    """Only their files' schemas will be read."""
    fs.read_ahead([f.schema_span(p.path, p.version, p.detail) for f, p in pieces if is_url(p.path)])


def before_sampling(fs: FileSystem, format: InputFormat, pieces: Iterable[Piece]) -> None:
    """Only the start of each piece will be read."""
    fs.read_ahead([_span_of(format, piece, piece.start) for piece in pieces if is_url(piece.path)])


def _span_of(format: InputFormat, piece: Piece, end: int) -> Span:
    """Parquet's reader announces the columns that it needs, once it has the footer."""
    if isinstance(format, TypedInput) and type(format).batches is TypedInput.batches:
        return format.schema_span(piece.path, piece.version, piece.detail)
    return Span(piece.path, piece.version, max(0, piece.start - LOOK_BACK_BYTES), end + EDGE_BYTES)
