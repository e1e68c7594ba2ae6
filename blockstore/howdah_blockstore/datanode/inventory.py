"""The DataNode's core: which replicas it has, and what the NameNode has yet to hear of them.

It does no I/O. `Heartbeat` says which rules it keeps.
"""

from typing import NamedTuple

from howdah_blockstore.client_protocol import DataNodeRef, Mark, Receipt
from howdah_blockstore.datanode_protocol import CopyOrder, Disk, Heartbeat, Orders, pack_ids


class Space(NamedTuple):
    capacity_bytes: int
    free_bytes: int
    disk: Disk | None = None


class Inventory:
    def __init__(self, node: DataNodeRef) -> None:
        self.node = node
        self.sizes: dict[int, int] = {}
        self.damaged: set[int] = set()
        self.used_bytes = 0
        self.verifying: set[int] = set()  # On the NameNode's order.
        self._copying: set[int] = set()
        self._session = ""
        self._number = 0
        self._owes_full_report = False
        # Each maps a block to the number of the first heartbeat that tells of it.
        self._changed: dict[int, int] = {}
        self._failed_copies: dict[int, int] = {}
        self._verified: dict[int, int] = {}

    def put(self, block_id: int, size_bytes: int, damaged: bool = False) -> None:
        self.drop(block_id)
        self.sizes[block_id] = size_bytes
        self.used_bytes += size_bytes
        if damaged:
            self.damaged.add(block_id)

    def drop(self, block_id: int) -> None:
        self.used_bytes -= self.sizes.pop(block_id, 0)
        self.damaged.discard(block_id)
        if self._session:
            self._changed[block_id] = self._number + 1

    def end_copy(self, block_id: int) -> None:
        self._copying.discard(block_id)
        if not self._is_good(block_id):
            self._failed_copies[block_id] = self._number + 1

    def end_verifying(self, block_id: int) -> None:
        """Call this once the replica that was checked has been `put` or dropped."""
        self.verifying.discard(block_id)
        self._changed[block_id] = self._verified[block_id] = self._number + 1

    def receipt(self) -> Receipt:
        """Every later heartbeat tells of what was `put` until now, and no earlier one does."""
        return Receipt(node_id=self.node.id, session=self._session, heartbeat=self._number)

    def heartbeat(self, cluster_id: str | None, mark: Mark | None, space: Space) -> Heartbeat:
        self._number += 1
        changed = {} if self._owes_full_report else self._changed
        held = self.sizes if self._owes_full_report else [b for b in changed if b in self.sizes]
        return Heartbeat(
            node=self.node,
            cluster_id=cluster_id,
            mark=mark,
            session=self._session,
            number=self._number,
            full_report=self._owes_full_report,
            good=pack_ids([block for block in held if block not in self.damaged]),
            damaged=pack_ids(self.damaged.intersection(held)),
            gone=pack_ids(block for block in changed if block not in self.sizes),
            copying=list(self._copying),
            failed_copies=list(self._failed_copies),
            verifying=list(self.verifying),
            verified=list(self._verified),
            capacity_bytes=space.capacity_bytes,
            used_bytes=self.used_bytes,
            free_bytes=space.free_bytes,
            disk=space.disk,
        )

    def answered(self, orders: Orders) -> list[CopyOrder]:
        """Take the answer to the latest heartbeat, and return the copies to start."""
        self._changed = self._untold(self._changed)
        self._failed_copies = self._untold(self._failed_copies)
        self._verified = self._untold(self._verified)
        self.verifying.update(orders.verify)
        self._owes_full_report = orders.new_session is not None
        self._session = orders.new_session or self._session
        starting = []
        for copy in orders.copies:
            if self._is_good(copy.block_id):
                self._changed[copy.block_id] = self._number + 1
            elif copy.block_id not in self._copying:
                self._copying.add(copy.block_id)
                starting.append(copy)
        return starting

    def _untold(self, news: dict[int, int]) -> dict[int, int]:
        return {block_id: number for block_id, number in news.items() if number > self._number}

    def _is_good(self, block_id: int) -> bool:
        return block_id in self.sizes and block_id not in self.damaged
