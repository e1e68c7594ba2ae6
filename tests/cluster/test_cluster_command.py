"""`howdah cluster start`, `stop` and `status`."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import closing, suppress
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from howdah.cluster_file import ClusterFile
from howdah.launch.lasting import start_cluster, stop_cluster
from howdah.launch.members import members_of
from howdah_blockstore.client import StoreClient
from howdah_common.errors import HowdahError
from howdah_common.http.access import Access
from howdah_jobtracker.client import JobClient
from tests.commandline import howdah
from tests.gates import is_gone, wait_until_gone


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "a cluster"
    with suppress(HowdahError):  # The test made none.
        stop_cluster(tmp_path / "a cluster")


def daemons(folder):
    return {(entry.role, entry.node): entry for entry in ClusterFile.read(folder).daemons}


def store(cluster):
    return closing(StoreClient(cluster.webhdfs, Access(cluster.token)))


def is_all_down(folder):
    return not any(member.pid() for member in members_of(folder, 3))


def test_a_cluster_starts_ready_mends_itself_and_stops_whole(folder):
    slots = "mapred.tasktracker.map.tasks.maximum=5"
    started = howdah("cluster", "start", "--dir", folder, "--nodes", 2, "-D", slots)
    cluster, first = ClusterFile.read(folder), daemons(folder)
    assert cluster.url in started.stdout and cluster.token not in started.stdout + started.stderr
    assert len({entry.pid for entry in first.values()}) == 7
    assert all(os.path.isdir(entry.dir) for entry in first.values())
    with closing(JobClient(cluster.url, Access(cluster.token))) as jobs:
        assert [(tracker.state, tracker.map_slots) for tracker in jobs.trackers()] == [
            ("live", 5)
        ] * 2
    assert howdah("cluster", "status", HOWDAH_CLUSTER=folder).stdout.count("running") == 7

    killed = [("jobtracker", "master"), ("datanode", "node2")]
    for key in killed:
        os.kill(first[key].pid, signal.SIGKILL)
        wait_until_gone(first[key].pid)
    assert howdah("cluster", "status", "--dir", folder, code=1).stdout.count(" down ") == 2
    howdah("cluster", "start", "--dir", folder)
    second = daemons(folder)
    assert [key for key in first if first[key].pid != second[key].pid] == killed
    assert [entry.url for entry in first.values()] == [entry.url for entry in second.values()]
    assert ClusterFile.read(folder).model_dump(exclude={"daemons"}) == cluster.model_dump(
        exclude={"daemons"}
    )

    pids = [entry.pid for entry in second.values()]
    pids += [child.pid for pid in pids for child in psutil.Process(pid).children(recursive=True)]
    os.kill(second["namenode", "master"].pid, signal.SIGSTOP)
    assert "has stopped" in howdah("cluster", "stop", "--dir", folder).stdout
    assert all(map(is_gone, pids))
    assert not any("Traceback" in log.read_text() for log in (folder / "logs").iterdir())


def test_only_the_folders_own_daemons_are_ever_signalled(folder, tmp_path):
    start_cluster(folder, free_ports=True)
    copy = tmp_path / "copy"
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("*node", "*tracker"))
    with subprocess.Popen(["sleep", "600"]) as bystander:
        try:
            fields = json.loads((copy / "cluster.json").read_text())
            fields["daemons"][0]["pid"] = bystander.pid
            (copy / "cluster.json").write_text(json.dumps(fields))
            (copy / "namenode").mkdir()
            (copy / "namenode/in_use.lock").write_text(f"the namenode with pid {bystander.pid}\n")
            assert stop_cluster(copy) == 0
            assert bystander.poll() is None
        finally:
            bystander.kill()
    assert stop_cluster(folder) == 5


def test_a_running_cluster_grows_but_does_not_shrink_or_change(folder):
    cluster = start_cluster(folder, auth=False, free_ports=True)
    assert httpx.get(f"{cluster.url}/api/v1/jobs", trust_env=False).status_code == 200
    with store(start_cluster(folder, nodes=2, free_ports=True)) as client:
        assert len(client.report().nodes) == 2
    for change, said in [
        ({"nodes": 1}, "could lose blocks"),
        ({"conf": {"dfs.replication": 1}}, "cluster stop"),
        ({"auth": True}, "cluster stop"),
    ]:
        with pytest.raises(HowdahError, match=said):
            start_cluster(folder, **change)


def test_a_bad_setting_is_shown_and_leaves_no_daemon_and_no_trace(folder):
    bad = "mapreduce.tasktracker.map.tasks.maximum=many"
    failed = howdah("cluster", "start", "--dir", folder, "-D", bad, code=2)
    assert "The tasktracker-node1 cannot start: Bad setting" in failed.stderr
    assert is_all_down(folder) and not (folder / "cluster.json").exists()


def test_the_wrong_namenode_folder_is_told_and_the_right_one_brings_all_back(folder):
    with store(start_cluster(folder, free_ports=True)) as client:
        client.write("/file", b"the only copy")
        cluster_id = client.report().cluster_id
    stop_cluster(folder)
    (folder / "namenode").rename(folder / "kept")
    assert cluster_id in howdah("cluster", "start", "--dir", folder, code=1).stderr
    assert is_all_down(folder)
    shutil.rmtree(folder / "namenode")
    (folder / "kept").rename(folder / "namenode")

    old_port = urlsplit(ClusterFile.read(folder).webhdfs).port
    with socket.create_server(("127.0.0.1", old_port)):
        notices = []
        with store(start_cluster(folder, on_notice=notices.append)) as client:
            assert client.read("/file") == b"the only copy"
    assert f"Another program has taken port {old_port}, so the namenode moves." in notices


def test_a_lost_namenode_folder_is_restored_from_the_secondary(folder):
    with store(start_cluster(folder, free_ports=True)) as client:
        client.write("/file", b"the only copy")
    howdah("dfsadmin", "-saveNamespace", HOWDAH_CLUSTER=folder)
    stop_cluster(folder)
    shutil.rmtree(folder / "namenode")
    howdah("cluster", "start", "--dir", folder, "--import-checkpoint", folder / "secondarynamenode")
    with store(ClusterFile.read(folder)) as client:
        assert client.read("/file") == b"the only copy"


def test_a_token_that_is_edited_replaces_the_old_one(folder):
    old = start_cluster(folder, free_ports=True)
    stop_cluster(folder)
    file = folder / "cluster.json"
    file.write_text(file.read_text().replace(old.token, "new"))
    url = f"{start_cluster(folder).url}/api/v1/jobs"
    for token, status in [(old.token, 401), ("new", 200)]:
        assert httpx.get(url, headers=Access(token).headers, trust_env=False).status_code == status


def test_a_damaged_job_database_stops_the_start_and_is_kept(folder):
    start_cluster(folder, free_ports=True)
    stop_cluster(folder)
    database = max((folder / "jobtracker").glob("*"), key=lambda path: path.stat().st_size)
    database.write_bytes(damage := b"not a database" * 1000)
    with pytest.raises(HowdahError, match=f"The jobtracker cannot start: .*{database.name}"):
        start_cluster(folder)
    assert database.read_bytes() == damage and is_all_down(folder)


def test_one_broken_node_does_not_keep_the_others_down(folder):
    start_cluster(folder, nodes=2, free_ports=True)
    stop_cluster(folder)
    shutil.rmtree(folder / "node2")
    (folder / "node2").touch()
    with pytest.raises(HowdahError, match=r"node2 cannot start(.|\n)*other daemons are running"):
        start_cluster(folder)
    assert stop_cluster(folder) == 5


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["stop", "--dir", "none"], "holds no cluster"),
        (["start"], "--dir"),
        (["start", "--dir", "d", "--nodes", "0"], "1 to 64"),
    ],
)
def test_a_wrong_call_makes_nothing(tmp_path, args, said):
    assert said in howdah("cluster", *args, cwd=tmp_path, code=2).stderr
    assert not list(tmp_path.iterdir())
