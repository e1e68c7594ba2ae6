"""How a job is described to the REST API, in a form or in JSON."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request

from howdah_common.conf.properties import split_assignment
from howdah_common.errors import UsageError
from howdah_common.http.replies import limited
from howdah_common.messages import Message
from howdah_engine.packaging.upload import Upload
from howdah_engine.protocol.messages import Overwrite
from howdah_engine.protocol.resuming import Resume

MULTIPART = "multipart/form-data"
MAX_UPLOAD_BYTES = 256 << 20

Properties = dict[str, str | bool | int | float]
_IN_A_FORM = "In a form: name=value, repeated, or one JSON object."
Binary = Annotated[str, Field(json_schema_extra={"format": "binary"})]


class Description(Message):
    model_config = ConfigDict(extra="forbid")  # A misspelt field must not pass for an absent one.

    input: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = (
        Field([], description="A file, a folder or a glob. Repeat it for several.")
    )
    output: str = Field(min_length=1, description="The folder to write, which must not exist.")
    overwrite: Overwrite = Field(
        False,
        description="Whether to replace an earlier job's output. With `partitions`, only the "
        "partitions that the job writes are replaced.",
    )
    resume: Resume = Field(
        False,
        description="Reuse kept work that is still valid, and keep this job's. With "
        "`keep-finished`, tasks that finished under earlier code are reused too.",
    )
    name: str = Field("", description="What the lists call the job.")
    user: str = Field("", description="By default the user who runs the JobTracker.")
    reducers: int | None = Field(None, ge=0, description="How many reduce tasks.")
    params: Properties = Field({}, description=f"For `task.params`. {_IN_A_FORM}")
    conf: Properties = Field({}, description=f"The job's properties. {_IN_A_FORM}")
    requirements: str = Field("", description="The side file that lists the job's libraries.")

    mapper: str | None = Field(None, description="A Streaming job's command that maps.")
    combiner: str | None = Field(None, description="Its command that combines.")
    reducer: str | None = Field(None, description="Its command that reduces.")
    input_format: str | None = Field(None, description="As Streaming's `-inputformat`.")
    output_format: str | None = Field(None, description="As Streaming's `-outputformat`.")
    partitioner: str | None = Field(None, description="As Streaming's `-partitioner`.")
    environment: Properties = Field({}, description=f"The commands' variables. {_IN_A_FORM}")

    def streaming(self) -> dict[str, Any]:
        """The fields of a `StreamingSpec` that the request gives."""
        names = {"mapper", "combiner", "reducer", "input_format", "output_format", "partitioner"}
        given = self.model_dump(include=names, exclude_none=True)
        return given | ({"environment": as_text(self.environment)} if self.environment else {})


class JobDescription(Description):
    """A Streaming job."""

    files: dict[str, str] = Field({}, description="Scripts and other side files: text by name.")


class JobForm(Description):
    """A Python job, in `package`, or a Streaming job."""

    package: Binary | None = Field(
        None, description="A .py file that defines `job`, or a .zip with a __main__.py."
    )
    file: list[Binary] = Field([], description="Side files, for the tasks' working folder.")
    archive: list[Binary] = Field([], description="Zip or tar files, to be unpacked there.")


_UPLOADED = ("package", "file", "archive")


@asynccontextmanager
async def read_form(request: Request) -> AsyncIterator[tuple[JobForm, Upload | None, list[Upload]]]:
    """A form's fields, its package and its side files, which stay open within the block."""
    advice = "Give large data to the job as an input, or submit it with `howdah run`."
    async with limited(request, MAX_UPLOAD_BYTES, advice).form() as form:
        job = JobForm.check(_form_fields(form))
        packages, files, archives = (_form_uploads(form, name) for name in _UPLOADED)
        if isinstance(form.get("requirements"), UploadFile):
            files += _form_uploads(form, "requirements")
        if len(packages) > 1:
            raise UsageError("A job has one package. Zip the files, or send others as `file`.")
        yield job, next(iter(packages), None), files + archives


def as_text(values: Properties) -> dict[str, str]:
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in values.items()}


def _form_fields(form: FormData) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in form.multi_items():
        if name in _UPLOADED:
            continue
        if name == "requirements" and isinstance(value, UploadFile):  # It is then a side file too.
            value = value.filename or ""
        if not isinstance(value, str):
            raise UsageError(f"`{name}` takes text, not a file. Files go in `package` or `file`.")
        if name == "input":
            fields.setdefault(name, []).append(value)
        elif name in ("params", "conf", "environment"):
            fields.setdefault(name, {}).update(_assignments(name, value))
        elif fields.setdefault(name, value) != value:
            raise UsageError(f"`{name}` is given twice. Give it once.")
    return fields


def _assignments(name: str, text: str) -> Any:
    if not text.startswith("{"):
        return [split_assignment(text, f"`{name}`")]
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"`{name}` is not valid JSON: {error}.") from None


def _form_uploads(form: FormData, name: str) -> list[Upload]:
    uploads = []
    for value in form.getlist(name):
        if not isinstance(value, UploadFile):
            raise UsageError(f"`{name}` takes a file. With curl, write -F {name}=@FILE.")
        uploads.append(Upload(value.filename or "", value.file, is_archive=name == "archive"))
    return uploads
