"""`partition_by`: a folder `column=value` for each value, with one part in it from each attempt.

Rows wait in one scratch file until the attempt ends. Each folder's part is then written in turn,
so one file is open at a time, and its bytes do not depend on how the rows arrived.
"""

import io
import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import chain, groupby, repeat
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.arrow.casting import rows_at
from howdah_engine.formats.base import Column
from howdah_engine.formats.errors import UnwritableRecord, convert_or_blame
from howdah_engine.formats.tables.folder_columns import folder_name, part_path
from howdah_engine.formats.tables.format import Layout, Row, rows_of
from howdah_engine.formats.writing.parts import Part
from howdah_engine.protocol.errors import on_local_disk

MAX_PARTITIONS = 50_000
MAX_NAME_BYTES = 255
BUFFER_BYTES = 16 << 20
_REPLAY_BYTES = 256 << 10
_PARTITION_TYPES = (str, int, float, Decimal, date, np.number, np.bool_, NoneType)


class PartitionedParts:
    """All of an attempt's parts of one output, used like a single `Part`."""

    def __init__(
        self,
        fs: FileSystem,
        folder: str,
        part_name: str,
        layout: Layout,
        scratch_folder: Path,
        tick: Callable[[], None],
    ) -> None:
        self.files: dict[str, int] = {}
        self.counters: Counter[str] = Counter()
        self._fs, self._folder, self._part_name = fs, folder, part_name
        self._tick = tick
        self._layout, self._format = layout, layout.format
        self._spool = _Spool(scratch_folder)
        self._part: Part | None = None

    def write(self, keys: Column, values: Column) -> None:
        if isinstance(values, pa.StructArray):
            groups = self._group_typed(values)
        else:
            groups = convert_or_blame(self._format, self._group, keys, values)
        self._layout.observe(keys, values)
        for folder, rows in groups.items():
            self._spool.add(folder, rows)
        if len(self._spool.extents) > MAX_PARTITIONS:
            raise UnwritableRecord(
                f"partition_by={', '.join(self._format.partition_by)} makes over "
                f"{MAX_PARTITIONS:,} folders in one task, which is the limit. Partition by "
                "something coarser, such as a day in place of a time."
            )

    def close(self) -> None:
        for folder in self._spool.extents:
            stem = f"{self._folder}/{part_path(folder.split('/'), self._part_name)}"
            self._part = Part(self._fs.create, stem, self._format, self._layout.writer)
            for rows in self._spool.rows(folder):
                self._part.write([None] * len(rows), rows)
                self._tick()
            self._part.close()
            self.files |= self._part.files
            self.counters.update(self._part.counters)
        self._spool.close()

    def abort(self) -> None:
        self._spool.close()
        if self._part:
            self._part.abort()

    def _group(self, keys: list[Any], values: list[Any]) -> dict[str, Column]:
        rows = rows_of(keys, values)
        return self._by_folder(rows, rows)

    def _group_typed(self, rows: pa.StructArray) -> dict[str, Column]:
        names = [name for name in self._format.partition_by if name in rows.type.names]
        try:
            naming = pa.RecordBatch.from_struct_array(rows).select(names).to_pylist()
        except (ValueError, OverflowError) as error:
            raise UnwritableRecord(f"A value of {names} cannot name a folder: {error}") from None

        def numbers(_: list[Any], values: list[Row]) -> dict[str, list[int]]:
            return self._by_folder(values, range(len(values)))

        groups = convert_or_blame(self._format, numbers, [None] * len(rows), naming)
        return {folder: rows_at(rows, np.array(own)) for folder, own in groups.items()}

    def _by_folder(self, rows: list[Row], items: Iterable[Any]) -> dict[str, list[Any]]:
        """The item of each row, under that row's folder."""
        levels = [_folders_of(rows, name) for name in self._format.partition_by]
        folders = map("/".join, zip(*levels, strict=True)) if len(levels) > 1 else levels[0]
        groups = defaultdict(list)
        for folder, item in zip(folders, items, strict=True):
            groups[folder].append(item)
        return groups


def _folders_of(rows: list[Row], column: str) -> Iterator[str]:
    values: list[Any] = list(map(dict.get, rows, repeat(column)))
    kinds = set(map(type, values))
    if NoneType in kinds and not all(column in row for row in rows):
        raise ValueError(f"it has no column {column!r}, which partition_by= names")
    if not all(issubclass(kind, _PARTITION_TYPES) for kind in kinds):
        raise TypeError(f"its {column!r} is no text, number or date, so it cannot name a folder")
    if kinds != {str}:  # 1, 1.0 and True are equal, and name three folders.
        values = [None if value is None else str(value) for value in values]
    return map({value: _folder_name(column, value) for value in set(values)}.__getitem__, values)


@lru_cache(maxsize=MAX_PARTITIONS)
def _folder_name(column: str, value: str | None) -> str:
    name = folder_name(column, value)
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"its {column!r} makes a folder name of over {MAX_NAME_BYTES} bytes")
    return name


class _Spool:
    """Each folder's rows in order, pickled: the latest in memory, and the rest in a file."""

    def __init__(self, folder: Path) -> None:
        self.extents: dict[str, list[tuple[int, int]]] = {}
        self._where = folder
        self._buffers: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._buffered_bytes = 0
        with on_local_disk(self._where):
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def add(self, folder: str, rows: Column) -> None:
        data = pickle.dumps(rows, pickle.HIGHEST_PROTOCOL)
        self.extents.setdefault(folder, [])
        self._buffers[folder] += data
        self._buffered_bytes += len(data)
        if self._buffered_bytes > BUFFER_BYTES:
            with on_local_disk(self._where):
                for name, buffer in self._buffers.items():
                    self.extents[name].append((self._file.tell(), self._file.write(buffer)))
                self._file.flush()
            self._buffers.clear()
            self._buffered_bytes = 0

    def rows(self, folder: str) -> Iterator[Column]:
        for offset, size_bytes in self.extents[folder]:
            self._file.seek(offset)
            yield from _unpickled(self._file.read(size_bytes))
        yield from _unpickled(self._buffers.pop(folder, b""))

    def close(self) -> None:
        self._file.raw.close()  # What is still buffered is not wanted, and may not fit the disk.


def _unpickled(data: bytes | bytearray) -> Iterator[Column]:
    """Short lists of rows are joined, as are short arrays of one type."""
    stream = io.BytesIO(data)
    while (start := stream.tell()) < len(data):
        batches: list[Any] = []
        while stream.tell() < min(len(data), start + _REPLAY_BYTES):
            batches.append(pickle.load(stream))
        for kind, alike in groupby(batches, lambda batch: getattr(batch, "type", None)):
            if kind is None:
                yield list(chain.from_iterable(alike))
            elif "dictionary<" in str(kind):  # Joined, their dictionaries might not fit the index.
                yield from alike
            else:
                yield pa.concat_arrays(list(alike))
