"""All that the core knows: jobs, their tasks and attempts, and trackers.

A job is planned, runs, publishes, and gets a verdict; a failure or a kill brings the verdict
forward. It is then cleaned up, and only then shows as ended and leaves memory.

A task is pending, running or done, and which follows from its attempts. An attempt that is stopped
ends at once. Its process is then `Dying`, and holds its slot until the tracker says it is gone.

Fields whose names end in `_at` or `_until` are monotonic seconds.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from howdah_common.conf.properties import Conf
from howdah_common.fs.urls import is_url
from howdah_engine.protocol.messages import JobRequest, Kind, Plan, Progress, Split
from howdah_jobtracker import ids
from howdah_jobtracker.core.events import Instruction, Log
from howdah_jobtracker.core.pending import Pending
from howdah_jobtracker.core.rows import RetryState, TrackerRecord, Verdict
from howdah_jobtracker.core.totals import JobTotals
from howdah_jobtracker.protocol import MAX_HOLD_S, Heartbeat, NodeLoad
from howdah_jobtracker.resources import AttemptState, Locality, Priority
from howdah_jobtracker.schedulers import Scheduler
from howdah_jobtracker.settings import JobSettings, JobTrackerSettings

STORY_LINES = 10_000
PEERS_KEPT = 100
MAX_DOUBLINGS = 6
NEVER = float("-inf")
NO_PROGRESS = Progress()
NO_RETRIES = RetryState()

SLOT_KINDS = Kind.MAP, Kind.REDUCE
SLOT_FOR = {Kind.PLAN: Kind.MAP, Kind.MAP: Kind.MAP, Kind.REDUCE: Kind.REDUCE}

ATTEMPT_TRANSITIONS: dict[AttemptState, set[AttemptState]] = {
    AttemptState.RUNNING: {AttemptState.SUCCEEDED, AttemptState.FAILED, AttemptState.KILLED},
    AttemptState.SUCCEEDED: {AttemptState.KILLED},  # Its work has to be done again.
    AttemptState.FAILED: set(),
    AttemptState.KILLED: set(),
}


@dataclass(slots=True, eq=False)
class Task:
    job: Job = field(repr=False)
    kind: Kind
    index: int
    split: Split | None = None
    nodes: tuple[str, ...] = ()
    launches: int = 0
    has_kept_work: bool = False  # `nodes` has the one that kept it.
    running: tuple[Attempt, ...] = ()
    # A stale map keeps its winner until the next, since the job may end without needing one.
    winner: Attempt | None = None
    retry_state: RetryState = NO_RETRIES

    @property
    def id(self) -> str:
        return ids.task_id(self.job.id, self.kind, self.index)

    @property
    def stage(self) -> Stage:
        return self.job.stages[self.kind]

    @property
    def is_done(self) -> bool:
        return self.winner is not None and not self.retry_state.is_stale

    @property
    def label(self) -> str:
        """A map's input, by the path that its user knows."""
        return self.job.request.submitter.own_path(self.split.label) if self.split else ""

    @property
    def name(self) -> str:
        """The task's name in messages to users."""
        if self.kind is Kind.PLAN:
            return "the job's plan"
        return f"{self.kind} {self.index}" + (f" ({self.label})" if self.split else "")


@dataclass(slots=True, eq=False)
class Attempt:
    id: str
    task: Task = field(repr=False)
    serial: int
    node: str
    incarnation: str
    slot: int
    locality: Locality | None
    is_backup: bool  # It is speculative. The name is stored, and the REST API shows it.
    careful: bool
    started_at: float
    timed_from: float  # Later than its start, if the JobTracker has been away since.
    moved_at: float  # When its fraction last changed.
    state: AttemptState = AttemptState.RUNNING
    elapsed_ms: int = 0  # Once it has ended.
    progress: Progress = NO_PROGRESS
    peak_memory_bytes: int = 0
    outcome: bytes | None = None  # Packed, which takes a third of the memory.
    hot_key_records: int = 0
    seen_in: int | None = None  # The last heartbeat that listed it.
    is_speculated: bool = False  # A speculative attempt has been started to race it.


@dataclass(slots=True)
class Dying:
    """A process that may still run, though its attempt has ended or is unknown."""

    slot_kind: Kind
    slot: int | None
    known_in: int  # A heartbeat later than this one that lacks it proves it gone.
    is_told: bool = False


class Held(NamedTuple):
    """A heartbeat that has had no reply yet."""

    ticket: Any
    acknowledged: list[str]
    until: float


@dataclass(slots=True)
class Strikes:
    """Counts a tracker's failures, and says when it is to be avoided."""

    in_a_row: int = 0
    times_out: int = 0
    out_until: float = NEVER

    def is_out(self, now: float) -> bool:
        return now < self.out_until

    def add(self, now: float, limit: int, duration_s: float) -> bool:
        """Count a failure. Return whether it puts the tracker out."""
        self.in_a_row += 1
        if self.in_a_row < limit or self.is_out(now):
            return False
        self.put_out(now, duration_s)
        return True

    def put_out(self, now: float, duration_s: float) -> None:
        self.out_until = now + duration_s * 2 ** min(self.times_out, MAX_DOUBLINGS)
        self.times_out += 1


@dataclass(slots=True, eq=False)
class Tracker:
    node: str
    incarnation: str
    retired: list[str]
    url: str
    rack: str
    python: str
    slots: dict[Kind, int]
    heard_at: float
    gpus: int = 0
    sequence: int = -1
    load: NodeLoad = field(default_factory=NodeLoad)
    jobs: list[str] = field(default_factory=list)
    attempts: dict[str, Attempt] = field(default_factory=dict)
    dying: dict[str, Dying] = field(default_factory=dict)
    busy: Counter[Kind] = field(default_factory=Counter)  # Slots of `attempts` and `dying`.
    held: Held | None = None
    local_launch_at: float = NEVER
    failures: int = 0
    strikes: Strikes = field(default_factory=Strikes)
    keeping: set[str] = field(default_factory=set)  # Failed jobs whose work it has yet to keep.

    @classmethod
    def of(cls, told: Heartbeat | TrackerRecord, retired: list[str], now: float) -> Tracker:
        slots = {Kind.MAP: told.map_slots, Kind.REDUCE: told.reduce_slots}
        return cls(
            told.node,
            told.incarnation,
            retired,
            told.url,
            told.rack,
            told.python,
            slots,
            now,
            told.gpus,
        )

    def free(self, slot_kind: Kind) -> int:
        return self.slots[slot_kind] - self.busy[slot_kind]

    def has_free_gpus(self, job: Job) -> bool:
        """A dying process's count as free: the tracker itself waits for them."""
        held = (attempt.task.job.settings.gpus for attempt in self.attempts.values())
        return not job.settings.gpus or job.settings.gpus <= self.gpus - sum(held)


class Peer(NamedTuple):
    """How long a finished task took, for judging those that still run."""

    duration_s: float
    size_bytes: int


@dataclass(slots=True, eq=False)
class Stage:
    """A job's tasks of one kind."""

    tasks: list[Task] = field(default_factory=list)
    pending: Pending[Task] = field(default_factory=Pending)
    running: dict[str, Attempt] = field(default_factory=dict)
    done: int = 0
    last_turn: int = 0
    peers: deque[Peer] = field(default_factory=lambda: deque(maxlen=PEERS_KEPT))
    stragglers: list[Attempt] = field(default_factory=list)  # The furthest behind is first.

    @property
    def is_done(self) -> bool:
        return self.done == len(self.tasks)


class Complaint(NamedTuple):
    """When a reducer first could not reach a map's output."""

    at: float
    source_sequence: int


@dataclass(slots=True, eq=False)
class Job:
    id: str
    number: int
    request: JobRequest = field(repr=False)
    conf: Conf
    settings: JobSettings
    priority: Priority
    submitted_ms: int
    submitted_at: float
    busy_at: float  # When it last had an attempt running, or began a file step.
    stages: dict[Kind, Stage] = field(default_factory=lambda: {kind: Stage() for kind in Kind})
    plan: Plan | None = field(default=None, repr=False)
    launches: int = 0
    totals: JobTotals = field(default_factory=JobTotals)
    counters: Counter[str] = field(default_factory=Counter)  # The JobTracker's own.

    # Placement.
    kept_on: dict[str, str] = field(default_factory=dict, repr=False)  # Nodes, by `Memo.work`.
    reduces_may_start: bool = False
    maps_done_at: float | None = None
    passed_over_at: float | None = None
    refused_at: dict[str, float] = field(default_factory=dict)  # By node.
    strikes: dict[str, Strikes] = field(default_factory=dict)  # By node.
    slow_nodes: set[str] = field(default_factory=set)
    outrun: list[Attempt] = field(default_factory=list, repr=False)  # Maps that lost their race.

    # Each task's first attempt that failed, was killed, or lost its output.
    wasted: dict[Task, Attempt] = field(default_factory=dict, repr=False)

    # The shuffle.
    finished_maps: list[Attempt] = field(default_factory=list, repr=False)
    outputs: dict[str, dict[Task, None]] = field(default_factory=dict, repr=False)  # By node.
    gone: dict[Task, None] = field(default_factory=dict)  # Maps whose output nobody needs so far.
    stale_maps: int = 0
    rejected_maps: int = 0  # Stale maps that the job cannot end without.
    complaints: dict[str, dict[str, Complaint]] = field(default_factory=dict)  # By reduce, by map.
    accused: dict[str, str] = field(default_factory=dict)  # The node that each could not reach.

    # The end.
    staged_version: str | None = None
    is_publishing: bool = False
    failed_commits: int = 0  # Those that found files lost.
    is_kill_due: bool = False  # A kill came while it was publishing.
    verdict: Verdict | None = None
    verdict_at: float = NEVER
    step: type | None = None  # The class of the `FileStep` that is under way.
    step_delay: str | None = None
    dying: set[str] = field(default_factory=set)
    needs_sweep: bool = False  # An attempt may write after the clean-up.
    ended_at: float | None = None
    findings: list[str] = field(default_factory=list)

    @property
    def must_prepare_first(self) -> bool:
        """A store may deny the job its output. That is tried while it is planned, before a map."""
        return is_url(self.request.output)

    @property
    def is_active(self) -> bool:
        """Whether its tasks still run."""
        return not (self.is_publishing or self.verdict)

    @property
    def pool(self) -> str:
        return self.settings.pool or self.request.user

    @property
    def maps(self) -> Stage:
        return self.stages[Kind.MAP]

    @property
    def reduces(self) -> Stage:
        return self.stages[Kind.REDUCE]

    def stage_for(self, slot_kind: Kind) -> Stage:
        return self.stages[slot_kind if self.plan or slot_kind is Kind.REDUCE else Kind.PLAN]

    def wants(self, slot_kind: Kind) -> int:
        """How many tasks could start now."""
        if not self.is_active or (slot_kind is Kind.REDUCE and not self.reduces_may_start):
            return 0
        if self.plan and self.staged_version is None and self.must_prepare_first:
            return 0
        pending = self.stage_for(slot_kind).pending
        return self.within_limit(slot_kind, len(pending) - len(pending.paused))

    def within_limit(self, slot_kind: Kind, attempts: int) -> int:
        """How many of so many further `attempts` the job's limit allows."""
        settings = self.settings
        limit = settings.running_maps if slot_kind is Kind.MAP else settings.running_reduces
        if limit <= 0:
            return attempts
        dying = sum(SLOT_FOR[ids.kind_of(attempt_id)] is slot_kind for attempt_id in self.dying)
        return max(0, min(attempts, limit - len(self.stage_for(slot_kind).running) - dying))

    def running(self) -> Iterator[Attempt]:
        for stage in self.stages.values():
            yield from stage.running.values()


@dataclass(slots=True)
class Unsaved:
    """What has changed since rows were last taken."""

    jobs: dict[Job, None] = field(default_factory=dict)
    plans: dict[int, Plan] = field(default_factory=dict)
    tasks: dict[Task, None] = field(default_factory=dict)
    attempts: dict[Attempt, None] = field(default_factory=dict)
    trackers: dict[str, None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.jobs or self.plans or self.tasks or self.attempts or self.trackers)


@dataclass(slots=True, eq=False)
class ClusterState:
    """The root of the core's state. Its functions all take it, as `cluster`."""

    conf: Conf
    settings: JobTrackerSettings
    scheduler: Scheduler
    stamp: str
    is_embedded: bool
    now: float
    last_job_number: int = 0
    jobs: dict[str, Job] = field(default_factory=dict)  # Oldest first.
    trackers: dict[str, Tracker] = field(default_factory=dict)
    lost: dict[str, Tracker] = field(default_factory=dict)
    racks: dict[str, str] = field(default_factory=dict)  # By node.
    held: dict[str, Tracker] = field(default_factory=dict)
    without_trackers: str = "No TaskTracker is alive. The job goes on when one joins."
    turns: int = 0
    speculated_at: float = NEVER
    metrics: Counter[str] = field(default_factory=Counter)  # Counted since this start.
    story: deque[tuple[float, str, str]] = field(default_factory=lambda: deque(maxlen=STORY_LINES))
    unsaved: Unsaved = field(default_factory=Unsaved)

    # What the present step has yet to follow up.
    touched: dict[Job, None] = field(default_factory=dict)
    has_new_work: bool = False
    to_answer: dict[Tracker, None] = field(default_factory=dict)
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def expiry_s(self) -> float:
        return self.settings.tracker_expiry_ms / 1000

    @property
    def max_hold_s(self) -> float:
        return min(MAX_HOLD_S, self.expiry_s / 3)

    @property
    def set_aside_s(self) -> float:
        return self.settings.set_aside_ms / 1000

    def running_attempt(self, attempt_id: str) -> Attempt | None:
        job = self.jobs.get(ids.job_of(attempt_id))
        return job.stages[ids.kind_of(attempt_id)].running.get(attempt_id) if job else None

    def note(self, subject: str, text: str) -> None:
        self.story.append((self.now, subject, text))

    def log(self, subject: str, text: str) -> None:
        self.note(subject, text)
        self.instructions.append(Log(f"{subject}: {text}"))
