"""Time per byte and peak memory at ten times the size: `python -m benchmarks.scale`.

It needs 35 GB of disk. Jobs run on an embedded cluster, with the default settings.
"""

import tempfile
from pathlib import Path

import howdah
from benchmarks import answers, inputs
from benchmarks.harness import WORK, report, stopwatch
from howdah.examples import sort, wordcount

WORKS = {
    "word count": (wordcount.job, inputs.text, answers.check_word_count),
    "sort": (sort.job, inputs.records, answers.check_sort),
}


def measure(name: str, scale: int) -> tuple[float, float]:
    """Seconds for each unit of `scale`, and the largest peak of any attempt in MiB."""
    job, make_input, check = WORKS[name]
    source = make_input(scale) if scale > 1 else make_input()
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        with howdah.connect() as cluster:
            with stopwatch() as watch:
                handle = cluster.submit(job, source, f"{folder}/out")
                handle.wait()
            peak_mb = max(attempt.peak_memory_bytes for attempt in handle.attempts()) / 2**20
        check(source, Path(folder, "out"))
    report(
        "scale", f"{name}, {scale} times the size", watch.seconds, "s", f"peak {peak_mb:.0f} MiB"
    )
    return watch.seconds / scale, peak_mb


def main() -> None:
    for name in WORKS:
        (seconds, peak_mb), (large_seconds, large_peak_mb) = measure(name, 1), measure(name, 10)
        report("scale", f"{name}, time per byte", large_seconds / seconds, "x", "under 1.3")
        report("scale", f"{name}, peak memory", large_peak_mb / peak_mb, "x", "at most 1")


if __name__ == "__main__":
    main()
