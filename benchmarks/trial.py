"""How well `howdah try` forecasts, and how long it takes: `python -m benchmarks.trial [JOB...]`."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import howdah
from benchmarks import inputs
from benchmarks.harness import WORK, report, stopwatch, time_command, warm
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
SECONDS = {"ms": 0.001, "s": 1, "min": 60}


def forecast_of(job_file: str, source: Path) -> tuple[float, int, int]:
    told = subprocess.check_output(["howdah", "try", job_file, source], text=True)
    rows = dict(re.findall(r"^  (Time|Shuffle|Output) +about ([^,\n]*)", told, re.M))
    parts = re.findall(r"([\d.]+) (\w+)", rows["Time"])
    seconds = sum(float(number) * SECONDS[unit] for number, unit in parts)
    return seconds, parse_size(rows["Shuffle"]), parse_size(rows["Output"])


def compare(name: str, folder: Path) -> None:
    package, make_input = JOBS[name]
    module, source = import_module(f"{package}.{name}"), make_input()
    warm(source)
    forecast = forecast_of(module.__file__, source)
    with stopwatch() as watch, howdah.connect() as cluster:
        counters = cluster.run(module.job, source, folder / "out").counters
    actual = watch.seconds, counters["MAP_OUTPUT_MATERIALIZED_BYTES"], counters["BYTES_WRITTEN"]
    for what, told, found in zip(("time", "shuffle", "output"), forecast, actual, strict=True):
        report(TOPIC, f"{name}: {what}, forecast / actual", told / found, "x", "0.5 to 2")


def time_on_10_gb(folder: Path) -> None:
    """The input is links to a copy of one text, so it lies in the page cache."""
    text = folder / "_text"
    text.write_bytes(min(inputs.text().iterdir()).read_bytes())
    for number in range(10**10 // text.stat().st_size + 1):
        os.link(text, folder / f"{number:03}.txt")
    command = ["howdah", "try", "examples:wordcount", folder]
    seconds = statistics.median(time_command(command) for _ in range(3))
    report(TOPIC, "a trial of word count on 10 GB", seconds, "s", "under 3")


def main(names: list[str]) -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    for name in names or [*JOBS, "large"]:
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            if name == "large":
                time_on_10_gb(Path(folder))
            else:
                compare(name, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
