"""The bodies of the REST API under `/api/v1`. Times are milliseconds since the epoch."""

import posixpath
from datetime import datetime
from enum import StrEnum
from typing import Generic, Literal, Self, TypeVar

from pydantic import Field

from howdah_common.conf.properties import Conf
from howdah_common.fs.urls import parent
from howdah_common.messages import Message, Nothing, Rpc
from howdah_engine.protocol.messages import Counters, Failure, HotKey, JobRequest, Kind
from howdah_engine.protocol.resuming import FinishedJob, Kept, Reuse
from howdah_jobtracker.protocol import NodeLoad

API = "/api/v1"
# Clients put packages here, under a random name. One that no job claims is cleared away.
STAGING_FOLDER = "/tmp/howdah/staging"
# Each client keeps its temporary files in a folder here, and removes it unless it is killed.
SCRATCH_FOLDER = "/tmp/howdah/scratch"
MAX_PAGE_ITEMS = 1000
KEEPING = "Waiting for the finished tasks to be kept."

ItemT = TypeVar("ItemT", bound=Message)


class Page(Message, Generic[ItemT]):
    items: list[ItemT]
    next: str | None = None


class _AnyCase(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return cls.__members__.get(str(value).upper())


class JobState(_AnyCase):
    PREP = "PREP"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    KILLED = "KILLED"

    @property
    def has_ended(self) -> bool:
        return self not in (JobState.PREP, JobState.RUNNING)


class Priority(_AnyCase):
    VERY_HIGH = "VERY_HIGH"
    HIGH = "HIGH"
    NORMAL = "NORMAL"
    LOW = "LOW"
    VERY_LOW = "VERY_LOW"


class AttemptState(_AnyCase):
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    KILLED = "KILLED"


class TaskState(StrEnum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    KILLED = "KILLED"


class Locality(StrEnum):
    NODE = "node"
    RACK = "rack"
    REMOTE = "remote"


class FailureReport(Message):
    """The failure that ended a job."""

    attempt_id: str
    kind: Kind
    node: str
    split: str = ""  # A map's label.
    failure: Failure


class ReplacedPartition(Message):
    partition: str  # Its folder within the output, such as "day=2027-01-04".
    old_bytes: int
    new_bytes: int


class JobStatus(Message):
    id: str
    name: str  # At most its first thousand characters.
    user: str
    pool: str
    priority: Priority
    state: JobState
    inputs: list[str]  # At most the first hundred.
    output: str
    map_progress: float
    reduce_progress: float  # As in Hadoop, the shuffle and the sort make two thirds of it.
    phases: dict[str, float] = {}  # "map", and perhaps "shuffle", "sort" and "reduce".
    time_left_ms: int | None = None  # For the maps while they run, and then for the reduces.
    maps: int
    maps_done: int
    reduces: int
    reduces_done: int
    counters: Counters
    error: str | None = None  # Why it failed or was killed, with no traceback.
    failure: FailureReport | None = None
    waiting_for: str | None = None  # Why it cannot go on just now.
    warnings: list[str] = []  # For the summary: bytes that are not UTF-8, ignored settings.
    findings: list[str] = []  # Why it was slow.
    replaced: list[ReplacedPartition] = []  # What overwrite="partitions" has replaced.
    reuse: Reuse | None = None  # Set once a job that resumes has ended.
    kept: Kept | None = None  # What a job that failed or was killed has left for the next run.
    submitted_ms: int
    elapsed_ms: int

    def progress_by_phase(self) -> dict[str, float]:
        """A job that an earlier howdah ran has no `phases`."""
        reduce = {"reduce": self.reduce_progress} if self.reduces else {}
        return self.phases | ({"map": self.map_progress, **reduce} | self.phases)


class JobSearch(Message):
    """Which jobs to list. Capitals make no difference."""

    search: str = Field("", max_length=1000, description="A part of the name, the user or the id.")
    name: str = Field("", max_length=1000, description="A part of the name.")
    user: str = Field("", max_length=1000, description="The user's whole name.")
    state: list[JobState] = Field([], description="Repeat it for any of several states.")
    since: datetime | None = Field(
        None, description="Submitted then or later: ISO 8601, by default in UTC, or milliseconds."
    )
    until: datetime | None = Field(None, description="Submitted before then.")
    cursor: int | None = Field(None, ge=0, lt=2**63, description="A page's `next` or `previous`.")
    limit: int = Field(100, ge=1, le=MAX_PAGE_ITEMS, description="The most on one page.")


class CountedPage(Page[ItemT], Generic[ItemT]):
    previous: str | None = None
    total: int  # On all pages.
    before: int  # On the pages before this one.


class JobRef(Message):
    id: str
    name: str


class DataPlace(Message):
    """An input or the output of a job."""

    path: str  # As its user knows it. It is empty for an input that is no file.
    is_temporary: bool = False  # It is a `cluster.temp()`, or data from a program's memory.
    stored_at: str = ""  # What it names in the block store: for a pattern, the folder around it.
    written_by: list[JobRef] = []  # Newest first.
    read_by: list[JobRef] = []  # Oldest first.
    has_more_jobs: bool = False  # Those lists leave some out.
    since: Literal["replaced", "removed"] | None = None  # What has become of the data.
    replaced_by: JobRef | None = None


class JobData(Message):
    inputs: list[DataPlace]
    more_inputs: int  # How many are left out.
    output: DataPlace
    problem: str | None = None  # Why the block store could not say what has become of them.


class Step(JobRef):
    number: int  # Its place in the pipeline, from 1.
    state: JobState
    elapsed_ms: int
    tasks: int
    reused_tasks: int
    is_up_to_date: bool
    reads: list[int]  # The numbers of the steps whose output it reads.


class Pipeline(Message):
    """The jobs of one driver or connection, in the order in which it submitted them."""

    steps: list[Step]  # Of a long pipeline, those around the job that was asked about.
    total: int


class JobCommands(Message):
    """Shell commands for a job that failed or was killed, if its client has made them possible."""

    host: str  # The machine to run them on.
    replay: str | None
    resume: str | None


class ReplayFile(Message):
    job_id: str
    path: str  # On the client's machine.


class AttemptStatus(Message):
    id: str
    task: str
    kind: Kind
    node: str
    state: AttemptState
    locality: Locality | None = None  # A map's.
    slot: int
    is_backup: bool
    is_reused: bool = False  # It took kept work, and ran none of the job's functions.
    progress: float
    phase: str
    status: str
    counters: Counters
    peak_memory_bytes: int
    failure: Failure | None = None
    split: str = ""  # A map's label.
    split_bytes: int = 0
    unsplittable: bool = False
    hot_key: HotKey | None = None
    started_ms: int
    elapsed_ms: int


class TaskStatus(Message):
    id: str
    kind: Kind
    index: int
    state: TaskState
    progress: float
    split: str  # A map's label, once it has had an attempt.
    counters: Counters
    attempts: list[str]


class CounterValue(Message):
    group: str
    name: str
    display_name: str
    value: int


class TrackerStatus(Message):
    node: str
    url: str
    rack: str
    python: str
    state: str  # "live", "set_aside" or "lost".
    map_slots: int
    reduce_slots: int
    maps_running: int
    reduces_running: int
    failures: int
    silent_s: float
    load: NodeLoad


class PoolStatus(Message):
    name: str
    weight: float
    jobs: int
    maps_running: int
    reduces_running: int
    tasks_pending: int


class PriorityChange(Message):
    priority: Priority = Field(description="Jobs of a higher one get free slots first.")


class DashboardLink(Message):
    path: str  # Follows the JobTracker's URL, and signs one browser in.


class JobConf(Message):
    conf: Conf  # With the cluster's defaults, and the job file's own once it is planned.
    params: dict[str, str]


class ClusterInfo(Message):
    version: str
    namenode: str | None  # None: the cluster is embedded, and its paths are local files.
    staging_folder: str
    shared_folders: list[str] = []  # Jobs use `file://` paths below these in place.


class JobQuery(Message):
    job_id: str
    hold_s: float = 0.0  # For how long the reply may wait for the job to end.


# What a client needs to run a job is served as RPCs too, so that no run waits for FastAPI to load.
GET_CLUSTER = Rpc("get_cluster", Nothing, ClusterInfo)
MAKE_DASHBOARD_LINK = Rpc("make_dashboard_link", Nothing, DashboardLink)
SUBMIT_JOB = Rpc("submit_job", JobRequest, JobStatus)
GET_JOB = Rpc("get_job", JobQuery, JobStatus)
GET_FINISHED_JOB = Rpc("get_finished_job", JobQuery, FinishedJob)
NOTE_REPLAY_FILE = Rpc("note_replay_file", ReplayFile, Nothing)
KILL_JOB = Rpc("kill_job", JobQuery, JobStatus)


def work_folder(output: str, job_id: str) -> str:
    """The hidden sibling of `output` below which a job's attempts write."""
    return posixpath.join(parent(output), f".howdah-{job_id}")


def attempt_folder(output: str, job_id: str, attempt_id: str) -> str:
    return f"{work_folder(output, job_id)}/{attempt_id}"
