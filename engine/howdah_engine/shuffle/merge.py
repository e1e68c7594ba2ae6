"""Merges sorted runs in bounded memory. Pairs that tie come out in the order of their runs.

Each step takes, from the blocks in memory, all the pairs that nothing still on disk can precede,
and sorts those together. If two blocks of every run do not fit, neighbouring runs are merged first.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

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
from howdah_engine.runtime.scratch import ScratchSpace
from howdah_engine.shuffle.runs import Run, writing_runs
from howdah_engine.shuffle.sorted_batch import SortedBatch

# Reading further ahead saves no calls worth saving, and the sort falls out of the CPU's cache.
_STEP_COST = 24 << 20


class Merge:
    def __init__(
        self,
        segments: Sequence[Segment],
        budget: Budget,
        scratch: ScratchSpace,
        counters: AttemptCounters,
        progress: ProgressMeter,
    ) -> None:
        self._budget, self._scratch = budget, scratch
        self._counters, self._progress = counters, progress
        self._runs = [Run(segment) for segment in segments]
        self._own: set[Run] = set()  # Runs that this merge wrote, and so removes.

    @property
    def fraction(self) -> float:
        """How far the last pass has come."""
        runs = self._runs
        return sum(run.bytes_read for run in runs) / (sum(r.segment.size_bytes for r in runs) or 1)

    def blocks(self, block_cost: int) -> Iterator[PairBatch]:
        start = 0
        while self._fitting(0) < len(self._runs):
            if start >= len(self._runs) - 1:
                start = 0
            end = start + self._fitting(start)
            self._runs[start:end] = [self._merge_to_disk(self._runs[start:end])]
            start += 1
        return self._merged(self._runs, block_cost)

    def _fitting(self, start: int) -> int:
        """How many runs from `start` on can be merged at once. Any two can."""
        runs, weight = self._runs[start : start + self._budget.merge_factor], 0
        for count, run in enumerate(runs):
            weight += run.weight
            if count >= 2 and weight > self._budget.buffer_cost:
                return count
        return len(runs)

    def _merge_to_disk(self, runs: list[Run]) -> Run:
        with writing_runs(self._scratch.new_file(), 1) as writer:
            writer.write(0, self._merged(runs, self._budget.stored_block_cost))
        self._counters.add(Counter.EXTRA_MERGES, 1)
        self._counters.add(Counter.SPILLED_RECORDS, writer.pairs)
        self._counters.add(Counter.FILE_BYTES_WRITTEN, writer.size_bytes)
        merged = Run(writer.segments[0])
        self._own.add(merged)
        return merged

    def _merged(self, runs: list[Run], block_cost: int) -> Iterator[PairBatch]:
        windows = [_Window(run) for run in runs]
        spare = min(_STEP_COST, self._budget.buffer_cost // 2) - sum(run.weight for run in runs)
        while windows:
            for window in windows:
                window.fill(window.run.weight + max(0, spare) // len(runs))
            for block in SortedBatch(_take_safe_pairs(windows)).blocks(block_cost):
                self._progress.tick()
                yield block
            windows = [window for window in windows if window.blocks or window.run.has_more]
        self._counters.add(Counter.FILE_BYTES_READ, sum(run.bytes_read for run in runs))
        for run in self._own.intersection(runs):
            with on_local_disk(run.segment.path):
                run.segment.path.unlink()


class _Window:
    """The part of a run that has been read and not yet merged."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.blocks: deque[PairBatch] = deque()
        self._costs: deque[int] = deque()

    def fill(self, cost: int) -> None:
        while self.run.has_more and (
            len(self.blocks) < 2 or sum(self._costs) + self.run.weight // 2 <= cost
        ):
            block, block_cost = self.run.read()
            self.blocks.append(block)
            self._costs.append(block_cost)

    def last_rank(self) -> tuple[bytes, bytes]:
        return self.blocks[-1].rank_at(len(self.blocks[-1]) - 1)

    def take(self, bound: tuple[bytes, bytes] | None, inclusive: bool) -> Iterator[PairBatch]:
        """Remove the pairs that sort before `bound`, or all if there is none."""
        bisect = bisect_right if inclusive else bisect_left
        while self.blocks:
            block = self.blocks[0]
            count = len(block)
            if bound and not bisect([block.rank_at(count - 1)], bound):
                if bisect([block.rank_at(0)], bound):
                    cut = bisect(range(count), bound, key=block.rank_at)
                    self.blocks[0] = block.slice(cut, count)
                    yield block.slice(0, cut)
                return
            self._costs.popleft()
            yield self.blocks.popleft()


def _take_safe_pairs(windows: list[_Window]) -> PairBatch:
    limits = [(w.last_rank(), number) for number, w in enumerate(windows) if w.run.has_more]
    bound, limiting = min(limits) if limits else (None, 0)
    # More pairs that equal the bound may follow in the limiting run, and they precede later runs'.
    taken = [list(w.take(bound, number <= limiting)) for number, w in enumerate(windows)]
    chunk = PairBatch.concat(list(chain.from_iterable(taken)))
    if bound and chunk.order is not None:
        # A key is shown as it first came, even if the values that it came with sort later.
        for window, parts in zip(windows[:limiting], taken, strict=False):
            if parts and parts[-1].rank_at(len(parts[-1]) - 1)[0] == bound[0]:
                break
            if window.blocks and window.blocks[0].keys.bytes_at(0) == bound[0]:
                keys = Keys.concat([window.blocks[0].keys.slice(0, 1), chunk.keys])
                return replace(chunk, keys=keys, starts=starts_from(np.append(0, chunk.counts())))
    return chunk
