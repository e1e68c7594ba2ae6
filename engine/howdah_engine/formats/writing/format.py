"""`OutputFormat`, which users subclass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from howdah_common.errors import UsageError
from howdah_engine.formats.base import Column, PartWriter, Sink, as_list
from howdah_engine.formats.compression import EXTENSIONS
from howdah_engine.formats.errors import require, shown, unwritable
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.reading.format import InputFormat


class OutputFormat:
    """Writes pairs. Define `encode`, or `writer` for a file with a header or a footer.

    Set `extension`, such as ".fa", to end the parts' names with it.

    Args:
        compression: "gzip", "bz2", "xz", "zstd", "lz4", "deflate", "snappy" or "hadoop-lz4", for
            each part as a whole.
    """

    extension = ""
    compression: str | None = None
    writes_empty_parts = True
    compresses_inside = False  # The writer applies `compression`, so parts stay splittable.

    def __init__(self, compression: str | None = None) -> None:
        require(
            compression in (None, *EXTENSIONS),
            f"compression= takes one of {', '.join(EXTENSIONS)}, or None, not {compression!r}.",
        )
        self.compression = compression

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A built-in format's column path must not bypass its subclass's `encode`.
        if "encode" in vars(cls) and "writer" not in vars(cls):
            cls.writer = OutputFormat.writer  # type: ignore[method-assign]

    def encode(self, key: Any, value: Any) -> bytes:
        """One record, as it is written to a part file."""
        raise UsageError(f"Give {type(self).__name__} a method encode(self, key, value).")

    def writer(self, sink: Sink) -> PartWriter:
        """The writer of one part, which calls `sink` with the part's bytes."""
        return PlainWriter(sink, partial(_encode_each, self))

    def reader(self) -> InputFormat:
        """The format that reads this one's parts back: itself if it can, and otherwise lines."""
        return self if isinstance(self, InputFormat) else LineFormat()

    @property
    def outer_compression(self) -> str | None:
        """The compression that is applied to a part as a whole."""
        return None if self.compresses_inside else self.compression

    @property
    def suffix(self) -> str:
        """What follows the number in a part's name."""
        return self.extension + EXTENSIONS.get(self.outer_compression or "", "")


@dataclass(eq=False)
class PlainWriter(PartWriter):
    """Writes a part that has no header or footer, and holds nothing back."""

    sink: Sink
    encode: Callable[[Column, Column], bytes | memoryview]

    def write(self, keys: Column, values: Column) -> None:
        self.sink(self.encode(keys, values))


def _encode_each(format: OutputFormat, keys: Column, values: Column) -> bytes:
    encoded = []
    for key, value in zip(as_list(keys), as_list(values), strict=True):
        data: object = format.encode(key, value)
        if not isinstance(data, bytes | bytearray | memoryview):
            reason = f"its encode() returned {shown(data)}. Return bytes."
            raise unwritable(format, key, value, reason)
        encoded.append(data)
    return b"".join(encoded)
