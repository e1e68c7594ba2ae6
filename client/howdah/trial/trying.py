"""The runs that make up a trial.

A *probe* maps 1, 2, 4 and more records, to learn how many there is time for. Then the job runs on
the *sample*, and on a third of it, which shows how each figure grows with the input. That smaller
run is made again, to see whether the mapper repeats itself, and once more without the combiner.

The sample's batches are small, and work on columns pays only on large ones. So one more run maps a
few large batches, for the mapper's true *pace*.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, cycle, pairwise

from howdah.session.handle import JobHandle
from howdah.session.report import JobFailed
from howdah.trial import comparing
from howdah.trial.runs import Map, Run, TrialBackend, record_s, records_in
from howdah_engine.job import Job, is_batch
from howdah_engine.plan.places import MAX_SAMPLE_BYTES, Places, Take
from howdah_engine.protocol.counters import Counter as Standard
from howdah_engine.protocol.messages import Kind, Plan

_PROBE_S = 0.06
_SAMPLE_S = 0.5
_PACE_S = 0.2
_WHOLE_INPUT_S = 1.0  # An input that takes no longer than this is run whole.
_LEAST_RECORDS = 4
_MOST_PROBED_RECORDS = 4096
_LEAST_PACED_RECORDS = 1000
_PACED_PLACES = 6
# On so few records compiling seldom pays, though it would on the whole input.
_FEW_RECORDS = 20_000
_COMPILE_MIN_BYTES = "howdah.compile.min.bytes"
# A combiner's mistakes show when a key's values are combined in several unequal parts.
_PARTS = (0, 0.2, 0.55, 1)


@dataclass
class Trial:
    plan: Plan
    places: dict[int, Places]  # These are by input.
    sample: Run
    smaller: Run
    pace: Run
    is_batch: bool = False
    is_join: bool = False
    mapper_change: str = ""  # These say how two runs differed, if they did.
    reducer_change: str = ""
    combiner_change: str = ""

    def scale(self, maps: list[Map]) -> float:
        """How many times more records these maps' inputs have than they have read."""
        if all(each.is_whole for each in maps):
            return 1
        inputs = {each.input for each in maps}
        return sum(self.places[input].records for input in inputs) / max(1, records_in(maps))

    def in_all(self, counter: str) -> float:
        """What the whole job's maps would count, at the sample's rate."""
        inputs = map(self.sample.maps_of, self.places)
        return sum(self.scale(maps) * each.counters[counter] for maps in inputs for each in maps)

    def record_s(self, input: int) -> float:
        """The time that mapping a record takes. The sample, which is more varied, tells it best."""
        paced = self.pace.maps_of(input)
        is_by_columns = self.is_batch or any(m.counters[Standard.COMPILED_MAPS] for m in paced)
        return (is_by_columns and record_s(paced)) or record_s(self.sample.maps_of(input))


class Runner:
    def __init__(
        self, backend: TrialBackend, job: Job, submit: Callable[[Job], JobHandle], is_join: bool
    ) -> None:
        self._backend, self._job, self._submit, self._is_join = backend, job, submit, is_join

    @property
    def _records(self) -> float:
        return sum(places.records for places in self._backend.places.values())

    def try_job(self) -> Trial:
        """Raises `JobFailed` if a record fails. The backend's `run` is then the one that did."""
        self._backend.start_trial()
        job_record_s = self._probe()
        plan, places = self._backend.plan, self._backend.places
        assert plan
        share = MAX_SAMPLE_BYTES / max(MAX_SAMPLE_BYTES, sum(s.size_bytes for s in plan.splits))
        most = share * self._records
        first, records = self._sample(most, job_record_s)
        is_whole = first.is_whole
        fewer = partial(self._on, records, None if is_whole else records / 3)
        smaller = first if is_whole else fewer()
        trial = Trial(
            plan, places, first, smaller, first, is_batch(self._job.mapper), self._is_join
        )
        paced = min(most, _PACE_S / (record_s(first.sampled) or _PACE_S))
        if not is_whole and paced >= _LEAST_PACED_RECORDS:
            most_places = 2 if paced < _FEW_RECORDS else _PACED_PLACES
            pace = Run(lambda own, *_: self._share(own, paced, most_places), only_maps=True)
            trial.pace = self._run(pace, self._job)
        again = fewer()
        trial.mapper_change = comparing.mapped(trial.smaller, again)
        if not trial.mapper_change and plan.reducers:
            trial.reducer_change = comparing.written(trial.smaller, again)
        if self._job.combiner and not (trial.mapper_change or trial.reducer_change):
            try:
                plain = fewer(replace(self._job, combiner=None))
                trial.combiner_change = comparing.written(trial.smaller, plain)
            except JobFailed as failed:
                reason = failed.job.failure.failure.message if failed.job.failure else ""
                trial.combiner_change = f"a result, and then a failure ({reason})"
        return trial

    def _probe(self) -> float:
        """The time that the whole job takes for each record."""
        run = Run(lambda places, _, own: _doubling(places, own), conf={_COMPILE_MIN_BYTES: "0"})
        try:
            self._run(run, self._job)
        except JobFailed:
            if (Kind.REDUCE, 0) not in run.output:  # A reducer may need more of a key's values.
                raise
        return self._job_record_s(run)

    def _sample(self, most: float, job_record_s: float) -> tuple[Run, float]:
        """Run on as many records as there is time for, and return that number too.

        A pause, as for an import, makes a few records look slow. The sample is then taken again.
        """
        run, records = None, 0.0
        is_small = all(places.are_everything for places in self._backend.places.values())
        while True:
            if is_small and self._records * job_record_s <= _WHOLE_INPUT_S:
                return self._on(most, None), most
            wanted = max(_LEAST_RECORDS, min(most, _SAMPLE_S / job_record_s))
            if run and wanted < 3 * records:
                return run, records
            run, records = self._on(wanted, wanted), wanted
            job_record_s = self._job_record_s(run)

    def _on(self, few: float, records: float | None, job: Job | None = None) -> Run:
        """Run on so many `records`, or with None on all.

        A join's sample would miss most partners, so an input with only a `few` is read whole.
        """

        def sample(places: Places, number: int, own: Map) -> list[Take]:
            is_small = self._is_join and places.are_everything and places.records <= few
            own.is_whole = records is None or (is_small and 2 * places.records < self._records)
            takes = places.everything() if own.is_whole else self._share(places, records or 0)
            return _in_parts(takes)[number] if self._job.combiner else takes

        run = Run(
            sample,
            map_count=len(_PARTS) - 1 if self._job.combiner else 1,
            reducers=2 if self._job.partitioner else 1,
            conf={_COMPILE_MIN_BYTES: "0" if (records or 0) < _FEW_RECORDS else "1"},
            is_whole=records is None,
        )
        return self._run(run, job or self._job)

    def _share(self, places: Places, records: float, most_places: int = sys.maxsize) -> list[Take]:
        """One input's part of a sample of so many records."""
        return places.sample(records * places.records / (self._records or 1), most_places)

    def _run(self, run: Run, job: Job) -> Run:
        self._backend.run = run
        run.handle = self._submit(job)
        run.counters = run.handle.wait().counters
        run.counters[Standard.MAP_INPUT_RECORDS] = run.records
        return run

    def _job_record_s(self, run: Run) -> float:
        inputs = self._backend.places.items()
        mapping_s = sum(record_s(run.maps_of(input)) * own.records for input, own in inputs)
        after_s = run.reducing_s + sum(each.sorting_s for each in run.maps.values())
        return mapping_s / (self._records or 1) + after_s / max(1, run.records) or _SAMPLE_S


def _doubling(places: Places, own: Map) -> Iterator[Take]:
    used = Counter[int]()
    for power, place in zip(count(), cycle(places.spread)):
        size = places.unit << power
        most = min(max(_MOST_PROBED_RECORDS, 2 * places.unit), 2 * places.records)
        if (power and size > most) or own.mapping_s > _PROBE_S:
            return
        yield Take(place, used[place.number], used[place.number] + size)
        used[place.number] += size


def _in_parts(takes: list[Take]) -> list[list[Take]]:
    """The same records in the same order, for three maps."""
    if len(takes) < 16:
        whole, takes = takes, []
        for place, start, stop in whole:
            size = (stop or place.records) - start
            one, two = (start + round(share * size) for share in _PARTS[1:3])
            takes += [Take(place, start, one), Take(place, one, two), Take(place, two, stop)]
    cuts = [round(share * len(takes)) for share in _PARTS]
    return [takes[start:end] for start, end in pairwise(cuts)]
