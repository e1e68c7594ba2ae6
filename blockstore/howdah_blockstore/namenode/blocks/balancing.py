"""Evens out how full the nodes are, a round of moves at a time.

A move is a copy, and the wish that its source be the replica trimmed afterwards. So the source
keeps its replica until the new one is reported, and a move that fails costs nothing.
"""

from collections.abc import Mapping

from howdah_blockstore.client_protocol import BalanceRound
from howdah_blockstore.namenode.blocks import placement
from howdah_blockstore.namenode.blocks.block_map import Block, BlockMap, Node
from howdah_blockstore.namenode.blocks.repair import Repair, is_ready

MAX_FRUITLESS_ROUNDS = 5


class Balancer:
    def __init__(self, blocks: BlockMap, nodes: Mapping[str, Node], repair: Repair) -> None:
        self.latest = BalanceRound(left_bytes=0, moving_bytes=0)
        self._map = blocks
        self._nodes = nodes
        self._repair = repair
        self._left_at_start = 0
        self._fruitless_rounds = 0

    def step(self, threshold: float) -> None:
        """Plan a round, unless the last one, or a repair, is still under way."""
        nodes = [n for n in self._nodes.values() if n.takes_replicas and n.capacity_bytes]
        used = {node: node.used_bytes for node in nodes}
        mean = sum(used.values()) / (sum(node.capacity_bytes for node in nodes) or 1)
        left_bytes = _left_bytes(used, mean, threshold)
        if not self._moving_bytes(nodes):
            is_fruitless = self.latest.moving_bytes and left_bytes >= self._left_at_start
            self._fruitless_rounds = self._fruitless_rounds + 1 if is_fruitless else 0
            self._left_at_start = left_bytes
            self._repair.moving_from.clear()
            if left_bytes and self._fruitless_rounds < MAX_FRUITLESS_ROUNDS:
                self._plan(used, mean, threshold)
        self.latest = BalanceRound(left_bytes=left_bytes, moving_bytes=self._moving_bytes(nodes))

    def _moving_bytes(self, nodes: list[Node]) -> int:
        blocks = self._map.blocks
        going = (key for node in nodes for key in node.trimmed if key in blocks)
        waiting = self._repair.unverified & self._repair.moving_from.keys()
        coming_bytes = sum(sum(node.copies.values()) for node in nodes)
        return coming_bytes + sum(blocks[key].size_bytes for key in (*going, *waiting))

    def _plan(self, used: dict[Node, int], mean: float, threshold: float) -> None:
        def usage(node: Node) -> float:
            return used[node] / node.capacity_bytes

        targets = sorted((node for node in used if usage(node) < mean), key=usage)
        for block_id, block in self._map.blocks.items():
            sources = [node for node in block.holders if node in used and usage(node) > mean]
            if not sources or len(block.holders) != self._repair.wanted(block):
                continue
            source = max(sources, key=usage)
            for target in targets:
                # Each move narrows the gap between its two nodes, so none is ever undone.
                halfway = block.size_bytes * (1 / source.capacity_bytes + 1 / target.capacity_bytes)
                if (
                    usage(source) - usage(target) > halfway / 2
                    and self._repair.may_copy(block_id, target)
                    and is_ready(target, block_id)
                    and _keeps_racks(block, source, target)
                ):
                    self._repair.moving_from[block_id] = source
                    self._repair.order_copy(block_id, target)
                    used[source] -= block.size_bytes
                    used[target] += block.size_bytes
                    targets = [n for n in targets if usage(n) < mean and is_ready(n, block_id)]
                    targets.sort(key=usage)
                    if not targets or not _left_bytes(used, mean, threshold):
                        return
                    break


def _left_bytes(used: Mapping[Node, int], mean: float, threshold: float) -> int:
    gaps = [
        (size - mean * n.capacity_bytes, threshold * n.capacity_bytes) for n, size in used.items()
    ]
    over = sum(max(gap - allowed, 0) for gap, allowed in gaps)
    under = sum(max(-gap - allowed, 0) for gap, allowed in gaps)
    return int(max(over, under))


def _keeps_racks(block: Block, source: Node, target: Node) -> bool:
    after = [target, *(node for node in block.holders if node is not source)]
    return len(placement.racks(after)) >= min(len(placement.racks(block.holders)), 2)
