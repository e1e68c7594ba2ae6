"""What an expression is worth in each of many evaluations, or *lanes*, with Python's exact types.

    Constant   one object in every lane        Tuples    tuples of one length, field by field
    Array      numbers, bools, dates or times  Dicts     dicts with the same keys, field by field
    Text       strings, as ranges of UTF-8     Lists     lists, as ranges of one value's lanes
    Objects    any Python objects              Mixed     several of the others, lane by lane

A value never changes. A NaN is always among `Objects`, since `x in [x]` depends on its identity.

>>> value = from_objects([1, "a", 2])
>>> [(lanes.tolist(), type(part).__name__) for lanes, part in value.parts()], value.objects()
([([0, 2], 'Array'), ([1], 'Text')], [1, 'a', 2])
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache, cached_property
from itertools import chain, compress, pairwise, repeat
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.compiler.room import BYTES_PER_LANE, require_room
from howdah_engine.kernels.arrays import (
    Numbers,
    cut_ranges,
    data_of,
    offsets_of,
    ranges,
    starts_from,
)

Parts: TypeAlias = Sequence[tuple[Numbers, Any]]  # Values, each with the lanes that it fills.

CHANGEABLE = (list, set, dict)
_KINDS = {"bool": bool, "int64": int, "float64": float}
_KINDS |= {"datetime64[D]": date, "datetime64[us]": datetime, "timedelta64[us]": timedelta}
_TYPES = {np.dtype(name): kind for name, kind in _KINDS.items()}


class Value:
    kind: type = object  # The exact type in every lane, or `object` if that is not known.

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, lanes: Numbers) -> "Value":
        raise NotImplementedError

    def objects(self) -> list[Any]:
        raise NotImplementedError

    def parts(self) -> Parts:
        """The value as parts that are not `Mixed`."""
        return [(np.arange(len(self)), self)]

    def weight(self) -> int:
        """Roughly how many objects `objects` makes."""
        return len(self)

    def shape(self) -> Hashable:
        """Values of one shape can be joined."""
        return type(self), self.kind

    @classmethod
    def join(cls, size: int, parts: Parts) -> "Value":
        raise NotImplementedError


@dataclass(eq=False)
class Constant(Value):
    value: Any
    size: int

    def __post_init__(self) -> None:
        self.kind = type(self.value)

    def __len__(self) -> int:
        return self.size

    def take(self, lanes: Numbers) -> "Constant":
        return Constant(self.value, len(lanes))

    def objects(self) -> list[Any]:
        return [self.value] * self.size

    def weight(self) -> int:
        return 0

    def shape(self) -> Hashable:
        return id(self.value)

    @classmethod
    def join(cls, size: int, parts: Parts) -> Value:
        return Constant(parts[0][1].value, size)

    def spread(self) -> Value:
        """The same as a column, if its type has one."""
        if self.kind in (*_TYPES.values(), str, tuple, list):
            return from_objects([self.value]).take(np.zeros(self.size, np.intp))
        return self


@dataclass(eq=False)
class Array(Value):
    data: Numbers

    def __post_init__(self) -> None:
        self.kind = _TYPES.get(self.data.dtype, object)

    def __len__(self) -> int:
        return len(self.data)

    def take(self, lanes: Numbers) -> Self:
        return type(self)(self.data.take(lanes))

    def objects(self) -> list[Any]:
        return self.data.tolist()  # type: ignore[no-any-return]

    @classmethod
    def join(cls, size: int, parts: Parts) -> Value:
        return cls(_scatter(size, [(lanes, part.data) for lanes, part in parts]))


class Objects(Array):
    @classmethod
    def of(cls, objects: Sequence[Any]) -> "Objects":
        return cls(np.fromiter(objects, object, len(objects)))


@dataclass(eq=False)
class Text(Value):
    """Lane `i` is `data[starts[i]:ends[i]]`, in UTF-8 with `surrogatepass`."""

    data: Numbers
    starts: Numbers
    ends: Numbers
    kind = str

    @staticmethod
    def of(array: pa.Array) -> "Text":
        """`array` holds strings or their bytes, and no null."""
        offsets = offsets_of(array).astype(np.intp)
        data = data_of(array)[offsets[0] : offsets[-1]]
        offsets -= offsets[0]
        text = Text(data, offsets[:-1], offsets[1:])
        vars(text)["binary"] = array.view(pa.binary())
        return text

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def sizes(self) -> Numbers:
        return self.ends - self.starts

    @cached_property
    def binary(self) -> pa.Array:
        require_room(int(self.sizes.sum()))
        return cut_ranges(self.data, self.starts, self.ends)

    def take(self, lanes: Numbers) -> "Text":
        return Text(self.data, self.starts.take(lanes), self.ends.take(lanes))

    def objects(self) -> list[Any]:
        return columns.values_of(self.binary.view(pa.string()))

    @classmethod
    def join(cls, size: int, parts: Parts) -> Value:
        buffers, starts, ends = _join_ranges(size, parts, lambda part: part.data)
        require_room(sum(map(len, buffers)))
        return Text(np.concatenate(buffers) if len(buffers) > 1 else buffers[0], starts, ends)


@dataclass(eq=False)
class Lists(Value):
    """Lane `i` is the list of the lanes `starts[i]` up to `ends[i]` of `items`."""

    items: Value
    starts: Numbers
    ends: Numbers
    kind = list

    @staticmethod
    def of(items: Value, sizes: Numbers) -> "Lists":
        """The first list has the first `sizes[0]` items, and so on."""
        offsets = starts_from(sizes)
        assert offsets[-1] == len(items)
        lists = Lists(items, offsets[:-1], offsets[1:])
        vars(lists).update(flat=items, sizes=sizes)
        return lists

    @staticmethod
    def owned(items: Value, owners: Numbers, size: int) -> "Lists":
        """`owners` has each item's lane, of `size`, and never falls."""
        lists = Lists.of(items, np.bincount(owners, minlength=size))
        vars(lists)["owners"] = owners
        return lists

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def sizes(self) -> Numbers:
        return self.ends - self.starts

    @cached_property
    def flat(self) -> Value:
        """The items of all lanes, end to end."""
        require_room(BYTES_PER_LANE * int(self.sizes.sum()))
        return self.items.take(ranges(self.starts, self.sizes))

    @cached_property
    def owners(self) -> Numbers:
        """The lane that each item of `flat` belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, lanes: Numbers) -> "Lists":
        return Lists(self.items, self.starts.take(lanes), self.ends.take(lanes))

    def objects(self) -> list[Any]:
        items = self.flat.objects() if len(self.flat) else []
        return [items[start:end] for start, end in pairwise(starts_from(self.sizes).tolist())]

    def weight(self) -> int:
        return len(self) + self.flat.weight()

    @classmethod
    def join(cls, size: int, parts: Parts) -> Value:
        items, starts, ends = _join_ranges(size, parts, lambda part: part.items)
        return Lists(concat(items), starts, ends)


@dataclass(eq=False)
class Tuples(Value):
    fields: Sequence[Value]  # There is at least one.
    kind = tuple

    def __len__(self) -> int:
        return len(self.fields[0])

    def take(self, lanes: Numbers) -> "Tuples":
        return Tuples([field.take(lanes) for field in self.fields])

    def objects(self) -> list[Any]:
        return list(zip(*(field.objects() for field in self.fields), strict=True))

    def weight(self) -> int:
        return len(self) + sum(field.weight() for field in self.fields)

    def shape(self) -> Hashable:
        return tuple, len(self.fields)

    @classmethod
    def join(cls, size: int, parts: Parts) -> Value:
        numbers = range(len(parts[0][1].fields))
        return Tuples([merge(size, [(at, p.fields[n]) for at, p in parts]) for n in numbers])


@dataclass(eq=False)
class Dicts(Value):
    """A field is worked out only once it is asked for, since a row may have very many."""

    names: tuple[Any, ...]  # There is at least one, and each is a `str` or an `int`.
    field: Callable[[Any], Value]
    size: int
    kind = dict

    def __len__(self) -> int:
        return self.size

    def take(self, lanes: Numbers) -> "Dicts":
        return Dicts(self.names, cache(lambda name: self.field(name).take(lanes)), len(lanes))

    def objects(self) -> list[Any]:
        rows = Tuples(list(map(self.field, self.names))).objects()
        return list(map(dict, map(zip, repeat(self.names), rows)))

    def weight(self) -> int:
        return len(self) * (1 + len(self.names))

    def shape(self) -> Hashable:
        return dict, self.names

    @classmethod
    def join(cls, size: int, parts: Parts) -> Value:
        field = cache(lambda name: merge(size, [(at, part.field(name)) for at, part in parts]))
        return Dicts(parts[0][1].names, field, size)


@dataclass(eq=False)
class Mixed(Value):
    """Lane `i` is lane `places[i]` of `variants[codes[i]]`."""

    variants: Sequence[Value]
    codes: Numbers
    places: Numbers

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, lanes: Numbers) -> Value:
        codes, places = self.codes.take(lanes), self.places.take(lanes)
        if len(codes) and (codes == codes[0]).all():
            return self.variants[int(codes[0])].take(places)
        return Mixed(self.variants, codes, places)

    def objects(self) -> list[Any]:
        parts = [(lanes, Objects.of(part.objects())) for lanes, part in self.parts()]
        return Objects.join(len(self), parts).objects()

    def parts(self) -> Parts:
        found = (np.flatnonzero(self.codes == code) for code in range(len(self.variants)))
        pairs = zip(found, self.variants, strict=True)
        return [(lanes, each.take(self.places.take(lanes))) for lanes, each in pairs if len(lanes)]


def merge(size: int, parts: Parts) -> Value:
    """One value from parts that fill each of `size` lanes once."""
    flat: list[tuple[Numbers, Value]] = []
    for lanes, value in parts:
        if isinstance(value, Mixed):
            flat += [(lanes.take(own), part) for own, part in value.parts()]
        elif len(lanes):
            flat.append((lanes, value))
    if not flat:
        return Constant(None, 0)
    if len({part.shape() for _, part in flat}) > 1:
        flat = [(at, part.spread() if isinstance(part, Constant) else part) for at, part in flat]
    shapes: dict[Hashable, list[tuple[Numbers, Value]]] = {}
    for lanes, part in flat:
        shapes.setdefault(part.shape(), []).append((lanes, part))
    if len(shapes) == 1:
        return flat[0][1].join(size, flat)
    codes, places, variants = np.empty(size, np.int32), np.empty(size, np.intp), []
    for code, alike in enumerate(shapes.values()):
        lanes = np.concatenate([at for at, _ in alike])
        codes[lanes], places[lanes] = code, np.arange(len(lanes))
        variants.append(concat([part for _, part in alike]))
    return Mixed(variants, codes, places)


def concat(values: Sequence[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    offsets = starts_from(np.array(list(map(len, values)), np.intp))
    require_room(BYTES_PER_LANE * offsets[-1] // 4)
    spans = (np.arange(start, end) for start, end in pairwise(offsets))
    return merge(int(offsets[-1]), list(zip(spans, values, strict=True)))


def from_objects(objects: Sequence[Any], depth: int = 0) -> Value:
    kinds = dict.fromkeys(map(type, objects))
    if len(kinds) > 1:
        parts = []
        for kind in kinds:
            is_own = [type(each) is kind for each in objects]
            own = from_objects(list(compress(objects, is_own)), depth)
            parts.append((np.flatnonzero(is_own), own))
        return merge(len(objects), parts)
    kind = next(iter(kinds), type(None))
    if kind is type(None):
        return Constant(None, len(objects))
    if kind is str:
        return Text.of(columns.column_of_kind(objects, str))
    if kind in _TYPES.values() and kind is not timedelta:
        column = columns.column_of_kind(objects, kind)
        if pa.types.is_primitive(column.type) and column.type != pa.uint64():
            data = column.to_numpy(zero_copy_only=False)
            return with_nans(data, objects) if kind is float else Array(data)
    elif kind is list and depth < columns.MAX_DEPTH:
        sizes = np.fromiter(map(len, objects), np.intp, len(objects))
        require_room(BYTES_PER_LANE * int(sizes.sum()))
        return Lists.of(from_objects(list(chain.from_iterable(objects)), depth + 1), sizes)
    elif kind is tuple and depth < columns.MAX_DEPTH:
        width, *others = set(map(len, objects))
        if not others and 0 < width <= columns.MAX_FIELDS:
            return Tuples([from_objects(each, depth + 1) for each in zip(*objects, strict=True)])
    return Objects.of(objects)


def with_nans(floats: Numbers, objects: Any = None) -> Value:
    """`objects` are the same floats, if they are Python's already."""
    if not (is_nan := np.isnan(floats)).any():
        return Array(floats)
    nans, rest = np.flatnonzero(is_nan), np.flatnonzero(~is_nan)
    own = [objects[lane] for lane in nans] if objects else floats[nans].tolist()
    return merge(len(floats), [(rest, Array(floats[rest])), (nans, Objects.of(own))])


def _scatter(size: int, parts: Parts) -> Numbers:
    data = np.empty(size, parts[0][1].dtype)
    for lanes, own in parts:
        data[lanes] = own
    return data


def _join_ranges(
    size: int, parts: Parts, store_of: Callable[[Any], Any]
) -> tuple[list[Any], Numbers, Numbers]:
    """The parts' distinct stores, and each lane's range in those once they lie end to end."""
    stores = {id(store): store for store in (store_of(part) for _, part in parts)}
    shifts = dict(zip(stores, np.cumsum([0, *map(len, stores.values())]), strict=False))
    starts = [(lanes, part.starts + shifts[id(store_of(part))]) for lanes, part in parts]
    ends = [(lanes, part.ends + shifts[id(store_of(part))]) for lanes, part in parts]
    return list(stores.values()), _scatter(size, starts), _scatter(size, ends)
