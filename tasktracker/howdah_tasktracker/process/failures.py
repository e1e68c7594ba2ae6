"""Explains an attempt that could not explain itself: one that never started, died or was killed."""

import contextlib
import linecache
import os
import re
import signal
import traceback

from howdah_common.errors import DiskFull, HowdahError, StorageError, Unavailable
from howdah_common.fs.reserves import disk_advice
from howdah_common.sizes import format_size
from howdah_engine.protocol.messages import Cause, Failure, Kind
from howdah_engine.protocol.position import read_culprit
from howdah_tasktracker.local.folders import AttemptFolder
from howdah_tasktracker.protocol import Orders

KILLED = Failure(cause=Cause.KILLED, message="The attempt was killed on the JobTracker's order.")

_DUMPED_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_OUR_FILE = re.compile(r"/howdah_(?:tasktracker|engine|blockstore|common)/|^<frozen ")
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")


def setup_failure(error: HowdahError, orders: Orders) -> Failure:
    node = orders.node
    if isinstance(error, DiskFull):
        message = f"The disk of {node} is full: {error}. {disk_advice(orders.namenode is None)}"
        return Failure(cause=Cause.NODE, message=message)
    if isinstance(error, Unavailable):
        cause = Cause.NODE
    elif isinstance(error, StorageError):
        cause = Cause.CRASH  # Another try, on another node, may be able to read it.
    else:
        cause = Cause.JOB
    return Failure(cause=cause, message=f"The attempt cannot start on {node}: {error}")


def fork_failure(reason: str, node: str) -> Failure:
    message = (
        f"{node} cannot start a task's process: {reason}. Check its free memory, and its limits on "
        "processes and open files."
    )
    return Failure(cause=Cause.NODE, message=message, transient=True)


def exit_failure(exit_code: int, kind: Kind, node: str) -> Failure:
    if exit_code >= 0:
        message = (
            f"The task's process exited with status {exit_code} before it was done. Look for "
            "a call to os._exit, in the job or in a library that it uses."
        )
    elif exit_code == -signal.SIGKILL:
        message = (
            f"The task's process was killed by SIGKILL. The likely cause is that {node} ran out of "
            f"memory: keep less in memory, or give the node fewer {_slot_kind(kind)} slots."
        )
    else:
        names = {number.value: number.name for number in signal.Signals}
        name = names.get(-exit_code, f"signal {-exit_code}")
        message = f"The task's process died of {name} ({signal.strsignal(-exit_code)})."
    return Failure(cause=Cause.CRASH, message=message)


def timeout_failure(timeout_ms: int) -> Failure:
    message = (
        f"The task made no progress for {timeout_ms / 1000:g} s, and was killed. If one record can "
        "take that long, call task.status() meanwhile, or raise mapreduce.task.timeout "
        "(milliseconds; 0 turns it off)."
    )
    return Failure(cause=Cause.TIMEOUT, message=message)


def memory_failure(used_bytes: int, limit_bytes: int, kind: Kind) -> Failure:
    message = (
        f"The task used {format_size(used_bytes)} of memory, over its limit of "
        f"{format_size(limit_bytes)}, and was killed. Keep less in memory, or raise "
        f"mapreduce.{_slot_kind(kind)}.memory.mb."
    )
    return Failure(cause=Cause.MEMORY, message=message)


def with_evidence(failure: Failure, folder: AttemptFolder) -> Failure:
    """Add what a dead process left in its folder: the record that it was on, and its stack."""
    dump = ""
    with contextlib.suppress(OSError):  # It died before it made the file.
        dump = folder.stack_dump.read_text(errors="replace")
    evidence = {"culprit": read_culprit(folder.scratch), "traceback": users_stack(dump)}
    return failure.model_copy(update=evidence)


def users_stack(dump: str) -> str:
    """The job's own frames in the main thread of a faulthandler dump, as a traceback shows them."""
    threads = [frames for block in dump.split("\n\n") if (frames := _DUMPED_FRAME.findall(block))]
    stack = [
        (_unescape(file), int(line), _unescape(function), None)
        for file, line, function in reversed(threads[-1] if threads else [])
        if not _OUR_FILE.search(file)
    ]
    if not stack:
        return ""
    lines = traceback.format_list(stack)
    for file, *_ in stack:
        if os.path.isfile(file):
            linecache.cache.pop(file, None)  # Or the tracker would keep every job's source.
    return "Traceback (most recent call last):\n" + "".join(lines)


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[0][2:], 16)), text)


def _slot_kind(kind: Kind) -> str:
    return "reduce" if kind is Kind.REDUCE else "map"
