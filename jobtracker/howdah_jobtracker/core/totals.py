"""The sums over a job's winners. A winner that is replaced is taken out again."""

from collections import Counter

from howdah_engine.protocol.messages import Counters, Outcome, StrayBytes

MAX_COUNTERS = 2000
MAX_WARNINGS = 100


class JobTotals:
    def __init__(self) -> None:
        self.counters: Counters = {}
        self.skipped = 0
        self.skipped_by: dict[int, int] = {}  # By the task's place in the job.
        self._columns: dict[str, Counter[bytes]] = {}  # How many winners have each, by output.
        self._stray_bytes: dict[int, StrayBytes] = {}
        self._warnings: dict[str, None] = {}

    def add(self, outcome: Outcome, order: int) -> None:
        """`order` is the task's place in the job."""
        counters = self.counters
        for name, value in outcome.counters.items():
            if name in counters:
                counters[name] += value
            elif len(counters) < MAX_COUNTERS:
                counters[name] = value
            else:
                self.warn(f"The job has over {MAX_COUNTERS:,} counters. The others are left out.")
        self.skipped += outcome.skipped
        if outcome.skipped:
            self.skipped_by[order] = outcome.skipped
        for output, columns in outcome.columns.items():
            self._columns.setdefault(output, Counter())[columns.written] += 1
        if outcome.stray_bytes:
            self._stray_bytes[order] = outcome.stray_bytes
        for warning in outcome.warnings:
            self.warn(warning)

    def remove(self, outcome: Outcome, order: int) -> None:
        for name in outcome.counters.keys() & self.counters.keys():
            self.counters[name] -= outcome.counters[name]
        self.skipped -= self.skipped_by.pop(order, 0)
        for output, columns in outcome.columns.items():
            self._columns[output] -= Counter([columns.written])
        self._stray_bytes.pop(order, None)

    def warn(self, warning: str) -> None:
        if len(self._warnings) < MAX_WARNINGS:
            self._warnings[warning] = None

    def disputed_outputs(self) -> list[str]:
        """Name the outputs whose parts do not all have the same columns."""
        return sorted(output for output, counts in self._columns.items() if len(counts) > 1)

    def warnings(self) -> list[str]:
        if not self._stray_bytes:
            return list(self._warnings)
        count = sum(stray.count for stray in self._stray_bytes.values())
        first = self._stray_bytes[min(self._stray_bytes)]
        amount = "1 byte of the input is" if count == 1 else f"{count:,} bytes of the input are"
        return [
            f"{amount} not valid in its encoding, the first in {first.first_path} at offset "
            f"{first.first_offset}. If the input has another encoding, name it with encoding=, as "
            'in Text(encoding="latin-1").',
            *self._warnings,
        ]
