"""The pages of one job: the job itself, the list of its attempts, and one attempt."""

import asyncio
import heapq
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from howdah_common.errors import HowdahError
from howdah_common.fs.filesystem import is_within
from howdah_engine.protocol.counters import by_group
from howdah_engine.protocol.messages import Kind
from howdah_jobtracker import ids
from howdah_jobtracker.dashboard import figures, timeline
from howdah_jobtracker.dashboard.rendering import Address, Cursor, Renderer
from howdah_jobtracker.dashboard.runs import Run, read_runs
from howdah_jobtracker.protocol import LogQuery
from howdah_jobtracker.resources import AttemptState, JobStatus
from howdah_jobtracker.service import JobService

RUNNING_SHOWN = 400
ATTEMPTS_PER_PAGE = 100
NEIGHBOURS = 20  # How many jobs to either side are searched for ones that share data with this.
LOG_TAIL_BYTES = 64 << 10
LOG_WAIT_S = 3.0


class AttemptsAddress(Address):
    kind: Kind | None = None
    state: AttemptState | None = None
    cursor: Cursor = None


class JobPages:
    def __init__(self, service: JobService, renderer: Renderer) -> None:
        self._service = service
        self._queries = service.queries
        self._renderer = renderer

    async def job(self, request: Request) -> Response:
        job = await self._queries.job(request.path_params["job_id"])
        cluster = self._service.cluster
        live = cluster.jobs.get(job.id)
        phases = figures.phases(job, live)
        busy = {kind: len(stage.running) for kind, stage in live.stages.items()} if live else {}
        oldest = heapq.nsmallest(
            RUNNING_SHOWN, live.running() if live else (), key=lambda attempt: attempt.serial
        )
        running = [Run.of_running(cluster, attempt) for attempt in oldest]
        runs = await self._queries.read(read_runs, job)
        ended = {run.row.id for run in runs.latest}
        running = [run for run in running if run.row.id not in ended]
        conf, neighbours = await self._queries.conf(job.id), await self._neighbours(job)

        def render() -> Response:
            return self._renderer.render(
                "job",
                job=job,
                phases=phases,
                conf=conf,
                timeline=timeline.lay_out(job, runs, running),
                busy=busy,
                winners=runs.winners,
                counter_groups=figures.counter_groups(job, runs.winners, running),
                **neighbours,
            )

        return await run_in_threadpool(render)

    async def _neighbours(self, job: JobStatus) -> dict[str, Any]:
        number = ids.number_of(job.id) or 0
        near = await self._queries.jobs((), number + NEIGHBOURS + 1, 2 * NEIGHBOURS + 1)
        before = [other for other in near.items if (ids.number_of(other.id) or 0) < number]
        after = [other for other in near.items[::-1] if (ids.number_of(other.id) or 0) > number]
        sources = {other.output: other for other in before[::-1] if _feeds(other, job)}
        rewritten = next((n for n, it in enumerate(after) if it.output == job.output), None)
        return {
            "previous": next(iter(before), None),
            "following": next(iter(after), None),
            "sources": list(sources.values()),
            "readers": [other for other in after[:rewritten] if _feeds(job, other)],
        }

    async def attempts(self, request: Request) -> Response:
        job = await self._queries.job(request.path_params["job_id"])
        asked = AttemptsAddress.of(request)
        page = await self._queries.attempts(
            job.id, asked.kind, asked.state, asked.cursor, ATTEMPTS_PER_PAGE
        )
        return await self._renderer.page("attempts", job=job, page=page, asked=asked)

    async def attempt(self, request: Request) -> Response:
        attempt = await self._queries.attempt(request.path_params["attempt_id"])
        log, no_log, is_log_cut = "", "", False
        try:
            async with asyncio.timeout(LOG_WAIT_S):
                tail = LogQuery(attempt_id=attempt.id, offset=-LOG_TAIL_BYTES)
                chunk = await self._service.read_log(tail)
            log = chunk.data.decode(errors="replace")
            is_log_cut = chunk.next_offset > len(chunk.data)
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
        )


def _feeds(writer: JobStatus, reader: JobStatus) -> bool:
    return any(is_within(path, writer.output) for path in reader.inputs)
