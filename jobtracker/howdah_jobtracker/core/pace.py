"""How far a job has come, and how long it may still take."""

from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.core.model import Attempt, Job, Stage

REDUCE_PHASES = ("shuffle", "sort", "reduce")  # Each is a third of a reduce's progress.
LEAST_TO_GO_BY = 0.02


def leaders(stage: Stage) -> list[Attempt]:
    """The furthest attempt of each running task."""
    return [
        attempt
        for attempt in stage.running.values()
        if attempt is max(attempt.task.running, key=lambda twin: twin.progress.fraction)
    ]


def progress(stage: Stage) -> float:
    running = sum(attempt.progress.fraction for attempt in leaders(stage))
    return (stage.done + running) / max(len(stage.tasks), 1)


def phases(job: Job) -> dict[str, float]:
    """A phase is at 1 only once its tasks are past it."""
    maps, reduces = job.maps, job.reduces
    found = {"map": min(progress(maps), 1 if maps.is_done else 0.99)}
    fractions = [attempt.progress.fraction for attempt in leaders(reduces)]
    for place, phase in enumerate(REDUCE_PHASES if reduces.tasks else ()):
        most = 0.99 if phase == "reduce" else 1
        running = sum(min(max(3 * fraction - place, 0), most) for fraction in fractions)
        found[phase] = min(round((reduces.done + running) / len(reduces.tasks), 4), 1)
    return found


def time_left_ms(job: Job, done: dict[str, float], now: float) -> int | None:
    """What the maps still need at their pace so far, or after them the reduces at theirs."""
    plan = job.stages[Kind.PLAN].tasks[0].winner
    if not (plan and job.is_active):
        return None
    fraction, since = done["map"], plan.started_at + plan.elapsed_ms / 1000
    if job.maps_done_at is not None:
        fraction, since = done.get("reduce", 1), job.maps_done_at
    if not LEAST_TO_GO_BY < fraction < 1:
        return None
    return 1000 * max(round((now - since) * (1 - fraction) / fraction), 1)
