"""Folders that are built once and kept, for one user, within a bound.

Each entry has a lock, which the kernel drops when its holder dies. Those who use an entry share
it. Whoever builds or removes the entry has it alone. An entry counts only once its `done` file is
there, so what a killed build leaves is built afresh, or removed.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from howdah_common.errors import DiskFull, HowdahError, StorageError, UsageError
from howdah_common.fs.cache_folder import cache_location, default_cache_folder, make_private
from howdah_common.fs.urls import is_url
from howdah_common.sizes import parse_size

FORMAT_VERSION = 1  # It is a part of each key, so no howdah reads another version's entries.
LOCK = "lock"
DONE = "done"  # It holds the entry's size, and its time is that of the last use.
CONTENT = "content"
MAX_BYTES = 20 << 30
RESERVE_BYTES = 256 << 20
# One process may hand an entry on to another, and nobody holds its lock in between.
HANDOVER_S = 60.0
POLL_S = 0.05
SYNC_THREADS = 16  # Syncs that wait together share one flush of the disk.
_ADVICE = "Set HOWDAH_CACHE_DIR to a local folder of your own that has room."


class Entry:
    """It is not removed until it is closed."""

    def __init__(self, folder: Path, lock: IO[bytes]) -> None:
        self.path = folder / CONTENT
        self.lock = lock

    def check_room(self) -> None:
        """Call this while building, so that the build stops before the disk is full."""
        disk = shutil.disk_usage(self.path)
        if disk.free < min(RESERVE_BYTES, disk.total // 20):
            raise DiskFull(f"The job's libraries do not fit in {self.path.parents[1]}. {_ADVICE}")

    def close(self) -> None:
        self.lock.close()


def cache_folder() -> Path:
    usual = default_cache_folder()
    folder = usual.absolute() if is_url(named := cache_location()) else Path(named)
    if folder == usual.absolute():
        nearest = next(filter(os.path.exists, (usual, *usual.parents)))
        # Containers and services often have no home that they can write to.
        if not (usual.is_absolute() and os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
            folder = Path(tempfile.gettempdir())
    return Path(folder, f"libraries-{os.getuid()}").absolute()


def open_entry(key: object, build: Callable[[Entry], None], waiting: Callable[[], None]) -> Entry:
    """Return the entry for `key`, which is any JSON value, building it if nobody has.

    `waiting` is called again and again while another builds it, and may raise to give up.
    """
    root = cache_folder()
    folder = root / hashlib.sha256(json.dumps([FORMAT_VERSION, key]).encode()).hexdigest()[:24]
    try:
        make_private(root)
        while True:
            if (folder / DONE).exists():
                if lock := _try_lock(folder, fcntl.LOCK_SH):
                    with contextlib.suppress(FileNotFoundError):
                        os.utime(folder / DONE)
                        return Entry(folder, lock)
                    lock.close()
            elif lock := _try_lock(folder, fcntl.LOCK_EX):
                with lock:
                    if not (folder / DONE).exists():
                        _build(Entry(folder, lock), build)
                continue
            waiting()
            time.sleep(POLL_S)
    except HowdahError:
        raise
    except OSError as error:
        raise StorageError(f"Libraries cannot be kept in {root}: {error}. {_ADVICE}") from None


def trim(root: Path) -> None:
    """Remove broken entries, and then those longest unused until the rest are within the bound."""
    whole = []
    for folder in filter(Path.is_dir, root.iterdir()):
        try:
            done = folder / DONE
            whole.append((done.stat().st_mtime, int(done.read_text()), folder))
        except (FileNotFoundError, ValueError):
            _remove_if_unused(folder)
    kept_bytes = sum(size_bytes for _, size_bytes, _ in whole)
    limit_bytes = _limit_bytes(shutil.disk_usage(root).free + kept_bytes)
    for _, size_bytes, folder in sorted(whole):
        if kept_bytes > limit_bytes and _remove_if_unused(folder):
            kept_bytes -= size_bytes


def _limit_bytes(room_bytes: int) -> int:
    size = os.environ.get("HOWDAH_LIBRARIES_SIZE")
    try:
        return parse_size(size) if size else min(MAX_BYTES, room_bytes // 10)
    except ValueError as error:
        raise UsageError(f"Bad HOWDAH_LIBRARIES_SIZE {size}: {error}.") from None


def _try_lock(folder: Path, mode: int) -> IO[bytes] | None:
    folder.mkdir(exist_ok=True)
    with contextlib.ExitStack() as undo, contextlib.suppress(BlockingIOError, FileNotFoundError):
        lock = undo.enter_context((folder / LOCK).open("a+b"))
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(lock.fileno()), (folder / LOCK).stat()):  # Or it was removed.
            undo.pop_all()
            return lock
    return None


def _build(entry: Entry, build: Callable[[Entry], None]) -> None:
    folder = entry.path.parent
    try:
        trim(folder.parent)
        shutil.rmtree(entry.path, ignore_errors=True)
        entry.path.mkdir()
        build(entry)
        with ThreadPoolExecutor(SYNC_THREADS) as pool:
            size_bytes = sum(pool.map(_sync, (entry.path, *entry.path.rglob("*"))))
        (folder / DONE).write_text(str(size_bytes))
    except BaseException:
        _remove(folder)
        raise
    finally:
        fcntl.flock(entry.lock, fcntl.LOCK_UN)  # A program that the build left may share the file.
    trim(folder.parent)


def _sync(path: Path) -> int:
    """Make it outlast a power cut, as `done` may. Return the room that it takes."""
    if not path.is_symlink():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return path.lstat().st_blocks * 512


def _remove_if_unused(folder: Path) -> bool:
    if not (lock := _try_lock(folder, fcntl.LOCK_EX)):
        return False
    with lock:
        with contextlib.suppress(FileNotFoundError):
            if time.time() - (folder / DONE).stat().st_mtime < HANDOVER_S:
                return False
        _remove(folder)
    return True


def _remove(folder: Path) -> None:
    (folder / DONE).unlink(missing_ok=True)
    shutil.rmtree(folder / CONTENT, ignore_errors=True)
    (folder / LOCK).unlink(missing_ok=True)  # This goes last: another may now make a new one.
    with contextlib.suppress(OSError):
        folder.rmdir()
