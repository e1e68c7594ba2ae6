"""Where a replica goes, and which one is spared: across racks first, then by free space.

Say that rack A has the nodes a1 and a2, rack B has b1 and b2, and a writer on a1 wants three
replicas. The first goes to a1. The holders then share one rack, so the second goes to rack B: if b1
has three times the free space of b2, it is chosen three times as often. The third may go to any
node that is left, by the same odds. If a1, a2 and b1 hold a block that needs only two replicas, b1
keeps its own, as the only one in its rack, and the fuller of a1 and a2 gives one up.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from random import Random

from howdah_blockstore.namenode.blocks.block_map import Node
from howdah_common.errors import DiskFull, Unavailable
from howdah_common.sizes import format_size

MIN_SYNCED_REPLICAS = 2  # A write needs this many, wherever they are asked for and nodes live.


def racks(nodes: Collection[Node]) -> set[str]:
    return {node.ref.rack for node in nodes}


def beyond_rack(candidates: Sequence[Node], holders: Collection[Node]) -> list[Node]:
    """If the holders share one rack, the candidates outside it."""
    used = racks(holders)
    return [node for node in candidates if node.ref.rack not in used] if len(used) == 1 else []


def choose_target(candidates: Sequence[Node], holders: Collection[Node], random: Random) -> Node:
    choices = beyond_rack(candidates, holders) or candidates
    return random.choices(choices, [node.free_bytes for node in choices])[0]


def choose_surplus(
    holders: Sequence[Node], preferred: Node | None, chosen_to_stay: Collection[Node]
) -> Node:
    in_rack = Counter(node.ref.rack for node in holders)

    def keeps_two_racks(node: Node) -> bool:
        return len(in_rack) > 2 or in_rack[node.ref.rack] > 1

    return max(
        holders,
        key=lambda n: (keeps_two_racks(n), n is preferred, n not in chosen_to_stay, n.usage),
    )


def choose_pipeline(
    nodes: Collection[Node],
    wanted: int,
    size_bytes: int,
    writer: str | None,
    failed: Collection[str],
    full: Collection[str],
    random: Random,
) -> list[Node]:
    """Up to `wanted` nodes, the writer's own first."""
    # A node that has failed the writer counts as alive until it falls silent here too.
    alive = [node for node in nodes if not (node.stale or node.dead or node.leaving)]
    if not alive and any(node.is_live for node in nodes):
        raise Unavailable(
            "Every live DataNode is being decommissioned, and takes no data. Add a node, or run "
            "`howdah dfsadmin -recommission NODE`."
        )
    if not alive:
        raise Unavailable("No DataNode is alive to take the data. Start one.")
    needed = min(MIN_SYNCED_REPLICAS, wanted, len(alive))
    roomy = [
        node
        for node in alive
        if not node.session or (node.free_bytes >= size_bytes and node.ref.id not in full)
    ]
    if len(roomy) < needed:
        raise DiskFull(_describe_full([n for n in alive if n not in roomy], roomy, size_bytes))
    candidates = [node for node in roomy if node.session and node.ref.id not in failed]
    if len(candidates) < needed:
        silent = ", ".join(node.ref.name for node in roomy if node not in candidates)
        raise Unavailable(f"A write needs {needed} DataNodes, and waits to hear from {silent}.")
    pipeline = [node for node in candidates if node.ref.name == writer][:1]
    while len(pipeline) < min(wanted, len(candidates)):
        others = [node for node in candidates if node not in pipeline]
        pipeline.append(choose_target(others, pipeline, random))
    return pipeline


def _describe_full(full: list[Node], roomy: list[Node], size_bytes: int) -> str:
    who = f"Every DataNode but {roomy[0]} is full" if roomy else "Every DataNode is full"
    return (
        f"{who}: there is no room for {format_size(size_bytes)} on "
        f"{', '.join(node.ref.name for node in full[:10])}. Delete files with -skipTrash, empty "
        "the trash with `howdah fs -expunge -immediate`, or add a node."
    )
