"""One daemon to a folder. The kernel drops the lock when its holder dies, however it dies."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from howdah_common.errors import Conflict
from howdah_common.fs.os_errors import translating

LOCK_NAME = "in_use.lock"


class FolderLock:
    def __init__(self, folder: Path, role: str) -> None:
        with translating(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = (folder / LOCK_NAME).open("a+")
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                with self._file:
                    self._file.seek(0)
                    holder = self._file.read().strip() or "another daemon"
                raise Conflict(
                    f"{folder} is in use by {holder}. Stop it, or choose another folder."
                ) from None
            self._file.truncate(0)
            self._file.write(f"the {role} with pid {os.getpid()}\n")
            self._file.flush()

    def release(self) -> None:
        self._file.close()


def holder_pid(folder: Path) -> int | None:
    """The daemon that holds `folder` now. Unlike a stored pid, this is never a stale one."""
    path = folder / LOCK_NAME
    with suppress(FileNotFoundError, NotADirectoryError), translating(path), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read().rpartition(" ")[2] or 0) or None
    return None
