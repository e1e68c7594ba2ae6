"""Clears away what no job needs: what killed clients left, late attempts' files, and old history.

Deleting a package or a scratch folder is safe because it takes all of these: it lies in the folder
for its kind, has a random name, is used by no job, and has been so for its whole retention time.
"""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Callable
from functools import partial
from operator import methodcaller

from howdah_common.errors import HowdahError, Unavailable
from howdah_common.fs.filesystem import FileSystem
from howdah_common.users import current_user
from howdah_engine.protocol.messages import JobRequest
from howdah_jobtracker.commit.committer import discard
from howdah_jobtracker.commit.files import Files
from howdah_jobtracker.resources import SCRATCH_FOLDER
from howdah_jobtracker.state import history
from howdah_jobtracker.state.journal import Journal
from howdah_jobtracker.state.queries import Queries

ROUND_S = 60.0
# For this long after a job's end, files that one of its lost attempts still writes are deleted.
SWEEP_FOR_MS = 24 * 3600 * 1000
# History is kept at least this long, so that a waiting client learns how its job ended.
MIN_HISTORY_MS = 60_000
RANDOM_NAME = re.compile("[0-9a-f]{32}")

log = logging.getLogger(__name__)


class Janitor:
    def __init__(self, journal: Journal, queries: Queries, files: Files, staging: str) -> None:
        self._journal = journal
        self._queries = queries
        self._files = files
        self._staging_folder = staging
        self._cluster = journal.core.cluster
        # By folder, then by name.
        self._unused_since: dict[str, dict[str, float]] = {staging: {}, SCRATCH_FOLDER: {}}
        self._is_due = asyncio.Event()

    def hurry(self) -> None:
        self._is_due.set()

    def note_use(self, request: JobRequest) -> None:
        for folder, unused in self._unused_since.items():
            for path in (request.package, request.output, *request.inputs):
                unused.pop(path.removeprefix(f"{folder}/").partition("/")[0], None)

    async def run(self) -> None:
        settings = self._cluster.settings
        retention_ms = min(settings.abandoned_package_ms, settings.abandoned_scratch_ms)
        chores = (
            self._prune_history,
            self._sweep_work_folders,
            self._clear_staging,
            self._clear_scratch,
        )
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(ROUND_S, retention_ms / 2000)):
                    await self._is_due.wait()
            self._is_due.clear()
            for chore in chores:
                try:
                    await chore()
                except HowdahError as error:
                    log.warning("Tidying up is put off: %s", error)

    async def _prune_history(self) -> None:
        settings = self._cluster.settings
        before_ms = wall_ms() - max(settings.history_ms, MIN_HISTORY_MS)
        while await self._journal.with_store(lambda s: s.prune(before_ms, settings.history_jobs)):
            pass

    async def _sweep_work_folders(self) -> None:
        for job in await self._queries.read(history.jobs_to_sweep, wall_ms() - SWEEP_FOR_MS):
            request = job.request
            await self._try(request.user, partial(discard, output=request.output, job_id=job.id))

    async def _clear_staging(self) -> None:
        await self._clear(self._staging_folder, self._cluster.settings.abandoned_package_ms)

    async def _clear_scratch(self) -> None:
        if not self._cluster.is_embedded:
            await self._clear(SCRATCH_FOLDER, self._cluster.settings.abandoned_scratch_ms)

    async def _clear(self, folder: str, retention_ms: int) -> None:
        user = current_user()
        entries = await self._files.call(user, lambda fs: fs.find(folder) and fs.children(folder))
        now, before = time.monotonic(), self._unused_since[folder]
        unused = self._unused_since[folder] = {
            entry.name: before.get(entry.name, now)
            for entry in entries or ()
            if RANDOM_NAME.match(entry.name) and entry.is_folder == (folder == SCRATCH_FOLDER)
        }
        for job in self._cluster.jobs.values():
            self.note_use(job.request)
        for name in list(unused):
            if now - unused.get(name, now) >= retention_ms / 1000:
                log.info("Deleting %s/%s, which no job uses.", folder, name)
                await self._try(user, methodcaller("delete", f"{folder}/{name}"))

    async def _try(self, user: str, deletion: Callable[[FileSystem], None]) -> None:
        try:
            await self._files.call(user, deletion)
        except Unavailable:
            raise
        except HowdahError as error:  # One path that cannot go must not keep the others.
            log.warning("Cannot tidy up: %s", error)


def wall_ms() -> int:
    return time.time_ns() // 1_000_000
