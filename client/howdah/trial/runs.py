"""Runs a job on a sample, as `--local` runs it on everything, and notes what its attempts do.

The job is planned once, for its whole input. Each run then gets that plan with only a few maps,
which read the sample in place of their splits.
"""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

from howdah.address import Address
from howdah.launch.inline import InlineCluster
from howdah_common.conf.properties import Conf
from howdah_engine.attempt.map_task import format_for
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats.base import Batch, Column
from howdah_engine.plan.places import LEAST_BATCH_BYTES, Places, Take, find_places, taken
from howdah_engine.protocol.messages import Assignment, Kind, Manifest, Outcome, Plan
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.host import Host


@dataclass
class Map:
    """What one map of a run did. Its first batch counts as setting up, as it may load a model."""

    pairs: list[tuple[int, PairBatch]] = field(default_factory=list)  # With the batch they are of.
    batch_records: list[int] = field(default_factory=list)
    setup_s: float = 0.0
    reading_s: float = 0.0
    mapping_s: float = 0.0
    sorting_s: float = 0.0


@dataclass
class Run:
    """One run of the job. `sample` gives what a map is to read, from that map's number."""

    sample: Callable[[Places, int], Iterable[Take]]
    map_count: int = 1
    reducers: int = 1  # The most that it has.
    conf: Conf = field(default_factory=dict)
    only_maps: bool = False
    is_whole: bool = False  # It reads the whole input.
    maps: dict[int, Map] = field(default_factory=dict)
    output: dict[tuple[str, int], list[tuple[Column, Column]]] = field(default_factory=dict)
    reducing_s: float = 0.0
    most_reading_s: float = 0.0  # To take a few records, a format may have to decode very many.
    printed: io.StringIO = field(default_factory=io.StringIO)
    counters: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    @property
    def records(self) -> int:
        return sum(sum(each.batch_records) for each in self.maps.values())

    @property
    def pairs(self) -> list[PairBatch]:
        return [batch for each in self.maps.values() for _, batch in each.pairs]

    @property
    def written(self) -> list[tuple[Column, Column]]:
        return [columns for task in sorted(self.output) for columns in self.output[task]]

    @property
    def record_s(self) -> float:
        """The time that reading and mapping one record takes."""
        maps = self.maps.values()
        records = max(1, sum(sum(each.batch_records[1:]) for each in maps))
        reading_s = min(self.most_reading_s, sum(each.reading_s for each in maps) / records)
        return reading_s + sum(each.mapping_s for each in maps) / records


class TrialCluster(InlineCluster):
    task_conf: Conf = {}  # Its tasks compile, as the whole job's will.

    def __init__(self, store: Address | None, conf: Conf) -> None:
        super().__init__(store, conf)
        self.plan: Plan | None = None  # It is the whole job's.
        self.places: Places | None = None
        self.run = Run(lambda places, number: ())

    def run_attempt(self, assignment: Assignment, host: Host) -> Outcome:
        run = self.run
        if assignment.kind is Kind.PLAN:
            return self._plan(assignment, host)
        if assignment.kind is Kind.REDUCE and run.only_maps:
            return Outcome(manifest=Manifest())
        observer = _Observer(self, assignment)
        with redirect_stdout(run.printed), redirect_stderr(run.printed):
            outcome = super().run_attempt(assignment, replace(host, trial=observer))
        observer.finish()
        # No map goes on where another has stopped, so none can have overrun its split.
        return outcome.model_copy(update={"overrun_bytes": 0})

    def _plan(self, assignment: Assignment, host: Host) -> Outcome:
        if not self.plan:
            with redirect_stdout(io.StringIO()):
                outcome = super().run_attempt(assignment, host)
            if not outcome.plan:
                return outcome
            self.plan = outcome.plan
        plan, run = self.plan, self.run
        changes = {
            "splits": plan.splits[:1] * run.map_count,
            "reducers": min(plan.reducers, run.reducers),
            "conf": plan.conf | run.conf,
        }
        return Outcome(plan=plan.model_copy(update=changes))


class _Observer:
    """Stands by one attempt. What it notes replaces what an earlier attempt of the task did."""

    def __init__(self, cluster: TrialCluster, assignment: Assignment) -> None:
        self._cluster, self._run, self._index = cluster, cluster.run, assignment.index
        self._is_map = assignment.kind is Kind.MAP
        self._map, self._since = Map(), perf_counter()
        self._written = self._run.output[assignment.kind, assignment.index] = []
        if self._is_map:
            self._run.maps[assignment.index] = self._map

    def batches(self, context: Context) -> Iterator[Batch]:
        cluster, fs, own = self._cluster, context.host.fs, self._map
        assert cluster.plan
        format, stats = format_for(context, 0), context.input.stats
        cluster.places = cluster.places or find_places(fs, format, cluster.plan.splits)
        self._run.most_reading_s = cluster.places.reading_s
        for take in self._run.sample(cluster.places, self._index):
            size_bytes = context.budget.batch_bytes
            if take.stop is not None:  # What is read but not taken would count as mapping.
                wanted = max(
                    LEAST_BATCH_BYTES // 4, round(1.05 * take.stop * take.place.record_bytes)
                )
                size_bytes = min(size_bytes, wanted)
            context.input.move_to(take.place.piece)
            stats.overrun_bytes = 0
            reader: Any = format.batches(fs, take.place.piece, size_bytes, stats)
            with closing(reader):
                for batch in taken(take, reader):
                    own.batch_records.append(len(batch))
                    reading_s = self._lap()
                    yield batch
                    if len(own.batch_records) == 1:
                        own.setup_s = reading_s + self._lap()
                    else:
                        own.reading_s += reading_s
                        own.mapping_s += self._lap()

    def shuffled(self, pairs: PairBatch) -> None:
        self._map.pairs.append((len(self._map.batch_records), pairs))

    def wrote(self, keys: Column, values: Column) -> None:
        self._written.append((keys[:], values[:]))

    def finish(self) -> None:
        if self._is_map:
            self._map.sorting_s = self._lap()
        else:
            self._run.reducing_s += self._lap()

    def _lap(self) -> float:
        before, self._since = self._since, perf_counter()
        return self._since - before
