"""What goes wrong in formats. Another attempt cannot help with either."""

from typing import Any

from howdah_common.errors import HowdahError, UsageError
from howdah_engine.protocol.errors import show


class BadInput(HowdahError):
    """An input cannot be read as its format: it is cut short, damaged, or something else."""

    status = 422


class UnwritableRecord(HowdahError):
    """The output format has no way to write a record."""

    status = 422


def shown(value: Any) -> str:
    """A repr with room for a record, or for a table's columns."""
    return show(value, 400)


def require(holds: object, message: str) -> None:
    """Check an argument of a format's constructor."""
    if not holds:
        raise UsageError(message)


def require_count(name: str, value: int, least: int) -> int:
    holds = type(value) is int and value >= least
    require(holds, f"{name}= takes a whole number from {least} up, not {value!r}.")
    return value


def unwritable(format: object, key: Any, value: Any, reason: str) -> UnwritableRecord:
    name = type(format).__name__
    return UnwritableRecord(f"{name} cannot write the record {shown((key, value))}: {reason}")
