"""A job's Python functions on Daft: `python -m benchmarks.peers.daft_plain TASK SOURCE OUTPUT`.

It prints its seconds, and runs where `daft_frame` does.
"""

import json
import pickle
import sys
from pathlib import Path

import daft

from benchmarks.harness import CORES, stopwatch
from benchmarks.plain.functions import TASKS

BATCH_RECORDS = 500_000


def run(name: str, source: str, output: str) -> None:
    task, types = TASKS[name], daft.DataType
    item = {"key": types.string(), "sum": types.float64()}
    returned = types.binary() if task.reducer else types.list(types.struct(item))

    @daft.cls(use_process=True, max_concurrency=CORES)
    class Mapper:
        @daft.method.batch(return_dtype=returned, batch_size=BATCH_RECORDS)
        def group(self, batch: daft.Series) -> list:
            """A batch must give a row for each record, so its first row holds all its groups."""
            records = batch.to_pylist()
            items = task.group(
                map(json.loads, records) if task.format == "json" else records
            ).items()
            sums = ({"key": key, "sum": total} for key, total in items)
            first = pickle.dumps(list(items)) if task.reducer else list(sums)
            return [first, *[None] * (len(batch) - 1)]

    read = {"csv": daft.read_csv, "parquet": daft.read_parquet}.get(task.format, daft.read_text)
    record = (
        daft.functions.to_struct(*map(daft.col, task.columns)) if task.columns else daft.col("text")
    )
    groups = read(f"{source}/*").select(Mapper().group(record).alias("groups"))
    groups = groups.where(daft.col("groups").not_null())
    if task.reducer:
        items = (item for data in groups.to_pydict()["groups"] for item in pickle.loads(data))
    else:
        sums = (
            groups.explode("groups").select(daft.col("groups").unnest()).groupby("key").sum("sum")
        )
        items = zip(*sums.to_pydict().values(), strict=True)
    task.finish(items, Path(output))


if __name__ == "__main__":
    with stopwatch() as watch:
        run(*sys.argv[1:])
    print(watch.seconds)
