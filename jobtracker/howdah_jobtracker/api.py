"""The routes of the REST API. Each decodes a request, calls the service, and encodes the answer."""

import json
from typing import Annotated, TypeVar

from fastapi import FastAPI, Query, Request, Response

from howdah_common import VERSION
from howdah_common.errors import UsageError
from howdah_common.messages import MSGPACK, Message
from howdah_common.replies import read_body, reply
from howdah_engine.protocol import JobRequest, Kind
from howdah_jobtracker.core.records import MAX_INTEGER
from howdah_jobtracker.protocol import LogQuery
from howdah_jobtracker.resources import (
    API,
    MAX_PAGE_ITEMS,
    AttemptState,
    ClusterInfo,
    JobState,
    Page,
    PriorityChange,
    TrackerStatus,
)
from howdah_jobtracker.service import JobService

MAX_BODY_BYTES = 16 << 20
MAX_WAIT_S = 3600.0

MessageT = TypeVar("MessageT", bound=Message)
Cursor = Annotated[int | None, Query(ge=0, le=MAX_INTEGER, description="The last page's `next`.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS)]


async def read_message(request: Request, kind: type[MessageT]) -> MessageT:
    body = await read_body(request, MAX_BODY_BYTES)
    if request.headers.get("content-type") == MSGPACK:
        return kind.unpack(body)
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The body is not valid JSON: {error}.") from None
    return kind.check(fields)


def add_routes(app: FastAPI, service: JobService, namenode: str | None) -> None:
    queries = service.queries

    @app.get(f"{API}/cluster")
    async def get_cluster(request: Request) -> Response:
        """The cluster's version, its NameNode, and where job packages go."""
        staging = service.staging_folder
        return reply(
            request, ClusterInfo(version=VERSION, namenode=namenode, staging_folder=staging)
        )

    @app.get(f"{API}/trackers")
    async def list_trackers(request: Request) -> Response:
        """All TaskTrackers, with those lost in the last day."""
        return reply(request, Page[TrackerStatus](items=queries.trackers()))

    @app.post(f"{API}/jobs", status_code=201)
    async def submit_job(request: Request) -> Response:
        """Submit a job. A repeat with the same `request_id` returns the same job."""
        return reply(request, await service.submit(await read_message(request, JobRequest)), 201)

    @app.get(f"{API}/jobs")
    async def list_jobs(
        request: Request,
        state: Annotated[list[JobState] | None, Query()] = None,
        cursor: Cursor = None,
        limit: Limit = 100,
    ) -> Response:
        """Jobs, newest first."""
        return reply(request, await queries.jobs(state or (), cursor, limit))

    @app.get(f"{API}/jobs/{{job_id}}")
    async def get_job(
        request: Request, job_id: str, wait: Annotated[float, Query(ge=0)] = 0
    ) -> Response:
        """A job's status. `wait` holds the reply for that many seconds, or until the job ends."""
        return reply(request, await service.wait(job_id, min(wait, MAX_WAIT_S)))

    @app.get(f"{API}/jobs/{{job_id}}/conf")
    async def get_job_conf(request: Request, job_id: str) -> Response:
        """A job's settings and parameters."""
        return reply(request, await queries.conf(job_id))

    @app.post(f"{API}/jobs/{{job_id}}/kill")
    async def kill_job(request: Request, job_id: str) -> Response:
        """Kill a job, and wait for it to end. One that is already publishing still succeeds."""
        return reply(request, await service.kill(job_id))

    @app.post(f"{API}/jobs/{{job_id}}/priority")
    async def set_job_priority(request: Request, job_id: str) -> Response:
        """Change a running job's priority."""
        change = await read_message(request, PriorityChange)
        return reply(request, await service.set_priority(job_id, change.priority))

    @app.get(f"{API}/jobs/{{job_id}}/attempts")
    async def list_attempts(
        request: Request,
        job_id: str,
        kind: Kind | None = None,
        state: AttemptState | None = None,
        cursor: Cursor = None,
        limit: Limit = MAX_PAGE_ITEMS,
    ) -> Response:
        """A job's attempts, in the order in which they started."""
        return reply(request, await queries.attempts(job_id, kind, state, cursor, limit))

    @app.get(f"{API}/attempts/{{attempt_id}}")
    async def get_attempt(request: Request, attempt_id: str) -> Response:
        """One attempt."""
        return reply(request, await queries.attempt(attempt_id))

    @app.post(f"{API}/attempts/{{attempt_id}}/kill")
    async def kill_attempt(request: Request, attempt_id: str) -> Response:
        """Stop a running attempt. Its task runs again, and has used up no attempt."""
        return reply(request, await service.stop_attempt(attempt_id, as_failed=False))

    @app.post(f"{API}/attempts/{{attempt_id}}/fail")
    async def fail_attempt(request: Request, attempt_id: str) -> Response:
        """Stop a running attempt, and count that against its task."""
        return reply(request, await service.stop_attempt(attempt_id, as_failed=True))

    @app.get(f"{API}/attempts/{{attempt_id}}/log")
    async def get_attempt_log(
        request: Request,
        attempt_id: str,
        offset: Annotated[int, Query(ge=-MAX_INTEGER, le=MAX_INTEGER)] = 0,
    ) -> Response:
        """Up to a MiB of an attempt's log. A negative `offset` counts from the end."""
        return reply(
            request, await service.read_log(LogQuery(attempt_id=attempt_id, offset=offset))
        )
