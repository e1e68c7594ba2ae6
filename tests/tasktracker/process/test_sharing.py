"""Attempts that share a process, or a loaded job, behave as if each had started afresh."""

import enum
import json
import os
import random
import re
from collections import Counter
from pathlib import Path

import pytest

import howdah
from howdah import Job, task

MAPS = 6
ONE_SLOT = {"mapreduce.tasktracker.map.tasks.maximum": 1, "mapreduce.map.speculative": False}
SEEN = []


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for number in range(MAPS):
        (folder / str(number)).write_text(f"{number}\n")
    conf = {"mapreduce.input.fileinputformat.split.maxsize": 3}
    with howdah.connect(conf=ONE_SLOT) as cluster:

        def run(mapper, more_conf=None, **options):
            job = Job(mapper=mapper, conf=conf | (more_conf or {}), **options)
            return list(cluster.run(job, str(folder), cluster.temp()))

        yield run


def process():
    """The `os` module would itself keep a job from sharing."""
    return Path("/proc/self").resolve().name


def processes(pairs):
    assert len(pairs) == MAPS
    return len({key for key, _ in pairs})


class Counting:
    made = []

    def __init__(self):
        self.lines = 0
        self.made.append(self)

    def __call__(self, line):
        self.lines += 1
        SEEN.append(line)
        used = Counter(re.findall("a", json.dumps("a")))["a"]
        yield process(), (self.lines, len(self.made), len(SEEN), used)


pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self"), reason="Only Linux shares.")


def test_a_self_contained_job_shares_a_process_but_no_objects(run):
    pairs = run(Counting)
    assert processes(pairs) == 1
    assert [value for _, value in pairs] == [(1, 1, 1, 1)] * MAPS


def test_each_attempt_in_a_process_gets_new_classes(run):
    class Kinds(enum.Enum):
        SEEN = []

    class Marking:
        @classmethod
        def mark(self):
            self.marks = getattr(self, "marks", 0) + 1
            return self.marks

        def __call__(self, line):
            Kinds.SEEN.value.append(line)
            yield process(), (self.mark(), len(Kinds.SEEN.value))

    pairs = run(Marking)
    assert processes(pairs) == 1 and {value for _, value in pairs} == {(1, 1)}


def test_attempts_in_one_process_have_their_own_numbers_folders_and_side_files(run, tmp_path):
    def mapper(_):
        found = sorted(path.name for path in Path().iterdir()), Path("side").read_text()
        Path("left").touch()
        Path("side").write_text("changed")
        task.count("maps")
        yield process(), (found, random.random(), task.attempt_id)

    (tmp_path / "side").write_text("sent")
    pairs = run(mapper, files=[tmp_path / "side"])
    found, numbers, attempts = zip(*(value for _, value in pairs), strict=True)
    assert processes(pairs) == 1 and found == ((["side"], "sent"),) * MAPS
    assert len(set(numbers)) == len(set(attempts)) == MAPS


def test_variables_are_set_afresh_for_each_attempt(run):
    def mapper(_):
        from posixpath import expandvars

        yield process(), expandvars("$GROWS")

    pairs = run(mapper, {"mapreduce.map.env": "GROWS=x$GROWS"})
    assert processes(pairs) == 1 and {value for _, value in pairs} == {"x$GROWS"}


def marks_a_module(_):
    json.marks = getattr(json, "marks", 0) + 1
    yield process(), json.marks


def marks_the_environment(_):
    os.environ["MARKS"] = os.environ.get("MARKS", "") + "x"
    yield process(), len(os.environ["MARKS"])


def marks_a_setting(_):
    import csv

    yield process(), 1 + (csv.field_size_limit(7) == 7)


def marks_its_own_module(_):
    from tests.tasktracker.process import test_sharing

    test_sharing.SEEN.append(1)
    yield process(), len(test_sharing.SEEN)


def takes_much_memory(_):
    yield process(), len(b"x" * (100 << 20)) // (100 << 20)


@pytest.mark.parametrize(
    "mapper",
    [
        marks_a_module,
        marks_the_environment,
        marks_a_setting,
        marks_its_own_module,
        takes_much_memory,
    ],
)
def test_any_other_job_gets_a_process_for_each_attempt(run, mapper):
    pairs = run(mapper)
    assert processes(pairs) == MAPS and {value for _, value in pairs} == {1}
