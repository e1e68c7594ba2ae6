"""Jobs that arrive with no howdah client: an uploaded file, or Streaming commands.

This does a client's work for them: it checks the paths, makes the package and stages it.
"""

import asyncio
import hashlib
import json
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

from starlette.requests import Request

from howdah_common.conf.properties import Conf, normalize
from howdah_common.errors import Conflict, HowdahError, Unavailable, UsageError
from howdah_common.fs.filesystem import FileSystem
from howdah_common.fs.os_errors import translating
from howdah_common.fs.store_paths import STORE_PREFIX, names_in, store_path
from howdah_common.fs.urls import is_url, normal_url, refuse_credentials
from howdah_common.users import current_user
from howdah_engine.packaging.upload import (
    Upload,
    check_requirements_file,
    save_upload,
    write_python_package,
)
from howdah_engine.plan.listing import match_input
from howdah_engine.protocol.messages import JobRequest
from howdah_engine.protocol.package import SideFile, StreamingSpec
from howdah_engine.protocol.resuming import digest as digest_of
from howdah_engine.streaming.config import write_streaming_package
from howdah_jobtracker.resources import JobStatus
from howdah_jobtracker.rest.descriptions import Description, JobDescription, as_text, read_form
from howdah_jobtracker.service import JobService
from howdah_jobtracker.state import history


class Uploads:
    """Serves one request."""

    def __init__(self, service: JobService, idempotency_key: str | None) -> None:
        self._service = service
        self._request_id = f"key {idempotency_key}" if idempotency_key else secrets.token_hex(16)
        self._has_store = service.config.namenode is not None

    async def submit_json(self, fields: Any) -> JobStatus:
        job = JobDescription.check(fields)
        return await self._submit(job, None, [Upload.of_text(*file) for file in job.files.items()])

    async def submit_form(self, request: Request) -> JobStatus:
        async with read_form(request) as (job, package, side_files):
            return await self._submit(job, package, side_files)

    async def _submit(
        self, job: Description, package: Upload | None, side_files: list[Upload]
    ) -> JobStatus:
        if bool(package) == bool(job.streaming()):
            raise UsageError(
                "Send either a Python job, as the file `package` of a form (curl -F "
                "package=@job.py), or a Streaming job's `mapper` and `reducer`."
            )
        if not (package or job.input):
            raise UsageError("A Streaming job needs an `input`: a file, a folder or a glob.")
        digest = await asyncio.to_thread(_digest, job, package, side_files)
        service = self._service
        request = await asyncio.to_thread(self._request, job, package, digest)
        if earlier := await service.queries.job_for_request(request.request_id):
            return await self._repeated(earlier, request)
        await service.check(request)
        write = partial(_write_package, job, request, package, side_files)
        await service.files.call(request.user, lambda fs: _stage(fs, request, write))
        try:
            # If a twin of this request wins, the janitor clears this one's package away.
            return await self._repeated((await service.submit(request)).id, request)
        except HowdahError as error:
            if not isinstance(error, Unavailable):  # Or else the job may exist after all.
                await service.files.call(request.user, lambda fs: fs.delete(request.package))
            raise

    async def _repeated(self, job_id: str, request: JobRequest) -> JobStatus:
        record = await self._service.queries.read(history.job_record, job_id)
        unchosen = {"package": request.package, "earlier": None}
        if record and record.request.model_copy(update=unchosen) != request:
            raise Conflict(
                f"This Idempotency-Key made {job_id}, from other fields or files. Use a new key "
                "for each new job."
            )
        return await self._service.queries.job(job_id)

    def _request(self, job: Description, package: Upload | None, digest: str) -> JobRequest:
        user, conf = job.user or current_user(), normalize(job.conf)
        if job.reducers is not None:
            conf["mapreduce.job.reduces"] = str(job.reducers)
        if job.name:
            conf["mapreduce.job.name"] = job.name
        names = self._names(conf)
        return JobRequest(
            request_id=self._request_id,
            package=f"{self._service.staging_folder}/{secrets.token_hex(16)}.zip",
            inputs=[self._path(path, user, names) for path in job.input] or [""],
            output=self._path(job.output, user, names),
            overwrite=job.overwrite,
            name=job.name or (Path(package.name).stem if package else "streaming"),
            user=user,
            conf=conf,
            params=as_text(job.params),
            upload_digest=digest,
            resume=job.resume,
            lineage=digest_of(job.name or job.output),
        )

    def _names(self, conf: Conf) -> Iterable[str]:
        config = self._service.config
        if not config.namenode:
            return ()
        from howdah_blockstore.client.cluster_names import (
            StoreNames,  # An embedded run never loads it.
        )

        own = [config.url, *names_in(config.conf)]
        return StoreNames(config.namenode, config.access, conf, own.copy)

    def _path(self, path: str, user: str, names: Iterable[str]) -> str:
        if not path:
            raise UsageError("An input is empty. Give a file, a folder or a glob.")
        refuse_credentials(path)
        if self._has_store and path.startswith("file:"):
            return normal_url(re.sub("^file:/(?!/)", "file:///", path))
        if is_url(path) and not (STORE_PREFIX.match(path) or path.startswith("file:")):
            return normal_url(path)
        if not (self._has_store or path.startswith("/")):
            raise UsageError(f"This cluster reads local files, so {path} must be an absolute path.")
        return store_path(path, user, names)


def _digest(job: Description, package: Upload | None, side_files: list[Upload]) -> str:
    """Hash what goes into the package. Its own bytes hold times, and so differ at each try."""
    parts = [job.streaming(), package and package.digest(), sorted(map(Upload.digest, side_files))]
    parts += [job.requirements] if job.requirements else []
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _write_package(
    job: Description,
    request: JobRequest,
    package: Upload | None,
    uploads: list[Upload],
    file: IO[bytes],
    scratch: Path,
) -> None:
    side_files = [
        SideFile(save_upload(upload, scratch / "side"), upload.name, upload.is_archive)
        for upload in uploads
    ]
    if job.requirements:
        check_requirements_file(job.requirements, side_files)
    if package:
        write_python_package(file, package, side_files, scratch / "code", job.requirements)
    else:
        write_streaming_package(
            file,
            StreamingSpec(**job.streaming()),
            request.conf,
            side_files,
            requirements_file=job.requirements,
        )


def _stage(fs: FileSystem, request: JobRequest, write: Callable[[IO[bytes], Path], None]) -> None:
    with (
        translating(tempfile.gettempdir()),
        tempfile.TemporaryDirectory(prefix="howdah-upload-") as scratch,
        Path(scratch, "package.zip").open("w+b") as package,
    ):
        write(package, Path(scratch))
        for path in filter(None, request.inputs):
            match_input(fs, path)
        package.seek(0)
        with fs.create(request.package) as staged:
            shutil.copyfileobj(package, staged, 1 << 20)
