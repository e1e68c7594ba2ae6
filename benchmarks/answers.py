"""Checks of outputs against plain sequential computations. A wrong output ends the run."""

import functools
import importlib
import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_NOT_ASCII = re.compile(rb"[\x80-\xff]+")


def data_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name[0] not in "._")


def lines_in(folder: Path) -> Iterator[bytes]:
    for path in data_files(folder):
        with path.open("rb") as file:
            yield from (line.removesuffix(b"\n") for line in file)


def require(is_right: bool, output: Path) -> None:
    if not is_right:
        raise AssertionError(f"{output} is not the right answer")


@functools.cache
def _word_counts(source: Path) -> Counter[bytes]:
    counts: Counter[bytes] = Counter()
    for path in data_files(source):
        counts.update(path.read_bytes().split())
    return counts


def check_word_count(source: Path, output: Path, exact: bool = True) -> None:
    """The peers each change bytes that are not UTF-8 in their own way, so theirs is not `exact`."""
    found = [(word, int(n)) for word, n in (line.rsplit(b"\t", 1) for line in lines_in(output))]
    expected = list(_word_counts(source).items())
    if not exact:
        found, expected = _as_ascii(found), _as_ascii(expected)
    require(sorted(found) == sorted(expected), output)


def _as_ascii(counts: list[tuple[bytes, int]]) -> list[tuple[bytes, int]]:
    merged: Counter[bytes] = Counter()
    for word, count in counts:
        merged[_NOT_ASCII.sub(b"?", word)] += count
    return list(merged.items())


def _scan_records(folder: Path) -> tuple[int, int, bool]:
    """The count of records, the sum of their CRC-32s, and whether their keys are in order."""
    count, checksum, is_sorted, last = 0, 0, True, b""
    for path in data_files(folder):
        with path.open("rb") as file:
            while data := file.read(100 * 500_000):
                keys = np.frombuffer(data, [("key", "S10"), ("value", "V90")])["key"]
                is_sorted &= bool(last <= keys[0] and (keys[:-1] <= keys[1:]).all())
                checksum += sum(map(zlib.crc32, np.frombuffer(data, "V100").tolist()))
                count, last = count + len(keys), keys[-1]
    return count, checksum, is_sorted


_scan_input = functools.cache(_scan_records)


def check_sort(source: Path, output: Path) -> None:
    require(_scan_records(output) == (*_scan_input(source)[:2], True), output)


@functools.cache
def _job_lines(name: str, source: Path) -> list[bytes]:
    job = importlib.import_module(f"benchmarks.jobs.{name}").job
    groups = defaultdict(list)
    for line in lines_in(source):
        for key, value in job.mapper(line.decode()):
            groups[key].append(value)
    order = functools.partial(sorted, key=job.order_values_by) if job.order_values_by else list
    pairs = (pair for key, values in groups.items() for pair in job.reducer(key, order(values)))
    return sorted(f"{key}\t{value}".encode() for key, value in pairs)


def check_job(name: str, source: Path, output: Path) -> None:
    require(sorted(lines_in(output)) == _job_lines(name, source), output)


@functools.cache
def _ranks(source: Path) -> dict[bytes, float]:
    links = np.array(list({tuple(line.split()) for line in lines_in(source)}))
    pages, numbers = np.unique(links, return_inverse=True)
    sources, targets = numbers.reshape(links.shape).T
    ranks, fan_out = np.ones(len(pages)), np.bincount(sources, minlength=len(pages))
    for _ in range(10):
        ranks = 0.15 + 0.85 * np.bincount(targets, ranks[sources] / fan_out[sources], len(pages))
    return dict(zip(pages.tolist(), ranks.tolist(), strict=True))


def check_pagerank(source: Path, output: Path) -> None:
    found, expected = dict(line.split(b"\t") for line in lines_in(output)), _ranks(source)
    require(found.keys() == expected.keys(), output)
    require(all(math.isclose(float(found[page]), expected[page]) for page in found), output)
