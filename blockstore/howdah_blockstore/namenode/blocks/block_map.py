"""Which nodes hold which blocks. It is rebuilt from the DataNodes' reports at each start.

A block costs one small object, and nodes keep no list of theirs: the rare loss of a node pays
with a pass over all blocks for what that saves in memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from howdah_blockstore.client_protocol import DataNodeRef
from howdah_blockstore.datanode_protocol import Disk
from howdah_blockstore.namenode.blocks.events import PENDING


@dataclass(eq=False, repr=False)
class Node:
    ref: DataNodeRef
    heard: float
    leaving: bool = False
    retired: bool = False  # Its decommissioning has ended, or was ordered while it was down.
    stale: bool = False
    dead: bool = False
    session: str | None = None  # None while its replicas are not in the map.
    number: int = 0  # Of its latest heartbeat.
    ticket: object = None  # Of that heartbeat, until it is answered.
    answer_at: float = 0.0  # Even with no orders.
    capacity_bytes: int = 0
    used_bytes: int = 0
    free_bytes: int = 0
    disk: Disk | None = None
    replicas: int = 0  # Good ones.
    copies: dict[int, int] = field(default_factory=dict)  # Sizes of the blocks it is to fetch.
    copying: frozenset[int] = frozenset()  # Those that it says it is fetching.
    to_verify: dict[int, None] = field(default_factory=dict)  # Replicas it is to read, in order.
    verifying: frozenset[int] = frozenset()  # Those that it says it is reading.
    doomed: set[int] = field(default_factory=set)  # Its replicas of deleted blocks.
    trimmed: dict[int, bool] = field(default_factory=dict)  # Surplus ones, and whether damaged.
    unchecked: set[int] = field(default_factory=set)  # Of no file; perhaps recorded as deleted.
    unknown: set[int] = field(default_factory=set)  # Of no file, and not recorded as deleted.
    ahead: bool = False  # It has heard of a change that this namespace lacks.
    draining: set[int] = field(default_factory=set)  # Blocks being written when it began to leave.

    def __repr__(self) -> str:
        return self.ref.name

    @property
    def is_live(self) -> bool:
        return self.session is not None and not self.stale

    @property
    def takes_replicas(self) -> bool:
        return self.is_live and not self.leaving

    @property
    def is_awaited(self) -> bool:
        """Whether the node is known from before this start, and still has time to report."""
        return self.session is None and not self.dead and not self.leaving

    @property
    def usage(self) -> float:
        return self.used_bytes / (self.capacity_bytes or 1)


@dataclass(eq=False, slots=True)
class Block:
    size_bytes: int
    replication: int
    holders: tuple[Node, ...] = ()  # Of good replicas that are not ordered deleted.


class BlockMap:
    def __init__(self, blocks: Iterable[tuple[int, int, int]]) -> None:
        self.blocks = {block_id: Block(size, wanted) for block_id, size, wanted in blocks}
        self.pending = {key for key, block in self.blocks.items() if block.replication == PENDING}
        self.damaged: dict[int, set[Node]] = {}
        self._held = 0  # Blocks with a holder.

    @property
    def committed(self) -> int:
        return len(self.blocks) - len(self.pending)

    @property
    def reported(self) -> int:
        """Committed blocks of which some replica, good or damaged, is known."""
        only_damaged = {key for key in self.damaged if not self.blocks[key].holders} - self.pending
        pending = sum(bool(self.blocks[key].holders) for key in self.pending)
        return self._held - pending + len(only_damaged)

    def allocate(self, block_id: int, size_bytes: int) -> None:
        self.blocks[block_id] = Block(size_bytes, PENDING)
        self.pending.add(block_id)

    def delete(self, block_id: int) -> None:
        for node in (*self.blocks[block_id].holders, *self.damaged.get(block_id, ())):
            self.remove_replica(block_id, node)
            node.doomed.add(block_id)
        del self.blocks[block_id]
        self.pending.discard(block_id)

    def add_replica(self, block_id: int, node: Node, damaged: bool = False) -> None:
        self.remove_replica(block_id, node)
        if damaged:
            self.damaged.setdefault(block_id, set()).add(node)
        else:
            block = self.blocks[block_id]
            self._held += not block.holders
            block.holders += (node,)
            node.replicas += 1

    def remove_replica(self, block_id: int, node: Node) -> None:
        block = self.blocks[block_id]
        if node in block.holders:
            block.holders = tuple(holder for holder in block.holders if holder is not node)
            self._held -= not block.holders
            node.replicas -= 1
        elif node in (damaged := self.damaged.get(block_id, set())):
            damaged.remove(node)
            if not damaged:
                del self.damaged[block_id]

    def add_report(self, node: Node, block_ids: Iterable[int]) -> Iterator[int]:
        """Add a node's good replicas in bulk, and yield those of no known block."""
        find = self.blocks.get
        grown: dict[tuple[Node, ...], tuple[Node, ...]] = {}  # So that blocks share their tuples.
        for block_id in block_ids:
            block = find(block_id)
            if block is None:
                yield block_id
            elif node not in (before := block.holders):
                block.holders = grown.get(before) or grown.setdefault(before, (*before, node))
                self._held += not before
                node.replicas += 1

    def remove_node(self, node: Node) -> None:
        for block_id in [key for key, nodes in self.damaged.items() if node in nodes]:
            self.remove_replica(block_id, node)
        shrunk: dict[tuple[Node, ...], tuple[Node, ...]] = {}
        for block in self.blocks.values() if node.replicas else ():
            if node in (before := block.holders):
                if before not in shrunk:
                    shrunk[before] = tuple(holder for holder in before if holder is not node)
                block.holders = shrunk[before]
                self._held -= not block.holders
        node.replicas = 0
