"""Turns what has changed into rows. They are copies, so another thread may write them."""

from howdah_common.messages import pack
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.core import views
from howdah_jobtracker.core.model import Attempt, ClusterState, Job, Unsaved
from howdah_jobtracker.core.rows import (
    MAX_INTEGER,
    AttemptRow,
    Changes,
    JobRecord,
    JobRow,
    TaskRow,
    TrackerRecord,
)
from howdah_jobtracker.resources import AttemptState


def take_changes(cluster: ClusterState) -> Changes:
    unsaved, cluster.unsaved = cluster.unsaved, Unsaved()
    return Changes(
        jobs=[_job_row(cluster, job) for job in unsaved.jobs],
        plans=unsaved.plans,
        tasks=[TaskRow(t.job.number, t.kind, t.index, t.retry_state) for t in unsaved.tasks],
        attempts=[attempt_row(cluster, attempt) for attempt in unsaved.attempts],
        trackers={node: _tracker_record(cluster, node) for node in unsaved.trackers},
    )


def _job_row(cluster: ClusterState, job: Job) -> JobRow:
    record = JobRecord(
        id=job.id,
        number=job.number,
        request=job.request,
        conf=job.conf,
        priority=job.priority,
        submitted_ms=job.submitted_ms,
        staged_version=job.staged_version,
        is_publishing=job.is_publishing,
        failed_commits=job.failed_commits,
        verdict=job.verdict,
        failed_fetches=job.counters[Counter.FAILED_SHUFFLE],
    )
    return JobRow(record, views.job_status(cluster, job), job.needs_sweep)


def attempt_row(cluster: ClusterState, attempt: Attempt) -> AttemptRow:
    task, job, progress = attempt.task, attempt.task.job, attempt.progress
    elapsed_ms = attempt.elapsed_ms
    if attempt.state is AttemptState.RUNNING:
        elapsed_ms = round((cluster.now - attempt.started_at) * 1000)
    return AttemptRow(
        job=job.number,
        serial=attempt.serial,
        id=attempt.id,
        kind=task.kind,
        task=task.index,
        node=attempt.node,
        incarnation=attempt.incarnation,
        slot=attempt.slot,
        state=attempt.state,
        locality=attempt.locality,
        is_backup=attempt.is_backup,
        careful=attempt.careful,
        # Counted from the submission, so that a jump of the wall clock cannot bend a timeline.
        started_ms=job.submitted_ms + round((attempt.started_at - job.submitted_at) * 1000),
        elapsed_ms=elapsed_ms,
        split_bytes=min(task.split.size_bytes, MAX_INTEGER) if task.split else 0,
        unsplittable=bool(task.split and task.split.unsplittable),
        hot_key_records=min(attempt.hot_key_records, MAX_INTEGER),
        peak_memory_bytes=min(attempt.peak_memory_bytes, MAX_INTEGER),
        progress=progress.fraction,
        texts=pack([task.label, progress.phase, progress.status]),
        outcome=attempt.outcome,
    )


def _tracker_record(cluster: ClusterState, node: str) -> TrackerRecord | None:
    if not (tracker := cluster.trackers.get(node) or cluster.lost.get(node)):
        return None
    return TrackerRecord(
        node=node,
        incarnation=tracker.incarnation,
        retired=tracker.retired,
        url=tracker.url,
        rack=tracker.rack,
        python=tracker.python,
        map_slots=tracker.slots[Kind.MAP],
        reduce_slots=tracker.slots[Kind.REDUCE],
        gpus=tracker.gpus,
        is_lost=node in cluster.lost,
    )
