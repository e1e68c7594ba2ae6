"""The narrow tables by which jobs are found: by name, user, state and time, or by their paths.

Paths are the users' own, so a job that ran on a copy of a local folder is found by that folder.
"""

import re
import sqlite3
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from howdah_common.errors import UsageError
from howdah_common.fs.urls import parent
from howdah_jobtracker.core.rows import MAX_INTEGER, JobRecord
from howdah_jobtracker.resources import JobSearch, JobState, JobStatus

MAX_PATH_CHARACTERS = 8000


class Found(NamedTuple):
    jobs: list[JobStatus]
    total: int
    before: int
    previous: int | None  # The cursor of the page before.


def as_text(text: str) -> str:
    """SQLite's text cannot hold the bytes of a name that are not UTF-8."""
    return text[:MAX_PATH_CHARACTERS].encode(errors="backslashreplace").decode()


def root_of(pattern: str) -> str:
    """The path itself, or if it has wildcards, the folder that holds all its matches."""
    wildcard = re.search(r"[*?\[{]", pattern)
    return parent(pattern[: wildcard.start()] + "*") if wildcard else pattern


def enter(database: sqlite3.Connection, record: JobRecord, status: JobStatus) -> None:
    request, submitter = record.request, record.request.submitter
    is_up_to_date = status.reuse and status.reuse.is_up_to_date
    has_written = status.state is JobState.SUCCEEDED and not is_up_to_date
    is_whole = request.overwrite != "partitions"
    database.execute(
        "REPLACE INTO catalog VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
        (
            *(record.number, record.id, status.state, status.submitted_ms),
            *(_folded(status.name), _folded(status.user), as_text(submitter.pipeline) or None),
            as_text(submitter.own_path(request.output)),
            status.submitted_ms + status.elapsed_ms if has_written else None,
            *(is_whole, record.staged_version if is_whole else None),
        ),
    )
    patterns = (as_text(submitter.own_path(path)) for path in status.inputs if path)
    database.executemany(
        "INSERT OR IGNORE INTO inputs VALUES (?, ?, ?)",
        [(record.number, pattern, root_of(pattern)) for pattern in patterns],
    )


def enter_missing(database: sqlite3.Connection) -> None:
    """Enter the jobs of a database from before there was a catalog."""
    query = "SELECT number FROM jobs EXCEPT SELECT job FROM catalog"
    for number in database.execute(query).fetchall():
        row = database.execute("SELECT record, status FROM jobs WHERE number = ?", number)
        record, status = row.fetchone()
        with suppress(UsageError):  # One damaged row of the history must not stop the cluster.
            enter(database, JobRecord.unpack(record), JobStatus.unpack(status))


def remove(database: sqlite3.Connection, number: int) -> None:
    database.execute("DELETE FROM catalog WHERE job = ?", [number])
    database.execute("DELETE FROM inputs WHERE job = ?", [number])


def find(database: sqlite3.Connection, asked: JobSearch) -> Found:
    """List jobs, newest first, from the job number below the cursor."""
    values = {
        "search": _folded(asked.search.strip()),
        "name": _folded(asked.name),
        "user": _folded(asked.user),
        "state": " ".join(set(asked.state)),
        "since": asked.since and epoch_ms(asked.since),
        "until": asked.until and epoch_ms(asked.until),
    }
    conditions = {
        "search": "(instr(name, :search) OR instr(user, :search) OR instr(id, :search))",
        "name": "instr(name, :name)",
        "user": "user = :user",
        "state": "instr(:state, state)",
        "since": "submitted_ms >= :since",
        "until": "submitted_ms < :until",
    }
    given = [sql for name, sql in conditions.items() if values[name] not in ("", None)]
    matches = f"FROM catalog WHERE {' AND '.join(['1', *given])}"
    values |= {"cursor": MAX_INTEGER if asked.cursor is None else asked.cursor}
    values |= {"limit": asked.limit}
    rows = database.execute(
        "SELECT status FROM jobs WHERE number IN "
        f"(SELECT job {matches} AND job < :cursor ORDER BY job DESC LIMIT :limit) "
        "ORDER BY number DESC",
        values,
    )
    jobs = [JobStatus.unpack(status) for [status] in rows]
    total, before, previous = database.execute(
        "SELECT count(*), total(job >= :cursor), (SELECT max(job) + 1 FROM "
        f"(SELECT job {matches} AND job >= :cursor ORDER BY job LIMIT :limit)) {matches}",
        values,
    ).fetchone()
    return Found(jobs, total, int(before), previous)


def _folded(text: str) -> str:
    return as_text(text).casefold()


def epoch_ms(moment: datetime) -> int:
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
