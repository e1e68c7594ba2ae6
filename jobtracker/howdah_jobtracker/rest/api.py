"""The routes of the REST API. Each decodes a request, calls the service, and encodes the answer."""

import json
from collections.abc import AsyncIterator, Mapping
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict
from pydantic.json_schema import models_json_schema
from starlette.responses import StreamingResponse

from howdah_common import VERSION
from howdah_common.errors import NotFound, UsageError
from howdah_common.http.replies import error_reply, read_body, reply
from howdah_common.messages import MSGPACK, unpack
from howdah_engine.protocol.counters import by_group
from howdah_engine.protocol.messages import JobRequest, Kind
from howdah_jobtracker import resources
from howdah_jobtracker.core.rows import MAX_INTEGER
from howdah_jobtracker.core.views import INPUTS_SHOWN
from howdah_jobtracker.protocol import LogChunk, LogQuery
from howdah_jobtracker.resources import (
    API,
    MAX_PAGE_ITEMS,
    AttemptState,
    AttemptStatus,
    CounterValue,
    DashboardLink,
    JobStatus,
    Page,
    PoolStatus,
    PriorityChange,
    TrackerStatus,
)
from howdah_jobtracker.rest.descriptions import MULTIPART, JobDescription, JobForm
from howdah_jobtracker.rest.sign_in import Sessions
from howdah_jobtracker.rest.storage_routes import storage_routes
from howdah_jobtracker.rest.uploads import Uploads
from howdah_jobtracker.service import JobService
from howdah_jobtracker.storage.browsing import Storage
from howdah_jobtracker.storage.job_data import job_data

MAX_BODY_BYTES = 16 << 20
JSON = "application/json"

# For bytes that a job or a user chose, which no browser may take for a page or a script.
INERT_HEADERS = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox"}

_REFERENCE = "#/components/schemas/{model}"
_JOBS: dict[str, type[BaseModel]] = {MULTIPART: JobForm, JSON: JobDescription, MSGPACK: JobRequest}
_AS_TEXT = {"content": {"text/plain": {"schema": {"type": "string"}}}}

Cursor = Annotated[int | None, Query(ge=0, le=MAX_INTEGER, description="The last page's `next`.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS, description="The most on one page.")]
OfKind = Annotated[Kind | None, Query(description="Only those of this kind.")]
InState = Annotated[AttemptState | None, Query(description="Only those in this state.")]
_WAIT = "For how many seconds, up to 3,600, to hold the reply until the job ends."
_OFFSET = "In bytes. A negative one counts from the end."
_KEY = "Any text of your choice, which makes the request safe to repeat."


class JobFilters(resources.JobSearch):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of parameters that are built late.


class Problem(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    """Every reply with a status of 400 or more. The message names the cause and the next step."""

    error: Problem


class Api(FastAPI):
    def __init__(self, exception_handlers: Mapping[Any, Any]) -> None:
        super().__init__(
            title="howdah",
            version=VERSION,
            openapi_url=None,  # With it come pages that load scripts from another site.
            redirect_slashes=False,
            separate_input_output_schemas=False,
            generate_unique_id_function=lambda route: route.name,
            responses={"default": {"model": Error, "description": "An error."}},
            exception_handlers={**exception_handlers, RequestValidationError: _on_bad_parameter},
            # An embedded cluster must stay out of its program's telemetry.
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        )

    def openapi(self) -> dict[str, Any]:
        """Adds what FastAPI does not see: the token, msgpack, and the types of requests' bodies."""
        document = super().openapi()
        if "security" not in document:
            document["security"] = [{"token": []}]
            components = document["components"]
            components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            bodies: list[type[BaseModel]] = [*_JOBS.values(), PriorityChange]
            _, schemas = models_json_schema(
                [(model, "validation") for model in bodies], ref_template=_REFERENCE
            )
            components["schemas"] |= schemas["$defs"]
            for operation in (one for path in document["paths"].values() for one in path.values()):
                for response in operation["responses"].values():
                    response["content"][MSGPACK] = response["content"][JSON]
        return document


async def _on_bad_parameter(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]  # Its place is, say, ("query", "state", 0).
    return error_reply(request, UsageError(f"{first['loc'][1]}: {first['msg']}."))


def _takes(bodies: Mapping[str, type[BaseModel]]) -> dict[str, Any]:
    """Describes a body that its route reads itself, since FastAPI would read no msgpack."""
    content = {
        media: {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}
        for media, model in bodies.items()
    }
    return {"requestBody": {"required": True, "content": content}}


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


def add_routes(api: Api, service: JobService, sessions: Sessions, storage: Storage) -> None:
    queries, routes = service.queries, APIRouter(prefix=API)

    @routes.get("/openapi.json", include_in_schema=False)
    async def get_openapi(request: Request) -> Response:
        return reply(request, api.openapi())

    @routes.get("/cluster", response_model=resources.ClusterInfo)
    async def get_cluster(request: Request) -> Response:
        """The cluster's version, its NameNode, and where job packages go."""
        return reply(request, await service.info())

    @routes.get("/trackers", response_model=Page[TrackerStatus])
    async def list_trackers(request: Request) -> Response:
        """All TaskTrackers, with those lost in the last day."""
        return reply(request, Page[TrackerStatus](items=queries.trackers()))

    @routes.get("/pools", response_model=Page[PoolStatus])
    async def list_pools(request: Request) -> Response:
        """The pools that have settings or jobs, with the slots that they use."""
        return reply(request, Page[PoolStatus](items=queries.pools()))

    @routes.post("/dashboard-links", response_model=DashboardLink, status_code=201)
    async def make_dashboard_link(request: Request) -> Response:
        """Make a link that signs one browser in to the dashboard."""
        return reply(request, await sessions.new_link(), 201)

    @routes.post("/jobs", response_model=JobStatus, status_code=201, openapi_extra=_takes(_JOBS))
    async def submit_job(
        request: Request,
        idempotency_key: Annotated[str | None, Header(max_length=255, description=_KEY)] = None,
    ) -> Response:
        """Submit a job. A repeat with the same `Idempotency-Key` returns the same job."""
        is_form = request.headers.get("content-type", "").startswith("multipart/")
        fields = None if is_form else await read_fields(request)
        if isinstance(fields, dict) and "request_id" in fields:  # Its client has made the package.
            job = await service.submit(JobRequest.check(fields))
        else:
            uploads = Uploads(service, idempotency_key)
            job = await (uploads.submit_form(request) if is_form else uploads.submit_json(fields))
        response = reply(request, job, 201)
        response.headers["Location"] = f"{API}/jobs/{job.id}"
        return response

    @routes.get("/jobs", response_model=resources.CountedPage[JobStatus])
    async def list_jobs(request: Request, asked: Annotated[JobFilters, Query()]) -> Response:
        """The jobs that match all that is given, newest first."""
        return reply(request, await queries.jobs(asked))

    @routes.get("/jobs/{job_id}", response_model=JobStatus)
    async def get_job(
        request: Request, job_id: str, wait: Annotated[float, Query(ge=0, description=_WAIT)] = 0
    ) -> Response:
        """A job's state, progress, counters, error and findings."""
        return reply(request, await service.wait(job_id, wait))

    @routes.get("/jobs/{job_id}/conf", response_model=resources.JobConf)
    async def get_job_conf(request: Request, job_id: str) -> Response:
        """A job's settings and parameters."""
        return reply(request, await queries.conf(job_id))

    @routes.get("/jobs/{job_id}/counters", response_model=Page[CounterValue])
    async def get_job_counters(request: Request, job_id: str) -> Response:
        """A job's counters, with Hadoop's groups and display names."""
        items = [
            CounterValue(group=group.name, **line._asdict())
            for group, lines in by_group((await queries.job(job_id)).counters).items()
            for line in lines
        ]
        return reply(request, Page[CounterValue](items=items))

    @routes.get("/jobs/{job_id}/failure", response_model=resources.FailureReport)
    async def get_job_failure(request: Request, job_id: str) -> Response:
        """The failure that ended a job, with its traceback and its record."""
        job = await queries.job(job_id)
        if not job.failure:
            why = job.error or f"Its state is {job.state}."
            raise NotFound(f"{job_id} has no failure report. {why}")
        return reply(request, job.failure)

    @routes.get("/jobs/{job_id}/data", response_model=resources.JobData)
    async def get_job_data(request: Request, job_id: str) -> Response:
        """A job's inputs and output, with the jobs that wrote, read or replaced them."""
        job = await queries.job(job_id)
        return reply(request, await job_data(queries, storage, job, INPUTS_SHOWN))

    @routes.get("/jobs/{job_id}/pipeline", response_model=resources.Pipeline)
    async def get_job_pipeline(request: Request, job_id: str) -> Response:
        """The jobs of the same driver or connection, with what each read and reused."""
        return reply(request, await queries.pipeline(job_id))

    @routes.get("/jobs/{job_id}/commands", response_model=resources.JobCommands)
    async def get_job_commands(request: Request, job_id: str) -> Response:
        """The commands that replay a failed job's record, and that resume the job."""
        return reply(request, await queries.commands(job_id))

    @routes.post("/jobs/{job_id}/kill", response_model=JobStatus)
    async def kill_job(request: Request, job_id: str) -> Response:
        """Kill a job, and wait for it to end. One that is already publishing still succeeds."""
        return reply(request, await service.kill(job_id))

    @routes.post(
        "/jobs/{job_id}/priority",
        response_model=JobStatus,
        openapi_extra=_takes({JSON: PriorityChange}),
    )
    async def set_job_priority(request: Request, job_id: str) -> Response:
        """Change a running job's priority."""
        change = PriorityChange.check(await read_fields(request))
        return reply(request, await service.set_priority(job_id, change.priority))

    @routes.get("/jobs/{job_id}/tasks", response_model=Page[resources.TaskStatus])
    async def list_tasks(
        request: Request,
        job_id: str,
        kind: OfKind = None,
        cursor: Cursor = None,
        limit: Limit = 100,
    ) -> Response:
        """A job's maps, and then its reduces."""
        return reply(request, await queries.tasks(job_id, kind, cursor, limit))

    @routes.get("/jobs/{job_id}/attempts", response_model=Page[AttemptStatus])
    async def list_attempts(
        request: Request,
        job_id: str,
        kind: OfKind = None,
        state: InState = None,
        cursor: Cursor = None,
        limit: Limit = MAX_PAGE_ITEMS,
    ) -> Response:
        """A job's attempts, in the order in which they started."""
        return reply(request, await queries.attempts(job_id, kind, state, cursor, limit))

    @routes.get("/attempts/{attempt_id}", response_model=AttemptStatus)
    async def get_attempt(request: Request, attempt_id: str) -> Response:
        """One attempt."""
        return reply(request, await queries.attempt(attempt_id))

    @routes.post("/attempts/{attempt_id}/kill", response_model=AttemptStatus)
    async def kill_attempt(request: Request, attempt_id: str) -> Response:
        """Stop a running attempt. Its task runs again, and has used up no attempt."""
        return reply(request, await service.stop_attempt(attempt_id, as_failed=False))

    @routes.post("/attempts/{attempt_id}/fail", response_model=AttemptStatus)
    async def fail_attempt(request: Request, attempt_id: str) -> Response:
        """Stop a running attempt, and count that against its task."""
        return reply(request, await service.stop_attempt(attempt_id, as_failed=True))

    @routes.get("/attempts/{attempt_id}/log", response_model=LogChunk, responses={200: _AS_TEXT})
    async def get_attempt_log(
        request: Request,
        attempt_id: str,
        offset: Annotated[int, Query(ge=-MAX_INTEGER, le=MAX_INTEGER, description=_OFFSET)] = 0,
        whole: Annotated[bool, Query(description="All from there on, with a live end.")] = False,
    ) -> Response:
        """Up to a MiB of a log, as text. The header `Next-Offset` says where to read on."""
        chunk = await service.read_log(LogQuery(attempt_id=attempt_id, offset=offset))
        if whole:
            rest = _rest_of_log(service, attempt_id, chunk)
            return StreamingResponse(rest, headers=INERT_HEADERS, media_type="text/plain")
        if request.headers.get("accept") in (MSGPACK, JSON):
            return reply(request, chunk)
        headers = {"Next-Offset": str(chunk.next_offset), **INERT_HEADERS}
        return Response(chunk.data, headers=headers, media_type="text/plain")

    api.include_router(routes)
    api.include_router(storage_routes(queries, storage))


async def _rest_of_log(
    service: JobService, attempt_id: str, chunk: LogChunk
) -> AsyncIterator[bytes]:
    yield chunk.data + chunk.live_end
    while not chunk.is_last:
        chunk = await service.read_log(LogQuery(attempt_id=attempt_id, offset=chunk.next_offset))
        yield chunk.data + chunk.live_end
