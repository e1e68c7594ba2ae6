"""A worker's folder on its node's own disk.

A worker removes its folder, and so does its fork server if the worker is killed. If both are killed
at once, the user's next worker on that node does: a folder is abandoned once its lock is free.
"""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from howdah.launch.settings import SCRATCH_FOLDER
from howdah_common.errors import UsageError
from howdah_tasktracker.local import leftovers

LOCKED = "locked"  # This file is made only once the folder's lock is held.


@contextmanager
def scratch_folder(parent: str, machine: str) -> Iterator[Path]:
    parent = os.path.expandvars(parent) or tempfile.gettempdir()
    # The parent may be on a shared disk, whose locks may not reach other machines.
    prefix = f"howdah-worker-{os.getuid()}@{machine}@"
    try:
        os.makedirs(parent, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).absolute()
    except OSError as error:
        raise UsageError(
            f"{machine} cannot make a scratch folder in {parent}: {error.strerror}. Set "
            f"{SCRATCH_FOLDER} to a folder on the workers' own disks."
        ) from None
    try:
        with suppress(OSError):  # Where locks do not work, no folder counts as abandoned.
            _lock(folder)
            (folder / LOCKED).touch()
        for other in folder.parent.glob(f"{prefix}*"):
            with suppress(OSError):
                if other.lstat().st_uid == os.getuid() and (other / LOCKED).exists():
                    os.close(_lock(other))
                    leftovers.remove_tree(other)
        yield folder
    finally:
        leftovers.remove_tree(folder)


def _lock(folder: Path) -> int:
    """The lock lasts until the descriptor is closed, or this process ends."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
