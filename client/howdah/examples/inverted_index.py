"""Lists the files that each word is in: howdah run examples:inverted_index IN... OUT"""

import os
from collections.abc import Iterator

from howdah import Job, task


def mapper(line: str) -> Iterator[tuple[str, str]]:
    name = os.path.basename(task.input_path)
    for word in line.lower().split():
        yield word, name


def reducer(word: str, names: Iterator[str]) -> tuple[str, list[str]]:
    return word, sorted(set(names))


job = Job(mapper=mapper, reducer=reducer)
