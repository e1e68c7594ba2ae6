"""The word count's mapper, and a combiner for the peers that have none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator


def mapper(line: str) -> Iterator[tuple[str, int]]:
    """The same as `howdah.examples.wordcount.mapper`, which Daft's environment lacks."""
    for word in line.split():
        yield word, 1


def count(lines: Iterable[str]) -> dict[str, int]:
    counts: dict[str, int] = defaultdict(int)
    for line in lines:
        for word, number in mapper(line):
            counts[word] += number
    return counts
