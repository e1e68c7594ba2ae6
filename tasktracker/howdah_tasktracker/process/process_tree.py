"""An attempt's process together with all that it has started.

psutil is imported on first use, since a short job never needs it.
"""

import contextlib
import ctypes
import os
import resource
import signal
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable

# How an attempt's process exits when it has seen that it leaves nothing behind.
EXIT_CHILDLESS = 113

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Keep descendants whose parents die below this process. Only Linux can."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def has_children() -> bool:
    """Return False only if no descendant is left, which Linux can tell after `adopt_orphans`."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True


def kill_group(leader: int) -> None:
    # macOS answers EPERM for a group of zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def peak_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def descendants(roots: Iterable[int], but: Collection[int] = ()) -> dict[int, list[int]]:
    """Find the pids below each root, less the trees of `but`, in one pass over all processes."""
    import psutil

    children = defaultdict(list)
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            if pid and pid not in but:
                children[psutil.Process(pid).ppid()].append(pid)
    trees = {}
    for root in roots:
        tree = trees[root] = children.pop(root, [])
        for pid in tree:
            tree += children.pop(pid, [])
    return trees


def memory_bytes(pids: Iterable[int], shared_once: bool = False) -> int:
    """The memory that `pids` hold, less mapped files, which the system can take back.

    Forked processes share pages. Counting those once is slow, so it is done only when asked.
    """
    import psutil

    total = 0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            memory = process.memory_info()
            held = memory.rss - getattr(memory, "shared", 0)
            if shared_once:
                with contextlib.suppress(psutil.AccessDenied):  # macOS tells only root.
                    full = process.memory_full_info()
                    held = min(held, getattr(full, "pss", full.uss))
            total += held
    return total
