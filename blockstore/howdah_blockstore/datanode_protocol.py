"""What a DataNode says to the NameNode, and what readers and writers say to a DataNode."""

import sys
from array import array
from collections.abc import Iterable, Sequence
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from howdah_blockstore.checksums import CHUNK_BYTES
from howdah_blockstore.client_protocol import (
    MAX_BATCH,
    MAX_REPLICATION,
    BlockBytes,
    DataNodeRef,
    Failure,
    Mark,
    Number,
    Receipt,
)
from howdah_blockstore.replica import MAX_READ_BYTES
from howdah_blockstore.settings import MAX_TIMEOUT_MS
from howdah_common.messages import Message, Nothing, Rpc


def pack_ids(block_ids: Iterable[int]) -> bytes:
    """Eight bytes an id, little-endian: a report of a million costs no object for each."""
    ids = array("q", block_ids)
    if sys.byteorder == "big":
        ids.byteswap()
    return ids.tobytes()


def unpack_ids(packed: bytes) -> Sequence[int]:
    ids = array("q", packed)
    if sys.byteorder == "big":
        ids.byteswap()
    return ids


def _whole_ids(packed: bytes) -> bytes:
    if len(packed) % 8:
        raise ValueError("block ids take eight bytes each")
    return packed


PackedIds = Annotated[bytes, AfterValidator(_whole_ids)]


class Disk(Message):
    """The file system that holds a DataNode's folder, and perhaps those of others."""

    id: str = Field(max_length=1024)
    size_bytes: Number
    free_bytes: Number  # Less what is reserved.


class Heartbeat(Message):
    """Numbered within a session, which the NameNode grants.

    A heartbeat with `full_report` lists every replica. Any other lists those whose state has
    changed since the last one that was answered, so the highest number always tells the whole
    truth. A DataNode heeds only the answer to its latest heartbeat, and has finished or forgotten
    that answer's deletions before it sends the next.
    """

    node: DataNodeRef
    cluster_id: str | None  # None until it first joins one.
    mark: Mark | None  # The latest change of the namespace that it has heard of.
    session: str
    number: Number
    full_report: bool
    good: PackedIds
    damaged: PackedIds
    gone: PackedIds
    copying: list[int]
    failed_copies: list[int]
    verifying: list[int]
    verified: list[int]  # Read whole, on order. `good`, `damaged` or `gone` says how they were.
    capacity_bytes: Number
    used_bytes: Number
    free_bytes: Number
    disk: Disk | None = None


class CopyOrder(Message):
    block_id: int
    size_bytes: int
    sources: list[DataNodeRef]


class Orders(Message):
    cluster_id: str
    new_session: str | None = None  # The heartbeat was not taken: send a full report under this.
    hold_s: float = 0  # How long the next heartbeat may be held open.
    mark: Mark | None = None
    delete: list[int] = []
    copies: list[CopyOrder] = []
    verify: list[int] = []


HEARTBEAT = Rpc("datanode_heartbeat", Heartbeat, Orders, max_request_bytes=256 << 20)


class Read(Message):
    """Answered with raw bytes: for each range, its checksums and then its data."""

    ranges: list[tuple[Number, BlockBytes, Number, BlockBytes]] = Field(max_length=MAX_BATCH)
    sums_only: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(at % CHUNK_BYTES or at + size > whole for _, whole, at, size in self.ranges):
            raise ValueError("a range starts on a chunk's edge, and lies within its block")
        if not self.sums_only and sum(size for *_, size in self.ranges) > MAX_READ_BYTES:
            raise ValueError(f"one read takes at most {MAX_READ_BYTES} bytes")
        return self


class Manifest(Message):
    """Opens a shipment's body, after its own length in four bytes. The blocks' bytes follow."""

    pipeline: list[DataNodeRef] = Field(min_length=1, max_length=MAX_REPLICATION)
    blocks: list[tuple[Number, BlockBytes]] = Field(max_length=MAX_BATCH)  # Ids and sizes.
    timeout_ms: Number = Field(gt=0, le=MAX_TIMEOUT_MS)  # The writer's, which every node goes by.
    uncached: bool = False  # Whether large blocks are to stay out of the page cache.


class Shipped(Message):
    """Either every node of the pipeline has synced the blocks, or one is to blame."""

    receipts: list[Receipt] = []
    digest: int = 0  # Of the checksums of what arrived.
    failed_node: str | None = None
    failure: Failure | None = None


class Suspect(Message):
    """A reader could not use this replica. Its DataNode checks it, and tells the NameNode."""

    block_id: Number


READ_PATH = "/replicas/read"
WRITE_PATH = "/replicas/write"
LENGTH_BYTES = 4
MAX_HEADER_BYTES = 4 << 20  # Of a `Read` or a `Manifest`.
SUSPECT = Rpc("suspect", Suspect, Nothing)
