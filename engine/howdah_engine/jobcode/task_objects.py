"""Objects that a pickle only points to, since each task makes its own by running their module.

Those are random generators, whose copies would all draw the same numbers, and whatever cannot be
pickled, such as a connection.
"""

import importlib
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from howdah_common.errors import UsageError
from howdah_engine.jobcode.job_file import real_module

# How to get from an object to a part of it: `getattr(it, key)`, `it[key]` or `vars(it)[key]`.
Step = tuple[Literal["attribute", "item", "variable"], Any]


class Place(NamedTuple):
    module: str
    steps: tuple[Step, ...]
    label: str  # The place as the user would write it.


class NotMadeYet(UsageError):
    """The place does not exist in this task, as in a cache that is still empty."""


def own_object(place: Place, kind: str, is_drivers: bool) -> Any:
    """Return this task's object at `place`. It cannot stand for one that the driver put there."""
    try:
        found: Any = real_module(importlib.import_module(place.module))
    except Exception as error:
        raise UsageError(
            f"Each task runs the file that defines `{place.label}`, to make its own {kind}, and "
            f"that failed with {error!r}. Send what the file reads with --file, or make the "
            f"{kind} in the __init__ of a class mapper or reducer."
        ) from error
    is_nested = len(place.steps) > 1
    try:
        for how, key in place.steps:
            holder = vars(found) if how == "variable" else found
            found = getattr(holder, key) if how == "attribute" else holder[key]
    except (AttributeError, LookupError, TypeError, ValueError):
        raise (NotMadeYet if is_nested else UsageError)(refusal(place.label, kind)) from None
    if (type(found).__name__ == kind and not is_drivers) or (found is None and is_nested):
        return found
    raise UsageError(refusal(place.label, kind))


def own_sentinel(place: Place) -> object:
    """A module's `MISSING = object()` is compared with `is`, so a copy would never match it."""
    with suppress(UsageError):
        return own_object(place, "object", is_drivers=False) or object()
    return object()


def refusal(label: str, kind: str) -> str:
    return (
        f"`{label}` is a {kind} that the driver, script or notebook set up, so tasks cannot make "
        "their own. Make it in the __init__ of a class mapper or reducer, which runs once in each "
        "task. Pass what it needs, such as a seed or a path, in Job(params=...)."
    )
