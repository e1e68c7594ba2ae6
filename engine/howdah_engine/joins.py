"""What a join by named inputs is made of: a mapper for `key=`, and the reducer's arguments."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from howdah_common.errors import UsageError
from howdah_engine.protocol.errors import UnreadableRecord, show


@dataclass(frozen=True)
class ByColumn:
    """The mapper that `key=` stands for. A tuple of columns gives tuples as keys."""

    key: str | int | tuple[str | int, ...]

    def __call__(self, row: Any) -> tuple[Any, Any]:
        key = self.key
        try:
            if not isinstance(row, str | bytes):
                return tuple([row[name] for name in key]) if type(key) is tuple else row[key], row
        except (LookupError, TypeError):
            pass
        advice = "Give the Input a format with columns, such as Csv(), or a mapper= instead."
        if isinstance(row, Mapping):
            advice = (
                f"Its columns are {show(list(row))}. If only some rows lack the key, write a "
                "mapper= instead."
            )
        raise UnreadableRecord(f"key={key!r} names a column that this record lacks. {advice}")


def argument_order(reducer: Any, names: Sequence[str]) -> list[int]:
    """The number of the input that each of the reducer's parameters after the key gets.

    Parameters that have the inputs' names get those inputs, so that reordering the inputs, to put
    the large one last, cannot swap them. Other parameters get the inputs in their order.

    >>> argument_order(lambda key, users, visits: None, ["visits", "users"])
    [1, 0]
    """
    is_class = isinstance(reducer, type)
    try:
        signature = inspect.signature(reducer.__call__ if is_class else reducer)
        own = list(signature.parameters.values())[1 + is_class :][: len(names)]
    except ValueError:  # Some builtins have no signature.
        own = []
    parameters = [each.name for each in own if each.kind is not each.VAR_POSITIONAL]
    if set(parameters) == set(names):
        return list(map(names.index, parameters))
    for parameter, name in zip(parameters, names, strict=False):
        if parameter != name and parameter in names:
            raise UsageError(
                f"The reducer's parameter {parameter} stands in the place of the input {name!r}. "
                f"Write: def reducer(key, {', '.join(names)}):"
            )
    return list(range(len(names)))
