"""One attempt on a tracker, from its launch to its outcome.

Whatever ends it first decides the outcome: its own report, a limit, an order to kill, or its death.
"""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable
from pathlib import Path

from howdah_common.errors import DiskFull, HowdahError
from howdah_engine.protocol.messages import LIBRARIES_PHASE, Cause, Failure, Kind, Outcome, Progress
from howdah_engine.protocol.settings import EngineSettings
from howdah_tasktracker.local.leftovers import remove_tree
from howdah_tasktracker.local.logs import Logs, LogWriter
from howdah_tasktracker.local.reserve import Reserve
from howdah_tasktracker.process import failures
from howdah_tasktracker.process.failures import KILLED
from howdah_tasktracker.process.job_setup import JobSetup
from howdah_tasktracker.process.process_tree import memory_bytes
from howdah_tasktracker.process.processes import AttemptProcess
from howdah_tasktracker.protocol import Orders, Report
from howdah_tasktracker.settings import AttemptSettings

STACK_DUMP_GRACE_S = 1.0
GPU_POLL_S = 0.02
# Slurm and systemd signal all of a tracker's processes, in any order. If the tracker's own turn
# comes within this time, the attempt is lost with it, and its task is not blamed.
SHUTDOWN_GRACE_S = 1.0


class RunningAttempt:
    def __init__(
        self, orders: Orders, setup: JobSetup, on_progress: Callable[[Progress, int], None]
    ) -> None:
        self.assignment = orders.assignment
        self.job, self.folder = orders.job, orders.folder
        self.process: AttemptProcess | None = None
        self._orders = orders
        self._setup = setup
        self._on_progress = on_progress
        self._progress = Progress()
        self._peak_memory_bytes = 0
        self._stalled_s = 0.0
        self._decided = asyncio.Event()
        self._reported: Outcome | None = None
        self._process_stays = False
        self._imposed: Failure | None = None

    @property
    def pid(self) -> int | None:
        return self.process.pid if self.process else None

    async def run(self, logs: Logs, reserve: Reserve) -> Outcome:
        orders = self._orders
        try:
            self._settings = AttemptSettings.from_conf(orders.conf)
            self._memory = EngineSettings.from_conf(orders.conf)
            log = logs.create(self.assignment.attempt_id, self._settings.log_limit_kb << 10)
            with contextlib.closing(log):
                outcome = await self._run_with((), log, reserve)
                if outcome.requirements:
                    await self._start_over()
                    outcome = await self._run_with(tuple(outcome.requirements), log, reserve)
            shortage = reserve.shortage()  # After a failure too, so that kept work gives way.
            # A success leaves files that only the JobTracker can let go, for which it needs room.
            if shortage and not outcome.failure:
                raise shortage
        except HowdahError as error:
            return Outcome(failure=failures.setup_failure(error, orders))
        if outcome.failure:
            failure = outcome.failure.model_copy(update={"log_tail": log.tail()})
            return outcome.model_copy(update={"failure": failure})
        return outcome

    def kill(self) -> None:
        self._impose(KILLED)

    def evict(self, shortage: DiskFull) -> None:
        self._impose(failures.setup_failure(shortage, self._orders))

    @property
    def files(self) -> list[Path]:
        """What the attempt writes on this machine, all of which is removed if it fails."""
        paths = [self.folder.path, self.job.map_output(self.assignment.attempt_id)]
        return paths if self._orders.namenode else [*paths, Path(self.assignment.attempt_output)]

    def check_limits(self, elapsed_s: float, descendants: list[int]) -> None:
        """End the attempt if it hangs or takes too much memory."""
        if not self.process:  # It waits for the job's setup, and that has no time limit.
            status = self._setup.waiting_for
            self._on_progress(Progress(phase=LIBRARIES_PHASE if status else "", status=status), 0)
        if not self.pid or self._decided.is_set():
            return
        kind, settings, memory = self.assignment.kind, self._settings, self._memory
        limit_mb = memory.reduce_memory_mb if kind is Kind.REDUCE else memory.map_memory_mb
        tree = [self.pid, *descendants]
        used_bytes = memory_bytes(tree)
        if descendants and used_bytes > self._peak_memory_bytes:
            used_bytes = memory_bytes(tree, shared_once=True)
        self._note_memory(used_bytes)
        self._stalled_s += elapsed_s
        if used_bytes > limit_mb << 20:
            self._impose(failures.memory_failure(used_bytes, limit_mb << 20, kind))
        elif 0 < settings.timeout_ms < self._stalled_s * 1000:
            self._impose(failures.timeout_failure(settings.timeout_ms))

    async def _run_with(self, own: tuple[str, ...], log: LogWriter, reserve: Reserve) -> Outcome:
        """`own` are the requirements that an uploaded job's `Job` has turned out to have."""
        orders = self._orders
        setup = asyncio.ensure_future(self._setup.prepare(self.assignment.libraries, own))
        await self._until_decided(setup)
        await reserve.await_room()
        if self._imposed:
            return Outcome(failure=self._imposed)
        if libraries := setup.result():
            orders = orders.model_copy(update={"environment": str(libraries.environment.folder)})
        resolved = {"libraries": libraries.resolved if libraries else None}
        if own:
            assignment = self.assignment.model_copy(update=resolved)
            orders = orders.model_copy(update={"assignment": assignment})
        try:
            while not (process := self._setup.take_process(orders, libraries)):
                await asyncio.sleep(GPU_POLL_S)
                if self._imposed:
                    return Outcome(failure=self._imposed)
        except OSError as error:
            return Outcome(failure=failures.fork_failure(str(error), orders.node))
        outcome = await self._run_process(process, orders, log)
        if self._process_stays:
            self.process = None
            self._setup.give_back(process)
        if outcome.plan and libraries:  # The job's tasks get the same pins, through its plan.
            return outcome.model_copy(update={"plan": outcome.plan.model_copy(update=resolved)})
        return outcome

    async def _start_over(self) -> None:
        assert self.process
        self._reported = None
        self._decided.clear()
        await self.process.ended.wait()
        await asyncio.to_thread(remove_tree, self.folder.path)
        self.process = None

    async def _run_process(
        self, process: AttemptProcess, orders: Orders, log: LogWriter
    ) -> Outcome:
        self.process = process
        self._note_memory(0)  # This also ends the report of a wait.
        process.on_report, process.on_output = self._on_report, log.write
        process.give(orders)
        try:
            await self._until_decided(process.ended.wait())
            if self._reported:
                return self._reported
            if self._imposed is not KILLED:
                process.abort()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(process.ended.wait(), STACK_DUMP_GRACE_S)
            process.kill()
            await process.ended.wait()
        finally:
            process.on_report, process.on_output = (lambda _: None), (lambda _: None)
        self._note_memory(process.peak_memory_bytes)
        return Outcome(failure=await self._explain_death(process))

    async def _explain_death(self, process: AttemptProcess) -> Failure:
        node = self._orders.node
        if self._imposed is KILLED:
            return KILLED
        if self._imposed:
            failure = self._imposed
        elif process.exit_code is not None:
            if process.exit_code == -signal.SIGTERM:
                await asyncio.sleep(SHUTDOWN_GRACE_S)
            failure = failures.exit_failure(process.exit_code, self.assignment.kind, node)
        elif process.fork_error:
            return failures.fork_failure(process.fork_error, node)
        else:
            return Failure(cause=Cause.NODE, message=f"The fork server of {node} died.")
        return await asyncio.to_thread(failures.with_evidence, failure, self.folder)

    async def _until_decided(self, other: Awaitable[object]) -> None:
        """Wait for a decision or for `other`, and raise what `other` raises."""
        waits = [asyncio.ensure_future(other), asyncio.ensure_future(self._decided.wait())]
        try:
            done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        for wait in done:
            wait.result()

    def _on_report(self, report: Report) -> None:
        if report.progress:
            if report.progress.ticks != self._progress.ticks:
                self._stalled_s = 0.0
            self._progress = report.progress
        self._note_memory(report.peak_memory_bytes)
        if report.outcome and not self._decided.is_set():
            self._reported, self._process_stays = report.outcome, report.stays
            if report.is_resident and self.process:
                self.process.resident_for = self.assignment.kind
            self._setup.templates.is_worthwhile |= report.loads_slowly
            self._decided.set()

    def _note_memory(self, used_bytes: int) -> None:
        self._peak_memory_bytes = max(self._peak_memory_bytes, used_bytes)
        self._on_progress(self._progress, self._peak_memory_bytes)

    def _impose(self, failure: Failure) -> None:
        if not self._decided.is_set():
            self._imposed = failure
            self._decided.set()
