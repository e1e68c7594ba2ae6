"""Works out every index and count of the block manager afresh, and checks it."""

from collections import Counter

from howdah_blockstore.namenode.blocks.events import PENDING


def record_story(core):
    """From now on, note each change of a block, so that a failed check can tell its past."""
    core.map.notes = notes = []

    def noting(method):
        def call(block_id, *args, **options):
            notes.append((block_id, method.__name__, *args, *options.items()))
            return method(block_id, *args, **options)

        return call

    for name in ("allocate", "delete", "add_replica", "remove_replica"):
        setattr(core.map, name, noting(getattr(core.map, name)))
    core.repair.order_copy = noting(core.repair.order_copy)


def story(blocks, block_id):
    return [" ".join(map(str, note)) for key, *note in blocks.notes if key == block_id]


def validate(core):
    nodes = core.nodes.values()
    _check_map(core.map, nodes)
    _check_repair(core.repair, core.map, nodes)
    for node in nodes:
        assert not (node.doomed | node.unchecked | node.unknown) & core.map.blocks.keys()
        assert node.session or not (node.copies or node.trimmed or node.doomed), node
        assert not (node.dead and node.session), node


def _check_map(blocks, nodes):
    counts = Counter()
    for block_id, block in blocks.blocks.items():
        known = [*block.holders, *blocks.damaged.get(block_id, ())]
        assert len(set(known)) == len(known), story(blocks, block_id)
        for node in known:
            is_going = block_id in node.trimmed or block_id in node.doomed
            assert node.session and not is_going, story(blocks, block_id)
        assert (block.replication == PENDING) == (block_id in blocks.pending)
        counts.update(block.holders)
    assert counts == Counter({node: node.replicas for node in nodes})
    assert blocks._held == sum(bool(block.holders) for block in blocks.blocks.values())
    assert blocks.damaged.keys() | blocks.pending <= blocks.blocks.keys()
    assert all(blocks.damaged.values())


def _check_repair(repair, blocks, nodes):
    ordered = {(key, node) for node in nodes for key in node.copies}
    assert ordered == {(key, node) for key, targets in repair.coming.items() for node in targets}
    assert all(repair.coming.values()) and repair.coming.keys() <= blocks.blocks.keys()
    assert repair._verdicts.keys() <= repair.unverified <= blocks.blocks.keys()
    assert all(node.to_verify.keys() <= repair.unverified for node in nodes)
    queued = [key for queue in repair._queues for key in queue]
    assert len(set(queued)) == len(queued) and set(queued) <= repair.short | repair._in_one_rack
    for block_id, block in blocks.blocks.items() if repair._surveyed else ():
        counts = block.replication != PENDING
        kept = sum(not node.leaving for node in block.holders)
        is_short = bool(block.holders) and kept < repair.wanted(block)
        filed = block_id in repair.missing, block_id in repair.short
        due = counts and not block.holders, counts and is_short
        assert filed == due, story(blocks, block_id)
