"""Runs a job on a sample, as `--local` runs it on everything, and notes what its attempts do.

The job is planned once, for its whole input. Each run then gets that plan with only a few maps,
which read the sample in place of their splits. An *input* is here all the paths that have one
format, mapper and name. Each has its own places, and its own maps.
"""

import io
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, replace
from itertools import groupby
from time import perf_counter
from typing import Any

from howdah.address import Address
from howdah.launch.inline import InlineCluster
from howdah.session.handle import JobHandle
from howdah_common.conf.properties import Conf
from howdah_engine.attempt.map_task import format_for
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats.base import Batch, Column
from howdah_engine.job import batch_size
from howdah_engine.plan.places import LEAST_BATCH_BYTES, Places, Take, find_places, taken
from howdah_engine.plan.splits import read_split
from howdah_engine.protocol.messages import Assignment, Kind, Manifest, Outcome, Plan, Split
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.host import Host

_MOST_UNIT = 4096  # A place seldom has more records.


@dataclass
class Map:
    """What one map of a run did. Its first call of the mapper, which may load a model, is setup."""

    pairs: list[tuple[int, PairBatch]] = field(default_factory=list)  # With the batch they are of.
    input: int = 0
    is_whole: bool = False  # It has read all of its input, or its part of all.
    places: set[int] = field(default_factory=set)
    batches: int = 0
    records: int = 0
    setup_records: int = 0
    counters: Counter[str] = field(default_factory=Counter)
    most_reading_s: float = 0.0  # To take a few records, a format may have to decode very many.
    setup_s: float = 0.0
    reading_s: float = 0.0
    mapping_s: float = 0.0
    sorting_s: float = 0.0


@dataclass
class Run:
    """One run of the job. `sample` gives what a map is to read, from its number in its input."""

    sample: Callable[[Places, int, Map], Iterable[Take]]
    map_count: int = 1  # For each input.
    reducers: int = 1  # The most that it has.
    conf: Conf = field(default_factory=dict)
    only_maps: bool = False
    is_whole: bool = False  # It reads the whole input.
    maps: dict[int, Map] = field(default_factory=dict)
    output: dict[tuple[str, int], list[tuple[Column, Column]]] = field(default_factory=dict)
    reducing_s: float = 0.0
    handle: JobHandle | None = None
    printed: io.StringIO = field(default_factory=io.StringIO)
    counters: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    @property
    def records(self) -> int:
        return records_in(self.maps.values())

    @property
    def pairs(self) -> list[PairBatch]:
        return [batch for each in self.maps.values() for _, batch in each.pairs]

    @property
    def written(self) -> list[tuple[Column, Column]]:
        return [columns for task in sorted(self.output) for columns in self.output[task]]

    @property
    def sampled(self) -> list[Map]:
        """The maps whose figures stand for more. A join may read its small inputs whole."""
        return [each for each in self.maps.values() if self.is_whole or not each.is_whole]

    def maps_of(self, input: int) -> list[Map]:
        return [each for each in self.maps.values() if each.input == input]


def records_in(maps: Iterable[Map]) -> int:
    return sum(each.records for each in maps)


def record_s(maps: Sequence[Map]) -> float:
    """The time that reading and mapping one record takes."""
    records = max(1, sum(each.records - each.setup_records for each in maps))
    most_reading_s = max((each.most_reading_s for each in maps), default=0)
    reading_s = min(most_reading_s, sum(each.reading_s for each in maps) / records)
    return reading_s + sum(each.mapping_s for each in maps) / records


class TrialBackend(InlineCluster):
    task_conf: Conf = {}  # Its tasks compile, as the whole job's will.

    def __init__(self, store: Address | None, conf: Conf) -> None:
        super().__init__(store, conf)
        self.readers: Sequence[
            Hashable
        ] = ()  # The job's paths that are read alike have equal ones.
        self.start_trial()

    def start_trial(self) -> None:
        self.plan: Plan | None = None  # It is the whole job's.
        self.splits: list[list[Split]] = []  # These are by input.
        self.places: dict[int, Places] = {}
        self.run = Run(lambda *_: ())

    def run_attempt(self, assignment: Assignment, host: Host) -> Outcome:
        run = self.run
        if assignment.kind is Kind.PLAN:
            return self._plan(assignment, host)
        if assignment.kind is Kind.REDUCE and run.only_maps:
            return Outcome(manifest=Manifest())
        observer = _Observer(self, assignment)
        with redirect_stdout(run.printed), redirect_stderr(run.printed):
            outcome = super().run_attempt(assignment, replace(host, trial=observer))
        observer.finish(outcome)
        # No map goes on where another has stopped, so none can have overrun its split.
        return outcome.model_copy(update={"overrun_bytes": 0})

    def _plan(self, assignment: Assignment, host: Host) -> Outcome:
        if not self.plan:
            with redirect_stdout(io.StringIO()):
                outcome = super().run_attempt(assignment, host)
            if not outcome.plan:
                return outcome
            self.plan = outcome.plan
            inputs = groupby(self.plan.splits, lambda split: self.readers[_path_number(split)])
            self.splits = [list(own) for _, own in inputs]
        plan, run = self.plan, self.run
        changes = {
            "splits": [own[0] for own in self.splits for _ in range(run.map_count)],
            "reducers": min(plan.reducers, run.reducers),
            "conf": plan.conf | run.conf,
        }
        return Outcome(plan=plan.model_copy(update=changes))


def _path_number(split: Split) -> int:
    return read_split(split)[0][0]


class _Observer:
    """Stands by one attempt. What it notes replaces what an earlier attempt of the task did."""

    def __init__(self, backend: TrialBackend, assignment: Assignment) -> None:
        self._backend, self._run = backend, backend.run
        input, self._number = divmod(assignment.index, self._run.map_count)
        self._is_map = assignment.kind is Kind.MAP
        self._map, self._since = Map(input=input), perf_counter()
        self._written = self._run.output[assignment.kind, assignment.index] = []
        if self._is_map:
            self._run.maps[assignment.index] = self._map

    def batches(self, context: Context) -> Iterator[Batch]:
        fs, own, found = context.host.fs, self._map, self._backend.places
        splits = self._backend.splits[own.input]
        format, stats = format_for(context, _path_number(splits[0])), context.input.stats
        if own.input not in found:
            size = batch_size(context.definition.mapper(_path_number(splits[0]))) or 1
            unit = size if size <= _MOST_UNIT else 1
            found[own.input] = replace(find_places(fs, format, splits), unit=unit)
        places = found[own.input]
        own.most_reading_s = places.reading_s
        for take in self._run.sample(places, self._number, own):
            size_bytes = context.budget.batch_bytes
            if take.stop is not None:  # What is read but not taken would count as mapping.
                wanted = max(
                    LEAST_BATCH_BYTES // 4, round(1.05 * take.stop * take.place.record_bytes)
                )
                size_bytes = min(size_bytes, wanted)
            own.places.add(take.place.number)
            context.input.move_to(take.place.piece)
            stats.overrun_bytes = 0
            reader: Any = format.batches(fs, take.place.piece, size_bytes, stats)
            with closing(reader):
                for batch in taken(take, reader):
                    own.batches += 1
                    own.records += len(batch)
                    reading_s = self._lap()
                    yield batch
                    if own.setup_records < places.unit:
                        own.setup_records = own.records
                        own.setup_s += reading_s + self._lap()
                    else:
                        own.reading_s += reading_s
                        own.mapping_s += self._lap()

    def shuffled(self, pairs: PairBatch) -> None:
        self._map.pairs.append((self._map.batches, pairs))

    def wrote(self, keys: Column, values: Column) -> None:
        self._written.append((keys[:], values[:]))

    def finish(self, outcome: Outcome) -> None:
        if self._is_map:
            self._map.counters.update(outcome.counters)
            self._map.sorting_s = self._lap()
        else:
            self._run.reducing_s += self._lap()

    def _lap(self) -> float:
        before, self._since = self._since, perf_counter()
        return self._since - before
