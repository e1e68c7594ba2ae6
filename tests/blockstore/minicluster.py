"""A block store whose daemons are threads of the test's process, on loopback."""

from pathlib import Path
from urllib.parse import urlsplit

from howdah_blockstore.client import StoreClient
from howdah_blockstore.datanode.server import DataNode
from howdah_blockstore.namenode.server import NameNode
from howdah_blockstore.secondary import SecondaryNameNode
from howdah_common.http.access import Access
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.serving import DaemonThread, listen, url_of
from tests.waiting import wait_until

# Makes the NameNode notice a stopped DataNode or a silent writer within seconds.
HASTY = {
    "dfs.heartbeat.interval": "0.1",
    "dfs.namenode.stale.datanode.interval": "1000",
    "howdah.datanode.dead.interval": "1.5",
    "dfs.datanode.directoryscan.interval": "0.2",
    "dfs.client.max.block.acquire.failures": "3",
}


class MiniCluster:
    """Daemons are called "namenode", "secondary", "node1", "node2" and so on."""

    def __init__(self, folder, nodes=3, conf=None, token="secret", racks=()):
        self.folder = Path(folder)
        self.conf = {name: str(value) for name, value in (conf or {}).items()}
        self.access = Access(token)
        self.threads = {}
        self.urls = {}
        self._racks = {f"node{number}": rack for number, rack in enumerate(racks, start=1)}
        self._clients = []
        self.start("namenode")
        self.url = self.urls["namenode"]
        self.admin = self.client()
        for number in range(1, nodes + 1):
            self.start(f"node{number}")
        self.wait_for_nodes()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for client in self._clients:
            client.close()
        for name in reversed(list(self.threads)):
            self.stop(name)

    def client(self, **options):
        options = {"user": "tester", "conf": self.conf, **options}
        self._clients.append(StoreClient(self.url, self.access, **options))
        return self._clients[-1]

    def daemon(self, name):
        return self.threads[name].daemon

    def start(self, name, conf=None, folder=None, new_port=False):
        """On the port that it had before, if it had one."""
        known = name in self.urls and not new_port
        listener = listen(port=urlsplit(self.urls[name]).port if known else 0)
        self.urls[name] = url_of(listener)
        config = DaemonConfig(
            folder=folder or self.folder / name,
            url=self.urls[name],
            access=self.access,
            conf={**self.conf, **(conf or {})},
            node=name,
            rack=self._racks.get(name, "/default-rack"),
            namenode=self.urls["namenode"],
        )
        kind = {"namenode": NameNode, "secondary": SecondaryNameNode}.get(name, DataNode)
        try:
            self.threads[name] = DaemonThread(kind(config), listener)
        except BaseException:
            listener.close()
            raise

    def stop(self, name):
        self.threads.pop(name).stop()

    def restart(self, name, **options):
        self.stop(name)
        self.start(name, **options)

    def states(self):
        return {node.name: node.state for node in self.admin.report().nodes}

    def wait_for_nodes(self):
        """Until every running DataNode has joined."""
        running = {name for name in self.threads if name.startswith("node")}
        wait_until(
            lambda: running <= {n for n, s in self.states().items() if s not in ("stale", "dead")}
        )

    def replicas(self, block_id="*[0-9]", node="node*"):
        """The replica files on disk, by default all."""
        return sorted(self.folder.glob(f"{node}/replicas/*/blk_{block_id}"))
