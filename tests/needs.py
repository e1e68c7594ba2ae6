"""Tests that need an outside program skip without it, but never in CI."""

import os

import pytest


def need(found, what):
    """Return `found`, or skip if it is false."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found
