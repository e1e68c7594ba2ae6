"""fsck, dfsadmin and balancer, and how each command meets a store in trouble."""

import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from howdah_common.errors import FileChanged
from tests.blockstore.minicluster import HASTY, MiniCluster
from tests.client.stores import HOME, fill, on_disk, stored
from tests.commandline import HOWDAH
from tests.waiting import wait_until


@pytest.fixture
def own_cluster(tmp_path, use_cluster):
    with ExitStack() as running:

        def start(nodes, **conf):
            cluster = MiniCluster(tmp_path / "store", nodes, {**HASTY, **conf})
            return use_cluster(running.enter_context(cluster))

        yield start


def test_fsck_of_a_healthy_store(run, store):
    fill(store, {"d/a": b"123", "d/thin": b"4"})
    store.set_attributes("d/thin", replication=4)
    with store.create("d/open"):
        ran = run("fsck", "d", "-files", "-blocks", "-racks", "-openforwrite")
    assert ran.lines[:2] == [f"{HOME}/d <dir>", f"{HOME}/d/a 3 bytes, 1 block(s):  OK"]
    assert re.fullmatch(
        r"0\. blk_\d+ len=3 repl=3 \[(/default-rack/[\d.:]+(, )?){3}\]", ran.lines[2]
    )
    assert {
        f"{HOME}/d/open OPENFORWRITE",
        "Status: HEALTHY",
        " Total size:\t4 B",
        " Total files:\t2",
        " Under-replicated blocks:\t1 (50.0 %)",
        " Missing replicas:\t1 (14.3 %)",
        " Corrupt blocks:\t0",
        " Number of data-nodes:\t3",
    } < set(ran.lines)
    assert ran.lines[-1] == f"The filesystem under path '{HOME}/d' is HEALTHY"
    assert run("fsck", "/nope", code=1).out == "Path '/nope' does not exist\n"


def test_a_lost_block_fails_reads_cleanly_and_fsck_salvages_the_rest(run, own_cluster):
    cluster = own_cluster(1, **{"dfs.blocksize": "4"})
    store = cluster.admin
    fill(store, {"/f": b"aaaabbbbccccdd", "/fine": b"ok"})
    lost = store.locate(["/f"])[0].blocks[1].id
    cluster.replicas(lost)[0].unlink()
    Path("f").write_text("old")
    hasty = ["fs", "-D", "dfs.client.max.block.acquire.failures=1"]
    for args in (["-get", "-f", "/f", "f"], ["-getmerge", "/f", "f"], ["-cp", "-f", "/f", "/fine"]):
        assert f"blk_{lost} of /f" in run(*hasty, *args, code=1).err
    assert on_disk() == {"f": b"old"} and store.read("/fine") == b"ok"

    wait_until(lambda: store.report().missing_blocks)
    assert run("fsck", code=1).lines[-1] == "The filesystem under path '/' is CORRUPT"
    assert f"blk_{lost}\t/f" in run("fsck", "-list-corruptfileblocks", code=1).lines
    run("fsck", "/", "-move", "-delete", code=1)
    assert stored(store, "/") == {
        "fine": b"ok",
        "lost+found/f/0": b"aaaa",
        "lost+found/f/8": b"ccccdd",
    }
    run("fsck")


def put_on_the_last_node(cluster):
    cluster.admin.write("/f", b"only copy")
    cluster.start("node2")
    cluster.wait_for_nodes()


@pytest.mark.parametrize("restarts", [False, True])
def test_fsck_deletes_nothing_that_a_node_which_is_only_down_may_hold(run, own_cluster, restarts):
    cluster = own_cluster(1, **{"dfs.replication": "1"})
    put_on_the_last_node(cluster)
    cluster.stop("node1")
    if restarts:
        cluster.restart("namenode")
        run("dfsadmin", "-safemode", "leave")
    wait_until(lambda: cluster.admin.report().missing_blocks)
    [corrupt] = cluster.admin.locate(["/f"])
    for flags in (["-delete"], ["-move", "-delete"]):
        assert "-decommission node1" in run("fsck", *flags, code=1).err
    cluster.start("node1")
    cluster.wait_for_nodes()
    with pytest.raises(FileChanged):
        cluster.admin.delete_corrupt(corrupt)
    run("fsck", "-delete")
    assert cluster.admin.read("/f") == b"only copy"


def test_fsck_waits_for_a_leaving_node_until_it_is_given_up(run, own_cluster):
    cluster = own_cluster(1)
    cluster.admin.write("/f", b"only copy")
    run("dfsadmin", "-decommission", "node1")  # It cannot end, with no node to copy to.
    cluster.stop("node1")
    wait_until(lambda: cluster.admin.report().missing_blocks)
    assert "-decommission node1" in run("fsck", "-delete", code=1).err
    run("dfsadmin", "-decommission", "node1")
    cluster.restart("namenode")
    run("dfsadmin", "-safemode", "leave")
    assert "/f: deleted" in run("fsck", "-delete", code=1).lines


def test_fsck_does_not_wait_for_a_node_that_was_decommissioned(run, own_cluster):
    cluster = own_cluster(1)
    put_on_the_last_node(cluster)
    run("dfsadmin", "-decommission", "node1", "-wait")
    cluster.stop("node1")
    cluster.replicas(node="node2")[0].unlink()
    wait_until(lambda: cluster.admin.report().missing_blocks)
    assert "/f: deleted" in run("fsck", "-delete", code=1).lines


def test_fsck_spares_a_newer_file_and_what_it_salvaged_before(run, own_cluster):
    cluster = own_cluster(1, **{"dfs.blocksize": "4"})
    store = cluster.admin
    for data in (b"1111lost", b"2222lost"):
        store.write("/f", data, overwrite=True)
        cluster.replicas(store.locate(["/f"])[0].blocks[1].id)[0].unlink()
        wait_until(lambda: not store.locate(["/f"])[0].blocks[1].nodes)
        run("fsck", "-move", code=1)
    [corrupt] = store.locate(["/f"])
    store.write("/f", b"good", overwrite=True)
    with pytest.raises(FileChanged):
        store.delete_corrupt(corrupt)
    kept = {"f": b"good", "lost+found/f/0": b"1111", "lost+found/f.1/0": b"2222"}
    assert stored(store, "/") == kept


def test_expunge_deletes_only_the_users_own_trash_that_has_expired(run, own_cluster):
    store = own_cluster(1).admin
    fill(store, {"new": b"new", ".Trash/200101000000/f": b"", "../ada/.Trash/200101000000/f": b""})
    for home in (".", "../ada"):
        store.set_attributes(f"{home}/.Trash/200101000000", accessed_ms=1)
    run("fs", "-rm", "new")
    for _ in range(2):
        run("fs", "-expunge")
    run("fs", "-fs", "local", "-expunge", "-immediate")
    [path] = stored(store)
    assert re.fullmatch(rf"\.Trash/\d{{12}}{HOME}/new", path)
    run("fs", "-expunge", "-immediate")
    assert not stored(store) and stored(store, "../ada")


def test_report(run, own_cluster):
    cluster = own_cluster(2)
    assert "Dead datanodes" not in run("dfsadmin", "-report").out
    cluster.stop("node2")
    wait_until(lambda: cluster.states()["node2"] == "dead")
    ran = run("dfsadmin", "-report")
    assert re.match(r"Configured Capacity: \d+ \([\d.]+ .iB\)\nPresent Capacity: ", ran.out)
    assert {"Missing blocks: 0", "Live datanodes (1):", "Dead datanodes (1):"} < set(ran.lines)
    assert f"Name: {cluster.urls['node1'].removeprefix('http://')} (node1)" in ran.lines
    assert "node1" not in run("dfsadmin", "-report", "-dead").out


def test_safe_mode_by_hand_refuses_changes_at_once(run, own_cluster):
    own_cluster(0)
    assert run("dfsadmin", "-safemode", "enter").out == "Safe mode is ON\n"
    assert run("dfsadmin", "-safemode", "get").out == "Safe mode is ON\n"
    [line] = run("fs", "-mkdir", "/a", "/b", code=1).err.splitlines()
    assert "-safemode leave" in line
    run("fsck", "-delete", code=1)
    assert run("dfsadmin", "-safemode", "leave").out == "Safe mode is OFF\n"
    assert run("dfsadmin", "-safemode", "wait").out == "Safe mode is OFF\n"


def test_a_change_waits_for_a_starting_namenode_and_says_why(own_cluster):
    cluster = own_cluster(1)
    cluster.admin.write("/f", b"x")
    cluster.stop("node1")
    cluster.restart("namenode", conf={"howdah.datanode.dead.interval": "60"})
    with subprocess.Popen(
        [HOWDAH, "fs", "-mkdir", "/d"], stderr=subprocess.PIPE, text=True
    ) as mkdir:
        assert re.search("safe mode.*Waiting", mkdir.stderr.readline(), re.IGNORECASE)
        cluster.start("node1")
    assert mkdir.returncode == 0 and cluster.admin.find("/d")


def test_a_store_that_is_down_or_not_set_is_told_with_the_next_step(run, own_cluster, monkeypatch):
    own_cluster(0).stop("namenode")
    for args in (["fs", "-ls", "/a", "/b"], ["fsck"], ["dfsadmin", "-report"], ["balancer"]):
        [line] = run(*args, code=1).err.splitlines()
        assert "Cannot reach the NameNode" in line and "howdah cluster start --dir" in line
    run("fs", "-test", "-e", "/", code=255)
    monkeypatch.delenv("HOWDAH_CLUSTER")
    Path("mine").write_text("x")
    assert "No cluster is set" in run("fs", "-rm", "-f", "mine", code=1).err
    assert on_disk() == {"mine": b"x"}


def test_decommissioning(run, own_cluster):
    cluster = own_cluster(1)
    cluster.admin.write("/f", b"only copy")
    cluster.start("node2")
    cluster.wait_for_nodes()
    ran = run("dfsadmin", "-decommission", "node1", "-wait")
    assert ran.lines[-1] == "node1 is decommissioned, and safe to remove"
    assert cluster.replicas(node="node2")
    assert "Decommission Status : Decommissioned" in run("dfsadmin", "-report").lines
    Path("exclude").write_bytes(b"\xef\xbb\xbfnode2 # old disk\r\n\r\nnode9\r\n")
    assert "node9" in run("dfsadmin", "-D", "dfs.hosts.exclude=exclude", "-refreshNodes").err
    wait_until(lambda: cluster.states() == {"node1": "live", "node2": "decommissioned"})
    run("dfsadmin", "-recommission", "node2")
    assert cluster.states()["node2"] == "live"
    assert "node9" in run("dfsadmin", "-decommission", "node9", code=1).err


def test_unknown_blocks_go_only_by_force(run, own_cluster, tmp_path):
    cluster = own_cluster(1)
    assert run("dfsadmin", "-discardUnknownBlocks").out == "There are no unknown blocks\n"
    cluster.stop("namenode")
    shutil.copytree(cluster.folder / "namenode", tmp_path / "older")
    cluster.start("namenode")
    cluster.wait_for_nodes()
    cluster.admin.write("/newer", b"x")
    cluster.restart("namenode", folder=tmp_path / "older")
    wait_until(lambda: cluster.admin.report().unknown_blocks)
    assert "WARNING: DataNodes hold 1 blocks" in run("dfsadmin", "-report").out
    assert "add -force" in run("dfsadmin", "-discardUnknownBlocks", code=1).err
    assert cluster.replicas()
    run("dfsadmin", "-discardUnknownBlocks", "-force")
    wait_until(lambda: not cluster.replicas())


def test_save_namespace(run, own_cluster):
    cluster = own_cluster(0)
    cluster.start("secondary")
    wait_until(lambda: list(cluster.folder.glob("secondary/*.*")))
    assert Path(run("dfsadmin", "-saveNamespace").out.split(": ")[1].strip()).is_file()


def test_the_balancer_evens_out_a_new_node(run, own_cluster):
    conf = {"howdah.datanode.capacity": "1m", "dfs.replication": "1", "dfs.blocksize": "64k"}
    cluster = own_cluster(1, **conf)
    cluster.admin.write("/f", bytes(640 << 10))
    cluster.start("node2")
    cluster.wait_for_nodes()
    wait_until(lambda: cluster.admin.report().used_bytes >= 640 << 10)
    assert run("balancer", "-threshold", "10").lines[-1] == "The cluster is balanced."
    assert len(cluster.replicas(node="node2")) >= 4


@pytest.mark.parametrize(
    "args",
    [["fsck", "-x"], ["dfsadmin", "-safemode"], ["dfsadmin"], ["balancer", "-threshold", "nan"]],
)
def test_a_wrong_call_points_to_the_help(run, args):
    assert f"howdah {args[0]}" in run(*args, code=255).err
    assert run(args[0], "-help").out.startswith(f"Usage: howdah {args[0]}")
