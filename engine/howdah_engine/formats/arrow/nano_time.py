"""A time of day with nanoseconds. Pickles name this module."""

import operator
from collections.abc import Callable
from datetime import time
from typing import Any


def _comparing(compare: Callable[[Any, Any], Any]) -> Any:
    def method(self: "NanoTime", other: object) -> Any:
        if not isinstance(other, time):
            return NotImplemented
        return compare(_parts(self), _parts(other))

    return method


def _parts(own: time) -> tuple[time, int]:
    plain = time(own.hour, own.minute, own.second, own.microsecond, own.tzinfo, fold=own.fold)
    return plain, getattr(own, "nanosecond", 0)


class NanoTime(time):
    """It is to `time` what pandas' `Timestamp` is to `datetime`."""

    nanosecond = 0  # Beyond its microsecond.

    def isoformat(self, timespec: str = "auto") -> str:
        if timespec != "auto":
            return super().isoformat(timespec)
        text = super().isoformat("microseconds")
        return f"{text[:15]}{self.nanosecond:03}{text[15:]}"

    def replace(self, *fields: Any, **named: Any) -> Any:
        """A new microsecond replaces the whole fraction."""
        plain, nanosecond = _parts(self)
        is_kept = len(fields) < 4 and "microsecond" not in named
        return with_nanosecond(plain.replace(*fields, **named), nanosecond * is_kept)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_nanosecond, _parts(self)

    def __repr__(self) -> str:
        return f"NanoTime({self})"

    def __hash__(self) -> int:
        return hash(_parts(self)[0])

    __eq__, __ne__ = _comparing(operator.eq), _comparing(operator.ne)
    __lt__, __le__ = _comparing(operator.lt), _comparing(operator.le)
    __gt__, __ge__ = _comparing(operator.gt), _comparing(operator.ge)
    __replace__ = replace


def with_nanosecond(own: time, nanosecond: int) -> time:
    if nanosecond:
        own = NanoTime(own.hour, own.minute, own.second, own.microsecond, own.tzinfo, fold=own.fold)
        own.nanosecond = nanosecond
    return own
