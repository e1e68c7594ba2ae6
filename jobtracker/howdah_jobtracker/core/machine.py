"""The JobTracker's core: events and the time go in, rows to store and instructions come out.

An event that is refused raises a `HowdahError`, and changes nothing. Any other exception is a bug,
after which the core must not be used.
"""

from howdah_common.conf.properties import Conf
from howdah_common.errors import Conflict
from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.core import (
    attempts,
    events,
    failures,
    heartbeats,
    lifecycle,
    membership,
    placement,
    recovery,
    saving,
    shuffle,
    speculation,
)
from howdah_jobtracker.core.events import Event, Instruction
from howdah_jobtracker.core.model import ClusterState, Tracker
from howdah_jobtracker.core.rows import Changes, Saved
from howdah_jobtracker.protocol import FetchFailure
from howdah_jobtracker.schedulers import load_scheduler
from howdah_jobtracker.settings import JobSettings, JobTrackerSettings

# Ticks come far more often, so a longer gap between two events was the JobTracker's own.
PAUSE_S = 2.0


class JobTrackerCore:
    def __init__(self, conf: Conf, stamp: str, now: float, is_embedded: bool = False) -> None:
        """`stamp` is digits that no other start of any JobTracker has. Job ids carry it."""
        settings = JobTrackerSettings.from_conf(conf)
        JobSettings.from_conf(conf)  # A bad default stops the start, not every job.
        scheduler = load_scheduler(settings.scheduler, conf)
        self.cluster = ClusterState(conf, settings, scheduler, stamp, is_embedded, now)

    def recover(self, saved: Saved, wall_ms: int) -> list[Instruction]:
        recovery.recover(self.cluster, saved, wall_ms)
        return self._follow_up(None)

    def handle(self, event: Event, now: float) -> list[Instruction]:
        cluster = self.cluster
        gap_s, cluster.now = now - cluster.now, now
        if gap_s > min(PAUSE_S, cluster.expiry_s / 2):
            membership.excuse_absence(cluster, gap_s)
        if isinstance(event, events.Beat):
            return self._follow_up(heartbeats.receive(cluster, event))
        self._apply(event)
        return self._follow_up(None)

    @property
    def has_changes(self) -> bool:
        return bool(self.cluster.unsaved)

    def take_changes(self) -> Changes:
        """The rows that must be stored before any instruction given so far is carried out."""
        return saving.take_changes(self.cluster)

    def _apply(self, event: Event) -> None:
        cluster = self.cluster
        match event:
            case events.Tick():
                membership.expire(cluster)
                lifecycle.fail_for_lack_of_gpus(cluster)
                failures.end_pauses(cluster)
                speculation.find_stragglers(cluster)
                heartbeats.end_holds(cluster)
                cluster.touched |= {job: None for job in cluster.jobs.values() if job.verdict}
                cluster.has_new_work = bool(cluster.jobs)
            case events.Submit():
                lifecycle.submit(cluster, event)
            case FetchFailure():
                shuffle.fetch_failed(cluster, event)
            case events.KillJob():
                if job := cluster.jobs.get(event.job_id):
                    lifecycle.kill(cluster, job)
            case events.SetPriority():
                if not (job := cluster.jobs.get(event.job_id)):
                    raise Conflict(f"{event.job_id} has ended, so its priority cannot change.")
                lifecycle.set_priority(cluster, job, event.priority)
            case events.StopAttempt():
                attempt = cluster.running_attempt(event.attempt_id)
                if attempt and event.as_failed:
                    failures.fail_on_request(cluster, attempt)
                elif attempt:
                    attempts.stop(cluster, attempt, "A user killed the attempt.")
            case events.StepDone():
                lifecycle.finish_step(cluster, cluster.jobs[event.job_id], event)
            case events.StepDelayed():
                cluster.jobs[event.job_id].step_delay = event.reason
            case events.TrackerEnded():
                if tracker := cluster.trackers.get(event.node):
                    membership.lose(cluster, tracker, "ended")
            case events.TrackersAwaited():
                cluster.without_trackers = event.reason
                for job in cluster.jobs.values() if event.is_hopeless else ():
                    lifecycle.fail(cluster, job, event.reason)
            case events.AddDefaults():
                cluster.conf = event.conf | cluster.conf
                for job in cluster.jobs.values():
                    job.conf = event.conf | job.conf

    def _follow_up(self, caller: Tracker | None) -> list[Instruction]:
        """`caller` is the tracker whose heartbeat this step took in."""
        cluster = self.cluster
        self._review_jobs()
        if cluster.has_new_work:
            cluster.has_new_work = False
            placement.free_gpus_for_maps(cluster)
            placement.fill_slots(cluster, list(cluster.held.values()))
            placement.make_room_for_reduces(cluster)
            self._review_jobs()
        elif caller:
            placement.fill_slots(cluster, [caller])
        for tracker in cluster.to_answer:
            heartbeats.answer(cluster, tracker)
        cluster.to_answer.clear()
        instructions, cluster.instructions = cluster.instructions, []
        return instructions

    def _review_jobs(self) -> None:
        cluster = self.cluster
        while cluster.touched:
            job, _ = cluster.touched.popitem()
            if job.gone and job.is_active and job.stages[Kind.REDUCE].pending:
                shuffle.revive_gone_maps(cluster, job)
            lifecycle.advance(cluster, job)
