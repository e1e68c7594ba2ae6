"""The time and size of the dashboard's pages, with a job of 100,000 tasks and 10,000 past jobs.

The real core runs the job on 2,000 simulated trackers. A real JobTracker then serves its database,
as it was near the job's end and as it was afterwards.
"""

import socket
import sqlite3
import tempfile
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.harness import WORK, report, stopwatch
from benchmarks.scheduler import ACCESS, Simulation
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.serving import listen, serve_until_signal, url_of
from howdah_engine.protocol.messages import Submitter
from howdah_jobtracker import ids
from howdah_jobtracker.commit.janitor import wall_ms
from howdah_jobtracker.core import events
from howdah_jobtracker.core.rows import Changes, JobRow
from howdah_jobtracker.server import JobTracker
from howdah_jobtracker.service import DATABASE_NAME
from howdah_jobtracker.state import history
from howdah_jobtracker.state.database import Store

TOPIC = "dashboard"
MAPS, REDUCES = 99_000, 1000
MAPS_DONE_WHILE_RUNNING = 90_000
PAST_JOBS = 10_000
LOADS = 7
# The simulated trackers are gone once the server runs, and must not be missed.
CONF = {"mapreduce.jobtracker.expire.trackers.interval": "3600000"}


class StoredSimulation(Simulation):
    """Leaves a JobTracker's folder for each of "running" and "ended" in `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(MAPS, REDUCES)
        self.folder = folder
        self.store = Store(Path(":memory:"))

    def step(self, event: events.Event) -> float:
        if isinstance(event, events.Submit):
            event = events.Submit(event.request, wall_ms() - 180_000)
        return super().step(event)

    def save(self, changes: Changes) -> None:
        self.store.write(changes)
        if any(job.maps.done == MAPS_DONE_WHILE_RUNNING for job in self.core.cluster.jobs.values()):
            self.copy_to("running")

    def copy_to(self, name: str) -> None:
        (self.folder / name).mkdir(exist_ok=True)
        with closing(sqlite3.connect(self.folder / name / DATABASE_NAME)) as copy:
            self.store.connection.backup(copy)

    def add_history(self) -> None:
        """Copies of the job's own row, each of which reads what the one before it wrote."""
        assert self.status
        record, rows = history.job_record(self.store.connection, self.status.id), []
        assert record
        for number in range(2, PAST_JOBS + 1):
            job_id = ids.job_id("1", number)
            own = {"name": f"nightly-{number}", "user": f"user{number % 20}"}
            paths = {"inputs": [f"/data/{(number - 1) % 10}"], "output": f"/data/{number % 10}"}
            more = {"request_id": job_id, "submitter": Submitter(pipeline=str(number // 1000))}
            request = record.request.model_copy(update=own | paths | more)
            when = {"submitted_ms": record.submitted_ms + 1000 * number}
            ours = {"id": job_id, **when}
            copy = record.model_copy(update=ours | {"number": number, "request": request})
            status = self.status.model_copy(update=ours | own | paths | {"elapsed_ms": 500})
            rows.append(JobRow(copy, status, False))
        self.store.write(Changes(jobs=rows))


def serve(folder: Path, listener: socket.socket) -> None:
    daemon = JobTracker(DaemonConfig(folder, url_of(listener), ACCESS, CONF))
    serve_until_signal({daemon: listener})


def measure(folder: Path, pages: dict[str, tuple[str, str]], goal_ms: int = 300) -> None:
    """`pages` has, by label, a path and a text that its page must hold."""
    with listen() as listener:
        process = get_context("spawn").Process(target=serve, args=(folder, listener))
        process.start()
        url = url_of(listener)
    server = psutil.Process(process.pid)
    try:
        with httpx.Client(
            base_url=url, headers=ACCESS.headers, trust_env=False, timeout=120
        ) as http:
            http.get("/healthz")
            for label, (path, expected) in pages.items():
                http.get(path)
                seconds, cpu_s = [], sum(server.cpu_times()[:2])
                for _ in range(LOADS):
                    with stopwatch() as watch:
                        page = http.get(path)
                    seconds.append(watch.seconds)
                    assert page.status_code == 200 and expected in page.text, (path, expected)
                cpu_s = (sum(server.cpu_times()[:2]) - cpu_s) / LOADS
                report(TOPIC, f"{label}: time", median(seconds) * 1000, "ms", f"under {goal_ms}")
                report(TOPIC, f"{label}: the server's CPU time", cpu_s * 1000, "ms")
                report(TOPIC, f"{label}: size", len(page.content) / 1000, "kB", "under 1,000")
    finally:
        process.terminate()
        process.join()


def measure_all(folder: Path) -> None:
    job = f"/jobs/{ids.job_id('1', 1)}"
    measure(
        folder / "running",
        {
            "a running job of 100,000 tasks": (job, "Kill job"),
            "the cluster, with that job and 2,000 nodes": ("/", "of 2,000"),
        },
    )
    measure(
        folder / "ended",
        {
            "an ended job of 100,000 tasks": (job, "99,000 done"),
            "its attempts": (f"{job}/attempts?kind=reduce&state=SUCCEEDED", "r_000"),
            "its failed attempts": (f"{job}/attempts?state=FAILED", "no such attempt"),
            "its tasks, by REST": (f"/api/v1{job}/tasks?cursor=50000", "m_050000"),
        },
    )
    measure(
        folder / "ended",
        {
            "the cluster, with 10,000 past jobs": ("/", "job_1_10000"),
            "the list of 10,000 jobs": ("/jobs?cursor=5000", "job_1_4999"),
            "a search that finds one of them": ("/jobs?search=NIGHTLY-4321", "job_1_4321"),
            "a search that finds nearly all": ("/jobs?search=nightly&cursor=5000", "of 9,999"),
            "a search with every filter": (
                "/jobs?search=nightly&user=user7&state=succeeded&since=2020-01-01&until=2999-01-01",
                "of 500",
            ),
            "a search, by REST": ("/api/v1/jobs?search=user7", "job_1_9987"),
            "one of them, with its pipeline and data": ("/jobs/job_1_5500", "since replaced by"),
        },
        goal_ms=100,
    )


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        simulation = StoredSimulation(folder)
        simulation.run()
        simulation.add_history()
        simulation.copy_to("ended")
        measure_all(folder)


if __name__ == "__main__":
    main()
