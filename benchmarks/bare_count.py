"""The word count with no framework: `python -m benchmarks.bare_count record|batch FOLDER`.

A process to each core runs the example's mapper over its files, and has Arrow count the words.
Nothing is checked, sorted, merged between the processes or written.
"""

import sys
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from howdah.examples import wordcount, wordcount_batch
from howdah_engine.attempt.preloading import preload
from howdah_engine.formats.lines.line_reader import LineEnds

BATCH_BYTES = 256 << 10


def by_record(data: bytes) -> pa.Array:
    pairs = chain.from_iterable(map(wordcount.mapper, data.decode("latin-1").split("\n")))
    return pa.array([word for word, _ in pairs], pa.string())


def by_batch(data: bytes) -> pa.Array:
    data = data if data.isascii() else data.decode("latin-1").encode()
    return wordcount_batch.mapper(LineEnds().to_array(data).view(pa.string()))[0]


def count(api: str, path: Path) -> int:
    words_in = by_record if api == "record" else by_batch
    with path.open("rb") as file:
        batches = iter(lambda: file.read(BATCH_BYTES) + file.readline(), b"")
        return len(pc.value_counts(pa.chunked_array(list(map(words_in, batches)))))


if __name__ == "__main__":
    preload()  # Or Arrow would import pandas.
    with get_context("fork").Pool() as pool:
        pool.starmap(count, [(sys.argv[1], path) for path in Path(sys.argv[2]).iterdir()])
