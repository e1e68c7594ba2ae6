"""howdah beside Hadoop, Spark, Dask and DuckDB: `python -m benchmarks.versus [WORK...]`.

Every output is checked before its time counts. howdah's time is its whole process, with its output
synced. Spark's and Dask's start-up is left out, and a DataFrame job gets its second, warm run.
"""

import contextlib
import functools
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import howdah
from benchmarks import answers, inputs
from benchmarks.harness import CORES, WORK, Run, Work, report, stopwatch, time_command, timed
from benchmarks.peers import dask_bag, duck, hadoop, spark
from howdah.address import require_cluster
from howdah.examples import wordcount
from howdah.launch.lasting import start_cluster, stop_cluster
from howdah_jobtracker.client import JobClient

JOBS = Path(__file__).with_name("jobs")


def embedded(job: str | Path) -> Run:
    return lambda source, output: time_command(["howdah", "run", job, source, output])


def report_locality(folder: str) -> None:
    address = require_cluster(folder)
    with contextlib.closing(JobClient(address.url, address.access)) as jobs:
        job = jobs.jobs()[0]
    share = job.counters.get("DATA_LOCAL_MAPS", 0) / job.counters["TOTAL_LAUNCHED_MAPS"]
    report("locality", f"{job.name}, {job.maps} maps", 100 * share, "%", "at least 90")


class Nodes(NamedTuple):
    running: Callable[[str], Run]
    put_seconds: float  # What writing the source in all its replicas took.


@contextlib.contextmanager
def three_nodes(source: Path, conf: dict[str, str]) -> Iterator[Nodes]:
    """A new cluster with `source` in its block store."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        start_cluster(Path(folder), 3, conf, free_ports=True)
        env = {"HOWDAH_CLUSTER": folder}

        def run(job: str, _: Path, output: Path) -> float:
            seconds = time_command(["howdah", "run", job, "/in", "/out"], env)
            time_command(["howdah", "fs", "-get", "/out", output], env)
            time_command(["howdah", "fs", "-rm", "-r", "-skipTrash", "/out"], env)
            report_locality(folder)
            return seconds

        try:
            put_seconds = time_command(["howdah", "fs", "-put", source, "/in"], env)
            yield Nodes(lambda job: functools.partial(run, job), put_seconds)
        finally:
            stop_cluster(Path(folder))


def seconds_in_mapper(file: Path) -> float:
    seconds = 0.0
    with file.open(errors="surrogateescape") as text:
        while lines := text.readlines(1 << 20):
            with stopwatch() as watch:
                deque(chain.from_iterable(map(wordcount.mapper, lines)), 0)
            seconds += watch.seconds
    return seconds


def word_count() -> None:
    ours = Work("word count", inputs.text(), answers.check_word_count)
    with ProcessPoolExecutor(CORES) as pool:
        floor = sum(pool.map(seconds_in_mapper, answers.data_files(ours.source))) / CORES
    report(ours.topic, "the floor: its mapper alone, on every core", floor, "s")
    for api in ("record", "batch"):
        bare = time_command([sys.executable, "-m", "benchmarks.bare_count", api, ours.source])
        report(ours.topic, f"a bare script, by {api}, with no sort or output", bare, "s")
    record = ours.time("howdah", embedded("examples:wordcount"), runs=5)
    batch = ours.time("howdah @batch", embedded("examples:wordcount_batch"), runs=5)
    with three_nodes(ours.source, {}) as nodes:
        record_nodes = ours.time("howdah, three nodes", nodes.running("examples:wordcount"))
        batch_nodes = ours.time(
            "howdah @batch, three nodes", nodes.running("examples:wordcount_batch")
        )
    with three_nodes(ours.source, {"dfs.blocksize": "8m", "dfs.replication": "2"}) as nodes:
        ours.time(
            "howdah, three nodes, 8 MiB blocks in two replicas", nodes.running("examples:wordcount")
        )

    peers = Work(ours.topic, ours.source, functools.partial(answers.check_word_count, exact=False))
    java = peers.time("Hadoop Java", functools.partial(hadoop.run, "wordcount"))
    with spark.session() as session:
        rdd = peers.time("PySpark RDD", timed(spark.rdd_word_count, session))
        count = timed(spark.frame_word_count, session)
        frame = peers.time("Spark DataFrame", count, warm_up=True)
        peers.time("Spark DataFrame, runs 3 to 5", count, runs=3)
    with dask_bag.session() as pool:
        bag = peers.time("Dask bag", timed(dask_bag.word_count, pool), runs=3)
    ascii_only = Work(ours.topic, inputs.ascii_text(), answers.check_word_count)
    duckdb = ascii_only.time("DuckDB", timed(duck.plain_job, "word_count"), runs=3)
    ours.ratio("Hadoop Java / howdah", java / record, "at least 3")
    ours.ratio("best of Hadoop, RDD and bag / howdah", min(java, rdd, bag) / record, "at least 3")
    ours.ratio("Hadoop Java / @batch", java / batch, "at least 7")
    ours.ratio("Spark DataFrame / @batch", frame / batch, "at least 3")
    ours.ratio("@batch / DuckDB", batch / duckdb, "at most 1.5")
    ours.ratio("three nodes / embedded", record_nodes / record, "at most 1.3")
    ours.ratio("three nodes / embedded, @batch", batch_nodes / batch, "at most 1.3")


def gnu_sort(source: Path, output: Path) -> float:
    output.mkdir()
    options = ["-S", "4G", f"--parallel={CORES}", "-T", WORK, "-o", output / "part"]
    return time_command(["sort", *options, *answers.data_files(source)], {"LC_ALL": "C"})


def sort() -> None:
    work = Work("sort", inputs.records(), answers.check_sort)
    ours = work.time("howdah", embedded("examples:sort"), runs=3)
    with three_nodes(work.source, {}) as nodes:
        on_nodes = work.time("howdah, three nodes", nodes.running("examples:sort"), runs=3)
    report(work.topic, "writing it in three replicas", nodes.put_seconds, "s")
    java = work.time("Hadoop Java", functools.partial(hadoop.run, "sort"))
    with spark.session() as session:
        frame = work.time("Spark DataFrame", timed(spark.frame_sort, session), warm_up=True)
    gnu = work.time("GNU sort", gnu_sort)
    work.ratio("Hadoop Java / howdah", java / ours, "at least 4")
    work.ratio("Spark DataFrame / howdah", frame / ours, "at least 2")
    work.ratio("GNU sort / howdah", gnu / ours, "over 1")
    work.ratio("three nodes / embedded", on_nodes / ours)
    work.ratio("the same, less the replicas", (on_nodes - nodes.put_seconds) / ours, "at most 1.3")


def python_reducers() -> None:
    for name in ("index", "join", "dedupe", "secondary_sort"):
        check = functools.partial(answers.check_job, name)
        work = Work(name.replace("_", " "), getattr(inputs, name)(), check)
        ours = work.time("howdah", embedded(JOBS / f"{name}.py"), runs=3)
        with spark.session() as session:
            rdd = work.time("PySpark RDD", timed(spark.rdd_job, name, session))
        work.ratio("PySpark RDD / howdah", rdd / ours, "at least 3")


def pagerank() -> None:
    work = Work("PageRank", inputs.links(), answers.check_pagerank)
    ours = work.time("howdah", embedded("examples:pagerank"), runs=3)
    with spark.session() as session:
        rdd = work.time("PySpark RDD", timed(spark.rdd_pagerank, session), runs=3)
    work.ratio("PySpark RDD / howdah", rdd / ours, "at least 2")


def one_line() -> None:
    work = Work("one line", inputs.one_line(), answers.check_word_count)
    cold = work.time("howdah, from nothing", embedded("examples:wordcount"), runs=7)
    java = work.time("Hadoop Java", functools.partial(hadoop.run, "wordcount"), runs=3)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        start_cluster(Path(folder), 1, free_ports=True)
        try:
            with howdah.connect(folder) as cluster:
                cluster.fs.put(str(work.source), "/in", recursive=True)

                def connected(_: Path, output: Path) -> float:
                    with stopwatch() as watch:
                        cluster.run(wordcount.job, "/in", "/out", overwrite=True)
                    cluster.fs.get("/out", str(output), recursive=True)
                    return watch.seconds

                warm = work.time("howdah, connected", connected, runs=15, warm_up=True)
        finally:
            stop_cluster(Path(folder))
    with spark.session() as session:
        rdd = work.time("PySpark RDD", timed(spark.rdd_word_count, session), runs=15, warm_up=True)
    work.ratio("Hadoop Java / howdah, from nothing", java / cold, "at least 2")
    work.ratio("PySpark RDD / howdah, connected", rdd / warm, "at least 2")


WORKS = {work.__name__: work for work in (word_count, sort, python_reducers, pagerank, one_line)}


def main(names: list[str] | None = None) -> None:
    if not shutil.which("javac"):
        sys.exit("The peers need a JDK: apt-get install default-jdk-headless")
    for name in names or WORKS:
        WORKS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
