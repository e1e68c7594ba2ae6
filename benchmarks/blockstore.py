"""The block store: reads, writes, small files, idling, and a namespace of a million files.

Every daemon is a process of its own. Name parts to run only those: `transfers`, `namespace`.
"""

import filecmp
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import psutil

from benchmarks.harness import WORK, report, stopwatch
from howdah.launch.lasting import start_cluster, stop_cluster
from howdah_blockstore import client_protocol
from howdah_blockstore.client import StoreClient
from howdah_blockstore.datanode.inventory import Inventory, Space
from howdah_blockstore.datanode_protocol import HEARTBEAT, pack_ids
from howdah_blockstore.namenode.namespace import leases
from howdah_blockstore.namenode.namespace.schema import DATABASE_NAME, MIGRATIONS
from howdah_blockstore.namenode.namespace.tree import Tree
from howdah_blockstore.settings import NameNodeSettings
from howdah_common.database import open_database, transaction
from howdah_common.http.access import Access
from howdah_common.http.rpc import Client
from howdah_common.http.serving import listen, url_of

FOLDER = WORK / "blockstore"
FILE_MIB = 1024
FILE_MB = (FILE_MIB << 20) / 1e6
ROUNDS = 3
SMALL_FILES = 10_000
IDLE_S = 10
FILES_PER_FOLDER = 1000
STORE_ROLES = ("namenode", "secondarynamenode", "datanode")
NO_TOKEN = Access(None)

figure = partial(report, "blockstore")


def timed(work: Callable[[], object]) -> float:
    with stopwatch() as watch:
        work()
    return watch.seconds


def dd_seconds(source: Path, copies: int) -> float:
    targets = [FOLDER / f"dd-{number}" for number in range(copies)]
    os.sync()
    with stopwatch() as watch:
        for target in targets:
            command = ["dd", f"if={source}", f"of={target}", "bs=4194304", "conv=fsync"]
            subprocess.run(command, check=True, capture_output=True)
    for target in targets:
        target.unlink()
    return watch.seconds


def empty(store: StoreClient) -> None:
    for entry in store.children("/"):
        store.delete(entry.path, recursive=True)
    while store.report().pending_deletions:
        time.sleep(0.05)
    os.sync()


def measure_writes(store: StoreClient, source: Path, replicas: int) -> None:
    """In turns with dd, since a disk's speed drifts."""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        empty(store)
        theirs.append(dd_seconds(source, replicas))
        os.sync()
        ours.append(timed(lambda: store.put_files([(source, "/big")], replication=replicas)))
    assert not store.get_files([("/big", FOLDER / "back")])
    assert filecmp.cmp(source, FOLDER / "back", shallow=False)
    (FOLDER / "back").unlink()
    seconds, dd = statistics.median(ours), statistics.median(theirs)
    figure(f"write of 1 GiB, replication {replicas}", FILE_MB / seconds, "MB/s")
    figure(f"  against {replicas} x dd conv=fsync", 100 * dd / seconds, "%", "at least 70")


def read_all(store: StoreClient) -> None:
    buffer = bytearray(4 << 20)
    with store.open("/big") as file:
        assert sum(iter(lambda: file.readinto(buffer), 0)) == FILE_MIB << 20


def measure_reads(label: str, store: StoreClient) -> None:
    seconds = statistics.median(timed(lambda: read_all(store)) for _ in range(ROUNDS))
    figure(f"one reader, {label}, checksums verified", FILE_MB / seconds, "MB/s", "at least 1000")


def measure_small_files(store: StoreClient) -> None:
    names = [f"{number:05}" for number in range(SMALL_FILES)]
    source, back = FOLDER / "small", FOLDER / "small-back"
    source.mkdir()
    back.mkdir()
    for name in names:
        (source / name).write_bytes(random.Random(name).randbytes(2000))
    empty(store)
    put_s = timed(lambda: store.put_files((source / name, f"/small/{name}") for name in names))
    get_s = timed(lambda: store.get_files((f"/small/{name}", back / name) for name in names))
    assert filecmp.cmpfiles(source, back, names, shallow=False)[0] == names
    assert all(block.replicas == 3 for file in store.fsck("/small") for block in file.blocks)
    figure("10,000 files of 2 kB in, three replicas", put_s, "s", "at most 20")
    figure("10,000 files of 2 kB out", get_s, "s")


def measure_idling(pids: list[int]) -> None:
    def cpu_s() -> float:
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

    time.sleep(1)
    before = cpu_s()
    time.sleep(IDLE_S)
    share = 100 * (cpu_s() - before) / IDLE_S
    figure("an idle store of three nodes", share, "% core", "under 2")


def transfers() -> None:
    source, piece = FOLDER / "source", random.Random(0).randbytes(1 << 20)
    with source.open("wb") as file:
        for number in range(FILE_MIB):
            file.write(piece[number:] + piece[:number])
    cluster = start_cluster(FOLDER / "cluster", 3, free_ports=True)
    connect = partial(StoreClient, cluster.webhdfs, Access(cluster.token))
    try:
        with connect() as store, connect(node="node1") as task:
            measure_idling([each.pid for each in cluster.daemons if each.role in STORE_ROLES])
            measure_writes(store, source, 1)
            measure_writes(store, source, 3)
            measure_reads("over HTTP", store)
            measure_reads("on the replica's node", task)
            measure_small_files(store)
    finally:
        stop_cluster(FOLDER / "cluster")


def fill_namespace(folder: Path, files: int) -> list[int]:
    """Write files of one block through the NameNode's own operations. Returns the blocks' ids."""
    folder.mkdir()
    settings, block_ids = NameNodeSettings(), []
    with closing(open_database(folder / DATABASE_NAME, MIGRATIONS, durable=False)) as database:
        for number in range(files // FILES_PER_FOLDER):
            paths = [f"/data/{number:04}/part-{part:05}" for part in range(FILES_PER_FOLDER)]
            begin = client_protocol.Begin(paths=paths, mode="create", user="bench")
            lease = {"lease": begin.request_id, "replication": 3}
            with transaction(database, folder):
                tree = Tree(database)
                leases.begin(tree, begin, settings, ())
                sizes = [2000] * len(paths)
                ids = leases.allocate(
                    tree, client_protocol.Allocate(sizes=sizes, **lease)
                ).block_ids
                written = [{"path": p, "block_ids": [i]} for p, i in zip(paths, ids, strict=True)]
                layout = {"block_bytes": settings.block_bytes, "permission": 0o644}
                commit = client_protocol.Commit(files=written, stored=[], **lease, **layout)
                leases.commit(tree, commit, settings)
            block_ids += ids
    return block_ids


def send_block_report(url: str, name: str, packed_ids: bytes) -> None:
    """Join as a DataNode that holds these blocks would, without their files."""
    inventory = Inventory(
        client_protocol.DataNodeRef(id=name, name=name, rack="/r", url=url, folder="")
    )
    with closing(Client(url, NO_TOKEN, "NameNode", patience_s=120)) as namenode:
        for good in (b"", packed_ids):
            heartbeat = inventory.heartbeat(None, None, Space(1 << 40, 1 << 39))
            inventory.answered(
                namenode.call(HEARTBEAT, heartbeat.model_copy(update={"good": good}))
            )


@contextmanager
def namenode_of(files: int) -> Iterator[tuple[StoreClient, float, int]]:
    """Gives a client, the seconds from the process's start until it took a change, and its RSS."""
    folder = FOLDER / f"namenode-{files}"
    block_ids = fill_namespace(folder, files)
    random.Random(0).shuffle(block_ids)
    packed_ids = pack_ids(block_ids)
    with listen() as free:
        url = url_of(free)
    options = ["--dir", str(folder), "--no-auth", "--port", url.rpartition(":")[2]]
    # The reporters send no further heartbeats.
    options += ["-Dhowdah.datanode.dead.interval=3600"]
    start = time.perf_counter()
    command = [sys.executable, "-m", "howdah", "namenode", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            with ThreadPoolExecutor() as threads:
                list(threads.map(lambda n: send_block_report(url, f"n{n}", packed_ids), range(3)))
            with StoreClient(url, NO_TOKEN) as store:
                store.make_folders("/after")
                state = store.report()
                seconds = time.perf_counter() - start
                assert (state.blocks, state.under_replicated_blocks) == (files, 0)
                yield store, seconds, psutil.Process(process.pid).memory_info().rss
        finally:
            process.terminate()


def namespace() -> None:
    memory = {}
    for files in (1000, 1_000_000):
        with namenode_of(files) as (store, start_s, memory[files]):
            choose = random.Random(0).randrange
            folders = [f"/data/{choose(files // FILES_PER_FOLDER):04}" for _ in range(300)]
            paths = [f"{folder}/part-{choose(FILES_PER_FOLDER):05}" for folder in folders]
            lookups = [timed(partial(store.locate, [path])) for path in paths]
            listings = [timed(partial(store.list_page, folder)) for folder in folders[:30]]
            assert len(store.list_page(folders[0]).entries) == FILES_PER_FOLDER
        label = f"{files:,} files"
        figure(f"{label}: start, with three block reports", start_s, "s", "at most 10")
        figure(f"{label}: look one up", 1000 * statistics.median(lookups), "ms")
        figure(f"{label}: list 1,000", 1000 * statistics.median(listings), "ms")
    per_block = (memory[1_000_000] - memory[1000]) / 999_000
    figure("NameNode memory for a block in three replicas", per_block, "bytes", "under 400")


def main() -> None:
    for part in (transfers, namespace):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            shutil.rmtree(FOLDER, ignore_errors=True)
            FOLDER.mkdir(parents=True)
            try:
                part()
            finally:
                shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
