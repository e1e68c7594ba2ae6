"""What `JsonLines`, `Csv` and `Parquet` share: a pair is written as a row of named columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from howdah_engine.formats.base import Column, PartWriter, Sink
from howdah_engine.formats.errors import require
from howdah_engine.formats.writing.format import OutputFormat

if TYPE_CHECKING:
    from howdah_engine.protocol.messages import Columns

Row: TypeAlias = dict[Any, Any]
InputType: TypeAlias = Callable[[], Any]  # It gives the Arrow type of the input's rows.


class Layout:
    """The columns that all of one attempt's parts of an output share."""

    format: TableFormat
    is_outgrown = False  # Later rows need other columns, so the part must be written again.

    def observe(self, keys: Column, values: Column) -> None:
        """Learn from records that will be written later, before any part is."""

    def writer(self, sink: Sink) -> PartWriter:
        raise NotImplementedError

    def columns(self) -> Columns | None:
        """The columns that the rows have decided. If None, the methods below are not called."""
        return None

    def merge(self, tasks: Sequence[Columns]) -> None:
        """Take on columns for the rows of all these tasks, in the order in which they appear."""
        raise NotImplementedError

    def read_back(self, part: IO[bytes], before: Columns) -> Iterator[tuple[Column, Column]]:
        """After `merge`, the records of a part that was written with `before`, for a writer."""
        raise NotImplementedError


class TableFormat(OutputFormat):
    partition_by: tuple[str, ...] = ()
    takes_rows = False  # Its writers take a struct array of rows, and keep the fields' types.

    def __init__(self, compression: str | None, partition_by: str | Sequence[str] | None) -> None:
        super().__init__(compression)
        self.partition_by = column_names("partition_by", partition_by) or ()
        for name in self.partition_by:
            require(
                name and not name.startswith(("_", ".")),
                f"partition_by={name!r} would make hidden folders, which readers pass over. "
                "Rename the column.",
            )

    def layout(self, scratch_folder: Path | None, input_type: InputType | None) -> Layout:
        """A caller that gives a `scratch_folder` must write outgrown parts again."""
        raise NotImplementedError

    def writer(self, sink: Sink) -> PartWriter:
        return self.layout(None, None).writer(sink)


def column_names(argument: str, names: str | Sequence[str] | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    listed = [names] if isinstance(names, str) else names
    require(
        isinstance(listed, list | tuple)
        and all(isinstance(name, str) for name in listed)
        and 0 < len(listed) == len(set(listed)),
        f"{argument}= takes a column's name, or a list of different names, not {names!r}.",
    )
    return tuple(listed)


def rows_of(keys: list[Any], values: list[Any]) -> list[Row]:
    """A dict value's fields, or else `value`, after `key` unless the key is `None`."""
    if set(map(type, values)) == {dict} and set(map(type, keys)) == {type(None)}:
        return values
    return list(map(_row, keys, values))


def _row(key: Any, value: Any) -> Row:
    if not isinstance(value, dict):
        if key is None:
            return {"value": value}
        # With no mapper, a table's row arrives as `(row, None)`.
        return key if value is None and isinstance(key, dict) else {"key": key, "value": value}
    if key is None:
        return value
    if "key" in value and value["key"] != key:
        raise ValueError(
            "its value has a field 'key', which would replace the key. Rename the field, or "
            "yield None as the key"
        )
    return {"key": key, **value}
