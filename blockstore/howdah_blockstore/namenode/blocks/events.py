"""What goes into the block manager, and what comes out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from howdah_blockstore.client_protocol import DataNodeRef, Mark, Stored
from howdah_blockstore.datanode_protocol import Heartbeat, Orders

DEFAULT_REPLICATION = 0  # Follows the number of nodes.
PENDING = -1  # In place of the replication of a block whose writer has yet to commit it.


@dataclass(frozen=True)
class Saved:
    """What the database holds at a start."""

    cluster_id: str
    history: Mapping[int, int]  # The last change of each earlier start.
    safe_mode_by_hand: bool = False
    nodes: Sequence[tuple[DataNodeRef, bool]] = ()  # With whether it is leaving.
    leases: Sequence[str] = ()
    blocks: Iterable[tuple[int, int, int]] = ()  # Id, size and replication.
    retired: Sequence[str] = ()  # Ids of nodes.


class Event:
    """Something that the block manager is told."""


# Events from outside


@dataclass(frozen=True)
class Tick(Event):
    pass


@dataclass(frozen=True)
class Beat(Event):
    """Gets exactly one `Answer` with the same ticket, at once or later."""

    ticket: Any
    heartbeat: Heartbeat


@dataclass(frozen=True)
class Renewed(Event):
    leases: Sequence[str]


@dataclass(frozen=True)
class Receipts(Event):
    """A writer's word on where its blocks are, which may come before the DataNodes' own."""

    stored: Sequence[Stored]


@dataclass(frozen=True)
class Rebalance(Event):
    threshold_percent: float


@dataclass(frozen=True)
class Checked(Event):
    """The answer to `CheckDeletions`."""

    node_id: str
    block_ids: Sequence[int]
    deleted: frozenset[int] = frozenset()


# Events that follow a commit to the database, and never precede it


@dataclass(frozen=True)
class BlocksAllocated(Event):
    blocks: Sequence[tuple[int, int]]  # Id and size.


@dataclass(frozen=True)
class ReplicationSet(Event):
    """Also what makes pending blocks part of a file."""

    block_ids: Sequence[int]
    replication: int


@dataclass(frozen=True)
class BlocksDeleted(Event):
    block_ids: Sequence[int]


@dataclass(frozen=True)
class LeaseOpened(Event):
    lease: str


@dataclass(frozen=True)
class LeaseEnded(Event):
    lease: str


@dataclass(frozen=True)
class SafeModeSet(Event):
    on: bool


@dataclass(frozen=True)
class LeavingSet(Event):
    node_id: str
    leaving: bool


@dataclass(frozen=True)
class RetiredSet(Event):
    node_id: str
    retired: bool


@dataclass(frozen=True)
class NamespaceAccepted(Event):
    """An operator has had these unknown blocks recorded as deleted."""

    block_ids: frozenset[int]


@dataclass(frozen=True)
class Advanced(Event):
    mark: Mark


# Instructions


@dataclass(frozen=True)
class Answer:
    ticket: Any
    orders: Orders


@dataclass(frozen=True)
class Refuse:
    """In place of an `Answer`, to a DataNode of another cluster."""

    ticket: Any
    reason: str


@dataclass(frozen=True)
class CheckDeletions:
    """Which of these blocks, which a node holds and no file does, are recorded as deleted?"""

    node_id: str
    block_ids: Sequence[int]


@dataclass(frozen=True)
class ExpireLease:
    lease: str


@dataclass(frozen=True)
class RememberNode:
    node: DataNodeRef
    replaces: Sequence[str]  # Ids of nodes that had its name and address, on a disk now gone.


Instruction = Answer | Refuse | CheckDeletions | ExpireLease | RememberNode
