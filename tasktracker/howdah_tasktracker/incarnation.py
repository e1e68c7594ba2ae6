"""A tracker from one start or rejoin to the next: it carries out its core's instructions.

Its attempts and its folder end with it.
"""

import asyncio
import logging
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import BinaryIO

from howdah_common.errors import HowdahError, Unauthorized, UsageError
from howdah_common.http.async_rpc import AsyncClient
from howdah_common.http.daemon import DaemonConfig
from howdah_common.threads import in_thread
from howdah_engine.protocol.messages import Assignment
from howdah_jobtracker.protocol import HEARTBEAT, Heartbeat, NodeLoad
from howdah_tasktracker.core import Instruction, Keep, Kill, Launch, Purge, Rejoin, TaskTrackerCore
from howdah_tasktracker.local.folders import ID_PATTERN, JobFolder
from howdah_tasktracker.local.held import keep_held
from howdah_tasktracker.local.leftovers import remove_paths, remove_tree
from howdah_tasktracker.local.logs import Logs
from howdah_tasktracker.local.reserve import Reserve, size_bytes
from howdah_tasktracker.process.gpus import Gpus
from howdah_tasktracker.process.job_setup import JobSetup
from howdah_tasktracker.process.process_tree import descendants
from howdah_tasktracker.process.processes import Processes
from howdah_tasktracker.process.supervisor import RunningAttempt
from howdah_tasktracker.process.templates import TemplateRoom, Templates
from howdah_tasktracker.protocol import CacheAccess, Orders

log = logging.getLogger(__name__)

REPLY_PATIENCE_S = 10.0  # This comes on top of the time for which a heartbeat may be held.
MAX_RETRY_PAUSE_S = 1.0
NO_NEWS_PAUSE_S = 0.1
# A small attempt ends within this time, so one heartbeat tells of both its start and its end.
LAUNCH_PAUSE_S = 0.01
LIMITS_INTERVAL_S = 0.1
CHECKS_PER_SCAN = 10  # Finding attempts' children means a look at every process on the machine.


def new_identity(
    config: DaemonConfig, map_slots: int, reduce_slots: int, gpus: int = 0
) -> Heartbeat:
    """The fields that all heartbeats of a new incarnation share."""
    return Heartbeat(
        node=config.node,
        incarnation=os.urandom(6).hex(),
        sequence=0,
        url=config.url,
        rack=config.rack,
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        map_slots=map_slots,
        reduce_slots=reduce_slots,
        gpus=gpus,
    )


def orders_for(
    assignment: Assignment, config: DaemonConfig, job: JobFolder, cache: CacheAccess | None = None
) -> Orders:
    assert config.jobtracker
    return Orders(
        assignment=assignment,
        node=config.node,
        node_conf=config.conf,
        job_folder=str(job.path),
        tracker=config.url,
        jobtracker=config.jobtracker,
        namenode=config.namenode,
        token=config.access.token,
        ca_file=config.access.ca_file,
        cache=cache,
    )


class Incarnation:
    def __init__(
        self,
        config: DaemonConfig,
        identity: Heartbeat,
        folder: Path,
        processes: Processes,
        gpus: Gpus,
        logs: Logs,
        reserve: Reserve,
        endings: Counter[str],
        open_package: Callable[[Assignment], BinaryIO],
        cache: CacheAccess,
    ) -> None:
        self.folder = folder
        self.running: dict[str, RunningAttempt] = {}
        self.load = NodeLoad()
        self._config = config
        self._core = TaskTrackerCore(identity)
        self._processes = processes
        self._gpus = gpus
        self._template_room = TemplateRoom(identity.map_slots + identity.reduce_slots)
        self._logs = logs
        self._reserve = reserve
        self._uncleared: dict[RunningAttempt, asyncio.Task[None]] = {}  # Until their files go.
        self._endings = endings
        self._open_package = open_package
        self._cache = cache
        self._resuming: set[str] = set()  # The jobs whose attempts add to the cache.
        self._setups: dict[str, JobSetup] = {}
        self._tasks = asyncio.TaskGroup()
        self._is_due = asyncio.Event()  # Set when a heartbeat should be sent.
        self._is_busy = asyncio.Event()
        self._is_over = False
        self._latest = 0
        self._retry_pause_s = 0.0

    def job_folder(self, job_id: str) -> JobFolder:
        if not re.fullmatch(ID_PATTERN, job_id):
            raise UsageError(f"{job_id[:200]!r} is not a job's id.")
        return JobFolder(self.folder / job_id)

    async def run(self, jobtracker: AsyncClient) -> None:
        """Work until told to rejoin. By then all attempts have ended."""
        try:
            await self._work(jobtracker)
        finally:
            for setup in self._setups.values():
                setup.close()

    async def _work(self, jobtracker: AsyncClient) -> None:
        async with self._tasks:
            limits = self._tasks.create_task(self._check_limits())
            room = self._tasks.create_task(self._keep_reserve())
            while not self._is_over:
                self._is_due.clear()
                heartbeat = self._core.heartbeat().model_copy(update={"load": self.load})
                self._latest = heartbeat.sequence
                # The one before is left open. The JobTracker answers it when this one arrives.
                self._tasks.create_task(self._beat(jobtracker, heartbeat))
                await self._is_due.wait()
            limits.cancel()
            room.cancel()
            for attempt in self.running.values():
                attempt.kill()

    async def _beat(self, jobtracker: AsyncClient, heartbeat: Heartbeat) -> None:
        sent = time.monotonic()
        try:
            timeout_s = heartbeat.hold_s + REPLY_PATIENCE_S
            reply = await jobtracker.call(HEARTBEAT, heartbeat, timeout_s=timeout_s)
        except Unauthorized as error:
            raise Unauthorized(f"The JobTracker at {jobtracker.url} refuses: {error}") from None
        except HowdahError as error:
            if not self._retry_pause_s:
                log.warning("Waiting for the JobTracker. %s", error)
            pause_s = self._retry_pause_s = min(2 * self._retry_pause_s or 0.02, MAX_RETRY_PAUSE_S)
        else:
            if self._retry_pause_s:
                log.info("Reached the JobTracker at %s.", jobtracker.url)
            self._retry_pause_s = 0.0
            if self._is_over:
                return
            instructions = self._core.on_reply(heartbeat.sequence, reply)
            self._carry_out(instructions)
            # A reply that is neither held nor has news must not set off a spin.
            has_news = instructions or reply.acknowledged
            pause_s = 0.0 if has_news else sent + NO_NEWS_PAUSE_S - time.monotonic()
            if reply.launch and has_news:
                pause_s = LAUNCH_PAUSE_S
        if pause_s > 0 and heartbeat.sequence == self._latest:
            await asyncio.sleep(pause_s)
        if heartbeat.sequence == self._latest:
            self._is_due.set()

    def _carry_out(self, instructions: Iterable[Instruction]) -> None:
        for instruction in instructions:
            match instruction:
                case Launch(assignment):
                    self._launch(assignment)
                case Kill(attempt_id):
                    self.running[attempt_id].kill()
                case Keep(job_id):
                    self._tasks.create_task(self._keep(job_id))
                case Purge(job_id):
                    self._tasks.create_task(self._purge(job_id, self._setups.pop(job_id, None)))
                case Rejoin():
                    log.warning("The JobTracker gave this tracker up as lost. Joining afresh.")
                    self._is_over = True

    def _launch(self, assignment: Assignment) -> None:
        attempt_id, job_id = assignment.attempt_id, assignment.job_id
        job = self.job_folder(job_id)
        if job_id not in self._setups:
            open_package = partial(self._open_package, assignment)
            templates = Templates(self._template_room)
            self._setups[job_id] = JobSetup(
                job, self._config, self._processes, self._gpus, templates, open_package
            )
        if assignment.resuming and assignment.resuming.resume and self._config.namenode:
            self._resuming.add(job_id)
        orders = orders_for(assignment, self._config, job, self._cache)
        on_progress = partial(self._core.on_progress, attempt_id)
        attempt = self.running[attempt_id] = RunningAttempt(
            orders, self._setups[job_id], on_progress
        )
        self._is_busy.set()
        self._uncleared[attempt] = self._tasks.create_task(self._run_attempt(attempt))

    async def _run_attempt(self, attempt: RunningAttempt) -> None:
        attempt_id = attempt.assignment.attempt_id
        outcome = await attempt.run(self._logs, self._reserve)
        del self.running[attempt_id]
        self._endings[outcome.failure.cause.value if outcome.failure else "success"] += 1
        if outcome.failure:
            log.info("%s: %s", attempt_id, outcome.failure.message)
        instructions = self._core.on_end(attempt_id, outcome)
        self._is_due.set()
        if attempt.process:
            await attempt.process.ended.wait()
        files = attempt.files if outcome.failure else [attempt.folder.path]
        if any(map(os.path.lexists, files)):
            await asyncio.to_thread(remove_paths, files)
        if self._logs.note_end(attempt_id):
            await asyncio.to_thread(self._logs.sweep, set(self.running))
        del self._uncleared[attempt]
        self._carry_out(instructions)

    def keep_all(self) -> None:
        """Keep what is worth it of every job here, since this machine is about to go."""
        for job_id in list(self._setups):
            keep_held(self.job_folder(job_id), self._cache.open(), self._config, if_due=True)

    async def _keep(self, job_id: str) -> None:
        keep = partial(keep_held, self.job_folder(job_id), self._cache.open(), self._config)
        self._core.on_kept(job_id, await asyncio.wrap_future(in_thread(keep)))
        self._is_due.set()

    async def _purge(self, job_id: str, setup: JobSetup | None) -> None:
        if setup:
            setup.close()
            await setup.settled()
        await asyncio.to_thread(remove_tree, self.job_folder(job_id).path)
        if job_id in self._resuming:
            self._resuming.remove(job_id)
            await asyncio.to_thread(self._cache.open().trim)

    async def _keep_reserve(self) -> None:
        """Stop attempts one at a time, the largest first, until the disk has room again."""
        while await self._is_busy.wait():
            await asyncio.sleep(LIMITS_INTERVAL_S)
            await self._reserve.shrink_cache()
            if not self._reserve.shortage():
                continue
            started = [attempt for attempt in self._uncleared if attempt.process]
            largest = await asyncio.to_thread(
                max, started, key=lambda attempt: size_bytes(attempt.files), default=None
            )
            if largest in self._uncleared and (shortage := self._reserve.shortage()):
                largest.evict(shortage)
                await asyncio.wait([self._uncleared[largest]])

    async def _check_limits(self) -> None:
        trees: dict[int, list[int]] = {}
        while await self._is_busy.wait():
            for _ in range(CHECKS_PER_SCAN):
                before = time.monotonic()
                await asyncio.sleep(LIMITS_INTERVAL_S)
                # Time for which the tracker itself stood still is not held against an attempt.
                elapsed_s = min(time.monotonic() - before, 3 * LIMITS_INTERVAL_S)
                for attempt in self.running.values():
                    attempt.check_limits(elapsed_s, trees.get(attempt.pid or 0, []))
            if pids := [attempt.pid for attempt in self.running.values() if attempt.pid]:
                trees = await asyncio.to_thread(descendants, pids)
            elif not self.running:
                self._is_busy.clear()
