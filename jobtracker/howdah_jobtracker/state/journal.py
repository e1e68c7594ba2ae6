"""Runs the core on the event loop, and keeps the rule "store, then tell".

Steps that happen while one commit is on its way to the disk share the next. If a commit fails, the
core gets no more events until the same commit has worked, so memory never runs away from the disk.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from howdah_common.errors import DiskFull, HowdahError, StorageError, Unavailable
from howdah_common.fs.reserves import TMPDIR_ADVICE
from howdah_jobtracker.core.events import Event, Instruction
from howdah_jobtracker.core.machine import JobTrackerCore
from howdah_jobtracker.core.rows import Changes
from howdah_jobtracker.state.database import Store

RETRY_WRITE_S = 0.5

T = TypeVar("T")
log = logging.getLogger(__name__)


class Journal:
    def __init__(
        self, core: JobTrackerCore, store: Store, carry_out: Callable[[Instruction], None]
    ) -> None:
        self.core = core
        self._store = store
        self._carry_out = carry_out
        self._writer = ThreadPoolExecutor(1, "jobtracker-store")
        self._outbox: list[Instruction] = []
        self._next_commit = asyncio.Event()  # Set once that commit has worked, or has failed.
        self._has_work = asyncio.Event()
        self._is_writing = False
        self._trouble: str | None = None
        self._bug: Exception | None = None

    def handle(self, event: Event) -> None:
        """Raises `Unavailable` while the database cannot be written."""
        self._check()
        try:
            instructions = self.core.handle(event, time.monotonic())
        except HowdahError:
            raise
        except Exception as error:
            self._bug, self._trouble = error, "The JobTracker is stopping after an internal error."
            self._has_work.set()
            raise Unavailable(self._trouble) from error
        self.tell(instructions)

    async def handle_patiently(self, event: Event) -> None:
        """Wait until the database can be written, since nobody will send this event again."""
        while self._trouble:
            await asyncio.sleep(RETRY_WRITE_S)
        self.handle(event)

    def tell(self, instructions: list[Instruction]) -> None:
        if self._is_behind:
            self._outbox += instructions
            self._has_work.set()
        else:
            for instruction in instructions:
                self._carry_out(instruction)

    async def stored(self) -> None:
        """Wait until all that the core knows now is durable, and so may be told."""
        self._check()
        if self._is_behind:
            self._has_work.set()
            await self._next_commit.wait()
            self._check()

    async def with_store(self, work: Callable[[Store], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._writer, work, self._store)

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            if self._bug:
                raise self._bug
            outbox, self._outbox = self._outbox, []
            commit, self._next_commit = self._next_commit, asyncio.Event()
            if self.core.has_changes:
                self._is_writing = True
                await self._commit(self.core.take_changes(), commit)
                self._is_writing = False
            for instruction in outbox:
                self._carry_out(instruction)
            commit.set()

    def close(self) -> None:
        self._writer.shutdown()
        self._store.close()

    @property
    def _is_behind(self) -> bool:
        return self._is_writing or bool(self._outbox) or self.core.has_changes

    def _check(self) -> None:
        if self._trouble:
            raise Unavailable(self._trouble)

    async def _commit(self, changes: Changes, commit: asyncio.Event) -> None:
        while True:
            try:
                await self.with_store(lambda store: store.write(changes))
            except StorageError as error:
                if not self._trouble:
                    log.error("%s", error)
                self._trouble = f"The JobTracker cannot store its state. {error}"
                if isinstance(error, DiskFull) and self.core.cluster.is_embedded:
                    self._trouble += f" {TMPDIR_ADVICE}"
                commit.set()
                self._next_commit.set()
                self._next_commit = asyncio.Event()
                await asyncio.sleep(RETRY_WRITE_S)
            else:
                if not self._bug:
                    self._trouble = None
                return
