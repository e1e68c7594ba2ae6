"""Merges sorted runs in bounded memory. Pairs that tie come out in the order of their runs.

Each step takes, from the batches in memory, all the pairs that nothing still on disk can precede,
and sorts those together:

             in memory    on disk
    run 1    a c f        g k        Nothing on disk can precede e, the least of the last keys in
    run 2    b d e        h          memory. So this step gives a b c d e, and f waits.

If two batches of every run do not fit in memory, neighbouring runs are first merged to disk.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from uuid import uuid4

import numpy as np

from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.kernels.arrays import starts_from
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.map_output import Segment
from howdah_engine.runtime.budget import Budget
from howdah_engine.runtime.counters import AttemptCounters
from howdah_engine.runtime.progress import ProgressMeter
from howdah_engine.shuffle.runs import Run, RunWriter, open_runs
from howdah_engine.shuffle.sorted_batch import SortedBatch

# A step sorts at most this much, since a larger sort falls out of the CPU's cache.
_STEP_COST = 24 << 20


class RunMerger:
    def __init__(
        self,
        segments: Sequence[Segment],
        budget: Budget,
        scratch: Path,
        counters: AttemptCounters,
        progress: ProgressMeter,
    ) -> None:
        self._budget, self._scratch = budget, scratch
        self._counters, self._progress = counters, progress
        self._runs = open_runs(segments, budget.batch_cost, budget.merge_factor)
        self._own: dict[Run, Path] = {}  # Runs that this merge wrote, and so removes.
        self._pairs_read = self._pairs_given = 0

    @property
    def fraction(self) -> float:
        """The share of the pairs that the last pass has given. It reads far ahead of that."""
        runs = self._runs
        read = sum(run.bytes_read for run in runs) / (sum(r.size_bytes for r in runs) or 1)
        return read * self._pairs_given / (self._pairs_read or 1)

    def batches(self, batch_cost: int) -> Iterator[PairBatch]:
        start = 0
        while self._fitting(0) < len(self._runs):
            if start >= len(self._runs) - 1:
                start = 0
            end = start + self._fitting(start)
            self._runs[start:end] = [self._merge_to_disk(self._runs[start:end])]
            start += 1
        self._pairs_read = self._pairs_given = 0
        return self._merged(self._runs, batch_cost)

    def _fitting(self, start: int) -> int:
        """How many runs from `start` on can be merged at once. Any two can."""
        runs, window_cost = self._runs[start : start + self._budget.merge_factor], 0
        for count, run in enumerate(runs):
            window_cost += run.window_cost
            if count >= 2 and window_cost > self._budget.buffer_cost:
                return count
        return len(runs)

    def _merge_to_disk(self, runs: list[Run]) -> Run:
        with RunWriter(self._scratch / f"run-{uuid4()}", 1, self._counters) as writer:
            writer.write(0, self._merged(runs, self._budget.stored_batch_cost))
        self._counters.add(Counter.EXTRA_MERGES, 1)
        segment = writer.segments[0]
        [merged] = open_runs([segment])
        self._own[merged] = segment.path
        return merged

    def _merged(self, runs: list[Run], batch_cost: int) -> Iterator[PairBatch]:
        windows = [_Window(run) for run in runs]
        step_cost = min(_STEP_COST, self._budget.buffer_cost // 2)
        spare = step_cost - sum(run.window_cost for run in runs)
        while windows:
            for window in windows:
                self._pairs_read += window.fill(window.run.window_cost + max(0, spare) // len(runs))
            for batch in SortedBatch(_take_safe_pairs(windows)).batches(batch_cost):
                self._progress.tick()
                self._pairs_given += len(batch)
                yield batch
            windows = [window for window in windows if window.batches or window.has_more]
        self._counters.add(Counter.FILE_BYTES_READ, sum(run.bytes_read for run in runs))
        for path in filter(None, map(self._own.get, runs)):
            with on_local_disk(path):
                path.unlink()


class _Window:
    """The part of a run that has been read and not yet merged."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.batches: deque[PairBatch] = deque()
        self._costs: deque[int] = deque()

    @property
    def has_more(self) -> bool:
        return self.run.bytes_read < self.run.size_bytes

    def fill(self, cost: int) -> int:
        """Return how many pairs it has read."""
        pairs = 0
        while self.has_more and (
            len(self.batches) < 2 or sum(self._costs) + self.run.window_cost // 2 <= cost
        ):
            batch, its_cost = self.run.read()
            self.batches.append(batch)
            self._costs.append(its_cost)
            pairs += len(batch)
        return pairs

    def last_sort_key(self) -> tuple[bytes, bytes]:
        return self.batches[-1].sort_key_at(len(self.batches[-1]) - 1)

    def take(self, bound: tuple[bytes, bytes] | None, inclusive: bool) -> Iterator[PairBatch]:
        """Remove the pairs that sort before `bound`, or all if there is none."""
        bisect = bisect_right if inclusive else bisect_left
        while self.batches:
            batch = self.batches[0]
            count = len(batch)
            if bound and not bisect([batch.sort_key_at(count - 1)], bound):
                if bisect([batch.sort_key_at(0)], bound):
                    cut = bisect(range(count), bound, key=batch.sort_key_at)
                    self.batches[0] = batch.slice(cut, count)
                    yield batch.slice(0, cut)
                return
            self._costs.popleft()
            yield self.batches.popleft()


def _take_safe_pairs(windows: list[_Window]) -> PairBatch:
    """Remove from the windows all the pairs that nothing still on disk can precede."""
    limits = [(w.last_sort_key(), number) for number, w in enumerate(windows) if w.has_more]
    bound, limiting = min(limits) if limits else (None, 0)
    # More pairs that equal the bound may follow in the limiting run, and they precede later runs'.
    taken = [list(w.take(bound, number <= limiting)) for number, w in enumerate(windows)]
    safe = PairBatch.concat(list(chain.from_iterable(taken)))
    if bound and safe.order is not None:
        # A key is shown as it first came, even if the values that it came with sort later.
        for window, parts in zip(windows[:limiting], taken, strict=False):
            if parts and parts[-1].sort_key_at(len(parts[-1]) - 1)[0] == bound[0]:
                break
            if window.batches and window.batches[0].keys.bytes_at(0) == bound[0]:
                keys = Keys.concat([window.batches[0].keys.slice(0, 1), safe.keys])
                return replace(safe, keys=keys, starts=starts_from(np.append(0, safe.counts())))
    return safe
