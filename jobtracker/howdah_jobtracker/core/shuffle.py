"""Where finished maps' output is, and what to do when it is gone, unreachable or different.

A map whose output is lost is `gone`. It becomes stale, and runs again, only when a reduce needs it.
"""

from howdah_common.errors import Conflict
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Cause, Failure, Kind, Outcome
from howdah_jobtracker import ids
from howdah_jobtracker.core import attempts, failures, lifecycle
from howdah_jobtracker.core.events import MapFinished
from howdah_jobtracker.core.model import Attempt, ClusterState, Complaint, Job, Strikes, Task
from howdah_jobtracker.protocol import (
    FetchFailure,
    FetchProblem,
    FinishedMaps,
    FinishedMapsQuery,
)

MAX_MAPS_PER_REPLY = 5000
MAX_CHANGED_OUTPUTS = 3
# Two nodes are cut off from each other if fetches fail for this long, while the source goes on
# sending heartbeats. A source that sends none is left to expire.
CUT_OFF_S = 3.0
CUT_OFF_HEARTBEATS = 2
PHASES_AFTER_FETCHING = "sort", "reduce"


def offer_output(cluster: ClusterState, winner: Attempt) -> None:
    job = winner.task.job
    job.finished_maps.append(winner)
    job.outputs.setdefault(winner.node, {})[winner.task] = None
    cluster.instructions.append(MapFinished(job.id))


def _is_on_offer(attempt: Attempt) -> bool:
    task = attempt.task
    return task.winner is attempt and task in task.job.outputs.get(attempt.node, ())


def has_maps_to_come(cluster: ClusterState, job_id: str) -> bool:
    return job_id in cluster.jobs and not cluster.jobs[job_id].maps.is_done


def finished_maps(cluster: ClusterState, query: FinishedMapsQuery) -> FinishedMaps:
    asker = cluster.running_attempt(query.attempt_id)
    if not asker:
        raise Conflict(f"{query.attempt_id} is no longer running.")
    winners = asker.task.job.finished_maps
    # The list is built afresh at each start, which a cursor's stamp gives away.
    stamp, _, count = query.cursor.partition(":")
    start = int(count[:18]) if stamp == cluster.stamp and count.isdecimal() else 0
    while start < len(winners) and not _is_on_offer(winners[start]):
        start += 1  # So that an empty reply means that there is nothing more yet.
    page = winners[start : start + MAX_MAPS_PER_REPLY]
    maps = [
        (winner.task.index, winner.id, cluster.trackers[winner.node].url)
        for winner in filter(_is_on_offer, page)
    ]
    return FinishedMaps(maps=maps, cursor=f"{cluster.stamp}:{start + len(page)}")


def lose_outputs(cluster: ClusterState, job: Job, node: str) -> None:
    job.gone |= job.outputs.pop(node, {})
    fetching = (a.progress.phase not in PHASES_AFTER_FETCHING for a in job.reduces.running.values())
    if job.gone and (job.reduces.pending or any(fetching)):
        revive_gone_maps(cluster, job)


def revive_gone_maps(cluster: ClusterState, job: Job) -> None:
    gone, job.gone = job.gone, {}
    for task in gone:
        assert task.winner
        failures.count_loss(cluster, task.winner)
        attempts.make_stale(cluster, task)


def retire_stale_winner(cluster: ClusterState, task: Task) -> Outcome:
    """Make way for a new winner, and return the old one's outcome."""
    assert task.winner
    outcome = attempts.outcome_of(task.winner)
    rejection = task.retry_state.rejection
    attempts.discard_winner(
        cluster, task, rejection or "Its output was lost, so the map ran again."
    )
    attempts.update_retry_state(cluster, task, is_stale=False, rejection="")
    task.job.rejected_maps -= bool(rejection)
    task.job.stale_maps -= 1
    return outcome


def redo_reduces(cluster: ClusterState, changed: Task) -> None:
    """Any reduce that has started may have seen the first output of `changed`."""
    job = changed.job
    attempts.update_retry_state(
        cluster, changed, changed_outputs=changed.retry_state.changed_outputs + 1
    )
    if changed.retry_state.changed_outputs >= MAX_CHANGED_OUTPUTS:
        lifecycle.fail(
            cluster,
            job,
            f"The output of {changed.name} was lost {MAX_CHANGED_OUTPUTS} times, and differed each "
            "time that it ran again. Make the mapper give the same pairs for the same input: seed "
            "its random numbers, and leave the time out.",
        )
        return
    reason = f"The output of {changed.name} differed when it ran again."
    for attempt in list(job.reduces.running.values()):
        attempts.stop(cluster, attempt, reason)
    for task in job.reduces.tasks:
        if task.retry_state.merge:  # Its earlier files came from the first output too.
            attempts.update_retry_state(cluster, task, merge=None)
        if task.winner:
            attempts.run_again(cluster, task, reason)


def fetch_failed(cluster: ClusterState, report: FetchFailure) -> None:
    reducer = cluster.running_attempt(report.attempt_id)
    if not reducer or reducer.task.kind is not Kind.REDUCE:
        return
    job = reducer.task.job
    job.counters[Counter.FAILED_SHUFFLE.value] += 1
    for attempt_id in report.map_attempt_ids:
        winner = _winner_named(job, attempt_id)
        if not (winner and reducer in reducer.task.running):
            continue
        if winner.task in job.gone:
            revive_gone_maps(cluster, job)
        elif not _is_on_offer(winner):
            continue
        elif report.problem is FetchProblem.DAMAGED:
            _disown(cluster, winner, f"Its output on {winner.node} is damaged: {report.message}")
        elif _is_cut_off(cluster, reducer, winner):
            _separate_nodes(cluster, reducer, winner, report.message)


def _winner_named(job: Job, attempt_id: str) -> Attempt | None:
    if ids.job_of(attempt_id) != job.id:
        return None
    index = ids.index_of(attempt_id)
    winner = job.maps.tasks[index].winner if index < len(job.maps.tasks) else None
    return winner if winner and winner.id == attempt_id else None


def _disown(cluster: ClusterState, winner: Attempt, message: str) -> None:
    failures.count_node_fault(cluster, winner, Failure(cause=Cause.NODE, message=message))
    attempts.make_stale(cluster, winner.task)


def _is_cut_off(cluster: ClusterState, reducer: Attempt, winner: Attempt) -> bool:
    sequence = cluster.trackers[winner.node].sequence
    complaints = reducer.task.job.complaints.setdefault(reducer.id, {})
    if sequence < 0:  # Not heard from since the JobTracker started.
        return False
    first = complaints.setdefault(winner.id, Complaint(cluster.now, sequence))
    return (
        cluster.now - first.at >= CUT_OFF_S
        and sequence - first.source_sequence >= CUT_OFF_HEARTBEATS
    )


def _separate_nodes(cluster: ClusterState, reducer: Attempt, winner: Attempt, cause: str) -> None:
    """Move the job off one of two nodes that cannot reach each other.

    That is the map's node, unless the reducer's has already failed to reach another.
    """
    job = reducer.task.job
    message = f"{reducer.node} cannot fetch map output from {winner.node}: {cause}"
    is_reducers_fault = job.accused.setdefault(reducer.node, winner.node) != winner.node
    node = reducer.node if is_reducers_fault else winner.node
    cluster.log(job.id, f"leaves {node}. {message}")
    job.strikes.setdefault(node, Strikes()).put_out(cluster.now, cluster.set_aside_s)
    if is_reducers_fault:
        failures.count_node_fault(cluster, reducer, Failure(cause=Cause.NODE, message=message))
    else:
        _disown(cluster, winner, message)
    for attempt in list(cluster.trackers[node].attempts.values()):
        if attempt.task.job is job and attempt.progress.phase not in PHASES_AFTER_FETCHING:
            attempts.stop(cluster, attempt, message)
    lose_outputs(cluster, job, node)
