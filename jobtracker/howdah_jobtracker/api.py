"""The routes of the REST API. Each decodes a request, calls the service, and encodes the answer."""

import json
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response

from howdah_common import VERSION
from howdah_common.errors import NotFound, UsageError
from howdah_common.messages import MSGPACK, unpack
from howdah_common.replies import read_body, reply
from howdah_engine.counters import by_group
from howdah_engine.protocol import JobRequest, Kind
from howdah_jobtracker.core.records import MAX_INTEGER
from howdah_jobtracker.operations import IN_HEADER, Handler, Operation
from howdah_jobtracker.protocol import LogQuery
from howdah_jobtracker.resources import (
    API,
    MAX_PAGE_ITEMS,
    AttemptState,
    ClusterInfo,
    CounterValue,
    DashboardLink,
    JobState,
    Page,
    PriorityChange,
    TrackerStatus,
)
from howdah_jobtracker.service import JobService
from howdah_jobtracker.signin import Sessions

MAX_BODY_BYTES = 16 << 20
MAX_WAIT_S = 3600.0

# For bytes that a job or a user chose, which no browser may take for a page or a script.
INERT_HEADERS = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox"}

Cursor = Annotated[int | None, Field(ge=0, le=MAX_INTEGER, description="The last page's `next`.")]
Limit = Annotated[int, Field(ge=1, le=MAX_PAGE_ITEMS)]


async def read_fields(request: Request) -> Any:
    body = await read_body(request, MAX_BODY_BYTES)
    if request.headers.get("content-type") == MSGPACK:
        return unpack(body)
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"The body is not valid JSON: {error}. With curl, send JSON with --json, and a job's "
            "form with -F."
        ) from None


def add_routes(
    app: Starlette, service: JobService, sessions: Sessions, namenode: str | None
) -> None:
    queries = service.queries

    def route(method: str, path: str, status: int = 200) -> Callable[[Handler], None]:
        return lambda handler: app.routes.append(Operation(method, API + path, handler, status))

    async def get_openapi(request: Request) -> Response:
        from howdah_jobtracker.openapi import describe  # An embedded run never loads it.

        return reply(request, describe(app))

    app.add_route(f"{API}/openapi.json", get_openapi)

    @route("GET", "/cluster")
    async def get_cluster(request: Request) -> Response:
        """The cluster's version, its NameNode, and where job packages go."""
        staging = service.staging_folder
        return reply(
            request, ClusterInfo(version=VERSION, namenode=namenode, staging_folder=staging)
        )

    @route("GET", "/trackers")
    async def list_trackers(request: Request) -> Response:
        """All TaskTrackers, with those lost in the last day."""
        return reply(request, Page[TrackerStatus](items=queries.trackers()))

    @route("POST", "/dashboard-links", 201)
    async def make_dashboard_link(request: Request) -> Response:
        """Make a link that signs one browser in to the dashboard."""
        return reply(request, DashboardLink(path=sessions.new_link()))

    @route("POST", "/jobs", 201)
    async def submit_job(
        request: Request,
        idempotency_key: Annotated[str | None, Field(max_length=255), IN_HEADER] = None,
    ) -> Response:
        """Submit a job. A repeat with the same `Idempotency-Key` returns the same job."""
        is_form = request.headers.get("content-type", "").startswith("multipart/")
        fields = None if is_form else await read_fields(request)
        if isinstance(fields, dict) and "request_id" in fields:  # Its client has made the package.
            job = await service.submit(JobRequest.check(fields))
        else:
            from howdah_jobtracker.uploads import Uploads  # An embedded run never loads it.

            uploads = Uploads(service, idempotency_key, has_store=namenode is not None)
            job = await (uploads.submit_form(request) if is_form else uploads.submit_json(fields))
        response = reply(request, job)
        response.headers["Location"] = f"{API}/jobs/{job.id}"
        return response

    @route("GET", "/jobs")
    async def list_jobs(
        request: Request,
        state: Annotated[list[JobState], Field(default_factory=list)],
        cursor: Cursor = None,
        limit: Limit = 100,
    ) -> Response:
        """Jobs, newest first."""
        return reply(request, await queries.jobs(state, cursor, limit))

    @route("GET", "/jobs/{job_id}")
    async def get_job(
        request: Request, job_id: str, wait: Annotated[float, Field(ge=0)] = 0
    ) -> Response:
        """A job's status. `wait` holds the reply for that many seconds, or until the job ends."""
        return reply(request, await service.wait(job_id, min(wait, MAX_WAIT_S)))

    @route("GET", "/jobs/{job_id}/conf")
    async def get_job_conf(request: Request, job_id: str) -> Response:
        """A job's settings and parameters."""
        return reply(request, await queries.conf(job_id))

    @route("GET", "/jobs/{job_id}/counters")
    async def get_job_counters(request: Request, job_id: str) -> Response:
        """A job's counters, with Hadoop's groups and display names."""
        items = [
            CounterValue(group=group.name, **line._asdict())
            for group, lines in by_group((await queries.job(job_id)).counters).items()
            for line in lines
        ]
        return reply(request, Page[CounterValue](items=items))

    @route("GET", "/jobs/{job_id}/failure")
    async def get_job_failure(request: Request, job_id: str) -> Response:
        """The failure that ended a job, with its traceback and its record."""
        job = await queries.job(job_id)
        if not job.failure:
            why = job.error or f"Its state is {job.state}."
            raise NotFound(f"{job_id} has no failure report. {why}")
        return reply(request, job.failure)

    @route("POST", "/jobs/{job_id}/kill")
    async def kill_job(request: Request, job_id: str) -> Response:
        """Kill a job, and wait for it to end. One that is already publishing still succeeds."""
        return reply(request, await service.kill(job_id))

    @route("POST", "/jobs/{job_id}/priority")
    async def set_job_priority(request: Request, job_id: str) -> Response:
        """Change a running job's priority."""
        change = PriorityChange.check(await read_fields(request))
        return reply(request, await service.set_priority(job_id, change.priority))

    @route("GET", "/jobs/{job_id}/tasks")
    async def list_tasks(
        request: Request,
        job_id: str,
        kind: Kind | None = None,
        cursor: Cursor = None,
        limit: Limit = 100,
    ) -> Response:
        """A job's maps, and then its reduces."""
        return reply(request, await queries.tasks(job_id, kind, cursor, limit))

    @route("GET", "/jobs/{job_id}/attempts")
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

    @route("GET", "/attempts/{attempt_id}")
    async def get_attempt(request: Request, attempt_id: str) -> Response:
        """One attempt."""
        return reply(request, await queries.attempt(attempt_id))

    @route("POST", "/attempts/{attempt_id}/kill")
    async def kill_attempt(request: Request, attempt_id: str) -> Response:
        """Stop a running attempt. Its task runs again, and has used up no attempt."""
        return reply(request, await service.stop_attempt(attempt_id, as_failed=False))

    @route("POST", "/attempts/{attempt_id}/fail")
    async def fail_attempt(request: Request, attempt_id: str) -> Response:
        """Stop a running attempt, and count that against its task."""
        return reply(request, await service.stop_attempt(attempt_id, as_failed=True))

    @route("GET", "/attempts/{attempt_id}/log")
    async def get_attempt_log(
        request: Request,
        attempt_id: str,
        offset: Annotated[int, Field(ge=-MAX_INTEGER, le=MAX_INTEGER)] = 0,
    ) -> Response:
        """Up to a MiB of a log, as text. A negative `offset` counts from the end."""
        chunk = await service.read_log(LogQuery(attempt_id=attempt_id, offset=offset))
        if request.headers.get("accept") in (MSGPACK, "application/json"):
            return reply(request, chunk)
        headers = {"Next-Offset": str(chunk.next_offset), **INERT_HEADERS}
        return Response(chunk.data, headers=headers, media_type="text/plain")
