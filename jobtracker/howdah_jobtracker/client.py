"""The calling side of the JobTracker's API. Every call is safe to repeat."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

from howdah_common.http.access import Access
from howdah_common.http.rpc import Client, OnWait
from howdah_common.messages import Message, Nothing
from howdah_engine.protocol.messages import JobRequest, Kind
from howdah_engine.protocol.resuming import FinishedJob
from howdah_jobtracker import resources
from howdah_jobtracker.protocol import LogChunk
from howdah_jobtracker.resources import (
    API,
    MAX_PAGE_ITEMS,
    AttemptState,
    AttemptStatus,
    ClusterInfo,
    ItemT,
    JobConf,
    JobQuery,
    JobState,
    JobStatus,
    Page,
    Priority,
    PriorityChange,
    ReplayFile,
    TrackerStatus,
)

MAX_WAIT_S = 50.0  # Below the time after which a reply counts as lost.


class JobClient:
    """Threads may share a client. An unknown job or attempt raises `NotFound`."""

    def __init__(
        self, url: str, access: Access, patience_s: float = 0.0, on_wait: OnWait | None = None
    ) -> None:
        """A JobTracker that is down is tried for `patience_s`; `on_wait` hears of each try."""
        self._client = Client(url, access, "JobTracker", patience_s, on_wait)
        self.url = self._client.url

    def cluster(self) -> ClusterInfo:
        return self._client.call(resources.GET_CLUSTER, Nothing())

    def trackers(self) -> list[TrackerStatus]:
        return list(self._items(Page[TrackerStatus], "/trackers"))

    def dashboard_link(self) -> str:
        """A URL that signs one browser in. It holds a single-use ticket, and never the token."""
        return self._client.url + self._client.call(resources.MAKE_DASHBOARD_LINK, Nothing()).path

    def submit(self, request: JobRequest) -> JobStatus:
        return self._client.call(resources.SUBMIT_JOB, request)

    def jobs(self, *states: JobState) -> list[JobStatus]:
        """The jobs in any of `states`, or all, newest first."""
        return list(self._items(Page[JobStatus], "/jobs", state=[state.value for state in states]))

    def status(self, job_id: str, wait_s: float = 0.0) -> JobStatus:
        """Answers as soon as the job has ended, or else after `wait_s` (MAX_WAIT_S at most)."""
        query = JobQuery(job_id=job_id, hold_s=min(wait_s, MAX_WAIT_S))
        return self._client.call(resources.GET_JOB, query)

    def finished(self, job_id: str) -> FinishedJob:
        return self._client.call(resources.GET_FINISHED_JOB, JobQuery(job_id=job_id))

    def note_replay_file(self, job_id: str, path: str) -> None:
        self._client.call(resources.NOTE_REPLAY_FILE, ReplayFile(job_id=job_id, path=path))

    def conf(self, job_id: str) -> JobConf:
        return JobConf.unpack(self._get(f"{_job(job_id)}/conf"))

    def kill(self, job_id: str) -> JobStatus:
        """Waits a while for the job to end. One that is already publishing still succeeds."""
        return self._client.call(resources.KILL_JOB, JobQuery(job_id=job_id))

    def set_priority(self, job_id: str, priority: Priority) -> JobStatus:
        change = PriorityChange(priority=priority)
        return JobStatus.unpack(self._post(f"{_job(job_id)}/priority", change))

    def attempts(
        self, job_id: str, kind: Kind | None = None, state: AttemptState | None = None
    ) -> list[AttemptStatus]:
        """List a job's attempts, in the order in which they started."""
        path = f"{_job(job_id)}/attempts"
        return list(self._items(Page[AttemptStatus], path, kind=kind, state=state))

    def attempt(self, attempt_id: str) -> AttemptStatus:
        return AttemptStatus.unpack(self._get(_attempt(attempt_id)))

    def kill_attempt(self, attempt_id: str) -> AttemptStatus:
        """Stop a running attempt. Its task runs again, and has used up no attempt."""
        return AttemptStatus.unpack(self._post(f"{_attempt(attempt_id)}/kill"))

    def fail_attempt(self, attempt_id: str) -> AttemptStatus:
        """Stop a running attempt, and count that against its task."""
        return AttemptStatus.unpack(self._post(f"{_attempt(attempt_id)}/fail"))

    def log(self, attempt_id: str, offset: int = 0) -> LogChunk:
        """Up to a MiB from `offset`, which counts from the end if negative. Empty at the end."""
        return LogChunk.unpack(self._get(f"{_attempt(attempt_id)}/log", offset=offset))

    def close(self) -> None:
        self._client.close()

    def _get(self, path: str, **query: Any) -> bytes:
        params = {name: value for name, value in query.items() if value}
        return self._client.send("GET", f"{API}{path}?{urlencode(params, doseq=True)}")

    def _post(self, path: str, body: Message | None = None) -> bytes:
        return self._client.send("POST", API + path, body.pack() if body else b"")

    def _items(self, page_type: type[Page[ItemT]], path: str, **query: Any) -> Iterator[ItemT]:
        cursor = None
        while True:
            page = page_type.unpack(self._get(path, cursor=cursor, limit=MAX_PAGE_ITEMS, **query))
            yield from page.items
            if not (cursor := page.next):
                return


def _job(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='', errors='replace')}"


def _attempt(attempt_id: str) -> str:
    return f"/attempts/{quote(attempt_id, safe='', errors='replace')}"
