"""Keeps a value as it is at this moment, whatever the job's code does to it afterwards."""

import pickle
from collections.abc import Collection, Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from howdah_engine.protocol.errors import JobMistake, show

NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefd")
# Values of these types cannot change, and their size need not be counted.
SMALL = frozenset({float, bool, type(None), date, datetime, timedelta}) | NUMPY_NUMBERS
SHORT_NUMBER_SIZE = 256  # The bits of an `int`, or the bytes of a `Decimal`, that go unweighed.
FIELD_BYTES = 32
_MAX_NESTING = 2
_MAX_NESTED_FIELDS = 16
# A tuple with more fields than this is quicker to pickle whole.
_MAX_COLUMNS = 16
_NUMBERS = (int, Decimal)  # These cannot change either, but may have any number of digits.
_TEXTS = (str, bytes)
_DIGITS_PER_BYTE = 3  # A Decimal's column spells its digits out.


class PickledValue(bytes):
    """A value's pickle, standing for the value."""

    __slots__ = ()


def pickle_value(value: Any) -> PickledValue:
    try:
        return PickledValue(pickle.dumps(value, 5))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        import cloudpickle  # Slow, but it also takes classes that a function has defined.

        try:
            return PickledValue(cloudpickle.dumps(value, 5))
        except (pickle.PicklingError, TypeError) as error:
            raise JobMistake(
                f"The value {show(value)} cannot be pickled ({error}). Yield plain data: for an "
                "iterator or a view, list(it)."
            ) from None


def unpickle_all(pickles: Iterable[bytes]) -> list[Any]:
    try:
        return list(map(pickle.loads, pickles))
    except (pickle.UnpicklingError, AttributeError, TypeError) as error:
        raise JobMistake(
            f"A value was pickled, but cannot be unpickled ({error}). Yield plain data, such as "
            "str(error) for an exception."
        ) from None


def is_named_tuple(kind: type) -> bool:
    """Whether `kind` is a named tuple that adds no attribute which an instance could change."""
    return issubclass(kind, tuple) and hasattr(kind, "_make") and not kind.__dictoffset__


def immutable_or_pickled(value: Any) -> tuple[Any, int]:
    """`value` if it cannot change and suits columns, or else its pickle, and roughly its size."""
    kind = type(value)
    if kind is str or kind is bytes or kind is PickledValue:
        return value, len(value)
    if kind in SMALL:
        return value, 0
    if kind is int or kind is Decimal:
        return value, _number_size(value)
    is_short = (kind is tuple or is_named_tuple(kind)) and len(value) <= _MAX_NESTED_FIELDS
    size = _fixed_size(value, _MAX_NESTING) if is_short else None
    if size is not None and (size <= FIELD_BYTES * _MAX_COLUMNS or _width(value) <= _MAX_COLUMNS):
        return value, size
    value = pickle_value(value)
    return value, len(value)


def with_tuples_pickled(value: Any) -> tuple[Any, int]:
    """As `immutable_or_pickled`, but every tuple is pickled."""
    if not isinstance(value, tuple):
        return immutable_or_pickled(value)
    pickled = pickle_value(value)
    return pickled, len(pickled)


def snapshot(value: Any) -> tuple[Any, int]:
    """A copy of `value`, or itself if it cannot change, and roughly its size."""
    kind = type(value)
    if kind is str or kind is bytes:
        return value, len(value)
    if kind in SMALL:
        return value, 0
    if kind is int or kind is Decimal:
        return value, _number_size(value)
    is_short_tuple = kind is tuple and len(value) <= _MAX_NESTED_FIELDS
    if copied := _copied_fields(value) if is_short_tuple else _shallow_copy(value):
        return copied
    pickled = pickle_value(value)
    return unpickle_all([pickled])[0], 4 * len(pickled)


def key_size(key: Any, nesting: int = 100) -> int:
    """Roughly the size of a key. A key cannot change, so it needs no copy."""
    if isinstance(key, _TEXTS):
        return len(key)
    if isinstance(key, tuple) and nesting:
        size = 8 * len(key)
        for field in key:
            if (kind := type(field)) is str:
                size += len(field)
            elif kind is int:
                size += field.bit_length() >> 3
            elif kind not in SMALL:
                size += key_size(field, nesting - 1)
        return size
    return _number_size(key) if isinstance(key, _NUMBERS) else 0


def _number_size(number: int | Decimal) -> int:
    if isinstance(number, int):
        return number.bit_length() >> 3
    size = number.__sizeof__()
    return _DIGITS_PER_BYTE * size if size > SHORT_NUMBER_SIZE else 0


def _width(value: tuple[Any, ...]) -> int:
    return sum([_width(field) if isinstance(field, tuple) else 1 for field in value])


def _fixed_size(fields: Collection[Any], nesting: int) -> int | None:
    """Roughly the size of the fields, or None if one of them may change."""
    size = FIELD_BYTES * len(fields)
    for field in fields:
        kind = type(field)
        if kind is str or kind is bytes:
            size += len(field)
        elif kind is int:
            size += field.bit_length() >> 3
        elif kind is Decimal:
            size += _number_size(field)
        elif kind not in SMALL:
            is_tuple = kind is tuple or is_named_tuple(kind)
            if not (is_tuple and nesting and len(field) <= _MAX_NESTED_FIELDS):
                return None
            if (inner := _fixed_size(field, nesting - 1)) is None:
                return None
            size += inner
    return size


def _shallow_copy(value: Any) -> tuple[Any, int] | None:
    """Copy a tuple, list or dict. Returns None if it holds anything that may change."""
    kind = type(value)
    if kind is list or kind is tuple or kind is dict or is_named_tuple(kind):
        size = _fixed_size(value.values() if kind is dict else value, _MAX_NESTING)
        if size is not None:
            return value if isinstance(value, tuple) else value.copy(), size
    return None


def _copied_fields(value: tuple[Any, ...]) -> tuple[Any, int] | None:
    """Copy a short tuple such as `(rank, [link, ...])`, which takes twice as long to pickle."""
    fields, size = [], FIELD_BYTES * len(value)
    for field in value:
        if (kind := type(field)) is str or kind is bytes:
            size += len(field)
        elif kind is int:
            size += field.bit_length() >> 3
        elif kind is Decimal:
            size += _number_size(field)
        elif kind not in SMALL:
            if not (copied := _shallow_copy(field)):
                return None
            field, size = copied[0], size + copied[1]
        fields.append(field)
    return tuple(fields), size
