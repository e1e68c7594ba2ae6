"""The core on a fake clock, with trackers whose attempts end when a test says so.

Every step is validated and stored, so a test may restart the core at any point.
"""

import itertools
from collections import deque
from pathlib import Path

from howdah_engine.protocol.messages import (
    Cause,
    Culprit,
    Failure,
    JobRequest,
    Kind,
    Outcome,
    Plan,
    Progress,
    Split,
)
from howdah_jobtracker.core import events, lifecycle, shuffle, views
from howdah_jobtracker.core.machine import JobTrackerCore
from howdah_jobtracker.protocol import AttemptReport, FetchFailure, FinishedMapsQuery, Heartbeat
from howdah_jobtracker.state import history
from howdah_jobtracker.state.database import Store
from tests.jobtracker.invariants import validate

TICK_S = 0.125
WALL_MS = 1_700_000_000_000


def failure(cause=Cause.EXCEPTION, message="ValueError: bad", at=None, **fields):
    culprit = None if at is None else Culprit(position=at, place=f"in, line {at}")
    return Failure(cause=cause, message=message, culprit=culprit, **fields)


class Node:
    """Like a real tracker, it always has a heartbeat waiting. Plans and kills take no time."""

    def __init__(self, rig, name, map_slots=1, reduce_slots=1, rack="/rack", python="3.11", gpus=0):
        self.rig, self.name = rig, name
        self.facts = {"map_slots": map_slots, "reduce_slots": reduce_slots, "python": python}
        self.facts |= {"node": name, "rack": rack, "url": f"http://{name}", "gpus": gpus}
        self.is_silent = False
        self.runs_plans = True
        self.incarnations = 0
        self.started = []
        self.restart()

    def restart(self):
        self.incarnations += 1
        self.sequence = 0
        self.running, self.reports, self.jobs = {}, {}, set()
        self.beat()

    def heartbeat(self):
        self.sequence += 1
        return Heartbeat(
            incarnation=str(self.incarnations),
            sequence=self.sequence,
            attempts=list(self.reports.values()),
            jobs=sorted(self.jobs),
            hold_s=3,
            **self.facts,
        )

    def beat(self):
        heartbeat = self.heartbeat()
        self.rig.handle(events.Beat(heartbeat, (self, heartbeat.incarnation, heartbeat.sequence)))

    def take(self, incarnation, sequence, reply):
        if self.is_silent or (incarnation, sequence) != (str(self.incarnations), self.sequence):
            return
        if reply.rejoin:
            self.restart()
            return
        for attempt_id in reply.acknowledged + reply.kill:
            self.running.pop(attempt_id, None)
            self.reports.pop(attempt_id, None)
        self.jobs -= set(reply.purge)
        for assignment in reply.launch:
            assert assignment.attempt_id not in [a.attempt_id for a in self.started]
            self.started.append(assignment)
            self.jobs.add(assignment.job_id)
            self.running[assignment.attempt_id] = assignment
            self.reports[assignment.attempt_id] = AttemptReport(attempt_id=assignment.attempt_id)
            if assignment.kind is Kind.PLAN and self.runs_plans:
                self.end(assignment, plan=self.rig.plans[assignment.package](assignment))
        self.beat()

    def end(self, assignment, **fields):
        attempt_id = assignment.attempt_id
        del self.running[attempt_id]
        self.reports[attempt_id] = AttemptReport(attempt_id=attempt_id, outcome=Outcome(**fields))

    def wake(self):
        self.is_silent = False
        self.beat()


class Rig:
    def __init__(self, conf=None, nodes=0, is_embedded=False, **node_facts):
        self.conf, self.is_embedded = conf or {}, is_embedded
        self.store = Store(Path(":memory:"))
        self.now = 0.0
        self.nodes, self.plans = {}, {}
        self.steps = []  # Every file step that was ordered.
        self.held_step = ()  # File steps of this class do not end by themselves.
        self._stamps = itertools.count(1)
        self._instructions = deque()
        self._is_draining = False
        self.restart()
        for number in range(1, nodes + 1):
            self.add_node(f"node{number}", **node_facts)

    def restart(self, wall_ms=None):
        self.core = JobTrackerCore(self.conf, str(next(self._stamps)), self.now, self.is_embedded)
        self.cluster = self.core.cluster
        self._settle(self.core.recover(self.store.load(), wall_ms or self.wall_ms))
        for node in self.nodes.values():
            if not node.is_silent:
                node.beat()

    @property
    def wall_ms(self):
        return WALL_MS + round(self.now * 1000)

    def add_node(self, name, **facts):
        self.nodes[name] = Node(self, name, **facts)
        return self.nodes[name]

    def handle(self, event):
        self._settle(self.core.handle(event, self.now))

    def _settle(self, instructions):
        validate(self.core.cluster)
        if self.core.has_changes:
            self.store.write(self.core.take_changes())
        self._instructions += instructions
        if self._is_draining:
            return
        self._is_draining = True
        while self._instructions:
            match instruction := self._instructions.popleft():
                case events.Reply((node, incarnation, sequence), reply):
                    node.take(incarnation, sequence, reply)
                case events.FileStep():
                    self.steps.append(instruction)
                    if not isinstance(instruction, self.held_step):
                        self.handle(events.StepDone(instruction.job_id, staged_version="1"))
        self._is_draining = False

    def advance(self, seconds):
        for _ in range(round(seconds / TICK_S)):
            self.now += TICK_S
            self.handle(events.Tick())

    def submit(
        self, maps=1, reducers=0, skip_bad_records=0, own_conf=None, combining=None, **fields
    ):
        """`maps` is a number, or a list with each split's nodes or its `Split`."""
        name = f"/staging/{len(self.plans)}"
        splits = [
            split
            if isinstance(split, Split)
            else Split(label=f"in:{index}", size_bytes=100, nodes=split, data=b"")
            for index, split in enumerate([[]] * maps if isinstance(maps, int) else maps)
        ]
        self.plans[name] = lambda assignment: Plan(
            name="job",
            conf=assignment.conf | (own_conf or {}) | assignment.overrides,
            splits=splits,
            reducers=reducers,
            skip_bad_records=skip_bad_records,
            combining=combining,
        )
        defaults = {"request_id": name, "package": name, "inputs": ["/in"], "user": "ada"}
        request = JobRequest(**defaults | {"output": f"/out{len(self.plans)}"} | fields)
        self.handle(events.Submit(request, self.wall_ms))
        return lifecycle.find_request(self.cluster, request.request_id).id

    def running(self, kind=None, job=None):
        """What the nodes that are awake run, in the order of tasks."""
        found = [
            assignment
            for node in self.nodes.values()
            for assignment in node.running.values()
            if not node.is_silent and kind in (None, assignment.kind)
            if job in (None, assignment.job_id)
        ]
        return sorted(found, key=lambda assignment: assignment.attempt_id)

    def only(self, kind=None, job=None):
        [assignment] = self.running(kind, job)
        return assignment

    def node_of(self, assignment):
        return next(node for node in self.nodes.values() if assignment in node.started)

    def finish(self, assignment, **fields):
        node = self.node_of(assignment)
        node.end(assignment, **{"counters": {assignment.kind.value: 1}} | fields)
        node.beat()

    def fail(self, assignment, *args, **fields):
        self.finish(assignment, failure=failure(*args, **fields))

    def finish_all(self, kind=None, job=None):
        while running := self.running(kind, job):
            self.finish(running[0])

    def report(self, assignment, **progress):
        node, attempt_id = self.node_of(assignment), assignment.attempt_id
        node.reports[attempt_id] = AttemptReport(
            attempt_id=attempt_id, progress=Progress(**progress)
        )
        node.beat()

    def finished_maps(self, reduce, cursor=""):
        query = FinishedMapsQuery(attempt_id=reduce.attempt_id, cursor=cursor)
        return shuffle.finished_maps(self.cluster, query)

    def complain(self, reduce, problem, *map_attempt_ids):
        self.handle(
            FetchFailure(
                attempt_id=reduce.attempt_id,
                map_attempt_ids=map_attempt_ids,
                problem=problem,
                message="No luck.",
            )
        )

    def status(self, job):
        if live := self.cluster.jobs.get(job):
            return views.job_status(self.cluster, live)
        return history.job_status(self.store.connection, job)

    def attempts(self, job, kind=None):
        rows = history.attempts(self.store.connection, job, kind, None, 0, 10**6)
        return [views.attempt_status(row) for row in rows]

    def states(self, job, kind):
        return [attempt.state for attempt in self.attempts(job, kind)]

    def tracker_state(self, name):
        tracker = self.cluster.trackers.get(name) or self.cluster.lost[name]
        return views.tracker_status(self.cluster, tracker).state
