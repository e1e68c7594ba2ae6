"""Runs a mapper the fast way, and undoes each record on which it raises.

Pairs go to the sink as they come, and are only counted. If a record raises after its third pair,
the sink forgets the last three that it took. The sink must not have passed those on, so when it
fills in the middle of a record, that record is first run to its end.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from types import GeneratorType
from typing import Any

from howdah_engine.job import Function
from howdah_engine.protocol.messages import Culprit
from howdah_engine.protocol.transient import is_transient
from howdah_engine.python.calls import PairStream, pairs_in
from howdah_engine.python.sinks import PairSink
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import is_about_one_record


def can_undo(error: Exception) -> bool:
    return is_about_one_record(error) and not (
        isinstance(error, MemoryError) or is_transient(error)
    )


def map_undoing(
    context: Context,
    mapper: Function,
    records: Iterator[Any],
    sink: PairSink,
    culprit: Callable[..., Culprit],
) -> None:
    """`culprit(record)` or `culprit()` describes the record that was taken from `records` last.

    What cannot be undone is raised, and left to a careful attempt: an error that may pass, and
    one from a record that has given more pairs than the sink can hold.
    """
    task = context.task
    # These change for every record, and a closure's variables are quicker than attributes.
    record: Any = None
    pairs: Any = None  # The running record's further pairs.
    given = 0  # How many of that record's pairs the sink has taken and could forget.
    carried: PairStream | None = iter(())  # The next stream starts with these, if there is one.

    def skip(error: Exception) -> None:
        if not can_undo(error):
            raise error
        task.drop()
        task.hold()
        context.skipping.skip(error, culprit(record))

    def stream(first: PairStream) -> Any:
        nonlocal record, pairs, given, carried
        yield from first
        for record in records:
            if task.has_changed:
                task.hold()
            try:
                pairs = mapper(record)
                if type(pairs) is not GeneratorType:
                    if type(pairs) is tuple:
                        yield pairs
                        continue
                    if pairs is None:
                        continue
                    pairs = iter(pairs_in(pairs, "mapper"))
                for pair in pairs:
                    given += 1
                    yield pair
                given = 0
            except Exception as error:  # noqa: BLE001 (the job's own code)
                skip(error)
                if given:
                    pairs, carried = None, iter(())
                    return

    def settle() -> int:
        """Return how many of the pairs that the sink has just taken it must forget."""
        nonlocal given, carried
        count, given = given, 0
        if not count or pairs is None:
            return count
        current.close()
        try:
            rest = sink.collect(pairs)
        except Exception as error:  # noqa: BLE001 (the job's own code)
            skip(error)
            carried = iter(())
            return count
        carried = chain(zip(rest.keys, rest.values, strict=True), pairs if rest.has_more else ())
        return 0

    task.hold()
    while carried:
        current, carried = stream(carried), None
        sink.drain(current, culprit, settle)
    task.keep()
