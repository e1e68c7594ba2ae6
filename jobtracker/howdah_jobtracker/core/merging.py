"""Brings all parts of a table to one set of columns, where tasks have found different ones.

The core cannot read columns, only compare them. So one task first runs again with all the different
ones, in the order of the tasks, and merges them. Each task that differs from that result then runs
again with it. Such an attempt rewrites its task's earlier files, and runs none of the job's code,
unless they are gone or it is a map whose output the reduces may still need.
"""

from howdah_common.messages import unpack
from howdah_engine.protocol.messages import Columns, Kind, Merge
from howdah_jobtracker.core import attempts
from howdah_jobtracker.core.model import Attempt, ClusterState, Job, Task
from howdah_jobtracker.resources import attempt_folder

# Two are enough, unless a task that runs again gives other columns each time.
MAX_MERGES = 6
REASON = "Its parts are written again, with the columns that the job's other tasks found."


def start_round(cluster: ClusterState, job: Job, winners: list[Attempt]) -> str | None:
    """Rerun tasks so that the parts' columns agree. Return the job's error if they cannot."""
    columns = {winner: attempts.outcome_of(winner).columns for winner in winners}
    wanted: dict[Task, dict[str, list[Columns]]] = {}
    for output in job.totals.disputed_outputs():
        found = {winner: own[output] for winner, own in columns.items() if output in own}
        if merged := [winner for winner, own in found.items() if own.is_merged]:
            given = [found[max(merged, key=lambda winner: winner.serial)]]
            chosen = [winner for winner, own in found.items() if own.written != given[0].written]
        else:
            given = list(dict.fromkeys(found.values()))
            # The task with the least to say is the likeliest to need rewriting anyway.
            chosen = [min(found, key=lambda winner: len(found[winner].written))]
        for winner in chosen:
            wanted.setdefault(winner.task, {})[output] = given
    for task, outputs in wanted.items():
        if task.retry_state.merges >= MAX_MERGES:
            return (
                f"The columns of {task.name} differed each time that it ran. Name them once, for "
                "all tasks: Parquet(schema=...) or Csv(columns=[...])."
            )
        _run_again(cluster, task, outputs)
    return None


def redo_old_tables(cluster: ClusterState, job: Job) -> None:
    """Winners of version 0.1 told their columns as `claims`, which cannot be compared with ours."""
    for task in job.maps.tasks + job.reduces.tasks if job.is_active else ():
        if task.winner and unpack(task.winner.outcome or b"").get("claims"):
            attempts.run_again(cluster, task, "An earlier version of howdah wrote its table.")


def _run_again(cluster: ClusterState, task: Task, outputs: dict[str, list[Columns]]) -> None:
    job, winner, before = task.job, task.winner, task.retry_state
    assert winner
    feeds_reduces = task.kind is Kind.MAP and job.reduces.tasks
    merge = Merge(
        columns=(before.merge.columns if before.merge else {}) | outputs,
        folder=attempt_folder(job.request.output, job.id, winner.id),
        outcome=None if feeds_reduces else attempts.outcome_of(winner),
    )
    attempts.update_retry_state(cluster, task, merge=merge, merges=before.merges + 1)
    attempts.run_again(cluster, task, REASON)
