"""A trial from start to end: where it reads, the runs that it makes, and what it prints."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from howdah.address import Address, find_cluster
from howdah.paths import FILE_PREFIX
from howdah.session.cluster import Cluster, Overrides
from howdah.session.handle import Watcher
from howdah.session.report import JobFailed, printable
from howdah.session.submitter import Session
from howdah.trial.forecast import Slots
from howdah.trial.report import Report, prints
from howdah.trial.runs import TrialCluster
from howdah.trial.trying import Runner
from howdah_common.conf.properties import Conf
from howdah_common.errors import UsageError
from howdah_engine.job import Job
from howdah_engine.packaging.source import JobSource
from howdah_engine.plan.places import Places
from howdah_engine.plan.planning import default_reducers
from howdah_engine.protocol.messages import Kind
from howdah_engine.protocol.settings import EngineSettings
from howdah_jobtracker.resources import JobStatus
from howdah_tasktracker.settings import TaskTrackerSettings, core_count

_REDUCES = "mapreduce.job.reduces"


class _KeepsWarnings(Watcher):
    """Each run would repeat a job's warnings, so they are kept for the report."""

    def __init__(self, trials: TrialCluster) -> None:
        super().__init__()
        self._trials = trials

    def ended(self, status: JobStatus, typed_output: str) -> None:
        self._trials.run.warnings = status.warnings


class TrialSession(Session):
    saves_replays = False  # A trial writes nothing.

    def __init__(self, inputs: list[str], conf: Conf) -> None:
        self._inputs, self._cluster_address = inputs, find_cluster()
        is_local = [bool(FILE_PREFIX.match(path)) for path in inputs]
        if self._cluster_address and any(is_local) and not all(is_local):
            raise UsageError("With a cluster set, try file:// inputs apart from the others.")
        # A job on a cluster would copy all of its local input into the block store.
        self._trials = TrialCluster(None if all(is_local) else self._cluster_address, conf)
        super().__init__(self._trials, conf, _KeepsWarnings(self._trials))
        self.keeper.has_one_job = True

    def try_job(self, job: Job, overrides: Overrides, source: JobSource) -> bool:
        """Print the report, and return whether the job is sound. A failure is raised."""
        own = {_REDUCES: str(job.reducers)} if job.reducers else {}
        reducers = EngineSettings.from_conf({**job.conf, **own, **overrides.conf}).reducers
        if job.total_order and reducers != 0:  # To find its ranges, the plan would map much more.
            overrides = replace(overrides, conf=overrides.conf | {_REDUCES: "1"})
        cluster, trials = Cluster(self, overrides, source), self._trials

        def run_job(job: Job) -> Counter[str]:
            return cluster.run(job, self._inputs, self.scratch_path("output")).counters

        try:
            trial = Runner(trials, job, run_job).try_job()
        except JobFailed as failed:
            _print(prints(trials.run))
            if (Kind.REDUCE, 0) in trials.run.output and not trials.run.is_whole:
                failed.args = (f"{failed}\n\nA reducer gets only the sample's values of a key.",)
            raise
        plan = trials.plan
        assert plan
        size_bytes = sum(split.size_bytes for split in plan.splits)
        reducers = (reducers or default_reducers(size_bytes)) if job.total_order else plan.reducers
        slots = _slots(self._cluster_address, self.conf)
        report = Report(job, trial, plan, trials.places or Places([], True), reducers, slots)
        _print(report.lines())
        return not any(report.problems())


def _slots(address: Address | None, conf: Conf) -> Slots:
    if address:
        with address.asking() as client:
            live = [tracker for tracker in client.trackers() if tracker.state == "live"]
        return Slots(sum(t.map_slots for t in live) or 1, sum(t.reduce_slots for t in live) or 1)
    settings = TaskTrackerSettings.from_conf(conf)
    return Slots(settings.map_slots or core_count(), settings.reduce_slots or core_count())


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), flush=True)
