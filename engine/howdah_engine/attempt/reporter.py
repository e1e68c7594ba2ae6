"""Reports an attempt's progress from a thread, so that the path of a record does nothing for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from howdah_engine.protocol.messages import Progress
from howdah_engine.runtime.context import Context

INTERVAL_S = 0.2


@contextmanager
def reporting(context: Context) -> Iterator[None]:
    done = threading.Event()

    def report() -> None:
        ticks, status = 0, ""
        before: object = None
        # A task's last status is reported even if the task has ended since.
        while not done.wait(INTERVAL_S) or context.task.status != status:
            status = context.task.status
            counters = context.counters.totals(context.task.counts)
            now = (context.progress.activity(), context.task.calls, counters)
            ticks, before = ticks + (now != before), now
            progress = Progress(
                fraction=context.progress.fraction(),
                phase=context.progress.phase,
                ticks=ticks,
                status=status,
                counters=counters,
            )
            context.host.report(progress)

    thread = threading.Thread(target=report, name="howdah-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
