import errno
import fcntl
import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from howdah_blockstore.datanode import receiving
from howdah_blockstore.errors import BlockMissing, SafeMode
from howdah_blockstore.mount import mount
from howdah_blockstore.settings import UNCACHED_WRITES
from howdah_common import errors
from tests.blockstore.helpers import blocks_of, flip_byte, holders, noise, put, wait_until_whole
from tests.waiting import wait_until

MIB = 1 << 20
# Only readers find damage, and no node is given up for its silence.
UNWATCHED = {
    "dfs.block.scanner.volume.bytes.per.second": 0,
    "dfs.datanode.directoryscan.interval": 3600,
    "dfs.namenode.stale.datanode.interval": 60_000,
    "howdah.datanode.dead.interval": 60,
}


def partial_files(cluster):
    return list(cluster.folder.glob("node*/incoming/*"))


@pytest.mark.parametrize("fault", ["dies", "stalls"])
@pytest.mark.parametrize("place", range(3))
def test_a_write_survives_the_loss_of_any_node_in_its_pipeline(start, monkeypatch, place, fault):
    cluster = start(4, UNWATCHED)
    store = cluster.client(conf={"dfs.client.socket-timeout": 1000})  # Less than the nodes' own.
    victims, released, write = [], threading.Event(), receiving._Stage.write

    def write_or_fail(stage, data):
        pipeline = stage._manifest.pipeline
        if len(pipeline) == 3 - place and not victims:
            victims.append(pipeline[0].name)
            cluster.stop(victims[0]) if fault == "dies" else released.wait()
        write(stage, data)

    monkeypatch.setattr(receiving._Stage, "write", write_or_fail)
    try:
        [block] = put(store, "f", noise(5 * MIB))
    finally:
        released.set()
    [victim] = [node.id for node in store.report().nodes if node.name in victims]
    assert store._link.datanodes.is_avoided(victim)
    assert len(block.nodes) >= 2 and victims[0] not in holders(block)
    assert {file.read_bytes() for file in cluster.replicas(block.id)} == {noise(5 * MIB)}
    wait_until(lambda: not partial_files(cluster))


def test_a_reader_goes_on_when_its_node_dies_and_the_replicas_are_made_again(start):
    cluster, data = start(), noise(MIB)
    put(cluster.admin, "f", data, replication=2, block_bytes=MIB // 2)
    with cluster.admin.open("f") as reader:
        first = reader.read(1000)
        victim = reader.raw.block_at(0).nodes[0].name
        cluster.stop(victim)
        assert first + reader.read() == data
    survivors = sorted({"node1", "node2", "node3"} - {victim})
    wait_until(lambda: all(holders(b) == survivors for b in blocks_of(cluster.admin, "f")))
    cluster.start(victim)
    wait_until(lambda: len(cluster.replicas()) == 4)


def test_a_reader_waits_for_the_only_holder_to_restart(start):
    cluster = start(1, UNWATCHED)
    cluster.admin.write("f", b"data")
    cluster.stop("node1")
    waits = []

    def on_wait(error):
        if not waits:
            cluster.start("node1", new_port=True)
        waits.append(str(error))

    assert cluster.client(on_wait=on_wait).read("f") == b"data"
    assert "of /user/tester/f" in waits[0] and "node1" in waits[0]
    assert list(cluster.states()) == ["node1"]


def damage(replica, other, how):
    meta = replica.with_suffix(".meta")
    match how:
        case "altered":
            flip_byte(replica, 100_000)
        case "cut short":
            replica.write_bytes(replica.read_bytes()[:-1])
        case "extended":
            replica.write_bytes(replica.read_bytes() + b"x")
        case "gone":
            replica.unlink()
        case "meta gone":
            meta.unlink()
        case "meta damaged":
            flip_byte(meta, meta.stat().st_size - 1)
        case "another block":
            shutil.copy(other, replica)
            shutil.copy(other.with_suffix(".meta"), meta)


DAMAGE = ["altered", "cut short", "extended", "gone", "meta gone", "meta damaged", "another block"]


def damage_one_file_each_way(cluster):
    """On node1. Returns the files' bytes by name."""
    files = {how: noise(200_000, how) for how in [*DAMAGE, "other"]}
    cluster.admin.put_files((data, how) for how, data in files.items())
    replicas = {
        how: cluster.replicas(blocks_of(cluster.admin, how)[0].id, "node1")[0] for how in files
    }
    for how in DAMAGE:
        damage(replicas[how], replicas["other"], how)
    return files


def wait_until_mended(cluster, files):
    def is_mended():
        metas = {meta.read_bytes() for meta in cluster.folder.glob("node*/replicas/*/*.meta")}
        found = sorted(replica.read_bytes() for replica in cluster.replicas())
        count = len(list(cluster.folder.glob("node*/replicas/*/*")))
        return found == sorted([*files.values()] * 2) and len(metas) == len(files) == count / 4

    wait_until(is_mended)
    for how in files:
        wait_until_whole(cluster.admin, how, 2)


@pytest.mark.parametrize("is_local", [False, True])
def test_no_bad_byte_reaches_a_reader_and_the_replica_is_replaced(start, is_local):
    cluster = start(2, UNWATCHED)
    files = damage_one_file_each_way(cluster)
    reader = cluster.client(node="node1" if is_local else None)
    reader._link.datanodes.avoid(cluster.admin.report().nodes[1].id)  # So it asks node1 first.
    assert {how: reader.read(how) for how in files} == files
    wait_until_mended(cluster, files)


def test_a_batch_of_small_files_falls_back_to_good_replicas(start, tmp_path):
    cluster = start(2, UNWATCHED)
    files = damage_one_file_each_way(cluster)
    assert not cluster.client(node="node1").get_files((how, tmp_path / how) for how in files)
    assert {how: (tmp_path / how).read_bytes() for how in files} == files


def test_the_scanner_finds_damage_that_no_reader_has_met(start):
    cluster = start(2, {"dfs.datanode.scan.period.hours": 0.0001})
    wait_until_mended(cluster, damage_one_file_each_way(cluster))


def test_a_block_with_no_good_replica_fails_by_name_and_its_replicas_stay(start, tmp_path):
    cluster = start(3, UNWATCHED)
    store = cluster.admin
    _, block = put(store, "f", noise(200), block_bytes=100, replication=2)
    for replica in cluster.replicas(block.id):
        flip_byte(replica)
    store.set_attributes("f", replication=3)  # A copy must not spread the damage either.
    with pytest.raises(BlockMissing, match=f"blk_{block.id} of /user/tester/f, at byte 100"):
        store.read("f")
    (target := tmp_path / "f").write_bytes(b"mine")
    assert list(store.get_files([("f", target)])) == ["/user/tester/f"]
    assert target.read_bytes() == b"mine" and not list(tmp_path.glob(".*"))
    wait_until(lambda: store.report().missing_blocks == 1)
    for name in holders(block):
        cluster.restart(name)
    cluster.restart("namenode")
    cluster.wait_for_nodes()
    [*_, file] = store.fsck("/")
    assert (file.blocks[1].nodes, len(file.blocks[1].damaged)) == ([], 2)
    assert len(cluster.replicas(block.id)) == 2


@pytest.mark.parametrize("while_running", [False, True])
def test_a_wiped_disk_is_filled_again(start, while_running):
    cluster = start(2)
    put(cluster.admin, "f", noise(300), block_bytes=100)
    if while_running:
        (cluster.folder / "node1/replicas").rename(cluster.folder / "wiped")
        (cluster.folder / "node1/datanode.json").unlink()
    else:
        cluster.stop("node1")
        shutil.rmtree(cluster.folder / "node1")
        cluster.start("node1")
    wait_until(lambda: len(cluster.replicas(node="node1")) == 3)
    assert [node.name for node in cluster.admin.report().nodes] == ["node1", "node2"]


def test_a_write_moves_on_from_a_disk_that_fills(start, monkeypatch):
    cluster = start(3, UNWATCHED)
    store = cluster.client(node="node1")
    put(store, "old", b"old", replication=1)
    full, end_block = {"node1"}, receiving.NewReplicas._end_block

    def end_block_or_fail(new, file):
        if new._volume.inventory.node.name in full:
            raise OSError(errno.ENOSPC, "No space left on device")
        end_block(new, file)

    monkeypatch.setattr(receiving.NewReplicas, "_end_block", end_block_or_fail)
    assert holders(put(store, "f", noise(5 * MIB))[0]) == ["node2", "node3"]
    full |= {"node2", "node3"}
    with pytest.raises(errors.DiskFull, match="Every DataNode is full"):
        put(store, "g", b"data", replication=1)
    assert store.read("old") == b"old" and not store.find("g") and not store.open_files()
    full.clear()
    store.delete(".", recursive=True)
    wait_until(lambda: not cluster.replicas() and not partial_files(cluster))
    wait_until(lambda: all(node.free_bytes for node in store.report().nodes))
    store.write("h", b"room again")


def test_a_node_keeps_within_its_capacity(start):
    cluster = start(1, {"howdah.datanode.capacity": 1000})
    with pytest.raises(errors.DiskFull, match="node1"):
        put(cluster.admin, "f", noise(1100), block_bytes=100)
    wait_until(lambda: cluster.admin.report().free_bytes == 1000 and not cluster.replicas())


def test_a_namenode_with_a_full_disk_acknowledges_nothing_and_resumes(start):
    cluster = start(1)
    store, namenode = cluster.admin, cluster.daemon("namenode")
    store.write("kept", b"data")
    database = namenode.journal._database
    namenode.journal._writer.submit(database.execute, "PRAGMA max_page_count=1").result()
    files = [(b"x", f"d/{number:0>500}") for number in range(100)]
    failed = store.put_files(files)
    assert len(failed) == 100 and {type(error) for error in failed.values()} == {errors.DiskFull}
    assert store.read("kept") == b"data" and not store.find("d")
    assert (store.report().blocks, store.report().open_leases) == (1, 0)
    namenode.journal._writer.submit(database.execute, "PRAGMA max_page_count=99999").result()
    assert store.put_files(files) == {} and store.report().blocks == 101


def test_readers_and_writers_wait_through_a_restart_and_safe_mode(start):
    cluster = start(1, UNWATCHED)
    cluster.admin.write("/old", b"old")
    fs = mount(cluster.url, cluster.access, "tester")
    writer = fs.create("/new")
    writer.write(b"new")
    cluster.stop("node1")
    cluster.stop("namenode")
    with ThreadPoolExecutor() as threads:
        closed, read = threads.submit(writer.close), threads.submit(lambda: fs.open("/old").read())
        cluster.start("namenode")
        try:
            with pytest.raises(SafeMode, match="not heard from node1"):
                cluster.client(patience_s=0).make_folders("/d")
            assert not closed.done() and not read.done()
        finally:
            cluster.start("node1")
        assert (closed.result(), read.result()) == (None, b"old")
    assert cluster.admin.read("/new") == b"new"


def test_a_file_is_not_acknowledged_once_its_only_replica_is_lost(start):
    cluster = start(1)
    file = cluster.client(patience_s=0).create("f", block_bytes=1)
    file.write(b"x")
    wait_until(lambda: cluster.admin.report().nodes[0].blocks)
    cluster.stop("node1")
    wait_until(lambda: cluster.states()["node1"] == "dead")
    with pytest.raises(errors.Unavailable, match="No live DataNode holds"):
        file.close()
    assert not cluster.admin.find("f")


@pytest.mark.parametrize("name", ["namenode", "node1"])
def test_a_second_daemon_on_a_folder_is_refused(start, name):
    cluster = start(1)
    with pytest.raises(errors.Conflict, match="in use by"):
        cluster.start(name, new_port=True)


def test_a_damaged_or_newer_database_stops_the_start_and_is_left_alone(start):
    cluster = start(0)
    cluster.stop("namenode")
    path = cluster.folder / "namenode/namespace.db"
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version=99")
    database.close()
    for content, message in [(path.read_bytes(), "Upgrade howdah"), (b"junk" * 999, "damaged")]:
        path.write_bytes(content)
        with pytest.raises(errors.StorageError, match=message):
            cluster.start("namenode")
        assert path.read_bytes() == content


def test_a_replica_that_another_program_writes_to_is_noticed_without_a_scan(start):
    cluster = start(2, {"dfs.block.scanner.volume.bytes.per.second": 0})
    cluster.admin.write("f", b"data")
    replica = cluster.replicas()[0]
    os.utime(replica.with_suffix(".meta"), (1, 1))  # The write may fall in the same clock tick.
    flip_byte(replica)
    wait_until(lambda: replica.read_bytes() == b"data")


def test_lowering_the_replication_keeps_the_one_sound_replica(start):
    cluster = start(3, UNWATCHED)
    store, data = cluster.admin, noise(3000)
    for spared, block in enumerate(put(store, "f", data, block_bytes=1000)):
        for number, replica in enumerate(cluster.replicas(block.id)):
            if number != spared:
                flip_byte(replica)
    store.set_attributes("f", replication=1)
    wait_until(lambda: len(cluster.replicas()) == 3)
    assert store.read("f") == data


@pytest.mark.parametrize("node", ["node1", None])
def test_only_a_tasks_large_blocks_pass_the_page_cache_by(start, monkeypatch, node):
    uncached = []

    class Noted(receiving.UncachedFile):
        def __init__(self, path):
            uncached.append(path)
            super().__init__(path)

    monkeypatch.setattr(receiving, "UncachedFile", Noted)
    cluster, data = start(), noise(18 * MIB)
    # A block whose end no disk could take directly, and a small one.
    fs = mount(cluster.url, cluster.access, "tester", {"dfs.blocksize": str(17 * MIB + 3)}, node)
    with fs.create("/f") as file:
        file.write(data)
    block, _ = blocks_of(cluster.admin, "/f")
    assert [file.read_bytes() for file in cluster.replicas(block.id)] == [data[: 17 * MIB + 3]] * 3
    with fs.open("/f") as file:
        assert file.read() == data
    assert len(uncached) == (3 if node else 0)
    fs.own.client.close()


def test_a_file_system_that_refuses_direct_writes_gets_the_usual_ones(start, monkeypatch):
    refused, control = [], fcntl.fcntl

    def refusing(file, command, *rest):
        if isinstance(file, receiving.UncachedFile) and command == fcntl.F_SETFL:
            refused.append(file.name)
            raise OSError(errno.EINVAL, "Invalid argument")
        return control(file, command, *rest)

    monkeypatch.setattr(fcntl, "fcntl", refusing)
    cluster, data = start(1, {UNCACHED_WRITES: "true"}), noise(16 * MIB + 1)
    cluster.admin.write("/f", data)
    assert refused and [file.read_bytes() for file in cluster.replicas()] == [data]


@pytest.mark.parametrize("place", range(3))
def test_bytes_that_a_node_receives_wrongly_are_never_acknowledged(start, monkeypatch, place):
    cluster, data = start(4, UNWATCHED), noise(MIB)
    victims, write = [], receiving._Stage.write

    def write_wrongly(stage, piece):
        if len(stage._manifest.pipeline) == 3 - place and not victims:
            victims.append(stage)
            piece[0] ^= 1
        write(stage, piece)

    monkeypatch.setattr(receiving._Stage, "write", write_wrongly)
    [block] = put(cluster.admin, "/f", data)
    assert victims and [file.read_bytes() for file in cluster.replicas(block.id)] == [data] * 3


def test_expected_files_are_located_together_and_still_read_at_their_versions(start, monkeypatch):
    cluster = start(conf=UNWATCHED)
    store, paths = cluster.client(), [f"/f{number}" for number in range(6)]
    assert not store.put_files([(path.encode(), path) for path in paths])
    versions = {path: store.status(path).version for path in paths}
    calls, locate = [], store._link.locate

    def noting(paths, **options):
        calls.append(paths)
        return locate(paths, **options)

    def read(path):
        with store.open(path, versions[path]) as file:
            return file.read().decode()

    with store.append("/f2") as file:
        file.write(b"more")
    store.delete("/f3")
    cluster.admin.write("/f3", b"another")
    monkeypatch.setattr(store._link, "locate", noting)
    store.expect(paths)
    assert (read("/f0"), read("/f1"), calls) == ("/f0", "/f1", [paths])
    assert read("/f2") == "/f2"
    with pytest.raises(errors.FileChanged):
        read("/f3")
    [block] = blocks_of(cluster.admin, "/f4")
    cluster.admin.delete("/f4")
    wait_until(lambda: not cluster.replicas(block.id))
    with pytest.raises(errors.FileChanged):
        read("/f4")
    cluster.stop("node1")
    assert read("/f5") == "/f5"
