"""Reports an attempt's progress from a thread, so that the path of a record does nothing for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Counters, Progress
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
            counters = _live_counters(context)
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


def _live_counters(context: Context) -> Counters:
    """The engine counts records by the batch and bytes at the end, and these keep in step."""
    counters, cursor = context.counters.totals(context.task.counts), context.input
    handed: dict[Counter, float] = {
        counter: counters[counter]
        for counter in (Counter.REDUCE_INPUT_RECORDS, Counter.REDUCE_INPUT_GROUPS)
        if counter in counters
    }
    if records := counters.get(Counter.MAP_INPUT_RECORDS):
        handed[Counter.MAP_INPUT_RECORDS] = max(records - cursor.records_left(), 0)
        if cursor.piece and cursor.piece.path:
            handed[Counter.BYTES_READ] = cursor.bytes_mapped()
    share = context.progress.share_taken()
    counters |= {counter.value: round(count * share) for counter, count in handed.items()}
    if context.output and (written := context.output.bytes_written):
        counters.setdefault(Counter.BYTES_WRITTEN.value, written)
    return counters
