"""Kernels for `str` and `re`. They know ASCII's case and classes, so other lanes may be odd."""

import csv
import operator
import re
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.compiler.applying import Result
from howdah_engine.compiler.kernels.searching import (
    ASCII,
    Matches,
    byte_class,
    bytes_at,
    count_within,
    dense,
    encoded,
    has_wide_space,
    holds_at,
    in_class,
    is_wide,
    packed,
    runs,
)
from howdah_engine.compiler.room import require_room
from howdah_engine.compiler.values import Array, Constant, Lists, Text, Tuples, Value
from howdah_engine.kernels.arrays import Numbers, binary_scalar, joined, starts_from, to_arrow

_MAX_STRIPPED = 64
_MAX_SET = 2000
_COMPARISONS = {operator.eq: "equal", operator.ne: "not_equal", operator.lt: "less"}
_COMPARISONS |= {operator.le: "less_equal", operator.gt: "greater", operator.ge: "greater_equal"}
# A pattern for one character of a class, or for a run of them, such as [a-z']+ or \b\w+\b.
_CLASS = r"(\[\^?(?:[^][\\]|\\.)+\]|\\[wWdDsS])"
_ONE_OR_RUN, _RUN = re.compile(rf"{_CLASS}\+?"), re.compile(rf"{_CLASS}\+|\\b(\\w)\+\\b")
_PLAIN_RUN = re.compile(rf"{_CLASS}\+")


def split(from_right: bool, *arguments: Value) -> Result:
    match arguments:
        case [Text() as text] | [Text() as text, Constant(None)]:
            text = dense(text)
            return runs(text, _is_not_space), has_wide_space(text)
        case [Text() as text, Constant(str(separator))] if separator:
            most = -1
        case [Text() as text, Constant(str(separator)), Constant(int(most))] if separator:
            if most.bit_length() > 31:
                return None
        case _:
            return None
    matches = Matches(text, separator)
    return matches.pieces(most, from_right), matches.overlap()


def partition(from_right: bool, *arguments: Value) -> Result:
    if not (matches := _matches(arguments)):
        return None
    text, found = matches.text, matches.counts > 0
    start = np.where(found, matches.place(from_right), text.starts if from_right else text.ends)
    end = start + found * matches.size
    bounds = (text.starts, start), (start, end), (end, text.ends)
    return Tuples([Text(text.data, *each) for each in bounds])


def find(from_right: bool, must_find: bool, *arguments: Value) -> Result:
    if not (matches := _matches(arguments)):
        return None
    found = matches.counts > 0
    places = np.where(found, matches.place(from_right) - matches.text.starts, -1)
    return Array(places), is_wide(matches.text) | (~found & must_find)


def count(*arguments: Value) -> Result:
    matches = _matches(arguments)
    return (Array(matches.counts), matches.overlap()) if matches else None


def contains(item: Value, container: Value) -> Result:
    if matches := _matches((container, item)):
        return Array(matches.counts > 0)
    match item, container:
        case Text(), Constant(set() | frozenset() | tuple() | list() | dict() as strings):
            if len(strings) <= _MAX_SET and set(map(type, strings)) == {str}:
                wanted = pa.array(list(map(encoded, strings)), pa.binary())
                return _bools(pc.is_in(item.binary, wanted))
    return None


def has_affix(at_end: bool, *arguments: Value) -> Result:
    match arguments:
        case [Text() as text, Constant(str() | tuple() as given)]:
            affixes = given if isinstance(given, tuple) else (given,)
            if set(map(type, affixes)) == {str}:
                return Array(np.any([_has_affix(text, each, at_end) for each in affixes], axis=0))
    return None


def remove_affix(at_end: bool, *arguments: Value) -> Result:
    match arguments:
        case [Text(data, starts, ends) as text, Constant(str(affix))]:
            cut = _has_affix(text, affix, at_end) * len(encoded(affix))
            return Text(data, starts, ends - cut) if at_end else Text(data, starts + cut, ends)
    return None


def strip(sides: tuple[int, ...], *arguments: Value) -> Result:
    """`sides` has 0 for the left and 1 for the right."""
    match arguments:
        case [Text() as text] | [Text() as text, Constant(None)]:
            table, may_be_wide = byte_class(str.isspace), True
        case [Text() as text, Constant(str(characters))]:
            table, may_be_wide = byte_class(characters.__contains__), not characters.isascii()
        case _:
            return None
    bounds, is_odd = [text.starts.copy(), text.ends.copy()], np.zeros(len(text), bool)
    for side in sides:
        lanes = np.flatnonzero(bounds[0] < bounds[1])
        for _ in range(_MAX_STRIPPED):
            lanes = lanes[in_class(table, text.data.take(bounds[side].take(lanes) - side))]
            if not len(lanes):
                break
            bounds[side][lanes] += -1 if side else 1
            lanes = lanes[bounds[0].take(lanes) < bounds[1].take(lanes)]
        is_odd[lanes] = True
        if may_be_wide:
            is_odd |= bytes_at(text, bounds[side] - side) > 127
    return Text(text.data, *bounds), is_odd


def change_case(first: str, *arguments: Value) -> Result:
    """Change the case of the 26 letters from `first` on."""
    match arguments:
        case [Text() as text]:
            text = dense(text)
            flips = (text.data - ord(first) < 26).view(np.uint8) * 32
            return Text(text.data ^ flips, text.starts, text.ends), is_wide(text)
    return None


def by_arrow(name: str, *arguments: Value) -> Result:
    """A method without arguments, for which Arrow has a function that is right for ASCII."""
    match arguments:
        case [Text() as text]:
            result = pc.call_function(name, [text.binary.view(pa.string())])
            value = _bools(result) if result.type == pa.bool_() else Text.of(result)
            return value, is_wide(text)
    return None


def replace(*arguments: Value) -> Result:
    match arguments:
        case [Text() as text, Constant(str(old)), Constant(str(new))] if old:
            if len(old) == 1 and len(new) < 2 and (old + new).isascii():
                return _translated(text, {ord(old): new})
            require_room(int(text.sizes.sum()) * len(encoded(new)) // len(encoded(old)) // 4)
            return Text.of(pc.replace_substring(text.binary, encoded(old), encoded(new)))
    return None


def translate(*arguments: Value) -> Result:
    match arguments:
        case [Text() as text, Constant(table)] if type(table) is dict and len(table) <= _MAX_SET:
            if all(type(code) is int and code < 128 for code in table):
                return _translated(text, table)
    return None


def find_all(*arguments: Value) -> Result:
    match arguments:
        case [Constant(pattern), Text() as text] if has := _class_of(pattern, _RUN):
            text = dense(text)
            return runs(text, partial(in_class, byte_class(has))), is_wide(text)
    return None


def split_at_runs(*arguments: Value) -> Result:
    """`re.split`."""
    match arguments:
        case [Constant(pattern), Text() as text] if has := _class_of(pattern, _PLAIN_RUN):
            text = packed(text)
            gaps = runs(text, partial(in_class, byte_class(has)))
            items: Any = gaps.flat
            offsets = starts_from(gaps.sizes)
            starts = np.insert(items.ends, offsets[:-1], text.starts)
            ends = np.insert(items.starts, offsets[1:], text.ends)
            return Lists.of(Text(text.data, starts, ends), gaps.sizes + 1), is_wide(text)
    return None


def csv_row(*arguments: Value) -> Result:
    """`next(csv.reader([line]))`, which for a line without quotes is a split at commas."""
    if not isinstance(text := arguments[0], Text):
        return None
    special = np.flatnonzero((text.data == ord('"')) | (text.data <= ord("\r")))
    is_odd = (text.sizes == 0) | (text.sizes >= csv.field_size_limit())
    return Matches(text, ",").pieces(-1, False), is_odd | (count_within(text, special) > 0)


def fill(mark: str, form: Value, *values: Value) -> Result:
    """`%` or `format`, if the form has no marks but plain ones: "%s" or "{}"."""
    if mark == "%s" and isinstance(values[0], Tuples):
        values = tuple(values[0].fields)
    if not (isinstance(form, Constant) and form.kind is str):
        return None
    first, *pieces = form.value.split(mark)
    texts = [value if value.kind is str else to_str(value) for value in values]
    if len(pieces) != len(texts) or None in texts or set("%{}") & set("".join([first, *pieces])):
        return None
    parts: Any = zip(texts, (Constant(piece, len(form)) for piece in pieces), strict=True)
    return concatenate(Constant(first, len(form)), *chain.from_iterable(parts))


def substitute(*arguments: Value) -> Result:
    match arguments:
        case [Constant(pattern), Constant("" | " " as new), Text() as text]:
            has = _class_of(pattern, _ONE_OR_RUN)
            # A run would become one space, and not one for each character.
            if has and not (new and _class_of(pattern, _RUN)):
                value = _translated(text, {ord(each): new for each in ASCII if has(each)})
                return value and (value, is_wide(text))
    return None


def join(*arguments: Value) -> Result:
    match arguments:
        case [Constant(str(separator)), Lists(Text()) as lists]:
            items, between = lists.flat, encoded(separator)
            assert isinstance(items, Text)
            require_room(len(items) * len(between))
            offsets = to_arrow(starts_from(lists.sizes).astype(np.int32))
            array = pa.ListArray.from_arrays(offsets, items.binary)
            return Text.of(pc.binary_join(array, binary_scalar(between)))
    return None


def concatenate(*parts: Value) -> Result:
    if any(part.kind is not str for part in parts):
        return None
    cells = [_cell(part) for part in parts]
    require_room(sum(len(c) * len(parts[0]) if type(c) is bytes else c.nbytes for c in cells))
    return Text.of(joined(*cells))


def to_str(*arguments: Value) -> Result:
    """`str(x)`, or `format(x, "")`."""
    match arguments:
        case [Text() as text]:
            return text
        case [Array(data) as value] if value.kind is int:
            return Text.of(to_arrow(data).cast(pa.string()))
    return None


def compare(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Result:
    if left.kind is not str or right.kind is not str:
        return None
    match left, right:
        case Text(), Constant(other) if function in (operator.eq, operator.ne) and len(other) < 4:
            is_equal = (left.sizes == len(encoded(other))) & _has_affix(left, other, False)
            return Array(function(is_equal, True))
    cells = [binary_scalar(c) if type(c) is bytes else c for c in map(_cell, (left, right))]
    return _bools(pc.call_function(_COMPARISONS[function], cells))


def lengths(text: Text) -> Numbers:
    if text.data.max(initial=0) < 128:
        return text.sizes
    text = dense(text)
    return text.sizes - count_within(text, np.flatnonzero(text.data >> 6 == 2))


def _is_not_space(data: Numbers) -> Numbers:
    return (data - 9 > 4) & (data - 28 > 4)  # Bytes wrap around, so these are 9-13 and 28-32.


def _cell(value: Any) -> Any:
    return value.binary if isinstance(value, Text) else encoded(value.value)


def _bools(array: pa.Array) -> Array:
    return Array(array.to_numpy(zero_copy_only=False))


def _matches(arguments: tuple[Value, ...]) -> Matches | None:
    match arguments:
        case [Text() as text, Constant(str(part))] if part:
            return Matches(text, part)
    return None


def _has_affix(text: Text, affix: str, at_end: bool) -> Numbers:
    data = encoded(affix)
    return holds_at(text, text.ends - len(data) if at_end else text.starts, data)


def _translated(text: Text, table: dict[int, Any]) -> Text | None:
    """Apply a table that has only ASCII keys, if it gives at most one ASCII character for each."""
    try:
        results = [character.translate(table) for character in ASCII]
    except (TypeError, ValueError):
        return None
    if max(map(len, results)) > 1 or not "".join(results).isascii():
        return None
    dropped = bytes(code for code, result in enumerate(results) if not result)
    text = packed(text) if dropped else dense(text)
    mapping = bytes(ord(result or "\0") for result in results) + bytes(range(128, 256))
    data = np.frombuffer(text.data.tobytes().translate(mapping, dropped), np.uint8)
    if len(data) == len(text.data):
        return Text(data, text.starts, text.ends)
    is_dropped = in_class(bytes(code in dropped for code in range(256)), text.data)
    offsets = np.append(text.starts, len(text.data))
    offsets -= np.flatnonzero(is_dropped).searchsorted(offsets)
    return Text(data, offsets[:-1], offsets[1:])


def _class_of(pattern: Any, form: re.Pattern[str]) -> Callable[[str], object] | None:
    """A test for one character of the pattern's class, if the pattern has this form."""
    source, flags = (
        (pattern.pattern, pattern.flags) if type(pattern) is re.Pattern else (pattern, 0)
    )
    if type(source) is not str or flags & re.VERBOSE or not (found := form.fullmatch(source)):
        return None
    try:
        return re.compile(found[found.lastindex or 0], flags).fullmatch
    except re.error:
        return None
