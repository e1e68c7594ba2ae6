"""The tricks that shorten the start of howdah's own processes, each with what it saves.

The shares are of the CPU time that a process takes to import `howdah fs` and exit. A program that
imports howdah is left alone.
"""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Wrap a process's imports, before any user's code has run.

    Imports leave little garbage, so the collector is off meanwhile. That saves a tenth, but only
    together with the freeze: otherwise the collector catches up afterwards.
    """
    gc.disable()
    try:
        _import_httpx_without_its_command()
        yield
        freeze_heap()
    finally:
        gc.enable()


def freeze_heap() -> None:
    """Have the garbage collector ignore, from now on, all objects that exist now.

    That saves a sixth, mostly at the exit, where Python searches every module for cycles. A
    forked process also keeps sharing their pages, which a collection would write to, and so copy.
    """
    gc.freeze()


def _import_httpx_without_its_command() -> None:
    """httpx loads its own command line if it finds click. Hiding click saves an eighth."""
    if "click" not in sys.modules:
        sys.modules["click"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("httpx")
        finally:
            del sys.modules["click"]
