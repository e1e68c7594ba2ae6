"""Whole jobs whose output is in S3: what they upload, and what they leave when they die."""

import io
import os
import subprocess
import threading
import time

import pyarrow.parquet as pq
import pytest

from tests import commandline
from tests.outside.proxy import proxy_to
from tests.outside.s3 import READER_KEY, READER_SECRET
from tests.waiting import wait_until

EVERYTHING = """
    from howdah import Job, Parquet, Text, task

    def mapper(line):
        task.write("notes", line)
        (task.output_dir / f"{line}.txt").write_text(line * 9_000_000 if line == "a" else line)
        yield None, {"n": {"a": 1, "b": 2.5}[line]}

    job = Job(mapper=mapper, output_format=Parquet(), outputs={"notes": Text()}, skip_bad_records=1)
"""
COPY = "from howdah import Job\njob = Job(mapper=lambda line: [(line, 1)])"
SPLIT = ["--split-size", "2"]


@pytest.fixture
def proxy(s3, monkeypatch):
    with proxy_to(s3.server.endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.query


def test_all_kinds_of_files_appear_at_the_commit_and_go_up_once(s3, proxy, run, write):
    write({"job.py": EVERYTHING, "in": "a\nb\nc\n"})
    seen = []
    proxy.fault = lambda r: seen.append(s3.names("out/")) if r.path.endswith(".claim") else None
    run("job.py", "in", f"{s3.url}/out", *SPLIT)
    assert not [name for name in seen[0] if "_howdah_commit" not in name]
    assert [name.removeprefix("out/") for name in s3.names()] == [
        *("_SUCCESS", "_notes/part-00000", "_notes/part-00001", "_skipped/part-00002.jsonl"),
        *("a.txt", "b.txt", "c.txt", "part-00000.parquet", "part-00001.parquet"),
    ]
    assert s3.open_uploads() == [] and s3.get("out/a.txt") == b"a" * 9_000_000
    parts = [pq.read_table(io.BytesIO(s3.get(f"out/part-0000{n}.parquet"))) for n in range(2)]
    assert parts[0].schema == parts[1].schema and parts[0]["n"].to_pylist() == [1.0]
    assert not any("x-amz-copy-source" in map(str.lower, r.headers) for r in proxy.requests)


def test_streaming_may_put_files_in_its_work_folder_and_no_byte_goes_up_twice(s3, proxy, tmp_path):
    (tmp_path / "in").write_text("word\n" * 200_000)
    mapper = (
        "sh -c 'cat; echo hi > ${mapreduce_task_output_dir#file:}/side-$mapreduce_task_partition'"
    )
    options = ["-input", "in", "-output", f"{s3.url}/out", "-mapper", mapper]
    commandline.howdah("streaming", *options, "-numReduceTasks", "0", cwd=tmp_path)
    assert s3.get("out/side-0") == b"hi\n" and s3.open_uploads() == []
    size_bytes = sum(len(s3.get(name)) for name in s3.names())
    assert 10**6 <= size_bytes < sum(r.sent_bytes for r in proxy.requests) < size_bytes + 10_000


def test_a_job_that_fails_or_may_not_write_leaves_nothing(s3, run, write):
    write({"job.py": EVERYTHING.replace("skip_bad_records=1", ""), "in": "b\nc\n"})
    assert "KeyError" in run("job.py", "in", f"{s3.url}/out", *SPLIT, code=1).stderr
    keys = {"AWS_ACCESS_KEY_ID": READER_KEY, "AWS_SECRET_ACCESS_KEY": READER_SECRET}
    told = run("job.py", "in", f"{s3.url}/out", code=1, **keys).stderr
    assert "Cannot write" in told and "KeyError" not in told and READER_SECRET not in told
    assert "whole bucket" in run("job.py", s3.put("in", ""), "s3://lake", code=2).stderr
    assert s3.names() == ["in"] and s3.open_uploads() == []


@pytest.mark.parametrize("denied", ["/out/", "/.howdah-"])
def test_no_map_starts_unless_the_job_has_its_rights(s3, proxy, run, write, tmp_path, denied):
    job = f"from howdah import Job\njob = Job(mapper=lambda _: open('{tmp_path}/ran', 'w').close())"
    write({"job.py": job, "in": "a\n"})

    def deny(request):
        if request.method in ("PUT", "POST") and denied in request.path:
            time.sleep(2)  # A slow store gives a map the time to start.
            return 403, "AccessDenied"
        return None

    proxy.fault = deny
    told = run("job.py", "in", f"{s3.url}/out", code=1).stderr
    assert "denies that" in told and not (tmp_path / "ran").exists()
    assert (f"rights on {s3.url}/.howdah-*" in told) == (denied != "/out/")
    assert s3.names() == [] and s3.open_uploads() == []


@pytest.mark.parametrize("is_decided", [False, True])
def test_a_client_is_killed(s3, proxy, run, write, tmp_path, is_decided):
    """F57."""
    write({"job.py": COPY, "old": "a\nb\nc\n", "new": "x\ny\n"})
    output, scratch = f"{s3.url}/out", run.keywords["TMPDIR"]
    run("job.py", "old", output, *SPLIT)
    reached, killed = threading.Event(), threading.Event()

    def hold(request):
        is_last_part = is_completion(request) and request.path.endswith("part-00001")
        if not killed.is_set() and (is_last_part if is_decided else request.path.endswith(".plan")):
            reached.set()
            killed.wait()
            return 500
        return None

    proxy.fault = hold
    command = [commandline.HOWDAH, "run", "job.py", "new", output, "--overwrite", *SPLIT]
    environment = commandline.environment(TMPDIR=scratch)
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as client:
        try:
            assert reached.wait(120)
        finally:
            client.kill()
            killed.set()
    wait_until(lambda: not os.listdir(scratch))
    if is_decided:
        assert "out/_SUCCESS" not in s3.names()
        told = run("job.py", f"{output}/part-*", "read", code=1).stderr
        assert "in the middle of a job's commit" in told
        assert "was cut short, and is now done" in run("job.py", "new", output, code=1).stderr
    assert [s3.get(name) for name in s3.names()] == [
        b"",
        *(f"{line}\t1\n".encode() for line in ("xy" if is_decided else "abc")),
    ]
    assert s3.open_uploads() == []
