"""One word count through each way to submit it, and a thousand in a row, on one running node."""

import functools
import json
import subprocess
import tempfile
from pathlib import Path

import psutil

import howdah
from benchmarks import answers, inputs
from benchmarks.harness import WORK, Work, report, stopwatch, time_command
from howdah.cluster_file import ClusterFile
from howdah.examples import wordcount
from howdah.launch.lasting import start_cluster, stop_cluster

SOAK_JOBS = 1000


def by_command(cluster: howdah.Cluster, folder: Path, source: str) -> None:
    command = ["howdah", "run", "examples:wordcount", source, "/out", "--overwrite"]
    time_command(command, {"HOWDAH_CLUSTER": str(folder)})


def by_connection(cluster: howdah.Cluster, folder: Path, source: str) -> None:
    cluster.run(wordcount.job, source, "/out", overwrite=True)


def by_curl(cluster: howdah.Cluster, folder: Path, source: str) -> None:
    header = f"Authorization: Bearer {ClusterFile.read(folder).token}".encode()

    def curl(route: str, *options: str) -> dict:
        command = ["curl", "-sSf", "-H", "@-", f"{cluster.url}/api/v1/jobs{route}", *options]
        return json.loads(subprocess.check_output(command, input=header))

    fields = [f"package=@{wordcount.__file__}", f"input={source}", "output=/out", "overwrite=true"]
    job = curl("", *(f"-F{field}" for field in fields))
    while job["state"] in ("PREP", "RUNNING"):
        job = curl(f"/{job['id']}?wait=50")


def run(submit, cluster: howdah.Cluster, folder: Path, source: Path, output: Path) -> float:
    with stopwatch() as watch:
        submit(cluster, folder, f"/{source.name}")
    cluster.fs.get("/out", str(output), recursive=True)
    cluster.fs.rm("/out", recursive=True)
    return watch.seconds


def soak(cluster: howdah.Cluster, folder: Path) -> None:
    """What the daemons hold should level off, however many jobs pass through."""
    daemons = [psutil.Process(daemon.pid) for daemon in ClusterFile.read(folder).daemons]
    for done in range(1, SOAK_JOBS + 1):
        by_connection(cluster, folder, "/one_line")
        if done in (SOAK_JOBS // 4, SOAK_JOBS // 2, SOAK_JOBS):
            memory_mb = sum(daemon.memory_info().rss for daemon in daemons) / 2**20
            descriptors = sum(daemon.num_fds() for daemon in daemons)
            replicas = sum(1 for _ in folder.rglob("blk_*.meta"))
            held = f"{descriptors} open files, {replicas} replicas"
            report("interfaces", f"the daemons after {done:,} jobs", memory_mb, "MiB", held)


def main() -> None:
    ways = {"howdah run": by_command, "connect()": by_connection, "REST with curl": by_curl}
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        start_cluster(folder, 1, free_ports=True)
        try:
            with howdah.connect(folder) as cluster:
                for size, source, runs in (
                    ("one line", inputs.one_line(), 9),
                    ("320 MB", inputs.text(), 1),
                ):
                    cluster.fs.put(str(source), f"/{source.name}", recursive=True)
                    work = Work("interfaces", source, answers.check_word_count)
                    for way, submit in ways.items():
                        work.time(
                            f"{size}, {way}", functools.partial(run, submit, cluster, folder), runs
                        )
                soak(cluster, folder)
        finally:
            stop_cluster(folder)


if __name__ == "__main__":
    main()
