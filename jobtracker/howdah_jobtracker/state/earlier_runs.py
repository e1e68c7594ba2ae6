"""What the history knows of a resumed job's earlier runs."""

import sqlite3
from typing import NamedTuple

from howdah_engine.protocol.messages import JobRequest, Outcome
from howdah_engine.protocol.resuming import FinishedJob
from howdah_jobtracker.core.rows import JobRecord
from howdah_jobtracker.resources import AttemptState

JOBS_SEARCHED = 1000
RUNS_READ = 4


class EarlierRuns(NamedTuple):
    finished: FinishedJob | None  # The last that wrote the same output.
    kept_on: dict[str, str]  # The node that has each task's work, by `Memo.work`.


def earlier_runs(database: sqlite3.Connection, request: JobRequest) -> EarlierRuns:
    finished, numbers = None, []
    query = "SELECT record FROM jobs ORDER BY number DESC LIMIT ?"
    for [packed] in database.execute(query, [JOBS_SEARCHED]):
        record = JobRecord.unpack(packed)
        if record.request.user != request.user or not (verdict := record.verdict):
            continue
        if record.request.output == request.output:
            finished = finished or verdict.finished
        has_kept = verdict.kept or (verdict.reuse and not verdict.reuse.is_up_to_date)
        if has_kept and record.request.lineage == request.lineage:
            numbers.append(record.number)
    kept_on = {}
    query = "SELECT node, outcome FROM attempts WHERE job = ? AND state = ? ORDER BY serial"
    for number in reversed(numbers[:RUNS_READ]):
        for node, outcome in database.execute(query, [number, AttemptState.SUCCEEDED]):
            if memo := Outcome.unpack(outcome).memo:
                kept_on[memo.work] = node
    return EarlierRuns(finished, kept_on)
