"""Seeded runs of the block manager. To replay one: `HOWDAH_SEED=17 pytest -k namenode`."""

import os

import pytest

from tests.simulation.namenode_world import World

SEEDS = int(os.environ.get("HOWDAH_SEEDS", 250))
GROUPS = 5


@pytest.mark.parametrize("group", range(GROUPS))
def test_no_block_is_lost_in_a_storm_and_the_cluster_settles_after_it(group, caplog):
    caplog.set_level("CRITICAL")
    chosen = os.environ.get("HOWDAH_SEED")
    for seed in [int(chosen)] if chosen else range(group, SEEDS, GROUPS):
        try:
            World(seed).run()
        except Exception as error:
            error.add_note(f"Replay it with HOWDAH_SEED={seed}")
            raise


def test_a_seed_replays_exactly():
    first, second = World(7), World(7)
    first.run()
    second.run()
    assert (first.trace, first.now) == (second.trace, second.now)
    assert first.namenode.blocks
    assert [n.disk for n in first.nodes.values()] == [n.disk for n in second.nodes.values()]
