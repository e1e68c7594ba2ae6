"""Turns input bytes into text, counting the bytes that are not valid in their encoding."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, BinaryIO

from howdah_common.errors import UsageError
from howdah_engine.formats.errors import BadInput

if TYPE_CHECKING:
    from howdah_engine.formats.base import ReadStats

UTF8_MARK = codecs.BOM_UTF8
PAIRS_MAGIC = b"\x89howdah pairs\n"

_COMPRESSED = "{} data. It is decompressed, once, only if its name ends in {}"
_OTHER_FORMATS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): 'UTF-32. Give its format encoding="utf-32"',
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): 'UTF-16. Give its format encoding="utf-16"',
    (b"PAR1\x15",): "Parquet, not text. Read it with input_format=Parquet()",
    (PAIRS_MAGIC,): "a job's typed pairs, not text. Read it with input_format=Pairs()",
    (b"\x1f\x8b\x08",): _COMPRESSED.format("gzip", ".gz"),
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): _COMPRESSED.format("bz2", ".bz2"),
    (b"\xfd7zXZ\0",): _COMPRESSED.format("xz", ".xz"),
    (b"\x28\xb5\x2f\xfd",): _COMPRESSED.format("zstd", ".zst"),
    (b"\x04\x22\x4d\x18",): _COMPRESSED.format("lz4", ".lz4"),
    (b"\xd0\xcf\x11\xe0",): "a spreadsheet or another Office file, not text. Save it as CSV",
    (b"SQLite format 3\0",): "a database, not text. Read it with input_format=Sql(...)",
    (b"PK\x03\x04",): "a zip archive or a spreadsheet, not text. Unpack it, or save it as CSV",
}
_ANY_MARK = tuple(mark for marks in _OTHER_FORMATS for mark in marks)
_UNMARKED_UTF16 = {"utf-16-le": rb"(?:[^\0]\0){4,}", "utf-16-be": rb"(?:\0[^\0]){4,}"}


def refuse_other_formats(path: str, head: bytes, nul_is_text: bool) -> None:
    """Raise if a file that starts with `head` would be misread as lines of text."""
    if head.startswith(_ANY_MARK):
        advice = next(advice for marks, advice in _OTHER_FORMATS.items() if head.startswith(marks))
        raise BadInput(f"{path} is {advice}.")
    if head.startswith((b"ustar\0", b"ustar  \0"), 257):
        raise BadInput(f"{path} is a tar archive, not text. Unpack it first.")
    if b"\0" in head[:2] and not nul_is_text:
        for encoding, pattern in _UNMARKED_UTF16.items():
            if re.match(pattern, head):
                raise BadInput(f'{path} is UTF-16. Give its format encoding="{encoding}".')


@dataclass(frozen=True)
class Charset:
    encoding: str = "utf-8"
    errors: str = "surrogateescape"

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
            codecs.lookup_error(self.errors)
        except (LookupError, TypeError) as error:
            raise UsageError(
                f"encoding={self.encoding!r} with errors={self.errors!r} cannot be used: {error}."
            ) from None

    @cached_property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @cached_property
    def transcoded(self) -> bool:
        """Whether line ends cannot be told from the bytes, so that files are read as UTF-8."""
        return not self.is_utf8 and not _extends_ascii_bytewise(self.encoding)

    @cached_property
    def line_encoding(self) -> str:
        """The encoding of the bytes in which lines are found."""
        return "utf-8" if self.is_utf8 or self.transcoded else self.encoding

    def decode(self, data: bytes, path: str, offset: int, stats: ReadStats) -> str:
        """Decode whole lines. Only `errors="strict"` raises `UnicodeDecodeError`."""
        if self.transcoded:
            return data.decode(errors="surrogatepass")
        try:
            return data.decode(self.line_encoding)
        except UnicodeDecodeError as error:
            text = data.decode(self.line_encoding, self.errors)
            if self.errors == "surrogateescape":
                count = len(text) - len(data.decode(self.line_encoding, "ignore"))
                _note_strays(stats, count, path, offset + error.start)
            return text


class Transcoded:
    """A file in any encoding, read as UTF-8 with `surrogatepass`."""

    def __init__(self, file: BinaryIO, charset: Charset, path: str, stats: ReadStats) -> None:
        self._file, self._charset, self._path, self._stats = file, charset, path, stats
        self._decoder = codecs.getincrementaldecoder(charset.encoding)()
        self._offset = 0

    def read(self, size: int) -> bytes:
        while True:
            data = self._file.read(size)
            self._offset += len(data)
            try:
                text = self._decode(data)
            except UnicodeError as error:
                reason = getattr(error, "reason", error)
                raise BadInput(
                    f"{self._path} is not valid {self._charset.encoding} ({reason}). Check "
                    'encoding=, or pass errors="replace".'
                ) from None
            if text or not data:
                return text.encode(errors="surrogatepass")

    def _decode(self, data: bytes) -> str:
        state = self._decoder.getstate()

        def decoded(errors: str) -> str:
            self._decoder.setstate(state)
            self._decoder.errors = errors
            return self._decoder.decode(data, final=not data)

        try:
            return decoded("strict")
        except UnicodeDecodeError as error:
            valid, text = decoded("ignore"), decoded(self._charset.errors)
            if self._charset.errors == "surrogateescape":
                offset = self._offset - len(error.object) + error.start
                _note_strays(self._stats, len(text) - len(valid), self._path, offset)
            return text


@cache
def _extends_ascii_bytewise(encoding: str) -> bool:
    try:
        ascii_part = bytes(range(128)).decode(encoding)
        # A decoder that holds a byte back waits for the rest of a character.
        decoder = codecs.getincrementaldecoder(encoding)
        alone = all(decoder("replace").decode(bytes([byte])) for byte in range(256))
    except UnicodeError:
        return False
    return alone and ascii_part == "".join(map(chr, range(128)))


def _note_strays(stats: ReadStats, count: int, path: str, offset: int) -> None:
    from howdah_engine.protocol import StrayBytes

    if first := stats.stray_bytes:
        count, path, offset = count + first.count, first.first_path, first.first_offset
    stats.stray_bytes = StrayBytes(count=count, first_path=path, first_offset=offset)
