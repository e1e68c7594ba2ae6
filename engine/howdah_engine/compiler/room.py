"""The bound on a value's size. A loop that pairs each word with its line multiplies the input."""

from contextvars import ContextVar
from typing import Any

room_bytes: ContextVar[int] = ContextVar("room_bytes", default=16 << 20)
BYTES_PER_LANE = 32


class TooLarge(Exception):
    """A value would outgrow `room_bytes`. Fewer rows at a time may fit."""


def require_room(size_bytes: Any) -> None:
    if size_bytes > room_bytes.get():
        raise TooLarge
