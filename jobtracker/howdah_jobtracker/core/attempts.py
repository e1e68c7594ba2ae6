"""The bookkeeping of attempts. Every change of an attempt's or a task's state is made here."""

from typing import Any

from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Cause, Failure, Kind, Outcome, Progress
from howdah_jobtracker import ids
from howdah_jobtracker.core.model import (
    ATTEMPT_TRANSITIONS,
    SLOT_FOR,
    Attempt,
    ClusterState,
    Dying,
    Task,
    Tracker,
)
from howdah_jobtracker.resources import AttemptState, Locality

_COUNTERS = {
    (Kind.MAP, AttemptState.RUNNING): Counter.TOTAL_LAUNCHED_MAPS.value,
    (Kind.MAP, AttemptState.FAILED): Counter.NUM_FAILED_MAPS.value,
    (Kind.MAP, AttemptState.KILLED): Counter.NUM_KILLED_MAPS.value,
    (Kind.REDUCE, AttemptState.RUNNING): Counter.TOTAL_LAUNCHED_REDUCES.value,
    (Kind.REDUCE, AttemptState.FAILED): Counter.NUM_FAILED_REDUCES.value,
    (Kind.REDUCE, AttemptState.KILLED): Counter.NUM_KILLED_REDUCES.value,
}
_TIME_COUNTERS = {
    Kind.MAP: Counter.SLOTS_MILLIS_MAPS.value,
    Kind.REDUCE: Counter.SLOTS_MILLIS_REDUCES.value,
}
_LOCALITY_COUNTERS = {
    Locality.NODE: Counter.DATA_LOCAL_MAPS.value,
    Locality.RACK: Counter.RACK_LOCAL_MAPS.value,
    Locality.REMOTE: Counter.OTHER_LOCAL_MAPS.value,
}


def start(cluster: ClusterState, task: Task, tracker: Tracker) -> Attempt:
    job, now = task.job, cluster.now
    attempt = Attempt(
        ids.attempt_id(task.id, task.launches),
        task,
        job.launches,
        tracker.node,
        tracker.incarnation,
        _free_slot(tracker, SLOT_FOR[task.kind]),
        _locality(cluster, task, tracker),
        is_backup=bool(task.running),
        careful=task.retry_state.careful,
        started_at=now,
        timed_from=now,
        moved_at=now,
    )
    count_launch(attempt)
    book(attempt, tracker)
    task.stage.pending.discard(task)
    cluster.turns += 1
    task.stage.last_turn = cluster.turns
    cluster.metrics["attempts_started"] += 1
    cluster.unsaved.attempts[attempt] = None
    cluster.to_answer[tracker] = None
    cluster.note(attempt.id, f"starts on {tracker.node}")
    return attempt


def _free_slot(tracker: Tracker, slot_kind: Kind) -> int:
    taken = {dying.slot for dying in tracker.dying.values() if dying.slot_kind is slot_kind}
    taken.update(a.slot for a in tracker.attempts.values() if SLOT_FOR[a.task.kind] is slot_kind)
    return next(slot for slot in range(len(taken) + 1) if slot not in taken)


def _locality(cluster: ClusterState, task: Task, tracker: Tracker) -> Locality | None:
    # Only the block store says where a split lies.
    if task.kind is not Kind.MAP or not task.nodes:
        return None
    if tracker.node in task.nodes:
        return Locality.NODE
    is_in_rack = any(cluster.racks.get(node) == tracker.rack for node in task.nodes)
    return Locality.RACK if is_in_rack else Locality.REMOTE


def book(attempt: Attempt, tracker: Tracker) -> None:
    task = attempt.task
    task.running += (attempt,)
    task.stage.running[attempt.id] = tracker.attempts[attempt.id] = attempt
    tracker.busy[SLOT_FOR[task.kind]] += 1


def count_launch(attempt: Attempt) -> None:
    attempt.task.launches += 1
    attempt.task.job.launches += 1
    _count(attempt, AttemptState.RUNNING)


def count_end(attempt: Attempt) -> None:
    _count(attempt, attempt.state)
    if name := _TIME_COUNTERS.get(attempt.task.kind):
        attempt.task.job.counters[name] += attempt.elapsed_ms


def _count(attempt: Attempt, state: AttemptState) -> None:
    if state in (AttemptState.FAILED, AttemptState.KILLED):
        attempt.task.job.wasted.setdefault(attempt.task, attempt)
    if name := _COUNTERS.get((attempt.task.kind, state)):
        attempt.task.job.counters[name] += 1


def end(cluster: ClusterState, attempt: Attempt, state: AttemptState, outcome: Outcome) -> None:
    """End a running attempt whose process is gone."""
    task, tracker = attempt.task, cluster.trackers[attempt.node]
    _move(cluster, attempt, state, outcome)
    attempt.elapsed_ms = round((cluster.now - attempt.started_at) * 1000)
    count_end(attempt)
    last = attempt.progress
    fraction = 1.0 if state is AttemptState.SUCCEEDED else last.fraction
    attempt.progress = Progress(fraction=fraction, phase=last.phase, status=last.status)
    attempt.hot_key_records = outcome.hot_key.records if outcome.hot_key else 0
    task.running = tuple(other for other in task.running if other is not attempt)
    del task.stage.running[attempt.id], tracker.attempts[attempt.id]
    tracker.busy[SLOT_FOR[task.kind]] -= 1
    task.job.complaints.pop(attempt.id, None)
    task.job.busy_at = cluster.now
    cluster.metrics[f"attempts_{state.lower()}"] += 1


def stop(
    cluster: ClusterState, attempt: Attempt, reason: str, state: AttemptState = AttemptState.KILLED
) -> None:
    """End a running attempt, and have its tracker kill the process."""
    tracker, slot_kind = cluster.trackers[attempt.node], SLOT_FOR[attempt.task.kind]
    end(cluster, attempt, state, killed(reason))
    tracker.dying[attempt.id] = Dying(slot_kind, attempt.slot, tracker.sequence)
    tracker.busy[slot_kind] += 1
    attempt.task.job.dying.add(attempt.id)
    cluster.to_answer[tracker] = None
    requeue(cluster, attempt.task)


def killed(reason: str) -> Outcome:
    return Outcome(failure=Failure(cause=Cause.KILLED, message=reason))


def _move(cluster: ClusterState, attempt: Attempt, state: AttemptState, outcome: Outcome) -> None:
    assert state in ATTEMPT_TRANSITIONS[attempt.state], (attempt.id, attempt.state, state)
    attempt.state = state
    attempt.outcome = (
        outcome.model_copy(update={"plan": None}) if outcome.plan else outcome
    ).pack()
    cluster.unsaved.attempts[attempt] = None
    cluster.touched[attempt.task.job] = None
    cluster.note(attempt.id, f"{state}: {outcome.failure.message}" if outcome.failure else state)


def requeue(cluster: ClusterState, task: Task) -> None:
    """Make `task` wait for a slot, ahead of the others, unless it is done or under way."""
    pending = task.stage.pending
    if task.is_done or task.running or task in pending:
        return
    if task.retry_state.failed_on or task.retry_state.node_faults:
        pending.retries[task] = None
    else:
        pending.push([task], cluster.racks)
    cluster.touched[task.job] = None
    cluster.has_new_work = True


def update_retry_state(cluster: ClusterState, task: Task, **changes: Any) -> None:
    task.retry_state = task.retry_state.model_copy(update=changes)
    cluster.unsaved.tasks[task] = None


def outcome_of(attempt: Attempt) -> Outcome:
    assert attempt.outcome
    return Outcome.unpack(attempt.outcome)


def set_winner(attempt: Attempt, outcome: Outcome) -> None:
    """Make `attempt` its task's winner."""
    task, job = attempt.task, attempt.task.job
    assert not task.winner, task.id
    task.winner = attempt
    task.stage.done += task.is_done
    job.totals.add(outcome, _order(task))
    if attempt.locality:
        job.counters[_LOCALITY_COUNTERS[attempt.locality]] += 1


def discard_winner(cluster: ClusterState, task: Task, reason: str) -> None:
    """Take back all that `task`'s winner added. It counts as killed."""
    winner, job = task.winner, task.job
    assert winner, task.id
    task.stage.done -= task.is_done
    task.winner = None
    job.totals.remove(outcome_of(winner), _order(task))
    if winner.locality:
        job.counters[_LOCALITY_COUNTERS[winner.locality]] -= 1
    _move(cluster, winner, AttemptState.KILLED, killed(reason))
    _count(winner, AttemptState.KILLED)


def run_again(cluster: ClusterState, task: Task, reason: str) -> None:
    """Run a task that has a winner again, since that winner's files must not be published.

    It uses up no attempt, so the caller sets the limit. The job must not be publishing.
    """
    job = task.job
    if task.kind is Kind.MAP and job.reduces.tasks:
        # The winner stays until the next, whose output for the reduces is compared with its own.
        if task.is_done:
            make_stale(cluster, task)
        job.rejected_maps += not task.retry_state.rejection
        update_retry_state(cluster, task, rejection=reason)
    else:
        discard_winner(cluster, task, reason)
        requeue(cluster, task)


def make_stale(cluster: ClusterState, task: Task) -> None:
    """Take a map's output off offer, and queue the map."""
    assert task.winner and task.is_done, task.id
    task.job.outputs.get(task.winner.node, {}).pop(task, None)
    task.job.gone.pop(task, None)
    update_retry_state(cluster, task, is_stale=True)
    task.stage.done -= 1
    task.job.stale_maps += 1
    requeue(cluster, task)
    cluster.note(task.id, "runs again")


def _order(task: Task) -> int:
    if task.kind is Kind.PLAN:
        return -1
    return task.index + (len(task.job.maps.tasks) if task.kind is Kind.REDUCE else 0)
