"""A lasting cluster on free ports whose daemons can be killed, paused and started again."""

import itertools
import os
import signal
from collections import Counter
from contextlib import ExitStack, closing

import howdah
from howdah import Job
from howdah.address import find_cluster
from howdah.launch.lasting import start_cluster, stop_cluster
from howdah.launch.members import MASTER_NODE, Member
from howdah_blockstore.client import StoreClient
from howdah_jobtracker.client import JobClient
from tests.gates import wait_until_gone
from tests.waiting import wait_until

SLOTS = {
    "mapreduce.tasktracker.map.tasks.maximum": 1,
    "mapreduce.tasktracker.reduce.tasks.maximum": 1,
}
# Failures are noticed sooner than by default, and still late enough for a loaded machine.
QUICK = {
    "mapreduce.jobtracker.expire.trackers.interval": 3000,
    "howdah.jobtracker.tracker.set.aside.ms": 2000,
    "dfs.heartbeat.interval": 0.5,
    "dfs.namenode.stale.datanode.interval": 2000,
    "dfs.client.socket-timeout": 3000,
    "mapreduce.reduce.shuffle.read.timeout": 3000,
}
NO_BACKUPS = {"mapreduce.map.speculative": False, "mapreduce.reduce.speculative": False}
LINE_BYTES = 64
A_MAP_PER_LINE = {"mapreduce.input.fileinputformat.split.maxsize": LINE_BYTES}


class Rig(ExitStack):
    def __init__(self, folder, nodes=3, conf=None):
        super().__init__()
        self.folder = folder
        self.file = start_cluster(folder, nodes, conf, free_ports=True)
        self.callback(stop_cluster, folder)
        self.access = find_cluster(folder).access
        self.jobs = self.enter_context(closing(JobClient(self.file.url, self.access, 60)))
        self.store = self.enter_context(closing(StoreClient(self.file.webhdfs, self.access)))
        self.cluster = self.enter_context(howdah.connect(folder))
        self._numbers = itertools.count()
        self._paused, self._reported = set(), set()
        self.callback(self.heal)

    def member(self, role, node=MASTER_NODE):
        return Member(self.folder, role, node)

    def kill(self, role, node=MASTER_NODE):
        pid = self.member(role, node).pid()
        os.kill(pid, signal.SIGKILL)
        self._paused.discard(pid)
        wait_until_gone(pid)

    def terminate(self, role, node=MASTER_NODE):
        pid = self.member(role, node).pid()
        os.kill(pid, signal.SIGTERM)
        wait_until_gone(pid)

    def pause(self, role, node=MASTER_NODE):
        pid = self.member(role, node).pid()
        os.kill(pid, signal.SIGSTOP)
        self._paused.add(pid)

    def resume(self):
        while self._paused:
            os.kill(self._paused.pop(), signal.SIGCONT)

    def heal(self):
        self.resume()
        self.file = start_cluster(self.folder)

    def path(self, name="out"):
        return f"/jobs/{next(self._numbers)}/{name}"

    def put(self, data):
        path = self.path("in")
        self.store.write(path, data)
        return path

    def submit(self, lines, mapper, output=None, overwrite=False, conf=None, **more):
        """A job with one map for each of `lines`, and no backups unless `conf` asks."""
        source = self.put("".join(f"{line:<{LINE_BYTES - 1}}\n" for line in lines).encode())
        job = Job(
            mapper=lambda line: mapper(line.rstrip()),
            conf=A_MAP_PER_LINE | NO_BACKUPS | (conf or {}),
            **more,
        )
        return self.cluster.submit(job, source, output or self.path(), overwrite)

    def attempts(self, handle, kind=None, state=None):
        return [
            attempt
            for attempt in self.jobs.attempts(handle.id)
            if kind in (None, attempt.kind) and state in (None, attempt.state)
        ]

    def await_attempts(self, handle, count, kind, state):
        wait_until(lambda: len(self.attempts(handle, kind, state)) >= count)
        return self.attempts(handle, kind, state)

    def node_of(self, arrival):
        return arrival.job_folder.relative_to(self.folder.resolve()).parts[0]

    def await_lost(self, node):
        wait_until(lambda: {t.node: t.state for t in self.jobs.trackers()}[node] == "lost")

    def files(self, folder):
        """The bytes of each file in `folder`, by name."""
        paths = [entry.path for entry in self.store.children(folder)]
        return {path.rpartition("/")[2]: self.store.read(path) for path in paths}

    def leftovers(self):
        """Slots, local files and store files of jobs, which must all go when they have ended."""
        busy = [t.node for t in self.jobs.trackers() if t.maps_running or t.reduces_running]
        local = [
            f"{folder}/{job}"
            for node in self.folder.glob("node*/tasktracker/local")
            for folder, jobs, _ in os.walk(node)
            for job in jobs
            if job.startswith("job_")
        ]
        try:
            paths = [entry.path for entry in self.store.walk("/")]
        except FileNotFoundError as error:  # A folder is being removed just now.
            return [str(error)]
        stored = [path for path in paths if ".howdah-" in path or "/staging/" in path]
        return busy + local + stored

    def await_tidy(self):
        try:
            wait_until(lambda: set(self.leftovers()) <= self._reported, timeout_s=30)
        except AssertionError:
            self._reported.update(leftovers := self.leftovers())  # Later tests are not to blame.
            raise AssertionError(f"left behind: {leftovers}") from None


def count_words(line):
    return [(word, 1) for word in line.split()]


def counts_in(lines):
    """What `count_words` and `sum` should write."""
    counts = Counter(word for line in lines for word in line.split())
    return sorted(f"{word}\t{count}" for word, count in counts.items())
