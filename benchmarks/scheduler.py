"""What one JobTracker can schedule: its core with 2,000 simulated trackers, and its real server.

Each part runs in a fresh process, so that its peak memory is its own.
"""

import asyncio
import heapq
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
import uvloop

from benchmarks.harness import WORK, report
from howdah_common.http.access import Access
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.serving import listen, serve_until_signal, url_of
from howdah_engine.protocol.counters import FRAMEWORK, Counter
from howdah_engine.protocol.messages import (
    Assignment,
    JobRequest,
    Kind,
    Outcome,
    Plan,
    Progress,
    Split,
)
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.core import events
from howdah_jobtracker.core.machine import JobTrackerCore
from howdah_jobtracker.core.rows import Changes
from howdah_jobtracker.protocol import HEARTBEAT, AttemptReport, Heartbeat, HeartbeatReply
from howdah_jobtracker.resources import JobState, JobStatus
from howdah_jobtracker.server import JobTracker
from howdah_jobtracker.service import TICK_S

TOPIC = "scheduler"
TRACKERS = 2000
NODES_PER_RACK = 40
MAP_SLOTS, REDUCE_SLOTS = 4, 2
HOLD_S = 3.0
SERVED_TRACKERS, SERVED_MAPS = 200, 20_000
COUNTERS = {counter.value: 1 for counter in Counter if counter.group is FRAMEWORK}
ACCESS = Access("benchmark")


def make_plan(maps: int, reducers: int, nodes: int) -> Plan:
    """Three replicas of each split, at random."""
    chance = random.Random(1)
    splits = [
        Split(
            label=f"/data/part-{index:06}:0+67108864",
            size_bytes=64 << 20,
            nodes=[f"node{number}" for number in chance.sample(range(nodes), 3)],
            data=chance.randbytes(80),
        )
        for index in range(maps)
    ]
    return Plan(name="benchmark", conf={}, splits=splits, reducers=reducers)


class Tracker:
    def __init__(self, number: int) -> None:
        self.number = number
        self.sequence = 0
        self.reports: dict[str, AttemptReport] = {}

    def heartbeat(self) -> Heartbeat:
        self.sequence += 1
        return Heartbeat(
            node=f"node{self.number}",
            incarnation="1",
            sequence=self.sequence,
            url=f"http://node{self.number}",
            rack=f"/rack{self.number // NODES_PER_RACK}",
            python="3",
            map_slots=MAP_SLOTS,
            reduce_slots=REDUCE_SLOTS,
            attempts=list(self.reports.values()),
            hold_s=HOLD_S,
        )

    def take(self, reply: HeartbeatReply) -> list[Assignment]:
        for attempt_id in reply.acknowledged + reply.kill:
            self.reports.pop(attempt_id, None)
        progress = Progress(fraction=0.5, counters=COUNTERS)
        for new in reply.launch:
            self.reports[new.attempt_id] = AttemptReport(
                attempt_id=new.attempt_id, progress=progress
            )
        return reply.launch

    def finish(self, assignment: Assignment, plan: Plan) -> None:
        outcome = Outcome(plan=plan) if assignment.kind is Kind.PLAN else Outcome(counters=COUNTERS)
        if (attempt_id := assignment.attempt_id) in self.reports:
            self.reports[attempt_id] = AttemptReport(attempt_id=attempt_id, outcome=outcome)


class Simulated(NamedTuple):
    heartbeats_per_s: float  # Of all the core's CPU time: its ticks, the plan and its rows too.
    finishing_us: float  # The median cost of a heartbeat that ends one map and starts another.
    longest_step_s: float  # Taking in the plan, or a pass of Python's garbage collector.
    local_share: float
    peak_bytes: int


class Simulation:
    """Maps take 10 to 20 s of simulated time, and so do reduces once the maps are done."""

    def __init__(self, maps: int, reducers: int) -> None:
        self.plan = make_plan(maps, reducers, TRACKERS)
        self.core = JobTrackerCore({}, "1", now=0)
        self.chance = random.Random(2)
        self.now = 0.0
        self.agenda: list[tuple[float, str, Tracker, Assignment]] = []
        self.waiting_reduces: list[tuple[Tracker, Assignment]] = []
        self.instructions: list[events.Instruction] = []
        self.status: JobStatus | None = None
        self.core_s = self.longest_step_s = 0.0
        self.finishing_s: list[float] = []

    def run(self) -> Simulated:
        for number in range(TRACKERS):
            self.beat(Tracker(number))
        request = JobRequest(request_id="1", package="/p", inputs=["/data"], output="/o", user="u")
        self.step(events.Submit(request, wall_ms=0))
        [job] = self.core.cluster.jobs.values()
        while not self.status:
            self.now += TICK_S
            self.step(events.Tick())
            while self.agenda and self.agenda[0][0] <= self.now:
                _, _, tracker, assignment = heapq.heappop(self.agenda)
                tracker.finish(assignment, self.plan)
                cost_s = self.beat(tracker)
                if assignment.kind is Kind.MAP and job.maps.pending:
                    self.finishing_s.append(cost_s)
            self.carry_out()
            while self.waiting_reduces and job.maps.is_done:
                self.schedule_end(*self.waiting_reduces.pop())
        maps, counters = len(self.plan.splits), self.status.counters
        assert self.status.state is JobState.SUCCEEDED
        assert counters[Counter.SPILLED_RECORDS] == maps + self.plan.reducers
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Simulated(
            self.core.cluster.metrics["heartbeats"] / self.core_s,
            median(self.finishing_s) * 1e6,
            self.longest_step_s,
            counters[Counter.DATA_LOCAL_MAPS] / maps,
            peak if sys.platform == "darwin" else peak * 1024,
        )

    def step(self, event: events.Event) -> float:
        start = time.process_time()
        self.instructions += self.core.handle(event, self.now)
        if self.core.has_changes:
            self.save(self.core.take_changes())
        cost_s = time.process_time() - start
        self.core_s += cost_s
        self.longest_step_s = max(self.longest_step_s, cost_s)
        return cost_s

    def save(self, changes: Changes) -> None:
        """The core alone is measured here, so its rows are dropped."""

    def beat(self, tracker: Tracker) -> float:
        heartbeat = tracker.heartbeat()
        return self.step(events.Beat(heartbeat, (tracker, heartbeat.sequence)))

    def carry_out(self) -> None:
        while self.instructions:
            match instruction := self.instructions.pop():
                case events.Reply((tracker, sequence), reply) if sequence == tracker.sequence:
                    for assignment in tracker.take(reply):
                        if assignment.kind is Kind.REDUCE:
                            self.waiting_reduces.append((tracker, assignment))
                        else:
                            self.schedule_end(tracker, assignment)
                    self.beat(tracker)
                case events.FileStep():
                    self.step(events.StepDone(instruction.job_id, staged_version="1"))
                case events.JobEnded():
                    self.status = instruction.status

    def schedule_end(self, tracker: Tracker, assignment: Assignment) -> None:
        ends_at = self.now + self.chance.uniform(10, 20)
        heapq.heappush(self.agenda, (ends_at, assignment.attempt_id, tracker, assignment))


def simulate(maps: int, reducers: int) -> Simulated:
    return Simulation(maps, reducers).run()


def serve(folder: Path, pipe: Connection) -> None:
    """A JobTracker on local files that syncs its commits, as one on a lasting cluster does."""
    listener = listen()
    daemon = JobTracker(DaemonConfig(folder / "jobtracker", url_of(listener), ACCESS))
    daemon.service.journal._store.connection.execute("PRAGMA synchronous=FULL")
    pipe.send(listener.getsockname()[1])
    serve_until_signal({daemon: listener})


async def play(tracker: Tracker, port: int, plan: Plan, counts: list[int], is_idle: bool) -> None:
    """Heartbeat without a pause, and end each attempt at once. httpx would be the bottleneck."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST {HEARTBEAT.path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ACCESS.token}\r\n"
    try:
        while True:
            heartbeat = tracker.heartbeat()
            body = (heartbeat.model_copy(update={"hold_s": 0}) if is_idle else heartbeat).pack()
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            header = await reader.readuntil(b"\r\n\r\n")
            assert header.startswith(b"HTTP/1.1 200"), header
            size = int(header.partition(b"content-length: ")[2].split()[0])
            for assignment in tracker.take(HeartbeatReply.unpack(await reader.readexactly(size))):
                tracker.finish(assignment, plan)
            counts[0] += 1
    finally:
        writer.close()


async def load(port: int, folder: Path, server: psutil.Process) -> None:
    client = JobClient(f"http://127.0.0.1:{port}", ACCESS)
    plan = make_plan(SERVED_MAPS, 0, SERVED_TRACKERS)
    package = Path(client.cluster().staging_folder, "package")
    package.touch()
    paths = {"package": str(package), "inputs": [], "output": str(folder / "out")}
    trackers = [Tracker(number) for number in range(SERVED_TRACKERS)]

    def run_job() -> None:
        job = client.submit(JobRequest(request_id="1", user="u", **paths))
        while not job.state.has_ended:
            job = client.status(job.id, wait_s=30)
        assert job.state is JobState.SUCCEEDED, job.error
        assert job.counters[Counter.SPILLED_RECORDS] == SERVED_MAPS

    for is_idle in (True, False):
        counts, start, cpu_start = [0], time.perf_counter(), sum(server.cpu_times()[:2])
        async with asyncio.TaskGroup() as group:
            players = [group.create_task(play(t, port, plan, counts, is_idle)) for t in trackers]
            await (asyncio.sleep(3) if is_idle else asyncio.to_thread(run_job))
            for player in players:
                player.cancel()
        seconds, cpu_s = time.perf_counter() - start, sum(server.cpu_times()[:2]) - cpu_start
        what, count = ("idle heartbeats", counts[0]) if is_idle else ("maps, stored", SERVED_MAPS)
        label = f"HTTP server, {SERVED_TRACKERS} trackers: {what}"
        report(TOPIC, label, count / seconds, "/s")
        report(TOPIC, f"{label}, by CPU time", count / cpu_s, "/s")
    client.close()


def measure_server() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        server = context.Process(target=serve, args=(Path(folder), theirs))
        server.start()
        theirs.close()
        try:
            uvloop.run(load(ours.recv(), Path(folder), psutil.Process(server.pid)))
        finally:
            server.terminate()
            server.join()


def measure_core() -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        small = pool.submit(simulate, 20_000, 500).result()
        large = pool.submit(simulate, 200_000, 5000).result()
    label = f"core, {TRACKERS:,} trackers, 200,000 maps"
    report(TOPIC, f"{label}: heartbeats", large.heartbeats_per_s, "/s", ">= 5,000")
    report(TOPIC, f"{label}: peak memory", large.peak_bytes / 2**20, "MiB", "< 1,024")
    report(TOPIC, f"{label}: node-local", large.local_share * 100, "%", ">= 98")
    report(TOPIC, f"{label}: longest step", large.longest_step_s, "s")
    report(TOPIC, "core: a heartbeat that ends a map, of 20,000", small.finishing_us, "us")
    report(TOPIC, "core: a heartbeat that ends a map, of 200,000", large.finishing_us, "us", "same")


def main() -> None:
    measure_core()
    measure_server()


if __name__ == "__main__":
    main()
