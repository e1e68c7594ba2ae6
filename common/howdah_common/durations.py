"""Lengths of time as people write and read them."""

import re

_UNIT_NS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_UNIT_NS["d"] = 24 * _UNIT_NS["h"]
_DURATION = re.compile(rf"(.*?) *({'|'.join(_UNIT_NS)})?")


def parse_duration(duration: str | float, unit: str) -> float:
    """Read `30`, `500ms` or `2h` as a number of `unit`, which is also what a bare number counts."""
    match = _DURATION.fullmatch(str(duration).lower())
    try:
        number, given = match.groups(unit) if match else ("", unit)
        return float(number) * _UNIT_NS[given] / _UNIT_NS[unit]
    except ValueError:
        raise ValueError("write a number, or a time such as 500ms, 30s, 5m, 2h or 1d") from None


def format_duration(duration_ms: float) -> str:
    if duration_ms < 999.5:
        return f"{duration_ms:.0f} ms"
    if duration_ms < 59_950:
        return f"{duration_ms / 1000:.1f} s"
    minutes, seconds = divmod(round(duration_ms / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s"
