"""A job's templates on one node: processes that have loaded the job, and fork its attempts.

One is started once an attempt here has found the job slow to load. No attempt waits for it, and it
is tried only once. So if it fails, hangs or dies, attempts just load the job for themselves.
"""

import contextlib
import socket
from collections.abc import Callable
from functools import partial

from howdah_engine.protocol.messages import Kind
from howdah_tasktracker.process.processes import AttemptProcess, Processes
from howdah_tasktracker.protocol import Orders, Report

MIN_TASKS_LEFT = 6  # A template is one more load, and the attempts that start meanwhile gain none.


class TemplateRoom:
    """A template holds as much memory as an attempt, so a node has at most one for each slot."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._living: list[AttemptProcess] = []

    def admit(self, fork: Callable[[], AttemptProcess]) -> AttemptProcess | None:
        self._living = [process for process in self._living if not process.ended.is_set()]
        if len(self._living) >= self._slots:
            return None
        self._living.append(process := fork())
        return process


class Templates:
    def __init__(self, room: TemplateRoom) -> None:
        self.is_worthwhile = False
        self._room = room
        # The keys are sides. One template serves both, unless they may have different variables.
        self._started: dict[str, AttemptProcess] = {}
        self._ready: dict[str, Processes] = {}
        self._is_closed = False

    def take(self, orders: Orders, fork: Callable[[], AttemptProcess]) -> AttemptProcess | None:
        """A process that has the job loaded, if there is one. `fork` gives a plain process."""
        assignment = orders.assignment
        if assignment.kind is Kind.PLAN or self._is_closed:
            return None
        side = assignment.kind if any(".env" in name for name in orders.conf) else "both"
        if side in self._ready:
            with contextlib.suppress(OSError):  # It has died.
                return self._ready[side].take()
        tasks = assignment.maps if assignment.kind is Kind.MAP else assignment.reducers
        is_due = self.is_worthwhile and tasks - assignment.index > MIN_TASKS_LEFT
        if is_due and side not in self._started and (process := self._room.admit(fork)):
            self._started[side] = process
            process.on_report = partial(self._on_report, side)
            own = assignment.model_copy(update={"attempt_id": f"template-{side}"})
            changes = {"assignment": own, "is_for_template": True, "token": None, "cache": None}
            process.give(orders.model_copy(update=changes))
        return None

    def close(self) -> None:
        self._is_closed = True
        for side, process in self._started.items():
            if side in self._ready:
                self._ready[side].close()
            else:
                process.kill()

    def _on_report(self, side: str, report: Report) -> None:
        process = self._started[side]
        if report.outcome and process.pid and not self._is_closed:
            with contextlib.suppress(OSError):  # The node is short of descriptors.
                self._ready[side] = Processes(_TemplateLink(process.hand_over()))


class _TemplateLink:
    """The template ends, with all its forks, when the socket closes."""

    def __init__(self, channel: socket.socket) -> None:
        self.socket = channel

    def start(self) -> None:
        raise ProcessLookupError("The template has ended.")

    def load(self, parts: set[bytes]) -> bool:
        return False  # It has whatever its job needs.

    def last_words(self) -> str:
        return ""

    def stop(self) -> int:
        self.socket.close()
        return 0
