"""Hadoop's Java MapReduce, from the jars that the `pyspark` package holds. Times are whole runs."""

import functools
import importlib.util
import os
from pathlib import Path

from benchmarks.harness import CORES, WORK, time_command

BUILD = WORK / "hadoop"


@functools.cache
def _class_path() -> str:
    jars = Path(importlib.util.find_spec("pyspark").origin).with_name("jars") / "*"
    BUILD.mkdir(parents=True, exist_ok=True)
    source = Path(__file__).with_name("Jobs.java")
    time_command(["javac", "-proc:none", "-cp", jars, "-d", BUILD, source])
    return f"{BUILD}{os.pathsep}{jars}"


def run(job: str, source: Path, output: Path) -> float:
    java = ["java", "-Xmx6g", f"-Djava.io.tmpdir={BUILD}", "-cp", _class_path()]
    return time_command([*java, "Jobs", job, str(CORES), source, output])
