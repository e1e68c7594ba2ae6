"""How far an attempt has come, and whether it is still moving. Another thread reads this."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A probe returns any value that changes while the job's code moves on, such as how many of a
# batch's records are left. It shows that a task is alive, at no cost for each record.
Probe = Callable[[], object]


class ProgressMeter:
    def __init__(self) -> None:
        self.phase = ""
        self._fraction: Callable[[], float] = lambda: 0
        self._probe: Probe = lambda: None
        self._ticks = 0

    def start_phase(self, phase: str, fraction: Callable[[], float] | None = None) -> None:
        """From now on `fraction`, if it is given, tells how much of the whole task is done."""
        self.phase, self._fraction = phase, fraction or self._fraction

    def tick(self) -> None:
        """Show that the task is not hung."""
        self._ticks += 1

    def watch(self, probe: Probe) -> None:
        self._probe = probe

    @contextmanager
    def watching(self, probe: Probe) -> Iterator[None]:
        """Watch `probe` for a while, and then the earlier one again."""
        earlier, self._probe = self._probe, probe
        try:
            yield
        finally:
            self._probe = earlier

    def fraction(self) -> float:
        return min(1.0, self._fraction())

    def activity(self) -> object:
        """A value that stays the same only while the task stands still."""
        return self._ticks, self._probe()
