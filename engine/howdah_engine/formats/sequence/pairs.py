"""A SequenceFile's records as pairs of Python values."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.base import Batch, Column, PartWriter, Piece, ReadStats, Sink, numbered
from howdah_engine.formats.errors import convert_or_blame
from howdah_engine.formats.reading.batches import KeyValueBatch
from howdah_engine.formats.sequence.file import Raw, SequenceReader, SequenceWriter, reading
from howdah_engine.formats.sequence.writables import Writable, class_for, encoder
from howdah_engine.formats.writing.format import OutputFormat


class WritableBatch(KeyValueBatch):
    classes: tuple[Writable, Writable]


def read_batches(
    fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
) -> Iterator[Batch]:
    reach, before = stats.meter(piece), 0
    with fs.open(piece.path, piece.version) as file, reading(piece.path):
        reader = SequenceReader(file)
        for keys, values in reader.batches(piece.start, piece.end, batch_bytes):
            reach(file.tell())
            decode = partial(_decode, reader, keys, values)
            batch = WritableBatch(decode, numbered(piece.name, before), stats)
            batch.classes = reader.key, reader.value
            yield batch
            before += len(keys)
    reach(piece.end)


def _decode(reader: SequenceReader, keys: Raw, values: Raw) -> tuple[Column, Column]:
    return reader.key.decode_all(keys), reader.value.decode_all(values)


class PairWriter(PartWriter):
    """A class that is not given follows from the part's first record."""

    def __init__(
        self, format: OutputFormat, sink: Sink, key: str | None, value: str | None
    ) -> None:
        self._format, self._sink, self._key, self._value = format, sink, key, value
        self._file: SequenceWriter | None = None

    def write(self, keys: Column, values: Column) -> None:
        raw = convert_or_blame(self._format, self._encode, keys, values)
        self._opened().write(*raw)

    def close(self) -> None:
        self._opened().flush()

    def _encode(self, keys: list[Any], values: list[Any]) -> tuple[Raw, Raw]:
        self._key = self._key or class_for(keys[0])
        self._value = self._value or class_for(values[0])
        return encoder(self._key, "key")(keys), encoder(self._value, "value")(values)

    def _opened(self) -> SequenceWriter:
        classes = self._key or "Text", self._value or "Text"
        self._file = self._file or SequenceWriter(self._sink, *classes, self._format.compression)
        return self._file
