"""The REST API's OpenAPI description.

The routes read and write their own bodies, as JSON or msgpack, so FastAPI cannot see their types.
They are named here, where building their schemas costs a daemon's start nothing.
"""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from howdah_common import VERSION
from howdah_common.messages import MSGPACK
from howdah_engine.protocol import JobRequest
from howdah_jobtracker import resources
from howdah_jobtracker.descriptions import MULTIPART, JobDescription, JobForm
from howdah_jobtracker.protocol import LogChunk
from howdah_jobtracker.resources import AttemptStatus, JobStatus, Page

JSON = "application/json"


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


def describe(app: FastAPI) -> dict[str, Any]:
    app.openapi_schema = app.openapi_schema or _document(app)
    return app.openapi_schema


def _document(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title="howdah", version=VERSION, routes=app.routes)
    bodies = [model for types in _BODIES.values() for model in types.values()]
    models: list[type[BaseModel]] = [Error, *_REPLIES.values(), *bodies]
    references, schemas = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/components/schemas/{model}",
    )

    def content(types: dict[str, type[BaseModel]]) -> dict[str, Any]:
        return {media: {"schema": references[m, "validation"]} for media, m in types.items()}

    for methods in document["paths"].values():
        for operation in methods.values():
            name = operation["operationId"] = operation["summary"].lower().replace(" ", "_")
            status = min(operation["responses"])
            replies = content({JSON: _REPLIES[name], MSGPACK: _REPLIES[name]})
            if _REPLIES[name] is LogChunk:
                replies = {"text/plain": {"schema": {"type": "string"}}} | replies
            operation["responses"] = {
                status: {"description": "Success.", "content": replies},
                "default": {"description": "An error.", "content": content({JSON: Error})},
            }
            if name in _BODIES:
                operation["requestBody"] = {"required": True, "content": content(_BODIES[name])}
    document["components"] = {
        "schemas": schemas["$defs"],
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    document["security"] = [{"token": []}]
    return document
