"""Daft's native runner: `python -m benchmarks.peers.daft_frame WORK SOURCE OUTPUT`.

It prints its seconds, without its start-up. It runs in an environment of its own, since it refuses
the Arrow that howdah needs, and in a private network. It has no writer of plain lines, so it
writes Parquet.
"""

import os
import sys

import daft
from daft.io import IOConfig, S3Config

from benchmarks.harness import CORES, stopwatch
from benchmarks.peers import words

BATCH_LINES = 500_000
COUNTS = daft.DataType.list(
    daft.DataType.struct({"word": daft.DataType.string(), "count": daft.DataType.int64()})
)


@daft.cls(use_process=True, max_concurrency=CORES)
class Words:
    @daft.method.batch(return_dtype=COUNTS, batch_size=BATCH_LINES)
    def count(self, lines: daft.Series) -> list:
        """A batch must give a row for each line, so its first row holds all its counts."""
        counts = words.count(lines.to_pylist())
        return [[{"word": w, "count": n} for w, n in counts.items()], *[None] * (len(lines) - 1)]


def word_count(source: str, output: str) -> None:
    counts = daft.read_text(source).select(Words().count(daft.col("text")).alias("counts"))
    pairs = counts.where(daft.col("counts").not_null()).explode("counts")
    pairs.select(daft.col("counts").unnest()).groupby("word").sum("count").write_parquet(output)


def sort(source: str, output: str) -> None:
    daft.read_text(source).sort("text").write_parquet(output)


if __name__ == "__main__":
    s3 = S3Config(
        endpoint_url=os.environ["AWS_ENDPOINT_URL"],
        region_name=os.environ["AWS_REGION"],
        use_ssl=False,
    )
    daft.set_planning_config(default_io_config=IOConfig(s3=s3))
    with stopwatch() as watch:
        {"word_count": word_count, "sort": sort}[sys.argv[1]](*sys.argv[2:])
    print(watch.seconds)
