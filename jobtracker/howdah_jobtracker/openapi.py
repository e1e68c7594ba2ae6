"""The REST API's OpenAPI description.

The routes read and write their own bodies, as JSON or msgpack, so their signatures lack those
types. They are named here, where building their schemas costs a daemon's start nothing.
"""

import inspect
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.applications import Starlette

from howdah_common import VERSION
from howdah_common.messages import MSGPACK
from howdah_engine.protocol import JobRequest
from howdah_jobtracker import resources
from howdah_jobtracker.descriptions import MULTIPART, JobDescription, JobForm
from howdah_jobtracker.operations import Operation
from howdah_jobtracker.protocol import LogChunk
from howdah_jobtracker.resources import AttemptStatus, JobStatus, Page

JSON = "application/json"
REFERENCE = "#/components/schemas/{model}"


class Problem(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    """Every reply with a status of 400 or more. The message names the cause and the next step."""

    error: Problem


_REPLIES: dict[str, type[BaseModel]] = {
    "get_cluster": resources.ClusterInfo,
    "list_trackers": Page[resources.TrackerStatus],
    "make_dashboard_link": resources.DashboardLink,
    "submit_job": JobStatus,
    "list_jobs": Page[JobStatus],
    "get_job": JobStatus,
    "get_job_conf": resources.JobConf,
    "get_job_counters": Page[resources.CounterValue],
    "get_job_failure": resources.FailureReport,
    "kill_job": JobStatus,
    "set_job_priority": JobStatus,
    "list_tasks": Page[resources.TaskStatus],
    "list_attempts": Page[AttemptStatus],
    "get_attempt": AttemptStatus,
    "kill_attempt": AttemptStatus,
    "fail_attempt": AttemptStatus,
    "get_attempt_log": LogChunk,
}
_BODIES: dict[str, dict[str, type[BaseModel]]] = {
    "submit_job": {MULTIPART: JobForm, JSON: JobDescription, MSGPACK: JobRequest},
    "set_job_priority": {JSON: resources.PriorityChange},
}


def describe(app: Starlette) -> dict[str, Any]:
    if not hasattr(app.state, "openapi"):
        app.state.openapi = _document([r for r in app.routes if isinstance(r, Operation)])
    document: dict[str, Any] = app.state.openapi
    return document


def _document(operations: list[Operation]) -> dict[str, Any]:
    bodies = [model for types in _BODIES.values() for model in types.values()]
    models: list[type[BaseModel]] = [Error, *_REPLIES.values(), *bodies]
    references, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template=REFERENCE
    )

    def content(types: dict[str, type[BaseModel]]) -> dict[str, Any]:
        return {media: {"schema": references[m, "validation"]} for media, m in types.items()}

    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        name = operation.name
        replies = content({JSON: _REPLIES[name], MSGPACK: _REPLIES[name]})
        if _REPLIES[name] is LogChunk:
            replies = {"text/plain": {"schema": {"type": "string"}}} | replies
        described = paths.setdefault(operation.path, {})[operation.method.lower()] = {
            "operationId": name,
            "summary": name.replace("_", " ").title(),
            "description": inspect.getdoc(operation.handler),
            "parameters": list(_parameters(operation)),
            "responses": {
                str(operation.status): {"description": "Success.", "content": replies},
                "default": {"description": "An error.", "content": content({JSON: Error})},
            },
        }
        if name in _BODIES:
            described["requestBody"] = {"required": True, "content": content(_BODIES[name])}
    return {
        "openapi": "3.1.0",
        "info": {"title": "howdah", "version": VERSION},
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}],
    }


def _parameters(operation: Operation) -> Iterator[dict[str, Any]]:
    schemas = operation.parameters.model_json_schema(ref_template=REFERENCE)["properties"]
    for name, schema in schemas.items():
        place, key = operation.place_of(name)
        yield {"name": key, "in": place, "required": place == "path", "schema": schema}
