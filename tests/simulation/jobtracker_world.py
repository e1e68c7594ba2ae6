"""One seed's cluster: its clock, network, jobs and faults, and what must hold at the end.

Faults strike during a storm. In the calm after it every job must end.
"""

import heapq
import itertools
import posixpath
import random

from howdah_common.errors import Unavailable
from howdah_engine.protocol.messages import JobRequest, Kind
from howdah_jobtracker.core import events
from howdah_jobtracker.resources import JobSearch, JobState
from howdah_jobtracker.state import catalog, history
from tests.jobtracker.invariants import story
from tests.simulation.jobtracker_files import MemoryFiles
from tests.simulation.jobtracker_master import Crash, Master
from tests.simulation.jobtracker_trackers import ModelTracker, Script

STORM_S = 25
DEADLINE_S = 400
# A storm may, rarely, take one task past a limit that keeps a job from looping for ever.
LIMITS = "No node could run", "differed each time", "Files were lost"


class World:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.now = 0.0
        self.trace = []
        self._agenda, self._order = [], itertools.count()
        self.loss_rate = chance.choice([0, 0.03, 0.15])
        self.crash_rate = chance.choice([0, 0.01, 0.05])
        self.damage_rate = chance.choice([0, 0.01, 0.04])
        self.clock_error_ms = 0
        self.cut = set()
        self.files = MemoryFiles()
        self.files.after_change = self._upset_file_step
        self.checkpoint = self.files.snapshot()
        self.scripts, self.requests, self.killed = {}, [], set()
        self.launched = set()
        self.outputs_at_end = {}
        names = [f"node{number}" for number in range(chance.randint(1, 4))]
        self.trackers = {name: ModelTracker(self, name) for name in names}
        self.master = Master(
            self, {"mapreduce.jobtracker.taskscheduler": chance.choice(["fair", "fifo"])}
        )
        for tracker in self.trackers.values():
            self.after(chance.random(), tracker.beat)
        for number in range(chance.randint(1, 3)):
            self.after(chance.uniform(0, 15), self._submit, self._invent_job(number))
        for _ in range(chance.randint(0, 14)):
            self.after(chance.uniform(0, STORM_S), self._strike)
        for _ in range(chance.choice([0, 3, 12])):
            self.after(chance.uniform(0, STORM_S), self._damage_files)

    @property
    def is_stormy(self):
        return self.now < STORM_S

    def wall_ms(self):
        return 1_700_000_000_000 + round(self.now * 1000) + self.clock_error_ms

    def after(self, delay_s, action, *args):
        heapq.heappush(self._agenda, (self.now + delay_s, next(self._order), action, args))

    def send(self, deliver, *args):
        """In a storm a message may be lost, late, or doubled."""
        rate = self.loss_rate if self.is_stormy else 0
        for _ in range(self.chance.choices([0, 1, 2], [rate, 1, rate])[0]):
            is_late = self.chance.random() < rate
            self.after(self.chance.uniform(0, 12 if is_late else 0.01), deliver, *args)

    def _invent_job(self, number):
        chance, nodes = self.chance, [*self.trackers, "no tracker"]
        maps, reducers = chance.randint(0, 14), chance.randint(0, 4)
        tasks = [(Kind.MAP, n) for n in range(maps)] + [(Kind.REDUCE, n) for n in range(reducers)]
        package, output = f"/staging/{number}", f"/data/out{number}"
        self.scripts[package] = Script(
            splits=[chance.sample(nodes, chance.randint(0, 2)) for _ in range(maps)],
            reducers=reducers,
            is_random=chance.random() < 0.3,
            deadly_map=chance.randrange(maps) if maps and chance.random() < 0.25 else None,
            skips=chance.choice([0, 1, 1]),
            has_side_files=chance.random() < 0.4,
            flaky={task for task in tasks if chance.random() < 0.1},
        )
        self.files.write(package, "package")
        if overwrite := chance.random() < 0.3:
            self.files.write(f"{output}/_SUCCESS", "old")
        paths = {"package": package, "inputs": ["/in"], "output": output, "overwrite": overwrite}
        self.requests.append(JobRequest(request_id=package, user=chance.choice("ab"), **paths))
        return self.requests[-1]

    def _job_of(self, request):
        return history.job_for_request(self.master.store.connection, request.request_id)

    def _submit(self, request):
        if not self._job_of(request):
            self.send(self.master.submit, request)
            self.after(2, self._submit, request)

    def _strike(self):
        chance = self.chance
        tracker = chance.choice(list(self.trackers.values()))
        seconds = chance.choice([0.1, 4, 14, 30])
        match chance.choice(
            ["die", "die", "pause", "crash", "stop", "rot", "cut", "kill", "clock"]
        ):
            case "die":
                tracker.go_away(seconds, dies=True)
            case "pause":
                tracker.go_away(seconds, dies=False)
            case "crash":
                self.master.crash()
            case "stop":
                self.master.paused_until = max(self.master.paused_until, self.now + seconds)
            case "rot" if tracker.outputs:
                del tracker.outputs[chance.choice(list(tracker.outputs))]
            case "cut" if len(self.trackers) > 1 and not self.cut:  # It never heals.
                self.cut = set(chance.sample(list(self.trackers), 2))
            case "kill" if tracker.processes:
                assignment = chance.choice(list(tracker.processes.values())).assignment
                if chance.random() < 0.5:
                    self.killed.add(assignment.job_id)
                    self.send(self.master.handle, events.KillJob(assignment.job_id))
                else:
                    self.send(self.master.handle, events.StopAttempt(assignment.attempt_id, False))
            case "clock":
                self.clock_error_ms = chance.randint(-(10**7), 10**7)

    def _damage_files(self):
        """Only in the hidden folders, since a published output is its user's to change."""
        chance, files = self.chance, self.files
        if not (hidden := [path for path in files.files if ".howdah" in path]):
            return
        path = chance.choice(hidden)
        names = path.split("/")
        match chance.choice(["delete", "folder", "resize", "add", "save", "restore"]):
            case "delete":
                files.remove(path)
            case "folder":  # The job's hidden folder, or one in it.
                files.remove("/".join(names[: chance.choice([3, 4, 4])]))
            case "resize" if names[-1] != "_SUCCESS":
                files.write(path, ["damaged"] * 99)
            case "add":
                files.write(f"{posixpath.dirname(path)}/stray", "stray")
            case "save":
                self.checkpoint = files.snapshot()
            case "restore":
                files.restore(self.checkpoint, "/".join(names[:3]))

    def _upset_file_step(self):
        self._check_outputs_are_whole()
        if self.is_stormy and self.chance.random() < self.damage_rate:
            self._damage_files()
        if self.is_stormy and self.chance.random() < 0.1:
            raise self.chance.choice([Crash(), Unavailable("The reply was lost.")])

    def stored_status(self, job):
        return history.job_status(self.master.store.connection, job)

    def record_launch(self, assignment):
        attempt_id = assignment.attempt_id
        assert attempt_id not in self.launched, f"{attempt_id} starts twice"
        assert history.attempt(self.master.store.connection, attempt_id), "told before stored"
        self.launched.add(attempt_id)

    def _output(self, request):
        files = self.files.below(request.output)
        return {path.removeprefix(f"{request.output}/"): data for path, data in files.items()}

    def _is_published(self, request):
        return self._output(request) != ({"_SUCCESS": "old"} if request.overwrite else {})

    def _check_outputs_are_whole(self):
        for request in filter(self._is_published, self.requests):
            script, output = self.scripts[request.package], self._output(request)
            parts = [f"part-{n}" for n in range(script.reducers or len(script.splits))]
            sides = [f"_side/part-{n}" for n in range(len(script.splits)) if script.has_side_files]
            tables = {path: data for path, data in output.items() if path.startswith("_table/")}
            assert len(tables) == script.has_columns * (len(script.splits) + script.reducers)
            columns = list(range(min(3, max(len(script.splits), script.reducers))))
            assert all(data == columns for data in tables.values()), "the parts' columns differ"
            assert set(output) == {"_SUCCESS", *parts, *sides, *tables}
            assert not any(data == "half" or "damaged" in (data or ()) for data in output.values())
            tokens = [output[part] for part in parts]
            if script.reducers:
                assert tokens == tokens[:1] * len(parts), "reduces saw different map output"
            seen = tokens[0] if script.reducers else [token for [token] in tokens]
            assert script.is_random or seen == list(range(len(script.splits)))
            assert not sides or seen == [output[side][0] for side in sides], "two attempts mixed"

    def check_ended(self, status):
        [request] = [request for request in self.requests if request.output == status.output]
        script = self.scripts[request.package]
        assert self._is_published(request) == (status.state is JobState.SUCCEEDED), status
        assert status.elapsed_ms >= 0
        self.outputs_at_end[request.package] = self._output(request)
        if status.state is JobState.KILLED:
            assert status.id in self.killed
        elif status.state is JobState.FAILED:
            is_expected = script.must_fail and status.error == "A deadly record."
            assert is_expected or any(limit in status.error for limit in LIMITS), status.error
        else:
            counted = status.counters.get("map", 0), status.counters.get("reduce", 0)
            assert counted == (len(script.splits), script.reducers) and not script.must_fail
            assert "live" not in status.counters

    def _is_at_rest(self):
        core = self.master.core
        return (
            len(self.outputs_at_end) == len(self.requests)
            and not any(t.processes or t.jobs or t.is_away for t in self.trackers.values())
            and core
            and not any(tracker.busy.total() for tracker in core.cluster.trackers.values())
        )

    def run(self):
        """Return each job's last status."""
        while not self._is_at_rest():
            self.now, _, action, args = heapq.heappop(self._agenda)
            assert self.now < DEADLINE_S, "the jobs do not end:\n" + story(
                self.master.core.cluster, ""
            )
            action(*args)
        self.master.sweep()  # The janitor's round.
        for request in self.requests:
            assert self._output(request) == self.outputs_at_end[request.package]
        left = [p for p in [*self.files.files, *self.files.folders] if ".howdah" in p]
        assert not left and not self.files.below("/staging")
        jobs = catalog.find(self.master.store.connection, JobSearch()).jobs
        assert len(jobs) == len(self.requests)
        return jobs
