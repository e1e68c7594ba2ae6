"""Input past each stated limit, at its real size. Every process is capped in memory and time."""

import io
import itertools
import os
import re
import socket
import subprocess
import sys
import tarfile
import zipfile
from contextlib import ExitStack

import httpx
import pytest

import howdah
from howdah.cluster_file import ClusterFile
from howdah.launch.lasting import cluster_states, stop_cluster
from howdah_common.messages import MSGPACK
from howdah_engine.protocol.package import PICKLE, PackageManifest, write_package
from tests.commandline import HOWDAH, environment, write_files

GIB = 1 << 30
CAPS = f"ulimit -d {2 * GIB >> 10} && ulimit -t 30 && ulimit -Sn 256"
CAPPED = ["sh", "-c", f'{CAPS} && exec "$@"', "sh"]
JOBS = {
    "plain.py": "import howdah; job = howdah.Job()",
    "nested.py": """
        import howdah
        def mapper(key):
            for _ in range(100_000):
                key = (key,)
            yield key, 1
        job = howdah.Job(mapper=mapper, reducer=sum)
    """,
    "counting.py": """
        import howdah
        def mapper(line):
            for number in range(10**9):
                howdah.task.count(str(number))
        job = howdah.Job(mapper=mapper)
    """,
}


def sparse(path, start, size_bytes):
    path.write_bytes(start)
    os.truncate(path, size_bytes)


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, JOBS | {"short": "a line\n"})
    sparse(tmp_path / "huge", b"one line " * 100_000, 5 * GIB)
    # Each archive only states its size, which is all that should be read of it.
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("zeros", b"")
        archive.getinfo("zeros").file_size = 17 * GIB
    with tarfile.open(tmp_path / "outside.tar", "w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("link/escaped"), io.BytesIO())
    return tmp_path


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("plain.py huge --split-size 8g", "256.0 MiB"),
        ("plain.py huge --split-size 1k", "over 100,000 splits"),
        ("plain.py short --reducers 100001", "100,000"),
        ("plain.py short --file huge", "package would be over 4.0 GiB"),
        ("plain.py short --archive bomb.zip", "unpacks to over 16.0 GiB"),
        ("plain.py short --archive outside.tar", "outside.tar holds a folder, and a file or link"),
        ("nested.py short", "more than 100 deep"),
        ("counting.py short", "mapreduce.job.counters.max"),
    ],
)
def test_a_job_past_a_limit_is_refused_by_name(folder, call, said):
    job, source, *options = call.split()
    before = set(folder.iterdir())
    done = subprocess.run(
        [*CAPPED, HOWDAH, "run", job, source, "out", *options],
        cwd=folder,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode in (1, 2) and said in done.stderr, done.stderr
    assert not re.search(r'File ".*/howdah(_\w+)?/', done.stderr)
    assert set(folder.iterdir()) - {folder / "__pycache__"} == before


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    script = f"import howdah.launch.lasting as l; l.start_cluster('{folder}', free_ports=True)"
    subprocess.run([*CAPPED, sys.executable, "-c", script], env=environment(), check=True)
    yield folder
    stop_cluster(folder)


def client_of(folder):
    file = ClusterFile.read(folder)
    headers = {"Authorization": f"Bearer {file.token}"}
    return file, httpx.Client(base_url=file.url, headers=headers, trust_env=False, timeout=30)


FORM = "multipart/form-data; boundary=edge"
UPLOAD = b'--edge\r\nContent-Disposition: form-data; name="package"; filename="a.py"\r\n\r\n'


@pytest.mark.parametrize(
    ("content_type", "start", "more_mib", "status", "said"),
    [
        pytest.param("application/json", b"", 17, 413, "16.0 MiB", id="body"),
        pytest.param(FORM, UPLOAD, 257, 413, "256.0 MiB", id="upload"),
        pytest.param("application/json", b"[" * 10**6, 0, 400, "not valid JSON", id="deep JSON"),
        pytest.param(MSGPACK, b"\x91" * 10**6, 0, 400, "not valid msgpack", id="deep msgpack"),
        pytest.param(MSGPACK, b"\xdd\x7f\xff\xff\xff", 0, 400, "msgpack", id="false length"),
    ],
)
def test_a_request_past_a_limit_is_refused(cluster, content_type, start, more_mib, status, said):
    _, http = client_of(cluster)
    body = itertools.chain([start], itertools.repeat(bytes(1 << 20), more_mib))  # Of unsaid length.
    with http:
        answer = http.post("/api/v1/jobs", content=body, headers={"Content-Type": content_type})
    assert answer.status_code == status and said in answer.json()["error"]["message"]


@pytest.mark.parametrize("path", ["/" + "n" * 1025, "/d" * 257, f"/{'n' * 1000}" * 8], ids=len)
def test_a_path_past_a_limit_is_refused(cluster, path):
    file, http = client_of(cluster)
    with http:
        answer = http.put(f"{file.webhdfs}/webhdfs/v1{path}?op=MKDIRS")
    assert answer.status_code == 403 and "too long" in answer.text


def test_a_log_past_its_limit_is_cut_and_says_so(cluster):
    def flood(line):
        for _ in range(100):
            print("x" * (1 << 20))

    with howdah.connect(cluster) as connection:
        connection.fs.pipe("/line", b"a line\n")
        connection.run(howdah.Job(mapper=flood), "/line", "/flooded")
    [log] = cluster.rglob("attempt_*_m_*.log")
    assert log.stat().st_size < (4 << 20) + 200
    assert b"capped at 4.0 MiB by mapreduce.task.userlog.limit.kb" in log.read_bytes()


def test_stalled_callers_past_a_shells_limit_on_files_hold_up_no_job(cluster):
    file, http = client_of(cluster)
    with http, ExitStack() as stalled:
        for _ in range(300):
            caller = socket.create_connection((http.base_url.host, http.base_url.port))
            stalled.enter_context(caller).sendall(b"GET /api/v1/jobs HTTP/1.1\r\n")
        http.put(f"{file.webhdfs}/webhdfs/v1/in?op=CREATE&data=true", content=b"a\n")
        job = http.post("/api/v1/jobs", json={"mapper": "cat", "input": "/in", "output": "/cat"})
        assert http.get(f"{job.headers['location']}?wait=25").json()["state"] == "SUCCEEDED"


def test_a_broken_pickle_fails_its_job_and_no_daemon(cluster):
    package = io.BytesIO()
    write_package(package, PackageManifest(), {PICKLE: b"no pickle"})
    file, http = client_of(cluster)
    with http:
        path = http.get("/api/v1/cluster").json()["staging_folder"] + "/broken.zip"
        http.put(f"{file.webhdfs}/webhdfs/v1{path}?op=CREATE&data=true", content=package.getvalue())
        fields = {"request_id": "1", "package": path, "inputs": [""], "output": "/no", "user": "u"}
        job = http.post("/api/v1/jobs", json=fields)
        assert http.get(f"{job.headers['location']}?wait=25").json()["state"] == "FAILED"
    assert all(state.is_answering for state in cluster_states(cluster))
