"""A script for the release's Python: it stores one of everything, and stops with jobs under way."""

import functools
import json
import os
import pickle
import sqlite3
import subprocess
import time
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow.compute as pc

import howdah
from howdah import (
    BadRecord,
    Csv,
    FixedLength,
    Generated,
    Input,
    InputFormat,
    Job,
    JsonLines,
    KeyValue,
    OutputFormat,
    Pairs,
    Parquet,
    Sql,
    Text,
    WholeFile,
    batch,
    task,
)
from howdah.launch.lasting import start_cluster, stop_cluster

HERE = Path.cwd()
PUBLIC = [name for name in howdah.__all__ if name != "testing"]
FILES = {
    "/words": b"a b\nb c\n",
    "/sales.csv": b"day,price\n2026-01-01,2\n2026-01-02,3\n",
    "/events.jsonl": b'{"n": 1}\n{"n": 2}\n',
    "/fixed": b"k1k2",
    "/two-maps": b"quick\nslow.\n",
    "/blocks": bytes(range(256)) * 1000,
}


def command(*words):
    return subprocess.run(["howdah", *words], check=True, capture_output=True, text=True).stdout


def words(line):
    task.count("lines")
    return [(word, 1) for word in line.split()]


def held_up(line):
    while line != "quick" and not (HERE / "go").exists():
        task.status("waiting")
        time.sleep(0.02)
    yield line, task.attempt_id[-1]


@functools.cache
def upper(text):
    return text.upper()


@batch
def lengths(lines):
    return pc.utf8_length(lines), 1


class Letters(InputFormat, OutputFormat):
    def read(self, file):
        return [BadRecord("b", "no") if x == "b" else x for x in file.read().decode().split()]

    def encode(self, key, value):
        return key.encode()


class Parts(Generated):
    def generate(self, part):
        yield part, None


def waiting_jobs():
    """By output. Together they name every public class in their packages."""
    orders = Sql(f"sqlite:///{HERE}/shop.db", "SELECT * FROM orders")
    return {
        "/batch": (Job(lengths, sum), "/words"),
        "/cached": (Job(), Input("/words", Text(), lambda line: (upper(line), None))),
        "/csv": (Job(input_format=JsonLines(), output_format=Csv()), "/events.jsonl"),
        "/fixed-out": (Job(input_format=FixedLength(2, 1), output_format=KeyValue("=")), "/fixed"),
        "/generated": (Job(input_format=Parts(2)), None),
        "/own": (
            Job(input_format=Letters(), output_format=Letters(), skip_bad_records=2),
            "/words",
        ),
        "/sql": (Job(input_format=orders, output_format=JsonLines()), None),
        "/table-out": (
            Job(lambda row: (row["day"], row["price"]), input_format=Parquet()),
            "/table",
        ),
        "/whole": (Job(lambda file: (file[0], len(file[1])), input_format=WholeFile()), "/fixed"),
    }


def main():
    with sqlite3.connect("shop.db") as database:
        database.execute("CREATE TABLE orders AS SELECT 7 AS id")
    conf = {"dfs.blocksize": 100_000, "mapreduce.tasktracker.map.tasks.maximum": 1}
    start_cluster("cluster", 1, conf | {"mapreduce.jobtracker.taskscheduler": "fifo"}, None, True)
    os.environ["HOWDAH_CLUSTER"] = str(HERE / "cluster")
    command("shim", "hadoop")
    cluster, ids = howdah.connect(), {}
    cluster.fs.pipe(FILES | {"/unwanted": b"trash"})
    command("fs", "-rm", "/unwanted")
    ids["/counts"] = (counting := cluster.submit(Job(words, sum), "/words", "/counts")).id
    counting.wait()
    typed = [(date(2026, 1, 1), Decimal("1.50")), ((1, "a"), [{"b": None}])]
    cluster.run(Job(lambda _: typed, input_format=Parts(), output_format=Pairs()), None, "/pairs")
    sales = Csv(types={"day": date, "price": int})
    by_day = Job(input_format=sales, output_format=Parquet(partition_by="day"))
    cluster.run(by_day, "/sales.csv", "/table")
    try:
        cluster.run(Job(lambda line: (task.params["n"] / 0, line), params={"n": 1}), "/words", "/x")
    except howdah.JobFailed as failure:
        Path("report").write_text(str(failure))
    command("dfsadmin", "-saveNamespace")

    # One map of this job ends, and the other holds the only slot, so the later jobs all wait.
    a_map_per_line = {"mapreduce.input.fileinputformat.split.maxsize": 6}
    half_done = cluster.submit(Job(held_up, conf=a_map_per_line), "/two-maps", "/half-done")
    while sum(attempt.kind == "map" for attempt in half_done.attempts()) < 2:
        time.sleep(0.02)
    ids["/half-done"] = half_done.id
    for output, (job, source) in waiting_jobs().items():
        ids[output] = cluster.submit(job, source, output).id
    Path("job.py").write_text("import howdah\njob = howdah.Job(lambda line: (line[0], 1), sum)\n")
    ids["/file"] = command("run", "job.py", "/words", "/file", "--detach").strip()
    streaming = ["streaming", "-input", "/words", "-output", "/streamed", "-background"]
    command(*streaming, "-mapper", "cut -c 1")
    Path("names.pickle").write_bytes(pickle.dumps({n: getattr(howdah, n) for n in PUBLIC}))
    Path("ids.json").write_text(json.dumps(ids))
    stop_cluster("cluster")


if __name__ == "__main__":
    main()
