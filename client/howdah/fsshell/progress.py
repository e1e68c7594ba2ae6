"""A transfer's progress bar: only on a terminal, and only once the transfer proves slow."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from howdah.fsshell.shell import Shell

DELAY_S = 0.7
REFRESH_S = 0.1


@contextmanager
def progress_bar(
    shell: Shell, label: str, total_bytes: int | None
) -> Iterator[Callable[[int], None]]:
    """Yield a function that any thread calls with each further count of bytes done."""
    if not shell.is_watched:
        yield lambda _: None
        return
    done_bytes, lock, finished = 0, threading.Lock(), threading.Event()

    def advance(count: int) -> None:
        nonlocal done_bytes
        with lock:
            done_bytes += count

    def draw() -> None:
        if finished.wait(DELAY_S):
            return
        from rich import progress  # A slow import, which quick commands do not pay for.
        from rich.console import Console

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn(binary_units=True),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            auto_refresh=False,
        )
        task = bar.add_task(label, total=total_bytes, completed=done_bytes)
        with bar:
            while not finished.wait(REFRESH_S):
                bar.update(task, completed=done_bytes, refresh=True)

    drawer = threading.Thread(target=draw, name="progress", daemon=True)
    drawer.start()
    try:
        yield advance
    finally:
        finished.set()
        drawer.join()
