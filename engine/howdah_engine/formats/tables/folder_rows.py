"""Gives CSV and JSON rows the columns that Spark and Hive keep only in their folders' names."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from howdah_engine.formats.arrow.inference import SIMPLE_TYPES
from howdah_engine.formats.base import BadRecord, Batch, Column, FolderColumn, Piece, ReadStats
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.reading.batches import record_batch
from howdah_engine.formats.tables.cells import CELL_ERRORS, CellType


def with_folder_columns(
    batches: Iterator[Batch], piece: Piece, types: Mapping[Any, Any], stats: ReadStats
) -> Iterator[Batch]:
    """`types` are the user's, and win over those that the plan has found."""
    columns = {c.name: c._replace(type=types.get(c.name, c.type)) for c in piece.folder_columns}
    return (_FolderBatch(b, piece.path, columns, stats) for b in batches) if columns else batches


class _FolderBatch(Batch):
    """A row's own column wins, and a record that is not a dict stays as it is."""

    def __init__(
        self, batch: Batch, path: str, columns: dict[str, FolderColumn], stats: ReadStats
    ) -> None:
        self._batch, self._path, self._stats = batch, path, stats
        self._columns, self.place = columns, batch.place

    def __len__(self) -> int:
        return len(self._batch)

    def records(self) -> list[Any]:
        return self._filled(self._batch.records())

    def whole_record(self, index: int) -> Any:
        return self._filled([self._batch.whole_record(index)])[0]

    def columns(self) -> Mapping[Any, Column] | None:
        if not isinstance(table := self._batch.columns(), Mapping):
            return None
        lacking = (name for name in self._columns if name not in table)
        return {**table, **{name: [self._value(name)] * len(self) for name in lacking}}

    def _filled(self, records: list[Any]) -> list[Any]:
        for name in self._columns:
            if lacking := [row for row in records if type(row) is dict and name not in row]:
                value = self._value(name)
                for row in lacking:
                    row[name] = value
        return records

    def bad_records(self) -> Mapping[int, BadRecord]:
        return self._batch.bad_records()

    def may_hold_surrogates(self) -> bool:
        return self._batch.may_hold_surrogates()

    def expect_arrow(self) -> None:
        self._batch.expect_arrow()

    def arrow(self) -> "pa.Array | pa.RecordBatch":
        table = self._batch.arrow()
        for name, text, kind, _ in (
            self._columns.values() if isinstance(table, pa.RecordBatch) else ()
        ):
            if name not in table.schema.names:
                [one] = record_batch({name: [self._value(name)]}, self, self._stats).columns
                if one.null_count:
                    one = pa.nulls(1, SIMPLE_TYPES.get(kind or str, pa.null()))
                table = table.append_column(name, pa.repeat(one[0], len(table)))
            elif text and table[name].null_count:  # Only some of the rows may have it.
                values = [row[name] for row in self.records() if type(row) is dict]
                [filled] = record_batch({name: values}, self, self._stats).columns
                table = table.set_column(table.schema.get_field_index(name), name, filled)
        return table

    def _value(self, name: str) -> Any:
        _, text, kind, _ = self._columns[name]
        if text is None or kind in (None, str):
            return text
        try:
            return CellType(kind, ".").parse(text)
        except CELL_ERRORS:
            raise BadInput(
                f"{self._path} lies in a folder whose {name!r} is {text!r}, which is no "
                f"{getattr(kind, '__name__', 'value of its type')} as in the other rows. Rename "
                "the folder, or leave it out of the input."
            ) from None
