"""Finds the commonest words, in two jobs: howdah run examples:top_words IN... OUT --param n=10"""

import heapq
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from howdah import Job, task

if TYPE_CHECKING:  # Every task imports this module, and needs none of the client.
    from howdah import Cluster

Ranked = tuple[int, str]  # The negated count and the word, so that the least comes first.


def split(line: str) -> Iterator[tuple[str, int]]:
    for word in line.lower().split():
        yield word, 1


def keep_top(key: None, ranked: Iterator[Ranked]) -> list[tuple[None, Ranked]]:
    return [(key, item) for item in heapq.nsmallest(int(task.params["n"]), ranked)]


def write_top(key: None, ranked: Iterator[Ranked]) -> list[tuple[str, int]]:
    return [(word, -negated) for _, (negated, word) in keep_top(key, ranked)]


count = Job(mapper=split, reducer=sum)
top = Job(
    mapper=lambda pair: (None, (-pair[1], pair[0])),
    combiner=keep_top,
    reducer=write_top,
    reducers=1,
    params={"n": 10},
)


def main(cluster: "Cluster", args: list[str]) -> None:
    if len(args) < 2:
        sys.exit(__doc__)
    counts = cluster.run(count, args[:-1], cluster.temp())
    cluster.run(top, counts, args[-1])
