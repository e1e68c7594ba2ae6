"""Times in one zone with a fixed offset, as a `Value`."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from howdah_engine.compiler.values import Array, Parts, Value
from howdah_engine.kernels.arrays import Numbers


@dataclass(eq=False)
class Zoned(Value):
    clock: Array  # These are the times without their zone.
    zone: tzinfo

    def __len__(self) -> int:
        return len(self.clock)

    def take(self, lanes: Numbers) -> "Zoned":
        return Zoned(self.clock.take(lanes), self.zone)

    def objects(self) -> list[Any]:
        return [datetime.combine(time, time.time(), self.zone) for time in self.clock.objects()]

    def shape(self) -> Hashable:
        return Zoned, id(self.zone)

    @classmethod
    def join(cls, size: int, parts: Parts) -> Value:
        clock: Any = Array.join(size, [(lanes, part.clock) for lanes, part in parts])
        return Zoned(clock, parts[0][1].zone)
