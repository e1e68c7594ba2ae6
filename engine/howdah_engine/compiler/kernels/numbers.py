"""Kernels for arithmetic. NumPy's integers wrap and its floats raise nothing, unlike Python's."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from howdah_engine.compiler.applying import Result
from howdah_engine.compiler.values import Array, Constant, Text, Value, merge
from howdah_engine.kernels.arrays import Numbers
from howdah_engine.kernels.parse_numbers import parse_numbers

_SAFE_INT = 2.0**62  # An estimate below this proves that the true result fits in 64 bits.
_EXACT_INT = 2**53  # Up to here, each integer is a float.
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)


def numbers_of(value: Value) -> Any:
    """An array or a scalar of 64-bit integers or floats, or None. A bool counts as an integer."""
    if value.kind not in (bool, int, float):
        return None
    if isinstance(value, Array):
        return value.data.astype(np.int64) if value.kind is bool else value.data
    assert isinstance(value, Constant)
    if value.kind is float:
        return np.float64(value.value)
    return np.int64(value.value) if abs(value.value) < _SAFE_INT else None


def arithmetic(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Result:
    a, b = numbers_of(left), numbers_of(right)
    if a is None or b is None:
        return None
    result = function(a, b)
    if float in (left.kind, right.kind):
        is_odd = ~np.isfinite(result)
    elif function in _DIVISIONS:
        is_odd = _is_inexact(a) | _is_inexact(b) | (b == 0) | np.zeros(len(result), bool)
    else:
        is_odd = np.abs(function(a.astype(float), b.astype(float))) >= _SAFE_INT
    return Array(result), is_odd


def compare(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Result:
    a, b = numbers_of(left), numbers_of(right)
    if a is None or b is None:
        return None
    result = Array(function(a, b))
    if (left.kind is float) == (right.kind is float):
        return result
    return result, _is_inexact(b if left.kind is float else a) | np.zeros(len(result), bool)


def bitwise(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Result:
    a, b = numbers_of(left), numbers_of(right)
    if a is None or b is None or float in (left.kind, right.kind):
        return None
    return Array(function(a, b).astype(bool if left.kind is right.kind is bool else int))


def choose(beats: Callable[[Any, Any], Any], first: Value, second: Value) -> Result:
    """`min` or `max` of two, which keeps the type of the one that it picks."""
    result = compare(beats, second, first)
    is_second, is_odd = result if isinstance(result, tuple) else (result, np.zeros(1, bool))
    if not isinstance(is_second, Array) or _is_nan(first) or _is_nan(second):
        return None
    firsts, seconds = np.flatnonzero(~is_second.data), np.flatnonzero(is_second.data)
    parts = [(firsts, first.take(firsts)), (seconds, second.take(seconds))]
    return merge(len(first), parts), is_odd


def signed(function: Callable[[Any], Any], value: Value) -> Result:
    """`-x`, `+x` or `abs(x)`."""
    if (data := numbers_of(value)) is None:
        return None
    return Array(function(data)), data == np.iinfo(np.int64).min


def whole(rounding: Callable[[Any], Any], *arguments: Value) -> Result:
    """`int`, `round`, `floor` or `ceil` of one number."""
    if len(arguments) != 1 or (data := numbers_of(arguments[0])) is None:
        return None
    if data.dtype == int:
        return Array(data)
    return Array(rounding(data).astype(int)), np.abs(data) >= _SAFE_INT


def to_int(*arguments: Value) -> Result:
    return _parsed(int, arguments) or whole(np.trunc, *arguments)


def to_float(*arguments: Value) -> Result:
    if len(arguments) == 1 and (data := numbers_of(arguments[0])) is not None:
        return Array(data.astype(float))
    return _parsed(float, arguments)


def rounded(*arguments: Value) -> Result:
    match arguments:
        case [Array(data) as value, Constant(int(digits))] if value.kind is float:
            if not 0 <= digits <= 15:
                return None
            # The product is slightly off, which matters only close to a half. The quotient of two
            # exact numbers is the float that is nearest to the decimal, as Python's result is.
            scaled = data * 10**digits
            near = np.rint(scaled)
            is_sure = (np.abs(scaled) < 2**40) & (np.abs(scaled - near) < 0.499)
            return Array(near / 10**digits), ~is_sure
    return whole(np.rint, *arguments)


def square_root(*arguments: Value) -> Result:
    if len(arguments) != 1 or (data := numbers_of(arguments[0])) is None:
        return None
    return Array(np.sqrt(data)), data < 0


def is_nan(*arguments: Value) -> Result:
    if len(arguments) == 1 and numbers_of(arguments[0]) is not None:
        return Constant(False, len(arguments[0]))
    return None


def _parsed(kind: type, arguments: tuple[Value, ...]) -> Result:
    match arguments:
        case [Text() as text]:
            numbers, is_odd = parse_numbers(text.binary, kind)
            return Array(numbers), is_odd
    return None


def _is_nan(value: Value) -> bool:
    return isinstance(value, Constant) and value.value != value.value


def _is_inexact(integers: Any) -> Numbers:
    return (integers > _EXACT_INT) | (integers < -_EXACT_INT)  # type: ignore[no-any-return]
