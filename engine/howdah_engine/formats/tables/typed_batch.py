"""The rows of a table that states its types, as records and as Arrow's columns."""

from collections.abc import Callable, Generator
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from typing import Any

import pyarrow as pa

from howdah_engine.formats.arrow.odd_values import to_list, to_python
from howdah_engine.formats.base import Batch, numbered
from howdah_engine.kernels.arrays import show_pandas_to_arrow


def _to_list(array: pa.Array) -> Any:
    # Arrow's type for nanoseconds depends on whether it knows of pandas, so that is settled here.
    with suppress(pa.ArrowInvalid):  # It would lose digits.
        if pa.types.is_timestamp(array.type) and array.type.unit == "ns":
            array = array.cast(pa.timestamp("us", array.type.tz))
        elif array.type == pa.duration("ns"):
            array = array.cast(pa.duration("us"))
    if "[ns" in str(array.type):
        show_pandas_to_arrow()
    # The option takes a slower path, so only a column that may hold a map gets it.
    return to_list(array, maps_as_pydicts="strict" if "map<" in str(array.type) else None)


class WholeRows:
    """Reads a piece again with all its columns, as far as the rows that a report shows."""

    def __init__(self, read: "Callable[[], Generator[RowBatch, None, None]]") -> None:
        self._read, self._batches = read, read()
        self._batch: RowBatch | None = None

    def row(self, number: int) -> Any:
        if self._batch and number < self._batch.first:
            self.close()
            self._batches, self._batch = self._read(), None
        while not self._batch or number >= self._batch.first + len(self._batch):
            self._batch = next(self._batches)
        return self._batch.record(number - self._batch.first)

    def close(self) -> None:
        self._batches.close()


class RowBatch(Batch):
    def __init__(
        self, batch: pa.RecordBatch, path: str, first: int, whole: WholeRows | None
    ) -> None:
        self._batch, self._path, self._whole = batch, path, whole
        self.first, self.place = first, numbered(path, first, "row")

    def __len__(self) -> int:
        return len(self._batch)

    def records(self) -> list[Any]:
        names = self._batch.schema.names
        columns = list(map(self._values, names))
        return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))

    def record(self, index: int) -> Any:
        row = self._batch.slice(index, 1)
        with suppress(ValueError, OverflowError):
            if self._is_plain:
                return row.to_pylist()[0]
        return RowBatch(row, self._path, self.first + index, None).records()[0]

    def whole_record(self, index: int) -> Any:
        return self._whole and self._whole.row(self.first + index)

    def columns(self) -> dict[str, pa.Array]:
        return dict(zip(self._batch.schema.names, self._batch.columns, strict=True))

    def arrow(self) -> pa.RecordBatch:
        if any("[ns" in str(kind) for kind in self._batch.schema.types):
            show_pandas_to_arrow()
        return self._batch

    def rows(self) -> pa.StructArray:
        return self._batch.to_struct_array()

    @cached_property
    def _is_plain(self) -> bool:
        """Whether Arrow's own conversion gives what `_values` would, which is slow for one row."""
        kinds = str(self._batch.schema.types)
        return "[ns" not in kinds and "map<" not in kinds

    def _values(self, name: str) -> Any:
        array = self._batch[name]
        try:
            return _to_list(array)
        except (ValueError, OverflowError, KeyError, TypeError):
            return list(map(to_python, array))
