"""Counts a tracker's failures, and says when it is to be avoided."""

from dataclasses import dataclass

MAX_DOUBLINGS = 6


@dataclass(slots=True)
class Strikes:
    in_a_row: int = 0
    times_out: int = 0
    out_until: float = float("-inf")

    def is_out(self, now: float) -> bool:
        return now < self.out_until

    def add(self, now: float, limit: int, duration_s: float) -> bool:
        """Count a failure. Return whether it puts the tracker out."""
        self.in_a_row += 1
        if self.in_a_row < limit or self.is_out(now):
            return False
        self.put_out(now, duration_s)
        return True

    def put_out(self, now: float, duration_s: float) -> None:
        self.out_until = now + duration_s * 2 ** min(self.times_out, MAX_DOUBLINGS)
        self.times_out += 1
