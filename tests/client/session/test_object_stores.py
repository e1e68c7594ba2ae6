"""Jobs whose paths are URLs, as their users run them."""

import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import howdah
from howdah import Csv, Job, JsonLines, Pairs, Parquet, task
from howdah_common.errors import UsageError
from tests import commandline
from tests.cluster.rig import SLOTS, Rig
from tests.commandline import output_lines
from tests.outside import s3 as server
from tests.outside.proxy import CUT_BODY, proxy_to

WORDS = """
    from pathlib import Path
    from howdah import Job

    def mapper(line):
        stop = (Path("stop").read_text() + " " + Path("more/in/stop").read_text()).split()
        yield from ((word, 1) for word in line.split() if word not in stop)

    job = Job(mapper=mapper, reducer=sum)
"""
SECRETS = [server.KEY, server.SECRET, server.READER_SECRET, server.STRANGER_SECRET, "hunter2"]


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def assert_no_secret(data):
    text = data.decode("latin-1") if isinstance(data, bytes) else data
    assert [secret for secret in SECRETS if secret in text] == []


def parts(s3, folder):
    return [
        line for name in s3.names(f"{folder}/part-") for line in s3.get(name).decode().splitlines()
    ]


def test_head_and_try_read_a_url(s3, tmp_path):
    url = s3.put("peek/a.csv", "n\n1\n1\n")
    assert commandline.howdah("head", url).stdout == "n\n1\n1\n"
    told = commandline.howdah("try", "examples:wordcount", url, cwd=tmp_path)
    assert "  1    2\n" in told.stdout


@pytest.mark.parametrize("mode", [[], ["--local"]])
def test_a_job_mixes_urls_and_local_files(s3, run, write, tmp_path, mode):
    write({"words.py": WORDS, "here.txt": "local the\n"})
    s3.put("raw/a b#1?.txt", "remote a the\n" * 3)
    s3.put("raw/_hidden", "hidden\n")
    s3.put("raw/sub_$folder$", "")
    stop, more = s3.put("side/words", "the"), s3.put("side/more.zip", zipped({"in/stop": "a"}))
    write({"all.zip": zipped({"z.txt": "zipped\n", "z.csv": "no\n"})})
    chained = f"zip://*.txt::file://{tmp_path}/all.zip"
    inputs = [s3.url.replace("s3:", "s3a:") + "/raw/", "here.txt", chained]
    sides = ["--file", f"{stop}#stop", "--archive", f"{more}#more"]
    run("words.py", *inputs, f"{s3.url}/out/", *sides, *mode)
    assert parts(s3, "out") == ["local\t1", "remote\t3", "zipped\t1"]
    assert "out/_SUCCESS" in s3.names() and not s3.open_uploads()


def test_a_sort_through_faults_loses_nothing_and_its_result_reads_back(s3, monkeypatch, tmp_path):
    lines = [f"{n * 7919 % 60_000:05} {'x' * 30}" for n in range(60_000)]
    s3.put("in/big", "\n".join(lines[100:]))
    for number, line in enumerate(lines[:100]):
        s3.put(f"in/small-{number}", line)
    conf = {"mapreduce.input.fileinputformat.split.maxsize": 500_000}
    job = Job(mapper=lambda line: [(line, task.input_path)], total_order=True, reducers=3)
    with proxy_to(s3.server.endpoint) as proxy:
        faults = {0: (503, "SlowDown"), 5: CUT_BODY, 11: 500}
        proxy.fault = lambda _: faults.get(len(proxy.requests) % 17)
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        with howdah.connect(conf=conf) as cluster:
            result = cluster.run(job, f"{s3.url}/in", f"{s3.url}/out")
            found = [line.split("\t") for line in result]
            assert [line for line, _ in found] == sorted(lines)
            assert found[0][1] == f"{s3.url}/in/small-0" and result.path == f"{s3.url}/out"
            assert result.counters["NUM_FAILED_MAPS"] == 0
            again = cluster.run(Job(mapper=lambda _: [(0, 1)], reducer=sum), result, cluster.temp())
            assert list(again) == [(0, 60_000)]
            with pytest.raises(UsageError, match="pathlib"):
                cluster.run(job, f"{s3.url}/in", Path(s3.url))


def test_each_format_reads_back_what_it_wrote(s3):
    rows = [{"n": n, "text": f'say "{n}",\nthen', "day": f"d {n % 3}"} for n in range(6000)]
    source = s3.put("rows.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    formats = [Csv(types={"n": int}), JsonLines(compression="gzip"), Parquet(partition_by="day")]
    conf = {"mapreduce.input.fileinputformat.split.maxsize": 100_000}
    with howdah.connect(conf=conf) as cluster:
        for number, format in enumerate(formats):
            copy = Job(input_format=JsonLines(), output_format=format, reducers=0)
            table = cluster.run(copy, source, f"{s3.url}/{number}")
            by_number = Job(mapper=lambda row: [(row["n"], row)], output_format=Pairs(), reducers=1)
            pairs = cluster.run(by_number, table, f"{s3.url}/pairs-{number}")
            assert [row for _, row in pairs] == rows


def test_an_object_that_changes_fails_the_job(s3, monkeypatch, tmp_path):
    path = s3.put("in", "old\n")

    def replace(request):
        if "Range" in request.headers:
            s3.put("in", "new\n")

    with proxy_to(s3.server.endpoint) as proxy:
        proxy.fault = replace
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        with howdah.connect() as cluster, pytest.raises(howdah.JobFailed, match="changed while"):
            cluster.run(Job(mapper=lambda line: [(line, 1)]), path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_streaming_takes_hadoops_urls(s3, tmp_path):
    s3.put("in/a", "one\ntwo\n")
    s3.put("tools/tag.sh", '#!/bin/sh\nsed "s|$| $mapreduce_map_input_file|"\n')
    url = s3.url.replace("s3:", "s3n:")
    arguments = ["-files", f"{url}/tools", "-input", f"{url}/in/*", "-output", f"{url}/out"]
    commands = ["-mapper", "sh tools/tag.sh", "-reducer", "cat"]
    commandline.howdah("streaming", *arguments, *commands, cwd=tmp_path)
    assert parts(s3, "out") == [f"{word} {s3.url}/in/a\t" for word in ("one", "two")]


def test_what_is_wrong_is_told_before_any_work(s3, run, write, tmp_path):
    ran = tmp_path / "ran"
    write({"job.py": f"import howdah\njob = howdah.Job(mapper=lambda _: open('{ran}', 'w'))"})
    source, out = s3.put("in", "a\n"), f"{s3.url}/out"
    reader = {"AWS_ACCESS_KEY_ID": server.READER_KEY, "AWS_SECRET_ACCESS_KEY": server.READER_SECRET}
    for arguments, variables, said in [
        ([source, out], {"AWS_ACCESS_KEY_ID": ""}, "no credentials for S3. Set AWS_ACCESS_KEY_ID"),
        ([source, out], reader, "Cannot write s3://.* denies that"),
        (["job.py", out], {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}, "1 does not answer. Check"),
        ([source, "s3://no-such-bucket/out"], {}, "has no bucket no-such-bucket"),
        ([source, "s3a://key:hunter2@lake/out"], {}, "holds a password"),
        ([source, out, "-D", "mapreduce.map.env=AZURE_STORAGE_SAS_TOKEN=hunter2"], {}, "holds a c"),
        ([source, out, "-D", "fs.s3a.secret.key=hunter2"], {}, "fs.s3a.secret.key holds a cred"),
    ]:
        done = subprocess.run(
            [commandline.HOWDAH, "run", "job.py", *arguments],
            cwd=tmp_path,
            env=commandline.environment(**variables),
            capture_output=True,
            text=True,
        )
        assert done.returncode in (1, 2) and re.search(said, done.stderr), done.stderr
        assert "Traceback" not in done.stderr and not ran.exists()
        assert_no_secret(done.stderr)
    assert s3.names() == ["in"]


def test_a_missing_extra_is_named():
    hide = "import sys; sys.modules['botocore'] = None; from howdah.__main__ import main; main()"
    command = [sys.executable, "-c", hide, "run", "examples:wordcount", "s3://lake/a", "out"]
    done = subprocess.run(command, env=commandline.environment(), capture_output=True, text=True)
    assert done.returncode == 2 and "pip install 'howdah[s3]'" in done.stderr


def test_a_cluster_mixes_its_store_with_urls_and_keeps_no_credential(s3, tmp_path, write, run):
    """The job sets the variables itself, which would make any others travel with it."""
    write(
        {
            "here.txt": "local\n",
            "job.py": """
                import os
                from howdah import Job

                os.environ["AWS_ACCESS_KEY_ID"] = os.environ["AWS_ACCESS_KEY_ID"]
                os.environ["AWS_SECRET_ACCESS_KEY"] = os.environ["AWS_SECRET_ACCESS_KEY"]
                os.environ["AWS_ENDPOINT_URL"] = os.environ["AWS_ENDPOINT_URL"]

                job = Job(mapper=lambda line: [(line, 1 // (line != "bad"))], reducer=sum)
            """,
        }
    )
    good, bad = s3.put("good", "remote\n"), s3.put("bad", "bad\n")
    folder = tmp_path / "cluster"
    with Rig(folder, nodes=1, conf=SLOTS | {"howdah.allowed.urls": s3.url}) as rig:
        inputs = [good, rig.put(b"stored\n"), f"file://{tmp_path}/here.txt"]
        said = run("job.py", *inputs, f"{s3.url}/out", HOWDAH_CLUSTER=folder).stderr
        assert parts(s3, "out") == ["local\t1", "remote\t1", "stored\t1"]
        run("job.py", good, f"file://{tmp_path}/out", HOWDAH_CLUSTER=folder)
        assert output_lines(tmp_path / "out") == ["remote\t1"]
        said += run("job.py", bad, "/failed", HOWDAH_CLUSTER=folder, code=1).stderr
    assert_no_secret(said)
    for path in folder.rglob("*"):
        if path.is_file():
            assert_no_secret(path.read_bytes())
    [replay] = re.findall(r"howdah replay (\S+)", said)
    with zipfile.ZipFile(replay) as package:
        members = b"".join(map(package.read, package.namelist()))
    assert_no_secret(members)
    assert os.environ["AWS_ENDPOINT_URL"].encode() not in members
    assert f"Replaying {bad}, line 1" in commandline.howdah("replay", replay, code=1).stderr
