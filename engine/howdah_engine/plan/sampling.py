"""Chooses the key ranges of `total_order`, by running the mapper on a sample of the input.

The sample is spread evenly over the input's bytes, so sorted input is cut as well as any other. It
depends on the data and the settings alone. Each sampled key is weighted by how many it stands for.

For example, with the weights {apple: 2, banana: 1, cherry: 9, date: 2, fig: 2} and 3 reducers, the
first range should weigh 16/3. It stops before cherry, of which under half would fit. The second
should weigh half of the 13 that are left, and takes cherry alone. The bounds are the shortest
prefixes that part the ranges: "c" and "d".
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import groupby, islice, takewhile
from operator import eq, itemgetter
from typing import Any, NamedTuple

import numpy as np

from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats.base import Batch, Piece
from howdah_engine.formats.compression import compression_of
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.reading.format import FilelessInput
from howdah_engine.plan import read_ahead
from howdah_engine.plan.listing import Listing
from howdah_engine.plan.splits import pieces_of
from howdah_engine.runtime.context import Context
from howdah_engine.shuffle.stages import Stages

_BATCH_BYTES = 16 << 10
_PIECES_PER_REDUCER = 20
_MIN_PIECES, _MAX_PIECES = 100, 4000
# A file that cannot be cut is read through instead, up to this many batches for all such files.
_MAX_BATCHES = 16_384
_FILELESS_PIECE_BYTES = 64 << 20
_KEYS_PER_BATCH = 200
_MAX_KEY_BYTES = 16 << 10
_MAX_SAMPLE_BYTES = 32 << 20
_BYTES_PER_ENTRY = 120


class _SampledPiece(NamedTuple):
    """A piece of the input to take a sample from."""

    input_index: int
    piece: Piece
    is_small: bool  # The first batch of a small piece can stand for all of the piece.
    weight: float = 1.0  # The number of such pieces that this one stands for.


def range_bounds(
    context: Context, stages: Stages, listings: list[Listing], reducers: int
) -> list[bytes]:
    """The sort bytes at which each partition but the first begins. Few keys give fewer bounds."""
    wanted = min(max(_MIN_PIECES, _PIECES_PER_REDUCER * reducers), _MAX_PIECES)
    pieces = _thinned(_all_pieces(context, listings, wanted), wanted)
    max_batches = _MAX_BATCHES // max(1, sum(not sampled.is_small for sampled in pieces))
    sample = _Sample()

    def batches(own: list[_SampledPiece]) -> Iterator[Batch]:
        format = context.definition.input_format(own[0].input_index)
        read_ahead.before_sampling(context.host.fs, format, (sampled.piece for sampled in own))
        for sampled in own:
            for batch, sample.weight in _read(context, sampled, max_batches):
                context.progress.tick()
                yield batch

    for input_index, own in groupby(pieces, itemgetter(0)):
        stages.map(input_index, batches(list(own)), sample.add)
    return sample.bounds(reducers)


def _all_pieces(context: Context, listings: list[Listing], wanted: int) -> list[_SampledPiece]:
    fs, definition = context.host.fs, context.definition
    formats = [definition.input_format(index) for index in range(len(context.assignment.inputs))]
    total_bytes = sum(file.size_bytes for listing in listings for file in listing.files)
    size = max(_BATCH_BYTES, total_bytes // wanted)
    pieces: list[_SampledPiece] = []
    for index, (format, listing) in enumerate(zip(formats, listings, strict=True)):
        if isinstance(format, FilelessInput):
            pieces += (
                _SampledPiece(index, piece, False) for piece in format.plan(_FILELESS_PIECE_BYTES)
            )
        read_ahead.before_cutting(fs, format, listing.files, size)
        for file in listing.files:
            for piece in pieces_of(fs, listing, format, file, size):
                is_plain = not compression_of(file.path, format.stated_compression)
                is_small = piece.size_bytes <= 2 * size and is_plain
                pieces.append(_SampledPiece(index, piece, is_small))
    return pieces


def _thinned(pieces: list[_SampledPiece], wanted: int) -> list[_SampledPiece]:
    """About `wanted` of the pieces, each chosen in proportion to its size."""
    if len(pieces) <= 2 * wanted:
        return pieces
    sizes = np.array([max(1, sampled.piece.size_bytes) for sampled in pieces])
    step = sizes.sum() / wanted
    chosen = np.bincount(np.cumsum(sizes).searchsorted((np.arange(wanted) + 0.5) * step))
    return [
        pieces[i]._replace(weight=float(chosen[i] * step / sizes[i]))
        for i in np.flatnonzero(chosen)
    ]


def _read(
    context: Context, sampled: _SampledPiece, max_batches: int
) -> Iterator[tuple[Batch, float]]:
    """Yield some of a piece's batches, each with the number of batches that it stands for."""
    stats, piece = context.input.stats, sampled.piece
    before, stats.overrun_bytes = stats.bytes_read, 0
    context.input.move_to(piece)
    format = context.definition.input_format(sampled.input_index)
    reader: Any = format.batches(context.host.fs, piece, _BATCH_BYTES, stats)
    # A piece may start within a record, and so seem broken. The maps report what really is.
    is_guessed = format.guesses_cuts and piece.start > 0
    with closing(reader), suppress(*[BadInput] * is_guessed):
        if sampled.is_small:
            for batch in islice(reader, 1):
                share = max(1, stats.bytes_read - before) / max(1, piece.size_bytes)
                yield batch, sampled.weight / min(1, share)
            return
        # The piece's length in batches is not known, so the gaps widen as it goes on.
        due = 0
        for number, batch in enumerate(islice(reader, max_batches)):
            context.progress.tick()
            if number == due:
                gap = 1 + number // 32
                due += gap
                yield batch, sampled.weight * gap


class _Sample:
    def __init__(self) -> None:
        self.weight = 1.0
        self._weights: dict[bytes, float] = {}
        self._size_bytes = 0

    def add(self, pairs: PairBatch) -> None:
        rows = np.arange(len(pairs))
        if len(pairs) > _KEYS_PER_BATCH:
            random = np.random.RandomState(len(self._weights))
            rows = random.randint(len(pairs), size=_KEYS_PER_BATCH)
        weight = self.weight * len(pairs) / len(rows)
        for key in pairs.keys.take(rows).whole_bytes().to_pylist():
            key = key[:_MAX_KEY_BYTES]
            self._size_bytes += 0 if key in self._weights else len(key) + _BYTES_PER_ENTRY
            self._weights[key] = self._weights.get(key, 0) + weight
        if self._size_bytes > _MAX_SAMPLE_BYTES:
            self._halve()

    def bounds(self, reducers: int) -> list[bytes]:
        """Each range takes an equal share of the weight that the ranges before it have left."""
        bounds: list[bytes] = []
        left, taken, previous = sum(self._weights.values()), 0.0, b""
        for key, weight in sorted(self._weights.items()):
            ranges_left = reducers - len(bounds)
            if ranges_left > 1 and taken and taken + weight / 2 >= left / ranges_left:
                shared_bytes = sum(takewhile(bool, map(eq, previous, key)))
                bounds.append(key[: shared_bytes + 1])
                left, taken = left - taken, 0.0
            taken, previous = taken + weight, key
        return bounds

    def _halve(self) -> None:
        """Keep the heavier of each two neighbouring keys, with the weight of both."""
        items = sorted(self._weights.items())
        twos = (items[at : at + 2] for at in range(0, len(items), 2))
        self._weights = {max(two, key=itemgetter(1))[0]: sum(w for _, w in two) for two in twos}
        self._size_bytes = sum(len(key) + _BYTES_PER_ENTRY for key in self._weights)
