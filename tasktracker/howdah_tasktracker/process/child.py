"""The life of an attempt's process: it takes its orders, runs the engine and reports.

If the attempt has left no trace, the process *stays*, and takes the job's next attempt.
"""

import contextlib
import faulthandler
import importlib
import os
import resource
import socket
import sys
import threading
from functools import partial
from pathlib import Path
from typing import NoReturn, TextIO

from howdah_blockstore.mount import mount
from howdah_common.conf.settings import Settings
from howdah_common.errors import HowdahError, UsageError
from howdah_common.fs.os_errors import translating
from howdah_common.libraries.environment import Environment
from howdah_common.messages import Message
from howdah_common.stores.shared_folders import refuse_escape
from howdah_engine.attempt import preloading
from howdah_engine.attempt.run import run_attempt
from howdah_engine.attempt.traces import Traces
from howdah_engine.protocol.messages import Outcome, Progress
from howdah_tasktracker.process.failures import setup_failure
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
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._pid = os.getpid()

    def read_orders(self) -> Orders | None:
        with self._connection.makefile("rb") as stream:
            header = stream.read(FRAME_HEADER.size)
            return Orders.unpack(stream.read(*FRAME_HEADER.unpack(header))) if header else None

    def report(
        self, progress: Progress | None = None, outcome: Outcome | None = None, stays: bool = False
    ) -> None:
        if os.getpid() != self._pid:  # The job's code has forked, and this is its copy.
            return
        frame = framed(
            Report(progress=progress, outcome=outcome, peak_memory_bytes=_peak_bytes(), stays=stays)
        )
        try:
            with self._lock:
                self._connection.sendall(frame)
        except ConnectionError:  # The tracker is gone, and its fork server may be too.
            kill_group(self._pid)


def main(connection: socket.socket) -> NoReturn:
    # This part runs ahead of time, while the process waits as the tracker's spare.
    adopt_orphans()
    if numpy_random := sys.modules.get("numpy.random"):  # Python reseeds `random` by itself.
        numpy_random.seed()
    streams = _open_log(1), _open_log(2)
    sys.stdout, sys.stderr = streams
    channel = _Channel(connection)

    orders = channel.read_orders()
    if orders and orders.environment:
        Environment(Path(orders.environment)).enter()
    traces, most_bytes = Traces(), _peak_bytes() + MAX_GROWTH_BYTES
    while orders:
        outcome = _run(orders, channel)
        stays = not (outcome.failure or outcome.requirements) and _is_lean(most_bytes)
        if stays := stays and traces.clear():
            os.chdir(orders.job.path)  # The attempt's own folder is about to be removed.
        for stream in streams:
            with contextlib.suppress(OSError, ValueError):  # The job's code may have closed it.
                stream.flush()
        channel.report(outcome=outcome, stays=stays)
        orders = channel.read_orders() if stays else None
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


def _run(orders: Orders, channel: _Channel) -> Outcome:
    assignment, folder = orders.assignment, orders.folder
    try:
        permit = partial(refuse_escape, assignment.shared_folders)
        fs = mount(
            orders.namenode, orders.access, assignment.user, orders.conf, orders.node, permit
        )
        host = prepare_host(orders, fs, channel.report)
        with translating(folder.path):
            # It holds the file open, until it is given the next.
            faulthandler.enable(open(folder.stack_dump, "wb", 0, opener=_open_private))  # noqa: SIM115
            os.chdir(folder.work)
    except HowdahError as error:
        return Outcome(failure=setup_failure(error, orders))
    os.environ["PWD"] = str(folder.work)
    sys.breakpointhook = _refuse_breakpoint
    with contextlib.closing(fs):
        return run_attempt(assignment, host)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _refuse_breakpoint(*args: object, **options: object) -> NoReturn:
    raise UsageError("breakpoint() needs a terminal, which a task lacks. Run the job with --local.")
