"""Jobs on the Compose file's daemons, as hosts that share no disk, while their network fails."""

import itertools
import os
import time
from collections import Counter

import pytest

import howdah
from howdah import Job, task
from tests.deploy.compose import URL, Compose
from tests.waiting import wait_until

LINES = [" ".join(f"w{line * word % 9973:04}" for word in range(100)) for line in range(1200)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()
COUNTS = sorted(f"{word}\t{n}" for word, n in Counter(TEXT.decode().split()).items())
CONF = {
    "dfs.blocksize": len(TEXT) // 12,
    "dfs.replication": 2,
    "mapreduce.input.fileinputformat.split.maxsize": len(TEXT) // 12,
    # No backups, which would hide a task that is stuck.
    "mapreduce.map.speculative": False,
    "mapreduce.reduce.speculative": False,
    "mapreduce.job.reduce.slowstart.completedmaps": 1,
    "dfs.client.socket-timeout": 2000,
    "mapreduce.reduce.shuffle.read.timeout": 1000,
}
numbers = itertools.count()


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with Compose(tmp_path_factory.mktemp("hosts")) as compose:
        for service in ("namenode", "jobtracker"):
            compose.up(service)
        for name in ("worker1", "worker2", "worker3"):
            compose.up("worker", name, workers=f"disk-of-{name}")
        compose.wait_for_workers()
        with howdah.connect(URL, token=compose.token, conf=CONF) as compose.cluster:
            (compose.folder / "in").write_bytes(TEXT)
            compose.cluster.fs.put_file(str(compose.folder / "in"), "/in")
            yield compose


@pytest.fixture
def held_job(hosts):
    """A job that has a map running on each worker, and goes on at `release`."""

    def mapper(line):
        while not os.path.exists("/tmp/go"):
            open("/tmp/held", "w").close()
            task.status("held")
            time.sleep(0.05)
        for word in line.split():
            yield word, 1

    hosts.wait_for_workers()
    for host, name in itertools.product(hosts.workers(), ["go", "held"]):
        (host.tmp / name).unlink(missing_ok=True)
    job = Job(mapper=mapper, reducer=sum, reducers=6)
    handle = hosts.cluster.submit(job, "/in", f"/out{next(numbers)}")
    wait_until(lambda: all((host.tmp / "held").exists() for host in hosts.workers()))
    yield handle
    for host in hosts.containers.values():
        host.heal()


def release(hosts):
    for host in hosts.workers():
        (host.tmp / "go").touch()


def finish(hosts, handle):
    """Check the job's output and counters, and return its attempts."""
    release(hosts)
    result = handle.wait()
    assert sorted(result) == COUNTS
    assert result.counters["MAP_INPUT_RECORDS"] == len(LINES)
    return hosts.jobs.attempts(handle.status().id)


def test_maps_read_their_own_disk_and_reduces_fetch_over_the_network(hosts, held_job):
    attempts = finish(hosts, held_job)
    assert {attempt.state for attempt in attempts} == {"SUCCEEDED"}
    assert len({attempt.node for attempt in attempts if attempt.locality == "node"}) == 3
    ask = (
        "import httpx; token = open('/secrets/token').read().strip(); print(httpx.get("
        "'http://127.0.0.1:50060/metrics', headers={'Authorization': f'Bearer {token}'}).text)"
    )
    metrics = hosts.workers()[0].run("python", "-c", ask).stdout.splitlines()
    [sent] = [line for line in metrics if line.startswith("howdah_tasktracker_shuffle_bytes_total")]
    assert float(sent.split()[-1]) > 0


def test_a_job_outlives_a_cut_link_and_the_worker_returns(hosts, held_job):
    victim = hosts.workers()[0]
    node = hosts.node_of(victim)
    victim.set_link("down")
    attempts = finish(hosts, held_job)
    assert {a.state for a in attempts if a.node == node and a.kind == "map"} == {"KILLED"}
    victim.set_link("up")
    victim.wait_for_log("Joining afresh")
    hosts.wait_for_workers()
    assert hosts.node_of(victim) == node


def test_a_job_gets_round_a_worker_that_can_call_its_peers_but_not_be_called(hosts, held_job):
    victim, *others = hosts.workers()
    callers = ", ".join(host.address for host in others)
    victim.drop(f"ip saddr {{ {callers} }} tcp dport {{ 50060, 50075 }}")
    finish(hosts, held_job)
    assert held_job.status().counters["FAILED_SHUFFLE"] > 0
    assert victim.heal() > 0


def test_a_job_outlives_a_worker_that_is_heard_by_the_jobtracker_but_hears_nothing(hosts, held_job):
    victim = hosts.workers()[1]
    victim.drop(f"ip saddr {hosts.containers['jobtracker'].address}")
    finish(hosts, held_job)
    assert victim.heal() > 0


def test_a_job_is_right_when_every_host_loses_one_packet_in_twenty(hosts, held_job):
    for host in hosts.containers.values():
        host.drop("numgen inc mod 20 0")
    finish(hosts, held_job)
    assert all(host.heal() > 1 for host in hosts.containers.values())
