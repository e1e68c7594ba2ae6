"""On a real cluster, no part goes missing, and an overwrite deletes only what a job wrote."""

import shutil
from pathlib import Path

import httpx
import pytest

import howdah
from howdah import Job, task
from howdah_blockstore.namenode.checkpoint_files import import_checkpoint
from howdah_common.errors import HowdahError, PathExists
from howdah_engine.formats import JsonLines, Text
from howdah_jobtracker.resources import attempt_folder
from tests import commandline
from tests.cluster.rig import SLOTS, Rig


def waiting_at(gate):
    wait = gate.wait

    def mapper(line):
        if line == "last":
            wait()
        return line, None

    return mapper


def test_a_task_whose_folder_is_deleted_runs_again(rig, gate):
    handle = rig.submit(["a", "b", "c", "last"], waiting_at(gate), output := rig.path())
    for attempt in rig.await_attempts(handle, 3, "map", "SUCCEEDED")[:2]:
        rig.store.delete(attempt_folder(output, handle.id, attempt.id), recursive=True)
    gate.open()
    assert list(handle.wait()) == ["a", "b", "c", "last"]
    assert len(rig.attempts(handle, "map")) == 6


def test_a_task_that_loses_its_lease_while_it_writes_runs_again(rig, gate):
    wait = gate.wait

    def mapper(line):
        task.write("large", line * (2 << 20))  # This is too much to buffer, so the file is opened.
        wait()
        yield line, None

    handle = rig.submit(["a"], mapper, output := rig.path(), outputs={"large": Text()})
    [first] = gate.arrivals()
    rig.store.delete(attempt_folder(output, handle.id, first.attempt), recursive=True)
    gate.open()
    assert list(handle.wait()) == ["a"]
    assert rig.store.read(f"{output}/_large/part-00000") == b"a" * (2 << 20) + b"\n"
    assert [attempt.state for attempt in rig.attempts(handle, "map")] == ["FAILED", "SUCCEEDED"]


def test_a_job_is_whole_though_the_namenode_is_restored_while_it_runs(tmp_path, new_gate):
    first, last = new_gate(), new_gate()
    start, mapper = first.wait, waiting_at(last)
    with Rig(tmp_path / "cluster", nodes=2, conf=SLOTS) as rig:
        handle = rig.submit(["a", "b", "c", "last"], lambda line: start() or mapper(line))
        first.arrivals()
        commandline.howdah("dfsadmin", "-saveNamespace", HOWDAH_CLUSTER=rig.folder)
        first.open()
        rig.await_attempts(handle, 3, "map", "SUCCEEDED")
        rig.kill("secondarynamenode")
        rig.kill("namenode")
        shutil.rmtree(rig.folder / "namenode")
        import_checkpoint(rig.folder / "secondarynamenode", rig.folder / "namenode")
        rig.heal()
        last.open()
        assert list(handle.wait()) == ["a", "b", "c", "last"]


class Place:
    """An output in the block store or on local disk, and the cluster that writes it."""

    def __init__(self, kind, rig, cluster, folder):
        self.cluster, self._store = cluster, rig.store if kind == "store" else None
        self._root = rig.path("place") if self._store else str(folder)
        self._prefix = "file://" if kind == "copied back" else ""

    def write(self, name, data):
        if self._store:
            self._store.write(f"{self._root}/{name}", data)
        else:
            commandline.write_files(Path(self._root), {name: data})

    def read(self, name):
        path = f"{self._root}/{name}"
        return self._store.read(path) if self._store else Path(path).read_bytes()

    def submit(self, job, output="out"):
        base = self._prefix + self._root
        return self.cluster.submit(job, f"{base}/in", f"{base}/{output}", overwrite=True)


@pytest.fixture(params=["embedded", "store", "copied back"])
def place(request, rig, tmp_path, monkeypatch):
    monkeypatch.delenv("HOWDAH_CLUSTER", raising=False)
    with howdah.connect(None if request.param == "embedded" else rig.folder) as cluster:
        place = Place(request.param, rig, cluster, tmp_path)
        place.write("in", b"1\nx\n2\n")
        yield place


def test_overwriting_replaces_all_that_a_job_wrote_and_no_other_jobs_output(place):
    def mapper(line):
        number = int(line)
        task.write("log", line, None)
        (task.output_dir / f"summary-{number}.txt").write_bytes(b"x" * 3_000_000)
        yield None, {"odd": number % 2, "n": number}

    formats = {"output_format": JsonLines(partition_by="odd"), "outputs": {"log": Text()}}
    job = Job(mapper, skip_bad_records=1, **formats)
    for _ in range(2):
        place.submit(job).wait()
    assert place.read("out/_SUCCESS") == b""
    place.submit(Job(lambda line: (line, None)), "out/inner").wait()
    with pytest.raises(PathExists, match="out/inner is another job's output"):
        place.submit(job)


def test_a_file_that_is_added_while_the_job_runs_stops_the_overwrite(place, gate):
    place.submit(Job(lambda line: ("old", None))).wait()
    wait = gate.wait
    job = Job(lambda line: wait() or ("new", None))
    handle = place.submit(job)
    gate.arrivals()
    place.write("out/notes.txt", b"mine")
    gate.open()
    with pytest.raises(HowdahError, match=r"out/notes\.txt was added"):
        handle.wait()
    with pytest.raises(PathExists, match=r"out/notes\.txt was added"):
        place.submit(job)
    assert (place.read("out/notes.txt"), place.read("out/part-00000")) == (b"mine", b"old\n" * 3)


def test_a_streaming_job_sent_by_rest_overwrites_only_a_jobs_own_files(rig):
    fields = {"input": rig.put(b"a\n"), "output": rig.path(), "mapper": "cat", "overwrite": "true"}

    def post():
        parts = {name: (None, value) for name, value in fields.items()}
        url = f"{rig.file.url}/api/v1/jobs"
        return httpx.post(url, files=parts, headers=rig.access.headers, trust_env=False, timeout=60)

    for _ in range(2):
        assert rig.jobs.status(post().json()["id"], wait_s=50).state == "SUCCEEDED"
    rig.store.write(f"{fields['output']}/notes.txt", b"mine")
    assert (reply := post()).status_code == 409 and "notes.txt was added" in reply.text
