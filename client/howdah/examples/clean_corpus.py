"""Drops short, repeated and nearly repeated texts: howdah run examples:clean_corpus IN... OUT"""

import re
import sys
from collections.abc import Iterator
from hashlib import blake2b, shake_128
from typing import Any
from zlib import crc32

import numpy as np

from howdah import Job, JsonLines, task

MIN_WORDS, SHINGLE_WORDS, BANDS, ROWS, SIMILARITY = 20, 5, 20, 6, 0.7
FACTORS = np.frombuffer(shake_128(b"MinHash").digest(8 * BANDS * ROWS), np.uint64) | np.uint64(1)


def clean(document: dict[str, Any]) -> Iterator[tuple[bytes, Any]]:
    document["text"] = re.sub(r"[^\S\n]+", " ", document["text"] or "").strip()
    if len(words := document["text"].casefold().split()) >= MIN_WORDS:
        yield blake2b(ascii(words).encode(), digest_size=16).digest(), document
    else:
        task.count("too short")


def bands(pair: tuple[bytes, Any]) -> Iterator[tuple[bytes, tuple[bytes, bytes]]]:
    words = [word.encode(errors="replace") for word in pair[1]["text"].casefold().split()]
    shingles = zip(*(words[start:] for start in range(SHINGLE_WORDS)), strict=False)
    hashes = np.array([crc32(b" ".join(shingle)) for shingle in shingles], np.uint64)
    parts = np.array_split(hashes, 1 + len(hashes) // 4096)  # This bounds a long text's memory.
    minhash = np.min([np.outer(part, FACTORS).min(0) for part in parts], 0)
    sketch = (minhash >> np.uint64(24)).astype(np.uint8).tobytes()
    for band in minhash.reshape(BANDS, ROWS):
        yield band.tobytes(), (pair[0], sketch)


def copies(band: bytes, sketches: Iterator[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, int]]:
    original, first = next(sketches)  # Values keep the input's order, so the earliest copy stays.
    for digest, sketch in sketches:
        if digest != original and sum(map(int.__eq__, first, sketch)) >= SIMILARITY * len(first):
            yield digest, 1


def keep(digest: bytes, marks: list[int], documents: Iterator[Any]) -> Iterator[tuple[None, Any]]:
    for number, document in enumerate(documents):
        if marks or number:
            task.count("duplicates" if number else "near duplicates")
        else:
            yield None, document


def main(cluster: Any, args: list[str]) -> None:
    if len(args) < 2:
        sys.exit(__doc__)
    documents = cluster.run(Job(mapper=clean, input_format=JsonLines()), args[:-1], cluster.temp())
    marks = cluster.run(Job(mapper=bands, reducer=copies), documents, cluster.temp())
    marks = cluster.run(Job(reducer=sum), marks, cluster.temp())  # A text may have millions.
    job = Job(reducer=keep, output_format=JsonLines())
    cluster.run(job, {"marks": marks, "documents": documents}, args[-1])
