"""What one incarnation of a TaskTracker holds, and what it makes of the JobTracker's replies.

It does no I/O. Its rules: an attempt starts at most once; an outcome is repeated until it is
acknowledged; only the reply to the latest heartbeat counts; and a job's files go only when none
of its attempts runs.
"""

from dataclasses import dataclass

from howdah_engine.protocol.messages import Assignment, Outcome, Progress
from howdah_engine.protocol.resuming import Kept
from howdah_jobtracker.protocol import MAX_HOLD_S, AttemptReport, Heartbeat, HeartbeatReply

BUSY_HOLD_S = 0.5


@dataclass(frozen=True)
class Launch:
    assignment: Assignment


@dataclass(frozen=True)
class Kill:
    attempt_id: str


@dataclass(frozen=True)
class Keep:
    job_id: str


@dataclass(frozen=True)
class Purge:
    job_id: str


@dataclass(frozen=True)
class Rejoin:
    """Drop every attempt and file, and go on with a new core."""


Instruction = Launch | Kill | Keep | Purge | Rejoin


@dataclass
class _Attempt:
    job_id: str
    progress: Progress
    outcome: Outcome | None = None
    peak_memory_bytes: int = 0
    is_dying: bool = False


class TaskTrackerCore:
    def __init__(self, identity: Heartbeat) -> None:
        """`identity` has the fields that all heartbeats of this incarnation share."""
        self._identity = identity
        self._sequence = 0
        self._attempts: dict[str, _Attempt] = {}
        self._started: dict[str, set[str]] = {}  # By job, until it is purged.
        self._purging: set[str] = set()
        self._kept: dict[str, Kept | None] = {}

    def heartbeat(self) -> Heartbeat:
        reports = [
            AttemptReport(
                attempt_id=attempt_id,
                progress=attempt.progress,
                outcome=attempt.outcome,
                peak_memory_bytes=attempt.peak_memory_bytes,
            )
            for attempt_id, attempt in self._attempts.items()
        ]
        self._sequence += 1
        state = {
            "sequence": self._sequence,
            "attempts": reports,
            "jobs": list(self._started),
            "kept": dict(self._kept),
            # A job's end releases no heartbeat, and its files should not stay long after it.
            "hold_s": BUSY_HOLD_S if reports or self._started else MAX_HOLD_S,
        }
        return self._identity.model_copy(update=state)

    def on_reply(self, sequence: int, reply: HeartbeatReply) -> list[Instruction]:
        if sequence != self._sequence:
            return []
        if reply.rejoin:
            return [Rejoin()]
        for attempt_id in reply.acknowledged:
            if (attempt := self._attempts.get(attempt_id)) and attempt.outcome:
                del self._attempts[attempt_id]
        instructions: list[Instruction] = []
        for attempt_id in reply.kill:
            instructions += self._kill(attempt_id)
        for assignment in reply.launch:
            instructions += self._launch(assignment)
        instructions += [Keep(job_id) for job_id in reply.keep if job_id not in self._kept]
        self._kept = {job_id: self._kept.get(job_id) for job_id in reply.keep}
        for job_id in reply.purge:
            instructions += self._purge(job_id)
        return instructions

    def on_progress(self, attempt_id: str, progress: Progress, peak_memory_bytes: int) -> None:
        attempt = self._attempts[attempt_id]
        attempt.progress, attempt.peak_memory_bytes = progress, peak_memory_bytes

    def on_end(self, attempt_id: str, outcome: Outcome) -> list[Instruction]:
        attempt = self._attempts[attempt_id]
        attempt.outcome = outcome
        return self._purge(attempt.job_id) if attempt.job_id in self._purging else []

    def on_kept(self, job_id: str, kept: Kept) -> None:
        self._kept[job_id] = kept

    def _launch(self, assignment: Assignment) -> list[Instruction]:
        started = self._started.setdefault(assignment.job_id, set())
        if assignment.attempt_id in started or assignment.attempt_id in self._attempts:
            return []
        started.add(assignment.attempt_id)
        self._attempts[assignment.attempt_id] = _Attempt(assignment.job_id, Progress())
        return [Launch(assignment)]

    def _kill(self, attempt_id: str) -> list[Instruction]:
        attempt = self._attempts.get(attempt_id)
        if attempt is None or attempt.outcome or attempt.is_dying:
            return []
        attempt.is_dying = True
        return [Kill(attempt_id)]

    def _purge(self, job_id: str) -> list[Instruction]:
        if job_id not in self._started:
            return []
        running = [
            attempt_id
            for attempt_id, attempt in self._attempts.items()
            if attempt.job_id == job_id and not attempt.outcome
        ]
        if running:
            self._purging.add(job_id)
            return [kill for attempt_id in running for kill in self._kill(attempt_id)]
        self._purging.discard(job_id)
        del self._started[job_id]
        return [Purge(job_id)]
