"""How a task's memory is shared out. Every figure follows from the settings and the plan alone.

Data is measured by its *cost*: the memory that sorting it takes, copies and indexes included.
"""

from dataclasses import dataclass
from typing import Self

from howdah_engine.protocol import Kind
from howdah_engine.settings import EngineSettings

COST_PER_BYTE = 2
COST_PER_PAIR = 48

# About what the interpreter takes, with Arrow and NumPy, before a task has any data.
_INTERPRETER_MB = 64


@dataclass(frozen=True, slots=True)
class Budget:
    buffer_cost: int  # What a map gathers before it spills, and what a merge holds of its runs.
    stored_block_cost: int  # A run is written, and read back, in blocks of this size.
    block_cost: int  # What a reducer or a combiner is handed at a time.
    batch_bytes: int  # Input read at a time, and pairs kept as Python objects.
    merge_factor: int

    @classmethod
    def of(cls, settings: EngineSettings, kind: Kind, maps: int) -> Self:
        limit_mb = settings.reduce_memory_mb if kind is Kind.REDUCE else settings.map_memory_mb
        sort_mb = settings.sort_mb
        if limit_mb > 0:
            sort_mb = max(1, min(sort_mb, (limit_mb - _INTERPRETER_MB) // 2))
        buffer_cost = (sort_mb << 20) * 3 // 4  # The rest is for what is being read and written.
        return cls(
            buffer_cost=buffer_cost,
            # Small enough, if it can be, for a reduce to hold two blocks of every map.
            stored_block_cost=_between(16 << 10, buffer_cost // (2 * max(maps, 32)), 4 << 20),
            block_cost=_between(16 << 10, buffer_cost // 64, 2 << 20),
            batch_bytes=_between(16 << 10, buffer_cost // 128, 1 << 20),
            merge_factor=settings.merge_factor,
        )


def _between(least: int, value: int, most: int) -> int:
    return max(least, min(value, most))
