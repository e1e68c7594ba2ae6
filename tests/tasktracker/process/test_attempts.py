"""Attempts as real processes, under the TaskTracker of an embedded cluster."""

import ctypes
import gc
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx
import numpy.random
import psutil
import pytest

import howdah
from howdah import Job
from howdah.launch.embedded import EmbeddedCluster
from howdah_jobtracker.client import JobClient
from howdah_tasktracker.local.leftovers import remove_tree
from tests.gates import Gate, wait_until_gone
from tests.needs import need
from tests.waiting import wait_until

ONE_TRY = {"mapreduce.map.maxattempts": 1}
MIB = 1 << 20


class Tracker:
    def __init__(self, address, cluster, folder):
        self.address, self.cluster, self.folder = address, cluster, folder
        self.jobs = JobClient(address.url, address.access)
        self.numbers = itertools.count()

    def submit(self, mapper, conf=None, **more):
        file = self.folder / f"input-{next(self.numbers)}"
        file.write_text("line\n")
        job = Job(mapper=mapper, conf=conf or {}, **more)
        return self.cluster.submit(job, str(file), self.cluster.temp())

    def ask(self, question, conf=None):
        """What `question()` returns inside a map."""
        [(_, answer)] = self.submit(lambda _: (None, question()), conf).wait()
        return answer

    def failure(self, mapper, conf=None, **more):
        with pytest.raises(howdah.JobFailed) as failed:
            self.submit(mapper, ONE_TRY | (conf or {}), **more).wait()
        return failed.value.job.failure.failure

    def maps(self, handle):
        return [attempt for attempt in self.jobs.attempts(handle.id) if attempt.kind == "map"]


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOWDAH_TOKEN", "another-clusters")
        patch.setenv("PYTHONHASHSEED", "7")
        patch.setenv("PYTHONPATH", os.pathsep.join(["", "/library"]))
        embedded = EmbeddedCluster({"mapreduce.map.speculative": False})
    try:
        address = embedded.start()
        with howdah.connect(address.url, token=address.access.token) as cluster:
            tracker = Tracker(address, cluster, tmp_path_factory.mktemp("inputs"))
            with closing(tracker.jobs):
                yield tracker
    finally:
        embedded.stop()


def sleeper(**options):
    return subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 600"], **options).pid


def test_an_attempt_starts_clean(tracker):
    def look():
        server = psutil.Process().parent()
        return {
            "hash is salted": sys.flags.hash_randomization,
            "leads a group": os.getpgrp() == os.getpid(),
            "files": os.listdir(),
            "stdin": sys.stdin.read(),
            "collects": gc.isenabled(),
            "server's threads": server.num_threads(),
            "PYTHONPATH": os.environ["PYTHONPATH"],
            "huge pages for its programs": "hugetlb" in os.environ.get("GLIBC_TUNABLES", ""),
            "strays": {"", "/", os.getcwd()} & set(sys.path),
        }, repr([os.environ, server.environ(), server.cmdline()])

    facts, visible = tracker.ask(look)
    assert facts == {
        "hash is salted": 0,
        "leads a group": True,
        "files": [],
        "stdin": "",
        "collects": True,
        "server's threads": 1,
        "PYTHONPATH": "/library",
        "huge pages for its programs": False,
        "strays": set(),
    }
    assert tracker.address.access.token not in visible and "HOWDAH_TOKEN" not in visible


def test_each_attempt_draws_its_own_random_numbers(tracker):
    first, second = (tracker.ask(lambda: (random.random(), numpy.random.random())) for _ in "ab")
    assert first[0] != second[0] and first[1] != second[1]


def test_maps_and_reduces_get_their_own_variables(tracker):
    conf = {
        "mapred.map.child.env": "A=1,2, B=$A/b",
        "mapreduce.map.env.C": "x,D=y",
        "mapreduce.reduce.env": "A=reduce",
    }
    handle = tracker.submit(
        lambda _: ("map", [os.environ.get(name) for name in "ABCD"]),
        conf,
        reducer=lambda _, values: (os.environ["A"], next(values)),
    )
    assert list(handle.wait()) == [("reduce", ["1,2", "1,2/b", "x,D=y", None])]


@pytest.mark.parametrize("name", ["mapreduce.task.timeout", "mapreduce.map.env"])
def test_a_bad_setting_fails_the_job_by_name(tracker, name):
    failure = tracker.failure(lambda line: (line, 1), {name: "soon"})
    assert failure.cause == "job" and name in failure.message


def test_a_variable_that_cannot_be_set_fails_the_job_by_name(tracker):
    failure = tracker.failure(lambda line: (line, 1), {"mapreduce.map.env.A": "a\0b"})
    assert failure.cause == "job" and "mapreduce.map.env.A" in failure.message


def test_all_that_an_attempt_prints_is_in_its_log(tracker):
    def mapper(_):
        print("print \udcff")
        os.write(2, b"descriptor\n")
        subprocess.run(["echo", "child"], check=True)
        print("no line end", end="")

    handle = tracker.submit(mapper)
    handle.wait()
    [attempt] = tracker.maps(handle)
    assert tracker.jobs.log(attempt.id).data == b"print \\udcff\ndescriptor\nchild\nno line end"


def test_a_flood_is_capped_and_keeps_its_end(tracker):
    def mapper(_):
        print("first")
        for _ in range(40):
            os.write(2, b"x" * MIB)
        print("last")

    handle = tracker.submit(mapper, {"mapreduce.task.userlog.limit.kb": 8})
    handle.wait()
    log = tracker.jobs.log(tracker.maps(handle)[0].id).data
    assert log.startswith(b"first\n") and log.endswith(b"last\n") and len(log) < 9000
    assert b"capped at 8.0 KiB by mapreduce.task.userlog.limit.kb" in log


@pytest.mark.parametrize(
    ("die", "said"),
    [
        (lambda: os._exit(0), "status 0"),
        (lambda: os._exit(3), "status 3"),
        (lambda: ctypes.string_at(0), "SIGSEGV"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "SIGTERM"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "memory"),
    ],
)
def test_a_death_is_explained(tracker, die, said):
    def mapper(_):
        print("last words")
        die()

    failure = tracker.failure(mapper)
    assert (failure.cause, failure.log_tail) == ("crash", "last words\n")
    assert said in failure.message
    if said == "SIGSEGV":
        assert "in mapper\n    die()" in failure.traceback and "howdah_" not in failure.traceback


def test_a_hang_is_killed_with_its_children_though_it_ignores_signals(tracker, tmp_path):
    def mapper(_):
        for number in (signal.SIGTERM, signal.SIGABRT):
            signal.signal(number, signal.SIG_IGN)
        (tmp_path / "pids").write_text(f"{os.getpid()} {sleeper()}")
        time.sleep(600)

    failure = tracker.failure(mapper, {"mapreduce.task.timeout": 1500})
    assert failure.cause == "timeout" and "mapreduce.task.timeout" in failure.message
    wait_until_gone(*map(int, (tmp_path / "pids").read_text().split()))


def test_a_slow_attempt_that_moves_is_left_alone(tracker, tmp_path):
    gate = Gate(tmp_path / "gate")
    wait = gate.wait
    handle = tracker.submit(lambda _: wait(), {"mapreduce.task.timeout": 1500})
    gate.arrivals()
    wait_until(lambda: tracker.maps(handle)[0].elapsed_ms > 3000)
    assert tracker.maps(handle)[0].status == "at the gate"
    gate.open()
    handle.wait()
    assert [attempt.state for attempt in tracker.maps(handle)] == ["SUCCEEDED"]


@pytest.mark.parametrize("how", ["succeeds", "crashes", "is killed"])
def test_what_an_attempt_starts_ends_with_it(tracker, tmp_path, how):
    gate = Gate(tmp_path / "gate")
    wait = gate.wait

    def mapper(_):
        # Only Linux can follow a process that leaves its group.
        wait(children=[sleeper(), sleeper(start_new_session=sys.platform == "linux")])
        if how == "crashes":
            os._exit(1)

    handle = tracker.submit(mapper, ONE_TRY)
    [arrival] = gate.arrivals()
    handle.kill() if how == "is killed" else gate.open()
    wait_until_gone(arrival.pid, *arrival.children)
    wait_until(lambda: not arrival.job_folder.exists())
    with suppress(howdah.JobFailed):
        handle.wait()


def test_a_childs_memory_counts_against_the_limit(tracker):
    def mapper(_):
        hog = f"import time; held = b'x' * {400 * MIB}; time.sleep(600)"
        subprocess.run([sys.executable, "-c", hog], check=False)

    failure = tracker.failure(mapper, {"mapreduce.map.memory.mb": 300})
    assert failure.cause == "memory" and "mapreduce.map.memory.mb" in failure.message


def test_memory_that_forked_children_share_counts_once(tracker, tmp_path):
    need(sys.platform == "linux", "Linux")
    gate = Gate(tmp_path / "gate")
    wait = gate.wait

    def mapper(_):
        held = b"x" * (150 * MIB)
        with multiprocessing.get_context("fork").Pool(3):
            wait(size=len(held))

    handle = tracker.submit(mapper, ONE_TRY | {"mapreduce.map.memory.mb": 400})
    gate.arrivals()
    before_ms = tracker.maps(handle)[0].elapsed_ms
    wait_until(
        lambda: (map := tracker.maps(handle)[0]).failure or map.elapsed_ms > before_ms + 2000
    )
    gate.open()
    handle.wait()
    assert 150 * MIB < tracker.maps(handle)[0].peak_memory_bytes < 400 * MIB


def test_the_peak_includes_a_moments_use(tracker):
    handle = tracker.submit(lambda _: (None, len(b"x" * (200 * MIB))))
    handle.wait()
    assert 200 * MIB < tracker.maps(handle)[0].peak_memory_bytes < 400 * MIB


def test_a_dead_fork_server_is_replaced_and_no_task_is_blamed(tracker, tmp_path):
    gate = Gate(tmp_path / "gate")
    wait = gate.wait
    handle = tracker.submit(lambda _: wait(server=os.getppid(), child=sleeper()), ONE_TRY)
    [first] = gate.arrivals()
    os.kill(first.server, signal.SIGKILL)
    wait_until_gone(first.pid, first.child)
    gate.open()
    handle.wait()
    assert [attempt.failure and attempt.failure.cause for attempt in tracker.maps(handle)] == [
        "node",
        None,
    ]


def test_descriptors_and_files_do_not_pile_up(tracker):
    root = Path(tracker.ask(os.getcwd)).parents[2]
    before = psutil.Process().num_fds()
    for number in range(25):
        assert tracker.ask(lambda number=number: number) == number
    wait_until(lambda: not list(root.iterdir()) and psutil.Process().num_fds() < before + 10)


def test_a_read_only_folder_is_removed_too(tmp_path):
    (tmp_path / "attempt/locked/inner").mkdir(parents=True)
    (tmp_path / "attempt/link").symlink_to(tmp_path / "outside")
    (tmp_path / "outside").mkdir(mode=0o500)
    (tmp_path / "attempt/locked").chmod(0o500)
    remove_tree(tmp_path / "attempt")
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [
        ("outside", 0o500)
    ]


def test_metrics_count_slots_and_attempts(tracker):
    tracker.ask(lambda: None)
    [status] = tracker.jobs.trackers()
    text = httpx.get(f"{status.url}/metrics", headers=tracker.address.access.headers).text
    assert f'howdah_tasktracker_slots{{kind="map"}} {status.map_slots}.0' in text
    assert 'howdah_tasktracker_attempts_total{end="success"}' in text
