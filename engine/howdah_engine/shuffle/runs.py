"""A run is one partition's pairs in sorted order, stored as a series of batches in a `Segment`.

A stored batch is a header, an Arrow schema and an Arrow record batch with one row per key. After
the last comes the cost of the largest two in a row, from which a merge knows what memory it needs.
The version is that of the file around the run.
"""

import io
import os
import struct
from collections.abc import Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from crc32c import crc32c

from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import COST_PER_BYTE, COST_PER_PAIR, PairBatch
from howdah_engine.kernels.arrays import to_arrow
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.map_output import DamagedMapOutput, MapOutputWriter, Segment
from howdah_engine.runtime.counters import AttemptCounters

_HEADER = struct.Struct("<QQ")  # The sizes of the record batch and of the schema.
_TRAILER = struct.Struct("<Q")
_WRITE_BUFFER_BYTES = 256 << 10
_SMALL_RUN_BYTES = 16 << 10  # Such a run is read in one go, since each read opens its file.


class RunWriter:
    """Writes a file of runs, at most one for each partition, in rising order."""

    def __init__(self, path: Path, partitions: int, counters: AttemptCounters) -> None:
        self._path, self._counters = path, counters
        with on_local_disk(path):
            self._file = io.BufferedWriter(io.FileIO(path, "w"), _WRITE_BUFFER_BYTES)
        self._writer = MapOutputWriter(self._file, partitions)
        self.segments: dict[int, Segment] = {}
        self._pairs = self.size_bytes = self.checksum = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Finish the file and count it, unless the writing has failed."""
        with self._file.raw:  # Unlike the buffered file's `close`, this one's writes nothing.
            if not error_type:
                with on_local_disk(self._path):
                    self.checksum, self.size_bytes = self._writer.finish(), self._writer.size_bytes
                    self._file.close()
                self._counters.add(Counter.SPILLED_RECORDS, self._pairs)
                self._counters.add(Counter.FILE_BYTES_WRITTEN, self.size_bytes)

    def write(self, partition: int, batches: Iterable[PairBatch]) -> None:
        window_cost = previous = 0
        for batch in batches:
            schema, body = _encode(batch)
            with on_local_disk(self._path):
                self._writer.write(partition, _HEADER.pack(body.size, len(schema)) + schema)
                self._writer.write(partition, memoryview(body))
            cost = _cost(body.size + len(schema), batch)
            window_cost, previous = max(window_cost, previous + cost), cost
            self._pairs += len(batch)
        if window_cost:
            with on_local_disk(self._path):
                self._writer.write(partition, _TRAILER.pack(window_cost))
            self.segments[partition] = self._writer.segment(self._path, partition)


class RunReader:
    """Reads a run once. It keeps no file open, so any number can be merged at a time."""

    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.bytes_read = 0
        self._checksum = 0
        self._header = b""

    @cached_property
    def window_cost(self) -> int:
        """The cost of the largest two batches in a row, which a merge must be able to hold."""
        trailer = self._read_at(self.segment.size_bytes - _TRAILER.size, _TRAILER.size)
        return int(*_TRAILER.unpack(trailer))

    @property
    def has_more(self) -> bool:
        return self.bytes_read < self.segment.size_bytes

    def read(self) -> tuple[PairBatch, int]:
        """The next batch, and its cost."""
        header = self._header or self._read_next(_HEADER.size).to_pybytes()
        body_bytes, schema_bytes = _HEADER.unpack(header)
        size = schema_bytes + body_bytes
        left = self.segment.size_bytes - self.bytes_read
        if size + _TRAILER.size > left:
            raise self._damaged()
        data = self._read_next(min(left, size + _HEADER.size))
        self._header = data[size:].to_pybytes()
        if not self.has_more and self._checksum != self.segment.checksum:
            raise self._damaged()
        try:
            batch = _decode(data[:schema_bytes].to_pybytes(), data[schema_bytes:size])
        except (ValueError, OSError):
            raise self._damaged() from None
        return batch, _cost(size, batch)

    def _read_next(self, size: int) -> pa.Buffer:
        data = self._read_at(self.bytes_read, size)
        self.bytes_read += size
        self._checksum = crc32c(data, self._checksum)
        return data

    def _read_at(self, offset: int, size: int) -> pa.Buffer:
        if 0 <= offset <= offset + size <= self.segment.size_bytes <= _SMALL_RUN_BYTES:
            return self._whole.slice(offset, size)
        return self._read_file(offset, size)

    @cached_property
    def _whole(self) -> pa.Buffer:
        return self._read_file(0, self.segment.size_bytes)

    def _read_file(self, offset: int, size: int) -> pa.Buffer:
        data = pa.allocate_buffer(size)
        with on_local_disk(self.segment.path), io.FileIO(self.segment.path) as file:
            if os.preadv(file.fileno(), [data], self.segment.offset + offset) != size:
                raise self._damaged()
        return data

    def _damaged(self) -> DamagedMapOutput:
        return DamagedMapOutput(f"{self.segment.path} is not as it was written.")


def _cost(size_bytes: int, batch: PairBatch) -> int:
    return COST_PER_BYTE * size_bytes + COST_PER_PAIR * len(batch)


def _encode(batch: PairBatch) -> tuple[bytes, pa.Buffer]:
    """The serialized schema and record batch."""
    arrays = dict(zip(("keys", "sort"), batch.keys.arrays(), strict=False))
    starts = None if batch.starts is None else to_arrow(batch.starts.astype(np.int32))
    for name, array in zip(("values", "order", "order sort"), batch.value_arrays(), strict=False):
        arrays[name] = array if starts is None else pa.ListArray.from_arrays(starts, array)
    schema, schema_bytes = _schema_of(tuple((name, array.type) for name, array in arrays.items()))
    return schema_bytes, pa.RecordBatch.from_arrays(
        list(arrays.values()), schema=schema
    ).serialize()


def _decode(schema_bytes: bytes, body: pa.Buffer) -> PairBatch:
    schema, key_arrays = _schema_in(schema_bytes)
    arrays = pa.ipc.read_record_batch(body, schema).columns
    keys, rest, starts = Keys(*arrays[:key_arrays]), arrays[key_arrays:], None
    if isinstance(rest[0], pa.ListArray):
        starts = rest[0].offsets.to_numpy().astype(np.int64)
        rest = [array.values for array in rest]
    return PairBatch(keys, rest[0], Keys(*rest[1:]) if rest[1:] else None, starts)


@lru_cache(64)
def _schema_of(fields: tuple[tuple[str, pa.DataType], ...]) -> tuple[pa.Schema, bytes]:
    schema = pa.schema(fields)
    return schema, schema.serialize().to_pybytes()


@lru_cache(64)
def _schema_in(data: bytes) -> tuple[pa.Schema, int]:
    """The schema, and how many of its arrays belong to the keys."""
    schema = pa.ipc.read_schema(pa.py_buffer(data))
    return schema, schema.names.index("values")
