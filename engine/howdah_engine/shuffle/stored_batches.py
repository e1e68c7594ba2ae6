"""Batches of pairs as bytes, many at a time, so that a small one costs little more than its pairs.

A stored batch is a header, a few bytes that give its columns' *shape*, and then their plain data.
The pairs (ab, 1), (ab, 2), (c, 3) are stored as:

    header             shape      values per key    keys' lengths    keys    values
    2 keys, 3 pairs    str int    2 1               2 1              abc     1 2 3

The values per key are left out if each key has one. So a batch is a slice of each of a larger
batch's buffers, and batches of one shape are read by joining such slices again.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import groupby, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_common.messages import pack, unpack
from howdah_engine.columnar import columns
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.kernels.arrays import Numbers, cut_ranges, data_of, offsets_of, starts_from

# The size of the rest, how many keys and pairs there are, and the size of the shape.
HEADER = struct.Struct("<QIII")
_HEADERS = np.dtype([("size", "<u8"), ("keys", "<u4"), ("pairs", "<u4"), ("shape", "<u4")])
_LONG = (columns.DECIMALS, columns.PICKLES)

# A plain column's shape is its place in `LEAF_TYPES`. A struct's is a dict of its fields' shapes,
# and a union's is a list of its variants, each with its code.
Shape = Any


def encode(batch: PairBatch, cuts: Numbers) -> Iterator[bytes]:
    """Store the pairs between each two of `cuts`, which run from 0 to the end, as a batch."""
    encoder = _Encoder()
    pairs = keys = np.stack([cuts[:-1], cuts[1:]])
    if batch.starts is not None:
        firsts = batch.starts.searchsorted(cuts[:-1], "right") - 1
        keys = np.stack([firsts, batch.starts.searchsorted(cuts[1:])])
        counts = np.diff(np.sort(np.concatenate([batch.starts, cuts])))  # A cut may part a key.
        bounds = starts_from(keys[1] - keys[0])
        ends = np.where(np.diff(bounds) == np.diff(cuts), bounds[:-1], bounds[1:])
        encoder.add(counts[counts > 0].astype(np.int32), np.stack([bounds[:-1], ends]))
    key_shapes = [encoder.column(array, keys) for array in batch.keys.arrays()]
    shape = pack([key_shapes, [encoder.column(array, pairs) for array in batch.value_arrays()]])
    headers = np.empty(len(cuts) - 1, _HEADERS)
    headers["size"], headers["shape"] = encoder.sizes + len(shape), len(shape)
    headers["keys"], headers["pairs"] = keys[1] - keys[0], pairs[1] - pairs[0]
    return map(
        b"".join, zip(headers.view(f"V{HEADER.size}").tolist(), repeat(shape), *encoder.parts)
    )


def decode(stored: Sequence[bytes]) -> PairBatch:
    """The pairs of these batches, end to end. Raises `ValueError` if they are not as stored."""
    batches = []
    try:
        for shape, alike in groupby(stored, _shape_of):
            batches.append(_Decoder(list(alike), len(shape)).batch(*unpack(shape)))
    except (LookupError, TypeError, struct.error) as error:
        raise ValueError("A stored batch is damaged.") from error
    return PairBatch.concat(batches)


def _shape_of(stored: bytes) -> bytes:
    return stored[HEADER.size : HEADER.size + HEADER.unpack_from(stored)[-1]]


class _Encoder:
    """`rows` has two lines: the row at which each batch starts, and that at which it ends."""

    def __init__(self) -> None:
        self.parts: list[Iterator[memoryview]] = []  # For each buffer, each batch's slice of it.
        self.sizes: Numbers | int = 0

    def add(self, numbers: Numbers, rows: Numbers, width: int = 1) -> None:
        starts, ends = rows * np.int64(width * numbers.itemsize)
        buffer = numbers.view(np.uint8).data
        self.parts.append(map(buffer.__getitem__, map(slice, starts.tolist(), ends.tolist())))
        self.sizes = self.sizes + ends - starts

    def column(self, array: pa.Array, rows: Numbers) -> Shape:
        kind = array.type
        if pa.types.is_struct(kind):
            fields = zip(kind.names, columns.fields_of(array), strict=True)
            return {name: self.column(field, rows) for name, field in fields}
        if pa.types.is_union(kind):
            codes, variants = columns.variants_of(array)
            self.add(codes, rows)
            return [
                (code, self.column(variant, starts_from(codes == code)[rows]))
                for code, variant in variants.items()
            ]
        if pa.types.is_boolean(kind):
            self.add(array.to_numpy(zero_copy_only=False), rows)
        elif not pa.types.is_null(kind):
            if pa.types.is_primitive(kind):
                data = np.frombuffer(array.buffers()[1], np.uint8)
                self.add(data, rows + array.offset, kind.byte_width)
            else:
                offsets = offsets_of(array)
                self.add(offsets[1:] - offsets[:-1], rows)
                self.add(data_of(array), offsets[rows])
        return columns.LEAF_TYPES.index(kind)


class _Decoder:
    """Reads batches of one shape side by side. `counts` has each batch's number of rows."""

    def __init__(self, stored: list[bytes], shape_bytes: int) -> None:
        self._data = np.frombuffer(b"".join(stored), np.uint8)
        bounds = starts_from(np.fromiter(map(len, stored), np.int64, len(stored)))
        self._at, self._ends = bounds[:-1], bounds[1:]
        self._headers = self._take(np.full(len(stored), HEADER.size), _HEADERS)
        self._at = self._at + shape_bytes

    def batch(self, key_shapes: list[Shape], value_shapes: list[Shape]) -> PairBatch:
        keys, pairs = (self._headers[name].astype(np.int64) for name in ("keys", "pairs"))
        starts = None
        if (is_grouped := keys != pairs).any():
            stored = self._take(4 * keys * is_grouped, np.int32)
            counts = np.ones(keys.sum(), np.int32)
            counts[is_grouped.repeat(keys)] = stored
            starts = starts_from(counts)
            if starts[-1] != pairs.sum() or counts.min() < 1:
                raise ValueError("The keys of a stored batch do not match its pairs.")
        key_arrays = [self._column(shape, keys) for shape in key_shapes]
        values, *order = (self._column(shape, pairs) for shape in value_shapes)
        return PairBatch(Keys(*key_arrays), values, Keys(*order) if order else None, starts)

    def _column(self, shape: Shape, counts: Numbers) -> pa.Array:
        if isinstance(shape, dict):
            fields = [self._column(field, counts) for field in shape.values()]
            return pa.StructArray.from_arrays(fields, list(shape))
        bounds = starts_from(counts)
        if isinstance(shape, list):
            codes, variants = self._take(counts, np.int8), {}
            for code, variant in shape:
                if (own := np.diff(starts_from(codes == code)[bounds])).any():
                    variants[code] = self._column(variant, own)
            if sum(map(len, variants.values())) != len(codes):
                raise ValueError("A stored row is of no variant.")
            return columns.spread(codes, variants)
        kind, rows = columns.LEAF_TYPES[shape], int(bounds[-1])
        if pa.types.is_null(kind):
            return pa.nulls(rows)
        if pa.types.is_boolean(kind):
            buffers = [np.packbits(self._take(counts, np.uint8), bitorder="little")]
        elif pa.types.is_primitive(kind):
            buffers = [self._take(counts * kind.byte_width, f"i{kind.byte_width}")]
        else:
            width = np.dtype(np.int64 if kind in _LONG else np.int32)
            lengths = self._take(counts * width.itemsize, width)
            if lengths.min() < 0:
                raise ValueError("A stored row has no length.")
            offsets = starts_from(lengths)
            text = self._take(np.diff(offsets[bounds]), np.uint8)
            buffers = [offsets.astype(width, copy=False), text]
        return pa.Array.from_buffers(kind, rows, [None, *map(pa.py_buffer, buffers)])

    def _take(self, sizes: Numbers, kind: Any) -> Numbers:
        """The next bytes of each batch, joined."""
        starts, self._at = self._at, self._at + sizes
        if (self._at > self._ends).any():
            raise ValueError("A stored batch ends early.")
        if len(starts) == 1:
            joined = self._data[starts[0] : self._at[0]]
        else:
            joined = data_of(cut_ranges(self._data, starts, self._at))[: sizes.sum()]
        numbers: Numbers = joined.view(kind)
        return numbers if numbers.flags.aligned else numbers.copy()
