"""The recipe's work with no cluster: python bare_embed.py PROCESSES THREADS IN OUT"""

import json
import sys
from multiprocessing import get_context
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from embed import cut, encode, load

BATCH_SIZE = 32


def vectors(texts: list[str]) -> pa.Array:
    return encode(*load(int(sys.argv[2])), texts)


def main(processes: int, source: Path, output: Path) -> None:
    lines = (source / "documents.jsonl").read_text().splitlines()
    rows = [row for line in lines for _, row in cut(json.loads(line))]
    texts = [row["text"] for row in rows]
    batches = [texts[start : start + BATCH_SIZE] for start in range(0, len(texts), BATCH_SIZE)]
    if processes == 1:
        found = list(map(vectors, batches))
    else:
        with get_context("fork").Pool(processes) as pool:
            found = pool.map(vectors, batches, chunksize=1)
    table = pa.Table.from_pylist(rows).append_column("embedding", pa.chunked_array(found))
    pq.write_table(table, output)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[3]), Path(sys.argv[4]))
