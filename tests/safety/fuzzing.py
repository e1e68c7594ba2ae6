"""Seeded values that mostly fit a type, so that they get past the checks and into the daemon.

A daemon may call a `url` that it is given, so that field always names one of the test's own.
"""

import dataclasses
import enum
import types
import typing

from pydantic import BaseModel

ODD_TEXTS = [
    *("", " ", ".", "..", "/", "//", "/a/../b", "a\0b", "\r\nX: y", "%", "%ff", "{", "[", "*"),
    *("\udcff", "/\udcff", "\ud800", "é" * 300, "/d" * 300, "x" * 9000, "<b>", "'", "²", "-1"),
    *("0", "1.5", "nan", "inf", "true", "9" * 30, "9" * 5000, "job_1_0001", "a=b", '{"a": []}'),
]
ODD_NUMBERS = [-1, 255, 2**16, 2**31, 2**32, 2**63 - 1, 2**63, 2**64 - 1, -(2**63)]
ODD_FLOATS = [-1.0, 1e308, float("inf"), float("-inf"), float("nan")]
MISFITS = [None, True, 1, -1.5, "", b"\xff", [], [[]], [None], {}, {"": {}}]
# A long wait is what these ask for, and no hang.
WAITS = {"hold_s": [0.0, 0.0, 0.001, -1.0, float("-inf")], "wait": ["0", "-1", "nan", "x", ""]}


class Fuzzer:
    def __init__(self, random, own_url, known):
        """`known` has values that mean something to the daemon, by the name of their field."""
        self.random, self._own_url, self._known = random, own_url, known

    def text(self, name=""):
        if name in WAITS:
            return self.random.choice(WAITS[name])
        usual = self._known.get(name) or self._known["path"]
        return self.random.choice(ODD_TEXTS if self._chance(0.2) else usual)

    def value(self, kind, name=""):
        choice, inner = self.random.choice, typing.get_args(kind)
        origin = typing.get_origin(kind) or kind
        if name == "url":
            return self._own_url
        if name in WAITS:
            return choice(WAITS[name])
        if self._chance(0.01):
            return choice(MISFITS)
        if name == "request_id" and self._chance(0.8):
            return self.random.randbytes(8).hex()
        if origin is typing.Annotated:
            return self.value(inner[0], name)
        if origin in (typing.Union, types.UnionType):
            return self.value(choice(inner), name)
        if origin is typing.Literal:
            return choice(inner)
        if origin in (list, set, frozenset) or Ellipsis in inner:
            return [self.value(inner[0], name) for _ in range(choice([0, 1, 1, 2]))]
        if origin is tuple:
            return [self.value(each, name) for each in inner]
        if origin is dict:
            return {self.text(name): self.value(inner[1]) for _ in range(choice([0, 1]))}
        if issubclass(origin, enum.Enum):
            return choice(list(origin)).value
        if issubclass(origin, BaseModel):
            origin.model_rebuild()
            return {
                name: self.value(field.annotation, name)
                for name, field in origin.model_fields.items()
                if field.is_required() or self._chance(0.5)
            }
        if dataclasses.is_dataclass(origin):
            return {f.name: self.value(f.type, f.name) for f in dataclasses.fields(origin)}
        if origin is str:
            return self.text(name)
        if origin is int:
            return choice(ODD_NUMBERS if self._chance(0.2) else [0, 1, 1, 2])
        if origin is float:
            return choice(ODD_FLOATS if self._chance(0.4) else [0.0, 0.5, 10.0])
        if origin is bytes:
            return self.random.randbytes(choice([0, 0, 8, 8, 16, 3]))
        return {bool: self._chance(0.5), type(None): None}[origin]

    def _chance(self, share):
        return self.random.random() < share
