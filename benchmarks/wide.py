"""Each kind of key, value, option and input shape beside its floor: `-m benchmarks.wide [WORD]`.

The floor is the job's own functions alone, shared among the cores, with the pairs grouped for free.
A job's time is that of `cluster.run` on an embedded cluster, at a small size and a large one.
"""

import sys
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import howdah
from benchmarks import answers, inputs
from benchmarks.harness import CORES, WORK, report, stopwatch
from howdah import Job, Pairs, task
from howdah_engine.task import running

LARGE, SMALL = 1_000_000, 10_000
ONE_BAD = "its first line is bad"
EPOCH = datetime(2020, 1, 1)
AWARE_EPOCH = EPOCH.replace(tzinfo=UTC)
PREFIX = "https://example.org/" + "a/long/shared/path/" * 10


@dataclass
class Reading:
    number: int
    text: str


class Row(NamedTuple):
    text: str
    number: int


def count(key, values):
    yield key, sum(1 for _ in values)


def job_of(key: Callable[[int], Any], value: Callable[[int], Any] = int, **options: Any) -> Job:
    def mapper(line):
        number = int(line)
        yield key(number), value(number)

    return Job(**{"mapper": mapper, "reducer": count, **options})


def word(number: int) -> str:
    return f"word{number % 50_000}"


def ragged(number: int, depth: int = 2) -> tuple[Any, ...]:
    """Of one to four fields of mixed types, some of which are such tuples too."""
    bits = number * 2_654_435_761 >> 7
    kinds = [(bits >> 3 * field) % 7 for field in range(1, 2 + bits % 4)]
    plain = (number, 0.5, "text", None, b"x", True, ())
    return tuple(
        ragged(bits % 99_991 + field, depth - 1) if depth and kind > 4 else plain[kind]
        for field, kind in enumerate(kinds)
    )


def counted(number: int) -> int:
    task.count("seen")
    return number


def one_bad(number: int) -> int:
    return 1 // number  # Only the first line is 0.


@dataclass
class Case:
    label: str
    job: Job
    records: int = LARGE
    files: int = 4


KEYS = {
    "str": word,
    "bytes": lambda n: word(n).encode(),
    "int": lambda n: n % 50_000,
    "int over 64 bits": lambda n: 2**70 + n % 50_000,
    "float": lambda n: n % 50_000 / 7,
    "Decimal": lambda n: Decimal(n % 50_000).scaleb(-2),
    "date": lambda n: date.fromordinal(700_000 + n % 50_000),
    "datetime": lambda n: EPOCH + timedelta(seconds=n % 50_000),
    "aware datetime": lambda n: AWARE_EPOCH + timedelta(seconds=n % 50_000),
    "tuple": lambda n: (word(n), n % 2),
    "named tuple": lambda n: Row(word(n), n % 2),
    "mixed": lambda n: (word(n), n % 50_000, None, (n % 100, "a"))[n % 4],
}
VALUES = {
    "float": float,
    "str": str,
    "tuple": lambda n: (n, "text", 0.5),
    "named tuple": lambda n: Row("text", n),
    "NumPy float": np.float64,
    "Decimal": Decimal,
    "aware datetime": lambda n: AWARE_EPOCH + timedelta(seconds=n),
    "timedelta": lambda n: timedelta(seconds=n),
    "list": lambda n: [n, n],
    "dict": lambda n: {"number": n, "text": "a"},
    "dataclass": lambda n: Reading(n, "a"),
    "mixed": lambda n: (n, "text", None, (n, 0.5))[n % 4],
    "ragged tuple": ragged,
    "the same, pickled as a list": lambda n: list(ragged(n)),
    "int of 4,096 bits": lambda n: (1 << 4095) + n,
}
CASES = [
    *(Case(f"keys: {name}", job_of(key)) for name, key in KEYS.items()),
    *(Case(f"values: {name}", job_of(word, value)) for name, value in VALUES.items()),
    Case("map-only", job_of(word, reducer=None)),
    Case("reducer=sum", job_of(word, reducer=sum)),
    Case(
        "combiner", job_of(word, **dict.fromkeys(("combiner", "reducer"), lambda k, v: (k, sum(v))))
    ),
    Case("partitioner", job_of(word, partitioner=lambda key: key[-2:], reducers=4)),
    Case("order_values_by", job_of(word, order_values_by=lambda n: -n)),
    Case("total_order", job_of(str, total_order=True, reducers=4)),
    Case("counters", job_of(word, counted)),
    Case("skip_bad_records, none bad", job_of(word, skip_bad_records=1)),
    Case("skip_bad_records, one bad", job_of(word, one_bad, skip_bad_records=1, name=ONE_BAD)),
    Case("all keys distinct", job_of(str)),
    Case("one hot key", job_of(lambda n: "hot" if n % 10 else word(n))),
    Case("keys with a long shared prefix", job_of(lambda n: f"{PREFIX}{n}")),
    Case("1 MB values", job_of(word, lambda n: bytes(1 << 20)), records=500),
    Case("20,000 small files", job_of(word), files=20_000),
    Case(
        "1,000 maps by 200 reducers",
        job_of(word, reducers=200, conf={"mapreduce.input.fileinputformat.split.maxsize": "16k"}),
        files=1000,
    ),
]


def plain_run(job: Job, lines: list[str]) -> tuple[float, list[Any]]:
    """The seconds in the job's own functions, and its output."""

    def mapped() -> Iterator[Any]:
        return chain.from_iterable(map(job.mapper, lines[job.name == ONE_BAD :]))

    with running(SimpleNamespace(counts=defaultdict(int))):
        with stopwatch() as mapping:
            deque(mapped(), 0)
        if not job.reducer:
            return mapping.seconds, list(mapped())
        groups = defaultdict(list)
        for key, value in mapped():
            groups[key].append(value)
    reducer = (lambda key, values: (key, sum(values))) if job.reducer is sum else job.reducer
    step = (lambda *group: next(count(*group))) if reducer is count else reducer
    with stopwatch() as reducing:
        output = [step(*group) for group in groups.items()]
    return mapping.seconds + reducing.seconds, output


def measure(cluster: howdah.Cluster, case: Case, records: int, files: int) -> tuple[float, float]:
    source = inputs.numbers(records, files)
    floor, expected = plain_run(case.job, [line.decode() for line in answers.lines_in(source)])
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        with stopwatch() as watch:
            result = cluster.run(replace(case.job, output_format=Pairs()), source, f"{folder}/out")
        is_right = sorted(map(repr, result)) == sorted(map(repr, expected))
        answers.require(is_right, Path(result.path))
    return watch.seconds, floor / CORES


def main(words: list[str] | None = None) -> None:
    with howdah.connect() as cluster:
        for case in CASES:
            if all(word in case.label for word in words or []):
                share = LARGE // SMALL
                small, _ = measure(
                    cluster, case, case.records // share, max(1, case.files // share)
                )
                large, floor = measure(cluster, case, case.records, case.files)
                remark = f"{large / floor:.1f} x floor; a hundredth of it takes {small:.2f} s"
                report("wide", case.label, large, "s", remark)


if __name__ == "__main__":
    main(sys.argv[1:])
