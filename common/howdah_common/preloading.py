"""Shortens the start of howdah's own processes. A program that imports howdah is left alone."""

import importlib
import sys


def preload_httpx() -> None:
    """Import httpx as if click were missing. Its command line would take most of the time."""
    if "click" not in sys.modules:
        sys.modules["click"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("httpx")
        finally:
            del sys.modules["click"]
