"""Applies one operation to many lanes, with exactly Python's result.

An operation is a function of Python's own that has no effects, and perhaps a *kernel* that does the
same for whole columns. A kernel knows only some types, and names the lanes that it is unsure of as
*odd*. Python's function does the rest, once for each distinct value. A lane in which that raises is
marked. So `text.lower()` on ["A", "É", None, "É"] is Arrow's for "A", takes one call for both "É",
and marks the third row.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
import pyarrow.compute as pc

from howdah_engine.compiler.lanes import Lanes
from howdah_engine.compiler.room import require_room
from howdah_engine.compiler.values import (
    Array,
    Constant,
    Mixed,
    Parts,
    Text,
    Tuples,
    Value,
    from_objects,
)
from howdah_engine.kernels.arrays import Numbers, to_arrow

# A kernel gives None if it does not know these arguments. It may add a mask of odd lanes, in which
# its result may be anything. It never gets a `Mixed` argument, nor only constants.
Result: TypeAlias = "Value | tuple[Value, Numbers] | None"
Kernel: TypeAlias = Callable[..., Result]

_CALLS_AT_ONCE = 2048
_FAILED = object()


@dataclass(frozen=True)
class Operation:
    python: Callable[..., Any]
    kernel: Kernel | None = None
    # Python gives an iterator, and this gives its items as a list, so it must be used up at once.
    is_lazy: bool = False
    consumes: bool = False  # It only iterates over its arguments, so they may be lazy.
    cost: int = 1  # It takes the interpreter about so many steps.

    def __call__(self, lanes: Lanes, *arguments: Value) -> Value:
        lanes.run.operations += 1
        lanes.run.lane_operations += self.cost * len(lanes)
        return lanes.merge(list(self._parts(lanes, np.arange(len(lanes)), arguments)))

    def _parts(
        self, lanes: Lanes, places: Numbers, arguments: Sequence[Value]
    ) -> Iterator[tuple[Numbers, Value]]:
        if (mixed := next((a for a in arguments if isinstance(a, Mixed)), None)) is not None:
            for own, part in mixed.parts():
                lanes.run.operations += 1
                some = [part if each is mixed else each.take(own) for each in arguments]
                yield from self._parts(lanes, places.take(own), some)
            return
        result = None
        if self.kernel and not all(isinstance(each, Constant) for each in arguments):
            with np.errstate(all="ignore"):
                result = self.kernel(*arguments)
        value, is_odd = result if isinstance(result, tuple) else (result, None)
        if value is not None and (is_odd is None or not is_odd.any()):
            yield places, value
            return
        if value is not None and is_odd is not None:
            if len(sure := np.flatnonzero(~is_odd)):
                yield places.take(sure), value.take(sure)
        else:
            is_odd = np.ones(len(places), bool)
        if lanes.run.marks:  # A marked lane may hold anything, which could take Python any time.
            is_odd = is_odd & ~lanes.run.marked.take(lanes.rows.take(places))
        if len(odd := np.flatnonzero(is_odd)) < len(places):
            places, arguments = places.take(odd), [each.take(odd) for each in arguments]
        if len(places):
            yield from self._in_python(lanes, places, arguments)

    def _in_python(self, lanes: Lanes, places: Numbers, arguments: Sequence[Value]) -> Parts:
        varying = [each for each in arguments if not isinstance(each, Constant)]
        firsts, codes = distinct(varying, len(places))
        # Finding the distinct values takes time, and no step of the interpreter's is saved.
        lanes.run.lose(len(places) * len(varying) // 3 + len(firsts) * (self.cost - 1))
        results: list[Any] = []
        size_bytes = 0
        for start in range(0, len(firsts), _CALLS_AT_ONCE):
            own = firsts[start : start + _CALLS_AT_ONCE]
            some = [each.take(own) for each in arguments]
            lanes.run.lose(sum(each.weight() for each in some))
            results += _results(self.python, [each.objects() for each in some], len(own))
            size_bytes += 16 * sum(map(sys.getsizeof, results[start::16])) * bool(varying)
            require_room(size_bytes // 2)
        if len(firsts) < len(places) and {float, Decimal} & set(map(type, results)):
            # Each call would make a NaN of its own.
            results = [_FAILED if _is_nan(result) else result for result in results]
        if object in set(map(type, results)):
            is_good = np.array([result is not _FAILED for result in results])
            results = [result for result in results if result is not _FAILED]
            good = is_good.take(codes)
            lanes.mark(places[~good])
            places, codes = places[good], (np.cumsum(is_good) - 1).take(codes[good])
        if not results:
            return []
        value = from_objects(results) if varying else Constant(results[0], 1)
        lanes.run.lose(value.weight())
        lanes.run.operations += 4
        return [(places, value.take(codes))]


def _is_nan(value: Any) -> bool:
    return value.is_nan() if type(value) is Decimal else type(value) is float and value != value


def _results(function: Callable[..., Any], arguments: list[list[Any]], count: int) -> list[Any]:
    results: list[Any] = []
    calls = map(function, *arguments) if arguments else (function() for _ in repeat(0, count))
    while len(results) < count:
        try:
            results.extend(calls)  # It keeps what came before an error, and `calls` goes on after.
        except Exception:  # noqa: BLE001 (the interpreter will raise it again)
            results.append(_FAILED)
        else:
            results += [_FAILED] * (len(results) < count)  # The error was a StopIteration.
    return results


def distinct(values: Sequence[Value], size: int) -> tuple[Numbers, Numbers]:
    """A lane for each distinct row of `values`, and each lane's place among those."""
    codes, count = np.zeros(size, np.intp), 1
    for value in (f for v in values for f in (v.fields if isinstance(v, Tuples) else [v])):
        if isinstance(value, Constant):
            continue
        if isinstance(value, Text):
            array = value.binary
        elif isinstance(value, Array) and value.kind is not object:
            array = to_arrow(value.data.view(np.uint8 if value.kind is bool else np.int64))
        else:
            return np.arange(size), np.arange(size)
        encoded = pc.dictionary_encode(array)
        if count > 1:
            both = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
            encoded = pc.dictionary_encode(to_arrow(both))
        codes, count = encoded.indices.to_numpy().astype(np.intp), len(encoded.dictionary)
    firsts = np.empty(count, np.intp)
    firsts[codes] = np.arange(size)
    return firsts, codes
