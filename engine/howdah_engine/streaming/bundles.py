"""Shuffles the lines that a command will read, rather than pairs.

A *bundle* is one value that stands for all of a key's lines in one batch, ready for the command's
stdin: some lines, how many they are, and how often they repeat. A batch fits in the CPU's cache, so
grouping it is cheap, and the engine then sorts and merges several times fewer values. A key's lines
keep their order.

    the mapper's lines    key    bundle
    a 1, b 1, a 1         a      ("a 1", 1 line, 2 times)       A key's lines are all equal.
    a 1, b 5, a 2         a      ("a 1, a 2", 2 lines, 1 time)  They differ.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.columnar.columns import struct_of
from howdah_engine.columnar.key_bytes import sort_fields
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.kernels.arrays import (
    Numbers,
    binary_array,
    binary_parts,
    offsets_of,
    starts_from,
    take,
    to_arrow,
)
from howdah_engine.kernels.sort_ints import stable_order
from howdah_engine.kernels.sort_rows import distinct
from howdah_engine.streaming.config import LineLayout, StreamingConfig
from howdah_engine.streaming.lines import (
    IndexedLines,
    PairColumns,
    pair_lines,
    split_keys,
    split_pairs,
)

# Grouping pays if it leaves at most this share of a batch's rows.
_WORTHWHILE_SHARE = 0.8
_BATCHES_BETWEEN_TRIES = 15


class Bundler:
    """Turns a batch of pairs or lines into its keys, and a bundle for each key."""

    def __init__(self, config: StreamingConfig) -> None:
        self._config = config
        # A way to group that has not paid is left untried for this many more batches.
        self._line_wait = self._key_wait = 0

    def of_pairs(self, keys: pa.Array, values: pa.Array) -> PairColumns:
        return self._grouped(keys, pair_lines(keys, values, self._config.reduce_input))

    def of_rows(self, rows: IndexedLines, preferred: LineLayout | None) -> PairColumns:
        self._line_wait -= 1
        if self._line_wait < 0:
            # In a count, all of a key's lines are equal, and only one of them need be looked at.
            encoded = pc.dictionary_encode(rows.lines())
            if len(encoded.dictionary) <= _WORTHWHILE_SHARE * len(encoded):
                few = IndexedLines.of_lines(bytes(binary_parts(encoded.dictionary)[0]))
                keys, lines = self._keyed_lines(few, preferred)
                if len(pc.unique(keys)) == len(keys):
                    return keys, _bundles(lines, 1, np.bincount(encoded.indices.to_numpy()))
            self._line_wait = _BATCHES_BETWEEN_TRIES
        return self._grouped(*self._keyed_lines(rows, preferred))

    def _keyed_lines(self, rows: IndexedLines, preferred: LineLayout | None) -> PairColumns:
        written, wanted = self._config.map_output, self._config.reduce_input
        is_same_layout = not preferred and replace(written, key_fields=1) == wanted
        if is_same_layout and (keys := split_keys(rows, written)) is not None:
            return keys, rows.lines()
        keys, values = split_pairs(rows, written, preferred)
        return keys, pair_lines(keys, values, wanted)

    def _grouped(self, keys: pa.Array, lines: pa.Array) -> PairColumns:
        self._key_wait -= 1
        if self._key_wait < 0:
            firsts, numbers = distinct(sort_fields(keys))
            if len(firsts) <= _WORTHWHILE_SHARE * len(keys):
                counts, lines = np.bincount(numbers), take(lines, stable_order(numbers))
                groups = binary_array(lines.buffers()[2], offsets_of(lines)[starts_from(counts)])
                return take(keys, firsts), _bundles(groups, counts, 1)
            self._key_wait = _BATCHES_BETWEEN_TRIES
        return keys, _bundles(lines, 1, 1)


def unbundled(batch: PairBatch, part_bytes: int) -> Iterator[memoryview]:
    """A batch's lines, in parts of about `part_bytes`, or of one bundle if that is larger."""
    lines, _, repeats = batch.values.flatten()
    if repeats.to_numpy().max() == 1:
        yield binary_parts(lines)[0]
        return
    offsets = starts_from(np.diff(offsets_of(lines)) * repeats.to_numpy())
    start = 0
    while start < len(lines):
        end = max(start + 1, int(offsets.searchsorted(offsets[start] + part_bytes, "right")) - 1)
        yield binary_parts(pc.binary_repeat(lines[start:end], repeats[start:end]))[0]
        start = end


def line_counts(batch: PairBatch) -> Numbers:
    """How many lines each key has."""
    _, lines, repeats = batch.values.flatten()
    counts: Numbers = lines.to_numpy() * repeats.to_numpy()
    return counts if batch.starts is None else np.add.reduceat(counts, batch.starts[:-1])


def _bundles(lines: pa.Array, counts: Numbers | int, repeats: Numbers | int) -> pa.Array:
    numbers = (to_arrow(np.full(len(lines), each, np.int64)) for each in (counts, repeats))
    return struct_of([lines, *numbers])
