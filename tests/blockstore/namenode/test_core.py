from collections import Counter

import pytest

from howdah_blockstore.client_protocol import Stored
from howdah_blockstore.errors import SafeModeByHand
from howdah_blockstore.namenode.blocks import events
from howdah_blockstore.namenode.blocks.repair import MAX_COPIES
from howdah_common.errors import DiskFull, Unavailable
from tests.blockstore.namenode.corerig import SIZE, CoreRig


def test_a_silent_node_is_avoided_after_ten_seconds_and_replaced_after_thirty():
    rig = CoreRig(blocks={7: (2, [1, 2])}).join()
    rig.silent = {1}
    rig.run(11)
    assert rig.state(1) == "stale" and 1 not in rig.pipeline(4)
    rig.run(18)
    assert rig.ordered() == ([], [])
    rig.run(4)
    assert rig.state(1) == "dead" and len(rig.holders(7) - {1}) == 2


def test_the_scarcest_blocks_are_copied_first():
    blocks = {block: (3, [1, 2] if block % 3 else [1]) for block in range(3 * MAX_COPIES)}
    rig = CoreRig("aaa", blocks).join()
    rig.run(1)
    ordered = {block for node in rig.core.nodes.values() for block in node.copies}
    assert ordered >= {block for block in blocks if not block % 3}
    rig.run(10)
    assert all(rig.holders(block) == {1, 2, 3} for block in blocks)


def test_a_new_copy_goes_to_another_rack():
    rig = CoreRig("aaab", {block: (2, [1]) for block in range(20)}).join()
    rig.run(3)
    assert all(rig.holders(block) == {1, 4} for block in range(20))


def test_a_block_in_one_rack_is_spread_over_two():
    rig = CoreRig("aab", {7: (2, [1, 2])}).join()
    rig.run(5)
    assert rig.holders(7) in ({1, 3}, {2, 3})


def test_a_pipeline_starts_on_the_writer_and_spans_racks():
    rig = CoreRig("aaab").join()
    assert all(rig.pipeline(2, node="node2") == [2, 4] for _ in range(20))
    assert len(set(rig.pipeline())) == 3


def test_placement_follows_free_space():
    rig = CoreRig("aaa")
    rig.capacities = {1: 90_000, 2: 10_000, 3: SIZE - 1}
    rig.join()
    chosen = Counter(rig.pipeline(1)[0] for _ in range(500))
    assert chosen[1] > 4 * chosen[2] > 0 and not chosen[3]
    with pytest.raises(DiskFull, match="Every DataNode is full"):
        rig.pipeline(1, size=100_000)


def test_a_write_never_settles_for_one_replica_while_two_nodes_live():
    rig = CoreRig("aa").join()
    with pytest.raises(Unavailable, match="node2"):
        rig.pipeline(failed=["node2"])
    with pytest.raises(DiskFull, match="but node1"):
        rig.pipeline(full=["node2"])
    rig.silent = {2}
    rig.run(11)
    assert rig.pipeline(failed=["node2"]) == [1]


def test_surplus_replicas_of_a_returning_node_go_and_bad_ones_first():
    rig = CoreRig("aaa", {7: (2, [1, 2]), 8: (2, [1, 2]), 9: (2, [1, 2])}).join()
    rig.silent = {1}
    rig.run(35)
    rig.deletions.add(9)
    rig.handle(events.BlocksDeleted([9]))
    rig.nodes[1].put(8, SIZE, damaged=True)
    rig.join(1).run(3)
    assert (len(rig.holders(7)), rig.holders(8), rig.holders(9)) == (2, {2, 3}, set())


def test_a_replica_that_is_ordered_deleted_no_longer_counts():
    rig = CoreRig("aaa", {7: (2, [1, 2, 3])}).join()
    going = rig.run_until_a_deletion_is_ordered()
    assert len(rig.core.map.blocks[7].holders) == 2
    rig.silent = {going}
    rig.run(5)
    assert rig.ordered() == ([], [7])


def test_a_trim_is_taken_back_if_the_block_needs_the_replica_after_all():
    rig = CoreRig("aa", {7: (1, [1, 2])}).join()
    going = rig.run_until_a_deletion_is_ordered()
    del rig.orders[going]  # The order is lost, and then the other replica is.
    rig.nodes[3 - going].drop(7)
    rig.send(3 - going)
    rig.run(5)
    assert rig.holders(7) == {going} and not rig.report().missing_blocks


def test_damaged_replicas_stay_while_there_is_no_good_one():
    rig = CoreRig(blocks={7: (2, [1, 2])}).join()
    for number in (1, 2):
        rig.nodes[number].put(7, SIZE, damaged=True)
        rig.send(number)
    rig.run(60)
    assert rig.ordered()[1] == []
    assert (rig.report().missing_blocks, rig.report().damaged_replicas) == (1, 2)


def test_a_late_report_changes_nothing():
    rig = CoreRig("aa", {7: (1, [1])})
    rig.send(1)
    rig.obey(1)
    late = rig.heartbeat(1)
    rig.join()
    rig.nodes[1].drop(7)
    rig.run(1)
    rig.send(1, late)
    assert late.full_report and rig.report().missing_blocks == 1


def test_a_late_receipt_does_not_bring_back_a_lost_replica():
    rig = CoreRig("aa").join()
    rig.handle(events.BlocksAllocated([(7, SIZE)]))
    for node in rig.nodes.values():
        node.put(7, SIZE)
    stored = Stored(block_ids=[7], receipts=[node.receipt() for node in rig.nodes.values()])
    rig.nodes[1].drop(7)
    rig.send(1)
    rig.handle(events.Receipts([stored]))
    assert [node.ref.name for node in rig.core.map.blocks[7].holders] == ["node2"]


def test_safe_mode_orders_nothing_and_says_what_it_awaits():
    rig = CoreRig("aaa", {7: (2, [1]), 8: (1, [1, 2]), 9: (1, [3])}).join(1, 2)
    rig.silent = {3}
    rig.run(100)
    assert rig.ordered() == ([], [])
    assert "3 of its 3 blocks; so far they have reported 2. It has not heard from node3" in str(
        rig.core.safe_mode()
    )
    rig.join(3).run(3)
    assert not rig.core.safe_mode() and (len(rig.holders(7)), len(rig.holders(8))) == (2, 1)


def test_nodes_that_report_a_little_later_cause_no_copies():
    rig = CoreRig(blocks={7: (2, [1, 2])}).join(1, 3, 4)
    rig.silent = {2}
    rig.run(20)
    rig.join(2).run(20)
    assert not rig.core.safe_mode() and rig.ordered() == ([], [])


def test_safe_mode_set_by_hand_ends_only_by_hand():
    rig = CoreRig(blocks={7: (2, [1])}, safe_mode_by_hand=True).join()
    rig.run(100)
    assert isinstance(rig.core.safe_mode(), SafeModeByHand) and rig.ordered() == ([], [])
    rig.handle(events.SafeModeSet(False))
    rig.run(3)
    assert len(rig.holders(7)) == 2


def test_a_namenode_that_was_paused_blames_nobody():
    rig = CoreRig(blocks={7: (2, [1, 2])}, leases=["writer"]).join()
    rig.now += 3600
    rig.handle(events.Tick())
    assert {node.state for node in rig.report().nodes} == {"live"}
    assert not rig.core.lapsed_leases()
    rig.run(5)
    assert rig.ordered() == ([], []) and events.ExpireLease("writer") not in rig.instructions


def test_a_lease_lasts_while_it_is_renewed():
    rig = CoreRig(leases=["kept", "left"]).join()
    for _ in range(7):
        rig.run(10)
        rig.handle(events.Renewed(["kept"]))
    assert rig.core.lapsed_leases() == {"left"}
    assert {i.lease for i in rig.instructions if isinstance(i, events.ExpireLease)} == {"left"}


@pytest.mark.parametrize("sign", ["unknown block", "later change", "other start"])
def test_a_sign_of_an_older_namespace_holds_every_deletion(sign):
    rig = CoreRig("aaa", {7: (1, [1, 2]), 8: (1, [1])})
    rig.marks[3] = {"later change": (1, 11), "other start": (2, 5)}.get(sign)
    if sign == "unknown block":
        rig.nodes[3].put(99, SIZE)
    rig.join()
    rig.deletions.add(8)
    rig.handle(events.BlocksDeleted([8]))
    rig.run(100)
    assert rig.ordered()[1] == [] and "older copy" in rig.report().warnings[0]
    rig.handle(events.NamespaceAccepted(frozenset({99})))
    rig.run(5)
    assert [len(rig.holders(block)) for block in (7, 8, 99)] == [1, 0, 0]


def test_a_leaving_node_is_safe_to_remove_only_once_its_copies_have_arrived():
    rig = CoreRig("aaa", {7: (1, [1])}).join()
    rig.handle(events.LeavingSet("node1", True))
    rig.run(1)
    [receiver] = [number for number, orders in rig.orders.items() if orders.copies]
    rig.silent = {receiver}
    rig.run(9)
    assert rig.state(1) == "decommissioning" and rig.report().nodes[0].blocks_to_move == 1
    rig.run(30)
    assert rig.state(1) == "decommissioned" and rig.holders(7) == {1, 5 - receiver}


def test_a_leaving_node_waits_for_blocks_that_are_being_written():
    rig = CoreRig("aa").join()
    rig.handle(events.BlocksAllocated([(7, SIZE)]))
    rig.handle(events.LeavingSet("node1", True))
    rig.nodes[1].put(7, SIZE)
    rig.run(5)
    assert rig.state(1) == "decommissioning"
    rig.handle(events.ReplicationSet([7], 1))
    rig.run(5)
    assert rig.state(1) == "decommissioned" and rig.holders(7) == {1, 2}


def test_a_leaving_node_is_not_safe_to_remove_while_a_block_is_missing():
    rig = CoreRig("aa", {7: (1, [1])}).join()
    rig.nodes[1].put(7, SIZE, damaged=True)
    rig.send(1)
    rig.handle(events.LeavingSet("node1", True))
    rig.run(5)
    assert rig.state(1) == "decommissioning"


def test_the_balancer_keeps_a_replica_whose_receiver_dies():
    rig = CoreRig("aa", {block: (1, [1]) for block in range(10)})
    rig.capacities = {1: 10 * SIZE, 2: 10 * SIZE}
    rig.join().run(1)
    rig.handle(events.Rebalance(5))
    assert rig.core.balancer.latest.moving_bytes == 5 * SIZE
    rig.silent = {2}
    rig.run(40)
    assert rig.ordered()[1] == [] and len(rig.nodes[1].sizes) == 10


@pytest.mark.parametrize("rotten", [{1, 2}, {1, 3}, {2, 3}])
def test_trimming_never_keeps_only_a_rotten_replica(rotten):
    rig = CoreRig("aaa", {7: (3, [1, 2, 3])}).join()
    rig.rotten = set(rotten)
    rig.handle(events.ReplicationSet([7], 1))
    rig.run(15)
    assert rig.holders(7) == {1, 2, 3} - rotten


def test_nothing_is_trimmed_until_the_replica_that_stays_has_been_read():
    rig = CoreRig("aa", {7: (1, [1, 2])}).join()
    rig.run(60, obey=False)
    assert rig.ordered()[1] == [] and len(rig.core.map.blocks[7].holders) == 2


def test_a_leaving_node_is_not_safe_to_remove_while_the_other_replica_is_rotten():
    rig = CoreRig("aa", {7: (events.DEFAULT_REPLICATION, [1, 2])}).join()
    rig.rotten = {2}
    rig.handle(events.LeavingSet("node1", True))
    for _ in range(15):
        assert rig.state(1) == "decommissioning" or 2 in rig.sound_holders(7)
        rig.run(1)
    assert rig.state(1) == "decommissioned"


def test_the_balancer_leaves_as_many_sound_replicas_as_it_found():
    rig = CoreRig("aaa", {7: (2, [1, 2])})
    rig.capacities = {1: SIZE, 2: 10 * SIZE, 3: 10 * SIZE}
    rig.rotten = {2}
    rig.join().run(1)
    rig.handle(events.Rebalance(5))
    rig.run(15)
    assert len(rig.sound_holders(7)) == len(rig.holders(7)) == 2


def test_a_decommissioning_that_cannot_end_says_why():
    rig = CoreRig("aa", {7: (2, [1, 2])}).join()
    rig.handle(events.LeavingSet("node1", True))
    assert "-setrep" in rig.report().warnings[0]
    rig.handle(events.ReplicationSet([7], 1))
    assert not rig.report().warnings
    rig.handle(events.LeavingSet("node2", True))
    with pytest.raises(Unavailable, match="-recommission"):
        rig.pipeline()
