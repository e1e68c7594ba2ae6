"""A cluster for one client: a JobTracker and a TaskTracker in its own process, on local files.

It prints nothing, and leaves nothing behind, even if the client is killed. This module imports
little, so that the fork server is already loading while the daemons load here.
"""

import gc
import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from howdah_common.errors import DiskFull
from howdah_common.fs.reserves import TMPDIR_ADVICE
from howdah_tasktracker.local import leftovers
from howdah_tasktracker.process.fork_link import ForkLink

if TYPE_CHECKING:
    from howdah.address import Address

_DAEMON_LOGGERS = ("howdah_jobtracker", "howdah_tasktracker")
_SHARED_LOGGERS = ("uvicorn.error", "asyncio", "httpcore.connection", "httpcore.http11")
_DAEMON_THREADS = ("jobtracker", "tasktracker")


class EmbeddedCluster:
    def __init__(self, conf: Mapping[str, object] | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="howdah-"))
        self.conf = conf or {}
        self._stopping = ExitStack()
        self._stopping.callback(leftovers.remove, self.folder)
        self._link = ForkLink(self.folder, None, has_store=False, temporary=self.folder)
        self._stopping.callback(self._link.stop)

    def start(self) -> "Address":
        with ExitStack() as restoring:
            if gc.isenabled():  # Imports leave little garbage, and looking for it slows them.
                gc.disable()
                restoring.callback(gc.enable)
            try:
                return self._start()
            except DiskFull as error:
                raise DiskFull(f"{error} {TMPDIR_ADVICE}") from None

    def delete_on_exit(self, path: str | os.PathLike[str]) -> None:
        """Remove `path` when the cluster ends, even if that is by this process's death."""
        leftovers.note(self.folder, path)

    def stop(self) -> None:
        self._stopping.close()

    def _start(self) -> "Address":
        from howdah.address import Address
        from howdah_common.conf.properties import normalize
        from howdah_common.http.access import Access
        from howdah_common.http.daemon import DaemonConfig
        from howdah_common.http.serving import DaemonThread, listen, url_of
        from howdah_jobtracker.server import JobTracker
        from howdah_tasktracker.server import TaskTracker

        _silence_daemons()
        access, conf = Access(os.urandom(32).hex()), normalize(self.conf)
        master_port, worker_port = (self._stopping.enter_context(listen()) for _ in range(2))
        url = url_of(master_port)

        def config(role: str, own_url: str) -> DaemonConfig:
            return DaemonConfig(self.folder / role, own_url, access, conf, jobtracker=url)

        master = DaemonThread(JobTracker(config("jobtracker", url)), master_port)
        self._stopping.callback(master.stop)
        tracker = TaskTracker(config("tasktracker", url_of(worker_port)), self._link)
        worker = DaemonThread(tracker, worker_port)
        self._stopping.callback(worker.stop)

        def on_worker_end(_: object) -> None:
            # No other tracker will come, so a job must not wait for one. `stop` raises the cause.
            if worker.ended.exception():
                master.stop()

        worker.ended.add_done_callback(on_worker_end)
        return Address(url, access)


_made_ahead: list[EmbeddedCluster] = []


@contextmanager
def head_start() -> Iterator[None]:
    """Let the fork server load while a command reads its arguments. Unused, it stops again."""
    _made_ahead.append(EmbeddedCluster())
    try:
        yield
    finally:
        if _made_ahead:
            _made_ahead.pop().stop()


def take_cluster(conf: Mapping[str, object]) -> EmbeddedCluster:
    """The cluster that has a head start, or else a new one."""
    cluster = _made_ahead.pop() if _made_ahead else EmbeddedCluster()
    cluster.conf = conf
    return cluster


def _silence_daemons() -> None:
    for name in _DAEMON_LOGGERS:
        logger = logging.getLogger(name)
        logger.propagate = False
        logger.handlers = [logging.NullHandler()]
    for name in _SHARED_LOGGERS:
        logging.getLogger(name).addFilter(_is_from_the_user)


def _is_from_the_user(record: logging.LogRecord) -> bool:
    return record.threadName not in _DAEMON_THREADS
