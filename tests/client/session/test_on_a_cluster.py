import contextlib
import functools
import os
import random
import time
from collections import Counter
from types import SimpleNamespace

import pytest

import howdah
from howdah.address import find_cluster
from howdah.launch.lasting import start_cluster, stop_cluster
from howdah.session import transfer
from howdah_common.errors import StorageError
from howdah_common.fs.local import LocalFileSystem
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.resources import SCRATCH_FOLDER
from tests import commandline
from tests.commandline import output_lines
from tests.waiting import wait_until


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    start_cluster(folder, 3, {"dfs.blocksize": "64k", "dfs.replication": "2"}, free_ports=True)
    yield folder
    stop_cluster(folder)


@pytest.fixture
def command(folder, tmp_path):
    user = tmp_path.name
    return functools.partial(
        commandline.howdah, cwd=tmp_path, HOWDAH_CLUSTER=folder, HADOOP_USER_NAME=user
    )


@pytest.fixture
def jobs(folder):
    address = find_cluster(folder)
    return JobClient(address.url, address.access)


def test_a_word_count_over_many_blocks_equals_a_plain_count(command, write, jobs, tmp_path):
    rng = random.Random(3)
    text = "".join(f"w{rng.randrange(5000)}" + rng.choice("    \n") for _ in range(250_000))
    write({"in.txt": text})
    command("fs", "-mkdir", "-p", "books")
    command("fs", "-put", "in.txt", "books")
    command("run", "examples:wordcount", "books", "counts", "--reducers", "2")
    lines = command("fs", "-cat", "counts/part-*").stdout.splitlines()
    assert sorted(lines) == sorted(f"{word}\t{n}" for word, n in Counter(text.split()).items())
    job = jobs.jobs()[0]
    assert (job.user, job.output) == (tmp_path.name, f"/user/{tmp_path.name}/counts")
    maps = [attempt for attempt in jobs.attempts(job.id) if attempt.kind == "map"]
    assert len(maps) > 20 and len({attempt.node for attempt in maps}) > 1


@pytest.mark.parametrize("mode", [[], ["--local"]])
def test_local_files_are_copied_in_and_out(command, write, folder, tmp_path, mode):
    write({"my books/a.txt": "a b\n", "my books/b.txt": "b\n", "my books/c.csv": "c\n"})
    paths = [f"file://{tmp_path}/my books/*.txt", (tmp_path / "the out").as_uri()]
    command("run", "examples:wordcount", *paths, "--reducers", "2", *mode)
    command("run", "examples:wordcount", *paths, *mode, code=2)
    command("run", "examples:wordcount", *paths, "--overwrite", *mode)
    assert sorted(os.listdir(tmp_path)) == ["my books", "the out"]
    assert sorted(os.listdir(tmp_path / "the out")) == ["_SUCCESS", "part-00000"]
    assert output_lines(tmp_path / "the out") == ["a\t1", "b\t2"]
    with howdah.connect(folder) as cluster:
        assert cluster.fs.find(SCRATCH_FOLDER) == []


def test_a_local_path_given_by_mistake_gets_a_hint(command, write):
    write({"in.txt": "a\n"})
    assert "file://" in command("run", "examples:wordcount", "in.txt", "out", code=2).stderr


def test_a_detached_job_goes_on_and_what_it_prints_is_in_its_log(command, write, jobs):
    source = """
        import os
        from howdah import Job

        print("at import")

        def mapper(line):
            print("in the mapper")
            os.write(1, b"on the descriptor\\n")
            yield line, 1

        job = Job(mapper)
    """
    write({"job.py": source})
    command("fs", "-put", "-", "in.txt", stdin="a\n")
    job_id = command("run", "job.py", "in.txt", "out", "--detach").stdout.split()[-1]
    assert jobs.status(job_id, wait_s=50).state == "SUCCEEDED"
    assert command("fs", "-cat", "out/part-00000").stdout == "a\t1\n"
    log = jobs.log(jobs.attempts(job_id)[-1].id).data
    assert log == b"at import\nin the mapper\non the descriptor\n"


def test_a_library_that_workers_lack_fails_the_job_once(command, write, jobs, tmp_path):
    source = "import only_here\nfrom howdah import Job\njob = Job(lambda x: only_here.f(x))\n"
    write({"src/job.py": source, "lib/only_here.py": "def f(x): return x, 1\n"})
    command("fs", "-put", "-", "in.txt", stdin="a\n")
    done = command("run", "src/job.py", "in.txt", "out", code=1, PYTHONPATH=tmp_path / "lib")
    [attempt] = jobs.attempts(jobs.jobs()[0].id)
    assert all(fact in done.stderr.lower() for fact in ("only_here", attempt.node, "install"))


def test_a_url_needs_the_token(command, folder):
    address = find_cluster(folder)
    call = ["run", "examples:sort_generate", "out", "--param", "records=1"]
    assert "HOWDAH_TOKEN" in command(*call, code=1, HOWDAH_CLUSTER=address.url).stderr
    done = command(*call, HOWDAH_CLUSTER=address.url, HOWDAH_TOKEN=address.access.token)
    assert address.access.token not in done.stderr


def test_scratch_that_no_job_uses_is_cleared_away(tmp_path):
    start_cluster(tmp_path, 1, {"howdah.jobtracker.scratch.retain.ms": "5000"}, free_ports=True)
    try:
        with howdah.connect(tmp_path) as cluster:
            used, abandoned, notes = (f"{SCRATCH_FOLDER}/{name * 32}" for name in "abz")
            cluster.fs.pipe(f"{used}/in", b"a\n")
            job = cluster.submit(howdah.Job(lambda _: time.sleep(3600)), f"{used}/in", "/out")
            cluster.fs.pipe({f"{notes}/in": b"", f"{abandoned}/in": b""})
            wait_until(lambda: not cluster.fs.exists(abandoned))
            assert cluster.fs.ls(SCRATCH_FOLDER, detail=False) == [used, notes]
            job.kill()
    finally:
        stop_cluster(tmp_path)


def test_an_error_in_one_copy_stops_the_others(write, tmp_path):
    class Endless(LocalFileSystem):
        def open(self, path, version=None):
            if path.endswith("a"):
                wait_until((tmp_path / "b-copy").exists)
                raise StorageError("a broke")
            return contextlib.nullcontext(SimpleNamespace(read=lambda _: b"x"))

    write({"a": "", "b": ""})
    fs = Endless()
    copies = [(fs.status(f"{tmp_path}/{name}"), f"{tmp_path}/{name}-copy") for name in "ab"]
    with pytest.raises(StorageError, match="a broke"):
        transfer._copy(fs, fs, copies)
