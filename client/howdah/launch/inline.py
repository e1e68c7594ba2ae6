"""`--local`: the real JobTracker in a thread, and its tasks one by one in the caller's thread.

So a debugger works in a task. The rest is a TaskTracker's own code: its core, its folders, its
unpacking of packages and its shuffle.
"""

import contextlib
import os
import secrets
import tempfile
from bdb import BdbQuit
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from howdah.address import Address
from howdah.launch.isolation import isolated, with_libraries
from howdah.paths import current_folder_lock
from howdah_blockstore.mount import mount
from howdah_common.conf.properties import Conf
from howdah_common.errors import HowdahError
from howdah_common.http.access import Access
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.rpc import Client
from howdah_common.http.serving import DaemonThread, listen, url_of
from howdah_common.libraries.caller import Caller
from howdah_common.users import current_user
from howdah_engine.attempt.run import run_attempt
from howdah_engine.protocol.messages import Assignment, Cause, Failure, Kind, Outcome
from howdah_engine.runtime.host import Host
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.protocol import HEARTBEAT
from howdah_jobtracker.resources import JobStatus
from howdah_jobtracker.server import JobTracker
from howdah_tasktracker.core import Instruction, Kill, Launch, Purge, TaskTrackerCore
from howdah_tasktracker.incarnation import new_identity, orders_for
from howdah_tasktracker.local.folders import JobFolder
from howdah_tasktracker.local.leftovers import remove_tree
from howdah_tasktracker.local.libraries import install_libraries
from howdah_tasktracker.local.packages import install_package
from howdah_tasktracker.process.failures import KILLED, setup_failure
from howdah_tasktracker.process.host import prepare_host
from howdah_tasktracker.protocol import Orders

NODE = "local"
IDLE_WAIT_S = 0.05
ANY_GPUS = 1000  # Tasks run one at a time, and see whatever devices the client does.
INTERRUPTED = Outcome(failure=Failure(cause=Cause.KILLED, message="The task was interrupted."))
YEAR_MS = 365 * 24 * 3600 * 1000
INLINE_CONF = {
    # No heartbeat goes out while a task runs, or sits at a breakpoint.
    "mapreduce.jobtracker.expire.trackers.interval": str(YEAR_MS),
    # The cluster's own JobTracker knows which scratch folders are in use.
    "howdah.jobtracker.scratch.retain.ms": str(YEAR_MS),
    "mapreduce.job.reduce.slowstart.completedmaps": "1",
    "mapreduce.map.maxattempts": "1",
    "mapreduce.reduce.maxattempts": "1",
}


class InlineCluster:
    task_conf: Conf = {"howdah.compile": "false"}  # A compiled function would pass breakpoints.

    def __init__(self, store: Address | None, conf: Conf) -> None:
        """With a `store`, paths lie in that cluster's block store."""
        self._store = store
        self._conf = conf
        self._variables = dict(os.environ)  # As an embedded cluster would inherit them.
        self._cleanup = contextlib.ExitStack()
        self._waiting: dict[str, Assignment] = {}  # Launched attempts that have yet to run.
        self._installed: set[str] = set()  # The jobs whose packages are unpacked.

    def start(self) -> Address:
        folder = Path(tempfile.mkdtemp(prefix="howdah-local-"))
        self._cleanup.callback(remove_tree, folder)
        access = self._store.access if self._store else Access(secrets.token_urlsafe())
        namenode = self._store.namenode if self._store else None
        self._fs = mount(namenode, access, current_user(), self._conf)
        conf = {**self._conf, **INLINE_CONF}
        if namenode:  # A JobTracker clears its staging folder, so it must not share the cluster's.
            staging = f"/tmp/howdah/local/{secrets.token_hex(8)}"
            conf["mapreduce.jobtracker.staging.root.dir"] = staging
            self._cleanup.callback(self._fs.delete, staging)
        listener = self._cleanup.enter_context(listen())
        url = url_of(listener)
        config = DaemonConfig(folder / "jobtracker", url, access, conf, namenode=namenode)
        self._cleanup.callback(DaemonThread(JobTracker(config), listener).stop)
        self._rpc = self._cleanup.enter_context(
            contextlib.closing(Client(url, access, "JobTracker"))
        )
        self._jobs = self._cleanup.enter_context(contextlib.closing(JobClient(url, access)))
        self._tracker = DaemonConfig(
            folder, "", access, self._conf, NODE, namenode=namenode, jobtracker=url
        )
        self._core = TaskTrackerCore(new_identity(self._tracker, 1, 1, gpus=ANY_GPUS))
        self._heartbeat()
        return Address(url, access, known_namenode=namenode)

    def delete_on_exit(self, path: str) -> None:
        """Do nothing, as no other process could. The JobTracker and the session clean up."""

    def stop(self) -> None:
        self._cleanup.close()

    def run_job(self, job_id: str) -> None:
        """Run tasks, of whichever job, until this one has ended."""
        with current_folder_lock:  # It also guards `task`, of which a process has only one.
            while True:
                self._heartbeat()
                if self._waiting:
                    self._run_next()
                elif self._jobs.status(job_id, IDLE_WAIT_S).state.has_ended:
                    return

    def kill_job(self, job_id: str) -> JobStatus:
        """A killed job ends once a heartbeat shows that its attempts are gone."""
        with ThreadPoolExecutor(1) as pool:
            killed = pool.submit(self._jobs.kill, job_id)
            while wait([killed], IDLE_WAIT_S).not_done:
                # A thread that holds the lock runs tasks, and sends the heartbeats itself.
                if current_folder_lock.acquire(blocking=False):
                    try:
                        self._heartbeat()
                    finally:
                        current_folder_lock.release()
            return killed.result()

    def run_attempt(self, assignment: Assignment, host: Host) -> Outcome:
        return run_attempt(assignment, host)

    def _heartbeat(self) -> None:
        heartbeat = self._core.heartbeat().model_copy(update={"hold_s": 0.0})
        reply = self._rpc.call(HEARTBEAT, heartbeat)
        self._carry_out(self._core.on_reply(heartbeat.sequence, reply))

    def _carry_out(self, instructions: list[Instruction]) -> None:
        for instruction in instructions:
            match instruction:
                case Launch(assignment):
                    self._waiting[assignment.attempt_id] = assignment
                case Kill(attempt_id):
                    self._end(attempt_id, Outcome(failure=KILLED))
                case Purge(job_id):
                    self._installed.discard(job_id)
                    remove_tree(self._tracker.folder / job_id)

    def _end(self, attempt_id: str, outcome: Outcome) -> None:
        self._waiting.pop(attempt_id, None)
        self._carry_out(self._core.on_end(attempt_id, outcome))

    def _run_next(self) -> None:
        # Maps go first, since a reduce waits for its maps.
        assignment = min(self._waiting.values(), key=lambda each: each.kind is Kind.REDUCE)
        assignment = assignment.model_copy(update={"conf": assignment.conf | self.task_conf})
        job = JobFolder(self._tracker.folder / assignment.job_id)
        orders = orders_for(assignment, self._tracker, job)
        outcome = INTERRUPTED
        try:
            outcome = self._run(orders)
        except BdbQuit:  # Quitting the debugger ends the job as Ctrl-C does.
            raise KeyboardInterrupt from None
        finally:
            self._end(assignment.attempt_id, outcome)
            remove_tree(orders.folder.path)

    def _run(self, orders: Orders) -> Outcome:
        assignment, work = orders.assignment, orders.folder.work
        try:
            if assignment.job_id not in self._installed:
                install_package(lambda: self._fs.open(assignment.package), orders.job)
                self._installed.add(assignment.job_id)
            libraries = install_libraries(orders.job.package, None, (), Caller(self._variables))
            in_environment = with_libraries(libraries.environment if libraries else None)
            host = prepare_host(orders, self._fs, report=lambda _: None)
        except HowdahError as error:
            return Outcome(failure=setup_failure(error, orders))
        variables = self._variables | {"PWD": str(work)}
        with contextlib.chdir(work), isolated(orders.job.package, variables), in_environment:
            return self.run_attempt(assignment, host)
