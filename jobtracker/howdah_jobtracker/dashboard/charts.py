"""The geometry of charts. A line is SVG path data in a box of 100 by 100."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from howdah_common.durations import format_duration

MAX_TICKS = 6
_TICK_STEPS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800)


class Tick(NamedTuple):
    percent: float
    label: str


def line(values: Sequence[float], top: float) -> str:
    """`values` are evenly spaced, and `top` is the value at the box's upper edge."""
    step = 100 / max(len(values) - 1, 1)
    return "M" + " ".join(
        f"{place * step:.1f},{100 - 100 * value / (top or 1):.1f}"
        for place, value in enumerate(values)
    )


def ticks(start_ms: float, end_ms: float) -> list[Tick]:
    """Choose round times for an axis's labels."""
    span_ms = max(end_ms - start_ms, 1)
    steps_ms = (round(step_s * 1000) for step_s in _TICK_STEPS_S)
    hours_ms = 3_600_000 * (int(span_ms / MAX_TICKS / 3_600_000) + 1)
    step_ms = next((step for step in steps_ms if span_ms / step <= MAX_TICKS), hours_ms)
    first = -(-int(start_ms) // step_ms) * step_ms
    return [
        Tick(round(100 * (at - start_ms) / span_ms, 2), tick_label(at))
        for at in range(first, int(end_ms - span_ms * 0.05), step_ms)
    ]


def tick_label(time_ms: float) -> str:
    if not time_ms:
        return "0"
    return (
        format_duration(time_ms).replace(".0 s", " s").removesuffix(" 0 s").removesuffix(" 0 min")
    )


def running_total(spreads: Iterable[tuple[float, float, float]], steps: int) -> list[float]:
    """The sum so far, at `steps` + 1 points, of amounts that each grow evenly for a while.

    A spread is (start, end, amount), with times from 0 to 1.
    """
    changes_of_pace = [0.0] * (steps + 2)
    for start, end, amount in spreads:
        first = min(max(int(start * steps), 0), steps - 1)
        last = min(max(round(end * steps), first + 1), steps)
        changes_of_pace[first + 1] += amount / (last - first)
        changes_of_pace[last + 1] -= amount / (last - first)
    return list(accumulate(accumulate(changes_of_pace[:-1])))
