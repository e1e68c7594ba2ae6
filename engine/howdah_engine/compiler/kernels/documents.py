"""Kernels for JSON. Arrow parses only the fields that the function names, and checks the rest.

Arrow cannot tell a null from a missing field, nor 7 from 7.0. Where that matters and the text does
not settle it, Python parses the line, as it does for any use of a whole object.
"""

import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from howdah_engine.compiler.applying import Result
from howdah_engine.compiler.arrow import from_arrow
from howdah_engine.compiler.kernels.searching import bytes_at, count_within
from howdah_engine.compiler.values import (
    Array,
    Constant,
    Lists,
    Parts,
    Text,
    Value,
    from_objects,
    merge,
)
from howdah_engine.kernels.arrays import Numbers, binary_parts, joined

PARSE_WEIGHT = 12  # Parsing a line in Python takes about as long as making so many objects.
_SAMPLE_LINES = 32
_SLICES = 16  # One line that Arrow refuses leaves only its own slice to Python.
_MAX_DEPTH = 8
_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_TOO_MANY = 600  # Python may refuse an integer with more digits, or lists with more levels.
_BLOCK_BYTES = 256 << 10  # Arrow is quickest with what fits in the CPU's cache.
_NOT_JSON = re.compile(rb"NaN|Inf(?:inity)?[^a-z]")


@dataclass
class Fields:
    """What one call of a parser keeps from batch to batch."""

    names: set[str]  # These are parsed, at any depth. One that is missed is added.
    schema: "pa.Schema | None" = None  # It is found anew once it has not fitted.


@dataclass(eq=False)
class _Lines:
    """One batch's lines, end to end."""

    data: bytes
    fields: Fields

    @cached_property
    def _spells_names_out(self) -> bool:
        return b"\\" not in self.data or not re.search(rb"\\u00[2-7]", self.data)

    def search(self, name: str, value: bytes) -> re.Match[bytes] | None:
        quoted = re.escape(f'{name}"'.encode(errors="surrogatepass"))
        return re.search(rb"%s\s*+:\s*+%s" % (quoted, value), self.data)

    def never_has(self, name: str, value: bytes) -> bool:
        """Whether the text proves that no field of this name, at any depth, starts so."""
        is_simple = re.fullmatch(r"[-\w @$.]+", name, re.ASCII) and self._spells_names_out
        return bool(is_simple) and not self.search(name, value)


@dataclass(eq=False)
class _Node:
    """All values at one path. `exact` has Python parse those at some places."""

    lines: _Lines
    array: pa.Array
    name: str  # It is "" for a whole line, and for the items of a list.
    exact: Callable[[Numbers], list[Any]]
    _children: dict[str, "_Node"] = field(default_factory=dict)

    @cached_property
    def is_null(self) -> Numbers:
        return self.array.is_null().to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]

    def child(self, name: str) -> "_Node":
        if name not in self._children:
            array = self.array.flatten()[self.array.type.get_field_index(name)]
            self._children[name] = _Node(
                self.lines, array, name, lambda at: [each[name] for each in self.exact(at)]
            )
        return self._children[name]

    def value(self, places: Numbers) -> Value:
        """A missing field is None too."""
        if self.array.null_count and (is_null := self.is_null.take(places)).any():
            nulls, rest = np.flatnonzero(is_null), np.flatnonzero(~is_null)
            parts = [(nulls, Constant(None, len(nulls))), (rest, self.value(places.take(rest)))]
            return merge(len(places), parts)
        if pa.types.is_struct(self.array.type):
            return Documents(self, places)
        if pa.types.is_list(self.array.type):
            return self._lists(places)
        value = from_arrow(self.array.take(places))
        if isinstance(value, Array) and value.kind is float:
            is_whole = value.data == np.floor(value.data)
            if is_whole.any() and not self.lines.never_has(self.name, rb"-?\d++[^.eE]"):
                whole, rest = np.flatnonzero(is_whole), np.flatnonzero(~is_whole)
                exact = from_objects(self.exact(places.take(whole)))
                return merge(len(places), [(whole, exact), (rest, value.take(rest))])
        return value

    def _lists(self, places: Numbers) -> Lists:
        lists = self.array.take(places)
        sizes = np.diff(lists.offsets.to_numpy()).astype(np.intp)

        def exact(at: Numbers) -> list[Any]:
            owners = result.owners.take(at)
            numbers = (at - result.starts.take(owners)).tolist()
            return list(map(list.__getitem__, self.exact(places.take(owners)), numbers))

        result = Lists.of(Constant(None, int(sizes.sum())), sizes)
        items = _Node(self.lines, lists.flatten(), "", exact)
        return Lists.of(items.value(np.arange(len(items.array))), sizes)


@dataclass(eq=False)
class Documents(Value):
    """JSON objects."""

    node: _Node
    places: Numbers
    kind = dict

    def __len__(self) -> int:
        return len(self.places)

    def take(self, lanes: Numbers) -> "Documents":
        return Documents(self.node, self.places.take(lanes))

    def objects(self) -> list[Any]:
        return self.node.exact(self.places)

    def weight(self) -> int:
        return PARSE_WEIGHT * len(self)

    def shape(self) -> Hashable:
        return Documents, id(self.node)

    @classmethod
    def join(cls, size: int, parts: Parts) -> Value:
        places: Any = Array.join(size, [(lanes, Array(part.places)) for lanes, part in parts])
        return Documents(parts[0][1].node, places.data)

    def look_up(self, name: str, null_is_missing: bool) -> tuple[Value, Numbers, Numbers] | None:
        """A field's values, and masks of the lanes that lack it and of those that may."""
        lines, none = self.node.lines, np.zeros(len(self), bool)
        if name not in self.node.array.type.names:
            if lines.never_has(name, b""):
                return Constant(None, len(self)), ~none, none
            lines.fields.names.add(name)
            lines.fields.schema = None
            return None
        child = self.node.child(name)
        value, is_null = child.value(self.places), child.is_null.take(self.places)
        is_sure = null_is_missing or not is_null.any() or lines.never_has(name, b"n")
        return (value, is_null, none) if is_sure else (value, none, is_null)

    def truth(self) -> Result:
        is_empty = np.ones(len(self), bool)
        for name in self.node.array.type.names:
            is_empty &= self.node.child(name).is_null.take(self.places)
        return Constant(True, len(self)), is_empty


def parse(loads: Callable[[str], Any], fields: Fields, *arguments: Value) -> Result:
    """`loads` is Python's parser."""
    if len(arguments) != 1 or not isinstance(text := arguments[0], Text):
        return None
    # Arrow ignores line ends. If braces open and close each line, no object can span two.
    is_object = (bytes_at(text, text.starts) == ord("{")) & (text.sizes > 1)
    is_object &= bytes_at(text, text.ends - 1) == ord("}")
    is_object &= ~_may_be_too_much(text)
    if not len(lanes := np.flatnonzero(is_object)):
        return None
    objects = text if len(lanes) == len(text) else text.take(lanes)
    data, offsets = _with_line_ends(objects)
    lines = _Lines(data, fields)
    if (schema := fields.schema) is None:
        kind = _type_of(_sample(loads, lines, objects, offsets), fields.names, 0)
        schema = fields.schema = pa.schema(kind or [])
    if (whole := _by_arrow(data, offsets, schema)) is not None:
        arrays = [whole]
    else:
        arrays, fields.schema = [], None
        for own in np.array_split(np.arange(len(lanes)), min(_SLICES, len(lanes))):
            part = _by_arrow(data, offsets[own[0] : own[-1] + 2], schema)
            is_object[lanes.take(own)] = part is not None
            arrays += [] if part is None else [part]
        if not arrays:
            return None
        objects = text.take(np.flatnonzero(is_object))
    array = pa.concat_arrays(arrays) if len(arrays) > 1 else arrays[0]
    root = _Node(lines, array, "", lambda at: list(map(loads, objects.take(at).objects())))
    return Documents(root, np.cumsum(is_object) - 1), ~is_object


def _may_be_too_much(text: Text) -> Numbers:
    """Whether each lane may hold a longer integer, or nest more deeply, than Python reads."""
    if text.sizes.max() <= _TOO_MANY:
        return np.zeros(len(text), bool)
    # So many digits in a row must fill a block of half that size.
    size = _TOO_MANY // 2
    blocks = text.data[: len(text.data) // size * size].reshape(-1, size)
    numbers = size * np.flatnonzero((blocks - 48).max(axis=1) < 10)
    brackets = np.flatnonzero(text.data | 32 == ord("{"))  # This takes "[" too.
    return (count_within(text, numbers) > 0) | (count_within(text, brackets) > _TOO_MANY)


def _with_line_ends(text: Text) -> tuple[bytes, Numbers]:
    """The lanes as lines, and where each starts and the last ends."""
    offsets = np.append(text.starts, text.ends[-1] + 1)
    is_whole = (offsets[0], offsets[-1]) == (0, len(text.data))
    if is_whole and (offsets[1:] == text.ends + 1).all() and (text.data[text.ends] == 10).all():
        return text.data.tobytes(), offsets
    data, offsets = binary_parts(joined(text.binary, b"\n"))
    return bytes(data), offsets


def _sample(loads: Callable[[str], Any], lines: _Lines, text: Text, offsets: Numbers) -> list[Any]:
    """Some objects, with one for each field that may be rare."""
    found = filter(None, (lines.search(name, rb"[^n\s]") for name in lines.fields.names))
    lanes = [int(offsets.searchsorted(match.start(), "right")) - 1 for match in found]
    lanes += range(0, len(text), 1 + len(text) // _SAMPLE_LINES)
    sample = []
    for line in text.take(np.array(lanes)).objects():
        with suppress(ValueError, RecursionError):
            sample.append(loads(line))
    return sample


def _type_of(values: list[Any], names: set[str], depth: int) -> "pa.DataType | None":
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float}:
        return pa.float64()
    if len(kinds) != 1 or depth > _MAX_DEPTH:
        return None
    values = [value for value in values if value is not None]
    if kinds == {list}:
        item = _type_of([item for items in values for item in items], names, depth + 1)
        return None if item is None else pa.list_(item)
    if kinds == {dict}:
        used = sorted(
            name for name in names.intersection(set().union(*values)) if name.isprintable()
        )
        fields = [(n, _type_of([v.get(n) for v in values], names, depth + 1)) for n in used]
        return pa.struct([(name, kind) for name, kind in fields if kind is not None])
    return _TYPES.get(kinds.pop())


def _by_arrow(data: bytes, offsets: Numbers, schema: pa.Schema) -> "pa.StructArray | None":
    """The lines between some offsets, if Arrow reads each as one object."""
    own = memoryview(data)[offsets[0] : offsets[-1]]
    if _takes_more_than_python() and _NOT_JSON.search(own):
        return None
    table = _table(own, max(_BLOCK_BYTES, 2 * int(np.diff(offsets).max())), schema)
    is_whole = table is not None and len(table) == len(offsets) - 1
    return table.to_struct_array().combine_chunks() if is_whole else None


def _table(data: Any, block_bytes: int, schema: pa.Schema) -> Any:
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=block_bytes),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table


@cache
def _takes_more_than_python() -> bool:
    """Some versions of Arrow take these words, whether they read their field or not."""
    lines = (b'{"a": %s}\n' % word for word in (b"Inf", b"-Inf", b"-NaN"))
    schemas = pa.schema([]), pa.schema({"a": pa.float64()})
    return any(_table(line, 64, schema) is not None for line in lines for schema in schemas)
