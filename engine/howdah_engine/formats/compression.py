"""Compressed files. Every member is read, and a cut or damaged one is an error, never an end."""

import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, cast

from howdah_common.errors import HowdahError
from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.base import Piece, ReadStats, Sink
from howdah_engine.formats.blocks import (
    HADOOP_FRAMED,
    MAX_BLOCK_BYTES,
    HadoopCompressor,
    HadoopReader,
    hadoop_chunks,
)
from howdah_engine.formats.errors import BadInput, BlockTooLarge, damaged

EXTENSIONS = {
    "gzip": ".gz",
    "bz2": ".bz2",
    "xz": ".xz",
    "zstd": ".zst",
    "lz4": ".lz4",
    "deflate": ".deflate",  # A zlib stream, which is Hadoop's default.
    "snappy": ".snappy",  # In Hadoop's framing.
    "hadoop-lz4": ".lz4",
}
_BY_EXTENSION = {extension[1:]: name for name, extension in reversed(EXTENSIONS.items())}
_BY_EXTENSION |= {"gzip": "gzip", "bgz": "gzip", "bzip2": "bz2", "zstd": "zstd", "zlib": "deflate"}
_LZ4_FRAME = re.compile(rb"\x04\x22\x4d\x18|[\x50-\x5f]\x2a\x4d\x18")
_OTHER_FRAMING = re.compile(rb"\xff\x06\0\0sNaP|\x82SNAPPY\0|\x02\x21\x4c\x18|LZ4Block")
_ZSTD_WINDOW_BITS = 31  # The most that zstd writes. Only as much is touched as the data fills.
_READ_BYTES = 64 << 10
_CHUNK_BYTES = 1 << 20


def compression_of(path: str, stated: str | None = None) -> str | None:
    """A file's name says how it is compressed, or else its format has `stated` that."""
    return _BY_EXTENSION.get(path.rpartition(".")[2].lower(), stated)


@contextmanager
def open_input(
    fs: FileSystem,
    piece: Piece,
    stats: ReadStats,
    stated: str | None = None,
    decoder: Callable[[BinaryIO], Any] | None = None,
) -> Iterator[tuple[BinaryIO, Callable[[], None]]]:
    """A piece's file, decompressed, and a function that notes in `stats` how far it is read.

    `decoder` may make the stream that decompresses the stored file.
    """
    reach = stats.meter(piece)
    with fs.open(piece.path, piece.version) as stored:
        file = stored
        if piece.end and (compression := compression_of(piece.path, stated)):
            raw = Decompressed(stored, piece.path, compression, decoder and decoder(stored))
            file = cast(BinaryIO, io.BufferedReader(raw, _READ_BYTES))
        yield file, lambda: reach(piece.end if stored.closed else stored.tell())
    reach(piece.end)


class Decompressed(io.RawIOBase):
    def __init__(self, stored: BinaryIO, path: str, compression: str, stream: Any = None) -> None:
        if compression in ("lz4", *HADOOP_FRAMED):
            compression = _framing(stored, path, compression)
        self._path, self._compression, self._offset = path, compression, 0
        if stream:
            self._stream = stream
        elif compression in HADOOP_FRAMED:
            self._stream = HadoopReader(stored, compression)
        elif compression == "gzip":
            import gzip

            self._stream = gzip.GzipFile(fileobj=stored)
        elif compression in ("bz2", "xz", "zstd"):
            self._stream = _Members(stored, *_decompressor(compression))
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
        except BlockTooLarge as error:
            raise damaged(self._path, f"{self._compression} data", error) from None
        except (EOFError, OSError, zlib.error) as error:
            if isinstance(error, EOFError) and self._compression in HADOOP_FRAMED:
                problem = f"is truncated or damaged, or is not {self._compression} data"
            elif isinstance(error, EOFError) or "Truncated" in str(error):
                problem = f"is truncated: its {self._compression} data stops before its end"
            else:
                problem = f"is damaged, or is not {self._compression} data ({error})"
            raise BadInput(
                f"{self._path} {problem}. Copy it again, or leave it out of the input."
            ) from None
        view[: len(data)] = data
        self._offset += len(data)
        return len(data)


def _framing(stored: BinaryIO, path: str, compression: str) -> str:
    """Hadoop and the `lz4` tool give one extension to two formats."""
    start = stored.read(8)
    stored.seek(0)
    if _OTHER_FRAMING.match(start):
        raise BadInput(
            f"{path} is Snappy or LZ4 data in a framing that howdah does not read. Decompress it, "
            "or compress it with gzip or zstd."
        )
    if compression == "snappy":
        return compression
    return "lz4" if _LZ4_FRAME.match(start) else "hadoop-lz4"


def _decompressor(
    compression: str, is_bare: bool = False
) -> tuple[Callable[[], Any], type[Exception]]:
    """What makes the decompressor of one member, and the error that it raises."""
    if compression == "bz2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    if compression == "xz":
        import lzma

        return lzma.LZMADecompressor, lzma.LZMAError
    if compression == "zstd":  # Arrow's refuses a window of over 128 MiB.
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_BITS}
        return partial(zstd.ZstdDecompressor, options=options), zstd.ZstdError
    return partial(zlib.decompressobj, -15 if is_bare else 47), zlib.error  # 47 is zlib or gzip.


def decompress_block(data: bytes, compression: str, is_bare: bool = False) -> bytes:
    """A block of a container file. It raises `EOFError` or `OSError`.

    `is_bare` deflate has no header. Some writers leave bytes of zlib's trailer after it.
    """
    parts: list[Any] = []
    room = MAX_BLOCK_BYTES
    if compression in HADOOP_FRAMED:
        found: Iterator[Any] = hadoop_chunks(io.BytesIO(data), compression)
    else:
        found = _members(data, compression, is_bare)
    for part in found:
        parts.append(part)
        if (room := room - len(part)) < 0:
            raise BlockTooLarge
    return b"".join(parts)


def _members(data: bytes, compression: str, is_bare: bool) -> Iterator[bytes]:
    make, failure = _decompressor(compression, is_bare)
    while data:
        stream = make()
        try:
            yield stream.decompress(data, MAX_BLOCK_BYTES + 1)
        except failure as error:
            raise OSError(error) from None
        if not stream.eof:
            raise EOFError(f"a block's {compression} data stops before its end")
        data = b"" if is_bare and compression == "deflate" else stream.unused_data


def compress_block(data: bytes, compression: str) -> bytes:
    compressor = Compressor((stored := bytearray()).extend, compression)
    compressor.write(data)
    compressor.close()
    return bytes(stored)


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
    if compression in HADOOP_FRAMED:
        return HadoopCompressor(compression)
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
