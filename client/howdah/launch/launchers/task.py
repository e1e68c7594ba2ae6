"""Runs a worker as a child of this process: on a node of Ray or Spark, or through `srun`.

It travels by value to nodes that may lack howdah, so it imports only the standard library,
and `bootstrap`, which travels with it.
"""

import socket
import subprocess
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from howdah.launch.bootstrap import python_for

WORKER = ("-P", "-m", "howdah.launch.borrowed.worker")
LAST_LINES = 3


def run_attached(
    command: Sequence[str],
    ticket: str,
    on_start: Callable[["subprocess.Popen[str]"], object] = id,
) -> str:
    """Return why the worker ended. Its stdin stays open, so that it ends if this process does."""
    worker = subprocess.Popen(
        [*command, "--attached"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        process_group=0,  # A signal to this process's group must leave it time to clear its disk.
    )
    assert worker.stdin and worker.stderr
    with suppress(BrokenPipeError):  # Its stderr tells why it did not listen.
        print(ticket, file=worker.stdin, flush=True)
    on_start(worker)
    said = "".join(deque(worker.stderr, LAST_LINES))
    status = worker.wait()
    with suppress(BrokenPipeError), worker.stderr:
        worker.stdin.close()
    return said or f"Its process on {socket.gethostname()} ended with status {status}."


def run_worker(bundle: bytes, ticket: str, cores: int, memory_mb: int, scratch: str = "") -> str:
    try:
        python = python_for(bundle)
    except RuntimeError as error:
        return str(error)
    grant = (f"--cores={cores}", f"--memory-mb={memory_mb}", f"--scratch={scratch}")
    return run_attached([python, *WORKER, *grant], ticket)
