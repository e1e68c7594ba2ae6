"""What a job's attempts on one node share: its package, its libraries and their fork server.

Each is prepared once, in a thread, so that heartbeats go on meanwhile. One that failed is tried
again for the next attempt.
"""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

from howdah_common.errors import HowdahError, Unavailable, UsageError
from howdah_common.fs.urls import scheme_of
from howdah_common.http.daemon import DaemonConfig
from howdah_common.libraries.caller import Caller
from howdah_common.libraries.pins import Pins
from howdah_common.threads import in_thread
from howdah_engine.protocol.messages import Assignment
from howdah_engine.protocol.settings import EngineSettings, ProcessSettings
from howdah_tasktracker.local.folders import JobFolder
from howdah_tasktracker.local.libraries import Libraries, install_libraries
from howdah_tasktracker.local.packages import install_package
from howdah_tasktracker.process.fork_link import (
    LOAD_COMPILER,
    LOAD_S3,
    ForkLink,
    inheritable_variables,
)
from howdah_tasktracker.process.gpus import Gpus
from howdah_tasktracker.process.processes import AttemptProcess, Processes
from howdah_tasktracker.process.templates import Templates
from howdah_tasktracker.protocol import Orders

MAX_IDLE_S = 2.0  # A process holds its memory while it waits for the job's next attempt.
# With `reuse` a new one is dear, so this outlasts a task's longest wait for a better node.
MAX_RESIDENT_IDLE_S = 15.0


class JobSetup:
    def __init__(
        self,
        job: JobFolder,
        config: DaemonConfig,
        processes: Processes,
        gpus: Gpus,
        templates: Templates,
        open_package: Callable[[], BinaryIO],
    ) -> None:
        self.waiting_for = ""  # It is set while libraries are resolved or installed.
        self.templates = templates
        self._job = job
        self._config = config
        self._processes = processes
        self._gpus = gpus
        self._open_package = open_package
        self._package: asyncio.Future[None] | None = None
        self._libraries: dict[str, asyncio.Future[Libraries | None]] = {}
        self._own_servers: dict[Path, Processes] = {}
        self._idle: dict[AttemptProcess, asyncio.TimerHandle] = {}
        self._is_closed = False

    async def prepare(self, planned: Pins | None, own: tuple[str, ...]) -> Libraries | None:
        """The parameters are those of `install_libraries`."""
        if _is_due(self._package):
            install = partial(install_package, self._open_package, self._job)
            self._package = asyncio.wrap_future(in_thread(install))
        assert self._package
        await asyncio.shield(self._package)
        key = repr((planned, own))
        if _is_due(self._libraries.get(key)):
            provide = partial(self._install_libraries, planned, own)
            self._libraries[key] = asyncio.wrap_future(in_thread(provide))
        return await asyncio.shield(self._libraries[key])

    def take_process(self, orders: Orders, libraries: Libraries | None) -> AttemptProcess | None:
        """Return None while other processes still hold the GPUs that the attempt needs."""
        assignment = orders.assignment
        settings = ProcessSettings.from_conf(assignment.conf)
        # A careful attempt blames records for crashes, so no earlier task may have a part in those.
        for kind in (None,) if assignment.careful else (assignment.kind, None):
            for process in reversed(self._idle):
                suits = process.resident_for is kind and len(process.gpus) == settings.gpus
                if suits and process.is_idle and not process.ended.is_set():
                    process.is_idle = False
                    self._idle.pop(process).cancel()
                    return process
        fork = partial(self._fork, libraries, assignment)
        if settings.gpus:
            return self._gpus.lend(settings.gpus, fork)
        return fork() if settings.reuse else self.templates.take(orders, fork) or fork()

    def _fork(self, libraries: Libraries | None, assignment: Assignment) -> AttemptProcess:
        """Libraries that only add to the node's are put on the path after the fork."""
        parts = []
        if "s3" in map(scheme_of, (*assignment.inputs, assignment.output)):
            parts.append(LOAD_S3)
        split = assignment.split
        if split and EngineSettings.from_conf(assignment.conf).compiles_for(split.size_bytes):
            parts.append(LOAD_COMPILER)
        if not (libraries and libraries.needs_own_server):
            return self._processes.take(parts)
        python, config = libraries.environment.python, self._config
        if python not in self._own_servers:
            link = ForkLink(
                self._job.path, config.access.token, bool(config.namenode), python=str(python)
            )
            self._own_servers[python] = Processes(link)
        return self._own_servers[python].take(parts)

    def give_back(self, process: AttemptProcess) -> None:
        """It saves the job's next attempt a fork, and with `reuse` a load."""
        process.is_idle = not process.is_leaving
        idle_s = MAX_RESIDENT_IDLE_S if process.resident_for else MAX_IDLE_S
        wait_s = 0 if self._is_closed else idle_s
        self._idle[process] = asyncio.get_running_loop().call_later(wait_s, self._dismiss, process)

    def close(self) -> None:
        """Stop any installation and fork server, and let the cache have the libraries back."""
        self._is_closed = True
        self.templates.close()
        for process in list(self._idle):
            self._dismiss(process)
        while self._own_servers:
            self._own_servers.popitem()[1].close()
        for libraries in self._libraries.values():
            libraries.add_done_callback(_release)

    async def settled(self) -> None:
        """Wait until no thread uses the job's folder."""
        for work in filter(None, [self._package, *self._libraries.values()]):
            with contextlib.suppress(HowdahError):  # Its attempts have reported that.
                await work

    def _dismiss(self, process: AttemptProcess) -> None:
        self._idle.pop(process).cancel()
        if process.resident_for:  # The job's own threads may keep it from reading its channel.
            process.kill()
        else:
            process.dismiss()

    def _install_libraries(self, planned: Pins | None, own: tuple[str, ...]) -> Libraries | None:
        caller = Caller(inheritable_variables(self._config.access.token), self._note_wait)
        try:
            return install_libraries(self._job.package, planned, own, caller)
        except HowdahError as error:
            raise UsageError(str(error)) from None  # It fails the job, and no node is blamed.
        except Exception as error:
            # Whatever a package sets off must not end the tracker: it would go round them all.
            raise UsageError(f"The job's libraries cannot be installed: {error!r}.") from error
        finally:
            self.waiting_for = ""

    def _note_wait(self, reason: str) -> None:
        if self._is_closed:
            raise Unavailable("The job has ended.")
        self.waiting_for = f"{reason} on {self._config.node}."


def _is_due(work: asyncio.Future[None] | asyncio.Future[Libraries | None] | None) -> bool:
    return work is None or (work.done() and work.exception() is not None)


def _release(work: asyncio.Future[Libraries | None]) -> None:
    if not (work.cancelled() or work.exception()) and (libraries := work.result()):
        libraries.environment.close()
