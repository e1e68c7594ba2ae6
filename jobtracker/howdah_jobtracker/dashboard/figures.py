"""The figures on a job's page: its progress, quartiles, and counters over time."""

from collections.abc import Sequence
from statistics import quantiles

from howdah_engine.protocol import counters
from howdah_engine.protocol.counters import Counter, Line
from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.dashboard import charts
from howdah_jobtracker.dashboard.runs import Run
from howdah_jobtracker.resources import JobStatus, Pipeline, Step

COUNTERS_SHOWN = 200
COUNTERS_CHARTED = 50
CHART_STEPS = 40


def overall_progress(job: JobStatus) -> float:
    """The mean of the phases in which the job's own code runs."""
    phases = job.progress_by_phase()
    return (phases["map"] + phases.get("reduce", phases["map"])) / 2


def quartiles(values: Sequence[int]) -> list[float]:
    """The least value, the three quartiles, and the most."""
    inner = quantiles(values, method="inclusive") if len(values) > 1 else [values[0]] * 3
    return [min(values), *inner, max(values)]


def counter_groups(
    job: JobStatus, winners: dict[Kind, list[Run]], running: list[Run]
) -> dict[str, list[tuple[Line, str]]]:
    """Each counter with its chart, which may be empty. The job's own counters come first.

    A chart spreads each attempt's count over the time that it worked, so a job in the history has
    charts too.
    """
    done = {Kind.MAP: job.maps_done, Kind.REDUCE: job.reduces_done}
    weighted = [(run, done[kind] / len(runs)) for kind, runs in winners.items() for run in runs]
    weighted += [(run, 1) for run in running if not run.row.is_backup]
    span_ms = max(job.elapsed_ms, 1)
    spans = [
        (end - run.work_ms / span_ms, end, run.counters, weight)
        for run, weight in weighted
        for end in [(run.ended_ms - job.submitted_ms) / span_ms]
    ]

    def chart(name: str) -> str:
        spreads = [(a, b, counts[name] * w) for a, b, counts, w in spans if counts.get(name)]
        totals = charts.running_total(spreads, CHART_STEPS)
        return charts.line(totals, max(totals)) if totals[-1] > 0 and min(totals) >= 0 else ""

    own = sorted(name for name in job.counters if not counters.is_standard(name))
    charted = {*own[:COUNTERS_CHARTED], *Counter}
    left_out = set(own[COUNTERS_SHOWN:])
    shown = {name: value for name, value in job.counters.items() if name not in left_out}
    standard_groups = {counter.group for counter in Counter}
    groups = sorted(counters.by_group(shown).items(), key=lambda item: item[0] in standard_groups)
    lines: dict[str, list[tuple[Line, str]]] = {}
    for group, members in groups:
        for line in members:
            name = line.name if line.name in shown else f"{group.name},{line.name}"
            drawn = chart(name) if name in charted else ""
            lines.setdefault(group.display_name, []).append((line, drawn))
    return lines


def stages(pipeline: Pipeline) -> list[list[Step]]:
    """Each step stands in the stage after the last one that it reads from."""
    depths: dict[int, int] = {}
    found: dict[int, list[Step]] = {}
    for step in pipeline.steps:
        depths[step.number] = 1 + max((depths.get(read, 0) for read in step.reads), default=0)
        found.setdefault(depths[step.number], []).append(step)
    return list(found.values())
