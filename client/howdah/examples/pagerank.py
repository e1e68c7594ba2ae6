"""Ranks pages by their links: howdah run examples:pagerank LINKS OUT [ROUNDS]

Each line of LINKS is a page and a page that it links to. Every page starts with a rank of 1.
"""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from howdah import Job

if TYPE_CHECKING:  # Every task imports this module, and needs none of the client.
    from howdah import Cluster

DAMPING = 0.85
Page = tuple[float, list[str]]  # Its rank, and the pages that it links to.


def read_link(line: str) -> Iterator[tuple[str, str | None]]:
    if line.strip() and not line.startswith("#"):
        source, target = line.split()
        yield source, target
        yield target, None  # A page with no links of its own has a rank too.


def gather_links(name: str, targets: Iterator[str | None]) -> tuple[str, Page]:
    return name, (1.0, sorted({target for target in targets if target is not None}))


def share_rank(record: tuple[str, Page]) -> Iterator[tuple[str, float | list[str]]]:
    name, (rank, targets) = record
    yield name, targets
    for target in targets:
        yield target, rank / len(targets)


def add_shares(name: str, values: Iterator[float | list[str]]) -> tuple[str, Page]:
    total, targets = 0.0, []
    for value in values:
        if isinstance(value, list):
            targets = value
        else:
            total += value
    return name, (1 - DAMPING + DAMPING * total, targets)


links = Job(mapper=read_link, reducer=gather_links)
step = Job(mapper=share_rank, reducer=add_shares)
ranks = Job(mapper=lambda record: (record[0], record[1][0]))


def main(cluster: "Cluster", args: list[str]) -> None:
    if len(args) not in (2, 3):
        sys.exit(__doc__)
    pages = cluster.run(links, args[0], cluster.temp())
    for _ in range(int(args[2]) if args[2:] else 10):
        pages = cluster.run(step, pages, cluster.temp())
    cluster.run(ranks, pages, args[1])
