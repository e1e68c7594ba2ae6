"""Reads of the stored jobs and attempts. Each blocks, and none grows with the history's size."""

import sqlite3

from howdah_common.messages import pack
from howdah_engine.protocol.messages import Kind
from howdah_jobtracker import ids
from howdah_jobtracker.core.rows import AttemptRow, JobRecord
from howdah_jobtracker.resources import AttemptState, JobStatus
from howdah_jobtracker.state.database import read_attempt_row


def job_status(database: sqlite3.Connection, job_id: str) -> JobStatus | None:
    data = _job_column(database, "status", job_id)
    return JobStatus.unpack(data) if data else None


def job_record(database: sqlite3.Connection, job_id: str) -> JobRecord | None:
    data = _job_column(database, "record", job_id)
    return JobRecord.unpack(data) if data else None


def _job_column(database: sqlite3.Connection, column: str, job_id: str) -> bytes | None:
    if (number := ids.number_of(job_id)) is None:
        return None
    query = f"SELECT {column} FROM jobs WHERE number = ? AND id = ?"
    row = database.execute(query, (number, job_id)).fetchone()
    return row[0] if row else None


def job_for_request(database: sqlite3.Connection, request_id: str) -> str | None:
    row = database.execute(
        "SELECT id FROM jobs WHERE request_id = ?", [pack(request_id)]
    ).fetchone()
    return row[0] if row else None


def neighbours(database: sqlite3.Connection, job_id: str) -> list[JobStatus | None]:
    """The jobs that were submitted just before and just after this one."""
    queries = "number < ? ORDER BY number DESC", "number > ? ORDER BY number"
    rows = (
        database.execute(f"SELECT status FROM jobs WHERE {query} LIMIT 1", [ids.number_of(job_id)])
        for query in queries
    )
    return [next((JobStatus.unpack(status) for [status] in row), None) for row in rows]


def replay_file(database: sqlite3.Connection, number: int) -> str | None:
    rows = database.execute("SELECT replay_file FROM catalog WHERE job = ?", [number])
    return next((path for [path] in rows), None)


def attempts(
    database: sqlite3.Connection,
    job_id: str,
    kind: Kind | None,
    state: AttemptState | None,
    start: int,
    limit: int,
) -> list[AttemptRow]:
    """List attempts in the order in which they started, from the serial number `start`."""
    rows = database.execute(
        "SELECT * FROM attempts WHERE job = ? AND serial >= ? "
        "AND kind = coalesce(?, kind) AND state = coalesce(?, state) ORDER BY serial LIMIT ?",
        (ids.number_of(job_id), start, kind, state, limit),
    )
    return [read_attempt_row(columns) for columns in rows]


def attempt(database: sqlite3.Connection, attempt_id: str) -> AttemptRow | None:
    if not ids.job_of(attempt_id):
        return None
    columns = database.execute("SELECT * FROM attempts WHERE id = ?", [attempt_id]).fetchone()
    return read_attempt_row(columns) if columns else None


def attempts_of_tasks(database: sqlite3.Connection, task_ids: list[str]) -> list[list[AttemptRow]]:
    # Their ids share all but the last number, and ":" follows "9".
    query = "SELECT * FROM attempts WHERE id >= ?1 AND id < rtrim(?1, '0') || ':' ORDER BY serial"
    return [
        [read_attempt_row(row) for row in database.execute(query, [ids.attempt_id(task, 0)])]
        for task in task_ids
    ]


def jobs_to_sweep(database: sqlite3.Connection, ended_after_ms: int) -> list[JobRecord]:
    query = "SELECT record FROM jobs WHERE ended_ms > ? AND needs_sweep"
    return [JobRecord.unpack(record) for [record] in database.execute(query, [ended_after_ms])]
