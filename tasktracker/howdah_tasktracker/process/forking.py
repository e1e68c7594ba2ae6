"""Forks attempts' processes on request, in a fork server or a job's template.

Each attempt leads a process group, which is killed when its leader ends. When the tracker goes,
however it goes, so do they all.
"""

import contextlib
import ctypes
import os
import select
import signal
import socket
import traceback
from collections.abc import Callable
from typing import NoReturn

from howdah_common.startup import loading
from howdah_tasktracker.process.fork_link import EVENT, LOAD_COMPILER, LOAD_S3
from howdah_tasktracker.process.process_tree import (
    EXIT_CHILDLESS,
    adopt_orphans,
    descendants,
    has_children,
    kill_group,
    peak_bytes,
)


class ForkServer:
    def __init__(self, control: socket.socket, child_main: Callable[[socket.socket], None]) -> None:
        self._control = control
        self._child_main = child_main
        self._attempts: set[int] = set()
        self._signals, self._signal_writer = os.pipe()
        os.set_blocking(self._signal_writer, False)
        signal.set_wakeup_fd(self._signal_writer)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        adopt_orphans()

    def serve(self) -> bool:
        """Serve until told to stop. Return whether it is the tracker's death that ended this."""
        poll = select.poll()
        for descriptor in (self._signals, self._control.fileno()):
            poll.register(descriptor, select.POLLIN)
        with contextlib.suppress(ConnectionError):
            while True:
                if self._signals in dict(poll.poll()):
                    if signal.SIGTERM in os.read(self._signals, 4096):
                        return False
                    self._reap(os.WNOHANG)
                    continue
                request, descriptors, _, _ = socket.recv_fds(self._control, 1, 2)
                if not request:
                    break
                if request == LOAD_S3:
                    _load_s3()
                elif request == LOAD_COMPILER:
                    _load_compiler()
                else:
                    self._fork(*descriptors)
        return True

    def kill_all(self) -> None:
        for pid in self._attempts:
            kill_group(pid)
        while self._attempts:
            self._reap(0)

    def _fork(self, channel: int, log: int) -> None:
        try:
            pid = os.fork()
            if pid == 0:
                self._become_attempt(channel, log)
        except OSError as error:
            self._tell(EVENT.pack(False, 0, error.errno, 0))
            return
        finally:
            os.close(channel)
            os.close(log)
        # Both sides do this, so that the group exists before either goes on.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.setpgid(pid, pid)
        self._attempts.add(pid)
        self._tell(EVENT.pack(False, pid, 0, 0))

    def _become_attempt(self, channel: int, log: int) -> NoReturn:
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            os.dup2(log, 1)
            os.dup2(log, 2)
            for descriptor in (log, self._signals, self._signal_writer, self._control.detach()):
                os.close(descriptor)
            os.set_inheritable(channel, False)
            connection = socket.socket(fileno=channel)
            connection.setblocking(True)  # A template's job may have set a default timeout.
            self._child_main(connection)
        except BaseException:  # noqa: BLE001 - The attempt's log shows it.
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self, options: int) -> None:
        """Collect ended children: all that there are, or with no options, the next one."""
        with contextlib.suppress(ChildProcessError):
            while (ended := os.wait4(-1, options))[0]:
                pid, status, usage = ended
                if pid in self._attempts:
                    self._attempts.remove(pid)
                    code = os.waitstatus_to_exitcode(status)
                    if code != EXIT_CHILDLESS:
                        kill_group(pid)
                        self._kill_orphans()
                    self._tell(EVENT.pack(True, pid, code, peak_bytes(usage)))
                if not options:
                    break

    def _kill_orphans(self) -> None:
        """Kill what an ended attempt started outside its group."""
        if not has_children():
            return
        for pid in descendants([os.getpid()], but=self._attempts)[os.getpid()]:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)

    def _tell(self, event: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # `serve` learns that the tracker is gone.
            self._control.sendall(event)


def _load_compiler() -> None:
    with loading():
        from howdah_engine.attempt.preloading import preload_compiler

        preload_compiler()


def _load_s3() -> None:
    # glibc would give each thread that fetches a range new, small pages: 40% of a map's faults.
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        max_arenas = -8
        set_option(max_arenas, 1)
    with loading(), contextlib.suppress(ImportError):  # An attempt says what to install.
        from howdah_common.stores import s3, s3_requests  # noqa: F401

        s3_requests.preload()
