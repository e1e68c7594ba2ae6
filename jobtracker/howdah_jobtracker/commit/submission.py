"""The checks on a job's paths that come before any work."""

import posixpath
import re
from collections.abc import Mapping

from howdah_common.errors import HowdahError, PathNotFound, Unavailable, UsageError
from howdah_common.fs.filesystem import (
    COMMIT_FOLDER,
    SUCCESS_MARKER,
    FileStatus,
    FileSystem,
    is_within,
    refuse_to_replace,
)
from howdah_common.fs.urls import is_url, normal_url, parent
from howdah_engine.plan.listing import match_input, refuse_output_over_inputs
from howdah_engine.protocol.messages import JobRequest, Overwrite
from howdah_engine.protocol.resuming import output_version
from howdah_jobtracker.commit.target import is_locked

MAX_NAME_CHARACTERS = 1000
# Hadoop's own names, and variables that `mapreduce.map.env` and its like would set.
_STORE_CREDENTIAL = re.compile(
    r"""^fs\.(s3[an]?|gs|azure)\.[^=]*(secret(.key|AccessKey)?|access.?key(Id)?|token|private.key)=
    | ^fs\.azure\.(account\.key|account\.oauth2\.client\.secret|sas\.fixed\.token)
    | (AWS_SECRET_ACCESS_KEY|AWS_SESSION_TOKEN)=
    | AZURE_\w*(ACCOUNT_KEY|CONNECTION_STRING|SAS_TOKEN|CLIENT_SECRET)=""",
    re.IGNORECASE | re.VERBOSE,
)


def check_request(request: JobRequest, staging_folder: str) -> None:
    for name in ("request_id", "user"):
        if not 0 < len(getattr(request, name)) <= MAX_NAME_CHARACTERS:
            raise UsageError(f"A job's {name} must have 1 to {MAX_NAME_CHARACTERS:,} characters.")
    for path in (request.package, request.output):
        if not _is_plain(path):
            raise UsageError(f"{path!r} must be an absolute path, with no '.', '..' or last '/'.")
    for path in request.inputs:
        if path and (not (path.startswith("/") or _is_plain(path)) or "\0" in path):
            raise UsageError(f"The input {path!r} must be an absolute path, or a plain URL.")
    if is_url(request.output) and parent(request.output) == request.output:
        raise UsageError(
            f"The output {request.output} is a whole bucket. Name a folder in it, such as "
            f"{request.output}/out."
        )
    if any(map(is_url, (*request.inputs, request.output))):
        _refuse_store_credentials(request.conf)
    # The package is deleted when the job ends, so it must be nobody's data.
    if posixpath.dirname(request.package) != staging_folder:
        raise UsageError(
            f"The package {request.package} must be in {staging_folder}. Put it there."
        )
    if is_within(staging_folder, request.output) or is_within(request.output, staging_folder):
        raise UsageError(
            f"The output {request.output} overlaps {staging_folder}, which holds job packages. "
            "Choose another path."
        )


def _refuse_store_credentials(conf: Mapping[str, str]) -> None:
    """A job's settings are stored with its history. Hadoop's users put a store's keys there."""
    for name, value in conf.items():
        if value and _STORE_CREDENTIAL.search(f"{name}={value}"):
            raise UsageError(
                f"The setting {name} holds a credential, which the job's history would keep. Take "
                "it out, and give it to each node in its standard settings, such as "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )


def _is_plain(path: str) -> bool:
    if is_url(path):
        return "\0" not in path and path == normal_url(path)
    return "\0" not in path and path == "/" + posixpath.normpath(path).lstrip("/")


def check_urls_open(fs: FileSystem, request: JobRequest) -> None:
    """A lasting cluster's client leaves this to it, since only the nodes need credentials."""
    try:
        for url in filter(is_url, request.inputs):
            match_input(fs, url)
        if is_url(request.output):
            fs.find(request.output)
    except Unavailable as error:  # A client would take it for the JobTracker's, and wait.
        raise UsageError(f"On the JobTracker: {error}") from None


def check_output(fs: FileSystem, output: str, overwrite: Overwrite) -> None:
    """A locked output is checked by the job's first step, which can wait, or finish its commit."""
    if is_locked(fs, output):
        return
    if overwrite == "partitions":  # Only the commit knows which of the files are to go.
        refuse_to_replace(output, overwrite, fs.find(f"{output}/{SUCCESS_MARKER}") is not None)
    else:
        fs.check_output(output, overwrite)


def files_of(fs: FileSystem, output: str) -> list[FileStatus]:
    """An object store lists all at once, with their versions."""
    if fs.of(output).scheme in ("file", "hdfs"):
        files = fs.walk(output)
    else:
        listed = fs.list_files(output)
        files = (FileStatus(f"{output}/{f.place}", False, f.size_bytes, f.version) for f in listed)
    return [file for file in files if not is_within(file.path, f"{output}/{COMMIT_FOLDER}")]


def version_of(fs: FileSystem, output: str) -> str:
    """It is empty if the output is missing, or cannot be listed."""
    try:
        return output_version(output, files_of(fs, output))
    except HowdahError:
        return ""


def check_files(fs: FileSystem, request: JobRequest) -> None:
    output, package = fs.find_all([request.output, request.package])
    if output:  # A missing output holds no input, so the globs can wait for the plan.
        for path in filter(None, request.inputs):
            refuse_output_over_inputs(fs, match_input(fs, path), request.output)
        if not request.earlier:  # Otherwise only the plan can tell whether it is up to date.
            check_output(fs, request.output, request.overwrite)
    if not package or package.is_folder:
        raise PathNotFound(f"There is no package at {request.package}. Upload it, then submit.")
