"""Common values that Arrow has no type for, each as a *maker* and a plain argument for it.

They are NumPy's numbers, times with zones, spans of time and named tuples. `np.float32(1.5)` is the
maker `np.float32` and the argument 1.5. Many values share a maker, so it is pickled once for them
all. Pickling each value would take five times as long, most of it to name the class.
"""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache, partial
from operator import attrgetter
from typing import Any

import numpy as np

from howdah_engine.columnar.snapshots import NUMPY_NUMBERS, pickle_value


def makers_and_arguments(values: Sequence[Any], kind: type) -> tuple[list[bytes], list[Any]]:
    """Each value's pickled maker, and its argument. All the values have exactly the type `kind`."""
    maker: Callable[[Any], Any]
    if kind is datetime:
        return _zone_makers(values), [time.__reduce_ex__(5)[1][0] for time in values]
    if kind in NUMPY_NUMBERS:
        maker, arguments = kind, np.array(values, kind).tolist()
    elif kind is timedelta:
        maker, arguments = _span, list(map(attrgetter("days", "seconds", "microseconds"), values))
    else:
        maker, arguments = partial(_named_tuple, kind), list(map(tuple, values))
    return [pickle_value(maker)] * len(values), arguments


def maker_of(stored: Any) -> Any:
    """The maker of dicts is stored as just their names, which is short enough for every row."""
    return partial(_dict, stored) if type(stored) is tuple else stored


def make_dicts(maker: object, fields: Sequence[list[Any]]) -> list[dict[Any, Any]]:
    """What a maker of dicts gives for each row, from a list for each field."""
    assert isinstance(maker, partial)
    return _dicts_loop(len(fields))(*maker.args[0], zip(*fields, strict=True))


def makes_dicts(maker: object) -> bool:
    return isinstance(maker, partial) and maker.func is _dict


def makes_tuples(maker: object) -> bool:
    return isinstance(maker, partial) and maker.func is _named_tuple


def _zone_makers(times: Sequence[Any]) -> list[bytes]:
    makers: list[bytes] = []
    known: dict[object, bytes] = {}
    for zone in map(attrgetter("tzinfo"), times):
        # Parsing makes a new object of the same fixed zone for every time.
        identity = zone.__getinitargs__() if type(zone) is timezone else id(zone)  # type: ignore[attr-defined]
        if identity not in known:
            known[identity] = pickle_value(partial(_time, zone))
        makers.append(known[identity])
    return makers


def _time(zone: tzinfo | None, state: Any) -> datetime:
    return datetime(state, zone)  # type: ignore[call-arg, arg-type]  # As its pickle would.


def _dict(names: tuple[Any, ...], fields: tuple[Any, ...]) -> dict[Any, Any]:
    return dict(zip(names, fields))  # noqa: B905 (a keyword doubles the call's cost)


@cache
def _dicts_loop(count: int) -> Callable[..., list[dict[Any, Any]]]:
    """A display, as in `{k0: v0, k1: v1}`, makes a dict in a third of the time that `zip` takes."""
    names, values = ("".join(f"{letter}{n}, " for n in range(count)) for letter in "kv")
    display = ", ".join(f"k{n}: v{n}" for n in range(count))
    return eval(f"lambda {names}rows: [{{{display}}} for {values}in rows]")  # type: ignore[no-any-return]


def _span(parts: tuple[int, int, int]) -> timedelta:
    return timedelta(*parts)


def _named_tuple(kind: type, fields: tuple[Any, ...]) -> Any:
    return tuple.__new__(kind, fields)
