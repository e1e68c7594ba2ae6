"""The life of an attempt's process: it takes its orders, runs the engine and reports.

If the attempt has left no trace, or succeeded in a job with `reuse`, the process *stays*, and takes
the job's next attempt.
A process may instead become a job's *template*: it loads the job, and forks attempts that need not.
"""

import contextlib
import faulthandler
import importlib
import os
import resource
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn, TextIO

from howdah_blockstore.mount import mount
from howdah_common.conf.settings import Settings
from howdah_common.errors import HowdahError, UsageError
from howdah_common.fs.filesystem import FileSystem
from howdah_common.fs.local import LocalFileSystem
from howdah_common.fs.os_errors import translating
from howdah_common.libraries.environment import Environment
from howdah_common.messages import Message
from howdah_common.startup import freeze_heap
from howdah_common.stores.shared_folders import refuse_escape
from howdah_engine.attempt import preloading
from howdah_engine.attempt.run import run_attempt
from howdah_engine.attempt.template import Resident, Template
from howdah_engine.attempt.traces import Traces
from howdah_engine.protocol.messages import Assignment, Outcome
from howdah_engine.runtime.host import Host
from howdah_tasktracker.process.failures import setup_failure
from howdah_tasktracker.process.forking import ForkServer
from howdah_tasktracker.process.host import prepare_host
from howdah_tasktracker.process.process_tree import (
    EXIT_CHILDLESS,
    adopt_orphans,
    has_children,
    kill_group,
    peak_bytes,
)
from howdah_tasktracker.protocol import FRAME_HEADER, Orders, Report, framed

# A process stays only within these. The threads are howdah's own, on their way out.
MAX_GROWTH_BYTES = 64 << 20
MAX_OPEN_FILES = 32
MAX_THREADS = 32
SLOW_LOAD_S = 0.03


def preload(has_store: bool) -> None:
    """Do once, in the fork server, what every attempt would otherwise do."""
    preloading.preload()
    if has_store:
        importlib.import_module("howdah_blockstore.filesystem")
    importlib.import_module("encodings.idna")
    importlib.import_module("httpcore")  # httpx loads it at the first call.
    models = [*Message.__subclasses__(), *Settings.__subclasses__()]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()


class _Channel:
    def __init__(self, connection: socket.socket, streams: Sequence[TextIO]) -> None:
        self.connection, self.streams = connection, streams
        self._lock = threading.Lock()
        self._pid = os.getpid()

    def read_orders(self) -> Orders | None:
        with self.connection.makefile("rb") as stream:
            header = stream.read(FRAME_HEADER.size)
            return Orders.unpack(stream.read(*FRAME_HEADER.unpack(header))) if header else None

    def end_attempt(self, report: Report) -> None:
        for stream in self.streams:
            with contextlib.suppress(OSError, ValueError):  # The job's code may have closed it.
                stream.flush()
        self.send(report)

    def send(self, report: Report) -> None:
        if os.getpid() != self._pid:  # The job's code has forked, and this is its copy.
            return
        frame = framed(report.model_copy(update={"peak_memory_bytes": _peak_bytes()}))
        try:
            with self._lock:
                self.connection.sendall(frame)
        except ConnectionError:  # The tracker is gone, and its fork server may be too.
            kill_group(self._pid)


def main(connection: socket.socket) -> NoReturn:
    # This part runs ahead of time, while the process waits as the tracker's spare.
    adopt_orphans()
    if numpy_random := sys.modules.get("numpy.random"):  # Python reseeds `random` by itself.
        numpy_random.seed()
    streams = _open_log(1), _open_log(2)
    sys.stdout, sys.stderr = streams
    sys.breakpointhook = _refuse_breakpoint
    channel = _Channel(connection, streams)

    orders = channel.read_orders()
    if orders and orders.environment:
        Environment(Path(orders.environment)).enter()
    if orders and orders.is_for_template:
        _be_template(orders, channel)
    traces, most_bytes, is_warm = Traces(), _peak_bytes() + MAX_GROWTH_BYTES, False
    while orders:
        outcome, load_s = _run(orders, channel, traces.resident_for)
        is_resident = traces.resident is not None
        stays = not (outcome.failure or outcome.requirements)
        stays = stays and (is_resident or _is_lean(most_bytes)) and traces.clear()
        # A first load also imports modules, which a process that stays then has.
        loads_slowly = load_s >= SLOW_LOAD_S and (is_warm or not stays) and not is_resident
        if stays := stays and not loads_slowly:
            os.chdir(orders.job.path)  # The attempt's own folder is about to be removed.
            with contextlib.suppress(OSError):
                if orders.folder.is_as_new():
                    orders.folder.path.rename(_spare_folder(orders))
        channel.end_attempt(
            Report(outcome=outcome, stays=stays, is_resident=is_resident, loads_slowly=loads_slowly)
        )
        orders, is_warm = channel.read_orders() if stays else None, is_warm or load_s > 0
    _exit()


def _be_template(orders: Orders, channel: _Channel) -> NoReturn:
    """If the job's load can be shared, say so with an outcome, and then serve as a fork server."""

    def run_fork(connection: socket.socket) -> NoReturn:
        adopt_orphans()
        own = _Channel(connection, channel.streams)
        if given := own.read_orders():
            own.end_attempt(Report(outcome=_run(given, own, lambda *_: template)[0]))
        _exit()

    host = _enter(orders, LocalFileSystem(), channel)
    if (template := Template.make(orders.assignment, host)) and not has_children():
        freeze_heap()
        channel.end_attempt(Report(outcome=Outcome()))
        server = ForkServer(channel.connection, run_fork)
        try:
            server.serve()
        finally:
            server.kill_all()
    _exit()


def _exit() -> NoReturn:
    os._exit(0 if has_children() else EXIT_CHILDLESS)


def _peak_bytes() -> int:
    whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return max(peak_bytes(resource.getrusage(who)) for who in whose)


def _is_lean(most_bytes: int) -> bool:
    """Whether the process holds so little that it takes nothing from another attempt."""
    try:
        is_small = _peak_bytes() <= most_bytes and len(os.listdir("/dev/fd")) <= MAX_OPEN_FILES
    except OSError:
        return False
    return is_small and threading.active_count() <= MAX_THREADS and not has_children()


def _open_log(descriptor: int) -> TextIO:
    """Open it line-buffered, so that what was printed before a crash is kept."""
    return open(descriptor, "w", 1, encoding="utf-8", errors="backslashreplace", closefd=False)


def _run(
    orders: Orders,
    channel: _Channel,
    find_loaded: Callable[[Assignment, Host], Template | Resident | None],
) -> tuple[Outcome, float]:
    """Return the outcome, and the CPU seconds that it took to load the job."""
    assignment, loads = orders.assignment, list[float]()
    try:
        permit = partial(refuse_escape, assignment.shared_folders)
        fs = mount(
            orders.namenode, orders.access, assignment.user, orders.conf, orders.node, permit
        )
        host = replace(_enter(orders, fs, channel), note_load=loads.append)
    except HowdahError as error:
        return Outcome(failure=setup_failure(error, orders)), 0.0
    with contextlib.closing(fs):
        return run_attempt(assignment, host, find_loaded(assignment, host)), sum(loads)


def _enter(orders: Orders, fs: FileSystem, channel: _Channel) -> Host:
    """Make the attempt's folders, and go to the one that it works in."""
    folder = orders.folder
    with contextlib.suppress(OSError):  # There is none.
        _spare_folder(orders).rename(folder.path)
    host = prepare_host(orders, fs, lambda progress: channel.send(Report(progress=progress)))
    with translating(folder.path):
        # It holds the file open, until it is given the next.
        faulthandler.enable(open(folder.stack_dump, "ab", 0, opener=_open_private))  # noqa: SIM115
        os.chdir(folder.work)
    os.environ["PWD"] = str(folder.work)
    return host


def _spare_folder(orders: Orders) -> Path:
    """An unused folder waits here for the process's next attempt, which saves a tenth of it."""
    return orders.job.path / f"spare-{os.getpid()}"


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _refuse_breakpoint(*args: object, **options: object) -> NoReturn:
    raise UsageError("breakpoint() needs a terminal, which a task lacks. Run the job with --local.")
