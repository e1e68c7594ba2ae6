"""Reads heartbeats, holds them, and answers each exactly once.

A reply is worked out from the difference between what the tracker last listed and what it should
have, never from what was sent before. So any message may be lost, late or doubled.
"""

from howdah_common.conf.properties import normalize
from howdah_engine.protocol.messages import Assignment, Kind, Progress
from howdah_jobtracker import ids
from howdah_jobtracker.core import attempts, failures, membership, outcomes, resuming
from howdah_jobtracker.core.events import Beat, Reply, Sweep
from howdah_jobtracker.core.model import SLOT_FOR, Attempt, ClusterState, Dying, Held, Tracker
from howdah_jobtracker.core.views import INPUTS_SHOWN
from howdah_jobtracker.protocol import AttemptReport, HeartbeatReply
from howdah_jobtracker.resources import attempt_folder

# A kill that may have gone astray is repeated this soon, but not at once, which would spin.
REPEAT_KILL_S = 0.05


def receive(cluster: ClusterState, event: Beat) -> Tracker | None:
    """Take in a heartbeat. Return its tracker, if that now waits for a reply."""
    beat = event.heartbeat
    tracker = membership.admit(cluster, beat)
    cluster.metrics["heartbeats"] += 1
    if not tracker or beat.sequence < tracker.sequence:
        cluster.instructions.append(Reply(event.ticket, HeartbeatReply(rejoin=not tracker)))
        return None
    if tracker.held:
        cluster.instructions.append(Reply(tracker.held.ticket, HeartbeatReply()))
    tracker.sequence, tracker.heard_at = beat.sequence, cluster.now
    tracker.load, tracker.jobs = beat.load, beat.jobs
    for report in beat.attempts:
        _read_report(cluster, tracker, report)
    resuming.take_reports(cluster, tracker, beat.kept)
    _settle_unlisted(cluster, tracker, {report.attempt_id for report in beat.attempts})

    acknowledged = [report.attempt_id for report in beat.attempts if report.outcome]
    hold_s = min(beat.hold_s, REPEAT_KILL_S if tracker.dying else cluster.max_hold_s)
    tracker.held = Held(event.ticket, acknowledged, cluster.now + hold_s)
    cluster.held[tracker.node] = tracker
    has_news = any(not dying.is_told for dying in tracker.dying.values()) or _unstarted(tracker)
    if acknowledged or has_news or tracker.keeping - beat.kept.keys() or not hold_s > 0:
        cluster.to_answer[tracker] = None
    return tracker


def _read_report(cluster: ClusterState, tracker: Tracker, report: AttemptReport) -> None:
    attempt_id = report.attempt_id
    if attempt := tracker.attempts.get(attempt_id):
        attempt.seen_in = tracker.sequence
        attempt.peak_memory_bytes = max(attempt.peak_memory_bytes, report.peak_memory_bytes)
        progress = _within_bounds(report.progress)
        if progress.fraction != attempt.progress.fraction:
            attempt.moved_at = cluster.now
        attempt.progress = progress
        if report.outcome:
            outcomes.attempt_ended(cluster, attempt, report.outcome)
    elif report.outcome:
        if attempt_id in tracker.dying:
            _bury(cluster, tracker, attempt_id)
    elif attempt_id not in tracker.dying:
        slot_kind = SLOT_FOR[ids.kind_of(attempt_id)]
        tracker.dying[attempt_id] = Dying(slot_kind, None, tracker.sequence)
        tracker.busy[slot_kind] += 1
        if job := cluster.jobs.get(ids.job_of(attempt_id)):
            job.dying.add(attempt_id)


def _within_bounds(progress: Progress) -> Progress:
    if 0 <= progress.fraction <= 1:
        return progress
    return progress.model_copy(update={"fraction": float(progress.fraction > 1)})


def _settle_unlisted(cluster: ClusterState, tracker: Tracker, listed: set[str]) -> None:
    """A tracker heeds only its latest reply, so what a later heartbeat lacks has not started."""
    for attempt_id, dying in list(tracker.dying.items()):
        if attempt_id not in listed and tracker.sequence > dying.known_in:
            _bury(cluster, tracker, attempt_id)
    for attempt in list(tracker.attempts.values()):
        has_vanished = attempt.seen_in is not None and attempt.seen_in < tracker.sequence
        if has_vanished and attempt.id in tracker.attempts:
            failures.attempt_failed(cluster, attempt, attempts.killed("Its tracker dropped it."))


def _bury(cluster: ClusterState, tracker: Tracker, attempt_id: str) -> None:
    tracker.busy[tracker.dying.pop(attempt_id).slot_kind] -= 1
    if job := cluster.jobs.get(ids.job_of(attempt_id)):
        job.dying.discard(attempt_id)
        cluster.touched[job] = None
    else:
        cluster.instructions.append(Sweep())


def _unstarted(tracker: Tracker) -> list[Attempt]:
    return [
        attempt
        for attempt in tracker.attempts.values()
        if attempt.seen_in is None and tracker.free(SLOT_FOR[attempt.task.kind]) >= 0
    ]


def end_holds(cluster: ClusterState) -> None:
    for tracker in cluster.held.values():
        if tracker.held and tracker.held.until <= cluster.now:
            cluster.to_answer[tracker] = None


def answer(cluster: ClusterState, tracker: Tracker) -> None:
    if not (held := tracker.held):
        return
    tracker.held = None
    del cluster.held[tracker.node]
    for dying in tracker.dying.values():
        dying.is_told = True
    reply = HeartbeatReply(
        launch=[_assignment(cluster, attempt) for attempt in _unstarted(tracker)],
        kill=list(tracker.dying),
        acknowledged=held.acknowledged,
        keep=sorted(tracker.keeping),
        purge=[job_id for job_id in tracker.jobs if job_id not in cluster.jobs],
    )
    cluster.instructions.append(Reply(held.ticket, reply))


def _assignment(cluster: ClusterState, attempt: Attempt) -> Assignment:
    task, job = attempt.task, attempt.task.job
    request, is_plan = job.request, task.kind is Kind.PLAN
    return Assignment(
        job_id=job.id,
        attempt_id=attempt.id,
        kind=task.kind,
        index=task.index,
        package=request.package,
        user=request.user,
        inputs=request.inputs if is_plan else request.inputs[:INPUTS_SHOWN],
        output=request.output,
        overwrite=request.overwrite,
        conf=job.conf,
        overrides=normalize(request.conf) if is_plan else {},
        shared_folders=list(cluster.settings.shared_folders),
        params=request.params,
        maps=len(job.maps.tasks),
        reducers=len(job.reduces.tasks),
        shared=job.plan.shared if job.plan else b"",
        combining=job.plan.combining if job.plan else None,
        input_types=job.plan.input_types if job.plan and task.kind is Kind.REDUCE else b"",
        table_schema=job.plan.table_schema if job.plan else b"",
        libraries=job.plan.libraries if job.plan else None,
        merge=task.retry_state.merge,
        split=task.split,
        overlap_bytes=task.retry_state.overlap_bytes,
        resuming=resuming.orders_for(task),
        attempt_output=attempt_folder(request.output, job.id, attempt.id),
        left_out=task.retry_state.left_out,
        careful=attempt.careful,
        suspects=task.retry_state.suspects,
        skips=task.retry_state.skips,
        skipped_records=task.retry_state.skipped_records,
        batch_limits=task.retry_state.batch_limits,
    )
