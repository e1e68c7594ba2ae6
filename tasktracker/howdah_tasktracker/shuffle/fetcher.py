"""A reducer's side of the shuffle: learns of finished maps, and gathers its part of each once.

On a cluster it never gives up on a map. It complains to the JobTracker, which runs the map again
or moves the reducer. Calls run in threads; all state belongs to the thread that called `fetch`.
"""

import contextlib
import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from howdah_common.errors import StorageError, Unavailable
from howdah_common.http.connections import Connections
from howdah_common.http.rpc import Client
from howdah_common.threads import in_thread
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.map_output import Segment
from howdah_engine.protocol.resuming import digest
from howdah_jobtracker.protocol import (
    FETCH_FAILED,
    FINISHED_MAPS,
    MAX_HOLD_S,
    FetchFailure,
    FetchProblem,
    FinishedMaps,
    FinishedMapsQuery,
)
from howdah_tasktracker.protocol import MAX_MAPS_PER_REQUEST, Orders, ShuffleBusy, ShuffleRequest
from howdah_tasktracker.settings import AttemptSettings
from howdah_tasktracker.shuffle.copier import Copied, copy, gather_own

PROGRESS_INTERVAL_S = 0.2
FIRST_PAUSE_S = 0.1
MAX_PAUSE_S = 2.0
FAILURES_BEFORE_COMPLAINT = 3  # One broken connection is no reason to run maps again.


@dataclass
class _Source:
    """A tracker that has maps' output."""

    url: str
    file: Path
    turn: str  # Each reducer has its own order of sources, so that they do not all crowd one.
    wanted: dict[int, str] = field(default_factory=dict)  # Attempts, by their map's index.
    is_copying: bool = False
    failures: int = 0
    pause_s: float = 0.0
    resume_at: float = 0.0


class Fetcher:
    def __init__(self, orders: Orders, settings: AttemptSettings) -> None:
        self._orders = orders
        self._assignment = orders.assignment
        self._settings = settings
        self._folder = orders.folder.fetched
        self._jobtracker = Client(orders.jobtracker, orders.access, "JobTracker", 0, self._on_wait)
        self._trackers = Connections(orders.access)
        self._is_over = False
        self._cursor = ""
        self._is_polling = False
        self._sources: dict[str, _Source] = {}
        self._source_of: dict[int, _Source] = {}
        self._segments: dict[int, Segment] = {}
        self._calls: dict[Future[Any], Callable[[Any], None]] = {}

    def fetch(self, on_progress: Callable[[int], None]) -> list[Segment]:
        with on_local_disk(self._folder):
            self._folder.mkdir(exist_ok=True)
        with contextlib.closing(self._jobtracker), contextlib.closing(self._trackers):
            try:
                self._gather(on_progress)
            finally:
                self._is_over = True
        return [segment for _, segment in sorted(self._segments.items()) if segment.size_bytes]

    def _gather(self, on_progress: Callable[[int], None]) -> None:
        is_lagging = False
        while len(self._segments) < self._assignment.maps:
            self._start_copies()
            # Once every map is known, only a copy that fails or lags can need further news.
            if is_lagging or len(self._source_of) < self._assignment.maps:
                self._poll()
            done, _ = wait(self._calls, self._idle_s(), FIRST_COMPLETED)
            for call in done:
                self._calls.pop(call)(call.result())
            is_lagging = not done or any(source.pause_s for source in self._sources.values())
            on_progress(len(self._segments))

    def _on_wait(self, error: Unavailable) -> None:
        if self._is_over:  # Under `--local`, a last poll would go on for the client's whole life.
            raise error

    def _idle_s(self) -> float:
        now = time.monotonic()
        pauses = [source.resume_at - now for source in self._sources.values()]
        return min([PROGRESS_INTERVAL_S, *(pause for pause in pauses if pause > 0)])

    def _poll(self) -> None:
        if not self._is_polling:
            self._is_polling = True
            query = FinishedMapsQuery(
                attempt_id=self._assignment.attempt_id, cursor=self._cursor, hold_s=MAX_HOLD_S
            )
            poll = partial(self._jobtracker.call, FINISHED_MAPS, query, patience_s=math.inf)
            self._calls[in_thread(poll)] = self._on_news

    def _on_news(self, news: FinishedMaps) -> None:
        self._is_polling, self._cursor = False, news.cursor
        for index, attempt_id, url in news.maps:
            if index in self._segments:
                continue
            if earlier := self._source_of.get(index):
                del earlier.wanted[index]
            if url not in self._sources:
                file = self._folder / str(len(self._sources))
                turn = digest(self._assignment.index, url)
                self._sources[url] = _Source(url, file, turn)
            source = self._source_of[index] = self._sources[url]
            source.wanted[index] = attempt_id
            source.resume_at = 0.0  # A tracker that has just finished a map is worth a try now.

    def _start_copies(self) -> None:
        now = time.monotonic()
        # A copy whose maps have all been named elsewhere may stall, and holds no place.
        active = [source for source in self._sources.values() if source.wanted]
        free = self._settings.parallel_copies - sum(source.is_copying for source in active)
        ready = [source for source in active if not source.is_copying and source.resume_at <= now]
        for source in sorted(ready, key=lambda each: (each.failures, each.turn))[: max(0, free)]:
            source.is_copying = True
            asked = dict(islice(source.wanted.items(), MAX_MAPS_PER_REQUEST))
            call = in_thread(partial(self._copy, source, list(asked.values())))
            self._calls[call] = partial(self._on_copied, source, asked)

    def _copy(self, source: _Source, attempt_ids: list[str]) -> Copied:
        partition = self._assignment.index
        if source.url == self._orders.tracker:
            return gather_own(self._orders.job, attempt_ids, partition, source.file)
        request = ShuffleRequest(
            job_id=self._assignment.job_id, partition=partition, map_attempt_ids=attempt_ids
        )
        timeout_s = self._settings.fetch_timeout_ms / 1000
        return copy(self._trackers, source.url, request, source.file, timeout_s)

    def _on_copied(self, source: _Source, asked: dict[int, str], copied: Copied) -> None:
        source.is_copying = False
        missed = []
        for index, attempt_id in asked.items():
            if source.wanted.get(index) != attempt_id:
                continue  # A newer attempt of this map has been named meanwhile.
            del source.wanted[index]
            if segment := copied.segments.get(attempt_id):
                self._segments[index] = segment
            else:
                source.wanted[index] = attempt_id  # Behind the others, so that it blocks none.
                missed.append(attempt_id)
        if not missed:
            source.failures, source.pause_s = 0, 0.0
            return
        source.pause_s = min(2 * source.pause_s or FIRST_PAUSE_S, MAX_PAUSE_S)
        source.resume_at = time.monotonic() + source.pause_s
        if isinstance(copied.error, ShuffleBusy):
            return
        source.failures += 1
        if damaged := sorted(set(missed) & set(copied.damaged)):
            message = f"The map's output at {source.url} is missing, or fails its checksum."
            self._complain(damaged, FetchProblem.DAMAGED, message)
        elif source.failures >= FAILURES_BEFORE_COMPLAINT:
            self._complain(missed, FetchProblem.UNREACHABLE, str(copied.error))

    def _complain(self, attempt_ids: list[str], problem: FetchProblem, message: str) -> None:
        if not self._orders.tracker:  # Under `--local`, no map can run while this reduce waits.
            raise StorageError("A map's output is missing or damaged. Run the job again.")
        complaint = FetchFailure(
            attempt_id=self._assignment.attempt_id,
            map_attempt_ids=attempt_ids,
            problem=problem,
            message=message,
        )

        def send() -> None:
            with contextlib.suppress(Unavailable):  # The next failed copy complains again.
                self._jobtracker.call(FETCH_FAILED, complaint)

        self._calls[in_thread(send)] = lambda _: None
