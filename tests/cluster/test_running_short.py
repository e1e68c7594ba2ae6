"""Jobs that run short of disk, of room in the block store, or of processes."""

import io
import os
import shutil
import subprocess
import sys

import pytest

import howdah
from howdah_common.kept.cache import WorkCache
from howdah_engine.protocol.messages import Cause
from tests import commandline
from tests.cluster.rig import Rig, count_words
from tests.gates import Gate
from tests.needs import need
from tests.waiting import wait_until

DISK_BYTES = 40 << 20


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    need(sys.platform == "linux" and os.geteuid() == 0, "root on Linux")
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", folder]
    need(subprocess.run(mount, check=False).returncode == 0, "a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def assert_works_again(rig, disk):
    rig.await_tidy()
    wait_until(lambda: shutil.disk_usage(disk).free > DISK_BYTES // 2)
    wait_until(lambda: all(node.free_bytes > 1 << 20 for node in rig.store.report().nodes))
    assert list(rig.submit(["a"], count_words, reducer=sum).wait()) == ["a\t1"]


@pytest.mark.parametrize(("nodes", "maps"), [(1, 200), (2, 30)])
def test_map_output_that_fills_the_daemons_disk_fails_the_job_and_is_freed(
    disk, tmp_path, nodes, maps
):
    job = f"Job(lambda n: (n, os.urandom({60_000_000 // maps})), max)"
    (tmp_path / "job.py").write_text(f"import os\nfrom howdah import Job\njob = {job}")
    with Rig(disk / "cluster", nodes) as rig:
        words = ("run", "job.py", rig.put(b"a\n" * maps), "/out", "--split-size", 2)
        told = commandline.howdah(*words, cwd=tmp_path, code=1, HOWDAH_CLUSTER=rig.folder).stderr
        assert str(disk) in told and "Make room" in told and "TMPDIR" not in told
        assert_works_again(rig, disk)


def test_kept_work_gives_way_to_a_job_that_needs_its_room(disk, tmp_path, monkeypatch):
    monkeypatch.setenv("HOWDAH_CACHE_DIR", str(disk / "cache"))
    monkeypatch.setenv("HOWDAH_CACHE_SIZE", "1g")
    cache = WorkCache()
    for key in range(16):
        cache.put(str(key), b"", {"data": lambda: io.BytesIO(bytes(1 << 20))})
    job = "Job(lambda n: (n, os.urandom(1 << 20)), lambda n, values: (n, len(max(values))))"
    (tmp_path / "job.py").write_text(f"import os\nfrom howdah import Job\njob = {job}")
    (tmp_path / "in").write_text("a\n" * 26)
    commandline.howdah("run", "job.py", "in", "out", "--split-size", 2, cwd=tmp_path, TMPDIR=disk)
    assert (tmp_path / "out/part-00000").read_text() == f"a\t{1 << 20}\n"
    assert cache.get("0") is None


def test_a_job_that_has_filled_the_disk_can_be_killed(disk):
    with Rig(disk / "cluster", 1) as rig:
        handle = rig.submit(range(30), lambda n: (n, os.urandom(2_000_000)), reducer=max)
        wait_until(lambda: rig.attempts(handle, "map", "KILLED"))
        assert rig.jobs.kill(handle.id).state.has_ended
        assert_works_again(rig, disk)


def test_an_attempt_that_eats_the_reserve_is_stopped_alone(disk, tmp_path):
    gate = Gate(tmp_path / "gate")
    wait = gate.wait

    def hog(_):
        with open("mine", "wb") as file:
            file.write(bytes(shutil.disk_usage(".").free - (2 << 20)))
        wait()

    with Rig(disk / "cluster", 1, {"mapreduce.tasktracker.map.tasks.maximum": 2}) as rig:
        bystander = rig.submit(["a"], lambda line: wait() or (line, 1))
        gate.arrivals()
        with pytest.raises(howdah.JobFailed, match=r"howdah\.tasktracker\.du\.reserved"):
            rig.submit(["a"], hog).wait()
        gate.open()
        bystander.wait()
        assert len(rig.attempts(bystander, "map")) == 1
        assert_works_again(rig, disk)


def test_logs_give_way_on_a_full_disk(disk):
    with Rig(disk / "cluster", 1) as rig:
        handle = rig.submit(range(20), lambda n: print("x" * 3_000_000) or (n, 1))
        assert len(list(handle.wait())) == 20


@pytest.mark.parametrize(
    ("maps", "job"),
    [
        (30, "Job(lambda n: (n, os.urandom(2_000_000)), max)"),
        (1, "Job(lambda n: (n, os.urandom(50_000_000)), max)"),
        (30, "Job(lambda n: (n, 'x' * 2_000_000))"),
    ],
    ids=["many maps", "one map", "the output"],
)
def test_an_embedded_job_names_tmpdir_and_frees_it(disk, tmp_path, maps, job):
    files = {"job.py": f"import os\nfrom howdah import Job\njob = {job}", "in": "a\n" * maps}
    commandline.write_files(tmp_path, files)
    words = ("run", "job.py", "in", disk / "out", "--split-size", 2)
    told = commandline.howdah(*words, cwd=tmp_path, code=1, TMPDIR=disk).stderr
    assert "TMPDIR" in told and str(disk) in told and "Traceback" not in told
    assert not list(disk.iterdir())


def test_an_embedded_job_says_so_if_tmpdir_starts_out_full(disk, tmp_path):
    (tmp_path / "in").write_text("a\n")
    (disk / "other").write_bytes(bytes(DISK_BYTES - 8192))
    words = ("run", "examples:wordcount", "in", "out")
    told = commandline.howdah(*words, cwd=tmp_path, code=1, TMPDIR=disk).stderr
    assert "TMPDIR" in told and "Traceback" not in told


def test_a_full_block_store_gives_no_node_a_strike(tmp_path):
    conf = {"howdah.datanode.capacity": "8m", "howdah.jobtracker.tracker.failures.max": 1}
    with Rig(tmp_path, 2, conf) as rig:
        twice = {"mapreduce.map.maxattempts": 2}
        handle = rig.submit(["a"], lambda line: (line, "x" * 16_000_000), conf=twice)
        with pytest.raises(howdah.JobFailed, match=r"no room for the job's output.*full"):
            handle.wait()
        assert [(each.state, each.failures) for each in rig.jobs.trackers()] == [("live", 0)] * 2


def test_a_failed_fork_costs_the_other_attempts_nothing(tmp_path, monkeypatch):
    # No limit on processes binds root, so the failure is made in Python.
    patch = f"""
        import errno, os

        def fork(fork=os.fork):
            if os.path.exists({str(tmp_path / "short")!r}):
                raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
            return fork()

        os.fork = fork
    """
    commandline.write_files(tmp_path, {"library/sitecustomize.py": patch})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "library"))
    gate = Gate(tmp_path / "gate")
    wait = gate.wait
    with Rig(tmp_path / "cluster", 1, {"mapreduce.tasktracker.map.tasks.maximum": 2}) as rig:
        bystander = rig.submit(["a"], lambda line: wait() or (line, 1))
        gate.arrivals()
        (tmp_path / "short").touch()
        handle = rig.submit(["b"], count_words, conf={"mapreduce.map.maxattempts": 1})
        failure = rig.await_attempts(handle, 1, None, "KILLED")[0].failure
        (tmp_path / "short").unlink()
        assert failure.cause is Cause.NODE and "cannot start a task's process" in failure.message
        assert list(handle.wait()) == ["b\t1"]
        gate.open()
        bystander.wait()
        assert len(rig.attempts(bystander, "map")) == 1


@pytest.mark.parametrize("skips", [0, 5])
def test_a_connection_that_fails_twice_on_one_record_loses_nothing(rig, tmp_path, skips):
    def mapper(line):
        with (tmp_path / "calls").open("a") as file:
            if file.write("x") and file.tell() <= 2:
                raise ConnectionError("refused")
        return line, 1

    assert list(rig.submit(["a"], mapper, skip_bad_records=skips).wait()) == ["a\t1"]
