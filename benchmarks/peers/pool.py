"""A hand-written `multiprocessing` script: `python -m benchmarks.peers.pool TASK SOURCE OUTPUT`."""

import csv
import json
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from multiprocessing import Pool
from pathlib import Path

from benchmarks.plain.functions import TASKS, Task


def records_in(task: Task, path: Path) -> Iterator:
    if task.format == "parquet":
        import pyarrow.parquet

        batches = pyarrow.parquet.ParquetFile(path).iter_batches(10_000, columns=task.columns)
        return chain.from_iterable(batch.to_pylist() for batch in batches)
    lines = path.open(errors="surrogateescape")
    return {"text": iter, "csv": csv.DictReader, "json": partial(map, json.loads)}[task.format](
        lines
    )


def map_file(name: str, path: Path) -> dict:
    task = TASKS[name]
    records = records_in(task, path)
    if task.keys_of:
        return Counter(chain.from_iterable(map(task.keys_of, records)))
    return task.group(records)


if __name__ == "__main__":
    name, source, output = sys.argv[1:]
    with Pool() as pool:
        parts = pool.imap(partial(map_file, name), sorted(Path(source).iterdir()))
        TASKS[name].finish(chain.from_iterable(map(dict.items, parts)), Path(output))
