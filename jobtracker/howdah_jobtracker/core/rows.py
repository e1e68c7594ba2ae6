"""What must outlive the JobTracker: the rows that the core hands out, and recovers from."""

from dataclasses import dataclass, field
from typing import NamedTuple

from howdah_common.conf.properties import Conf
from howdah_common.messages import Message
from howdah_engine.protocol.messages import BatchLimit, JobRequest, Kind, Merge, Plan
from howdah_engine.protocol.resuming import FinishedJob, Kept, Reuse
from howdah_jobtracker.resources import (
    AttemptState,
    FailureReport,
    JobState,
    JobStatus,
    Locality,
    Priority,
    ReplacedPartition,
)

MAX_INTEGER = 2**63 - 1  # The largest that both SQLite and msgpack hold.


def storable(counters: dict[str, int]) -> dict[str, int]:
    return {name: max(-MAX_INTEGER, min(value, MAX_INTEGER)) for name, value in counters.items()}


class Verdict(Message):
    """How a job ends. Users see it once the job is cleaned up."""

    state: JobState
    error: str | None = None
    failure: FailureReport | None = None
    finished: FinishedJob | None = None
    reuse: Reuse | None = None
    kept: Kept | None = None
    replaced: list[ReplacedPartition] = []


class JobRecord(Message):
    id: str
    number: int
    request: JobRequest
    conf: Conf
    priority: Priority
    submitted_ms: int
    staged_version: str | None
    is_publishing: bool
    verdict: Verdict | None
    failed_fetches: int
    failed_commits: int = 0


class RetryState(Message):
    """What has gone wrong with one task so far, and so how its next attempt must run."""

    careful: bool = False
    failures: int = 0  # Those that use up an attempt, other than `suspects`.
    exceptions: list[str] = []
    suspects: list[int] = []
    skips: dict[str, str] = {}
    skipped_records: dict[str, str] = {}
    batch_limits: list[BatchLimit] = []
    batch_cuts: int = 0  # How many attempts have added to them.
    failed_on: list[str] = []  # Nodes, once for each failure there.
    node_faults: list[str] = []  # Nodes, once for each time that the node was at fault.
    losses: int = 0
    changed_outputs: int = 0
    is_stale: bool = False  # A map whose winner's output is gone, and is needed.
    rejection: str = ""  # Why a stale map's files must not be published, if they must not.
    merge: Merge | None = None  # Its columns differed from other tasks'.
    merges: int = 0
    left_out: str = ""  # Why the task was given up, if the job goes on without its work.
    overlap_bytes: int = 0


class TrackerRecord(Message):
    node: str
    incarnation: str
    retired: list[str]
    url: str
    rack: str
    python: str
    map_slots: int
    reduce_slots: int
    is_lost: bool
    gpus: int = 0


class JobRow(NamedTuple):
    record: JobRecord
    status: JobStatus
    needs_sweep: bool


class TaskRow(NamedTuple):
    job: int
    kind: Kind
    task: int
    setbacks: RetryState  # The field is named for its column.


class AttemptRow(NamedTuple):
    job: int
    serial: int  # Its place among the job's attempts, in the order in which they started.
    id: str
    kind: Kind
    task: int
    node: str
    incarnation: str
    slot: int
    state: AttemptState
    locality: Locality | None
    is_backup: bool
    careful: bool
    started_ms: int
    elapsed_ms: int
    split_bytes: int
    unsplittable: bool
    hot_key_records: int
    peak_memory_bytes: int
    progress: float
    texts: bytes  # Packed: its split's label, its phase and its status.
    outcome: bytes | None  # A packed `Outcome`, less its plan.


@dataclass
class Changes:
    """Rows to write in one transaction. Each replaces any with the same key."""

    jobs: list[JobRow] = field(default_factory=list)
    plans: dict[int, Plan] = field(default_factory=dict)
    tasks: list[TaskRow] = field(default_factory=list)
    attempts: list[AttemptRow] = field(default_factory=list)
    trackers: dict[str, TrackerRecord | None] = field(default_factory=dict)  # None: forget it.


class SavedJob(NamedTuple):
    record: JobRecord
    plan: Plan | None
    tasks: list[TaskRow]
    attempts: list[AttemptRow]


@dataclass
class Saved:
    """The trackers, and the jobs that had not ended, oldest first."""

    last_job_number: int = 0
    trackers: list[TrackerRecord] = field(default_factory=list)
    jobs: list[SavedJob] = field(default_factory=list)
