"""Rounds of jobs under seeded kills, pauses and restarts, each compared with a calm run.

A seed fixes which daemons are hit, how and when. What the job is doing just then may vary.
"""

import random
import time

from howdah import Job, task
from howdah.launch.members import members_of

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


def inverted_index(pause_s):
    """Its reducer's output depends on the order of values. It sleeps, to give faults a target."""

    def mapper(line):
        number, *words = line.split()
        task.count("lines")
        if number.endswith("00"):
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
        job = Job(mapper=mapper, reducer=reducer, reducers=4, conf=self.conf)
        return self.rig.cluster.submit(job, self.source, self.rig.path())

    def outcome(self, handle):
        result = handle.wait()
        counters = {name: result.counters[name] for name in STEADY_COUNTERS}
        return self.rig.files(result.path), counters

    def round(self, seed):
        """Raise unless each job gives the calm run's bytes and counters. Return what was done."""
        rig, rng, story = self.rig, random.Random(seed), []
        handles = [self.submit(pause_s=0.1)]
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
        for handle in handles:
            assert self.outcome(handle) == self.expected, (seed, story)
        rig.await_tidy()
        return story
