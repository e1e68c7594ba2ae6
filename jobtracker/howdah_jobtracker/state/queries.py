"""Everything that the REST API and the dashboard read.

Live jobs come from the core and the rest from the database, on a thread of its own, so that no page
delays a heartbeat. Nothing is shown before it is stored.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn, TypeVar, TypeVarTuple

from howdah_common.conf.masking import masked
from howdah_common.errors import NotFound
from howdah_engine.protocol.messages import Kind
from howdah_engine.protocol.resuming import FinishedJob
from howdah_jobtracker import ids
from howdah_jobtracker.core import lifecycle, saving, views
from howdah_jobtracker.core.rows import AttemptRow, JobRecord
from howdah_jobtracker.resources import (
    AttemptState,
    AttemptStatus,
    CountedPage,
    JobCommands,
    JobConf,
    JobQuery,
    JobSearch,
    JobStatus,
    Page,
    Pipeline,
    PoolStatus,
    TaskStatus,
    TrackerStatus,
)
from howdah_jobtracker.state import catalog, history, lineage
from howdah_jobtracker.state.journal import Journal

Args = TypeVarTuple("Args")
T = TypeVar("T")


class Queries:
    def __init__(self, journal: Journal, database: Path) -> None:
        self._journal = journal
        self._cluster = journal.core.cluster
        self._reader = ThreadPoolExecutor(1, "jobtracker-history")
        self._database = sqlite3.connect(database, isolation_level=None, check_same_thread=False)
        self._database.execute("PRAGMA query_only=ON")

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)
        self._database.close()

    async def read(self, query: Callable[[sqlite3.Connection, *Args], T], *args: *Args) -> T:
        """Run a function like those of `history`, on rows that hold all that the core knows now."""
        await self._journal.stored()
        return await asyncio.get_running_loop().run_in_executor(
            self._reader, lambda: query(self._database, *args)
        )

    async def job(self, job_id: str) -> JobStatus:
        if job := self._cluster.jobs.get(job_id):
            status = views.job_status(self._cluster, job)
            await self._journal.stored()
            return status
        return await self.read(history.job_status, job_id) or _no_job(job_id)

    async def job_for_request(self, request_id: str) -> str | None:
        if job := lifecycle.find_request(self._cluster, request_id):
            return job.id
        return await self.read(history.job_for_request, request_id)

    async def conf(self, job_id: str) -> JobConf:
        record = await self._record(job_id)
        return JobConf(conf=masked(record.conf), params=masked(record.request.params))

    async def finished(self, query: JobQuery) -> FinishedJob:
        record = await self.read(history.job_record, query.job_id)
        return (record and record.verdict and record.verdict.finished) or FinishedJob()

    async def jobs(self, asked: JobSearch) -> CountedPage[JobStatus]:
        found = await self.read(catalog.find, asked)
        items = list(map(self._with_progress, found.jobs))
        await self._journal.stored()
        has_more = items and found.before + len(items) < found.total
        return CountedPage[JobStatus](
            items=items,
            next=str(ids.number_of(items[-1].id)) if has_more else None,
            previous=str(found.previous) if found.previous else None,
            total=found.total,
            before=found.before,
        )

    async def lineage(self, job_id: str, inputs_shown: int) -> lineage.Lineage:
        return await self.read(lineage.trace, await self._record(job_id), inputs_shown)

    async def pipeline(self, job_id: str) -> Pipeline:
        await self.job(job_id)
        found = await self.read(lineage.steps_around, ids.number_of(job_id) or 0)
        steps = [
            views.step(self._with_progress(job), number, reads)
            for number, (job, reads) in enumerate(found.jobs, found.first)
        ]
        await self._journal.stored()
        return Pipeline(steps=steps, total=found.total)

    async def commands(self, job_id: str) -> JobCommands:
        record = await self._record(job_id)
        return views.commands(record, await self.read(history.replay_file, record.number))

    async def _record(self, job_id: str) -> JobRecord:
        return await self.read(history.job_record, job_id) or _no_job(job_id)

    def _with_progress(self, stored: JobStatus) -> JobStatus:
        job = self._cluster.jobs.get(stored.id)
        is_current = job and views.job_state(job) is stored.state
        return views.job_status(self._cluster, job) if job and is_current else stored

    async def tasks(
        self, job_id: str, kind: Kind | None, cursor: int | None, limit: int
    ) -> Page[TaskStatus]:
        job, start = await self.job(job_id), cursor or 0
        maps = job.maps if kind in (None, Kind.MAP) else 0
        total = maps + (job.reduces if kind in (None, Kind.REDUCE) else 0)
        places = [
            (Kind.MAP, place) if place < maps else (Kind.REDUCE, place - maps)
            for place in range(start, min(start + limit, total))
        ]
        task_ids = [ids.task_id(job.id, *place) for place in places]
        stored = await self.read(history.attempts_of_tasks, task_ids)
        items = [
            views.task_status(job, *place, list(map(self.attempt_status, rows)))
            for place, rows in zip(places, stored, strict=True)
        ]
        after = str(start + limit) if start + limit < total else None
        return Page[TaskStatus](items=items, next=after)

    async def attempts(
        self,
        job_id: str,
        kind: Kind | None,
        state: AttemptState | None,
        cursor: int | None,
        limit: int,
    ) -> Page[AttemptStatus]:
        rows = await self.read(history.attempts, job_id, kind, state, cursor or 0, limit + 1)
        if not rows or ids.job_of(rows[0].id) != job_id:
            await self.job(job_id)
        items = [self.attempt_status(row) for row in rows[:limit]]
        after = str(rows[limit].serial) if len(rows) > limit else None
        return Page[AttemptStatus](items=items, next=after)

    async def attempt(self, attempt_id: str) -> AttemptStatus:
        if row := await self.read(history.attempt, attempt_id):
            return self.attempt_status(row)
        raise NotFound(
            f"There is no attempt {attempt_id}. List a job's with `howdah job -history`."
        )

    def attempt_status(self, row: AttemptRow) -> AttemptStatus:
        """A stored attempt, with its present progress if it is running."""
        if running := self._cluster.running_attempt(row.id):
            row = saving.attempt_row(self._cluster, running)
        return views.attempt_status(row, running)

    def pools(self) -> list[PoolStatus]:
        return views.pools(self._cluster)

    def trackers(self) -> list[TrackerStatus]:
        trackers = self._cluster.trackers | self._cluster.lost
        return [views.tracker_status(self._cluster, trackers[node]) for node in sorted(trackers)]


def _no_job(job_id: str) -> NoReturn:
    raise NotFound(
        f"There is no job {job_id}, or it has left the history. List jobs with "
        "`howdah job -list all`."
    )
