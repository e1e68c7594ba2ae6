"""Dask's bag, with a process to each core. Its start-up is never timed."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dask.bag

from benchmarks.harness import CORES


@contextlib.contextmanager
def session() -> Iterator[Executor]:
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        dask.bag.range(4 * CORES, 4 * CORES).sum().compute(scheduler=pool)
        yield pool


def word_count(pool: Executor, source: Path, output: Path) -> None:
    lines = dask.bag.read_text(f"{source}/*.txt", blocksize="40MB", errors="replace")
    counts = lines.map(str.split).flatten().frequencies()
    counts.starmap("{}\t{}".format).to_textfiles(
        f"{output}/*.txt", scheduler=pool, last_endline=True
    )
