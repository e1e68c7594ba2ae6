"""Jobs as people first write them: `python -m benchmarks.plain_python [JOB...] [PEER...] [N%]`.

A JOB is `word_count`, `textbook`, `parquet`, `csv`, `json` or `log`. A PEER is `multiprocessing`,
`spark`, `daft`, `ray`, `duckdb` or `release`, which is howdah 0.1.0. The default is all of each.
`1%` is for a trial, on inputs of that size, and `once` takes one run for the median of three.

All peers but DuckDB run the same Python functions. They read only the columns that those need, and
add up sums as they go. howdah's time and the script's are their whole processes, and the others'
start-up is left out. Daft and Ray need root, for a private network. Each output must be DuckDB's.
"""

import contextlib
import functools
import math
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import answers, inputs, object_store
from benchmarks.harness import WORK, Run, Work, time_command, timed
from benchmarks.peers import duck, release
from benchmarks.plain import sources
from tests.outside.network import private_network

DRIVER = Path(__file__).with_name("plain") / "jobs.py"
PEERS = {
    "multiprocessing": "the multiprocessing script",
    "spark": "PySpark RDD",
    "daft": "Daft",
    "ray": "Ray Data",
    "duckdb": "DuckDB",
    "release": "howdah 0.1.0",
}
SAME_FUNCTIONS = ("multiprocessing", "spark", "daft", "ray")


class Case(NamedTuple):
    source: Callable[[int], Path]
    target: str = ""
    numbers: int = 1  # How many of a line's fields are its value.


def text(percent: int) -> Path:
    return inputs.text() if percent == 100 else sources.prose(percent)


CASES = {
    "word_count": Case(text, "at least 2.5"),
    "textbook": Case(text),
    "parquet": Case(sources.items_parquet, "at least 10", numbers=3),
    "csv": Case(sources.items_csv, "at least 7"),
    "json": Case(sources.events, "at least 3.5"),
    "log": Case(sources.web_log),
}


def rows_in(output: Path, numbers: int) -> dict[bytes, list[float]]:
    """Keys that `inputs.ascii_text` would merge are added up."""
    rows: dict[bytes, list[float]] = defaultdict(lambda: [0.0] * numbers)
    seen = set()
    for line in answers.lines_in(output):
        key, *values = line.rsplit(b"\t", numbers)
        answers.require(key not in seen, output)
        seen.add(key)
        row = rows[key.translate(inputs.TO_ASCII)]
        for field, value in enumerate(values):
            row[field] += float(value)
    return rows


def check(expected: dict[bytes, list[float]], numbers: int, _: Path, output: Path) -> None:
    found = rows_in(output, numbers)
    answers.require(bool(expected) and found.keys() == expected.keys(), output)
    if found != expected:  # Floats may have been added in another order.
        pairs = (pair for key in found for pair in zip(found[key], expected[key], strict=True))
        answers.require(all(math.isclose(*pair, rel_tol=1e-10) for pair in pairs), output)


def command(*words: str | Path) -> Run:
    return lambda source, output: time_command([*words, source, output])


@contextlib.contextmanager
def started(peer: str, name: str) -> Iterator[Run]:
    if peer == "multiprocessing":
        yield command(sys.executable, "-m", "benchmarks.peers.pool", name)
    elif peer == "release":
        yield command(release.howdah(), "run", DRIVER, name)
    elif peer == "duckdb":
        yield timed(duck.plain_job, name)
    elif peer == "spark":
        from benchmarks.peers import spark

        with spark.session() as session:
            yield timed(spark.rdd_plain_job, name, session)
    elif peer == "ray":
        from benchmarks.peers import ray_data

        with ray_data.session():
            yield timed(ray_data.plain_job, name)
    else:
        daft = [object_store.DAFT_PYTHON, "-m", "benchmarks.peers.daft_plain", name]
        yield lambda *paths: float(subprocess.check_output([*daft, *paths]).split()[-1])


@functools.cache
def works(name: str, percent: int) -> tuple[Work, Work]:
    """The work, and the same for peers that cannot read bytes that are not UTF-8."""
    case = CASES[name]
    source = case.source(percent)
    valid = inputs.ascii_text() if case.source is text and percent == 100 else source
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        duck.plain_job(name, valid, Path(folder, "out"))
        expected = rows_in(Path(folder, "out"), case.numbers)
    checked, topic = functools.partial(check, expected, case.numbers), name.replace("_", " ")
    return Work(topic, source, checked), Work(topic, valid, checked)


@functools.cache
def batch_seconds(percent: int, runs: int) -> float:
    run = command("howdah", "run", "examples:wordcount_batch")
    return works("word_count", percent)[0].time("howdah @batch", run, runs)


def measure(name: str, peers: list[str], percent: int, runs: int) -> None:
    work, valid = works(name, percent)
    ours = work.time("howdah", command("howdah", "run", DRIVER, name), runs)
    times = {}
    for peer in peers:
        with started(peer, name) as run:
            own = work if peer in ("multiprocessing", "release") else valid
            times[peer] = own.time(PEERS[peer], run, runs if peer == "duckdb" else 1)
    if best := min(times.keys() & SAME_FUNCTIONS, key=times.__getitem__, default=None):
        work.ratio(f"{PEERS[best]}, the fastest, / howdah", times[best] / ours, CASES[name].target)
    if "release" in times:
        work.ratio("howdah 0.1.0 / howdah", times["release"] / ours, "at least 1")
    if "duckdb" in times:
        work.ratio("howdah / DuckDB", ours / times["duckdb"])
    if most := {"word_count": 1.1, "textbook": 1.2}.get(name):
        work.ratio("howdah / @batch", ours / batch_seconds(percent, runs), f"at most {most}")
    if name == "parquet":
        folds = work.time("howdah, with folds", command("howdah", "run", DRIVER, "folds"), runs)
        if best:
            work.ratio(f"{PEERS[best]} / howdah with folds", times[best] / folds, "at least 25")


def main(words: list[str]) -> None:
    sizes = [word for word in words if word.endswith("%") and word[:-1].isdecimal()]
    if unknown := set(words) - {*CASES, *PEERS, *sizes, "once"}:
        sys.exit(f"There is no {min(unknown)}. Choose from: {', '.join([*CASES, *PEERS])}.")
    os.environ.update(object_store.NO_REPORTS, PYTHONPATH=str(object_store.ROOT))
    peers = [peer for peer in PEERS if peer in words] or list(PEERS)
    if "daft" in peers:
        object_store.install_daft()
    if "release" in peers:
        release.howdah()
    with private_network() if {"daft", "ray"} & set(peers) else contextlib.nullcontext():
        for name in [name for name in CASES if name in words] or CASES:
            measure(name, peers, int(sizes[0][:-1]) if sizes else 100, 1 if "once" in words else 3)


if __name__ == "__main__":
    main(sys.argv[1:])
