"""`--local`: the real JobTracker in a thread, and its tasks one by one in the caller's thread.

So a debugger works in a task, and all that the JobTracker decides is as on a cluster.
"""

import contextlib
import itertools
import os
import secrets
import shutil
import sys
import tempfile
from bdb import BdbQuit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from howdah.address import Address
from howdah.launch.isolation import isolated
from howdah.paths import current_folder_lock
from howdah_blockstore.mount import mount
from howdah_common.conf.properties import Conf
from howdah_common.http.access import Access
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.rpc import Client
from howdah_common.http.serving import DaemonThread, listen, url_of
from howdah_common.users import current_user
from howdah_engine.attempt.run import run_attempt
from howdah_engine.protocol.map_output import Segment, read_segment
from howdah_engine.protocol.messages import Assignment, Cause, Failure, Kind, Outcome
from howdah_engine.protocol.package import fill_work_folder, unpack_package
from howdah_engine.runtime.host import Host
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.protocol import HEARTBEAT, AttemptReport, Heartbeat
from howdah_jobtracker.resources import JobStatus
from howdah_jobtracker.server import JobTracker

NODE = "local"
IDLE_WAIT_S = 0.05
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
    def __init__(self, store: Address | None, conf: Conf) -> None:
        """With a `store`, paths lie in that cluster's block store."""
        self._store = store
        self._conf = conf
        self._variables = dict(os.environ)  # As an embedded cluster would inherit them.
        self._cleanup = contextlib.ExitStack()
        self._sequence = itertools.count()
        self._reports: list[AttemptReport] = []
        self._maps: dict[str, dict[int, Path]] = {}  # Each unpacked job's map outputs.

    def start(self) -> Address:
        temporary = tempfile.TemporaryDirectory(prefix="howdah-local-")
        self._folder = Path(self._cleanup.enter_context(temporary))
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
        config = DaemonConfig(self._folder / "jobtracker", url, access, conf, namenode=namenode)
        self._cleanup.callback(DaemonThread(JobTracker(config), listener).stop)
        self._rpc = self._cleanup.enter_context(
            contextlib.closing(Client(url, access, "JobTracker"))
        )
        self._jobs = self._cleanup.enter_context(contextlib.closing(JobClient(url, access)))
        self._heartbeat()
        return Address(url, access, known_namenode=namenode)

    def delete_on_exit(self, path: str) -> None:
        """No other process is there to do it. The JobTracker and the session clear their own."""

    def stop(self) -> None:
        self._cleanup.close()

    def run_job(self, job_id: str) -> None:
        """Run tasks, of whichever job, until this one has ended."""
        with current_folder_lock:  # `task`, too, is one to a process.
            while True:
                assignments = self._heartbeat()
                if not assignments and self._jobs.status(job_id, IDLE_WAIT_S).state.has_ended:
                    return
                for assignment in assignments:
                    report = AttemptReport(attempt_id=assignment.attempt_id, outcome=INTERRUPTED)
                    self._reports.append(report)
                    self._reports[-1] = report.model_copy(update={"outcome": self._run(assignment)})

    def kill_job(self, job_id: str) -> JobStatus:
        """A killed job ends once a heartbeat shows that its attempts are gone."""
        with ThreadPoolExecutor(1) as pool:
            killed = pool.submit(self._jobs.kill, job_id)
            while wait([killed], IDLE_WAIT_S).not_done:
                # A thread that holds the lock runs tasks, and sends the heartbeats itself.
                if current_folder_lock.acquire(blocking=False):
                    try:
                        self._heartbeat()  # What it would launch is offered again.
                    finally:
                        current_folder_lock.release()
            return killed.result()

    def _heartbeat(self) -> list[Assignment]:
        heartbeat = Heartbeat(
            node=NODE,
            incarnation=NODE,
            sequence=next(self._sequence),
            url="",
            rack="/default-rack",
            python=f"{sys.version_info.major}.{sys.version_info.minor}",
            map_slots=1,
            reduce_slots=1,
            attempts=self._reports,
            jobs=list(self._maps),
        )
        reply = self._rpc.call(HEARTBEAT, heartbeat)
        settled = {*reply.acknowledged, *reply.kill}
        self._reports = [report for report in self._reports if report.attempt_id not in settled]
        for job_id in reply.purge:
            del self._maps[job_id]
            shutil.rmtree(self._folder / job_id)
        return reply.launch

    def _run(self, assignment: Assignment) -> Outcome:
        job_folder = self._folder / assignment.job_id
        if assignment.job_id not in self._maps:
            self._unpack(assignment, job_folder)
        maps = self._maps[assignment.job_id]

        def fetch(on_progress: Callable[[int], None]) -> list[Segment]:
            on_progress(len(maps))
            segments = (read_segment(maps[index], assignment.index) for index in sorted(maps))
            return [segment for segment in segments if segment.size_bytes]

        map_output = job_folder / assignment.attempt_id
        with (
            _in_work_folder(job_folder) as scratch,
            isolated(job_folder / "package", self._variables),
        ):
            host = Host(
                self._fs, NODE, job_folder / "package", scratch, map_output, lambda _: None, fetch
            )
            try:
                outcome = run_attempt(assignment, host)
            except BdbQuit:  # Quitting the debugger ends the job as Ctrl-C does.
                raise KeyboardInterrupt from None
        if assignment.kind == Kind.MAP and not outcome.failure:
            maps[assignment.index] = map_output
        return outcome

    def _unpack(self, assignment: Assignment, job_folder: Path) -> None:
        job_folder.mkdir()
        self._maps[assignment.job_id] = {}
        zip_file = job_folder / "package.zip"
        with self._fs.open(assignment.package) as package, zip_file.open("wb") as copy:
            shutil.copyfileobj(package, copy)
        unpack_package(zip_file, job_folder / "package")


@contextlib.contextmanager
def _in_work_folder(job_folder: Path) -> Iterator[Path]:
    """Enter an attempt's working folder, and give its scratch folder."""
    with tempfile.TemporaryDirectory(dir=job_folder) as folder:
        work, scratch = Path(folder, "work"), Path(folder, "scratch")
        work.mkdir()
        scratch.mkdir()
        fill_work_folder(job_folder / "package", work)
        with contextlib.chdir(work):
            yield scratch
