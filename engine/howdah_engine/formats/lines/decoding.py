"""Turns input bytes into text, counting the bytes that are not valid in their encoding."""

import codecs
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO

from howdah_common.errors import UsageError
from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.errors import BadInput

UTF8_MARK = codecs.BOM_UTF8


@dataclass(frozen=True)
class Charset:
    """It caches nothing, since a format's state is part of its job's fingerprint."""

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

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @property
    def transcoded(self) -> bool:
        """Whether line ends cannot be told from the bytes, so that files are read as UTF-8."""
        return not self.is_utf8 and not _extends_ascii_bytewise(self.encoding)

    @property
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
    from howdah_engine.protocol.messages import StrayBytes

    if first := stats.stray_bytes:
        count, path, offset = count + first.count, first.first_path, first.first_offset
    stats.stray_bytes = StrayBytes(count=count, first_path=path, first_offset=offset)
