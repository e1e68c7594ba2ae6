import shutil
from pathlib import Path

import httpx
import pytest

from howdah_blockstore.errors import SafeModeByHand
from howdah_blockstore.namenode.checkpoint_files import import_checkpoint, list_checkpoints
from howdah_common import errors
from tests.blockstore.helpers import blocks_of, holders, noise, put, wait_until_whole
from tests.waiting import wait_until


def test_daemons_start_in_any_order(start):
    cluster = start(0)
    cluster.stop("namenode")
    for name in ("secondary", "node1", "namenode"):
        cluster.start(name)
    cluster.admin.write("f", b"data")
    assert cluster.admin.read("f") == b"data"


def test_the_default_replication_grows_with_the_cluster_up_to_three(start):
    cluster = start(1)
    cluster.admin.write("f", b"data")
    assert cluster.admin.status("f").replication == 1
    assert not cluster.admin.report().under_replicated_blocks
    for name in ("node2", "node3", "node4"):
        cluster.start(name)
    wait_until_whole(cluster.admin, "f", 3)
    assert cluster.admin.status("f").replication == 3


def test_the_clusters_layout_applies_unless_the_writer_has_its_own(start):
    cluster = start(2, {"dfs.replication": 1, "dfs.blocksize": "1k"})
    for conf, expected in [({}, (1, 1024)), ({"dfs.replication": 2, "dfs.block.size": 9}, (2, 9))]:
        cluster.client(conf=conf).write("f", b"data", overwrite=True)
        entry = cluster.admin.status("f")
        assert (entry.replication, entry.block_bytes) == expected


def test_a_new_replication_is_carried_out_with_the_default_timeouts(shared, store):
    [block] = put(store, "f", noise(5 << 20), replication=1)
    for replication in (3, 2):
        store.set_attributes("f", replication=replication)
        wait_until(lambda: len(shared.replicas(block.id)) == replication)  # noqa: B023
    assert {replica.read_bytes() for replica in shared.replicas(block.id)} == {noise(5 << 20)}


def test_safe_mode_by_hand_outlasts_a_restart(start):
    cluster = start(1)
    cluster.admin.write("f", b"data")
    cluster.admin.set_safe_mode(True)
    cluster.restart("namenode")
    cluster.wait_for_nodes()
    with pytest.raises(SafeModeByHand, match="-safemode leave"):
        cluster.client(patience_s=0).delete("f")
    assert cluster.admin.read("f") == b"data"
    cluster.admin.set_safe_mode(False)
    cluster.admin.delete("f")


def test_a_decommissioned_node_can_go_or_come_back(start):
    cluster = start()
    store = cluster.client(node="node1")
    put(store, "f", noise(500), block_bytes=100, replication=1)
    with pytest.raises(errors.NotFound, match="node9"):
        store.decommission("node9")
    store.decommission("node1")
    cluster.restart("namenode")
    cluster.wait_for_nodes()
    wait_until(lambda: cluster.states()["node1"] == "decommissioned")
    assert holders(put(store, "g", b"data")[0]) == ["node2", "node3"]
    cluster.stop("node1")
    assert cluster.admin.read("f") == noise(500)
    cluster.start("node1")
    store.recommission(cluster.urls["node1"].removeprefix("http://"))
    wait_until(lambda: len(cluster.replicas()) == 5 + 3)


def test_the_balancer_evens_out_the_nodes(start):
    cluster = start(3, {"howdah.datanode.capacity": 4000})
    store = cluster.client(node="node1")
    store.put_files([(noise(3000), "f")], block_bytes=100, replication=1)
    wait_until(lambda: store.report().nodes[0].used_bytes == 3000)
    cluster.wait_for_nodes()
    rounds = list(store.balance(5))
    assert rounds[0].left_bytes == 1800 and rounds[-1].left_bytes == 0
    assert all(8 <= len(cluster.replicas(node=name)) <= 12 for name in cluster.states())
    assert len(cluster.replicas()) == 30 and store.read("f") == noise(3000)


def test_every_daemon_has_metrics(start):
    cluster = start(1)
    cluster.start("secondary")
    cluster.admin.write("f", b"data")
    cluster.admin.checkpoint()
    text = "".join(
        httpx.get(f"{url}/metrics", headers=cluster.access.headers).text
        for url in cluster.urls.values()
    )
    assert "howdah_namenode_blocks 1.0" in text and "howdah_datanode_used_bytes 4.0" in text
    assert "howdah_secondarynamenode_checkpoints_total" in text


def test_a_namenode_on_an_empty_folder_costs_no_block_and_no_checkpoint(start, tmp_path, caplog):
    cluster = start(1)
    store = cluster.admin
    cluster.start("secondary")
    store.write("f", b"data")
    checkpoint, own_id = store.checkpoint(), store.report().cluster_id
    cluster.restart("namenode", folder=tmp_path / "empty")
    [refusal] = wait_until(lambda: store.report().refused)
    assert own_id in refusal and store.report().cluster_id in refusal
    assert "--import-checkpoint" in refusal and not store.report().nodes
    wait_until(lambda: f"{refusal} (This DataNode keeps trying.)" in caplog.text)
    wait_until(lambda: "No new checkpoint is made" in caplog.text)
    cluster.restart("namenode")
    assert store.read("f") == b"data"
    assert str(list_checkpoints(cluster.folder / "secondary")[-1]) == checkpoint


def test_a_namenode_on_an_older_folder_deletes_nothing_until_told(start, tmp_path):
    cluster = start(1)
    store = cluster.admin
    store.write("old", b"old")
    cluster.stop("namenode")
    shutil.copytree(cluster.folder / "namenode", older := tmp_path / "older")
    cluster.start("namenode")
    [new] = put(store, "new", b"new")
    cluster.stop("node1")
    cluster.restart("namenode", folder=older)
    cluster.start("node1")
    wait_until(lambda: store.report().unknown_blocks == 1)
    assert store.report().deletions_held and "older copy" in store.report().warnings[0]
    with pytest.raises(errors.Conflict, match="older copy"):
        store.checkpoint()

    cluster.restart("namenode")
    assert store.read("new") == b"new" and not store.report().deletions_held

    cluster.restart("namenode", folder=older)
    [later] = put(store, "later", b"later")
    store.delete("old")
    assert store.report().pending_deletions == 1 and len(cluster.replicas()) == 3
    wait_until(lambda: store.report().unknown_blocks == 1)
    assert store.discard_unknown_blocks() == 1
    wait_until(lambda: cluster.replicas() == cluster.replicas(later.id))
    cluster.restart("namenode", folder=older)
    cluster.wait_for_nodes()
    assert later.id != new.id and not store.report().deletions_held


def test_an_older_namenode_keeps_the_blocks_of_a_write_it_saw_begin(start, tmp_path):
    cluster = start(1)
    store = cluster.admin
    with store.create("f", block_bytes=4) as file:
        file.write(b"data")
        wait_until(cluster.replicas)
        cluster.stop("namenode")
        shutil.copytree(cluster.folder / "namenode", older := tmp_path / "older")
        cluster.start("namenode")
    identity = cluster.folder / "node1/datanode.json"
    wait_until(lambda: str(cluster.daemon("namenode").core.mark[0]) in identity.read_text())
    cluster.stop("node1")
    cluster.restart("namenode", folder=older, conf={"dfs.namenode.lease-hard-limit-sec": "0.2"})
    wait_until(lambda: not store.open_files())
    cluster.start("node1")
    wait_until(lambda: store.report().pending_deletions and store.report().deletions_held)
    cluster.restart("namenode")
    assert store.read("f") == b"data"


def test_a_namenode_is_restored_from_a_checkpoint(start):
    cluster = start(2, {"dfs.namenode.num.checkpoints.retained": 2})
    store, secondary, folder = cluster.admin, cluster.folder / "secondary", cluster.folder / "new"
    cluster.start("secondary")
    for name in "abc":
        store.write(name, name.encode())
        newest = store.checkpoint()
    assert store.checkpoint() == newest and len(list_checkpoints(secondary)) == 2
    store.write("after", b"too late")
    cluster.stop("namenode")
    with pytest.raises(errors.Conflict, match="already holds a namespace"):
        import_checkpoint(secondary, cluster.folder / "namenode")
    cluster.start("namenode", folder=folder)  # As a service manager would, on a new disk.
    cluster.stop("namenode")
    assert str(import_checkpoint(secondary, folder)) == newest
    cluster.start("namenode", folder=folder)
    assert [store.read(entry.path) for entry in store.children(".")] == [b"a", b"b", b"c"]
    wait_until(lambda: store.report().unknown_blocks == 1)
    assert len(cluster.replicas()) == 8 and len(blocks_of(store, "a")) == 1


def test_an_older_namespace_is_not_saved_before_the_datanodes_report(start, tmp_path, caplog):
    cluster = start(1, {"dfs.namenode.checkpoint.period": 0.05})
    cluster.admin.write("old", b"old")
    cluster.stop("namenode")
    shutil.copytree(cluster.folder / "namenode", older := tmp_path / "older")
    cluster.start("namenode")
    cluster.admin.write("new", b"new")
    cluster.start("secondary")
    saved = wait_until(lambda: list_checkpoints(cluster.folder / "secondary"))
    cluster.stop("node1")
    cluster.restart("namenode", folder=older)
    wait_until(lambda: "has changes that the NameNode lacks" in caplog.text)
    assert list_checkpoints(cluster.folder / "secondary") == saved


def test_a_checkpoint_is_not_imported_under_the_log_of_another_database(start, tmp_path):
    cluster = start(0)
    cluster.start("secondary")
    (tmp_path / "namespace.db-wal").write_bytes(b"left when a damaged database was moved away")
    with pytest.raises(errors.Conflict, match="move that folder aside"):
        import_checkpoint(Path(cluster.admin.checkpoint()), tmp_path)


def test_checkpoints_follow_changes_by_themselves(start):
    cluster = start(0, {"dfs.namenode.checkpoint.period": 0.05})
    cluster.start("secondary")
    [first] = wait_until(lambda: list_checkpoints(cluster.folder / "secondary"))
    cluster.admin.make_folders("d")
    wait_until(lambda: list_checkpoints(cluster.folder / "secondary")[-1] != first)


def test_a_checkpoint_needs_a_secondary(start, monkeypatch):
    monkeypatch.setattr("howdah_blockstore.namenode.checkpointing.SECONDARY_SILENCE_S", 0.01)
    with pytest.raises(errors.Conflict, match="howdah secondarynamenode"):
        start(0).admin.checkpoint()


def test_only_a_sound_checkpoint_is_imported(tmp_path):
    with pytest.raises(errors.UsageError, match="holds no checkpoint"):
        import_checkpoint(tmp_path, tmp_path / "namenode")
    (tmp_path / "checkpoint-0000000001.db").write_bytes(b"junk" * 999)
    with pytest.raises(errors.StorageError, match="not a sound checkpoint"):
        import_checkpoint(tmp_path, tmp_path / "namenode")
    assert not (tmp_path / "namenode").exists()
