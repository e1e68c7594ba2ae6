"""`howdah shim`: makes a folder that tools can use as their `HADOOP_HOME`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from howdah.address import CLUSTER_VARIABLE
from howdah.hadoop_cli import HADOOP_VERSION, PROGRAMS
from howdah_common.errors import PathExists
from howdah_common.fs.os_errors import translating

EXAMPLES = """\b
Example:
  HOWDAH_CLUSTER=~/howdah howdah shim ~/hadoop
  HADOOP_HOME=~/hadoop python mr_word_count.py -r hadoop books/
"""
MARK = "# Made by `howdah shim`, format 1."
# Where Hadoop 2 keeps it. It is only ever named, never opened.
STREAMING_JAR = f"share/hadoop/tools/lib/hadoop-streaming-{HADOOP_VERSION}.jar"


def shim(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="It is made if need be.")],
) -> None:
    """Make DIR a HADOOP_HOME, for Streaming scripts, mrjob and Luigi.

    If HOWDAH_CLUSTER is set now, its commands use that cluster wherever it is not set.
    """
    folder = folder.expanduser().absolute()
    scripts = {folder / "bin" / program: _script(program) for program in PROGRAMS}
    with translating(folder):
        for path in scripts:
            if path.is_symlink() or (path.exists() and MARK.encode() not in path.read_bytes()):
                raise PathExists(f"{path} exists, and is not howdah's. Choose another folder.")
        for path in (*scripts, folder / STREAMING_JAR):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        for path, text in scripts.items():
            path.write_bytes(os.fsencode(text))
            path.chmod(0o755)
    print(f"export HADOOP_HOME={shlex.quote(str(folder))}")
    print('export PATH="$HADOOP_HOME/bin:$PATH"')


def _script(program: str) -> str:
    lines = ["#!/bin/sh", MARK]
    if cluster := os.environ.get(CLUSTER_VARIABLE):
        if not cluster.startswith(("http://", "https://")):
            cluster = os.path.abspath(os.path.expanduser(cluster))
        lines += [
            f'[ -n "${{{CLUSTER_VARIABLE}+set}}" ] || {CLUSTER_VARIABLE}={shlex.quote(cluster)}',
            f"export {CLUSTER_VARIABLE}",
        ]
    # -P keeps a user's own random.py, in the current folder, from standing in for Python's.
    lines.append(f'exec {shlex.quote(sys.executable)} -P -m howdah.hadoop {program} "$@"')
    return "\n".join(lines) + "\n"
