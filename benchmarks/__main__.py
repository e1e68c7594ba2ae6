"""Runs the benchmarks, each in a process of its own: `./dev python -m benchmarks [TOPIC...]`.

It installs the peers and makes the inputs. Nothing else should run meanwhile.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import RESULTS

ROOT = Path(__file__).parent.parent
TOPICS = (
    "versus",
    "plain_python",
    "everyday",
    "joins",
    "inference",
    "streaming",
    "wide",
    "many_tasks",
    "formats",
    "object_store",
    "interfaces",
    "libraries",
    "borrowed",
    "resume",
    "trial",
    "memory",
    "blockstore",
    "files",
    "faults",
    "scheduler",
    "dashboard",
    "scale",
)


def main(topics: list[str]) -> None:
    if unknown := set(topics) - set(TOPICS):
        sys.exit(f"There is no benchmark {min(unknown)}. They are: {', '.join(TOPICS)}.")
    install = ["uv", "pip", "install", "--quiet", "--python", sys.executable]
    peers = ["--constraint", "requirements.txt", "--group", "benchmarks"]
    subprocess.run([*install, *peers], cwd=ROOT, check=True)
    RESULTS.unlink(missing_ok=True)
    for topic in topics or TOPICS:
        subprocess.run([sys.executable, "-m", f"benchmarks.{topic}"], cwd=ROOT, check=True)
        if topic == "versus":
            subprocess.run([sys.executable, "-m", "benchmarks.chart"], cwd=ROOT, check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
