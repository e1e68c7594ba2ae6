"""What the engine counts in one attempt. The job's own counters are in `TaskState`."""

from collections.abc import Mapping

from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Counters, HotKey

_MAX_COUNT = 2**63 - 1


class AttemptCounters:
    def __init__(self) -> None:
        self.hot_key: HotKey | None = None  # The key with the most records so far, in a reduce.
        self._counts: Counters = {}

    def add(self, counter: Counter, amount: int) -> None:
        self._counts[counter.value] = self._counts.get(counter.value, 0) + amount

    def count_of(self, counter: Counter) -> int:
        return self._counts.get(counter.value, 0)

    def show(self, *counters: Counter) -> None:
        """Report these even if they stay at 0."""
        for counter in counters:
            self.add(counter, 0)

    def totals(self, user_counts: Mapping[str, int]) -> Counters:
        """The engine's counts with the job's own, which are cut to the 64 bits that travel."""
        own = dict(user_counts)  # The job's code may add one while another thread is here.
        return self._counts | {
            name: max(-_MAX_COUNT, min(n, _MAX_COUNT)) for name, n in own.items()
        }
