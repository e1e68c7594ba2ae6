"""Plain data about finished work: what names it, what was reused, and what is kept."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from howdah_common.fs.filesystem import FileStatus
from howdah_common.messages import Message, pack

# With "keep-finished", work that finished under earlier code is reused too.
Resume = bool | Literal["keep-finished"]
MAX_SENTENCES = 5
OUT_OF_DATE = "The output already exists, and is out of date"


def digest(*parts: object) -> str:
    return hashlib.sha256(pack(parts)).hexdigest()[:32]


def output_version(output: str, files: Iterable[FileStatus]) -> str:
    """It changes whenever a file of the output is added, changed or removed."""
    return digest(sorted((f.path.removeprefix(output), f.size_bytes, f.version) for f in files))


def first_few(sentences: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, sentences)))[:MAX_SENTENCES]


class Origin(Message):
    """Stands for a scratch file's path and version, which are new in each run."""

    version: str  # It holds only for this version of the scratch file.
    name: str
    identity: str


class Keys(Message):
    """The part of each key that a whole job shares. With no key, nothing is kept or reused.

    In each list the first key is for the present code, and the others are for earlier code.
    """

    map: list[str] = []
    reduce: list[str] = []
    job: list[str] = []
    by_position: bool = False  # A map's result depends on its number too.


class FinishedJob(Message):
    """What shows a later run that a job's output is up to date."""

    key: str = ""  # With none, no later run can tell.
    reads: dict[str, str] = {}
    is_tainted: bool = False  # It derives from work of earlier code.
    maps: int = 0
    reduces: int = 0
    counters: dict[str, int] = {}
    warnings: list[str] = []
    identities: dict[str, str] = {}  # Of a temporary output's files, by their paths within it.
    output_version: str = ""
    slot_ms: int = 0
    keep_after_ms: int | None = None  # None: it is not to be kept.


class Resuming(Message):
    """What one attempt is to do about finished work."""

    resume: Resume  # If set, it keeps its work at once. Otherwise it only holds it, for a failure.
    may_reuse: bool
    may_keep: bool
    due_ms: int  # After this much more slot time, the job's work is worth keeping.
    name: str
    lineage: str
    keys: Keys = Keys()
    # Only the plan gets these.
    origins: dict[str, Origin] = {}
    earlier: FinishedJob | None = None


class Kept(Message):
    """Finished work that a later run can reuse."""

    tasks: int = 0
    size_bytes: int = 0
    places: list[str] = []  # The first few of the caches that hold it.
    days: float = 0.0
    problems: list[str] = []  # Why some could not be kept.

    def __add__(self, other: "Kept") -> "Kept":
        return Kept(
            tasks=self.tasks + other.tasks,
            size_bytes=self.size_bytes + other.size_bytes,
            places=first_few(self.places + other.places),
            days=min(filter(None, (self.days, other.days)), default=0.0),
            problems=first_few(self.problems + other.problems),
        )


class Memo(Message):
    """The part of an attempt's outcome that is about finished work."""

    work: str = ""  # The same for this task in each run of the job.
    identity: str = ""  # New each time that the task really runs.
    reads: dict[str, str] | None = None  # None: they are unknown.
    is_reused: bool = False
    is_of_earlier_code: bool = False
    is_tainted: bool = False
    reasons: list[str] = []  # Why kept work was not reused.
    is_held: bool = False  # Its tracker can still keep it.
    kept: Kept = Kept()


class Reuse(Message):
    """What a resumed job reused, beside its counters REUSED_MAPS and REUSED_REDUCES."""

    is_up_to_date: bool = False  # No task ran, and the output was left as it was.
    earlier_code: int = 0  # How many of the reused tasks had finished under earlier code.
    reasons: list[str] = []  # Why the other tasks ran.
    problems: list[str] = []  # Why this run's work could not be kept.


def work_name(lineage: str, kind: str, index: int, split_identity: str = "") -> str:
    return split_identity or digest(lineage, kind, index)
