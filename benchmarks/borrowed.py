"""The word count on borrowed workers, against the embedded run: `python -m benchmarks.borrowed`.

Slurm, Ray and Spark run on this machine as the tests start them, which takes root. Each gives two
workers of one core, and so the embedded cluster gets two slots too. A job is timed once its
workers are up.
"""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import howdah
from benchmarks import answers, inputs
from benchmarks.harness import Run, Work, report, stopwatch
from howdah.examples import wordcount
from howdah_jobtracker.client import JobClient
from howdah_tasktracker.settings import MAP_SLOTS, REDUCE_SLOTS
from tests.outside.ray import ray
from tests.outside.slurm import slurm
from tests.outside.spark import spark

SYSTEMS = {"Slurm": slurm, "Ray": ray, "Spark": spark}
WORKERS = 2
RUNS = 3


def counting_on(cluster: howdah.Cluster) -> Run:
    def run(source: Path, output: Path) -> float:
        with stopwatch() as watch:
            cluster.run(wordcount.job, source, output)
        return watch.seconds

    return run


@contextmanager
def borrowed(name: str) -> Iterator[howdah.Cluster]:
    with SYSTEMS[name]() as system, patch.dict(os.environ, system.variables):
        start = time.perf_counter()
        with howdah.connect(on=system.on, workers=WORKERS) as cluster:
            address = cluster._session.address
            with closing(JobClient(address.url, address.access)) as jobs:
                while len(jobs.trackers()) < WORKERS:
                    time.sleep(0.05)
            report(
                "borrowed", f"{name}, until its workers are up", time.perf_counter() - start, "s"
            )
            yield cluster


def main(names: list[str]) -> None:
    logging.getLogger("howdah").setLevel(logging.ERROR)  # The text has a few stray bytes.
    work = Work("borrowed", inputs.text(), answers.check_word_count)
    with howdah.connect(conf={MAP_SLOTS: WORKERS, REDUCE_SLOTS: WORKERS}) as cluster:
        embedded = work.time("word count, embedded", counting_on(cluster), RUNS)
    for name in names or SYSTEMS:
        with borrowed(name) as cluster:
            seconds = work.time(f"word count on {name}", counting_on(cluster), RUNS)
        work.ratio(f"{name} against embedded", seconds / embedded, "at most 1.3")


if __name__ == "__main__":
    main(sys.argv[1:])
