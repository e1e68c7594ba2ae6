"""One write, of one file or many: claim the paths, ship blocks, then commit or abort.

A block never changes. If any node of its pipeline fails, it is sent again under a new id.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, Self

from howdah_blockstore import client_protocol
from howdah_blockstore.checksums import Data, checksums, digest
from howdah_blockstore.client.link import Link
from howdah_blockstore.client.replicas import PipelineBroken, Shipment
from howdah_blockstore.client_protocol import Allocate, Allocated, Stored, WriteMode, WrittenFile
from howdah_blockstore.datanode_protocol import Manifest
from howdah_blockstore.errors import LeaseLost
from howdah_common.errors import DiskFull, HowdahError, Unavailable
from howdah_common.fs.copying import Progress

PIECE_BYTES = 1 << 20  # Whole chunks, so that the pieces' checksums are their block's.
SHIPMENTS_IN_FLIGHT = 2  # One is synced while the next is sent.
ABORT_TIMEOUT_S = 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    """None stands for the client's setting, or else the cluster's."""

    replication: int | None = None
    block_bytes: int | None = None
    permission: int = 0o644


class Payload(NamedTuple):
    """A block's bytes, which can be read again: `read(offset, size)` gives exactly that many."""

    read: Callable[[int, int], Data]
    offset: int
    size_bytes: int


class Lease:
    def __init__(
        self,
        link: Link,
        paths: list[str],
        mode: WriteMode,
        layout: Layout,
        progress: Progress = lambda _: None,
    ) -> None:
        """`progress` hears often of the further bytes stored, if only 0, and may raise to stop."""
        self._link = link
        self._progress = progress
        settings = link.settings
        self.replication = (
            settings.replication if layout.replication is None else layout.replication
        )
        block_bytes = layout.block_bytes
        if block_bytes is None and "block_bytes" in settings.model_fields_set:
            block_bytes = settings.block_bytes
        self._permission = layout.permission
        self.id = client_protocol.Change().request_id
        self._commit_request([], [], 1 if block_bytes is None else block_bytes)  # Checks them.
        begun = link.call(
            client_protocol.BEGIN, request_id=self.id, paths=paths, mode=mode, user=link.user
        )
        self.block_bytes = block_bytes or begun.block_bytes
        self.refused = [failure.error() if failure else None for failure in begun.refused]
        self.ended = all(self.refused)
        self._shipments: list[Future[Stored]] = []
        if not self.ended:
            link.renewer.add(self, begun.renew_every_s)

    @classmethod
    def of_file(cls, link: Link, path: str, mode: WriteMode, layout: Layout) -> Self:
        lease = cls(link, [path], mode, layout)
        if error := lease.refused[0]:
            raise error
        return lease

    def ship(self, payloads: Sequence[Payload]) -> Future[Stored]:
        """Start to send these blocks down one pipeline. Raises an earlier shipment's failure."""
        if len(self._shipments) >= SHIPMENTS_IN_FLIGHT:
            self._shipments[-SHIPMENTS_IN_FLIGHT].result()
        self._shipments.append(self._link.start(self._ship, payloads))
        return self._shipments[-1]

    def block_ids(self) -> list[int]:
        """Wait until all blocks so far are stored, and return their ids in order."""
        return [block for shipment in self._shipments for block in shipment.result().block_ids]

    def commit(self, files: list[WrittenFile], trash: bool = False) -> list[HowdahError | None]:
        stored = [shipment.result() for shipment in self._shipments]
        request = self._commit_request(files, stored, self.block_bytes, trash)
        committed = self._link.namenode.call(client_protocol.COMMIT, request)
        self._end()
        return [failure.error() if failure else None for failure in committed.refused]

    def abort(self) -> None:
        """Give up, unless it has ended. If the NameNode does not hear of it, the lease lapses."""
        if self.ended:
            return
        self._end()
        try:
            request = client_protocol.OfLease(lease=self.id)
            self._link.namenode.call(
                client_protocol.ABORT, request, timeout_s=ABORT_TIMEOUT_S, patience_s=0
            )
        except HowdahError as error:
            log.debug("Cannot give up a lease: %s", error)
        wait(self._shipments, ABORT_TIMEOUT_S)  # The caller is about to close what they read.

    def _end(self) -> None:
        self.ended = True
        self._link.renewer.remove(self)

    def _commit_request(
        self, files: list[WrittenFile], stored: list[Stored], block_bytes: int, trash: bool = False
    ) -> client_protocol.Commit:
        return client_protocol.Commit.check(
            {
                "lease": self.id,
                "files": files,
                "stored": stored,
                "replication": self.replication,
                "block_bytes": block_bytes,
                "permission": self._permission,
                "trash": trash,
            }
        )

    def _ship(self, payloads: Sequence[Payload]) -> Stored:
        link, retries = self._link, self._link.retries()
        failed, full = link.datanodes.avoided(), set[str]()
        abandoned: list[int] = []
        causes: dict[str, str] = {}
        while True:
            self._check_wanted()
            request = Allocate(
                lease=self.id,
                sizes=[payload.size_bytes for payload in payloads],
                replication=self.replication,
                node=link.node,
                failed=list(failed),
                full=list(full),
                abandoned=abandoned,
            )
            try:
                allocated = link.namenode.call(client_protocol.ALLOCATE, request, patience_s=0)
                abandoned = allocated.block_ids
                return self._send(allocated, payloads)
            except PipelineBroken as broken:
                log.info("Sending blk_%d again, elsewhere. %s", abandoned[0], broken.error)
                causes[broken.node_id] = f"{broken.error}."
                if isinstance(broken.error, DiskFull):
                    full.add(broken.node_id)
                else:
                    failed.add(broken.node_id)
                    link.datanodes.avoid(broken.node_id)
            except Unavailable as error:
                if causes:
                    error = type(error)(" ".join([str(error), *causes.values()]))
                if failed <= causes.keys():  # Else it has yet to try those that it avoided.
                    time.sleep(retries.pause_after(error))
                failed.clear()

    def _send(self, allocated: Allocated, payloads: Sequence[Payload]) -> Stored:
        sizes = [payload.size_bytes for payload in payloads]
        blocks = list(zip(allocated.block_ids, sizes, strict=True))
        manifest = Manifest(
            pipeline=allocated.pipeline,
            blocks=blocks,
            timeout_ms=self._link.settings.timeout_ms,
            uncached=bool(self._link.settings.uncached_writes),
        )
        sent_digest = 0
        with closing(Shipment(self._link.datanodes, manifest)) as shipment:
            for read, start, size_bytes in payloads:
                for offset in range(0, size_bytes, PIECE_BYTES):
                    self._check_wanted()
                    piece = read(start + offset, min(PIECE_BYTES, size_bytes - offset))
                    sent_digest = digest(checksums(piece), sent_digest)
                    shipment.send(piece)
            receipts = shipment.finish(sent_digest)
        self._progress(sum(sizes))
        return Stored(block_ids=allocated.block_ids, receipts=receipts)

    def _check_wanted(self) -> None:
        if self.ended:
            raise LeaseLost("The write was given up.")
        self._progress(0)
