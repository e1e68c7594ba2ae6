"""A finished job's output."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from howdah_common.errors import PathNotFound
from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats import InputFormat, Text
from howdah_engine.plan.splits import read_records


@dataclass(frozen=True)
class Result:
    """A job's output. Iterate over it for its records, or give it to another job as input."""

    job_id: str
    path: str
    counters: Counter[str] = field(repr=False)  # A counter that is absent reads as 0.
    _fs: FileSystem = field(repr=False)
    _reader: Callable[[], InputFormat] | None = field(repr=False)

    @property
    def format(self) -> InputFormat:
        """The format that reads the output back."""
        return self._reader() if self._reader else Text()

    def __iter__(self) -> Iterator[Any]:
        path = self.path.removeprefix("file://")
        if not self._fs.find(path):
            raise PathNotFound(
                f"{path}, the output of {self.job_id}, is gone. If it was a cluster.temp(), read "
                "it before its connection closes."
            )
        return read_records(self._fs, path, self.format)
