"""deploy/kubernetes.yaml, as a real API server takes it and as its commands run."""

import json
import os
import secrets
import shutil
import subprocess
from functools import partial

import pytest

import howdah
from howdah.examples.wordcount import job
from tests.deploy.certificates import make_certificates
from tests.deploy.compose import URL, container, is_healthy
from tests.deploy.hosts import Network, users_folder
from tests.docs.pages import ROOT
from tests.needs import need
from tests.waiting import wait_until


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("kubernetes")) as network:
        yield network


@pytest.fixture(scope="module")
def kubectl(network):
    """The servers take fixed ports, on the loopback of the test's own network namespace."""
    need(all(map(shutil.which, ["etcd", "kube-apiserver", "kubectl"])), "kubernetes-server")
    folder, token = make_certificates(network.folder / "api"), secrets.token_hex()
    (folder / "users").write_text(f"{token},admin,1,system:masters\n")
    api_server = """kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=users
        --tls-cert-file=node.pem --tls-private-key-file=node.key --service-account-issuer=test
        --service-account-key-file=node.pem --service-account-signing-key-file=node.key
        --service-cluster-ip-range=10.78.0.0/24"""
    with (folder / "log").open("w") as log:
        servers = [
            subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log)
            for command in ("etcd --unsafe-no-fsync", api_server)
        ]

    def kubectl(*args):
        assert all(server.poll() is None for server in servers), (folder / "log").read_text()
        access = ["--server=https://127.0.0.1:6443", "--certificate-authority=ca.pem"]
        command = ["kubectl", *access, f"--token={token}", "--cache-dir=cache", *map(str, args)]
        env = {"PATH": os.environ["PATH"]}  # So that it finds no configuration of a real cluster.
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    try:
        wait_until(lambda: kubectl("get", "namespace", "default").returncode == 0, 120)
        yield kubectl
    finally:
        for server in servers:
            server.kill()
            server.wait()


@pytest.fixture(scope="module")
def applied(kubectl):
    label = "pod-security.kubernetes.io/warn=restricted"
    assert kubectl("label", "namespace", "default", label).returncode == 0
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=json"]
    done = kubectl("apply", *options, "--filename", ROOT / "deploy/kubernetes.yaml")
    assert (done.returncode, done.stderr) == (0, "")
    return {item["metadata"]["name"]: item["spec"] for item in json.loads(done.stdout)["items"]}


def test_the_manifest_passes_a_strict_dry_run_and_its_pods_commands_run_a_job(applied, network):
    service, token, probes = applied.pop("howdah"), secrets.token_hex(), []
    assert service["clusterIP"] == "None"  # So the name is the pod's own address, as it is below.
    secret = users_folder(network.folder / "secret")
    (secret / "token").write_text(token)
    for name, spec in applied.items():
        template = spec["template"]
        first, *_ = containers = template["spec"]["containers"]
        disk = users_folder(network.folder / name)
        folders = {"data": disk, "secrets": secret}
        volumes = [(folders[m["name"]], m["mountPath"], "rw") for m in first["volumeMounts"]]
        pod = container(network, name, {e["name"]: e["value"] for e in first["env"]}, volumes)
        probes += [(pod, each["readinessProbe"]["httpGet"]["port"]) for each in containers]
        if template["metadata"]["labels"] == service["selector"]:
            network.name("howdah", pod.address)
            network.publish(50030, pod, service["ports"][0]["targetPort"])
        for each in containers:
            pod.start(*each["args"])
    for pod, port in probes:
        wait_until(partial(is_healthy, pod, port))
    with howdah.connect(URL, token=token) as cluster:
        cluster.fs.pipe_file("/in", b"a b a\n")
        assert list(cluster.run(job, "/in", "/out")) == ["a\t2", "b\t1"]
