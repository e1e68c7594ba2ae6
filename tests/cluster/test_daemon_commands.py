"""Daemons in the foreground, as a service manager runs them."""

import shutil
import socket
import subprocess
import sys
from contextlib import closing

import pytest

import howdah as library
from howdah import Job
from howdah_blockstore.client import StoreClient
from howdah_common.errors import Unreachable
from howdah_common.http.access import Access
from howdah_jobtracker.client import JobClient
from tests.cluster.rig import QUICK, SLOTS, Rig, count_words, counts_in
from tests.commandline import HOWDAH, environment, howdah
from tests.needs import need
from tests.waiting import wait_until

TOKEN = "a-token-for-this-test"


@pytest.fixture
def run_daemon(tmp_path):
    processes = []

    def run_daemon(*args, **variables):
        log = tmp_path / f"{len(processes)}.log"
        with log.open("w") as file:
            command = [HOWDAH, *map(str, args)]
            process = subprocess.Popen(
                command, cwd=tmp_path, env=environment(**variables), stderr=file
            )
        process.log = log
        processes.append(process)
        return process

    yield run_daemon
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def reserve_port():
    """A port that nothing serves, and that only a daemon which is told of it can take."""
    held = []

    def reserve_port():
        held.append(socket.socket())
        held[-1].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform == "linux")
        held[-1].bind(("127.0.0.1", 0))
        port = held[-1].getsockname()[1]
        if sys.platform != "linux":  # Elsewhere, two sockets cannot share it even unserved.
            held[-1].close()
        return port

    yield reserve_port
    for each in held:
        each.close()


@pytest.fixture
def certificate(tmp_path):
    openssl = need(shutil.which("openssl"), "openssl")
    command = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -addext keyUsage=digitalSignature,keyCertSign "
        "-keyout key.pem -out cert.pem"
    )
    subprocess.run([openssl, *command.split()], cwd=tmp_path, check=True, capture_output=True)
    return tmp_path / "cert.pem"


def test_daemons_start_in_any_order_speak_tls_and_stop_cleanly(
    run_daemon, reserve_port, certificate, tmp_path, monkeypatch
):
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n")
    common = ["--token-file", "token"]
    for setting in ("certificate=cert.pem", "key=key.pem", "ca=cert.pem"):
        common += ["-D", f"howdah.tls.{setting}"]
    jobs_port, store_port = reserve_port(), reserve_port()
    url, namenode = (f"https://127.0.0.1:{port}" for port in (jobs_port, store_port))
    joining = ["--jobtracker", url, "--port", 0, *common]
    daemons = [
        run_daemon("worker", "--dir", "a", "--node", "a", "--rack", "/rack-a", *joining),
        run_daemon("tasktracker", "--dir", "b", "--node", "b", "--namenode", namenode, *joining),
    ]
    wait_until(lambda: all("Waiting for the JobTracker" in d.log.read_text() for d in daemons))
    daemons += [
        run_daemon(
            "jobtracker", "--dir", "j", "--port", jobs_port, "--namenode", namenode, *common
        ),
        run_daemon("namenode", "--dir", "n", "--port", store_port, *common),
        run_daemon("secondarynamenode", "--dir", "s", *joining),
    ]
    with closing(JobClient(url, Access(TOKEN, str(certificate)), patience_s=60)) as jobs:
        wait_until(lambda: len(jobs.trackers()) == 2)
        assert {t.node: t.rack for t in jobs.trackers()} == {"a": "/rack-a", "b": "/default-rack"}
    with closing(JobClient(url, Access(TOKEN))) as jobs, pytest.raises(Unreachable, match="CERT"):
        jobs.trackers()

    lines = [f"all w{number}" for number in range(6)]
    (tmp_path / "in").write_text("\n".join(lines))
    monkeypatch.setenv("HOWDAH_CA_FILE", str(certificate))
    conf = {"mapreduce.input.fileinputformat.split.maxsize": 7}
    with library.connect(url, token=f"{TOKEN}\n", conf=conf) as cluster:  # As read from a file.
        job = Job(mapper=count_words, reducer=sum, reducers=2)
        assert sorted(cluster.run(job, f"file://{tmp_path}/in", "/out")) == counts_in(lines)

    wait_until(lambda: all("serves at" in daemon.log.read_text() for daemon in daemons))
    for daemon in daemons:
        daemon.terminate()
    assert [daemon.wait() for daemon in daemons] == [0] * 5
    logs = "".join(daemon.log.read_text() for daemon in daemons)
    assert "Traceback" not in logs and TOKEN not in logs


def test_a_job_gets_round_a_tracker_that_the_others_cannot_reach(
    run_daemon, reserve_port, gate, tmp_path
):
    with Rig(tmp_path / "cluster", nodes=1, conf=SLOTS | QUICK) as rig:
        unserved = f"http://127.0.0.1:{reserve_port()}"
        args = ["--dir", "far", "--node", "far", "--port", 0, "--advertise", unserved]
        run_daemon("tasktracker", *args, HOWDAH_CLUSTER=rig.folder)
        wait_until(lambda: len(rig.jobs.trackers()) == 2)
        wait, lines = gate.wait, ["a b c d", "c d e f", "e f a b"]
        handle = rig.submit(
            lines, lambda line: wait() or count_words(line), reducer=sum, reducers=6
        )
        gate.arrivals(2)
        gate.open()
        assert sorted(handle.wait()) == counts_in(lines)
        assert handle.status().counters["FAILED_SHUFFLE"] > 0


def test_a_namenode_starts_from_a_checkpoint(rig, run_daemon, reserve_port):
    path, port = rig.put(b"data"), reserve_port()
    args = ["--dir", "restored", "--port", port, "--import-checkpoint", rig.store.checkpoint()]
    run_daemon("namenode", *args, "--no-auth")
    with closing(StoreClient(f"http://127.0.0.1:{port}", Access(None))) as restored:
        assert restored.status(path).size_bytes == 4


def test_a_second_daemon_on_a_folder_names_the_holder_and_touches_nothing(rig, gate):
    wait = gate.wait
    handle = rig.submit(["a"], lambda line: wait() or (line, 1))
    [arrival] = gate.arrivals()
    member = rig.member("tasktracker", rig.node_of(arrival))
    args = ["tasktracker", "--dir", member.folder, "--port", 0]
    refusal = howdah(*args, code=1, HOWDAH_CLUSTER=rig.folder).stderr
    assert f"in use by the tasktracker with pid {member.pid()}" in refusal
    gate.open()
    assert list(handle.wait()) == ["a\t1"] and len(rig.attempts(handle, "map")) == 1


def test_a_worker_with_the_wrong_token_says_so_and_exits(rig, tmp_path):
    masters = ["--jobtracker", rig.file.url, "--namenode", rig.file.webhdfs]
    args = ["tasktracker", "--dir", tmp_path, "--port", 0, *masters]
    refusal = howdah(*args, code=1, HOWDAH_TOKEN=TOKEN).stderr
    assert "token is missing or wrong" in refusal and "Traceback" not in refusal


@pytest.mark.parametrize(
    ("args", "token", "said"),
    [
        ("namenode --no-auth --host 0.0.0.0", "", "only on loopback"),
        ("namenode", "", "HOWDAH_TOKEN"),
        ("namenode", "two words", "one word"),
        ("namenode -D howdah.tls.certificate=c -D howdah.tls.key=k", TOKEN, "Cannot use c and k"),
        ("jobtracker --namenode localhost:1", TOKEN, "not a daemon's URL"),
        ("worker", TOKEN, "--jobtracker"),
    ],
)
def test_a_wrong_call_is_refused_before_a_port_or_a_folder_is_taken(tmp_path, args, token, said):
    with socket.create_server(("127.0.0.1", 0)) as taken:  # Binding first would be another error.
        args = [*args.split(), "--dir", "d", "--port", taken.getsockname()[1]]
        assert said in howdah(*args, cwd=tmp_path, code=2, HOWDAH_TOKEN=token).stderr
    assert not list(tmp_path.iterdir())
