"""Jobs of many small tasks, beside howdah 0.1.0: `-m benchmarks.many_tasks [full]`.

Each is a whole `howdah run` over a million pairs, so nearly all of it is the cost of attempts and
of the shuffle's segments. The release takes minutes over the larger job, and runs it only if asked.
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import answers, inputs
from benchmarks.harness import WORK, report, time_command, warm
from benchmarks.peers import release

TOPIC = "many_tasks"
PAIRS, KEYS = 1_000_000, 50_000
JOB = Path(__file__).parent / "jobs" / "many_tasks.py"


def measure(command: str | Path, maps: int, reducers: int) -> tuple[float, float]:
    """The seconds on the clock, and those of the CPU in all the job's processes."""
    source = inputs.numbers(PAIRS, maps)
    warm(source)
    split_bytes = max(file.stat().st_size for file in source.iterdir())
    options = ["-D", f"mapreduce.input.fileinputformat.split.maxsize={split_bytes}"]
    options += ["-D", f"mapreduce.job.reduces={reducers}"]
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        output, before = Path(folder, "out"), sum(os.times()[2:4])
        seconds = time_command([command, "run", JOB, source, output, *options])
        cpu_s = sum(os.times()[2:4]) - before
        expected = Counter(b"word%d\t%d" % (key, PAIRS // KEYS) for key in range(KEYS))
        answers.require(Counter(answers.lines_in(output)) == expected, output)
    return seconds, cpu_s


def main(words: list[str]) -> None:
    label = "1,000 maps by 200 reducers"
    (before, _), (now, _) = (measure(each, 1000, 200) for each in (release.howdah(), "howdah"))
    report(TOPIC, f"{label}: howdah 0.1.0", before, "s")
    report(TOPIC, f"{label}: howdah", now, "s")
    report(TOPIC, f"{label}: speed-up", before / now, "x", "at least 3")

    label = "5,000 maps by 300 reducers"
    _, now = measure("howdah", 5000, 300)
    report(TOPIC, f"{label}: howdah", now, "CPU s", "a fifth of the release's")
    if "full" in words:
        _, before = measure(release.howdah(), 5000, 300)
        report(TOPIC, f"{label}: howdah 0.1.0", before, "CPU s")
        report(TOPIC, f"{label}: saving of CPU", before / now, "x", "at least 5")


if __name__ == "__main__":
    main(sys.argv[1:])
