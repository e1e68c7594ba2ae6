"""The life of a Compose cluster, as its user sees it from the machine around the containers."""

import os
import random
import re

import httpx
import pytest

from tests.commandline import howdah, output_lines
from tests.deploy.compose import (
    DOCKERFILE,
    IMAGE_COMMAND,
    URL,
    Compose,
    container,
    is_healthy,
    read_services,
)
from tests.deploy.hosts import UID, users_folder
from tests.waiting import wait_until


def sample():
    return random.Random(1).randbytes(9 << 20)


def test_nothing_runs_as_root_or_is_published_beyond_loopback():
    services = read_services()
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.M) == [str(UID)]
    assert not any("user" in service for service in services.values())
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2
    assert "ports" not in services["worker"], "Replicas cannot share a published port."


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    """Starts in the worst order: each daemon before those that it needs, and before their names."""
    with Compose(tmp_path_factory.mktemp("compose")) as compose:
        waiting = [compose.up("worker", "worker1"), compose.up("worker", "worker2")]
        for host in [*waiting, compose.up("secondarynamenode")]:
            host.wait_for_log("Waiting for")
        assert not is_healthy(waiting[0])
        compose.up("jobtracker").wait_for_log("serves at")
        compose.up("namenode")
        compose.wait_for_workers()
        compose.howdah = lambda *args, **options: howdah(
            *args, cwd=compose.folder, HOWDAH_CLUSTER=URL, HOWDAH_TOKEN=compose.token, **options
        )
        (compose.folder / "data").write_bytes(sample())
        compose.howdah("fs", "-D", "dfs.blocksize=5m", "-put", "data", "/data")
        yield compose


def read_data(compose):
    with compose.store.open("/data") as file:
        return file.read()


def test_every_container_is_healthy(compose):
    wait_until(lambda: all(map(is_healthy, compose.containers.values())))


def test_the_token_is_random_private_and_made_once(compose):
    file, command = compose.folder / "secrets/token", compose.services["token"]["command"]
    compose.create("token").run(*command)
    compose.create("token", secrets="other-secrets").run(*command)
    assert re.fullmatch("[0-9a-f]{64}", compose.token) and file.stat().st_mode & 0o777 == 0o600
    assert file.read_text().strip() == compose.token
    assert (compose.folder / "other-secrets/token").read_text().strip() != compose.token


def test_clients_work_from_outside_through_the_published_ports(compose):
    (compose.folder / "in").write_text("a b a\n")
    compose.howdah(
        "run", "examples:wordcount", f"file://{compose.folder}/in", f"file://{compose.folder}/out"
    )
    assert output_lines(compose.folder / "out") == ["a\t2", "b\t1"]
    assert read_data(compose) == sample()
    url = f"http://127.0.0.1:50070/webhdfs/v1/data?op=OPEN&delegation={compose.token}"
    assert httpx.get(url, follow_redirects=True, trust_env=False).content == sample()
    refusal = compose.howdah("fs", "-ls", "/", code=1, HOWDAH_RELAY="never").stderr
    assert "Cannot reach the NameNode at http://namenode:50070" in refusal


def test_clients_work_inside_a_container(compose):
    assert "/data" in compose.containers["jobtracker"].run("howdah", "fs", "-ls", "/").stdout


def test_a_machine_joins_with_one_command_given_the_url_and_the_token(compose):
    variables = {"HOWDAH_CLUSTER": "http://jobtracker:50030", "HOWDAH_TOKEN": compose.token}
    disk = users_folder(compose.folder / "disk")
    machine = container(compose, "spare", variables, [(disk, "/data", "rw")])
    assert "--host 0.0.0.0" in machine.run("howdah", "worker", "--dir", "/data", code=2).stderr
    machine.start(*IMAGE_COMMAND)
    compose.containers["worker-spare"] = machine
    compose.wait_for_workers()
    assert compose.node_of(machine) == "spare"
    wait_until(lambda: [n.blocks for n in compose.store.report().nodes if n.name == "spare"] >= [2])
    compose.down("worker-spare")


def test_nodes_and_files_are_the_same_after_down_and_up_with_new_names_and_addresses(compose):
    def nodes():
        return {(node.id, node.name) for node in compose.store.report().nodes}

    before, names = nodes(), set(map(compose.node_of, compose.workers()))
    compose.down(*compose.containers)
    retired = users_folder(compose.folder / "workers/node-000000")
    os.utime(retired, (0, 0))
    for service in ("namenode", "jobtracker", "secondarynamenode"):
        compose.up(service)
    for name in ("worker3", "worker4"):
        compose.up("worker", name)
    compose.wait_for_workers()
    assert nodes() == before and set(map(compose.node_of, compose.workers())) == names
    assert read_data(compose) == sample()
