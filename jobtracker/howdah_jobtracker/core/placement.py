"""Fills free slots. The scheduler orders the jobs; this module picks the task.

A map goes to a node that holds its split, then to that rack, then anywhere. A job that has no such
map for a slot lets it pass, but for no longer than the locality wait: neither the job nor the slot
is left idle beyond that.
"""

from collections.abc import Iterator

from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.core import attempts
from howdah_jobtracker.core.model import SLOT_KINDS, Attempt, ClusterState, Job, Task, Tracker
from howdah_jobtracker.schedulers import JobView

# How long a job waits for a reduce slot that is held by one whose last maps are running.
GIVE_WAY_AFTER_S = 1.0
# On any other node than the one that kept its work, a task would run all over again.
KEPT_WORK_WAIT_S = 10.0


def fill_slots(cluster: ClusterState, trackers: list[Tracker]) -> None:
    """Each tracker gets one task a round, which spreads a small job over an idle cluster."""
    for slot_kind in SLOT_KINDS:
        takers = [tracker for tracker in trackers if tracker.free(slot_kind) > 0]
        while takers and _has_work(cluster, slot_kind):
            served = [tracker for tracker in takers if _fill_slot(cluster, tracker, slot_kind)]
            takers = [tracker for tracker in served if tracker.free(slot_kind) > 0]


def _has_work(cluster: ClusterState, slot_kind: Kind) -> bool:
    return any(j.wants(slot_kind) or j.stages[slot_kind].stragglers for j in cluster.jobs.values())


def _fill_slot(cluster: ClusterState, tracker: Tracker, slot_kind: Kind) -> bool:
    jobs = _in_order(cluster, slot_kind)
    if slot_kind is Kind.REDUCE:  # A reduce that would only wait takes no slot from one with work.
        jobs = [job for job in jobs if job.maps.is_done] or jobs
    is_wanted = are_gpus_promised = False
    for job in jobs:
        if may_use(cluster, job, tracker, slot_kind):
            is_wanted = True
            if job.settings.gpus and (are_gpus_promised or not tracker.has_free_gpus(job)):
                are_gpus_promised = True  # Or jobs that need fewer would keep this one out.
                continue
            if task := _choose(cluster, job, tracker, slot_kind, is_contested=len(jobs) > 1):
                attempts.start(cluster, task, tracker)
                return True
    return not is_wanted and _speculate(cluster, tracker, slot_kind)


def _in_order(cluster: ClusterState, slot_kind: Kind) -> list[Job]:
    """The jobs that want a slot, as the scheduler orders them."""
    views = []
    for job in cluster.jobs.values():
        running, pending = len(job.stage_for(slot_kind).running), job.wants(slot_kind)
        if running or pending:
            turn, user = job.stages[slot_kind].last_turn, job.request.user
            views.append(
                JobView(job.id, user, job.pool, job.priority, job.conf, running, pending, turn)
            )
    if not any(view.pending for view in views):
        return []
    ordered = cluster.scheduler.order(views, slot_kind)
    return [cluster.jobs[view.id] for view in ordered if view.pending]


def _can_run(job: Job, tracker: Tracker, slot_kind: Kind) -> bool:
    has_room = tracker.slots[slot_kind] > 0 and tracker.gpus >= job.settings.gpus
    return has_room and job.request.python in (None, tracker.python)


def _is_trusted(cluster: ClusterState, job: Job, tracker: Tracker) -> bool:
    strikes = job.strikes.get(tracker.node)
    return not (tracker.strikes.is_out(cluster.now) or (strikes and strikes.is_out(cluster.now)))


def _able_trackers(cluster: ClusterState, job: Job, slot_kind: Kind) -> Iterator[Tracker]:
    return (tracker for tracker in cluster.trackers.values() if _can_run(job, tracker, slot_kind))


def may_use(cluster: ClusterState, job: Job, tracker: Tracker, slot_kind: Kind) -> bool:
    """A tracker that is set aside is used only if all the others are too."""
    return _can_run(job, tracker, slot_kind) and (
        _is_trusted(cluster, job, tracker)
        or not any(_is_trusted(cluster, job, t) for t in _able_trackers(cluster, job, slot_kind))
    )


def _choose(
    cluster: ClusterState, job: Job, tracker: Tracker, slot_kind: Kind, is_contested: bool
) -> Task | None:
    pending = job.stage_for(slot_kind).pending
    for retry in pending.retries:
        if _suits_retry(cluster, retry, tracker, slot_kind):
            return retry
    if task := pending.on_node(tracker.node):
        if task.kind is Kind.MAP:
            job.passed_over_at = None
            tracker.local_launch_at = cluster.now
        return task
    wait_s = cluster.settings.locality_wait_ms / 1000
    if not (task := pending.in_rack(tracker.rack)):
        task, wait_s = pending.anywhere(), 2 * wait_s
    if task and task.has_kept_work:
        wait_s = max(wait_s, KEPT_WORK_WAIT_S)
    if not task or _waited_s(cluster, job, tracker) >= wait_s:
        return task
    holders = [
        holder
        for node in task.nodes
        if (holder := cluster.trackers.get(node)) and may_use(cluster, job, holder, slot_kind)
    ]
    # A job with nothing running keeps its turn: another job might hold this slot for long.
    must_start = is_contested and not job.maps.running
    must_start &= not task.has_kept_work
    if not holders or (must_start and all(holder.free(slot_kind) <= 0 for holder in holders)):
        return task
    return None


def _suits_retry(cluster: ClusterState, task: Task, tracker: Tracker, slot_kind: Kind) -> bool:
    """A retry goes to the nodes that it has failed on least."""
    failed = task.retry_state.failed_on + task.retry_state.node_faults
    here = failed.count(tracker.node)
    return not here or not any(
        failed.count(other.node) < here and may_use(cluster, task.job, other, slot_kind)
        for other in cluster.trackers.values()
    )


def _waited_s(cluster: ClusterState, job: Job, tracker: Tracker) -> float:
    """How long the job, or this tracker, has gone without a local map since a first refusal."""
    if job.passed_over_at is None:
        job.passed_over_at = cluster.now
    refused_at = job.refused_at.get(tracker.node)
    if refused_at is None or refused_at < tracker.local_launch_at:
        refused_at = job.refused_at[tracker.node] = cluster.now
    return cluster.now - min(job.passed_over_at, refused_at)


def _speculate(cluster: ClusterState, tracker: Tracker, slot_kind: Kind) -> bool:
    for job in cluster.jobs.values():
        stragglers = job.stages[slot_kind].stragglers
        if not (stragglers and _can_run(job, tracker, slot_kind)):
            continue
        if not (job.within_limit(slot_kind, 1) and tracker.has_free_gpus(job)):
            continue
        if slot_kind is Kind.REDUCE and (job.gone or not job.maps.is_done):
            continue
        for straggler in stragglers if _is_trusted(cluster, job, tracker) else ():
            if _suits_speculation(cluster, straggler, tracker):
                stragglers.remove(straggler)
                straggler.is_speculated = True
                attempts.start(cluster, straggler.task, tracker)
                cluster.metrics["backups_started"] += 1
                return True
    return False


def _suits_speculation(cluster: ClusterState, straggler: Attempt, tracker: Tracker) -> bool:
    task, node = straggler.task, tracker.node
    if task.running != (straggler,) or node == straggler.node:
        return False
    if node in task.retry_state.failed_on or node in task.retry_state.node_faults:
        return False
    slow = task.job.slow_nodes
    return node not in slow or all(other in slow for other in cluster.trackers)


def make_room_for_reduces(cluster: ClusterState) -> None:
    """Reduces that only wait for their maps give way to those of a job whose maps are done."""
    early = [job for job in cluster.jobs.values() if job.reduces.running and not job.maps.is_done]
    for ready in _in_order(cluster, Kind.REDUCE) if early else ():
        if ready.maps_done_at is None:
            continue
        usable = {
            tracker.node: tracker
            for tracker in cluster.trackers.values()
            if may_use(cluster, ready, tracker, Kind.REDUCE) and tracker.has_free_gpus(ready)
        }
        lacking = ready.wants(Kind.REDUCE) - sum(map(_reduce_slots_to_come, usable.values()))
        has_waited = cluster.now - ready.maps_done_at >= GIVE_WAY_AFTER_S
        waiting = [
            attempt
            for job in early
            if job.maps.pending or has_waited
            for attempt in job.reduces.running.values()
            if attempt.node in usable and attempt.progress.phase in ("", "shuffle")
        ]
        waiting.sort(key=lambda attempt: -attempt.started_at)  # The youngest have fetched least.
        for attempt in waiting[: max(lacking, 0)]:
            attempts.stop(cluster, attempt, f"It gave way to {ready.id} while it waited for maps.")


def free_gpus_for_maps(cluster: ClusterState) -> None:
    """Reduces that wait for a map which must run again may hold all the GPUs that it could use."""
    for job in cluster.jobs.values():
        if job.settings.gpus and job.maps.pending and not job.maps.running:
            for attempt in list(job.reduces.running.values()):
                if attempt.progress.phase in ("", "shuffle"):
                    attempts.stop(cluster, attempt, "It gave its GPU to a map that it waited for.")


def _reduce_slots_to_come(tracker: Tracker) -> int:
    dying = sum(dying.slot_kind is Kind.REDUCE for dying in tracker.dying.values())
    return tracker.free(Kind.REDUCE) + dying
