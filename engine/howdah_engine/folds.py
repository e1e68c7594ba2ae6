"""Reducers that the engine computes itself, on whole columns and already in the maps.

    job = Job(mapper=mapper, reducer=folds.mean)
    job = Job(mapper=mapper, reducer=(folds.count, sum, folds.top(3)))    # Values are tuples of 3.

Each is also a plain function of a key's values, which says what the engine gives.
"""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from howdah_common.errors import UsageError

BUILTINS = (sum, min, max)
MAX_FOLDS = 16  # A longer tuple is no longer held as columns.


def count(values: Iterable[Any]) -> int:
    """How many values a key has, whatever they are."""
    return sum(1 for _ in values)


def mean(values: Iterable[Any]) -> Any:
    """The sum of a key's values, divided by their count."""
    values = list(values)
    return sum(values) / len(values)


def distinct(values: Iterable[Any]) -> int:
    """Exactly how many different values a key has. They follow the rules for keys."""
    from howdah_engine.columnar.key_bytes import key_bytes, plain_key  # A client loads no Arrow.

    return len({key_bytes(plain_key(value)) for value in values})


@dataclass(frozen=True)
class top:
    """A key's `k` largest values, as a list with the largest first. Ties keep the input's order."""

    k: int

    def __post_init__(self) -> None:
        if type(self.k) is not int or self.k < 1:
            raise UsageError(
                f"folds.top takes how many values to keep, not {self.k!r}. Write, for example: "
                "folds.top(10)"
            )

    def __call__(self, values: Iterable[Any]) -> list[Any]:
        return heapq.nlargest(self.k, values)


def is_builtin_fold(function: object) -> bool:
    """Whether it gives a value like those that it took, so that it can be any job's combiner."""
    return any(function is fold for fold in BUILTINS)


def is_fold(function: object) -> bool:
    """Whether it is a fold, or a tuple of folds that takes tuples field by field."""
    fields = function if isinstance(function, tuple) else (function,)
    known = (*BUILTINS, count, mean, distinct)
    return bool(fields) and all(
        type(field) is top or any(field is fold for fold in known) for field in fields
    )
