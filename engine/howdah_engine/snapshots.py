"""Keeps a value as it is at this moment, whatever the job's code does to it afterwards."""

import pickle
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from howdah_engine.mistakes import JobMistake, show

# Values that cannot change, and whose size need not be counted.
SMALL = frozenset({int, float, bool, type(None), date, datetime, Decimal})
FIELD_BYTES = 32


class Frozen(bytes):
    """A value's pickle, standing for the value."""

    __slots__ = ()


def freeze(value: Any) -> Frozen:
    try:
        return Frozen(pickle.dumps(value, 5))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        import cloudpickle  # Slow, but it also takes classes that a function has defined.

        try:
            return Frozen(cloudpickle.dumps(value, 5))
        except (pickle.PicklingError, TypeError) as error:
            raise JobMistake(
                f"The value {show(value)} cannot be pickled ({error}). Yield plain data: for an "
                "iterator or a view, list(it)."
            ) from None


def thaw(pickles: Iterable[bytes]) -> list[Any]:
    try:
        return list(map(pickle.loads, pickles))
    except (pickle.UnpicklingError, AttributeError, TypeError) as error:
        raise JobMistake(
            f"A value was pickled, but cannot be unpickled ({error}). Yield plain data, such as "
            "str(error) for an exception."
        ) from None


def snapshot(value: Any) -> tuple[Any, int]:
    """A copy of `value`, or itself if it cannot change, and roughly its size."""
    kind = type(value)
    if kind is str or kind is bytes:
        return value, len(value)
    if kind in SMALL:
        return value, 0
    if kind is tuple or kind is list or kind is dict:
        size = FIELD_BYTES * len(value)
        for field in value.values() if kind is dict else value:
            if type(field) is str or type(field) is bytes:
                size += len(field)
            elif type(field) not in SMALL:
                break
        else:
            return value if kind is tuple else value.copy(), size
    frozen = freeze(value)
    return thaw([frozen])[0], 4 * len(frozen)
