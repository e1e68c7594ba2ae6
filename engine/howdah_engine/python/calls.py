"""Calls a mapper, reducer or combiner, and makes one stream of pairs from what it returns."""

import inspect
from collections.abc import Callable, ItemsView, Iterable, Iterator
from itertools import chain, starmap
from types import GeneratorType
from typing import Any

from howdah_engine.job import Function
from howdah_engine.protocol.errors import JobMistake, show

PairStream = Iterator[Any]  # Its items have not yet been checked to be pairs.
# It calls a function with each key and its values.
Caller = Callable[[Function, Iterator[tuple[Any, ...]]], PairStream]


def instantiate(function: Function) -> tuple[Function, Callable[[], Any] | None]:
    """Return what to call for each record or key, and what to call after the last, if any."""
    if not isinstance(function, type):
        return function, None
    instance = function()
    return instance.__call__, getattr(instance, "close", None)


def call_with_records(mapper: Function, records: Iterator[Any]) -> PairStream:
    if inspect.isgeneratorfunction(mapper):
        return chain.from_iterable(map(mapper, records))

    # `map` would take a StopIteration from the mapper for the end of the records.
    def results() -> PairStream:
        for record in records:
            result = mapper(record)
            if type(result) is tuple:
                yield result
            elif result is not None:
                yield from pairs_in(result, "mapper")

    return results()


def call_with_groups(reducer: Function, groups: Iterator[tuple[Any, ...]]) -> PairStream:
    if inspect.isgeneratorfunction(reducer):
        return chain.from_iterable(starmap(reducer, groups))

    def results() -> PairStream:
        for group in groups:
            result = reducer(*group)
            if type(result) is tuple:
                yield result
            elif result is not None:
                yield from pairs_in(result, "reducer")

    return results()


def call_close(close: Callable[[], Any], role: str) -> PairStream:
    yield from pairs_in(close(), f"{role}'s close()")


def pairs_in(result: Any, role: str) -> Iterable[Any]:
    if type(result) is GeneratorType or isinstance(result, list):
        return result
    if isinstance(result, tuple):
        return (result,)
    if result is None:
        return ()
    if isinstance(result, Iterator | ItemsView):
        return result
    if isinstance(result, dict):
        line = "return key, the_dict (one pair), or: yield from the_dict.items() (one per item)"
    else:
        line = "return key, value" if "mapper" in role else "return key, result"
    raise JobMistake(
        f"The {role} returned the {type(result).__name__} {show(result)}, which is not a "
        f"(key, value) pair. Write: {line}"
    )


def check_pair(pair: Any, role: str) -> None:
    if not isinstance(pair, tuple):
        what = f"the {type(pair).__name__} {show(pair)}"
        line = "yield key, value (or: yield key, None)"
    elif len(pair) != 2:
        what = f"a tuple of {len(pair)}, {show(pair)}"
        line = "yield key, (first, second)" if len(pair) > 2 else "yield key, None"
    else:
        return
    message = f"The {role} gave {what}, which is not a (key, value) pair. Write: {line}"
    raise JobMistake(message) from None
