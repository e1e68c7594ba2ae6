"""A task's peak memory against `mapreduce.task.io.sort.mb`: `python -m benchmarks.memory [MB]`.

Each job runs as one map and one reduce, so that all of its data passes through a single task.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import howdah
from benchmarks.harness import report
from howdah import Generated, Job, folds
from howdah.launch.embedded import EmbeddedCluster
from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.client import JobClient

HOT_VALUES = 50_000_000
RECORDS_AT_A_TIME = 1000


class RandomRecords(Generated):
    """Pairs of `bytes` with random keys, `total_bytes` in all."""

    def __init__(self, total_bytes: int, key_bytes: int, value_bytes: int) -> None:
        super().__init__(parts=1)
        self.key_bytes, self.value_bytes = key_bytes, value_bytes
        self.count = total_bytes // (key_bytes + value_bytes)

    def generate(self, part: int) -> Iterator[tuple[bytes, bytes]]:
        random, size = np.random.default_rng(1), self.key_bytes
        for done in range(0, self.count, RECORDS_AT_A_TIME):
            keys = random.bytes(size * min(RECORDS_AT_A_TIME, self.count - done))
            for start in range(0, len(keys), size):
                yield keys[start : start + size], bytes(self.value_bytes)


class CountInOrder:
    def __init__(self) -> None:
        self.count, self.last = 0, b""

    def __call__(self, key: bytes, values: Iterable[bytes]) -> None:
        assert key > self.last
        self.count, self.last = self.count + len(list(values)), key

    def close(self) -> tuple[str, int]:
        return "records", self.count


class OneRecord(Generated):
    def generate(self, part: int) -> list[int]:
        return [HOT_VALUES]


def one_key(count: int) -> Iterator[tuple[str, int]]:
    for number in range(count):
        yield "hot", number


def distinct_pairs(count: int) -> Iterator[tuple[str, tuple[int, int]]]:
    for number in range(count // 5):
        yield "hot", (number, number)


def add_up(key: str, values: Iterable[int]) -> tuple[str, int]:
    return key, sum(values)


def cases(setting_mb: int) -> Iterator[tuple[str, Job, tuple[str, Any]]]:
    for label, sizes in (
        ("100-byte records", (10, 90)),
        ("1 kB keys", (1000, 0)),
        ("1 MB values", (10, 1_000_000)),
    ):
        records = RandomRecords(10 * setting_mb << 20, *sizes)
        job = Job(reducer=CountInOrder, reducers=1, input_format=records)
        yield f"ten times the setting in {label}", job, ("records", records.count)
    job = Job(one_key, add_up, reducers=1, input_format=OneRecord())
    yield "one key with 50 M values", job, ("hot", HOT_VALUES * (HOT_VALUES - 1) // 2)
    count = HOT_VALUES // 5
    for label, reducer, answer in (
        ("folds.distinct", folds.distinct, count),
        ("a tuple of folds", (folds.distinct, folds.top(1)), (count, [count - 1])),
    ):
        job = Job(distinct_pairs, reducer, reducers=1, input_format=OneRecord())
        yield f"one key with 10 M values in {label}", job, ("hot", answer)


def main() -> None:
    setting_mb = int(sys.argv[1]) if sys.argv[1:] else 100
    daemons = EmbeddedCluster({})
    try:
        address = daemons.start()
        jobs = JobClient(address.url, address.access)
        conf = {"mapreduce.task.io.sort.mb": setting_mb}
        with howdah.connect(address.url, token=address.access.token, conf=conf) as cluster:
            for label, job, answer in cases(setting_mb):
                result = cluster.run(job, None, cluster.temp())
                assert list(result) == [answer]
                for attempt in jobs.attempts(result.job_id):
                    if attempt.kind is not Kind.PLAN:
                        peak_mb = attempt.peak_memory_bytes / (1 << 20)
                        target = f"under {2 * setting_mb}"
                        report("memory", f"{attempt.kind}, {label}", peak_mb, "MiB", target)
                        assert peak_mb < 2 * setting_mb
        jobs.close()
    finally:
        daemons.stop()


if __name__ == "__main__":
    main()
