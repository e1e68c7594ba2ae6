"""What follows when an attempt's process ends. The first of a task's attempts to succeed wins."""

from howdah_common.errors import UsageError
from howdah_engine.protocol.messages import Cause, Failure, Kind, Outcome
from howdah_jobtracker.core import attempts, failures, lifecycle, shuffle, speculation
from howdah_jobtracker.core.model import Attempt, ClusterState
from howdah_jobtracker.resources import AttemptState


def attempt_ended(cluster: ClusterState, attempt: Attempt, outcome: Outcome) -> None:
    if attempt.task.kind is Kind.PLAN and not outcome.failure:
        outcome = _take_plan(cluster, attempt, outcome)
    if outcome.failure:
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
    failures.check_skips(cluster, attempt, outcome)
