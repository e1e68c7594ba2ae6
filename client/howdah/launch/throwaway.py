"""A block store for one test: a NameNode and a DataNode in threads of this process."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from howdah_blockstore.client import StoreClient
from howdah_blockstore.datanode.server import DataNode
from howdah_blockstore.namenode.server import NameNode
from howdah_common.errors import Unavailable
from howdah_common.http.access import Access
from howdah_common.http.daemon import Daemon, DaemonConfig
from howdah_common.http.serving import DaemonThread, listen, url_of

START_TIMEOUT_S = 60.0
POLL_S = 0.005


@contextmanager
def throwaway_store(folder: Path) -> Iterator[str]:
    """Yield the WebHDFS URL of a store that is ready to write, on loopback and with no token."""
    access = Access(token=None)
    with ExitStack() as running:

        def start(kind: type[Daemon], namenode: str | None = None) -> str:
            listener = running.enter_context(listen())
            config = DaemonConfig(folder / kind.role, url_of(listener), access, namenode=namenode)
            running.callback(DaemonThread(kind(config), listener).stop)
            return config.url

        url = start(NameNode)
        start(DataNode, url)
        with StoreClient(url, access) as store:
            _await_datanode(store)
        yield url


def _await_datanode(store: StoreClient) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while (report := store.report()).safe_mode or all(n.state != "live" for n in report.nodes):
        if report.refused or time.monotonic() > deadline:
            reason = " ".join(report.refused) or report.safe_mode or "Its DataNode has not joined."
            raise Unavailable(f"The throwaway store did not start. {reason}")
        time.sleep(POLL_S)
