"""A job's libraries on a lasting cluster, whose two nodes share a cache that the client lacks."""

import contextlib
import itertools
import threading

import httpx
import psutil
import pytest

from howdah import JobFailed
from tests.cluster.rig import SLOTS, Rig
from tests.waiting import wait_until
from tests.wheels import make_wheel, own_settings, serving, wheel_of_installed

PASSWORD = "hunter2-hunter2"
MAP_SLOTS = {"mapreduce.tasktracker.map.tasks.maximum": 3}
_numbers = itertools.count()


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("wheels"), f"ada:{PASSWORD}") as index:
        yield index


@pytest.fixture(scope="module")
def rig(tmp_path_factory, index):
    folder = tmp_path_factory.mktemp("libraries")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (own_settings(folder) | {"PIP_INDEX_URL": index.url()}).items():
            patch.setenv(name, value)
        with Rig(folder / "cluster", nodes=2, conf=SLOTS | MAP_SLOTS) as rig:
            patch.setenv("HOWDAH_CACHE_DIR", str(folder / "clients"))
            yield rig
            assert [tracker.failures for tracker in rig.jobs.trackers()] == [0, 0]
            rig.await_tidy()
    stored = filter(lambda path: path.is_file(), folder.rglob("*"))
    assert [path for path in stored if PASSWORD.encode() in path.read_bytes()] == []


@pytest.fixture
def library(index):
    """The name of one that no job has asked for yet."""
    name = f"lib{next(_numbers)}"
    make_wheel(index.folder, name)
    index.is_holding.clear()
    yield name
    index.is_open.set()


def submit(rig, library, **more):
    def mapper(line):
        return [(line, __import__(library).VERSION)]

    return rig.submit("ab", mapper, requirements=[library], **more)


def installers(rig):
    found = []
    for node in rig.folder.glob("node*"):
        for child in psutil.Process(rig.member("tasktracker", node.name).pid()).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [child] * (child.name() == "uv")
    return found


def test_jobs_share_one_slow_build_of_the_versions_resolved_at_first(rig, index, library):
    index.is_open.clear()
    conf = {"mapreduce.task.timeout": 3000}
    handles = [submit(rig, library, conf=conf) for _ in range(2)]
    make_wheel(index.folder, library, "2.0")
    for handle in handles:
        wait_until(lambda h=handle: "libraries to be installed on" in str(h.status().waiting_for))
    # A task that starts later, with the same timeout, shows that theirs would have run out.
    once = conf | {"mapreduce.map.maxattempts": 1}
    with pytest.raises(JobFailed, match="no progress"):
        rig.submit("a", lambda _: threading.Event().wait(), conf=once).wait()
    index.is_open.set()
    for handle in handles:
        assert sorted(handle.wait()) == ["a\t1.0", "b\t1.0"]
        assert rig.attempts(handle, state="FAILED") == []
    assert index.asked.count(f"/{library}-1.0-py3-none-any.whl") == 1


def test_a_killed_build_or_job_leaves_no_half_environment(rig, index, library):
    index.is_open.clear()
    killed = submit(rig, library)
    wait_until(index.is_holding.is_set)
    killed.kill()
    wait_until(lambda: not installers(rig))

    handle = submit(rig, library)
    [installer] = wait_until(lambda: installers(rig))
    installer.kill()
    index.is_open.set()
    assert sorted(handle.wait()) == ["a\t1.0", "b\t1.0"]


def test_a_library_that_a_node_cannot_get_fails_the_job(rig, index, library):
    index.is_open.clear()
    handle = submit(rig, library)
    make_wheel(index.folder, library, files={f"{library}.py": "VERSION = 'swapped'"})
    index.is_open.set()
    with pytest.raises(JobFailed, match=r"(?s)cannot be installed.*Hash mismatch"):
        handle.wait()


def test_a_library_that_the_fork_server_has_loaded_is_replaced(rig, index):
    wheel_of_installed(index.folder, "httpcore", "1.99")

    def mapper(line):
        import httpcore

        return [(line, "/cache/" in httpcore.__file__)]

    result = rig.submit("a", mapper, requirements=["httpcore==1.99"], reducers=1).wait()
    assert [line.lower() for line in result] == ["a\ttrue"]
    assert [line.lower() for line in rig.submit("a", mapper).wait()] == ["a\tfalse"]


def post(rig, files, **fields):
    fields = {"input": rig.put(b"a\n"), "output": rig.path()} | fields
    with httpx.Client(headers=rig.access.headers, trust_env=False, timeout=60) as http:
        reply = http.post(f"{rig.file.url}/api/v1/jobs", files=files, data=fields)
    if reply.status_code != 201:
        return reply.text
    status = rig.jobs.status(reply.json()["id"], wait_s=50)
    return status.error or b"".join(rig.files(fields["output"]).values()).decode().strip()


def test_an_upload_is_resolved_by_its_plan(rig, index, library, tmp_path):
    make_wheel(index.folder, "late", "3.0")
    wheel = make_wheel(tmp_path, "sent", "4.0")
    source = (
        f'# /// script\n# dependencies = ["{library}"]\n# ///\n'
        f"import {library} as early, sent, howdah\n"
        "def mapper(line): import late; return [(early.VERSION, late.VERSION + sent.VERSION)]\n"
        "job = howdah.Job(mapper, reducers=2, requirements=['late'])\n"
    )
    files = {
        "package": ("job.py", source),
        "requirements": ("requirements.txt", wheel.name),
        "file": (wheel.name, wheel.read_bytes()),
    }
    assert post(rig, files) == "1.0\t3.04.0"

    def stream(requirements):
        mapper = "python -c 'import late; print(late.VERSION)'"
        return post(rig, {"file": ("r.txt", requirements)}, mapper=mapper, requirements="r.txt")

    assert set(stream("late").split()) == {"3.0"}
    assert "absent was not found" in stream("absent")
    assert "would carry a URL's credentials" in stream(f"-i {index.url()}\nlate")
