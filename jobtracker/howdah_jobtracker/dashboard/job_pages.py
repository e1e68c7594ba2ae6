"""The pages of one job: the job itself, the list of its attempts, and one attempt."""

import asyncio
import heapq

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from howdah_common.errors import HowdahError
from howdah_common.messages import Message
from howdah_engine.protocol.counters import by_group
from howdah_engine.protocol.messages import Kind
from howdah_jobtracker import ids
from howdah_jobtracker.dashboard import figures, timeline
from howdah_jobtracker.dashboard.rendering import Cursor, Renderer, address
from howdah_jobtracker.dashboard.runs import Run, read_runs
from howdah_jobtracker.protocol import LogQuery
from howdah_jobtracker.resources import AttemptState
from howdah_jobtracker.service import JobService
from howdah_jobtracker.state import history
from howdah_jobtracker.storage.browsing import Storage
from howdah_jobtracker.storage.job_data import job_data

RUNNING_SHOWN = 400
ATTEMPTS_PER_PAGE = 100
INPUTS_SHOWN = 10
LOG_TAIL_BYTES = 64 << 10
LOG_WAIT_S = 3.0


class AttemptsAddress(Message):
    kind: Kind | None = None
    state: AttemptState | None = None
    cursor: Cursor = None


class JobPages:
    def __init__(self, service: JobService, storage: Storage, renderer: Renderer) -> None:
        self._storage = storage
        self._service = service
        self._queries = service.queries
        self._renderer = renderer

    async def job(self, request: Request) -> Response:
        job = await self._queries.job(request.path_params["job_id"])
        cluster = self._service.cluster
        live = cluster.jobs.get(job.id)
        busy = {kind: len(stage.running) for kind, stage in live.stages.items()} if live else {}
        oldest = heapq.nsmallest(
            RUNNING_SHOWN, live.running() if live else (), key=lambda attempt: attempt.serial
        )
        running = [Run.of_running(cluster, attempt) for attempt in oldest]
        runs = await self._queries.read(read_runs, job)
        ended = {run.row.id for run in runs.latest}
        running = [run for run in running if run.row.id not in ended]
        conf, commands = await self._queries.conf(job.id), await self._queries.commands(job.id)
        pipeline = await self._queries.pipeline(job.id)
        previous, following = await self._queries.read(history.neighbours, job.id)
        data = await job_data(self._queries, self._storage, job, INPUTS_SHOWN)

        def render() -> Response:
            return self._renderer.render(
                "job",
                job=job,
                conf=conf,
                timeline=timeline.lay_out(job, runs, running),
                busy=busy,
                winners=runs.winners,
                counter_groups=figures.counter_groups(job, runs.winners, running),
                commands=commands,
                pipeline=pipeline,
                data=data,
                previous=previous,
                following=following,
            )

        return await run_in_threadpool(render)

    async def attempts(self, request: Request) -> Response:
        job = await self._queries.job(request.path_params["job_id"])
        asked = address(request, AttemptsAddress)
        page = await self._queries.attempts(
            job.id, asked.kind, asked.state, asked.cursor, ATTEMPTS_PER_PAGE
        )
        return await self._renderer.page("attempts", job=job, page=page, asked=asked)

    async def attempt(self, request: Request) -> Response:
        attempt = await self._queries.attempt(request.path_params["attempt_id"])
        log, no_log, is_log_cut, left_out_bytes = "", "", False, 0
        try:
            async with asyncio.timeout(LOG_WAIT_S):
                tail = LogQuery(attempt_id=attempt.id, offset=-LOG_TAIL_BYTES)
                chunk = await self._service.read_log(tail)
            end, left_out_bytes = (
                (chunk.data + chunk.live_end)[-LOG_TAIL_BYTES:],
                chunk.left_out_bytes,
            )
            log = end.decode(errors="replace")
            is_log_cut = chunk.next_offset + len(chunk.live_end) > len(end)
        except HowdahError as error:
            no_log = str(error)
        except TimeoutError:
            no_log = f"The log is on {attempt.node}, which is not answering."
        return await self._renderer.page(
            "attempt",
            attempt=attempt,
            job=await self._queries.job(ids.job_of(attempt.id)),
            counter_groups=by_group(attempt.counters),
            log=log,
            no_log=no_log,
            is_log_cut=is_log_cut,
            left_out_bytes=left_out_bytes,
        )
