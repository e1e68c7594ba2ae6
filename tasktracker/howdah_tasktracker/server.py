"""The TaskTracker daemon: its routes, its housekeeping, and one incarnation after another."""

import asyncio
import os
import shutil
from collections import Counter
from collections.abc import Iterable
from typing import BinaryIO

from starlette.requests import Request

from howdah_blockstore.mount import mount
from howdah_common.errors import HowdahError, Unavailable
from howdah_common.fs.os_errors import translating
from howdah_common.http.async_rpc import AsyncClient
from howdah_common.http.daemon import Daemon, DaemonConfig
from howdah_common.http.replies import read_body
from howdah_common.metrics import Metric
from howdah_engine.protocol.messages import Assignment, Kind
from howdah_jobtracker.protocol import READ_LOG, LogChunk, LogQuery, NodeLoad
from howdah_tasktracker.capacity import core_count, default_slots
from howdah_tasktracker.incarnation import Incarnation, new_identity
from howdah_tasktracker.local.leftovers import remove_tree
from howdah_tasktracker.local.logs import Logs
from howdah_tasktracker.local.reserve import Reserve
from howdah_tasktracker.process.fork_link import ForkLink
from howdah_tasktracker.process.gpus import Gpus
from howdah_tasktracker.process.processes import Processes
from howdah_tasktracker.protocol import (
    MAX_SHUFFLE_REQUEST_BYTES,
    SHUFFLE_PATH,
    CacheAccess,
    ShuffleRequest,
)
from howdah_tasktracker.settings import TaskTrackerSettings, gpu_devices
from howdah_tasktracker.shuffle.serving import ShuffleResponse, ShuffleTraffic

LOAD_INTERVAL_S = 3.0
LOG_SWEEP_INTERVAL_S = 600.0


class TaskTracker(Daemon):
    role = "tasktracker"

    def __init__(
        self, config: DaemonConfig, link: ForkLink | None = None, cache: CacheAccess | None = None
    ) -> None:
        """`link` is a fork server that was started ahead, to save time."""
        settings = TaskTrackerSettings.from_conf(config.conf)
        super().__init__(config)
        self._cores = core_count()
        slots = default_slots(config.conf)
        self._map_slots = slots if settings.map_slots is None else settings.map_slots
        self._reduce_slots = slots if settings.reduce_slots is None else settings.reduce_slots
        self._gpus = Gpus(gpu_devices(settings.gpus))
        self._local = config.folder.absolute() / "local"
        if config.namenode:  # A lasting cluster keeps work on its nodes.
            cache = CacheAccess(location=str(config.folder.absolute()), secret=config.access.token)
        self._cache = cache or CacheAccess()
        self._logs = Logs(config.folder / "userlogs", settings)
        self._reserve = Reserve(config.folder, settings.reserved_bytes, self._cache.open())
        self._shuffle = ShuffleTraffic(settings.shuffle_streams)
        self._endings: Counter[str] = Counter()
        self._current: Incarnation | None = None
        with translating(config.folder):
            self._link = link or ForkLink(config.folder, config.access.token, bool(config.namenode))
        self.serve_rpc(READ_LOG, self._read_log)
        self.app.add_route(SHUFFLE_PATH, self._send_map_output, ["POST"])

    async def run(self) -> None:
        assert self.config.jobtracker
        processes = Processes(self._link)
        jobtracker = AsyncClient(self.config.jobtracker, self.config.access, "JobTracker")
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._measure_load())
                tasks.create_task(self._sweep_logs())
                while True:
                    self._current = self._incarnate(processes)
                    tasks.create_task(asyncio.to_thread(self._clear_all_but, self._current))
                    await self._current.run(jobtracker)
        except ExceptionGroup as group:
            raise _expected_in(group) or group from None
        finally:
            processes.close()
            await jobtracker.close()

    async def close(self) -> None:
        self._link.stop()
        remove_tree(self._local)
        await super().close()

    def metrics(self) -> Iterable[Metric]:
        running = self._current.running.values() if self._current else []
        reduces = sum(attempt.assignment.kind is Kind.REDUCE for attempt in running)
        for kind, slots, used in [
            ("map", self._map_slots, len(running) - reduces),
            ("reduce", self._reduce_slots, reduces),
        ]:
            yield Metric("slots", "Slots for attempts.", slots, {"kind": kind})
            yield Metric("attempts_running", "Attempts that are running.", used, {"kind": kind})
        for ending, count in self._endings.items():
            yield Metric("attempts_total", "Attempts, by how they ended.", count, {"end": ending})
        yield Metric("shuffle_streams", "Reducers that are being sent to.", self._shuffle.streams)
        yield Metric("shuffle_bytes_total", "Map output sent.", self._shuffle.sent_bytes)

    def keep_all(self) -> None:
        if self._current:
            self._current.keep_all()

    def open_package(self, assignment: Assignment) -> BinaryIO:
        """This is called in a thread, before a job's first attempt on this node."""
        config = self.config
        fs = mount(config.namenode, config.access, assignment.user, config.conf, config.node)
        return fs.open(assignment.package)

    def _incarnate(self, processes: Processes) -> Incarnation:
        identity = new_identity(
            self.config, self._map_slots, self._reduce_slots, len(self._gpus.devices)
        )
        folder = self._local / identity.incarnation
        return Incarnation(
            self.config,
            identity,
            folder,
            processes,
            self._gpus,
            self._logs,
            self._reserve,
            self._endings,
            self.open_package,
            self._cache,
        )

    def _clear_all_but(self, incarnation: Incarnation) -> None:
        for folder in self._local.glob("*"):
            if folder != incarnation.folder and incarnation is self._current:
                remove_tree(folder)

    async def _read_log(self, query: LogQuery) -> LogChunk:
        return await asyncio.to_thread(self._logs.read, query)

    async def _send_map_output(self, request: Request) -> ShuffleResponse:
        wanted = ShuffleRequest.unpack(await read_body(request, MAX_SHUFFLE_REQUEST_BYTES))
        if self._current is None:
            raise Unavailable("The TaskTracker is starting.")
        return ShuffleResponse(self._current.job_folder(wanted.job_id), wanted, self._shuffle)

    async def _measure_load(self) -> None:
        if self.config.namenode is None:  # An embedded job may be over before psutil has loaded.
            await asyncio.sleep(LOAD_INTERVAL_S)
        while True:
            load = await asyncio.to_thread(self._load)
            if self._current:
                self._current.load = load
            await asyncio.sleep(LOAD_INTERVAL_S)

    def _load(self) -> NodeLoad:
        import psutil

        memory = psutil.virtual_memory()
        with translating(self.config.folder):
            disk = shutil.disk_usage(self.config.folder)
        return NodeLoad(
            cores=self._cores,
            load_average=os.getloadavg()[0],
            memory_bytes=memory.total,
            memory_free_bytes=memory.available,
            disk_bytes=disk.total,
            disk_free_bytes=disk.free,
        )

    async def _sweep_logs(self) -> None:
        while True:
            running = set(self._current.running if self._current else ())
            await asyncio.to_thread(self._logs.sweep, running)
            await asyncio.sleep(LOG_SWEEP_INTERVAL_S)


def _expected_in(error: BaseException) -> HowdahError | None:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error if isinstance(error, HowdahError) else None
