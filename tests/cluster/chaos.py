"""Rounds of jobs under seeded kills, pauses, restarts and deletions, each compared with a calm run.

A seed fixes which daemons are hit, how and when. What the job is doing just then may vary.
"""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from howdah import Job, JobFailed, task
from howdah.launch.members import members_of
from howdah_common.errors import HowdahError
from howdah_engine.formats import Text
from howdah_jobtracker.resources import work_folder

NODES = 3
MAPS = 12
# What depends on the data alone, unlike times, locality and numbers of attempts.
STEADY_COUNTERS = (
    "lines",
    "words",
    "MAP_INPUT_RECORDS",
    "MAP_OUTPUT_RECORDS",
    "MAP_OUTPUT_BYTES",
    "REDUCE_INPUT_GROUPS",
    "REDUCE_INPUT_RECORDS",
    "REDUCE_OUTPUT_RECORDS",
    "REDUCE_SHUFFLE_BYTES",
    "BYTES_READ",
    "BYTES_WRITTEN",
)
FAULTS_PER_ROUND = 4
DELETIONS_PER_ROUND = 3


def inverted_index(pause_s):
    """Its reducer's output depends on the order of values. It sleeps, to give faults a target."""

    def mapper(line):
        number, *words = line.split()
        task.count("lines")
        if number.endswith("00"):
            task.write("samples", number, len(words))  # So that maps have files to lose too.
            time.sleep(pause_s)
        return [(word, number) for word in words]

    def reducer(word, numbers):
        task.count("words")
        if word.endswith("00"):
            time.sleep(pause_s)
        return word, list(numbers)

    return mapper, reducer


class Chaos:
    def __init__(self, rig):
        self.rig = rig
        self.outputs = {}  # By handle.
        rng = random.Random(0)
        lines = (
            f"{number} " + " ".join(f"w{rng.randrange(3000)}" for _ in range(8))
            for number in range(6000)
        )
        data = "\n".join(lines).encode()
        self.source = rig.put(data)
        self.conf = {"mapreduce.input.fileinputformat.split.maxsize": len(data) // MAPS + 1}
        self.expected = self.outcome(self.submit(pause_s=0))
        assert all(self.expected[1].values()), self.expected[1]

    def submit(self, pause_s):
        mapper, reducer = inverted_index(pause_s)
        job = Job(
            mapper=mapper, reducer=reducer, reducers=4, outputs={"samples": Text()}, conf=self.conf
        )
        handle = self.rig.cluster.submit(job, self.source, output := self.rig.path())
        self.outputs[handle] = output
        return handle

    def outcome(self, handle):
        result = handle.wait()
        counters = {name: result.counters[name] for name in STEADY_COUNTERS}
        store = self.rig.store
        places = [file.place for file in store.list_files(result.path)]
        return {place: store.read(f"{result.path}/{place}") for place in places}, counters

    def delete_files(self, rng, handles, story, is_over):
        """Now and then delete a finished file of the latest job, its task's folder, or all."""
        for _ in range(DELETIONS_PER_ROUND):
            is_over.wait(rng.uniform(0, 2))
            # The parts of reduces are few and come late, so it waits for them on purpose.
            depth, kind = rng.choice([0, 1, 1, 9, 9, 9]), rng.choice(["_m_", "_r_", "_r_"])
            while not is_over.wait(0.05):
                handle = handles[-1]
                work = work_folder(self.outputs[handle], handle.id)
                with contextlib.suppress(HowdahError):  # The NameNode is down, or the file went.
                    places = [file.place for file in self.rig.store.list_files(work)]
                    if places := [p for p in places if kind in p or p.startswith("output/")]:
                        path = "/".join([work, *rng.choice(places).split("/")[:depth]])
                        self.rig.store.delete(path, recursive=True)
                        story.append(f"delete {path.removeprefix(work) or 'the work folder'}")
                        break

    def round(self, seed):
        """Raise unless each job gives the calm run's bytes and counters, or fails for the files
        that were deleted and says so. Return what was done."""
        handles, story, is_over = [self.submit(pause_s=0.1)], [], threading.Event()
        with ThreadPoolExecutor(1) as pool:
            rng = random.Random(f"deletions {seed}")
            deleting = pool.submit(self.delete_files, rng, handles, story, is_over)
            try:
                self.upset_daemons(random.Random(seed), handles, story)
                for handle in handles:
                    self.check(handle, seed, story)
            finally:
                is_over.set()
        deleting.result()
        self.rig.await_tidy()
        return story

    def check(self, handle, seed, story):
        try:
            assert self.outcome(handle) == self.expected, (seed, story)
        except JobFailed as error:
            output = self.outputs[handle]
            is_clear = work_folder(output, handle.id) in str(error) and "deleted" in str(error)
            assert is_clear and not self.rig.store.find(output), (seed, story, str(error))
            story.append(f"{handle.id} failed clearly")

    def upset_daemons(self, rng, handles, story):
        rig = self.rig
        targets = [m for m in members_of(rig.folder, NODES) if m.role != "secondarynamenode"]
        weights = [2 if member.role == "datanode" else 3 for member in targets]
        try:
            for _ in range(FAULTS_PER_ROUND):
                time.sleep(rng.uniform(0, 1.2))
                [member] = rng.choices(targets, weights)
                how = rng.choice(["kill", "kill", "pause", "terminate"])
                story.append(f"{how} {member.name}")
                if how == "terminate":
                    rig.resume()  # Or it might be a paused one, which cannot stop by itself.
                if member.pid():
                    getattr(rig, how)(member.role, member.node)
                # Some outages end before they are noticed, some after, and some overlap the next.
                if (outage_s := rng.choice([None, 0, 0.5, 4])) is not None:
                    time.sleep(outage_s)
                    rig.heal()
                    story.append(f"heal after {outage_s} s")
                    if handles[-1].status().state.has_ended:  # The next fault needs a target.
                        handles.append(self.submit(pause_s=0.1))
        finally:
            rig.heal()
