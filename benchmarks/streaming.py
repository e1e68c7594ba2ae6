"""Streaming and the shim: against a shell pipeline, and against mrjob's own local runner."""

import json
import shlex
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import inputs
from benchmarks.answers import check_word_count, lines_in, require
from benchmarks.harness import CORES, WORK, report, time_command, warm
from howdah.launch.lasting import start_cluster, stop_cluster

TOPIC = "streaming"
JOBS = Path(__file__).with_name("streaming_jobs")
# With two or four, Hadoop's hash gives one core about 60% of this text's words.
REDUCERS = 8
MRJOB_REDUCERS = 6  # mrjob starts `hadoop fs -cat` once for each part.
MRJOB_INPUT_BYTES = 40_000_000
# The text holds a few bytes that are not UTF-8, which the scripts must pass on.
SCRIPT_ENVIRONMENT = {"PYTHONIOENCODING": "utf-8:surrogateescape"}


def word_count(folder: Path) -> None:
    source = inputs.text()
    warm(source)
    mapper, reducer = (
        shlex.join([sys.executable, str(JOBS / name)]) for name in ("mapper.py", "reducer.py")
    )
    ours, theirs = folder / "streaming", folder / "pipeline"
    paths = ("-input", source, "-output", ours, "-numReduceTasks", str(REDUCERS))
    command = ["howdah", "streaming", *paths, "-mapper", mapper, "-reducer", reducer]
    howdah_s = time_command(command, SCRIPT_ENVIRONMENT)
    check_word_count(source, ours)

    theirs.mkdir()
    pipeline = f'cat "$1"/* | {mapper} | LC_ALL=C sort | {reducer} >"$2"/counts'
    pipeline_s = time_command(["sh", "-c", pipeline, "sh", source, theirs], SCRIPT_ENVIRONMENT)
    check_word_count(source, theirs)

    report(TOPIC, "Word count, 320 MB, Python scripts: howdah streaming", howdah_s, "s")
    report(TOPIC, "The same scripts: mapper | LC_ALL=C sort | reducer", pipeline_s, "s")
    report(TOPIC, "howdah streaming against the pipeline", pipeline_s / howdah_s, "x", ">= 1.5")


def listing(hadoop: Path) -> None:
    time_command([hadoop, "fs", "-mkdir", "-p", "/listed/a", "/listed/b"])
    seconds = statistics.median(time_command([hadoop, "fs", "-ls", "/listed"]) for _ in range(9))
    report(TOPIC, "hadoop fs -ls, as a whole process", seconds, "s", "< 0.5")


def mrjob(folder: Path, home: Path) -> None:
    text = inputs.gcide()[:MRJOB_INPUT_BYTES].decode("ascii", "ignore")
    source = folder / "text.txt"
    source.write_text(text)
    expected = sorted(Counter(text.split()).items())
    seconds = {}
    for runner in ("local", "hadoop"):
        output = folder / runner
        output.mkdir()
        job = [sys.executable, JOBS / "mr_word_count.py", "--no-conf", "-r", runner, source]
        job += ["--python-bin", sys.executable, "-D", f"mapreduce.job.reduces={MRJOB_REDUCERS}"]
        to_file = ["sh", "-c", '"$@" >"$0"', output / "counts", *job]
        seconds[runner] = time_command(to_file, {"HADOOP_HOME": str(home)})
        found = (tuple(map(json.loads, line.split(b"\t"))) for line in lines_in(output))
        require(sorted(found) == expected, output)
    script = shlex.join([sys.executable, str(JOBS / "mr_word_count.py")])
    steps = f'{script} --mapper <"$1" >"$1.map"', f'{script} --reducer <"$1.map"'
    mapper_s = time_command(["sh", "-c", steps[0], "sh", source])
    time_command(["sort", "-o", f"{source}.map", f"{source}.map"], {"LC_ALL": "C"})
    floor_s = (mapper_s + time_command(["sh", "-c", steps[1], "sh", source])) / CORES
    label = f"mrjob word count, {MRJOB_INPUT_BYTES // 10**6} MB"
    report(TOPIC, f"{label}: -r hadoop, on a running cluster", seconds["hadoop"], "s")
    report(TOPIC, f"{label}: -r local", seconds["local"], "s")
    report(TOPIC, f"{label}: its mapper and reducer alone, on all cores", floor_s, "s")
    report(TOPIC, "-r hadoop against -r local", seconds["local"] / seconds["hadoop"], "x", ">= 2")


def on_a_cluster(folder: Path) -> None:
    cluster, home = folder / "cluster", folder / "home"
    start_cluster(cluster, nodes=1, free_ports=True)
    try:
        time_command(["howdah", "shim", home], {"HOWDAH_CLUSTER": str(cluster)})
        listing(home / "bin/hadoop")
        mrjob(folder, home)
    finally:
        stop_cluster(cluster)


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    for part in (word_count, on_a_cluster):
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            part(Path(folder))


if __name__ == "__main__":
    main()
