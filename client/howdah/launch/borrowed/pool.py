"""Keeps the number of workers that was asked for.

Each seat has a thread, which asks for a worker, waits for its end, and asks for the next. A seat
whose workers keep ending early is given up. When all are, so are the jobs.
"""

import itertools
import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from howdah.launch.borrowed.protocol import HOLD_S, SILENCE_S, Ticket
from howdah.launch.launchers.base import Launcher, Lease
from howdah_common.errors import HowdahError, Unauthorized
from howdah_common.http.guard import is_token
from howdah_common.threads import in_thread
from howdah_jobtracker.core import events

# A worker that lasts this long shows that its seat is sound.
SOUND_AFTER_S = 60.0
# Tries in a row for one seat. Once any worker has come, a failure is likelier to pass.
FIRST_TRIES, LATER_TRIES = 3, 8
MAX_PAUSE_S = 60.0
LOOK_S = 0.5
PARTING_S = 10.0

log = logging.getLogger("howdah")


@dataclass(eq=False)
class Worker:
    password: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)
    node: str = ""  # It is named when it joins.
    joined_at: float = 0.0
    heard_at: float = 0.0
    dismissed: Future[None] = field(default_factory=Future)
    left: Future[str] = field(default_factory=Future)  # It gives the worker's own last words.


class Pool:
    def __init__(self, launcher: Launcher, ticket: Ticket) -> None:
        self.verdict: str | None = None  # Why no worker will ever come.
        self._launcher = launcher
        self._ticket = ticket
        self._workers: dict[int, Worker] = {}  # By seat.
        self._numbers = itertools.count(1)
        self._has_had_a_worker = False
        self._open_seats = launcher.workers
        self._lock = threading.Lock()
        self._stopping: Future[None] = Future()
        self._seats: list[Future[None]] = []

    def start(self, tell: Callable[[events.Event], None]) -> None:
        """Raise if the system refuses the first request. `tell` passes news to the JobTracker."""
        self._tell = tell
        first = self._ask(0)
        for seat in range(self._launcher.workers):
            self._seats.append(in_thread(partial(self._keep, seat, None if seat else first)))
        in_thread(self._report_waits)

    def stop(self) -> None:
        """Send the workers away, and withdraw what has not been granted."""
        self._stopping.set_result(None)
        wait(self._seats, 2 * PARTING_S)

    def holder_of(self, password: str) -> Worker:
        for worker in list(self._workers.values()):
            if is_token(password, worker.password) and not (worker.node or worker.dismissed.done()):
                return worker
        raise Unauthorized("This worker's ticket has been used or withdrawn.")

    def admit(self, worker: Worker, machine: str) -> None:
        worker.joined_at = worker.heard_at = time.monotonic()
        worker.node = f"{machine}-{next(self._numbers)}"
        self._has_had_a_worker = True

    def find(self, node: str) -> Worker | None:
        return next((w for w in list(self._workers.values()) if w.node == node), None)

    def _ask(self, seat: int) -> Lease:
        worker = self._workers[seat] = Worker()
        ticket = self._ticket.model_copy(update={"password": worker.password})
        return self._launcher.start(seat, ticket.model_dump_json())

    def _keep(self, seat: int, lease: Lease | None) -> None:
        tries = 0
        while lease or not self._stopping.done():
            try:
                cause = self._see_out(lease or self._ask(seat), self._workers[seat])
            except Exception as error:  # noqa: BLE001 - Each system has errors of its own.
                cause = str(error) if isinstance(error, HowdahError) else repr(error)
            if self._stopping.done():
                return
            worker, lease, cause = self._workers[seat], None, _one_line(cause)
            if worker.node:
                self._tell(events.TrackerEnded(worker.node))
            was_sound = worker.node and time.monotonic() - worker.joined_at > SOUND_AFTER_S
            tries = 1 if was_sound else tries + 1
            if tries >= (LATER_TRIES if self._has_had_a_worker else FIRST_TRIES):
                self._give_up(cause, tries)
                return
            if worker.node:
                log.warning("The worker %s is lost, and is being replaced. %s", worker.node, cause)
            wait([self._stopping], min(2 ** (tries - 1) - 1, MAX_PAUSE_S) / 2)

    def _see_out(self, lease: Lease, worker: Worker) -> str:
        """Wait until the worker has gone, one way or another, and return why."""
        endings: list[Future[Any]] = [lease.ended, worker.left]
        try:
            while not wait([*endings, self._stopping], HOLD_S, FIRST_COMPLETED).done:
                if worker.node and time.monotonic() - worker.heard_at > SILENCE_S:
                    return f"It was silent for {SILENCE_S:g} s."
        finally:
            worker.dismissed.set_result(None)
            if self._stopping.done() and worker.node:
                wait(endings, PARTING_S, FIRST_COMPLETED)
            if not any(ending.done() for ending in endings):
                lease.cancel()
        return "" if self._stopping.done() else (endings[worker.left.done()]).result()

    def _give_up(self, cause: str, tries: int) -> None:
        with self._lock:
            self._open_seats -= 1
            system = self._launcher.system
            if not self._open_seats:
                self.verdict = f"No worker could run on {system}, in {tries} tries. {cause}"
            elif self._has_had_a_worker:
                log.warning("Going on with a worker fewer, after %d tries. %s", tries, cause)

    def _report_waits(self) -> None:
        while not (self.verdict or wait([self._stopping], LOOK_S).done):
            workers = list(self._workers.values())
            if not any(worker.node and not worker.dismissed.done() for worker in workers):
                with suppress(Exception):  # A system that is failing tells its leases too.
                    self._tell(events.TrackersAwaited(self._launcher.waiting_for()))


def _one_line(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))
