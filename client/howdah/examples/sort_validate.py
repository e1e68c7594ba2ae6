"""Checks a sort: howdah run examples:sort_validate IN... OUT

A sort is right if nothing is `unordered`, and `records` and `checksum` are as for its input.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any
from zlib import crc32

from howdah import FixedLength, Job


class Mapper:
    def __init__(self) -> None:
        self.first = self.last = b""
        self.records = self.checksum = self.unordered = 0

    def __call__(self, record: tuple[bytes, bytes]) -> None:
        key, value = record
        self.first = self.first or key
        self.unordered += key < self.last
        self.last = key
        self.records += 1
        self.checksum += crc32(key + value)

    def close(self) -> tuple[str, dict[str, Any]] | None:
        return ("splits", vars(self)) if self.records else None


def reducer(_: str, values: Iterator[dict[str, Any]]) -> Iterator[tuple[str, int]]:
    splits = list(values)  # In input order.
    seams = sum(after["first"] < before["last"] for before, after in pairwise(splits))
    yield "records", sum(split["records"] for split in splits)
    yield "checksum", sum(split["checksum"] for split in splits)
    yield "unordered", sum(split["unordered"] for split in splits) + seams


job = Job(mapper=Mapper, reducer=reducer, reducers=1, input_format=FixedLength(100, key=10))
