"""Any format's records as rows, for showing them as a table."""

from collections.abc import Sequence
from typing import Any

from howdah_engine.formats import InputFormat, KeyValue, Text
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.tables.format import Row, rows_of


def gives_lines(format: InputFormat) -> bool:
    return type(format) is LineFormat or (
        isinstance(format, Text) and not isinstance(format, KeyValue)
    )


def as_rows(records: Sequence[Any], format: InputFormat) -> list[Row]:
    """A pair gives the row that a table format writes for it, and a line the column `line`."""
    if gives_lines(format):
        return [{"line": line} for line in records]
    pairs = [each if type(each) is tuple and len(each) == 2 else (None, each) for each in records]
    return rows_of_pairs([key for key, _ in pairs], [value for _, value in pairs])


def rows_of_pairs(keys: list[Any], values: list[Any]) -> list[Row]:
    try:
        rows = rows_of(keys, values)
        has_keys = any(key is not None for key in keys)
        return [{"key": None, **row} for row in rows] if has_keys and keys[0] is None else rows
    except ValueError:  # A value has a field that is called `key`.
        return [{"key": key, "value": value} for key, value in zip(keys, values, strict=True)]
