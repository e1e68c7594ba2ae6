"""Runs everyday jobs in turn, and prints a line of JSON for each.

howdah run driver.py OUT MODULE:JOB:INPUT...
"""

import hashlib
import importlib
import json
import shutil
import time
from pathlib import Path


def digest_of(result, output):
    digest = hashlib.sha256()
    for part in sorted(output.glob("part-*")):
        is_table = part.suffix == ".parquet"  # Equal rows may be stored as other bytes.
        digest.update(repr(list(result)).encode() if is_table else part.read_bytes())
    return digest.hexdigest()


def main(cluster, args):
    output = Path(args[0])
    for number, words in enumerate(args[1:]):
        module, name, source = words.split(":", 2)
        job = getattr(importlib.import_module(module), name)
        for _ in range(1 if number else 2):  # The first job would pay for the cluster's start.
            shutil.rmtree(output, ignore_errors=True)
            start = time.perf_counter()
            result = cluster.run(job, source, str(output))
            seconds = time.perf_counter() - start
        found = {"seconds": seconds, "digest": digest_of(result, output)}
        print(json.dumps(found | {"counters": dict(result.counters)}), flush=True)
