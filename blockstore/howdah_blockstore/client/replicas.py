"""Reads and writes replicas, for clients and for DataNodes. No unchecked byte leaves here."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from howdah_blockstore import datanode_protocol, replica
from howdah_blockstore.checksums import Data, checksums, sums_bytes
from howdah_blockstore.client_protocol import DataNodeRef, Receipt
from howdah_blockstore.datanode_protocol import READ_PATH, SUSPECT, Manifest, Read, Shipped, Suspect
from howdah_blockstore.errors import BadReplica, BlockMissing
from howdah_blockstore.replica import Range
from howdah_blockstore.settings import TransferSettings
from howdah_common.errors import HowdahError, StorageError, Unavailable
from howdah_common.http.access import Access
from howdah_common.http.connections import Connections, Exchange
from howdah_common.messages import Message

AVOID_S = 30.0  # How long a node that did not answer is tried last.

log = logging.getLogger(__name__)


class PipelineBroken(Exception):
    """Internal to a write: the writer goes on without this node."""

    def __init__(self, node_id: str, error: HowdahError) -> None:
        self.node_id = node_id
        self.error = error


class Shipment:
    """Blocks on their way down a pipeline. Every step may raise `PipelineBroken`."""

    def __init__(self, peers: "DataNodes", manifest: Manifest) -> None:
        self._node = manifest.pipeline[0]
        header = manifest.pack()
        header = len(header).to_bytes(datanode_protocol.LENGTH_BYTES) + header
        size_bytes = len(header) + sum(size for _, size in manifest.blocks)
        # Each sender waits longer than the next, so the one beside a stalled node names it.
        timeout_s = manifest.timeout_ms / 1000 * (1 + len(manifest.pipeline)) / 2
        with self._blaming():
            self._post = peers.post(self._node, datanode_protocol.WRITE_PATH, size_bytes, timeout_s)
        self.send(header)

    def send(self, data: Data) -> None:
        with self._blaming():
            self._post.send(data)

    def finish(self, digest: int) -> list[Receipt]:
        """Wait until every node has synced bytes whose checksums have this digest."""
        with self._blaming():
            shipped = Shipped.unpack(self._post.reply())
            if shipped.failed_node and shipped.failure:
                raise PipelineBroken(shipped.failed_node, shipped.failure.error())
            if shipped.digest != digest:
                raise StorageError(f"Bytes were altered on their way to {self._node.name}")
        return shipped.receipts

    def close(self) -> None:
        self._post.close()

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except HowdahError as error:
            raise PipelineBroken(self._node.id, error) from None


class DataNodes:
    def __init__(self, access: Access, settings: TransferSettings, node: str | None = None) -> None:
        """Replicas of the DataNode named `node` are read straight from its folder."""
        self._pool = Connections(access)
        self._timeout_s = settings.timeout_ms / 1000
        self._node = node
        self._avoided_until: dict[str, float] = {}

    def close(self) -> None:
        self._pool.close()

    def post(self, node: DataNodeRef, path: str, size_bytes: int, timeout_s: float) -> Exchange:
        url = self._pool.access.route(node.url)
        return Exchange(self._pool, f"DataNode {node.name}", url, path, size_bytes, timeout_s)

    def avoid(self, node_id: str) -> None:
        self._avoided_until[node_id] = time.monotonic() + AVOID_S

    def is_avoided(self, node_id: str) -> bool:
        return self._avoided_until.get(node_id, 0) > time.monotonic()

    def avoided(self) -> set[str]:
        return set(filter(self.is_avoided, list(self._avoided_until)))

    def is_local(self, node: DataNodeRef) -> bool:
        return node.name == self._node

    def read(self, node: DataNodeRef, ranges: Sequence[Range]) -> list[Data]:
        if self.is_local(node):
            try:
                return [read_verified(node.folder, part) for part in ranges]
            except BadReplica as error:  # Or the folder is in another container. The node knows.
                log.debug("Asking %s, since a direct read failed: %s", node.name, error)
        rest = memoryview(self._ask(node, READ_PATH, Read(ranges=list(ranges))))
        found: list[Data] = []
        for part in ranges:
            start = sums_bytes(part.size_bytes)
            end = start + part.size_bytes
            found.append(_verified(part, rest[:start], rest[start:end]))
            rest = rest[end:]
        return found

    def read_any(self, nodes: Sequence[DataNodeRef], part: Range, sums_only: bool = False) -> Data:
        """Try each node once. Raises `Unavailable` if one that may hold it gave no answer."""
        causes = []
        silent = False
        for node in sorted(nodes, key=lambda node: self.is_avoided(node.id)):
            try:
                if sums_only:
                    return self._ask(node, READ_PATH, Read(ranges=[part], sums_only=True))
                return self.read(node, [part])[0]
            except BadReplica as error:
                causes.append(f"On {node.name}, {error}.")
                self._suspect(node, part.block_id)
            except HowdahError as error:
                causes.append(f"{error}.")
                silent = True
                self.avoid(node.id)
        message = " ".join(causes) or "No live DataNode holds it."
        raise Unavailable(message) if silent else BlockMissing(message)

    def _suspect(self, node: DataNodeRef, block_id: int) -> None:
        try:
            self._ask(node, SUSPECT.path, Suspect(block_id=block_id))
        except HowdahError as error:  # Its scanner will get there.
            log.debug("Cannot report blk_%d: %s", block_id, error)

    def _ask(self, node: DataNodeRef, path: str, request: Message) -> bytes:
        body = request.pack()
        with closing(self.post(node, path, len(body), self._timeout_s)) as post:
            post.send(body)
            return post.reply()


def read_verified(folder: str, part: Range) -> Data:
    return _verified(part, replica.read_sums(folder, part), replica.read_data(folder, part))


def _verified(part: Range, sums: Data, data: Data) -> Data:
    if len(data) != part.size_bytes or checksums(data) != sums:
        raise BadReplica(f"{replica.PREFIX}{part.block_id} fails its checksums")
    return data
