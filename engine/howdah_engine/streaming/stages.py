"""What the engine runs for a Streaming job: commands, or the stand-ins for Hadoop's classes."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import cast

import numpy as np
import pyarrow as pa

from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats.base import Batch
from howdah_engine.kernels.arrays import Numbers, joined
from howdah_engine.protocol.counters import Counter
from howdah_engine.runtime.context import Context
from howdah_engine.shuffle.partitions import hadoop_hash, partition_of_hash
from howdah_engine.shuffle.stages import Emit, Stages
from howdah_engine.streaming.aggregate import aggregate
from howdah_engine.streaming.bundles import Bundler, line_counts, unbundled
from howdah_engine.streaming.child import Child
from howdah_engine.streaming.classes import Builtin, Source
from howdah_engine.streaming.config import LineLayout, StreamingConfig
from howdah_engine.streaming.inputs import LineBatch
from howdah_engine.streaming.key_fields import comparator_bytes, field_hashes, fixed_width
from howdah_engine.streaming.lines import (
    IndexedLines,
    PairColumns,
    as_columns,
    join_pairs,
    split_pairs,
)


class StreamingStages(Stages):
    def __init__(self, context: Context, config: StreamingConfig) -> None:
        super().__init__(context.assignment.reducers)
        self._context = context
        self._config = config
        self.has_combiner = config.combiner is not Builtin.IDENTITY
        # These keys are numbers to Hadoop, so it sorts and hashes them as such.
        self._has_offset_keys = (
            config.mapper is Builtin.IDENTITY
            and config.source in (Source.TEXT, Source.N_LINES)
            and not isinstance(config.combiner, str)
        )
        only_commands = isinstance(config.reducer, str) and config.combiner is not Builtin.AGGREGATE
        self._bundler = Bundler(config) if only_commands else None
        for warning in config.warnings:
            context.warn(warning)
        if context.output:
            context.output.share_folder()

    def map(self, input_index: int, batches: Iterator[Batch], emit: Emit | None) -> None:
        config, lines = self._config, cast(Iterator[LineBatch], batches)
        counter = Counter.MAP_OUTPUT_RECORDS
        if isinstance(config.mapper, str):
            take = (
                self._shuffling_lines(emit, counter) if emit else self._writing(config.map_output)
            )
            self._child("mapper", config.mapper).run(map(self._handed, lines), take)
            return
        for batch in lines:
            pairs = batch.pairs()
            if config.mapper is Builtin.FIELD_SELECTION:
                pairs = self._select_in_map(*pairs)
            if emit:
                bundled = self._bundler.of_pairs(*pairs) if self._bundler else pairs
                self._emit(emit, counter, bundled, len(pairs[0]))
            else:
                self._write(*pairs)

    def partition(self, keys: Keys) -> Numbers:
        config, column = self._config, keys.column
        if config.partitions_by_fields:
            hashes = field_hashes(column, config.partition_specs, config.key_field_separator)
        elif self._has_offset_keys:
            hashes = _offsets(column).astype(np.uint32)
        else:
            hashes = hadoop_hash(column)
        return partition_of_hash(hashes, self.reducers)

    def combine(self, batches: Iterator[PairBatch], emit: Emit) -> None:
        config = self._config
        if not isinstance(config.combiner, str):
            for keys, values in aggregate(batches, self._context.budget.batch_bytes, is_last=False):
                emit(PairBatch(self._sortable(keys), values))
            return

        # A combiner that is also the reducer writes the reducer's separator.
        differs = config.reduce_output.separator != config.map_output.separator
        preferred = config.reduce_output if differs else None
        take = self._shuffling_lines(emit, Counter.COMBINE_OUTPUT_RECORDS, preferred)
        self._child("combiner", config.combiner).run(self._for_command(batches), take)

    def records_per_key(self, batch: PairBatch) -> Numbers:
        return line_counts(batch) if self._bundler else batch.counts()

    def reduce(self, batches: Iterator[PairBatch]) -> None:
        config = self._config
        if isinstance(config.reducer, str):
            if (first := next(batches, None)) is None:
                self._reduce_nothing(config.reducer)
                return
            lines = self._for_command(chain([first], batches))
            self._child("reducer", config.reducer).run(lines, self._writing(config.reduce_output))
        elif config.reducer is Builtin.AGGREGATE:
            for pairs in aggregate(batches, self._context.budget.batch_bytes, is_last=True):
                self._write(*pairs)
        elif config.reducer is Builtin.FIELD_SELECTION:
            for batch in batches:
                self._write(*self._select_in_reduce(batch))
        else:
            for batch in batches:
                self._write(batch.key_per_pair(), batch.values)

    def _handed(self, batch: LineBatch) -> bytes | memoryview:
        self._context.input.start_batch(lambda: 1)  # `Child` tells how much has been taken.
        return batch.for_command()

    def _child(self, role: str, command: str) -> Child:
        return Child(self._context, self._config, role, command)

    def _reduce_nothing(self, command: str) -> None:
        warning = "A reducer had no input, so what it wrote was discarded, as in Hadoop."
        child = Child(self._context, self._config, "reducer", command, keeps_counts=False)
        child.run(iter(()), lambda lines: self._context.warn(warning))

    def _for_command(self, batches: Iterator[PairBatch]) -> Iterator[bytes | memoryview]:
        for batch in batches:
            if self._bundler:
                yield from unbundled(batch, self._context.budget.batch_bytes)
            else:
                yield join_pairs(batch.key_per_pair(), batch.values, self._config.reduce_input)

    def _shuffling_lines(
        self, emit: Emit, counter: Counter, preferred: LineLayout | None = None
    ) -> Callable[[bytes], None]:
        def take(lines: bytes) -> None:
            rows = IndexedLines.of_lines(lines)
            if self._bundler:
                pairs = self._bundler.of_rows(rows, preferred)
            else:
                pairs = split_pairs(rows, self._config.map_output, preferred)
            self._emit(emit, counter, pairs, len(rows.starts))

        return take

    def _emit(self, emit: Emit, counter: Counter, pairs: PairColumns, records: int) -> None:
        keys, values = pairs
        # The engine counts a bundle as one record.
        self._context.counters.add(counter, records - len(keys))
        emit(PairBatch(self._sortable(keys), values))

    def _writing(self, layout: LineLayout) -> Callable[[bytes], None]:
        return lambda lines: self._write(*split_pairs(IndexedLines.of_lines(lines), layout))

    def _sortable(self, keys: pa.Array) -> Keys:
        config = self._config
        if config.order_specs:
            return Keys(
                keys, comparator_bytes(keys, config.order_specs, config.key_field_separator)
            )
        if self._has_offset_keys:
            return Keys(keys, fixed_width(_offsets(keys), ">u8"))
        return Keys(keys)

    def _write(self, keys: pa.Array, values: pa.Array) -> None:
        if self._config.writes_output:
            self._context.write(keys, values)

    def _select_in_map(self, keys: pa.Array, values: pa.Array) -> PairColumns:
        selection = self._config.map_selection
        is_text = self._config.source is Source.TEXT
        lines = values if is_text else joined(keys, values)
        keys, values = as_columns(map(selection.select, lines.to_pylist()))
        return (keys, values) if selection.key_fields else (values, keys)

    def _select_in_reduce(self, batch: PairBatch) -> PairColumns:
        selection, absent = self._config.reduce_selection, pa.nulls(len(batch))
        values = batch.values.cast(pa.binary()).fill_null(b"")
        lines = joined(batch.key_per_pair(), selection.separator, values)
        keys, values = as_columns(map(selection.select, lines.to_pylist()))
        return keys if selection.key_fields else absent, values if selection.has_value else absent


def _offsets(keys: pa.Array) -> Numbers:
    offsets: Numbers = keys.view(pa.string()).cast(pa.int64()).to_numpy()
    return offsets
