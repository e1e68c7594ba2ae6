"""Makes sure that a job's paths mean the same on a worker as on the client.

That a path exists proves little: a disk that is not mounted leaves an empty folder, and each node
has a /tmp of its own. So a worker must find some of the very files that the client sees in each
input, and the job's new work folder beside the output.
"""

import os
import posixpath
from contextlib import suppress
from itertools import islice

from howdah.launch.borrowed.protocol import Landmarks
from howdah.launch.settings import TEMP_FOLDER
from howdah_common.errors import HowdahError
from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_common.fs.globs import is_hidden
from howdah_common.fs.urls import is_url
from howdah_engine.plan.listing import match_input
from howdah_engine.protocol.messages import JobRequest
from howdah_jobtracker.resources import work_folder

SAMPLED = 4  # Matches of each glob, and files of each folder.
TEMP_PREFIX = ".howdah-temp-"


def find_landmarks(fs: FileSystem, request: JobRequest, job_id: str) -> Landmarks:
    found: list[FileStatus] = []
    for path in filter(None, request.inputs):
        with suppress(HowdahError):  # The plan reports a bad input.
            for match in match_input(fs, path)[:SAMPLED]:
                found.append(match)
                if match.is_folder:
                    files = fs.walk(match.path, lambda status: not is_hidden(status.name))
                    found += islice(files, SAMPLED)
    if not is_url(request.output):
        fs.make_folders(work_folder(request.output, job_id))
    versions = {status.path: "" if status.is_folder else status.version for status in found}
    return Landmarks(inputs=versions, output=request.output)


def blind_spot(fs: FileSystem, landmarks: Landmarks, job_id: str) -> str | None:
    """Say which path this worker does not share with the client, if there is one."""
    output = landmarks.output
    try:
        for path, version in landmarks.inputs.items():
            if not (status := _find(fs, path)):
                return f"It cannot see the input {path}. {_advice(path)}"
            if version and status.version != version:
                return f"Its {path} is not the file that the client saw. {_advice(path)}"
        path = output
        if is_url(output):
            fs.find(output)  # It raises if this node lacks the store's address or credentials.
        elif not _find(fs, work := work_folder(output, job_id)):
            return f"It cannot see the client's folder for the output {output}. {_advice(output)}"
        elif not os.access(work, os.W_OK | os.X_OK):
            return (
                f"It runs as the user {os.getuid()}, who cannot write the output {output}. Let "
                "that user write to the folder above it, or use an object store."
            )
    except HowdahError as error:
        return f"It cannot use {path}: {error}"
    return None


def _find(fs: FileSystem, path: str) -> FileStatus | None:
    if status := fs.find(path):
        return status
    if not is_url(path):
        with suppress(OSError):  # NFS remembers a missing name until its folder is opened again.
            os.close(os.open(posixpath.dirname(path), os.O_RDONLY))
    return fs.find(path)


def _advice(path: str) -> str:
    if f"/{TEMP_PREFIX}" in path:
        return f"That is a cluster.temp(): set {TEMP_FOLDER} to a shared folder or an object store."
    if is_url(path):
        return "Give the workers the same endpoint and credentials as the client."
    return "Use a folder that all the machines share, or an object store."
