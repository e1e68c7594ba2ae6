"""What can be asked of a JobTracker, whether by a tracker, the REST API or the dashboard.

Each call hands the core an event, and waits until the answer is stored. The core's instructions are
carried out here.
"""

import asyncio
import contextlib
import itertools
import logging
import os
import posixpath
import random
import time
from collections import deque
from functools import partial
from weakref import WeakValueDictionary

from howdah_common import VERSION
from howdah_common.errors import Conflict, Unavailable, Unreachable
from howdah_common.fs.filesystem import FileSystem
from howdah_common.fs.os_errors import translating
from howdah_common.http.async_rpc import AsyncClient
from howdah_common.http.daemon import DaemonConfig
from howdah_common.messages import Nothing
from howdah_engine.protocol.messages import JobRequest
from howdah_jobtracker import ids
from howdah_jobtracker.commit import allowed, committer, submission
from howdah_jobtracker.commit.files import Files
from howdah_jobtracker.commit.janitor import Janitor, wall_ms
from howdah_jobtracker.core import events, lifecycle, shuffle
from howdah_jobtracker.core.machine import JobTrackerCore
from howdah_jobtracker.protocol import (
    MAX_HOLD_S,
    READ_LOG,
    FetchFailure,
    FinishedMaps,
    FinishedMapsQuery,
    Heartbeat,
    HeartbeatReply,
    LogChunk,
    LogQuery,
)
from howdah_jobtracker.resources import (
    STAGING_FOLDER,
    AttemptState,
    AttemptStatus,
    ClusterInfo,
    JobStatus,
    Priority,
    ReplayFile,
)
from howdah_jobtracker.state.database import Store
from howdah_jobtracker.state.earlier_runs import earlier_runs
from howdah_jobtracker.state.journal import Journal
from howdah_jobtracker.state.queries import Queries
from howdah_jobtracker.state.slot_use import SAMPLES_KEPT, SlotUse, record_slot_use

DATABASE_NAME = "jobtracker.db"
TICK_S = 0.1
GATHER_MAPS_S = 0.25
RETRY_STEP_S = 1.0
CLEAN_UP_TRIES = 15
MAX_WAIT_S = 3600.0
KILL_WAIT_S = 15.0
LOG_TIMEOUT_S = 10.0

log = logging.getLogger(__name__)


class JobService:
    def __init__(self, config: DaemonConfig) -> None:
        self.config = config
        is_embedded = config.namenode is None
        # The random digits keep apart embedded clusters that start in the same second.
        stamp = f"{time.strftime('%y%m%d%H%M%S')}{random.SystemRandom().randrange(10**6):06}"
        core = JobTrackerCore(config.conf, stamp, time.monotonic(), is_embedded)
        self.cluster = core.cluster
        default = str(config.folder.absolute() / "staging") if is_embedded else STAGING_FOLDER
        self.staging_folder = posixpath.normpath(self.cluster.settings.staging_folder or default)
        if is_embedded:
            with translating(self.staging_folder):
                os.makedirs(self.staging_folder, exist_ok=True)
        store = Store(config.folder / DATABASE_NAME, durable=not is_embedded)
        try:
            self._recovered = core.recover(store.load(), wall_ms())
            self.ended_sessions = store.ended_sessions()
        except BaseException:
            store.close()
            raise
        self.journal = Journal(core, store, self._carry_out)
        self.queries = Queries(self.journal, store.path)
        self.files = Files(config)
        self.slot_use: deque[SlotUse] = deque(maxlen=SAMPLES_KEPT)
        self._janitor = Janitor(self.journal, self.queries, self.files, self.staging_folder)
        self._steps: asyncio.Queue[events.FileStep] = asyncio.Queue()
        self._submitting: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # By job. An entry lasts only while somebody waits on it.
        self._map_news: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._last_map_news: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._endings: WeakValueDictionary[str, asyncio.Future[JobStatus]] = WeakValueDictionary()

    async def run(self) -> None:
        self.journal.tell(self._recovered)
        self._recovered = []
        async with asyncio.TaskGroup() as tasks:
            for loop in (self.journal.run(), self._tick(), self._janitor.run()):
                tasks.create_task(loop)
            tasks.create_task(record_slot_use(self.cluster, self.slot_use))
            while True:
                tasks.create_task(self._take_step(await self._steps.get()))

    def close(self) -> None:
        self.files.close()
        self.queries.close()
        self.journal.close()

    async def info(self) -> ClusterInfo:
        return ClusterInfo(
            version=VERSION,
            namenode=self.config.namenode,
            staging_folder=self.staging_folder,
            shared_folders=list(self.cluster.settings.shared_folders),
        )

    async def check(self, request: JobRequest) -> None:
        """This must pass before any of a request's paths is opened."""
        submission.check_request(request, self.staging_folder)
        if self.config.namenode:  # Otherwise the cluster is its one user's own.
            await self.files.call(request.user, partial(self._check_urls, request))

    def _check_urls(self, request: JobRequest, fs: FileSystem) -> None:
        allowed.check_urls(request, self.cluster.settings)
        submission.check_urls_open(fs, request)

    async def submit(self, request: JobRequest) -> JobStatus:
        async with self._submitting.setdefault(request.request_id, asyncio.Lock()):
            if not (job_id := await self.queries.job_for_request(request.request_id)):
                await self.check(request)
                request, kept_on = await self._recall(request)
                await self.files.call(request.user, lambda fs: submission.check_files(fs, request))
                self.journal.handle(events.Submit(request, wall_ms(), kept_on))
                job = lifecycle.find_request(self.cluster, request.request_id)
                assert job
                self._janitor.note_use(request)
                job_id = job.id
            return await self.queries.job(job_id)

    async def _recall(self, request: JobRequest) -> tuple[JobRequest, dict[str, str]]:
        """The history serves those who have no cache of their own, as a REST caller has not."""
        if not request.resume:
            return request, {}
        finished, kept_on = await self.queries.read(earlier_runs, request)
        if finished and finished.output_version and finished.keep_after_ms is not None:
            version_now = partial(submission.version_of, output=request.output)
            if await self.files.call(request.user, version_now) == finished.output_version:
                request = request.model_copy(update={"earlier": request.earlier or finished})
        return request, kept_on if self.config.namenode else {}

    async def wait(self, job_id: str, timeout_s: float) -> JobStatus:
        """The job's status once it has ended, or after `timeout_s`."""
        if timeout_s > 0 and job_id in self.cluster.jobs:
            ending = self._endings.setdefault(job_id, asyncio.get_running_loop().create_future())
            await asyncio.wait([ending], timeout=min(timeout_s, MAX_WAIT_S))
            if ending.done():
                return ending.result()
        return await self.queries.job(job_id)

    async def kill(self, job_id: str) -> JobStatus:
        self.journal.handle(events.KillJob(job_id))
        return await self.wait(job_id, KILL_WAIT_S)

    async def set_priority(self, job_id: str, priority: Priority) -> JobStatus:
        await self.queries.job(job_id)
        self.journal.handle(events.SetPriority(job_id, priority))
        return await self.queries.job(job_id)

    async def note_replay_file(self, file: ReplayFile) -> Nothing:
        await self.journal.with_store(lambda store: store.note_replay_file(file.job_id, file.path))
        return Nothing()

    async def end_session(self, session: str, expires_s: int) -> None:
        self.ended_sessions.add(session)
        await self.journal.with_store(lambda s: s.end_session(session, expires_s, time.time()))

    async def stop_attempt(self, attempt_id: str, as_failed: bool) -> AttemptStatus:
        self.journal.handle(events.StopAttempt(attempt_id, as_failed))
        attempt = await self.queries.attempt(attempt_id)
        if attempt.state is not (AttemptState.FAILED if as_failed else AttemptState.KILLED):
            raise Conflict(
                f"It is too late: {attempt_id} is not running. Its state is {attempt.state}."
            )
        return attempt

    async def read_log(self, query: LogQuery) -> LogChunk:
        node = (await self.queries.attempt(query.attempt_id)).node
        advice = f"The log of {query.attempt_id} is on {node}. Ask again when its TaskTracker runs."
        if not (tracker := self.cluster.trackers.get(node)):
            raise Conflict(advice)
        client = AsyncClient(tracker.url, self.config.access, "TaskTracker")
        try:
            return await client.call(READ_LOG, query, timeout_s=LOG_TIMEOUT_S)
        except Unreachable as error:  # Passed on as it is, it would seem that this daemon is down.
            raise Conflict(f"{error}. {advice}") from None
        finally:
            await client.close()

    async def heartbeat(self, heartbeat: Heartbeat) -> HeartbeatReply:
        reply: asyncio.Future[HeartbeatReply] = asyncio.get_running_loop().create_future()
        self.journal.handle(events.Beat(heartbeat, reply))
        await self.journal.stored()
        return await reply

    async def finished_maps(self, query: FinishedMapsQuery) -> FinishedMaps:
        """While maps end in quick succession, a reducer hears of many at a time."""
        job_id, hold_s = ids.job_of(query.attempt_id), min(query.hold_s, MAX_HOLD_S)
        gather_s = min(hold_s, GATHER_MAPS_S)
        if shuffle.has_maps_to_come(self.cluster, job_id):
            await _hear(self._last_map_news, job_id, gather_s)
            hold_s -= gather_s
        found = shuffle.finished_maps(self.cluster, query)
        if not found.maps and hold_s > 0:
            await _hear(self._map_news, job_id, hold_s)
            found = shuffle.finished_maps(self.cluster, query)
        await self.journal.stored()
        return found

    async def fetch_failed(self, failure: FetchFailure) -> Nothing:
        self.journal.handle(failure)
        await self.journal.stored()
        return Nothing()

    def _carry_out(self, instruction: events.Instruction) -> None:
        match instruction:
            case events.Reply(ticket, reply):
                if not ticket.done():
                    ticket.set_result(reply)
            case events.MapFinished(job_id):
                if news := self._map_news.pop(job_id, None):
                    news.set()
                is_last = not shuffle.has_maps_to_come(self.cluster, job_id)
                if is_last and (news := self._last_map_news.pop(job_id, None)):
                    news.set()
            case events.JobEnded(status):
                if ending := self._endings.pop(status.id, None):
                    ending.set_result(status)
            case events.FileStep():
                self._steps.put_nowait(instruction)
            case events.Sweep():
                self._janitor.hurry()
            case events.Log(text):
                log.info("%s", text)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            await self.journal.handle_patiently(events.Tick())

    async def _take_step(self, step: events.FileStep) -> None:
        work = partial(committer.carry_out, step=step)
        for tries in itertools.count(1):
            try:
                done = await self.files.call(step.request.user, work)
                break
            except Unavailable as error:
                if self._may_give_up(step, tries):
                    done = events.StepDone(step.job_id, error=str(error))
                    break
                await self.journal.handle_patiently(events.StepDelayed(step.job_id, str(error)))
                await asyncio.sleep(RETRY_STEP_S)
        await self.journal.handle_patiently(done)

    def _may_give_up(self, step: events.FileStep, tries: int) -> bool:
        """A job with a verdict need not wait for ever to end: the janitor tidies up after it."""
        if isinstance(step, events.CleanUp):
            return tries >= CLEAN_UP_TRIES
        return self.cluster.jobs[step.job_id].verdict is not None


async def _hear(news: WeakValueDictionary[str, asyncio.Event], job_id: str, wait_s: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(wait_s):
            await news.setdefault(job_id, asyncio.Event()).wait()
