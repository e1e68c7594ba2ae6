"""Lays a job's attempts out in time, with a lane for each slot. Running ones reach the present."""

from collections import defaultdict
from typing import NamedTuple

from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.core.model import SLOT_FOR
from howdah_jobtracker.dashboard import charts
from howdah_jobtracker.dashboard.rendering import natural_order
from howdah_jobtracker.dashboard.runs import Run, Runs
from howdah_jobtracker.resources import AttemptState, JobStatus

MAX_LANES = 64
MIN_WIDTH_PERCENT = 0.15


class Bar(NamedTuple):
    """Places are in percent of the timeline's width."""

    run: Run
    left: float
    width: float
    waiting: float  # The width of its first part, in which a reduce waited for maps.


class Lane(NamedTuple):
    node: str
    kind: Kind
    slot: int
    bars: list[Bar]


class Timeline(NamedTuple):
    lanes: list[Lane]
    ticks: list[charts.Tick]
    lanes_left_out: int
    latest_only: int  # How many ended attempts it shows, if that is not all.


def lay_out(job: JobStatus, runs: Runs, running: list[Run]) -> Timeline:
    ended, is_cut = runs.latest, runs.is_cut
    # A cut timeline begins where nothing is left out, or its gaps would pass for idle slots.
    start_ms = min(run.ended_ms for run in ended) if is_cut else job.submitted_ms
    end_ms = max([job.submitted_ms + job.elapsed_ms, *(run.ended_ms for run in ended + running)])

    def place(time_ms: int) -> float:
        return 100 * max(time_ms - start_ms, 0) / max(end_ms - start_ms, 1)

    bars: dict[tuple[str, Kind, int], list[Bar]] = defaultdict(list)
    for run in sorted(ended + running, key=lambda run: run.row.started_ms):
        left = place(run.row.started_ms)
        width = max(place(run.ended_ms) - left, MIN_WIDTH_PERCENT)
        waiting = place(run.ended_ms - run.work_ms) - left
        bar = Bar(run, round(left, 2), round(width, 2), round(waiting, 2))
        bars[run.row.node, SLOT_FOR[run.row.kind], run.row.slot].append(bar)
    lanes = sorted((Lane(*slot, its_bars) for slot, its_bars in bars.items()), key=_interest)
    return Timeline(
        sorted(lanes[-MAX_LANES:], key=lambda it: (natural_order(it.node), it.kind, it.slot)),
        charts.ticks(start_ms - job.submitted_ms, end_ms - job.submitted_ms),
        max(len(lanes) - MAX_LANES, 0),
        len(ended) if is_cut else 0,
    )


def _interest(lane: Lane) -> tuple[bool, int]:
    rows = [bar.run.row for bar in lane.bars]
    return any(r.state is AttemptState.FAILED for r in rows), max(r.elapsed_ms for r in rows)
