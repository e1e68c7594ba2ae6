"""Turns a map's pairs into its output: buffer, combine, partition, sort, spill and merge.

A full buffer is folded, if the job has a fold. If it is then still half full, it is sorted and
*spilled* to disk, as one run for each partition. With `sum`, and room for four pairs:

    b 1, a 1, b 1, c 1    fill the buffer, and fold to three pairs     spill 1    a 1, b 2, c 1
    c 1, a 1              are in the buffer when the map ends          spill 2    a 1, c 1
                          The spills are merged and folded again.      output     a 2, b 2, c 2

A map that never spills writes its buffer straight to its output. Where a spill falls depends on the
batches alone, so equal input gives equal bytes.
"""

from collections.abc import Iterator
from pathlib import Path

from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.map_output import Segment
from howdah_engine.runtime import heap
from howdah_engine.runtime.budget import Budget
from howdah_engine.runtime.counters import AttemptCounters
from howdah_engine.runtime.progress import ProgressMeter
from howdah_engine.shuffle.merge import RunMerger
from howdah_engine.shuffle.runs import RunWriter
from howdah_engine.shuffle.sorted_batch import Reader, SortedBatch
from howdah_engine.shuffle.stages import SortedInput, Stages
from howdah_engine.shuffle.tally import Tally

# The keys of pairs of this cost fit in the CPU's cache, where folding is twice as fast. So they
# are folded as soon as they have come, for as long as that leaves far fewer pairs.
_EARLY_FOLD_COST = 8 << 20


class MapBuffer:
    def __init__(
        self,
        stages: Stages,
        budget: Budget,
        scratch: Path,
        counters: AttemptCounters,
        progress: ProgressMeter,
    ) -> None:
        self._stages = stages
        self._budget, self._scratch = budget, scratch
        self._counters, self._progress = counters, progress
        self._reducers = stages.reducers
        self._batches: list[PairBatch] = []
        self._cost = 0
        self._folded_batches = 0  # This many of the first batches came from folding.
        self._folded_cost = 0
        self._folder = stages.folder
        self._folds_early = self._folder is not None
        self._is_sum = self._folder is not None and self._folder.is_sum
        self._tally = Tally(budget, counters) if self._is_sum else None
        self._spills: dict[Path, dict[int, Segment]] = {}

    def add(self, batch: PairBatch) -> None:
        self._counters.add(Counter.MAP_OUTPUT_RECORDS, len(batch))
        self._counters.add(Counter.MAP_OUTPUT_BYTES, batch.size_bytes())
        batch = self._folder.start(batch) if self._folder else batch
        for rest in self._tally.add(batch) if self._tally else [batch]:
            self._buffer(rest)

    def _buffer(self, batch: PairBatch) -> None:
        self._batches.append(batch)
        self._cost += batch.cost()
        if self._folds_early and self._cost - self._folded_cost >= _EARLY_FOLD_COST:
            # Floats are added to the totals so far, so that it does not matter where batches end.
            has_floats = "double" in str(batch.values.type)
            self._folds_early = self._fold(0 if has_floats else self._folded_batches) < 0.6
        if self._cost >= self._budget.buffer_cost:
            self._fold_all()
            if self._cost >= self._budget.buffer_cost // 2:
                self._spill()

    def finish(self, path: Path) -> int:
        """Write the map's output to `path`, and return its checksum."""
        for batch in self._tally.close() if self._tally else ():
            self._buffer(batch)
        self._fold_all()
        if self._spills and self._batches:
            self._spill()
        with RunWriter(path, self._reducers, self._counters) as writer:
            if self._spills:
                self._merge_spills(writer)
            elif self._batches:
                self._write_buffer(writer)
        self._counters.add(Counter.MAP_OUTPUT_MATERIALIZED_BYTES, writer.size_bytes)
        return writer.checksum

    def _take_from(self, first: int) -> PairBatch:
        """Remove the batches from `first` on, as one."""
        is_large = not first and self._cost > self._budget.buffer_cost // 2
        if is_large:
            heap.release_unused(self._budget)
        self._cost = self._folded_cost = self._folded_cost if first else 0
        self._folded_batches = first
        batch = PairBatch.concat(self._batches[first:])
        del self._batches[first:]
        if is_large:
            heap.release_unused(self._budget)
        return batch

    def _fold(self, first: int) -> float:
        """Fold the batches from `first` on into one, and return the share of pairs that is left."""
        assert self._folder
        before = sum(map(len, self._batches[first:]))
        folded = self._folder.fold_unsorted(self._take_from(first), self._budget.batch_cost)
        self._counters.add(Counter.COMBINE_INPUT_RECORDS, before)
        self._counters.add(Counter.COMBINE_OUTPUT_RECORDS, len(folded))
        self._batches.append(folded)
        self._cost += folded.cost()
        self._folded_batches, self._folded_cost = len(self._batches), self._cost
        return len(folded) / before

    def _fold_all(self) -> None:
        is_done = len(self._batches) == self._folded_batches <= 1
        if self._folder and not is_done:
            self._fold(0)

    def _spill(self) -> None:
        path = self._scratch / f"run-{len(self._spills)}"
        with RunWriter(path, self._reducers, self._counters) as writer:
            self._write_buffer(writer)
        self._spills[path] = writer.segments
        self._counters.add(Counter.SPILLS, 1)

    def _write_buffer(self, writer: RunWriter) -> None:
        partitioner = self._stages.partition if self._reducers > 1 else None
        pairs = SortedBatch(self._take_from(0), partitioner, are_distinct=self._is_sum)
        if self._stages.has_combiner:
            for partition, read in pairs.partitions(self._budget.batch_cost):
                writer.write(partition, self._combined(read))
                self._progress.tick()
        else:
            for stretch in pairs.stretches(self._budget.stored_batch_cost, self._budget.batch_cost):
                writer.write_stretch(stretch)
                self._progress.tick()

    def _combined(self, read: Reader) -> Iterator[PairBatch]:
        def count(batch: PairBatch) -> None:
            records = int(self._stages.records_per_key(batch).sum())
            self._counters.add(Counter.COMBINE_INPUT_RECORDS, records)

        combined: list[PairBatch] = []
        self._stages.combine(SortedInput(read, count), combined.append)
        self._counters.add(Counter.COMBINE_OUTPUT_RECORDS, sum(map(len, combined)))
        if combined:
            pairs = SortedBatch(PairBatch.concat(combined))
            combined.clear()
            yield from pairs.batches(self._budget.stored_batch_cost)

    def _merge_spills(self, writer: RunWriter) -> None:
        folder = self._folder
        for partition in sorted({number for spill in self._spills.values() for number in spill}):
            segments = [spill[partition] for spill in self._spills.values() if partition in spill]
            merge = RunMerger(segments, self._budget, self._scratch, self._counters, self._progress)
            batches = merge.batches(self._budget.stored_batch_cost)
            writer.write(partition, folder.fold_sorted(batches) if folder else batches)
        for path in self._spills:
            with on_local_disk(path):
                path.unlink()
