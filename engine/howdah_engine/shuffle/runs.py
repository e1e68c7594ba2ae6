"""A run is one partition's pairs in sorted order, as a series of stored batches in a `Segment`.

After the last batch comes the cost of the largest two in a row, from which a merge knows what
memory it needs, and whether there is only one. The version is that of the file around the run.
"""

import io
import os
import struct
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, repeat
from operator import add, itemgetter
from pathlib import Path
from typing import Protocol, Self, TypeVar

import numpy as np
from crc32c import crc32c

from howdah_common.errors import UsageError
from howdah_engine.columnar.pair_batch import COST_PER_BYTE, COST_PER_PAIR, PairBatch
from howdah_engine.kernels.arrays import Numbers
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.map_output import (
    FIRST_CHECKSUM,
    SMALL_SEGMENT_BYTES,
    DamagedMapOutput,
    MapOutputWriter,
    Segment,
)
from howdah_engine.runtime.counters import AttemptCounters
from howdah_engine.shuffle.sorted_batch import SortedBatch, Stretch
from howdah_engine.shuffle.stored_batches import HEADER, decode, encode

CountT = TypeVar("CountT", int, Numbers)

_TRAILER = struct.Struct("<Q?")
_WRITE_BUFFER_BYTES = 256 << 10
_READ_AHEAD_BYTES = 16 << 10


class RunWriter:
    """Writes a file of runs, at most one for each partition, in rising order."""

    def __init__(self, path: Path, partitions: int, counters: AttemptCounters) -> None:
        self._path, self._counters = path, counters
        with on_local_disk(path):
            self._file = io.BufferedWriter(io.FileIO(path, "w"), _WRITE_BUFFER_BYTES)
        self._writer = MapOutputWriter(self._file, partitions)
        self._pairs = self.size_bytes = self.checksum = 0
        # These describe the run that is being written.
        self._partition = self._window_cost = self._last_cost = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Finish the file and count it, unless the writing has failed."""
        with self._file.raw:  # Unlike the buffered file's `close`, this one's writes nothing.
            if not error_type:
                with on_local_disk(self._path):
                    self._end_run()
                    self.checksum, self.size_bytes = self._writer.finish(), self._writer.size_bytes
                    self._file.close()
                self._counters.add(Counter.SPILLED_RECORDS, self._pairs)
                self._counters.add(Counter.FILE_BYTES_WRITTEN, self.size_bytes)

    @property
    def segments(self) -> dict[int, Segment]:
        """Each partition's run, once the file is finished."""
        return self._writer.segments(self._path)

    def write(self, partition: int, batches: Iterable[PairBatch]) -> None:
        for batch in batches:
            self.write_stretch(Stretch(batch, np.array([0, len(batch)]), [partition]))

    def write_stretch(self, stretch: Stretch) -> None:
        stored, partitions = list(encode(stretch.batch, stretch.cuts)), stretch.partitions
        sizes = np.fromiter(map(len, stored), np.int64, len(stored))
        costs = _cost(sizes, np.diff(stretch.cuts)).tolist()
        with on_local_disk(self._path):
            if len(set(partitions)) == len(partitions) > 2:
                # Only the first and the last of these runs can have batches in another stretch.
                self._write_batch(partitions[0], stored[0], costs[0])
                self._end_run()
                trailers = map(_TRAILER.pack, costs[1:-1], repeat(True))
                self._writer.write_whole(partitions[1:-1], list(map(add, stored[1:-1], trailers)))
                self._write_batch(partitions[-1], stored[-1], costs[-1])
            else:
                for partition, data, cost in zip(partitions, stored, costs, strict=True):
                    self._write_batch(partition, data, cost)
        self._pairs += len(stretch.batch)

    def _write_batch(self, partition: int, data: bytes, cost: int) -> None:
        if partition != self._partition:
            self._end_run()
            self._partition = partition
        self._writer.write(partition, data)
        self._window_cost = max(self._window_cost, self._last_cost + cost)
        self._last_cost = cost

    def _end_run(self) -> None:
        if self._window_cost:
            is_single = self._window_cost == self._last_cost
            self._writer.write(self._partition, _TRAILER.pack(self._window_cost, is_single))
            self._window_cost = self._last_cost = 0


class Run(Protocol):
    """It is read once. It keeps no file open, so any number can be merged at a time."""

    size_bytes: int
    bytes_read: int
    window_cost: int  # That of the largest two batches in a row, which a merge must hold.

    def read(self) -> tuple[PairBatch, int]:
        """The next batch, and its cost."""


def open_runs(segments: Sequence[Segment], most_cost: int = 0, most_runs: int = 0) -> list[Run]:
    """Small runs that are neighbours become one, of at most `most_cost` and `most_runs`."""
    trailers = _read_all(segments, _TRAILER.size)
    runs: list[Run] = []
    small = None
    for segment, (cost, is_single) in zip(segments, map(_TRAILER.unpack, trailers), strict=True):
        if not is_single or segment.size_bytes > SMALL_SEGMENT_BYTES:
            runs.append(_LargeRun(segment, cost))
            small = None
            continue
        if not small or small.window_cost + cost > most_cost or len(small.segments) >= most_runs:
            runs.append(small := _SmallRuns())
        small.segments.append(segment)
        small.size_bytes += segment.size_bytes
        small.window_cost += cost
    return runs


class _LargeRun:
    def __init__(self, segment: Segment, window_cost: int) -> None:
        self.size_bytes, self.bytes_read, self.window_cost = segment.size_bytes, 0, window_cost
        self._segment, self._checksum = segment, FIRST_CHECKSUM

    def read(self) -> tuple[PairBatch, int]:
        path, offset, _, expected = self._segment
        start, left = offset + self.bytes_read, self.size_bytes - self.bytes_read - _TRAILER.size
        with on_local_disk(path), io.FileIO(path) as file:
            size = HEADER.size + HEADER.unpack(_read(file, start, HEADER.size))[0]
            if size > left:
                raise _damaged(path)
            data = _read(file, start, size)
            trailer = _read(file, start + size, _TRAILER.size) if size == left else b""
        self.bytes_read += size + len(trailer)
        self._checksum = crc32c(trailer, crc32c(data, self._checksum))
        if trailer and self._checksum != expected:
            raise _damaged(path)
        try:
            batch = decode([data])
        except (ValueError, UsageError):
            raise _damaged(path) from None
        return batch, _cost(size, len(batch))


class _SmallRuns:
    """Runs of one small batch each, which are read at once and sorted into one batch."""

    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self.size_bytes = self.bytes_read = self.window_cost = 0

    def read(self) -> tuple[PairBatch, int]:
        stored = _read_all(self.segments)
        for segment, data in zip(self.segments, stored, strict=True):
            if crc32c(data, FIRST_CHECKSUM) != segment.checksum:
                raise _damaged(segment.path)
        self.bytes_read, batch = self.size_bytes, decode(stored)
        if len(stored) > 1:
            batch = PairBatch.concat(list(SortedBatch(batch).batches(sys.maxsize // 2)))
        return batch, self.window_cost


def _read_all(segments: Sequence[Segment], last_bytes: int = 0) -> list[bytes]:
    """Read the segments, or their last bytes, many at a time: a call costs more than they do."""
    by_path, found = defaultdict[Path, list[int]](list), [b""] * len(segments)
    paths = list(map(itemgetter(0), segments))
    for path, numbers in groupby(range(len(paths)), paths.__getitem__):
        by_path[path] += numbers
    for path, wanted in by_path.items():
        with on_local_disk(path), io.FileIO(path) as file:
            window, first, last = b"", 0, 0
            for number in wanted:
                _, start, size, _ = segments[number]
                end = start + size
                start = end - last_bytes if last_bytes else start
                if start < first or end > last:
                    first = max(0, start)
                    window = os.pread(file.fileno(), max(end - start, _READ_AHEAD_BYTES), first)
                    last = first + len(window)
                    if start < first or end > last:
                        raise _damaged(path)
                found[number] = window[start - first : end - first]
    return found


def _read(file: io.FileIO, start: int, size: int) -> bytes:
    data = os.pread(file.fileno(), size, start)
    if len(data) != size:
        raise _damaged(file.name)
    return data


def _damaged(path: object) -> DamagedMapOutput:
    return DamagedMapOutput(f"{path} is not as it was written.")


def _cost(size_bytes: CountT, pairs: CountT) -> CountT:
    cost: CountT = COST_PER_BYTE * size_bytes + COST_PER_PAIR * pairs
    return cost
