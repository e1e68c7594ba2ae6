"""Puts what DataNodes and writers say about replicas into the block map.

A stranger is a replica of a block that is not in the map. It is neither counted nor deleted until
the database has said whether that block was deleted.
"""

import logging
from collections.abc import Iterable, Mapping

from howdah_blockstore.client_protocol import Stored
from howdah_blockstore.datanode_protocol import Heartbeat, unpack_ids
from howdah_blockstore.namenode.blocks.block_map import BlockMap, Node
from howdah_blockstore.namenode.blocks.repair import Repair

log = logging.getLogger(__name__)


def take_report(blocks: BlockMap, node: Node, beat: Heartbeat) -> list[int]:
    """Add all replicas of a node that has none in the map. Return the unknown blocks."""
    node.unchecked, node.unknown = set(), set()
    strangers = list(blocks.add_report(node, unpack_ids(beat.good)))
    for block_id in unpack_ids(beat.damaged):
        if block_id in blocks.blocks:
            blocks.add_replica(block_id, node, damaged=True)
        else:
            strangers.append(block_id)
    return strangers


def take_news(blocks: BlockMap, repair: Repair, node: Node, beat: Heartbeat) -> list[int]:
    """Apply what a heartbeat says has changed. Return the unknown blocks."""
    for block_id in (*beat.failed_copies, *unpack_ids(beat.good)):
        repair.end_copy(block_id, node)
    for block_id in unpack_ids(beat.gone):
        node.trimmed.pop(block_id, None)
        for group in (node.doomed, node.unchecked, node.unknown):
            group.discard(block_id)
        if block_id in blocks.blocks:
            blocks.remove_replica(block_id, node)
    strangers = []
    for damaged, packed in ((True, beat.damaged), (False, beat.good)):
        for block_id in unpack_ids(packed):
            if block_id in node.trimmed:
                node.trimmed[block_id] = damaged
            elif block_id in blocks.blocks:
                blocks.add_replica(block_id, node, damaged)
            elif block_id not in node.doomed and block_id not in node.unknown:
                strangers.append(block_id)
    for block_id in beat.verified:
        repair.end_verifying(block_id, node)
    for block_id in unpack_ids(beat.gone + beat.damaged + beat.good):
        repair.review(block_id)
    return strangers


def take_receipts(blocks: BlockMap, nodes: Mapping[str, Node], shipments: Iterable[Stored]) -> None:
    for stored in shipments:
        for receipt in stored.receipts:
            node = nodes.get(receipt.node_id)
            # After a later heartbeat, the node's own word stands: it may have lost them since.
            if node and node.session == receipt.session and node.number <= receipt.heartbeat:
                for block_id in blocks.pending.intersection(stored.block_ids):
                    blocks.add_replica(block_id, node)


def sort_strangers(
    blocks: BlockMap, node: Node, block_ids: Iterable[int], deleted: frozenset[int]
) -> None:
    checked = node.unchecked.intersection(block_ids)
    node.unchecked -= checked
    if node.session:
        node.doomed |= checked & deleted
    if unknown := {block_id for block_id in checked - deleted if block_id not in blocks.blocks}:
        node.unknown |= unknown
        log.error(
            "%s holds %d blocks that this namespace does not know. They are kept aside, and "
            "deletions are held: see `howdah dfsadmin -report`.",
            node,
            len(unknown),
        )
