"""The one way into the namespace's database. All but the smallest lookups run off the event loop.

Changes that arrive during a commit share the next one. A change's outcome is stored with it, under
its request's id. The block manager and the caller hear of a change only once it is durable, in the
order of the commits, so memory never runs ahead of the disk.
"""

import asyncio
import queue
import secrets
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from howdah_blockstore.client_protocol import Failure
from howdah_blockstore.namenode.blocks import events
from howdah_blockstore.namenode.namespace.schema import MIGRATIONS, latest_mark
from howdah_blockstore.namenode.namespace.tree import Tree
from howdah_common.database import open_database, transaction
from howdah_common.errors import HowdahError, StorageError, Unavailable
from howdah_common.messages import Message, Nothing, ReplyT

READ_THREADS = 4
MAX_GROUP = 256
KEPT_OUTCOMES = 200_000
CACHE_KIB = 16_384

T = TypeVar("T")
Gate = Callable[[], Unavailable | None]


@dataclass
class _Job:
    operation: Callable[[Tree], Message | None]
    reply: type[Message]
    request_id: str | None
    gate: Gate | None
    done: asyncio.Future[Any]
    refusal: Unavailable | None = None
    outcome: Message | HowdahError | None = None


class Journal:
    def __init__(self, path: Path, on_event: Callable[[events.Event], None]) -> None:
        self.path = path
        self.commits = 0
        self._on_event = on_event
        self._database = open_database(path, MIGRATIONS)
        self._database.execute(f"PRAGMA cache_size=-{CACHE_KIB}")
        self._database.execute("PRAGMA temp_store=MEMORY")
        self._start = secrets.randbits(63)
        self._writer = ThreadPoolExecutor(1, "journal")
        self._readers = ThreadPoolExecutor(READ_THREADS, "lookup")
        self._idle: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        self._jobs: asyncio.Queue[_Job] = asyncio.Queue()

    def read_at_start(self, lookup: Callable[[Tree], T]) -> T:
        with transaction(self._database, self.path):
            return lookup(Tree(self._database))

    async def read(self, lookup: Callable[[Tree], T], is_small: bool = False) -> T:
        """Look at one committed state of the namespace. A few rows cost less than a thread hop."""
        if is_small:
            return self._read(lookup)
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._read, lookup)

    def _read(self, lookup: Callable[[Tree], T]) -> T:
        try:
            database = self._idle.get_nowait()
        except queue.Empty:
            database = open_database(self.path, MIGRATIONS)
        try:
            database.execute("BEGIN")
            return lookup(Tree(database))
        except sqlite3.DatabaseError as error:
            raise StorageError(f"Cannot read {self.path}: {error}.") from error
        finally:
            database.rollback()
            self._idle.put(database)

    async def change(
        self,
        operation: Callable[[Tree], ReplyT | None],
        reply: type[ReplyT],
        request_id: str | None = None,
        gate: Gate | None = None,
    ) -> ReplyT:
        """`gate` may refuse it, just before its turn, unless it is a repeat.

        One with no gate is bookkeeping, and no part of the namespace's history.
        """
        done: asyncio.Future[ReplyT] = asyncio.get_running_loop().create_future()
        self._jobs.put_nowait(_Job(operation, reply, request_id, gate, done))
        return await done

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            group = [await self._jobs.get()]
            while len(group) < MAX_GROUP and not self._jobs.empty():
                group.append(self._jobs.get_nowait())
            for job in group:
                job.refusal = job.gate() if job.gate else None
            try:
                happened = await loop.run_in_executor(self._writer, self._commit, group)
            except StorageError as error:
                happened = []
                for job in group:
                    job.outcome = type(error)(str(error))
            for event in happened:
                self._on_event(event)
            for job in group:
                if job.done.cancelled():
                    continue
                if isinstance(job.outcome, HowdahError):
                    job.done.set_exception(job.outcome)
                else:
                    job.done.set_result(job.outcome)

    def close(self) -> None:
        self._writer.shutdown()
        self._readers.shutdown(cancel_futures=True)
        while not self._idle.empty():
            self._idle.get().close()
        self._database.close()

    def _commit(self, group: list[_Job]) -> list[events.Event]:
        database, happened, changed = self._database, [], False
        with transaction(database, self.path):
            for job in group:
                job.outcome = self._earlier_outcome(job) or job.refusal
                if job.outcome is None:
                    tree, rows = Tree(database, time.time_ns() // 10**6), database.total_changes
                    job.outcome = self._attempt(job, tree)
                    if isinstance(job.outcome, Message):
                        happened += tree.events
                        changed |= job.gate is not None and database.total_changes > rows
                    self._store_outcome(job.request_id, job.outcome)
            if changed:
                mark = self._start, latest_mark(database)[1] + 1
                database.execute("INSERT OR REPLACE INTO history VALUES (?, ?)", mark)
                happened.insert(0, events.Advanced(mark))
        self.commits += 1
        return happened

    def _attempt(self, job: _Job, tree: Tree) -> Message | HowdahError:
        tree.run("SAVEPOINT change")
        outcome: Message | HowdahError
        try:
            outcome = job.operation(tree) or Nothing()
        except HowdahError as error:
            tree.run("ROLLBACK TO change")
            outcome = error
        tree.run("RELEASE change")
        return outcome

    def _earlier_outcome(self, job: _Job) -> Message | HowdahError | None:
        sql = "SELECT failed, reply FROM outcomes WHERE request_id = ?"
        if not (row := self._database.execute(sql, [job.request_id]).fetchone()):
            return None
        try:
            return Failure.unpack(row[1]).error() if row[0] else job.reply.unpack(row[1])
        except HowdahError as error:  # The id was used for another kind of request.
            return error

    def _store_outcome(self, request_id: str | None, outcome: Message | HowdahError) -> None:
        if request_id is None:
            return
        reply = Failure.of(outcome) if isinstance(outcome, HowdahError) else outcome
        row = request_id, reply is not outcome, reply.pack()
        number = self._database.execute(
            "INSERT INTO outcomes VALUES (NULL, ?, ?, ?)", row
        ).lastrowid
        assert number
        self._database.execute("DELETE FROM outcomes WHERE number <= ?", [number - KEPT_OUTCOMES])
