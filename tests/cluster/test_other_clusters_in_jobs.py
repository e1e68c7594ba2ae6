"""A job that names another cluster's files is refused, however it is submitted."""

from urllib.parse import urlsplit

import httpx
import pytest

import howdah
from howdah import Job
from howdah_common.errors import UsageError
from tests import commandline

OTHER = "hdfs://other.invalid:8020"
SETTING = "howdah.store.aliases"


def test_a_python_job(rig):
    source, output = rig.put(b"a\n"), rig.path()
    for paths in [(OTHER + source, output), (source, OTHER + output)]:
        with pytest.raises(UsageError, match=SETTING):
            rig.cluster.run(Job(), *paths)
    with pytest.raises(UsageError, match=SETTING):
        rig.cluster.fs.rm(OTHER + source)
    assert not rig.store.find(output)
    with howdah.connect(rig.folder, conf={SETTING: "other.invalid"}) as cluster:
        assert cluster.fs.exists(OTHER + source)
        result = cluster.run(
            Job(), OTHER + source, f"hdfs://{urlsplit(cluster.url).netloc}{output}"
        )
        assert result.path == output


def test_a_streaming_job(rig):
    source, output = rig.put(b"a\n"), rig.path()
    named = f"-D fs.defaultFS={OTHER} -files {OTHER}{source}"
    for line, code in [
        (f"-input {OTHER}{source} -output {output}", 1),
        (f"-input {source} -output {OTHER}{output}", 1),
        (f"-files {OTHER}{source} -input {source} -output {output}", 1),
        (f"-fs {OTHER} -input {source} -output {output}", 1),
        (
            f"{named} -input {OTHER}{source} -output {output}",
            0,
        ),
    ]:
        args = ["streaming", *line.split(), "-mapper", "cat"]
        done = commandline.howdah(*args, code=code, HOWDAH_CLUSTER=rig.folder)
        assert (SETTING in done.stderr) == bool(code) != bool(rig.store.find(output))


def test_a_job_by_rest(rig):
    source, output = rig.put(b"a\n"), rig.path()

    def post(**fields):
        job = {"input": [source], "output": output, "mapper": "cat"} | fields
        url = f"{rig.file.url}/api/v1/jobs"
        return httpx.post(url, json=job, headers=rig.access.headers, trust_env=False, timeout=60)

    for reply in (post(input=[OTHER + source]), post(output=OTHER + output)):
        assert reply.status_code == 400 and SETTING in reply.text
    assert post(output="s3://bucket/out").status_code == 400
    own = post(input=[OTHER + source], output=f"hdfs://localhost{output}", conf={SETTING: OTHER})
    assert rig.jobs.status(own.json()["id"], wait_s=50).state == "SUCCEEDED"


def test_an_embedded_clusters_file_system(tmp_path, monkeypatch):
    monkeypatch.delenv("HOWDAH_CLUSTER", raising=False)
    monkeypatch.chdir(tmp_path)
    with howdah.connect(local=True) as cluster:
        for url in (f"{OTHER}/f", "file://other/f"):
            with pytest.raises(UsageError):
                cluster.fs.pipe(url, b"")
        cluster.fs.pipe(f"file://{tmp_path}/f", b"")
    assert [path.name for path in tmp_path.iterdir()] == ["f"]
