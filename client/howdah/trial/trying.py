"""The runs that make up a trial.

A *probe* maps 1, 2, 4 and more records, to learn how many there is time for. Then the job runs on
the *sample*, and on a third of it, which shows how each figure grows with the input. That smaller
run is made again, to see whether the mapper repeats itself, and once more without the combiner.

The sample's batches are small, and work on columns pays only on large ones. So one more run maps a
few large batches, for the mapper's true *pace*.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, cycle, pairwise

from howdah.session.report import JobFailed
from howdah.trial import comparing
from howdah.trial.runs import Map, Run, TrialCluster
from howdah_engine.job import Job, is_batch
from howdah_engine.plan.places import MAX_SAMPLE_BYTES, Places, Take
from howdah_engine.protocol.counters import Counter as Standard
from howdah_engine.protocol.messages import Kind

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
    sample: Run
    smaller: Run
    pace: Run
    mapper_change: str = ""  # These say how two runs differed, if they did.
    reducer_change: str = ""
    combiner_change: str = ""
    is_batch: bool = False

    @property
    def record_s(self) -> float:
        """The time that mapping a record takes. The sample, which is more varied, tells it best."""
        is_by_columns = self.is_batch or self.pace.counters[Standard.COMPILED_MAPS]
        return (is_by_columns and self.pace.record_s) or self.sample.record_s


class Runner:
    def __init__(self, backend: TrialCluster, job: Job, run_job: Callable[[Job], Counter[str]]):
        self._backend, self._job, self._run_job = backend, job, run_job

    def try_job(self) -> Trial:
        """Raises `JobFailed` if a record fails. The backend's `run` is then the one that did."""
        record_s = self._probe()
        plan, places = self._backend.plan, self._backend.places or Places([], True)
        assert plan
        share = MAX_SAMPLE_BYTES / max(MAX_SAMPLE_BYTES, sum(s.size_bytes for s in plan.splits))
        most = share * places.records
        first, records = self._sample(places, most, record_s)
        is_whole = first.is_whole
        fewer = places.everything() if is_whole else places.sample(records / 3)
        smaller = first if is_whole else self._on(fewer, records / 3)
        trial = Trial(first, smaller, first, is_batch=is_batch(self._job.mapper))
        paced = min(most, _PACE_S / (first.record_s or _PACE_S))
        if not is_whole and paced >= _LEAST_PACED_RECORDS:
            large = places.sample(paced, 2 if paced < _FEW_RECORDS else _PACED_PLACES)
            trial.pace = self._run(Run(lambda *_: large, only_maps=True), self._job)
        again = self._on(fewer, records / 3)
        trial.mapper_change = comparing.mapped(trial.smaller, again)
        if not trial.mapper_change and plan.reducers:
            trial.reducer_change = comparing.written(trial.smaller, again)
        if self._job.combiner and not (trial.mapper_change or trial.reducer_change):
            try:
                plain = self._on(fewer, records / 3, replace(self._job, combiner=None))
                trial.combiner_change = comparing.written(trial.smaller, plain)
            except JobFailed as failed:
                reason = failed.job.failure.failure.message if failed.job.failure else ""
                trial.combiner_change = f"a result, and then a failure ({reason})"
        return trial

    def _probe(self) -> float:
        """The time that the whole job takes for each record."""
        run: Run = Run(
            lambda places, _: _doubling(places, run.maps[0]), conf={_COMPILE_MIN_BYTES: "0"}
        )
        try:
            self._run(run, self._job)
        except JobFailed:
            if (Kind.REDUCE, 0) not in run.output:  # A reducer may need more of a key's values.
                raise
        return _job_record_s(run)

    def _sample(self, places: Places, most: float, record_s: float) -> tuple[Run, float]:
        """Run on as many records as there is time for, and return that number too.

        A pause, as for an import, makes a few records look slow. The sample is then taken again.
        """
        run, records = None, 0.0
        while True:
            if places.are_everything and places.records * record_s <= _WHOLE_INPUT_S:
                return self._on(places.everything(), most), most
            wanted = max(_LEAST_RECORDS, min(most, _SAMPLE_S / record_s))
            if run and wanted < 3 * records:
                return run, records
            run, records = self._on(places.sample(wanted), wanted), wanted
            record_s = _job_record_s(run)

    def _on(self, takes: list[Take], records: float, job: Job | None = None) -> Run:
        parts = _in_parts(takes) if self._job.combiner else [takes]
        is_whole = all(take.stop is None for take in takes)
        run = Run(
            lambda _, number: parts[number],
            map_count=len(parts),
            reducers=2 if self._job.partitioner else 1,
            conf={_COMPILE_MIN_BYTES: "0" if is_whole or records < _FEW_RECORDS else "1"},
            is_whole=is_whole,
        )
        return self._run(run, job or self._job)

    def _run(self, run: Run, job: Job) -> Run:
        self._backend.run = run
        run.counters = self._run_job(job)
        run.counters[Standard.MAP_INPUT_RECORDS] = run.records
        return run


def _job_record_s(run: Run) -> float:
    after_s = run.reducing_s + sum(each.sorting_s for each in run.maps.values())
    return run.record_s + after_s / max(1, run.records) or _SAMPLE_S


def _doubling(places: Places, own: Map) -> Iterator[Take]:
    used = Counter[int]()
    for power, place in zip(count(), cycle(places.spread)):
        size = 1 << power
        if size > min(_MOST_PROBED_RECORDS, 2 * places.records) or own.mapping_s > _PROBE_S:
            return
        yield Take(place, used[place.number], used[place.number] + size)
        used[place.number] += size


def _in_parts(takes: list[Take]) -> list[list[Take]]:
    """The same records in the same order, for three maps."""
    if len(takes) < 16:
        whole, takes = takes, []
        for place, _, stop in whole:
            first, second = (round(share * (stop or place.records)) for share in _PARTS[1:3])
            takes += [Take(place, 0, first), Take(place, first, second), Take(place, second, stop)]
    cuts = [round(share * len(takes)) for share in _PARTS]
    return [takes[start:end] for start, end in pairwise(cuts)]
