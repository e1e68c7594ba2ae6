"""The real core, store and committer, in a process that a simulation can crash and pause.

As in the daemon, a commit takes time, and nothing is told before it. A crash loses the rest.
"""

from pathlib import Path

from howdah_common.errors import Conflict, Unavailable
from howdah_jobtracker.commit import committer
from howdah_jobtracker.core import events, shuffle
from howdah_jobtracker.core.machine import JobTrackerCore
from howdah_jobtracker.resources import work_folder
from howdah_jobtracker.state import history
from howdah_jobtracker.state.database import Store
from tests.jobtracker.invariants import validate

TICK_S = 0.5


class Crash(Exception):
    pass


class Master:
    def __init__(self, world, conf):
        self.world, self.conf = world, conf
        self.store = Store(Path(":memory:"))
        self.lives = 0
        self.paused_until = 0.0
        self.core = None
        self.start()

    def start(self):
        world = self.world
        self.lives += 1
        self.outbox = []
        self.core = JobTrackerCore(self.conf, str(self.lives), world.now)
        self._tell(self.core.recover(self.store.load(), world.wall_ms()))
        self._tick()

    def crash(self):
        if self.core:
            self.core = None
            self.world.after(self.world.chance.choice([0.1, 2, 15]), self.start)

    def _later(self, delay_s, action, *args):
        """Do something in this life of the process, and only while it is not paused."""
        life = self.lives

        def run():
            if self.core and self.lives == life:
                if self.world.now < self.paused_until:
                    self.world.after(self.paused_until - self.world.now + 0.001, run)
                else:
                    action(*args)

        self.world.after(delay_s, run)

    def _tick(self):
        self._step(events.Tick())
        self._later(TICK_S, self._tick)

    def handle(self, event):
        self._later(0, self._step, event)

    def heartbeat(self, heartbeat):
        self.handle(events.Beat(heartbeat, heartbeat))

    def finished_maps(self, query, take):
        def answer():
            try:
                news = shuffle.finished_maps(self.core.cluster, query)
            except Conflict:
                return
            self._tell([lambda: self.world.send(take, news)])

        self._later(0, answer)

    def submit(self, request):
        def submit_once():
            if not history.job_for_request(self.store.connection, request.request_id):
                self._step(events.Submit(request, self.world.wall_ms()))

        self._later(0, submit_once)

    def _step(self, event):
        self.world.trace.append((self.world.now, type(event).__name__))
        instructions = self.core.handle(event, self.world.now)
        validate(self.core.cluster)
        self._check_incarnations()
        self._tell(instructions)

    def _check_incarnations(self):
        for tracker in self.core.cluster.trackers.values():
            assert tracker.incarnation not in tracker.retired, f"{tracker.node} came back to life"

    def _tell(self, instructions):
        self.outbox += instructions
        if self.core.has_changes:
            self._later(self.world.chance.choice([0.001, 0.02, 0.2]), self._commit)
            if self.world.is_stormy and self.world.chance.random() < self.world.crash_rate:
                self._later(self.world.chance.choice([0, 0.01]), self.crash)
        else:
            self._commit()

    def _commit(self):
        if self.core.has_changes:
            self.store.write(self.core.take_changes())
        outbox, self.outbox = self.outbox, []
        for instruction in outbox:
            match instruction:
                case events.Reply(heartbeat, reply):
                    self.world.send(
                        self.world.trackers[heartbeat.node].take_reply, heartbeat, reply
                    )
                case events.FileStep():
                    self._later(self.world.chance.random() / 2, self._take_step, instruction)
                case events.Sweep():
                    self.sweep()
                case events.JobEnded(status):
                    self.world.check_ended(status)
                case _ if callable(instruction):
                    instruction()

    def _take_step(self, step):
        if self.world.is_stormy and self.world.chance.random() < 0.05:
            self.world.killed.add(step.job_id)
            self._step(events.KillJob(step.job_id))
            self._commit()
        try:
            done = committer.carry_out(self.world.files, step)
        except Crash:
            self.crash()
        except Unavailable as error:
            self._step(events.StepDelayed(step.job_id, str(error)))
            self._later(1, self._take_step, step)
        else:
            self._step(done)

    def sweep(self):
        for job in history.jobs_to_sweep(self.store.connection, ended_after_ms=0):
            self.world.files.remove(work_folder(job.request.output, job.id))
