"""The JobTracker daemon."""

from collections import Counter
from collections.abc import Iterator

from howdah_common.daemon import Daemon, DaemonConfig, Metric
from howdah_jobtracker import api
from howdah_jobtracker.core import views
from howdah_jobtracker.core.state import SLOT_KINDS
from howdah_jobtracker.protocol import FETCH_FAILED, FINISHED_MAPS, HEARTBEAT
from howdah_jobtracker.resources import JobState
from howdah_jobtracker.service import JobService

_TOTALS = {
    "heartbeats": "Heartbeats received.",
    "trackers_lost": "TaskTrackers that went silent or restarted.",
    "jobs_submitted": "Jobs submitted.",
    "jobs_succeeded": "Jobs that succeeded.",
    "jobs_failed": "Jobs that failed.",
    "jobs_killed": "Jobs that were killed.",
    "attempts_started": "Attempts started.",
    "attempts_succeeded": "Attempts that succeeded.",
    "attempts_failed": "Attempts that failed.",
    "attempts_killed": "Attempts that were killed or lost.",
    "backups_started": "Backup attempts started.",
}


class JobTracker(Daemon):
    role = "jobtracker"

    def __init__(self, config: DaemonConfig) -> None:
        super().__init__(config)
        try:
            self.service = JobService(config)
        except BaseException:
            self._lock.release()
            raise
        self.serve_rpc(HEARTBEAT, self.service.heartbeat)
        self.serve_rpc(FINISHED_MAPS, self.service.finished_maps)
        self.serve_rpc(FETCH_FAILED, self.service.fetch_failed)
        api.add_routes(self.app, self.service, config.namenode)

    async def run(self) -> None:
        await self.service.run()

    async def close(self) -> None:
        self.service.close()
        await super().close()

    def metrics(self) -> Iterator[Metric]:
        cluster = self.service.cluster
        for name, description in _TOTALS.items():
            yield Metric(f"{name}_total", description, cluster.totals[name])
        jobs = Counter(map(views.job_state, cluster.jobs.values()))
        for job_state in (JobState.PREP, JobState.RUNNING):
            yield Metric("jobs", "Jobs that have not ended.", jobs[job_state], {"state": job_state})
        states = Counter(tracker.state for tracker in self.service.queries.trackers())
        for state in ("live", "set_aside", "lost"):
            yield Metric("trackers", "TaskTrackers.", states[state], {"state": state})
        for kind in SLOT_KINDS:
            trackers, labels = cluster.trackers.values(), {"kind": kind.value}
            pending = sum(job.wants(kind) for job in cluster.jobs.values())
            yield Metric("slots", "Slots.", sum(t.slots[kind] for t in trackers), labels)
            yield Metric("slots_busy", "Slots in use.", sum(t.busy[kind] for t in trackers), labels)
            yield Metric("tasks_pending", "Tasks that wait for a slot.", pending, labels)
