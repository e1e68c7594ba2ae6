"""Kernels for lists, tuples and dicts, and for what strings share with them."""

import operator
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import numpy as np

from howdah_engine.compiler.applying import Result
from howdah_engine.compiler.kernels import strings
from howdah_engine.compiler.kernels.documents import Documents
from howdah_engine.compiler.kernels.numbers import choose, numbers_of
from howdah_engine.compiler.kernels.searching import dense, is_wide
from howdah_engine.compiler.room import BYTES_PER_LANE, require_room
from howdah_engine.compiler.values import (
    Array,
    Constant,
    Dicts,
    Lists,
    Text,
    Tuples,
    Value,
    concat,
    merge,
)
from howdah_engine.kernels.arrays import Numbers, ranges, starts_from

_MAX_INDEX = 2**40


def item(container: Value, key: Value) -> Result:
    if field := _field(container, key, False):
        value, is_missing, is_odd = field
        return value, is_missing | is_odd
    match container, key:
        case Tuples(fields), Constant(int(index)) if -len(fields) <= index < len(fields):
            return fields[index]
        case Lists() | Text(), _ if (index := _indexes(key)) is not None:
            container, is_odd = _by_character(container)
            places = np.where(index < 0, container.ends, container.starts) + index
            is_odd = is_odd | (places < container.starts) | (places >= container.ends)
            if isinstance(container, Text):
                return Text(container.data, places, places + 1), is_odd
            if not is_odd.all():
                return container.items.take(np.where(is_odd, 0, places)), is_odd
    return None


def get(*arguments: Value) -> Result:
    if len(arguments) not in (2, 3):
        return None
    container, key, default, *_ = *arguments, Constant(None, len(arguments[0]))
    if not (field := _field(container, key, default.kind is type(None))):
        return None
    value, is_missing, is_odd = field
    if is_missing.any() and default.kind is not type(None):
        missing, rest = np.flatnonzero(is_missing), np.flatnonzero(~is_missing)
        value = merge(len(value), [(rest, value.take(rest)), (missing, default.take(missing))])
    return value, is_odd


def contains(wanted: Value, container: Value) -> Result:
    if field := _field(container, wanted, False):
        return Array(~field[1]), field[2]
    match wanted, container:
        case Constant(str()), Lists(Text()):
            items = container.flat
            is_equal: Any = strings.compare(operator.eq, items, wanted.take(np.arange(len(items))))
            return Array(_sums(container, is_equal.data) > 0)
    return strings.contains(wanted, container)


def sliced(container: Value, *bounds: Value) -> Result:
    if isinstance(container, Tuples) and all(isinstance(each, Constant) for each in bounds):
        numbers = [each.value for each in bounds]  # type: ignore[attr-defined]
        if all(type(n) in (int, type(None)) for n in numbers) and numbers[2] != 0:
            fields = container.fields[slice(*numbers)]
            return Tuples(fields) if fields else None
    if not isinstance(container, Lists | Text) or bounds[2].kind is not type(None):
        return None
    container, is_odd = _by_character(container)
    starts, ends = places = [container.starts, container.ends]
    for side, bound in enumerate(bounds[:2]):
        if bound.kind is not type(None):
            if (index := _indexes(bound)) is None:
                return None
            places[side] = (np.where(index < 0, ends, starts) + index).clip(starts, ends)
    places[1] = np.maximum(*places)
    if isinstance(container, Text):
        return Text(container.data, *places), is_odd
    return Lists(container.items, *places)


def length(*arguments: Value) -> Result:
    match arguments:
        case [Text() as text]:
            return Array(strings.lengths(text))
        case [Lists() as lists]:
            return Array(lists.sizes)
        case [Tuples(fields) as tuples]:
            return Constant(len(fields), len(tuples))
    return None


def truth(*arguments: Value) -> Result:
    match arguments:
        case [Array(data) as value] if value.kind in (bool, int, float):
            return Array(data.astype(bool, copy=False))
        case [Text() | Lists() as value]:
            return Array(value.sizes > 0)
        case [Documents() as documents]:
            return documents.truth()
        case [value] if value.kind in (tuple, dict, date, datetime):
            return Constant(True, len(value))
    return None


def to_list(*arguments: Value) -> Result:
    match arguments:
        case [Lists() as lists]:
            return lists
        case [Tuples(fields) as tuples]:
            order = np.arange(len(fields) * len(tuples)).reshape(len(fields), -1).T.ravel()
            return Lists.of(concat(fields).take(order), np.full(len(tuples), len(fields)))
        case [Text() as text]:
            text, is_odd = _by_character(text)
            require_room(BYTES_PER_LANE * int(text.sizes.sum()) // 2)
            places = ranges(text.starts, text.sizes).astype(np.intp)
            return Lists.of(Text(text.data, places, places + 1), text.sizes), is_odd
    return None


def to_range(*arguments: Value) -> Result:
    if not 0 < len(arguments) < 3 or any(each.kind is not int for each in arguments):
        return None
    start, end = [np.int64(0), *map(_indexes, arguments)][-2:]
    if start is None or end is None:
        return None
    sizes = np.maximum(end - start, 0)
    require_room(BYTES_PER_LANE * sizes.sum(dtype=float))
    numbers = np.repeat(start - starts_from(sizes)[:-1], sizes)
    return Lists.of(Array(numbers + np.arange(len(numbers))), sizes)


def enumerated(*arguments: Value) -> Result:
    match arguments:
        case [Lists() as lists]:
            start = 0
        case [Lists() as lists, Constant(start)] if type(start) is int and abs(start) < _MAX_INDEX:
            pass
        case _:
            return None
    items, zeros = lists.flat, np.zeros(len(lists), int)
    numbers = Array(ranges(zeros, lists.sizes).astype(int) + start)
    return Lists.of(Tuples([numbers, items]), lists.sizes)


def zipped(*arguments: Any) -> Result:
    if not all(isinstance(each, Lists) for each in arguments):
        return None
    sizes = np.min([each.sizes for each in arguments], axis=0)
    fields = [Lists(each.items, each.starts, each.starts + sizes).flat for each in arguments]
    return Lists.of(Tuples(fields), sizes)


def total(*arguments: Value) -> Result:
    """`sum` of integers. That of floats depends on Python's version."""
    match arguments:
        case [Lists(items) as lists] if items.kind in (bool, int):
            if (numbers := numbers_of(lists.flat)) is not None:
                numbers = np.broadcast_to(numbers, len(lists.flat))
                if np.abs(numbers.astype(float)).sum() < 2**62:
                    return Array(_sums(lists, numbers))
    return None


def quantified(needs_all: bool, *arguments: Value) -> Result:
    match arguments:
        case [Lists(Array(data)) as lists] if data.dtype == bool:
            sums = _sums(lists, numbers_of(lists.flat))
            return Array(sums == lists.sizes if needs_all else sums > 0)
    return None


def extreme(beats: Callable[[Any, Any], Any], *arguments: Value) -> Result:
    """`min` or `max`."""
    match arguments:
        case [first, second]:
            return choose(beats, first, second)
        case [Lists(Array(data)) as lists] if data.dtype in (int, float) and lists.sizes.any():
            numbers, is_filled = numbers_of(lists.flat), lists.sizes > 0
            function = np.minimum if beats is operator.lt else np.maximum
            found = np.zeros(len(lists), data.dtype)
            found[is_filled] = function.reduceat(numbers, starts_from(lists.sizes)[:-1][is_filled])
            return Array(found), ~is_filled | ((found == 0) & (data.dtype == float))  # Or -0.0?
    return None


def _sums(lists: Lists, numbers: Numbers) -> Numbers:
    """For each list, the sum of some integers, of which each item of `flat` has one."""
    return np.diff(starts_from(numbers).take(starts_from(lists.sizes)))


def _field(
    container: Value, key: Value, null_is_missing: bool
) -> tuple[Value, Numbers, Numbers] | None:
    """A dict's field, and masks of the lanes that lack it and of those that may."""
    match container, key:
        case Documents(), Constant(str(name)):
            return container.look_up(name, null_is_missing)
        case Dicts(names, field, size), Constant(str() | int() as name):
            value = field(name) if name in names else Constant(None, size)
            return value, np.full(size, name not in names), np.zeros(size, bool)
    return None


def _indexes(value: Value) -> Any:
    if value.kind is not int or (numbers := numbers_of(value)) is None:
        return None
    return numbers if numbers.min() > -_MAX_INDEX and numbers.max() < _MAX_INDEX else None


def _by_character(container: Any) -> tuple[Any, Numbers]:
    """The container, and a mask of the lanes in which its places do not count characters."""
    if isinstance(container, Lists):
        return container, np.zeros(len(container), bool)
    if container.data.max(initial=0) > 127:
        container = dense(container)
    return container, is_wide(container)
