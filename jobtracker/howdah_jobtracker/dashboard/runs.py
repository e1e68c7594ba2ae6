"""The attempts that a job's page draws: a bounded choice of them, however large the job."""

import sqlite3
from typing import NamedTuple

from howdah_common.messages import unpack
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Counters, Kind
from howdah_jobtracker import ids
from howdah_jobtracker.core import saving
from howdah_jobtracker.core.model import Attempt, ClusterState
from howdah_jobtracker.core.rows import AttemptRow
from howdah_jobtracker.resources import JobStatus
from howdah_jobtracker.state.database import read_attempt_row

LATEST = 800
SAMPLED = 500  # Of each kind.
# Read backwards, nearly every row is turned away at once, and never enters the sorter.
_LAST_TO_END = """
    SELECT place FROM (
        SELECT rowid AS place, started_ms + elapsed_ms AS ended_ms FROM attempts
        WHERE job = :job AND state != 'RUNNING' ORDER BY serial DESC LIMIT -1
    ) ORDER BY ended_ms DESC LIMIT :limit
"""
# This reads the covering index alone.
_WINNERS = """
    SELECT rowid FROM attempts INDEXED BY attempts_by_job
    WHERE job = :job AND kind = :kind AND state = 'SUCCEEDED'
"""


class Run(NamedTuple):
    """An attempt, in a form that is quick to make by the thousand."""

    row: AttemptRow
    work_ms: int  # Its time, less any that it waited for maps.
    counters: Counters

    @classmethod
    def of(cls, row: AttemptRow) -> "Run":
        counters = unpack(row.outcome)["counters"] if row.outcome else {}
        work_ms = row.elapsed_ms
        if row.kind is Kind.REDUCE:
            work_ms = min(counters.get(Counter.TASK_MILLISECONDS, work_ms), work_ms)
        return cls(row, work_ms, counters)

    @classmethod
    def of_running(cls, cluster: ClusterState, attempt: Attempt) -> "Run":
        row = saving.attempt_row(cluster, attempt)
        since_maps_s = cluster.now - (attempt.task.job.maps_done_at or cluster.now)
        work_ms = round(since_maps_s * 1000) if row.kind is Kind.REDUCE else row.elapsed_ms
        return cls(row, min(work_ms, row.elapsed_ms), attempt.progress.counters)

    @property
    def ended_ms(self) -> int:
        return self.row.started_ms + self.row.elapsed_ms

    @property
    def input_bytes(self) -> int:
        return self.row.split_bytes or self.counters.get(Counter.REDUCE_SHUFFLE_BYTES, 0)


class Runs(NamedTuple):
    is_cut: bool  # Whether `latest` leaves any out.
    latest: list[Run]  # The last to end.
    winners: dict[Kind, list[Run]]  # An even sample, with the slowest and the largest.


def read_runs(database: sqlite3.Connection, job: JobStatus) -> Runs:
    def fetch(choices: list[str], **values: object) -> list[Run]:
        chosen = " OR ".join(f"rowid IN ({choice})" for choice in choices)
        values["job"] = ids.number_of(job.id)
        rows = database.execute(f"SELECT * FROM attempts WHERE {chosen}", values)
        return [Run.of(read_attempt_row(columns)) for columns in rows]

    def winners(kind: Kind, done: int, size: str) -> list[Run]:
        # Multiples of the golden ratio spread evenly, and keep step with no rotation of nodes.
        choices = [f"{_WINNERS} AND serial * 40503 % 65536 < :below"]
        if done > SAMPLED:
            choices += (f"{_WINNERS} ORDER BY {by} DESC LIMIT 1" for by in ("elapsed_ms", size))
        return fetch(choices, kind=kind, below=65536 * SAMPLED / done) if done else []

    latest = sorted(fetch([_LAST_TO_END], limit=LATEST + 1), key=lambda run: -run.ended_ms)
    maps = winners(Kind.MAP, job.maps_done, "split_bytes")
    reduces = winners(Kind.REDUCE, job.reduces_done, "hot_key_records")
    return Runs(len(latest) > LATEST, latest[:LATEST], {Kind.MAP: maps, Kind.REDUCE: reduces})
