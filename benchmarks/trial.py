"""How well `howdah try` forecasts, and how long it takes: `python -m benchmarks.trial [JOB...]`."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import howdah
from benchmarks import inputs
from benchmarks.harness import WORK, report, stopwatch, time_command, warm
from benchmarks.jobs import named_join
from benchmarks.joins import two_tables
from howdah import Cluster, Result
from howdah_common.sizes import parse_size

TOPIC = "trial"
JOBS = {
    "wordcount": ("howdah.examples", inputs.text),
    "wordcount_batch": ("howdah.examples", inputs.text),
    "sort": ("howdah.examples", inputs.records),
    "index": ("benchmarks.jobs", inputs.index),
    "join": ("benchmarks.jobs", inputs.join),
    "dedupe": ("benchmarks.jobs", inputs.dedupe),
    "secondary_sort": ("benchmarks.jobs", inputs.secondary_sort),
}
COUNTERS = {"Shuffle": "MAP_OUTPUT_MATERIALIZED_BYTES", "Output": "BYTES_WRITTEN"}
SECONDS = {"ms": 0.001, "s": 1, "min": 60}


def compare(name: str, arguments: list[str | Path], run: Callable[[Cluster], Result]) -> None:
    told = subprocess.check_output(["howdah", "try", *arguments], text=True)
    rows = dict(re.findall(r"^  (Time|Shuffle|Output) +about ([^,\n]*)", told, re.M))
    parts = re.findall(r"([\d.]+) (\w+)", rows.pop("Time"))
    with stopwatch() as watch, howdah.connect() as cluster:
        counters = run(cluster).counters
    ratios = {"Time": sum(float(number) * SECONDS[unit] for number, unit in parts) / watch.seconds}
    ratios |= {row: parse_size(size) / counters[COUNTERS[row]] for row, size in rows.items()}
    for row, ratio in ratios.items():
        # The text is one dictionary eight times, which a sample takes for eight times the words.
        target = "" if row == "Output" and name.startswith("wordcount") else "0.5 to 2"
        report(TOPIC, f"{name}: {row.lower()}, forecast / actual", ratio, "x", target)


def compare_job(name: str, folder: Path) -> None:
    package, make_input = JOBS[name]
    module, source = import_module(f"{package}.{name}"), make_input()
    warm(source)
    compare(name, [module.__file__, source], lambda c: c.run(module.job, source, folder / "out"))


def compare_named_join(folder: Path) -> None:
    warm(source := two_tables())
    args = ["key", source, folder / "out"]
    run = partial(named_join.main, args=args)
    compare("named_join", ["--main", named_join.__file__, *args], run)


def time_on_10_gb(folder: Path) -> None:
    """The input is hard links to a copy of one text, so it lies in the page cache."""
    text = folder / "_text"
    text.write_bytes(min(inputs.text().iterdir()).read_bytes())
    for number in range(10**10 // text.stat().st_size + 1):
        os.link(text, folder / f"{number:03}.txt")
    command = ["howdah", "try", "examples:wordcount", folder]
    seconds = statistics.median(time_command(command) for _ in range(3))
    report(TOPIC, "a trial of word count on 10 GB", seconds, "s", "under 3")


def main(names: list[str]) -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    parts = {name: partial(compare_job, name) for name in JOBS}
    parts |= {"named_join": compare_named_join, "large": time_on_10_gb}
    if unknown := set(names) - parts.keys():
        sys.exit(f"There is no {min(unknown)}. Choose from: {', '.join(parts)}.")
    for name in names or parts:
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
