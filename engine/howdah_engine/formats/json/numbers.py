"""Keeps a `@batch` mapper's number columns from depending on where batches fall.

JSON has one kind of number, and Arrow has two. Were each batch typed by its own values, the 7 in

    {"price": 7}
    {"price": 7.5}

would be a double if both lines share a batch, and an int64 if not, which `pc.divide` treats
otherwise. So the plan samples the input for *float fields*, which are doubles in every batch. In
any other field a whole number is always an int64, and a batch that mixes in floats is refused.

A field is named by its path, such as "order.price". The items of a list have the list's path.
"""

from collections.abc import Iterator, Set
from itertools import chain
from typing import Any

import pyarrow as pa

from howdah_engine.formats.arrow.casting import field_path
from howdah_engine.formats.arrow.escape import escape
from howdah_engine.formats.arrow.inference import to_columns


def number_types(values: list[Any], path: str = "") -> Iterator[tuple[str, set[type]]]:
    """Each field of parsed values, with those of `int` and `float` that it holds."""
    kinds = set(map(type, values))
    yield path, kinds & {int, float}
    if dict in kinds:
        for name, column in to_columns([each for each in values if type(each) is dict]).items():
            yield from number_types(column, field_path(path, escape(name)))
    if list in kinds:
        lists = (each for each in values if type(each) is list)
        yield from number_types(list(chain.from_iterable(lists)), path)


def with_doubles(kind: pa.DataType, floats: Set[str], path: str = "") -> pa.DataType:
    """The type with doubles in place of the integers in these fields."""
    if pa.types.is_struct(kind):
        return pa.struct(
            field.with_type(with_doubles(field.type, floats, field_path(path, field.name)))
            for field in kind
        )
    if pa.types.is_list(kind):
        return pa.list_(with_doubles(kind.value_type, floats, path))
    return pa.float64() if pa.types.is_integer(kind) and path in floats else kind
