"""Finds a difference between two runs on one sample. Each function words it, or returns ""."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import starmap, zip_longest
from math import isclose
from operator import itemgetter
from typing import Any

import pyarrow as pa

from howdah.trial.runs import Run
from howdah_engine.columnar.columns import values_of
from howdah_engine.formats.base import Column, as_list
from howdah_engine.protocol.errors import show

Columns = list[tuple[Column, Column]]
Shape = tuple[
    str, list[float], Any
]  # A pair's text without its floats, those floats, and the pair.

_ADDRESS = re.compile(r" at 0x[0-9a-f]+>")
_FRACTION = re.compile(r"-?\d+(?:(?:\.\d+)?e[-+]\d+|\.\d+)")
_NOTHING = "nothing"


def mapped(first: Run, second: Run) -> str:
    """Compare what the maps gave, to the last digit and in order."""
    if not (first.pairs or second.pairs):
        pairs = [] if _are_equal(first.written, second.written) else _unequal(first, second)
    else:
        one, other = ([(b.keys.column, b.values) for b in run.pairs] for run in (first, second))
        if _are_equal(one, other):
            return ""
        objects = ([(values_of(k), values_of(v)) for k, v in each] for each in (one, other))
        pairs = _unequal_pairs(*objects)
    changes = (_worded(one, other) for one, other in pairs if _text(one) != _text(other))
    return next(changes, "")


def written(first: Run, second: Run) -> str:
    """Compare the outputs, in any order. Sums of floats may round differently."""
    if _are_equal(first.written, second.written):
        return ""
    sides = list(zip(*_unequal(first, second), strict=True)) or [(), ()]
    one, other = (sorted(map(_shape, side), key=itemgetter(0, 1)) for side in sides)
    odd = ((a[2], b[2]) for a, b in zip(one, other, strict=True) if not _are_close(a, b))
    return next(starmap(_worded, odd), "")


def pairs_of(columns: Columns) -> Iterable[tuple[Any, Any]]:
    for keys, values in columns:
        yield from zip(as_list(keys), as_list(values), strict=True)


def _are_equal(first: Columns, second: Columns) -> bool:
    """The quick test, on whole columns. Equal pairs may fail it."""
    with suppress(TypeError, ValueError):
        if all(isinstance(column, pa.Array) for each in first + second for column in each):
            one, other = (
                list(map(pa.chunked_array, zip(*each, strict=True))) for each in (first, second)
            )
            return bool(one == other)
    return False


def _unequal(first: Run, second: Run) -> list[tuple[Any, Any]]:
    return _unequal_pairs(first.written, second.written)


def _unequal_pairs(first: Columns, second: Columns) -> list[tuple[Any, Any]]:
    both = zip_longest(pairs_of(first), pairs_of(second), fillvalue=_NOTHING)
    return [(one, other) for one, other in both if not _is_same(one, other)]


def _is_same(one: Any, other: Any) -> bool:
    try:
        return bool(one == other)
    except Exception:  # noqa: BLE001 - an array has no truth value, and objects may raise anything.
        return False


def _text(pair: Any) -> str:
    """Where `==` fails, as for NaN or an object without one, equal pairs still look the same."""
    return _ADDRESS.sub(">", repr(pair))


def _shape(pair: Any) -> Shape:
    text = _text(pair)
    return _FRACTION.sub("0.0", text), list(map(float, _FRACTION.findall(text))), pair


def _are_close(one: Shape, other: Shape) -> bool:
    is_close = partial(isclose, rel_tol=1e-9, abs_tol=1e-9)
    return one[0] == other[0] and all(map(is_close, one[1], other[1]))


def _worded(one: Any, other: Any) -> str:
    return ", and then ".join(each if each is _NOTHING else show(each) for each in (one, other))
