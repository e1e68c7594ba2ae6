"""Gathers small files into groups, at boundaries that stay put when other files come and go.

The two paths on either side of a boundary give it a *rank*: first by how high up they part, so that
folders stay together, and then by a hash. Files that are too large for one group are divided at
their highest boundary, and so on. So a boundary is a cut if the files between the nearest higher
ones on each side are too large, and nothing further away than one group's size has any say.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise


def gather(paths: Sequence[str], costs: Sequence[int], limit: float) -> Iterator[slice]:
    """Divide files, in path order, so that no group of several costs more than `limit`."""
    before = [0, *accumulate(costs)]
    if before[-1] <= limit:
        return iter([slice(0, len(paths))] if paths else [])
    ranks = dict(enumerate((_rank(*pair) for pair in pairwise(paths)), 1))
    cuts = [0, len(paths)]
    falling = [0]  # The boundaries that have met no higher one yet.
    for boundary in range(1, len(paths) + 1):
        while falling[-1] and (boundary == len(paths) or ranks[falling[-1]] < ranks[boundary]):
            lower = falling.pop()
            if before[boundary] - before[falling[-1]] > limit:
                cuts.append(lower)
        falling.append(boundary)
    return (slice(*ends) for ends in pairwise(sorted(cuts)))


def _rank(earlier: str, later: str) -> tuple[int, bytes]:
    """The folders that both lie in are not hashed: a driver's differ from run to run."""
    names = later.split("/")
    pairs = enumerate(zip(earlier.split("/"), names, strict=False))
    depth = next((n for n, (first, second) in pairs if first != second), len(names) - 1)
    return -depth, hashlib.blake2b(os.fsencode(names[depth]), digest_size=8).digest()
