"""Compressed files. Every member is read, and a cut or damaged one is an error, never an end."""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from howdah_common.errors import HowdahError
from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.base import Piece, ReadStats, Sink
from howdah_engine.formats.errors import BadInput

EXTENSIONS = {
    "gzip": ".gz",
    "bz2": ".bz2",
    "xz": ".xz",
    "zstd": ".zst",
    "lz4": ".lz4",
    "deflate": ".deflate",  # A zlib stream, which is Hadoop's default.
}
_BY_EXTENSION = {extension[1:]: name for name, extension in EXTENSIONS.items()}
_BY_EXTENSION |= {"gzip": "gzip", "bgz": "gzip", "bzip2": "bz2", "zstd": "zstd", "zlib": "deflate"}
_READ_BYTES = 64 << 10
_CHUNK_BYTES = 1 << 20


def compression_of(path: str) -> str | None:
    return _BY_EXTENSION.get(path.rpartition(".")[2].lower())


@contextmanager
def open_input(
    fs: FileSystem, piece: Piece, stats: ReadStats, decoder: Callable[[BinaryIO], Any] | None = None
) -> Iterator[tuple[BinaryIO, Callable[[], None]]]:
    """A piece's file, decompressed, and a function that notes in `stats` how far it is read.

    `decoder` may make the stream that decompresses the stored file.
    """
    reach = stats.meter(piece)
    with fs.open(piece.path, piece.version) as stored:
        file = stored
        if piece.end and (compression := compression_of(piece.path)):
            raw = Decompressed(stored, piece.path, compression, decoder and decoder(stored))
            file = cast(BinaryIO, io.BufferedReader(raw, _READ_BYTES))
        yield file, lambda: reach(piece.end if stored.closed else stored.tell())
    reach(piece.end)


class Decompressed(io.RawIOBase):
    def __init__(self, stored: BinaryIO, path: str, compression: str, stream: Any = None) -> None:
        self._path, self._compression, self._offset = path, compression, 0
        if stream:
            self._stream = stream
        elif compression == "gzip":
            import gzip

            self._stream = gzip.GzipFile(fileobj=stored)
        elif compression == "bz2":
            import bz2

            self._stream = _Members(stored, bz2.BZ2Decompressor, OSError)
        elif compression == "xz":
            import lzma

            self._stream = _Members(stored, lzma.LZMADecompressor, lzma.LZMAError)
        else:
            import pyarrow as pa

            codec = "gzip" if compression == "deflate" else compression  # It reads zlib's too.
            self._stream = pa.CompressedInputStream(pa.PythonFile(stored, "r"), codec)

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        try:
            data = self._stream.read(len(view))
        except HowdahError:
            raise
        except (EOFError, OSError, zlib.error) as error:
            if isinstance(error, EOFError) or "Truncated" in str(error):
                problem = f"is truncated: its {self._compression} data stops before its end"
            else:
                problem = f"is damaged, or is not {self._compression} data ({error})"
            raise BadInput(
                f"{self._path} {problem}. Copy it again, or leave it out of the input."
            ) from None
        view[: len(data)] = data
        self._offset += len(data)
        return len(data)


class _Members:
    """`bz2.open` and `lzma.open` take a damaged later member for the end, and drop the rest."""

    def __init__(
        self, stored: BinaryIO, decompressor: Callable[[], Any], error: type[Exception]
    ) -> None:
        self._stored, self._decompressor, self._error = stored, decompressor, error
        self._stream = decompressor()

    def read(self, size: int) -> bytes:
        data = b""
        while not data:
            compressed = b""
            if self._stream.eof:
                compressed = self._stream.unused_data
                while not (compressed := compressed.lstrip(b"\0")):
                    if not (compressed := self._stored.read(_READ_BYTES)):
                        return b""
                self._stream = self._decompressor()
            elif self._stream.needs_input and not (compressed := self._stored.read(_READ_BYTES)):
                raise EOFError
            try:
                data = self._stream.decompress(compressed, size)
            except self._error as error:
                raise OSError(error) from None
        return data


class Compressor:
    """Compresses into a sink. The same bytes in give the same bytes out, however they are cut."""

    def __init__(self, sink: Sink, compression: str) -> None:
        self._pending = bytearray()
        if compression in ("zstd", "lz4"):
            import pyarrow as pa

            stream = pa.CompressedOutputStream(pa.PythonFile(SinkFile(sink), "w"), compression)
            self._compress, self._finish = stream.write, stream.close
        else:
            codec = _standard_compressor(compression)
            self._compress = lambda data: sink(codec.compress(data))
            self._finish = lambda: sink(codec.flush())

    def write(self, data: Any) -> None:
        self._pending += memoryview(data)
        while len(self._pending) >= _CHUNK_BYTES:
            self._compress(self._pending[:_CHUNK_BYTES])
            del self._pending[:_CHUNK_BYTES]

    def close(self) -> None:
        self._compress(self._pending)
        self._finish()


def _standard_compressor(compression: str) -> Any:
    if compression == "bz2":
        import bz2

        return bz2.BZ2Compressor()
    if compression == "xz":
        import lzma

        return lzma.LZMACompressor()
    return zlib.compressobj(wbits=31 if compression == "gzip" else 15)  # It stores no time or name.


class SinkFile(io.RawIOBase):
    """A sink as the file that Arrow's writers want."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data)
        self._sink(view)
        return view.nbytes
