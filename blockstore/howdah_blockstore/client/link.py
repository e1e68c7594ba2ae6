"""What the parts of one client share: its connections, its threads and its patience."""

import logging
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from howdah_blockstore import client_protocol
from howdah_blockstore.client.replicas import DataNodes
from howdah_blockstore.client_protocol import Failure, LocatedFile
from howdah_blockstore.errors import SafeMode
from howdah_blockstore.settings import ClientSettings
from howdah_common.errors import HowdahError
from howdah_common.http.rpc import Client, Retries
from howdah_common.messages import ReplyT, RequestT, Rpc

TRANSFER_THREADS = 16

T = TypeVar("T")

log = logging.getLogger(__name__)


class Renewable(Protocol):
    id: str


class Renewer:
    """Keeps leases alive from one thread. A lease that its writer has let go of lapses."""

    def __init__(self, namenode: Client) -> None:
        self._namenode = namenode
        self._leases: weakref.WeakSet[Renewable] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._running = False
        self._closed = threading.Event()

    def add(self, lease: Renewable, every_s: float) -> None:
        with self._lock:
            self._leases.add(lease)
            if not self._running:
                self._running = True
                threading.Thread(
                    target=self._run, args=[every_s], name="lease", daemon=True
                ).start()

    def remove(self, lease: Renewable) -> None:
        with self._lock:
            self._leases.discard(lease)

    def close(self) -> None:
        self._closed.set()

    def _run(self, every_s: float) -> None:
        while not self._closed.wait(every_s):
            with self._lock:
                request = client_protocol.Renew(leases=[lease.id for lease in self._leases])
                if not request.leases:
                    self._running = False
                    return
            try:
                self._namenode.call(
                    client_protocol.RENEW, request, timeout_s=every_s + 1, patience_s=0
                )
            except HowdahError as error:  # A NameNode that was away grants a fresh interval.
                log.debug("Cannot renew leases: %s", error)


class Link:
    def __init__(
        self, namenode: Client, user: str, node: str | None, settings: ClientSettings
    ) -> None:
        self.user = user
        self.node = node
        self.settings = settings
        self.namenode = namenode
        self.datanodes = DataNodes(namenode.access, settings, node)
        self.renewer = Renewer(self.namenode)
        self._threads = ThreadPoolExecutor(TRANSFER_THREADS, "transfer")

    def close(self) -> None:
        self.renewer.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.datanodes.close()
        self.namenode.close()

    def call(self, rpc: Rpc[RequestT, ReplyT], **fields: Any) -> ReplyT:
        return self.namenode.call(rpc, rpc.request.check(fields))

    def start(self, work: Callable[..., T], *args: object) -> Future[T]:
        """Run `work` in the background, or here once Python is exiting and starts no thread."""
        try:
            return self._threads.submit(work, *args)
        except RuntimeError:
            done: Future[T] = Future()
            try:
                done.set_result(work(*args))
            except HowdahError as error:
                done.set_exception(error)
            return done

    def retries(self) -> Retries:
        return Retries(self.namenode.patience_s, self.namenode.on_wait)

    def locate(
        self, paths: list[str], *, wait: bool = False, **fields: Any
    ) -> list[LocatedFile | Failure]:
        """With `wait`, a block has no nodes only if every DataNode has had time to report it."""
        retries = self.retries()
        while True:
            found = self.call(client_protocol.LOCATE, paths=paths, node=self.node, **fields)
            files = (file for file in found.files if isinstance(file, LocatedFile))
            if not (wait and found.awaiting) or all(b.nodes for f in files for b in f.blocks):
                return found.files
            time.sleep(retries.pause_after(SafeMode(found.awaiting)))
