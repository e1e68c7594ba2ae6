"""Tests wait for a condition, never for a fixed time."""

import time


def wait_until(condition, timeout_s=60):
    """Return `condition()` once it is true."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_s} s"
        time.sleep(0.02)
    return result
