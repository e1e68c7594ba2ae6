"""`Job(reuse=True)` and `gpus=`: processes that keep a job loaded, and the devices they hold."""

import functools
import os
import random
import signal
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import howdah
from howdah import HowdahError, Job, task, testing
from howdah_jobtracker.client import JobClient
from howdah_tasktracker.settings import gpu_devices
from tests.waiting import wait_until

MAPS = 6
ONE_AT_A_TIME = {"mapreduce.job.running.map.limit": 1}
CONF = {
    "mapreduce.tasktracker.map.tasks.maximum": 3,
    "howdah.tasktracker.gpus": "5,7",
    "mapreduce.map.speculative": False,
    "mapreduce.input.fileinputformat.split.maxsize": 3,
}


@pytest.fixture(scope="module")
def cluster():
    with howdah.connect(conf=CONF) as cluster:
        yield cluster


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(MAPS):
        (tmp_path / f"in/{number}").write_text(f"{number}\n")
    return str(tmp_path / "in")


@pytest.fixture
def run(cluster, inputs):
    def run(mapper, resume=None, **options):
        job = Job(mapper, **{"reuse": True} | options)
        return cluster.run(job, inputs, cluster.temp(), resume=resume)

    return run


@functools.cache
def model():
    task.count("loads")
    os.environ["LOADED"] = "yes"
    return os.getpid()


def which_process(line):
    yield model(), line


def test_a_loader_runs_once_in_a_slot_and_its_process_ends_with_the_job(run):
    results = [run(which_process) for _ in range(2)]
    first, second = ({pid for pid, _ in result} for result in results)
    assert [result.counters["loads"] for result in results] == [len(first), len(second)]
    assert len(first) <= 3 and not first & second
    wait_until(lambda: not any(map(psutil.pid_exists, first | second)))


def test_each_attempt_has_its_own_task_counters_log_folder_side_files_and_seed(
    cluster, inputs, tmp_path
):
    def mapper(line):
        model()
        print("saw", line)
        task.count("lines")
        found = sorted(os.listdir()), Path("side").read_text(), os.environ["LOADED"]
        Path("side").write_text("changed")
        Path("litter").touch()
        (task.output_dir / f"_own-{line}").touch()
        is_own = task.input_path.endswith(line) and task.attempt_id in os.environ["PWD"]
        yield task.attempt_id, (line, (*found, is_own, os.environ["LISTED"]), random.random())

    (tmp_path / "side").write_text("sent")
    conf = ONE_AT_A_TIME | {"mapreduce.map.env": "LISTED=x"}
    job = Job(mapper, reuse=True, files=[tmp_path / "side"], conf=conf)
    result = cluster.run(job, inputs, cluster.temp())
    assert (result.counters["loads"], result.counters["lines"]) == (1, MAPS)
    assert [found for _, (_, found, _) in result] == [(["side"], "sent", "yes", True, "x")] * MAPS
    assert len({drawn for _, (_, _, drawn) in result}) == MAPS
    assert len(list(Path(result.path).glob("_own-*"))) == MAPS
    address = cluster._session.address
    with closing(JobClient(address.url, address.access)) as jobs:
        for attempt_id, (line, _, _) in result:
            assert jobs.log(attempt_id).data.decode() == f"saw {line}\n"


@pytest.mark.parametrize("how", ["raises", "crashes"])
def test_a_process_that_fails_is_replaced(run, how):
    def mapper(line):
        pid = model()
        if task.attempt_id.endswith("_000002_0"):
            os.kill(pid, signal.SIGKILL) if how == "crashes" else 1 / 0
        yield pid, line

    result = run(mapper, conf=ONE_AT_A_TIME)
    pids = [pid for pid, _ in result]
    assert [line for _, line in result] == list("012345")
    assert len(set(pids[:2])) == len(set(pids[2:])) == 1 and pids[0] != pids[2]


def test_what_an_earlier_attempt_read_counts_for_resuming_the_later_ones(run, tmp_path, inputs):
    @functools.cache
    def load():
        return [Path(path[::-1]).read_text() for path in backwards]

    def mapper(line):
        yield line, "".join(load())

    def values():
        result = run(mapper, resume=True, conf=ONE_AT_A_TIME)
        return {value for _, value in result}, result.counters.get("REUSED_MAPS", 0)

    # The second is the input of the attempt that loads. Neither path is spelled out in the job.
    backwards = [f"{tmp_path}/weights"[::-1], f"{inputs}/0"[::-1]]
    (tmp_path / "weights").write_text("a")
    assert values() == ({"a0\n"}, 0)
    (tmp_path / "weights").write_text("bb")
    assert values() == ({"bb0\n"}, 0)
    (tmp_path / "in/0").write_text("9\n")
    assert values() == ({"bb9\n"}, 0)
    (tmp_path / "in/5").write_text("8\n")
    assert values() == ({"bb9\n"}, MAPS - 1)


def test_work_is_not_resumed_once_reuse_is_turned_off(run):
    seen = []

    def mapper(line):
        seen.append(line)
        yield line, len(seen)

    for reuse, most in (True, MAPS), (False, 1):
        result = run(mapper, resume=True, reuse=reuse, conf=ONE_AT_A_TIME)
        assert max(count for _, count in result) == most


@pytest.mark.parametrize("reuse", [True, False])
def test_no_two_processes_hold_one_gpu(cluster, inputs, tmp_path, monkeypatch, reuse):
    @functools.cache
    def claim():
        """As with a real device's memory, only the end of the process frees the lock."""
        import fcntl

        device = os.environ["CUDA_VISIBLE_DEVICES"]
        fcntl.flock(os.open(tmp_path / device, os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
        return device

    def mapper(line):
        yield line, claim()

    def reducer(line, devices):
        yield next(devices), claim()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # The client's choice must not win.
    conf = {"mapreduce.map.maxattempts": 1, "mapreduce.reduce.maxattempts": 1}
    job = Job(mapper, reducer, reducers=2, gpus=1, reuse=reuse, conf=conf)
    handles = [cluster.submit(job, inputs, cluster.temp()) for _ in range(1 + reuse)]
    pairs = [pair for handle in handles for pair in handle.wait()]
    assert len(pairs) == MAPS * len(handles)
    assert {device for pair in pairs for device in pair} == {"5", "7"}


def test_a_task_may_have_two_gpus_but_not_more_than_a_node_has(run):
    def mapper(line):
        yield os.environ["CUDA_VISIBLE_DEVICES"], os.getpid()

    [(devices, _)] = set(run(mapper, gpus=2))
    assert devices == "5,7"
    with pytest.raises(HowdahError, match="needs 3 GPUs, and no TaskTracker has more than 2"):
        run(mapper, gpus=3)


def test_a_job_with_gpus_can_be_tested_without_any():
    assert testing.run(Job(gpus=1, reuse=True), ["a"]) == [("a", None)]


@pytest.mark.parametrize(
    ("visible", "devices"),
    [("2, 0", ["2", "0"]), ("GPU-8a-f", ["GPU-8a-f"]), ("", []), ("-1", []), ("NoDevFiles", [])],
)
def test_a_node_has_the_gpus_that_it_can_see(monkeypatch, visible, devices):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpu_devices(None) == devices and gpu_devices("4") == ["4"]


@pytest.mark.parametrize("option", [{"gpus": -1}, {"gpus": 0.5}, {"gpus": True}, {"reuse": 1}])
def test_a_bad_option_is_refused(option):
    with pytest.raises(HowdahError, match="Write"):
        Job(**option)
