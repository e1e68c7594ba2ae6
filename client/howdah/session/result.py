"""A finished job's output."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import islice
from typing import Any

from howdah.session.tables import arrow_table, html_table
from howdah_common.errors import HowdahError, PathNotFound, UsageError
from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats import InputFormat, Text
from howdah_engine.formats.rows import as_rows
from howdah_engine.plan.splits import read_batches, read_records

SHOWN_ROWS = 10


@dataclass(frozen=True)
class Result:
    """A job's output. Iterate over it for its records, or give it to another job as input.

    It is also an Arrow stream, so DuckDB and Polars take it as a table.
    """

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
        return read_records(self._fs, self._existing_path(), self.format)

    def head(self, n: int = SHOWN_ROWS) -> list[Any]:
        """Return the first `n` records, without reading the rest."""
        if n < 0:
            raise UsageError(f"head() takes how many records to return, not {n}.")
        return list(islice(self, n))

    def to_arrow(self) -> Any:
        """Read the whole output into a `pyarrow.Table`."""
        format = self.format
        return arrow_table(read_batches(self._fs, self._existing_path(), format), format, self.path)

    def to_pandas(self) -> Any:
        """Read the whole output into a `pandas.DataFrame`."""
        if not find_spec("pandas"):
            raise UsageError("to_pandas() needs pandas. Install it, or use to_arrow().")
        return self.to_arrow().to_pandas()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _repr_html_(self) -> str | None:
        try:
            records = self.head(SHOWN_ROWS + 1)
        except HowdahError:  # The notebook then shows the plain `repr`.
            return None
        amount = f"the first {SHOWN_ROWS}" if len(records) > SHOWN_ROWS else f"all {len(records)}"
        rows = as_rows(records[:SHOWN_ROWS], self.format)
        return html_table(rows, f"{self.path}: {amount} of its records")

    def _existing_path(self) -> str:
        path = self.path.removeprefix("file://")
        if not self._fs.find(path):
            raise PathNotFound(
                f"{path}, the output of {self.job_id}, is gone. If it was a cluster.temp(), read "
                "it before its connection closes."
            )
        return path
