"""A job that is slow to load is loaded once, if its attempts cannot tell."""

import itertools
import os
import random
import sys
import textwrap
import time
from contextlib import closing

import psutil
import pytest

import howdah
from howdah import Job, task
from howdah.launch.embedded import EmbeddedCluster
from howdah_jobtracker.client import JobClient
from tests.gates import wait_until, wait_until_gone

MAPS = 8
ONE_SLOT = {f"mapreduce.tasktracker.{kind}.tasks.maximum": 1 for kind in ("map", "reduce")}
ONE_SLOT["mapreduce.map.speculative"] = False
# The client's copy of a module wins, so what a task's own load did is kept outside its globals.
MODULE = """
import os, random, sys, time
def burn():
    start = os.times().user
    while os.times().user < start + 0.04:
        sum(range(100_000))
if "howdah_tasktracker.process.child" in sys.modules:
    burn()
    sys.loaded_by = int(os.readlink("/proc/self"))
    print("loading")
    os.environ["SET_BY_LOAD"] = "yes"
{more}
seen = []
"""
_numbers = itertools.count()

pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self"), reason="It needs Linux.")


def look(module):
    """What a task sees. The first waits until the template is ready, or has given up."""
    module.seen.append(1)
    if task.conf["mapreduce.task.partition"] == "0":
        while not os.path.exists("../../template-both/scratch/printed") or any(
            map(is_loading, psutil.Process().parent().children())
        ):
            time.sleep(0.005)
    return {
        "pid": os.getpid(),
        "loaded by": sys.loaded_by,
        "seen": len(module.seen),
        "variable": os.environ["SET_BY_LOAD"],
        "folder": os.getcwd() if os.getcwd() == os.environ["PWD"] else None,
    }


def is_loading(process):
    try:
        return "template-both" in process.cwd() and not process.children()
    except psutil.Error:
        return False


class Rig:
    def __init__(self, address, cluster, folder):
        self.address, self.cluster, self.folder = address, cluster, folder

    def job(self, more="", also=lambda: None, **options):
        name = f"slow_module_{next(_numbers)}"
        (self.folder / f"{name}.py").write_text(MODULE.format(more=textwrap.indent(more, "    ")))
        module = __import__(name)
        conf = {"mapreduce.input.fileinputformat.split.maxsize": 3}
        return Job(mapper=lambda _: (also(), look(module)), conf=conf, **options)

    def submit(self, job, **options):
        return self.cluster.submit(job, str(self.folder / "in"), self.cluster.temp(), **options)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("templates")
    (folder / "in").mkdir()
    for number in range(MAPS):
        (folder / "in" / str(number)).write_text(f"{number}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.setenv("HOWDAH_CACHE_DIR", str(folder / "cache"))
        embedded = EmbeddedCluster(ONE_SLOT)
        try:
            address = embedded.start()
            with howdah.connect(address.url, token=address.access.token) as cluster:
                yield Rig(address, cluster, folder)
        finally:
            embedded.stop()


def column(pairs, name):
    return [facts[name] for _, facts in pairs]


def test_forks_of_a_template_start_as_if_each_had_loaded_the_job(rig):
    job = rig.job(also=lambda: random.random())
    numbers = []
    for _ in range(2):
        handle = rig.submit(job)
        pairs = list(handle.wait())
        [template] = set(column(pairs, "loaded by")[1:])
        assert template not in column(pairs, "pid")
        assert set(column(pairs, "seen")) == {1} and set(column(pairs, "variable")) == {"yes"}
        for name in ("pid", "folder"):
            assert len(set(column(pairs, name))) == MAPS
        numbers += [number for number, _ in pairs]
        wait_until_gone(template)
    assert len(set(numbers)) == 2 * MAPS
    with closing(JobClient(rig.address.url, rig.address.access)) as jobs:
        last = [attempt for attempt in jobs.attempts(handle.id) if attempt.kind == "map"][-1]
        assert jobs.log(last.id).data == b"loading\n"


def test_kept_work_of_a_fork_depends_on_what_the_template_read(rig):
    (rig.folder / "table").write_text("one")
    backwards = str(rig.folder / "table")[::-1]  # A path in the source would be tracked anyway.
    job = rig.job(f"open({backwards!r}[::-1]).close()")
    first = rig.submit(job, resume=True).wait()
    assert len(set(column(list(first), "loaded by")[1:])) == 1
    (rig.folder / "in" / "7").write_text("8\n")
    # The first map runs again too, since it looked into its job's folder.
    assert rig.submit(job, resume=True).wait().counters["REUSED_MAPS"] == MAPS - 2
    (rig.folder / "table").write_text("two")
    assert not rig.submit(job, resume=True).wait().counters["REUSED_MAPS"]


@pytest.mark.parametrize(
    "more",
    [
        "import threading; threading.Thread(target=time.sleep, args=[60], daemon=True).start()",
        "sys.kept = open(__file__)",
        "sys.kept = random.Random.__new__(random.Random)",
        "import numpy.random; numpy.random.random()",
        "import uuid; uuid.uuid4()",
        "os.path.abspath('work')",
        "open('made', 'w').close()",
        "import mmap; sys.kept = mmap.mmap(-1, 8)",
        "time.strftime('%H:%M:%S')",
        "time.process_time()",
    ],
)
def test_a_load_that_forks_would_share_wrongly_is_repeated(rig, more):
    pairs = list(rig.submit(rig.job(more)).wait())
    assert column(pairs, "loaded by") == column(pairs, "pid")


def test_a_node_holds_no_more_templates_than_it_has_slots(rig):
    go = rig.folder / "go"

    def held_up(key, values):
        while not go.exists():
            time.sleep(0.005)
        yield key, len({facts["loaded by"] for facts in values})

    waiting = []
    for _ in range(2):
        waiting.append(rig.submit(rig.job(reducer=held_up, reducers=1)))
        wait_until(lambda: waiting[-1].status().maps_done == MAPS)
    third = rig.job()
    slow = third.mapper
    third.mapper = lambda _: (slow and None, os.path.exists("../../template-both"))
    try:
        assert list(rig.submit(third).wait()) == [(None, False)] * MAPS
    finally:
        go.touch()
    assert [list(handle.wait()) for handle in waiting] == [[(None, 2)]] * 2


def test_a_job_outlives_its_template(rig):
    def kill_template():
        if task.attempt_id.endswith("m_000005_0"):
            os.kill(sys.loaded_by, 9)
            psutil.Process().wait(60)

    pairs = list(rig.submit(rig.job(also=kill_template)).wait())
    assert column(pairs, "loaded by")[5:] == column(pairs, "pid")[5:] and len(pairs) == MAPS
