"""What goes into the core, and the instructions that come out.

Whoever runs the core stores a step's changes before carrying out its instructions.
"""

from dataclasses import dataclass, field
from typing import Any

from howdah_common.conf.properties import Conf
from howdah_engine.protocol.messages import JobRequest, TableTypes
from howdah_jobtracker.protocol import FetchFailure, Heartbeat, HeartbeatReply
from howdah_jobtracker.resources import JobStatus, Priority, ReplacedPartition
from howdah_jobtracker.settings import JobSettings


@dataclass(frozen=True, slots=True)
class Tick:
    """Time has passed. Expiry, speculation and the end of every wait follow from these."""


@dataclass(frozen=True, slots=True)
class Beat:
    heartbeat: Heartbeat
    ticket: Any = None  # Comes back on the one `Reply` that answers it, now or later.


@dataclass(frozen=True, slots=True)
class Submit:
    request: JobRequest
    wall_ms: int
    kept_on: dict[str, str] = field(default_factory=dict)  # Nodes with its earlier runs' work.


@dataclass(frozen=True, slots=True)
class KillJob:
    job_id: str


@dataclass(frozen=True, slots=True)
class SetPriority:
    job_id: str
    priority: Priority


@dataclass(frozen=True, slots=True)
class StopAttempt:
    attempt_id: str
    as_failed: bool


@dataclass(frozen=True, slots=True)
class StepDone:
    """The end of a `FileStep`."""

    job_id: str
    error: str | None = None
    staged_version: str | None = None  # From `Prepare`.
    # From a `Publish` that found files lost: it may work once these winners' tasks have run again.
    reruns: list[str] | None = None
    replaced: list[ReplacedPartition] = field(default_factory=list)  # From a `Publish` that worked.
    output_version: str = ""  # From the same, if the job resumes.


@dataclass(frozen=True, slots=True)
class StepDelayed:
    job_id: str
    reason: str


@dataclass(frozen=True, slots=True)
class TrackerEnded:
    """Whoever started a tracker has seen it end, so its silence need not be waited out."""

    node: str


@dataclass(frozen=True, slots=True)
class TrackersAwaited:
    """Whoever starts the trackers says what it waits for, or why none will ever come."""

    reason: str
    is_hopeless: bool = False


@dataclass(frozen=True, slots=True)
class AddDefaults:
    """Settings that depend on the trackers. They give way to all that are set already."""

    conf: Conf


Event = (
    Tick
    | Beat
    | Submit
    | KillJob
    | SetPriority
    | StopAttempt
    | FetchFailure
    | StepDone
    | StepDelayed
    | TrackerEnded
    | TrackersAwaited
    | AddDefaults
)


@dataclass(frozen=True, slots=True)
class Reply:
    ticket: Any
    reply: HeartbeatReply


@dataclass(frozen=True, slots=True)
class FileStep:
    """Work on the file system. A job has one at a time, and each is safe to repeat."""

    job_id: str
    request: JobRequest
    settings: JobSettings = field(default_factory=JobSettings, kw_only=True)


@dataclass(frozen=True, slots=True)
class Prepare(FileStep):
    """Make the folder that will become the output afresh, and tell its version."""

    is_first: bool = False  # No commit has been tried, so no earlier folder needs deleting.


@dataclass(frozen=True, slots=True)
class Publish(FileStep):
    staged_version: str
    winners: dict[str, bytes]  # By attempt: its packed outcome, which holds its manifest.
    table_types: TableTypes = field(default_factory=dict)  # Its files must agree with these.


@dataclass(frozen=True, slots=True)
class CleanUp(FileStep):
    """Delete the work folder and the package."""


@dataclass(frozen=True, slots=True)
class Sweep:
    """An attempt that outlived its job has gone, so what it wrote can be deleted for good."""


@dataclass(frozen=True, slots=True)
class MapFinished:
    job_id: str


@dataclass(frozen=True, slots=True)
class JobEnded:
    status: JobStatus


@dataclass(frozen=True, slots=True)
class Log:
    text: str


Instruction = Reply | FileStep | Sweep | MapFinished | JobEnded | Log
