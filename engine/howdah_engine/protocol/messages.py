"""Plain data that passes between a job's client, the daemons and the engine.

The `bytes` fields are the engine's own, and no daemon opens them.
"""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from howdah_common.conf.properties import Conf
from howdah_common.fs.filesystem import is_within
from howdah_common.libraries.pins import Pins
from howdah_common.messages import Message
from howdah_engine.protocol.resuming import FinishedJob, Keys, Memo, Origin, Resume, Resuming

# A user's counter has its own name, a Streaming one "GROUP,NAME", a standard one Hadoop's.
Counters = dict[str, int]
# The phase of an attempt that waits for its job's libraries. Its status then says so in words.
LIBRARIES_PHASE = "libraries"
# What a job may replace of an earlier job's output: nothing, all, or the partitions that it writes.
Overwrite = bool | Literal["partitions"]
# Each column's type, by the output's name and the column's. A nested field counts as a column.
TableTypes = dict[str, dict[str, str]]
# It stands for the kinds of a join's keys, where they are too many to list.
ANY_KIND = "any"


class Kind(StrEnum):
    PLAN = "plan"
    MAP = "map"
    REDUCE = "reduce"


class Submitter(Message):
    """What only a job's client knows. It is shown to people, and decides nothing."""

    pipeline: str = ""  # The same for all jobs of one driver or connection.
    host: str = ""
    folder: str = ""  # The current one.
    resume_words: list[str] = []  # What follows `howdah` to resume the job, with secrets hidden.
    scratch_folder: str = ""
    copies: dict[str, str] = {}  # The user's own path for each scratch folder that holds a copy.

    def own_path(self, path: str) -> str:
        for copy, own in self.copies.items():
            if is_within(path, copy):
                return own + path.removeprefix(copy)
        return path


class JobRequest(Message):
    """A job as submitted. Paths are absolute, on the cluster's file system."""

    request_id: str  # Two requests with one id make one job.
    package: str  # Becomes the job's own, and is deleted when the job ends.
    inputs: list[str]  # Paths or globs. An input that is no file, such as `Sql`, is "".
    output: str
    overwrite: Overwrite = False
    name: str = ""  # Shown until the plan gives the job's own.
    user: str
    python: str | None = None  # The minor version that pickled the job, such as "3.11".
    conf: Conf = {}  # Overrides the job's own.
    params: dict[str, str] = {}  # Overrides the job's own.
    upload_digest: str = ""  # A hash of what REST was sent, by which it knows a true retry.
    resume: Resume = False
    lineage: str = ""  # The same in each run of one job, also after its code has changed.
    is_temporary: bool = False  # The output is a `cluster.temp()`.
    origins: dict[str, Origin] = {}  # Of the inputs that are scratch files, by path.
    earlier: FinishedJob | None = None  # The job that wrote what now lies at `output`.
    earlier_slot_ms: int = 0  # The slot time of the jobs that its driver has finished.
    submitter: Submitter = Field(default_factory=Submitter)


class Split(Message):
    label: str  # For people: "/books/a.txt:0+8388608", "/logs/a and 40 more files".
    size_bytes: int
    nodes: list[str] = []  # Nodes that hold most of it.
    unsplittable: bool = False  # Larger than the split size, since its file cannot be cut.
    is_guessed: bool = False  # It may start within a record of the split before it.
    data: bytes
    identity: str = ""  # Equal for splits that hold the same records.


# A fold, and the path within a tuple to the field that it takes. An empty path is the whole value.
FieldFold = tuple[Literal["count", "sum", "min", "max"], list[int]]


class Combining(Message):
    """How maps combine for a Python function that is provably a fold.

    The plan settles it, since tasks that disagreed would misread each other's values.
    """

    is_combiner: bool = False  # If so, the builtin `sum` stands for the job's combiner.
    folds: list[FieldFold] = []  # Otherwise these are the aggregates of its reducer.
    are_ones: bool = False  # Whether every value is 1.


class Plan(Message):
    name: str
    conf: Conf  # The job's settings, with every override applied.
    splits: list[Split]
    reducers: int  # 0: the maps write the output.
    skip_bad_records: int = 0
    shared: bytes = b""  # What every task needs, such as the bounds of range partitions.
    combining: Combining | None = None
    input_types: bytes = b""  # The input's column types, for reducers that write Parquet.
    libraries: Pins | None = None  # Those of an uploaded job, whose package has no pins.
    # Where the job replaces partitions of a Parquet table: that table's types, and its schema.
    table_types: TableTypes = {}
    table_schema: bytes = b""
    warnings: list[str] = []
    keys: Keys = Keys()
    up_to_date: FinishedJob | None = None  # If it is set, the job has no tasks.


class Cause(StrEnum):
    EXCEPTION = "exception"  # The user's code raised, or a record cannot be parsed.
    JOB = "job"  # The job itself is wrong, or its input changed: another try cannot help.
    CRASH = "crash"  # The process exited, or died of a signal.
    MEMORY = "memory"
    TIMEOUT = "timeout"
    NODE = "node"  # The node's fault, such as a full disk. Uses up no attempt.
    KILLED = "killed"  # On the JobTracker's order.


class BatchLimit(Message):
    """The most rows that a `@batch` mapper gets at a time, from one position up to another."""

    start: int
    end: int | None = None  # With no end, the limit holds for the rest of the task.
    rows: int
    cause: Cause = Cause.EXCEPTION


class Assignment(Message):
    """Everything that one attempt needs to know."""

    job_id: str
    attempt_id: str
    kind: Kind
    index: int  # The task's number among those of its kind. A reduce's is its partition.
    package: str
    user: str
    inputs: list[str]  # Maps and reduces get at most the first hundred, for display.
    output: str
    overwrite: Overwrite = False
    conf: Conf  # The cluster's defaults and the request's for the plan; afterwards the plan's.
    overrides: Conf = {}  # The plan gets the part of `conf` that wins over the job's own.
    shared_folders: list[str] = []  # The cluster's. No link may lead out of them.
    params: dict[str, str] = {}
    maps: int = 0
    reducers: int = 0
    shared: bytes = b""
    combining: Combining | None = None
    input_types: bytes = b""  # Only a reduce gets these.
    libraries: Pins | None = None  # The plan's.
    table_schema: bytes = b""
    merge: "Merge | None" = None
    split: Split | None = None
    overlap_bytes: int = 0  # So many at the split's start belong to an earlier map's last record.
    resuming: Resuming | None = None
    # Where this attempt alone writes its share of the output. The attempt makes the folder.
    attempt_output: str
    left_out: str = ""  # The task was given up, so the attempt only gives this warning.
    careful: bool = False  # Note each record's position, so that a crash can be pinned on one.
    suspects: list[int] = []  # Positions at which an earlier attempt of this task died once.
    skips: dict[str, str] = {}  # By position, in decimal: how the record killed two attempts.
    skipped_records: dict[str, str] = {}  # By the same positions: the records, as they are shown.
    batch_limits: list[BatchLimit] = []


class Progress(Message):
    fraction: float = 0.0
    phase: str = ""  # "map", "shuffle", "sort" or "reduce".
    # Grows whenever the task moves: a record is taken, or it counts, or sets its status.
    ticks: int = 0
    status: str = ""
    counters: Counters = {}


class Culprit(Message):
    """The record, or a reducer's key, that an attempt failed on."""

    position: int  # Its number within the task: the same in every attempt.
    place: str = ""  # "/books/a.txt, line 7", or "the key 'cat'". Empty if not yet looked up.
    record: str = ""  # Its repr, cut to a few kB.
    replay: bytes = b""  # What `replay` needs, beside the package, to run just this record.
    rows: int = 1  # If over 1, the record is only the first of a `@batch` mapper's batch.


MISCUT = "Its split started within a record, so the map ran again from that record's end."


class Failure(Message):
    cause: Cause
    message: str  # The cause and the next step, with no traceback.
    traceback: str = ""  # The user's frames only.
    culprit: Culprit | None = None
    skippable: bool = False  # `skip_bad_records` covers this failure.
    transient: bool = False  # It may pass by itself, as a network's error does.
    blameless: bool = False  # Any node would have met it, as when the block store is full.
    log_tail: str = ""
    batch_limits: list[BatchLimit] = []  # With these, another attempt would get past it.
    overlap_bytes: int | None = None  # The map's true one, if it was given another.


class StrayBytes(Message):
    """Input bytes that are not valid in the input's encoding."""

    count: int
    first_path: str
    first_offset: int


class HotKey(Message):
    key: str  # Its repr, cut short.
    records: int


class Upload(Message):
    """A multipart upload that is still open, and its parts."""

    id: str
    etags: list[str]


class Manifest(Message):
    """The files that an attempt wrote. The commit publishes these and no others."""

    files: dict[str, int] = {}  # Each one's size in bytes, by its path within the output.
    uploads: dict[str, Upload] = {}  # On S3 the files are these, by the same paths.
    types: TableTypes = {}  # Given where the job adds to a table that has types.


class Columns(Message):
    """The columns that an attempt has found for one table, where its format states none."""

    written: bytes  # The columns in its part files. All of a job's winners must agree on these.
    needed: bytes  # What its rows need, which is what can be merged with other tasks'.
    is_merged: bool = False  # They include what the job's other tasks need.


class Outcome(Message):
    """How an attempt ended. It succeeded unless `failure` is set."""

    failure: Failure | None = None
    counters: Counters = {}
    plan: Plan | None = None
    requirements: list[str] = []  # The attempt asks its tracker to run it again with these.
    manifest: Manifest | None = None  # A map or a reduce that succeeded has one.
    checksum: int | None = None  # It covers a map's output for the reducers.
    overrun_bytes: int = 0  # How far a map's last record ran beyond its split.
    skipped: int = 0
    last_skipped: Failure | None = None
    columns: dict[str, Columns] = {}  # By the output's name, which is "" for the main one.
    stray_bytes: StrayBytes | None = None
    hot_key: HotKey | None = None  # A reduce's largest group.
    key_kinds: dict[str, list[str]] = {}  # Each map of a join gives these, by its input's name.
    memo: Memo | None = None
    warnings: list[str] = []


class Merge(Message):
    """Asks for a task's part files again, with the columns that other tasks found as well."""

    columns: dict[str, list[Columns]]  # By output. The task's own come after these.
    folder: str  # Where the task's last winner wrote.
    outcome: Outcome | None  # It is set if that winner's files can be rewritten, with no rerun.
