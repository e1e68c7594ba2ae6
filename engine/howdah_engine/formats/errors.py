"""The errors of formats, and how they are worded. Another attempt would fail in the same way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from howdah_common.errors import HowdahError, UsageError
from howdah_engine.formats.base import Column, as_list
from howdah_engine.protocol.errors import show

T = TypeVar("T")


class BadInput(HowdahError):
    """An input cannot be read as its format: it is cut short, damaged, or something else."""

    status = 422


class BlockTooLarge(OSError):
    """A file states a length that is past the limit. It may well be sound."""


class UnwritableRecord(HowdahError):
    """The output format has no way to write a record."""

    status = 422


def damaged(path: str, kind: str, reason: object) -> BadInput:
    if isinstance(reason, BlockTooLarge):
        return BadInput(
            f"{path} has a block or a record of over 1 GiB, which is the limit, unless it is "
            f"damaged or is not {kind}."
        )
    why = str(reason).strip(" .") or "it ends too soon"
    return BadInput(
        f"{path} is truncated, damaged or not {kind} ({why}). "
        "Copy it again, or leave it out of the input."
    )


@contextmanager
def needing_extra(format: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise BadInput(
            f"{format} needs {error.name}. Install it on every node: pip install 'howdah[{extra}]'."
        ) from None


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


def convert_or_blame(
    format: object, convert: Callable[[list[Any], list[Any]], T], keys: Column, values: Column
) -> T:
    """Call `convert(keys, values)`. If that fails, bisect to the first record that makes it."""
    expected = (ValueError, TypeError, ArithmeticError, RecursionError)
    keys, values = as_list(keys), as_list(values)
    try:
        return convert(keys, values)
    except expected as error:
        failure: Exception = error
    # Some records fail only after others, so this looks for the shortest start that fails.
    good, bad = 0, len(keys)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            convert(keys[:middle], values[:middle])
            good = middle
        except expected as error:
            bad, failure = middle, error
    raise unwritable(format, keys[good], values[good], _reason(failure))


def invalid_text_in(value: Any) -> str:
    """What is wrong with a string within `value` that has no UTF-8 form, if there is one."""
    pending, seen = [value], set[int]()
    while pending:
        if isinstance(value := pending.pop(), str):
            try:
                value.encode()
            except UnicodeEncodeError as error:
                return _reason(error)
        elif isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            pending += [*value, *value.values()] if isinstance(value, dict) else value
    return ""


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it holds itself, or is nested too deeply."
    if isinstance(error, UnicodeEncodeError):
        character = error.object[error.start]
        if "\udc80" <= character <= "\udcff":
            return "it holds an input byte that is not UTF-8. Give the input its encoding=."
        if "\ud800" <= character <= "\udfff":
            return f"it holds {character!r}, half of a surrogate pair, which is no character."
        return f"{error.encoding} has no {character!r}. Choose another encoding=."
    return str(error).rstrip(".") + "."
