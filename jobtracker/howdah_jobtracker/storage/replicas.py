"""Whether a file can be read, and which nodes hold its blocks."""

from typing import Literal

from howdah_blockstore.client_protocol import Entry, LocatedFile
from howdah_common.messages import Message

BLOCKS_MAPPED = 500


class Holder(Message):
    node: str
    is_answering: bool
    blocks: int  # Its good replicas, of all the file's blocks.
    good: list[int]  # These two are places in the file, among its first `mapped_blocks`.
    damaged: list[int]


class FileReplicas(Message):
    entry: Entry
    health: Literal["sound", "at_risk", "unreadable"]
    blocks: int
    unreadable_blocks: int  # They have no good replica on a node that answers.
    short_blocks: int  # They have too few such replicas.
    mapped_blocks: int
    unreadable: list[int]  # Places among the mapped blocks.
    holders: list[Holder]


def tally(file: LocatedFile, silent: set[str], has_failed: bool) -> FileReplicas:
    """`silent` has the ids of nodes that do not answer. `has_failed`: a read has just failed."""
    names: dict[str, str] = {}
    good: dict[str, list[int]] = {}
    damaged: dict[str, list[int]] = {}
    unreadable, short = [], 0
    for place, block in enumerate(file.blocks):
        for places, nodes in ((good, block.nodes), (damaged, block.damaged)):
            for node in nodes:
                names[node.id] = node.name
                places.setdefault(node.id, []).append(place)
        answering = sum(node.id not in silent for node in block.nodes)
        unreadable += [] if answering else [place]
        short += min(answering, block.replicas) < file.entry.replication
    holders = [
        Holder(
            node=name,
            is_answering=node not in silent,
            blocks=len(good.get(node, [])),
            good=_mapped(good.get(node, [])),
            damaged=_mapped(damaged.get(node, [])),
        )
        for node, name in names.items()
    ]
    return FileReplicas(
        entry=file.entry,
        health="unreadable" if unreadable or has_failed else "at_risk" if short else "sound",
        blocks=len(file.blocks),
        unreadable_blocks=len(unreadable),
        short_blocks=short,
        mapped_blocks=min(len(file.blocks), BLOCKS_MAPPED),
        unreadable=_mapped(unreadable),
        holders=sorted(holders, key=lambda holder: holder.node),
    )


def _mapped(places: list[int]) -> list[int]:
    return [place for place in places if place < BLOCKS_MAPPED]
