"""TaskTrackers that keep the protocol, and the jobs that they pretend to run.

A map's output is one token, and a reduce writes the tokens that it fetched. So the published parts
show exactly which attempts' output each reduce used.
"""

from dataclasses import dataclass, field

from howdah_engine.protocol.messages import (
    Cause,
    Columns,
    Culprit,
    Failure,
    Kind,
    Manifest,
    Outcome,
    Plan,
    Progress,
    Split,
)
from howdah_jobtracker.protocol import (
    AttemptReport,
    FetchFailure,
    FetchProblem,
    FinishedMapsQuery,
    Heartbeat,
)
from tests.simulation.jobtracker_files import size_of

POLL_S = 1.5
REPLY_TIMEOUT_S = 4.0


@dataclass
class Script:
    """What a job is, and how its tasks behave."""

    splits: list
    reducers: int
    is_random: bool  # Its maps give other output each time.
    deadly_map: int | None  # One record of this map kills the process.
    skips: int
    has_side_files: bool  # Each map also puts its token in the output.
    flaky: set  # (kind, index) of tasks whose first attempt raises.

    @property
    def has_columns(self):
        return len(self.splits) % 2 == 1

    @property
    def must_fail(self):
        return self.deadly_map is not None and not self.skips


@dataclass
class Process:
    assignment: object
    duration_s: float
    started_at: float | None = None  # A reduce starts its work once it has fetched.
    cursor: str = ""
    sources: dict = field(default_factory=dict)
    fetched: dict = field(default_factory=dict)
    outcome: Outcome | None = None


class ModelTracker:
    def __init__(self, world, node):
        chance = world.chance
        self.world, self.node = world, node
        self.rack = chance.choice(["/a", "/b"])
        self.slots = {Kind.MAP: chance.randint(1, 2), Kind.REDUCE: chance.randint(1, 2)}
        self.slowness = 8 if chance.random() < 0.15 else 1
        self.away_until = 0.0  # Paused or dead.
        self.pauses_attempts = chance.random() < 0.5  # Or else they go on without it.
        self.lives = 0
        self.reset()

    def reset(self):
        self.lives += 1
        self.sequence = 0
        self.processes = {}
        self.started = set()
        self.outputs = {}  # Each map attempt's job and token.
        self.jobs = set()

    @property
    def is_away(self):
        return self.world.now < self.away_until

    def go_away(self, seconds, dies):
        if dies:
            self.reset()
        self.away_until = max(self.away_until, self.world.now + seconds)
        self.world.after(self.away_until - self.world.now + 0.001, self.beat)

    def beat(self):
        if self.is_away:
            return
        self.sequence += 1
        heartbeat = Heartbeat(
            node=self.node,
            incarnation=str(self.lives),
            sequence=self.sequence,
            url=f"http://{self.node}",
            rack=self.rack,
            python="3.11",
            map_slots=self.slots[Kind.MAP],
            reduce_slots=self.slots[Kind.REDUCE],
            attempts=[self._report(process) for process in self.processes.values()],
            jobs=sorted(self.jobs),
            hold_s=1.5 if self.processes else 3,
        )
        self.world.send(self.world.master.heartbeat, heartbeat)
        self.world.after(REPLY_TIMEOUT_S, self._time_out, heartbeat)

    def _is_latest(self, heartbeat):
        return (heartbeat.incarnation, heartbeat.sequence) == (str(self.lives), self.sequence)

    def _time_out(self, heartbeat):
        if self._is_latest(heartbeat):
            self.beat()

    def _report(self, process):
        assignment = process.assignment
        if process.started_at is None:
            progress = Progress(phase="shuffle")
        else:
            fraction = min((self.world.now - process.started_at) / process.duration_s, 1)
            progress = Progress(fraction=fraction, phase=assignment.kind, counters={"live": 1})
        return AttemptReport(
            attempt_id=assignment.attempt_id, progress=progress, outcome=process.outcome
        )

    def take_reply(self, heartbeat, reply):
        if self.is_away or not self._is_latest(heartbeat):
            return
        if reply.rejoin:
            self.reset()
        for attempt_id in reply.acknowledged:
            self.processes.pop(attempt_id, None)
        for attempt_id in reply.kill:
            if process := self.processes.get(attempt_id):
                killed = Outcome(failure=Failure(cause=Cause.KILLED, message="Killed."))
                self.world.after(self.world.chance.random() / 2, self._end, process, killed)
        for job in reply.purge:
            assert self.world.stored_status(job).state.has_ended, f"{job} is purged too soon"
            self.jobs.discard(job)
            self.outputs = {key: kept for key, kept in self.outputs.items() if kept[0] != job}
        for assignment in reply.launch:
            if assignment.attempt_id not in self.started:
                self._launch(assignment)
        self.beat()

    def _launch(self, assignment):
        self.world.record_launch(assignment)
        self.started.add(assignment.attempt_id)
        self.jobs.add(assignment.job_id)
        process = Process(assignment, self.world.chance.uniform(0.2, 1.2) * self.slowness)
        self.processes[assignment.attempt_id] = process
        is_reduce = assignment.kind is Kind.REDUCE
        alike = [
            p for p in self.processes.values() if (p.assignment.kind is Kind.REDUCE) == is_reduce
        ]
        limit = self.slots[Kind.REDUCE if is_reduce else Kind.MAP]
        assert sum(not other.outcome for other in alike) <= limit, f"{self.node} is overbooked"
        if is_reduce:
            self._poll(process)
        else:
            self._work(process)

    def _is_running(self, process):
        return self.processes.get(process.assignment.attempt_id) is process and not process.outcome

    def _poll(self, process):
        if not self._is_running(process) or process.started_at is not None:
            return
        query = FinishedMapsQuery(attempt_id=process.assignment.attempt_id, cursor=process.cursor)
        self.world.send(self.world.master.finished_maps, query, lambda m: self._fetch(process, m))
        self.world.after(POLL_S, self._poll, process)

    def _fetch(self, process, news):
        if not self._is_running(process) or process.started_at is not None:
            return
        process.cursor = news.cursor
        for index, attempt_id, url in news.maps:
            known = process.sources.get(index)
            if not known or _number(known[0]) < _number(attempt_id):
                process.sources[index] = attempt_id, url
        for index, (attempt_id, url) in process.sources.items():
            if index not in process.fetched:
                self._fetch_one(process, index, attempt_id, url)
        if len(process.fetched) == process.assignment.maps:
            self._work(process)

    def _fetch_one(self, process, index, attempt_id, url):
        source = self.world.trackers[url.removeprefix("http://")]
        is_reached = not source.is_away and {self.node, source.node} != self.world.cut
        if is_reached and attempt_id in source.outputs:
            process.fetched[index] = source.outputs[attempt_id][1]
            return
        failure = FetchFailure(
            attempt_id=process.assignment.attempt_id,
            map_attempt_ids=[attempt_id],
            problem=FetchProblem.DAMAGED if is_reached else FetchProblem.UNREACHABLE,
            message="No luck.",
        )
        self.world.send(self.world.master.handle, failure)

    def _work(self, process):
        process.started_at = self.world.now
        self.world.after(process.duration_s, self._finish, process)

    def _finish(self, process):
        if self.is_away and self.pauses_attempts:
            self.world.after(self.away_until - self.world.now + 0.0005, self._finish, process)
        elif self._is_running(process):
            self._end(process, self._outcome(process))

    def _end(self, process, outcome):
        if self._is_running(process):
            process.outcome = outcome
            self.beat()

    def _outcome(self, process):
        assignment, world = process.assignment, self.world
        script, index = world.scripts[assignment.package], assignment.index
        if assignment.kind is Kind.PLAN:
            splits = [Split(label="in", size_bytes=9, nodes=n, data=b"") for n in script.splits]
            sizes = {"reducers": script.reducers, "skip_bad_records": script.skips}
            return Outcome(plan=Plan(name="job", conf=assignment.conf, splits=splits, **sizes))
        if failure := self._failure(script, assignment):
            self._write(assignment, {f"part-{index}": "half"})
            return Outcome(failure=failure, counters={assignment.kind.value: 1000})
        outcome = self._taken_over(assignment) or self._run(script, process)
        return self._with_columns(assignment, outcome) if script.has_columns else outcome

    def _taken_over(self, assignment):
        if not (merge := assignment.merge) or not merge.outcome:
            return None
        sizes = merge.outcome.manifest.files
        files = {path: self.world.files.files.get(f"{merge.folder}/{path}") for path in sizes}
        if {path: size_of(data) for path, data in files.items()} != sizes:
            return None
        return merge.outcome.model_copy(update={"manifest": self._write(assignment, files)})

    def _with_columns(self, assignment, outcome):
        """Every task also writes to a table, with one of three columns, each a byte."""
        others = assignment.merge.columns["table"] if assignment.merge else []
        own = bytes([assignment.index % 3])
        names = bytes(dict.fromkeys(b"".join([*(each.needed for each in others), own])))
        part = self._write(assignment, {f"_table/{assignment.kind}-{assignment.index}": [*names]})
        columns = {"table": Columns(written=names, needed=names, is_merged=bool(others))}
        manifest = Manifest(files=outcome.manifest.files | part.files)
        return outcome.model_copy(update={"manifest": manifest, "columns": columns})

    def _run(self, script, process):
        assignment, world, index = process.assignment, self.world, process.assignment.index
        counters = {assignment.kind.value: 1}
        if assignment.kind is Kind.REDUCE:
            files = {f"part-{index}": [process.fetched[n] for n in range(assignment.maps)]}
            return Outcome(counters=counters, manifest=self._write(assignment, files))
        token = world.chance.getrandbits(60) if script.is_random else index
        files = {f"_side/part-{index}": [token]} if script.has_side_files else {}
        if script.reducers:
            self.outputs[assignment.attempt_id] = assignment.job_id, token
        else:
            files[f"part-{index}"] = [token]
        manifest, skipped = self._write(assignment, files), len(assignment.skips)
        return Outcome(counters=counters, manifest=manifest, checksum=token, skipped=skipped)

    def _write(self, assignment, files):
        for path, data in files.items():
            self.world.files.write(f"{assignment.attempt_output}/{path}", data)
        return Manifest(files={path: size_of(data) for path, data in files.items()})

    def _failure(self, script, assignment):
        if self.world.is_stormy and self.world.chance.random() < 0.03:
            return Failure(cause=Cause.NODE, message="The disk is full.")
        if assignment.kind is Kind.MAP and assignment.index == script.deadly_map:
            if assignment.skips:
                return None
            culprit = Culprit(position=7) if assignment.careful else None
            return Failure(cause=Cause.CRASH, message="A deadly record.", culprit=culprit)
        if (assignment.kind, assignment.index) in script.flaky and not assignment.careful:
            return Failure(cause=Cause.EXCEPTION, message=f"Bad luck in {assignment.attempt_id}.")
        return None


def _number(attempt_id):
    return int(attempt_id.rpartition("_")[2])
