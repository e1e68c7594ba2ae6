"""Stands in for FieldSelectionMapReduce, which picks a key and a value from a line's fields."""

import re
from dataclasses import dataclass
from typing import Self

from howdah_common.errors import UsageError

_RANGE = re.compile(r"(\d{0,4})(?:(-)(\d{0,4}))?")


@dataclass(frozen=True, slots=True)
class Selection:
    separator: bytes
    key_fields: list[int]
    value_fields: list[int]
    rest_from: int | None  # The value also has every field from this one on.

    @classmethod
    def parse(cls, spec: str, separator: bytes) -> Self:
        keys, _, values = spec.partition(":")
        return cls(separator, _fields(keys, spec)[0], *_fields(values, spec))

    @property
    def has_value(self) -> bool:
        return bool(self.value_fields) or self.rest_from is not None

    def select(self, line: bytes) -> tuple[bytes, bytes]:
        fields = line.split(self.separator)
        while line and fields and not fields[-1]:
            fields.pop()
        key, value = (
            [fields[number] if number < len(fields) else b"" for number in numbers]
            for numbers in (self.key_fields, self.value_fields)
        )
        if self.rest_from is not None:
            value += fields[self.rest_from :]
        return self.separator.join(key), self.separator.join(value)


def _fields(text: str, spec: str) -> tuple[list[int], int | None]:
    numbers: list[int] = []
    rest_from = None
    for part in filter(None, text.split(",")):
        if not (match := _RANGE.fullmatch(part)):
            raise UsageError(
                f"{spec} selects no fields. Write KEY:VALUE, each a list of N, N-M or N- that "
                "counts from 0, as in 6,1-3:0-."
            )
        first, dash, last = match.groups()
        if dash and not last:
            rest_from = int(first or 0)
        else:
            numbers += range(int(first or 0), int(last or first) + 1)
    return numbers, rest_from
