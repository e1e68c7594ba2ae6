"""A reduce task, for every kind of job: fetch the maps' output, merge it, and reduce it.

As in Hadoop, each of those three phases makes a third of the task's progress.
"""

from collections.abc import Callable, Iterator

from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import show
from howdah_engine.protocol.map_output import Segment
from howdah_engine.protocol.messages import HotKey
from howdah_engine.runtime import heap
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.counters import AttemptCounters
from howdah_engine.shuffle.merge import RunMerger
from howdah_engine.shuffle.stages import SortedInput, Stages


def fetch_segments(context: Context) -> list[Segment]:
    """Wait until this reduce's part of every map's output is on a local disk."""
    maps, fetched = context.assignment.maps, 0

    def on_fetched(count: int) -> None:
        nonlocal fetched
        fetched = count
        context.progress.tick()

    context.progress.start_phase("shuffle", lambda: fetched / (maps or 1) / 3)
    segments = context.host.fetch(on_fetched)
    context.counters.add(Counter.SHUFFLED_MAPS, maps)
    context.counters.add(Counter.MERGED_MAP_OUTPUTS, len(segments))
    context.counters.add(Counter.REDUCE_SHUFFLE_BYTES, sum(each.size_bytes for each in segments))
    return segments


def run_reduce(
    context: Context, make_stages: Callable[[], Stages], segments: list[Segment]
) -> None:
    counters, progress = context.counters, context.progress
    counters.show(
        Counter.REDUCE_INPUT_GROUPS, Counter.REDUCE_INPUT_RECORDS, Counter.REDUCE_OUTPUT_RECORDS
    )

    def merged() -> Iterator[PairBatch]:
        progress.start_phase("sort")
        merge = RunMerger(segments, context.budget, context.scratch, counters, progress)
        batches = merge.batches(context.budget.batch_cost)
        progress.start_phase("reduce", lambda: (2 + merge.fraction * progress.share_taken()) / 3)
        return batches

    stages = make_stages()
    stages.reduce(SortedInput(merged, _InputCounter(stages, counters).note))


class _InputCounter:
    """Counts keys and records as they pass, and finds the key that has the most records."""

    def __init__(self, stages: Stages, counters: AttemptCounters) -> None:
        self._stages, self._counters = stages, counters
        self._last_key: bytes | None = None
        self._last_count = self._most = 0

    def note(self, batch: PairBatch) -> None:
        heap.collect_cycles()
        counts, counters = self._stages.records_per_key(batch), self._counters
        counters.add(Counter.REDUCE_INPUT_RECORDS, int(counts.sum()))
        continues_key = batch.keys.bytes_at(0) == self._last_key
        counts[0] += self._last_count if continues_key else 0
        self._last_key, self._last_count = batch.keys.bytes_at(len(counts) - 1), int(counts[-1])
        if counts[largest := int(counts.argmax())] > self._most:
            self._most = int(counts[largest])
            counters.hot_key = HotKey(key=show(batch.keys.key_at(largest), 80), records=self._most)
        counters.add(Counter.REDUCE_INPUT_GROUPS, len(counts) - continues_key)
