"""Rebuilds the core from its rows.

Trackers are taken to be alive, with all that they had, and get a fresh interval to show it. So
running attempts go on, and no winner runs again unless its output turns out to be gone.
"""

from howdah_common.messages import unpack
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Kind, Progress
from howdah_jobtracker.core import attempts, lifecycle, merging, shuffle
from howdah_jobtracker.core.model import Attempt, ClusterState, Job, Tracker
from howdah_jobtracker.core.rows import AttemptRow, Saved, SavedJob
from howdah_jobtracker.resources import AttemptState
from howdah_jobtracker.settings import JobSettings


def recover(cluster: ClusterState, saved: Saved, wall_ms: int) -> None:
    cluster.last_job_number = saved.last_job_number
    for record in saved.trackers:
        trackers = cluster.lost if record.is_lost else cluster.trackers
        trackers[record.node] = Tracker.of(record, record.retired, cluster.now)
        cluster.racks[record.node] = record.rack
    for job in saved.jobs:
        _recover_job(cluster, job, wall_ms)


def _recover_job(cluster: ClusterState, saved: SavedJob, wall_ms: int) -> None:
    record = saved.record
    # The wall clock may have been set back, but a job is as old as its rows show.
    now_ms = max(
        wall_ms, record.submitted_ms, *(a.started_ms + a.elapsed_ms for a in saved.attempts)
    )
    job = Job(
        record.id,
        record.number,
        record.request,
        record.conf,
        JobSettings.from_conf(record.conf),
        record.priority,
        record.submitted_ms,
        submitted_at=cluster.now - (now_ms - record.submitted_ms) / 1000,
        busy_at=cluster.now,
        staged_version=record.staged_version,
        is_publishing=record.is_publishing,
        failed_commits=record.failed_commits,
        verdict=record.verdict,
        verdict_at=cluster.now,
        needs_sweep=True,  # Which attempts were still dying is not stored.
    )
    job.counters[Counter.FAILED_SHUFFLE.value] = record.failed_fetches
    lifecycle.add_job(cluster, job)
    if saved.plan:
        lifecycle.add_tasks(cluster, job, saved.plan)
    for row in saved.tasks:
        job.stages[row.kind].tasks[row.task].retry_state = row.setbacks
        job.stale_maps += row.setbacks.is_stale
        job.rejected_maps += bool(row.setbacks.rejection)
    for attempt_row in saved.attempts:
        _recover_attempt(cluster, job, attempt_row)
    lifecycle.queue_fresh_tasks(cluster, job)
    for stage in job.stages.values():
        for task in stage.tasks:
            attempts.requeue(cluster, task)
    merging.redo_old_tables(cluster, job)
    cluster.touched[job] = None
    cluster.log(job.id, "recovered")


def _recover_attempt(cluster: ClusterState, job: Job, row: AttemptRow) -> None:
    task = job.stages[row.kind].tasks[row.task]
    _, phase, status = unpack(row.texts)
    attempt = Attempt(
        row.id,
        task,
        row.serial,
        row.node,
        row.incarnation,
        row.slot,
        row.locality,
        row.is_backup,
        row.careful,
        started_at=job.submitted_at + (row.started_ms - job.submitted_ms) / 1000,
        timed_from=cluster.now,
        moved_at=cluster.now,
        state=row.state,
        elapsed_ms=row.elapsed_ms,
        progress=Progress(fraction=row.progress, phase=phase, status=status),
        peak_memory_bytes=row.peak_memory_bytes,
        outcome=row.outcome,
        hot_key_records=row.hot_key_records,
    )
    attempts.count_launch(attempt)
    for twin in task.running if row.is_backup else ():
        twin.is_speculated = True
    if row.state is AttemptState.RUNNING:
        attempts.book(attempt, cluster.trackers[row.node])
        return
    attempts.count_end(attempt)
    if row.state is not AttemptState.SUCCEEDED:
        return
    attempts.set_winner(attempt, attempts.outcome_of(attempt))
    if task.kind is Kind.MAP and job.reduces.tasks and task.is_done:
        tracker = cluster.trackers.get(row.node)
        if tracker and tracker.incarnation == row.incarnation:
            shuffle.offer_output(cluster, attempt)
        else:
            job.gone[task] = None
