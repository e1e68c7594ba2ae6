"""Drops repeated documents from a JSON Lines corpus: howdah run examples:dedupe IN... OUT

Two documents are the same if their `text` differs only in case and spacing. The first is kept.
"""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from howdah import Job, JsonLines, task

Document = dict[str, Any]


def mapper(document: Document) -> tuple[bytes, Document]:
    text = " ".join(document[task.params["field"]].casefold().split())
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest(), document


def reducer(digest: bytes, documents: Iterator[Document]) -> tuple[None, Document]:
    first = next(documents)
    task.count("duplicates", sum(1 for _ in documents))
    return None, first


job = Job(
    mapper=mapper,
    reducer=reducer,
    input_format=JsonLines(),
    output_format=JsonLines(),
    params={"field": "text"},
)
