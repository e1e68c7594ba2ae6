"""SequenceFiles, Avro, ORC and Delta, whose records a command gets and gives as lines."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats import Avro, Delta, Orc, SequenceFile
from howdah_engine.formats.as_text import json_lines
from howdah_engine.formats.base import (
    Batch,
    Column,
    FolderFile,
    PartWriter,
    Piece,
    ReadStats,
    Sink,
    as_list,
)
from howdah_engine.formats.errors import needing_extra
from howdah_engine.formats.reading.format import InputFormat, LoggedFile
from howdah_engine.formats.sequence.pairs import WritableBatch
from howdah_engine.formats.writing.format import OutputFormat
from howdah_engine.kernels.arrays import joined
from howdah_engine.streaming.classes import Source, Target
from howdah_engine.streaming.config import LineLayout, StreamingConfig
from howdah_engine.streaming.lines import PairColumns, join_pairs

_INPUTS: dict[Source, Callable[[], InputFormat]] = {
    Source.SEQUENCE: SequenceFile,
    Source.SEQUENCE_AS_TEXT: SequenceFile,
    Source.AVRO: Avro,
    Source.ORC: Orc,
    Source.DELTA: Delta,
}


class ContainerInput(InputFormat):
    shares_splits = False  # A command is told its one file.

    def __init__(self, config: StreamingConfig) -> None:
        self._config, self._format = config, _INPUTS[config.source]()
        self.reads_folder_columns = self._format.reads_folder_columns
        self.reads_log = self._format.reads_log

    def logged_files(
        self, fs: FileSystem, folder: str, files: Sequence[FileStatus]
    ) -> list[LoggedFile]:
        return self._format.logged_files(fs, folder, files)

    def passes_over(self, fs: FileSystem, file: FileStatus) -> str:
        return self._format.passes_over(fs, file)

    def folder_types(
        self, fs: FileSystem, files: Sequence[FolderFile], warn: Callable[[str], None]
    ) -> Mapping[str, Any]:
        return self._format.folder_types(fs, files, warn)

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        return self._format.pieces(fs, file, size_bytes)

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        for batch in self._format.batches(fs, piece, batch_bytes, stats):
            yield _TextBatch(self._config, batch)


class _TextBatch(Batch):
    """A row's JSON is the key, and the value is empty, as with `AvroAsTextInputFormat`."""

    def __init__(self, config: StreamingConfig, batch: Batch) -> None:
        self._config, self._batch, self.place = config, batch, batch.place

    def __len__(self) -> int:
        return len(self._batch)

    def for_command(self) -> bytes | memoryview:
        keys, values = self.pairs()
        if self._config.ignores_key and isinstance(self._batch, WritableBatch):
            return join_pairs(pa.nulls(len(self)), values, LineLayout(b""))
        return join_pairs(keys, values, self._config.map_input)

    def pairs(self) -> PairColumns:
        if not isinstance(batch := self._batch, WritableBatch):
            return _binary(json_lines(batch.records())), _binary([b""] * len(self))
        keys, values = map(self._texts, (own.text for own in batch.classes), batch.pairs())
        return keys, values

    def _texts(self, text: Callable[[Any], str], column: Column) -> pa.Array:
        items = as_list(column)
        if self._config.source is Source.SEQUENCE and type(items[0]) is bytes:
            return _binary(items)
        return _binary([text(item).encode(errors="surrogateescape") for item in items])


def _binary(items: list[bytes]) -> pa.Array:
    return pa.array(items, pa.binary())


class ContainerOutput(OutputFormat):
    compresses_inside = True

    def __init__(self, config: StreamingConfig) -> None:
        super().__init__(config.compression)
        self._target = config.target
        self.extension = {Target.AVRO: ".avro", Target.ORC: ".orc"}.get(config.target, "")
        self.writes_empty_parts = not config.spec.lazy_output

    def writer(self, sink: Sink) -> PartWriter:
        if self._target is Target.AVRO:
            return _AvroWriter(sink, self.compression)
        if self._target is Target.ORC:
            compression = self.compression and self.compression.removeprefix("hadoop-")
            table = Orc(schema={"key": str, "value": str}, compression=compression)
            return _PairWriter(table.writer(sink), is_text=True)
        pairs = SequenceFile("Text", "Text", compression=self.compression)
        return _PairWriter(pairs.writer(sink), is_text=False)


class _PairWriter(PartWriter):
    """An absent key or value is empty."""

    def __init__(self, writer: PartWriter, is_text: bool) -> None:
        self._writer, self._is_text = writer, is_text

    def write(self, keys: Column, values: Column) -> None:
        columns = ([item or b"" for item in as_list(column)] for column in (keys, values))
        if self._is_text:
            columns = ([item.decode(errors="surrogateescape") for item in c] for c in columns)
        self._writer.write(*columns)

    def close(self) -> None:
        self._writer.close()


class _AvroWriter(PartWriter):
    """Each record is the bytes of a line, as with Avro's own `AvroTextOutputFormat`."""

    def __init__(self, sink: Sink, compression: str | None) -> None:
        with needing_extra("Avro", "avro"):
            from howdah_engine.formats.avro.layout import RecordWriter

        self._records = RecordWriter(sink, "bytes", compression, {})

    def write(self, keys: pa.Array, values: pa.Array) -> None:
        if present := [column for column in (keys, values) if column.type != pa.null()]:
            present[1:1] = [b"\t"] * (len(present) - 1)
            self._records.write(joined(*present, b"").to_pylist())

    def close(self) -> None:
        self._records.close()
