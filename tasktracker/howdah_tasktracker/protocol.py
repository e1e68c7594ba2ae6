"""What a TaskTracker says to its attempts' processes, and to reducers on other nodes."""

import struct
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from pydantic import Field

from howdah_common.conf.properties import Conf
from howdah_common.errors import Unavailable
from howdah_common.http.access import Access
from howdah_common.kept.cache import WorkCache
from howdah_common.messages import Message
from howdah_engine.protocol.messages import Assignment, Outcome, Progress
from howdah_tasktracker.local.folders import ID_PATTERN, AttemptFolder, JobFolder

Id = Annotated[str, Field(pattern=ID_PATTERN)]

SHUFFLE_PATH = "/shuffle"
MAX_MAPS_PER_REQUEST = 1000
MAX_SHUFFLE_REQUEST_BYTES = 1 << 20
# The reply holds, for each map asked for in turn: whether its output is here, the partition's
# size and its CRC32C, and then that many bytes.
SEGMENT_HEADER = struct.Struct("<?QI")


class ShuffleBusy(Unavailable):
    """The node is sound, and has no stream to spare just now."""


class ShuffleRequest(Message):
    job_id: Id
    partition: int = Field(ge=0)
    map_attempt_ids: list[Id] = Field(max_length=MAX_MAPS_PER_REQUEST)


# On the channel between a tracker and an attempt's process, each message follows its length.
FRAME_HEADER = struct.Struct("<Q")


def framed(message: Message) -> bytes:
    body = message.pack()
    return FRAME_HEADER.pack(len(body)) + body


class CacheAccess(Message):
    """Where a node keeps finished work. The defaults are its user's own cache and key."""

    location: str = ""
    secret: str | None = Field(default=None, repr=False)

    def open(self) -> WorkCache:
        return WorkCache(self.location, self.secret)


class Orders(Message):
    """All that an attempt needs in order to run: the one message that its process gets."""

    assignment: Assignment
    node: str
    node_conf: Conf
    job_folder: str
    tracker: str  # Its URL, which is empty under `--local`.
    jobtracker: str
    namenode: str | None
    token: str | None = Field(repr=False)
    ca_file: str | None
    environment: str | None = None  # The folder with the job's libraries.
    cache: CacheAccess | None = None
    gpus: list[str] = []  # The devices that the process has to itself.
    is_for_template: bool = False  # The process is only to load the job, and then fork on request.

    @property
    def access(self) -> Access:
        return Access(self.token, self.ca_file)

    @property
    def conf(self) -> Conf:
        return {**self.node_conf, **self.assignment.conf}

    @property
    def job(self) -> JobFolder:
        return _job_folder(self.job_folder)

    @property
    def folder(self) -> AttemptFolder:
        return _attempt_folder(self.job_folder, self.assignment.attempt_id)


# An attempt asks for its folders many times, and each has several paths to make.
@lru_cache(64)
def _job_folder(path: str) -> JobFolder:
    return JobFolder(Path(path))


@lru_cache(64)
def _attempt_folder(job_folder: str, attempt_id: str) -> AttemptFolder:
    return _job_folder(job_folder).attempt(attempt_id)


class Report(Message):
    """What an attempt's process tells its tracker. The last report has the outcome."""

    progress: Progress | None = None
    outcome: Outcome | None = None
    peak_memory_bytes: int = 0
    stays: bool = False  # After this outcome, the process waits for more orders.
    is_resident: bool = False  # It keeps the job loaded, for tasks of this one's kind.
    loads_slowly: bool = False  # A template would save the job's further attempts much.
