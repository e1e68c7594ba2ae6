"""How a task's memory is shared out. Every figure follows from the settings and the plan alone.

Data is measured by its *cost*: the memory that sorting it takes, copies and indexes included.
"""

from dataclasses import dataclass
from typing import Self, TypeVar

from howdah_engine.protocol.messages import Kind
from howdah_engine.protocol.settings import EngineSettings

NumberT = TypeVar("NumberT", int, float)

# About what the interpreter takes, with Arrow and NumPy, before a task has any data.
_INTERPRETER_MB = 64


@dataclass(frozen=True, slots=True)
class Budget:
    buffer_cost: int  # What a map gathers before it spills, and what a merge holds of its runs.
    stored_batch_cost: int  # A run is written, and read back, in batches of this size.
    batch_cost: int  # What a reducer or a combiner is handed at a time.
    batch_bytes: int  # Input read at a time, and pairs kept as Python objects.
    merge_factor: int

    @property
    def read_ahead_bytes(self) -> int:
        """What a map fetches of an object before it needs it."""
        return _between(1 << 20, self.buffer_cost // 6, 32 << 20)

    def can_spare(self, size_bytes: int) -> bool:
        """Whether so much fits in what the setting leaves beside the buffer."""
        return size_bytes <= self.buffer_cost // 4

    @classmethod
    def of(cls, settings: EngineSettings, kind: Kind, maps: int) -> Self:
        limit_mb = settings.reduce_memory_mb if kind is Kind.REDUCE else settings.map_memory_mb
        sort_mb = settings.sort_mb
        if limit_mb > 0:
            sort_mb = max(1, min(sort_mb, (limit_mb - _INTERPRETER_MB) // 2))
        # The rest is for what is being read and written, and for what allocators keep after use.
        # Under a small setting the interpreter weighs more, yet all must fit in twice the setting.
        buffer_mb = _between(
            sort_mb / 4, (2 * sort_mb - _INTERPRETER_MB - 24) / 2.25, sort_mb * 3 / 4
        )
        buffer_cost = int(buffer_mb * (1 << 20))
        runs = _between(16, maps, settings.merge_factor)
        return cls(
            buffer_cost=buffer_cost,
            # Where it can, this lets two batches of every run in a merge fit in half its buffer.
            stored_batch_cost=_between(16 << 10, buffer_cost // (4 * runs), 4 << 20),
            batch_cost=_between(16 << 10, buffer_cost // 64, 2 << 20),
            batch_bytes=_between(16 << 10, buffer_cost // 128, 1 << 20),
            merge_factor=settings.merge_factor,
        )


def _between(least: NumberT, value: NumberT, most: NumberT) -> NumberT:
    return max(least, min(value, most))
