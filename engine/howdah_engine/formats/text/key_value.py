"""A chunk of lines as `(key, value)` records."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.formats.base import Column
from howdah_engine.formats.lines.batch import TextBatch
from howdah_engine.formats.lines.line_reader import Chunk, LineReader
from howdah_engine.kernels.arrays import binary_parts, cut_ranges


class KeyValueLines(TextBatch):
    def __init__(self, reader: LineReader, chunk: Chunk, separator: str) -> None:
        super().__init__(reader, chunk)
        self._separator = separator
        at_start = not reader.piece.start and not chunk.lines_before
        encoded = separator.encode(reader.charset.line_encoding)
        if at_start and len(self) > 1 and encoded not in chunk.data and not reader.stats.warnings:
            reader.stats.warnings.append(
                f"The first lines of {reader.piece.path} do not hold {separator!r}, so their "
                "values are empty. If something else follows the key, pass KeyValue(separator=...)."
            )

    def records(self) -> list[Any]:
        separator = self._separator
        return [
            line.partition(separator)[::2] if type(line) is str else line for line in self.lines()
        ]

    def arrow(self) -> pa.RecordBatch:
        lines = super().arrow()
        separator = self._separator.encode()
        data, offsets = binary_parts(lines)
        found = np.from_dlpack(pc.find_substring(lines, separator))
        starts, ends = offsets[:-1], offsets[1:]
        key_ends = np.where(found < 0, ends, starts + found)
        value_starts = np.where(found < 0, ends, key_ends + len(separator))
        ranges = (starts, key_ends), (value_starts, ends)
        columns = [cut_ranges(data, *bounds).view(pa.string()) for bounds in ranges]
        return pa.RecordBatch.from_arrays(columns, ["key", "value"])

    def pairs(self) -> tuple[Column, Column] | None:
        if not self.is_plain:
            return None
        keys, values = self.arrow().columns
        return keys, values
