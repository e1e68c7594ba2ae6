"""PySpark, local on every core. Its start-up is never timed."""

import contextlib
import importlib
import json
import os
import sys
from collections.abc import Iterator
from operator import add
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from benchmarks.harness import CORES, WORK
from benchmarks.plain.functions import TASKS, as_line


@contextlib.contextmanager
def session() -> Iterator[SparkSession]:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    options = {
        "spark.driver.memory": "6g",
        "spark.local.dir": str(WORK / "spark"),
        "spark.sql.shuffle.partitions": str(2 * CORES),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    with SparkSession.builder.master(f"local[{CORES}]").config(map=options).getOrCreate() as spark:
        spark.sparkContext.parallelize(range(CORES), CORES).count()  # Starts the Python workers.
        yield spark


def _save(pairs, output: Path) -> None:
    pairs.map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(str(output))


def rdd_word_count(spark: SparkSession, source: Path, output: Path) -> None:
    words = spark.sparkContext.textFile(str(source)).flatMap(str.split)
    _save(words.map(lambda word: (word, 1)).reduceByKey(add, CORES), output)


def frame_word_count(spark: SparkSession, source: Path, output: Path) -> None:
    words = spark.read.text(str(source)).select(sql.explode(sql.split("value", r"\s+")).alias("w"))
    counts = words.where("w != ''").groupBy("w").count()
    counts.select(sql.concat_ws("\t", "w", "count")).write.text(str(output))


def frame_sort(spark: SparkSession, source: Path, output: Path) -> None:
    spark.read.text(str(source)).sort("value").write.text(str(output))


def rdd_job(name: str, spark: SparkSession, source: Path, output: Path) -> None:
    job = importlib.import_module(f"benchmarks.jobs.{name}").job
    mapper, reducer, order = job.mapper, job.reducer, job.order_values_by
    groups = spark.sparkContext.textFile(str(source)).flatMap(mapper).groupByKey(2 * CORES)
    if order:
        groups = groups.mapValues(lambda values: sorted(values, key=order))
    _save(groups.flatMap(lambda group: reducer(*group)), output)


def rdd_plain_job(name: str, spark: SparkSession, source: Path, output: Path) -> None:
    task = TASKS[name]
    if task.columns:
        reader = spark.read.format(task.format).option("header", True)
        records = reader.load(str(source)).select(*task.columns).rdd
    else:
        records = spark.sparkContext.textFile(str(source))
        records = records.map(json.loads) if task.format == "json" else records
    pairs, reducer = records.flatMap(task.mapper), task.reducer
    if reducer:
        pairs = pairs.groupByKey(CORES).flatMap(lambda group: reducer(*group))
    else:
        pairs = pairs.reduceByKey(add, CORES)
    pairs.map(as_line).saveAsTextFile(str(output))


def rdd_pagerank(spark: SparkSession, source: Path, output: Path) -> None:
    def read_link(line):
        page, target = line.split()
        return (page, target), (target, None)

    def share_rank(record):
        page, (targets, rank) = record
        yield page, 0.0
        for target in targets:
            yield target, rank / len(targets)

    lines = spark.sparkContext.textFile(str(source))
    links = lines.flatMap(read_link).groupByKey(CORES).mapValues(lambda t: list({*t} - {None}))
    ranks = links.cache().mapValues(lambda _: 1.0)
    for _ in range(10):
        shares = links.join(ranks, CORES).flatMap(share_rank)
        ranks = shares.reduceByKey(add, CORES).mapValues(lambda total: 0.15 + 0.85 * total)
    _save(ranks, output)
