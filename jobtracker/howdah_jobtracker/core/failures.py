"""What a failure means: try again, skip the record, or fail the job.

Only the task's own failures use up its attempts. Each other kind has a limit too, so that nothing
is tried for ever.
"""

from math import isqrt

from howdah_engine.protocol.messages import MISCUT, BatchLimit, Cause, Failure, Kind, Outcome
from howdah_engine.protocol.transient import pause_s
from howdah_jobtracker.core import attempts, lifecycle
from howdah_jobtracker.core.model import Attempt, ClusterState, Job, Strikes, Task
from howdah_jobtracker.resources import AttemptState

MAX_FAULTS_PER_NODE = 3
MAX_NODE_FAULTS = 12
# A plan that samples the input passes over its suspects, and leaves them for the maps to judge.
FREE_PLAN_SUSPECTS = 20
# A task whose batches have been cut this often goes on with one row at a time.
MAX_BATCH_CUTS = 16


def attempt_failed(cluster: ClusterState, attempt: Attempt, outcome: Outcome) -> None:
    task, failure = attempt.task, outcome.failure
    assert failure
    is_own = failure.cause not in (Cause.NODE, Cause.KILLED)
    attempts.end(cluster, attempt, AttemptState.FAILED if is_own else AttemptState.KILLED, outcome)
    if failure.cause is Cause.KILLED:  # Not by our order, so its tracker is shutting down.
        count_loss(cluster, attempt)
    elif failure.cause is Cause.NODE:
        count_node_fault(cluster, attempt, failure)
        if failure.transient:
            _pause(cluster, task, task.retry_state.node_faults.count(attempt.node))
    elif (
        outcome.last_skipped
        and not failure.batch_limits  # Such an attempt has not checked where it started.
        and _is_past_skip_limit(task, outcome.skipped)
    ):
        fail_for_skips(cluster, attempt, outcome.last_skipped)
    elif failure.cause is Cause.JOB:
        _give_up(cluster, attempt, failure)
    elif limits := failure.batch_limits or _limits_after_death(failure):
        _cut_batches(cluster, task, limits)
    else:
        _count_own_failure(cluster, attempt, failure)
    attempts.requeue(cluster, task)


def fail_on_request(cluster: ClusterState, attempt: Attempt) -> None:
    failure = Failure(cause=Cause.KILLED, message="A user failed the attempt.")
    attempts.stop(cluster, attempt, failure.message, AttemptState.FAILED)
    attempts.update_retry_state(
        cluster, attempt.task, failures=attempt.task.retry_state.failures + 1
    )
    _check_attempts_left(cluster, attempt, failure)


def _limits_after_death(failure: Failure) -> list[BatchLimit]:
    """Each step may cost a whole timeout, so a large batch shrinks by more than half."""
    if not failure.culprit or (rows := failure.culprit.rows) == 1:
        return []
    # With powers of two, a job's tasks mostly agree, and its summary names few sizes.
    fewer = 1 << max(rows // 8, isqrt(rows)).bit_length() - 1
    return [BatchLimit(start=failure.culprit.position, rows=fewer, cause=failure.cause)]


def _cut_batches(cluster: ClusterState, task: Task, limits: list[BatchLimit]) -> None:
    """It uses up no attempt, since only a call with one row can put the blame on a record."""
    cuts, limits = task.retry_state.batch_cuts + 1, [*task.retry_state.batch_limits, *limits]
    if cuts >= MAX_BATCH_CUTS:
        limits = [BatchLimit(start=0, rows=1, cause=limits[-1].cause)]
    attempts.update_retry_state(cluster, task, careful=True, batch_limits=limits, batch_cuts=cuts)


def _count_own_failure(cluster: ClusterState, attempt: Attempt, failure: Failure) -> None:
    task, before = attempt.task, attempt.task.retry_state
    position = failure.culprit.position if failure.culprit else None
    attempts.update_retry_state(cluster, task, careful=True)
    if failure.cause is Cause.EXCEPTION:
        if failure.skippable and _can_skip(task) and not attempt.careful:
            return
        exception = f"{position}: {failure.message}"
        if exception in before.exceptions and not _is_patient(task, failure):
            _give_up(cluster, attempt, failure)
            return
        exceptions = [*before.exceptions, exception]
        attempts.update_retry_state(
            cluster, task, exceptions=exceptions, failures=before.failures + 1
        )
    elif position is None:
        if _can_skip(task) and not attempt.careful:
            return
        attempts.update_retry_state(cluster, task, failures=before.failures + 1)
    elif position in before.suspects:
        if not _is_patient(task, failure) or (position >= 0 and _can_skip(task)):
            _blame(cluster, attempt, failure, position)
            return
        attempts.update_retry_state(cluster, task, failures=before.failures + 1)
    elif str(position) in before.skips:  # Its twin was blamed, or the skip itself fails.
        attempts.update_retry_state(cluster, task, failures=before.failures + 1)
    else:
        attempts.update_retry_state(cluster, task, suspects=[*before.suspects, position])
    if not failure.blameless:
        attempts.update_retry_state(cluster, task, failed_on=[*before.failed_on, attempt.node])
        _strike_for_job(cluster, task.job, attempt.node)
    _check_attempts_left(cluster, attempt, failure)
    if _is_patient(task, failure):
        _pause(cluster, task, _attempts_used(task))


def _is_patient(task: Task, failure: Failure) -> bool:
    """Whether the task gets all of its attempts, even if it fails the same way each time."""
    limit = "max_reduce_attempts" if task.kind is Kind.REDUCE else "max_map_attempts"
    return failure.transient or limit in task.job.settings.model_fields_set


def _pause(cluster: ClusterState, task: Task, failures: int) -> None:
    if failures and task.job.is_active and not (task.running or task.is_done):
        task.stage.pending.paused[task] = cluster.now + pause_s(failures)
        cluster.touched[task.job] = None


def end_pauses(cluster: ClusterState) -> None:
    for job in cluster.jobs.values():
        for stage in job.stages.values():
            stage.pending.end_pauses(cluster.now)


def _blame(cluster: ClusterState, attempt: Attempt, failure: Failure, position: int) -> None:
    """Two processes have died at one record."""
    task, before = attempt.task, attempt.task.retry_state
    if position < 0 or not _can_skip(task):  # Below 0 it is a combiner's or partitioner's key.
        _give_up(cluster, attempt, failure)
        return
    skips = before.skips | {str(position): failure.message}
    if failure.culprit and failure.culprit.record:
        records = before.skipped_records | {str(position): failure.culprit.record}
        attempts.update_retry_state(cluster, task, skipped_records=records)
    suspects = [suspect for suspect in before.suspects if suspect != position]
    # The record was at fault, so the node that it first failed on is let off.
    attempts.update_retry_state(
        cluster, task, skips=skips, suspects=suspects, failed_on=before.failed_on[:-1]
    )
    # So is the size of the batches that it was in.
    limits = [limit for limit in before.batch_limits if limit.end is not None]
    attempts.update_retry_state(cluster, task, batch_limits=limits, batch_cuts=0)
    if _is_past_skip_limit(task, len(skips)):
        fail_for_skips(cluster, attempt, failure)


def _attempts_used(task: Task) -> int:
    # A suspect is free where it may yet be skipped.
    free = FREE_PLAN_SUSPECTS if task.kind is Kind.PLAN else int(_can_skip(task))
    return task.retry_state.failures + max(0, len(task.retry_state.suspects) - free)


def _check_attempts_left(cluster: ClusterState, attempt: Attempt, failure: Failure) -> None:
    task, settings = attempt.task, attempt.task.job.settings
    limit = settings.max_reduce_attempts if task.kind is Kind.REDUCE else settings.max_map_attempts
    if _attempts_used(task) >= limit:
        _give_up(cluster, attempt, failure)


def _give_up(cluster: ClusterState, attempt: Attempt, failure: Failure) -> None:
    """Fail the job, unless it may do without the task.

    One more attempt then runs none of the job's functions, and wins with an empty output. So the
    shuffle, the commit and recovery meet a task like any other.
    """
    task, settings = attempt.task, attempt.task.job.settings
    percent = {
        Kind.MAP: settings.max_failed_maps_percent,
        Kind.REDUCE: settings.max_failed_reduces_percent,
    }.get(task.kind, 0)
    if (
        not percent
        or task.retry_state.left_out
        or task.retry_state.merge
        or 100 * (1 + sum(bool(each.retry_state.left_out) for each in task.stage.tasks))
        > percent * len(task.stage.tasks)
    ):
        lifecycle.fail_with(cluster, attempt, failure, failure.message)
        return
    warning = (
        f"The output lacks {task.name}, which failed, as mapreduce.{task.kind}.failures.maxpercent "
        f"allows: {failure.message}"
    )
    attempts.update_retry_state(cluster, task, left_out=warning, skips={}, suspects=[])
    for twin in task.running:
        attempts.stop(cluster, twin, "Its task was given up.")


def _skip_limit(job: Job) -> int:
    return job.plan.skip_bad_records if job.plan else 0


def _is_past_skip_limit(task: Task, skipped: int) -> bool:
    """With `skipped` in place of what `task`'s stale winner skipped."""
    job = task.job
    if job.totals.skipped + skipped <= _skip_limit(job):
        return False
    return sum((_sure_skips(job) | {task.index: skipped}).values()) > _skip_limit(job)


def _sure_skips(job: Job) -> dict[int, int]:
    """By map. One whose start is still a guess may have taken a field's text for bad records."""
    skips, is_sure = {}, True
    for task in job.maps.tasks:
        is_sure = is_sure or not (task.split and task.split.is_guessed)
        is_sure = is_sure and bool(task.winner) and task.retry_state.rejection != MISCUT
        if is_sure and task.index in job.totals.skipped_by:
            skips[task.index] = job.totals.skipped_by[task.index]
    return skips


def _can_skip(task: Task) -> bool:
    return task.kind is Kind.MAP and _skip_limit(task.job) > 0


def check_skips(cluster: ClusterState, won: Task) -> None:
    """Call this after any win, since that may also confirm where later maps started."""
    job, limit = won.job, _skip_limit(won.job)
    if job.totals.skipped > limit and sum((skips := _sure_skips(job)).values()) > limit:
        winner = job.maps.tasks[won.index if won.index in skips else max(skips)].winner
        assert winner
        unnamed = Failure(cause=Cause.EXCEPTION, message="A record was bad.")
        fail_for_skips(cluster, winner, attempts.outcome_of(winner).last_skipped or unnamed)


def fail_for_skips(cluster: ClusterState, attempt: Attempt, last: Failure) -> None:
    limit = _skip_limit(attempt.task.job)
    error = f"More records are bad than skip_bad_records={limit} allows. The last: {last.message}"
    lifecycle.fail_with(cluster, attempt, last, error)


def count_node_fault(cluster: ClusterState, attempt: Attempt, failure: Failure) -> None:
    task, node = attempt.task, attempt.node
    faults = [*task.retry_state.node_faults, node]
    attempts.update_retry_state(cluster, task, node_faults=faults)
    _strike_for_job(cluster, task.job, node)
    _strike(cluster, node)
    if faults.count(node) >= MAX_FAULTS_PER_NODE or len(faults) >= MAX_NODE_FAULTS:
        error = f"No node could run {task.name}, in {len(faults)} tries. {failure.message}"
        lifecycle.fail_with(cluster, attempt, failure, error)


def count_loss(cluster: ClusterState, attempt: Attempt) -> None:
    task = attempt.task
    losses = task.retry_state.losses + 1
    attempts.update_retry_state(cluster, task, losses=losses)
    if losses >= task.job.settings.max_losses:
        lifecycle.fail(
            cluster,
            task.job,
            f"The work of {task.name} was lost with its TaskTracker {losses} times, "
            f"last on {attempt.node} (howdah.task.losses.max). Read that tracker's log: the task "
            "may be what brings it down.",
        )


def update_strikes(cluster: ClusterState, winner: Attempt) -> None:
    """A success speaks for its node, and against the others that the same task failed on."""
    task = winner.task
    if task.kind is not Kind.PLAN:  # A node whose disk is full can still plan.
        tracker_strikes = cluster.trackers[winner.node].strikes
        tracker_strikes.in_a_row = tracker_strikes.times_out = 0
        if job_strikes := task.job.strikes.get(winner.node):
            job_strikes.in_a_row = 0
    if winner.node not in task.retry_state.failed_on:
        for node in dict.fromkeys(task.retry_state.failed_on):
            _strike(cluster, node)


def _strike_for_job(cluster: ClusterState, job: Job, node: str) -> None:
    strikes = job.strikes.setdefault(node, Strikes())
    if strikes.add(cluster.now, job.settings.max_tracker_failures, cluster.set_aside_s):
        cluster.log(job.id, f"avoids {node}, where its attempts keep failing")
        cluster.has_new_work = True


def _strike(cluster: ClusterState, node: str) -> None:
    if tracker := cluster.trackers.get(node):
        tracker.failures += 1
        limit = cluster.settings.max_tracker_failures
        if tracker.strikes.add(cluster.now, limit, cluster.set_aside_s):
            cluster.log(node, "is set aside, since tasks keep failing on it")
            cluster.has_new_work = True
