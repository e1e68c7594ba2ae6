"""The JobTracker's database: written in whole steps of the core, and read back at a start.

Text that users chose may hold bytes that are not UTF-8, so it is kept in packed columns. An ended
job keeps its row and its attempts' rows, as history.
"""

import sqlite3
from pathlib import Path

from pydantic import TypeAdapter

from howdah_common.database import open_database, transaction
from howdah_common.errors import StorageError, UsageError
from howdah_common.messages import pack
from howdah_engine.protocol.messages import Kind, Plan
from howdah_jobtracker import ids
from howdah_jobtracker.core.rows import (
    AttemptRow,
    Changes,
    JobRecord,
    JobRow,
    RetryState,
    Saved,
    SavedJob,
    TaskRow,
    TrackerRecord,
)
from howdah_jobtracker.state import catalog

MIGRATIONS = [
    """
    CREATE TABLE jobs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,  -- Never reused, even once history is dropped.
        id TEXT NOT NULL,
        request_id BLOB NOT NULL UNIQUE,
        state TEXT NOT NULL,
        ended_ms INTEGER,
        needs_sweep INTEGER NOT NULL,
        status BLOB NOT NULL,
        record BLOB NOT NULL
    );
    CREATE INDEX jobs_by_state ON jobs (state);
    CREATE INDEX jobs_by_end ON jobs (ended_ms, needs_sweep);
    CREATE TABLE plans (job INTEGER PRIMARY KEY, plan BLOB NOT NULL);
    CREATE TABLE tasks (
        job INTEGER, kind TEXT, task INTEGER, setbacks BLOB NOT NULL, PRIMARY KEY (job, kind, task)
    ) WITHOUT ROWID;
    CREATE TABLE attempts (
        job INTEGER NOT NULL,
        serial INTEGER NOT NULL,
        id TEXT NOT NULL UNIQUE,
        kind TEXT NOT NULL,
        task INTEGER NOT NULL,
        node TEXT NOT NULL,
        incarnation TEXT NOT NULL,
        slot INTEGER NOT NULL,
        state TEXT NOT NULL,
        locality TEXT,
        is_backup INTEGER NOT NULL,
        careful INTEGER NOT NULL,
        started_ms INTEGER NOT NULL,
        elapsed_ms INTEGER NOT NULL,
        split_bytes INTEGER NOT NULL,
        unsplittable INTEGER NOT NULL,
        hot_key_records INTEGER NOT NULL,
        peak_memory_bytes INTEGER NOT NULL,
        progress REAL NOT NULL,
        texts BLOB NOT NULL,
        outcome BLOB
    );
    -- Filters and statistics over a large job read this alone, and never the wide rows.
    CREATE INDEX attempts_by_job ON attempts (
        job, serial, kind, state, node, slot, locality, is_backup, started_ms, elapsed_ms,
        split_bytes, unsplittable, hot_key_records
    );
    CREATE TABLE trackers (node TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID
    """,
    # The packed rows gain fields too, such as where a map must start. Earlier rows get defaults.
    """
    -- Searches read these two, and never the wide rows. `catalog.py` fills them from `jobs`.
    CREATE TABLE catalog (
        job INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        state TEXT NOT NULL,
        submitted_ms INTEGER NOT NULL,
        name TEXT NOT NULL,  -- This and the user are case-folded.
        user TEXT NOT NULL,
        pipeline TEXT,
        output TEXT NOT NULL,
        wrote_ms INTEGER,  -- When its output appeared, if it did.
        is_whole INTEGER NOT NULL,  -- Its output takes the place of all that was there.
        version TEXT,  -- Of the folder that it published.
        replay_file TEXT
    );
    CREATE INDEX catalog_by_pipeline ON catalog (pipeline);
    CREATE INDEX catalog_by_output ON catalog (output, job, wrote_ms, is_whole);
    CREATE TABLE inputs (
        job INTEGER, pattern TEXT, root TEXT NOT NULL, PRIMARY KEY (job, pattern)
    ) WITHOUT ROWID;
    CREATE INDEX inputs_by_root ON inputs (root);
    CREATE TABLE ended_sessions (id TEXT PRIMARY KEY, expires_s INTEGER NOT NULL) WITHOUT ROWID
    """,
]
# Deleting more at once would hold up the commits that heartbeats wait for.
ROWS_PER_PRUNING = 5000

_PUT_ATTEMPT = f"REPLACE INTO attempts VALUES ({', '.join('?' * len(AttemptRow._fields))})"
# SQLite gives text for an enum, and a number for a bool.
read_attempt_row = TypeAdapter(AttemptRow, config={"defer_build": True}).validate_python


class Store:
    """One thread at a time may use it."""

    def __init__(self, path: Path, durable: bool = True) -> None:
        self.path = path
        self.connection: sqlite3.Connection = open_database(path, MIGRATIONS, durable=durable)

    def close(self) -> None:
        self.connection.close()

    def write(self, changes: Changes) -> None:
        execute, execute_many = self.connection.execute, self.connection.executemany
        with transaction(self.connection, self.path):
            for number, plan in changes.plans.items():
                execute("REPLACE INTO plans VALUES (?, ?)", (number, plan.pack()))
            execute_many(
                "REPLACE INTO tasks VALUES (?, ?, ?, ?)",
                [(row.job, row.kind, row.task, row.setbacks.pack()) for row in changes.tasks],
            )
            execute_many(_PUT_ATTEMPT, changes.attempts)
            for node, tracker in changes.trackers.items():
                if tracker:
                    execute("REPLACE INTO trackers VALUES (?, ?)", (node, tracker.pack()))
                else:
                    execute("DELETE FROM trackers WHERE node = ?", (node,))
            for row in changes.jobs:
                self._write_job(row)

    def _write_job(self, row: JobRow) -> None:
        record, status = row.record, row.status
        ended_ms = status.submitted_ms + status.elapsed_ms if status.state.has_ended else None
        keys = record.number, record.id, pack(record.request.request_id)
        self.connection.execute(
            "REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (*keys, status.state, ended_ms, row.needs_sweep, status.pack(), record.pack()),
        )
        catalog.enter(self.connection, record, status)
        if status.state.has_ended:
            self.connection.execute("DELETE FROM plans WHERE job = ?", (record.number,))
            self.connection.execute("DELETE FROM tasks WHERE job = ?", (record.number,))

    def load(self) -> Saved:
        execute = self.connection.execute
        try:
            with transaction(self.connection, self.path):
                catalog.enter_missing(self.connection)
                last = execute("SELECT seq FROM sqlite_sequence WHERE name = 'jobs'").fetchone()
                trackers = execute("SELECT record FROM trackers").fetchall()
                jobs = execute("SELECT record FROM jobs WHERE ended_ms IS NULL ORDER BY number")
                return Saved(
                    last[0] if last else 0,
                    [TrackerRecord.unpack(record) for [record] in trackers],
                    [self._load_job(JobRecord.unpack(record)) for [record] in jobs.fetchall()],
                )
        except UsageError as error:
            raise StorageError(
                f"{self.path} is damaged. {error} It is left as it is: restore it from a backup."
            ) from None

    def _load_job(self, record: JobRecord) -> SavedJob:
        execute, job = self.connection.execute, [record.number]
        plan = execute("SELECT plan FROM plans WHERE job = ?", job).fetchone()
        tasks = execute("SELECT * FROM tasks WHERE job = ?", job).fetchall()
        attempts = execute("SELECT * FROM attempts WHERE job = ? ORDER BY serial", job)
        return SavedJob(
            record,
            Plan.unpack(plan[0]) if plan else None,
            [
                TaskRow(n, Kind(kind), task, RetryState.unpack(data))
                for n, kind, task, data in tasks
            ],
            [read_attempt_row(columns) for columns in attempts],
        )

    def prune(self, ended_before_ms: int, jobs_kept: int) -> bool:
        """Delete a little of the history that is past its limits. Return whether there was any."""
        execute = self.connection.execute
        with transaction(self.connection, self.path):
            [ended] = execute("SELECT count(*) FROM jobs WHERE ended_ms IS NOT NULL").fetchone()
            oldest = execute(
                "SELECT number, ended_ms FROM jobs WHERE ended_ms IS NOT NULL "
                "ORDER BY ended_ms LIMIT 100"
            ).fetchall()
            expired = [
                number
                for place, (number, ended_ms) in enumerate(oldest)
                if ended_ms < ended_before_ms or ended - place > jobs_kept
            ]
            rows_left = ROWS_PER_PRUNING
            for number in expired:
                rows_left -= execute(
                    "DELETE FROM attempts WHERE rowid IN "
                    "(SELECT rowid FROM attempts WHERE job = ? LIMIT ?)",
                    (number, rows_left),
                ).rowcount
                if not rows_left:
                    break
                execute("DELETE FROM jobs WHERE number = ?", (number,))
                catalog.remove(self.connection, number)
        return bool(expired)

    def note_replay_file(self, job_id: str, path: str) -> None:
        with transaction(self.connection, self.path):
            self.connection.execute(
                "UPDATE catalog SET replay_file = ? WHERE job = ? AND id = ?",
                (catalog.as_text(path), ids.number_of(job_id), catalog.as_text(job_id)),
            )

    def ended_sessions(self) -> set[str]:
        return {each for [each] in self.connection.execute("SELECT id FROM ended_sessions")}

    def end_session(self, session: str, expires_s: int, now_s: float) -> None:
        execute = self.connection.execute
        with transaction(self.connection, self.path):
            execute("DELETE FROM ended_sessions WHERE expires_s < ?", [now_s])
            execute("REPLACE INTO ended_sessions VALUES (?, ?)", (session, expires_s))
