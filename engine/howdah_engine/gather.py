"""The loops that take pairs from the job's code: the only Python of ours that runs per pair.

Each takes up to `count` pairs, and stops early once they hold more than `room` bytes. Whatever
could still change is copied before the next pair is asked for.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from howdah_engine.calls import Pairs, check_pair, not_a_pair
from howdah_engine.snapshots import FIELD_BYTES, SMALL, Frozen, freeze, snapshot

_NOTHING = object()


class Gathered(NamedTuple):
    keys: list[Any]
    values: list[Any]
    has_more: bool
    is_one_value: bool = False  # Every value is the same object.


def gather_for_shuffle(pairs: Pairs, count: int, room: int, role: str) -> Gathered:
    """Keys are checked later, by the column: those that may be keys cannot change."""
    keys: list[Any] = []
    pairs = islice(pairs, count)
    pair: Any = next(pairs, _NOTHING)
    if pair is _NOTHING:
        return Gathered([], [], False)

    # Counting, listing and removing duplicates all give one value again and again.
    same = None
    if type(pair) is tuple and len(pair) == 2 and type(pair[1]) in SMALL:
        key, same = pair
        keys.append(key)
        for pair in pairs:
            if type(pair) is not tuple:
                break
            try:
                key, value = pair
            except ValueError:
                break
            if value is not same:
                break
            keys.append(key)
        else:
            return Gathered(keys, [same] * len(keys), len(keys) == count, True)

    values = [same] * len(keys)
    source: Iterable[Any]
    for source in ((pair,), pairs):
        for pair in source:
            if type(pair) is not tuple:
                check_pair(pair, role)
            try:
                key, value = pair
            except ValueError:
                raise not_a_pair(pair, role) from None
            keys.append(key)
            kind = type(value)
            if kind in SMALL:
                values.append(value)
                continue
            if kind is tuple:
                size = FIELD_BYTES * len(value)
                for field in value:
                    kind = type(field)
                    if kind is str or kind is bytes:
                        size += len(field)
                    elif kind not in SMALL:
                        value = freeze(value)
                        size = len(value)
                        break
                room -= size
            else:
                if kind is not str and kind is not bytes and kind is not Frozen:
                    value = freeze(value)
                room -= len(value)
            values.append(value)
            if room < 0:
                return Gathered(keys, values, True)
    return Gathered(keys, values, len(keys) == count)


def gather_for_output(pairs: Pairs, count: int, room: int, role: str) -> Gathered:
    """Nothing is sorted after this, so a key may be anything that the format can write."""
    keys: list[Any] = []
    values: list[Any] = []
    for pair in islice(pairs, count):
        if type(pair) is not tuple:
            check_pair(pair, role)
        try:
            key, value = pair
        except ValueError:
            raise not_a_pair(pair, role) from None
        if type(key) is str:
            room -= len(key)
        elif type(key) not in SMALL:
            key, size = snapshot(key)
            room -= size
        if type(value) is str:
            room -= len(value)
        elif type(value) not in SMALL:
            value, size = snapshot(value)
            room -= size
        keys.append(key)
        values.append(value)
        if room < 0:
            return Gathered(keys, values, True)
    return Gathered(keys, values, len(keys) == count)
