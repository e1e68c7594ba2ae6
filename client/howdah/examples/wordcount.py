"""Counts words: howdah run examples:wordcount IN... OUT"""

from collections.abc import Iterator

from howdah import Job


def mapper(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


job = Job(mapper=mapper, reducer=sum)
