"""Ray Data, local on every core. Its start-up is never timed. Start it in a private network.

It has no writer of plain lines, so it writes Parquet.
"""

import contextlib
import json
import logging
import os
import pickle
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import ray

from benchmarks.harness import CORES
from benchmarks.peers import words
from benchmarks.plain.functions import TASKS

OBJECT_STORE_BYTES = 6 << 30  # So that the sort does not spill.
TOKEN = secrets.token_hex(16)  # Ray keeps the first that a process gives it.


@contextlib.contextmanager
def session() -> Iterator[None]:
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", PYTHONPATH=str(Path(__file__).parents[2]))
    os.environ["RAY_AUTH_TOKEN"] = TOKEN  # Or Ray would store one in the home.
    with (
        tempfile.TemporaryDirectory(prefix="ray-") as folder,
        ray.init(
            address="local",
            num_cpus=CORES,
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            log_to_driver=False,
            _temp_dir=folder,
        ),
    ):
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        context.read_op_min_num_blocks = 4 * CORES  # Its 200 would make a shuffle of tiny pieces.
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        ray.data.range(4 * CORES).map(lambda row: row).take_all()  # Starts the workers.
        yield


def _count(lines: pa.Table) -> pa.Table:
    counts = words.count(lines["text"].to_pylist())
    return pa.table({"word": list(counts), "count": list(counts.values())})


def word_count(source: str, output: str) -> None:
    counts = ray.data.read_text(source).map_batches(_count, batch_format="pyarrow", batch_size=None)
    counts.groupby("word", num_partitions=CORES).sum("count").write_parquet(output)


def sort(source: str, output: str) -> None:
    ray.data.read_text(source).sort("text").write_parquet(output)


def plain_job(name: str, source: Path, output: Path) -> None:
    task = TASKS[name]

    def group(batch: pa.Table) -> pa.Table:
        records = batch.to_pylist() if task.columns else batch["text"].to_pylist()
        groups = task.group(map(json.loads, records) if task.format == "json" else records)
        if task.reducer:
            return pa.table({"groups": [pickle.dumps(list(groups.items()))]})
        return pa.table({"key": list(groups), "sum": list(groups.values())})

    data = ray.data
    read = {"csv": data.read_csv, "parquet": data.read_parquet}.get(task.format, data.read_text)
    records = read(str(source))
    records = records.select_columns(list(task.columns)) if task.columns else records
    groups = records.map_batches(group, batch_format="pyarrow", batch_size=None)
    if task.reducer:
        items = (item for row in groups.iter_rows() for item in pickle.loads(row["groups"]))
    else:
        sums = groups.groupby("key", num_partitions=CORES).sum("sum")
        tables = sums.iter_batches(batch_format="pyarrow", batch_size=None)
        items = (item for table in tables for item in zip(*table.to_pydict().values(), strict=True))
    task.finish(items, output)
