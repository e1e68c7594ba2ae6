"""A short memory of how many slots were busy, for the dashboard's chart."""

import asyncio
from collections import deque
from typing import NamedTuple

from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.core.model import ClusterState

SAMPLE_S = 0.5
SAMPLES_KEPT = int(30 * 60 / SAMPLE_S)


class SlotUse(NamedTuple):
    maps: int
    reduces: int
    map_slots: int
    reduce_slots: int

    @classmethod
    def of(cls, cluster: ClusterState) -> "SlotUse":
        trackers = cluster.trackers.values()
        return cls(
            sum(tracker.busy[Kind.MAP] for tracker in trackers),
            sum(tracker.busy[Kind.REDUCE] for tracker in trackers),
            sum(tracker.slots[Kind.MAP] for tracker in trackers),
            sum(tracker.slots[Kind.REDUCE] for tracker in trackers),
        )


async def record_slot_use(cluster: ClusterState, samples: deque[SlotUse]) -> None:
    while True:
        samples.append(SlotUse.of(cluster))
        await asyncio.sleep(SAMPLE_S)
