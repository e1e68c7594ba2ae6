"""A submitted job, as its client follows it."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO

from howdah.address import Address
from howdah.session.keeper import Keeper, Run
from howdah.session.replay_file import save_replay
from howdah.session.report import JobFailed
from howdah.session.result import Result
from howdah_common.errors import HowdahError, PathExists
from howdah_engine.protocol.messages import JobRequest
from howdah_engine.protocol.resuming import OUT_OF_DATE
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.resources import (
    KEEPING,
    AttemptStatus,
    JobState,
    JobStatus,
    ReplacedPartition,
)

logger = logging.getLogger("howdah")


class Watcher:
    """Is told how jobs go. This base class logs only warnings, and what a job waits for."""

    poll_s = 5.0  # How often progress is asked for. A job's end is heard at once.

    def __init__(self) -> None:
        self._waiting_for: dict[str, str | None] = {}

    def started(self, status: JobStatus, address: Address) -> None:
        pass

    def moved(self, status: JobStatus) -> None:
        pass

    def ended(self, status: JobStatus, typed_output: str) -> None:
        if status.state == JobState.SUCCEEDED:
            for warning in status.warnings:
                self.warn(warning)

    def close(self) -> None:
        pass

    def warn(self, text: str) -> None:
        logger.warning("%s", text)

    def waiting(self, reason: str | None, job_id: str = "") -> None:
        """With no `job_id`, it is the JobTracker that is waited for."""
        if reason and reason != self._waiting_for.get(job_id):
            self.warn(reason if reason.startswith("Waiting") else f"Waiting: {reason}")
        self._waiting_for |= {"": None, job_id: reason}


@dataclass(frozen=True)
class Submitted:
    """What a handle needs to know of its job's submission."""

    request: JobRequest
    package: IO[bytes]  # It is kept until the job ends, for a replay file.
    typed_output: str
    result_of: Callable[[Counter[str]], Result]  # It takes the job's counters.
    # What remains to do once the job has succeeded. It tells which partitions it has replaced.
    finish: Callable[[], list[ReplacedPartition]] | None
    run_inline: Callable[[str], None] | None  # With `--local`, it runs the job's tasks.
    kill_inline: Callable[[str], JobStatus] | None
    keeper: Keeper
    run: Run
    advice: str
    saves_replay: bool


class JobHandle:
    """A job that `cluster.submit` has started. Threads may share a handle."""

    def __init__(
        self,
        status: JobStatus,
        submitted: Submitted,
        jobs: JobClient,
        address: Address,
        watcher: Watcher,
    ) -> None:
        self.id = status.id
        self._status = status
        self._submitted = submitted
        self._jobs = jobs
        self._address = address
        self._watcher = watcher
        self._settling = threading.Lock()
        self._outcome: Result | HowdahError | None = None
        watcher.started(status, address)

    def __repr__(self) -> str:
        return f"<JobHandle {self.id} {self._status.state}>"

    @property
    def is_settled(self) -> bool:
        return self._outcome is not None

    def status(self) -> JobStatus:
        """Return the job's `state`, `map_progress`, `reduce_progress`, `counters` and more."""
        return self._poll(0.0)

    def attempts(self) -> list[AttemptStatus]:
        """List the attempts, each with its `node`, `state`, `counters` and `peak_memory_bytes`."""
        return self._jobs.attempts(self.id)

    def wait(self) -> Result:
        """Block until the job ends. Raises `JobFailed` if it fails or is killed."""
        while not self._poll(self._watcher.poll_s).state.has_ended:
            self._watcher.waiting(self._status.waiting_for, self.id)
            self._watcher.moved(self._status)
        outcome = self._settle()
        if isinstance(outcome, HowdahError):
            self._submitted.keeper.is_reported |= isinstance(outcome, JobFailed)
            raise outcome
        return outcome

    def kill(self) -> None:
        """Stop the job, unless it has ended. It then leaves no output."""
        if not self._status.state.has_ended:
            with self._impatient() as impatient:
                self._status = (self._submitted.kill_inline or impatient.kill)(self.id)
                while self._status.waiting_for == KEEPING:
                    self._watcher.waiting(KEEPING, self.id)
                    self._status = impatient.status(self.id, self._watcher.poll_s)
        if self._status.state == JobState.KILLED:
            self._settle()

    def _impatient(self) -> closing[JobClient]:
        return closing(JobClient(self._address.url, self._address.access))

    def _poll(self, wait_s: float) -> JobStatus:
        if not self._status.state.has_ended:
            if self._submitted.run_inline:
                self._submitted.run_inline(self.id)
            status = self._jobs.status(self.id, wait_s)
            if not self._status.state.has_ended:  # Another thread may have heard first.
                self._status = status
        return self._status

    def _settle(self) -> Result | HowdahError:
        with self._settling:
            if self._outcome is None:
                with self._submitted.package:
                    try:
                        self._outcome = self._result()
                    except HowdahError as error:
                        self._outcome = error
            return self._outcome

    def _result(self) -> Result:
        status, submitted = self._status, self._submitted
        is_up_to_date = status.reuse and status.reuse.is_up_to_date
        if status.state == JobState.SUCCEEDED and submitted.finish and not is_up_to_date:
            status = status.model_copy(update={"replaced": submitted.finish()})
        ask = partial(self._jobs.finished, self.id)
        self._status = status = submitted.keeper.ended(submitted.run, status, ask)
        self._watcher.ended(status, submitted.typed_output)
        if status.state != JobState.SUCCEEDED:
            refusal = status.failure.failure.message if status.failure and not status.maps else ""
            if refusal.startswith(OUT_OF_DATE):
                raise PathExists(refusal.replace("The output", submitted.typed_output, 1))
            replay_file = None
            if submitted.saves_replay:
                replay_file = save_replay(status, submitted.request, submitted.package)
            if replay_file:
                with self._impatient() as jobs, suppress(HowdahError):  # The report matters more.
                    jobs.note_replay_file(self.id, str(replay_file))
            raise JobFailed.of(status, replay_file, submitted.keeper.report(), submitted.advice)
        return submitted.result_of(Counter(status.counters))
