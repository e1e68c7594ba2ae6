"""The bound on a value's size. A loop that pairs each word with its line multiplies the input."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

room_bytes: ContextVar[float] = ContextVar("room_bytes", default=16 << 20)
BYTES_PER_LANE = 32


class TooLarge(Exception):
    """A value would outgrow `room_bytes`. Fewer rows at a time may fit."""


@contextmanager
def room_for(size_bytes: int | None) -> Iterator[None]:
    token = room_bytes.set(float("inf") if size_bytes is None else size_bytes)
    try:
        yield
    finally:
        room_bytes.reset(token)


def require_room(size_bytes: Any) -> None:
    if size_bytes > room_bytes.get():
        raise TooLarge
