"""Does with `hosts` what Docker does with docker-compose.yml, short of building the image."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import closing

from howdah.address import find_cluster
from howdah_blockstore.client import StoreClient
from howdah_jobtracker.client import JobClient
from tests.commandline import environment
from tests.deploy.hosts import Host, Network, users_folder
from tests.docs.pages import ROOT
from tests.needs import need
from tests.waiting import wait_until

URL = "http://127.0.0.1:50030"
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
IMAGE_FOLDERS = [
    sys.prefix,
    ROOT / "deploy",
    *(init.parents[1] for init in ROOT.glob("*/howdah*/py.typed")),
]
IMAGE_VARIABLES = {
    **dict(re.findall(r"^ENV (\w+)=(.*)", DOCKERFILE, re.M)),
    "PATH": f"{sys.prefix}/bin:{ROOT}/deploy:/usr/bin:/bin",
}
IMAGE_COMMAND = json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.M)[1])
HEALTH_CHECK = re.search(r"^HEALTHCHECK .*? CMD (.*)", DOCKERFILE, re.M)[1]


def read_services():
    command = [need(shutil.which("docker-compose"), "docker-compose"), "config", "--format=json"]
    done = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def container(network, name, variables, volumes):
    """A host with this environment's howdah in the place of the image's."""
    return Host(network, name, IMAGE_VARIABLES | variables, IMAGE_FOLDERS, volumes)


class Compose(Network):
    def __init__(self, folder):
        self.services = read_services()
        super().__init__(folder)
        self.containers = {}
        token = self.create("token")
        token.run(*self.services["token"]["command"])
        token.remove()
        self.token = (folder / "secrets/token").read_text().strip()
        address = find_cluster(URL, self.token)
        self.jobs = self.enter_context(closing(JobClient(URL, address.access, patience_s=60)))
        store = StoreClient("http://namenode:50070", address.access, patience_s=60)
        self.store = self.enter_context(closing(store))

    def create(self, service, name=None, **sources):
        """`sources` puts other folders in the place of named volumes."""
        spec, volumes = self.services[service], []
        for volume in spec["volumes"]:
            folder = users_folder(self.folder / sources.get(volume["source"], volume["source"]))
            volumes.append((folder, volume["target"], "ro" if volume.get("read_only") else "rw"))
        host = container(self, name or service, spec.get("environment", {}), volumes)
        for port in spec.get("ports", []):
            self.publish(port["published"], host, port["target"])
        return host

    def up(self, service, name=None, **sources):
        host = self.containers[name or service] = self.create(service, name, **sources)
        host.start(*self.services[service]["command"])
        return host

    def down(self, *names):
        for host in map(self.containers.pop, names):
            assert host.terminate() == 0, host.log.read_text()
            host.remove()
            log = host.log.read_text()
            assert "Traceback" not in log and self.token not in log, log

    def workers(self):
        return [host for name, host in self.containers.items() if name.startswith("worker")]

    def node_of(self, host):
        return next(t.node for t in self.jobs.trackers() if f"//{host.address}:" in t.url)

    def wait_for_workers(self):
        """Until both masters know every worker as live, each at its own address."""
        addresses = {host.address for host in self.workers()}

        def at(nodes):
            return {re.split("[/:]+", node.url)[1] for node in nodes if node.state == "live"}

        wait_until(lambda: at(self.jobs.trackers()) >= addresses)
        wait_until(lambda: at(self.store.report().nodes) >= addresses)
        wait_until(lambda: not self.store.report().safe_mode)


def is_healthy(host, port=None):
    variables = [f"HEALTH_PORT={port}"] if port else []
    return host.run("env", *variables, "sh", "-c", HEALTH_CHECK, code=None).returncode == 0
