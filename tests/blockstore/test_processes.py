"""The block store's daemons as real processes, killed with SIGKILL."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from howdah_blockstore.client import StoreClient
from tests.blockstore.helpers import noise, wait_until_whole
from tests.cluster.rig import QUICK, Rig
from tests.waiting import wait_until

NODES = ["node1", "node2", "node3"]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("cluster"), conf=QUICK) as rig:
        yield rig


def test_all_that_is_acknowledged_outlives_kills_in_the_middle_of_work(rig):
    store = StoreClient(rig.file.webhdfs, rig.access, patience_s=120)
    expected, done, stop = {}, [], threading.Event()

    def work(worker):
        """Any false "exists" or "not found" from a retry would raise here."""
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            path, data = f"/{worker}/{number}", noise(random.Random(number).randrange(300_000))
            with store.create(f"{path}.new", block_bytes=100_000) as file:
                file.write(data)
            store.rename(f"{path}.new", path)
            with store.append(path) as file:
                file.write(b"end")
            if number % 3:
                expected[path] = data + b"end"
            else:
                store.delete(path)
            done.append(path)

    def wait_for_more_work():
        goal = len(done) + 6
        wait_until(lambda: len(done) >= goal or any(worker.done() for worker in workers))

    everyone = [("namenode",), *(("datanode", node) for node in NODES)]
    with store, ThreadPoolExecutor() as threads:
        workers = [threads.submit(work, worker) for worker in "abc"]
        try:
            for victims in (everyone[:1], everyone[1:2], everyone):
                wait_for_more_work()
                for victim in victims:
                    rig.kill(*victim)
                if victims[0][0] == "datanode":
                    wait_for_more_work()
                rig.heal()
            wait_for_more_work()
        finally:
            stop.set()
        for worker in workers:
            worker.result()
        files = [e.path for worker in "abc" for e in store.children(f"/{worker}")]
        assert {path: store.read(path) for path in files} == expected
        for path in files:
            wait_until_whole(store, path, 3)
        report = store.report()
    assert (report.open_leases, report.unknown_blocks, report.deletions_held) == (0, 0, False)
    wait_until(lambda: len(list(rig.folder.rglob("blk_*[0-9]"))) == 3 * report.blocks)
    assert not list(rig.folder.glob("*/datanode/incoming/*"))


def test_reads_and_writes_go_around_a_paused_node(rig):
    rig.store.write("/paused/old", noise(100_000))
    rig.pause("datanode", "node2")
    try:
        with StoreClient(
            rig.file.webhdfs, rig.access, conf={"dfs.client.socket-timeout": 1000}
        ) as store:
            store.write("/paused/new", noise(100_000))
            assert store.read("/paused/old") == store.read("/paused/new") == noise(100_000)
    finally:
        rig.resume()
    wait_until_whole(rig.store, "/paused/new", 3)
