"""The embedded JobTracker, with the calls that borrowed workers need besides heartbeats."""

import asyncio
import sys
import time
from functools import partial
from queue import SimpleQueue
from weakref import WeakKeyDictionary

from howdah.launch.borrowed import protocol
from howdah.launch.borrowed.authority import Authority
from howdah.launch.borrowed.landmarks import find_landmarks
from howdah.launch.borrowed.pool import Pool, Worker
from howdah_common import VERSION
from howdah_common.errors import NotFound, StorageError, UsageError
from howdah_common.fs.os_errors import translating
from howdah_common.http.daemon import DaemonConfig
from howdah_common.kept.cache import WorkCache
from howdah_common.kept.signing import user_secret
from howdah_common.messages import Nothing
from howdah_jobtracker.core import events
from howdah_jobtracker.core.model import Job
from howdah_jobtracker.server import JobTracker
from howdah_tasktracker.protocol import CacheAccess

LOOK_S = 0.1
USUAL_SORT_MB = 256


class Master(JobTracker):
    open_paths = JobTracker.open_paths | {protocol.JOIN.path}

    def __init__(self, config: DaemonConfig, authority: Authority, pool: Pool) -> None:
        super().__init__(config)
        self._authority = authority
        self._pool = pool
        self._cache = _own_cache()
        self._news: SimpleQueue[events.Event] = SimpleQueue()
        self._landmarks: dict[str, asyncio.Future[protocol.Landmarks]] = {}  # By job.
        self._dismissals: WeakKeyDictionary[Worker, asyncio.Future[None]] = WeakKeyDictionary()
        self.serve_rpc(protocol.JOIN, self._join)
        self.serve_rpc(protocol.STAY, self._stay)
        self.serve_rpc(protocol.LEAVE, self._leave)
        self.serve_rpc(protocol.GET_LANDMARKS, self._get_landmarks)
        self.serve_rpc(protocol.READ_PACKAGE, self._read_package)

    def tell(self, event: events.Event) -> None:
        """Any thread may call this."""
        self._news.put(event)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(super().run())
            while True:
                await asyncio.sleep(LOOK_S)
                while not self._news.empty():
                    await self.service.journal.handle_patiently(self._news.get())
                if self._pool.verdict and self.service.cluster.jobs:
                    self.tell(events.TrackersAwaited(self._pool.verdict, is_hopeless=True))

    async def _join(self, arrival: protocol.Arrival) -> protocol.Welcome:
        worker = self._pool.holder_of(arrival.password)
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        if (arrival.python, arrival.version) != (python, VERSION):
            raise UsageError(
                f"{arrival.machine} has Python {arrival.python} and howdah {arrival.version}, and "
                f"the client has Python {python} and howdah {VERSION}. Give both the same."
            )
        if memory_mb := arrival.task_memory_mb:
            # A map and a reduce may share a slot's memory, and each takes twice its buffer.
            conf = {
                "mapreduce.map.memory.mb": str(memory_mb),
                "mapreduce.reduce.memory.mb": str(memory_mb),
                "mapreduce.task.io.sort.mb": str(min(USUAL_SORT_MB, memory_mb // 4)),
            }
            self.service.journal.handle(events.AddDefaults(conf))
        certificate = self._authority.issue([arrival.address])
        self._pool.admit(worker, arrival.machine)
        assert self.config.access.token
        return protocol.Welcome(
            node=worker.node,
            token=self.config.access.token,
            certificate=certificate,
            conf=self.config.conf,
            cache=self._cache,
        )

    async def _stay(self, presence: protocol.Presence) -> protocol.Stay:
        if not (worker := self._pool.find(presence.node)):
            return protocol.Stay(is_wanted=False)
        worker.heard_at = time.monotonic()
        if worker not in self._dismissals:
            self._dismissals[worker] = asyncio.wrap_future(worker.dismissed)
        await asyncio.wait([self._dismissals[worker]], timeout=protocol.HOLD_S)
        return protocol.Stay(is_wanted=not worker.dismissed.done())

    async def _leave(self, farewell: protocol.Farewell) -> Nothing:
        if (worker := self._pool.find(farewell.node)) and not worker.left.done():
            worker.left.set_result(farewell.cause)
        return Nothing()

    async def _get_landmarks(self, query: protocol.JobName) -> protocol.Landmarks:
        job, jobs = self._job(query.job_id), self.service.cluster.jobs
        if job.id not in self._landmarks:
            self._landmarks = {id: found for id, found in self._landmarks.items() if id in jobs}
            find = partial(find_landmarks, request=job.request, job_id=job.id)
            finding = self.service.files.call(job.request.user, find)
            self._landmarks[job.id] = asyncio.ensure_future(finding)
        landmarks = await asyncio.shield(self._landmarks[job.id])
        return landmarks.model_copy(update={"is_under_way": job.maps.done > 0})

    async def _read_package(self, query: protocol.PackageQuery) -> protocol.PackageChunk:
        path = self._job(query.job_id).request.package
        return protocol.PackageChunk(data=await asyncio.to_thread(_read, path, query.offset))

    def _job(self, job_id: str) -> Job:
        if (job := self.service.cluster.jobs.get(job_id)) and job.is_active:
            return job
        raise NotFound(f"{job_id} has ended.")


def _own_cache() -> CacheAccess:
    try:
        secret = user_secret()
    except StorageError:  # Each worker then tries for itself, and says why it cannot.
        secret = None
    return CacheAccess(location=WorkCache().location, secret=secret)


def _read(path: str, offset: int) -> bytes:
    with translating(path), open(path, "rb") as package:
        package.seek(offset)
        return package.read(protocol.PACKAGE_CHUNK_BYTES)
