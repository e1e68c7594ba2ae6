"""Brings every block to its replication: by copies, the most endangered first, and by trimming.

Why trimming is safe. A replica is trimmed only while the block has all the replicas it should
have without it, each on a node that is staying and has just read it whole and found it good. From
then on it no longer counts, so two trims never rely on each other. They are counted again when the
order is sent, and a replica that is needed after all is taken back. When in doubt, nothing is
trimmed. The replicas of a leaving node are spared on the same evidence.
"""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from random import Random

from howdah_blockstore.namenode.blocks import placement
from howdah_blockstore.namenode.blocks.block_map import Block, BlockMap, Node
from howdah_blockstore.namenode.blocks.events import PENDING

MAX_DEFAULT_REPLICATION = 3
MAX_COPIES = 64  # These two are for one receiving node at a time.
MAX_COPY_BYTES = 256 << 20
MAX_LOOKS = 200  # At blocks that must wait for a busy node, in one step.
PRIORITIES = 4  # One replica left, two, more, and all in one rack.


class Repair:
    def __init__(self, blocks: BlockMap, nodes: Mapping[str, Node], random: Random) -> None:
        self.missing: set[int] = set()
        self.short: set[int] = set()  # Readable, with too few replicas on nodes that stay.
        self.alone: set[int] = set()  # Those of them that are down to one replica.
        self.unverified: set[int] = set()  # With replicas to spare, once the others are verified.
        self.spared: set[int] = set()  # Verified, so that leaving nodes are not needed for them.
        self.coming: dict[int, list[Node]] = {}
        self.moving_from: dict[int, Node] = {}  # The balancer's wish for which replica to trim.
        self.may_trim = False
        self.default_replication = 1
        self._map = blocks
        self._nodes = nodes
        self._random = random
        self._in_one_rack: set[int] = set()
        self._verdicts: dict[int, dict[Node, bool]] = {}  # Who is asked, and whether it has read.
        self._queues: list[OrderedDict[int, None]] = [OrderedDict() for _ in range(PRIORITIES)]
        self._postponed: set[int] = set()  # Until the next survey.
        self._held: set[int] = set()  # With surplus, until trimming is allowed again.
        self._targets: list[Node] = []
        self._has_racks = False
        self._outlook: object = None
        self.layout_changed()

    def wanted(self, block: Block) -> int:
        return block.replication or self.default_replication

    def layout_changed(self) -> None:
        """A node has joined, died or changed its mind about leaving, which may touch any block."""
        staying = [node for node in self._nodes.values() if not node.leaving]
        self.default_replication = max(min(MAX_DEFAULT_REPLICATION, len(staying)), 1)
        self._has_racks = len(placement.racks([node for node in staying if node.session])) > 1
        self._surveyed = False

    def survey(self) -> None:
        """Review whatever the nodes' changes since the last survey may have touched."""
        self._targets = [node for node in self._nodes.values() if node.takes_replicas]
        outlook = [(n.is_live, n.free_bytes.bit_length()) for n in self._nodes.values()]
        postponed, self._postponed = self._postponed, set()
        if self.may_trim:
            postponed |= self._held
            self._held = set()
        if not self._surveyed:
            postponed.update(self._suspicious(), self.missing, self._map.damaged)
            postponed.update(self.unverified, self.spared)
        if not self._surveyed or outlook != self._outlook:
            postponed.update(self.short, self._in_one_rack)
        self._surveyed, self._outlook = True, outlook
        for block_id in postponed:
            self.review(block_id)

    def review(self, block_id: int) -> None:
        """File a block under what it needs, and trim what it does not."""
        self._file(block_id)
        if block_id not in self.unverified:  # A verdict serves one decision, so none grows old.
            self._end_inquiry(block_id)

    def _file(self, block_id: int) -> None:
        was_spared = block_id in self.spared
        for group in (self.missing, self.short, self._in_one_rack, self.unverified, self.spared):
            group.discard(block_id)
        self.alone.discard(block_id)
        for queue in self._queues:
            queue.pop(block_id, None)
        block = self._map.blocks.get(block_id)
        if block is None or block.replication == PENDING:
            return
        if not block.holders:
            self.missing.add(block_id)
            return
        wanted, kept = self.wanted(block), _kept(block)
        coming = self.coming.get(block_id, [])
        if len(kept) < wanted:
            self.short.add(block_id)
            if len(block.holders) == 1 < wanted:
                self.alone.add(block_id)
            if len(kept) + len(coming) < wanted and not set(self._targets) <= set(block.holders):
                priority = min(len(block.holders) + len(coming), PRIORITIES - 1) - 1
                self._queues[priority][block_id] = None
            return
        if self._is_in_one_rack(kept, wanted):
            self._in_one_rack.add(block_id)
            if not coming:
                self._queues[-1][block_id] = None
        is_leaving = len(kept) < len(block.holders)
        is_trimmed = (len(kept) > wanted or block_id in self._map.damaged) and self._trim(
            block_id, block
        )
        if not is_leaving or block_id in self.unverified:
            return
        if was_spared or is_trimmed or self._are_verified(block_id, kept):
            self.spared.add(block_id)

    # Copies

    def dispatch(self) -> None:
        """Order as many of the queued copies as nodes have room for."""
        looks = 0
        for queue in self._queues:
            waiting = []
            while queue and looks < MAX_LOOKS:
                block_id, _ = queue.popitem(last=False)
                block = self._map.blocks[block_id]
                holders = _kept(block) + self.coming.get(block_id, [])
                candidates = [node for node in self._targets if self.may_copy(block_id, node)]
                beyond = placement.beyond_rack(candidates, holders)
                if beyond or len(holders) >= self.wanted(block):
                    candidates = beyond
                if ready := [node for node in candidates if is_ready(node, block_id)]:
                    self.order_copy(block_id, placement.choose_target(ready, holders, self._random))
                elif candidates:  # With none, it waits for a change in the outlook.
                    waiting.append(block_id)
                    looks += 1
            for block_id in reversed(waiting):
                queue[block_id] = None
                queue.move_to_end(block_id, last=False)

    def may_copy(self, block_id: int, node: Node) -> bool:
        """A damaged replica is no obstacle: the copy replaces it."""
        block = self._map.blocks[block_id]
        return (
            node.takes_replicas
            and node not in block.holders
            and block_id not in node.copies
            and node.free_bytes >= block.size_bytes
            and any(holder.is_live for holder in block.holders)
        )

    def order_copy(self, block_id: int, node: Node) -> None:
        node.copies[block_id] = self._map.blocks[block_id].size_bytes
        self.coming.setdefault(block_id, []).append(node)
        self.review(block_id)

    def end_copy(self, block_id: int, node: Node) -> None:
        """Forget a copy, done or failed. The next survey orders another if one is needed."""
        if node.copies.pop(block_id, None) is not None:
            self.coming[block_id].remove(node)
            if not self.coming[block_id]:
                del self.coming[block_id]
            self._postponed.add(block_id)

    # Verifying

    def end_verifying(self, block_id: int, node: Node) -> None:
        """A replica that was found bad has left the map by now."""
        if block_id in node.to_verify:
            del node.to_verify[block_id]
            self._verdicts[block_id][node] = True

    def forget_verdicts(self, block_id: int) -> None:
        self.spared.discard(block_id)
        self._end_inquiry(block_id)

    def _are_verified(self, block_id: int, nodes: list[Node]) -> bool:
        """Whether the nodes have verified their replicas. If not, they are asked to."""
        verdicts = self._verdicts.setdefault(block_id, {})
        for node in nodes:
            if not verdicts.setdefault(node, False):
                node.to_verify[block_id] = None
                self.unverified.add(block_id)
        return block_id not in self.unverified

    def _end_inquiry(self, block_id: int) -> None:
        for node in self._verdicts.pop(block_id, ()):
            node.to_verify.pop(block_id, None)

    # Trimming

    def confirm_trims(self, node: Node, block_ids: Iterable[int]) -> list[int]:
        """Return the replicas still surplus. The node must hold no earlier order to delete them."""
        confirmed = []
        for block_id in block_ids:
            block = self._map.blocks.get(block_id)
            if block is None:
                del node.trimmed[block_id]
                node.doomed.add(block_id)
            elif self._has_enough(block) and not self._alone_in_its_rack(block, block_id, node):
                confirmed.append(block_id)
            else:
                self._map.add_replica(block_id, node, damaged=node.trimmed.pop(block_id))
                self.review(block_id)
        return confirmed

    def _alone_in_its_rack(self, block: Block, block_id: int, node: Node) -> bool:
        kept = _kept(block)
        is_good = not node.trimmed[block_id] and not node.leaving
        return is_good and self.wanted(block) > 1 and bool(placement.beyond_rack([node], kept))

    def _has_enough(self, block: Block) -> bool:
        sure = sum(holder.takes_replicas for holder in block.holders)
        return self.may_trim and sure >= self.wanted(block)

    def _trim(self, block_id: int, block: Block) -> bool:
        kept = _kept(block)
        if not self.may_trim or not all(node.is_live for node in kept):
            (self._postponed if self.may_trim else self._held).add(block_id)
            return False
        surplus = dict.fromkeys(self._map.damaged.get(block_id, ()), True)
        while len(kept) > self.wanted(block):
            asked = self._verdicts.get(block_id, {})
            node = placement.choose_surplus(kept, self.moving_from.get(block_id), asked)
            kept.remove(node)
            surplus[node] = False
        if not self._are_verified(block_id, kept):
            return False
        for node, damaged in surplus.items():
            self._map.remove_replica(block_id, node)
            node.trimmed[block_id] = damaged
        return True

    def _is_in_one_rack(self, kept: list[Node], wanted: int) -> bool:
        return self._has_racks and wanted > 1 and len(placement.racks(kept)) == 1

    def _suspicious(self) -> Iterable[int]:
        """Blocks that may need anything. Most share their holders, and so their verdict."""
        verdicts: dict[tuple[tuple[Node, ...], int], bool] = {}
        for block_id, block in self._map.blocks.items():
            key = block.holders, block.replication
            if (is_fine := verdicts.get(key)) is None:
                kept, wanted = _kept(block), self.wanted(block)
                is_exact = len(kept) == len(block.holders) == wanted
                is_fine = is_exact and not self._is_in_one_rack(kept, wanted)
                verdicts[key] = is_fine
            if not is_fine:
                yield block_id


def is_ready(node: Node, block_id: int) -> bool:
    """Whether a node can start on a copy now."""
    return (
        len(node.copies) < MAX_COPIES
        and block_id not in node.trimmed
        and sum(node.copies.values()) < min(MAX_COPY_BYTES, node.free_bytes)
    )


def _kept(block: Block) -> list[Node]:
    return [node for node in block.holders if not node.leaving]
