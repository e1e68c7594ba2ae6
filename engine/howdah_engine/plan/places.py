"""The places all over a job's input from which a trial takes its sample.

The input's bytes are cut into 64 equal stretches, and a place is the start of a small piece at a
random offset in each. A look at that piece tells how many records its stretch holds. A sample takes
the same share of each stretch: of two with 900 and 100 records, a sample of 50 takes 45 and 5.
"""

import random
import sys
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from math import ceil
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa

from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats import InputFormat, Parquet
from howdah_engine.formats.base import BadRecord, Batch, Column, Lines, Piece, ReadStats
from howdah_engine.formats.compression import compression_of
from howdah_engine.plan import read_ahead
from howdah_engine.plan.input_types import is_typed
from howdah_engine.plan.splits import READ_BATCH_BYTES, read_split
from howdah_engine.protocol.messages import Split

MAX_SAMPLE_BYTES = 16 << 20
LEAST_BATCH_BYTES = 16 << 10
_PLACES = 64
_LEAST_PLACES = 8  # Where places are slow to reach, the time below allows fewer than all.
_LOOKING_S = 0.3
_READING_S = 0.05
_MAX_INPUTS = 16  # Up to so many inputs each get a place, however small they are.
_PIECES_PER_PLACE = 8
_LEAST_PIECE_BYTES = 512 << 10
_GOLDEN_RATIO = 0.6180339887
_NUMBER = attrgetter("number")


@dataclass(frozen=True)
class Place:
    number: int  # Places are numbered in the input's order.
    piece: Piece
    records: float  # How many records of the input it stands for.
    record_bytes: float
    is_counted: bool = True  # If not, `records` is only how many were seen.


class Take(NamedTuple):
    """The records of a place from one position up to another, or to the end of its piece."""

    place: Place
    start: int
    stop: int | None


@dataclass(frozen=True)
class Places:
    spread: list[Place]  # However few of the first are taken, they lie all over the input.
    are_everything: bool  # Their pieces make up the whole input.
    reading_s: float = 0.0  # Reading a record takes no longer than this.
    has_uncut_files: bool = False  # Of some large files, a sample has only the start.
    unit: int = (
        1  # Takes are multiples of this, so that a `@batch(size=)` mapper gets full batches.
    )

    @property
    def records(self) -> float:
        return sum(place.records for place in self.spread)

    def sample(self, records: float, most_places: int = sys.maxsize) -> list[Take]:
        """About so many records, in the input's order. A first take is not timed, so two come."""
        units = records / self.unit
        chosen = sorted(self.spread[: min(max(2, ceil(units)), most_places)], key=_NUMBER)
        share = units / (sum(place.records for place in chosen) or 1)
        if len(chosen) == 1:
            half = self.unit * ceil(units / 2)
            return [Take(chosen[0], 0, half), Take(chosen[0], half, 2 * half)]
        return [Take(place, 0, self.unit * ceil(share * place.records)) for place in chosen]

    def everything(self) -> list[Take]:
        return [Take(place, 0, None) for place in sorted(self.spread, key=_NUMBER)]


def find_places(fs: FileSystem, format: InputFormat, splits: Sequence[Split]) -> Places:
    indexed = [each for split in splits for each in read_split(split)]
    indexed = [(index, piece) for index, piece in indexed if _weight(piece)]
    total = sum(_weight(piece) for _, piece in indexed)
    is_small = format.reads_files and total <= MAX_SAMPLE_BYTES and len(indexed) <= 4 * _PLACES
    is_all = is_small or (not format.reads_files and total <= _PLACES)
    pieces = (
        _all_pieces(fs, format, indexed, total) if is_all else _some_pieces(fs, format, indexed)
    )

    order = sorted(range(len(pieces)), key=lambda number: number * _GOLDEN_RATIO % 1)
    read_ahead.before_sampling(fs, format, (pieces[number][0] for number in order))
    deadline, least = time.monotonic() + _LOOKING_S, _LEAST_PLACES if format.reads_files else 1
    places: list[Place] = []
    for number in order:
        if not is_small and len(places) >= least and time.monotonic() > deadline:
            break
        piece, weight = pieces[number]
        records, seen, is_counted = _look(fs, format, piece, deadline)
        record_bytes = seen / max(1, records) if piece.path else LEAST_BATCH_BYTES
        places.append(Place(number, piece, records * weight / seen, record_bytes, is_counted))
    grown = total / (sum(pieces[place.number][1] for place in places) or 1)
    are_everything = is_all and len(places) == len(pieces) and all(p.is_counted for p in places)
    spread = [replace(place, records=place.records * grown) for place in places]
    reading_s = _reading_s(fs, format, places[0].piece) if places else 0
    firsts = (p.piece for p in places if p.piece.path and not p.piece.start)
    large = (piece for piece in firsts if piece.size_bytes > 2 * _LEAST_PIECE_BYTES)
    has_uncut_files = any(fs.status(piece.path).size_bytes == piece.size_bytes for piece in large)
    return Places(spread, are_everything, reading_s, has_uncut_files)


def _reading_s(fs: FileSystem, format: InputFormat, piece: Piece) -> float:
    """The time that reading a record takes, in a map that reads on and on."""
    records, start_s = 0, time.monotonic()
    reader: Any = format.batches(fs, piece, READ_BATCH_BYTES, ReadStats())
    with closing(reader):
        for batch in reader:
            records += len(batch)
            if time.monotonic() > start_s + _READING_S:
                break
    return (time.monotonic() - start_s) / max(1, records)


def _weight(piece: Piece) -> int:
    """A piece that is no file's has no true size, so all such count alike."""
    return piece.size_bytes if piece.path else 1


def _all_pieces(
    fs: FileSystem, format: InputFormat, indexed: list[tuple[int, Piece]], total: int
) -> list[tuple[Piece, float]]:
    size_bytes = max(LEAST_BATCH_BYTES, total // _PLACES)
    firsts = (piece for _, piece in indexed if not (piece.path and piece.start))
    return [(each, _weight(each)) for p in firsts for each in _cut_again(fs, format, p, size_bytes)]


def _some_pieces(
    fs: FileSystem, format: InputFormat, indexed: list[tuple[int, Piece]]
) -> list[tuple[Piece, float]]:
    """Pieces in the input's order, each with the weight of all that it stands for."""
    starts = list(accumulate((_weight(piece) for _, piece in indexed), initial=0))
    dice, stretch = random.Random(0), starts[-1] / _PLACES
    offsets = {(number + dice.random()) * stretch: stretch for number in range(_PLACES)}
    if indexed[-1][0] < _MAX_INPUTS:
        for _, own in groupby(range(len(indexed)), lambda at: indexed[at][0]):
            first, *_, last = 2 * list(own)
            if not any(starts[first] <= offset < starts[last + 1] for offset in offsets):
                offsets[starts[first]] = starts[last + 1] - starts[first]
    hits = []
    for offset, weight in sorted(offsets.items()):
        index, piece = indexed[at := bisect_right(starts, offset) - 1]
        hits.append(((index, piece.path or at), piece, piece.start + offset - starts[at], weight))

    found: list[tuple[Piece, float]] = []
    for _, group in groupby(hits, lambda hit: hit[0]):
        own_hits = list(group)
        piece = own_hits[0][1]
        # Files that repeat each other must not all be cut at the same offsets.
        count = _PIECES_PER_PLACE * (len(own_hits) + dice.random())
        file_bytes = fs.status(piece.path).size_bytes if piece.path else 0
        fine = _cut_again(fs, format, piece, max(_LEAST_PIECE_BYTES, int(file_bytes / count)))
        weights: dict[int, float] = defaultdict(float)
        for _, _, offset, weight in own_hits:
            weights[max(0, bisect_right(fine, offset, key=lambda each: each.start) - 1)] += weight
        found += [(fine[number], weight) for number, weight in weights.items()]
    return found


def _cut_again(fs: FileSystem, format: InputFormat, piece: Piece, size_bytes: int) -> list[Piece]:
    """Cut the whole file of one of the plan's pieces, and keep what the plan knows of it."""
    if not piece.path:
        return [piece]
    return [
        replace(
            piece,
            version=each.version,
            start=each.start,
            end=each.end,
            detail=each.detail or piece.detail,
        )
        for each in format.pieces(fs, fs.status(piece.path), size_bytes)
    ]


def _look(
    fs: FileSystem, format: InputFormat, piece: Piece, deadline: float
) -> tuple[int, int, bool]:
    """Some records of a piece, the weight that they have in it, and whether that is known."""
    if isinstance(format, Parquet) and is_typed(format):
        from howdah_engine.formats.parquet.reader import count_rows

        return count_rows(fs, piece), piece.size_bytes, True
    # A decompressor reads well ahead of the records that it has given.
    is_compressed = compression_of(piece.path, format.stated_compression)
    enough_bytes = 1 << 20 if is_compressed else LEAST_BATCH_BYTES
    records, stats = 0, ReadStats()
    reader: Any = format.batches(fs, piece, 2 * LEAST_BATCH_BYTES, stats)
    with closing(reader):
        for batch in reader:
            records += len(batch)
            is_late = time.monotonic() > deadline
            if piece.path and enough_bytes <= stats.bytes_read < piece.size_bytes:
                if records >= 16 or is_late:
                    return records, stats.bytes_read, True
            elif is_late and not (piece.path and stats.bytes_read):
                return records, _weight(piece), False
    return records, _weight(piece), True


def taken(take: Take, batches: Iterator[Batch]) -> Iterator[Batch]:
    """The records of `take`, out of all the batches of its piece."""
    first = 0
    for batch in batches:
        end = first + len(batch)
        stop = len(batch) if take.stop is None else min(take.stop, end) - first
        if (start := max(0, take.start - first)) < stop:
            yield batch if stop - start == len(batch) else _Slice(batch, start, stop)
        if take.stop is not None and end >= take.stop:
            return
        first = end


class _Slice(Batch):
    def __init__(self, batch: Batch, start: int, stop: int) -> None:
        self._batch, self._start, self._stop = batch, start, stop
        self.place: Callable[[int], str] = lambda index: batch.place(start + index)

    def __len__(self) -> int:
        return self._stop - self._start

    def records(self) -> list[Any]:
        return self._batch.records()[self._start : self._stop]

    def whole_record(self, index: int) -> Any:
        return self._batch.whole_record(self._start + index)

    def bad_records(self) -> Mapping[int, BadRecord]:
        bad = self._batch.bad_records().items()
        return {at - self._start: record for at, record in bad if self._start <= at < self._stop}

    def expect_arrow(self) -> None:
        self._batch.expect_arrow()

    def arrow(self) -> "pa.Array | pa.RecordBatch":
        bad_before = sum(at < self._start for at in self._batch.bad_records())
        good = len(self) - len(self.bad_records())
        return self._batch.arrow().slice(self._start - bad_before, good)

    def columns(self) -> Lines | Mapping[Any, Column] | tuple[Column, Column] | None:
        match columns := self._batch.columns():
            case Lines(starts=starts, ends=ends):
                return replace(columns, starts=self._cut(starts), ends=self._cut(ends))
            case (keys, values):
                return self._cut(keys), self._cut(values)
            case Mapping():
                return {name: self._cut(column) for name, column in columns.items()}
        return None

    def pairs(self) -> tuple[Column, Column] | None:
        pairs = self._batch.pairs()
        return (self._cut(pairs[0]), self._cut(pairs[1])) if pairs else None

    def rows(self) -> "pa.StructArray | None":
        rows = self._batch.rows()
        return None if rows is None else self._cut(rows)

    def _cut(self, column: Any) -> Any:
        return column[self._start : self._stop]
