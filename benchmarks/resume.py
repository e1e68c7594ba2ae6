"""What kept work saves and costs in a three-job pipeline: `python -m benchmarks.resume [SCALE]`.

The input is 100 days of logs, 4.8 GB in all, and the settings are the defaults. The first mapper
calls a library, so it stays in Python and takes most of the time. A scale such as 0.05 shrinks the
files, and the split size with them, for a quick try.
"""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.harness import WORK, report, stopwatch, warm

TOPIC = "resume"
DRIVER = Path(__file__).with_name("jobs") / "traffic.py"
DAYS = 100
DAY_BYTES = 48_000_000
DEFAULT_SPLIT_BYTES = 64 << 20
LOOPBACK = "127.0.0.1"
AGENTS = ("Mozilla/5.0 (X11; Linux x86_64) Firefox/131.0", "Mozilla/5.0 (compatible; Examplebot)")


class Pipeline:
    def __init__(self, folder: Path, scale: float) -> None:
        self.folder, self._scale = folder, scale
        self.logs, self.driver = folder / "logs", folder / DRIVER.name
        self.logs.mkdir()
        self.driver.write_text(DRIVER.read_text())
        self.unit = 1  # How many milliseconds the last reducer counts as one.
        self._section_ms: Counter[str] = Counter()

    def add_day(self, day: int) -> None:
        """A day is a thousand requests of its own, over and over."""
        rng = random.Random(day)
        requests = [
            {
                "time": 1_700_000_000 + day * 86_400 + number,
                "client": f"192.0.2.{rng.randrange(256)}" if number % 100 else LOOPBACK,
                "url": f"https://example.org/section{rng.randrange(50)}/page{rng.randrange(40)}",
                "status": rng.choice([200] * 18 + [404, 503]),
                "ms": rng.randrange(2000),
                "agent": AGENTS[rng.random() < 0.1],
            }
            for number in range(1000)
        ]
        text = "".join(f"{json.dumps(request)}\n" for request in requests).encode()
        repeats = max(1, round(DAY_BYTES * self._scale / len(text)))
        (self.logs / f"day-{day:03}.jsonl").write_bytes(text * repeats)
        for request in requests:
            is_visitor = request["agent"] == AGENTS[0] and request["client"] != LOOPBACK
            if is_visitor and request["status"] != 503:
                self._section_ms[request["url"].split("/")[3]] += request["ms"] * repeats

    def run(self, output: str, *options: str) -> tuple[float, int]:
        """Check the output. Return the seconds, and how many maps really ran."""
        if self._scale != 1:
            options += (f"--split-size={round(DEFAULT_SPLIT_BYTES * self._scale)}",)
        command = ["howdah", "run", self.driver, self.logs, self.folder / output, *options]
        with stopwatch() as watch:
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr[-4000:]}")
        ranked = sorted(self._section_ms.items(), key=lambda item: (-item[1], item[0]))
        found = "".join(part.read_text() for part in sorted((self.folder / output).glob("part-*")))
        assert found == "".join(f"{name}\t{ms // self.unit}\n" for name, ms in ranked)
        counts = re.findall(r"Reused +(\d+) of (\d+) map", done.stderr.replace(",", ""))
        assert len(counts) == 3 * ("--resume" in options), done.stderr
        return watch.seconds, sum(int(maps) - int(reused) for reused, maps in counts)


def measure(pipeline: Pipeline) -> None:
    for day in range(DAYS):
        pipeline.add_day(day)
    os.sync()
    warm(pipeline.logs)
    off, _ = pipeline.run("off", "-Dhowdah.resume.keep=false")
    plain, _ = pipeline.run("plain")
    first, _ = pipeline.run("out", "--resume")
    report(TOPIC, "a fresh run, with keeping turned off", off, "s", "at least 60")
    report(TOPIC, "a run without --resume / that", plain / off, "x", "1, within the noise")
    report(TOPIC, "a first run with --resume / that", first / off, "x", "under 1.05")

    same = statistics.median(pipeline.run("out", "--resume")[0] for _ in range(5))
    report(TOPIC, "nothing changed", same, "s", "under 1")

    source = pipeline.driver.read_text()
    pipeline.driver.write_text(source.replace("-negated_ms", "-negated_ms // 1000"))
    pipeline.unit = 1000
    seconds, maps = pipeline.run("out", "--resume", "--overwrite")
    report(TOPIC, "a fix to the last reducer", seconds, "s")
    report(TOPIC, "maps that ran for it", maps, "maps", "0")

    times = []
    for day in range(DAYS, DAYS + 3):
        pipeline.add_day(day)
        times.append(pipeline.run("out", "--resume", "--overwrite")[0])
    more = statistics.median(times)
    report(TOPIC, "1% more input files", more, "s")
    report(TOPIC, "a fresh run / that", plain / more, "x", "at least 20")


def main(scale: float = 1) -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        os.environ["HOWDAH_CACHE_DIR"] = f"{folder}/cache"
        measure(Pipeline(Path(folder), scale))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:2]))
