"""Attempts' processes, as the tracker's event loop sees them.

One spare process is always forked ahead, so that no attempt waits for a fork. A fork server that
dies takes its processes along, and the next attempt starts a new one.
"""

import asyncio
import contextlib
import logging
import os
import signal
import socket
from collections import deque
from collections.abc import Callable, Iterable
from typing import Protocol

from howdah_common.errors import UsageError
from howdah_engine.protocol.messages import Kind
from howdah_tasktracker.process.fork_link import EVENT, blocking_pair
from howdah_tasktracker.process.process_tree import kill_group
from howdah_tasktracker.protocol import FRAME_HEADER, Orders, Report, framed

log = logging.getLogger(__name__)

_READ_BYTES = 64 << 10  # What a pipe holds, so that one read empties it.


class Link(Protocol):
    """See `ForkLink`."""

    socket: socket.socket

    def start(self) -> None: ...
    def load(self, parts: set[bytes]) -> bool: ...
    def stop(self) -> int: ...
    def last_words(self) -> str: ...


class AttemptProcess:
    def __init__(self) -> None:
        self.pid: int | None = None  # It is set while the process lives.
        self.exit_code: int | None = None  # It stays None if its fork server died first.
        self.peak_memory_bytes = 0
        self.fork_error = ""  # Why it was never forked.
        self.gpus: list[str] = []
        self.resident_for: Kind | None = None  # With `reuse`, it serves only tasks of this kind.
        self.is_idle = False  # It waits for its job's next attempt.
        self.is_leaving = False  # It is about to end.
        self.ended = asyncio.Event()
        self.on_report: Callable[[Report], None] = lambda _: None
        self.on_output: Callable[[bytes], None] = lambda _: None
        self._loop = asyncio.get_running_loop()
        self._is_doomed = False
        self._unsent = memoryview(b"")
        self._received = bytearray()
        self._channel, far_channel = blocking_pair()
        self._output, far_output = os.pipe()
        self.far_ends = [far_channel.detach(), far_output]
        self._channel.setblocking(False)
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._channel.fileno(), self._read_reports)

    def give(self, orders: Orders) -> None:
        if self.gpus:
            orders = orders.model_copy(update={"gpus": self.gpus})
        self._loop.add_reader(self._output, self._read_output)
        self._unsent = memoryview(framed(orders))
        self._send()

    def dismiss(self) -> None:
        """End one that waits for orders. After a kill, its server would search for orphans."""
        self.is_idle, self.is_leaving = False, True
        with contextlib.suppress(OSError):  # It has ended.
            self._channel.shutdown(socket.SHUT_WR)

    def hand_over(self) -> socket.socket:
        """Give up the channel, on which the process is to serve as a fork server."""
        self._loop.remove_reader(self._channel.fileno())
        taken, (self._channel, far_end) = self._channel, blocking_pair()
        far_end.close()
        taken.setblocking(True)
        return taken

    def abort(self) -> None:
        """Have it dump its stack and die. Only `kill` is sure to work."""
        if self.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGABRT)

    def kill(self) -> None:
        self.is_idle, self.is_leaving, self._is_doomed = False, True, True
        if self.pid:
            kill_group(self.pid)

    def on_start(self, pid: int) -> None:
        self.pid = pid
        self._close_far_ends()
        if self._is_doomed:
            self.kill()

    def on_end(self, exit_code: int | None, peak_memory_bytes: int) -> None:
        self.pid, self.exit_code, self.peak_memory_bytes = None, exit_code, peak_memory_bytes
        self._close_far_ends()
        while self._read_reports():
            pass
        self._read_output()
        self._loop.remove_writer(self._channel.fileno())
        for descriptor in (self._channel.detach(), self._output):
            self._loop.remove_reader(descriptor)
            os.close(descriptor)
        self.ended.set()

    def _close_far_ends(self) -> None:
        while self.far_ends:
            os.close(self.far_ends.pop())

    def _send(self) -> None:
        try:
            self._unsent = self._unsent[self._channel.send(self._unsent) :]
        except BlockingIOError:
            pass
        except ConnectionError:  # It has died, and the fork server will say how.
            self._unsent = memoryview(b"")
        if self._unsent:
            self._loop.add_writer(self._channel.fileno(), self._send)
        else:
            self._loop.remove_writer(self._channel.fileno())

    def _read(self, descriptor: int) -> bytes:
        with contextlib.suppress(BlockingIOError):
            with contextlib.suppress(ConnectionError):
                if data := os.read(descriptor, _READ_BYTES):
                    return data
            self._loop.remove_reader(descriptor)
        return b""

    def _read_output(self) -> None:
        if data := self._read(self._output):
            self.on_output(data)

    def _read_reports(self) -> bool:
        data = self._read(self._channel.fileno())
        self._received += data
        while len(self._received) >= FRAME_HEADER.size:
            end = FRAME_HEADER.size + FRAME_HEADER.unpack_from(self._received)[0]
            if len(self._received) < end:
                break
            body = bytes(self._received[FRAME_HEADER.size : end])
            del self._received[:end]
            try:
                report = Report.unpack(body)
            except UsageError as error:
                self.on_output(f"The task wrote to its tracker's channel: {error}\n".encode())
                self.kill()
                continue
            if report.outcome:
                self._read_output()  # What it printed came first, and belongs with the outcome.
                self.is_leaving |= not report.stays
            self.on_report(report)
        return bool(data)


class Processes:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._loop = asyncio.get_running_loop()
        self._events = b""
        self._starting: deque[AttemptProcess] = deque()
        self._living: dict[int, AttemptProcess] = {}
        self._is_linked = False
        self._attach()
        self._spare = self._fork()

    def take(self, parts: Iterable[bytes] = ()) -> AttemptProcess:
        """Return a process that waits for orders. Raises `OSError` if resources have run out."""
        if self._is_linked:
            self._read_events()
        if self._is_linked and self._link.load(set(parts)):
            self._spare.kill()
            self._spare = self._fork()
        if self._spare.ended.is_set():
            self._spare = self._fork()
        process, self._spare = self._spare, self._fork()
        return process

    def close(self) -> None:
        if self._is_linked:
            self._detach()

    def _attach(self) -> None:
        self._is_linked = True
        self._loop.add_reader(self._link.socket.fileno(), self._read_events)

    def _detach(self) -> int:
        self._is_linked = False
        self._loop.remove_reader(self._link.socket.fileno())
        for process in self._living.values():
            if process is not self._spare:  # A spare has no children, and ends with its channel.
                process.kill()
        spare_pid = self._spare.pid
        if spare_pid:
            self._living.pop(spare_pid).on_end(None, 0)
        exit_code = self._link.stop()
        for process in self._starting:
            if exit_code > 0:
                process.fork_error = self._link.last_words() or f"status {exit_code}"
        for process in [*self._starting, *self._living.values()]:
            process.on_end(None, 0)
        self._events = b""
        self._starting.clear()
        self._living.clear()
        return exit_code

    def _fork(self) -> AttemptProcess:
        if not self._is_linked:
            self._link.start()
            self._attach()
        process = AttemptProcess()
        self._starting.append(process)
        with contextlib.suppress(ConnectionError):  # `_read_events` finds the server dead.
            socket.send_fds(self._link.socket, [b"f"], process.far_ends)
        return process

    def _read_events(self) -> None:
        try:
            data = self._link.socket.recv(_READ_BYTES, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        if not data:
            log.warning("The fork server ended with code %s.", self._detach())
            return
        self._events += data
        while len(self._events) >= EVENT.size:
            has_ended, pid, exit_code, peak_memory_bytes = EVENT.unpack_from(self._events)
            self._events = self._events[EVENT.size :]
            if has_ended:
                self._living.pop(pid).on_end(exit_code, peak_memory_bytes)
            elif not pid:
                self._starting[0].fork_error = os.strerror(exit_code)
                self._starting.popleft().on_end(None, 0)
            else:
                self._living[pid] = self._starting.popleft()
                self._living[pid].on_start(pid)
