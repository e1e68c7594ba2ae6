"""Ids in Hadoop's form: `job_<stamp>_0001`, then `task_..._m_000007` and `attempt_..._0`."""

import re

from howdah_engine.protocol.messages import Kind

_KINDS = {kind[0]: kind for kind in Kind}
_JOB = r"[0-9]{1,30}_([0-9]{4,15})"
_JOB_ID = re.compile(f"job_{_JOB}")
_ATTEMPT_ID = re.compile(f"attempt_({_JOB})_([pmr])_[0-9]{{6,9}}_[0-9]{{1,9}}")


def job_id(stamp: str, number: int) -> str:
    return f"job_{stamp}_{number:04}"


def task_id(job: str, kind: Kind, index: int) -> str:
    return f"task{job.removeprefix('job')}_{kind[0]}_{index:06}"


def attempt_id(task: str, number: int) -> str:
    return f"attempt{task.removeprefix('task')}_{number}"


def task_of(attempt: str) -> str:
    return "task" + attempt.removeprefix("attempt").rpartition("_")[0]


def number_of(job: str) -> int | None:
    """A job's place in its cluster's history, or None if this is no job id."""
    return int(match[1]) if (match := _JOB_ID.fullmatch(job)) else None


def job_of(attempt: str) -> str:
    """The id of an attempt's job, or "" if this is no attempt id."""
    return f"job_{match[1]}" if (match := _ATTEMPT_ID.fullmatch(attempt)) else ""


def kind_of(attempt: str) -> Kind:
    return _KINDS[match[3]] if (match := _ATTEMPT_ID.fullmatch(attempt)) else Kind.MAP


def index_of(attempt: str) -> int:
    return int(attempt.split("_")[-2])
