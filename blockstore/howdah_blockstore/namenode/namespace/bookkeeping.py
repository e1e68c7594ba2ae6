"""What the database keeps about the cluster itself: its nodes, and operators' decisions."""

from howdah_blockstore.client_protocol import Count, DataNodeRef
from howdah_blockstore.namenode.blocks import events
from howdah_blockstore.namenode.namespace.schema import RETIRED
from howdah_blockstore.namenode.namespace.tree import Tree


def remember_node(tree: Tree, instruction: events.RememberNode) -> None:
    for node_id in instruction.replaces:
        tree.run("DELETE FROM datanodes WHERE id = ?", node_id)
    sql = "INSERT INTO datanodes VALUES (?, ?, 0) ON CONFLICT (id) DO UPDATE SET ref = excluded.ref"
    tree.run(sql, instruction.node.id, instruction.node.pack())
    # A retired node that is back may bring a block's only replica, so it is awaited again.
    tree.run("UPDATE datanodes SET leaving = min(leaving, 1) WHERE id = ?", instruction.node.id)
    tree.events.append(events.RetiredSet(instruction.node.id, False))


def set_leaving(tree: Tree, node: DataNodeRef, leaving: bool, retired: bool) -> None:
    tree.run("INSERT OR REPLACE INTO datanodes VALUES (?, ?, ?)", node.id, node.pack(), leaving)
    tree.events.append(events.LeavingSet(node.id, leaving))
    tree.events.append(events.RetiredSet(node.id, False))
    if retired:
        retire(tree, node.id)


def retire(tree: Tree, node_id: str) -> None:
    sql = "UPDATE datanodes SET leaving = ? WHERE id = ? AND leaving"
    if tree.run(sql, RETIRED, node_id).rowcount:
        tree.events.append(events.RetiredSet(node_id, True))


def set_safe_mode(tree: Tree, on: bool) -> None:
    tree.run("UPDATE store SET safe_mode_by_hand = ?", on)
    tree.events.append(events.SafeModeSet(on))


def discard_unknown(tree: Tree, block_ids: frozenset[int]) -> Count:
    tree.record_deleted(list(block_ids), known=False)
    tree.events.append(events.NamespaceAccepted(block_ids))
    return Count(count=len(block_ids))
