"""Imports httpx without its command line, which takes two thirds of its import time."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_COMMAND = "httpx._main"


@contextmanager
def httpx_command_deferred() -> Iterator[None]:
    """The process may be a user's, so `httpx.main` still works: it loads when it is called."""
    if "httpx" in sys.modules:
        yield
        return
    sys.modules[_COMMAND] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        sys.modules.pop(_COMMAND, None)
    vars(sys.modules["httpx"])["main"] = _main


def _main(*args: Any, **options: Any) -> Any:
    return importlib.import_module(_COMMAND).main(*args, **options)
