"""The attempts that a job's page draws: a bounded choice of them, however large the job."""

import sqlite3
from typing import NamedTuple

from howdah_common.messages import unpack
from howdah_engine.counters import Counter
from howdah_engine.protocol import Counters, Kind
from howdah_jobtracker import ids
from howdah_jobtracker.core.records import AttemptRow
from howdah_jobtracker.resources import AttemptState, JobStatus

LATEST = 800
SAMPLED = 500  # Of each kind.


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
    split_bytes: int
    counters: Counters

    @classmethod
    def of(cls, row: AttemptRow, live_counters: Counters | None = None) -> "Run":
        counters = unpack(row.outcome)["counters"] if row.outcome else live_counters or {}
        return cls(
            row.id,
            Kind(row.kind),
            row.node,
            row.slot,
            AttemptState(row.state),
            bool(row.is_backup),
            row.started_ms,
            row.elapsed_ms,
            row.split_bytes,
            counters,
        )

    @property
    def ended_ms(self) -> int:
        return self.started_ms + self.elapsed_ms

    @property
    def work_ms(self) -> int:
        """Its time, less any that it waited for maps."""
        if self.kind is Kind.REDUCE and self.state is AttemptState.SUCCEEDED:
            return min(
                self.counters.get(Counter.TASK_MILLISECONDS, self.elapsed_ms), self.elapsed_ms
            )
        return self.elapsed_ms

    @property
    def input_bytes(self) -> int:
        return self.split_bytes or self.counters.get(Counter.REDUCE_SHUFFLE_BYTES, 0)


class Runs(NamedTuple):
    latest: list[Run]  # Those that have ended, by their starts, the last first.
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
        return Runs(
            fetch(select("state != 'RUNNING' ORDER BY serial DESC LIMIT ?", LATEST)),
            {
                Kind.MAP: winners(Kind.MAP, job.maps_done),
                Kind.REDUCE: winners(Kind.REDUCE, job.reduces_done),
            },
        )
    finally:
        database.execute("ROLLBACK")
