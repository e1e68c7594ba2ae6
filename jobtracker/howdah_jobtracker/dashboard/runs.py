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
from howdah_jobtracker.resources import AttemptState, JobStatus

LATEST = 800
SAMPLED = 500  # Of each kind.
# Read backwards, nearly every row is turned away at once, and never enters the sorter.
_LAST_TO_END = """
    SELECT place FROM (
        SELECT rowid AS place, started_ms + elapsed_ms AS ended_ms FROM attempts
        WHERE job = ? AND state != 'RUNNING' ORDER BY serial DESC LIMIT -1
    ) ORDER BY ended_ms DESC LIMIT ?
"""


class Run(NamedTuple):
    """An attempt, in a form that is quick to make by the thousand."""

    id: str
    kind: Kind
    node: str
    slot: int
    state: AttemptState
    is_backup: bool
    started_ms: int
    elapsed_ms: int
    work_ms: int  # Its time, less any that it waited for maps.
    split_bytes: int
    counters: Counters

    @classmethod
    def of(cls, row: AttemptRow) -> "Run":
        counters = unpack(row.outcome)["counters"] if row.outcome else {}
        work_ms = counters.get(Counter.TASK_MILLISECONDS) if row.kind == Kind.REDUCE else None
        return cls(
            row.id,
            Kind(row.kind),
            row.node,
            row.slot,
            AttemptState(row.state),
            bool(row.is_backup),
            row.started_ms,
            row.elapsed_ms,
            row.elapsed_ms if work_ms is None else min(work_ms, row.elapsed_ms),
            row.split_bytes,
            counters,
        )

    @classmethod
    def of_running(cls, cluster: ClusterState, attempt: Attempt) -> "Run":
        run = cls.of(saving.attempt_row(cluster, attempt))
        if run.kind is Kind.REDUCE:
            since_maps_s = cluster.now - (attempt.task.job.maps_done_at or cluster.now)
            run = run._replace(work_ms=min(run.elapsed_ms, round(since_maps_s * 1000)))
        return run._replace(counters=attempt.progress.counters)

    @property
    def ended_ms(self) -> int:
        return self.started_ms + self.elapsed_ms

    @property
    def input_bytes(self) -> int:
        return self.split_bytes or self.counters.get(Counter.REDUCE_SHUFFLE_BYTES, 0)


class Runs(NamedTuple):
    is_cut: bool  # Whether `latest` leaves any out.
    latest: list[Run]  # The last to end.
    winners: dict[Kind, list[Run]]  # An even sample, with the slowest and the largest.


def read_runs(database: sqlite3.Connection, job: JobStatus) -> Runs:
    number = ids.number_of(job.id)
    read: dict[int, Run] = {}

    def select(condition: str, *values: object) -> list[int]:
        """Reads the covering index alone."""
        query = (
            f"SELECT rowid FROM attempts INDEXED BY attempts_by_job WHERE job = ? AND {condition}"
        )
        return [rowid for [rowid] in database.execute(query, [number, *values])]

    def fetch(rowids: list[int]) -> list[Run]:
        wanted = ",".join(str(rowid) for rowid in rowids if rowid not in read)
        query = f"SELECT rowid, * FROM attempts WHERE rowid IN ({wanted})"
        for rowid, *columns in database.execute(query):
            read[rowid] = Run.of(AttemptRow(*columns))
        return [read[rowid] for rowid in dict.fromkeys(rowids)]

    def winners(kind: Kind, done: int) -> list[Run]:
        if not done:
            return []
        won = "kind = ? AND state = 'SUCCEEDED'"
        # Multiples of the golden ratio spread evenly, and keep step with no rotation of nodes.
        rowids = select(f"serial * 40503 % 65536 < ? AND {won}", 65536 * SAMPLED / done, kind)
        if done > SAMPLED:
            rowids += select(f"{won} ORDER BY elapsed_ms DESC LIMIT 1", kind)
            size = "split_bytes" if kind is Kind.MAP else "hot_key_records"
            rowids += select(f"{won} ORDER BY {size} DESC LIMIT 1", kind)
        return fetch(rowids)

    database.execute("BEGIN")  # A row that is written again gets another rowid.
    try:
        latest = [rowid for [rowid] in database.execute(_LAST_TO_END, [number, LATEST + 1])]
        return Runs(
            len(latest) > LATEST,
            fetch(latest[:LATEST]),
            {
                Kind.MAP: winners(Kind.MAP, job.maps_done),
                Kind.REDUCE: winners(Kind.REDUCE, job.reduces_done),
            },
        )
    finally:
        database.execute("ROLLBACK")
