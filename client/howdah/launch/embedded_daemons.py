"""An embedded cluster's JobTracker and TaskTracker, each in a thread of the client's process."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from howdah.address import Address
from howdah_common.conf.properties import normalize
from howdah_common.http.access import Access
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.serving import DaemonThread, listen, url_of
from howdah_engine.protocol.messages import Assignment, Outcome, Plan
from howdah_jobtracker.server import JobTracker
from howdah_tasktracker.process.fork_link import ForkLink
from howdah_tasktracker.server import TaskTracker

_DAEMON_LOGGERS = ("howdah_jobtracker", "howdah_tasktracker")
_SHARED_LOGGERS = ("uvicorn.error", "asyncio", "httpcore.connection", "httpcore.http11")
_DAEMON_THREADS = ("jobtracker", "tasktracker")


def start_daemons(
    folder: Path, conf: Mapping[str, object], link: ForkLink, stopping: ExitStack
) -> Address:
    """They stop when `stopping` is closed."""
    silence_daemons()
    # Many messages hold these, and each would build them anew if they were not built first.
    for model in (Plan, Outcome, Assignment):
        model.model_rebuild()
    access = Access(os.urandom(32).hex())
    master_port, worker_port = (stopping.enter_context(listen()) for _ in range(2))
    url = url_of(master_port)

    def config(role: str, own_url: str) -> DaemonConfig:
        return DaemonConfig(folder / role, own_url, access, normalize(conf), jobtracker=url)

    master = DaemonThread(JobTracker(config("jobtracker", url)), master_port)
    stopping.callback(master.stop)
    tracker = TaskTracker(config("tasktracker", url_of(worker_port)), link)
    worker = DaemonThread(tracker, worker_port)
    stopping.callback(worker.stop)

    def on_worker_end(_: object) -> None:
        # No other tracker will come, so a job must not wait for one. `stop` raises the cause.
        if worker.ended.exception():
            master.stop()

    worker.ended.add_done_callback(on_worker_end)
    return Address(url, access)


def silence_daemons() -> None:
    for name in _DAEMON_LOGGERS:
        logger = logging.getLogger(name)
        logger.propagate = False
        logger.handlers = [logging.NullHandler()]
    for name in _SHARED_LOGGERS:
        logging.getLogger(name).addFilter(_is_from_the_user)


def _is_from_the_user(record: logging.LogRecord) -> bool:
    return record.threadName not in _DAEMON_THREADS
