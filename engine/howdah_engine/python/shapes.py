"""Writes the loop that takes pairs for the shuffle, to fit the shapes that a job's pairs have.

A *shape* is a plain type, or a tuple of shapes. The loop checks a key or a value against each
known shape, and appends its fields straight to their columns' lists: a third of the cost of keeping
the tuples and taking them apart later. For `yield word, (page, 0.5)` the value's part reads:

    if type(value) is tuple and len(value) == 2 and type(a := value[0]) is int and ...:
        value_0_0.append(a); value_0_1.append(b)
    else:
        ...  # Any other value is set aside whole.

The source holds only our own names and numbers, never a job's data.
"""

from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

from howdah_engine.columnar.columns import MAX_DEPTH, MAX_FIELDS, PLAIN
from howdah_engine.columnar.snapshots import SHORT_NUMBER_SIZE, key_size
from howdah_engine.python.calls import check_pair

Shape: TypeAlias = type | tuple["Shape", ...]
Shapes: TypeAlias = tuple[Shape, ...]


class FieldLists(NamedTuple):
    """A batch's keys or values. A *code* is a shape's index, and the last code is for the rest."""

    lists: list[list[list[Any]]]  # The items are listed by code, and then by field.
    rows: list[int]  # These are the rows whose code is not 0.
    codes: list[int]  # These are the codes of those rows.


# Weighing every key would slow the loop, so one in this many is weighed. It is a prime, so that it
# seldom keeps step with a pattern in the data.
_STRIDE = 127
# A long number has no shape, so it is weighed like any other value without one.
_SIZES = {int: "bit_length", Decimal: "__sizeof__"}
_PAIR_CHECKS = (
    "if type(pair) is not tuple: check_pair(pair, role)",
    "try: key, value = pair",
    "except ValueError: check_pair(pair, role); raise",
)
_LOCALS = {kind.__name__: kind for kind in (*PLAIN, tuple, type)} | {"len": len}
_GLOBALS = {each.__name__: each for each in (check_pair, key_size, islice, FieldLists)}


def shape_of(value: Any, depth: int = 0) -> Shape | None:
    kind = type(value)
    if kind is not tuple:
        is_long = kind in _SIZES and getattr(value, _SIZES[kind])() > SHORT_NUMBER_SIZE
        return kind if kind in PLAIN and not is_long else None
    if depth == MAX_DEPTH or not 0 < len(value) <= MAX_FIELDS:
        return None
    fields: Any = tuple([shape_of(field, depth + 1) for field in value])
    return None if None in fields else fields


@lru_cache(256)
def loop_for(
    keys: Shapes, values: Shapes, checks_pairs: bool, takes_values: bool
) -> Callable[..., tuple[bool, FieldLists, FieldLists]]:
    """Write and compile `loop(pairs, count, room, role, pin)`, which takes `count` pairs.

    The loop returns whether it stopped early, and the keys' and values' `FieldLists`. It stops
    early once the pairs hold over `room` bytes, or the keys of known shapes about twice that. `pin`
    copies and weighs a value of no known shape. Values that are one constant need not be taken.
    """
    key, value = _SourceWriter("key", keys), _SourceWriter("value", values)
    # Counting every row would cost more than working out the few numbers that are needed.
    keys_so_far = f"len({key.lists[0][0]}) + len(key_rows)"
    for_value = [*value.branches(f"{keys_so_far} - 1", is_weighed=True)] if takes_values else []
    # These lines go on with the key's last branch. The loop can stop only after a whole pair.
    for_other_key = ["room -= key_size(key)", *for_value, "if room < 0: break", "continue"]
    body = [
        *(_PAIR_CHECKS if checks_pairs else ()),
        *key.branches(keys_so_far, is_weighed=False),
        *(f" {line}" for line in for_other_key),
        *for_value,
    ]
    pair = "pair" if checks_pairs else "key, value"
    source = [
        # As arguments these are locals, which are the quickest to read.
        "def loop(pairs, count, room, role, pin,",
        f" {', '.join(f'{name}={name}' for name in _LOCALS)}):",
        *(f" {name} = []" for name in (*key.names(), *value.names())),
        f" key_room = 2 * room // {_STRIDE}",
        f" for left in range(count, 0, -{_STRIDE}):",
        f"  for {pair} in islice(pairs, left if left < {_STRIDE} else {_STRIDE}):",
        *(f"   {line}" for line in body),
        f"  if room < 0 or {keys_so_far} <= count - left: break",
        "  key_room -= len(key) if type(key) is str else key_size(key)",
        "  if key_room < 0: break",
        f" return room < 0 or key_room < 0, {key.result()}, {value.result()}",
    ]
    scope: dict[str, Any] = {"__name__": __name__, **_LOCALS, **_GLOBALS}
    exec(compile("\n".join(source), f"{__file__} (generated)", "exec"), scope)
    return scope["loop"]  # type: ignore[no-any-return]


class _SourceWriter:
    """Writes the lines of the loop that deal with `name`, which is `key` or `value`."""

    def __init__(self, name: str, shapes: Shapes) -> None:
        self._name, self._shapes = name, shapes
        self.lists = [
            [f"{name}_{code}_{field}" for field in range(len(list(_fields(shape))))]
            for code, shape in enumerate(shapes)
        ]
        self.lists.append([f"{name}_others"])

    def names(self) -> list[str]:
        return [*chain(*self.lists), f"{self._name}_rows", f"{self._name}_codes"]

    def result(self) -> str:
        lists = ", ".join(f"[{', '.join(own)}]" for own in self.lists)
        return f"FieldLists([{lists}], {self._name}_rows, {self._name}_codes)"

    def branches(self, row: str, is_weighed: bool) -> Iterator[str]:
        name = self._name
        for code, shape in enumerate([*self._shapes, None]):
            if shape is None:
                test, fields, sizes = "True", [name], ["size"]
                steps = [f"{name}, size = pin({name})"] if is_weighed else []
            else:
                fields, steps = [], []
                test = " and ".join(_tests(shape, name, fields))
                kinds = zip(fields, _fields(shape), strict=True)
                sizes = [f"len({field})" for field, kind in kinds if kind in (str, bytes)]
            if code:
                steps += f"{name}_rows.append({row})", f"{name}_codes.append({code})"
            steps += map("{}.append({})".format, self.lists[code], fields)
            if is_weighed and sizes:
                steps.append(f"if (room := room - {' - '.join(sizes)}) < 0: break")
            yield f"{'elif' if code else 'if'} {test}:"
            yield from (f" {step}" for step in steps)


def _fields(shape: Shape) -> Iterator[type]:
    if isinstance(shape, tuple):
        for field in shape:
            yield from _fields(field)
    else:
        yield shape


def _tests(shape: Shape, source: str, fields: list[str]) -> Iterator[str]:
    """Yield the tests that `source` has the shape, and add its fields' variables to `fields`."""
    name = source.replace("[", "_at").replace("]", "")
    kind = "tuple" if isinstance(shape, tuple) else shape.__name__
    yield f"type({source if name == source else f'{name} := {source}'}) is {kind}"
    if isinstance(shape, tuple):
        yield f"len({name}) == {len(shape)}"
        for number, field in enumerate(shape):
            yield from _tests(field, f"{name}[{number}]", fields)
    else:
        fields.append(name)
        if shape in _SIZES:
            yield f"{name}.{_SIZES[shape]}() <= {SHORT_NUMBER_SIZE}"
