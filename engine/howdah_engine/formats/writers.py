"""What the writers of several formats share: finding the record to blame, and JSON for values."""

import json
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from typing import Any, TypeVar
from uuid import UUID

import numpy as np

from howdah_engine.formats.base import Column, OutputFormat, PartWriter, Sink
from howdah_engine.formats.columns import as_list
from howdah_engine.formats.errors import shown, unwritable

T = TypeVar("T")


class EncodingWriter(PartWriter):
    """Writes each record as its format's `encode` gives it."""

    def __init__(self, format: OutputFormat, sink: Sink) -> None:
        self._format, self._sink = format, sink

    def write(self, keys: Column, values: Column) -> None:
        encoded = []
        for key, value in zip(as_list(keys), as_list(values), strict=True):
            data: object = self._format.encode(key, value)
            if not isinstance(data, bytes | bytearray | memoryview):
                reason = f"its encode() returned {shown(data)}. Return bytes."
                raise unwritable(self._format, key, value, reason)
            encoded.append(data)
        self._sink(b"".join(encoded))


def blaming(
    format: OutputFormat, convert: Callable[[list[Any], list[Any]], T], keys: Column, values: Column
) -> T:
    """`convert(keys, values)`. If that fails, the error shows the first record that makes it."""
    expected = (ValueError, TypeError, ArithmeticError, RecursionError)
    keys, values = as_list(keys), as_list(values)
    try:
        return convert(keys, values)
    except expected as error:
        failure: Exception = error
    # Some records fail only after others, so this looks for the shortest start that fails.
    good, bad = 0, len(keys)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            convert(keys[:middle], values[:middle])
            good = middle
        except expected as error:
            bad, failure = middle, error
    raise unwritable(format, keys[good], values[good], _reason(failure))


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it holds itself, or is nested too deeply."
    if isinstance(error, UnicodeEncodeError):
        character = error.object[error.start]
        if "\udc80" <= character <= "\udcff":
            return "it holds an input byte that is not UTF-8. Give the input its encoding=."
        return f"{error.encoding} has no {character!r}. Choose another encoding=."
    return str(error).rstrip(".") + "."


def _plain(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind != "m":
        is_time = value.dtype.kind == "M"  # `tolist` would make one in nanoseconds an int.
        return (value.astype(str) if is_time else value).tolist()
    advice = "Use sorted() on it" if isinstance(value, set | frozenset) else "Convert it"
    raise TypeError(f"JSON has no {type(value).__name__}. {advice}, or write Pairs()")


to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=_plain).encode
