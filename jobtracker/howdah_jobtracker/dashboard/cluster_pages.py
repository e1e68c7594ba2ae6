"""The front page, and the list of all jobs."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from howdah_jobtracker.dashboard import charts
from howdah_jobtracker.dashboard.rendering import Renderer, address, natural_order
from howdah_jobtracker.resources import JobSearch, JobState
from howdah_jobtracker.schedulers import FairScheduler
from howdah_jobtracker.service import JobService
from howdah_jobtracker.state.slot_use import SAMPLE_S, SlotUse
from howdah_jobtracker.storage import health
from howdah_jobtracker.storage.browsing import Storage

ACTIVE_SHOWN = 30
RECENT_SHOWN = 8
JOBS_PER_PAGE = 50
NODES_SHOWN = 200
CHART_POINTS = 120
CHART_SPANS_S = (60, 120, 240, 600, 1200, 1800)


class SlotChart(NamedTuple):
    maps: str
    both: str  # Reduces lie on top of maps.
    top: int
    span: str
    half_span: str


class ClusterPages:
    def __init__(self, service: JobService, storage: Storage, renderer: Renderer) -> None:
        self._cluster = service.cluster
        self._queries = service.queries
        self._slot_use = service.slot_use
        self._storage = storage
        self._renderer = renderer

    async def overview(self, request: Request) -> Response:
        store, notices = await health.of_store(self._storage)
        ended = [state for state in JobState if state.has_ended]
        going = [state for state in JobState if not state.has_ended]
        active = await self._queries.jobs(JobSearch(state=going, limit=ACTIVE_SHOWN))
        recent = await self._queries.jobs(JobSearch(state=ended, limit=RECENT_SHOWN))
        trackers = self._queries.trackers()
        trackers.sort(key=lambda tracker: (tracker.state == "live", natural_order(tracker.node)))
        jobs = self._cluster.jobs.values()
        running = sum(any(job.running()) for job in jobs)
        return await self._renderer.page(
            "cluster",
            active=active.items,
            recent=recent.items,
            running=running,
            waiting=len(jobs) - running,
            slots=SlotUse.of(self._cluster),
            chart=_slot_chart(list(self._slot_use)),
            pools=self._queries.pools(),
            is_fair=isinstance(self._cluster.scheduler, FairScheduler),
            trackers=trackers,
            nodes_shown=NODES_SHOWN,
            store=store,
            notices=[*notices, *health.of_trackers(trackers)],
            datanodes={node.name: node for node in store.nodes} if store else {},
        )

    async def jobs(self, request: Request) -> Response:
        asked = address(request, JobSearch, limit=JOBS_PER_PAGE)
        return await self._renderer.page("jobs", page=await self._queries.jobs(asked), asked=asked)


def _slot_chart(samples: Sequence[SlotUse]) -> SlotChart:
    known_s = len(samples) * SAMPLE_S
    span_s = next((span for span in CHART_SPANS_S if span >= known_s), CHART_SPANS_S[-1])
    count = int(span_s / SAMPLE_S)
    samples = [*[SlotUse(0, 0, 0, 0)] * count, *samples][-count:]
    size = count // CHART_POINTS
    buckets = [samples[start : start + size] for start in range(0, count, size)]
    top = max(use.map_slots + use.reduce_slots for use in samples) or 1
    return SlotChart(
        charts.line([fmean(use.maps for use in bucket) for bucket in buckets], top),
        charts.line([fmean(use.maps + use.reduces for use in bucket) for bucket in buckets], top),
        top,
        charts.tick_label(span_s * 1000),
        charts.tick_label(span_s * 500),
    )
