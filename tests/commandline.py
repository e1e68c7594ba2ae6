"""Runs the `howdah` command as a user does."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

HOWDAH = str(Path(sys.executable).with_name("howdah"))


def environment(**variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HOWDAH_", "HADOOP_"))}
    inherited |= {k: v for k, v in os.environ.items() if k.startswith("HOWDAH_CACHE_")}
    return {**inherited, **{name: str(value) for name, value in variables.items()}}


def howdah(*args, cwd=None, code=0, stdin="", **variables):
    """Run it to its end, with `variables` in its environment, and check its exit code."""
    done = subprocess.run(
        [HOWDAH, *map(str, args)],
        cwd=cwd,
        env=environment(**variables),
        input=stdin,
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def write_files(folder, files):
    """`files` maps relative paths to bytes, or to text, which is dedented."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )


def output_lines(folder):
    parts = sorted(Path(folder).glob("part-*"))
    return [line for part in parts for line in part.read_text().splitlines()]
