"""What a generator function's own code proves of its pairs, which then need no checks.

`yield word, 1` compiles to: load 1, build a tuple of two, yield. Code that reads otherwise, as it
may in a later Python, proves nothing and is only slower.
"""

import dis
import inspect
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from howdah_engine.columnar.snapshots import SMALL, key_size

_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")


@dataclass(frozen=True, slots=True)
class Yields:
    are_pairs: bool = False  # Whether everything that is yielded is a tuple of two.
    values: tuple[Any, ...] = ()  # This holds the value of every pair, if that is one constant.


def _is_small(value: Any) -> bool:
    return type(value) in SMALL or (type(value) is int and key_size(value) <= 8)


def yields_of(function: object) -> Yields:
    if type(function) is not FunctionType or not function.__code__.co_flags & inspect.CO_GENERATOR:
        return Yields()
    steps = list(dis.get_instructions(function.__code__))
    constants: list[Any] = []
    for load, build, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname != "YIELD_VALUE":
            continue
        # A jump may bring another object, as in `yield (a, b) if c else d`.
        if step.is_jump_target or (build.opname, build.arg) != ("BUILD_TUPLE", 2):
            return Yields()
        is_constant = load.opname in _CONSTANT_LOADS and not build.is_jump_target
        constants.append(load.argval if is_constant else ...)
    is_one = len(set(map(id, constants))) == 1 and _is_small(constants[0])
    return Yields(True, (constants[0],) if is_one else ())
