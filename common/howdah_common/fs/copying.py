"""The one engine that copies files: several at a time, all stopped by a failure or by Ctrl-C.

The shell, fsspec and a job's `file://` paths all copy through it. What one piece of work is, a
stream or a bundle of small files, is up to the caller.
"""

import io
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from howdah_common.errors import HowdahError, Unavailable, UsageError
from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_common.fs.os_errors import translating

CHUNK_BYTES = 1 << 20
PARALLEL_COPIES = 8

T = TypeVar("T")
Errors = dict[str, HowdahError]  # By path.
Progress = Callable[[int], None]  # It hears of further bytes done, and may raise to stop the copy.


def copy_all(
    copy: Callable[[T, Progress], Errors | None],
    items: Iterable[T],
    progress: Progress = lambda _: None,
    threads: int = PARALLEL_COPIES,
) -> Errors:
    """Call `copy` for each item. Errors that it returns are gathered; one that it raises stops all.

    `copy` must call its `Progress` often, since that is where it learns to stop.
    """
    stopped = threading.Event()

    def step(size_bytes: int) -> None:
        if stopped.is_set():
            raise CancelledError
        if size_bytes:
            progress(size_bytes)

    errors: Errors = {}
    running: set[Future[Errors | None]] = set()

    def settle(down_to: int) -> None:
        while len(running) > down_to:
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                running.remove(done)
                errors.update(done.result() or {})

    with ThreadPoolExecutor(threads, "copy") as pool:
        try:
            for item in items:
                settle(threads - 1)
                running.add(pool.submit(copy, item, step))
            settle(0)
        finally:
            stopped.set()
    return errors


@contextmanager
def noting_failure(errors: Errors, path: str) -> Iterator[None]:
    """One file's failure is noted, and the others go on. A cluster that is down stops them all."""
    try:
        yield
    except Unavailable:
        raise
    except HowdahError as error:
        errors[path] = error


def download(fs: FileSystem, status: FileStatus, folder: Path) -> Path:
    """Copy a file, or a folder with all below it, into the local `folder`. Return the copy."""
    if status.name in ("", ".", ".."):  # An object's key may have such a part.
        raise UsageError(f"{status.path} cannot be the name of a local file. Rename or remove it.")
    target = folder / status.name
    with translating(target):
        if status.is_folder:
            target.mkdir()
            for child in fs.children(status.path):
                download(fs, child, target)
        else:
            with fs.open(status.path) as source, target.open("wb") as copy:
                pump(source, copy.write)
    return target


def pump(
    reader: BinaryIO, write: Callable[[bytes], object], advance: Progress = lambda _: None
) -> None:
    """Whatever has been read is written before the next read, so a slow pipe shows as it comes."""
    read = reader.read1 if isinstance(reader, io.BufferedIOBase) else reader.read
    while True:
        with translating("The source"):
            chunk = read(CHUNK_BYTES)
        if not chunk:
            return
        write(chunk)
        advance(len(chunk))
