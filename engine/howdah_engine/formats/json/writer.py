"""Writes each row as a JSON object on a line."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from howdah_engine.formats.base import PartWriter, Sink
from howdah_engine.formats.errors import convert_or_blame
from howdah_engine.formats.tables.format import Layout, TableFormat, rows_of
from howdah_engine.formats.text.values import to_json
from howdah_engine.formats.writing.format import PlainWriter

_BETWEEN_ROWS = "}, {"


@dataclass
class JsonLayout(Layout):
    format: TableFormat

    def writer(self, sink: Sink) -> PartWriter:
        return PlainWriter(sink, partial(convert_or_blame, self.format, _encode))


def _encode(keys: list[Any], values: list[Any]) -> bytes:
    rows = rows_of(keys, values)
    # One call for all rows is three times as fast. It serves unless a value holds `}, {` too.
    text = to_json(rows)[1:-1]
    if text.count(_BETWEEN_ROWS) == len(rows) - 1:
        text = text.replace(_BETWEEN_ROWS, "}\n{")
    else:
        text = "\n".join(map(to_json, rows))
    # A stray input byte becomes the JSON escape of its surrogate, and is read back as that.
    return (text + "\n").encode(errors="backslashreplace")
