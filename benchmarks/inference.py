"""The recipe that embeds documents with a real model, beside bare loops over its own functions.

A bare loop may use the cores as threads of one model, or as processes with a model each. The job
is compared with whichever is faster. All are whole commands, with their start and the model's load.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks import answers, inputs
from benchmarks.harness import CORES, WORK, Run, Work, time_command
from tests.docs.pages import python_under

RECIPE = WORK / "embed.py"
BARE = Path(__file__).parent / "bare_embed.py"
DOCUMENTS_PER_CORE, DOCUMENT_WORDS = 192, 300
SPLIT_SIZE = "48k"  # Each slot gets about eight maps, as it would of a larger input.


@inputs.made_once
def documents(folder: Path, count: int) -> None:
    words = inputs.gcide()[1 << 20 :].decode("ascii", "ignore").split()
    words = [word for word in words if word.isalpha()]
    with (folder / "documents.jsonl").open("w") as file:
        for number in range(count):
            text = " ".join(words[number * DOCUMENT_WORDS : (number + 1) * DOCUMENT_WORDS])
            print(json.dumps({"id": number, "text": text}), file=file)


def bare(processes: int) -> Run:
    command = [sys.executable, BARE, str(processes), str(CORES // processes)]
    return lambda *paths: time_command([*command, *paths], {"PYTHONPATH": str(WORK)})


def job(source: Path, output: Path) -> float:
    return time_command(["howdah", "run", RECIPE, source, output, "--split-size", SPLIT_SIZE])


def main() -> None:
    source, results = documents(DOCUMENTS_PER_CORE * CORES), []
    RECIPE.write_text(python_under("docs/recipes.md", "A model"))
    time_command([sys.executable, "-c", "import embed; embed.load()"], {"PYTHONPATH": str(WORK)})

    def check(source: Path, output: Path) -> None:
        table = pq.read_table(output)
        results.append((table.drop(["embedding"]).to_pylist(), table["embedding"].to_pylist()))
        (rows, vectors), (first_rows, first_vectors) = results[-1], results[0]
        answers.require(
            rows == first_rows and np.allclose(vectors, first_vectors, atol=1e-4), output
        )

    work = Work("inference", source, check)
    threads = work.time("a bare loop, with a thread for each core", bare(1))
    processes = work.time("a bare loop, with a process for each core", bare(CORES))
    reused = work.time("howdah, with reuse=True", job)
    work.ratio("howdah / the faster bare loop", reused / min(threads, processes), "at most 1.15")


if __name__ == "__main__":
    main()
