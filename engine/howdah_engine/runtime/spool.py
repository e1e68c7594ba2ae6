"""A queue that moves to the local disk once it is large."""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from howdah_engine.columnar.snapshots import pickle_value
from howdah_engine.protocol.errors import on_local_disk


class Spool:
    def __init__(self, folder: Path, memory_bytes: int) -> None:
        self._folder = folder
        self._memory_bytes = memory_bytes
        self._items: list[Any] = []
        self._size_bytes = 0
        self._file: IO[bytes] | None = None

    def __bool__(self) -> bool:
        return bool(self._items or self._file)

    def add(self, item: Any, size_bytes: int) -> None:
        self._items.append(item)
        self._size_bytes += size_bytes
        if self._size_bytes > self._memory_bytes:
            data = pickle_value(self._items)
            with on_local_disk(self._folder):
                self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                self._file.write(data)
            self._items, self._size_bytes = [], 0

    def drain(self) -> Iterator[Any]:
        if self._file:
            with on_local_disk(self._folder):
                end = self._file.tell()
                self._file.seek(0)
                while self._file.tell() < end:
                    yield from pickle.load(self._file)
        yield from self._items
        self.clear()

    def clear(self) -> None:
        if self._file:
            self._file.close()
        self._items, self._size_bytes, self._file = [], 0, None
