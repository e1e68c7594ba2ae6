"""Clears away what no job needs: abandoned packages, late attempts' files, and old history.

Deleting a package is safe because it takes all of these: the file is in the staging folder, has a
package's random name, belongs to no live job, and has been seen so for the whole retention time.
"""

import asyncio
import contextlib
import logging
import re
import time

from howdah_common.errors import HowdahError, Unavailable
from howdah_common.filesystem import FileSystem
from howdah_common.users import current_user
from howdah_jobtracker import history
from howdah_jobtracker.files import Files
from howdah_jobtracker.journal import Journal
from howdah_jobtracker.queries import Queries
from howdah_jobtracker.resources import work_folder

ROUND_S = 60.0
# For this long after a job's end, files that one of its lost attempts still writes are deleted.
SWEEP_FOR_MS = 24 * 3600 * 1000
# History is kept at least this long, so that a waiting client learns how its job ended.
MIN_HISTORY_MS = 60_000
PACKAGE_NAME = re.compile("[0-9a-f]{32}")

log = logging.getLogger(__name__)


class Janitor:
    def __init__(self, journal: Journal, queries: Queries, files: Files, staging: str) -> None:
        self._journal = journal
        self._queries = queries
        self._files = files
        self._staging_folder = staging
        self._cluster = journal.core.cluster
        self._unclaimed_since: dict[str, float] = {}
        self._is_due = asyncio.Event()

    def hurry(self) -> None:
        self._is_due.set()

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(ROUND_S, self._package_retention_s / 2)):
                    await self._is_due.wait()
            self._is_due.clear()
            for chore in (self._prune_history, self._sweep_work_folders, self._clear_staging):
                try:
                    await chore()
                except HowdahError as error:
                    log.warning("Tidying up is put off: %s", error)

    @property
    def _package_retention_s(self) -> float:
        return self._cluster.settings.abandoned_package_ms / 1000

    async def _prune_history(self) -> None:
        settings = self._cluster.settings
        before_ms = wall_ms() - max(settings.history_ms, MIN_HISTORY_MS)
        while await self._journal.with_store(lambda s: s.prune(before_ms, settings.history_jobs)):
            pass

    async def _sweep_work_folders(self) -> None:
        for job in await self._queries.read(history.jobs_to_sweep, wall_ms() - SWEEP_FOR_MS):
            await self._delete(job.request.user, work_folder(job.request.output, job.id))

    async def _clear_staging(self) -> None:
        user, now = current_user(), time.monotonic()
        packages = await self._files.call(user, self._list_packages)
        claimed = {job.request.package for job in self._cluster.jobs.values()}
        self._unclaimed_since = {
            path: self._unclaimed_since.get(path, now) for path in packages if path not in claimed
        }
        for path, since in self._unclaimed_since.items():
            if now - since >= self._package_retention_s:
                log.info("Deleting %s, which no job has claimed.", path)
                await self._delete(user, path)

    def _list_packages(self, fs: FileSystem) -> list[str]:
        files = fs.children(self._staging_folder) if fs.find(self._staging_folder) else []
        return [f.path for f in files if not f.is_folder and PACKAGE_NAME.match(f.name)]

    async def _delete(self, user: str, path: str) -> None:
        try:
            await self._files.call(user, lambda fs: fs.delete(path))
        except Unavailable:
            raise
        except HowdahError as error:  # One path that cannot go must not keep the others.
            log.warning("Cannot delete %s: %s", path, error)


def wall_ms() -> int:
    return time.time_ns() // 1_000_000
