"""The same transfers through each of the store's interfaces, on three nodes of this machine."""

import filecmp
import os
import random
import shutil
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import fsspec
import hdfs

from benchmarks.harness import WORK, report, stopwatch, time_command
from benchmarks.inputs import made_once
from howdah.launch.lasting import start_cluster, stop_cluster
from howdah_blockstore.client import StoreClient
from howdah_common.http.access import Access

TOPIC = "files"
HOWDAH = Path(sys.executable).with_name("howdah")
LARGE_MIB = 512
SMALL_FILES = 10_000
SMALL_BYTES = 1000
CHUNK_BYTES = 4 << 20

Copy = Callable[[str, str], object]


@made_once
def large_file(folder: Path) -> None:
    numbers = random.Random(1)
    with (folder / "large").open("wb") as file:
        for _ in range(LARGE_MIB):
            file.write(numbers.randbytes(1 << 20))


@made_once
def small_files(folder: Path) -> None:
    numbers = random.Random(2)
    for number in range(SMALL_FILES):
        path = folder / f"{number % 100:02}" / f"{number:05}"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(numbers.randbytes(SMALL_BYTES))


class Interfaces:
    def __init__(self, folder: Path, url: str, token: str | None) -> None:
        self.folder = folder
        self.store = StoreClient(url, Access(token))
        self.native = fsspec.filesystem("howdah", cluster=folder)
        host, port = urlsplit(url).hostname, urlsplit(url).port
        self.webhdfs = fsspec.filesystem("webhdfs", host=host, port=port, token=token)
        self.hdfscli = hdfs.TokenClient(url, token)

    def fs(self, *args: str | Path) -> float:
        return time_command([HOWDAH, "fs", *args], {"HOWDAH_CLUSTER": str(self.folder)})

    def ways(self) -> dict[str, tuple[Copy, Copy]]:
        """Each one's put(local, path) and get(path, local)."""
        return {
            "StoreClient": (
                lambda local, path: self.store.put_files([(Path(local), path)]),
                lambda path, local: self.store.get_files([(path, Path(local))]),
            ),
            "howdah fs, a whole process": (
                lambda local, path: self.fs("-put", local, path),
                lambda path, local: self.fs("-get", path, local),
            ),
            "howdah://, put and get": (self.native.put, self.native.get),
            "howdah://, open": (
                lambda local, path: _stream(local, f"howdah://{path}", self.folder),
                lambda path, local: _stream(f"howdah://{path}", local, self.folder),
            ),
            "WebHDFS, HdfsCLI": (
                lambda local, path: self.hdfscli.upload(path, local, chunk_size=CHUNK_BYTES),
                lambda path, local: self.hdfscli.download(path, local, chunk_size=CHUNK_BYTES),
            ),
            "WebHDFS, fsspec": (self.webhdfs.put_file, self.webhdfs.get_file),
        }


def _stream(source: str, target: str, cluster: Path) -> None:
    with (
        fsspec.open(source, "rb", cluster=cluster) as reader,
        fsspec.open(target, "wb", cluster=cluster) as writer,
    ):
        shutil.copyfileobj(reader, writer, CHUNK_BYTES)


def move_large_file(interfaces: Interfaces, scratch: Path) -> None:
    source, copy = large_file() / "large", scratch / "large"
    megabytes = source.stat().st_size / 1e6
    for name, (put, get) in interfaces.ways().items():
        os.sync()
        with stopwatch() as writing:
            put(str(source), "/large")
        with stopwatch() as reading:
            get("/large", str(copy))
        assert filecmp.cmp(source, copy, shallow=False), name
        report(TOPIC, f"{LARGE_MIB} MiB in, 1 replica: {name}", megabytes / writing.seconds, "MB/s")
        report(
            TOPIC, f"{LARGE_MIB} MiB out, to a file: {name}", megabytes / reading.seconds, "MB/s"
        )
        interfaces.store.delete("/large")
        copy.unlink()


def move_small_files(interfaces: Interfaces, scratch: Path) -> None:
    source, copy = small_files(), scratch / "small"
    files = sorted(path.relative_to(source) for path in source.glob("*/*"))
    label = f"{SMALL_FILES:,} small files"
    with stopwatch() as watch:
        errors = interfaces.store.put_files(((source / f, f"/a/{f}") for f in files), replication=3)
    assert not errors
    report(TOPIC, f"{label} in, 3 replicas: StoreClient", watch.seconds, "s")
    native = fsspec.filesystem("howdah", cluster=interfaces.folder, conf={"dfs.replication": 3})
    with stopwatch() as watch:
        native.put(str(source), "/b", recursive=True)
    report(TOPIC, f"{label} in, 3 replicas: howdah://", watch.seconds, "s")
    seconds = interfaces.fs("-D", "dfs.replication=3", "-put", source, "/c")
    report(TOPIC, f"{label} in, 3 replicas: howdah fs -put", seconds, "s", "under 20")
    report(TOPIC, f"{label} out: howdah fs -get", interfaces.fs("-get", "/c", copy), "s")
    assert filecmp.cmpfiles(source, copy, files, shallow=False)[0] == files
    for folder in ("/a", "/b", "/c"):
        assert interfaces.store.summary(folder).replicated_bytes == 3 * SMALL_FILES * SMALL_BYTES


def main() -> None:
    scratch = WORK / TOPIC
    shutil.rmtree(scratch, ignore_errors=True)
    folder = scratch / "cluster"
    cluster = start_cluster(folder, nodes=3, conf={"dfs.replication": 1}, free_ports=True)
    try:
        interfaces = Interfaces(folder, cluster.webhdfs, cluster.token)
        seconds = statistics.median(interfaces.fs("-ls", "/") for _ in range(9))
        report(TOPIC, "howdah fs -ls, a whole process", seconds, "s", "under 0.5")
        move_large_file(interfaces, scratch)
        move_small_files(interfaces, scratch)
        interfaces.store.close()
    finally:
        stop_cluster(folder)
        shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
