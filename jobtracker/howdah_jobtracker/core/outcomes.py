"""What follows when an attempt's process ends. The first of a task's attempts to succeed wins."""

from howdah_common.errors import UsageError
from howdah_engine.protocol.messages import MISCUT, Cause, Failure, Kind, Outcome
from howdah_jobtracker.core import attempts, failures, lifecycle, shuffle, speculation
from howdah_jobtracker.core.model import Attempt, ClusterState, Task
from howdah_jobtracker.resources import AttemptState


def attempt_ended(cluster: ClusterState, attempt: Attempt, outcome: Outcome) -> None:
    if attempt.task.kind is Kind.PLAN and not outcome.failure:
        outcome = _take_plan(cluster, attempt, outcome)
    if outcome.failure and outcome.failure.overlap_bytes is not None:
        attempts.end(cluster, attempt, AttemptState.KILLED, outcome)
        _move_start(cluster, attempt.task, outcome.failure.overlap_bytes)
        attempts.requeue(cluster, attempt.task)
    elif outcome.failure:
        failures.attempt_failed(cluster, attempt, outcome)
    else:
        _win(cluster, attempt, outcome)


def _take_plan(cluster: ClusterState, attempt: Attempt, outcome: Outcome) -> Outcome:
    if not outcome.plan:
        return Outcome(failure=Failure(cause=Cause.NODE, message="The attempt gave no plan."))
    try:
        lifecycle.accept_plan(cluster, attempt.task.job, outcome.plan)
    except UsageError as error:
        return Outcome(failure=Failure(cause=Cause.JOB, message=str(error)))
    return outcome


def _win(cluster: ClusterState, attempt: Attempt, outcome: Outcome) -> None:
    task, job = attempt.task, attempt.task.job
    attempts.end(cluster, attempt, AttemptState.SUCCEEDED, outcome)
    earlier = shuffle.retire_stale_winner(cluster, task) if task.winner else None
    attempts.set_winner(attempt, outcome)
    for loser in task.running:
        attempts.stop(cluster, loser, f"{attempt.id} finished first.")
        if attempt.is_backup and task.kind is Kind.MAP:
            job.outrun.append(loser)
    if not (outcome.memo and outcome.memo.is_reused):  # Beside it, any task would seem slow.
        speculation.add_peer(cluster, attempt, outcome)
    failures.update_strikes(cluster, attempt)
    if task.kind is Kind.MAP and job.reduces.tasks:
        if earlier and earlier.checksum != outcome.checksum:
            shuffle.redo_reduces(cluster, task)
        shuffle.offer_output(cluster, attempt)
    if task.kind is Kind.MAP and task.index + 1 < len(job.maps.tasks):
        _move_start(cluster, job.maps.tasks[task.index + 1], outcome.overrun_bytes)
    failures.check_skips(cluster, task)


def _move_start(cluster: ClusterState, task: Task, overlap_bytes: int) -> None:
    """Have a map leave out the start of its split, where the record before it goes on."""
    if overlap_bytes == task.retry_state.overlap_bytes:
        return
    # Its records have other positions now, and its output is expected to change.
    attempts.update_retry_state(
        cluster,
        task,
        overlap_bytes=overlap_bytes,
        suspects=[],
        skips={},
        skipped_records={},
        batch_limits=[],
        merge=None,
        changed_outputs=0,
    )
    for attempt in task.running:
        attempts.stop(cluster, attempt, MISCUT)
    if task.winner:
        attempts.run_again(cluster, task, MISCUT)
        for attempt in list(task.job.reduces.running.values()):  # They could fail on its pairs.
            attempts.stop(cluster, attempt, f"The output of {task.name} was withdrawn.")
