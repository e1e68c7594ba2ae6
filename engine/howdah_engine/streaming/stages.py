"""What the engine runs for a Streaming job: commands, or the stand-ins for Hadoop's classes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import cast

import numpy as np
import pyarrow as pa

from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats.base import Batch
from howdah_engine.kernels.arrays import Numbers
from howdah_engine.protocol.counters import Counter
from howdah_engine.runtime.context import Context
from howdah_engine.shuffle.partitions import hadoop_hash, partition_of_hash
from howdah_engine.shuffle.stages import Emit, Stages
from howdah_engine.streaming.aggregate import combine_aggregates, reduce_aggregates
from howdah_engine.streaming.bundles import Bundler, line_counts, unbundled
from howdah_engine.streaming.child import Block, Child
from howdah_engine.streaming.classes import Builtin, Source
from howdah_engine.streaming.inputs import LineBatch
from howdah_engine.streaming.keyfields import field_hashes, fixed_width, sort_bytes
from howdah_engine.streaming.recipe import Layout, Recipe
from howdah_engine.streaming.rows import PairColumns, Rows, join_pairs, joined, split_pairs
from howdah_engine.streaming.selection import Selection

Put = Callable[[pa.Array, pa.Array], None]


class StreamingStages(Stages):
    def __init__(self, context: Context, recipe: Recipe) -> None:
        super().__init__(context.assignment.reducers)
        self._context = context
        self._recipe = recipe
        self.has_combiner = recipe.combiner is not Builtin.IDENTITY
        # These keys are numbers to Hadoop, so it sorts and hashes them as such.
        self._has_offset_keys = (
            recipe.mapper is Builtin.IDENTITY
            and recipe.source is not Source.KEY_VALUE
            and not isinstance(recipe.combiner, str)
        )
        only_commands = isinstance(recipe.reducer, str) and recipe.combiner is not Builtin.AGGREGATE
        self._bundler = Bundler(recipe) if only_commands else None
        for warning in recipe.warnings:
            context.warn(warning)
        if context.output:
            context.output.share_folder()

    def map(self, input_index: int, batches: Iterator[Batch], emit: Emit | None) -> None:
        recipe, lines = self._recipe, cast(Iterator[LineBatch], batches)
        put = self._shuffling_pairs(emit) if emit else self._write
        if isinstance(recipe.mapper, str):
            counter = Counter.MAP_OUTPUT_RECORDS
            take = (
                self._shuffling_lines(emit, counter) if emit else self._writing(recipe.map_output)
            )
            self._child("mapper", recipe.mapper).run((b.for_command() for b in lines), take)
        elif recipe.mapper is Builtin.FIELD_SELECTION:
            _put_all((self._select_in_map(*batch.pairs()) for batch in lines), put)
        else:
            _put_all((batch.pairs() for batch in lines), put)

    def partition(self, keys: Keys) -> Numbers:
        recipe, column = self._recipe, keys.column
        if recipe.partitions_by_fields:
            hashes = field_hashes(column, recipe.partition_specs, recipe.key_field_separator)
        elif self._has_offset_keys:
            hashes = _offsets(column).astype(np.uint32)
        else:
            hashes = hadoop_hash(column)
        return partition_of_hash(hashes, self.reducers)

    def combine(self, blocks: Iterator[PairBatch], emit: Emit) -> None:
        recipe = self._recipe
        if not isinstance(recipe.combiner, str):
            for keys, values in combine_aggregates(blocks):
                emit(PairBatch(self._sortable(keys), values))
            return

        def counted() -> Iterator[PairBatch]:
            for block in blocks:
                unseen = int(self.records_per_key(block).sum()) - len(block)
                self._context.counters.add(Counter.COMBINE_INPUT_RECORDS, unseen)
                yield block

        # A combiner that is also the reducer writes the reducer's separator.
        differs = recipe.reduce_output.separator != recipe.map_output.separator
        preferred = recipe.reduce_output if differs else None
        take = self._shuffling_lines(emit, Counter.COMBINE_OUTPUT_RECORDS, preferred)
        self._child("combiner", recipe.combiner).run(self._for_command(counted()), take)

    def records_per_key(self, block: PairBatch) -> Numbers:
        return line_counts(block) if self._bundler else block.counts()

    def reduce(self, blocks: Iterator[PairBatch]) -> None:
        recipe = self._recipe
        if isinstance(recipe.reducer, str):
            if (first := next(blocks, None)) is None:
                self._reduce_nothing(recipe.reducer)
                return
            lines = self._for_command(chain([first], blocks))
            self._child("reducer", recipe.reducer).run(lines, self._writing(recipe.reduce_output))
        elif recipe.reducer is Builtin.AGGREGATE:
            _put_all(reduce_aggregates(blocks), self._write)
        elif recipe.reducer is Builtin.FIELD_SELECTION:
            _put_all(map(self._select_in_reduce, blocks), self._write)
        else:
            _put_all(((block.key_per_pair(), block.values) for block in blocks), self._write)

    def _child(self, role: str, command: str) -> Child:
        return Child(self._context, self._recipe, role, command)

    def _reduce_nothing(self, command: str) -> None:
        warning = "A reducer had no input, so what it wrote was discarded, as in Hadoop."
        child = Child(self._context, self._recipe, "reducer", command, keeps_counts=False)
        outputs: set[bool] = set()
        child.run(iter(()), lambda lines: outputs.add(True))
        if outputs:
            self._context.warn(warning)

    def _for_command(self, blocks: Iterator[PairBatch]) -> Iterator[Block]:
        for block in blocks:
            if self._bundler:
                yield from unbundled(block, self._context.budget.batch_bytes)
            else:
                yield join_pairs(block.key_per_pair(), block.values, self._recipe.reduce_input)

    def _shuffling_pairs(self, emit: Emit) -> Put:
        def put(keys: pa.Array, values: pa.Array) -> None:
            pairs = self._bundler.of_pairs(keys, values) if self._bundler else (keys, values)
            self._emit(emit, Counter.MAP_OUTPUT_RECORDS, pairs, len(keys))

        return put

    def _shuffling_lines(
        self, emit: Emit, counter: Counter, preferred: Layout | None = None
    ) -> Callable[[bytes], None]:
        def take(lines: bytes) -> None:
            rows = Rows.of_lines(lines)
            if self._bundler:
                pairs = self._bundler.of_rows(rows, preferred)
            else:
                pairs = split_pairs(rows, self._recipe.map_output, preferred)
            self._emit(emit, counter, pairs, len(rows.starts))

        return take

    def _emit(self, emit: Emit, counter: Counter, pairs: PairColumns, records: int) -> None:
        keys, values = pairs
        self._context.counters.add(
            counter, records - len(keys)
        )  # The engine counts a bundle as one.
        emit(PairBatch(self._sortable(keys), values))

    def _writing(self, layout: Layout) -> Callable[[bytes], None]:
        return lambda lines: self._write(*split_pairs(Rows.of_lines(lines), layout))

    def _sortable(self, keys: pa.Array) -> Keys:
        recipe = self._recipe
        if recipe.order_specs:
            return Keys(keys, sort_bytes(keys, recipe.order_specs, recipe.key_field_separator))
        if self._has_offset_keys:
            return Keys(keys, fixed_width(_offsets(keys), ">u8"))
        return Keys(keys)

    def _write(self, keys: pa.Array, values: pa.Array) -> None:
        if self._recipe.writes_output:
            self._context.write(keys, values)

    def _select_in_map(self, keys: pa.Array, values: pa.Array) -> PairColumns:
        selection = self._recipe.map_selection
        is_text = self._recipe.source is Source.TEXT
        keys, values = _selected(selection, values if is_text else joined(keys, values))
        return (keys, values) if selection.key_fields else (values, keys)

    def _select_in_reduce(self, block: PairBatch) -> PairColumns:
        selection, absent = self._recipe.reduce_selection, pa.nulls(len(block))
        values = block.values.cast(pa.binary()).fill_null(b"")
        keys, values = _selected(
            selection, joined(block.key_per_pair(), selection.separator, values)
        )
        return keys if selection.key_fields else absent, values if selection.has_value else absent


def _put_all(pairs: Iterable[PairColumns], put: Put) -> None:
    for keys, values in pairs:
        put(keys, values)


def _offsets(keys: pa.Array) -> Numbers:
    offsets: Numbers = keys.view(pa.string()).cast(pa.int64()).to_numpy()
    return offsets


def _selected(selection: Selection, lines: pa.Array) -> PairColumns:
    keys, values = zip(*map(selection.select, lines.to_pylist()), strict=True)
    return pa.array(keys, pa.binary()), pa.array(values, pa.binary())
