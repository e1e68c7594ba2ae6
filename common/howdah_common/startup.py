"""The tricks that shorten a process's start and end. Each says how much CPU time it saves.

The figures are for `howdah fs`, whose imports take about 0.55 s with none of them.
"""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Imports leave little garbage, and looking for it takes a tenth of their time.

    This leaves no trace, so it is the only trick that is used in a program that imports howdah.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def loading() -> Iterator[None]:
    """Wrap the imports of one of howdah's own processes, before any user's code has run."""
    with collector_paused():
        _import_httpx_without_its_command()
        yield
        freeze_heap()


def freeze_heap() -> None:
    """Have the garbage collector pass over all objects that exist now, from now on.

    That saves about 0.1 s, mostly at the exit, where Python searches every module for cycles. A
    forked process also keeps sharing their pages, which a collection would write to, and so copy.
    """
    gc.freeze()


def _import_httpx_without_its_command() -> None:
    """httpx loads its own command line, with rich and pygments, if it finds click: 0.1 s."""
    if "click" not in sys.modules:
        sys.modules["click"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("httpx")
        finally:
            del sys.modules["click"]
