"""Hadoop's text output: key, separator and value, as the bytes that they are."""

import os

from howdah_engine.formats.base import Column, PartWriter, Sink
from howdah_engine.formats.writing.format import OutputFormat
from howdah_engine.streaming.config import LineLayout, StreamingConfig
from howdah_engine.streaming.lines import join_pairs


class StreamingOutput(OutputFormat):
    def __init__(self, config: StreamingConfig) -> None:
        super().__init__(config.compression)
        self.writes_empty_parts = config.writes_output and not config.spec.lazy_output
        self._layout = LineLayout(os.fsencode(config.settings.output_separator))

    def writer(self, sink: Sink) -> PartWriter:
        return _Writer(sink, self._layout)


class _Writer(PartWriter):
    def __init__(self, sink: Sink, layout: LineLayout) -> None:
        self._sink, self._layout = sink, layout

    def write(self, keys: Column, values: Column) -> None:
        self._sink(join_pairs(keys, values, self._layout))
