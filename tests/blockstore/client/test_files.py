import gc
import io
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah_blockstore.checksums import CHUNK_BYTES
from howdah_blockstore.errors import FileBusy, LeaseLost
from howdah_common import errors
from tests.blockstore.helpers import blocks_of, holders, noise, put
from tests.waiting import wait_until

MIB = 1 << 20


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, 3 * CHUNK_BYTES, 7 * CHUNK_BYTES + 1])
def test_a_file_is_plain_replicas_with_checksums_beside_them(shared, store, size):
    data = noise(size)
    blocks = put(store, "f", data, block_bytes=3 * CHUNK_BYTES)
    assert store.read("f") == data and sum(block.size_bytes for block in blocks) == size
    for block in blocks:
        files = shared.replicas(block.id)
        assert [f.read_bytes() for f in files] == [data[block.offset :][: block.size_bytes]] * 3
        assert all(file.with_suffix(".meta").is_file() for file in files)


def test_a_large_file_reads_back_in_pieces_of_any_size(store):
    data = noise(30 * MIB + 5)
    put(store, "f", data, block_bytes=13 * MIB + 1, replication=1)
    for size in (70_001, 5 * MIB):
        with store.open("f") as file:
            assert b"".join(iter(lambda: file.read(size), b"")) == data  # noqa: B023


def test_seeks_and_reads_match_a_local_file(shared, store):
    data = noise(1_000_000)
    put(store, "f", data, block_bytes=150_000)
    clients = [store, shared.client(user=store.user, node="node1")]

    @settings(max_examples=20)
    @given(st.lists(st.tuples(st.integers(0, 1_100_000), st.integers(0, 400_000)), max_size=5))
    def check(reads):
        for client in clients:
            with client.open("f") as file:
                for offset, size in reads:
                    file.seek(offset)
                    assert file.read(size) == data[offset : offset + size]
                assert file.seek(-3, os.SEEK_END) == len(data) - 3 and file.read() == data[-3:]

    check()


def test_a_file_of_many_tiny_blocks_reads_back(store):
    data = noise(150)
    assert store.put_files([(data, "f")], block_bytes=1, replication=1) == {}
    assert store.read("f") == data and len(blocks_of(store, "f")) == 150


def test_a_task_writes_to_its_own_node_first_and_reads_it_without_http(shared, store):
    task = shared.client(user=store.user, node="node2")
    blocks = put(task, "f", noise(500), block_bytes=100, replication=1)
    assert {node.name for block in blocks for node in block.nodes} == {"node2"}

    def served():
        return next(m.value for m in shared.daemon("node2").metrics() if "read" in m.name)

    before = served()
    assert task.read("f") == noise(500) and served() == before
    assert store.read("f") == noise(500) and served() > before


def test_a_file_appears_only_when_it_is_closed(store):
    store.write("old", b"old")
    with store.create("new", block_bytes=2) as new, store.create("old", overwrite=True) as old:
        new.write(b"12345")
        old.write(b"newer")
        assert store.find("new") is None and store.read("old") == b"old"
        assert store.open_files(".") == [new.name, old.name]
    assert (store.read("new"), store.read("old")) == (b"12345", b"newer")


def test_a_write_that_is_cut_short_leaves_nothing(start):
    cluster = start(1)
    store = cluster.admin
    store.write("f", b"old")
    with pytest.raises(KeyboardInterrupt), store.create("f", overwrite=True, block_bytes=2) as file:
        file.write(b"123456789")
        raise KeyboardInterrupt
    assert store.read("f") == b"old" and not store.open_files()
    wait_until(lambda: len(cluster.replicas()) == 1)


def test_a_writer_that_is_dropped_publishes_nothing(start):
    cluster = start(1, {"dfs.namenode.lease-hard-limit-sec": 1})
    cluster.admin.create("f", block_bytes=2).write(b"12345")
    wait_until(lambda: gc.collect() >= 0 and not cluster.admin.open_files())
    wait_until(lambda: not cluster.replicas())
    assert cluster.admin.find("f") is None


def test_a_silent_writer_loses_its_file_and_is_refused_when_it_wakes(start):
    cluster = start(1, {"howdah.lease.soft.limit": 1})
    sleeper, other = cluster.client(), cluster.client()
    other.write("f", b"kept")
    asleep, awake = sleeper.append("f"), other.create("g")
    asleep.write(b" lost")
    with pytest.raises(FileBusy):
        other.append("f")
    sleeper._link.renewer.close()  # As a paused process would, it stops renewing.
    wait_until(cluster.daemon("namenode").core.lapsed_leases)
    with other.append("f") as file:
        file.write(b" added")
    with pytest.raises(LeaseLost):
        asleep.close()
    awake.close()
    assert (other.read("f"), other.read("g")) == (b"kept added", b"")


def test_appends_and_truncations_match_a_local_file(store):
    steps = st.one_of(st.binary(max_size=20), st.integers(0, 30))

    @settings(max_examples=12)
    @given(st.lists(steps, max_size=5))
    def check(steps):
        expected = b"abc"
        put(store, "f", expected, block_bytes=8, replication=1, overwrite=True)
        for step in steps:
            if isinstance(step, bytes):
                with store.append("f") as file:
                    file.write(step)
                expected += step
            else:
                expected = expected[:step]
                store.truncate("f", len(expected))
            assert store.read("f") == expected
        assert all(block.size_bytes == 8 for block in blocks_of(store, "f")[:-1])

    check()


def test_an_append_rewrites_a_small_last_block_and_keeps_a_large_one(store):
    for size, is_kept in [(4 * MIB - 1, False), (4 * MIB, True)]:
        [block] = put(store, "f", bytes(size), replication=1, overwrite=True)
        with store.append("f") as file:
            file.write(b"x")
        assert (blocks_of(store, "f")[0].id == block.id) == is_kept
        assert store.read("f") == bytes(size) + b"x"


def test_a_reader_keeps_its_bytes_through_an_append_and_a_rename(shared, store):
    data = noise(300_000)
    [block] = put(store, "f", data)
    version = store.status("f").version
    with store.open("f") as reader:
        start = reader.read(10)
        with store.append("f") as file:
            file.write(b"more")
        store.rename("f", "g")
        wait_until(lambda: not shared.replicas(block.id))
        assert start + reader.read() == data
    assert store.open("f", version).read() == data


@pytest.mark.parametrize("change", ["overwrite", "truncate", "delete"])
def test_a_version_is_never_served_with_other_bytes(store, change):
    store.write("f", b"abcd")
    version = store.status("f").version
    if change == "overwrite":
        store.write("f", b"wxyz", overwrite=True)
    elif change == "delete":
        store.delete("f")
    else:
        store.truncate("f", 2)
        with store.append("f") as file:
            file.write(b"yz")
    with pytest.raises(errors.FileChanged, match="/f was deleted, replaced or truncated"):
        store.open("f", version)


def test_a_node_that_missed_an_append_never_serves_the_old_block(start):
    cluster = start()
    [old] = put(cluster.admin, "f", b"old")
    cluster.stop("node1")
    with cluster.admin.append("f") as file:
        file.write(b" new")
    cluster.start("node1")
    assert cluster.client(node="node1").read("f") == b"old new"
    wait_until(lambda: not cluster.replicas(old.id))
    wait_until(lambda: holders(blocks_of(cluster.admin, "f")[0]) == ["node1", "node2", "node3"])


def test_a_checksum_follows_the_bytes(store):
    store.put_files([(noise(200_000), "a"), (noise(200_000), "b"), (noise(200_000, 1), "c")])
    a, b, c = map(store.checksum, "abc")
    assert a == b != c and len(a.digest) == 28


def test_text_can_be_written_through_a_wrapper(store):
    with io.TextIOWrapper(store.create("f"), "utf-8") as text:
        text.write("grün")
    assert store.read("f").decode() == "grün"


def test_many_files_go_in_and_out_and_each_failure_is_its_own(store, tmp_path):
    files = {f"{number}": noise(number, number) for number in range(700)}
    files["large"] = noise(9 * MIB)
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    store.write("d/5", b"kept")
    done = []
    uploads = [(tmp_path / name, f"d/{name}") for name in [*files, "absent"]]
    failed = store.put_files(uploads, block_bytes=2 * MIB, progress=done.append)
    assert {path.rpartition("/")[2]: type(error) for path, error in failed.items()} == {
        "5": errors.PathExists,
        "absent": errors.PathNotFound,
    }
    assert sum(done) == sum(map(len, files.values())) - 5
    (out := tmp_path / "out").mkdir()
    failed = store.get_files((f"d/{name}", out / name) for name in [*files, "absent"])
    assert list(failed) == [store.absolute("d/absent")]
    assert {file.name: file.read_bytes() for file in out.iterdir()} == files | {"5": b"kept"}


def test_a_file_can_be_closed_while_python_exits(shared, store):
    script = f"""if True:
        import atexit
        from howdah_blockstore.client import StoreClient
        from howdah_common.http.access import Access
        store = StoreClient({shared.url!r}, Access({shared.access.token!r}), user={store.user!r})
        file = store.create("f")
        file.write(b"last words")
        atexit.register(file.close)
    """
    subprocess.run([sys.executable], input=script, text=True, check=True)
    assert store.read("f") == b"last words"


def test_several_paths_are_found_together(store):
    store.write("d/f", b"abc")
    found = list(store.find_all(["d", "d/f/below", "d/f", *(f"absent{n}" for n in range(20))]))
    assert found == [store.status("d"), None, store.status("d/f"), *[None] * 20]


def test_files_of_every_size_are_copied_within_the_store(store):
    files = {"empty": b"", "small": b"abc", "large": noise(5 * MIB)}
    assert store.put_files((data, name) for name, data in files.items()) == {}
    store.write("copy/taken", b"mine")
    pairs, done = [(name, f"copy/{name}") for name in [*files, "absent"]], []
    pairs.append(("small", "copy/taken"))
    failed = store.copy_files(pairs, overwrite=False, progress=done.append)
    assert sorted(failed) == [store.absolute("copy/absent"), store.absolute("copy/taken")]
    assert {name: store.read(f"copy/{name}") for name in files} == files
    assert store.read("copy/taken") == b"mine" and sum(done) == 5 * MIB + 3
