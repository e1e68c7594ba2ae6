"""What the block manager knows, as readers, operators and Prometheus want it."""

from collections.abc import Iterator
from random import Random

from howdah_blockstore.client_protocol import LocatedBlock, NodeReport, NodeState, Report
from howdah_blockstore.namenode.blocks.block_map import Node
from howdah_blockstore.namenode.blocks.core import BlockManager
from howdah_common.metrics import Metric

NAMES_SHOWN = 20


def locate_block(
    core: BlockManager, row: tuple[int, int, int], reader: str | None, random: Random
) -> LocatedBlock:
    """`row` is a block's id, offset and size. The nearest live replica comes first."""
    block_id, offset, size_bytes = row
    block = core.map.blocks.get(block_id)
    holders = block.holders if block else ()
    rack = reader and next((n.ref.rack for n in core.nodes.values() if n.ref.name == reader), None)

    def distance(node: Node) -> tuple[object, ...]:
        return node.stale, node.ref.name != reader, node.ref.rack != rack, random.random()

    return LocatedBlock(
        id=block_id,
        offset=offset,
        size_bytes=size_bytes,
        nodes=[node.ref for node in sorted(holders, key=distance)],
        damaged=[node.ref for node in core.map.damaged.get(block_id, ())],
        replicas=sum(not node.leaving for node in holders),
    )


def report(core: BlockManager) -> Report:
    """The counts are exact only after a survey, which is a pass over all blocks if one is due."""
    if not core.starting:
        core.repair.survey()
    nodes = sorted(core.nodes.values(), key=lambda node: (node.ref.name, node.ref.id))
    alive = [node for node in nodes if node.session]
    unknown_blocks = len(set().union(*(node.unknown for node in nodes)))
    unreported = core.map.committed - core.map.reported
    safe_mode = core.safe_mode()
    capacity_bytes, free_bytes = _room(alive)
    return Report(
        cluster_id=core.cluster_id,
        safe_mode=str(safe_mode) if safe_mode else None,
        warnings=list(_warnings(core, unknown_blocks)),
        risks=[] if core.starting else list(_risks(core, nodes)),
        refused=[reason for _, reason in core.refused.values()],
        nodes=[_report_node(core, node) for node in nodes],
        capacity_bytes=capacity_bytes,
        used_bytes=sum(node.used_bytes for node in alive),
        free_bytes=free_bytes,
        trash_minutes=core.settings.trash_minutes,
        default_replication=core.settings.replication or core.repair.default_replication,
        block_bytes=core.settings.block_bytes,
        blocks=core.map.committed,
        under_replicated_blocks=len(core.repair.short),
        last_replica_blocks=len(core.repair.alone),
        missing_blocks=unreported if core.starting else len(core.repair.missing),
        damaged_replicas=sum(map(len, core.map.damaged.values())),
        unknown_blocks=unknown_blocks,
        deletions_held=core.doubts_namespace(),
        pending_deletions=sum(len(node.doomed) + len(node.trimmed) for node in nodes),
        open_leases=len(core.leases),
    )


def _room(nodes: list[Node]) -> tuple[int, int]:
    """The capacity and the free bytes. Nodes that share a disk cannot each have all of it."""
    sharing: dict[str, list[Node]] = {}
    for node in nodes:
        sharing.setdefault(node.disk.id if node.disk else node.ref.id, []).append(node)
    capacity_bytes = free_bytes = 0
    for group in sharing.values():
        capacity, free = sum(n.capacity_bytes for n in group), sum(n.free_bytes for n in group)
        disks = [node.disk for node in group if node.disk]
        capacity_bytes += min(capacity, max((d.size_bytes for d in disks), default=capacity))
        free_bytes += min(free, max((d.free_bytes for d in disks), default=free))
    return capacity_bytes, free_bytes


def metrics(latest: Report) -> Iterator[Metric]:
    for state in ("live", "stale", "dead", "decommissioning", "decommissioned"):
        count = sum(node.state == state for node in latest.nodes)
        yield Metric("datanodes", "DataNodes, by state.", count, {"state": state})
    yield Metric("safe_mode", "1 while changes are refused.", latest.safe_mode is not None)
    for name, help_text in {
        "capacity_bytes": "The most that live DataNodes may store.",
        "used_bytes": "Bytes of replicas.",
        "free_bytes": "Room for more replicas.",
        "blocks": "Blocks of files.",
        "under_replicated_blocks": "Blocks with too few replicas.",
        "missing_blocks": "Blocks with no good replica.",
        "damaged_replicas": "Replicas that fail their checks.",
        "unknown_blocks": "Blocks that DataNodes hold and the namespace lacks.",
        "deletions_held": "1 while the namespace may be out of date.",
        "pending_deletions": "Replicas that wait to be deleted.",
        "open_leases": "Writes under way.",
    }.items():
        yield Metric(name, help_text, getattr(latest, name))


def _warnings(core: BlockManager, unknown_blocks: int) -> Iterator[str]:
    if core.doubts_namespace():
        sign = (
            f"hold {unknown_blocks} blocks that this NameNode does not know"
            if unknown_blocks
            else "have seen changes that this NameNode lacks"
        )
        yield (
            f"DataNodes {sign}, so its folder may be an older copy. Those blocks are kept aside, "
            "and no replica is deleted. Restart the NameNode on its newest folder, or keep this "
            "one and delete them with `howdah dfsadmin -discardUnknownBlocks`."
        )
    if any(node.leaving and node.session for node in core.nodes.values()):
        staying = sum(not (node.leaving or node.dead) for node in core.nodes.values())
        repair, blocks = core.repair, core.map.blocks
        if any(repair.wanted(blocks[block_id]) > staying for block_id in repair.short):
            yield (
                f"Decommissioning cannot end: some files want more replicas than the {staying} "
                "DataNodes that stay can hold. Add a node, or lower that with `howdah fs -setrep`."
            )


def _risks(core: BlockManager, nodes: list[Node]) -> Iterator[str]:
    repair = core.repair
    silent = [node for node in nodes if not (node.is_live or node.leaving)]
    for how, is_dead in (("Dead DataNodes", True), ("DataNodes that are not answering", False)):
        if names := [node.ref.name for node in silent if node.dead == is_dead]:
            more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
            yield (
                f"{how}: {', '.join(names[:NAMES_SHOWN])}{more}. Their replicas cannot be read. "
                "Start them, as with `howdah cluster start`, or see their logs."
            )
    if not repair.short:
        return
    all_blocks = f"of {core.map.committed:,} block{'s' * (core.map.committed != 1)}"
    risk = f"{len(repair.short):,} {all_blocks} {_has(len(repair.short))} too few replicas."
    if repair.alone:
        risk = (
            f"{len(repair.alone):,} {all_blocks} {_has(len(repair.alone))} only one copy left, so "
            "one more failure can lose data."
        )
    yield (
        f"{risk} New copies are being made."
        if repair.coming
        else f"{risk} Start or add DataNodes to take new copies. `howdah fsck /` names the files."
    )


def _has(count: int) -> str:
    return "has" if count == 1 else "have"


def _report_node(core: BlockManager, node: Node) -> NodeReport:
    to_move = 0
    if node.leaving:
        blocks = core.map.blocks
        unsure = core.repair.short | core.repair.unverified
        to_move = sum(node in blocks[block_id].holders for block_id in unsure)
        to_move += len(node.draining & core.map.pending) + len(node.unknown | node.unchecked)
        to_move += len(core.repair.missing)  # It may have one, damaged or yet to be reported.
    return NodeReport(
        **node.ref.model_dump(),
        state=_state(core, node, to_move),
        capacity_bytes=node.capacity_bytes,
        used_bytes=node.used_bytes,
        free_bytes=node.free_bytes,
        blocks=node.replicas,
        silent_s=core.clock - node.heard if node.number else None,
        blocks_to_move=to_move,
        unknown_blocks=len(node.unknown),
    )


def _state(core: BlockManager, node: Node, to_move: int) -> NodeState:
    if not node.leaving:
        return "dead" if node.dead else "live" if node.is_live else "stale"
    if not node.session:  # Switched off, as it may be unless it took a block's last replica along.
        return "dead" if core.starting or core.repair.missing else "decommissioned"
    # A replica on a silent node is nothing to rely on.
    is_sure = all(other.is_live or other.dead or other.leaving for other in core.nodes.values())
    return "decommissioned" if is_sure and not to_move and not core.starting else "decommissioning"
