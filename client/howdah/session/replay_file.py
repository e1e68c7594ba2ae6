"""A replay file: a failed job's package, with the record that it failed on added to the zip."""

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import IO

from howdah_common.conf.properties import Conf
from howdah_common.messages import Message
from howdah_engine.protocol.messages import Failure, JobRequest
from howdah_jobtracker.resources import JobStatus

MEMBER = "replay.msgpack"


class Replay(Message):
    failure: Failure
    conf: Conf
    params: dict[str, str]


def save_replay(status: JobStatus, request: JobRequest, package: IO[bytes]) -> Path | None:
    """Save a file that only its owner can read, if the job failed on a record that can be run."""
    failure = status.failure.failure if status.failure else None
    if not (failure and failure.culprit and failure.culprit.replay):
        return None
    replay = Replay(failure=failure, conf=request.conf, params=request.params)
    package.seek(0)
    with tempfile.NamedTemporaryFile(prefix="howdah-", suffix=".replay", delete=False) as file:
        shutil.copyfileobj(package, file)
        with zipfile.ZipFile(file, "a") as members:
            members.writestr(MEMBER, replay.pack())
    return Path(file.name)
