"""Passes Python's audit events to an attempt. A hook cannot be removed, so one serves them all."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

Handler = Callable[..., None]
# A reduce opens every map's output. To trace each opening to its cause would double its cost.
_FETCHES = "howdah_tasktracker.shuffle"


@contextmanager
def auditing(handlers: Mapping[str, Handler]) -> Iterator[None]:
    """Call these, by the event's name, with the event's arguments."""
    _current().update(handlers)
    try:
        yield
    finally:
        _current().clear()


@cache
def _current() -> dict[str, Handler]:
    handlers: dict[str, Handler] = {}

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if handler := handlers.get(event):
            caller = sys._getframe().f_back
            if not caller or caller.f_globals.get("__package__") != _FETCHES:
                handler(*arguments)

    sys.addaudithook(hook)
    return handlers
